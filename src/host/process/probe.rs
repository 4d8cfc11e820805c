//! Runs a trusted program briefly below a reaper, to learn something about it.
//!
//! The sandbox's back ends are themselves found with this, so it cannot go through `launch`, which needs them.

use std::ffi::OsString;
use std::io;
use std::path::Path;
use std::time::Duration;

use super::cancel::CancelToken;
use super::output::{OutputReaderDecision, OutputStream};
use super::quota::{self, QuotaMonitor, ResourceQuota};
use super::reaper;
use super::suspension::Stopwatch;
use super::watcher::{LaunchExit, LaunchWatcher};
use crate::host::secrets::environment::ProcessEnvironment;

const TIME_LIMIT: Duration = Duration::from_secs(20);

/// Puts a question to a program that starts others, which would outlive a signal to it alone.
/// The answer is its stdout if it succeeded in time. Otherwise the error is its stderr.
pub fn ask(argv: impl IntoIterator<Item = impl Into<OsString>>) -> Result<String, String> {
    let argv: Vec<OsString> = argv.into_iter().map(Into::into).collect();
    let mut stdout = Vec::new();
    let mut stderr = Vec::new();
    let exit = run_without_sandbox(&argv, |stream, bytes| {
        match stream {
            OutputStream::Out => stdout.extend(bytes),
            OutputStream::Err => stderr.extend(bytes),
        }
        Ok(OutputReaderDecision::Continue)
    });
    let exit = exit.map_err(|error| error.to_string())?;
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).trim().to_owned();
    if exit.code == Some(0) {
        Ok(text(&stdout))
    } else {
        Err(text(&stderr))
    }
}

fn run_without_sandbox(
    argv: &[OsString],
    sink: impl FnMut(OutputStream, &[u8]) -> io::Result<OutputReaderDecision>,
) -> io::Result<LaunchExit> {
    let dir = std::env::current_dir().unwrap_or("/".into());
    let env = ProcessEnvironment::inherited();
    let cancel_token = CancelToken::default();
    let stopwatch = Stopwatch::start();
    let (lifeline, attached) = cancel_token.attach()?;
    let no_guard = Path::new("");
    let mut command = reaper::command(no_guard, Path::new("/dev/null"), None, None);
    let monitor = QuotaMonitor::uncontained(ResourceQuota::default(), Some(quota::USUAL_PROCESSES), &dir);
    command
        .args(argv)
        .current_dir(&dir)
        .env_clear()
        .envs(env.variables())
        .env("PWD", &dir)
        .stdin(lifeline);
    let watcher = LaunchWatcher {
        attached: &attached,
        stopwatch,
        monitor,
        limit: Some(TIME_LIMIT),
        one_stream: false,
    };
    watcher.run(command, sink)
}
