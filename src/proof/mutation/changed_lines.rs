//! Runs the proving tests against every mutant of the changed lines.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use super::check::{BUDGET, MIN_TIME_LIMIT, MutationCheck};
use super::mutant_loop::{MutantInFile, MutantJudge, MutantOutcome, MutationTarget};
use super::{one_start, result_check, switched, usage_probes};
use crate::host::secrets::redaction::redact;
use crate::model::fault::Fault;
use crate::model::proof_record::{LineRange, MutationResult, ProofRecord, SurvivingMutant, TestId};
use crate::proof::change::SourceChange;
use crate::proof::naming::allows_file;
use crate::proof::selection::without_slow_doctests;
use crate::proof::suite::Suite;
use crate::proof::suite_runner::SuiteRunner;
use crate::proof::syntax::Language;

const MAX_WORKERS: usize = 32;
/// Where a set-up builds the project, no more mutants than this get one of their own.
const MAX_SETUPS: usize = 8;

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
    let quick_tests = without_slow_doctests(&tests);
    let target = MutationTarget {
        tests: &quick_tests,
        ..check.target
    };
    let outcomes = try_all(
        &MutationCheck { target, ..check },
        suite_runner,
        &mutants,
        &proof.diff_coverage.uncovered,
    )?;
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

/// Returns the outcome of each mutant, in their order. The quicker ways settle what they can, and each other mutant gets
/// a copy of its own.
fn try_all(
    check: &MutationCheck,
    suite_runner: &mut SuiteRunner,
    mutants: &[MutantInFile],
    uncovered: &[LineRange],
) -> Result<Vec<MutantOutcome>, Fault> {
    let worker_count = worker_count(suite_runner.capacity()?, mutants);
    let mut others: Vec<_> = (1..worker_count).map(|_| suite_runner.for_another_thread()).collect();
    let check_runner = suite_runner.check_runner;
    let needs_a_setup_for_each = check_runner.builds_each_revision(&suite_runner.dependencies);
    let mut open: Vec<_> = mutants.iter().collect();
    let mut settled = BTreeMap::new();
    let mut unreached = BTreeSet::new();
    if needs_a_setup_for_each {
        settled = switched::try_after_one_setup(check, suite_runner, &open)?;
    }
    // The mutants of one launch would share one set of services, with its data and with the code that it started on.
    if check_runner.settings.services.is_empty() {
        if check.target.calls().iter().all(|call| call.runner.shares_a_build())
            && !check.target.tests.iter().any(TestId::is_a_rust_doctest)
        {
            let outcomes = switched::try_in_test_programs(check, suite_runner, &open)?;
            settled.extend(outcomes.settled);
            unreached = outcomes.unreached;
        } else if !needs_a_setup_for_each {
            settled = one_start::try_all(check, suite_runner, &mut others, &open)?;
        }
    }
    open.retain(|placed| !settled.contains_key(&placed.index));

    let is_uncovered = |placed: &MutantInFile| {
        uncovered
            .iter()
            .any(|range| range.file == placed.path && (range.start..=range.end).contains(&placed.mutant.line))
    };
    let suspects: Vec<_> = open
        .iter()
        .copied()
        .filter(|placed| unreached.contains(&placed.index) || is_uncovered(placed))
        .collect();
    settled.extend(
        never_run(check, suite_runner, &suspects)?
            .into_iter()
            .map(|index| (index, MutantOutcome::Survived)),
    );
    open.retain(|placed| !settled.contains_key(&placed.index));

    if needs_a_setup_for_each {
        open.truncate(MAX_SETUPS);
    }
    settled.extend(
        check
            .target
            .try_mutants(suite_runner, &mut others, &open, mutants.len(), check)?,
    );
    let outcome_of = |placed: &MutantInFile| settled.get(&placed.index).copied().unwrap_or(MutantOutcome::NotRun);
    Ok(mutants.iter().map(outcome_of).collect())
}

/// The indices of the `suspects`, if the tests get to none of their lines. Coverage does not follow a test into another
/// process, so one run with a trap on each of those lines has to agree with it.
fn never_run(
    check: &MutationCheck,
    suite_runner: &mut SuiteRunner,
    suspects: &[&MutantInFile],
) -> Result<Vec<usize>, Fault> {
    let no_gaps = BTreeSet::new();
    let takes_a_trap = |placed: &&MutantInFile| !placed.source.traps(&[placed.mutant.line].into(), &no_gaps).is_empty();
    let trapped: Vec<_> = suspects.iter().copied().filter(takes_a_trap).collect();
    if trapped.len() < 2 || !check.may_start() {
        return Ok(Vec::new());
    }
    let mut texts = Vec::new();
    for in_file in trapped.chunk_by(|one, next| one.path == next.path) {
        let MutantInFile { path, source, .. } = *in_file[0];
        let lines = in_file.iter().map(|placed| placed.mutant.line).collect();
        texts.push((path.to_owned(), source.spliced(source.traps(&lines, &no_gaps))));
    }
    let run = check.run_on(
        suite_runner,
        texts,
        "the proving tests, with a trap on each line that they do not cover",
    )?;
    let all_pass = !run.has_alarm && check.target.tests.iter().all(|test| run.results.passes(test));
    Ok(trapped.iter().filter(|_| all_pass).map(|placed| placed.index).collect())
}

fn worker_count(slots: usize, mutants: &[MutantInFile]) -> usize {
    // A compiler keeps more than one core busy by itself.
    let compiles = mutants
        .iter()
        .any(|placed| matches!(placed.source.language, Language::Rust | Language::Go | Language::Java));
    let usable_slots = if compiles { slots / 2 } else { slots };
    usable_slots.min(MAX_WORKERS).min(mutants.len() / 2).max(1)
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
