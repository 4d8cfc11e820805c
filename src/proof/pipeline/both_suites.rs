//! Gets the results of the suite on both sides of a change, with as little of the base's as will do.

use super::partial_base;
use crate::model::fault::Fault;
use crate::model::proof_record::ProofClaim;
use crate::proof::change::{ChangeSide, SourceChange};
use crate::proof::measure::{MeasuredSuite, SuiteSurvey};
use crate::proof::runners::junit;
use crate::proof::runners::request::TestRunMode;
use crate::proof::suite::{AvailableSuiteCommands, Suite, SuiteCommand};
use crate::proof::suite_runner::{SuiteRun, SuiteRunner};
use crate::proof::touched_tests::{TouchedTests, edits_the_harness};

/// The suite before and after a change.
pub struct BothSuites {
    pub base: MeasuredSuite,
    pub candidate: MeasuredSuite,
    /// `None` if the change to the tests may bear on any of them.
    pub touched: Option<TouchedTests>,
}

/// The candidate's suite always runs whole, with the base's commands among its own.
pub fn measure(suite_runner: &mut SuiteRunner, claim: &ProofClaim, change: &SourceChange) -> Result<BothSuites, Fault> {
    let old_offer = suite_runner.offer(&change.base)?;
    let on_the_base = base_survey(&change.base, &old_offer);
    let mut whole_base = None;
    if edits_the_harness(change) || on_the_base.is_known(suite_runner)? {
        whole_base = Some(on_the_base.run(suite_runner)?);
    }
    let offer = suite_runner.offer(&change.candidate)?;
    if whole_base.is_none() && offer != old_offer {
        whole_base = Some(on_the_base.run(suite_runner)?);
    }
    if whole_base.is_none() {
        warm_up(suite_runner, &change.base, &offer)?;
    }
    let inherited = whole_base.as_ref().map_or(&[][..], |base| &base.suite.commands);
    let (mut candidate, ()) = suite_runner.together(
        |suite_runner| candidate_survey(&change.candidate, &offer, inherited).run(suite_runner),
        |suite_runner| suite_runner.prepare_for(&change.base.revision),
    )?;
    let touched = TouchedTests::of(change, &candidate.results)?.filter(|_| offer == old_offer);
    if let Some(base) = whole_base {
        return Ok(BothSuites {
            base,
            candidate,
            touched,
        });
    }
    // An old test that the change mends is the best proof that it can have, and only the whole base shows it.
    let failures = on_the_base.earlier_failures(suite_runner, &candidate.suite.commands)?;
    if let Some(tests) = &touched
        && !failures.iter().any(|id| candidate.results.passes(id))
        && let Some(base) = partial_base::measure(suite_runner, claim, change, &candidate, tests)?
    {
        return Ok(BothSuites {
            base,
            candidate,
            touched,
        });
    }
    let base = on_the_base.run(suite_runner)?;
    let known_commands = candidate.suite.commands.len();
    candidate_survey(&change.candidate, &offer, &base.suite.commands).add_inherited(suite_runner, &mut candidate)?;
    let touched = touched.filter(|_| candidate.suite.commands.len() == known_commands);
    Ok(BothSuites {
        base,
        candidate,
        touched,
    })
}

/// Builds the base's tests, unless that has been done. What the candidate builds is thrown away after its proof.
fn warm_up(suite_runner: &mut SuiteRunner, base: &ChangeSide, offer: &AvailableSuiteCommands) -> Result<(), Fault> {
    let check_runner = suite_runner.check_runner;
    let dependencies = &suite_runner.dependencies;
    let has_jest = dependencies
        .entries
        .iter()
        .any(|entry| dependencies.root.join(entry).join(".bin/jest").exists());
    let mut suite = Suite::of(base)?;
    let is_worth_it =
        (suite.compiles || has_jest) && check_runner.settings.farm.is_none() && check_runner.trusts(&base.revision);
    if !is_worth_it {
        return Ok(());
    }
    suite.commands = match offer.named.as_ref().or(offer.make.as_ref()) {
        Some(command) => vec![command.clone()],
        None => offer.detected.clone(),
    };
    // These have no hooks, and would run their tests.
    suite.commands.retain(|command| !junit::is_asked_for(&command.line));
    let mark = check_runner.warm_build_mark(
        &base.revision,
        &Vec::from_iter(suite.commands.iter().map(SuiteCommand::text)),
    )?;
    if mark.is_set() {
        return Ok(());
    }
    let suite_run = SuiteRun {
        mode: TestRunMode::BuildOnly,
        is_base: true,
        ..SuiteRun::of("a build of the base, for later proofs too", &suite, &[])
    };
    suite_runner.run_and_inspect(&base.revision, suite_run, |_| {})?;
    Ok(mark.set()?)
}

pub fn base_survey<'a>(side: &'a ChangeSide, offer: &'a AvailableSuiteCommands) -> SuiteSurvey<'a> {
    SuiteSurvey {
        side,
        offer,
        inherited: &[],
        purpose: "the suite on the base",
        is_base: true,
    }
}

fn candidate_survey<'a>(
    side: &'a ChangeSide,
    offer: &'a AvailableSuiteCommands,
    inherited: &'a [SuiteCommand],
) -> SuiteSurvey<'a> {
    SuiteSurvey {
        side,
        offer,
        inherited,
        purpose: "the suite on the candidate",
        is_base: false,
    }
}
