//! A proof on one screen: the verdict, each test before and after, what the tests miss, and what to do.

use std::path::Path;

use anstyle::Style;

use super::page::TextPage;
use super::terminal::{BAD, DIM, GOOD, NOTICE};
use crate::model::ids::{list, some_of};
use crate::model::independent_tests::{IndependentResult, IndependentTest};
use crate::model::proof_record::{ProofRecord, TestStatus};
use crate::model::reason::ProofVerdict;
use crate::model::spelling::worded;

/// So many items of each list are shown. The JSON has the rest.
const SHOWN: usize = 10;
const DETAIL_LINES: usize = 6;

pub fn verification(record: &ProofRecord, logs: &Path) -> String {
    let mut page = TextPage::default();
    verdict(&mut page, "", record);
    for note in &record.notes {
        page.field("Note", note);
    }
    if !record.logs.is_empty() {
        page.field("Logs", &logs.to_string_lossy());
    }
    let mut advice: Vec<_> = record.reasons.iter().map(|reason| reason.code.advice()).collect();
    advice.dedup();
    let mut flags = Vec::new();
    for flag in record
        .reasons
        .iter()
        .filter(|reason| reason.code.can_be_allowed())
        .flat_map(|reason| &reason.flags)
    {
        if !flags.contains(&flag.as_str()) {
            flags.push(flag.as_str());
        }
    }
    let are_few = (1..=SHOWN / 2).contains(&flags.len());
    if !are_few && record.reasons.iter().any(|reason| reason.code.can_be_allowed()) {
        advice.push("If that is meant, name the test or its file with --allow-test-change.");
    }
    if advice.is_empty()
        && record
            .mutation_check
            .as_ref()
            .is_some_and(|check| !check.survived.is_empty())
    {
        advice.push("Each survivor is a fault that the new tests would miss. Add an assertion if it matters.");
    }
    for advice in &advice {
        page.field("Next", advice);
    }
    if are_few {
        page.command("If meant", &flags.join(" "));
    }
    page.into()
}

/// The verdict with its reasons, and what was seen.
pub(super) fn verdict(page: &mut TextPage, lead: &str, record: &ProofRecord) {
    let style = match record.verdict() {
        ProofVerdict::Pass => GOOD,
        ProofVerdict::Unverified => NOTICE,
        ProofVerdict::Fail => BAD,
    };
    page.gap();
    page.styled(style.bold(), &format!("{lead}{}", record.headline()));
    if let Some(sentence) = &record.strength() {
        page.row(DIM, "  ", Style::new(), sentence);
    }
    if let Some(sentence) = &record.silent.sentence() {
        page.row(NOTICE, "  ", NOTICE, sentence);
    }
    for (index, reason) in record.reasons.iter().take(SHOWN).enumerate() {
        page.row(style, "  - ", Style::new(), &reason.message);
        for line in reason.detail_lines().take(if index < 2 { DETAIL_LINES } else { 0 }) {
            page.row(DIM, "      ", DIM, &format!("{line:.160}"));
        }
    }
    count_the_rest(page, record.reasons.len());
    findings(page, record);
}

/// What was run and seen, whatever the verdict.
pub(super) fn findings(page: &mut TextPage, record: &ProofRecord) {
    if !record.tests.is_empty() {
        page.heading(&format!("{:17}{:15}after", "Tests", "before"));
    }
    for test in record.tests.iter().take(SHOWN) {
        let style = match test.result {
            TestStatus::Proven => GOOD,
            TestStatus::PassesOnBase => DIM,
            TestStatus::NotRun => NOTICE,
            TestStatus::Fails | TestStatus::Unstable => BAD,
        };
        let [before, after] = test.sides();
        let result = worded(&test.result);
        let result = if test.guard && test.result == TestStatus::PassesOnBase {
            "guard holds"
        } else {
            &result
        };
        page.row(
            style,
            &format!("  {result:14} {before:14} {after:14} "),
            Style::new(),
            &test.name,
        );
        if let Some(note) = &test.note {
            page.row(DIM, "    ", DIM, note);
        }
    }
    count_the_rest(page, record.tests.len());
    page.gap();
    for command in &record.commands {
        page.field("Command", command);
    }
    if record.counts != Default::default() {
        page.field(
            "Suite",
            &format!("before: {}; after: {}", record.counts.base, record.counts.candidate),
        );
    }
    let coverage = &record.diff_coverage;
    for (label, names) in record.lists() {
        page.field(label, &some_of(&names));
    }
    if !coverage.tools.is_empty() && coverage.uncovered.is_empty() && coverage.unmeasured.is_empty() {
        page.field(
            "Coverage",
            &format!("every changed line ran ({})", list(&coverage.tools)),
        );
    }
    if let Some(check) = &record.mutation_check {
        page.field("Mutants", &check.to_string());
        for survivor in check.survived.iter().take(SHOWN / 2) {
            page.row(
                NOTICE,
                "  survived ",
                Style::new(),
                &format!("{}:{} {}", survivor.file, survivor.line, survivor.change),
            );
            page.row(DIM, "           ", DIM, &survivor.diff);
        }
        count_the_rest(page, check.survived.len() + SHOWN / 2);
    }
    if let Some(held_out) = &record.held_out {
        page.field("Held out", &held_out.to_string());
    }
    for change in record.behaviour_changes.iter().take(SHOWN / 2) {
        page.field("Changed", &change.to_string());
    }
    count_the_rest(page, record.behaviour_changes.len() + SHOWN / 2);
    for observed in &record.lifecycle {
        page.field("Lifecycle", &observed.to_string());
    }
    for remark in record.audit.iter().take(SHOWN) {
        page.field("Look at", &format!("{remark}: {}", remark.code));
    }
}

pub(super) fn independent_tests(page: &mut TextPage, tests: &[IndependentTest]) {
    if !tests.is_empty() {
        page.heading("Independent tests");
    }
    for test in tests.iter().take(SHOWN) {
        let style = match test.result {
            IndependentResult::Proven | IndependentResult::CatchesMutant => GOOD,
            IndependentResult::BehaviourChange | IndependentResult::Withdrawn => NOTICE,
            IndependentResult::Fails => BAD,
            IndependentResult::Dropped => DIM,
        };
        page.row(
            style,
            &format!("  {:16} ", worded(&test.result)),
            Style::new(),
            &test.to_string(),
        );
    }
    count_the_rest(page, tests.len());
}

fn count_the_rest(page: &mut TextPage, count: usize) {
    if count > SHOWN {
        page.styled(DIM, &format!("  and {} more, which --json lists", count - SHOWN));
    }
}
