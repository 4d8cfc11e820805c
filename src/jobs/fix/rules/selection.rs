//! Which findings a person's filters leave in, and how that lasts through fixes that rewrite their lines.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::finding::{ScanFinding, ScanFindingSummary};
use crate::model::ids::CommitId;
use crate::model::scope::{fits, is_within};

/// The filters of a scan or a fix. A finding has to pass each one that is given.
#[derive(Clone, Default, PartialEq, Serialize)]
pub struct FindingFilter {
    /// Patterns for an assertion, with or without its scanner's name.
    pub rules: Vec<String>,
    /// Files and folders, from the top of the project.
    pub paths: Vec<String>,
    /// The fingerprints in the baseline file.
    pub known: BTreeSet<String>,
    /// The commit whose own findings are known too.
    pub since: Option<CommitId>,
}

impl FindingFilter {
    pub fn is_empty(&self) -> bool {
        *self == FindingFilter::default()
    }

    /// Marks the findings that it leaves out. `older` has the fingerprints of those of the commit `since`.
    pub fn apply(&self, findings: &mut [ScanFinding], older: &BTreeSet<String>) {
        for finding in findings {
            let is_known = self.known.contains(&finding.fingerprint) || older.contains(&finding.fingerprint);
            finding.is_passed_over = is_known || !self.has_rule(&finding.assertion) || !self.has_path(finding);
        }
    }

    fn has_rule(&self, assertion: &str) -> bool {
        let assertion = assertion.to_lowercase();
        let rule = assertion.split_once('/').map_or(assertion.as_str(), |(_, rule)| rule);
        let fits_it = |pattern: &String| {
            let pattern = pattern.to_lowercase();
            // Ruff's `F` and `F4` stand for all the rules whose numbers go on from there.
            let starts = |name: &str| {
                name.strip_prefix(&pattern)
                    .is_some_and(|rest| rest.bytes().all(|byte| byte.is_ascii_digit()))
            };
            [assertion.as_str(), rule]
                .iter()
                .any(|name| fits(&pattern, name) || starts(name))
        };
        self.rules.is_empty() || self.rules.iter().any(fits_it)
    }

    fn has_path(&self, finding: &ScanFindingSummary) -> bool {
        let holds_it = |path: &String| finding.target.as_ref().is_some_and(|target| is_within(target, path));
        self.paths.is_empty() || self.paths.iter().any(holds_it)
    }
}

/// Marks the findings of a candidate that has closed `fixed`, as those `before` it were marked. A finding on a rewritten
/// line has a new fingerprint, so each kind keeps as many wanted findings as it had, less those that were fixed.
pub fn carry_over<'a>(
    before: &[ScanFinding],
    fixed: impl Iterator<Item = &'a ScanFindingSummary>,
    after: &mut [ScanFinding],
) {
    if !before.iter().any(|finding| finding.is_passed_over) {
        return;
    }
    let fixed: BTreeSet<_> = fixed.map(|finding| &finding.id).collect();
    let mut room = BTreeMap::<_, usize>::new();
    let mut was_passed_over = BTreeMap::new();
    for finding in before.iter().filter(|finding| !fixed.contains(&finding.id)) {
        was_passed_over.insert(&finding.fingerprint, finding.is_passed_over);
        *room.entry(finding.kind()).or_default() += usize::from(!finding.is_passed_over);
    }
    let mut likeliest_first: Vec<_> = (0..after.len()).collect();
    likeliest_first.sort_by_key(|at| match was_passed_over.get(&after[*at].fingerprint) {
        Some(false) => 0,
        None => 1,
        Some(true) => 2,
    });
    let mut wanted = BTreeSet::new();
    for at in likeliest_first {
        let finding = &after[at];
        let is_as_it_was = was_passed_over.get(&finding.fingerprint) == Some(&true);
        if let Some(room @ 1..) = room.get_mut(&finding.kind())
            && !is_as_it_was
        {
            *room -= 1;
            wanted.insert(at);
        }
    }
    for (at, finding) in after.iter_mut().enumerate() {
        finding.is_passed_over = !wanted.contains(&at);
    }
}
