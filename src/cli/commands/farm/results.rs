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

use super::job_file::ListedJob;
use super::junit::JunitWriter;
use crate::cli::output::terminal::{self, BAD, DIM, GOOD, NOTICE, line, styled};
use crate::jobs::farm::rules::{Event, JobList};
use crate::journal::database::JournalFollower;
use crate::model::ids::Revision;
use crate::model::receipt::Receipt;

/// What the numbers in a list's journal stand for. A job has `repeat` numbers in a row.
pub struct JobIndex {
    pub jobs: Vec<ListedJob>,
    pub revisions: Vec<Revision>,
    pub repeat: usize,
    pub folder: PathBuf,
}

impl JobIndex {
    pub fn job(&self, number: usize) -> &ListedJob {
        &self.jobs[number / self.repeat]
    }
}

/// The runs of one job.
pub struct JobRuns {
    /// The first that failed, or else the last.
    pub shown: Receipt,
    pub count: usize,
    pub passes: usize,
}

impl JobRuns {
    pub fn is_flaky(&self) -> bool {
        (1..self.count).contains(&self.passes)
    }

    pub fn ending(&self) -> String {
        match self.count {
            1 => self.shown.ending(),
            count => format!("{} in {} of {count} runs", self.shown.ending(), count - self.passes),
        }
    }
}

#[derive(Clone)]
pub struct ResultReporter(Arc<Mutex<Tally>>);

struct Tally {
    sheet: Arc<JobIndex>,
    /// As this invocation began.
    list: JobList,
    as_json: bool,
    bar: ProgressBar,
    junit: Option<JunitWriter>,
    /// The jobs that have some of their runs.
    partial: BTreeMap<usize, JobRuns>,
    passed: usize,
    failed: usize,
    flaky: usize,
}

impl ResultReporter {
    pub fn new(
        sheet: Arc<JobIndex>,
        list: &JobList,
        as_json: bool,
        junit: Option<JunitWriter>,
    ) -> Result<ResultReporter> {
        let kept = list.count() - list.open().count();
        if list.sittings() > 1 {
            terminal::note(&format!("Continuing: {kept} of {} runs are done. --fresh starts again.", list.count()));
        }
        let style = ProgressStyle::with_template("{wide_bar} {pos}/{len} {msg} {eta:.dim}")?;
        let bar = ProgressBar::new(list.count() as u64).with_style(style).with_position(kept as u64);
        bar.reset_eta();
        bar.tick();
        let (list, partial) = (list.clone(), BTreeMap::new());
        let tally = Tally { sheet, list, as_json, bar, junit, partial, passed: 0, failed: 0, flaky: 0 };
        Ok(ResultReporter(Arc::new(Mutex::new(tally))))
    }

    fn tally(&self) -> MutexGuard<'_, Tally> {
        self.0.lock()
    }

    /// Whether every job passed.
    pub fn finish(&self, took: Duration) -> Result<bool> {
        let tally = &mut *self.tally();
        tally.bar.finish_and_clear();
        let Tally { passed, failed, flaky, .. } = *tally;
        let (total, logs) = (tally.sheet.jobs.len(), tally.sheet.folder.join("logs"));
        let open = total - passed - failed - flaky;
        let counts = [
            (passed, "passed", GOOD),
            (failed, "failed", BAD),
            (flaky, "flaky", NOTICE),
            (open, "not finished", NOTICE),
        ];
        let counts = counts
            .iter()
            .filter(|(count, ..)| *count > 0)
            .map(|(count, what, style)| styled(*style, format!("{count} {what}")));
        let summary = format!("{} in {took:.1?}. Logs: {}", crate::model::ids::list(counts), logs.display());
        if tally.as_json {
            terminal::note(&summary)
        } else {
            terminal::print(&summary)
        }
        tally.junit.take().map_or(Ok(()), |junit| junit.write(open))?;
        Ok(passed == total)
    }
}

impl JournalFollower<JobList> for ResultReporter {
    fn applied(&mut self, _: Timestamp, event: &Event, then: &JobList) {
        let tally = &mut *self.tally();
        let Event::Finished { job: number, receipt } = event else { return };
        if !tally.list.still_counts(*number, then.sittings()) {
            return;
        }
        tally.bar.inc((then.sittings() == tally.list.sittings()).into());
        let (job, shown) = (number / tally.sheet.repeat, (**receipt).clone());
        let runs = match tally.partial.remove(&job) {
            Some(earlier) if !earlier.shown.passed() => earlier,
            Some(earlier) => JobRuns { shown, ..earlier },
            None => JobRuns { shown, count: 0, passes: 0 },
        };
        let runs = JobRuns { count: runs.count + 1, passes: runs.passes + usize::from(receipt.passed()), ..runs };
        if runs.count < tally.sheet.repeat {
            tally.partial.insert(job, runs);
        } else {
            tally.tell(*number, &runs);
        }
    }
}

impl Tally {
    fn tell(&mut self, number: usize, runs: &JobRuns) {
        let (job, revision) = (self.sheet.job(number), &self.sheet.revisions[self.list.group_of(number)]);
        let (receipt, log) = (&runs.shown, self.sheet.folder.join(&runs.shown.log));
        *match runs.passes {
            0 => &mut self.failed,
            _ if runs.is_flaky() => &mut self.flaky,
            _ => &mut self.passed,
        } += 1;
        let is_setup = receipt.command != *job.command;
        let ending = format!("{}{}", if is_setup { "the setup-command: " } else { "" }, runs.ending());
        self.junit.iter_mut().for_each(|junit| junit.add(&job.id, revision, runs, &ending, &log));
        if self.as_json {
            let result = json!({
                "id": job.id, "exit_code": receipt.exit_code, "timed_out": receipt.timed_out,
                "duration_ms": receipt.duration_ms, "source": revision.tree, "log": log, "log_sha256": receipt.log_sha256,
                "commit": revision.commit, "worker": receipt.worker, "reason": (!receipt.passed()).then(|| terminal::plain(&ending)),
                "runs": runs.count, "passes": runs.passes, "flaky": runs.is_flaky(),
            });
            self.bar.suspend(|| terminal::json_line(&result));
        } else if !receipt.passed() {
            let word = if runs.is_flaky() { styled(NOTICE, " flaky") } else { styled(BAD, "failed") };
            let last = receipt.tail.lines().last().map(|last| format!("\n       {}", line(last, 110)));
            let (id, ending, log) = (line(&job.id, 80), line(&ending, 160), styled(DIM, log.display()));
            self.bar.suspend(|| {
                terminal::print(&format!("{word} {id} ({ending}){}\n       {log}", last.unwrap_or_default()))
            });
        }
        if !receipt.passed() {
            self.bar.set_message(styled(BAD, format!("{} failed", self.failed + self.flaky)));
        }
    }
}
