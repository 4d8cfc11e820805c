//! The whole proof of a change that no run made.

use anyhow::Result;

use super::change::SourceChange;
use super::held_out::HeldOutTests;
use super::pipeline::{self, ProofOutcome};
use super::suite_runner::SuiteRunner;
use super::{checkout, flaky_check, lifecycle, mutation, static_review};
use crate::checks::CheckRunner;
use crate::git::sandbox_policy;
use crate::host::process::cancel::CancelToken;
use crate::model::fault::Fault;
use crate::model::lifecycle::LifecycleDeclaration;
use crate::model::package::caveat;
use crate::model::proof_record::{ProofClaim, ProofRecord};
use crate::model::reason::ProofReasonCode;

/// These follow from the two sides of a change. Any other reason may come from luck or from the machine, so the next
/// proof looks again.
const LASTING_REASONS: [ProofReasonCode; 8] = [
    ProofReasonCode::PassesOnBase,
    ProofReasonCode::NoTests,
    ProofReasonCode::TestChanged,
    ProofReasonCode::SupportDoesTheWork,
    ProofReasonCode::ChangeNotExercised,
    ProofReasonCode::ResultNotChecked,
    ProofReasonCode::WrittenForTests,
    ProofReasonCode::SpecialCased,
];
const REPEATED: &str =
    "Nothing has changed since this result was reached, so no test was run. --fresh runs them again.";

/// Carries the whole proof out, unless the same one has been made under the same conditions.
pub fn run(
    check_runner: &CheckRunner,
    claim: &ProofClaim,
    declared: &[LifecycleDeclaration],
    mutates: bool,
    cancel_token: &CancelToken,
    progress: &(dyn Fn(&str) + Sync),
) -> Result<ProofRecord, Fault> {
    let settings = &check_runner.settings;
    let asked = (
        &claim.tests,
        &claim.guards,
        claim.needs_a_proven_test,
        &claim.allowed,
        format!("{declared:?}"),
        mutates,
    );
    // A check may read the history, as one of commit messages does.
    let checks = (!settings.checks.is_empty()).then_some((&settings.checks, &claim.candidate.commit));
    let work = (
        "proof",
        asked,
        &settings.test_command,
        checks,
        checkout::empty_folders(check_runner)?,
    );
    let slot = check_runner.result_slot(&[&claim.base, &claim.candidate], &work)?;
    if let Some(mut record) = slot.take::<ProofRecord>("proof") {
        record.notes.push(REPEATED.to_owned());
        return Ok(record);
    }
    let record = prove(check_runner, claim, declared, mutates, cancel_token, progress)?;
    let lasts = record
        .reasons
        .iter()
        .all(|reason| LASTING_REASONS.contains(&reason.code));
    // Held-out tests leave no trace.
    if lasts && settings.held_out.is_none() {
        slot.keep(&record);
    } else {
        slot.forget();
    }
    Ok(record)
}

/// Proves the claim, then runs the project's checks, the lifecycle probes and, if `mutates`, the mutants.
fn prove(
    check_runner: &CheckRunner,
    claim: &ProofClaim,
    declared: &[LifecycleDeclaration],
    mutates: bool,
    cancel_token: &CancelToken,
    progress: &(dyn Fn(&str) + Sync),
) -> Result<ProofRecord, Fault> {
    for declaration in declared {
        let file = lifecycle::locate(&check_runner.repository, [&claim.base, &claim.candidate], declaration)?;
        if file.is_none() {
            let place = declaration.file.as_deref().unwrap_or("any Python module");
            return Err(Fault::other(format!(
                "--lifecycle: the class {} is not in {place}.",
                declaration.class
            )));
        }
    }
    let change = SourceChange::between(&check_runner.repository, &claim.base, &claim.candidate)?;
    let mut suite_runner = SuiteRunner::open(check_runner, &claim.base, cancel_token, progress)?;
    let ProofOutcome { mut record, suite, .. } = pipeline::run(&mut suite_runner, claim, &change)?;
    static_review::outside_package(&check_runner.repository.package, &change, &mut record);
    let listed = sandbox_policy::listed(&check_runner.repository, &check_runner.settings)?;
    static_review::ignored_modules(&change, &suite_runner.dependencies, &listed, &mut record);
    run_checks(&mut suite_runner, claim, &mut record)?;
    if let Some(folder) = &check_runner.settings.held_out {
        HeldOutTests::read(folder)?.prove(&mut suite_runner, &change.candidate, &suite, &mut record)?;
    }
    let mut observed = Vec::new();
    for declaration in declared {
        observed.push(lifecycle::observe(
            &mut suite_runner,
            &claim.base,
            &claim.candidate,
            declaration,
        )?);
    }
    record.add_lifecycle(observed);
    if mutates && record.wants_mutation() {
        record.add_mutation(mutation::run(
            &mut suite_runner,
            &change,
            &suite,
            &record,
            &claim.allowed,
        )?);
    } else if record.wants_mutation() && record.diff_coverage.covered_lines == 0 {
        let note = "With no mutation check, nothing shows that the proving tests execute the change.";
        record.notes.push(note.to_owned());
    }
    record.package = check_runner.settings.package.clone();
    if let Some(package) = &record.package {
        record.notes.push(caveat(package));
    }
    Ok(record)
}

/// Runs each command of the `checks` setting on the candidate.
fn run_checks(suite_runner: &mut SuiteRunner, claim: &ProofClaim, record: &mut ProofRecord) -> Result<(), Fault> {
    let check_runner = suite_runner.check_runner;
    for command in &check_runner.settings.checks {
        let mut receipt = suite_runner.check(&claim.candidate, command, command)?;
        if receipt.passed() {
            continue;
        }
        match flaky_check::excuse(suite_runner, [&claim.base, &claim.candidate], &mut receipt)? {
            Some(excuse) => record.flaky.extend(excuse.flaky),
            None => {
                let message = format!("`{command}` fails on the candidate.");
                record.add_reason(ProofReasonCode::CheckFails, message, &receipt.explanation());
            }
        }
    }
    Ok(())
}
