//! The proof of a change, from the suite on both sides to the probes around its proving tests.

mod both_suites;
mod partial_base;
pub mod suite_trial;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use self::both_suites::BothSuites;
use super::change::SourceChange;
use super::context::ProofContext;
use super::loading::LoadedTests;
use super::measure::MeasuredSuite;
use super::naming::{AllowedTestChanges, ChangedTestsOutline};
use super::suite::Suite;
use super::suite_runner::{SuiteRun, SuiteRunner, time_limit_after};
use super::suite_verdict::SuiteVerdict;
use super::{coverage, judge, layout, stale_copy, static_review, unnamed_steps};
use crate::model::fault::{Fault, FaultKind};
use crate::model::proof_record::{ChangedLineCoverage, ProofClaim, ProofRecord, SuiteTestCounts};
use crate::model::reason::{ProofReasonCode, ProofVerdict};

pub use super::suite_verdict::NO_RUNNER;

/// What a proof found, and what later steps need from it.
#[derive(Default)]
pub struct ProofOutcome {
    pub record: ProofRecord,
    /// The candidate's suite, with the route by which its proving tests are selected.
    pub suite: Suite,
    /// Why a run should stop for a person, if what holds the proof back is nothing that a Builder could mend.
    pub stop: Option<Fault>,
}

/// Proves `claim` for `change`, short of its mutants and its lifecycle probes.
pub fn run(suite_runner: &mut SuiteRunner, claim: &ProofClaim, change: &SourceChange) -> Result<ProofOutcome, Fault> {
    let mut proof = ProofOutcome::default();
    if change.parts.is_empty() && claim.base.submodules == claim.candidate.submodules {
        proof
            .record
            .add_reason(ProofReasonCode::NoChange, "The candidate is the same as the base.", "");
        return Ok(proof);
    }
    suite_runner.check_runner.begin_source(&claim.candidate);
    if let Some(Fault {
        kind: FaultKind::InstalledCopy { path } | FaultKind::ForeignImport { path },
        ..
    }) = suite_runner.foreign_import(&claim.candidate)?
    {
        let message = format!("The tests would import {path}, and not the code under proof.");
        proof.record.add_reason(ProofReasonCode::StaleCopy, message, "");
    } else {
        prove(suite_runner, claim, change, &mut proof)?;
    }
    static_review::audit(claim, change, &mut proof.record)?;
    proof.record.logs = std::mem::take(&mut suite_runner.logs);
    if proof.record.verdict() == ProofVerdict::Fail {
        proof.stop = None;
    }
    Ok(proof)
}

fn prove(
    suite_runner: &mut SuiteRunner,
    claim: &ProofClaim,
    change: &SourceChange,
    proof: &mut ProofOutcome,
) -> Result<(), Fault> {
    let BothSuites {
        mut base,
        mut candidate,
        touched,
    } = both_suites::measure(suite_runner, claim, change)?;
    let record = &mut proof.record;
    record.commands = candidate.suite.commands.iter().map(|command| command.text()).collect();
    record.notes.append(&mut candidate.notes);
    record.notes.extend(suite_runner.notes_on_detection(&change.candidate)?);
    let changed: Vec<_> = change.paths(layout::FileRole::Product).collect();
    let runs = [&base.results, &candidate.results];
    if let Some(why) = stale_copy::find(suite_runner, &change.candidate, &changed, runs)? {
        proof.stop = candidate.results.cannot_run(&why);
        record.add_reason(ProofReasonCode::StaleCopy, why, "");
        return Ok(());
    }
    let load_errors = load_the_base(suite_runner, change, &mut base, &mut candidate)?;
    let comparison = judge::compare(suite_runner, &mut base, &mut candidate)?;
    record.counts = SuiteTestCounts {
        base: base.results.count(),
        candidate: candidate.results.count(),
    };
    record.counts.base.passed = record.counts.base.passed.saturating_sub(base.not_run);
    record.counts.base.not_run = base.not_run;

    let [old, new] = ChangedTestsOutline::of(change);
    let allowed_changes = AllowedTestChanges {
        allowed: &claim.allowed,
        runs: [&base.results, &candidate.results],
        outlines: [&old, &new],
    };
    let mut verdict = SuiteVerdict {
        change,
        base: &base,
        candidate: &candidate,
        comparison: &comparison,
        allowed_changes: &allowed_changes,
        record,
        stop: None,
        out_of_reach: BTreeSet::new(),
    };
    let has_run = verdict.report(suite_runner)?;
    let SuiteVerdict { stop, out_of_reach, .. } = verdict;
    proof.stop = stop;
    proof.suite = candidate.suite.clone();
    if has_run {
        let mut proof_context = ProofContext {
            suite_runner,
            claim,
            change,
            old_suite: &base.suite,
            suite: &mut proof.suite,
            base: &LoadedTests {
                revision: base.revision.clone(),
                results: base.results.clone(),
                load_errors,
            },
            candidate: &candidate.results,
            // The judge may have given tests other names.
            touched: touched.as_ref().filter(|_| candidate.suite.varying_names.is_empty()),
            is_base_whole: base.not_run == 0,
            comparison: &comparison,
            old: &old,
            new: &new,
            allowed_changes: &allowed_changes,
            out_of_reach,
            keeps_examples: base.results.tests.values().any(|case| case.title.is_empty()) && change.keeps_examples(),
            time_limit: time_limit_after(candidate.took),
            record,
        };
        run_each_part(&mut proof_context)?;
    }
    if record.verdict() != ProofVerdict::Fail {
        unnamed_steps::find_weakened(suite_runner, change, [&base, &candidate], &claim.allowed, record)?;
    }
    Ok(())
}

/// Where the change mends or edits a test file that does not load on the base, the rest of that file still has results
/// to compare with. Returns why each such file did not load whole.
fn load_the_base(
    suite_runner: &mut SuiteRunner,
    change: &SourceChange,
    base: &mut MeasuredSuite,
    candidate: &mut MeasuredSuite,
) -> Result<BTreeMap<String, String>, Fault> {
    let files = base.results.faults.iter().map(|fault| &fault.file);
    let unloadable =
        files.filter(|file| candidate.results.fault_at(file).is_some() && !change.parts.contains_key(*file));
    base.suite.unloadable = unloadable.cloned().collect();
    candidate.suite.unloadable = base.suite.unloadable.clone();

    let suite_run = SuiteRun::of("the suite on the base, without what does not load", &base.suite, &[]);
    let loaded =
        suite_runner.cut_what_does_not_load(&base.revision, suite_run, &BTreeSet::new(), base.results.clone())?;
    base.revision = loaded.revision;
    base.results.tests = loaded.results.tests;
    base.results.is_cut_short = loaded.results.is_cut_short;
    base.results.unfinished = loaded.results.unfinished;
    Ok(loaded.load_errors)
}

/// The parts of a proof that follow the comparison of the two suites.
fn run_each_part(context: &mut ProofContext) -> Result<(), Fault> {
    let selection = context.prove_tests()?;
    let doubt_the_tests = |context: &mut ProofContext| {
        context.find_weakened_tests()?;
        context.plant_failures()?;
        context.try_without_support()
    };
    let measure_coverage = |context: &mut ProofContext| {
        if context.record.proven().next().is_none() {
            return Ok(ChangedLineCoverage::default());
        }
        let notes = &mut context.record.notes;
        coverage::measure(context.suite_runner, context.change, context.suite, &selection, notes)
    };
    let probe = |context: &mut ProofContext| {
        if context.record.verdict() == ProofVerdict::Pass {
            context.probe()?;
        }
        Ok(std::mem::take(&mut context.record.behaviour_changes))
    };
    let (((), coverage), behaviour_changes) =
        context.together(|context| context.together(doubt_the_tests, measure_coverage), probe)?;
    context.record.diff_coverage = coverage;
    context.record.behaviour_changes = behaviour_changes;
    Ok(())
}
