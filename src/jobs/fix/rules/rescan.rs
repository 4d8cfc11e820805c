//! Judges a candidate's fresh findings against those before it.
//!
//! A fix may rewrite a line that has other findings, which gives those new fingerprints. So they are counted by kind.

use std::collections::{BTreeMap, BTreeSet};

use super::contract::FixContract;
use super::finding::{FixGrade, ScanFinding, independent};
use super::record::{FixRejection, FixRejectionCause};

fn count<'a, K: Ord>(
    findings: impl IntoIterator<Item = &'a ScanFinding>,
    key: impl Fn(&'a ScanFinding) -> K,
) -> BTreeMap<K, usize> {
    let mut counts = BTreeMap::new();
    for finding in findings {
        *counts.entry(key(finding)).or_default() += 1;
    }
    counts
}

/// The findings of `claimed` whose key has not become as much rarer as fixing them would make it.
fn unclosed<'a, K: Ord>(
    before: &'a [ScanFinding],
    after: &'a [ScanFinding],
    claimed: &[&'a ScanFinding],
    key: impl Fn(&'a ScanFinding) -> K,
) -> Vec<&'a ScanFinding> {
    let old = count(before, &key);
    let new = count(after, &key);
    let fixed = count(claimed.iter().copied(), &key);
    let stays = |key: K| new.get(&key).is_some_and(|left| left + fixed[&key] > old[&key]);
    claimed.iter().copied().filter(|finding| stays(key(finding))).collect()
}

/// The findings that the candidate has brought about, and that come with a safe fix within its contract.
pub fn follow_ups<'a>(
    contract: &FixContract,
    before: &'a [ScanFinding],
    after: &'a [ScanFinding],
) -> Vec<&'a ScanFinding> {
    let old = count(before, |finding| finding.kind());
    let new = count(after, |finding| finding.kind());
    let fixed = count(contract.among(before), |finding| finding.kind());
    let places = count(before, |finding| &finding.place);
    let is_a_follow_up = |finding: &&ScanFinding| {
        let count_in = |counts: &BTreeMap<_, usize>| counts.get(&finding.kind()).copied().unwrap_or(0);
        !finding.edits().is_empty()
            && finding.grade == FixGrade::Safe
            && finding.class <= contract.class
            && finding.paths().all(|path| contract.permitted_paths.contains(path))
            && count_in(&new) + count_in(&fixed) > count_in(&old)
            && !places.contains_key(&finding.place)
    };
    independent(after.iter().filter(is_a_follow_up).collect())
}

/// Rejects a candidate that adds a finding, or that leaves one of its contract's findings open.
pub fn judge(contract: &FixContract, before: &[ScanFinding], after: &[ScanFinding]) -> Result<(), FixRejection> {
    let claimed = contract.among(before);
    ensure_none_added(&claimed, before, after)?;
    ensure_all_closed(&claimed, before, after)
}

fn ensure_none_added(
    claimed: &[&ScanFinding],
    before: &[ScanFinding],
    after: &[ScanFinding],
) -> Result<(), FixRejection> {
    let old = count(before, |finding| finding.kind());
    let new = count(after, |finding| finding.kind());
    let places = count(before, |finding| &finding.place);
    let mut added: Vec<_> = after
        .iter()
        .filter(|finding| new.get(&finding.kind()) > old.get(&finding.kind()))
        .collect();
    // A finding in a new place is the likeliest to be the new one, so the message names it.
    added.sort_by_key(|finding| places.contains_key(&finding.place));
    let Some(first) = added.first() else { return Ok(()) };

    let files: BTreeSet<_> = added.iter().filter_map(|finding| finding.target.as_ref()).collect();
    let in_those_files = claimed
        .iter()
        .filter(|finding| finding.paths().any(|path| files.contains(path)));
    let suspects = in_those_files.map(|finding| finding.fingerprint.clone()).collect();
    let reason = format!("it adds a finding, {}: {}", first.title(), first.message);
    Err(FixRejection {
        cause: FixRejectionCause::NewFindings,
        reason,
        suspects,
    })
}

fn ensure_all_closed(
    claimed: &[&ScanFinding],
    before: &[ScanFinding],
    after: &[ScanFinding],
) -> Result<(), FixRejection> {
    let mut open = unclosed(before, after, claimed, |finding| finding.kind());
    open.extend(unclosed(before, after, claimed, |finding| &finding.place));
    let Some(first) = open.first() else { return Ok(()) };

    let reason = format!("a fresh scan still finds {}", first.title());
    let suspects = open.iter().map(|finding| finding.fingerprint.clone()).collect();
    Err(FixRejection {
        cause: FixRejectionCause::NoImprovement,
        reason,
        suspects,
    })
}
