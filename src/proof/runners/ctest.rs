//! CTest 3.21 and later, through its JUnit report. A test is a program, and the command's earlier steps build it.

use anyhow::Result;

use super::adapter::TestRunner;
use super::arguments::{any_of, without};
use super::junit;
use super::kind::{TestRunnerHook, TestRunnerKind};
use super::report::TestRunnerReport;
use super::request::TestRunnerRequest;
use super::results::{TestResult, TestResults};
use crate::model::proof_record::TestOutcome;

pub const CTEST: TestRunnerKind = TestRunnerKind {
    key: "ctest",
    name: "ctest",
    language: None,
    hook: TestRunnerHook::Shim {
        programs: &["ctest"],
        script: SCRIPT,
    },
    abilities: &[],
};

const SCRIPT: &str = r#"
case " $* " in
    *" -N "* | *" --show-only"* | *" --version "* | *" --build-and-test "* | *" -S "*) ;;
    *)
        begin_call ctest "$@"
        . "$ordered_arguments"
        eval "$(without --stop-on-failure --output-junit "$@")"
        run_call "$@" --output-junit "$call/junit.xml"
        ;;
esac
"#;

/// The adapter for CTest.
pub struct CtestTestRunner;

impl TestRunner for CtestTestRunner {
    fn arguments(&self, own: &[String], request: &TestRunnerRequest) -> Vec<String> {
        if request.names().is_empty() {
            return own.to_vec();
        }
        let mut words = without(own, &[], &["-R", "--tests-regex"]);
        words.extend(["-R".to_owned(), any_of(request.names())]);
        words
    }

    fn read(&self, report: &TestRunnerReport, _: &str) -> Result<TestResults> {
        let mut results = TestResults::default();
        for case in junit::parse(&report.read("junit.xml")?)? {
            // A test that could not start is marked as skipped too, though CTest counts it as failed.
            let outcome = match case.outcome {
                TestOutcome::Skipped if !case.detail.starts_with("SKIP_") => TestOutcome::Broken,
                TestOutcome::Passed if case.output == "Disabled" => TestOutcome::Skipped,
                other => other,
            };
            let id = report.id(String::new(), case.name.clone());
            let detail = case.detail + &case.output;
            results.add(id, TestResult::new(outcome, detail, case.name, vec![String::new()]));
        }
        Ok(results)
    }
}
