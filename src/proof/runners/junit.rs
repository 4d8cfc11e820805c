//! Any other runner, through a command that writes JUnit XML where `{junit}` says. It cannot select tests.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::adapter::{CoverageTool, TestRunner};
use super::arguments::quote;
use super::kind::{TestRunnerHook, TestRunnerKind};
use super::report::TestRunnerReport;
use super::request::TestRunMode;
use super::results::{TestResult, TestResults};
use crate::model::proof_record::TestOutcome;

const PLACEHOLDER: &str = "{junit}";

pub const JUNIT: TestRunnerKind = TestRunnerKind {
    key: "junit",
    name: "JUnit",
    language: None,
    hook: TestRunnerHook::Unwatched,
    abilities: &[],
};

/// The adapter for any command that writes JUnit XML.
pub struct JunitTestRunner;

/// One `testcase` element of a JUnit report.
pub struct JunitTestCase {
    pub class: String,
    pub name: String,
    pub file: String,
    /// The names of the suites around it, the outermost first.
    pub suites: Vec<String>,
    /// What it printed.
    pub output: String,
    pub outcome: TestOutcome,
    pub detail: String,
}

pub fn is_asked_for(command: &str) -> bool {
    command.contains(PLACEHOLDER)
}

/// Whether a failing test could keep a later step of `command` from running. No hook can tell such a runner to go on.
pub fn has_later_steps(command: &str) -> bool {
    command
        .split_once(PLACEHOLDER)
        .is_some_and(|(_, rest)| rest.trim_end().contains([';', '\n']) || rest.contains("&&"))
}

/// The command that leaves its report in `folder`.
pub fn with_report(command: &str, folder: &Path, mode: TestRunMode) -> String {
    let file = |name: &str| quote(&folder.join(name).to_string_lossy());
    let command = command.replace(PLACEHOLDER, &file("junit.xml"));
    if !matches!(mode, TestRunMode::Measure(_)) {
        return command;
    }
    let places = format!("--reports-dir={} --temp-directory={}", file(""), file("c8"));
    format!("c8 --reporter=lcovonly {places} /bin/sh -c {}", quote(&command))
}

/// The command as a check runs it, where nobody reads its report.
pub fn without_report(command: &str) -> String {
    command.replace(PLACEHOLDER, r#""$(mktemp -d)/junit.xml""#)
}

pub fn parse(xml: &str) -> Result<Vec<JunitTestCase>> {
    let cases = parse_with_nameless(xml)?;
    ensure!(
        cases.iter().all(|case| !case.name.is_empty()),
        "a test case in its JUnit XML has no name"
    );
    Ok(cases)
}

/// Surefire reports a whole class as a case with no name.
pub fn parse_with_nameless(xml: &str) -> Result<Vec<JunitTestCase>> {
    let document = roxmltree::Document::parse(xml).context("its JUnit XML is malformed")?;
    ensure!(
        document.root_element().tag_name().name().starts_with("testsuite"),
        "its XML is not JUnit's"
    );
    let cases = document.descendants().filter(|node| node.has_tag_name("testcase"));
    Ok(cases.map(read_case).collect())
}

fn read_case(case: roxmltree::Node) -> JunitTestCase {
    const MARKS: [(&str, TestOutcome); 3] = [
        ("failure", TestOutcome::Failed),
        ("error", TestOutcome::Broken),
        ("skipped", TestOutcome::Skipped),
    ];
    let suite_name = case.parent_element().and_then(|suite| suite.attribute("name"));
    let around = case.ancestors().filter(|node| node.has_tag_name("testsuite"));
    let mut suites: Vec<_> = around
        .filter_map(|suite| suite.attribute("name"))
        .map(str::to_owned)
        .collect();
    suites.reverse();
    let output = case.children().find(|child| child.has_tag_name("system-out"));
    let mut test = JunitTestCase {
        suites,
        output: output.and_then(|output| output.text()).unwrap_or_default().to_owned(),
        class: case
            .attribute("classname")
            .or(suite_name)
            .unwrap_or_default()
            .to_owned(),
        name: case.attribute("name").unwrap_or_default().to_owned(),
        file: case.attribute("file").unwrap_or_default().to_owned(),
        outcome: TestOutcome::Passed,
        detail: String::new(),
    };
    for (tag, outcome) in MARKS {
        if let Some(mark) = case.children().find(|child| child.has_tag_name(tag)) {
            let message = mark.attribute("message").unwrap_or_default();
            test.outcome = outcome;
            test.detail = format!("{message}\n{}", mark.text().unwrap_or_default());
            break;
        }
    }
    test
}

impl JunitTestCase {
    pub fn full_name(&self) -> String {
        if self.class.is_empty() || self.class == self.name {
            self.name.clone()
        } else {
            format!("{}.{}", self.class, self.name)
        }
    }
}

impl TestRunner for JunitTestRunner {
    /// Some runners make a folder of reports.
    fn read(&self, report: &TestRunnerReport, _: &str) -> Result<TestResults> {
        let folder = report.folder.join("junit.xml");
        let mut names: Vec<_> = match fs::read_dir(&folder) {
            Ok(entries) if !folder.is_symlink() => entries
                .flatten()
                .map(|entry| format!("junit.xml/{}", entry.file_name().display()))
                .collect(),
            _ => vec!["junit.xml".to_owned()],
        };
        names.sort();
        let mut results = TestResults::default();
        for name in names.iter().filter(|name| name.ends_with(".xml")) {
            for case in parse(&report.read(name)?)? {
                let id = report.id(String::new(), case.full_name());
                let homes = vec![report.relative(&case.file)];
                let title = case.name.split('[').next().unwrap_or_default().to_owned();
                results.add(id, TestResult::new(case.outcome, case.detail, title, homes));
            }
        }
        Ok(results)
    }

    fn coverage_tool(&self, _: &str) -> Option<CoverageTool> {
        Some(CoverageTool::separate("c8", "test -x node_modules/.bin/c8"))
    }
}
