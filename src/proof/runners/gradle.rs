//! Gradle, through a listener that an init script gives to each of its test tasks.

use anyhow::{Result, ensure};

use super::adapter::TestRunner;
use super::java::{self, JavaTestCase};
use super::kind::{TestRunnerHook, TestRunnerKind};
use super::records;
use super::report::TestRunnerReport;
use super::request::TestRunnerRequest;
use super::results::TestResults;
use crate::proof::syntax::Language;

pub const GRADLE: TestRunnerKind = TestRunnerKind {
    key: "gradle",
    name: "Gradle",
    language: Some(Language::Java),
    hook: TestRunnerHook::Shim {
        programs: &["gradle", "gradlew"],
        script: include_str!("../../../config/hooks/gradle.sh"),
    },
    abilities: &[],
};

/// The adapter for Gradle.
pub struct GradleTestRunner;

impl TestRunner for GradleTestRunner {
    /// `--tests` belongs to one task, and fails in each project that has no such test. So the init script selects.
    fn arguments(&self, own: &[String], request: &TestRunnerRequest) -> Vec<String> {
        let methods = java::selected_methods(request).into_iter();
        let patterns: Vec<_> = methods.map(|(class, method)| format!("{class}.{method}")).collect();
        [own, &[format!("-Dautocode.tests={}", patterns.join("/"))]].concat()
    }

    fn read(&self, report: &TestRunnerReport, _: &str) -> Result<TestResults> {
        let mut results = TestResults {
            faults: java::compiler_errors(report, &java::output_of(report)),
            ..TestResults::default()
        };
        if report.read("report").is_err() {
            ensure!(
                !results.faults.is_empty() || report.exit_code == Some(0),
                "it ran no test"
            );
            return Ok(results);
        }
        // The listener gives a test's class as its title.
        for (id, case) in records::read(report)?.take_tests() {
            let case = JavaTestCase {
                module: &report.root.join(id.unit).display().to_string(),
                class: &case.title,
                name: &id.name,
                outcome: case.outcome,
                detail: case.detail,
            };
            case.add_to(&mut results, report);
        }
        results.is_cut_short = java::output_of(report).contains("Process 'Gradle Test Executor");
        Ok(results)
    }
}
