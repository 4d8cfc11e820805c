//! The evidence on which a person accepts or rejects a criterion.

use anstyle::Style;

use super::page::TextPage;
use super::terminal::{BAD, DIM, GOOD, NOTICE, plain};
use crate::jobs::run::rules::summaries::live_run_info::LiveRunInfo;
use crate::jobs::run::rules::summaries::review_summary::{AttributedStep, PendingCriterion, ReviewSummary};
use crate::model::ids::{list, some_of};
use crate::model::proof_record::ProvingTest;
use crate::model::receipt::CheckResult;
use crate::model::spelling::{spelled, worded};

/// What belongs to no one criterion.
pub fn dossier(dossier: &ReviewSummary, around: &LiveRunInfo) -> String {
    let mut page = TextPage::default();
    page.heading(&format!("Review of {}", list(dossier.criteria.iter().map(|pending| &pending.criterion.id))));
    page.field("Work", &around.workspace);
    page.field("Token", dossier.token.as_deref().unwrap_or_default());
    page.heading("For the whole run");
    dossier.run_checks.iter().for_each(|check| self::check(&mut page, check));
    dossier.run_tests.iter().take(20).for_each(|test| self::test(&mut page, test));
    let coverage = dossier.diff_coverage.map_or("not measured".to_owned(), |coverage| {
        let hunks = coverage.uncovered.iter().map(|hunk| format!("{}:{}-{}", hunk.file, hunk.start, hunk.end));
        let gaps: Vec<_> =
            hunks.chain(coverage.unmeasured.iter().map(|file| format!("{file} (not measured)"))).collect();
        if gaps.is_empty() { "every changed line ran".to_owned() } else { format!("uncovered: {}", some_of(&gaps)) }
    });
    page.field("Coverage", &coverage);
    page.into()
}

pub fn pending(pending: &PendingCriterion) -> String {
    let (mut page, criterion) = (TextPage::default(), pending.criterion);
    page.heading(&format!("{} {}", criterion.id, criterion.criterion));
    if !criterion.verification_method.is_empty() {
        page.field("Seen by", &criterion.verification_method);
    }
    let claim = pending.tester.map(|result| format!("{} {}", spelled(&result.result), result.evidence));
    page.field("Tester", claim.as_deref().unwrap_or("NOT_VERIFIED"));
    pending.checks.iter().for_each(|check| self::check(&mut page, check));
    pending.named_tests.iter().for_each(|test| self::test(&mut page, test));
    if pending.named_tests.is_empty() {
        page.field("Test", "none is named for it");
    }
    for entry in &pending.findings {
        page.field(
            "Finding",
            &format!("{} ({}): {}", entry.id, spelled(&entry.finding.severity), entry.finding.finding),
        );
    }
    pending.criterion_diffs.iter().for_each(|step| diff(&mut page, step));
    page.into()
}

fn check(page: &mut TextPage, CheckResult { receipt, .. }: &CheckResult) {
    page.field("Check", &format!("{}: {} ({})", receipt.ending(), receipt.command, receipt.log));
    let lines: Vec<_> = receipt.tail.lines().collect();
    lines[lines.len().saturating_sub(5)..].iter().for_each(|line| page.row(DIM, &" ".repeat(13), DIM, line));
}

fn test(page: &mut TextPage, test: &ProvingTest) {
    page.field("Test", &format!("{}: {}", worded(&test.result), test.name));
}

fn diff(page: &mut TextPage, AttributedStep { step, shared_files, diff, .. }: &AttributedStep) {
    page.heading(&format!(
        "Changes by {} ({:.8}..{:.8}): where to look, not proof",
        step.milestone, step.from, step.to
    ));
    if !shared_files.is_empty() {
        page.styled(NOTICE, &format!("Another milestone also changed {}.", some_of(shared_files)));
    }
    // Whole, since a secret can span lines.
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
