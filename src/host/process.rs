//! The one door through which every process starts.

use std::ffi::{OsStr, OsString};
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use crossbeam_channel::{RecvTimeoutError, Sender, bounded};

use super::environment::Environment;
use super::reaper;
use super::sandbox::Boundary;

/// How long stopped processes get to close their output, before the runner goes on without it.
const LAST_WAIT: Duration = Duration::from_secs(5);

/// Where untrusted code runs.
#[derive(Clone, Debug)]
pub struct Site {
    /// The working folder, as the process sees it.
    pub dir: PathBuf,
    pub boundary: Option<Boundary>,
    /// A file that stays locked until the last descendant of a launch is gone.
    pub guard: PathBuf,
}

/// A run of untrusted code: an agent or a check. It has no terminal, and nothing that it starts outlives it.
pub struct Launch<'a> {
    pub argv: Vec<OsString>,
    pub site: &'a Site,
    pub env: Environment,
    /// The file that it reads on stdin.
    pub stdin: &'a Path,
    pub limit: Option<Duration>,
    /// Sends stderr down stdout's pipe, which keeps the two in order.
    pub one_stream: bool,
    pub leash: &'a Leash,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stream {
    Out,
    Err,
}

/// What the reader of a process's output wants of it.
pub enum Flow {
    Continue,
    EndWithin(Duration),
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Exit {
    /// `None` if the runner stopped it.
    pub code: Option<i32>,
    pub timed_out: bool,
    pub duration: Duration,
}

/// Stops a job's processes from any thread, however busy the thread that launched them is.
#[derive(Clone, Default)]
pub struct Leash(Arc<Mutex<Hold>>);

#[derive(Default)]
struct Hold {
    cut: bool,
    /// The reaper ends its descendants when this closes, which the kernel sees to if the runner dies.
    lifeline: Option<PipeWriter>,
}

impl Leash {
    /// Stops the running process, and every later one at its start.
    pub fn cut(&self) {
        *self.hold() = Hold { cut: true, lifeline: None };
    }

    pub fn is_cut(&self) -> bool {
        self.hold().cut
    }

    fn hold(&self) -> std::sync::MutexGuard<'_, Hold> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Drops the lifeline however `run` ends, a panic included.
struct Attached<'a>(&'a Leash);

impl Drop for Attached<'_> {
    fn drop(&mut self) {
        self.0.hold().lifeline = None;
    }
}

impl Launch<'_> {
    pub fn run(self, mut sink: impl FnMut(Stream, &[u8]) -> io::Result<Flow>) -> io::Result<Exit> {
        let started = Instant::now();
        let (lifeline_end, lifeline) = io::pipe()?;
        let mut attached = Some(Attached(self.leash));
        let mut hold = self.leash.hold();
        hold.lifeline = (!hold.cut).then_some(lifeline);
        drop(hold);

        let mut command = reaper::command(&self.site.guard, self.stdin);
        match &self.site.boundary {
            Some(boundary) => command.args(boundary.argv(&self.site.dir)).current_dir("/"),
            None => command.current_dir(&self.site.dir),
        };
        command.args(&self.argv).env_clear().envs(self.env.variables()).env("PWD", &self.site.dir).stdin(lifeline_end);
        let (sender, chunks) = bounded(4);
        let out = forward(Stream::Out, &sender)?;
        let err = if self.one_stream { out.try_clone()? } else { forward(Stream::Err, &sender)? };
        tracing::debug!(argv = ?self.argv, dir = ?self.site.dir, "launch");
        let mut child = command.stdout(out).stderr(err).spawn()?;
        // Our own copies of the pipes must close, or the readers would never see the end.
        drop((command, sender));

        let limit = self.limit.and_then(|limit| started.checked_add(limit));
        let (mut deadline, mut timed_out, mut failure) = (limit, false, None);
        loop {
            match deadline.map_or_else(|| Ok(chunks.recv()?), |deadline| chunks.recv_deadline(deadline)) {
                Ok((stream, bytes)) if deadline.is_none_or(|deadline| Instant::now() < deadline) => {
                    let within = match sink(stream, &bytes) {
                        Ok(Flow::Continue) => continue,
                        Ok(Flow::EndWithin(grace)) => grace,
                        Err(error) => {
                            failure.get_or_insert(error);
                            Duration::ZERO
                        }
                    };
                    if attached.is_some() {
                        deadline = deadline.into_iter().chain([Instant::now() + within]).min();
                    }
                }
                Ok(_) | Err(RecvTimeoutError::Timeout) if attached.is_some() => {
                    (attached, timed_out) = (None, deadline == limit);
                    deadline = Some(Instant::now() + LAST_WAIT);
                }
                Ok(_) | Err(RecvTimeoutError::Timeout) => break child.kill()?,
                Err(RecvTimeoutError::Disconnected) => break,
            }
        }
        let code = child.wait()?.code().filter(|_| attached.is_some() && !self.leash.is_cut());
        failure.map_or(Ok(Exit { code, timed_out, duration: started.elapsed() }), Err)
    }
}

/// Makes a pipe whose every chunk goes to `sender`.
fn forward(stream: Stream, sender: &Sender<(Stream, Vec<u8>)>) -> io::Result<PipeWriter> {
    let (mut reader, writer): (PipeReader, _) = io::pipe()?;
    let sender = sender.clone();
    thread::Builder::new().spawn(move || {
        let mut buffer = vec![0; 64 * 1024];
        loop {
            match reader.read(&mut buffer) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Ok(count @ 1..) if sender.send((stream, buffer[..count].to_vec())).is_ok() => {}
                _ => break,
            }
        }
    })?;
    Ok(writer)
}

/// A short run of a program that we trust, such as Git, whose output is wanted whole.
pub struct Tool {
    command: Command,
    input: Option<Vec<u8>>,
}

impl Tool {
    pub fn new(program: impl AsRef<OsStr>) -> Self {
        let mut command = Command::new(program);
        command.env_clear().envs(Environment::inherited().variables());
        Tool { command, input: None }
    }

    pub fn args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.command.args(args);
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    pub fn input(self, input: Vec<u8>) -> Self {
        Tool { input: Some(input), ..self }
    }

    pub fn output(mut self) -> io::Result<std::process::Output> {
        let started = Instant::now();
        let stdin = if self.input.is_some() { Stdio::piped() } else { Stdio::null() };
        // A group of its own keeps Ctrl-C, which the runner handles, from ending Git half way.
        self.command.stdin(stdin).stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0);
        end_with_this_thread(&mut self.command);
        let mut child = self.command.spawn()?;
        let output = thread::scope(|scope| {
            if let Some((mut stdin, input)) = child.stdin.take().zip(self.input) {
                // A program that stops reading says why in its exit status.
                scope.spawn(move || stdin.write_all(&input).ok());
            }
            child.wait_with_output()
        });
        tracing::debug!(took = ?started.elapsed(), args = ?self.command.get_args().collect::<Vec<_>>(), "tool");
        output
    }
}

/// SIGTERM, so that Git removes its lock files. The signal follows the thread, which waits until the child ends.
#[cfg(target_os = "linux")]
#[expect(unsafe_code, reason = "the standard library has no safe way to set a parent-death signal")]
fn end_with_this_thread(command: &mut Command) {
    use nix::sys::{prctl, signal::Signal};
    // SAFETY: the closure makes one system call and allocates nothing, so it is safe between fork and exec.
    unsafe { command.pre_exec(|| Ok(prctl::set_pdeathsig(Signal::SIGTERM)?)) };
}

#[cfg(not(target_os = "linux"))]
fn end_with_this_thread(_: &mut Command) {}
