//! Builds all of a change's mutants at once, and chooses one for each run by a variable.
//!
//! A mutant that gets no outcome here is tried in a build of its own.

use std::collections::{BTreeMap, BTreeSet};

use super::check::MutationCheck;
use super::mutant_loop::{MutantInFile, MutantJudge, MutantOutcome};
use crate::model::fault::Fault;
use crate::model::ids::Revision;
use crate::proof::runners::report::read_left_file;
use crate::proof::runners::request::{SwitchedBatch, TestRunMode};
use crate::proof::runners::results::SuiteFault;
use crate::proof::suite_runner::{SuiteRun, SuiteRunner};
use crate::proof::syntax::Language;
use crate::proof::syntax::switches::{EVERY_FUNCTION, SwitchedFunction};

/// A compiler reports only some errors at a time.
const MAX_BUILDS: usize = 6;

type OutcomesByMutant = BTreeMap<usize, MutantOutcome>;

/// What the one build has shown.
#[derive(Default)]
pub struct SwitchedOutcomes {
    /// The outcome of each mutant that is settled, by its index.
    pub settled: OutcomesByMutant,
    /// The indices of the mutants whose functions no test was seen to enter.
    pub unreached: BTreeSet<usize>,
}

/// The candidate with mutants in it. A mutant's number there is one more than its index.
struct SwitchedBuild<'a> {
    revision: Revision,
    functions: Vec<(&'a str, SwitchedFunction)>,
}

impl<'a> SwitchedBuild<'a> {
    fn of(check: &MutationCheck, mutants: &[&MutantInFile<'a>]) -> anyhow::Result<SwitchedBuild<'a>> {
        let mut texts = Vec::new();
        let mut functions = Vec::new();
        for in_file in mutants.chunk_by(|one, next| one.path == next.path) {
            let MutantInFile { path, source, .. } = *in_file[0];
            let numbered: Vec<_> = in_file
                .iter()
                .map(|placed| (placed.index + 1, &placed.mutant))
                .collect();
            let switched = source.with_switched(&numbered);
            if !switched.functions.is_empty() {
                texts.push((path.to_owned(), switched.text));
                functions.extend(switched.functions.into_iter().map(|function| (path, function)));
            }
        }
        let revision = check.change.candidate.rewritten(texts)?;
        Ok(SwitchedBuild { revision, functions })
    }

    /// The number of each mutant, with that of its function.
    fn numbers(&self) -> Vec<(usize, usize)> {
        let functions = self.functions.iter().map(|(_, function)| function);
        functions
            .flat_map(|function| function.copies.iter().map(|(number, _)| (*number, function.number)))
            .collect()
    }

    /// The numbers of the mutants whose copies the errors lie in, and of those whose functions have an error elsewhere.
    fn blamed_by(&self, faults: &[SuiteFault]) -> [BTreeSet<usize>; 2] {
        let [mut in_copies, mut in_functions] = [BTreeSet::new(), BTreeSet::new()];
        for position in faults.iter().filter_map(|fault| fault.positions.first()) {
            let mut functions = self.functions.iter();
            let Some((_, function)) =
                functions.find(|(path, it)| *path == position.file && it.lines.contains(&position.line))
            else {
                continue;
            };
            match function.copies.iter().find(|(_, lines)| lines.contains(&position.line)) {
                Some((number, _)) => in_copies.extend([*number]),
                None => in_functions.extend(function.copies.iter().map(|(number, _)| *number)),
            }
        }
        [in_copies, in_functions]
    }
}

/// For Go and Rust. One launch builds the mutants, and runs the test programs on each.
pub fn try_in_test_programs(
    check: &MutationCheck,
    suite_runner: &mut SuiteRunner,
    mutants: &[&MutantInFile],
) -> Result<SwitchedOutcomes, Fault> {
    // The code of a build script or a macro runs in the compiler, where no variable of a test's reaches it.
    let runs_in_tests =
        |placed: &&MutantInFile| !placed.path.ends_with("build.rs") && !placed.source.text.contains("proc_macro");
    let is_compiled = |placed: &&MutantInFile| matches!(placed.source.language, Language::Rust | Language::Go);
    let mut wanted: Vec<_> = mutants
        .iter()
        .copied()
        .filter(is_compiled)
        .filter(runs_in_tests)
        .collect();
    let mut outcomes = SwitchedOutcomes::default();
    // The function of each mutant whose copy does not compile.
    let mut rejected = BTreeMap::new();
    for _ in 0..MAX_BUILDS {
        let build = SwitchedBuild::of(check, &wanted)?;
        let numbers = build.numbers();
        if numbers.len() < 2 || !check.may_start() {
            break;
        }
        let (faults, fates) = run_each(check, suite_runner, &build)?;
        let [in_copies, in_functions] = build.blamed_by(&faults);
        if in_copies.is_empty() && in_functions.is_empty() {
            let Some(fates) = fates else { break };
            for (number, _) in numbers {
                let outcome = match fates.get(&number) {
                    // The mutants share their copy, where a result that an earlier one cached can hide a later one.
                    Some(MutantOutcome::Survived) => try_switched(check, suite_runner, &build, number)?,
                    Some(outcome) => *outcome,
                    None => {
                        outcomes.unreached.insert(number - 1);
                        continue;
                    }
                };
                outcomes.settled.insert(number - 1, outcome);
            }
            // If no copy of a function compiles, the copying may be to blame.
            let has_compiled =
                |siblings: &Vec<usize>| build.numbers().iter().any(|(number, _)| siblings.contains(number));
            let unviable = rejected.iter().filter(|(_, siblings)| has_compiled(siblings));
            outcomes
                .settled
                .extend(unviable.map(|(number, _)| (number - 1, MutantOutcome::Unviable)));
            break;
        }
        for (number, function) in numbers.iter().filter(|(number, _)| in_copies.contains(number)) {
            let siblings = numbers
                .iter()
                .filter(|(_, other)| other == function)
                .map(|(number, _)| *number);
            rejected.insert(*number, siblings.collect());
        }
        wanted.retain(|placed| !in_copies.contains(&(placed.index + 1)) && !in_functions.contains(&(placed.index + 1)));
    }
    Ok(outcomes)
}

/// Returns the errors of the build, and the fate of each mutant that a test reached, if the fates can be trusted.
fn run_each(
    check: &MutationCheck,
    suite_runner: &mut SuiteRunner,
    build: &SwitchedBuild,
) -> Result<(Vec<SuiteFault>, Option<OutcomesByMutant>), Fault> {
    let time = check.time_for_a_batch(suite_runner);
    let batch = SwitchedBatch {
        mutants: build.numbers(),
        seconds: time.as_secs(),
        seconds_each: check.full_limit.as_secs(),
    };
    let purpose = format!("{} mutants in one build", batch.mutants.len());
    let suite_run = SuiteRun {
        mode: TestRunMode::Switch(&batch),
        ..SuiteRun::of(&purpose, check.target.suite, check.target.tests).limited_to(time)
    };
    let mut faults = Vec::new();
    let mut lines = String::new();
    let mut has_ended = true;
    suite_runner.run_and_inspect(&build.revision, suite_run, |finished| {
        faults.extend(finished.results().faults);
        lines += &read_left_file(&finished.files.join("fates")).unwrap_or_default();
        has_ended &= finished.receipt.exit_code.is_some();
    })?;
    let mut fates = BTreeMap::new();
    for (number, fate) in lines.lines().filter_map(|line| line.split_once(' ')) {
        // Each test program has its say, and one that notices the mutant is enough.
        if let (Ok(number), Ok(fate)) = (number.parse(), serde_json::from_value(fate.into())) {
            let known = fates.entry(number).or_insert(fate);
            if *known == MutantOutcome::Survived {
                *known = fate;
            }
        }
    }
    let has_built = faults.iter().all(|fault| fault.positions.is_empty());
    let is_sound = has_ended && has_built && lines.contains("0 whole") && !lines.contains("0 void");
    Ok((faults, is_sound.then_some(fates)))
}

/// For Python and JavaScript, where a set-up builds the project. That is then done once, and not for each mutant.
pub fn try_after_one_setup(
    check: &MutationCheck,
    suite_runner: &mut SuiteRunner,
    mutants: &[&MutantInFile],
) -> Result<OutcomesByMutant, Fault> {
    let is_a_script =
        |placed: &&MutantInFile| matches!(placed.source.language, Language::Python | Language::JavaScript);
    let build = SwitchedBuild::of(check, &Vec::from_iter(mutants.iter().copied().filter(is_a_script)))?;
    let mut outcomes = BTreeMap::new();
    // The copies must be harmless while they are off, and the variable must get as far as the built code.
    if build.functions.is_empty()
        || try_switched(check, suite_runner, &build, 0)? != MutantOutcome::Survived
        || try_switched(check, suite_runner, &build, EVERY_FUNCTION)? == MutantOutcome::Survived
    {
        return Ok(outcomes);
    }
    for (number, _) in build.numbers() {
        outcomes.insert(number - 1, try_switched(check, suite_runner, &build, number)?);
    }
    Ok(outcomes)
}

/// Runs all of the tests from a fresh start, with one mutant switched on.
fn try_switched(
    check: &MutationCheck,
    suite_runner: &mut SuiteRunner,
    build: &SwitchedBuild,
    number: usize,
) -> Result<MutantOutcome, Fault> {
    if !check.may_start() {
        return Ok(MutantOutcome::NotRun);
    }
    let purpose = match number {
        0 => "the proving tests with every mutant switched off".to_owned(),
        EVERY_FUNCTION => "the proving tests, to see that a mutant can be switched on".to_owned(),
        _ => format!("mutant {number}, switched on"),
    };
    let run = check.target.run_with_mutant(
        suite_runner,
        &build.revision,
        Some(number),
        &purpose,
        check.time_limit(),
    )?;
    Ok(check.classify(&run))
}
