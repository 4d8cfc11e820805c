//! Runs one attempt's engine, or reads back what it wrote before a crash.

use std::cell::RefCell;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Write};
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};

use super::adapters::adapter::{AdapterRequest, AgentEvent, EngineAdapter};
use super::adapters::gemini_meter::GeminiUsageMeter;
use super::adapters::registry::adapter_for;
pub use super::outcome::AgentOutcome;
use super::session::AgentSession;
use super::transcript::AttemptTranscript;
use super::transcript_writer::TranscriptWriter;
use crate::host::fs::files;
use crate::host::fs::lock::FileLock;
use crate::host::process::cancel::CancelToken;
use crate::host::process::reaper::{self, MAX_CAPTURE_MIB};
use crate::host::process::{LaunchEnv, LaunchExit, OutputReaderDecision, OutputStream, ProcessLaunch};
use crate::host::secrets::environment::ProcessEnvironment;
use crate::journal::folders;
use crate::model::attempt::{AttemptEnding, AttemptStopReason};
use crate::model::clocks::{AttemptTimeout, EngineActivity};
use crate::model::limits::LimitKind;
use crate::model::settings::Engine;
use crate::model::usage::AttemptUsage;

/// How long an engine may go on after its report.
const GRACE: Duration = Duration::from_secs(2);
const SAVED_ANSWER: &str = "response.txt";
/// What the attempt's session had consumed before it. Only an attempt that continues one has this file.
const EARLIER_USAGE: &str = "earlier-usage.json";

/// One launch of an engine, known by the folder that holds its files.
#[derive(Clone)]
pub struct AgentAttempt {
    pub engine: Engine,
    /// Where the attempt's prompt and output are kept.
    pub folder: PathBuf,
}

/// Whoever keeps an attempt's clocks, and cancels it when one runs out.
pub trait AttemptMonitor {
    fn observe(&self, sign: EngineActivity);
    /// Takes the attempt's totals so far, and the model that the engine says it uses.
    fn spend(&self, usage: &AttemptUsage, model: Option<&String>);
    /// The clock that has run out, if one has.
    fn timeout(&self) -> Option<AttemptTimeout>;
}

/// Where an engine runs, and what it is given there.
pub struct AgentLaunch<'a> {
    pub launch_env: &'a LaunchEnv,
    /// The start of the engine's command line.
    pub prefix: Vec<OsString>,
    pub env: ProcessEnvironment,
    pub meter: Option<&'a GeminiUsageMeter>,
    pub session: Option<&'a AgentSession>,
}

impl AgentAttempt {
    pub fn announces_tools(&self) -> bool {
        adapter_for(&self.engine).announces_tools()
    }

    /// An adapter that reads this attempt's output, whether it is live or recovered.
    fn adapter(&self) -> Box<dyn EngineAdapter> {
        let mut adapter = adapter_for(&self.engine);
        if let Ok(earlier) = serde_json::from_str(&files::text_or_empty(&self.folder.join(EARLIER_USAGE))) {
            adapter.continue_after(earlier);
        }
        adapter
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
        FileLock::wait_briefly(&self.output())?;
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
        let mut transcript = AttemptTranscript::new(self.adapter(), &|_| {});
        if let Ok(stderr) = File::open(self.folder.join(folders::STDERR)) {
            feed_file(&mut transcript, OutputStream::Err, stderr)?;
        }
        feed_file(&mut transcript, OutputStream::Out, stdout)?;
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
            session,
        }: AgentLaunch,
        monitor: &dyn AttemptMonitor,
        cancel_token: &CancelToken,
    ) -> Result<AgentOutcome> {
        let earlier_usage = self.folder.join(EARLIER_USAGE);
        match session.and_then(|session| session.earlier_usage) {
            Some(usage) => files::put(&earlier_usage, serde_json::to_vec(&usage)?)?,
            None => files::remove(&earlier_usage)?,
        }
        let adapter = self.adapter();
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
        let mut transcript = AttemptTranscript::new(adapter, &watcher);
        let mut room = MAX_CAPTURE_MIB << 20;
        let run = || {
            let mut stderr = File::create(self.folder.join(folders::STDERR))?;
            launch.run(|stream, chunk| {
                let chunk = &chunk[..chunk.len().min(room)];
                room -= chunk.len();
                if stream == OutputStream::Err {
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
                    _ if room == 0 => OutputReaderDecision::EndWithin(Duration::ZERO),
                    Some(_) => OutputReaderDecision::EndWithin(GRACE),
                    None if transcript.is_held_up() => OutputReaderDecision::EndWithin(Duration::ZERO),
                    None => OutputReaderDecision::Continue,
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
            monitor.timeout(),
            cancel_token.is_cancelled(),
            room == 0,
        );
        Ok(transcript.into_outcome(ending, exit.duration, exit.code))
    }
}

fn feed_file(transcript: &mut AttemptTranscript, stream: OutputStream, file: File) -> io::Result<()> {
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
    transcript: &mut AttemptTranscript,
    exit: &LaunchExit,
    timeout: Option<AttemptTimeout>,
    is_cancelled: bool,
    wrote_too_much: bool,
) -> AttemptEnding {
    let no_report = |detail| AttemptEnding::Stopped(AttemptStopReason::NoReport(detail));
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
            Some(AttemptTimeout {
                clock: LimitKind::Cost, ..
            }),
            _,
        ) => AttemptEnding::Stopped(AttemptStopReason::OverCostCap),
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
fn sign_of(event: &AgentEvent) -> Option<EngineActivity<'_>> {
    match event {
        AgentEvent::Text(text) => Some(EngineActivity::Text(text)),
        AgentEvent::Streaming => Some(EngineActivity::Streaming),
        AgentEvent::ToolStart { id, command } => Some(EngineActivity::ToolStart { id, command }),
        AgentEvent::ToolEnd { id, .. } => Some(EngineActivity::ToolEnd { id }),
        AgentEvent::Usage(_) | AgentEvent::Model(_) | AgentEvent::Error(_) | AgentEvent::Report(_) => None,
    }
}
