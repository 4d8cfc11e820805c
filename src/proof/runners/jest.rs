//! Jest and Vitest, which write the same JSON report.

use anyhow::{Context, Result};
use serde::Deserialize;

use super::results::{Case, Fault, Results};
use super::words::{self, Words};
use super::{Mode, Order, Runner, any_of, quote};
use crate::proof::syntax::Language;
use crate::run::verification::Outcome;

pub struct Jest {
    words: Words,
    /// The words that filter by path, which a selection takes the place of.
    filters: Words,
    is_vitest: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Report {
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

pub fn recognise(words: &[String]) -> Option<Box<dyn Runner>> {
    let vitest = words::position(words, "vitest");
    let at = vitest.or(words::position(words, "jest")).or(words::position(words, "jest.js"))?;
    let start = words::position(&words[..at], "node").unwrap_or(at);
    let dropped = ["run", "watch", "--run", "--watch*", "--ui", "--coverage*", "--collectCoverage", "--json", "--bail"];
    let rest = words::without(&words[at + 1..], &dropped, &["--reporter", "--reporters", "--outputFile"]);
    let (filters, options) = rest.split_at(rest.iter().take_while(|word| !word.starts_with('-')).count());
    let words = [words::unwrapped(&words[..=at], start), options.to_vec()].concat();
    Some(Box::new(Jest { words, filters: filters.to_vec(), is_vitest: vitest.is_some() }))
}

impl Runner for Jest {
    fn name(&self) -> &'static str {
        if self.is_vitest { "vitest" } else { "jest" }
    }

    fn language(&self) -> Option<Language> {
        Some(Language::JavaScript)
    }

    fn command(&self, order: &Order) -> Result<String> {
        let (report, folder) = (order.file("report"), order.file("coverage"));
        let mut words = self.words.clone();
        words.push(match self.is_vitest {
            true => format!("--run --reporter=default --reporter=json --outputFile.json={report}"),
            false => format!("--json --outputFile={report}"),
        });
        words.push(match (order.mode, self.is_vitest) {
            (Mode::Measure(_), true) => {
                format!("--coverage.enabled=true --coverage.reporter=lcovonly --coverage.reportsDirectory={folder}")
            }
            (Mode::Measure(_), false) => {
                format!("--coverage --coverageReporters=lcovonly --coverageDirectory={folder}")
            }
            (Mode::StopEarly, true) => "--coverage.enabled=false --bail=1".to_owned(),
            (_, true) => "--coverage.enabled=false".to_owned(),
            // Jest's own --bail exits before it has written the report.
            (_, false) => "--coverage=false".to_owned(),
        });
        if !order.names().is_empty() {
            let spaced = |name: &str| name.split(" > ").skip(usize::from(self.is_vitest)).collect::<Vec<_>>().join(" ");
            let names: Vec<_> =
                order.names().into_iter().map(|name| if self.is_vitest { spaced(name) } else { name.into() }).collect();
            words.push(format!(
                "--testNamePattern={}",
                quote(&any_of(names.iter().map(String::as_str)).replacen('^', "^ ?", 1))
            ));
        }
        words.extend((!self.is_vitest && !order.only.is_empty()).then(|| "--runTestsByPath".to_owned()));
        words.extend(if order.only.is_empty() { self.filters.clone() } else { order.unit_files() });
        Ok(words.join(" "))
    }

    fn read(&self, order: &Order, log: &str) -> Result<Results> {
        let report: Report = serde_json::from_str(&order.read("report")?).context("its report is malformed")?;
        let mut results = Results::default();
        let frames: Vec<_> = log.lines().filter(|line| line.contains("❯ ")).collect();
        for file in report.test_results {
            let unit = order.relative(&file.name);
            let own = unit.strip_prefix(&order.suite.dir).unwrap_or(&unit).trim_start_matches('/');
            if file.status == "failed" && file.assertion_results.iter().all(|test| test.status != "failed") {
                // Vitest says only in its log where a file failed to load.
                let place = format!("❯ {own}:");
                let text = frames
                    .iter()
                    .filter(|line| line.contains(&place))
                    .fold(file.message, |text, frame| text + "\n" + frame);
                results.faults.push(Fault::new(order, &file.name, &text));
            }
            for Test { mut ancestor_titles, title, status, failure_messages } in file.assertion_results {
                let detail = failure_messages.unwrap_or_default().join("\n");
                let is_assertion = detail
                    .lines()
                    .next()
                    .is_some_and(|first| first.contains("expect(") || first.to_lowercase().contains("assert"));
                let outcome = match status.as_str() {
                    "passed" => Outcome::Passed,
                    "failed" if is_assertion => Outcome::Failed,
                    "failed" => Outcome::Broken,
                    _ => Outcome::Skipped,
                };
                ancestor_titles.push(title.clone());
                let name = if self.is_vitest {
                    format!("{own} > {}", ancestor_titles.join(" > "))
                } else {
                    ancestor_titles.join(" ")
                };
                results.add(order.id(unit.clone(), name), Case { outcome, detail, title, homes: vec![unit.clone()] });
            }
        }
        Ok(results)
    }

    fn coverage_tool(&self) -> (&'static str, String) {
        match self.is_vitest {
            true => ("Vitest's coverage", "ls -d node_modules/@vitest/coverage-*".to_owned()),
            false => ("Jest's coverage", "true".to_owned()),
        }
    }

    fn read_coverage(&self, order: &Order) -> Result<String> {
        order.read("coverage/lcov.info")
    }
}
