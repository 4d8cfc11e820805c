//! The terms of one attempt. They are journalled before it starts, and everything that it leaves names their hash.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::class::{PROTECTED, RiskClass};
use super::finding::{FindingSummary, MISSING_TEST, ScanFinding};
use super::machine::FixLoop;
use super::policy::FixAmounts;
use crate::model::ids::digest;
use crate::model::scope::split;
use crate::model::settings::Route;
use crate::proof::syntax::Language;

/// What a candidate goes through, in this order. The first to fail rejects it.
const ACCEPTANCE: [&str; 8] = ["paths", "classes", "budgets", "gaming", "payload", "raw-tree", "rescan", "verifier"];

/// Who makes the candidate.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Fixer {
    BuiltIn,
    Scanner,
    Agent,
    /// A saved one, which no engine is asked for.
    Proposal,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FixContract {
    pub attempt: usize,
    pub fixer: Fixer,
    pub class: RiskClass,
    pub findings: Vec<FindingSummary>,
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
    pub commands: Vec<String>,
    /// All that a launch has beyond its sandbox. With none, only a set-up and an engine's own model have any network.
    pub allowances: Vec<String>,
    pub engine: Option<Route>,
    pub limits: FixAmounts,
    /// What earlier attempts have used of them.
    pub spent: FixAmounts,
    pub acceptance: Vec<String>,
}

impl Fixer {
    /// Whether a model may have written its candidates.
    pub fn is_a_model(self) -> bool {
        self >= Fixer::Agent
    }
}

impl FixContract {
    pub(super) fn draw_up(state: &FixLoop, fixer: Fixer, findings: &[&ScanFinding]) -> FixContract {
        let (policy, first) = (&state.policy, findings[0]);
        let test_for = first.target.clone().filter(|_| first.assertion == MISSING_TEST);
        let (postcondition, permitted_paths) = match &test_for {
            Some(target) => ("A new test passes, and fails on a mutant of its target.", places_for_a_test(target)),
            None if fixer.is_a_model() => ("", first.target.iter().cloned().collect()),
            None => ("", findings.iter().flat_map(|finding| finding.paths()).cloned().collect()),
        };
        let least = if fixer.is_a_model() { RiskClass::R2 } else { RiskClass::R1 };
        FixContract {
            attempt: state.attempts.len() + 1,
            fixer,
            class: findings.iter().map(|finding| finding.class).fold(least, RiskClass::max),
            findings: findings.iter().map(|finding| finding.summary.clone()).collect(),
            baseline: state.inventory.clone(),
            inputs: state.start.inputs.clone(),
            postcondition: format!(
                "A fresh scan lacks these findings and has no new one. Every test that passed still does. {postcondition}"
            )
            .trim_end()
            .to_owned(),
            permitted_paths,
            permits_manifests: policy.allows_r3 && fixer.is_a_model(),
            protected_names: PROTECTED.to_owned(),
            test_for,
            commands: policy.commands.clone(),
            allowances: policy.allowances.clone(),
            engine: policy.route.clone().filter(|_| fixer == Fixer::Agent),
            limits: policy.limits,
            spent: state.spent,
            acceptance: ACCEPTANCE.map(str::to_owned).into(),
        }
    }

    /// Its own findings, whole.
    pub fn among<'a>(&self, findings: &'a [ScanFinding]) -> Vec<&'a ScanFinding> {
        let ids: BTreeSet<_> = self.findings.iter().map(|finding| &finding.id).collect();
        findings.iter().filter(|finding| ids.contains(&finding.id)).collect()
    }

    pub fn hash(&self) -> String {
        digest(self, 32)
    }
}

/// Where each language's runners look for the tests of `target`.
fn places_for_a_test(target: &str) -> BTreeSet<String> {
    let (folder, name) = split(target);
    let (stem, ending) = name.rsplit_once('.').unwrap_or((name, ""));
    let stem = if stem == "__init__" && !folder.is_empty() { split(folder).1 } else { stem };
    let own = &target[..target.len() - name.len()];
    // The project that it is in: what stands before its `src`, or else the whole repository.
    let top = own.match_indices("src/").map(|(at, _)| &own[..at]).find(|top| top.is_empty() || top.ends_with('/'));
    let top = top.unwrap_or_default();
    let folders = [own.to_owned(), format!("{top}tests/"), format!("{top}test/")];
    let (folders, names) = match Language::of(target) {
        Some(Language::Go) => (&folders[..1], [format!("{stem}_test.go"), format!("{stem}_more_test.go")]),
        Some(Language::Rust) => (&folders[1..2], [format!("{stem}.rs"), format!("{stem}_test.rs")]),
        Some(Language::JavaScript) => (&folders[..], ["test", "spec"].map(|mark| format!("{stem}.{mark}.{ending}"))),
        _ => (&folders[..], [format!("test_{stem}.py"), format!("{stem}_test.py")]),
    };
    folders.iter().flat_map(|folder| names.iter().map(move |name| format!("{folder}{name}"))).collect()
}
