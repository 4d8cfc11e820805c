//! Judges a candidate's fresh findings against those before it.
//!
//! A fix may rewrite a line that has other findings, which gives those new fingerprints. So they are counted by kind.

use std::collections::{BTreeMap, BTreeSet};

use super::contract::FixContract;
use super::finding::{ScanFinding, independent};
use super::record::{FixRejection, RejectionCause};

fn count<'a, K: Ord>(
    findings: impl IntoIterator<Item = &'a ScanFinding>,
    key: impl Fn(&'a ScanFinding) -> K,
) -> BTreeMap<K, usize> {
    let mut counts = BTreeMap::new();
    findings.into_iter().for_each(|finding| *counts.entry(key(finding)).or_default() += 1);
    counts
}

/// Those of `claimed` that there are as many of as if they had not been fixed.
fn unclosed<'a, K: Ord>(
    [before, after]: [&'a [ScanFinding]; 2],
    claimed: &[&'a ScanFinding],
    key: impl Fn(&'a ScanFinding) -> K,
) -> Vec<&'a ScanFinding> {
    let (old, new, fixed) = (count(before, &key), count(after, &key), count(claimed.iter().copied(), &key));
    let stays = |key: K| new.get(&key).is_some_and(|left| left + fixed[&key] > old[&key]);
    claimed.iter().copied().filter(|finding| stays(key(finding))).collect()
}

/// The findings that the candidate has brought about, and that come with a fix within its contract.
pub fn sequels<'a>(
    contract: &FixContract,
    before: &'a [ScanFinding],
    after: &'a [ScanFinding],
) -> Vec<&'a ScanFinding> {
    let [old, new] = [before, after].map(|findings| count(findings, |finding| finding.kind()));
    let (fixed, places) =
        (count(contract.among(before), |finding| finding.kind()), count(before, |finding| &finding.place));
    let is_a_sequel = |finding: &&ScanFinding| {
        let of = |counts: &BTreeMap<_, usize>| counts.get(&finding.kind()).copied().unwrap_or(0);
        !finding.edits().is_empty()
            && finding.class <= contract.class
            && finding.paths().all(|path| contract.permitted_paths.contains(path))
            && of(&new) + of(&fixed) > of(&old)
            && !places.contains_key(&finding.place)
    };
    independent(after.iter().filter(is_a_sequel).collect())
}

pub fn judge(contract: &FixContract, before: &[ScanFinding], after: &[ScanFinding]) -> Result<(), FixRejection> {
    let claimed = contract.among(before);
    let fingerprints =
        |findings: Vec<&ScanFinding>| findings.iter().map(|finding| finding.fingerprint.clone()).collect();

    let (old, new) = (count(before, |finding| finding.kind()), count(after, |finding| finding.kind()));
    let places = count(before, |finding| &finding.place);
    let mut added: Vec<_> =
        after.iter().filter(|finding| new.get(&finding.kind()) > old.get(&finding.kind())).collect();
    added.sort_by_key(|finding| places.contains_key(&finding.place));
    if let Some(first) = added.first() {
        let files: BTreeSet<_> = added.iter().filter_map(|finding| finding.target.as_ref()).collect();
        let near = claimed.into_iter().filter(|finding| finding.paths().any(|path| files.contains(path))).collect();
        let rejection =
            RejectionCause::NewFindings.because(format!("it adds a finding, {}: {}", first.title(), first.message));
        return Err(FixRejection { suspects: fingerprints(near), ..rejection });
    }
    let mut open = unclosed([before, after], &claimed, |finding| finding.kind());
    open.extend(unclosed([before, after], &claimed, |finding| &finding.place));
    match open.first().map(|first| format!("a fresh scan still finds {}", first.title())) {
        Some(reason) => {
            Err(FixRejection { suspects: fingerprints(open), ..RejectionCause::NoImprovement.because(reason) })
        }
        None => Ok(()),
    }
}
