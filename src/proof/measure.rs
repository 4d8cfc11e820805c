//! Runs a project's whole suite on one revision, and so finds out which commands and calls it is made of.

use std::time::Duration;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::change::ChangeSide;
use super::inconclusive::InconclusiveTest;
use super::job_scripts::script_with_folders;
use super::runners::results::{TestResults, key_line};
use super::suite::{AvailableSuiteCommands, Suite, SuiteCommand};
use super::suite_runner::{SuiteRun, SuiteRunner};
use super::{checkout, out_of_reach};
use crate::checks::kept_results::ResultSlot;
use crate::model::fault::Fault;
use crate::model::ids::Revision;
use crate::model::proof_record::TestId;
use crate::model::receipt::{CommandLogFile, Receipt};
use crate::model::scope::{is_within, overlap};

/// The names of the failing tests are kept under this word, beside the place of a run that passes.
const FAILURES: &str = "failures";

/// The whole suite on one side of a change.
#[derive(Clone)]
pub struct MeasuredSuite {
    pub revision: Revision,
    pub suite: Suite,
    pub results: TestResults,
    pub took: Duration,
    /// How many of the results are taken for granted, on a base where only some tests were run.
    pub not_run: usize,
    /// The further runs that were made to see what varies by itself.
    pub reruns: Vec<TestResults>,
    /// Why a command that was on offer is not part of the suite.
    pub notes: Vec<String>,
    /// The base's commands that this side's files no longer offer.
    pub retired: Vec<String>,
}

/// A first run of the offered commands on one side, which finds out which of them make up its suite.
pub struct SuiteSurvey<'a> {
    pub side: &'a ChangeSide<'a>,
    pub offer: &'a AvailableSuiteCommands,
    /// The base's commands. A candidate cannot drop one by hiding what it was detected from.
    pub inherited: &'a [SuiteCommand],
    pub purpose: &'a str,
    pub is_base: bool,
}

/// The first run of one command on one side.
#[derive(Serialize, Deserialize)]
struct FirstRun {
    results: TestResults,
    logs: Vec<CommandLogFile>,
}

impl SuiteSurvey<'_> {
    /// Whether the first command on offer has a kept result on this side, so that the survey costs little or nothing.
    pub fn is_known(&self, suite_runner: &SuiteRunner) -> Result<bool, Fault> {
        let AvailableSuiteCommands {
            named, make, detected, ..
        } = self.offer;
        match named.iter().chain(make).chain(detected).next() {
            Some(command) => Ok(self.slot_for(suite_runner, command)?.is_filled()),
            None => Ok(false),
        }
    }

    /// The tests that failed on this side when `commands` last ran there under the same conditions. That excuses nothing.
    pub fn earlier_failures(
        &self,
        suite_runner: &SuiteRunner,
        commands: &[SuiteCommand],
    ) -> Result<Vec<TestId>, Fault> {
        let mut failures = Vec::new();
        for command in commands {
            let kept: Option<Vec<_>> = self
                .slot_for(suite_runner, command)?
                .beside(&FAILURES)
                .take(suite_runner.log_folder);
            failures.extend(kept.unwrap_or_default());
        }
        Ok(failures)
    }

    /// Adds the inherited commands to a suite that was measured before they were known.
    pub fn add_inherited(&self, suite_runner: &mut SuiteRunner, measured: &mut MeasuredSuite) -> Result<(), Fault> {
        let is_still_there =
            |command: &&SuiteCommand| self.side.entries.keys().any(|path| is_within(path, &command.dir));
        for command in self.inherited.iter().filter(is_still_there) {
            self.try_command(suite_runner, command, measured, |_, _| Ok(true))?;
        }
        Ok(())
    }

    pub fn run(&self, suite_runner: &mut SuiteRunner) -> Result<MeasuredSuite, Fault> {
        let AvailableSuiteCommands {
            named,
            make,
            detected,
            spare,
        } = self.offer;
        let mut measured = MeasuredSuite {
            revision: self.side.revision.clone(),
            suite: Suite::of(self.side)?,
            results: TestResults::default(),
            took: Duration::ZERO,
            not_run: 0,
            reruns: Vec::new(),
            notes: Vec::new(),
            retired: self
                .inherited
                .iter()
                .filter(|command| !self.offer.has(command))
                .map(SuiteCommand::text)
                .collect(),
        };
        if let Some(command) = named {
            self.try_command(suite_runner, command, &mut measured, |_, _| Ok(true))?;
        }
        self.add_inherited(suite_runner, &mut measured)?;
        if let Some(make) = make {
            let works = |suite_runner: &mut SuiteRunner, results: &TestResults| {
                Ok(!results.calls.is_empty() || detected.is_empty() || !self.lacks_a_program(suite_runner, results)?)
            };
            self.try_command(suite_runner, make, &mut measured, works)?;
        }
        if named.is_some() && !measured.results.calls.is_empty() {
            return Ok(measured);
        }
        // Where a person's command or `make test` is in the suite, a detected command only fills a gap that it leaves.
        let has_own_command = measured.suite.commands.iter().any(|command| command.language.is_none());
        let mut guesses = Vec::new();
        if has_own_command {
            guesses.extend(detected);
        } else {
            for command in detected {
                self.try_command(suite_runner, command, &mut measured, |_, _| Ok(true))?;
            }
        }
        guesses.extend(spare);
        for command in guesses {
            let mut calls = measured.results.calls.iter();
            let is_covered =
                calls.any(|call| call.runner.language == command.language && overlap(&call.dir, &command.dir));
            if !is_covered {
                self.try_command(suite_runner, command, &mut measured, |_, results| {
                    Ok(!results.tests.is_empty())
                })?;
            }
        }
        Ok(measured)
    }

    /// Whether a command failed for want of a program that its user does not have either.
    fn lacks_a_program(&self, suite_runner: &mut SuiteRunner, results: &TestResults) -> Result<bool, Fault> {
        // A shell exits 127 for a program that it cannot find, and `make` then prints that code.
        let is_missing = |run: &&Receipt| run.exit_code == Some(127) || run.tail.trim_end().ends_with("Error 127");
        let Some(run) = results.endings.values().map(|ending| &ending.receipt).find(is_missing) else {
            return Ok(false);
        };
        let left_out = checkout::left_out(suite_runner.check_runner, &suite_runner.dependencies, self.side)?;
        let missing_by_suspect = out_of_reach::find(
            suite_runner,
            self.side,
            &left_out,
            &[InconclusiveTest::of_command(run, "")],
        )?;
        Ok(missing_by_suspect.iter().all(Option::is_none))
    }

    /// Runs `command`, and makes it part of the suite if its results show that it `belongs`.
    fn try_command(
        &self,
        suite_runner: &mut SuiteRunner,
        command: &SuiteCommand,
        measured: &mut MeasuredSuite,
        belongs: impl Fn(&mut SuiteRunner, &TestResults) -> Result<bool, Fault>,
    ) -> Result<(), Fault> {
        if measured
            .suite
            .commands
            .iter()
            .any(|known| known.text() == command.text())
        {
            return Ok(());
        }
        let alone = measured.suite.with_only(command);
        let FirstRun { results, logs } = self.first_run(suite_runner, &alone)?;
        if belongs(suite_runner, &results)? {
            measured.took += Duration::from_millis(logs.iter().map(|log| log.duration_ms).sum());
            measured.suite.commands.push(command.clone());
            measured.suite.calls.extend(results.calls.iter().cloned());
            measured.results.merge(results);
        } else if let Some(ending) = results.endings.values().find(|ending| !ending.passed) {
            let why = results.faults.first().map_or(&ending.receipt.tail, |fault| &fault.text);
            measured.notes.push(format!(
                "`{}` reported no test, and was left out: {}",
                command.text(),
                key_line(why)
            ));
        }
        Ok(())
    }

    fn slot_for<'r>(&self, suite_runner: &SuiteRunner<'r>, command: &SuiteCommand) -> Result<ResultSlot<'r>, Fault> {
        let work = ("suite", command.text(), &suite_runner.mkdir_script);
        suite_runner.check_runner.result_slot(&[&self.side.revision], &work)
    }

    /// Runs the one command of `suite`, or takes its kept result.
    ///
    /// Only a run in which nothing failed is kept. An old failure excuses the same one on the candidate, so it has to be
    /// seen afresh. A pass that no longer holds excuses nothing: the judge runs both sides again where they differ.
    fn first_run(&self, suite_runner: &mut SuiteRunner, suite: &Suite) -> Result<FirstRun, Fault> {
        let command = &suite.commands[0];
        let slot = self.slot_for(suite_runner, command)?;
        if let Some(mut kept) = slot.take::<FirstRun>(suite_runner.log_folder) {
            for log in &mut kept.logs {
                log.purpose = format!("{}, as it ran earlier", self.purpose);
            }
            suite_runner.logs.extend(kept.logs.iter().cloned());
            return Ok(kept);
        }
        let check_runner = suite_runner.check_runner;
        let script = script_with_folders(check_runner, &suite_runner.mkdir_script, &command.text());
        let as_a_check = slot.of_a_check(&script);
        let earlier_logs = suite_runner.logs.len();
        let results = self.run_to_its_end(suite_runner, suite)?;
        let run = FirstRun {
            results,
            logs: suite_runner.logs[earlier_logs..].to_vec(),
        };
        match run.results.endings.get(&command.text()) {
            Some(ending) if run.results.is_clean() => {
                slot.keep(&run);
                as_a_check.keep(&ending.receipt);
            }
            _ => {
                slot.forget();
                as_a_check.forget();
                slot.beside(&FAILURES).keep(&Vec::from_iter(run.results.failing()));
            }
        }
        Ok(run)
    }

    /// Runs one command as its user does. If a runner or a linter fails, that may have kept later steps from running,
    /// so the command runs again and is told to go on.
    fn run_to_its_end(&self, suite_runner: &mut SuiteRunner, suite: &Suite) -> Result<TestResults, Fault> {
        let suite_run = SuiteRun {
            is_base: self.is_base,
            keeps_going: false,
            ..SuiteRun::of(self.purpose, suite, &[])
        };
        let first = suite_runner.run(&self.side.revision, suite_run)?;
        let ends_early = first
            .endings
            .values()
            .any(|ending| !ending.passed && ending.failed_step.is_none());
        let is_watched = first.calls.iter().all(|call| call.runner.is_watched());
        if !ends_early || !is_watched || first.was_stopped || suite.commands.iter().all(SuiteCommand::is_one_call) {
            return Ok(first);
        }
        let purpose = format!("{}, going on after its failures", self.purpose);
        let mut whole = suite_runner.run(
            &self.side.revision,
            SuiteRun {
                purpose: &purpose,
                keeps_going: true,
                ..suite_run
            },
        )?;
        // What the first run saw stands.
        for (id, case) in first.tests {
            if let Some(later) = whole.tests.get_mut(&id) {
                *later = case;
            }
        }
        let only_in_first: Vec<_> = first
            .faults
            .into_iter()
            .filter(|old| whole.fault_at(old.place()).is_none())
            .collect();
        whole.faults.extend(only_in_first);
        for (command, own) in first.endings {
            if let Some(ending) = whole.endings.get_mut(&command) {
                ending.receipt = own.receipt;
                ending.passed = false;
            }
        }
        Ok(whole)
    }
}

impl MeasuredSuite {
    /// The results of another run of the whole suite, counted from 0. Each is made when it is first asked for.
    pub fn rerun(
        &mut self,
        suite_runner: &mut SuiteRunner,
        number: usize,
        purpose: &str,
    ) -> Result<&TestResults, Fault> {
        while self.reruns.len() <= number {
            let mut again = TestResults::default();
            for command in &self.suite.commands {
                // A command that passes may tolerate a failing step, which would count against it if it were told to go
                // on.
                let keeps_going = !self
                    .results
                    .endings
                    .get(&command.text())
                    .is_some_and(|ending| ending.passed);
                let alone = self.suite.with_only(command);
                let expected = self
                    .results
                    .tests
                    .keys()
                    .filter(|id| alone.calls.iter().any(|call| call.label() == id.suite));
                let suite_run = SuiteRun {
                    keeps_going,
                    ..SuiteRun::of(purpose, &alone, &[])
                };
                again.merge(suite_runner.run_through(&self.revision, suite_run, &expected.collect())?);
            }
            self.reruns.push(again);
        }
        Ok(&self.reruns[number])
    }
}
