//! Runs a project's suite on untouched source as a proof will, and says whether a change to it could be proven.
//! A run's preflight and `doctor` both come here.

use super::both_suites::base_survey;
use crate::checks::first_error::first_error;
use crate::model::fault::Fault;
use crate::model::ids::some_of;
use crate::model::package::test_command;
use crate::model::receipt::Receipt;
use crate::model::suite_trial::{ProofGap, ProofGapKind, SuiteTrial};
use crate::proof::change::ChangeSide;
use crate::proof::flaky_check::failed_tests;
use crate::proof::inconclusive::InconclusiveTest;
use crate::proof::measure::MeasuredSuite;
use crate::proof::runners::junit;
use crate::proof::runners::results::{CommandEnding, TestResults, key_line};
use crate::proof::suite::{Suite, SuiteCommand, in_a_row};
use crate::proof::suite_runner::SuiteRunner;
use crate::proof::suite_verdict::MEND_THE_CRASH;
use crate::proof::{checkout, out_of_reach, output};

const MAX_ERRORS: usize = 5;
const NAME_THE_TESTS: &str = "Call a runner that autocode knows, or have yours write JUnit XML to {junit}, as in \
                              --test-command 'RUNNER --output {junit}'.";

/// A trial, with what a run needs of it besides.
pub struct TriedSuite {
    pub trial: SuiteTrial,
    /// The suite as one plain check. `None` if the project has no suite.
    pub receipt: Option<Receipt>,
    pub suite: Suite,
}

/// Fails if the suite cannot start, or would not run the code in the copy. A missing module that `request` names may be
/// the very thing to build, and is no such failure.
pub fn run(suite_runner: &mut SuiteRunner, side: &ChangeSide, request: &str) -> Result<TriedSuite, Fault> {
    if let Some(fault) = suite_runner.foreign_import(&side.revision)? {
        return Err(fault);
    }
    let offer = suite_runner.offer(side)?;
    let measured = base_survey(side, &offer).run(suite_runner)?;
    let Some(receipt) = as_one_check(suite_runner, &measured) else {
        return Ok(TriedSuite {
            trial: SuiteTrial::of_no_suite(),
            receipt: None,
            suite: measured.suite,
        });
    };
    // What the sandbox refused comes first, since it names the flag that allows it.
    if receipt.denials.is_empty() {
        ensure_it_starts(suite_runner, &measured, request)?;
    }
    let results = &measured.results;
    let trial = SuiteTrial {
        commands: measured.suite.commands.iter().map(SuiteCommand::text).collect(),
        counts: results.count(),
        duration_ms: measured.took.as_millis().try_into()?,
        failed_tests: failed_tests(results),
        errors: errors(results),
        gap: lack(suite_runner, side, &measured)?.or_else(|| gap_in(&measured, &receipt.command)),
    };
    Ok(TriedSuite {
        trial,
        receipt: Some(receipt),
        suite: measured.suite,
    })
}

/// The person's own command, or else all the detected ones in a row. The output is that of the first that failed.
fn as_one_check(suite_runner: &SuiteRunner, measured: &MeasuredSuite) -> Option<Receipt> {
    let mut commands: Vec<_> = measured.suite.commands.iter().map(SuiteCommand::text).collect();
    if test_command(&suite_runner.check_runner.settings).is_some() {
        commands.truncate(1);
    }
    let endings = commands.iter().filter_map(|text| measured.results.endings.get(text));
    let ending = endings.min_by_key(|ending| ending.passed)?;
    Some(Receipt {
        command: junit::without_report(&in_a_row(&commands)),
        ..ending.receipt.clone()
    })
}

/// A further command that cannot start may be for a part of the project that the work never touches. It is therefore
/// let be, as long as some test passes.
fn ensure_it_starts(suite_runner: &SuiteRunner, measured: &MeasuredSuite, request: &str) -> Result<(), Fault> {
    let results = &measured.results;
    let has_a_pass = results.count().passed > 0;
    let commands = &measured.suite.commands;
    for command in commands.iter().take(if has_a_pass { 1 } else { commands.len() }) {
        let Some(CommandEnding {
            receipt, failed_step, ..
        }) = results.endings.get(&command.text())
        else {
            continue;
        };
        if has_a_pass && failed_step.is_none() {
            continue;
        }
        let failed = failed_step.as_ref().unwrap_or(receipt);
        if let Some(why) = output::obstacle(failed, &suite_runner.log_of(failed)?, request) {
            return Err(Fault::suite_cannot_run(failed.clone(), why));
        }
    }
    Ok(())
}

fn errors(results: &TestResults) -> Vec<String> {
    let mut errors = Vec::new();
    for fault in &results.faults {
        let why = first_error(&fault.text).unwrap_or_else(|| key_line(&fault.text));
        errors.push(format!("{} does not run: {why}", fault.place()));
    }
    for (command, ending) in &results.endings {
        for check in &ending.failed_quality_checks {
            errors.push(format!("In `{command}`, {check} fails."));
        }
        if let Some(step) = ending.failed_step.as_ref().filter(|step| step.exit_code.is_some()) {
            let last_line = step.tail.lines().last().unwrap_or("It printed nothing.");
            let why = step.first_error.as_deref().unwrap_or(last_line);
            errors.push(format!("`{command}` fails ({}): {why}", step.ending()));
        }
    }
    errors.truncate(MAX_ERRORS);
    errors
}

/// The first thing that tests lack in the copy or the sandbox, and have in the user's checkout.
fn lack(
    suite_runner: &mut SuiteRunner,
    side: &ChangeSide,
    measured: &MeasuredSuite,
) -> Result<Option<ProofGap>, Fault> {
    let results = &measured.results;
    if results.calls.is_empty() {
        return Ok(None);
    }
    let left_out = checkout::left_out(suite_runner.check_runner, &suite_runner.dependencies, side)?;
    let mut suspects = InconclusiveTest::all_in(results, side, &left_out)?;
    for command in may_be_passed_over(&measured.suite) {
        suspects.retain(|suspect| suspect.name != format!("`{command}`"));
    }
    let missing_by_suspect = out_of_reach::find(suite_runner, side, &left_out, &suspects)?;
    let Some(missing) = missing_by_suspect.iter().flatten().next() else {
        return Ok(None);
    };
    let sharers = suspects
        .iter()
        .zip(&missing_by_suspect)
        .filter(|(_, other)| other.as_ref() == Some(missing));
    let names: Vec<_> = sharers.map(|(suspect, _)| suspect.name.clone()).collect();
    let advice = if missing.flag.name == "allow-test-change" {
        "To do without those tests, have the plan name them in may_change_tests.".to_owned()
    } else {
        format!("To provide it: {}", missing.flag.typed())
    };
    Ok(Some(ProofGap {
        kind: ProofGapKind::OutOfReach,
        cause: format!(
            "{} cannot run here without {}. A proof would stop at that.",
            some_of(&names),
            missing.what
        ),
        advice,
        denial: missing.denial.clone(),
    }))
}

/// Among several commands, a proof passes over a detected one that fails where the change does not reach.
fn may_be_passed_over(suite: &Suite) -> Vec<String> {
    let is_one_of_several = suite.commands.len() > 1;
    let commands = suite.commands.iter();
    let detected = commands.filter(|command| is_one_of_several && command.language.is_some());
    detected.map(SuiteCommand::text).collect()
}

/// What the results alone show to stand in the way of a proof.
fn gap_in(measured: &MeasuredSuite, command: &str) -> Option<ProofGap> {
    use ProofGapKind::{NoNames, NoResults, NoTests};
    const UNLESS: &str = "Unless the work mends that, nothing can be proven.";
    let results = &measured.results;
    let endings = || results.endings.values();
    if let Some(stopped) = endings().find(|ending| ending.receipt.exit_code.is_none()) {
        let receipt = &stopped.receipt;
        let cause = format!("`{}` did not end ({}). {UNLESS}", receipt.command, receipt.ending());
        let advice = "If it only needs more, raise that limit, as with --max-check-seconds N.";
        return Some(ProofGap::new(NoResults, cause, advice));
    }
    let passes = endings().all(|ending| ending.passed);
    let mut failed_steps = endings().filter_map(|ending| ending.failed_step.as_ref());
    let failed_step = failed_steps.find(|step| !may_be_passed_over(&measured.suite).contains(&step.command));
    let gap = if results.calls.is_empty() && passes {
        let cause = format!("`{command}` names no tests, so nothing can be proven and a result will be unproven.");
        ProofGap::new(NoNames, cause, NAME_THE_TESTS)
    } else if results.calls.is_empty() {
        let cause =
            format!("`{command}` fails, and names no tests. A result will be unproven unless it comes to name some.");
        ProofGap::new(NoResults, cause, NAME_THE_TESTS)
    } else if let Some(step) = failed_step {
        let cause = format!("`{}` fails in a step that names no tests. {UNLESS}", step.command);
        ProofGap::new(NoResults, cause, "Mend that step, or give a --test-command without it.")
    } else if let Some(suite) = results.unfinished.first() {
        let cause = format!("{}. {UNLESS}", results.how_it_died(suite));
        ProofGap::new(NoResults, cause, MEND_THE_CRASH)
    } else if !results.tests.is_empty() {
        return None;
    } else if results.faults.is_empty() {
        let cause = format!("`{command}` finds no test. Unless the work adds some, nothing can be proven.");
        ProofGap::new(
            NoTests,
            cause,
            "If the project has tests, name the command that runs them: --test-command CMD.",
        )
    } else {
        let cause = format!("`{command}` gives no result for any test. {UNLESS}");
        ProofGap::new(
            NoResults,
            cause,
            "Mend its error, or name another command: --test-command CMD.",
        )
    };
    Some(gap)
}
