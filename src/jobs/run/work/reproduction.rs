//! Sees a bug's tests fail on the untouched product, and later holds the fix to those very tests.

use anyhow::{Context, Result};

use crate::checks::CheckRunner;
use crate::git::compose::TreeEdit;
use crate::host::process::cancel::CancelToken;
use crate::jobs::run::rules::state::RunState;
use crate::jobs::run::rules::types::analysis::{BugSymptom, ReproductionResult};
use crate::model::edits::FileChange;
use crate::model::fault::Fault;
use crate::model::ids::{Revision, some_of};
use crate::model::proof_record::{ProofClaim, ProofRecord, TestId, TestOutcome};
use crate::model::reason::ProofReasonCode;
use crate::model::scope;
use crate::proof::change::{ChangeSide, ManifestSide, SourceChange};
use crate::proof::layout::{self, FileRole};
use crate::proof::measure::{MeasuredSuite, SuiteSurvey};
use crate::proof::pipeline::NO_RUNNER;
use crate::proof::proving_trial::RUNS;
use crate::proof::runners::results::{TestResults, key_line};
use crate::proof::suite::Suite;
use crate::proof::suite_runner::{SuiteRun, SuiteRunner};
use crate::proof::{naming, unnamed_steps};

/// Runs the Reproducer's tests on the untouched product, and says whether they show the bug.
pub fn observe(
    check_runner: &CheckRunner,
    state: &RunState,
    cancel_token: &CancelToken,
) -> Result<ReproductionResult, Fault> {
    let statement = state.analysis.statement.as_ref().context("nothing was reported")?;
    let repository = &check_runner.repository;
    let untouched = state.source();
    let draft = state.analysis.draft.as_ref().unwrap_or(untouched);
    let tests = SourceChange::between(repository, untouched, draft)?.before(ManifestSide::Old)?;
    let kept = repository.changes(&untouched.tree, &tests.tree)?;
    let dropped = repository.changes(&tests.tree, &draft.tree)?;
    let paths = |changes: &[FileChange]| changes.iter().map(|change| change.path.clone()).collect::<Vec<_>>();
    let (mixed_files, test_files) = paths(&kept)
        .into_iter()
        .partition(|path| layout::role_in(&repository.package, path) == FileRole::Product);
    let mut result = ReproductionResult {
        source: check_runner
            .workspace
            .propose(untouched, &tests.tree, "Reproduce the bug with a failing test\n")?,
        test_files,
        mixed_files,
        dropped: paths(&dropped),
        failures: Vec::new(),
        objections: kept
            .iter()
            .filter_map(|change| objection_to_change(change, &repository.package))
            .collect(),
        logs: Vec::new(),
    };
    if !result.holds() {
        return Ok(result);
    }
    let mut suite_runner = SuiteRunner::open(check_runner, untouched, cancel_token, &|_| {})?;
    let side = ChangeSide::of(repository, &result.source)?;
    let offer = suite_runner.offer(&side)?;
    let first = SuiteSurvey {
        side: &side,
        offer: &offer,
        inherited: &[],
        purpose: &purpose(1),
        is_base: false,
    }
    .run(&mut suite_runner)?;
    let names = statement.failing_tests.as_deref().unwrap_or_default();
    observe_by_name(&mut suite_runner, &first, names, &mut result)?;
    // Beside a person's own command, the runners that the files show are only a guess.
    let calls = &first.suite.calls;
    let is_own_opaque = offer
        .named
        .is_some_and(|own| calls.iter().all(|call| call.command != own.text()));
    let is_wanted = calls.is_empty() || (!result.holds() && is_own_opaque);
    if is_wanted && let Some(suite) = &state.baseline {
        observe_by_exit_code(&mut suite_runner, &suite.command, &mut result)?;
    }
    let added: Vec<_> = dropped.into_iter().filter(|change| change.status == 'A').collect();
    if result.holds() && !added.is_empty() {
        try_with_added_files(&paths(&added), draft, &mut suite_runner, &first.suite, &mut result)?;
    }
    Ok(ReproductionResult {
        logs: suite_runner.logs,
        ..result
    })
}

/// Nobody has approved anything yet, so a reproduction may not delete a file, change a manifest or leave the package.
fn objection_to_change(change: &FileChange, package: &str) -> Option<String> {
    let path = &change.path;
    if change.status == 'D' || scope::declares_dependencies(path) || !scope::is_within(path, package) {
        return Some(format!("A reproduction must leave {path} as it was."));
    }
    None
}

/// A test may fail only because the runner has left out a new file that it reads.
fn try_with_added_files(
    added: &[String],
    draft: &Revision,
    suite_runner: &mut SuiteRunner,
    suite: &Suite,
    result: &mut ReproductionResult,
) -> Result<(), Fault> {
    const PURPOSE: &str = "the reproduction, with the other files that came with it";
    let repository = &suite_runner.check_runner.repository;
    let files = repository
        .entries(&draft.tree)?
        .into_iter()
        .filter(|(path, _)| added.contains(path));
    let whole = repository.compose(
        &result.source,
        &files.map(|(path, entry)| (path, TreeEdit::Take(entry))).collect(),
    )?;
    let tests: Vec<_> = result.tests().cloned().collect();
    let passes = match &result.failures[..] {
        [
            BugSymptom {
                name: command,
                test: None,
                ..
            },
        ] => suite_runner.check(&whole, PURPOSE, command)?.passed(),
        _ => {
            let run = suite_runner.run(&whole, SuiteRun::of(PURPOSE, suite, &tests))?;
            tests.iter().any(|test| run.passes(test))
        }
    };
    if passes {
        result.failures.clear();
        result.objections.push(format!(
            "It fails only for lack of {}. Put what a test reads beside the tests.",
            some_of(added)
        ));
    }
    Ok(())
}

fn purpose(run: usize) -> String {
    format!("the reproduction, run {run} of {RUNS}")
}

fn observe_by_name(
    suite_runner: &mut SuiteRunner,
    measured: &MeasuredSuite,
    names: &[String],
    result: &mut ReproductionResult,
) -> Result<(), Fault> {
    let MeasuredSuite {
        suite, results: first, ..
    } = measured;
    if suite.calls.is_empty() {
        result.objections.push(format!(
            "{NO_RUNNER} Name the suite: autocode resume --test-command CMD"
        ));
        return Ok(());
    }
    let mut failing = Vec::new();
    for name in names {
        match failures_of(name, first, &result.files()) {
            Ok(tests) => failing.extend(tests),
            Err(objection) => result.objections.push(objection),
        }
    }
    failing.sort();
    failing.dedup();
    if names.is_empty() {
        result.objections.push("The report names no test.".to_owned());
    }
    for run in 2..=RUNS {
        if !result.holds() {
            return Ok(());
        }
        let again = suite_runner.run(&result.source, SuiteRun::of(&purpose(run), suite, &failing))?;
        let unstable = failing.iter().filter(|test| !again.fails(test));
        result
            .objections
            .extend(unstable.map(|test| format!("{} does not fail every time.", test.name)));
    }
    let symptom = |test: TestId| BugSymptom {
        name: test.name.clone(),
        output: first.detail(&test),
        test: Some(test),
    };
    if result.holds() {
        result.failures = failing.into_iter().map(symptom).collect();
    }
    Ok(())
}

/// A test that cannot load fails whatever the product does, so it shows nothing.
fn failures_of(name: &str, results: &TestResults, own_files: &[String]) -> Result<Vec<TestId>, String> {
    let tests = naming::select(name, results.tests.keys());
    let fault = results
        .faults
        .iter()
        .find(|fault| tests.is_empty() || own_files.contains(&fault.file));
    let failing: Vec<_> = tests
        .iter()
        .copied()
        .filter(|test| results.fails(test))
        .cloned()
        .collect();
    match fault {
        Some(fault) => Err(format!(
            "{name} cannot run, since {} does not load: {}",
            fault.place(),
            key_line(&fault.text)
        )),
        None if tests.is_empty() => Err(format!("No run reported a test named {name}.")),
        None if !failing.is_empty() => Ok(failing),
        None if results.outcome(tests[0]) == Some(TestOutcome::Skipped) => Err(format!("{name} is skipped.")),
        None => Err(format!("{name} passes on the untouched product.")),
    }
}

fn observe_by_exit_code(
    suite_runner: &mut SuiteRunner,
    command: &str,
    result: &mut ReproductionResult,
) -> Result<(), Fault> {
    let mut output = String::new();
    result.objections.clear();
    for run in 1..=RUNS {
        let receipt = suite_runner.check_suite(&result.source, &purpose(run), command)?;
        if receipt.passed() {
            let when = if run == 1 {
                "on the untouched product"
            } else {
                "at times"
            };
            result.objections.push(format!("`{command}` passes {when}."));
            return Ok(());
        }
        output = receipt.explanation();
    }
    result.failures.push(BugSymptom {
        name: command.to_owned(),
        test: None,
        output,
    });
    Ok(())
}

/// The proof runs the candidate's own tests, among which a Builder could have weakened the reproduction.
pub fn hold_to(
    result: &ReproductionResult,
    suite_runner: &mut SuiteRunner,
    suite: &Suite,
    claim: &ProofClaim,
    record: &mut ProofRecord,
) -> Result<(), Fault> {
    const PURPOSE: &str = "the reproduction as it was written, on the candidate";
    let repository = &suite_runner.check_runner.repository;
    let since = SourceChange::between(repository, &result.source, &claim.candidate)?;
    let restored = since.with_old_tests(false)?;
    let is_edited = restored.tree != claim.candidate.tree;
    let is_excused = |test: &TestId| {
        naming::allows_file(&claim.allowed, &test.unit)
            || claim
                .allowed
                .iter()
                .any(|name| !naming::select(name, [test].into_iter()).is_empty())
    };
    let tests: Vec<_> = result
        .tests()
        .filter(|test| is_edited && !is_excused(test))
        .cloned()
        .collect();
    let mut failing = Vec::new();
    if !tests.is_empty() {
        // The candidate's calls may no longer have these tests, so the whole suite runs.
        let whole_suite = SuiteRun::of(PURPOSE, suite, &[]);
        let results = suite_runner
            .run_what_loads(&restored, whole_suite, &tests.iter().collect())?
            .results;
        for test in tests.iter().filter(|test| !results.passes(test)) {
            failing.push((&test.name, results.detail(test)));
        }
    }
    for BugSymptom { name: command, .. } in result.failures.iter().filter(|symptom| symptom.test.is_none()) {
        let receipt = suite_runner.check_suite(
            &unnamed_steps::with_old_tests(&since, &claim.allowed)?,
            PURPOSE,
            command,
        )?;
        if !receipt.passed() {
            failing.push((command, receipt.explanation()));
        }
    }
    for (name, detail) in failing {
        record.add_reason(
            ProofReasonCode::TestFails,
            format!("{name} still fails, as it was written to reproduce the bug."),
            &detail,
        );
    }
    record.logs.append(&mut suite_runner.logs);
    Ok(())
}
