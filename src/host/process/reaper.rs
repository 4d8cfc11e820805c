//! A copy of this program that stands between the runner and untrusted code, and ends all of its descendants.
//!
//! As a subreaper it inherits every orphan below it. Its stdin is a pipe from the runner, so it learns of the runner's
//! death, even by SIGKILL, as the end of that pipe. Should the reaper itself be killed, the runner inherits in turn.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::fs::{File, Permissions};
use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::thread;
use std::time::SystemTime;

use nix::errno::Errno;
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::{SigSet, Signal, kill};
use nix::sys::wait::{WaitPidFlag, waitpid};
use nix::unistd::{Pid, getsid, setsid};
use parking_lot::{Mutex, MutexGuard};

use super::{descendants, self_exec, suspension};
use crate::host::fs::files;
use crate::host::fs::lock::FileLock;
use crate::host::sandbox::command::leaves_no_process;

pub const SUBCOMMAND: &str = "__reap";
pub const MAX_CAPTURE_MIB: usize = 128;
/// A capture's mode changes when all is over. That takes no room on a full disk, and the file's times say when.
const OPEN: u32 = 0o640;
const CLOSED: u32 = 0o600;
const STOPPED: u8 = 128 + Signal::SIGKILL as u8;

/// The command that starts a reaper. The caller adds the program to run, and its arguments.
pub fn command(guard: &Path, stdin: &Path, capture: Option<&Path>, user: Option<u32>) -> Command {
    let mut command = self_exec::command();
    command
        .arg(SUBCOMMAND)
        .args([guard, stdin, capture.unwrap_or(Path::new(""))])
        .arg(user.map_or(String::new(), |user| user.to_string()));
    command
}

/// A reaper, as the runner holds it. One that is dropped before its end is killed, with all below it.
pub struct Reaper {
    child: Child,
    started: Option<u64>,
}

/// The pids of the runner's reapers that it has not yet waited for.
fn live_reapers() -> MutexGuard<'static, BTreeSet<u32>> {
    static LIVING: Mutex<BTreeSet<u32>> = Mutex::new(BTreeSet::new());
    LIVING.lock()
}

impl Reaper {
    pub fn spawn(command: &mut Command) -> io::Result<Reaper> {
        descendants::adopt_orphans()?;
        let mut reapers = live_reapers();
        let child = command.spawn()?;
        reapers.insert(child.id());
        Ok(Reaper {
            started: descendants::start_of(child.id()),
            child,
        })
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Waits for the reaper, and returns its exit code.
    /// If it was killed, this ends what it left behind and returns `None`.
    pub fn collect(&mut self) -> io::Result<Option<i32>> {
        let code = self.child.wait()?.code();
        let mut reapers = live_reapers();
        if reapers.remove(&self.id()) && code.is_none() {
            let session = getsid(None)?.as_raw();
            let is_orphan = |child: &descendants::ChildProcess| {
                child.session != session
                    && self.started.is_some_and(|started| child.started >= started)
                    && !reapers.contains(&child.pid.as_raw().cast_unsigned())
            };
            let orphans = || {
                descendants::children()
                    .into_iter()
                    .filter(is_orphan)
                    .map(|child| child.pid)
                    .collect()
            };
            descendants::end(orphans);
        }
        Ok(code)
    }
}

impl Drop for Reaper {
    fn drop(&mut self) {
        if self.child.kill().is_ok() {
            self.collect().ok();
        }
    }
}

/// Runs the program, and returns its exit code once nothing that it started is left.
pub fn main(arguments: &[OsString]) -> io::Result<u8> {
    let [guard, stdin, capture, user, program, args @ ..] = arguments else {
        return Err(io::ErrorKind::InvalidInput.into());
    };
    setsid()?;
    descendants::adopt_orphans()?;
    let guard_lock = lock_if_named(guard)?;
    let _capture_lock = lock_if_named(capture)?;
    // Should we and the runner both be killed, what is left still holds the lock. A PID namespace leaves nothing.
    let is_contained = leaves_no_process(program);
    if !is_contained && let Some(lock) = &guard_lock {
        lock.share_with_children()?;
    }
    // Whoever waits on these locks next must not be overtaken by a launch whose runner is already gone.
    if has_lost_the_runner()? {
        return Ok(STOPPED);
    }
    let capture = create_capture(capture)?;
    let mut command = program_command(program, args, stdin, capture.is_some())?;
    if let Ok(user) = user.to_string_lossy().parse() {
        command.uid(user).gid(user);
    }
    let mut child = command
        .spawn()
        .map_err(|error| io::Error::new(error.kind(), format!("{}: {error}", program.display())))?;
    let first = Pid::from_raw(child.id().cast_signed());

    // No error may return early from here on, since the program's processes must be ended in any case.
    let mut copier = None;
    let copy_and_wait = || {
        // The signals are blocked before any thread starts, so that every thread inherits the mask.
        let signals = SigSet::from_iter([Signal::SIGCHLD, Signal::SIGTERM, Signal::SIGINT, Signal::SIGHUP]);
        signals.thread_block()?;
        if let Some((output, file)) = child.stdout.take().zip(capture) {
            copier = Some(thread::Builder::new().spawn(|| copy(output, file))?);
        }
        wait_for(first, signals)
    };
    let code = copy_and_wait();

    descendants::end(|| vec![first]);
    // A sandbox that ended by itself has already killed its namespace, so there is no need to search for it.
    if is_contained && matches!(code, Ok(0)) {
        waitpid(None, None).ok();
    }
    if end_remaining_children()
        && let Some(copier) = copier
        && let Ok(Ok(capture)) = copier.join()
    {
        capture.set_permissions(Permissions::from_mode(CLOSED)).ok();
    }
    code
}

/// Waits for the lock on `path`. An empty path names no file.
fn lock_if_named(path: &OsStr) -> io::Result<Option<FileLock>> {
    if path.is_empty() {
        return Ok(None);
    }
    let lock = FileLock::wait(Path::new(path)).map_err(|error| io::Error::other(format!("{error:#}")))?;
    Ok(Some(lock))
}

/// Creates the file for the program's stdout, and marks it as open. An empty path names no file.
fn create_capture(path: &OsStr) -> io::Result<Option<File>> {
    if path.is_empty() {
        return Ok(None);
    }
    let file = File::create(path)?;
    file.set_permissions(Permissions::from_mode(OPEN))?;
    Ok(Some(file))
}

fn program_command(program: &OsStr, args: &[OsString], stdin: &OsStr, is_captured: bool) -> io::Result<Command> {
    // A named pipe whose writer has just died would otherwise be waited on for ever.
    let input = File::options()
        .read(true)
        .custom_flags(OFlag::O_NONBLOCK.bits())
        .open(stdin)?;
    fcntl(&input, FcntlArg::F_SETFL(OFlag::empty()))?;
    let mut command = Command::new(program);
    // In a group of its own, a `kill 0` of the program's does not reach us.
    command.args(args).stdin(input).process_group(0);
    command.stdout(if is_captured { Stdio::piped() } else { Stdio::inherit() });
    end_with_this_thread(&mut command);
    Ok(command)
}

/// Returns false if some child could not be ended.
fn end_remaining_children() -> bool {
    let is_childless = waitpid(None, Some(WaitPidFlag::WNOHANG)) == Err(Errno::ECHILD);
    is_childless || descendants::end(|| descendants::children().into_iter().map(|child| child.pid).collect())
}

fn has_lost_the_runner() -> io::Result<bool> {
    let stdin = io::stdin();
    let mut lifeline = [PollFd::new(stdin.as_fd(), PollFlags::POLLIN)];
    poll(&mut lifeline, PollTimeout::ZERO)?;
    Ok(lifeline[0]
        .revents()
        .is_some_and(|events| events.contains(PollFlags::POLLHUP)))
}

/// The signal follows the thread, which must therefore wait until the child ends.
#[cfg(target_os = "linux")]
#[expect(
    unsafe_code,
    reason = "the standard library has no safe way to set a parent-death signal"
)]
fn end_with_this_thread(command: &mut Command) {
    // SAFETY: the closure makes one system call and allocates nothing, so it is safe between fork and exec.
    unsafe { command.pre_exec(|| Ok(nix::sys::prctl::set_pdeathsig(Signal::SIGKILL)?)) };
}

#[cfg(not(target_os = "linux"))]
fn end_with_this_thread(_: &mut Command) {}

/// Waits until `child` ends, a signal tells us to stop, or the lifeline closes.
fn wait_for(child: Pid, signals: SigSet) -> io::Result<u8> {
    thread::Builder::new().spawn(|| {
        for request in io::stdin().lock().bytes().map_while(Result::ok) {
            descendants::set_suspended(request == suspension::SUSPEND);
        }
        kill(Pid::this(), Signal::SIGTERM)
    })?;
    loop {
        match descendants::collect_any(false)? {
            Some((pid, code)) if pid == child => return Ok(code),
            None if signals.wait()? != Signal::SIGCHLD => return Ok(STOPPED),
            _ => {}
        }
    }
}

/// Copies the output to the file and then to the runner. A failure to write to either does not keep it from the other.
fn copy(mut output: ChildStdout, mut file: File) -> io::Result<File> {
    let mut runner = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    let mut buffer = vec![0; 64 * 1024];
    let mut room = MAX_CAPTURE_MIB << 20;
    while let count @ 1.. = output.read(&mut buffer)? {
        file.write_all(&buffer[..count.min(room)]).ok();
        room = room.saturating_sub(count);
        runner.write_all(&buffer[..count]).ok();
    }
    Ok(file)
}

/// When the last process of the launch with this capture ended, if its reaper lived to see that.
pub fn end_of(capture: &Path) -> Option<SystemTime> {
    let metadata = capture.metadata().ok()?;
    let is_closed = metadata.mode() & 0o777 == CLOSED;
    is_closed.then(|| files::changed_at(&metadata))
}
