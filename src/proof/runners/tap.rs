//! Any runner that prints the Test Anything Protocol, such as node-tap or Bats. It cannot select tests.

use std::sync::LazyLock;

use anyhow::Result;
use regex_lite::Regex;

use super::adapter::TestRunner;
use super::kind::{TestRunnerHook, TestRunnerKind};
use super::report::TestRunnerReport;
use super::results::{SuiteFault, TestResult, TestResults};
use crate::model::proof_record::TestOutcome;
use crate::proof::syntax::Language;

pub const TAP: TestRunnerKind = TestRunnerKind {
    key: "tap",
    name: "TAP",
    language: None,
    hook: TestRunnerHook::Unwatched,
    abilities: &[],
};

/// A subtest's lines stand this much further in.
const INDENT: usize = 4;
const MAX_DEPTH: usize = 32;
/// Node prints the place of a syntax error this many lines ahead of its message.
const LINES_BEFORE_AN_ERROR: usize = 4;
const LINES_OF_A_CRASH: usize = 24;

/// The groups are the indentation, `not`, the description, and a directive or a comment.
static POINT: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^((?: {4})*)(not )?ok \d+(?: -)?(.*?)(?: # (.*))?$").expect("the pattern is valid"));

/// The adapter for any command that prints TAP.
pub struct TapTestRunner;

/// One `ok` or `not ok` line, with the lines that explain it and the subtest that it sums up.
struct TapPoint {
    depth: usize,
    title: String,
    outcome: TestOutcome,
    detail: String,
    inner: Vec<TapPoint>,
}

/// Whether a command's output has both a plan and a result.
pub fn is_in(log: &str) -> bool {
    log.lines().any(|line| planned_count(line).is_some()) && !parse(log).is_empty()
}

fn planned_count(line: &str) -> Option<usize> {
    line.strip_prefix("1..")?.split_whitespace().next()?.parse().ok()
}

/// The outermost points. If the output was cut short, the last of them are of a subtest that never ended.
fn parse(log: &str) -> Vec<TapPoint> {
    let mut points: Vec<TapPoint> = Vec::new();
    let mut is_in_yaml = false;
    for line in log.lines() {
        let text = line.trim();
        let is_explanation = is_in_yaml || text == "---" || text.starts_with('#') && !text.starts_with("# Subtest");
        is_in_yaml = (is_in_yaml || text == "---" && line.starts_with(' ')) && text != "...";
        if is_explanation {
            if let Some(last) = points.last_mut().filter(|last| last.outcome.is_failure()) {
                last.detail.extend([text, "\n"]);
            }
        } else if let Some(found) = POINT.captures(line) {
            let directive = found
                .get(4)
                .map_or(String::new(), |words| words.as_str().to_lowercase());
            let outcome = if directive.starts_with("skip") || directive.starts_with("todo") {
                TestOutcome::Skipped
            } else if found.get(2).is_some() {
                TestOutcome::Failed
            } else {
                TestOutcome::Passed
            };
            let depth = (found[1].len() / INDENT).min(MAX_DEPTH);
            let first_inner = points
                .iter()
                .rposition(|point| point.depth <= depth)
                .map_or(0, |at| at + 1);
            let inner = points.split_off(first_inner);
            points.push(TapPoint {
                depth,
                title: found[3].trim().replace("\\#", "#"),
                outcome,
                detail: inner.iter().map(|point| point.detail.as_str()).collect(),
                inner,
            });
        }
    }
    points
}

/// A file that does not load prints its error outside the protocol. This is the first such error, with its stack.
fn first_crash(log: &str) -> String {
    let is_an_error =
        |line: &str| !line.starts_with([' ', '#']) && (line.contains("Error:") || line.contains("Error ["));
    let Some(at) = log.lines().position(is_an_error) else {
        return String::new();
    };
    let lines = log.lines().skip(at.saturating_sub(LINES_BEFORE_AN_ERROR));
    lines.take(LINES_OF_A_CRASH).collect::<Vec<_>>().join("\n")
}

/// Adds a point as a test. Within it, only a subtest is a test too, and any other point is an assertion.
fn add(report: &TestRunnerReport, unit: &str, outer: &str, point: TapPoint, results: &mut TestResults) {
    let name = format!("{outer}{}", point.title);
    for inner in point.inner.into_iter().filter(|inner| !inner.inner.is_empty()) {
        add(report, unit, &format!("{name} > "), inner, results);
    }
    let title = if point.title.is_empty() {
        "ok".to_owned()
    } else {
        point.title
    };
    let case = TestResult::new(point.outcome, point.detail, title, vec![unit.to_owned()]);
    results.add(report.id(unit.to_owned(), name), case);
}

impl TestRunner for TapTestRunner {
    fn read(&self, report: &TestRunnerReport, log: &str) -> Result<TestResults> {
        let points = parse(log);
        let planned = log.lines().filter_map(planned_count).fold(0, usize::saturating_add);
        let mut results = TestResults {
            is_cut_short: planned != points.len() || log.lines().any(|line| line.starts_with("Bail out!")),
            ..TestResults::default()
        };
        for point in points {
            let is_a_file = !point.title.contains(' ') && Language::of(&point.title).is_some();
            if !is_a_file {
                add(report, "", "", point, &mut results);
                continue;
            }
            if point.outcome.is_failure() && !point.inner.iter().any(|inner| inner.outcome.is_failure()) {
                let text = format!("{}\n{}", first_crash(log), point.detail);
                results.faults.push(SuiteFault::new(report, &point.title, &text));
            }
            for inner in point.inner {
                add(report, &report.relative(&point.title), "", inner, &mut results);
            }
        }
        Ok(results)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_directive_makes_a_skip_and_a_point_in_an_explanation_is_no_test() {
        let log =
            "not ok 1 - later # TODO\nok 2 - off # skip\nnot ok 3 - a \\# b\n  ---\nok 9 - quoted\n  ...\nok 4\n1..4\n";
        let points = parse(log);
        let seen: Vec<_> = points
            .iter()
            .map(|point| (point.title.as_str(), point.outcome))
            .collect();
        let expected = [
            ("later", TestOutcome::Skipped),
            ("off", TestOutcome::Skipped),
            ("a # b", TestOutcome::Failed),
            ("", TestOutcome::Passed),
        ];
        assert_eq!(seen, expected);
        assert!(points[2].detail.contains("quoted"));
    }
}
