//! Runs one SARIF scanner in a scratch copy. Only a scan that ran to its end says anything.

use std::fs;
use std::path::Path;

use anyhow::{Result, ensure};

use super::error::FixError;
use super::inventory::FilesToScan;
use super::known_tools::{self, ScannerOutput};
use super::sarif;
use crate::checks::CheckRunner;
use crate::checks::job::{BuildCache, CheckJob, CheckLimits};
use crate::checks::local::build_cache::CARGO_TARGET_INTO_CACHE;
use crate::host::fs::files::{self, TailBuffer};
use crate::host::process::cancel::CancelToken;
use crate::jobs::fix::rules::finding::RawScanFinding;
use crate::jobs::fix::rules::stop::FixStopReason;
use crate::model::fault::Fault;
use crate::model::ids::{Revision, some_of};

const MAX_SARIF_MIB: usize = 64;
const ESLINT_FORMATTER: &str = include_str!("../../../../config/probes/eslint_sarif.cjs");

/// Runs a scanner on `revision`, which must hold `sources`. A scan that is not sound stops the loop.
pub fn run(
    check_runner: &CheckRunner,
    command: &str,
    revision: &Revision,
    build: BuildCache,
    sources: &FilesToScan,
    cancel_token: &CancelToken,
) -> Result<Vec<RawScanFinding>, FixError> {
    let folder = check_runner.fresh_files()?;
    let log = check_runner.fresh_log("scans")?;
    let files = folder.path();
    fs::write(files.join("eslint_sarif.cjs"), ESLINT_FORMATTER)?;
    let known = known_tools::scanner(command);
    let script = script_for(known.map_or(command, |known| &known.command), files)?;
    let limits = CheckLimits {
        output_mib: Some(MAX_SARIF_MIB),
        ..check_runner.limits()
    };
    let job = CheckJob {
        limits,
        files: Some(files.into()),
        build: Some(build),
        ..check_runner.job(revision, &script)
    };
    let (outcome, root, edited) = check_runner.run_and_list_edits(&job, &log, cancel_token)?;
    let receipt = outcome.map_err(Fault::setup_failed)?;
    cancel_token.ensure_not_cancelled()?;

    let stderr = read_left_text(&files.join("stderr")).unwrap_or_default();
    let read = || {
        // By custom, 1 is for findings. With no finding to show for it, it is a crash too.
        ensure!(
            matches!(receipt.exit_code, Some(0 | 1)),
            "it failed ({})",
            receipt.ending()
        );
        ensure!(
            edited.is_empty(),
            "it changed {}, so its results are about other code",
            some_of(&edited)
        );
        ensure!(!stderr.contains("warning: Failed to lint "), "it could not read a file");
        let output = fs::read(check_runner.run_dir.join(&log))?;
        ensure!(
            !output.trim_ascii().is_empty(),
            "it wrote no SARIF on stdout ({})",
            receipt.ending()
        );
        let roots = [root.as_path(), &check_runner.repository.root];
        let form = known.map_or(ScannerOutput::Sarif, |known| known.output);
        let settings = read_left_text(&files.join("settings")).unwrap_or_default();
        let found = sarif::read(form, &output, &settings, sources, &roots)?;
        ensure!(
            receipt.passed() || !found.is_empty(),
            "it failed ({}) with no finding",
            receipt.ending()
        );
        Ok(found)
    };
    read().map_err(|error| scan_failed(command, &error, &stderr))
}

/// The shell script that runs a scanner or a formatter, with its stderr in the folder `files`.
pub fn script_for(command: &str, files: &Path) -> Result<String, shlex::QuoteError> {
    // Without pipefail, a scanner that crashes ahead of its converter looks clean. Debian's sh lacks it.
    let shell = if Path::new("/bin/bash").exists() {
        "/bin/bash -o pipefail"
    } else {
        "/bin/sh"
    };
    Ok(format!(
        r#"{CARGO_TARGET_INTO_CACHE}export AUTOCODE_FILES={} NO_COLOR=1 PATH="$PWD/node_modules/.bin:$PATH"; ulimit -f 8388608 2>&-
           exec {shell} -c {} 2>"$AUTOCODE_FILES/stderr""#,
        shlex::try_quote(&files.to_string_lossy())?,
        shlex::try_quote(command)?,
    ))
}

fn scan_failed(command: &str, error: &anyhow::Error, stderr: &str) -> FixError {
    let mut tail = TailBuffer::new(16 << 10);
    tail.push(stderr.as_bytes());
    let detail = format!("`{command}` gave no sound scan: {error:#}.\n{}", tail.excerpt());
    FixStopReason::ScanFailed.because(detail.trim_end()).into()
}

/// The end of a file that the scanner was to write. It could have left anything under that name.
fn read_left_text(file: &Path) -> Option<String> {
    let (bytes, _) = files::read_end(file, 1 << 20).ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}
