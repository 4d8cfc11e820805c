//! The evidence on which a person accepts or rejects a criterion.

use anstyle::Style;

use super::page::TextPage;
use super::terminal::{BAD, DIM, GOOD, NOTICE, plain};
use crate::jobs::run::rules::summaries::live_run_info::LiveRunInfo;
use crate::jobs::run::rules::summaries::review_summary::{MilestoneStepForReview, PendingCriterion, ReviewSummary};
use crate::model::ids::{list, some_of};
use crate::model::proof_record::ProvingTest;
use crate::model::receipt::CheckResult;
use crate::model::spelling::{spelled, worded};

/// The evidence that belongs to no one criterion.
pub fn review_summary(summary: &ReviewSummary, live_info: &LiveRunInfo) -> String {
    let mut page = TextPage::default();
    page.heading(&format!(
        "Review of {}",
        list(summary.criteria.iter().map(|pending| &pending.criterion.id))
    ));
    page.field("Work", &live_info.workspace);
    page.field("Token", summary.token.as_deref().unwrap_or_default());
    page.heading("For the whole run");
    for check in &summary.run_checks {
        add_check(&mut page, check);
    }
    for test in summary.run_tests.iter().take(20) {
        add_test(&mut page, test);
    }
    let coverage = summary.diff_coverage.map_or("not measured".to_owned(), |coverage| {
        let hunks = coverage
            .uncovered
            .iter()
            .map(|hunk| format!("{}:{}-{}", hunk.file, hunk.start, hunk.end));
        let gaps: Vec<_> = hunks
            .chain(coverage.unmeasured.iter().map(|file| format!("{file} (not measured)")))
            .collect();
        if gaps.is_empty() {
            "every changed line ran".to_owned()
        } else {
            format!("uncovered: {}", some_of(&gaps))
        }
    });
    page.field("Coverage", &coverage);
    page.into()
}

pub fn pending(pending: &PendingCriterion) -> String {
    let mut page = TextPage::default();
    let criterion = pending.criterion;
    page.heading(&format!("{} {}", criterion.id, criterion.criterion));
    if let Some(earlier) = &pending.earlier_review {
        page.styled(NOTICE, earlier);
    }
    if !criterion.verification_method.is_empty() {
        page.field("Seen by", &criterion.verification_method);
    }
    let claim = pending
        .tester
        .map(|result| format!("{} {}", spelled(&result.result), result.evidence));
    page.field("Tester", claim.as_deref().unwrap_or("NOT_VERIFIED"));
    for check in &pending.checks {
        add_check(&mut page, check);
    }
    for test in &pending.named_tests {
        add_test(&mut page, test);
    }
    if pending.named_tests.is_empty() {
        page.field("Test", "none is named for it");
    }
    for entry in &pending.findings {
        page.field(
            "Finding",
            &format!(
                "{} ({}): {}",
                entry.id,
                spelled(&entry.finding.severity),
                entry.finding.finding
            ),
        );
    }
    for step in &pending.criterion_diffs {
        add_diff(&mut page, step);
    }
    page.into()
}

fn add_check(page: &mut TextPage, CheckResult { receipt, .. }: &CheckResult) {
    page.field(
        "Check",
        &format!("{}: {} ({})", receipt.ending(), receipt.command, receipt.log),
    );
    let causes = receipt.causes();
    let tail: Vec<_> = receipt.tail.lines().collect();
    let lines = if causes.is_empty() {
        tail[tail.len().saturating_sub(5)..].to_vec()
    } else {
        causes.iter().map(String::as_str).collect()
    };
    for line in lines {
        page.row(DIM, &" ".repeat(13), DIM, line);
    }
}

fn add_test(page: &mut TextPage, test: &ProvingTest) {
    page.field("Test", &format!("{}: {}", worded(&test.result), test.name));
}

fn add_diff(
    page: &mut TextPage,
    MilestoneStepForReview {
        step,
        shared_files,
        diff,
        ..
    }: &MilestoneStepForReview,
) {
    page.heading(&format!(
        "Changes by {} ({:.8}..{:.8}): where to look, not proof",
        step.milestone, step.from, step.to
    ));
    if !shared_files.is_empty() {
        page.styled(
            NOTICE,
            &format!("Another milestone also changed {}.", some_of(shared_files)),
        );
    }
    // The diff is redacted whole, since a secret can span lines.
    for line in plain(diff.as_deref().unwrap_or("Unavailable: Git no longer has this step.")).lines() {
        let style = match line.chars().next() {
            Some('+') => GOOD,
            Some('-') => BAD,
            Some(' ') => Style::new(),
            _ => DIM,
        };
        page.verbatim(style, line);
    }
}
