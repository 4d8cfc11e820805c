//! Judges a candidate's fresh findings against those before it.
//!
//! A fix may rewrite a line that has other findings, which gives those new fingerprints. So they are counted by kind.

use std::collections::{BTreeMap, BTreeSet};

use super::finding::ScanFinding;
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

/// The findings of `after` that are of a kind which has become more common.
pub fn added<'a>(before: &[ScanFinding], after: &'a [ScanFinding]) -> Vec<&'a ScanFinding> {
    let old = count(before, |finding| finding.kind());
    let new = count(after, |finding| finding.kind());
    let is_more_common = |finding: &&ScanFinding| new.get(&finding.kind()) > old.get(&finding.kind());
    after.iter().filter(is_more_common).collect()
}

pub fn for_adding(finding: &ScanFinding) -> FixRejection {
    FixRejectionCause::NewFindings.because(format!("it adds a finding, {}: {}", finding.title(), finding.message))
}

pub fn for_leaving(finding: &ScanFinding) -> FixRejection {
    FixRejectionCause::NoImprovement.because(format!("a fresh scan still finds {}", finding.title()))
}

/// Rejects a candidate that adds a finding, or that leaves one of those open which it has `claimed` to close.
pub fn judge(claimed: &[&ScanFinding], before: &[ScanFinding], after: &[ScanFinding]) -> Result<(), FixRejection> {
    ensure_none_added(claimed, before, after)?;
    ensure_all_closed(claimed, before, after)
}

fn ensure_none_added(
    claimed: &[&ScanFinding],
    before: &[ScanFinding],
    after: &[ScanFinding],
) -> Result<(), FixRejection> {
    let places = count(before, |finding| &finding.place);
    let mut added = added(before, after);
    // A finding in a new place is the likeliest to be the new one, so the message names it.
    added.sort_by_key(|finding| places.contains_key(&finding.place));
    let Some(first) = added.first() else { return Ok(()) };

    let files: BTreeSet<_> = added.iter().filter_map(|finding| finding.target.as_ref()).collect();
    let in_those_files = claimed
        .iter()
        .filter(|finding| finding.paths().any(|path| files.contains(path)));
    let suspects = in_those_files.map(|finding| finding.fingerprint.clone()).collect();
    Err(FixRejection {
        suspects,
        ..for_adding(first)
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

    let suspects = open.iter().map(|finding| finding.fingerprint.clone()).collect();
    Err(FixRejection {
        suspects,
        ..for_leaving(first)
    })
}
