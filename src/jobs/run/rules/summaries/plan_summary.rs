//! What a person is told beside a plan's criteria and milestones, wherever they approve it.

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

use super::live_run_info::LiveRunInfo;
use super::second_opinion::lack_of_a_second_opinion;
use crate::jobs::run::rules::state::{RunState, proving};
use crate::jobs::run::rules::types::analysis::ReproductionResult;
use crate::jobs::run::rules::types::contract::{Contract, ProofKind};
use crate::jobs::run::rules::types::plan_revision::PlanDifference;
use crate::model::ids::list;
use crate::model::scope;

/// One labelled fact that is shown beside a plan or a proof.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Note")]
pub struct PlanNote {
    pub label: &'static str,
    pub text: String,
}

/// How the draft differs from an earlier plan.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Comparison")]
pub struct PlanComparison {
    pub title: String,
    pub lines: Vec<PlanComparisonLine>,
}

/// The old or the new value of one key in which two plans differ.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "ComparisonLine")]
pub struct PlanComparisonLine {
    pub is_new: bool,
    pub key: String,
    pub text: String,
}

pub fn notes(state: &RunState, contract: &Contract, live_info: &LiveRunInfo) -> Vec<PlanNote> {
    let proof = match contract.proof {
        ProofKind::Change => "change: behaviour changes, and tests should show it",
        ProofKind::Preserve => "preserve: behaviour stays as it is",
        ProofKind::None => "none: no test can show this work",
    };
    let lifecycles = proving::declarations(state).into_iter().map(|declared| {
        let race = if declared.promises_atomicity { " and raced" } else { "" };
        format!("{} will be killed{race} as {}", declared.class, declared.family)
    });
    let failures = state
        .analysis
        .reproduction
        .iter()
        .flat_map(|reproduction| &reproduction.failures);
    let groups = [
        ("Package", state.settings.package.iter().cloned().collect()),
        (
            "Reproduced",
            failures
                .map(|failure| format!("{} fails now, and must pass as it is", failure.name))
                .collect(),
        ),
        (
            "Test file",
            state
                .analysis
                .reproduction
                .iter()
                .flat_map(ReproductionResult::files)
                .collect(),
        ),
        ("Constraint", contract.constraints.clone()),
        ("Leaves out", contract.scope_exclusions.clone()),
        ("Also runs", state.settings.checks.clone()),
        (
            "Reviewer",
            state
                .planning
                .review
                .iter()
                .flat_map(|review| review.concerns.clone())
                .collect(),
        ),
        ("Proof", vec![proof.to_owned()]),
        ("Models", lack_of_a_second_opinion(state).into_iter().collect()),
        ("Lifecycle", lifecycles.collect()),
        ("Cost", live_info.likely_cost.iter().cloned().collect()),
    ];
    groups
        .into_iter()
        .flat_map(|(label, texts)| texts.into_iter().map(move |text| PlanNote { label, text }))
        .collect()
}

pub fn warnings(state: &RunState, contract: &Contract) -> Vec<String> {
    let unstated = proving::unstated(state).map(|gap| format!("{gap} Say that in feedback, with its constructor."));
    let dropped = state
        .planning
        .dropped()
        .into_iter()
        .map(|old| format!("No longer as it was approved: {old}"));
    let mut warnings: Vec<_> = unstated.into_iter().chain(dropped).collect();
    if state.baseline.as_ref().is_some_and(|suite| !suite.passed()) {
        let must_pass = state
            .analysis
            .reproduction
            .as_ref()
            .is_some_and(|reproduction| reproduction.tests().next().is_none());
        let warning = if must_pass {
            "The suite failed before the reproduction too, and names no test. The fix must make all of it pass."
        } else {
            "The suite fails already. Its old failures will not hold the work back."
        };
        warnings.push(warning.to_owned());
    }
    if let Some(gap) = state.suite_trial.as_ref().and_then(|trial| trial.gap.as_ref())
        && contract.proof == ProofKind::Change
    {
        warnings.push(gap.cause.clone());
    }
    let adopted = state.start.adopted.iter().flat_map(|work| &work.changes);
    let is_planned = |path: &&String| {
        let mut milestones = contract.milestones.iter();
        milestones.any(|milestone| scope::allows(&milestone.affected_paths, path))
    };
    let unplanned: Vec<_> = adopted
        .map(|change| &change.path)
        .filter(|path| !is_planned(path))
        .collect();
    if !unplanned.is_empty() {
        warnings.push(format!(
            "The change that this run starts from also touches these, which no milestone names: {}",
            list(unplanned)
        ));
    }
    if !contract.may_change_tests.is_empty() {
        warnings.push(format!(
            "May change or remove these old tests: {}",
            list(&contract.may_change_tests)
        ));
    }
    warnings
}

pub fn comparisons(state: &RunState) -> Vec<PlanComparison> {
    let mut comparisons = Vec::new();
    if let Some(changes) = state.planning.changes() {
        let earlier = if state.planning.last_approved.is_some() {
            "the approved plan"
        } else {
            "the last draft"
        };
        comparisons.push(comparison(&changes, earlier));
    }
    let planner_changes = state.planning.planner_changes();
    if !planner_changes.is_empty() {
        comparisons.push(comparison(&planner_changes, "your goal file"));
    }
    comparisons
}

fn comparison(differences: &[PlanDifference], earlier: &str) -> PlanComparison {
    let mut lines = Vec::new();
    for PlanDifference { key, before, after } in differences {
        for (is_new, value) in [(false, before), (true, after)] {
            if let Some(text) = text_of(value) {
                lines.push(PlanComparisonLine {
                    is_new,
                    key: key.clone(),
                    text,
                });
            }
        }
    }
    let title = format!(
        "{} from {earlier}",
        if lines.is_empty() { "No change" } else { "Changes" }
    );
    PlanComparison { title, lines }
}

/// One side of a difference as a person reads it. A whole criterion or milestone is shown by its one line of text.
fn text_of(value: &Value) -> Option<String> {
    let text = match value {
        Value::Null => return None,
        Value::Array(items) if items.is_empty() => "none".to_owned(),
        Value::Array(items) => list(items.iter().filter_map(Value::as_str)),
        Value::Object(item) => item
            .get("criterion")
            .unwrap_or(&value["outcome"])
            .as_str()
            .unwrap_or_default()
            .into(),
        _ => value.as_str().map_or(value.to_string(), str::to_owned),
    };
    Some(text)
}
