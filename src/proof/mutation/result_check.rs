//! Whether the proving tests notice a wrong result from the changed functions that they call.
//!
//! A test can fail on the base for want of a new name, and assert nothing about what the code does. Ordinary mutants do
//! not settle that: an honest test may catch none, and a test that asserts nothing catches each one that crashes.

use std::collections::BTreeSet;

use super::changed_functions::{ChangedFunction, ChangedFunctions};
use super::check::MutationCheck;
use super::mutant_loop::{MutantInFile, MutantOutcome};
use super::usage_probes::{ProbedFile, as_comments};
use crate::model::fault::Fault;
use crate::model::ids::Revision;
use crate::model::proof_record::{TestId, TestOutcome, UncheckedFunction};
use crate::proof::change::ChangeSide;
use crate::proof::runners::results::{TestResult, TestResults};
use crate::proof::suite::TestSelectionMethod;
use crate::proof::suite_runner::{SuiteRun, SuiteRunner};

/// No more functions get wrong results than this, and no more mutants are run again.
const MAX_TRIED: usize = 12;

/// What the tests made of one faulty version of the code.
#[derive(Clone, Copy, PartialEq)]
enum FaultTrialOutcome {
    Noticed,
    Unnoticed,
    /// The version does not build or load.
    Unviable,
}

/// Which failures show that a test has noticed a fault.
#[derive(Clone, Copy, PartialEq)]
enum NoticingFailure {
    Any,
    /// The fault may crash the code by itself, whatever the test asserts.
    OnlyAnAssertion,
}

/// Runs the proving tests on faulty versions of the changed functions.
struct ResultCheck<'a, 'r> {
    check: &'a MutationCheck<'a>,
    suite_runner: &'a mut SuiteRunner<'r>,
    changed: &'a ChangedFunctions<'a>,
    /// The mutants that the tests caught, in whatever way.
    caught: &'a [&'a MutantInFile<'a>],
}

/// The changed functions that the proving tests call, if they notice no wrong result from any. The list is
/// also empty where that cannot be told.
pub fn unchecked_functions(
    check: &MutationCheck,
    suite_runner: &mut SuiteRunner,
    caught: &[&MutantInFile],
) -> Result<Vec<UncheckedFunction>, Fault> {
    let changed = ChangedFunctions::of(check.change);
    if changed.functions.is_empty() {
        return Ok(Vec::new());
    }
    let mut result_check = ResultCheck {
        check,
        suite_runner,
        changed: &changed,
        caught,
    };
    let unchecked = result_check.run()?;
    let described = unchecked.iter().map(|function| UncheckedFunction {
        label: function.label(),
        file: function.file.path.clone(),
    });
    Ok(described.collect())
}

impl<'a> ResultCheck<'a, '_> {
    fn run(&mut self) -> Result<Vec<&'a ChangedFunction<'a>>, Fault> {
        let old_code = self.try_old_code()?;
        if old_code == FaultTrialOutcome::Noticed {
            return Ok(Vec::new());
        }
        // The verdict rests on the functions that the tests call by name, or on all if they name none.
        let names_one = self.changed.functions.iter().any(|function| function.is_named_by_tests);
        let functions = self.changed.functions.iter();
        let (mut deciding, others): (Vec<_>, Vec<_>) =
            functions.partition(|function| function.is_named_by_tests || !names_one);
        if !names_one && deciding.len() > MAX_TRIED {
            return Ok(Vec::new());
        }
        deciding.truncate(MAX_TRIED);

        let mut is_conclusive = old_code == FaultTrialOutcome::Unnoticed || deciding.iter().all(|it| it.old.is_none());
        let mut unchecked = Vec::new();
        for function in &deciding {
            match self.try_wrong_results(function, NoticingFailure::Any)? {
                FaultTrialOutcome::Noticed => return Ok(Vec::new()),
                FaultTrialOutcome::Unnoticed => unchecked.push(*function),
                FaultTrialOutcome::Unviable => is_conclusive &= function.new.returns_its_own_type(),
            }
        }
        if !is_conclusive || unchecked.is_empty() {
            let is_pinned = self.loads_only_with_this_text()?;
            return Ok(if is_pinned { deciding } else { Vec::new() });
        }
        if self.notices_a_mutant()? {
            return Ok(Vec::new());
        }
        for function in others.into_iter().take(MAX_TRIED) {
            if self.try_wrong_results(function, NoticingFailure::OnlyAnAssertion)? == FaultTrialOutcome::Noticed {
                return Ok(Vec::new());
            }
        }
        let is_called = self.calls_any_of(&unchecked)?;
        Ok(if is_called { unchecked } else { Vec::new() })
    }

    /// The old behaviour is a wrong result too, and so is its crash. The candidate's functions get their old bodies, so
    /// that no test fails only for want of a new name, comment or file. Where the change reaches beyond those bodies and
    /// the tests use none of its names, all of its code goes back.
    fn try_old_code(&mut self) -> Result<FaultTrialOutcome, Fault> {
        const PURPOSE: &str = "the proving tests on the old behaviour";
        let change = self.check.change;
        if self.changed.tests_use_a_new_name || self.changed.only_edits_functions {
            let files = self.changed.with_old_bodies();
            if files.is_empty() {
                return Ok(FaultTrialOutcome::Unnoticed);
            }
            return self.try_version(&change.candidate, files, NoticingFailure::Any, PURPOSE);
        }
        let side = ChangeSide::of(change.base.repository, &change.with_old_code()?)?;
        let with_product_code = change.edited.iter().filter(|file| file.changes_product_code());
        let sources = side.parse(with_product_code.map(|file| file.path.as_str()))?;
        let files = sources.into_iter().map(|(path, source)| (path, source.text)).collect();
        self.try_version(&side, files, NoticingFailure::Any, PURPOSE)
    }

    fn try_wrong_results(
        &mut self,
        function: &ChangedFunction,
        at_most: NoticingFailure,
    ) -> Result<FaultTrialOutcome, Fault> {
        let purpose = format!("the proving tests on a wrong result from {}", function.label());
        let mut outcome = FaultTrialOutcome::Unviable;
        for wrong_result in function.new.wrong_results() {
            let noticing = if wrong_result.keeps_the_shape {
                at_most
            } else {
                NoticingFailure::OnlyAnAssertion
            };
            let file = function.file.with(wrong_result.splices);
            let candidate = &self.check.change.candidate;
            let mut trial = self.try_version(candidate, vec![file], noticing, &purpose)?;
            if trial == FaultTrialOutcome::Noticed && !wrong_result.control.is_empty() {
                let control = function.file.with(wrong_result.control);
                if self.try_version(candidate, vec![control], noticing, &purpose)? != FaultTrialOutcome::Unnoticed {
                    trial = FaultTrialOutcome::Unnoticed;
                }
            }
            match trial {
                FaultTrialOutcome::Noticed => return Ok(FaultTrialOutcome::Noticed),
                FaultTrialOutcome::Unnoticed => outcome = FaultTrialOutcome::Unnoticed,
                FaultTrialOutcome::Unviable => {}
            }
        }
        Ok(outcome)
    }

    /// Runs the caught mutants again, to see how the tests failed on them.
    fn notices_a_mutant(&mut self) -> Result<bool, Fault> {
        // A test that asks only for some result notices `None`. One that reads a constant says nothing of a function.
        let telling: Vec<_> = self
            .caught
            .iter()
            .filter(|placed| !placed.mutant.returns_nothing() && !self.changed.is_read_by_tests(placed))
            .collect();
        for placed in telling.iter().step_by(telling.len().div_ceil(MAX_TRIED).max(1)) {
            let noticing = if self.changed.holds(placed) {
                NoticingFailure::OnlyAnAssertion
            } else {
                NoticingFailure::Any
            };
            let text = placed.source.spliced([placed.mutant.splice.clone()]);
            let files = vec![(placed.path.to_owned(), text)];
            let purpose = format!("mutant {} again, to see how the tests fail", placed.index + 1);
            let outcome = self.try_version(&self.check.change.candidate, files, noticing, &purpose)?;
            if outcome == FaultTrialOutcome::Noticed {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Runs the tests on `side` with `files` in it. A test may read the source as text, so the faulty code has the
    /// candidate's text in comments. A test that fails there must then pass on the candidate with the faulty text.
    fn try_version(
        &mut self,
        side: &ChangeSide,
        files: Vec<ProbedFile>,
        noticing: NoticingFailure,
        purpose: &str,
    ) -> Result<FaultTrialOutcome, Fault> {
        let mut faulty = Vec::new();
        for file in &self.check.change.edited {
            if let Some((path, text)) = files.iter().find(|(path, _)| *path == file.path) {
                faulty.push((path.clone(), text.clone() + &as_comments(file, &file.new.text)));
            }
        }
        let tests = self.check.target.tests;
        let results = self.run_tests(&side.rewritten(faulty)?, tests, purpose)?;
        let has_died = results.was_stopped
            || results.is_cut_short && results.faults.iter().all(|fault| fault.positions.is_empty());
        if !has_died && tests.iter().all(|test| results.outcome(test).is_none()) {
            return Ok(FaultTrialOutcome::Unviable);
        }
        let has_noticed = |test: &&TestId| match noticing {
            NoticingFailure::Any => results.fails(test) || has_died && results.outcome(test).is_none(),
            NoticingFailure::OnlyAnAssertion => results.tests.get(test).is_some_and(fails_an_assertion),
        };
        let failing: Vec<_> = tests.iter().filter(has_noticed).cloned().collect();
        if !failing.is_empty() && self.one_passes_with_text_of(&files, &failing)? {
            return Ok(FaultTrialOutcome::Noticed);
        }
        Ok(FaultTrialOutcome::Unnoticed)
    }

    /// Whether one of `tests` passes on the candidate with the text of `files` in comments. The places of the caught
    /// mutants are reworded too, for a test that reads only one function's text, unless that does not load.
    fn one_passes_with_text_of(&mut self, files: &[ProbedFile], tests: &[TestId]) -> Result<bool, Fault> {
        const PURPOSE: &str = "the proving tests on the new code, with the faulty text";
        let change = self.check.change;
        for reworded in [self.caught, &[]] {
            let mut texts = Vec::new();
            for file in &change.edited {
                let in_file = reworded.iter().filter(|placed| placed.path == file.path);
                let (path, mut text) = file.with(in_file.map(|placed| placed.mutant.disguise.clone()));
                if let Some((_, faulty)) = files.iter().find(|(its_path, _)| *its_path == path) {
                    text += &as_comments(file, faulty);
                }
                if text != file.new.text {
                    texts.push((path, text));
                }
            }
            let results = self.run_tests(&change.candidate.rewritten(texts)?, tests, PURPOSE)?;
            if reworded.is_empty() || tests.iter().any(|test| results.outcome(test).is_some()) {
                return Ok(tests.iter().any(|test| results.passes(test)));
            }
        }
        Ok(false)
    }

    /// A test file can make every version unviable, by refusing to load beside any other text. A linter that runs
    /// ahead of the tests does that honestly.
    fn loads_only_with_this_text(&mut self) -> Result<bool, Fault> {
        if self.check.target.suite.route != TestSelectionMethod::Replay {
            return Ok(false);
        }
        let files = self.changed.functions.iter().map(|function| function.file);
        let commented = files.map(|file| (file.path.clone(), file.new.text.clone() + &as_comments(file, "end")));
        let revision = self.check.change.candidate.rewritten(commented)?;
        let tests = self.check.target.tests;
        let results = self.run_tests(&revision, tests, "the proving tests on commented code")?;
        Ok(!tests.iter().any(|test| results.passes(test)))
    }

    fn calls_any_of(&mut self, functions: &[&ChangedFunction]) -> Result<bool, Fault> {
        let mut trapped = Vec::new();
        for file in &self.check.change.edited {
            let in_file = functions.iter().filter(|function| function.file.path == file.path);
            let first_lines: BTreeSet<_> = in_file.map(|function| *function.new.lines().start()).collect();
            if !first_lines.is_empty() {
                trapped.push(file.with(file.new.traps(&first_lines, &BTreeSet::new())));
            }
        }
        let purpose = "the proving tests on trapped functions";
        let run = self.check.run_on(self.suite_runner, trapped, purpose)?;
        Ok(run.has_alarm || self.check.classify(&run) == MutantOutcome::Caught)
    }

    fn run_tests(&mut self, revision: &Revision, tests: &[TestId], purpose: &str) -> Result<TestResults, Fault> {
        let suite_run = SuiteRun::of(purpose, self.check.target.suite, tests).limited_to(self.check.full_limit);
        let run = |suite_runner: &mut SuiteRunner| suite_runner.run(revision, suite_run);
        self.check.target.run_on_faulty_code(self.suite_runner, run)
    }
}

/// Not every runner tells an assertion from an error, where it is a library's or a doctest's.
fn fails_an_assertion(case: &TestResult) -> bool {
    let says = |words: &str| case.detail.contains(words);
    match case.outcome {
        TestOutcome::Failed => true,
        TestOutcome::Broken => says("AssertionError") || case.title.is_empty() && says("\nGot"),
        TestOutcome::Passed | TestOutcome::Skipped => false,
    }
}
