//! Runs the `notify-command` for a run or a queue that needs a person or has ended.

use std::io::Write;
use std::path::Path;
use std::time::Duration;

use anyhow::{Result, ensure};
use serde::Serialize;

use super::output::terminal;
use super::session::RunSession;
use crate::host::fs::files::TailBuffer;
use crate::host::process::cancel::CancelToken;
use crate::host::process::{LaunchEnv, OutputReaderDecision, ProcessLaunch};
use crate::host::secrets::environment::ProcessEnvironment;
use crate::host::secrets::redaction;
use crate::jobs::queue::overview::QueueOverview;
use crate::jobs::run::rules::state::RunState;
use crate::jobs::run::rules::summaries::live_run_info::LiveRunInfo;
use crate::jobs::run::rules::summaries::status::RunStatusReport;
use crate::model::settings::Settings;

const LIMIT: Duration = Duration::from_secs(30);

/// The variable that is set for the command, so that an autocode which it starts can tell.
const INSIDE: &str = "AUTOCODE_NOTIFYING";

pub fn ensure_outside() -> Result<()> {
    ensure!(
        std::env::var_os(INSIDE).is_none(),
        "A notify-command cannot start or continue a run, since whatever it starts ends with it. Nothing was changed."
    );
    Ok(())
}

pub fn tell(session: &RunSession, state: &RunState) {
    if let Some(command) = &state.settings.notify_command {
        warn_of_a_failure(tell_of_a_run(command, session, state));
    }
}

pub fn tell_of_the_queue(settings: &Settings, project: &Path, overview: &QueueOverview) {
    if let Some(command) = &settings.notify_command {
        warn_of_a_failure(run(command, project, overview));
    }
}

fn warn_of_a_failure(outcome: Result<()>) {
    if let Err(error) = outcome {
        terminal::warn(&format!("The notify-command failed: {error:#}"));
    }
}

fn tell_of_a_run(command: &str, session: &RunSession, state: &RunState) -> Result<()> {
    let live_info = LiveRunInfo {
        selector: session.full_selector(),
        ..session.live_info(state)?
    };
    // It has no sandbox, so it must not find a script in a checkout that a Builder, or a change under review, has written.
    let dir = if state.start.in_place || state.start.against.is_some() {
        &session.run_dir
    } else {
        &session.repository.root
    };
    run(command, dir, &RunStatusReport::new(state, &live_info))
}

fn run(command: &str, dir: &Path, document: &impl Serialize) -> Result<()> {
    let mut status = tempfile::NamedTempFile::new()?;
    writeln!(status, "{}", redaction::json(document)?)?;
    let mut env = ProcessEnvironment::inherited();
    env.set(INSIDE, "1");
    let launch_env = LaunchEnv::uncontained(dir.to_owned());
    let cancel_token = CancelToken::default();
    let launch = ProcessLaunch {
        stdin: status.path(),
        limit: Some(LIMIT),
        ..ProcessLaunch::of(["/bin/sh", "-c", command], &launch_env, env, &cancel_token)
    };
    let mut output = TailBuffer::new(4 << 10);
    let exit = launch.run(|_, chunk| {
        output.push(chunk);
        Ok(OutputReaderDecision::Continue)
    })?;
    let ending = exit
        .code
        .map_or(format!("stopped after {} s", LIMIT.as_secs()), |code| {
            format!("exit {code}")
        });
    ensure!(exit.code == Some(0), "{ending}\n{}", output.excerpt());
    Ok(())
}
