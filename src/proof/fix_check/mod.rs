//! What a fix is put through: the project's tests and checks on both sides of it, and mutants for a new test.

mod suite_result;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

pub use self::suite_result::SuiteResult;
use self::suite_result::{describe_failure, describe_regressions, keep_flaky_tests_passing};
use super::change::{ChangeSide, SourceChange};
use super::execution::{self, CodeStretch, MarkedCode, StretchExecution};
use super::inconclusive::InconclusiveTest;
use super::layout::FileRole;
use super::measure::{MeasuredSuite, SuiteSurvey};
use super::mutation::{self, MutationTarget};
use super::runners::results::key_line;
use super::suite::AvailableSuiteCommands;
use super::suite_runner::{SuiteRun, SuiteRunner, time_limit_after};
use super::syntax::Language;
use super::{checkout, flaky_check, judge, out_of_reach, pipeline, stale_copy, suite_detection};
use crate::checks::CheckRunner;
use crate::host::process::cancel::CancelToken;
use crate::model::fault::{Fault, FaultKind};
use crate::model::ids::{Revision, some_of};
use crate::model::proof_record::{ProofClaim, ProofRecord, TestId};
use crate::model::receipt::{CommandLogFile, Receipt};

/// Measures the revisions of one fix, and says what is worse after it.
pub struct FixCheck<'a> {
    suite_runner: SuiteRunner<'a>,
}

impl<'a> FixCheck<'a> {
    pub fn open(
        check_runner: &'a CheckRunner,
        on: &Revision,
        cancel_token: &CancelToken,
        progress: &'a (dyn Fn(&str) + Sync),
    ) -> Result<Self, Fault> {
        Ok(FixCheck {
            suite_runner: SuiteRunner::open(check_runner, on, cancel_token, progress)?,
        })
    }

    /// Does two pieces of work, at the same time if neither can get in the other's way.
    pub fn together<First, Second: Send>(
        &mut self,
        first: impl FnOnce(&mut FixCheck<'a>) -> Result<First, Fault>,
        second: impl FnOnce(&mut FixCheck<'a>) -> Result<Second, Fault> + Send,
    ) -> Result<(First, Second), Fault> {
        fn on<'a, T>(
            suite_runner: &mut SuiteRunner<'a>,
            work: impl FnOnce(&mut FixCheck<'a>) -> Result<T, Fault>,
        ) -> Result<T, Fault> {
            let mut own = FixCheck {
                suite_runner: suite_runner.for_another_thread(),
            };
            let outcome = work(&mut own);
            suite_runner.logs.extend(own.into_logs());
            outcome
        }
        self.suite_runner
            .together(|runner| on(runner, first), |runner| on(runner, second))
    }

    /// The commands that the files of `chooser` show. They are a fix's first side, so that a candidate does not pick its own.
    pub fn offer(&mut self, chooser: &Revision) -> Result<AvailableSuiteCommands, Fault> {
        let side = self.side(chooser)?;
        self.suite_runner.offer(&side)
    }

    /// Measures the revision that a fix starts from.
    pub fn baseline(
        &mut self,
        revision: &Revision,
        offer: &AvailableSuiteCommands,
        is_base: bool,
    ) -> Result<SuiteResult, Fault> {
        let measured = self.survey(revision, offer, None, "the baseline", is_base)?;
        self.with_checks(measured, offer, "the baseline")
    }

    /// The same, with what its tests do with each of `stretches`, if that comes at no further cost. The suite first runs
    /// on marked code. A pass there is taken for a pass without the marks, which excuses nothing: the judge runs both sides
    /// again wherever they differ.
    pub fn marked_baseline(
        &mut self,
        revision: &Revision,
        offer: &AvailableSuiteCommands,
        is_base: bool,
        stretches: &[CodeStretch],
    ) -> Result<(SuiteResult, Option<Vec<StretchExecution>>), Fault> {
        let marked = MarkedCode::of(&self.side(revision)?, stretches)?;
        let Some(marked_revision) = marked.revision.clone() else {
            return Ok((self.baseline(revision, offer, is_base)?, Some(marked.read(""))));
        };
        self.suite_runner.probe_log = Some(String::new());
        let surveyed = self.survey(
            &marked_revision,
            offer,
            None,
            "the baseline, to see what it executes",
            false,
        );
        let log = self.suite_runner.probe_log.take().unwrap_or_default();
        let mut measured = surveyed?;
        // A command that was left out of the suite has written to the log too.
        let is_whole = measured.notes.is_empty();
        if is_whole && measured.results.is_clean() {
            measured.revision = revision.clone();
            return Ok((
                self.with_checks(measured, offer, "the baseline")?,
                Some(marked.read(&log)),
            ));
        }
        // A linter among the steps objects to the marks, and that does not spoil what the tests have shown.
        let is_usable = is_whole && !measured.results.tests.is_empty() && !execution::has_a_failure(&measured.results);
        Ok((
            self.baseline(revision, offer, is_base)?,
            is_usable.then(|| marked.read(&log)),
        ))
    }

    pub fn candidate(&mut self, revision: &Revision, baseline: &SuiteResult) -> Result<SuiteResult, Fault> {
        self.suite_runner.check_runner.begin_source(revision);
        let measured = self.survey(revision, &baseline.offer, Some(baseline), "the candidate", false)?;
        self.with_checks(measured, &baseline.offer, "the candidate")
    }

    /// Measures a candidate before its baseline is known. See [`SuiteResult::can_follow`].
    pub fn early_candidate(
        &mut self,
        revision: &Revision,
        offer: &AvailableSuiteCommands,
    ) -> Result<SuiteResult, Fault> {
        self.suite_runner.check_runner.begin_source(revision);
        let measured = self.survey(revision, offer, None, "the candidate", false)?;
        self.with_checks(measured, offer, "the candidate")
    }

    fn side(&self, revision: &Revision) -> Result<ChangeSide<'a>> {
        ChangeSide::of(&self.suite_runner.check_runner.repository, revision)
    }

    fn survey(
        &mut self,
        revision: &Revision,
        offer: &AvailableSuiteCommands,
        baseline: Option<&SuiteResult>,
        name: &str,
        is_base: bool,
    ) -> Result<MeasuredSuite, Fault> {
        let survey = SuiteSurvey {
            side: &self.side(revision)?,
            offer,
            inherited: baseline.map_or(&[], |baseline| &baseline.measured.suite.commands),
            purpose: &format!("the suite on {name}"),
            is_base,
        };
        survey.run(&mut self.suite_runner)
    }

    fn with_checks(
        &mut self,
        measured: MeasuredSuite,
        offer: &AvailableSuiteCommands,
        name: &str,
    ) -> Result<SuiteResult, Fault> {
        let mut checks = BTreeMap::new();
        for command in &self.suite_runner.check_runner.settings.checks {
            let receipt = self
                .suite_runner
                .check(&measured.revision, &format!("{command} on {name}"), command)?;
            checks.insert(command.clone(), receipt);
        }
        Ok(SuiteResult {
            offer: offer.clone(),
            measured,
            checks,
        })
    }

    /// What is worse in `after`. Where the fix `adds_a_test`, a new one that fails is left to the caller.
    pub fn regressions(
        &mut self,
        before: &mut SuiteResult,
        after: &mut SuiteResult,
        adds_a_test: bool,
    ) -> Result<Option<String>, Fault> {
        let comparison = judge::compare(&mut self.suite_runner, &mut before.measured, &mut after.measured)?;
        if let Some(fault) = comparison.new_faults.first() {
            return Ok(Some(format!(
                "{} no longer loads or runs: {}",
                fault.place(),
                key_line(&fault.text)
            )));
        }
        let mut broken = describe_regressions(&comparison, before, after, adds_a_test);
        broken.extend(self.broken_checks(before, after)?);
        keep_flaky_tests_passing(&comparison, before, after);
        Ok((!broken.is_empty()).then(|| some_of(&broken)))
    }

    /// Describes each check that passed before and fails after. A check that is excused as flaky gets its passing run
    /// instead.
    fn broken_checks(&mut self, before: &SuiteResult, after: &mut SuiteResult) -> Result<Vec<String>, Fault> {
        let revisions = [&before.measured.revision, &after.measured.revision];
        let mut broken = Vec::new();
        for (command, receipt) in &mut after.checks {
            let passed_before = before.checks.get(command).is_some_and(Receipt::passed);
            if receipt.passed() || !passed_before {
                continue;
            }
            match flaky_check::excuse(&mut self.suite_runner, revisions, receipt)? {
                Some(excuse) => *receipt = excuse.receipt,
                None => broken.push(receipt.failure()),
            }
        }
        Ok(broken)
    }

    /// Why the project's suite could miss a regression from `suite_result`, if it could.
    pub fn why_unreliable(&mut self, suite_result: &SuiteResult) -> Result<Option<String>, Fault> {
        let side = ChangeSide::of(
            &self.suite_runner.check_runner.repository,
            &suite_result.measured.revision,
        )?;
        let left_out = checkout::left_out(self.suite_runner.check_runner, &self.suite_runner.dependencies, &side)?;
        let suspects = InconclusiveTest::all_in(suite_result.results(), &side, &left_out)?;
        let missing_by_suspect = out_of_reach::find(&mut self.suite_runner, &side, &left_out, &suspects)?;
        let first = suspects
            .iter()
            .zip(missing_by_suspect)
            .find_map(|(suspect, missing)| Some(missing?.message_for(&suspect.name)));
        Ok(first.or(suite_result.why_unreliable()))
    }

    /// Why the tests would not run the code in the copy, if they would not.
    pub fn foreign_import(&mut self, revision: &Revision) -> Result<Option<String>, Fault> {
        match self.suite_runner.foreign_import(revision)? {
            Some(Fault {
                kind: FaultKind::InstalledCopy { path } | FaultKind::ForeignImport { path },
                ..
            }) => Ok(Some(format!(
                "they import {path}, and not the candidate. Install the project in editable form"
            ))),
            _ => Ok(None),
        }
    }

    /// Why the tests did not run what the fix changed, if they did not.
    pub fn stale_code(&self, before: &SuiteResult, after: &SuiteResult) -> Result<Option<String>, Fault> {
        let repository = &self.suite_runner.check_runner.repository;
        let changes = repository.changes(&before.measured.revision.tree, &after.measured.revision.tree)?;
        let changed: Vec<_> = changes.iter().map(|change| change.path.as_str()).collect();
        let side = ChangeSide::of(repository, &after.measured.revision)?;
        let runs = [before.results(), after.results()];
        stale_copy::find(&self.suite_runner, &side, &changed, runs).map_err(Fault::from)
    }

    /// What the tests that pass in `suite_result` do with each of these stretches of its revision.
    pub fn execution(
        &mut self,
        suite_result: &SuiteResult,
        only: &[TestId],
        stretches: &[CodeStretch],
    ) -> Result<Vec<StretchExecution>, Fault> {
        if suite_result.passed() == 0 {
            return Ok(vec![StretchExecution::NotExecuted; stretches.len()]);
        }
        execution::measure(&mut self.suite_runner, &suite_result.measured, only, stretches)
    }

    /// `candidate` with the tests of `first`, and the paths of the product in which those two differ. `suite_result`
    /// shows whether the suite has doctests.
    pub fn with_first_tests(
        &self,
        first: &Revision,
        candidate: &Revision,
        suite_result: Option<&SuiteResult>,
    ) -> Result<(Revision, Vec<String>), Fault> {
        let change = SourceChange::between(&self.suite_runner.check_runner.repository, first, candidate)?;
        let has_doctests =
            suite_result.is_some_and(|known| known.results().tests.values().any(|case| case.title.is_empty()));
        let product = change.paths(FileRole::Product).map(str::to_owned).collect();
        Ok((change.with_old_tests(has_doctests)?, product))
    }

    /// Runs these tests of `baseline` on `revision`, and describes the first that does not pass.
    pub fn first_failure(
        &mut self,
        revision: &Revision,
        baseline: &SuiteResult,
        tests: &[TestId],
    ) -> Result<Option<String>, Fault> {
        self.suite_runner.check_runner.begin_source(revision);
        let suite_run = SuiteRun::of(
            "the broken tests, on some of the fixes",
            &baseline.measured.suite,
            tests,
        )
        .limited_to(time_limit_after(baseline.measured.took));
        let results = self.suite_runner.run(revision, suite_run)?;
        let failing = tests.iter().find(|id| !results.passes(id));
        Ok(failing.map(|id| describe_failure(&results, id)))
    }

    /// The versions of the programs behind its suite, as they answer within the sandbox.
    pub fn toolchain(&mut self, suite_result: &SuiteResult) -> Result<Vec<String>, Fault> {
        let python = suite_detection::python::program(self.suite_runner.dependencies.virtualenv.as_deref());
        let version_command = |language| match language {
            Language::Python => format!("{python} --version"),
            Language::Rust => "rustc --version".to_owned(),
            Language::Go => "go version".to_owned(),
            Language::Java => "java -version".to_owned(),
            Language::JavaScript => "echo node $(node --version)".to_owned(),
        };
        let calls = suite_result.results().calls.iter();
        let version_commands: BTreeSet<_> = calls
            .filter_map(|call| call.runner.language)
            .map(version_command)
            .collect();
        let mut versions = Vec::new();
        for version_command in version_commands {
            let receipt = self.suite_runner.check(
                &suite_result.measured.revision,
                "the toolchain's version",
                &version_command,
            )?;
            versions.push(receipt.tail);
        }
        Ok(versions)
    }

    /// The whole proof of the change from `base` to `candidate`.
    pub fn prove(
        &mut self,
        [base, candidate]: [&Revision; 2],
        needs_a_proven_test: bool,
    ) -> Result<ProofRecord, Fault> {
        let claim = ProofClaim {
            base: base.clone(),
            candidate: candidate.clone(),
            tests: Vec::new(),
            guards: Vec::new(),
            inherited_guards: Vec::new(),
            needs_a_proven_test,
            allowed: Vec::new(),
            accepted: Default::default(),
        };
        let change = SourceChange::between(&self.suite_runner.check_runner.repository, base, candidate)?;
        let mut record = pipeline::run(&mut self.suite_runner, &claim, &change)?.record;
        self.suite_runner.logs = std::mem::take(&mut record.logs);
        Ok(record)
    }

    /// The mutant of `target` that the tests new in `after` catch, or why they show nothing.
    pub fn catch_a_mutant(
        &mut self,
        revision: &Revision,
        [before, after]: [&SuiteResult; 2],
        target: &str,
    ) -> Result<Result<String, String>, Fault> {
        let old_results = before.results();
        let new_results = after.results();
        let mut new_tests: Vec<_> = new_results
            .tests
            .keys()
            .filter(|id| !old_results.tests.contains_key(id))
            .cloned()
            .collect();
        new_tests.retain(|id| new_results.passes(id));
        let side = ChangeSide::of(&self.suite_runner.check_runner.repository, revision)?;
        let source = match side.parse([target])?.remove(target) {
            Some(source) if !new_tests.is_empty() => source,
            _ => return Ok(Err("the project's runner ran no new test".to_owned())),
        };
        let mutation_target = MutationTarget {
            side: &side,
            suite: &after.measured.suite,
            tests: &new_tests,
        };
        let limit = time_limit_after(after.measured.took);
        let search = mutation::first_caught(&mut self.suite_runner, mutation_target, target, &source, limit)?;
        match search.caught {
            Some(mutant) => Ok(Ok(format!("{target}:{}: {}", mutant.line, mutant.change))),
            None => Ok(Err(format!(
                "the new test catches none of {} mutants of {target}",
                search.chosen
            ))),
        }
    }

    /// A digest of the variables, programs and dependencies that it runs with.
    pub fn conditions(&self) -> String {
        self.suite_runner
            .check_runner
            .conditions(&self.suite_runner.dependencies)
    }

    pub fn into_logs(self) -> Vec<CommandLogFile> {
        self.suite_runner.logs
    }
}
