//! The program that stays inside a warm sandbox, and runs one script after another there.
//!
//! bubblewrap has made the sandbox, and keeps all within it from the machine. This program only keeps the scripts from
//! each other: each gets new namespaces for its users, its processes, its network, its IPC and its mounts, new empty
//! folders, and no capability.
//!
//! A request on stdin is a script. The answer on stdout is any number of pieces of output, an empty piece, and the exit
//! code in one byte. A script and a piece each come after their length in four bytes. The output starts with one byte
//! of ours, which is missing if the script could not be started.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{self, PipeWriter, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{OpenOptionsExt, symlink};
use std::path::Path;
use std::process::Command;

use nix::fcntl::OFlag;
use nix::mount::{MsFlags, mount};
use nix::sched::{CloneFlags, unshare};
use nix::sys::prctl::set_dumpable;
use nix::unistd::{AccessFlags, ForkResult, Pid, access, dup2_stderr, dup2_stdin, dup2_stdout, getgid, getuid, setsid};
use rustix::net::{AddressFamily, SendFlags, SocketType};
use rustix::thread::{self, CapabilitySet, CapabilitySets};

use super::renewal::Renewal;
use crate::host::process::descendants::collect_until;

const NOT_STARTED: u8 = 125;
/// Root could change the kernel's settings through these, with no capability.
const PROC_FILES_TO_COVER: [&str; 4] = ["/proc/sys", "/proc/sysrq-trigger", "/proc/irq", "/proc/bus"];

/// Takes the renewals as JSON. Returns once stdin has ended.
pub fn main(arguments: &[OsString]) -> io::Result<u8> {
    let config = arguments.first().ok_or(io::ErrorKind::InvalidInput)?;
    let renewals: Vec<Renewal> = serde_json::from_slice(config.as_bytes())?;
    let dir = std::env::current_dir()?;
    let mut requests = io::stdin();
    let mut length = [0; 4];
    let mut piece = vec![0; 64 << 10];
    while requests.read_exact(&mut length).is_ok() {
        let mut script = vec![0; u32::from_le_bytes(length) as usize];
        requests.read_exact(&mut script)?;
        let (mut output, writer) = io::pipe()?;
        let child = in_a_child(|| isolate(&renewals, &dir, &script, writer))?;
        while let count @ 1.. = output.read(&mut piece)? {
            answer(&[&(count as u32).to_le_bytes(), &piece[..count]].concat())?;
        }
        answer(&[0, 0, 0, 0, collect_until(child)?])?;
    }
    Ok(0)
}

fn answer(bytes: &[u8]) -> io::Result<()> {
    let mut stdout = io::stdout();
    stdout.write_all(bytes)?;
    stdout.flush()
}

/// Runs `work` in a copy of this process, which then exits with its code.
#[expect(
    unsafe_code,
    reason = "a new PID namespace holds only children, and starting a program for each would be slow"
)]
fn in_a_child(work: impl FnOnce() -> io::Result<u8>) -> io::Result<Pid> {
    // SAFETY: this program has one thread, so the copy finds no lock held and may do whatever the original could.
    match unsafe { nix::unistd::fork() }? {
        ForkResult::Parent { child } => Ok(child),
        ForkResult::Child => std::process::exit(work().unwrap_or(NOT_STARTED).into()),
    }
}

/// Returns once the script has ended, and the kernel has ended all that it left.
fn isolate(renewals: &[Renewal], dir: &Path, script: &[u8], output: PipeWriter) -> io::Result<u8> {
    // No process below this one can read a request or write an answer.
    dup2_stdin(File::open("/dev/null")?)?;
    dup2_stdout(&output)?;
    dup2_stderr(&output)?;
    drop(output);
    unshare(CloneFlags::CLONE_NEWPID | CloneFlags::CLONE_NEWNS | CloneFlags::CLONE_NEWNET | CloneFlags::CLONE_NEWIPC)?;
    let first = in_a_child(|| {
        // A signal to the script's own group then stays within its namespace.
        setsid()?;
        renew_mounts(renewals)?;
        bring_loopback_up()?;
        become_the_same_user_anew()?;
        drop_capabilities()?;
        // This process has the output of earlier scripts in its memory.
        set_dumpable(false)?;
        std::env::set_current_dir(dir)?;
        answer(b".")?;
        let shell = Command::new("/bin/sh")
            .arg("-c")
            .arg(OsStr::from_bytes(script))
            .spawn()?;
        collect_until(Pid::from_raw(shell.id().cast_signed()))
    })?;
    collect_until(first)
}

fn renew_mounts(renewals: &[Renewal]) -> io::Result<()> {
    let plain = MsFlags::MS_NOSUID | MsFlags::MS_NODEV;
    let change = |path: &Path, flags| mount(None::<&str>, path, None::<&str>, flags, None::<&str>);
    let bind = |from: &Path, to: &Path| {
        mount(
            Some(from),
            to,
            None::<&str>,
            MsFlags::MS_BIND | MsFlags::MS_REC,
            None::<&str>,
        )
    };
    let make_empty = |path: &Path| mount(Some("tmpfs"), path, Some("tmpfs"), plain, Some("mode=0755"));
    let read_only = MsFlags::MS_REMOUNT | MsFlags::MS_BIND | MsFlags::MS_RDONLY | plain;
    change("/".as_ref(), MsFlags::MS_REC | MsFlags::MS_PRIVATE)?;

    // What is mounted within an empty folder is held open, since the new folder will cover it.
    let mut kept = Vec::new();
    for renewal in renewals {
        if let Renewal::Keep(path) = renewal {
            kept.push(
                File::options()
                    .read(true)
                    .custom_flags(OFlag::O_PATH.bits())
                    .open(path)?,
            );
        }
    }
    let mut kept = kept.into_iter();
    for renewal in renewals {
        let path = renewal.path();
        fs::create_dir_all(path.parent().unwrap_or(path))?;
        match renewal {
            Renewal::Empty(_) => {
                fs::create_dir_all(path)?;
                make_empty(path)?;
            }
            Renewal::Link(_, target) => symlink(target, path)?,
            Renewal::Keep(_) => {
                let held = kept.next().ok_or(io::ErrorKind::NotFound)?;
                if held.metadata()?.is_dir() {
                    fs::create_dir(path)?;
                } else {
                    File::create_new(path)?;
                }
                bind(format!("/proc/self/fd/{}", held.as_raw_fd()).as_ref(), path)?;
            }
        }
    }
    change("/dev".as_ref(), read_only)?;
    make_empty("/dev/shm".as_ref())?;
    mount(
        Some("proc"),
        "/proc",
        Some("proc"),
        plain | MsFlags::MS_NOEXEC,
        None::<&str>,
    )?;
    for path in PROC_FILES_TO_COVER.map(Path::new) {
        if access(path, AccessFlags::W_OK).is_ok() {
            bind(path, path)?;
            change(path, read_only | MsFlags::MS_NOEXEC)?;
        }
    }
    Ok(())
}

/// Sends the kernel one routing message, which sets the flag `IFF_UP` on the first interface.
fn bring_loopback_up() -> io::Result<()> {
    const RTM_NEWLINK: u16 = 16;
    const NLM_F_REQUEST: u16 = 1;
    let header = [
        &32u32.to_ne_bytes()[..],
        &RTM_NEWLINK.to_ne_bytes(),
        &NLM_F_REQUEST.to_ne_bytes(),
        &[0; 8],
    ]
    .concat();
    let [index, flags, flags_to_change] = [1u32; 3].map(u32::to_ne_bytes);
    let message = [&header[..], &[0; 4], &index, &flags, &flags_to_change].concat();
    let socket = rustix::net::socket(AddressFamily::NETLINK, SocketType::RAW, None)?;
    rustix::net::send(&socket, &message, SendFlags::empty())?;
    Ok(())
}

/// The kernel keeps a user's keys for each user namespace. The new one also owns none of the mounts.
fn become_the_same_user_anew() -> io::Result<()> {
    let (user, group) = (getuid(), getgid());
    unshare(CloneFlags::CLONE_NEWUSER)?;
    fs::write("/proc/self/setgroups", "deny")?;
    fs::write("/proc/self/uid_map", format!("{user} {user} 1"))?;
    fs::write("/proc/self/gid_map", format!("{group} {group} 1"))
}

fn drop_capabilities() -> io::Result<()> {
    thread::set_no_new_privs(true)?;
    for (_, capability) in thread::capabilities(None)?.permitted.iter_names() {
        thread::remove_capability_from_bounding_set(capability)?;
    }
    let none = CapabilitySet::empty();
    let sets = CapabilitySets {
        effective: none,
        permitted: none,
        inheritable: none,
    };
    Ok(thread::set_capabilities(None, sets)?)
}
