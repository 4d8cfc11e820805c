//! Runs the proving tests against every mutant of the changed lines.

use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use super::check::{BUDGET, MIN_TIME_LIMIT, MutationCheck};
use super::mutant_loop::{MutantInFile, MutantOutcome, MutationTarget};
use super::{result_check, usage_probes, workers};
use crate::host::secrets::redaction::redact;
use crate::model::fault::Fault;
use crate::model::proof_record::{MutationResult, ProofRecord, SurvivingMutant, TestId};
use crate::proof::change::SourceChange;
use crate::proof::naming::allows_file;
use crate::proof::runners::call::TestRunnerCall;
use crate::proof::runners::request::{MutantBatch, TestRunMode};
use crate::proof::suite::{Suite, TestSelectionMethod};
use crate::proof::suite_runner::{SuiteRun, SuiteRunner};
use crate::proof::syntax::Language;

const MAX_WORKERS: usize = 32;

/// `suite` is the candidate's, with its route settled. `allowed` is what a person has named with `--allow-test-change`.
pub fn run(
    suite_runner: &mut SuiteRunner,
    change: &SourceChange,
    suite: &Suite,
    proof: &ProofRecord,
    allowed: &[String],
) -> Result<MutationResult, Fault> {
    let started = Instant::now();
    let tests: Vec<_> = proof.proven().map(|test| test.id.clone()).collect();
    let check = MutationCheck {
        change,
        target: MutationTarget {
            side: &change.candidate,
            suite,
            tests: &tests,
        },
        deadline: started + BUDGET,
        full_limit: (Duration::from_millis(proof.proving_ms) * 10).max(MIN_TIME_LIMIT),
    };
    let mutants = mutants_of(change);
    // A build for each mutant would also be a set-up for each.
    let outcomes = if suite_runner
        .check_runner
        .builds_each_revision(&suite_runner.dependencies)
    {
        vec![MutantOutcome::NotRun; mutants.len()]
    } else {
        let tests = &tests_for_mutants(&tests);
        let target = MutationTarget { tests, ..check.target };
        try_all(&MutationCheck { target, ..check }, suite_runner, &mutants)?
    };
    let having = |wanted: MutantOutcome| {
        mutants
            .iter()
            .zip(&outcomes)
            .filter(move |(_, outcome)| **outcome == wanted)
            .map(|(placed, _)| placed)
    };
    let noticed: Vec<_> = having(MutantOutcome::Caught)
        .chain(having(MutantOutcome::Timeout))
        .collect();
    let is_touched = proof.diff_coverage.covered_lines > 0
        || usage_probes::catches_by_running(&check, suite_runner, &noticed)?
        || usage_probes::reaches_the_change(&check, suite_runner)?;
    let mut unchecked = Vec::new();
    if is_touched {
        unchecked = result_check::unchecked_functions(&check, suite_runner, &noticed)?;
        unchecked.retain(|function| !allows_file(allowed, &function.file));
    }
    Ok(MutationResult {
        caught: having(MutantOutcome::Caught).count(),
        survived: having(MutantOutcome::Survived).map(survivor).collect(),
        timeout: having(MutantOutcome::Timeout).count(),
        unviable: having(MutantOutcome::Unviable).count(),
        not_run: having(MutantOutcome::NotRun).count(),
        untouched: !is_touched,
        unchecked,
        seconds: (started.elapsed().as_secs_f64() * 10.).round() / 10.,
    })
}

/// Cargo runs a doctest beside another test only as part of its whole suite, which is too slow for each mutant.
fn tests_for_mutants(proven: &[TestId]) -> Vec<TestId> {
    let (doctests, others): (Vec<_>, Vec<_>) = proven.iter().cloned().partition(TestId::is_a_rust_doctest);
    if others.is_empty() { doctests } else { others }
}

fn mutants_of<'a>(change: &'a SourceChange) -> Vec<MutantInFile<'a>> {
    let mut mutants = Vec::new();
    for file in &change.edited {
        for mutant in file.new.mutants(&file.product_lines) {
            mutants.push(MutantInFile {
                index: mutants.len(),
                path: &file.path,
                source: &file.new,
                mutant,
            });
        }
    }
    mutants
}

/// Returns the outcome of each mutant, in their order. Forks settle what they can, and each other mutant gets a fresh
/// copy.
fn try_all(
    check: &MutationCheck,
    suite_runner: &mut SuiteRunner,
    mutants: &[MutantInFile],
) -> Result<Vec<MutantOutcome>, Fault> {
    let worker_count = worker_count(suite_runner.capacity()?, mutants);
    let mut others: Vec<_> = (1..worker_count).map(|_| suite_runner.for_another_thread()).collect();
    let mut outcomes = vec![None; mutants.len()];
    // Forks would share one set of services, with its data and with the code that it started on.
    if can_fork(check.target) && suite_runner.check_runner.settings.services.is_empty() {
        let batches = fork_batches(mutants, worker_count);
        let forked = workers::run_in_parallel(suite_runner, &mut others, &batches, |suite_runner, batch| {
            Ok(ControlFlow::Continue(try_in_forks(check, suite_runner, batch)?))
        })?;
        for (index, outcome) in forked.concat() {
            // Forks share their copy, where a result that an earlier one cached can hide a mutant.
            if outcome != MutantOutcome::Survived {
                outcomes[index] = Some(outcome);
            }
        }
    }
    let unsettled: Vec<_> = mutants
        .iter()
        .filter(|placed| outcomes[placed.index].is_none())
        .collect();
    for (index, outcome) in check
        .target
        .try_mutants(suite_runner, &mut others, &unsettled, mutants.len(), check)?
    {
        outcomes[index] = Some(outcome);
    }
    Ok(outcomes.into_iter().flatten().collect())
}

fn worker_count(slots: usize, mutants: &[MutantInFile]) -> usize {
    // A compiler keeps more than one core busy by itself.
    let compiles = mutants
        .iter()
        .any(|placed| matches!(placed.source.language, Language::Rust | Language::Go | Language::Java));
    let usable_slots = if compiles { slots / 2 } else { slots };
    usable_slots.min(MAX_WORKERS).min(mutants.len() / 2).max(1)
}

/// Whether one call runs all the tests, and its runner can fork.
fn can_fork(target: MutationTarget) -> bool {
    let MutationTarget { suite, tests, .. } = target;
    // After a step that builds, the runner would not load the file that a fork changes.
    if suite.route != TestSelectionMethod::Replay {
        return false;
    }
    let is_involved = |call: &&TestRunnerCall| tests.iter().any(|test| suite.is_run_by(call, test));
    let involved: Vec<_> = suite.calls.iter().filter(is_involved).collect();
    matches!(involved[..], [only] if only.runner.can_fork())
}

/// Deals the Python mutants out among the workers. A batch of one would save nothing, and is left out.
fn fork_batches<'a>(mutants: &'a [MutantInFile<'a>], worker_count: usize) -> Vec<Vec<&'a MutantInFile<'a>>> {
    let mut batches = vec![Vec::new(); worker_count];
    let forkable = mutants
        .iter()
        .filter(|placed| placed.source.language == Language::Python);
    for (position, placed) in forkable.enumerate() {
        batches[position % worker_count].push(placed);
    }
    batches.retain(|batch| batch.len() > 1);
    batches
}

/// Starts the runner once for all of `batch`, and returns the index and the outcome of each mutant that it could tell.
fn try_in_forks(
    check: &MutationCheck,
    suite_runner: &mut SuiteRunner,
    batch: &[&MutantInFile],
) -> Result<Vec<(usize, MutantOutcome)>, Fault> {
    let time = suite_runner
        .check_runner
        .limits()
        .time
        .unwrap_or(BUDGET)
        .min(check.time_left());
    let request = MutantBatch {
        mutants: batch
            .iter()
            .map(|placed| (placed.path, &placed.mutant.splice))
            .collect(),
        seconds: time.as_secs(),
        seconds_each: check.full_limit.as_secs(),
    };
    let purpose = format!("{} mutants", batch.len());
    let suite_run = SuiteRun {
        mode: TestRunMode::Fork(&request),
        limit: Some(time),
        ..SuiteRun::of(&purpose, check.target.suite, check.target.tests)
    };
    let mut reported: Vec<Option<MutantOutcome>> = Vec::new();
    suite_runner.run_and_inspect(&check.change.candidate.revision, suite_run, |finished| {
        let list = finished
            .calls()
            .first()
            .and_then(|(_, report)| report.read("fates").ok());
        reported = list
            .and_then(|list| serde_json::from_str(&list).ok())
            .unwrap_or_default();
    })?;
    let mut outcomes = Vec::new();
    for (placed, outcome) in batch.iter().zip(reported) {
        let Some(outcome) = outcome else { continue };
        let _span = placed.span().entered();
        tracing::debug!(?outcome, "tried the mutant in a fork");
        outcomes.push((placed.index, outcome));
    }
    Ok(outcomes)
}

fn survivor(placed: &MutantInFile) -> SurvivingMutant {
    let mutant = &placed.mutant;
    let mutated_line = |text: &str| redact(text.lines().nth(mutant.line - 1).unwrap_or_default().trim());
    let old = mutated_line(&placed.source.text);
    let new = mutated_line(&placed.source.spliced([mutant.splice.clone()]));
    SurvivingMutant {
        file: placed.path.to_owned(),
        line: mutant.line,
        change: redact(&mutant.change),
        diff: format!("- {old:.200}\n+ {new:.200}"),
    }
}
