//! A copy of this program that stands between the runner and untrusted code, and ends all of its descendants.
//!
//! As a subreaper it inherits every orphan below it, whatever session or environment the orphan has taken. Its stdin
//! is a pipe from the runner, so it learns of the runner's death, even by SIGKILL, as the end of that pipe.

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::{SigSet, Signal, kill};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::{Pid, setsid};

use super::lock::Lock;

pub const SUBCOMMAND: &str = "__reap";
const STOPPED: u8 = 128 + Signal::SIGKILL as u8;

/// The start of a command line. What follows it is the program to run.
pub(super) fn command(guard: &Path, stdin: &Path) -> Command {
    // This link still works after an upgrade has replaced the file.
    #[cfg(target_os = "linux")]
    let mut command = Command::new("/proc/self/exe");
    #[cfg(not(target_os = "linux"))]
    let mut command = Command::new(std::env::current_exe().unwrap_or_else(|_| "autocode".into()));
    command.arg0("autocode").arg(SUBCOMMAND).arg(guard).arg(stdin);
    command
}

/// Runs the program, and returns its exit code once nothing that it started is left.
pub fn main(arguments: &[OsString]) -> io::Result<u8> {
    let [guard, stdin, program, args @ ..] = arguments else { return Err(io::ErrorKind::InvalidInput.into()) };
    setsid()?;
    #[cfg(target_os = "linux")]
    nix::sys::prctl::set_child_subreaper(true)?;
    let _guard = Lock::wait(Path::new(guard)).map_err(io::Error::other)?;
    // Whoever waits on the guard next must not be overtaken by a launch whose runner is already gone.
    if poll(&mut [PollFd::new(io::stdin().as_fd(), PollFlags::POLLIN)], PollTimeout::ZERO)? > 0 {
        return Ok(STOPPED);
    }
    // In a group of its own, a `kill 0` of the program's does not reach us.
    let spawned = Command::new(program).args(args).stdin(File::open(stdin)?).process_group(0).spawn();
    let child = spawned.map_err(|error| io::Error::new(error.kind(), format!("{}: {error}", program.display())))?;
    let child = Pid::from_raw(child.id().cast_signed());
    let code = wait_for(child);
    end_descendants(child);
    code
}

fn wait_for(child: Pid) -> io::Result<u8> {
    let signals = SigSet::from_iter([Signal::SIGCHLD, Signal::SIGTERM, Signal::SIGINT, Signal::SIGHUP]);
    signals.thread_block()?;
    std::thread::Builder::new().spawn(|| {
        io::copy(&mut io::stdin(), &mut io::sink()).ok();
        kill(Pid::this(), Signal::SIGTERM)
    })?;
    loop {
        match waitpid(None, Some(WaitPidFlag::WNOHANG))? {
            WaitStatus::Exited(pid, code) if pid == child => return Ok(code as u8),
            WaitStatus::Signaled(pid, signal, _) if pid == child => return Ok(128 + signal as u8),
            WaitStatus::StillAlive if signals.wait()? != Signal::SIGCHLD => return Ok(STOPPED),
            _ => {}
        }
    }
}

/// Kills our children, inherits theirs, and so on until there are none.
fn end_descendants(first: Pid) {
    while waitpid(None, Some(WaitPidFlag::WNOHANG)) != Err(Errno::ECHILD) {
        // Only our own child can be waited for, and its pid cannot be reused until we have done so.
        let is_living_child = |pid: &Pid| waitpid(*pid, Some(WaitPidFlag::WNOHANG)) == Ok(WaitStatus::StillAlive);
        let children = listed_children().into_iter().chain([first]).filter(is_living_child);
        let (killed, beyond_reach): (Vec<_>, Vec<_>) = children.partition(|pid| kill_child(*pid).is_ok());
        if killed.is_empty() && !beyond_reach.is_empty() {
            return;
        }
        for pid in killed {
            waitpid(pid, None).ok();
        }
    }
}

/// A child that leads a group takes the group with it, which stops it from forking faster than we list.
fn kill_child(pid: Pid) -> nix::Result<()> {
    nix::sys::signal::killpg(pid, Signal::SIGKILL).ok();
    kill(pid, Signal::SIGKILL)
}

#[cfg(target_os = "linux")]
fn listed_children() -> Vec<Pid> {
    let table = procfs::process::all_processes().into_iter().flatten().filter_map(|process| process.ok()?.stat().ok());
    table.filter(|stat| stat.ppid == Pid::this().as_raw()).map(|stat| Pid::from_raw(stat.pid)).collect()
}

/// With no subreapers, orphans go to `init`, and the first child's group is all that we can reach.
#[cfg(not(target_os = "linux"))]
fn listed_children() -> Vec<Pid> {
    Vec::new()
}
