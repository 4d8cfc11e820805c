//! The one loop that puts each mutant into a copy of the source and runs tests on it.

use std::ops::ControlFlow;
use std::time::Duration;

use serde::Deserialize;
use tracing::Span;

use super::workers;
use crate::model::fault::{Fault, FaultKind};
use crate::model::ids::Revision;
use crate::model::proof_record::TestId;
use crate::proof::change::ChangeSide;
use crate::proof::runners::call::TestRunnerCall;
use crate::proof::runners::request::TestRunMode;
use crate::proof::runners::results::TestResults;
use crate::proof::suite::Suite;
use crate::proof::suite_runner::{SuiteRun, SuiteRunner};
use crate::proof::syntax::mutants::Mutant;
use crate::proof::syntax::reach::ALARM;
use crate::proof::syntax::{ParsedSource, TextSplice};

/// What the tests made of a mutant. The hooks that try many in one launch write these names too.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum MutantOutcome {
    Caught,
    Survived,
    Timeout,
    /// The mutant does not build or load, so it says nothing about the tests.
    Unviable,
    NotRun,
}

/// A mutant, with the file that it changes.
pub struct MutantInFile<'a> {
    /// Its place among all the mutants of its check, counted from 0.
    pub index: usize,
    pub path: &'a str,
    pub source: &'a ParsedSource,
    pub mutant: Mutant,
}

impl MutantInFile<'_> {
    /// The span leaves out the changed text, which may hold a secret.
    pub fn span(&self) -> Span {
        tracing::debug_span!(
            "mutant",
            number = self.index + 1,
            file = self.path,
            line = self.mutant.line
        )
    }
}

/// The decisions that the loop leaves to its caller.
pub trait MutantJudge: Sync {
    /// Whether there is time to start another mutant. One that is not started counts as not run.
    fn may_start(&self) -> bool;

    /// The time limit for a run that starts now.
    fn time_limit(&self) -> Duration;

    /// What a run of the tests on `placed` shows. The judge may make further runs to find out.
    fn outcome(
        &self,
        suite_runner: &mut SuiteRunner,
        placed: &MutantInFile,
        run: &SourceVariantRun,
    ) -> Result<MutantOutcome, Fault>;

    /// Whether a mutant with this outcome ends the loop.
    fn stops_at(&self, outcome: MutantOutcome) -> bool;
}

/// One run of the tests on a rewritten copy of the source.
pub struct SourceVariantRun {
    pub results: TestResults,
    /// The time limit that the run had.
    pub limit: Duration,
    /// Whether the output shows that a trap went off.
    pub has_alarm: bool,
}

/// The source that is mutated, and the tests that should notice.
#[derive(Clone, Copy)]
pub struct MutationTarget<'a> {
    pub side: &'a ChangeSide<'a>,
    pub suite: &'a Suite,
    pub tests: &'a [TestId],
}

impl MutationTarget<'_> {
    /// The calls that run the tests.
    pub(super) fn calls(&self) -> Vec<&TestRunnerCall> {
        let is_involved = |call: &&TestRunnerCall| self.tests.iter().any(|test| self.suite.is_run_by(call, test));
        self.suite.calls.iter().filter(is_involved).collect()
    }

    /// Tries `mutants` until the judge has seen enough, and returns the index and the outcome of each that it reached.
    /// `total` is the number of mutants in the whole check, for the progress messages.
    pub(super) fn try_mutants<'r>(
        &self,
        suite_runner: &mut SuiteRunner<'r>,
        others: &mut [SuiteRunner<'r>],
        mutants: &[&MutantInFile],
        total: usize,
        judge: &impl MutantJudge,
    ) -> Result<Vec<(usize, MutantOutcome)>, Fault> {
        workers::run_in_parallel(suite_runner, others, mutants, |suite_runner, placed| {
            let _span = placed.span().entered();
            let outcome = self.try_mutant(suite_runner, placed, total, judge)?;
            tracing::debug!(?outcome, "tried the mutant");
            if judge.stops_at(outcome) {
                Ok(ControlFlow::Break((placed.index, outcome)))
            } else {
                Ok(ControlFlow::Continue((placed.index, outcome)))
            }
        })
    }

    fn try_mutant(
        &self,
        suite_runner: &mut SuiteRunner,
        placed: &MutantInFile,
        total: usize,
        judge: &impl MutantJudge,
    ) -> Result<MutantOutcome, Fault> {
        if !judge.may_start() {
            return Ok(MutantOutcome::NotRun);
        }
        let revision = self.with_splice(placed, &placed.mutant.splice)?;
        let purpose = format!("mutant {} of {total}", placed.index + 1);
        let run = self.run_tests(suite_runner, &revision, &purpose, judge.time_limit())?;
        suite_runner.check_runner.discard_setup_of(&revision)?;
        judge.outcome(suite_runner, placed, &run)
    }

    /// The source with one edit to the file of `placed`.
    pub(super) fn with_splice(&self, placed: &MutantInFile, splice: &TextSplice) -> anyhow::Result<Revision> {
        let text = placed.source.spliced([splice.clone()]);
        self.side.rewritten([(placed.path.to_owned(), text)])
    }

    /// Runs the tests on `revision`, as far as their first failure.
    pub(super) fn run_tests(
        &self,
        suite_runner: &mut SuiteRunner,
        revision: &Revision,
        purpose: &str,
        limit: Duration,
    ) -> Result<SourceVariantRun, Fault> {
        self.run_with_mutant(suite_runner, revision, None, purpose, limit)
    }

    /// Like `run_tests`, with the mutant of this number switched on, where `revision` has many in it.
    pub(super) fn run_with_mutant(
        &self,
        suite_runner: &mut SuiteRunner,
        revision: &Revision,
        mutant: Option<usize>,
        purpose: &str,
        limit: Duration,
    ) -> Result<SourceVariantRun, Fault> {
        let suite_run = SuiteRun {
            mutant,
            mode: TestRunMode::StopEarly,
            limit: Some(limit),
            ..SuiteRun::of(purpose, self.suite, self.tests)
        };
        let mut has_alarm = false;
        let mut results = self.run_on_faulty_code(suite_runner, |suite_runner| {
            let mut results = TestResults::default();
            suite_runner.run_and_inspect(revision, suite_run, |finished| {
                has_alarm |= finished.log.contains(ALARM);
                results.merge(finished.results());
            })?;
            Ok(results)
        })?;
        self.suite.identify(&mut results);
        Ok(SourceVariantRun {
            results,
            limit,
            has_alarm,
        })
    }

    /// A service that runs the project's own code may fail on a faulty copy of it, as the tests themselves may crash.
    /// That is the copy's doing only if the services still work on the source itself, and then fail on the copy again.
    pub(super) fn run_on_faulty_code(
        &self,
        suite_runner: &mut SuiteRunner,
        mut run: impl FnMut(&mut SuiteRunner) -> Result<TestResults, Fault>,
    ) -> Result<TestResults, Fault> {
        let services = &suite_runner.check_runner.settings.services;
        let has_a_command = services.iter().any(|service| service.command().is_some());
        let may_be_a_crash = |fault: &Fault| has_a_command && fault.kind == FaultKind::Service;
        match run(suite_runner) {
            Err(fault) if may_be_a_crash(&fault) => {}
            outcome => return outcome,
        }
        let purpose = "the tests again, to see whether their services still work";
        suite_runner.run(&self.side.revision, SuiteRun::of(purpose, self.suite, self.tests))?;
        match run(suite_runner) {
            Err(fault) if may_be_a_crash(&fault) => Ok(TestResults {
                is_cut_short: true,
                ..TestResults::default()
            }),
            outcome => outcome,
        }
    }
}
