//! Runs one attempt's engine, or reads back what it wrote before a crash.

use std::cell::RefCell;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};

use super::adapter_for;
use super::adapters::gemini_meter::GeminiMeter;
use super::adapters::{AdapterRequest, AgentEvent};
use super::transcript::Transcript;
use super::transcript_writer::TranscriptWriter;
use crate::host::fs::files;
use crate::host::fs::lock::Lock;
use crate::host::process::cancel::CancelToken;
use crate::host::process::reaper::{self, MAX_CAPTURE_MIB};
use crate::host::process::{self, Flow, LaunchEnv, Stream};
use crate::host::secrets::environment::Environment;
use crate::journal::folders;
use crate::model::attempt::{AttemptEnding, AttemptStop, ToolRun};
use crate::model::clocks::{SignOfLife, Timeout};
use crate::model::limits::LimitKind;
use crate::model::settings::Engine;
use crate::model::usage::Usage;

/// How long an engine may go on after its report.
const GRACE: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub struct AgentAttempt {
    pub engine: Engine,
    /// Where its prompt and output are kept.
    pub folder: PathBuf,
}

/// Whoever keeps an attempt's clocks, and cancels it when one runs out.
pub trait AttemptMonitor {
    fn observe(&self, sign: SignOfLife);
    /// Is told the attempt's totals so far, and the model that the engine says it uses.
    fn spend(&self, usage: &Usage, model: Option<&String>);
    fn stall(&self) -> Option<Timeout>;
}

/// Where an engine runs, and what it is given there.
pub struct AgentLaunch<'a> {
    pub launch_env: &'a LaunchEnv,
    /// The start of its command line.
    pub prefix: Vec<OsString>,
    pub env: Environment,
    pub meter: Option<&'a GeminiMeter>,
}

/// What came of it.
pub struct AgentOutcome {
    pub ending: AttemptEnding,
    pub usage: Usage,
    pub model: Option<String>,
    pub tools: Vec<ToolRun>,
    pub duration: Duration,
    pub exit_code: Option<i32>,
    /// The end of its stderr.
    pub complaints: String,
}

impl AgentAttempt {
    pub fn announces_tools(&self) -> bool {
        adapter_for(&self.engine).announces_tools()
    }

    /// The reaper makes this file as it launches the engine, and keeps it locked until every descendant is gone.
    fn output(&self) -> PathBuf {
        self.folder.join(folders::STDOUT)
    }

    pub fn ended(&self) -> Option<SystemTime> {
        reaper::end_of(&self.output())
    }

    /// Keeps an answer that its output may lack: one that only the program's exit made final, or that met a full disk.
    pub fn save(&self, answer: &str) {
        files::replace(&self.folder.join("response.txt"), answer).ok();
    }

    pub fn saved(&self) -> Option<String> {
        fs::read_to_string(self.folder.join("response.txt")).ok()
    }

    pub fn output_sha256(&self) -> Option<String> {
        self.output().is_file().then(|| files::sha256(&self.output()).ok())?
    }

    pub fn was_launched(&self) -> bool {
        self.output().symlink_metadata().is_ok()
    }

    /// Reads back an attempt whose supervisor died, once its processes are shown to be gone.
    pub fn recover(&self) -> Result<AgentOutcome> {
        anyhow::ensure!(self.output().is_file(), "{} is not a file", self.output().display());
        Lock::wait_briefly(&self.output())?;
        self.read_back().with_context(|| format!("cannot read {}", self.output().display()))
    }

    /// What an abandoned attempt cost, as far as that can be read.
    pub fn salvage(&self) -> AgentOutcome {
        let known = self.output().is_file().then(|| self.read_back().ok()).flatten();
        let (usage, model, duration) =
            known.map(|known| (known.usage, known.model, known.duration)).unwrap_or_default();
        AgentOutcome {
            ending: AttemptEnding::Interrupted,
            usage,
            model,
            tools: Vec::new(),
            duration,
            exit_code: None,
            complaints: String::new(),
        }
    }

    fn read_back(&self) -> Result<AgentOutcome> {
        let file = File::open(self.output())?;
        let launched = fs::metadata(self.folder.join(folders::STDIN)).and_then(|found| found.modified());
        let written = self.ended().map_or_else(|| file.metadata()?.modified(), Ok)?;
        let duration = launched.ok().and_then(|launched| written.duration_since(launched).ok()).unwrap_or_default();
        let mut transcript = Transcript::new(adapter_for(&self.engine), &|_| {});
        let stderr = File::open(self.folder.join(folders::STDERR)).ok().map(|file| (Stream::Err, file));
        for (stream, file) in stderr.into_iter().chain([(Stream::Out, file)]) {
            let mut reader = BufReader::new(file);
            while let chunk @ [_, ..] = reader.fill_buf()? {
                transcript.feed(stream, chunk);
                let count = chunk.len();
                reader.consume(count);
            }
        }
        transcript.finish(None);
        let ending = transcript
            .answer
            .take()
            .or_else(|| self.saved())
            .map_or(AttemptEnding::Interrupted, AttemptEnding::Answered);
        Ok(transcript.into_session(ending, duration, None))
    }

    pub fn run(
        &self,
        request: &AdapterRequest,
        AgentLaunch { launch_env, prefix, mut env, meter }: AgentLaunch,
        monitor: &dyn AttemptMonitor,
        cancel_token: &CancelToken,
    ) -> Result<AgentOutcome> {
        let (adapter, stdin, output) = (adapter_for(&self.engine), self.folder.join(folders::STDIN), self.output());
        let invocation = adapter.invocation(request)?;
        files::put(&self.folder.join(folders::PROMPT), request.prompt)?;
        files::replace(&stdin, invocation.stdin)?;
        invocation.env.into_iter().for_each(|(name, value)| env.set(name, value));
        let argv = prefix.into_iter().chain([invocation.program.into()]).chain(invocation.args);
        let launch = process::ProcessLaunch {
            stdin: &stdin,
            capture: Some(&output),
            one_stream: false,
            ..process::ProcessLaunch::of(argv, launch_env, env, cancel_token)
        };

        let transcript_writer = RefCell::new(TranscriptWriter::create(&self.folder));
        let watcher = |event: &AgentEvent| {
            sign_of(event).into_iter().for_each(|sign| monitor.observe(sign));
            transcript_writer.borrow_mut().note(event);
        };
        let mut transcript = Transcript::new(adapter, &watcher);
        let mut room = MAX_CAPTURE_MIB << 20;
        let run = || {
            let mut stderr = File::create(self.folder.join(folders::STDERR))?;
            launch.run(|stream, chunk| {
                let chunk = &chunk[..chunk.len().min(room)];
                room -= chunk.len();
                if stream == Stream::Err {
                    // A log that cannot be written is no reason to throw paid work away.
                    stderr.write_all(chunk).ok();
                }
                let usage_before = transcript.usage;
                transcript.feed(stream, chunk);
                transcript.read(meter);
                if transcript.usage != usage_before {
                    monitor.spend(&transcript.usage, transcript.model.as_ref());
                }
                transcript_writer.borrow_mut().flush();
                Ok(match &transcript.answer {
                    _ if room == 0 => Flow::EndWithin(Duration::ZERO),
                    Some(_) => Flow::EndWithin(GRACE),
                    None if transcript.is_held_up() => Flow::EndWithin(Duration::ZERO),
                    None => Flow::Continue,
                })
            })
        };
        let exit =
            run().with_context(|| format!("cannot run the engine with its output in {}", self.folder.display()))?;
        transcript.finish(exit.code);
        transcript.read(meter);

        let no_report = |detail| AttemptEnding::Stopped(AttemptStop::NoReport(detail));
        let ending = match (transcript.answer.take(), transcript.error.take(), monitor.stall(), exit.code) {
            (Some(answer), ..) => AttemptEnding::Answered(answer),
            (.., None, _) if cancel_token.is_cancelled() => AttemptEnding::Interrupted,
            _ if room == 0 => no_report(format!("its engine wrote more than {MAX_CAPTURE_MIB} MiB, and was stopped.")),
            _ if let Some(excess) = exit.excess => no_report(format!("its engine was stopped: {excess}.")),
            (.., Some(Timeout { clock: LimitKind::Cost, .. }), _) => AttemptEnding::Stopped(AttemptStop::OverCostCap),
            (.., Some(stall), _) if transcript.spoke_since_error => AttemptEnding::Stalled(stall),
            (_, Some(error), ..) => AttemptEnding::Failed(error),
            (.., Some(stall), _) => AttemptEnding::Stalled(stall),
            (.., Some(code)) => {
                no_report(format!("its engine exited with code {code}.\n{}", transcript.complaints.excerpt()))
            }
            (.., None) => no_report("its engine was killed.".to_owned()),
        };
        Ok(transcript.into_session(ending, exit.duration, exit.code))
    }
}

/// Usage and errors show that a program is up, not that its work goes on.
fn sign_of(event: &AgentEvent) -> Option<SignOfLife<'_>> {
    match event {
        AgentEvent::Text(text) => Some(SignOfLife::Text(text)),
        AgentEvent::Streaming => Some(SignOfLife::Streaming),
        AgentEvent::ToolStart { id, command } => Some(SignOfLife::ToolStart { id, command }),
        AgentEvent::ToolEnd { id, .. } => Some(SignOfLife::ToolEnd { id }),
        AgentEvent::Usage(_) | AgentEvent::Model(_) | AgentEvent::Error(_) | AgentEvent::Report(_) => None,
    }
}
