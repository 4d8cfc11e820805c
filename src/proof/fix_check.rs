//! What a fix is put through: the project's tests and checks on both sides of it, and mutants for a new test.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use super::change::ChangeSide;
use super::commands::OfferedCommands;
use super::inconclusive::Inconclusive;
use super::measure::{MeasuredSuite, SuiteSurvey};
use super::runners::Mode;
use super::runners::results::{TestResults, excerpt, gist};
use super::suite_runner::{SuiteRun, SuiteRunner, patience_after};
use super::syntax::{Language, Splice};
use super::{checkout, flaky_check, judge, out_of_reach, stale_copy, suite};
use crate::checks::CheckRunner;
use crate::host::process::cancel::CancelToken;
use crate::model::fault::{Fault, FaultKind};
use crate::model::ids::{Revision, some_of};
use crate::model::proof_record::{TestId, TestOutcome};
use crate::model::receipt::{Log, Receipt};

/// The mutants that are tried, spread over the file, before a test counts as catching none.
const MAX_MUTANTS: usize = 24;

pub struct FixCheck<'a> {
    suite_runner: SuiteRunner<'a>,
}

/// What passes on one revision.
#[derive(Clone)]
pub struct SuiteResult {
    offer: OfferedCommands,
    measured: MeasuredSuite,
    /// The `checks` setting.
    checks: BTreeMap<String, Receipt>,
}

impl SuiteResult {
    fn results(&self) -> &TestResults {
        &self.measured.results
    }

    /// A command that names no tests counts as one.
    pub fn passed(&self) -> usize {
        let TestResults { calls, endings, .. } = self.results();
        let nameless = endings.iter().filter(|(command, _)| calls.iter().all(|call| call.command != **command));
        self.results().count().passed + nameless.filter(|(_, ending)| ending.passed).count()
    }

    /// The tests, files, linters and checks that fail, each with its reason.
    pub fn failures(&self) -> Vec<String> {
        let results = self.results();
        let mut found: Vec<_> = results.failing().map(|id| self.failure(id)).collect();
        found.extend(
            results.faults.iter().map(|fault| format!("{} does not run: {}", fault.place(), gist(&fault.text))),
        );
        for (command, ending) in results.endings.iter().filter(|(_, ending)| !ending.passed) {
            found.extend(ending.failed_linters.iter().map(|linter| format!("{linter} fails in `{command}`")));
            found.extend(ending.failed_step.iter().map(|_| format!("`{command}` fails")));
        }
        let checks = self.checks.values().filter(|receipt| !receipt.passed());
        found.extend(checks.map(|receipt| format!("`{}` fails", receipt.command)));
        found
    }

    /// Why the project's suite could miss a regression from here, by its results alone.
    fn blindness(&self) -> Option<String> {
        let results = self.results();
        let fault = results.faults.first().map(|fault| excerpt(&fault.text));
        let failure = results.failing().next().map(|id| format!("no test passes. {}", self.failure(id)));
        let step = results.endings.values().find_map(|ending| ending.failed_step.as_ref()).map(Receipt::failure);
        fault.or(failure).filter(|_| self.passed() == 0 || results.was_stopped).or(step)
    }

    /// Has its one run stand for any other, where it could not be run again as it was.
    pub fn forbid_reruns(&mut self) {
        self.measured.reruns.resize(judge::MAX_RERUNS, self.measured.results.clone());
    }

    fn failure(&self, id: &TestId) -> String {
        match self.results().tests.get(id) {
            Some(case) if case.outcome.is_failure() => format!("{} fails: {}", id.name, gist(&case.detail)),
            _ => format!("{} no longer runs", id.name),
        }
    }
}

impl<'a> FixCheck<'a> {
    /// The error may be a [`Pause`], here and below.
    pub fn open(
        check_runner: &'a CheckRunner,
        on: &Revision,
        cancel_token: &CancelToken,
        progress: &'a (dyn Fn(&str) + Sync),
    ) -> Result<Self, Fault> {
        Ok(FixCheck { suite_runner: SuiteRunner::open(check_runner, on, cancel_token, progress)? })
    }

    /// The commands are those that `chooser` shows, so that a candidate does not pick its own.
    /// `known` stands if it was made with the same ones.
    pub fn baseline(
        &mut self,
        revision: &Revision,
        chooser: &Revision,
        known: Option<SuiteResult>,
        is_base: bool,
    ) -> Result<SuiteResult, Fault> {
        let offer = self.suite_runner.offer(&ChangeSide::of(&self.suite_runner.check_runner.repository, chooser)?)?;
        match known.filter(|known| known.offer == offer) {
            Some(known) => Ok(known),
            None => self.measure(revision, offer, None, is_base),
        }
    }

    pub fn candidate(&mut self, revision: &Revision, baseline: &SuiteResult) -> Result<SuiteResult, Fault> {
        self.measure(revision, baseline.offer.clone(), Some(baseline), false)
    }

    fn measure(
        &mut self,
        revision: &Revision,
        offer: OfferedCommands,
        baseline: Option<&SuiteResult>,
        is_base: bool,
    ) -> Result<SuiteResult, Fault> {
        let check_runner = self.suite_runner.check_runner;
        let name = if baseline.is_some() { "the candidate" } else { "the baseline" };
        let survey = SuiteSurvey {
            side: &ChangeSide::of(&check_runner.repository, revision)?,
            offer: &offer,
            inherited: baseline.map_or(&[], |baseline| &baseline.measured.suite.commands),
            purpose: &format!("the suite on {name}"),
            is_base,
        };
        let measured = survey.run(&mut self.suite_runner)?;
        let mut checks = BTreeMap::new();
        for command in &check_runner.settings.checks {
            checks
                .insert(command.clone(), self.suite_runner.check(revision, &format!("{command} on {name}"), command)?);
        }
        Ok(SuiteResult { offer, measured, checks })
    }

    /// What is worse in `after`. Where the fix `adds_a_test`, a new one that fails is left to the caller.
    pub fn regressions(
        &mut self,
        before: &mut SuiteResult,
        after: &mut SuiteResult,
        adds_a_test: bool,
    ) -> Result<Option<String>, Fault> {
        let found = judge::compare(&mut self.suite_runner, &mut before.measured, &mut after.measured)?;
        let (old, new) = (before.results(), after.results());
        if let Some(fault) = found.new_faults.first() {
            return Ok(Some(format!("{} no longer loads or runs: {}", fault.place(), gist(&fault.text))));
        }
        let lost = old.tests.keys().filter(|id| old.passes(id) && !new.passes(id) && !new.fails(id));
        let new_failures = found.new_failures.iter().filter(|id| !adds_a_test || old.tests.contains_key(id));
        let mut broken: Vec<_> =
            found.regressions.iter().chain(lost).chain(new_failures).map(|id| after.failure(id)).collect();
        broken.extend(
            found.changed_failures.iter().map(|id| format!("{}, which is not how it failed before", after.failure(id))),
        );
        broken.extend(found.newly_flaky.iter().map(|id| format!("{}, and it was steady before", after.failure(id))));
        for fault in found.old_faults.iter().filter(|fault| found.changed_faults.contains(&fault.file)) {
            broken.push(format!("{} fails to load in another way: {}", fault.file, gist(&fault.text)));
        }
        broken.extend(found.broken_commands.iter().map(Receipt::failure));

        let revisions = [before.measured.revision.clone(), after.measured.revision.clone()];
        for (command, receipt) in after.checks.iter_mut().filter(|(_, receipt)| !receipt.passed()) {
            if before.checks.get(command).is_some_and(Receipt::passed) {
                match flaky_check::excuse(&mut self.suite_runner, revisions.each_ref(), receipt)? {
                    Some(excuse) => *receipt = excuse.receipt,
                    None => broken.push(receipt.failure()),
                }
            }
        }
        // A flaky test must not become an old failure, which the next fix could then break unseen.
        let passing = after.measured.reruns.iter().chain([old]).flat_map(|run| &run.tests);
        let passing: Vec<_> = passing
            .filter(|(id, case)| case.outcome == TestOutcome::Passed && found.flaky.contains(&id.name))
            .map(|(id, case)| (id.clone(), case.clone()))
            .collect();
        after.measured.results.tests.extend(passing);
        Ok((!broken.is_empty()).then(|| some_of(&broken)))
    }

    /// Why the project's suite could miss a regression from `standing`, if it could.
    pub fn blindness(&mut self, standing: &SuiteResult) -> Result<Option<String>, Fault> {
        let side = ChangeSide::of(&self.suite_runner.check_runner.repository, &standing.measured.revision)?;
        let left_out = checkout::left_out(self.suite_runner.check_runner, &self.suite_runner.dependencies, &side)?;
        let suspects = Inconclusive::all_in(standing.results(), &side, &left_out)?;
        let lacks = out_of_reach::find(&mut self.suite_runner, &side, &left_out, &suspects)?;
        let first = suspects.iter().zip(lacks).find_map(|(suspect, lack)| Some(lack?.told_of(&suspect.name)));
        Ok(first.or(standing.blindness()))
    }

    /// Why the tests would not run the code in the copy, if they would not.
    pub fn foreign_import(&mut self, revision: &Revision) -> Result<Option<String>, Fault> {
        Ok(match self.suite_runner.foreign_import(revision)? {
            Some(Fault { kind: FaultKind::InstalledCopy { path } | FaultKind::ForeignImport { path }, .. }) => {
                Some(format!("they import {path}, and not the candidate. Install the project in editable form"))
            }
            _ => None,
        })
    }

    /// Why the tests did not run what the fix changed, if they did not.
    pub fn stale_code(&self, before: &SuiteResult, after: &SuiteResult) -> Result<Option<String>, Fault> {
        let repository = &self.suite_runner.check_runner.repository;
        let changes = repository.changes(&before.measured.revision.tree, &after.measured.revision.tree)?;
        let changed: Vec<_> = changes.iter().map(|change| change.path.as_str()).collect();
        let side = ChangeSide::of(repository, &after.measured.revision)?;
        stale_copy::find(&self.suite_runner, &side, &changed, [before.results(), after.results()])
    }

    /// The versions of the programs behind its suite, as they answer within the sandbox.
    pub fn toolchain(&mut self, standing: &SuiteResult) -> Result<Vec<String>, Fault> {
        let python = suite::python(self.suite_runner.dependencies.virtualenv.as_deref());
        let question = |language| match language {
            Language::Python => format!("{python} --version"),
            Language::Rust => "rustc --version".to_owned(),
            Language::Go => "go version".to_owned(),
            Language::JavaScript => "echo node $(node --version)".to_owned(),
        };
        let calls = standing.results().calls.iter();
        let questions: BTreeSet<_> = calls.filter_map(|call| call.runner.language()).map(question).collect();
        let mut answers = Vec::new();
        for question in questions {
            answers
                .push(self.suite_runner.check(&standing.measured.revision, "the toolchain's version", &question)?.tail);
        }
        Ok(answers)
    }

    /// The mutant of `target` that the tests new in `after` catch, or why they show nothing.
    pub fn catch_a_mutant(
        &mut self,
        revision: &Revision,
        [before, after]: [&SuiteResult; 2],
        target: &str,
    ) -> Result<Result<String, String>, Fault> {
        let new: Vec<_> =
            after.results().tests.keys().filter(|id| !before.results().tests.contains_key(id)).cloned().collect();
        if let Some(id) = new.iter().find(|id| after.results().fails(id)) {
            return Ok(Err(format!("the new test {}", after.failure(id))));
        }
        let new: Vec<_> = new.into_iter().filter(|id| after.results().passes(id)).collect();
        let side = ChangeSide::of(&self.suite_runner.check_runner.repository, revision)?;
        let Some(source) = side.parse([target])?.remove(target).filter(|_| !new.is_empty()) else {
            return Ok(Err("the project's runner ran no new test".to_owned()));
        };
        let mutants = source.mutants(&source.lines_of_functions());
        let chosen: Vec<_> = mutants.iter().step_by(mutants.len().div_ceil(MAX_MUTANTS).max(1)).collect();
        let mut run = |splice: &Splice, purpose: &str| {
            let variant = side.rewritten([(target.into(), source.spliced([splice.clone()]))])?;
            let limit = Some(patience_after(after.measured.took));
            self.suite_runner.run(
                &variant,
                SuiteRun { mode: Mode::StopEarly, limit, ..SuiteRun::of(purpose, &after.measured.suite, &new) },
            )
        };
        for (number, mutant) in chosen.iter().enumerate() {
            let results = run(&mutant.splice, &format!("mutant {} of {}", number + 1, chosen.len()))?;
            if new.iter().any(|id| results.fails(id)) {
                // A test that reads the source as text, or fails by chance, does so when the place is rewritten to no effect.
                let equal = run(&mutant.disguise, "the new test, on equal code")?;
                if new.iter().all(|id| equal.passes(id)) {
                    return Ok(Ok(format!("{target}:{}: {}", mutant.line, mutant.change)));
                }
            }
        }
        Ok(Err(format!("the new test catches none of {} mutants of {target}", chosen.len())))
    }

    /// A digest of the variables, programs and dependencies that it runs with.
    pub fn conditions(&self) -> String {
        self.suite_runner.check_runner.conditions(&self.suite_runner.dependencies)
    }

    pub fn into_logs(self) -> Vec<Log> {
        self.suite_runner.logs
    }
}
