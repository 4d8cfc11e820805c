//! A sandbox that stays up for one script after another, which spares each the start of bubblewrap and of a reaper.
//!
//! It is one long launch of `sandbox/resident.rs`. A script that has to be stopped ends that whole launch.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant, SystemTime};

use crossbeam_channel::{Receiver, after, bounded, never, select};
use nix::sys::stat::Mode;
use nix::unistd::mkfifo;

use super::cancel::CancelToken;
use super::launch::ProcessLaunch;
use super::output::{OutputReaderDecision, OutputSink, OutputStream};
use super::suspension::Stopwatch;
use super::watcher::LaunchExit;
use crate::host::fs::files;
use crate::host::sandbox::policy::{SandboxPathRule, SandboxPolicy};
use crate::host::sandbox::renewal::{RESIDENT_SUBCOMMAND, Renewal};

/// A request must fit into its pipe, or writing it could wait for a reader that is gone.
const MAX_SCRIPT_BYTES: usize = 4000;
/// An older sandbox takes no further script, so that its quota is measured from a recent start.
const MAX_AGE: Duration = Duration::from_secs(30);

/// The runner's end of a warm sandbox. The sandbox ends when this is dropped.
pub struct WarmSandbox {
    /// What it was made from.
    origin: SandboxOrigin,
    started: Instant,
    requests: File,
    answers: Receiver<Vec<u8>>,
    /// What has come of the answers, and has not been taken apart yet.
    unread: Vec<u8>,
    cancel_token: CancelToken,
    /// `None` once the launch has ended.
    launch: Option<JoinHandle<io::Result<LaunchExit>>>,
}

/// All that can differ between two launches in one `LaunchEnv`.
#[derive(PartialEq)]
struct SandboxOrigin {
    variables: String,
    max_processes: Option<usize>,
    /// The identity of each file that a rule names. A mount holds on to a file that is replaced, or comes off it.
    files: Vec<Option<(u64, u64, Option<SystemTime>)>>,
}

impl SandboxOrigin {
    fn of(launch: &ProcessLaunch) -> SandboxOrigin {
        let mut files = Vec::new();
        for (path, rule) in launch.launch_env.sandbox.iter().flat_map(SandboxPolicy::rules) {
            let file = match rule {
                SandboxPathRule::Read(source) | SandboxPathRule::Write(source) => source,
                SandboxPathRule::Concealed | SandboxPathRule::Secret => path,
                SandboxPathRule::Empty | SandboxPathRule::Link(_) => continue,
            };
            files.push(
                file.metadata()
                    .ok()
                    .map(|found| (found.dev(), found.ino(), found.created().ok())),
            );
        }
        SandboxOrigin {
            variables: launch.env.digest(),
            max_processes: launch.max_processes,
            files,
        }
    }
}

/// One part of the resident's answer.
enum ResidentAnswer {
    Output(Vec<u8>),
    Exit(u8),
}

impl WarmSandbox {
    /// Makes the sandbox that `launch` would get. `program` is the path of this program inside it.
    pub fn start(launch: &ProcessLaunch, program: &Path) -> anyhow::Result<WarmSandbox> {
        let origin = SandboxOrigin::of(launch);
        let (env, max_processes) = (launch.env.clone(), launch.max_processes);
        let mut launch_env = launch.launch_env.clone();
        let pipe = launch_env.guard.with_file_name("requests");
        let policy = launch_env
            .sandbox
            .as_mut()
            .ok_or(io::Error::from(io::ErrorKind::Unsupported))?;
        policy.is_for_a_resident = true;
        let config = serde_json::to_string(&Renewal::all_for(policy))?;
        let argv = [
            program.as_os_str().to_owned(),
            RESIDENT_SUBCOMMAND.into(),
            config.into(),
        ];
        files::remove(&pipe)?;
        mkfifo(&pipe, Mode::S_IRUSR | Mode::S_IWUSR)?;
        // Opened for reading too, it does not wait for the other end.
        let requests = File::options().read(true).write(true).open(&pipe)?;

        let (sender, answers) = bounded(4);
        let cancel_token = CancelToken::default();
        let its_token = cancel_token.clone();
        let launch = thread::Builder::new().spawn(move || {
            let launch = ProcessLaunch {
                stdin: &pipe,
                one_stream: false,
                max_processes,
                ..ProcessLaunch::of(argv, &launch_env, env, &its_token)
            };
            launch.run(|stream, chunk| {
                if stream == OutputStream::Out {
                    sender.send(chunk.to_vec()).ok();
                }
                Ok(OutputReaderDecision::Continue)
            })
        })?;
        Ok(WarmSandbox {
            origin,
            started: Instant::now(),
            requests,
            answers,
            unread: Vec::new(),
            cancel_token,
            launch: Some(launch),
        })
    }

    /// Whether a sandbox that was made for `launch` now would be the same.
    pub fn fits(&self, launch: &ProcessLaunch) -> bool {
        self.started.elapsed() < MAX_AGE && self.origin == SandboxOrigin::of(launch)
    }

    pub fn is_up(&self) -> bool {
        self.launch.is_some()
    }

    pub fn can_take(script: &str) -> bool {
        script.len() <= MAX_SCRIPT_BYTES
    }

    /// Runs a script as `ProcessLaunch::run` would. Returns `None` if the script could not be started here.
    pub fn run(
        &mut self,
        script: &str,
        limit: Option<Duration>,
        cancel_token: &CancelToken,
        sink: &mut OutputSink,
    ) -> io::Result<Option<LaunchExit>> {
        let stopwatch = Stopwatch::start();
        let (_, attached) = cancel_token.attach()?;
        let mut exit = LaunchExit::default();
        if !attached.is_attached() {
            return Ok(Some(exit));
        }
        self.requests
            .write_all(&[&(script.len() as u32).to_le_bytes(), script.as_bytes()].concat())?;
        let mut has_started = false;
        loop {
            match self.next_answer() {
                Some(ResidentAnswer::Exit(_)) if !has_started => return Ok(None),
                Some(ResidentAnswer::Exit(code)) => {
                    exit.code = Some(code.into());
                    break;
                }
                Some(ResidentAnswer::Output(piece)) => {
                    let output = &piece[usize::from(!has_started)..];
                    has_started = true;
                    match sink(OutputStream::Out, output) {
                        Ok(OutputReaderDecision::Continue) => continue,
                        Ok(_) => break,
                        Err(error) => return self.stop().and(Err(error)),
                    }
                }
                None => {}
            }
            let time_left = limit.map(|limit| stopwatch.left_of(limit));
            if time_left == Some(None) {
                exit.timed_out = true;
                break;
            }
            select! {
                recv(self.answers) -> chunk => match chunk {
                    Ok(chunk) => self.unread.extend(chunk),
                    Err(_) if has_started => break,
                    Err(_) => return self.stop().and(Ok(None)),
                },
                recv(attached.released) -> _ => break,
                recv(time_left.flatten().map_or(never(), after)) -> _ => {},
            }
        }
        if exit.code.is_none() {
            exit.excess = self.stop()?.excess;
        }
        exit.duration = stopwatch.elapsed();
        Ok(Some(exit))
    }

    fn next_answer(&mut self) -> Option<ResidentAnswer> {
        let (length, rest) = self.unread.split_first_chunk()?;
        let length = u32::from_le_bytes(*length) as usize;
        let answer = match length {
            0 => ResidentAnswer::Exit(*rest.first()?),
            _ => ResidentAnswer::Output(rest.get(..length)?.to_vec()),
        };
        self.unread.drain(..4 + length.max(1));
        Some(answer)
    }

    /// Ends the launch, with whatever runs in it.
    fn stop(&mut self) -> io::Result<LaunchExit> {
        self.cancel_token.cancel();
        // Otherwise the launch could be waiting to hand over more output.
        self.answers = never();
        match self.launch.take().map(JoinHandle::join) {
            Some(Ok(exit)) => exit,
            Some(Err(payload)) => std::panic::resume_unwind(payload),
            None => Ok(LaunchExit::default()),
        }
    }
}

impl Drop for WarmSandbox {
    fn drop(&mut self) {
        self.stop().ok();
    }
}
