//! Which changed product lines the proving tests execute, by the project's own coverage tool.

use std::collections::BTreeMap;

use anyhow::Result;

use super::change::Change;
use super::commands::Suite;
use super::runners::{Mode, RunnerReport, quote};
use super::suite_runner::{SuiteRun, SuiteRunner};
use crate::model::fault::Fault;
use crate::model::proof_record::{Coverage, LineRange, TestId};
use crate::model::scope::upwards;

/// Whether each measured line of each file was executed.
type Lines = BTreeMap<String, BTreeMap<usize, bool>>;

pub fn measure(
    suite_runner: &mut SuiteRunner,
    change: &Change,
    suite: &Suite,
    only: &[TestId],
    notes: &mut Vec<String>,
) -> Result<Coverage, Fault> {
    let changed: Vec<_> = change.edited.iter().filter(|file| !file.product_lines.is_empty()).collect();
    let paths: Vec<_> = changed.iter().map(|file| file.path.clone()).collect();
    let (mut coverage, mut lines, revision) = (Coverage::default(), Lines::new(), &change.candidate.revision);
    let mut measurable = suite.clone();
    measurable.calls.clear();
    let mut installed = BTreeMap::new();
    for call in
        suite.calls.iter().filter(|call| !paths.is_empty() && only.iter().any(|test| suite.is_run_by(call, test)))
    {
        let (tool, is_installed) = call.runner.coverage_tool(&call.program(&suite_runner.check_runner.repository.root));
        let has_tool = match installed.get(&call.label()) {
            Some(known) => *known,
            None if is_installed == "true" => true,
            None => {
                let places = upwards(&call.dir).map(|dir| format!("(cd ./{} && {is_installed})", quote(dir)));
                let question = places.collect::<Vec<_>>().join(" || ");
                suite_runner.check(revision, "a look for the coverage tool", &question)?.passed()
            }
        };
        let is_first = installed.insert(call.label(), has_tool).is_none();
        if has_tool {
            measurable.calls.push(call.clone());
        } else if is_first {
            notes.push(format!("The project does not have {tool}, so no coverage was measured with {}.", call.label()));
        }
    }
    let trial =
        SuiteRun { mode: Mode::Measure(&paths), ..SuiteRun::of("the proving tests under coverage", &measurable, only) };
    suite_runner.each(revision, trial, |finished| {
        for (_, report) in finished.calls() {
            let tool = report.runner.coverage_tool("").0.to_owned();
            match report.runner.read_coverage(&report) {
                Ok(lcov) => {
                    read(&report, &lcov, &mut lines);
                    coverage.tools.extend((!coverage.tools.contains(&tool)).then_some(tool));
                }
                Err(error) => notes.push(format!("{tool} measured nothing: {error:#}.")),
            }
        }
    })?;
    for file in changed {
        let Some(measured) = lines.get(&file.path) else {
            coverage.unmeasured.push(file.path.clone());
            continue;
        };
        coverage.covered_lines +=
            file.new.called_lines(&file.product_lines).iter().filter(|line| measured.get(line) == Some(&true)).count();
        for line in file.product_lines.iter().copied().filter(|line| measured.get(line) == Some(&false)) {
            match coverage.uncovered.last_mut().filter(|hunk| hunk.file == file.path && hunk.end + 1 == line) {
                Some(hunk) => hunk.end = line,
                None => coverage.uncovered.push(LineRange { file: file.path.clone(), start: line, end: line }),
            }
        }
    }
    Ok(coverage)
}

pub(super) fn read(report: &RunnerReport, lcov: &str, lines: &mut Lines) {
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
