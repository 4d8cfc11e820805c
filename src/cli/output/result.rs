//! A completed run: what was shown, what changed, and what was not verified.

use anstyle::Style;

use super::next_action::write_next_action;
use super::page::TextPage;
use super::status::headline;
use super::terminal::{BAD, DIM, GOOD, NOTICE, line};
use crate::jobs::run::rules::state::RunState;
use crate::jobs::run::rules::summaries::evidence::RunEvidence;
use crate::jobs::run::rules::summaries::live_run_info::LiveRunInfo;
use crate::jobs::run::rules::summaries::status::RunStatusReport;

const MAX_FILES: usize = 20;

pub fn result(state: &RunState, live_info: &LiveRunInfo) -> String {
    let status = RunStatusReport::new(state, live_info);
    let mut page = TextPage::default();
    let plain = Style::new();
    let Some(evidence) = RunEvidence::of(state) else {
        return super::status::status(state, live_info);
    };
    page.styled(GOOD.bold(), &headline(&status));
    page.text(evidence.outcome);
    page.field("Proof", &evidence.proof_strength.summary);
    let failures = state.analysis.reproduction.iter().flat_map(|seen| &seen.failures);
    for failure in failures.take(MAX_FILES) {
        page.field("Reproduced", &failure.name);
    }
    page.heading("Criteria");
    for row in &evidence.criteria {
        page.row(
            GOOD,
            &format!("  {} {} ", row.id, row.status_label()),
            plain,
            row.criterion,
        );
        page.row(DIM, "     ", DIM, &line(row.evidence, 300));
    }
    page.heading("Checks that the runner executed");
    for receipt in evidence.checks.iter().map(|check| &check.checked.receipt) {
        page.row(
            if receipt.passed() { GOOD } else { BAD },
            &format!("  {} ", receipt.ending()),
            plain,
            &receipt.command,
        );
    }
    if let Some(proof) = evidence.named_proof
        && !proof.logs.is_empty()
    {
        super::proof::findings(&mut page, proof);
    }
    super::proof::independent_tests(&mut page, evidence.independent.independent_tests);
    page.heading(&format!("Changed files ({})", evidence.changed_files.len()));
    for change in evidence.changed_files.iter().take(MAX_FILES) {
        page.row(DIM, &format!("  {} ", change.status), plain, &change.path);
    }
    if evidence.changed_files.len() > MAX_FILES {
        page.styled(DIM, "  The rest are in the evidence.");
    }
    if !evidence.not_verified.is_empty() {
        page.heading("Not verified");
    }
    for gap in &evidence.not_verified {
        page.row(NOTICE, "  - ", plain, gap);
    }
    page.gap();
    for sentence in evidence.course() {
        page.field("On the way", &sentence);
    }
    for record in evidence.approvals {
        page.field("Approval", &format!("{} by {}", record.approval, record.who()));
    }
    if let Some(branch) = &evidence.branch {
        let none = "none, since the change cannot be parted from your uncommitted files";
        page.field("Branch", if live_info.lacks_a_branch { none } else { branch });
    }
    page.field("Cost", &evidence.cost.to_string());
    if evidence.branch.is_some() && !state.merged {
        page.field("Evidence", &format!("{}/evidence.md", live_info.run_dir));
    }
    write_next_action(&mut page, state, &status, live_info);
    page.into()
}
