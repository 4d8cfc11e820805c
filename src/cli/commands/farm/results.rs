//! Tells of each job of a `farm run` once its result is in the journal, and sums them up.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use indicatif::{ProgressBar, ProgressStyle};
use jiff::Timestamp;
use parking_lot::{Mutex, MutexGuard};
use serde_json::json;

use super::job_file::JobFileEntry;
use super::job_runs::ListedJobRuns;
use super::junit::JunitWriter;
use crate::cli::detach;
use crate::cli::output::terminal::{self, BAD, DIM, GOOD, NOTICE, line, styled};
use crate::jobs::farm::rules::{FarmRunEvent, FarmRunState};
use crate::journal::database::JournalFollower;
use crate::model::ids::Revision;

/// What the numbers in a list's journal stand for. A job has `repeat` numbers in a row.
pub struct ListedJobIndex {
    pub jobs: Vec<JobFileEntry>,
    pub revisions: Vec<Revision>,
    pub repeat: usize,
    pub folder: PathBuf,
}

impl ListedJobIndex {
    pub fn job(&self, number: usize) -> &JobFileEntry {
        &self.jobs[number / self.repeat]
    }
}

/// Follows the journal, and prints each result and the summary.
#[derive(Clone)]
pub struct FarmResultReporter(Arc<Mutex<FarmReporterState>>);

struct FarmReporterState {
    index: Arc<ListedJobIndex>,
    /// The list as it was when this invocation began.
    list: FarmRunState,
    as_json: bool,
    bar: ProgressBar,
    junit: Option<JunitWriter>,
    /// The jobs that have some of their runs.
    partial: BTreeMap<usize, ListedJobRuns>,
    passed: usize,
    failed: usize,
    flaky: usize,
}

impl FarmResultReporter {
    pub fn new(
        index: Arc<ListedJobIndex>,
        list: &FarmRunState,
        as_json: bool,
        junit: Option<JunitWriter>,
    ) -> Result<FarmResultReporter> {
        let kept = list.done();
        if list.invocations() > 1 {
            terminal::note(&format!(
                "Continuing: {kept} of {} runs are done. --fresh starts again.",
                list.count()
            ));
        }
        let style = ProgressStyle::with_template("{wide_bar} {pos}/{len} {msg} {eta:.dim}")?;
        let bar = ProgressBar::new(list.count() as u64)
            .with_style(style)
            .with_position(kept as u64);
        bar.reset_eta();
        bar.tick();
        let reporter = FarmReporterState {
            index,
            list: list.clone(),
            as_json,
            bar,
            junit,
            partial: BTreeMap::new(),
            passed: 0,
            failed: 0,
            flaky: 0,
        };
        Ok(FarmResultReporter(Arc::new(Mutex::new(reporter))))
    }

    fn lock(&self) -> MutexGuard<'_, FarmReporterState> {
        self.0.lock()
    }

    /// Prints the summary, and returns whether every job passed.
    pub fn finish(&self, took: Duration) -> Result<bool> {
        let reporter = &mut *self.lock();
        reporter.bar.finish_and_clear();
        let FarmReporterState {
            passed, failed, flaky, ..
        } = *reporter;
        let total = reporter.index.jobs.len();
        let logs = reporter.index.folder.join("logs");
        let open = total - passed - failed - flaky;
        let counts = [
            (passed, "passed", GOOD),
            (failed, "failed", BAD),
            (flaky, "flaky", NOTICE),
            (open, "not finished", NOTICE),
        ];
        let mut parts = Vec::new();
        for (count, what, style) in counts {
            if count > 0 {
                parts.push(styled(style, format!("{count} {what}")));
            }
        }
        let summary = format!("{} in {took:.1?}. Logs: {}", parts.join(", "), logs.display());
        if reporter.as_json {
            terminal::note(&summary);
        } else {
            terminal::print(&summary);
        }
        if let Some(junit) = reporter.junit.take() {
            junit.write(open)?;
        }
        Ok(passed == total)
    }
}

impl JournalFollower<FarmRunState> for FarmResultReporter {
    fn applied(&mut self, _: Timestamp, event: &FarmRunEvent, then: &FarmRunState) {
        let reporter = &mut *self.lock();
        let FarmRunEvent::Finished { job: number, receipt } = event else {
            return;
        };
        if !reporter.list.still_counts(*number, then.invocations()) {
            return;
        }
        let is_new = then.invocations() == reporter.list.invocations();
        reporter.bar.inc(u64::from(is_new));
        let job = number / reporter.index.repeat;
        let runs = match reporter.partial.remove(&job) {
            Some(mut runs) => {
                runs.add(receipt);
                runs
            }
            None => ListedJobRuns::of_the_first(receipt),
        };
        if runs.count < reporter.index.repeat {
            reporter.partial.insert(job, runs);
        } else {
            reporter.tell(*number, &runs);
        }
    }
}

impl FarmReporterState {
    fn tell(&mut self, number: usize, runs: &ListedJobRuns) {
        let job = self.index.job(number);
        let revision = &self.index.revisions[self.list.group_of(number)];
        let receipt = &runs.shown;
        let log = self.index.folder.join(&runs.shown.log);
        if runs.passes == 0 {
            self.failed += 1;
        } else if runs.is_flaky() {
            self.flaky += 1;
        } else {
            self.passed += 1;
        }
        let is_setup = receipt.command != *job.command;
        let ending = format!("{}{}", if is_setup { "the setup-command: " } else { "" }, runs.ending());
        if let Some(junit) = &mut self.junit {
            junit.add(&job.id, revision, runs, &ending, &log);
        }
        if self.as_json {
            let result = json!({
                "id": job.id, "exit_code": receipt.exit_code, "timed_out": receipt.timed_out,
                "duration_ms": receipt.duration_ms, "source": revision.tree, "log": log, "log_sha256": receipt.log_sha256,
                "commit": revision.commit, "worker": receipt.worker, "reason": (!receipt.passed()).then(|| terminal::plain(&ending)),
                "runs": runs.count, "passes": runs.passes, "flaky": runs.is_flaky(),
            });
            self.bar.suspend(|| terminal::json_line(&result));
        } else if !receipt.passed() {
            let word = if runs.is_flaky() {
                styled(NOTICE, " flaky")
            } else {
                styled(BAD, "failed")
            };
            let mut text = format!("{word} {} ({})", line(&job.id, 80), line(&ending, 160));
            if let Some(cause) = receipt.first_error.as_deref().or(receipt.tail.lines().last()) {
                text += &format!("\n       {}", line(cause, 110));
            }
            text += &format!("\n       {}", styled(DIM, log.display()));
            // A detached copy's stdout is not its log yet when it tells of the results that were kept.
            let print = if detach::starter_waits() {
                terminal::note
            } else {
                terminal::print
            };
            self.bar.suspend(|| print(&text));
        }
        if !receipt.passed() {
            self.bar
                .set_message(styled(BAD, format!("{} failed", self.failed + self.flaky)));
        }
    }
}
