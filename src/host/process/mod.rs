//! Starts untrusted code below a reaper, and hears it out.

pub mod cancel;
pub mod cores;
pub mod descendants;
pub mod memory;
pub mod piped_child;
pub mod quota;
pub mod reaper;
pub mod self_exec;
pub mod signals;
pub mod suspension;
pub mod trusted_tool;

use std::ffi::OsString;
use std::io::{self, PipeReader, PipeWriter, Read};
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant};

use crossbeam_channel::{Sender, at, bounded, never, select, tick};
use nix::sys::resource::{Resource, getrlimit, setrlimit};

use super::sandbox::policy::{PathRule, SandboxPolicy};
use super::sandbox::{self, SandboxCommand};
use super::secrets::environment::Environment;
use cancel::CancelToken;
use quota::{Quota, QuotaExceeded, QuotaMonitor};
use reaper::Reaper;
use suspension::Stopwatch;

/// How long stopped processes get to end and close their output, before the runner goes on without them.
const LAST_WAIT: Duration = Duration::from_secs(3);
/// bubblewrap has one process on each side of the sandbox.
const BOUNDARYS_OWN: usize = 2;

/// Where untrusted code runs.
#[derive(Clone, Debug)]
pub struct LaunchEnv {
    /// The working folder, as the process sees it.
    pub dir: PathBuf,
    /// `None` only where a person has allowed that.
    pub sandbox: Option<SandboxPolicy>,
    /// A file that stays locked until the last descendant of a launch is gone. Empty for none.
    pub guard: PathBuf,
    pub quota: Quota,
}

impl LaunchEnv {
    pub fn uncontained(dir: PathBuf) -> LaunchEnv {
        LaunchEnv { dir, sandbox: None, guard: PathBuf::new(), quota: Quota::default() }
    }

    /// Whether it has mounts, users and processes of its own.
    pub fn has_namespaces(&self) -> bool {
        self.sandbox.is_some() && sandbox::can_mount()
    }

    fn monitor(&self, processes: Option<usize>, enclosed: &SandboxCommand) -> QuotaMonitor {
        let Some(policy) = &self.sandbox else {
            return QuotaMonitor::begin(self.quota, processes, 0, vec![self.dir.clone()], Vec::new());
        };
        let (mut writable, mut in_memory) =
            (Vec::from_iter(enclosed.private_folder.clone()), vec![PathBuf::from("/dev")]);
        for (path, rule) in policy.rules() {
            match rule {
                PathRule::Write(source) => writable.push(source.clone()),
                PathRule::Empty => in_memory.push(path.clone()),
                _ => {}
            }
        }
        QuotaMonitor::begin(self.quota, processes, BOUNDARYS_OWN, writable, in_memory)
    }
}

/// A run of untrusted code: an agent or a check. It has no terminal, and nothing that it starts outlives it.
pub struct ProcessLaunch<'a> {
    pub argv: Vec<OsString>,
    pub launch_env: &'a LaunchEnv,
    pub env: Environment,
    /// The file that it reads on stdin.
    pub stdin: &'a Path,
    /// A file that gets its stdout before we do, and whether or not we live to read it.
    pub capture: Option<&'a Path>,
    pub limit: Option<Duration>,
    pub max_processes: Option<usize>,
    /// Sends stderr down stdout's pipe, which keeps the two in order.
    pub one_stream: bool,
    pub cancel_token: &'a CancelToken,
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
    /// The limit that it was stopped for, other than that on time.
    pub excess: Option<QuotaExceeded>,
    pub duration: Duration,
}

impl<'a> ProcessLaunch<'a> {
    /// With no input and no limit on time, and its two streams as one.
    pub fn of(
        argv: impl IntoIterator<Item = impl Into<OsString>>,
        launch_env: &'a LaunchEnv,
        env: Environment,
        cancel_token: &'a CancelToken,
    ) -> Self {
        let (argv, stdin) = (argv.into_iter().map(Into::into).collect(), Path::new("/dev/null"));
        ProcessLaunch {
            argv,
            launch_env,
            env,
            stdin,
            capture: None,
            limit: None,
            max_processes: Some(quota::USUAL_PROCESSES),
            one_stream: true,
            cancel_token,
        }
    }

    pub fn run(mut self, mut sink: impl FnMut(Stream, &[u8]) -> io::Result<Flow>) -> io::Result<Exit> {
        let stopwatch = Stopwatch::start();
        let (lifeline, attached) = self.cancel_token.attach()?;
        let mut command = reaper::command(&self.launch_env.guard, self.stdin, self.capture);
        let enclosed = match &self.launch_env.sandbox {
            Some(policy) => sandbox::enclose(policy, &self.launch_env.dir, &mut self.env)?,
            None => SandboxCommand::default(),
        };
        let monitor = self.launch_env.monitor(self.max_processes, &enclosed);
        // A folder that the sandbox mounts may not exist outside it.
        command.args(&enclosed.argv).current_dir(if self.launch_env.has_namespaces() {
            Path::new("/")
        } else {
            &self.launch_env.dir
        });
        command
            .args(&self.argv)
            .env_clear()
            .envs(self.env.variables())
            .env("PWD", &self.launch_env.dir)
            .stdin(lifeline);
        let (sender, mut chunks) = bounded(4);
        let out = forward(Stream::Out, &sender)?;
        let err = if self.one_stream { out.try_clone()? } else { forward(Stream::Err, &sender)? };
        tracing::debug!(argv = ?command.get_args().skip(4).collect::<Vec<_>>(), "launch");
        let mut reaper = Reaper::spawn(command.stdout(out).stderr(err))?;
        attached.leads_to(reaper.id());
        // Our own copies of the pipes must close, or the readers would never see the end.
        drop((command, sender));

        let mut limit = self.limit.and_then(|limit| Instant::now().checked_add(limit));
        let (mut ended, mut released) = (descendants::ending(reaper.id())?, attached.released.clone());
        let (mut exit, mut deadline, mut failure) = (Exit::default(), limit, None);
        let (mut is_open, mut is_running, mut is_stopping) = (true, true, false);
        let ticks = tick(quota::PERIOD);
        while is_open || is_running {
            let alarm = deadline.map_or(never(), at);
            select! {
                recv(chunks) -> chunk => match chunk.map(|(stream, bytes)| sink(stream, &bytes)) {
                    Err(_) => (is_open, chunks) = (false, never()),
                    Ok(Ok(Flow::EndWithin(grace))) if !is_stopping => {
                        deadline = deadline.into_iter().chain([Instant::now() + grace]).min();
                    }
                    Ok(Ok(_)) => {}
                    Ok(Err(error)) => {
                        failure.get_or_insert(error);
                        attached.release();
                    }
                },
                recv(released) -> _ => (is_stopping, released, deadline) = (true, never(), Some(Instant::now() + LAST_WAIT)),
                recv(ended) -> _ => {
                    exit.code = reaper.collect()?.filter(|_| attached.is_holding());
                    (is_running, ended) = (false, never());
                    attached.release();
                },
                recv(ticks) -> _ => if is_running && !is_stopping && let Some(excess) = monitor.take(reaper.id()) {
                    exit.excess = Some(excess);
                    attached.release();
                },
                recv(alarm) -> _ => {
                    if is_stopping {
                        break;
                    }
                    if let Some(left) = self.limit.and_then(|most| stopwatch.left_of(most)).filter(|_| deadline == limit) {
                        // The runner was suspended meanwhile.
                        limit = Some(Instant::now() + left);
                        deadline = limit;
                        continue;
                    }
                    (exit.timed_out, deadline) = (is_running && deadline == limit, None);
                    attached.release();
                },
            }
        }
        failure.map_or(Ok(Exit { duration: stopwatch.elapsed(), ..exit }), Err)
    }
}

/// Puts a question to a program that starts others, which would outlive a signal to it alone.
/// The answer is what it printed, as an error unless it succeeded in time.
pub fn ask(argv: impl IntoIterator<Item = impl Into<OsString>>) -> Result<String, String> {
    let (launch_env, cancel_token) =
        (LaunchEnv::uncontained(std::env::current_dir().unwrap_or("/".into())), CancelToken::default());
    let launch = ProcessLaunch {
        limit: Some(Duration::from_secs(20)),
        one_stream: false,
        ..ProcessLaunch::of(argv, &launch_env, Environment::inherited(), &cancel_token)
    };
    let (mut out, mut err) = (Vec::new(), Vec::new());
    let exit = launch.run(|stream, bytes| {
        if stream == Stream::Out { &mut out } else { &mut err }.extend(bytes);
        Ok(Flow::Continue)
    });
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).trim().to_owned();
    if exit.map_err(|error| error.to_string())?.code == Some(0) { Ok(text(&out)) } else { Err(text(&err)) }
}

/// A launch holds several files open, and the usual soft limit is too low for hundreds at once.
pub fn make_room_for(launches: usize) {
    let wanted = 8 * launches as u64 + 256;
    if let Ok((soft, hard)) = getrlimit(Resource::RLIMIT_NOFILE) {
        setrlimit(Resource::RLIMIT_NOFILE, wanted.clamp(soft, hard), hard).ok();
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
