//! Tests the tree that a merge would make, where that is not the tree that the run was completed on.

use anyhow::Result;

use crate::checks::CheckRunner;
use crate::host::process::cancel::CancelToken;
use crate::jobs::run::rules::state::RunState;
use crate::model::fault::Fault;
use crate::model::ids::Revision;
use crate::model::proof_record::ProofClaim;
use crate::model::reason::ProofReasonCode;
use crate::model::receipt::CheckOrigin;
use crate::proof::change::SourceChange;
use crate::proof::suite_runner::SuiteRunner;
use crate::proof::{flaky_check, pipeline};

/// The reasons of a proof that say that something fails, or could not be seen to pass. The others judge how well the
/// change is proven, which the run has settled.
const BREAKAGES: [ProofReasonCode; 9] = [
    ProofReasonCode::TestFails,
    ProofReasonCode::Unstable,
    ProofReasonCode::Regression,
    ProofReasonCode::ForcedPass,
    ProofReasonCode::NotRun,
    ProofReasonCode::RunnerFailed,
    ProofReasonCode::OutOfReach,
    ProofReasonCode::StepUnverified,
    ProofReasonCode::StaleCopy,
];

/// What breaks in `merged`, each as a message. `before` is what the merge is made to.
pub fn breakages(
    check_runner: &CheckRunner,
    state: &RunState,
    [before, merged]: [&Revision; 2],
    cancel_token: &CancelToken,
    progress: &(dyn Fn(&str) + Sync),
) -> Result<Vec<String>, Fault> {
    let mut suite_runner = SuiteRunner::open(check_runner, merged, cancel_token, progress)?;
    let mut broken = Vec::new();
    let mut failing_suite = None;
    for check in state
        .due_checks()
        .iter()
        .filter(|check| check.origin != CheckOrigin::Cited)
    {
        let mut receipt = if state.is_the_suite(&check.command) {
            suite_runner.check_suite(merged, &check.command, &check.command)?
        } else {
            suite_runner.check(merged, &check.command, &check.command)?
        };
        if receipt.passed() || flaky_check::excuse(&mut suite_runner, [before, merged], &mut receipt)?.is_some() {
            continue;
        }
        // A suite that fails without the merge too is judged test by test below.
        let is_the_suite = matches!(check.origin, CheckOrigin::Suite | CheckOrigin::FailingSuite);
        if is_the_suite
            && !suite_runner
                .check_suite(before, "the suite without the merge", &check.command)?
                .passed()
        {
            failing_suite = Some((check.origin, receipt));
        } else {
            broken.push(receipt.failure());
        }
    }
    let proven = state.round().proof.iter().flat_map(|proof| proof.proven());
    let tests: Vec<_> = proven.map(|test| test.name.clone()).collect();
    if !broken.is_empty() || (tests.is_empty() && failing_suite.is_none()) {
        return Ok(broken);
    }
    let claim = ProofClaim {
        base: before.clone(),
        candidate: merged.clone(),
        tests,
        guards: Vec::new(),
        inherited_guards: Vec::new(),
        needs_a_proven_test: false,
        allowed: [state.changeable_tests(), state.accepted_tests.names.clone()].concat(),
        accepted: Default::default(),
    };
    let change = SourceChange::between(&check_runner.repository, before, merged)?;
    let proof = pipeline::run(&mut suite_runner, &claim, &change)?;
    // Without names, nothing tells an old failure from a new one. Only a suite that the run found failing is excused.
    if let Some((CheckOrigin::Suite, receipt)) = failing_suite
        && proof.record.counts.candidate.failed == 0
    {
        return Ok(vec![format!(
            "{}\nIt fails without the merge too, and names no tests to compare.",
            receipt.failure()
        )]);
    }
    let reasons = proof
        .record
        .reasons
        .iter()
        .filter(|reason| BREAKAGES.contains(&reason.code));
    Ok(reasons
        .map(|reason| format!("{}\n{}", reason.message, reason.detail).trim().to_owned())
        .collect())
}
