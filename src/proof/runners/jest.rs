//! Jest and Vitest, which write the same JSON report. A call's arguments are Node's options, `--`, the runner's script,
//! and its own arguments.

use anstream::adapter::strip_str;
use anyhow::{Context, Result};
use serde::Deserialize;

use super::adapter::{CoverageTool, TestRunner};
use super::arguments::{any_of, escaped, split_at, without};
use super::kind::{TestRunnerAbility, TestRunnerHook, TestRunnerKind};
use super::report::TestRunnerReport;
use super::request::{TestRunMode, TestRunnerRequest};
use super::results::{SuiteFault, TestResult, TestResults};
use crate::model::proof_record::TestOutcome;
use crate::proof::syntax::Language;

pub const JEST: TestRunnerKind = TestRunnerKind {
    key: "jest",
    name: "jest",
    language: Some(Language::JavaScript),
    hook: TestRunnerHook::Node,
    abilities: &[TestRunnerAbility::IsolatesUnits, TestRunnerAbility::SharesAStart],
};

pub const VITEST: TestRunnerKind = TestRunnerKind {
    key: "vitest",
    name: "vitest",
    language: Some(Language::JavaScript),
    hook: TestRunnerHook::Node,
    abilities: &[TestRunnerAbility::IsolatesUnits],
};

/// The adapter for Jest and for Vitest.
pub struct JestTestRunner {
    pub is_vitest: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct JestReport {
    test_results: Vec<JestFileResult>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct JestFileResult {
    name: String,
    status: String,
    #[serde(default)]
    message: String,
    assertion_results: Vec<JestTestResult>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct JestTestResult {
    ancestor_titles: Vec<String>,
    title: String,
    status: String,
    failure_messages: Option<Vec<String>>,
}

impl JestTestRunner {
    fn name_pattern(&self, request: &TestRunnerRequest) -> String {
        if !self.is_vitest {
            return any_of(request.names());
        }
        // Our names start with the file. Vitest joins the titles with a space up to version 4, and with ` > ` from 5
        // on.
        let titles = request
            .names()
            .into_iter()
            .map(|name| name.split_once(" > ").map_or(name, |(_, titles)| titles));
        any_of(titles).replace(" > ", "( | > )").replacen('^', "^ ?", 1)
    }
}

impl TestRunner for JestTestRunner {
    fn arguments(&self, own: &[String], request: &TestRunnerRequest) -> Vec<String> {
        let (options, rest) = split_at(own, "--");
        let (words, filters) = split_at(rest, "--");
        let coverage = [
            "--coverage",
            "--coverage.enabled",
            "--collectCoverage",
            "--collect-coverage",
        ];
        let mut words = without(
            words,
            &coverage,
            &["--coverage.reporter", "--coverage.reportsDirectory"],
        );
        let folder = request.file("coverage");
        match (request.mode, self.is_vitest) {
            (TestRunMode::Measure(_), true) => words.extend([
                "--coverage.enabled=true".to_owned(),
                "--coverage.reporter=lcovonly".to_owned(),
                format!("--coverage.reportsDirectory={folder}"),
            ]),
            (TestRunMode::Measure(_), false) => words.extend([
                "--coverage=true".to_owned(),
                "--coverageReporters=lcovonly".to_owned(),
                format!("--coverageDirectory={folder}"),
            ]),
            (_, true) => words.push("--coverage.enabled=false".to_owned()),
            (_, false) => words.push("--coverage=false".to_owned()),
        }
        if self.is_vitest {
            words = without(&words, &[], &["--bail"]);
            words.push(format!("--bail={}", u8::from(request.mode == TestRunMode::StopEarly)));
        }
        if matches!(request.mode, TestRunMode::EachMutant(_)) {
            // The hook runs Jest again and again in one process, which Jest must neither leave nor end.
            let flags = ["-i", "--runInBand", "--run-in-band", "--forceExit", "--force-exit"];
            words = without(&words, &flags, &["-w", "--maxWorkers", "--max-workers"]);
            words.extend(["--maxWorkers=1", "--forceExit=false"].map(String::from));
        }
        if !request.names().is_empty() {
            words = without(&words, &[], &["-t", "--testNamePattern"]);
            words.push(format!("--testNamePattern={}", self.name_pattern(request)));
        }
        // A file runs if any filter matches it, so the command's own filters can only add to ours.
        words.extend(
            request
                .unit_files()
                .iter()
                .map(|file| if self.is_vitest { file.clone() } else { escaped(file) }),
        );
        [options, &["--".to_owned()], &words, filters].concat()
    }

    fn read(&self, report: &TestRunnerReport, log: &str) -> Result<TestResults> {
        let document: JestReport = serde_json::from_str(&report.read("report")?).context("its report is malformed")?;
        let mut results = TestResults::default();
        let frames: Vec<_> = log.lines().filter(|line| line.contains("❯ ")).collect();
        for file in document.test_results {
            let unit = report.relative(&file.name);
            let path_in_project = unit.strip_prefix(&report.dir).unwrap_or(&unit).trim_start_matches('/');
            // Jest's message is that of the failed tests, and Vitest's is the file's own.
            let has_its_own_error = self.is_vitest && !file.message.is_empty();
            let has_a_failed_test = file.assertion_results.iter().any(|test| test.status == "failed");
            if file.status == "failed" && (has_its_own_error || !has_a_failed_test) {
                // Vitest says only in its log where a file failed to load.
                let place = format!("❯ {path_in_project}:");
                let mut text = file.message;
                for frame in frames.iter().filter(|line| line.contains(&place)) {
                    text.extend(["\n", frame]);
                }
                results.faults.push(SuiteFault::new(report, &file.name, &text));
            }
            for JestTestResult {
                mut ancestor_titles,
                title,
                status,
                failure_messages,
            } in file.assertion_results
            {
                let detail = strip_str(&failure_messages.unwrap_or_default().join("\n")).to_string();
                let first_line = detail.lines().next().unwrap_or_default();
                let is_assertion = first_line.contains("expect(") || first_line.to_lowercase().contains("assert");
                let outcome = match status.as_str() {
                    "passed" => TestOutcome::Passed,
                    "failed" if is_assertion => TestOutcome::Failed,
                    "failed" => TestOutcome::Broken,
                    _ => TestOutcome::Skipped,
                };
                ancestor_titles.push(title.clone());
                let name = if self.is_vitest {
                    format!("{path_in_project} > {}", ancestor_titles.join(" > "))
                } else {
                    ancestor_titles.join(" ")
                };
                results.add(
                    report.id(unit.clone(), name),
                    TestResult::new(outcome, detail, title, vec![unit.clone()]),
                );
            }
        }
        Ok(results)
    }

    fn coverage_tool(&self, _: &str) -> Option<CoverageTool> {
        if self.is_vitest {
            Some(CoverageTool::separate(
                "Vitest's coverage",
                "ls -d node_modules/@vitest/coverage-*",
            ))
        } else {
            Some(CoverageTool::built_in("Jest's coverage"))
        }
    }

    fn read_coverage(&self, report: &TestRunnerReport) -> Result<String> {
        report.read("coverage/lcov.info")
    }
}
