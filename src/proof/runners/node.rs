//! node:test, through a reporter of ours. A call's arguments are Node's options, `--`, and the files.

use anyhow::Result;

use super::results::TestResults;
use super::{LCOV, Mode, RunnerReport, RunnerRequest, TestRunner, any_of, records, split_at, without};
use crate::proof::syntax::Language;

pub struct Node;

impl TestRunner for Node {
    fn name(&self) -> &'static str {
        "node:test"
    }

    fn language(&self) -> Option<Language> {
        Some(Language::JavaScript)
    }

    fn arguments(&self, own: &[String], order: &RunnerRequest) -> Vec<String> {
        let (options, files) = split_at(own, "--");
        let reporters = ["--test-reporter", "--test-reporter-destination"];
        let mut words = without(options, &["--experimental-test-coverage"], &reporters);
        words.extend(["--test-reporter=spec".to_owned(), "--test-reporter-destination=stdout".to_owned()]);
        if let Mode::Measure(_) = order.mode {
            words.extend(["--experimental-test-coverage".to_owned(), "--test-reporter=lcov".to_owned()]);
            words.push(format!("--test-reporter-destination={}", order.file(LCOV)));
        }
        // Node matches one title at a time, and a subtest runs only if the tests around it do.
        if !order.names().is_empty() {
            let titles = order.names().into_iter().flat_map(|name| name.split(" > ").chain([name]));
            words.push(format!("--test-name-pattern={}", any_of(titles)));
        }
        words.push("--".to_owned());
        words.extend(if order.only.is_empty() { files.to_vec() } else { order.unit_files() });
        words
    }

    fn read(&self, report: &RunnerReport, _: &str) -> Result<TestResults> {
        let mut results = records::read(report)?;
        // Each file has a process of its own, and one that died may have had more to run.
        results.is_cut_short |= results.faults.iter().any(|fault| fault.spots.is_empty());
        Ok(results)
    }

    fn coverage_tool(&self, _: &str) -> (&'static str, String) {
        ("Node's coverage", "true".to_owned())
    }
}
