//! `go test`, through its JSON events. A unit is a package's import path.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};
use serde::Deserialize;

use super::results::{SuiteFault, TestResult, TestResults};
use super::{Mode, RunnerReport, RunnerRequest, TestRunner, any_of, split_at};
use crate::model::proof_record::TestOutcome;
use crate::model::scope::is_within;
use crate::proof::syntax::Language;

const MAX_MEASURED_LINES: u64 = 5_000_000;

pub struct Go;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Event {
    action: String,
    package: String,
    test: String,
    output: String,
}

/// The folder of a package, or the path of a file, from its import path. The hook lists each module with its folder.
fn locate(report: &RunnerReport, import: &str) -> String {
    let modules = report.read("modules").unwrap_or_default();
    let owners =
        modules.lines().filter_map(|line| line.split_once(' ')).filter(|(module, _)| is_within(import, module));
    match owners.max_by_key(|(module, _)| module.len()) {
        Some((module, folder)) => {
            report.relative(&format!("{folder}{}", import.get(module.len()..).unwrap_or_default()))
        }
        None => report.relative(import),
    }
}

impl TestRunner for Go {
    fn name(&self) -> &'static str {
        "go test"
    }

    fn language(&self) -> Option<Language> {
        Some(Language::Go)
    }

    fn arguments(&self, own: &[String], order: &RunnerRequest) -> Vec<String> {
        let (options, for_the_tests) = split_at(own, "-args");
        let mut packages = order.units().into_iter().map(str::to_owned);
        let mut words = Vec::<String>::new();
        for word in options {
            let is_a_pattern = word.ends_with("/...")
                && !word.starts_with('-')
                && words.last().is_none_or(|last| !last.ends_with("-coverpkg"));
            if is_a_pattern && !order.only.is_empty() {
                words.extend(packages.by_ref());
            } else {
                words.push(word.clone());
            }
        }
        if !order.names().is_empty() {
            words.push(format!("-run={}", any_of(order.names().iter().flat_map(|name| name.split('/').next()))));
        }
        // A planted failure or a mutant may leave code that cannot be reached.
        words.push("-vet=off".to_owned());
        match order.mode {
            Mode::Plain => {}
            Mode::StopEarly | Mode::Fork(_) => words.push("-failfast".to_owned()),
            Mode::Measure(_) => {
                words.extend(["-coverpkg=./...".to_owned(), format!("-coverprofile={}", order.file("profile"))]);
            }
        }
        if !for_the_tests.is_empty() {
            words.push("-args".to_owned());
            words.extend_from_slice(for_the_tests);
        }
        words
    }

    fn read(&self, report: &RunnerReport, _: &str) -> Result<TestResults> {
        let log = report.read("output")?;
        let (mut results, mut outside, mut folders) = (TestResults::default(), String::new(), BTreeMap::new());
        let mut said: BTreeMap<String, String> = BTreeMap::new();
        let mut has_failed = BTreeSet::new();
        for line in log.lines() {
            let Ok(Event { action, package, test, output }) = serde_json::from_str(line) else {
                outside.extend([line, "\n"]);
                continue;
            };
            if action == "build-output" {
                outside += &output;
            } else if !test.is_empty() {
                let home = folders.entry(package.clone()).or_insert_with(|| locate(report, &package)).clone();
                let title = test.split('/').next().unwrap_or(&test).to_owned();
                let position = results.tests.len();
                let started =
                    TestResult { position, ..TestResult::new(TestOutcome::Broken, String::new(), title, vec![home]) };
                let id = report.id(package, test);
                // Under `-count`, a test runs several times, and one failure is a failure.
                if has_failed.contains(&id) {
                    continue;
                }
                has_failed.extend((action == "fail").then(|| id.clone()));
                let case = results.tests.entry(id).or_insert(started);
                case.detail += if case.detail.len() < 8000 && !output.starts_with("=== ") { &output } else { "" };
                results.is_cut_short |= output.starts_with("panic: ");
                case.outcome = match action.as_str() {
                    "pass" => TestOutcome::Passed,
                    "skip" => TestOutcome::Skipped,
                    "fail" if !case.detail.contains("panic: ") => TestOutcome::Failed,
                    "fail" => TestOutcome::Broken,
                    _ => case.outcome,
                };
            } else if action == "fail" {
                let (own, text) = (
                    results.tests.iter().filter(|(id, _)| id.unit == package),
                    said.remove(&package).unwrap_or_default(),
                );
                let worst = own.map(|(_, case)| case.outcome).max();
                results.is_cut_short |=
                    text.contains("panic: ") || results.tests.values().any(|case| case.outcome == TestOutcome::Broken);
                if !worst.is_some_and(TestOutcome::is_failure) && !text.contains(" failed]") {
                    results.faults.push(SuiteFault::new(
                        report,
                        &report.root.join(locate(report, &package)).to_string_lossy(),
                        &text,
                    ));
                }
            } else {
                *said.entry(package).or_default() += &output;
            }
        }
        let errors = outside
            .lines()
            .map(|line| SuiteFault::new(report, "", line.trim_start_matches("vet: ").trim_start_matches("# ")));
        results.faults.extend(errors.filter(|fault| fault.file.ends_with(".go")));
        let has_run = !results.tests.is_empty() || !results.faults.is_empty() || report.exit_code == Some(0);
        ensure!(has_run, "it ran no test");
        Ok(results)
    }

    fn coverage_tool(&self, _: &str) -> (&'static str, String) {
        ("Go's coverage", "true".to_owned())
    }

    /// A block's line reads `import/path/file.go:3.14,5.2 1 0`.
    fn read_coverage(&self, report: &RunnerReport) -> Result<String> {
        let profile = report.read("profile")?;
        // Each package's tests list every block again.
        let mut files = BTreeMap::<_, BTreeMap<_, bool>>::new();
        for (file, block) in profile.lines().filter_map(|line| line.rsplit_once(':')) {
            let numbers: Vec<u64> = block.split(['.', ',', ' ']).map_while(|number| number.parse().ok()).collect();
            let [start, _, end, _, _, count] = numbers[..] else { continue };
            *files.entry(file).or_default().entry((start, end)).or_default() |= count > 0;
        }
        let (mut lcov, mut room) = (String::new(), MAX_MEASURED_LINES);
        for (file, blocks) in files {
            lcov += &format!("SF:{}\n", report.root.join(locate(report, file)).display());
            for ((start, end), has_run) in blocks {
                room = room.saturating_sub(end.saturating_sub(start)).saturating_sub(1);
                ensure!(room > 0, "its profile has {MAX_MEASURED_LINES} lines of code or more");
                lcov.extend((start..=end).map(|line| format!("DA:{line},{}\n", u8::from(has_run))));
            }
        }
        Ok(lcov)
    }
}
