//! Answers the system calls that Landlock cannot judge: sockets, a file's mode, and on older kernels signals.
//!
//! A call that names its target in memory is carried out here, on a copy, so the launch cannot change it after the
//! check.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::{self, File, Permissions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::thread;

use nix::errno::Errno;
use nix::libc;
use nix::unistd::{Pid, getpgid};

use super::grants::LandlockGrants;
use super::seccomp::{CHMOD, FCHMODAT2, SIGNALLING, SeccompListener, SystemCall, SystemCallAnswer};
use crate::host::process::descendants;

/// Decides on the system calls that seccomp holds up for one launch.
pub struct SystemCallSupervisor {
    writable: Vec<PathBuf>,
    pub proxy: Option<PathBuf>,
    /// The ports of the loopback that lead to the proxy.
    pub forwarded: Vec<u16>,
    pub servers: BTreeMap<u16, PathBuf>,
}

impl SystemCallSupervisor {
    pub(super) fn new(grants: &LandlockGrants, forwarded: Vec<u16>) -> SystemCallSupervisor {
        let folders = grants
            .writable
            .iter()
            .map(PathBuf::from)
            .filter(|path| !path.starts_with("/dev") || path.is_dir());
        SystemCallSupervisor {
            writable: folders.collect(),
            proxy: grants.proxy.clone().map(Into::into),
            forwarded,
            servers: grants.servers.clone(),
        }
    }

    /// Answers calls until this process ends.
    pub fn serve(&self, listener: SeccompListener) {
        let listener = &listener;
        let answer = |call: &SystemCall, outcome: io::Result<SystemCallAnswer>| {
            let answer = outcome.unwrap_or_else(|error| {
                let errno = error.raw_os_error().map_or(Errno::EACCES, Errno::from_raw);
                SystemCallAnswer::Failed(errno)
            });
            listener.answer(call, answer);
        };
        thread::scope(|scope| {
            loop {
                match listener.next() {
                    // A server may be slow to accept, and need another call answered before it does.
                    Ok(call) if call.number == libc::SYS_connect => {
                        scope.spawn(move || answer(&call, self.connect(listener, &call)));
                    }
                    Ok(call) => answer(&call, self.judge(listener, &call)),
                    Err(Errno::EINTR | Errno::ENOENT) => {}
                    Err(_) => return,
                }
            }
        });
    }

    fn judge(&self, listener: &SeccompListener, call: &SystemCall) -> io::Result<SystemCallAnswer> {
        let [first, second, third, fourth, ..] = call.arguments;
        let path_at = |folder: i32, address| path_in(listener, call, folder, address);
        match call.number {
            libc::SYS_socket | libc::SYS_socketpair => Ok(judge_socket(first as i32, second as i32, third as i32)),
            // The memory of a process that could not be dumped would be closed to us too.
            libc::SYS_prctl if first as i32 == libc::PR_SET_DUMPABLE => Ok(SystemCallAnswer::Done),
            libc::SYS_prctl => Ok(SystemCallAnswer::Proceed),
            libc::SYS_fchmod => self.set_mode(&descriptor(call, first as i32), second, 0),
            libc::SYS_fchmodat => self.set_mode(&path_at(first as i32, second)?, third, 0),
            FCHMODAT2 => {
                let follows = fourth as i32 & libc::AT_SYMLINK_NOFOLLOW == 0;
                self.set_mode(
                    &path_at(first as i32, second)?,
                    third,
                    if follows { 0 } else { libc::O_NOFOLLOW },
                )
            }
            number if number == CHMOD => self.set_mode(&path_at(libc::AT_FDCWD, first)?, second, 0),
            number if SIGNALLING.contains(&number) => Ok(judge_signal(first as i32)),
            _ => Ok(SystemCallAnswer::Failed(Errno::ENOSYS)),
        }
    }

    fn set_mode(&self, path: &Path, mode: u64, flags: i32) -> io::Result<SystemCallAnswer> {
        let (_held, pinned) = self.pin_if_writable(path, flags)?;
        fs::set_permissions(pinned, Permissions::from_mode(mode as u32))?;
        Ok(SystemCallAnswer::Done)
    }

    /// Opens a file that the launch may write to, and gives a path that leads to that very file while it is open.
    pub fn pin_if_writable(&self, path: &Path, flags: i32) -> io::Result<(File, PathBuf)> {
        let (file, pinned) = pin(path, flags)?;
        let real = fs::read_link(&pinned)?;
        let is_nameless = !real.is_absolute() || real.as_os_str().as_bytes().starts_with(b"/memfd:");
        if is_nameless || self.writable.iter().any(|folder| real.starts_with(folder)) {
            return Ok((file, pinned));
        }
        Err(Errno::EACCES.into())
    }
}

/// Opens `path`, and gives another path that leads to that very file for as long as it is open.
pub fn pin(path: &Path, flags: i32) -> io::Result<(File, PathBuf)> {
    let file = File::options()
        .read(true)
        .custom_flags(libc::O_PATH | flags)
        .open(path)?;
    let pinned = format!("/proc/self/fd/{}", file.as_raw_fd());
    Ok((file, pinned.into()))
}

/// A datagram names its destination as it is sent, where we do not see it. So only connections are allowed.
fn judge_socket(domain: i32, kind: i32, protocol: i32) -> SystemCallAnswer {
    let kind = kind & !(libc::SOCK_NONBLOCK | libc::SOCK_CLOEXEC);
    match (domain, kind, protocol) {
        (libc::AF_UNIX, libc::SOCK_STREAM | libc::SOCK_SEQPACKET, _)
        | (libc::AF_INET | libc::AF_INET6, libc::SOCK_STREAM, 0 | libc::IPPROTO_TCP)
        // The C library lists the network's interfaces with this.
        | (libc::AF_NETLINK, _, libc::NETLINK_ROUTE) => SystemCallAnswer::Proceed,
        _ => SystemCallAnswer::Failed(Errno::EACCES),
    }
}

/// Any process but the launch's own is said not to exist, as in a PID namespace.
fn judge_signal(target: i32) -> SystemCallAnswer {
    let supervisor = std::process::id();
    let is_in_the_group = |pid: &i32| getpgid(Some(Pid::from_raw(*pid))).is_ok_and(|group| group.as_raw() == -target);
    let is_its_own = match target {
        0 => true,
        1.. => descendants::is_below(target, supervisor),
        -1 | i32::MIN => false,
        _ => descendants::below(supervisor, usize::MAX).iter().any(is_in_the_group),
    };
    if is_its_own {
        SystemCallAnswer::Proceed
    } else {
        SystemCallAnswer::Failed(Errno::ESRCH)
    }
}

/// The caller's open file or folder, as we can name it.
fn descriptor(call: &SystemCall, number: i32) -> PathBuf {
    let name = if number == libc::AT_FDCWD {
        "cwd".to_owned()
    } else {
        format!("fd/{number}")
    };
    format!("/proc/{}/{name}", call.caller).into()
}

/// A path that the caller gave from its open `folder`, as we can name it.
pub fn as_seen_by(call: &SystemCall, folder: i32, bytes: &[u8]) -> PathBuf {
    let before_the_zero = bytes.split(|byte| *byte == 0).next().unwrap_or_default();
    let path = Path::new(OsStr::from_bytes(before_the_zero));
    match path.strip_prefix("/proc/self") {
        Ok(own) => Path::new("/proc").join(call.caller.to_string()).join(own),
        Err(_) if path == Path::new("") => descriptor(call, folder),
        Err(_) => descriptor(call, folder).join(path),
    }
}

fn path_in(listener: &SeccompListener, call: &SystemCall, folder: i32, address: u64) -> io::Result<PathBuf> {
    let bytes = listener.read(call, address, libc::PATH_MAX as usize)?;
    Ok(as_seen_by(call, folder, &bytes))
}
