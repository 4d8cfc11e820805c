//! The mutation check of a proof: its time budget, and what a run of the proving tests means.

use std::time::{Duration, Instant};

use super::mutant_loop::{MutantInFile, MutantJudge, MutantOutcome, MutationTarget, SourceVariantRun};
use crate::model::fault::Fault;
use crate::proof::change::SourceChange;
use crate::proof::suite_runner::SuiteRunner;

/// The time for the whole check.
pub const BUDGET: Duration = Duration::from_secs(900);
/// A mutant gets ten times the unmutated run, and at least this. None starts with less than this left.
pub const MIN_TIME_LIMIT: Duration = Duration::from_secs(60);

/// One check of a change's proving tests against rewritten forms of the candidate.
pub struct MutationCheck<'a> {
    pub change: &'a SourceChange<'a>,
    pub target: MutationTarget<'a>,
    pub deadline: Instant,
    /// The time that one run gets while the budget lasts.
    pub full_limit: Duration,
}

impl MutationCheck<'_> {
    pub fn time_left(&self) -> Duration {
        self.deadline.saturating_duration_since(Instant::now())
    }

    /// The time limit for one launch that tries many mutants.
    pub fn time_for_a_batch(&self, suite_runner: &SuiteRunner) -> Duration {
        suite_runner
            .check_runner
            .limits()
            .time
            .unwrap_or(BUDGET)
            .min(self.time_left())
    }

    /// Runs the proving tests on the candidate with `texts` in place of those files. The verdict may rest on such a run,
    /// so it gets its full time even when the mutants have used up the budget.
    pub fn run_on(
        &self,
        suite_runner: &mut SuiteRunner,
        texts: Vec<(String, String)>,
        purpose: &str,
    ) -> Result<SourceVariantRun, Fault> {
        let revision = self.change.candidate.rewritten(texts)?;
        self.target.run_tests(suite_runner, &revision, purpose, self.full_limit)
    }

    pub fn classify(&self, run: &SourceVariantRun) -> MutantOutcome {
        let results = &run.results;
        let tests = self.target.tests;
        if results.was_stopped {
            // A run that the budget cut short might have ended within its full time.
            return if run.limit < self.full_limit {
                MutantOutcome::NotRun
            } else {
                MutantOutcome::Timeout
            };
        }
        let has_crashed = results.is_cut_short && results.faults.iter().all(|fault| fault.positions.is_empty());
        if tests.iter().any(|test| results.fails(test)) || has_crashed {
            MutantOutcome::Caught
        } else if results.faults.is_empty() || tests.iter().all(|test| results.passes(test)) {
            MutantOutcome::Survived
        } else {
            MutantOutcome::Unviable
        }
    }
}

impl MutantJudge for MutationCheck<'_> {
    fn may_start(&self) -> bool {
        self.time_left() >= MIN_TIME_LIMIT
    }

    fn time_limit(&self) -> Duration {
        self.full_limit.min(self.time_left().max(MIN_TIME_LIMIT))
    }

    fn outcome(&self, _: &mut SuiteRunner, _: &MutantInFile, run: &SourceVariantRun) -> Result<MutantOutcome, Fault> {
        Ok(self.classify(run))
    }

    fn stops_at(&self, _: MutantOutcome) -> bool {
        false
    }
}
