//! The plan, as a person sees it before approving. Nothing that they approve is cut short.

use anstyle::Style;

use super::next_action::{write_cause, write_next_action};
use super::page::TextPage;
use super::terminal::{BAD, BOLD, DIM, GOOD, NOTICE};
use crate::jobs::run::rules::state::RunState;
use crate::jobs::run::rules::summaries::live_run_info::LiveRunInfo;
use crate::jobs::run::rules::summaries::plan_summary::{self, PlanComparison, PlanComparisonLine};
use crate::jobs::run::rules::summaries::status::RunStatusReport;
use crate::jobs::run::rules::types::contract::Contract;
use crate::model::ids::list;

pub fn plan(state: &RunState, live_info: &LiveRunInfo) -> String {
    let mut page = TextPage::default();
    match &state.planning.contract {
        Some(contract) => describe(&mut page, contract, state, live_info),
        None => page.text("There is no plan yet."),
    }
    for PlanComparison { title, lines } in plan_summary::comparisons(state) {
        page.heading(&title);
        for PlanComparisonLine { is_new, key, text } in lines {
            let (style, sign) = if is_new { (GOOD, '+') } else { (BAD, '-') };
            page.row(style, &format!("  {sign} {key}: "), Style::new(), &text);
        }
    }
    let status = RunStatusReport::new(state, live_info);
    page.gap();
    write_cause(&mut page, &status);
    write_next_action(&mut page, state, &status, live_info);
    page.into()
}

fn describe(page: &mut TextPage, contract: &Contract, state: &RunState, live_info: &LiveRunInfo) {
    let plain = Style::new();
    let detail = |page: &mut TextPage, label: &str, text: &str| {
        if !text.is_empty() {
            page.row(DIM, &format!("      {label:8}"), plain, text);
        }
    };
    page.title(&format!("Plan {}", state.plan_token()));
    page.text(&contract.outcome);
    page.heading("Done when");
    for criterion in &contract.acceptance_criteria {
        let reviewer = if criterion.human_review {
            " (you will review this)"
        } else {
            ""
        };
        page.row(
            BOLD,
            &format!("  {:3} ", criterion.id),
            plain,
            &format!("{}{reviewer}", criterion.criterion),
        );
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
        for command in &milestone.validation_plan {
            detail(page, "runs", command);
        }
    }
    page.gap();
    for note in &plan_summary::notes(state, contract, live_info) {
        page.field(note.label, &note.text);
    }
    for warning in &plan_summary::warnings(state, contract) {
        page.styled(NOTICE, warning);
    }
}
