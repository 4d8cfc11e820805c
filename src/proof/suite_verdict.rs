//! Turns the judge's comparison of the two whole suites into the reasons of a proof.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::Result;

use super::change::SourceChange;
use super::inconclusive::InconclusiveTest;
use super::judge::SuiteComparison;
use super::measure::MeasuredSuite;
use super::naming::{self, AllowedTestChanges};
use super::runners::results::{SuiteFault, excerpt, key_line};
use super::suite_runner::SuiteRunner;
use super::syntax::Language;
use super::{checkout, layout, out_of_reach, output};
use crate::model::fault::Fault;
use crate::model::flag::CommandLineFlag;
use crate::model::ids::some_of;
use crate::model::proof_record::{ProofRecord, TestId, TestOutcome};
use crate::model::reason::ProofReasonCode;
use crate::model::receipt::Receipt;
use crate::model::scope::is_within;

pub const NO_RUNNER: &str = "No test runner that reports tests by name was found.";
pub const MEND_THE_CRASH: &str = "Mend what ends it, or give a --test-command that leaves that test out.";

/// Writes the comparison of the two whole suites into a proof's record.
pub struct SuiteVerdict<'a> {
    pub change: &'a SourceChange<'a>,
    pub base: &'a MeasuredSuite,
    pub candidate: &'a MeasuredSuite,
    pub comparison: &'a SuiteComparison,
    pub allowed_changes: &'a AllowedTestChanges<'a>,
    pub record: &'a mut ProofRecord,
    /// This is set where no Builder could help, so that a run stops for a person.
    pub stop: Option<Fault>,
    /// The names of the tests and files that failed for want of something which the copy lacks.
    pub out_of_reach: BTreeSet<String>,
}

impl SuiteVerdict<'_> {
    /// Returns whether the candidate's tests ran soundly enough to learn more from.
    pub fn report(&mut self, suite_runner: &mut SuiteRunner) -> Result<bool, Fault> {
        let has_calls = !self.base.results.calls.is_empty() || !self.candidate.results.calls.is_empty();
        self.report_what_was_out_of_reach(suite_runner, has_calls)?;
        let commands_ran = self.report_commands(has_calls);
        let files_loaded = self.report_faults();
        self.report_unfinished_suites();
        self.report_tests();
        if !has_calls {
            self.record.add_reason(ProofReasonCode::NoRunner, NO_RUNNER, "");
        }
        Ok(has_calls && commands_ran && files_loaded)
    }

    fn report_what_was_out_of_reach(&mut self, suite_runner: &mut SuiteRunner, has_calls: bool) -> Result<(), Fault> {
        let left_out = checkout::left_out(
            suite_runner.check_runner,
            &suite_runner.dependencies,
            &self.change.candidate,
        )?;
        let mut suspects = self.old_suspects(&left_out)?;
        let old_count = suspects.len();
        suspects.extend(self.new_suspects()?);
        let missing_by_suspect = out_of_reach::find(suite_runner, &self.change.candidate, &left_out, &suspects)?;
        for (index, (first, missing)) in suspects.iter().zip(&missing_by_suspect).enumerate() {
            // Each lack is reported once, at its first suspect.
            if missing_by_suspect[..index].contains(missing) {
                continue;
            }
            let Some(missing) = missing else { continue };
            let sharers = suspects
                .iter()
                .zip(&missing_by_suspect)
                .filter(|(_, other)| other.as_ref() == Some(missing));
            let names: Vec<_> = sharers.map(|(suspect, _)| suspect.name.clone()).collect();
            let message = missing.message_for(&some_of(&names));
            // With no names, a run may complete as unproven, and the preflight has shown its person what was refused.
            if !has_calls && missing.flag.name != "setup-command" {
                self.record.notes.push(message);
                continue;
            }
            if index < old_count && self.stop.is_none() {
                self.stop = match missing.denial.clone() {
                    Some(denial) => Some(Fault::denied(vec![denial], message.clone())),
                    None => self.candidate.results.cannot_run(&message),
                };
            }
            self.record.add_reason_with_flags(
                ProofReasonCode::OutOfReach,
                message,
                &excerpt(&first.output),
                vec![missing.flag.clone()],
            );
            self.out_of_reach.extend(names);
        }
        Ok(())
    }

    /// What says nothing on either side.
    fn old_suspects(&self, left_out: &[PathBuf]) -> Result<Vec<InconclusiveTest>> {
        let comparison = self.comparison;
        let results = &self.candidate.results;
        let tests = comparison
            .old_failures
            .iter()
            .chain(&comparison.changed_failures)
            .chain(self.skipped_on_both_sides());
        let mut suspects = self.suspect_tests(tests)?;
        for (id, suspect) in InconclusiveTest::of_early_returns(results, &self.change.candidate)? {
            if self.base.results.passes(&id) && !self.allowed_changes.covers(&id, &results.tests[&id]) {
                suspects.push(suspect);
            }
        }
        let mut files: Vec<_> = comparison
            .old_faults
            .iter()
            .map(|fault| InconclusiveTest::of_fault(fault, results))
            .collect();
        files.extend(InconclusiveTest::of_files(results, &self.change.candidate, left_out)?);
        suspects.extend(
            files
                .into_iter()
                .filter(|file| !naming::allows_file(self.allowed_changes.allowed, &file.name)),
        );
        for command in &self.candidate.suite.commands {
            let ending = &results.endings[&command.text()];
            let is_blind = comparison
                .blind_commands
                .iter()
                .any(|run| run.command == command.text());
            let has_an_old_check = ending
                .failed_quality_checks
                .iter()
                .any(|name| comparison.old_quality_checks.contains(name));
            if is_blind && self.touches(&command.text()) || has_an_old_check {
                suspects.push(InconclusiveTest::of_command(
                    ending.failed_step.as_ref().unwrap_or(&ending.receipt),
                    &command.dir,
                ));
            }
        }
        Ok(suspects)
    }

    /// What fails on the candidate alone.
    fn new_suspects(&self) -> Result<Vec<InconclusiveTest>> {
        let comparison = self.comparison;
        let results = &self.candidate.results;
        let mut suspects = self.suspect_tests(comparison.new_failures.iter())?;
        suspects.extend(
            comparison
                .new_faults
                .iter()
                .map(|fault| InconclusiveTest::of_fault(fault, results)),
        );
        let regressions = comparison
            .regressions
            .iter()
            .filter(|id| !self.allowed_changes.covers(id, &results.tests[*id]));
        suspects.extend(regressions.map(|id| InconclusiveTest::of_regression(id, results)));
        Ok(suspects)
    }

    fn suspect_tests<'t>(&self, tests: impl Iterator<Item = &'t TestId>) -> Result<Vec<InconclusiveTest>> {
        let results = &self.candidate.results;
        let tests: Vec<_> = tests
            .filter(|id| !self.allowed_changes.covers(id, &results.tests[*id]))
            .collect();
        InconclusiveTest::of_tests(&tests, results, &self.change.candidate)
    }

    fn skipped_on_both_sides(&self) -> impl Iterator<Item = &TestId> {
        let is_skipped = |side: &MeasuredSuite, id: &TestId| side.results.outcome(id) == Some(TestOutcome::Skipped);
        self.candidate
            .results
            .tests
            .keys()
            .filter(move |id| is_skipped(self.base, id) && is_skipped(self.candidate, id))
    }

    /// Returns false if a command no longer gets as far as its tests.
    fn report_commands(&mut self, has_calls: bool) -> bool {
        let comparison = self.comparison;
        let base = &self.base.results;
        let candidate = &self.candidate.results;
        for receipt in &comparison.broken_commands {
            let command = &receipt.command;
            if self.candidate.retired.contains(command) {
                self.report_retired_command(receipt);
                continue;
            }
            let failed_before = &base.endings[command].failed_quality_checks;
            let message = match candidate.endings[command]
                .failed_quality_checks
                .difference(failed_before)
                .next()
            {
                Some(check) => format!("In `{command}`, {check} passes on the base, and fails on the candidate."),
                None if base.endings[command].passed => {
                    format!("`{command}` passes on the base, and fails on the candidate.")
                }
                None => format!("A step of `{command}` passes on the base, and fails on the candidate."),
            };
            self.record.regressions.push(command.clone());
            self.record
                .add_reason(ProofReasonCode::Regression, message, &receipt.explanation());
        }
        for receipt in &comparison.blind_commands {
            self.report_blind_command(receipt, has_calls);
        }
        self.record
            .preexisting_failures
            .extend(comparison.old_quality_checks.iter().cloned());

        let is_made = |label: String| candidate.calls.iter().any(|call| call.label() == label);
        let Some(lost) = base
            .calls
            .iter()
            .find(|call| !call.units.is_empty() && !is_made(call.label()))
        else {
            return true;
        };
        if comparison.broken_commands.is_empty() && candidate.tests.is_empty() && !candidate.was_stopped {
            let explanation = candidate
                .endings
                .get(&lost.command)
                .map_or(String::new(), |ending| ending.receipt.explanation());
            self.record.add_reason(
                ProofReasonCode::RunnerFailed,
                format!("`{}` no longer gets as far as running {}.", lost.command, lost.label()),
                &explanation,
            );
        }
        comparison.broken_commands.is_empty() && !candidate.tests.is_empty()
    }

    /// Its other steps may have gone with it, and only a person can say that the rest is now the whole suite.
    fn report_retired_command(&mut self, receipt: &Receipt) {
        let command = &receipt.command;
        let others = self
            .candidate
            .suite
            .commands
            .iter()
            .map(|other| other.text())
            .filter(|other| other != command);
        let others: Vec<_> = others.map(|other| format!("({other})")).collect();
        let flag = CommandLineFlag::with("test-command", others.join(" && "));
        let message = format!("The change removes `{command}`, which was part of the suite.");
        self.record.add_reason_with_flags(
            ProofReasonCode::TestChanged,
            message,
            &receipt.explanation(),
            vec![flag],
        );
    }

    fn report_blind_command(&mut self, receipt: &Receipt, has_calls: bool) {
        let command = receipt.command.as_str();
        let results = &self.candidate.results;
        let is_new = !self.base.results.endings.contains_key(command);
        let mut empty_calls = results
            .calls
            .iter()
            .filter(|call| call.command == command && call.units.is_empty());
        let has_a_fault = empty_calls.any(|call| {
            results
                .fault_at(&call.label())
                .is_some_and(|fault| !self.is_tolerated(fault))
        });
        let obstacle = output::obstacle(receipt, &receipt.tail, "");
        if !is_new && !self.touches(command) {
            self.record.preexisting_failures.push(command.to_owned());
            self.record.notes.push(format!(
                "`{command}` fails on both sides: {}",
                key_line(&receipt.explanation())
            ));
        } else if has_a_fault || self.out_of_reach.contains(&format!("`{command}`")) {
            // Another reason says why.
        } else if is_new || obstacle.is_some() {
            let why = obstacle.unwrap_or(receipt.ending());
            if self.stop.is_none() && !is_new && has_calls {
                self.stop = results.cannot_run(&why);
            }
            self.record.add_reason(
                ProofReasonCode::RunnerFailed,
                format!("`{command}` cannot run on the candidate: {why}."),
                &receipt.explanation(),
            );
        } else if has_calls {
            let why = "fails on both sides in a step that names no tests, so that step and any after it show nothing";
            if self.stop.is_none() {
                self.stop = results.cannot_run(&format!("it {why}"));
            }
            self.record.add_reason(
                ProofReasonCode::StepUnverified,
                format!("`{command}` {why}."),
                &receipt.explanation(),
            );
        } else {
            self.record.preexisting_failures.push(command.to_owned());
        }
    }

    /// Whether the change is to the language and folder that `command` was detected for, or the suite has no other.
    fn touches(&self, command: &str) -> bool {
        let commands = &self.candidate.suite.commands;
        let detected = commands
            .iter()
            .find(|own| own.text() == command && own.language.is_some() && commands.len() > 1);
        let Some(own) = detected else { return true };
        let is_its = |path: &String| {
            let may_matter = Language::of(path).map_or(!layout::is_prose(path), |its| Some(its) == own.language);
            may_matter && is_within(path, &own.dir)
        };
        self.change.parts.keys().any(is_its)
    }

    /// Whether `fault` is an old one beside which its runner still has results to compare, or needs none.
    fn is_tolerated(&self, fault: &SuiteFault) -> bool {
        let results = &self.candidate.results;
        let is_beside_the_point = results.call_of(&fault.suite).is_some_and(|call| {
            results.endings[&call.command].passed && !results.tests.is_empty() || !self.touches(&call.command)
        });
        self.is_old(fault)
            && (self.has_results(fault) && !results.was_stopped || is_beside_the_point)
            && !self.change.parts.contains_key(fault.place())
    }

    fn is_old(&self, fault: &SuiteFault) -> bool {
        self.comparison
            .old_faults
            .iter()
            .any(|old| old.place() == fault.place())
    }

    /// Whether the runner that has `fault` reported any test.
    fn has_results(&self, fault: &SuiteFault) -> bool {
        self.candidate
            .results
            .tests
            .keys()
            .any(|test| test.suite == fault.suite)
    }

    /// Returns false if some runner's results cannot be built on.
    fn report_faults(&mut self) -> bool {
        let comparison = self.comparison;
        let results = &self.candidate.results;
        let mut is_sound = true;
        for fault in comparison.old_faults.iter().chain(&comparison.new_faults) {
            let place = fault.place();
            let detail = excerpt(&fault.text);
            let has_results = self.has_results(fault);
            let is_whole = has_results && !results.was_stopped;
            if self.out_of_reach.contains(place) {
                is_sound &= is_whole;
            } else if self.is_tolerated(fault) {
                self.report_old_fault(fault);
            } else if fault.file.is_empty() || self.is_old(fault) || results.is_cut_short {
                let first = detail.lines().next().unwrap_or_default().to_owned();
                let message = if fault.file.is_empty() {
                    first
                } else {
                    format!("{place} does not run: {}", key_line(&fault.text))
                };
                self.record.add_reason(ProofReasonCode::RunnerFailed, message, &detail);
                is_sound &= is_whole;
            } else {
                self.record.add_reason(
                    ProofReasonCode::TestFails,
                    format!("{place} does not load, compile or set up: {}", key_line(&fault.text)),
                    &detail,
                );
                is_sound &= has_results;
            }
        }
        is_sound
    }

    fn report_old_fault(&mut self, fault: &SuiteFault) {
        let place = fault.place();
        let now = key_line(&fault.text);
        let before = self
            .base
            .results
            .fault_at(place)
            .map_or(String::new(), |old| key_line(&old.text));
        if !self.comparison.changed_faults.contains(place) || naming::allows_file(self.allowed_changes.allowed, place) {
            self.record.preexisting_failures.push(place.to_owned());
            self.record.notes.push(format!("{place} fails on both sides: {now}"));
            if !fault.file.is_empty() {
                self.record.silent.files += 1;
            }
        } else {
            let message = format!("{place} loads on neither side, and for another reason on the candidate.");
            let flag = CommandLineFlag::with("allow-test-change", place);
            self.record.add_reason_with_flags(
                ProofReasonCode::FailsDifferently,
                message,
                &format!("Before: {before}\nAfter: {now}"),
                vec![flag],
            );
        }
    }

    /// Where one side gets to its end, the other has been made to run the tests that it had not reached.
    fn report_unfinished_suites(&mut self) {
        let results = &self.candidate.results;
        for suite in results.unfinished.intersection(&self.base.results.unfinished) {
            let Some(call) = results.call_of(suite) else { continue };
            if results.was_stopped || !self.touches(&call.command) {
                continue;
            }
            let why = format!("on both sides, {}", results.how_it_died(suite));
            if self.stop.is_none() {
                self.stop = results.cannot_run(&why);
            }
            self.record.add_reason(
                ProofReasonCode::StepUnverified,
                format!("The later tests show nothing: {why}. {MEND_THE_CRASH}"),
                &results.endings[&call.command].receipt.explanation(),
            );
        }
    }

    fn report_tests(&mut self) {
        let comparison = self.comparison;
        self.record.flaky.extend(comparison.flaky.iter().cloned());
        self.report_regressions();
        self.report_newly_flaky();
        self.report_old_failures();
        self.record.silent.failing = comparison.old_failures.len() + comparison.changed_failures.len();
        self.record.silent.skipped = self.skipped_on_both_sides().count();
    }

    fn report_regressions(&mut self) {
        let mut objections = Vec::new();
        for id in self
            .comparison
            .regressions
            .iter()
            .filter(|id| !self.out_of_reach.contains(&id.name))
        {
            self.record.regressions.push(id.name.clone());
            let message = format!("{} passes on the base, and fails on the candidate.", id.name);
            objections.push((message, self.candidate.results.detail(id), Vec::new()));
        }
        self.record.add_reasons(ProofReasonCode::Regression, objections);
    }

    fn report_newly_flaky(&mut self) {
        let candidate = &self.candidate.results;
        for id in &self.comparison.newly_flaky {
            if self.allowed_changes.covers(id, &candidate.tests[id]) {
                self.record.flaky.push(id.name.clone());
            } else {
                let message = format!("{} passes every run on the base, and has become flaky.", id.name);
                let flags = vec![self.allowed_changes.flag_for(id)];
                self.record.add_reason_with_flags(
                    ProofReasonCode::FailsDifferently,
                    message,
                    &candidate.detail(id),
                    flags,
                );
            }
        }
    }

    /// Lists the tests that fail on both sides, and objects to each that now fails in another way, unless that is
    /// allowed.
    fn report_old_failures(&mut self) {
        let candidate = &self.candidate.results;
        let is_in_reach = |id: &&TestId| !self.out_of_reach.contains(&id.name);
        for id in self.comparison.old_failures.iter().filter(is_in_reach) {
            self.record.preexisting_failures.push(id.name.clone());
        }
        let mut objections = Vec::new();
        for id in self.comparison.changed_failures.iter().filter(is_in_reach) {
            if self.allowed_changes.covers(id, &candidate.tests[id]) {
                self.record.preexisting_failures.push(id.name.clone());
                continue;
            }
            let before = key_line(self.base.results.tests[id].message());
            let after = key_line(candidate.tests[id].message());
            let message = format!("{} fails on both sides, and in another way on the candidate.", id.name);
            let detail = format!("Before: {before}\nAfter: {after}\n{}", candidate.detail(id));
            objections.push((message, detail, vec![self.allowed_changes.flag_for(id)]));
        }
        self.record.add_reasons(ProofReasonCode::FailsDifferently, objections);
    }
}
