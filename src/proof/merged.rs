//! Tests the tree that a merge would make, where that is not the tree that the run was completed on.

use anyhow::Result;

use super::bench::Bench;
use super::change::Change;
use super::{flaky_check, verify};
use crate::farm::Farm;
use crate::host::leash::Leash;
use crate::run::ids::Revision;
use crate::run::reason::Code;
use crate::run::receipt::Origin;
use crate::run::state::State;
use crate::run::verification::Claim;

/// The reasons of a proof that say that something fails, or could not be seen to pass. The others judge how well the
/// change is proven, which the run has settled.
const BREAKAGES: [Code; 9] = [
    Code::TestFails,
    Code::Unstable,
    Code::Regression,
    Code::ForcedPass,
    Code::NotRun,
    Code::RunnerFailed,
    Code::OutOfReach,
    Code::StepUnverified,
    Code::StaleCopy,
];

/// What breaks in `merged`, each as a message. `before` is what the merge is made to. The error may be a `Pause`.
pub fn breakages(
    farm: &Farm,
    state: &State,
    [before, merged]: [&Revision; 2],
    leash: &Leash,
    progress: &(dyn Fn(&str) + Sync),
) -> Result<Vec<String>> {
    let mut bench = Bench::open(farm, merged, leash, progress)?;
    let (mut broken, mut failing_suite) = (Vec::new(), None);
    for check in state.due_checks().iter().filter(|check| check.origin != Origin::Cited) {
        let receipt = bench.check(merged, &check.command, &check.command)?;
        if receipt.passed() || flaky_check::excuse(&mut bench, [before, merged], &receipt)?.is_some() {
            continue;
        }
        // A suite that fails without the merge too is judged test by test below.
        let is_the_suite = matches!(check.origin, Origin::Suite | Origin::FailingSuite);
        if is_the_suite && !bench.check(before, &check.command, "the suite without the merge")?.passed() {
            failing_suite = Some((check.origin, receipt));
        } else {
            broken.push(receipt.failure());
        }
    }
    let proven = state.execution.round.proof.iter().flat_map(|proof| proof.proven());
    let tests: Vec<_> = proven.map(|test| test.name.clone()).collect();
    if !broken.is_empty() || tests.is_empty() && failing_suite.is_none() {
        return Ok(broken);
    }
    let allowed = state.contract().map(|contract| contract.may_change_tests.clone()).unwrap_or_default();
    let (base, candidate) = (before.clone(), merged.clone());
    let claim = Claim { base, candidate, tests, guards: Vec::new(), needs_a_proven_test: false, allowed };
    let proof = verify::run(&mut bench, &claim, &Change::between(&farm.repository, before, merged)?)?;
    // Without names, nothing tells an old failure from a new one. Only a suite that the run found failing is excused.
    if let Some((Origin::Suite, receipt)) = failing_suite.filter(|_| proof.record.counts.candidate.failed == 0) {
        return Ok(vec![format!(
            "{}\nIt fails without the merge too, and names no tests to compare.",
            receipt.failure()
        )]);
    }
    let reasons = proof.record.reasons.iter().filter(|reason| BREAKAGES.contains(&reason.code));
    Ok(reasons.map(|reason| format!("{}\n{}", reason.message, reason.detail).trim().to_owned()).collect())
}
