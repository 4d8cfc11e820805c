//! Which changed product lines the proving tests execute, by the project's own coverage tool.

use std::collections::BTreeMap;

use anyhow::Result;

use super::change::{EditedFile, SourceChange};
use super::runners::adapter_for;
use super::runners::arguments::quote;
use super::runners::call::TestRunnerCall;
use super::runners::report::TestRunnerReport;
use super::runners::request::TestRunMode;
use super::selection::without_slow_doctests;
use super::suite::Suite;
use super::suite_runner::{SuiteRun, SuiteRunner};
use crate::model::fault::Fault;
use crate::model::ids::Revision;
use crate::model::proof_record::{ChangedLineCoverage, LineRange, TestId};
use crate::model::scope::upwards;

/// Whether each measured line of each file was executed.
type LineCoverage = BTreeMap<String, BTreeMap<usize, bool>>;

/// Runs the tests `only` under coverage. Why some of them could not be measured is added to `notes`.
pub fn measure(
    suite_runner: &mut SuiteRunner,
    change: &SourceChange,
    suite: &Suite,
    only: &[TestId],
    notes: &mut Vec<String>,
) -> Result<ChangedLineCoverage, Fault> {
    let changed: Vec<_> = change
        .edited
        .iter()
        .filter(|file| !file.product_lines.is_empty())
        .collect();
    let paths: Vec<_> = changed.iter().map(|file| file.path.clone()).collect();
    let revision = &change.candidate.revision;
    let only = &without_slow_doctests(only);
    let is_wanted = |call: &&TestRunnerCall| !paths.is_empty() && only.iter().any(|test| suite.is_run_by(call, test));
    let mut measurable = suite.clone();
    measurable.calls = calls_with_a_tool(suite_runner, revision, suite.calls.iter().filter(is_wanted), notes)?;

    let mut coverage = ChangedLineCoverage::default();
    let mut lines = LineCoverage::new();
    let suite_run = SuiteRun {
        mode: TestRunMode::Measure(&paths),
        ..SuiteRun::of("the proving tests under coverage", &measurable, only)
    };
    suite_runner.run_and_inspect(revision, suite_run, |finished| {
        for (call, report) in finished.calls() {
            let adapter = adapter_for(call.runner);
            let Some(tool) = adapter.coverage_tool("").map(|tool| tool.name.to_owned()) else {
                continue;
            };
            match adapter.read_coverage(&report) {
                Ok(lcov) => {
                    read(&report, &lcov, &mut lines);
                    if !coverage.tools.contains(&tool) {
                        coverage.tools.push(tool);
                    }
                }
                Err(error) => notes.push(format!("{tool} measured nothing: {error:#}.")),
            }
        }
    })?;
    for file in changed {
        match lines.get(&file.path) {
            Some(measured) => add_file(&mut coverage, file, measured),
            None => coverage.unmeasured.push(file.path.clone()),
        }
    }
    Ok(coverage)
}

/// Keeps the calls whose coverage tool the project has. Each runner and folder is asked once.
fn calls_with_a_tool<'a>(
    suite_runner: &mut SuiteRunner,
    revision: &Revision,
    calls: impl Iterator<Item = &'a TestRunnerCall>,
    notes: &mut Vec<String>,
) -> Result<Vec<TestRunnerCall>, Fault> {
    let mut measurable = Vec::new();
    let mut installed = BTreeMap::new();
    for call in calls {
        let program = call.program(&suite_runner.check_runner.repository.root);
        let Some(tool) = adapter_for(call.runner).coverage_tool(&program) else {
            if installed.insert(call.label(), false).is_none() {
                notes.push(format!("No coverage is measured with {}.", call.label()));
            }
            continue;
        };
        let has_tool = match (installed.get(&call.label()), &tool.install_check) {
            (Some(known), _) => *known,
            (None, None) => true,
            (None, Some(install_check)) => {
                let places = upwards(&call.dir).map(|dir| format!("(cd ./{} && {install_check})", quote(dir)));
                let command = places.collect::<Vec<_>>().join(" || ");
                suite_runner
                    .check(revision, "a look for the coverage tool", &command)?
                    .passed()
            }
        };
        let is_first = installed.insert(call.label(), has_tool).is_none();
        if has_tool {
            measurable.push(call.clone());
        } else if is_first {
            notes.push(format!(
                "The project does not have {}, so no coverage was measured with {}.",
                tool.name,
                call.label()
            ));
        }
    }
    Ok(measurable)
}

/// Counts the changed lines of `file` that ran, and joins those that did not into ranges.
fn add_file(coverage: &mut ChangedLineCoverage, file: &EditedFile, measured: &BTreeMap<usize, bool>) {
    let called_lines = file.new.called_lines(&file.product_lines);
    coverage.covered_lines += called_lines
        .iter()
        .filter(|line| measured.get(line) == Some(&true))
        .count();
    for &line in &file.product_lines {
        if measured.get(&line) != Some(&false) {
            continue;
        }
        match coverage.uncovered.last_mut() {
            Some(range) if range.file == file.path && range.end + 1 == line => range.end = line,
            _ => coverage.uncovered.push(LineRange {
                file: file.path.clone(),
                start: line,
                end: line,
            }),
        }
    }
}

/// Adds the records of an LCOV file to `lines`.
pub(super) fn read(report: &TestRunnerReport, lcov: &str, lines: &mut LineCoverage) {
    let mut file = String::new();
    for record in lcov.lines() {
        if let Some(path) = record.strip_prefix("SF:") {
            file = report.relative(path);
        } else if let Some((line, count)) = record.strip_prefix("DA:").and_then(|rest| rest.split_once(','))
            && let Ok(line) = line.parse()
        {
            *lines.entry(file.clone()).or_default().entry(line).or_default() |= !count.starts_with('0');
        }
    }
}
