//! Which changed product lines the proving tests execute, by the project's own coverage tool.

use std::collections::BTreeMap;

use anyhow::Result;

use super::bench::{Bench, Trial};
use super::change::Change;
use super::runners::{Mode, Order, Suite, quote};
use crate::run::scope::upwards;
use crate::run::verification::{Coverage, Hunk, TestId};

/// Whether each measured line of each file was executed.
type Lines = BTreeMap<String, BTreeMap<usize, bool>>;

pub fn measure(
    bench: &mut Bench,
    change: &Change,
    suites: &[Suite],
    only: &[TestId],
    notes: &mut Vec<String>,
) -> Result<Coverage> {
    let changed: Vec<_> = change.edited.iter().filter(|file| !file.product_lines.is_empty()).collect();
    let paths: Vec<_> = changed.iter().map(|file| file.path.clone()).collect();
    let (mut coverage, mut lines, revision) = (Coverage::default(), Lines::new(), &change.candidate.revision);
    for suite in suites
        .iter()
        .filter(|suite| !paths.is_empty() && (only.is_empty() || only.iter().any(|test| test.suite == suite.label())))
    {
        let (tool, is_installed) = suite.runner.coverage_tool();
        let places = upwards(&suite.dir).map(|dir| format!("(cd ./{} && {is_installed})", quote(dir)));
        let question = places.collect::<Vec<_>>().join(" || ");
        if is_installed != "true" && !bench.check(revision, "a look for the coverage tool", &question)?.passed() {
            notes
                .push(format!("The project does not have {tool}, so no coverage was measured with {}.", suite.label()));
            continue;
        }
        let trial = Trial {
            mode: Mode::Measure(&paths),
            ..Trial::of("the proving tests under coverage", std::slice::from_ref(suite), only)
        };
        bench.each(revision, trial, |order, _, _| match suite.runner.read_coverage(order) {
            Ok(lcov) => {
                read(order, &lcov, &mut lines);
                coverage.tools.push(tool.to_owned());
            }
            Err(error) => notes.push(format!("{tool} measured nothing: {error:#}.")),
        })?;
    }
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
                None => coverage.uncovered.push(Hunk { file: file.path.clone(), start: line, end: line }),
            }
        }
    }
    Ok(coverage)
}

pub(super) fn read(order: &Order, lcov: &str, lines: &mut Lines) {
    let mut file = String::new();
    for record in lcov.lines() {
        if let Some(path) = record.strip_prefix("SF:") {
            file = order.relative(path);
        } else if let Some((line, count)) = record.strip_prefix("DA:").and_then(|rest| rest.split_once(','))
            && let Ok(line) = line.parse()
        {
            *lines.entry(file.clone()).or_default().entry(line).or_default() |= !count.starts_with('0');
        }
    }
}
