//! The whole proof of a change that no run made.

use anyhow::Result;

use super::change::Change;
use super::pipeline::{self, ProofOutcome};
use super::suite_runner::SuiteRunner;
use super::{flaky_check, lifecycle, mutation, static_review};
use crate::checks::CheckRunner;
use crate::git::sandbox_policy;
use crate::host::process::cancel::CancelToken;
use crate::model::fault::Fault;
use crate::model::lifecycle::LifecycleDeclaration;
use crate::model::package::caveat;
use crate::model::proof_record::{ProofClaim, ProofRecord};
use crate::model::reason::ReasonCode;

pub fn run(
    check_runner: &CheckRunner,
    claim: &ProofClaim,
    declared: &[LifecycleDeclaration],
    mutates: bool,
    cancel_token: &CancelToken,
    progress: &(dyn Fn(&str) + Sync),
) -> Result<ProofRecord, Fault> {
    for one in declared {
        let (found, place) =
            (lifecycle::locate(&check_runner.repository, [&claim.base, &claim.candidate], one)?, one.file.as_deref());
        if found.is_none() {
            return Err(Fault::other(format!(
                "--lifecycle: the class {} is not in {}.",
                one.class,
                place.unwrap_or("any Python module")
            )));
        }
    }
    let change = Change::between(&check_runner.repository, &claim.base, &claim.candidate)?;
    let mut suite_runner = SuiteRunner::open(check_runner, &claim.base, cancel_token, progress)?;
    let ProofOutcome { mut record, suite, .. } = pipeline::run(&mut suite_runner, claim, &change)?;
    static_review::strays(&check_runner.repository.package, &change, &mut record);
    let listed = sandbox_policy::listed(&check_runner.repository, &check_runner.settings)?;
    static_review::ignored_modules(&change, &suite_runner.dependencies, &listed, &mut record);
    for command in &check_runner.settings.checks {
        let receipt = suite_runner.check(&claim.candidate, command, command)?;
        if receipt.passed() {
            continue;
        }
        match flaky_check::excuse(&mut suite_runner, [&claim.base, &claim.candidate], &receipt)? {
            Some(excuse) => record.flaky.extend(excuse.flaky),
            None => {
                record.object(ReasonCode::CheckFails, format!("`{command}` fails on the candidate."), &receipt.tail)
            }
        }
    }
    let observed = declared.iter().map(|one| lifecycle::observe(&mut suite_runner, &claim.base, &claim.candidate, one));
    record.add_lifecycle(observed.collect::<Result<_, _>>()?);
    if mutates && record.wants_mutation() {
        record.add_mutation(mutation::run(&mut suite_runner, &change, &suite, &record)?);
    } else if record.wants_mutation() && record.diff_coverage.covered_lines == 0 {
        record
            .notes
            .push("With no mutation check, nothing shows that the proving tests execute the change.".to_owned());
    }
    record.package = check_runner.settings.package.clone();
    record.notes.extend(record.package.as_deref().map(caveat));
    Ok(record)
}
