//! A scan's table, an attempt's verdict, and what a fix loop leaves.

use std::collections::BTreeMap;
use std::path::Path;

use anstyle::Style;

use super::page::TextPage;
use super::terminal::{BAD, BOLD, DIM, GOOD, NOTICE, line, styled};
use crate::jobs::fix::rules::contract::FixerKind;
use crate::jobs::fix::rules::finding::ScanFinding;
use crate::jobs::fix::rules::machine::FixStopReason;
use crate::jobs::fix::rules::record::{FixAttempt, FixRejectionCause};
use crate::jobs::fix::work::result::{AcceptedFixes, FixReport};
use crate::model::ids::some_of;
use crate::model::proof_record::BehaviourChange;

/// Past this many, the findings that remain are counted.
const MAX_SHOWN: usize = 30;

/// `passed_over` counts the findings that the filters have left out.
pub fn table(findings: &[ScanFinding], passed_over: usize, scanners: &[String]) -> String {
    let mut note = String::new();
    if passed_over > 0 {
        note += &format!(" The filters leave out {passed_over}.");
    }
    if scanners.is_empty() {
        note += " No scanner was run: name one with --sarif-command.";
    }
    if findings.is_empty() {
        return styled(GOOD, "No findings.") + &note;
    }
    let rows: Vec<_> = findings
        .iter()
        .map(|finding| [line(&finding.location(), 200), line(&finding.assertion, 60)])
        .collect();
    let width_of = |column: usize| {
        rows.iter()
            .map(|row| row[column].chars().count())
            .fold(9, usize::max)
            .min(48)
    };
    let first = width_of(0);
    let second = width_of(1);
    let mut page = TextPage::default();
    page.verbatim(
        DIM,
        &format!("Class  {:first$}  {:second$}  Message", "Where", "Assertion"),
    );
    for (finding, [place, assertion]) in findings.iter().zip(rows) {
        page.verbatim(
            Style::new(),
            &format!(
                "{:5}  {place:first$}  {assertion:second$}  {}",
                finding.class, finding.message
            ),
        );
    }
    let fixable = findings.iter().filter(|finding| finding.fix.is_some()).count();
    page.heading(&format!(
        "{} finding(s), of which {fixable} come with a fix.{note}",
        findings.len()
    ));
    page.command("Next", "autocode fix, with the same options");
    page.into()
}

pub fn verdict(attempt: &FixAttempt) -> String {
    let what = match (&attempt.contract.findings[..], attempt.contract.fixer) {
        ([only], FixerKind::Agent) => format!("the agent's fix for {}", only.title()),
        ([only], _) => format!("the fix for {}", only.title()),
        (several, _) if attempt.record.left_out.is_empty() => format!("{} fixes together", several.len()),
        (several, _) if attempt.carried().next().is_none() => format!("each of {} fixes, first", several.len()),
        (several, _) => format!("{} of {} fixes together", attempt.carried().count(), several.len()),
    };
    let outcome = if attempt.accepted().is_some() {
        styled(GOOD, "Accepted")
    } else if attempt.record.cause == Some(FixRejectionCause::Untested) {
        styled(NOTICE, "Only suggested")
    } else {
        styled(BAD, "Rejected")
    };
    format!("{outcome} {}", line(&format!("{what}: {}", attempt.record.reason), 240))
}

pub fn result(report: &FixReport, project: &Path) -> String {
    let mut page = TextPage::default();
    add_unresolved(&mut page, report);
    page.gap();
    page.styled(
        if report.stop_reason.is_a_verdict() { BOLD } else { BAD },
        &report.stop_detail,
    );
    let can_continue = !report.stop_reason.is_a_verdict() && report.stop_reason != FixStopReason::Cancelled;
    if can_continue && report.result.is_some() {
        page.text("What was accepted is kept. To continue, give the same command again.");
    }
    add_suggested(&mut page, report);
    add_accepted(&mut page, report, project);
    page.into()
}

/// Findings that remain for the same reason share a row.
fn add_unresolved(page: &mut TextPage, report: &FixReport) {
    if !report.unresolved.is_empty() {
        page.heading(&format!("{} finding(s) remain", report.unresolved.len()));
    }
    let mut alike = BTreeMap::<_, Vec<_>>::new();
    for left in &report.unresolved {
        alike
            .entry((left.finding.class, &left.finding.assertion, &left.reason))
            .or_default()
            .push(&left.finding);
    }
    for ((class, _, reason), findings) in alike.iter().take(MAX_SHOWN) {
        let others = if findings.len() > 1 {
            format!(", and {} more", findings.len() - 1)
        } else {
            String::new()
        };
        page.row(
            DIM,
            &format!("{class:4}"),
            Style::new(),
            &(findings[0].title() + &others),
        );
        page.row(DIM, "    ", DIM, &line(reason, 300));
    }
    if let more @ 1.. = alike.values().skip(MAX_SHOWN).map(Vec::len).sum::<usize>() {
        page.styled(DIM, &format!("And {more} more, which report.json lists."));
    }
}

fn add_suggested(page: &mut TextPage, report: &FixReport) {
    let mut counts = BTreeMap::<_, usize>::new();
    for patch in report.unresolved.iter().filter_map(|left| left.suggestion.as_ref()) {
        *counts.entry(patch).or_default() += 1;
    }
    for (patch, count) in counts.iter().take(MAX_SHOWN) {
        page.field(
            "Suggested",
            &format!("{count} fix(es) for you to judge, in {}", patch.display()),
        );
    }
}

fn add_accepted(page: &mut TextPage, report: &FixReport, project: &Path) {
    let accepted: Vec<_> = report
        .attempts
        .iter()
        .filter(|attempt| attempt.accepted().is_some())
        .collect();
    let (Some(tree), Some(patch), Some(modes), [_, ..]) =
        (&report.result, &report.patch, &report.modes_script, &accepted[..])
    else {
        return;
    };
    let spent = report.spent;
    page.field(
        "Accepted",
        &format!(
            "{} of {} attempt(s): {} line(s) in {} file(s)",
            accepted.len(),
            spent.attempts,
            spent.lines,
            spent.files
        ),
    );
    if let Some(AcceptedFixes { tested, untested }) = &report.fixes {
        if !tested.is_empty() {
            page.field(
                "Tested",
                &format!("{} fix(es) change code that a passing test executes", tested.len()),
            );
        }
        if !untested.is_empty() {
            let told = format!(
                "{} fix(es) are in, though no passing test executes their code",
                untested.len()
            );
            page.row(DIM, "Untested   ", NOTICE, &told);
        }
    }
    if let Some(seen) = accepted
        .last()
        .and_then(|last| last.record.verification.as_ref())
        .filter(|seen| seen.failed_before > 0)
    {
        let told = format!(
            "{} failed in the verifier with or without the fixes. First, {}",
            seen.failed_before, seen.first_failures[0]
        );
        page.row(DIM, "Uncounted  ", NOTICE, &told);
    }
    if !report.source_unchanged {
        page.row(
            DIM,
            "Changed    ",
            NOTICE,
            "Your checkout has been edited since, so the patch may not fit it.",
        );
    }
    add_agents_evidence(page, &accepted);
    if let Some(error) = &report.branch_error {
        page.row(DIM, "No branch  ", NOTICE, &line(error, 300));
    }
    if let Some(branch) = &report.branch {
        page.field("Branch", branch.name.as_deref().unwrap_or("none"));
        if !branch.left_off.is_empty() {
            let told = format!(
                "It lacks the fixes of {}, where you have uncommitted work.",
                some_of(&Vec::from_iter(branch.left_off.clone()))
            );
            page.row(DIM, "Left off   ", NOTICE, &line(&told, 300));
        }
        if branch.public_commit.is_some() {
            page.row(
                DIM,
                "Unchecked  ",
                NOTICE,
                "The tests ran with your uncommitted work, which is not on the branch.",
            );
        }
        page.field("Report", &patch.with_file_name("report.json").to_string_lossy());
        page.command("Next", &format!("autocode merge --run-dir {}", branch.id));
        if branch.name.is_some() {
            page.command("Or", &format!("autocode pr --run-dir {}", branch.id));
        }
        return;
    }
    page.field("Result", &tree.to_string_lossy());
    let word = |path: &Path| {
        shlex::try_quote(&path.to_string_lossy())
            .unwrap_or_default()
            .into_owned()
    };
    let is_elsewhere = std::env::current_dir().is_ok_and(|here| here != project);
    let mut steps = Vec::new();
    if is_elsewhere {
        steps.push(format!("cd {}", word(project)));
    }
    steps.push(format!("git apply {}", word(patch)));
    if !report.modes.is_empty() {
        steps.push(format!("sh {}", word(modes)));
    }
    page.command("Next", &steps.join(" && "));
}

/// The tests that prove agents' repairs, and what else those repairs were seen to change.
fn add_agents_evidence(page: &mut TextPage, accepted: &[&FixAttempt]) {
    for seen in accepted
        .iter()
        .filter_map(|attempt| attempt.record.verification.as_ref())
    {
        if !seen.proven.is_empty() {
            page.field("Proven by", &line(&some_of(&seen.proven), 300));
        }
        for BehaviourChange { call, base, candidate } in &seen.behaviour_changes {
            page.row(
                DIM,
                "Changes    ",
                NOTICE,
                &line(&format!("{call} gave {base}, and now {candidate}"), 300),
            );
        }
    }
}
