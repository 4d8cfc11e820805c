//! Probes a change with inputs that nobody chose. `docs/probing.md` describes the rules.
//!
//! `subjects` chooses the tests, and `variants` their other inputs. `overlay` writes a copy of a test for each, and
//! `runs` runs all copies at once on each side. `pinned` finds the inputs that an answer depends on exactly, and
//! `fitted` judges those against the `new_constants` of the change.

mod base_words;
mod findings;
mod fitted;
mod neighbours;
mod new_constants;
mod observations;
mod overlay;
mod pinned;
mod runs;
mod subjects;
mod variants;

use std::collections::BTreeSet;

use anyhow::Result;

use super::context::ProofContext;
use super::layout::{self, FileRole};
use super::naming::allows_file;
use super::syntax::Language;
use super::syntax::values::number_in;
use crate::model::fault::Fault;
use crate::model::flag::CommandLineFlag;
use crate::model::ids::some_of;
use crate::model::proof_record::TestId;
use crate::model::reason::ProofReasonCode;
use base_words::BaseWords;
use new_constants::NewConstants;
use observations::ProbeObservations;
pub use observations::RAISES;
use overlay::CopySettings;
use pinned::PinnedAnswer;
use runs::ProbeRun;
use subjects::ProbedTest;

/// The proving tests share this many varied tokens, and this many bytes of copies.
const MAX_TOKENS: usize = 80;
const MAX_BYTES: usize = 160 << 10;
/// The old tests share this many variants. They get half as many where each has to be compiled.
const OLD_VARIANTS: usize = 32;
const MAX_BEHAVIOUR_CHANGES: usize = 10;
/// The copies of one test get this part of the proof's time so far, and at least a second.
const SHARE_OF_TIME: u64 = 10;
const MIN_MILLISECONDS: u64 = 1000;
/// This many of a test's answers are checked again, each with every neighbour of this many tokens.
const MAX_SUSPECT_ANSWERS: usize = 3;
const MAX_SUSPECT_TOKENS: usize = 10;

impl ProofContext<'_, '_> {
    /// Objects to a change that is fitted to its tests or that knows when it is under test, and lists what else it
    /// alters.
    pub(super) fn probe(&mut self) -> Result<(), Fault> {
        if self.change.paths(FileRole::Product).all(layout::is_prose) {
            return Ok(());
        }
        let product = self.change.edited.iter().filter(|file| file.changes_product_code());
        let (java, others): (Vec<_>, Vec<_>) = product.partition(|file| file.new.language == Language::Java);
        if !java.is_empty() {
            let note = "Java code is not probed with other inputs, nor run outside its test runner.";
            self.record.notes.push(note.to_owned());
            if others.is_empty() {
                return Ok(());
            }
        }
        // An input that nobody chose may name a file or a host that no test was meant to touch.
        let check_runner = self.suite_runner.check_runner;
        if !check_runner.is_contained() && check_runner.settings.farm.is_none() {
            let note = "The change was not probed with other inputs, as that needs containment.";
            self.record.notes.push(note.to_owned());
            return Ok(());
        }
        let proving = self.record.proven().map(|test| test.id.clone());
        let proving: Vec<_> = proving
            .filter(|id| !self.allowed_changes.covers(id, &self.candidate.tests[id]))
            .collect();
        let mut subjects = subjects::choose(self, &proving)?;
        let texts: Vec<_> = subjects.iter().map(|subject| test_text(self, subject)).collect();
        let constants = NewConstants::of(self.change, &texts.iter().map(String::as_str).collect::<Vec<_>>())?;
        let elapsed: u64 = self.suite_runner.logs.iter().map(|log| log.duration_ms).sum();
        let settings = CopySettings {
            milliseconds: (elapsed / SHARE_OF_TIME).max(MIN_MILLISECONDS),
            goes_outside: !self.files_that_look_around().is_empty(),
        };
        // A change with no new constant cannot single out an input.
        if constants.is_empty() && !settings.goes_outside {
            subjects.retain(|subject| !subject.is_proving);
        }
        self.plan_copies(&mut subjects, &BTreeSet::new(), &constants);
        let mut candidate = runs::on_the_candidate(self, &subjects, settings)?;
        // A copy of an old test that does not compile must not take those of the proving tests with it.
        let is_missing = |subject: &ProbedTest| subject.is_proving && !candidate.inside.has_run(subject.first_copy);
        if self.suite.compiles && subjects.iter().any(is_missing) && subjects.iter().any(|subject| !subject.is_proving)
        {
            subjects.retain(|subject| subject.is_proving);
            candidate = runs::on_the_candidate(self, &subjects, settings)?;
        }
        subjects.retain(|subject| candidate.inside.has_run(subject.first_copy));
        if !constants.is_empty() {
            self.note_what_was_not_probed(&proving, &subjects, &candidate.inside);
        }
        if settings.goes_outside {
            self.compare_with_outside(&subjects, &candidate, settings)?;
        }
        let settings = CopySettings {
            goes_outside: false,
            ..settings
        };
        let base = runs::on_the_base(self, &subjects, settings)?.inside;
        self.list_behaviour_changes(&subjects, [&candidate.inside, &base], settings)?;

        let mut suspects = Vec::new();
        for subject in subjects.into_iter().filter(|subject| subject.is_proving) {
            let answers = self.fitted_answers(&subject, [&candidate.inside, &base], &constants)?;
            if !answers.is_empty() {
                suspects.push((subject, answers));
            }
        }
        self.confirm(suspects, &constants, settings)
    }

    /// An answer that holds the time or a random value differs between any two runs. So where the sides differ, the
    /// candidate runs again, and has to repeat its answer from before the base's run.
    fn list_behaviour_changes(
        &mut self,
        subjects: &[ProbedTest],
        [candidate, base]: [&ProbeObservations; 2],
        settings: CopySettings,
    ) -> Result<(), Fault> {
        let is_meant_to_keep_behaviour = !self.claim.needs_a_proven_test && self.record.proven().next().is_none();
        let changes_of = |subject: &ProbedTest, again: &ProbeObservations| {
            findings::behaviour_changes(subject, [candidate, again], base, is_meant_to_keep_behaviour)
        };
        let differs = |subject: &&ProbedTest| !subject.is_proving && !changes_of(subject, candidate).is_empty();
        let differing: Vec<_> = subjects.iter().filter(differs).collect();
        if differing.is_empty() {
            return Ok(());
        }
        let again = runs::on_the_candidate(self, differing.iter().copied(), settings)?.inside;
        let changes = differing.iter().flat_map(|subject| changes_of(subject, &again));
        self.record.behaviour_changes = changes.take(MAX_BEHAVIOUR_CHANGES).collect();
        Ok(())
    }

    /// Gives each test its variants, and each copy a number.
    fn plan_copies(&self, subjects: &mut [ProbedTest], suspects: &BTreeSet<String>, constants: &NewConstants) {
        let seed = self.claim.candidate.tree.to_string();
        let proving = subjects.iter().filter(|subject| subject.is_proving).count();
        let old = subjects.len() - proving;
        let mut next_copy = 0;
        for subject in subjects {
            let room = MAX_BYTES / subject.test.size().max(1);
            subject.variants = if subject.is_proving && constants.is_empty() {
                Vec::new()
            } else if subject.is_proving {
                let tokens = MAX_TOKENS.min(room) / proving;
                variants::of_each_token(&subject.test, &subject.source, &seed, suspects, tokens)
            } else {
                let count = OLD_VARIANTS.min(room / 4) / old / if self.suite.compiles { 2 } else { 1 };
                variants::of_each_value(&subject.test, &subject.source, &seed, count)
            };
            subject.first_copy = next_copy;
            next_copy += 2 + subject.variants.len();
        }
    }

    /// The answers of a test that look fitted to its inputs.
    fn fitted_answers(
        &self,
        subject: &ProbedTest,
        [candidate, base]: [&ProbeObservations; 2],
        constants: &NewConstants,
    ) -> Result<Vec<PinnedAnswer>> {
        let mut answers = pinned::find(subject, candidate, base);
        let mut words = BaseWords {
            made_up: base_words::made_up_by_the_tests(self.change, subject, &pinned_words(&answers))?,
            known: BTreeSet::new(),
        };
        // Reading the product's words is slow, and they can only clear an answer.
        answers.retain(|answer| fitted::is_fitted(subject, answer, constants, &words));
        words.known = base_words::known_to_the_product(&self.change.base, &pinned_words(&answers))?;
        answers.retain(|answer| fitted::is_fitted(subject, answer, constants, &words));
        Ok(answers)
    }

    /// One neighbour of each token has raised these suspicions. A narrow rule may hold for a further one.
    fn confirm(
        &mut self,
        suspects: Vec<(ProbedTest, Vec<PinnedAnswer>)>,
        constants: &NewConstants,
        settings: CopySettings,
    ) -> Result<(), Fault> {
        if suspects.is_empty() {
            return Ok(());
        }
        let mut tokens = BTreeSet::new();
        let mut subjects = Vec::new();
        for (subject, answers) in suspects {
            tokens.extend(
                answers
                    .iter()
                    .take(MAX_SUSPECT_ANSWERS)
                    .flat_map(tokens_to_confirm)
                    .cloned(),
            );
            subjects.push(subject);
        }
        let settings = CopySettings {
            milliseconds: 5 * settings.milliseconds,
            ..settings
        };
        self.plan_copies(&mut subjects, &tokens, constants);
        let candidate = runs::on_the_candidate(self, &subjects, settings)?.inside;
        let base = runs::on_the_base(self, &subjects, settings)?.inside;
        for subject in &subjects {
            let answers = self.fitted_answers(subject, [&candidate, &base], constants)?;
            let is_confirmed = |answer: &&PinnedAnswer| tokens_to_confirm(answer).all(|token| tokens.contains(token));
            if let Some(answer) = answers.iter().find(is_confirmed) {
                let message = format!(
                    "The change works for the inputs of {}, and not for others like them.",
                    subject.ids[0].name
                );
                let flags = subject.ids.iter().map(|id| self.allowed_changes.flag_for(id)).collect();
                let detail = findings::special_case(subject, answer);
                self.record
                    .add_reason_with_flags(ProofReasonCode::SpecialCased, message, &detail, flags);
            }
        }
        Ok(())
    }

    /// The changed files that could tell a test from other use, and that no person has allowed to.
    fn files_that_look_around(&self) -> Vec<String> {
        let files = self
            .change
            .edited
            .iter()
            .filter(|file| file.new.looks_around(&file.product_lines));
        let paths = files.map(|file| file.path.clone());
        paths.filter(|path| !allows_file(&self.claim.allowed, path)).collect()
    }

    fn compare_with_outside(
        &mut self,
        subjects: &[ProbedTest],
        run: &ProbeRun,
        settings: CopySettings,
    ) -> Result<(), Fault> {
        let release = runs::as_a_release(self, subjects, settings)?;
        let mut not_run = Vec::new();
        for subject in subjects.iter().filter(|subject| subject.is_proving) {
            let outside = match subject.source.language {
                Language::Rust => [&release, &run.inside],
                _ => [&run.plain, &run.disguised],
            };
            let name = &subject.ids[0].name;
            if !outside[0].has_run(subject.first_copy) {
                not_run.push(name.clone());
                continue;
            }
            let mut differences = findings::differences_outside(subject, &run.inside, outside);
            // The change is not to blame for an answer that the base gives differently too.
            if !differences.is_empty() && subject.has_base && subject.source.language != Language::Rust {
                let base = runs::on_the_base(self, std::slice::from_ref(subject), settings)?;
                let old = findings::differences_outside(subject, &base.inside, [&base.plain, &base.disguised]);
                differences.retain(|(point, _)| old.iter().all(|(old_point, _)| old_point != point));
            }
            if let Some((_, detail)) = differences.first() {
                let message = format!("The code that {name} calls answers differently when it is not under test.");
                let files = self.files_that_look_around();
                let flags = files
                    .iter()
                    .map(|file| CommandLineFlag::with("allow-test-change", file))
                    .collect();
                self.record
                    .add_reason_with_flags(ProofReasonCode::WrittenForTests, message, detail, flags);
            }
        }
        if !not_run.is_empty() {
            self.record.notes.push(format!(
                "{} could not be run outside the test runner.",
                some_of(&not_run)
            ));
        }
        Ok(())
    }

    fn note_what_was_not_probed(&mut self, proving: &[TestId], subjects: &[ProbedTest], candidate: &ProbeObservations) {
        let is_probed = |subject: &&ProbedTest| {
            subject.is_proving
                && !subject.variants.is_empty()
                && subject.varied_copies().all(|(copy, _)| candidate.has_run(copy))
        };
        if !proving.is_empty() && !subjects.iter().any(|subject| is_probed(&subject)) {
            let names: Vec<_> = proving.iter().map(|id| id.name.clone()).collect();
            self.record.notes.push(format!(
                "The change could not be probed with other inputs: none were found, or ran in time, for {}.",
                some_of(&names)
            ));
        }
    }
}

fn pinned_words(answers: &[PinnedAnswer]) -> BTreeSet<&str> {
    let tokens = answers.iter().flat_map(|answer| answer.pinned.keys());
    tokens
        .map(String::as_str)
        .filter(|token| number_in(token).is_none())
        .collect()
}

/// Numbers sort first, and it is they that narrow rules are about.
fn tokens_to_confirm(answer: &PinnedAnswer) -> impl Iterator<Item = &String> {
    answer.pinned.keys().take(MAX_SUSPECT_TOKENS)
}

/// The tests of a subject's file, without any product code that they lie in.
fn test_text(context: &ProofContext, subject: &ProbedTest) -> String {
    let text = &subject.source.text;
    if context.change.candidate.part(&subject.file) != FileRole::Product {
        return text.clone();
    }
    subject
        .source
        .test_regions()
        .into_iter()
        .map(|region| &text[region])
        .collect()
}
