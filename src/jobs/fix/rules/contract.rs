//! The terms of one attempt. They are journalled before it starts, and everything that it leaves names their hash.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::class::RiskClass;
use super::finding::{ScanFinding, ScanFindingSummary};
use super::policy::FixBudgetAmounts;
use crate::model::ids::digest;
use crate::model::settings::Route;

/// Who makes the candidate.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FixerKind {
    BuiltIn,
    Scanner,
    Agent,
    /// A saved proposal, which no engine is asked for.
    Proposal,
}

/// What one attempt must achieve, what it may change, and what it is checked with.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FixContract {
    pub attempt: usize,
    pub fixer: FixerKind,
    pub class: RiskClass,
    pub findings: Vec<ScanFindingSummary>,
    /// The inventory that it starts from.
    pub baseline: String,
    /// A digest of the scanners, profile and commands, which stay as they are for the whole loop.
    pub inputs: String,
    pub postcondition: String,
    pub permitted_paths: BTreeSet<String>,
    /// Whether manifests and lock files are permitted too.
    pub permits_manifests: bool,
    pub protected_names: String,
    /// The file that a new test must catch a mutant of. The permitted paths are then all new.
    pub test_for: Option<String>,
    /// Where a repair may add the test that shows it was needed.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub permitted_tests: BTreeSet<String>,
    pub commands: Vec<String>,
    /// All that a launch has beyond its sandbox. With none, only a set-up and an engine's own model have any network.
    pub allowances: Vec<String>,
    pub engine: Option<Route>,
    pub limits: FixBudgetAmounts,
    /// What earlier attempts have used of the limits.
    pub spent: FixBudgetAmounts,
    pub acceptance: Vec<String>,
}

impl FixerKind {
    /// Whether a model may have written its candidates.
    pub fn is_a_model(self) -> bool {
        self >= FixerKind::Agent
    }
}

impl FixContract {
    /// This contract's own findings, picked out of `findings`.
    pub fn among<'a>(&self, findings: &'a [ScanFinding]) -> Vec<&'a ScanFinding> {
        let ids: BTreeSet<_> = self.findings.iter().map(|finding| &finding.id).collect();
        findings.iter().filter(|finding| ids.contains(&finding.id)).collect()
    }

    /// Whether `path` may be written only as a new file of tests.
    pub fn is_for_a_new_test(&self, path: &str) -> bool {
        self.permitted_tests.contains(path) || self.test_for.is_some() && self.permitted_paths.contains(path)
    }

    pub fn hash(&self) -> String {
        digest(self, 32)
    }
}
