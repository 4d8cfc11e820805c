//! node:test, through a reporter of ours. A call's arguments are Node's options, `--`, and the files.

use anyhow::Result;

use super::adapter::{CoverageTool, TestRunner};
use super::arguments::{any_of, split_at, without};
use super::kind::{TestRunnerAbility, TestRunnerHook, TestRunnerKind};
use super::records;
use super::report::{LCOV, TestRunnerReport};
use super::request::{TestRunMode, TestRunnerRequest};
use super::results::TestResults;
use crate::proof::syntax::Language;

pub const NODE: TestRunnerKind = TestRunnerKind {
    key: "node",
    name: "node:test",
    language: Some(Language::JavaScript),
    hook: TestRunnerHook::Node,
    abilities: &[TestRunnerAbility::IsolatesUnits],
};

/// The adapter for `node --test`.
pub struct NodeTestRunner;

impl TestRunner for NodeTestRunner {
    fn arguments(&self, own: &[String], request: &TestRunnerRequest) -> Vec<String> {
        let (options, files) = split_at(own, "--");
        let reporters = ["--test-reporter", "--test-reporter-destination"];
        let mut words = without(options, &["--experimental-test-coverage"], &reporters);
        words.extend([
            "--test-reporter=spec".to_owned(),
            "--test-reporter-destination=stdout".to_owned(),
        ]);
        if let TestRunMode::Measure(_) = request.mode {
            words.extend([
                "--experimental-test-coverage".to_owned(),
                "--test-reporter=lcov".to_owned(),
            ]);
            words.push(format!("--test-reporter-destination={}", request.file(LCOV)));
        }
        // Node matches one title at a time, and a subtest runs only if the tests around it do.
        if !request.names().is_empty() {
            let titles = request
                .names()
                .into_iter()
                .flat_map(|name| name.split(" > ").chain([name]));
            words.push(format!("--test-name-pattern={}", any_of(titles)));
        }
        words.push("--".to_owned());
        words.extend(if request.only.is_empty() {
            files.to_vec()
        } else {
            request.unit_files()
        });
        words
    }

    fn read(&self, report: &TestRunnerReport, _: &str) -> Result<TestResults> {
        let mut results = records::read(report)?;
        // Each file has a process of its own, and one that died may have had more to run.
        results.is_cut_short |= results.faults.iter().any(|fault| fault.positions.is_empty());
        Ok(results)
    }

    fn accounts_for_a_crash(&self) -> bool {
        true
    }

    fn coverage_tool(&self, _: &str) -> Option<CoverageTool> {
        Some(CoverageTool::built_in("Node's coverage"))
    }
}
