//! The proof of a change, from the suite on both sides to the coverage of its proving tests.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::Result;

use super::bench::{Bench, Trial, patience_after};
use super::change::Change;
use super::loading::Loaded;
use super::naming::Outline;
use super::runners::results::{Results, excerpt, gist};
use super::runners::{Suite, detect};
use super::syntax::Language;
use super::{coverage, review};
use crate::farm::Farm;
use crate::run::ids::Revision;
use crate::run::package;
use crate::run::pause::Pause;
use crate::run::scope::is_within;
use crate::run::verification::{Claim, Code, Counts, TestId, Verification};

pub const NO_RUNNER: &str = "No test runner that reports tests by name was found.";

/// What the parts of a proof share.
pub(super) struct Inquiry<'a, 'b> {
    pub bench: &'a mut Bench<'b>,
    pub claim: &'a Claim,
    pub change: &'a Change<'a>,
    pub old_suites: &'a [Suite],
    pub suites: &'a [Suite],
    /// The whole suite on each side.
    pub base: &'a Loaded,
    pub candidate: &'a Results,
    pub old: &'a Outline,
    pub new: &'a Outline,
    /// No doctest has been edited or dropped, though one may have moved.
    pub keeps_examples: bool,
    /// For tests on code that they were not written for, where they may never end.
    pub patience: Duration,
    pub record: Verification,
}

/// Whether the `test-command`, if there is one, names no runner that is known.
pub fn is_own_command_opaque(Farm { repository, settings, .. }: &Farm) -> Option<bool> {
    let command = settings.test_command.as_deref()?;
    Some(detect::in_command(&repository.root, package::test_folder(settings), command).is_empty())
}

/// `command` is a suite whose exit code is compared too, if no runner can be told from it.
pub fn run(bench: &mut Bench, claim: &Claim, change: &Change, command: Option<&Whole>) -> Result<Verification> {
    let mut record = Verification::default();
    if change.parts.is_empty() && claim.base.submodules == claim.candidate.submodules {
        record.object(Code::NoChange, "The candidate is the same as the base.", "");
        return Ok(record);
    }
    let (old_suites, suites) = (bench.suites(&change.base)?, bench.suites(&change.candidate)?);
    if old_suites.is_empty() && suites.is_empty() {
        record.object(Code::NoRunner, NO_RUNNER, "");
    } else if let Some(Pause::InstalledCopy(path) | Pause::ForeignImport(path)) =
        bench.foreign_import(&claim.candidate)?
    {
        let detail = "Install it in editable form and run contained, or give a --setup-command.";
        record.object(
            Code::RunnerFailed,
            format!("The tests would import {path}, and not the code under proof."),
            detail,
        );
    } else {
        record = by_name(bench, claim, change, &old_suites, &suites)?;
    }
    let (root, is_opaque) = (&bench.farm.repository.root, is_own_command_opaque(bench.farm));
    // The runners were then only a guess beside the person's own command.
    if is_opaque == Some(true) && record.counts == Counts::default() {
        record.notes.extend(
            record.reasons.drain(..).filter(|reason| reason.code != Code::NoRunner).map(|reason| reason.message),
        );
        record.object(Code::NoRunner, NO_RUNNER, "");
    }
    if let Some(whole) =
        command.filter(|whole| is_opaque.unwrap_or_else(|| detect::in_command(root, "", whole.command).is_empty()))
    {
        by_exit_code(bench, claim, change, whole, &mut record)?;
    }
    review::audit(claim, change, &mut record);
    record.logs = std::mem::take(&mut bench.logs);
    Ok(record)
}

fn by_name(
    bench: &mut Bench,
    claim: &Claim,
    change: &Change,
    old_suites: &[Suite],
    suites: &[Suite],
) -> Result<Verification> {
    let on_base = Trial { is_base: true, ..Trial::of("the suite on the base", old_suites, &[]) };
    let mut base = bench.run_what_loads(&claim.base, on_base, &BTreeSet::new())?;
    let known = base.results.tests.keys().filter(|_| !base.results.was_stopped).collect();
    let started = std::time::Instant::now();
    let on_candidate = Trial::of("the suite on the candidate", suites, &[]);
    let mut candidate = bench.run(&claim.candidate, on_candidate)?;
    let patience = patience_after(started.elapsed());
    if candidate.is_cut_short && !candidate.was_stopped {
        candidate = bench.run_the_rest(&claim.candidate, on_candidate, &known, candidate)?;
    }
    if base.results.is_cut_short && !candidate.was_stopped {
        let trial = Trial { limit: Some(patience), is_base: false, ..on_base };
        base.results.tests.extend(bench.run_through(&base.revision, trial, &candidate.tests.keys().collect())?.tests);
    }
    let counts = Counts { base: base.results.count(), candidate: candidate.count() };
    let ([old, new], record) = (Outline::of(change), Verification { counts, ..Verification::default() });
    let mut inquiry = Inquiry {
        bench,
        claim,
        change,
        old_suites,
        suites,
        base: &base,
        candidate: &candidate,
        old: &old,
        new: &new,
        keeps_examples: base.results.tests.values().any(|case| case.title.is_empty()) && change.keeps_examples(),
        patience,
        record,
    };
    if inquiry.has_run() {
        inquiry.find_regressions()?;
        let selection = inquiry.prove_tests()?;
        inquiry.find_weakened_tests()?;
        inquiry.plant_failures(&selection)?;
        inquiry.try_without_support(&selection)?;
        if inquiry.record.proven().next().is_some() {
            inquiry.record.diff_coverage =
                coverage::measure(inquiry.bench, change, suites, &selection, &mut inquiry.record.notes)?;
        }
    }
    Ok(inquiry.record)
}

impl Inquiry<'_, '_> {
    /// Reports each fault of the candidate's suite, and says whether there is more to learn.
    fn has_run(&mut self) -> bool {
        let (mut places, mut is_sound) = (BTreeSet::new(), true);
        for fault in self.candidate.faults.iter().filter(|fault| places.insert(fault.place())) {
            let was_there = self.base.faults.iter().any(|old| old.place() == fault.place());
            let has_results = self.candidate.tests.keys().any(|test| test.suite == fault.suite);
            let (place, detail) = (fault.place(), excerpt(&fault.text));
            if was_there
                && (has_results && !self.candidate.was_stopped || !self.touches(&fault.suite))
                && !self.change.parts.contains_key(place)
            {
                self.record.preexisting_failures.push(place.to_owned());
                self.record.notes.push(format!("{place} fails on both sides: {}", gist(&fault.text)));
            } else if fault.file.is_empty() || was_there || self.candidate.is_cut_short {
                let first = detail.lines().next().unwrap_or_default();
                let message = if fault.file.is_empty() {
                    first.to_owned()
                } else {
                    format!("{place} does not run: {}", gist(&fault.text))
                };
                self.record.object(Code::RunnerFailed, message, &detail);
                is_sound &= has_results && !self.candidate.was_stopped;
            } else {
                self.record.object(
                    Code::TestFails,
                    format!("{place} does not load or compile: {}", gist(&fault.text)),
                    &detail,
                );
                is_sound &= has_results;
            }
        }
        is_sound
    }

    /// Whether the change is to code of this suite's language and folder, or the repository has no other suite.
    fn touches(&self, label: &str) -> bool {
        let Some(suite) = self.suites.iter().find(|suite| suite.label() == label).filter(|_| self.suites.len() > 1)
        else {
            return true;
        };
        let is_its = |path: &String| Language::of(path) == suite.runner.language() && is_within(path, &suite.dir);
        self.change.parts.keys().any(is_its)
    }

    /// A run of the candidate's suites.
    pub fn run(&mut self, revision: &Revision, purpose: &str, only: &[TestId]) -> Result<Results> {
        let trial = Trial { limit: Some(self.patience), ..Trial::of(purpose, self.suites, only) };
        self.bench.run_through(revision, trial, &only.iter().collect())
    }
}

/// A suite's command.
pub struct Whole<'a> {
    pub command: &'a str,
    /// It has already been seen to pass on both sides.
    pub has_passed: bool,
}

fn by_exit_code(
    bench: &mut Bench,
    claim: &Claim,
    change: &Change,
    whole: &Whole,
    record: &mut Verification,
) -> Result<()> {
    let command = whole.command;
    if !whole.has_passed {
        if !bench.check(&claim.base, "the test-command on the base", command)?.passed() {
            return Ok(());
        }
        let receipt = bench.check(&claim.candidate, "the test-command on the candidate", command)?;
        if !receipt.passed() {
            record.regressions.push(command.to_owned());
            record.object(
                Code::Regression,
                format!("`{command}` passes on the base, and fails on the candidate."),
                &receipt.tail,
            );
            return Ok(());
        }
    }
    let old_tests = change.with_old_tests(false)?;
    if old_tests.tree != claim.candidate.tree && claim.allowed.is_empty() {
        let receipt = bench.check(&old_tests, "the test-command with the base's tests", command)?;
        if !receipt.passed() {
            record.object(
                Code::TestChanged,
                format!("`{command}` passes only because its tests were changed."),
                &receipt.tail,
            );
        }
    }
    Ok(())
}
