//! `bun test`, through its JUnit report.

use anyhow::Result;

use super::adapter::{CoverageTool, TestRunner};
use super::arguments::{any_of, without};
use super::junit;
use super::kind::{TestRunnerHook, TestRunnerKind};
use super::report::TestRunnerReport;
use super::request::{TestRunMode, TestRunnerRequest};
use super::results::{SuiteFault, TestResult, TestResults};
use crate::model::proof_record::TestOutcome;
use crate::proof::syntax::Language;

pub const BUN: TestRunnerKind = TestRunnerKind {
    key: "bun",
    name: "bun test",
    language: Some(Language::JavaScript),
    hook: TestRunnerHook::Shim {
        programs: &["bun"],
        script: SCRIPT,
    },
    abilities: &[],
};

const SCRIPT: &str = r#"
if [ "${1-}" = test ]; then
    begin_call bun "$@"
    . "$ordered_arguments"
    eval "$(without '--bail --dots' '--reporter --reporter-outfile' "$@")"
    run_call "$@" --reporter=junit --reporter-outfile="$call/junit.xml"
fi
"#;

/// What Bun calls the case that stands for an error outside any test.
const FILE_ERROR: &str = "(unhandled error)";

/// The adapter for `bun test`.
pub struct BunTestRunner;

impl TestRunner for BunTestRunner {
    fn arguments(&self, own: &[String], request: &TestRunnerRequest) -> Vec<String> {
        let mut words = without(own, &["--coverage"], &["--coverage-reporter", "--coverage-dir"]);
        if let TestRunMode::Measure(_) = request.mode {
            words.extend(["--coverage", "--coverage-reporter=lcov"].map(str::to_owned));
            words.push(format!("--coverage-dir={}", request.file("")));
        }
        if !request.names().is_empty() {
            words = without(&words, &[], &["-t", "--test-name-pattern"]);
            let pattern = any_of(request.names())
                .replace(" > ", "( | > )")
                .replacen('^', "^ ?", 1);
            words.push(format!("--test-name-pattern={pattern}"));
        }
        [words, request.unit_files()].concat()
    }

    fn read(&self, report: &TestRunnerReport, _: &str) -> Result<TestResults> {
        let mut results = TestResults::default();
        for case in junit::parse(&report.read("junit.xml")?)? {
            if case.name == FILE_ERROR {
                results.faults.push(SuiteFault::new(report, &case.file, &case.detail));
                continue;
            }
            let outcome = match case.outcome {
                TestOutcome::Failed if !case.detail.contains("AssertionError") => TestOutcome::Broken,
                other => other,
            };
            // The outermost suite is the file.
            let titles: Vec<_> = case.suites.iter().skip(1).chain([&case.name]).cloned().collect();
            let unit = report.relative(&case.file);
            let id = report.id(unit.clone(), titles.join(" > "));
            results.add(id, TestResult::new(outcome, case.detail, case.name, vec![unit]));
        }
        Ok(results)
    }

    fn coverage_tool(&self, _: &str) -> Option<CoverageTool> {
        Some(CoverageTool::built_in("Bun's coverage"))
    }
}
