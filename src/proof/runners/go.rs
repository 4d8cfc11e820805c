//! `go test`, through its JSON events. A unit is a package's import path.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};
use serde::Deserialize;

use super::adapter::{CoverageTool, TestRunner};
use super::arguments::{any_of, quote, split_at};
use super::kind::{TestRunnerAbility, TestRunnerHook, TestRunnerKind};
use super::report::TestRunnerReport;
use super::request::{TestRunMode, TestRunnerRequest};
use super::results::{SuiteFault, TestResult, TestResults};
use crate::model::proof_record::{TestId, TestOutcome};
use crate::model::scope::is_within;
use crate::proof::syntax::Language;

const MAX_MEASURED_LINES: u64 = 5_000_000;
/// Once this much of a test's output is kept, the rest is dropped.
const MAX_DETAIL_BYTES: usize = 8000;

pub const GO: TestRunnerKind = TestRunnerKind {
    key: "go",
    name: "go test",
    language: Some(Language::Go),
    hook: TestRunnerHook::Shim {
        programs: &["go"],
        script: include_str!("../../../config/hooks/go.sh"),
    },
    abilities: &[TestRunnerAbility::IsolatesUnits, TestRunnerAbility::SharesABuild],
};

/// The adapter for `go test`.
pub struct GoTestRunner;

/// One line of `go test -json`.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct GoTestEvent {
    action: String,
    package: String,
    test: String,
    output: String,
}

/// The folder of a package, or the path of a file, from its import path. The hook lists each module with its folder.
fn locate(report: &TestRunnerReport, import: &str) -> String {
    let modules = report.read("modules").unwrap_or_default();
    let owners = modules
        .lines()
        .filter_map(|line| line.split_once(' '))
        .filter(|(module, _)| is_within(import, module));
    match owners.max_by_key(|(module, _)| module.len()) {
        Some((module, folder)) => {
            report.relative(&format!("{folder}{}", import.get(module.len()..).unwrap_or_default()))
        }
        None => report.relative(import),
    }
}

impl TestRunner for GoTestRunner {
    fn arguments(&self, own: &[String], request: &TestRunnerRequest) -> Vec<String> {
        let (options, for_the_tests) = split_at(own, "-args");
        let mut packages = request.units().into_iter().map(str::to_owned);
        let mut words = Vec::<String>::new();
        for word in options {
            let is_a_pattern = word.ends_with("/...")
                && !word.starts_with('-')
                && words.last().is_none_or(|last| !last.ends_with("-coverpkg"));
            if is_a_pattern && !request.only.is_empty() {
                words.extend(packages.by_ref());
            } else {
                words.push(word.clone());
            }
        }
        if !request.names().is_empty() {
            words.push(format!(
                "-run={}",
                any_of(request.names().iter().flat_map(|name| name.split('/').next()))
            ));
        }
        // A planted failure or a mutant may leave code that cannot be reached.
        words.push("-vet=off".to_owned());
        match request.mode {
            TestRunMode::Plain | TestRunMode::BuildOnly | TestRunMode::ListTheRest => {}
            TestRunMode::StopEarly | TestRunMode::EachMutant(_) => words.push("-failfast".to_owned()),
            TestRunMode::Switch(_) => words.push(format!(
                "-exec={}",
                request.mutant_runner(GO.key).map(|word| quote(&word)).join(" ")
            )),
            TestRunMode::Measure(_) => {
                words.extend([
                    "-coverpkg=./...".to_owned(),
                    format!("-coverprofile={}", request.file("profile")),
                ]);
            }
        }
        if !for_the_tests.is_empty() {
            words.push("-args".to_owned());
            words.extend_from_slice(for_the_tests);
        }
        words
    }

    fn read(&self, report: &TestRunnerReport, _: &str) -> Result<TestResults> {
        let log = report.read("output")?;
        let mut reader = GoTestEventReader::default();
        for line in log.lines() {
            match serde_json::from_str(line) {
                Ok(event) => reader.add(report, event),
                Err(_) => reader.build_output.extend([line, "\n"]),
            }
        }
        let mut results = reader.results;
        for line in reader.build_output.lines() {
            let fault = SuiteFault::new(report, "", line.trim_start_matches("vet: ").trim_start_matches("# "));
            if fault.file.ends_with(".go") {
                results.faults.push(fault);
            }
        }
        let has_run = !results.tests.is_empty() || !results.faults.is_empty() || report.exit_code == Some(0);
        ensure!(has_run, "it ran no test");
        Ok(results)
    }

    /// The tests after a panic are found in the source.
    fn accounts_for_a_crash(&self) -> bool {
        true
    }

    fn coverage_tool(&self, _: &str) -> Option<CoverageTool> {
        Some(CoverageTool::built_in("Go's coverage"))
    }

    /// A block's line reads `import/path/file.go:3.14,5.2 1 0`.
    fn read_coverage(&self, report: &TestRunnerReport) -> Result<String> {
        let profile = report.read("profile")?;
        // Each package's tests list every block again.
        let mut files = BTreeMap::<_, BTreeMap<_, bool>>::new();
        for (file, block) in profile.lines().filter_map(|line| line.rsplit_once(':')) {
            let numbers: Vec<u64> = block
                .split(['.', ',', ' '])
                .map_while(|number| number.parse().ok())
                .collect();
            let [start, _, end, _, _, count] = numbers[..] else {
                continue;
            };
            *files.entry(file).or_default().entry((start, end)).or_default() |= count > 0;
        }
        let mut lcov = String::new();
        let mut room = MAX_MEASURED_LINES;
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

/// Gathers the events of one call into its results.
#[derive(Default)]
struct GoTestEventReader {
    results: TestResults,
    /// What the compiler and `go vet` printed.
    build_output: String,
    /// What each package printed outside of any test.
    package_output: BTreeMap<String, String>,
    /// The folder of each package.
    folders: BTreeMap<String, String>,
    failed: BTreeSet<TestId>,
}

impl GoTestEventReader {
    fn add(&mut self, report: &TestRunnerReport, event: GoTestEvent) {
        if event.action == "build-output" {
            self.build_output += &event.output;
        } else if !event.test.is_empty() {
            self.add_to_test(report, event);
        } else if event.action == "fail" {
            self.fail_package(report, &event.package);
        } else {
            *self.package_output.entry(event.package).or_default() += &event.output;
        }
    }

    fn add_to_test(&mut self, report: &TestRunnerReport, event: GoTestEvent) {
        let GoTestEvent {
            action,
            package,
            test,
            output,
        } = event;
        let home = self
            .folders
            .entry(package.clone())
            .or_insert_with(|| locate(report, &package))
            .clone();
        let title = test.split('/').next().unwrap_or(&test).to_owned();
        let position = self.results.tests.len();
        // A test counts as broken from its start until an event says how it ended.
        let started = TestResult {
            position,
            ..TestResult::new(TestOutcome::Broken, String::new(), title, vec![home])
        };
        let id = report.id(package, test);
        // Under `-count`, a test runs several times, and one failure is a failure.
        if self.failed.contains(&id) {
            return;
        }
        if action == "fail" {
            self.failed.insert(id.clone());
        }
        let case = self.results.tests.entry(id).or_insert(started);
        if case.detail.len() < MAX_DETAIL_BYTES && !output.starts_with("=== ") {
            case.detail += &output;
        }
        self.results.is_cut_short |= output.starts_with("panic: ");
        case.outcome = match action.as_str() {
            "pass" => TestOutcome::Passed,
            "skip" => TestOutcome::Skipped,
            "fail" if !case.detail.contains("panic: ") => TestOutcome::Failed,
            "fail" => TestOutcome::Broken,
            _ => case.outcome,
        };
    }

    /// A package that fails gets a fault, unless one of its tests or its build accounts for that.
    fn fail_package(&mut self, report: &TestRunnerReport, package: &str) {
        let output = self.package_output.remove(package).unwrap_or_default();
        let tests = &self.results.tests;
        let worst = tests
            .iter()
            .filter(|(id, _)| id.unit == package)
            .map(|(_, case)| case.outcome)
            .max();
        let has_a_broken_test = tests.values().any(|case| case.outcome == TestOutcome::Broken);
        self.results.is_cut_short |= output.contains("panic: ") || has_a_broken_test;
        if !worst.is_some_and(TestOutcome::is_failure) && !output.contains(" failed]") {
            let folder = report.root.join(locate(report, package));
            self.results
                .faults
                .push(SuiteFault::new(report, &folder.to_string_lossy(), &output));
        }
    }
}
