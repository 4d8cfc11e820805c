//! A completed run: what was shown, what changed, and what was not verified.

use anstyle::Style;

use super::page::TextPage;
use super::status::{headline, way_on};
use super::terminal::{BAD, DIM, GOOD, NOTICE, line};
use crate::jobs::run::rules::state::RunState;
use crate::jobs::run::rules::summaries::evidence::Evidence;
use crate::jobs::run::rules::summaries::live_run_info::LiveRunInfo;
use crate::jobs::run::rules::summaries::status::Status;

const MAX_FILES: usize = 20;

pub fn result(state: &RunState, around: &LiveRunInfo) -> String {
    let (status, mut page, plain) = (Status::new(state, around), TextPage::default(), Style::new());
    let Some(evidence) = Evidence::of(state) else { return super::status(state, around) };
    page.styled(GOOD.bold(), &headline(&status));
    page.text(evidence.outcome);
    let failures = state.analysis.reproduction.iter().flat_map(|seen| &seen.failures);
    failures.take(MAX_FILES).for_each(|one| page.field("Reproduced", &one.name));
    page.heading("Criteria");
    for row in &evidence.criteria {
        page.row(GOOD, &format!("  {} {} ", row.id, row.standing()), plain, row.criterion);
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
    evidence
        .named_proof
        .iter()
        .filter(|proof| !proof.logs.is_empty())
        .for_each(|proof| super::proof::findings(&mut page, proof));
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
    evidence.not_verified.iter().for_each(|gap| page.row(NOTICE, "  - ", plain, gap));
    page.gap();
    for record in evidence.approvals {
        page.field("Approval", &format!("{} by {}", record.approval, record.who()));
    }
    if let Some(branch) = &evidence.branch {
        let none = "none, since the change cannot be parted from your uncommitted files";
        page.field("Branch", if around.lacks_a_branch { none } else { branch });
    }
    page.field("Cost", &evidence.cost.to_string());
    if evidence.branch.is_some() && !state.merged {
        page.field("Evidence", &format!("{}/evidence.md", around.run_dir));
    }
    way_on(&mut page, state, &status, around);
    page.into()
}
