//! Jest and Vitest, which write the same JSON report. A call's arguments are Node's options, `--`, the runner's script,
//! and its own arguments.

use anstream::adapter::strip_str;
use anyhow::{Context, Result};
use serde::Deserialize;

use super::results::{SuiteFault, TestResult, TestResults};
use super::{Mode, RunnerReport, RunnerRequest, TestRunner, any_of, escaped, split_at, without};
use crate::model::proof_record::TestOutcome;
use crate::proof::syntax::Language;

pub struct Jest {
    pub is_vitest: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Document {
    test_results: Vec<File>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct File {
    name: String,
    status: String,
    #[serde(default)]
    message: String,
    assertion_results: Vec<Test>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Test {
    ancestor_titles: Vec<String>,
    title: String,
    status: String,
    failure_messages: Option<Vec<String>>,
}

impl Jest {
    fn name_pattern(&self, order: &RunnerRequest) -> String {
        if !self.is_vitest {
            return any_of(order.names());
        }
        // Our names start with the file. Vitest joins the titles with a space up to version 4, and with ` > ` from 5 on.
        let titles = order.names().into_iter().map(|name| name.split_once(" > ").map_or(name, |(_, titles)| titles));
        any_of(titles).replace(" > ", "( | > )").replacen('^', "^ ?", 1)
    }
}

impl TestRunner for Jest {
    fn name(&self) -> &'static str {
        if self.is_vitest { "vitest" } else { "jest" }
    }

    fn language(&self) -> Option<Language> {
        Some(Language::JavaScript)
    }

    fn arguments(&self, own: &[String], order: &RunnerRequest) -> Vec<String> {
        let (options, rest) = split_at(own, "--");
        let (words, filters) = split_at(rest, "--");
        let coverage = ["--coverage", "--coverage.enabled", "--collectCoverage", "--collect-coverage"];
        let mut words = without(words, &coverage, &["--coverage.reporter", "--coverage.reportsDirectory"]);
        let folder = order.file("coverage");
        match (order.mode, self.is_vitest) {
            (Mode::Measure(_), true) => words.extend([
                "--coverage.enabled=true".to_owned(),
                "--coverage.reporter=lcovonly".to_owned(),
                format!("--coverage.reportsDirectory={folder}"),
            ]),
            (Mode::Measure(_), false) => words.extend([
                "--coverage=true".to_owned(),
                "--coverageReporters=lcovonly".to_owned(),
                format!("--coverageDirectory={folder}"),
            ]),
            (_, true) => words.push("--coverage.enabled=false".to_owned()),
            (_, false) => words.push("--coverage=false".to_owned()),
        }
        if self.is_vitest {
            words = without(&words, &[], &["--bail"]);
            words.push(format!("--bail={}", u8::from(order.mode == Mode::StopEarly)));
        }
        if !order.names().is_empty() {
            words = without(&words, &[], &["-t", "--testNamePattern"]);
            words.push(format!("--testNamePattern={}", self.name_pattern(order)));
        }
        // A file runs if any filter matches it, so the command's own filters can only add to ours.
        words.extend(order.unit_files().iter().map(|file| if self.is_vitest { file.clone() } else { escaped(file) }));
        [options, &["--".to_owned()], &words, filters].concat()
    }

    fn read(&self, report: &RunnerReport, log: &str) -> Result<TestResults> {
        let document: Document = serde_json::from_str(&report.read("report")?).context("its report is malformed")?;
        let mut results = TestResults::default();
        let frames: Vec<_> = log.lines().filter(|line| line.contains("❯ ")).collect();
        for file in document.test_results {
            let unit = report.relative(&file.name);
            let own = unit.strip_prefix(&report.dir).unwrap_or(&unit).trim_start_matches('/');
            // Jest's message is that of the failed tests, and Vitest's is the file's own.
            let has_its_own_error = self.is_vitest && !file.message.is_empty();
            let has_a_failed_test = file.assertion_results.iter().any(|test| test.status == "failed");
            if file.status == "failed" && (has_its_own_error || !has_a_failed_test) {
                // Vitest says only in its log where a file failed to load.
                let place = format!("❯ {own}:");
                let text = frames
                    .iter()
                    .filter(|line| line.contains(&place))
                    .fold(file.message, |text, frame| text + "\n" + frame);
                results.faults.push(SuiteFault::new(report, &file.name, &text));
            }
            for Test { mut ancestor_titles, title, status, failure_messages } in file.assertion_results {
                let detail = strip_str(&failure_messages.unwrap_or_default().join("\n")).to_string();
                let is_assertion = detail
                    .lines()
                    .next()
                    .is_some_and(|first| first.contains("expect(") || first.to_lowercase().contains("assert"));
                let outcome = match status.as_str() {
                    "passed" => TestOutcome::Passed,
                    "failed" if is_assertion => TestOutcome::Failed,
                    "failed" => TestOutcome::Broken,
                    _ => TestOutcome::Skipped,
                };
                ancestor_titles.push(title.clone());
                let name = if self.is_vitest {
                    format!("{own} > {}", ancestor_titles.join(" > "))
                } else {
                    ancestor_titles.join(" ")
                };
                results.add(report.id(unit.clone(), name), TestResult::new(outcome, detail, title, vec![unit.clone()]));
            }
        }
        Ok(results)
    }

    fn coverage_tool(&self, _: &str) -> (&'static str, String) {
        match self.is_vitest {
            true => ("Vitest's coverage", "ls -d node_modules/@vitest/coverage-*".to_owned()),
            false => ("Jest's coverage", "true".to_owned()),
        }
    }

    fn read_coverage(&self, report: &RunnerReport) -> Result<String> {
        report.read("coverage/lcov.info")
    }
}
