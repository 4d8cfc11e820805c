//! Runs one attempt's engine, or reads back what it wrote before a crash.

use std::cell::RefCell;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Write};
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};

use super::adapters::adapter::{AdapterRequest, AgentEvent};
use super::adapters::gemini_meter::GeminiMeter;
use super::adapters::registry::adapter_for;
pub use super::outcome::AgentOutcome;
use super::transcript::Transcript;
use super::transcript_writer::TranscriptWriter;
use crate::host::fs::files;
use crate::host::fs::lock::Lock;
use crate::host::process::cancel::CancelToken;
use crate::host::process::reaper::{self, MAX_CAPTURE_MIB};
use crate::host::process::{Exit, Flow, LaunchEnv, ProcessLaunch, Stream};
use crate::host::secrets::environment::Environment;
use crate::journal::folders;
use crate::model::attempt::{AttemptEnding, AttemptStop};
use crate::model::clocks::{SignOfLife, Timeout};
use crate::model::limits::LimitKind;
use crate::model::settings::Engine;
use crate::model::usage::Usage;

/// How long an engine may go on after its report.
const GRACE: Duration = Duration::from_secs(2);
const SAVED_ANSWER: &str = "response.txt";

/// One launch of an engine, known by the folder that holds its files.
#[derive(Clone)]
pub struct AgentAttempt {
    pub engine: Engine,
    /// Where the attempt's prompt and output are kept.
    pub folder: PathBuf,
}

/// Whoever keeps an attempt's clocks, and cancels it when one runs out.
pub trait AttemptMonitor {
    fn observe(&self, sign: SignOfLife);
    /// Takes the attempt's totals so far, and the model that the engine says it uses.
    fn spend(&self, usage: &Usage, model: Option<&String>);
    /// The clock that has run out, if one has.
    fn stall(&self) -> Option<Timeout>;
}

/// Where an engine runs, and what it is given there.
pub struct AgentLaunch<'a> {
    pub launch_env: &'a LaunchEnv,
    /// The start of the engine's command line.
    pub prefix: Vec<OsString>,
    pub env: Environment,
    pub meter: Option<&'a GeminiMeter>,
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
        files::replace(&self.folder.join(SAVED_ANSWER), answer).ok();
    }

    pub fn saved(&self) -> Option<String> {
        fs::read_to_string(self.folder.join(SAVED_ANSWER)).ok()
    }

    pub fn output_sha256(&self) -> Option<String> {
        let output = self.output();
        if output.is_file() {
            files::sha256(&output).ok()
        } else {
            None
        }
    }

    pub fn was_launched(&self) -> bool {
        self.output().symlink_metadata().is_ok()
    }

    /// Reads back an attempt whose supervisor died, once its processes are shown to be gone.
    pub fn recover(&self) -> Result<AgentOutcome> {
        anyhow::ensure!(self.output().is_file(), "{} is not a file", self.output().display());
        Lock::wait_briefly(&self.output())?;
        self.read_back()
            .with_context(|| format!("cannot read {}", self.output().display()))
    }

    /// What an abandoned attempt cost, as far as that can be read.
    pub fn salvage(&self) -> AgentOutcome {
        if self.output().is_file()
            && let Ok(AgentOutcome {
                usage, model, duration, ..
            }) = self.read_back()
        {
            return AgentOutcome {
                usage,
                model,
                duration,
                ..AgentOutcome::unknown()
            };
        }
        AgentOutcome::unknown()
    }

    fn read_back(&self) -> Result<AgentOutcome> {
        let stdout = File::open(self.output())?;
        let duration = self.recorded_duration(&stdout)?;
        let mut transcript = Transcript::new(adapter_for(&self.engine), &|_| {});
        if let Ok(stderr) = File::open(self.folder.join(folders::STDERR)) {
            feed_file(&mut transcript, Stream::Err, stderr)?;
        }
        feed_file(&mut transcript, Stream::Out, stdout)?;
        transcript.finish(None);
        let ending = match transcript.answer.take().or_else(|| self.saved()) {
            Some(answer) => AttemptEnding::Answered(answer),
            None => AttemptEnding::Interrupted,
        };
        Ok(transcript.into_outcome(ending, duration, None))
    }

    /// The time from the writing of the engine's input to the end of its output, or zero if the files do not tell.
    fn recorded_duration(&self, stdout: &File) -> io::Result<Duration> {
        let launched = fs::metadata(self.folder.join(folders::STDIN)).and_then(|metadata| metadata.modified());
        let ended = match self.ended() {
            Some(ended) => ended,
            None => stdout.metadata()?.modified()?,
        };
        let Ok(launched) = launched else {
            return Ok(Duration::ZERO);
        };
        Ok(ended.duration_since(launched).unwrap_or_default())
    }

    /// Launches the engine, and follows its output until it has ended.
    pub fn run(
        &self,
        request: &AdapterRequest,
        AgentLaunch {
            launch_env,
            prefix,
            mut env,
            meter,
        }: AgentLaunch,
        monitor: &dyn AttemptMonitor,
        cancel_token: &CancelToken,
    ) -> Result<AgentOutcome> {
        let adapter = adapter_for(&self.engine);
        let stdin = self.folder.join(folders::STDIN);
        let output = self.output();
        let invocation = adapter.invocation(request)?;
        files::put(&self.folder.join(folders::PROMPT), request.prompt)?;
        files::replace(&stdin, invocation.stdin)?;
        for (name, value) in invocation.env {
            env.set(name, value);
        }
        let argv = prefix
            .into_iter()
            .chain([invocation.program.into()])
            .chain(invocation.args);
        let launch = ProcessLaunch {
            stdin: &stdin,
            capture: Some(&output),
            one_stream: false,
            ..ProcessLaunch::of(argv, launch_env, env, cancel_token)
        };

        let transcript_writer = RefCell::new(TranscriptWriter::create(&self.folder));
        let watcher = |event: &AgentEvent| {
            if let Some(sign) = sign_of(event) {
                monitor.observe(sign);
            }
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
                transcript.read_meter(meter);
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
        transcript.read_meter(meter);

        let ending = ending_of(
            &mut transcript,
            &exit,
            monitor.stall(),
            cancel_token.is_cancelled(),
            room == 0,
        );
        Ok(transcript.into_outcome(ending, exit.duration, exit.code))
    }
}

fn feed_file(transcript: &mut Transcript, stream: Stream, file: File) -> io::Result<()> {
    let mut reader = BufReader::new(file);
    loop {
        let chunk = reader.fill_buf()?;
        if chunk.is_empty() {
            return Ok(());
        }
        transcript.feed(stream, chunk);
        let count = chunk.len();
        reader.consume(count);
    }
}

/// Says why the engine has ended. Several causes may hold at once, and the first of these is the one that counts.
fn ending_of(
    transcript: &mut Transcript,
    exit: &Exit,
    timeout: Option<Timeout>,
    is_cancelled: bool,
    wrote_too_much: bool,
) -> AttemptEnding {
    let no_report = |detail| AttemptEnding::Stopped(AttemptStop::NoReport(detail));
    if let Some(answer) = transcript.answer.take() {
        return AttemptEnding::Answered(answer);
    }
    // A timeout cancels the token too, and is no interruption.
    if is_cancelled && timeout.is_none() {
        return AttemptEnding::Interrupted;
    }
    if wrote_too_much {
        return no_report(format!(
            "its engine wrote more than {MAX_CAPTURE_MIB} MiB, and was stopped."
        ));
    }
    if let Some(excess) = &exit.excess {
        return no_report(format!("its engine was stopped: {excess}."));
    }
    match (timeout, transcript.error.take()) {
        (
            Some(Timeout {
                clock: LimitKind::Cost, ..
            }),
            _,
        ) => AttemptEnding::Stopped(AttemptStop::OverCostCap),
        (Some(timeout), _) if transcript.spoke_since_error => AttemptEnding::Stalled(timeout),
        (_, Some(error)) => AttemptEnding::Failed(error),
        (Some(timeout), None) => AttemptEnding::Stalled(timeout),
        (None, None) => match exit.code {
            Some(code) => no_report(format!(
                "its engine exited with code {code}.\n{}",
                transcript.stderr_tail.excerpt()
            )),
            None => no_report("its engine was killed.".to_owned()),
        },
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
