//! The proof of a change, from the suite on both sides to the coverage of its proving tests.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::Result;

use super::bench::{Bench, Trial, patience_after};
use super::change::Change;
use super::commands::Suite;
use super::judge::{self, Comparison};
use super::loading::Loaded;
use super::measure::{Measured, Survey};
use super::naming::{Leave, Outline};
use super::runners::results::Results;
use super::suite_verdict::SuiteVerdict;
use super::{coverage, layout, review, stale, unnamed_steps};
use crate::run::ids::Revision;
use crate::run::pause::Pause;
use crate::run::reason::Code;
use crate::run::verification::{Claim, Counts, TestId, Verdict, Verification};

pub const NO_RUNNER: &str = "No test runner that reports tests by name was found.";

#[derive(Default)]
pub struct Proof {
    pub record: Verification,
    /// The candidate's, with the route by which its proving tests are selected.
    pub suite: Suite,
    /// Why a run should stop for a person, if what holds the proof back is nothing that a Builder could mend.
    pub stop: Option<Pause>,
}

/// What the parts of a proof share.
pub(super) struct Inquiry<'a, 'b> {
    pub bench: &'a mut Bench<'b>,
    pub claim: &'a Claim,
    pub change: &'a Change<'a>,
    pub old_suite: &'a Suite,
    pub suite: &'a mut Suite,
    /// The whole suite on each side.
    pub base: &'a Loaded,
    pub candidate: &'a Results,
    pub comparison: &'a Comparison,
    pub old: &'a Outline,
    pub new: &'a Outline,
    pub leave: &'a Leave<'a>,
    /// The names of the tests that already have a reason, for what the copy kept from them.
    pub out_of_reach: BTreeSet<String>,
    /// No doctest has been edited or dropped, though one may have moved.
    pub keeps_examples: bool,
    /// For tests on code that they were not written for, where they may never end.
    pub patience: Duration,
    pub record: &'a mut Verification,
}

pub fn run(bench: &mut Bench, claim: &Claim, change: &Change) -> Result<Proof> {
    let mut proof = Proof::default();
    if change.parts.is_empty() && claim.base.submodules == claim.candidate.submodules {
        proof.record.object(Code::NoChange, "The candidate is the same as the base.", "");
        return Ok(proof);
    }
    if let Some(Pause::InstalledCopy(path) | Pause::ForeignImport(path)) = bench.foreign_import(&claim.candidate)? {
        let message = format!("The tests would import {path}, and not the code under proof.");
        proof.record.object(Code::StaleCopy, message, "");
    } else {
        prove(bench, claim, change, &mut proof)?;
    }
    review::audit(claim, change, &mut proof.record);
    proof.record.logs = std::mem::take(&mut bench.logs);
    if proof.record.verdict() == Verdict::Fail {
        proof.stop = None;
    }
    Ok(proof)
}

fn prove(bench: &mut Bench, claim: &Claim, change: &Change, proof: &mut Proof) -> Result<()> {
    let (mut base, mut candidate) = measure_both(bench, change)?;
    let record = &mut proof.record;
    record.commands = candidate.suite.commands.iter().map(|command| command.text()).collect();
    record.notes.append(&mut candidate.notes);
    let changed: Vec<_> = change.paths(layout::Part::Product).collect();
    if let Some(why) = stale::find(bench, &change.candidate, &changed, [&base.results, &candidate.results])? {
        proof.stop = candidate.results.cannot_run(&why);
        record.object(Code::StaleCopy, why, "");
        return Ok(());
    }
    let troubles = load_the_base(bench, change, &mut base, &mut candidate)?;
    let comparison = judge::compare(bench, &mut base, &mut candidate)?;
    record.counts = Counts { base: base.results.count(), candidate: candidate.results.count() };

    let [old, new] = Outline::of(change);
    let leave = Leave { allowed: &claim.allowed, runs: [&base.results, &candidate.results], outlines: [&old, &new] };
    let mut verdict = SuiteVerdict {
        change,
        base: &base,
        candidate: &candidate,
        comparison: &comparison,
        leave: &leave,
        record,
        stop: None,
        out_of_reach: BTreeSet::new(),
    };
    let has_run = verdict.report(bench)?;
    let SuiteVerdict { stop, out_of_reach, .. } = verdict;
    proof.stop = stop;
    proof.suite = candidate.suite.clone();
    if has_run {
        let mut inquiry = Inquiry {
            bench,
            claim,
            change,
            old_suite: &base.suite,
            suite: &mut proof.suite,
            base: &Loaded { revision: base.revision.clone(), results: base.results.clone(), troubles },
            candidate: &candidate.results,
            comparison: &comparison,
            old: &old,
            new: &new,
            leave: &leave,
            out_of_reach,
            keeps_examples: base.results.tests.values().any(|case| case.title.is_empty()) && change.keeps_examples(),
            patience: patience_after(candidate.took),
            record,
        };
        inquiry.run_each_part()?;
    }
    if record.verdict() != Verdict::Fail {
        unnamed_steps::find_weakened(bench, change, [&base, &candidate], &claim.allowed, record)?;
    }
    Ok(())
}

fn measure_both(bench: &mut Bench, change: &Change) -> Result<(Measured, Measured)> {
    let offer = bench.offer(&change.base)?;
    let survey =
        Survey { side: &change.base, offer: &offer, inherited: &[], purpose: "the suite on the base", is_base: true };
    let base = survey.run(bench)?;
    let offer = bench.offer(&change.candidate)?;
    let survey = Survey {
        side: &change.candidate,
        offer: &offer,
        inherited: &base.suite.commands,
        purpose: "the suite on the candidate",
        is_base: false,
    };
    let candidate = survey.run(bench)?;
    Ok((base, candidate))
}

/// Where the change mends or edits a test file that does not load on the base, the rest of that file still has results
/// to compare with. Returns why each such file did not load whole.
fn load_the_base(
    bench: &mut Bench,
    change: &Change,
    base: &mut Measured,
    candidate: &mut Measured,
) -> Result<BTreeMap<String, String>> {
    let files = base.results.faults.iter().map(|fault| &fault.file);
    let unloadable =
        files.filter(|file| candidate.results.fault_at(file).is_some() && !change.parts.contains_key(*file));
    base.suite.unloadable = unloadable.cloned().collect();
    candidate.suite.unloadable = base.suite.unloadable.clone();

    let trial = Trial::of("the suite on the base, without what does not load", &base.suite, &[]);
    let loaded = bench.cut_what_does_not_load(&base.revision, trial, &BTreeSet::new(), base.results.clone())?;
    base.revision = loaded.revision;
    base.results.tests = loaded.results.tests;
    base.results.is_cut_short = loaded.results.is_cut_short;
    Ok(loaded.troubles)
}

impl Inquiry<'_, '_> {
    fn run_each_part(&mut self) -> Result<()> {
        let selection = self.prove_tests()?;
        self.find_weakened_tests()?;
        self.plant_failures()?;
        self.try_without_support()?;
        if self.record.proven().next().is_some() {
            self.record.diff_coverage =
                coverage::measure(self.bench, self.change, self.suite, &selection, &mut self.record.notes)?;
        }
        Ok(())
    }

    /// A run of the candidate's suite.
    pub fn run(&mut self, revision: &Revision, purpose: &str, only: &[TestId]) -> Result<Results> {
        let trial = Trial { limit: Some(self.patience), ..Trial::of(purpose, self.suite, only) };
        self.bench.run_through(revision, trial, &only.iter().collect())
    }
}
