//! Looks for one mutant of a file that a new test catches, which is what `fix` asks of such a test.

use std::time::Duration;

use super::mutant_loop::{MutantInFile, MutantJudge, MutantOutcome, MutationTarget, SourceVariantRun};
use crate::model::fault::Fault;
use crate::proof::suite_runner::SuiteRunner;
use crate::proof::syntax::ParsedSource;
use crate::proof::syntax::mutants::Mutant;

/// The mutants that are tried, spread over the file, before a test counts as catching none.
const MAX_MUTANTS: usize = 24;

/// How the search for a caught mutant ended.
pub struct MutantSearchOutcome {
    pub caught: Option<Mutant>,
    /// How many mutants were chosen to be tried.
    pub chosen: usize,
}

/// Tries mutants of the functions in `source`, one after another, until the tests catch one. Each run gets `limit`.
pub fn first_caught(
    suite_runner: &mut SuiteRunner,
    target: MutationTarget,
    path: &str,
    source: &ParsedSource,
    limit: Duration,
) -> Result<MutantSearchOutcome, Fault> {
    let all = source.mutants(&source.lines_of_functions());
    let step = all.len().div_ceil(MAX_MUTANTS).max(1);
    let mut mutants = Vec::new();
    for (index, mutant) in all.into_iter().step_by(step).enumerate() {
        mutants.push(MutantInFile {
            index,
            path,
            source,
            mutant,
        });
    }
    let queue: Vec<_> = mutants.iter().collect();
    let judge = FirstCatchMutantJudge { target, limit };
    let outcomes = target.try_mutants(suite_runner, &mut [], &queue, mutants.len(), &judge)?;
    let caught = outcomes
        .into_iter()
        .find(|(_, outcome)| *outcome == MutantOutcome::Caught);
    Ok(MutantSearchOutcome {
        caught: caught.map(|(index, _)| mutants[index].mutant.clone()),
        chosen: mutants.len(),
    })
}

/// Counts a mutant as caught only if a test fails on it, and all of them pass on equal code.
struct FirstCatchMutantJudge<'a> {
    target: MutationTarget<'a>,
    limit: Duration,
}

impl MutantJudge for FirstCatchMutantJudge<'_> {
    fn may_start(&self) -> bool {
        true
    }

    fn time_limit(&self) -> Duration {
        self.limit
    }

    fn outcome(
        &self,
        suite_runner: &mut SuiteRunner,
        placed: &MutantInFile,
        run: &SourceVariantRun,
    ) -> Result<MutantOutcome, Fault> {
        let tests = self.target.tests;
        if !tests.iter().any(|id| run.results.fails(id)) {
            return Ok(MutantOutcome::Survived);
        }
        // A test that reads the source as text, or fails by chance, also fails when the place is rewritten to no
        // effect.
        let revision = self.target.with_splice(placed, &placed.mutant.disguise)?;
        let equal = self
            .target
            .run_tests(suite_runner, &revision, "the new test, on equal code", self.limit)?;
        if tests.iter().all(|id| equal.results.passes(id)) {
            Ok(MutantOutcome::Caught)
        } else {
            Ok(MutantOutcome::Survived)
        }
    }

    fn stops_at(&self, outcome: MutantOutcome) -> bool {
        outcome == MutantOutcome::Caught
    }
}
