//! The whole proof of a change that no run made.

use anyhow::{Result, ensure};

use super::bench::Bench;
use super::change::Change;
use super::verify::{self, Proof};
use super::{flaky_check, lifecycle, mutation, review};
use crate::farm::Farm;
use crate::host::leash::Leash;
use crate::run::lifecycle::Declaration;
use crate::run::package;
use crate::run::reason::Code;
use crate::run::verification::{Claim, Verification};
use crate::source::confinement;

/// The error may be a `Pause`.
pub fn run(
    farm: &Farm,
    claim: &Claim,
    declared: &[Declaration],
    mutates: bool,
    leash: &Leash,
    progress: &(dyn Fn(&str) + Sync),
) -> Result<Verification> {
    for one in declared {
        let (found, place) =
            (lifecycle::locate(&farm.repository, [&claim.base, &claim.candidate], one)?, one.file.as_deref());
        ensure!(
            found.is_some(),
            "--lifecycle: the class {} is not in {}.",
            one.class,
            place.unwrap_or("any Python module")
        );
    }
    let change = Change::between(&farm.repository, &claim.base, &claim.candidate)?;
    let mut bench = Bench::open(farm, &claim.base, leash, progress)?;
    let Proof { mut record, suite, .. } = verify::run(&mut bench, claim, &change)?;
    review::strays(&farm.repository.package, &change, &mut record);
    let listed = confinement::listed(&farm.repository, &farm.settings)?;
    review::ignored_modules(&change, &bench.dependencies, &listed, &mut record);
    for command in &farm.settings.checks {
        let receipt = bench.check(&claim.candidate, command, command)?;
        if receipt.passed() {
            continue;
        }
        match flaky_check::excuse(&mut bench, [&claim.base, &claim.candidate], &receipt)? {
            Some(excuse) => record.flaky.extend(excuse.flaky),
            None => record.object(Code::CheckFails, format!("`{command}` fails on the candidate."), &receipt.tail),
        }
    }
    let observed = declared.iter().map(|one| lifecycle::observe(&mut bench, &claim.base, &claim.candidate, one));
    record.add_lifecycle(observed.collect::<Result<_>>()?);
    if mutates && record.wants_mutation() {
        record.add_mutation(mutation::run(&mut bench, &change, &suite, &record)?);
    } else if record.wants_mutation() && record.diff_coverage.covered_lines == 0 {
        record
            .notes
            .push("With no mutation check, nothing shows that the proving tests execute the change.".to_owned());
    }
    record.package = farm.settings.package.clone();
    record.notes.extend(record.package.as_deref().map(package::caveat));
    Ok(record)
}
