//! The ledger of findings. Each has a stable id, and only its author closes it.

use serde::{Deserialize, Serialize};

use super::ids::{AttemptId, CriterionId, FindingId, digest};
use super::report::Finding;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Author {
    Tester,
    CompletionReviewer,
    Runner,
}

/// Everything that one author finds wrong, having looked at `criteria`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Listing {
    pub author: Author,
    /// For the runner, the Tester's attempt whose checks it replayed.
    pub attempt: AttemptId,
    pub criteria: Vec<CriterionId>,
    /// False for a repaired report, which looked at nothing and so closes nothing.
    pub fresh: bool,
    pub findings: Vec<Finding>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Entry {
    pub id: FindingId,
    pub source: Author,
    #[serde(flatten)]
    pub finding: Finding,
    pub status: Standing,
    /// The criteria that were being judged when it was raised.
    pub criteria: Vec<CriterionId>,
    pub raised_by: AttemptId,
    pub resolved_by: Option<AttemptId>,
    pub repeats: u32,
    /// False if its author has reported since, without being in a position to close it.
    pub rechecked: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Standing {
    Open,
    Resolved,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Ledger(Vec<Entry>);

impl Ledger {
    pub fn record(&mut self, listing: &Listing) {
        let ids: Vec<_> = listing.findings.iter().map(|finding| id_of(listing.author, finding)).collect();
        for entry in self.0.iter_mut().filter(|entry| entry.source == listing.author && entry.is_open()) {
            entry.rechecked = listing.fresh && entry.is_covered_by(&listing.criteria);
            if entry.rechecked && !ids.contains(&entry.id) {
                (entry.status, entry.resolved_by) = (Standing::Resolved, Some(listing.attempt.clone()));
            }
        }
        for (id, finding) in ids.into_iter().zip(&listing.findings) {
            match self.0.iter_mut().find(|entry| entry.id == id) {
                Some(entry) => {
                    // Lowering a finding to non-blocking closes it in effect, so it takes the same standing to do.
                    let stays_blocking = entry.is_open() && entry.finding.blocking && !entry.rechecked;
                    entry.finding = Finding { blocking: finding.blocking || stays_blocking, ..finding.clone() };
                    (entry.status, entry.resolved_by, entry.rechecked) = (Standing::Open, None, !stays_blocking);
                    entry.repeats += 1;
                }
                None => self.0.push(Entry {
                    id,
                    source: listing.author,
                    finding: finding.clone(),
                    status: Standing::Open,
                    criteria: listing.criteria.clone(),
                    raised_by: listing.attempt.clone(),
                    resolved_by: None,
                    repeats: 0,
                    rechecked: true,
                }),
            }
        }
    }

    /// Forgets criteria that a new contract no longer has, or no review could ever cover them.
    pub fn rescope(&mut self, criteria: &[CriterionId]) {
        self.0.iter_mut().for_each(|entry| entry.criteria.retain(|id| criteria.contains(id)));
    }

    pub fn all(&self) -> &[Entry] {
        &self.0
    }

    pub fn open(&self) -> impl Iterator<Item = &Entry> {
        self.0.iter().filter(|entry| entry.is_open())
    }

    /// The findings that stand in the way of `criteria`: those that a review of them is able to close.
    pub fn blocking<'a>(&'a self, criteria: &'a [CriterionId]) -> impl Iterator<Item = &'a Entry> {
        self.open().filter(|entry| entry.finding.blocking && entry.is_covered_by(criteria))
    }
}

impl Entry {
    fn is_open(&self) -> bool {
        self.status == Standing::Open
    }

    fn is_covered_by(&self, criteria: &[CriterionId]) -> bool {
        self.criteria.iter().all(|id| criteria.contains(id))
    }
}

fn id_of(author: Author, finding: &Finding) -> FindingId {
    let words: Vec<_> = finding.finding.split_whitespace().map(str::to_lowercase).collect();
    FindingId(format!("F-{}", digest(&(author, words), 8)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::run::report::Severity;

    fn listing(author: Author, criteria: &[&str], findings: &[&str]) -> Listing {
        let finding = |text: &&str| Finding {
            severity: Severity::High,
            finding: text.to_string(),
            evidence: String::new(),
            blocking: true,
        };
        Listing {
            author,
            attempt: "001/tester-01".into(),
            criteria: criteria.iter().map(|id| (*id).into()).collect(),
            fresh: true,
            findings: findings.iter().map(finding).collect(),
        }
    }

    fn ledger() -> Ledger {
        let mut ledger = Ledger::default();
        ledger.record(&listing(Author::Tester, &["C1"], &["It leaks"]));
        ledger
    }

    #[test]
    fn another_author_other_criteria_or_a_repair_close_nothing() {
        let mut ledger = ledger();
        ledger.record(&listing(Author::CompletionReviewer, &["C1"], &[]));
        ledger.record(&listing(Author::Tester, &["C2"], &[]));
        let mut softened = Listing { fresh: false, ..listing(Author::Tester, &["C1"], &["It leaks"]) };
        softened.findings[0].blocking = false;
        ledger.record(&softened);
        assert_eq!(ledger.blocking(&["C1".into()]).count(), 1);
    }

    #[test]
    fn a_finding_that_returns_keeps_its_id_and_counts_the_repeat() {
        let mut ledger = ledger();
        ledger.record(&listing(Author::Tester, &["C1", "C2"], &[]));
        assert_eq!(ledger.open().count(), 0);
        ledger.record(&listing(Author::Tester, &["C1"], &["it  leaks"]));
        assert_eq!(ledger.all().len(), 1);
        assert_eq!(ledger.open().next().unwrap().repeats, 1);
    }
}
