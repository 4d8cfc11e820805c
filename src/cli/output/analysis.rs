//! A run that built nothing: what its agent said, and what the runner checked of that.

use anstyle::Style;

use super::next_action::write_next_action;
use super::page::TextPage;
use super::status::headline;
use super::terminal::{BAD, DIM, GOOD, NOTICE, line};
use crate::jobs::run::rules::state::RunState;
use crate::jobs::run::rules::summaries::analysis_report::{AnalysisConclusion, AnalysisEvidence};
use crate::jobs::run::rules::summaries::live_run_info::LiveRunInfo;
use crate::jobs::run::rules::summaries::status::RunStatusReport;
use crate::model::ids::some_of;
use crate::model::spelling::spelled;

pub fn outcome(outcome: &AnalysisEvidence, state: &RunState, live_info: &LiveRunInfo) -> String {
    let status = RunStatusReport::new(state, live_info);
    let mut page = TextPage::default();
    let plain = Style::new();
    let style = match outcome.conclusion {
        AnalysisConclusion::ChangesNeeded => BAD,
        AnalysisConclusion::NotReproduced | AnalysisConclusion::Unverified => NOTICE,
        AnalysisConclusion::NothingBlocks | AnalysisConclusion::Answered | AnalysisConclusion::Designed => GOOD,
    };
    page.styled(style.bold(), &headline(&status));
    if let Some(seen) = outcome.analysis.reproduction {
        page.heading("The runner saw no failure that holds");
        for objection in &seen.objections {
            page.row(NOTICE, "  - ", plain, objection);
        }
        page.heading("The Reproducer said");
    }
    let statement = outcome.analysis.statement;
    page.text(&statement.text);
    if !statement.findings.is_empty() {
        page.heading("Findings");
    }
    for comment in &statement.findings {
        let (style, weight) = if comment.blocking {
            (BAD, "blocks".to_owned())
        } else {
            (NOTICE, spelled(&comment.severity))
        };
        page.styled(
            style,
            &format!(
                "  {} ({weight}{})",
                comment.at,
                if comment.removed { ", removed" } else { "" }
            ),
        );
        page.row(DIM, "    ", DIM, &line(&comment.at.quote, 90));
        page.row(DIM, "    ", plain, &comment.finding);
    }
    if !statement.citations.is_empty() {
        page.heading("Citations, each found by the runner");
    }
    for at in &statement.citations {
        page.row(plain, &format!("  {at} "), DIM, &line(&at.quote, 60));
    }
    if let Some(proof) = &state.round().proof {
        super::proof::verdict(&mut page, "Proof: ", proof);
    }
    super::proof::independent_tests(&mut page, outcome.independent.independent_tests);
    page.heading("Not verified");
    for gap in &outcome.not_verified {
        page.row(NOTICE, "  - ", plain, gap);
    }
    page.gap();
    let reviewed = state
        .completion
        .iter()
        .flat_map(|completion| &completion.changes)
        .map(|change| change.path.clone());
    if state.start.against.is_some() {
        page.field("Reviewed", &some_of(&reviewed.collect::<Vec<_>>()));
    }
    page.field("About", &format!("{:.12}; nothing was changed", outcome.source.commit));
    page.field("Cost", &outcome.cost.to_string());
    write_next_action(&mut page, state, &status, live_info);
    page.into()
}
