//! The ledger of findings. Each has a stable id, and only its author or a person closes it.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::contract::{Contract, Milestone};
use super::report::Finding;
use crate::model::ids::{AttemptId, CriterionId, FindingId, MilestoneId, digest};

/// Who raised a finding.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "Author")]
pub enum FindingAuthor {
    Tester,
    CompletionReviewer,
    Runner,
}

/// Everything that one author finds wrong, having looked at `criteria`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FindingList {
    pub author: FindingAuthor,
    /// For the runner, the attempt whose work or whose report it has checked.
    pub attempt: AttemptId,
    pub criteria: Vec<CriterionId>,
    /// False for a repaired report, which looked at nothing and so closes nothing.
    pub fresh: bool,
    pub findings: Vec<Finding>,
}

/// One finding in the ledger, with its author and its history.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[schemars(rename = "LedgerEntry")]
pub struct FindingLedgerEntry {
    pub id: FindingId,
    pub source: FindingAuthor,
    #[serde(flatten)]
    pub finding: Finding,
    pub status: FindingStatus,
    /// The criteria that were being judged when it was raised.
    pub criteria: Vec<CriterionId>,
    pub raised_by: AttemptId,
    /// The latest iteration that was given it to fix.
    pub fix_task: Option<u32>,
    pub resolved_by: Option<AttemptId>,
    pub repeats: u32,
    /// False if its author has reported since, without being in a position to close it.
    pub rechecked: bool,
    pub split_from: Option<FindingId>,
    pub scope_history: Vec<FindingMove>,
}

/// A finding follows its criteria to the milestones that a revised plan gives them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Move")]
pub struct FindingMove {
    pub finding: FindingId,
    pub revision: u32,
    /// The first part keeps the finding's id.
    pub parts: BTreeMap<MilestoneId, Vec<CriterionId>>,
}

/// Whether a finding still stands.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "FindingStanding")]
pub enum FindingStatus {
    Open,
    Resolved,
    /// By a person.
    Closed,
}

/// Every finding of a run, open or not.
#[derive(Clone, Debug, Default, PartialEq, Serialize, JsonSchema)]
#[schemars(rename = "Ledger")]
pub struct FindingLedger(Vec<FindingLedgerEntry>);

impl FindingLedger {
    /// Takes in one author's list. It resolves what the author no longer finds, and adds or repeats the rest.
    pub fn record(&mut self, listing: &FindingList) {
        let ids: Vec<_> = listing
            .findings
            .iter()
            .map(|finding| id_of(listing.author, finding))
            .collect();
        for entry in self
            .0
            .iter_mut()
            .filter(|entry| entry.source == listing.author && entry.is_open())
        {
            entry.rechecked = listing.fresh && entry.is_covered_by(&listing.criteria);
            if entry.rechecked && !ids.contains(entry.origin()) {
                entry.status = FindingStatus::Resolved;
                entry.resolved_by = Some(listing.attempt.clone());
            }
        }
        let mut seen = BTreeSet::new();
        for (id, finding) in ids.iter().zip(&listing.findings) {
            let is_new = seen.insert(id);
            let mut parts: Vec<_> = self.0.iter_mut().filter(|entry| entry.origin() == id).collect();
            // Of a finding that was split, a report speaks of the parts that it has looked at.
            parts.sort_by_key(|part| (!part.is_covered_by(&listing.criteria), !part.is_open()));
            let meant = parts
                .iter()
                .filter(|part| part.is_open() && part.is_covered_by(&listing.criteria))
                .count();
            if parts.is_empty() {
                self.0
                    .push(FindingLedgerEntry::new(id.clone(), finding.clone(), listing));
                continue;
            }
            for entry in parts.into_iter().take(meant.max(1)) {
                entry.repeat(finding, listing, is_new);
            }
        }
    }

    pub fn assign(&mut self, ids: &[FindingId], iteration: u32) {
        for entry in &mut self.0 {
            if ids.contains(&entry.id) {
                entry.fix_task = Some(iteration);
            }
        }
    }

    pub fn id_for_the_runner(finding: &Finding) -> FindingId {
        id_of(FindingAuthor::Runner, finding)
    }

    /// The runner has seen that this finding of its own no longer holds.
    pub fn resolve(&mut self, finding: &Finding) {
        let id = FindingLedger::id_for_the_runner(finding);
        for entry in &mut self.0 {
            if entry.id == id && entry.is_open() {
                entry.status = FindingStatus::Resolved;
                entry.rechecked = true;
            }
        }
    }

    /// Closes a finding, together with every part that it was split into.
    pub fn close(&mut self, id: &FindingId) {
        for entry in &mut self.0 {
            if entry.is_open() && (entry.id == *id || entry.origin() == id) {
                entry.status = FindingStatus::Closed;
            }
        }
    }

    /// Where the open findings go under a new plan. One that cites a criterion which is gone stays as it is.
    pub fn moves(
        &self,
        old: &Contract,
        new: &Contract,
        revision: u32,
        accepted: &BTreeSet<MilestoneId>,
    ) -> Vec<FindingMove> {
        let owned = |plan: &Contract, milestone: &MilestoneId, id: &CriterionId| {
            plan.milestone(milestone)
                .is_some_and(|milestone| milestone.criteria.contains(id))
        };
        let has_moved = |id: &CriterionId| {
            let mut all = old
                .milestones
                .iter()
                .chain(&new.milestones)
                .map(|milestone| &milestone.id);
            all.any(|milestone| owned(old, milestone, id) != owned(new, milestone, id))
        };
        // A criterion goes to the milestone that it was moved to, else to one that is reviewed anyway, else to the one
        // that holds the fewest others up.
        let owner = |id: &CriterionId| {
            let dependants = |owner: &Milestone| {
                new.milestones
                    .iter()
                    .filter(|other| other.depends_on.contains(&owner.id))
                    .count()
            };
            let owners = new
                .milestones
                .iter()
                .filter(|milestone| milestone.criteria.contains(id));
            owners.min_by_key(|owner| {
                (
                    owned(old, &owner.id, id),
                    accepted.contains(&owner.id),
                    dependants(owner),
                )
            })
        };
        let moved = |entry: &FindingLedgerEntry| {
            let mut parts = BTreeMap::<_, Vec<_>>::new();
            for id in &entry.criteria {
                parts.entry(owner(id)?.id.clone()).or_default().push(id.clone());
            }
            Some(FindingMove {
                finding: entry.id.clone(),
                revision,
                parts,
            })
        };
        self.open()
            .filter(|entry| entry.criteria.iter().any(has_moved))
            .filter_map(moved)
            .collect()
    }

    pub fn rescope(&mut self, moved: &FindingMove) {
        let Some(index) = self.0.iter().position(|entry| entry.id == moved.finding) else {
            return;
        };
        let whole = self.0[index].clone();
        let mut parts = moved.parts.values().cloned();
        self.0[index].criteria = parts.next().unwrap_or_default();
        self.0[index].scope_history.push(moved.clone());
        for criteria in parts {
            let origin = whole.origin();
            let earlier_parts = self.0.iter().filter(|entry| entry.origin() == origin).count();
            self.0.push(FindingLedgerEntry {
                id: FindingId(format!("{origin}-{}", earlier_parts + 1)),
                criteria,
                split_from: Some(origin.clone()),
                scope_history: vec![moved.clone()],
                ..whole.clone()
            });
        }
    }

    /// Every move of a finding. A move that split a finding is listed once.
    pub fn scope_moves(&self) -> Vec<&FindingMove> {
        self.0
            .iter()
            .flat_map(|entry| entry.scope_history.iter().filter(|moved| moved.finding == entry.id))
            .collect()
    }

    /// The blocking findings that no review under this plan could close.
    pub fn unclosable(&self, plan: &Contract) -> Vec<FindingId> {
        let is_stranded = |entry: &&FindingLedgerEntry| entry.criteria.iter().any(|id| plan.criterion(id).is_none());
        self.open()
            .filter(|entry| entry.finding.blocking)
            .filter(is_stranded)
            .map(|entry| entry.id.clone())
            .collect()
    }

    pub fn all(&self) -> &[FindingLedgerEntry] {
        &self.0
    }

    pub fn open(&self) -> impl Iterator<Item = &FindingLedgerEntry> {
        self.0.iter().filter(|entry| entry.is_open())
    }

    /// The findings that stand in the way of `criteria`: those that a review of them is able to close.
    pub fn blocking<'a>(&'a self, criteria: &'a [CriterionId]) -> impl Iterator<Item = &'a FindingLedgerEntry> {
        self.open()
            .filter(|entry| entry.finding.blocking && entry.is_covered_by(criteria))
    }
}

impl FindingLedgerEntry {
    fn new(id: FindingId, finding: Finding, listing: &FindingList) -> FindingLedgerEntry {
        FindingLedgerEntry {
            id,
            source: listing.author,
            finding,
            status: FindingStatus::Open,
            criteria: listing.criteria.clone(),
            raised_by: listing.attempt.clone(),
            fix_task: None,
            resolved_by: None,
            repeats: 0,
            rechecked: true,
            split_from: None,
            scope_history: Vec::new(),
        }
    }

    /// The id of the finding as it was first raised, before any split.
    fn origin(&self) -> &FindingId {
        self.split_from.as_ref().unwrap_or(&self.id)
    }

    fn repeat(&mut self, finding: &Finding, listing: &FindingList, counts: bool) {
        if counts && listing.fresh {
            self.repeats += 1;
        }
        // Lowering a finding to non-blocking closes it in effect, so only a report that could close it may do so.
        let stays_blocking = self.is_open() && self.finding.blocking && !(self.rechecked && counts);
        if self.status == FindingStatus::Closed {
            return;
        }
        // A remark that another milestone's review finds to be blocking is that milestone's to mend.
        let is_raised = finding.blocking && !self.finding.blocking && !self.is_covered_by(&listing.criteria);
        if !self.is_open() || is_raised {
            self.criteria = listing.criteria.clone();
        }
        self.rechecked |= !stays_blocking;
        self.finding = Finding {
            blocking: finding.blocking || stays_blocking,
            ..finding.clone()
        };
        self.status = FindingStatus::Open;
        self.resolved_by = None;
    }

    pub fn is_open(&self) -> bool {
        self.status == FindingStatus::Open
    }

    fn is_covered_by(&self, criteria: &[CriterionId]) -> bool {
        self.criteria.iter().all(|id| criteria.contains(id))
    }
}

fn id_of(author: FindingAuthor, finding: &Finding) -> FindingId {
    let words: Vec<_> = finding.finding.split_whitespace().map(str::to_lowercase).collect();
    FindingId(format!("F-{}", digest(&(author, words), 8)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::jobs::run::rules::types::report::FindingSeverity;

    fn listing(author: FindingAuthor, criteria: &[&str], findings: &[&str]) -> FindingList {
        let finding = |text: &&str| Finding {
            severity: FindingSeverity::High,
            finding: text.to_string(),
            evidence: String::new(),
            blocking: true,
        };
        FindingList {
            author,
            attempt: "001/tester-01".into(),
            criteria: criteria.iter().map(|id| (*id).into()).collect(),
            fresh: true,
            findings: findings.iter().map(finding).collect(),
        }
    }

    fn ledger() -> FindingLedger {
        let mut ledger = FindingLedger::default();
        ledger.record(&listing(FindingAuthor::Tester, &["C1"], &["It leaks"]));
        ledger
    }

    #[test]
    fn another_author_other_criteria_or_a_repair_close_nothing() {
        let mut ledger = ledger();
        ledger.record(&listing(FindingAuthor::CompletionReviewer, &["C1"], &[]));
        ledger.record(&listing(FindingAuthor::Tester, &["C2"], &[]));
        let mut softened = FindingList {
            fresh: false,
            ..listing(FindingAuthor::Tester, &["C1"], &["It leaks"])
        };
        softened.findings[0].blocking = false;
        ledger.record(&softened);
        assert_eq!(ledger.blocking(&["C1".into()]).count(), 1);
    }

    fn plan(owners: &[&[&str]]) -> Contract {
        let milestone = |(n, criteria)| serde_json::json!({"id": format!("M{n}"), "outcome": "", "criteria": criteria});
        let criteria = owners
            .concat()
            .into_iter()
            .map(|id| serde_json::json!({"id": id, "criterion": ""}));
        let criteria: Vec<_> = criteria.collect();
        let milestones: Vec<_> = (1..).zip(owners).map(milestone).collect();
        let plan = serde_json::json!({"outcome": "", "acceptance_criteria": criteria, "milestones": milestones});
        serde_json::from_value(plan).unwrap()
    }

    #[test]
    fn a_finding_splits_with_its_criteria_and_each_part_closes_by_its_own_review() {
        let mut ledger = FindingLedger::default();
        ledger.record(&listing(FindingAuthor::Tester, &["C1", "C2"], &["It leaks"]));
        let old = plan(&[&["C1", "C2"]]);
        let new = plan(&[&["C1"], &["C2"]]);
        assert_eq!(ledger.moves(&old, &old, 2, &BTreeSet::new()), []);
        for moved in ledger.moves(&old, &new, 2, &BTreeSet::new()) {
            ledger.rescope(&moved);
        }
        assert_eq!(
            (ledger.0[1].split_from.as_ref(), ledger.scope_moves().len()),
            (Some(&ledger.0[0].id), 1)
        );
        ledger.record(&listing(FindingAuthor::Tester, &["C1"], &[]));
        ledger.record(&listing(FindingAuthor::Tester, &["C2"], &["It leaks"]));
        let open: Vec<_> = ledger
            .open()
            .map(|entry| (entry.criteria.clone(), entry.repeats))
            .collect();
        assert_eq!(open, [(vec!["C2".into()], 1)]);
    }

    #[test]
    fn a_finding_on_a_criterion_that_is_gone_stays_whole_until_a_person_closes_it() {
        let mut ledger = FindingLedger::default();
        ledger.record(&listing(FindingAuthor::Tester, &["C1", "C2"], &["It leaks"]));
        let new = plan(&[&["C3"], &["C1"]]);
        assert_eq!(ledger.moves(&plan(&[&["C1", "C2"]]), &new, 2, &BTreeSet::new()), []);
        ledger.record(&listing(FindingAuthor::Tester, &["C1", "C3"], &[]));
        ledger.close(&ledger.unclosable(&new)[0]);
        ledger.record(&listing(FindingAuthor::Tester, &["C1", "C3"], &["It leaks"]));
        assert_eq!(ledger.0[0].status, FindingStatus::Closed);
    }

    #[test]
    fn a_remark_that_a_later_milestones_review_finds_blocking_blocks_that_milestone() {
        let mut ledger = FindingLedger::default();
        let mut remark = listing(FindingAuthor::Tester, &["C1"], &["It leaks"]);
        remark.findings[0].blocking = false;
        ledger.record(&remark);
        ledger.record(&listing(FindingAuthor::Tester, &["C2"], &["It leaks"]));
        assert_eq!(ledger.blocking(&["C2".into()]).count(), 1);
    }

    #[test]
    fn a_finding_that_returns_keeps_its_id_and_counts_the_repeat() {
        let mut ledger = ledger();
        ledger.record(&listing(FindingAuthor::Tester, &["C1", "C2"], &[]));
        assert_eq!(ledger.open().count(), 0);
        ledger.record(&listing(FindingAuthor::Tester, &["C1"], &["it  leaks"]));
        assert_eq!(ledger.all().len(), 1);
        assert_eq!(ledger.open().next().unwrap().repeats, 1);
    }
}
