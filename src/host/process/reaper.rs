//! A copy of this program that stands between the runner and untrusted code, and ends all of its descendants.
//!
//! As a subreaper it inherits every orphan below it. Its stdin is a pipe from the runner, so it learns of the runner's
//! death, even by SIGKILL, as the end of that pipe. Should the reaper itself be killed, the runner inherits in turn.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs::{File, Permissions};
use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::thread;
use std::time::SystemTime;

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::{SigSet, Signal, kill};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::{Pid, getsid, setsid};
use parking_lot::{Mutex, MutexGuard};

use super::{descendants, self_exec, suspension};
use crate::host::fs::files;
use crate::host::fs::lock::Lock;
use crate::host::sandbox;

pub const SUBCOMMAND: &str = "__reap";
pub const MAX_CAPTURE_MIB: usize = 128;
/// A capture's mode changes when all is over. That takes no room on a full disk, and the file's times say when.
const OPEN: u32 = 0o640;
const CLOSED: u32 = 0o600;
const STOPPED: u8 = 128 + Signal::SIGKILL as u8;

/// The start of a command line. What follows it is the program to run.
pub fn command(guard: &Path, stdin: &Path, capture: Option<&Path>) -> Command {
    let mut command = self_exec::command();
    command.arg(SUBCOMMAND).args([guard, stdin, capture.unwrap_or(Path::new(""))]);
    command
}

/// A reaper, as the runner holds it. One that is dropped before its end is killed, with all below it.
pub struct Reaper {
    child: Child,
    started: Option<u64>,
}

fn living() -> MutexGuard<'static, BTreeSet<u32>> {
    static LIVING: Mutex<BTreeSet<u32>> = Mutex::new(BTreeSet::new());
    LIVING.lock()
}

impl Reaper {
    pub fn spawn(command: &mut Command) -> io::Result<Reaper> {
        descendants::adopt_orphans()?;
        let mut living = living();
        let child = command.spawn()?;
        living.insert(child.id());
        Ok(Reaper { started: descendants::start_of(child.id()), child })
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Its exit code, or `None` if it was killed. What it then left behind is ours to end.
    pub fn collect(&mut self) -> io::Result<Option<i32>> {
        let code = self.child.wait()?.code();
        let mut living = living();
        if living.remove(&self.id()) && code.is_none() {
            let session = getsid(None)?.as_raw();
            let is_orphan = |child: &descendants::ChildProcess| {
                child.session != session
                    && self.started.is_some_and(|started| child.started >= started)
                    && !living.contains(&child.pid.as_raw().cast_unsigned())
            };
            descendants::end(|| descendants::children().into_iter().filter(is_orphan).map(|child| child.pid).collect());
        }
        Ok(code)
    }
}

impl Drop for Reaper {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.collect()).ok();
    }
}

/// Runs the program, and returns its exit code once nothing that it started is left.
pub fn main(arguments: &[OsString]) -> io::Result<u8> {
    let [guard, stdin, capture, program, args @ ..] = arguments else { return Err(io::ErrorKind::InvalidInput.into()) };
    setsid()?;
    descendants::adopt_orphans()?;
    let [guard, capture] = [guard, capture].map(|path| Some(Path::new(path)).filter(|_| !path.is_empty()));
    let lock = |path: &Path| Lock::wait(path).map_err(|error| io::Error::other(format!("{error:#}")));
    let (guard, _capture_lock) = (guard.map(lock).transpose()?, capture.map(lock).transpose()?);
    // Should we and the runner both be killed, what is left still shows. A PID namespace leaves nothing.
    let is_contained = sandbox::leaves_no_process(program);
    if !is_contained {
        guard.iter().try_for_each(Lock::share_with_children)?;
    }
    // Whoever waits on these locks next must not be overtaken by a launch whose runner is already gone.
    if has_lost_the_runner()? {
        return Ok(STOPPED);
    }
    let capture = capture.map(File::create).transpose()?;
    capture.iter().try_for_each(|file| file.set_permissions(Permissions::from_mode(OPEN)))?;
    let mut command = Command::new(program);
    // In a group of its own, a `kill 0` of the program's does not reach us.
    command.args(args).stdin(File::open(stdin)?).process_group(0);
    command.stdout(if capture.is_some() { Stdio::piped() } else { Stdio::inherit() });
    end_with_this_thread(&mut command);
    let mut child =
        command.spawn().map_err(|error| io::Error::new(error.kind(), format!("{}: {error}", program.display())))?;
    let first = Pid::from_raw(child.id().cast_signed());

    let signals = SigSet::from_iter([Signal::SIGCHLD, Signal::SIGTERM, Signal::SIGINT, Signal::SIGHUP]);
    let mut copier = None;
    let code = signals.thread_block().map_err(io::Error::from).and_then(|()| {
        let output = child.stdout.take().zip(capture);
        copier = output.map(|(output, file)| thread::Builder::new().spawn(|| copy(output, file))).transpose()?;
        wait_for(first, signals)
    });
    let is_childless = || waitpid(None, Some(WaitPidFlag::WNOHANG)) == Err(Errno::ECHILD);
    let all = || descendants::children().into_iter().map(|child| child.pid).collect();
    descendants::end(|| vec![first]);
    // A sandbox that ended by itself has already killed its namespace, so there is no need to search for it.
    if is_contained && code.as_ref().is_ok_and(|code| *code == 0) {
        waitpid(None, None).ok();
    }
    if is_childless() || descendants::end(all) {
        let capture = copier.and_then(|copier| copier.join().ok()?.ok());
        capture.map(|file| file.set_permissions(Permissions::from_mode(CLOSED)));
    }
    code
}

fn has_lost_the_runner() -> io::Result<bool> {
    let stdin = io::stdin();
    let mut lifeline = [PollFd::new(stdin.as_fd(), PollFlags::POLLIN)];
    poll(&mut lifeline, PollTimeout::ZERO)?;
    Ok(lifeline[0].revents().is_some_and(|events| events.contains(PollFlags::POLLHUP)))
}

/// The signal follows the thread, which must therefore wait until the child ends.
#[cfg(target_os = "linux")]
#[expect(unsafe_code, reason = "the standard library has no safe way to set a parent-death signal")]
fn end_with_this_thread(command: &mut Command) {
    // SAFETY: the closure makes one system call and allocates nothing, so it is safe between fork and exec.
    unsafe { command.pre_exec(|| Ok(nix::sys::prctl::set_pdeathsig(Signal::SIGKILL)?)) };
}

#[cfg(not(target_os = "linux"))]
fn end_with_this_thread(_: &mut Command) {}

fn wait_for(child: Pid, signals: SigSet) -> io::Result<u8> {
    thread::Builder::new().spawn(|| {
        for order in io::stdin().lock().bytes().map_while(Result::ok) {
            descendants::set_suspended(order == suspension::SUSPEND);
        }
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

/// To the file and then to the runner. A full disk does not keep it from the one, nor a dead runner from the other.
fn copy(mut output: ChildStdout, mut file: File) -> io::Result<File> {
    let mut runner = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    let (mut buffer, mut room) = (vec![0; 64 * 1024], MAX_CAPTURE_MIB << 20);
    while let count @ 1.. = output.read(&mut buffer)? {
        file.write_all(&buffer[..count.min(room)]).ok();
        room = room.saturating_sub(count);
        runner.write_all(&buffer[..count]).ok();
    }
    Ok(file)
}

/// When the last process of the launch with this capture ended, if its reaper lived to see that.
pub fn end_of(capture: &Path) -> Option<SystemTime> {
    capture.metadata().ok().filter(|found| found.mode() & 0o777 == CLOSED).as_ref().map(files::changed_at)
}
