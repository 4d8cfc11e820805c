//! Draws up the contract for the next attempt.

use std::collections::BTreeSet;

use super::class::{PROTECTED, RiskClass};
use super::contract::{FixContract, FixerKind};
use super::finding::{MISSING_TEST, ScanFinding};
use super::state::FixState;
use crate::model::scope::split;
use crate::proof::layout::{FileRole, role_of};
use crate::proof::syntax::Language;

/// What a candidate goes through, in this order. The first to fail rejects it.
const ACCEPTANCE: [&str; 12] = [
    "paths",
    "classes",
    "budgets",
    "gaming",
    "payload",
    "raw-tree",
    "rescan",
    "verifier",
    "old-tests",
    "execution",
    "proof",
    "challenge",
];

/// The contract under which `fixer` is to close `findings`, of which there must be at least one.
pub fn build_contract(state: &FixState, fixer: FixerKind, findings: &[&ScanFinding]) -> FixContract {
    let policy = &state.policy;
    let first = findings[0];
    let test_for = if first.assertion == MISSING_TEST {
        first.target.clone()
    } else {
        None
    };
    let permitted_paths = match &test_for {
        Some(target) => places_for_a_test(target),
        None if fixer.is_a_model() => first.target.iter().cloned().collect(),
        None => findings.iter().flat_map(|finding| finding.paths()).cloned().collect(),
    };
    let may_add_a_test = |target: &&String| {
        fixer.is_a_model()
            && test_for.is_none()
            && Language::of(target).is_some()
            && role_of(target) == FileRole::Product
    };
    let permitted_tests = first
        .target
        .as_ref()
        .filter(may_add_a_test)
        .map(|target| places_for_a_test(target));
    let mut postcondition =
        "A fresh scan lacks these findings and has no new one. Every test that passed still does.".to_owned();
    if test_for.is_some() {
        postcondition += " A new test passes, and fails on a mutant of its target.";
    }
    let least_class = if fixer.is_a_model() {
        RiskClass::R2
    } else {
        RiskClass::R1
    };
    FixContract {
        attempt: state.attempts.len() + 1,
        fixer,
        class: findings
            .iter()
            .map(|finding| finding.class)
            .fold(least_class, RiskClass::max),
        findings: findings.iter().map(|finding| finding.summary.clone()).collect(),
        baseline: state.inventory.clone(),
        inputs: state.start.inputs.clone(),
        postcondition,
        permitted_paths,
        permits_manifests: policy.allows_r3 && fixer.is_a_model(),
        protected_names: PROTECTED.to_owned(),
        test_for,
        permitted_tests: permitted_tests.unwrap_or_default(),
        commands: policy.commands.clone(),
        allowances: policy.allowances.clone(),
        engine: if fixer == FixerKind::Agent {
            policy.route.clone()
        } else {
            None
        },
        limits: policy.limits,
        spent: state.spent,
        acceptance: ACCEPTANCE.map(str::to_owned).into(),
    }
}

/// Where each language's runners look for the tests of `target`.
fn places_for_a_test(target: &str) -> BTreeSet<String> {
    let (folder, name) = split(target);
    let (stem, ending) = name.rsplit_once('.').unwrap_or((name, ""));
    let stem = if stem == "__init__" && !folder.is_empty() {
        split(folder).1
    } else {
        stem
    };
    let own_folder = &target[..target.len() - name.len()];
    // The top of the target's project is what stands before its `src`, or else the whole repository.
    let top = own_folder
        .match_indices("src/")
        .map(|(at, _)| &own_folder[..at])
        .find(|top| top.is_empty() || top.ends_with('/'));
    let top = top.unwrap_or_default();
    let folders = [own_folder.to_owned(), format!("{top}tests/"), format!("{top}test/")];
    let java_folder = [own_folder.replacen("src/main/", "src/test/", 1)];
    let (folders, names) = match Language::of(target) {
        Some(Language::Go) => (
            &folders[..1],
            [format!("{stem}_test.go"), format!("{stem}_more_test.go")],
        ),
        Some(Language::Java) => (
            &java_folder[..],
            ["Test", "MoreTest"].map(|mark| format!("{stem}{mark}.java")),
        ),
        Some(Language::Rust) => (&folders[1..2], [format!("{stem}.rs"), format!("{stem}_test.rs")]),
        Some(Language::JavaScript) => (
            &folders[..],
            ["test", "spec"].map(|mark| format!("{stem}.{mark}.{ending}")),
        ),
        _ => (&folders[..], [format!("test_{stem}.py"), format!("{stem}_test.py")]),
    };
    let mut places = BTreeSet::new();
    for folder in folders {
        for name in &names {
            places.insert(format!("{folder}{name}"));
        }
    }
    places
}
