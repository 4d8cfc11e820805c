//! The plan, as a person sees it before approving. Nothing that they approve is cut short.

use anstyle::Style;
use serde_json::Value;

use super::page::Page;
use super::status::way_on;
use crate::cli::terminal::{BAD, BOLD, DIM, GOOD, NOTICE};
use crate::run::contract::{Contract, Proof};
use crate::run::ids::list;
use crate::run::proving;
use crate::run::revision::Difference;
use crate::run::state::State;
use crate::run::status::{Status, Surroundings};

pub fn plan(state: &State, around: &Surroundings) -> String {
    let mut page = Page::default();
    match &state.planning.contract {
        Some(contract) => describe(&mut page, contract, state),
        None => page.text("There is no plan yet."),
    }
    let earlier = if state.planning.last_approved.is_some() { "the approved plan" } else { "the last draft" };
    state.planning.changes().iter().for_each(|changes| differences(&mut page, changes, earlier));
    if let departures @ [_, ..] = &state.planning.departures()[..] {
        differences(&mut page, departures, "your goal file");
    }
    way_on(&mut page, state, &Status::new(state, around), around);
    page.into()
}

fn differences(page: &mut Page, changes: &[Difference], earlier: &str) {
    page.heading(&format!("{} from {earlier}", if changes.is_empty() { "No change" } else { "Changes" }));
    for Difference { key, before, after } in changes {
        for (style, sign, value) in [(BAD, '-', before), (GOOD, '+', after)] {
            let text = match value {
                Value::Null => continue,
                Value::Array(items) if items.is_empty() => "none".to_owned(),
                Value::Array(items) => list(items.iter().filter_map(Value::as_str)),
                Value::Object(item) => {
                    item.get("criterion").unwrap_or(&value["outcome"]).as_str().unwrap_or_default().into()
                }
                _ => value.as_str().map_or(value.to_string(), str::to_owned),
            };
            page.row(style, &format!("  {sign} {key}: "), Style::new(), &text);
        }
    }
}

fn describe(page: &mut Page, contract: &Contract, state: &State) {
    let plain = Style::new();
    let detail = |page: &mut Page, label: &str, text: &str| {
        if !text.is_empty() {
            page.row(DIM, &format!("      {label:8}"), plain, text);
        }
    };
    page.title(&format!("Plan {}", state.plan_token()));
    page.text(&contract.outcome);
    page.heading("Done when");
    for criterion in &contract.acceptance_criteria {
        let reviewer = if criterion.human_review { " (you will review this)" } else { "" };
        page.row(BOLD, &format!("  {:3} ", criterion.id), plain, &format!("{}{reviewer}", criterion.criterion));
        detail(page, "seen by", &criterion.verification_method);
        detail(page, "tests", &list(&criterion.tests));
        detail(page, "guards", &list(&criterion.guards));
    }
    page.heading("Milestones");
    for milestone in &contract.milestones {
        let text = format!("{} ({})", milestone.outcome, list(&milestone.criteria));
        page.row(BOLD, &format!("  {:3} ", milestone.id), plain, &text);
        detail(page, "after", &list(&milestone.depends_on));
        detail(page, "changes", &list(&milestone.affected_paths));
        milestone.validation_plan.iter().for_each(|command| detail(page, "runs", command));
    }
    page.gap();
    contract.constraints.iter().for_each(|text| page.field("Constraint", text));
    contract.scope_exclusions.iter().for_each(|text| page.field("Leaves out", text));
    state.settings.checks.iter().for_each(|command| page.field("Also runs", command));
    state.planning.review.iter().flat_map(|review| &review.concerns).for_each(|text| page.field("Reviewer", text));
    let proof = match contract.proof {
        Proof::Change => "change: behaviour changes, and tests should show it",
        Proof::Preserve => "preserve: behaviour stays as it is",
        Proof::None => "none: no test can show this work",
    };
    page.field("Proof", proof);
    for declared in proving::declarations(state) {
        let race = if declared.promises_atomicity { " and raced" } else { "" };
        page.field("Lifecycle", &format!("{} will be killed{race} as {}", declared.class, declared.family));
    }
    proving::unstated(state)
        .iter()
        .for_each(|gap| page.styled(NOTICE, &format!("{gap} Say that in feedback, with its constructor.")));
    for dropped in state.planning.dropped() {
        page.styled(NOTICE, &format!("No longer as it was approved: {dropped}"));
    }
    if state.baseline.as_ref().is_some_and(|suite| !suite.passed()) {
        page.styled(NOTICE, "The suite fails already. Its old failures will not hold the work back.");
    }
    if !contract.may_change_tests.is_empty() {
        page.styled(NOTICE, &format!("May weaken or remove these tests: {}", list(&contract.may_change_tests)));
    }
}
