//! The report that our own reporters write: a line of JSON for each test or fault, and one at the end.

use std::collections::HashMap;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use super::report::TestRunnerReport;
use super::results::{SuiteFault, TestResult, TestResults};
use crate::model::proof_record::TestOutcome;

/// One line of the report.
#[derive(Default, Deserialize)]
#[serde(default)]
struct TestReportLine {
    /// A later record with the same key replaces this one. So a test is reported as broken as it starts.
    key: Option<String>,
    name: String,
    unit: String,
    /// Where it is defined, if a test can be inherited.
    file: Option<String>,
    title: String,
    outcome: Option<TestOutcome>,
    detail: String,
    cause: String,
    fault: Option<String>,
    /// Why the whole of `unit` was skipped.
    skipped_file: Option<String>,
    /// The test was found, and not selected.
    listed: bool,
    end: bool,
}

pub fn read(report: &TestRunnerReport) -> Result<TestResults> {
    let text = report.read("report")?;
    ensure!(!text.is_empty(), "it ran no test");
    let mut results = TestResults {
        is_cut_short: true,
        ..TestResults::default()
    };
    let mut tests = Vec::new();
    let mut places = HashMap::new();
    for line in text.lines() {
        let record: TestReportLine = serde_json::from_str(line).context("its report is malformed")?;
        results.is_cut_short &= !record.end;
        if let Some(text) = &record.fault {
            results.faults.push(SuiteFault::new(report, &record.unit, text));
        } else if let Some(reason) = &record.skipped_file {
            results
                .skipped_files
                .push(SuiteFault::new(report, &record.unit, reason));
        } else if record.listed {
            results
                .listed
                .insert(report.id(report.relative(&record.unit), record.name));
        } else if let Some(outcome) = record.outcome {
            let homes: Vec<_> = [record.unit]
                .iter()
                .chain(&record.file)
                .map(|path| report.relative(path))
                .collect();
            let id = report.id(homes[0].clone(), record.name);
            let case = TestResult {
                cause: record.cause,
                ..TestResult::new(outcome, record.detail, record.title, homes)
            };
            let place = match record.key {
                Some(key) => *places.entry(key).or_insert(tests.len()),
                None => tests.len(),
            };
            match tests.get_mut(place) {
                Some(earlier) => *earlier = (id, case),
                None => tests.push((id, case)),
            }
        }
    }
    for (id, case) in tests {
        results.add(id, case);
    }
    Ok(results)
}
