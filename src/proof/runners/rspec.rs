//! RSpec, through its own JSON report, since its JUnit report needs a gem that most projects lack.

use anyhow::{Context, Result};
use serde::Deserialize;

use super::adapter::TestRunner;
use super::kind::{TestRunnerHook, TestRunnerKind};
use super::report::TestRunnerReport;
use super::request::TestRunnerRequest;
use super::results::{SuiteFault, TestResult, TestResults};
use crate::model::proof_record::TestOutcome;

pub const RSPEC: TestRunnerKind = TestRunnerKind {
    key: "rspec",
    name: "rspec",
    language: None,
    hook: TestRunnerHook::Shim {
        // Bundler and Rake call it by a path of their own.
        programs: &["bundle", "rspec"],
        script: SCRIPT,
    },
    abilities: &[],
};

const SCRIPT: &str = r#"
if [ "$name" = rspec ] || [ "${1-} ${2-}" = "exec rspec" ]; then
    begin_call rspec "$@"
    . "$ordered_arguments"
    run_call "$@" --no-fail-fast --format progress --format json --out "$call/report"
fi
"#;

/// The adapter for RSpec.
pub struct RspecTestRunner;

#[derive(Deserialize)]
struct RspecReport {
    /// Among these are the errors that are no example's.
    #[serde(default)]
    messages: Vec<String>,
    examples: Vec<RspecExample>,
}

#[derive(Deserialize)]
struct RspecExample {
    /// The file that RSpec loaded, and the example's place in it, as in `./spec/a_spec.rb[1:2]`.
    id: String,
    description: String,
    full_description: String,
    status: String,
    exception: Option<RspecException>,
}

#[derive(Deserialize)]
struct RspecException {
    class: String,
    message: String,
}

impl TestRunner for RspecTestRunner {
    fn arguments(&self, own: &[String], request: &TestRunnerRequest) -> Vec<String> {
        let examples = request.names().into_iter().map(|name| format!("--example={name}"));
        own.iter()
            .cloned()
            .chain(examples)
            .chain(request.unit_files())
            .collect()
    }

    fn read(&self, report: &TestRunnerReport, _: &str) -> Result<TestResults> {
        let document: RspecReport = serde_json::from_str(&report.read("report")?).context("its report is malformed")?;
        let mut results = TestResults::default();
        for message in &document.messages {
            if message.trim_start().starts_with("An error occurred") {
                let first_line = message.trim_start().lines().next().unwrap_or_default();
                let file = first_line.split_once("while loading ").map_or("", |(_, file)| file);
                let fault = SuiteFault::new(report, file.trim_end_matches('.'), message);
                results.faults.push(fault);
            }
        }
        for example in document.examples {
            let detail = example
                .exception
                .map_or(String::new(), |error| format!("{}: {}", error.class, error.message));
            let outcome = match example.status.as_str() {
                "passed" => TestOutcome::Passed,
                "pending" => TestOutcome::Skipped,
                _ if detail.starts_with("RSpec::Expectations") => TestOutcome::Failed,
                _ => TestOutcome::Broken,
            };
            let unit = report.relative(example.id.rsplit_once('[').map_or("", |(file, _)| file));
            let id = report.id(unit.clone(), example.full_description);
            results.add(id, TestResult::new(outcome, detail, example.description, vec![unit]));
        }
        Ok(results)
    }
}
