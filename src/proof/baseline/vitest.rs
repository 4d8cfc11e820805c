//! Reads the text of Vitest's default reporter, and refuses a log that does not add up.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, bail, ensure};

use super::run::BaselineRun;

/// The character of the lines that Vitest draws between the parts of its log.
const RULE: &str = "⎯";

pub fn read(text: &str) -> Result<BaselineRun> {
    let lines: Vec<_> = text.lines().map(str::trim_end).collect();
    let is_unhandled =
        |line: &&str| line.starts_with(RULE) && (line.contains("Unhandled") || line.contains("Uncaught"));
    ensure!(!lines.iter().any(is_unhandled), "it reports unhandled errors");
    let summaries: Vec<_> = (0..lines.len())
        .filter(|at| lines[*at].trim_start().starts_with("Test Files "))
        .collect();
    let &[end] = &summaries[..] else {
        bail!("it is not the log of one finished run of Vitest's default reporter")
    };
    let row = |label: &str| {
        lines[end..]
            .iter()
            .find_map(|line| line.trim_start().strip_prefix(label))
    };
    ensure!(row("Duration ").is_some(), "it ends before its summary does");
    ensure!(row("Errors ").is_none(), "it reports unhandled errors");
    let files = counts(row("Test Files "))?;
    let tests = counts(row("Tests "))?;

    let VitestFailureList { failures, failed_tests } = list_failures(&lines[..end])?;
    let failed_files: BTreeSet<_> = failures
        .keys()
        .flat_map(|name| name.split(" > ").next()?.split(" [ ").next())
        .collect();
    let count = |counts: &BTreeMap<&str, usize>, kind| counts.get(kind).copied().unwrap_or(0);
    for (what, listed, stated) in [
        ("tests", failed_tests, count(&tests, "failed")),
        ("files", failed_files.len(), count(&files, "failed")),
    ] {
        ensure!(
            listed == stated,
            "it lists {listed} failed {what}, and its summary says {stated}"
        );
    }
    let disabled = ["skipped", "todo", "expected fail"]
        .map(|kind| count(&tests, kind))
        .iter()
        .sum();
    Ok(BaselineRun {
        format: "vitest",
        tests: tests.values().sum(),
        files: files.values().sum(),
        disabled,
        failures,
        ..BaselineRun::default()
    })
}

/// The failures that a log lists ahead of its summary.
#[derive(Default)]
struct VitestFailureList {
    /// Each failure's diagnostic, by its name.
    failures: BTreeMap<String, String>,
    /// How many of the failures are of tests, and not of whole files.
    failed_tests: usize,
}

/// Several `FAIL` lines in a row share the diagnostic that follows them.
fn list_failures(lines: &[&str]) -> Result<VitestFailureList> {
    let mut list = VitestFailureList::default();
    let mut section = None;
    let mut names = Vec::new();
    let mut diagnostic = Vec::new();
    for line in lines.iter().copied().chain([RULE]) {
        let is_a_rule = line.starts_with(RULE);
        let name = if section.is_some() {
            line.trim_start().strip_prefix("FAIL ").map(str::trim)
        } else {
            None
        };
        if is_a_rule || name.is_some() && !diagnostic.is_empty() {
            let signature = diagnostic.join("\n").trim().to_owned();
            for name in names.drain(..) {
                ensure!(!signature.is_empty(), "{name} has no diagnostic");
                let earlier = list.failures.insert(String::from(name), signature.clone());
                ensure!(earlier.is_none(), "it lists {name} twice");
                if section == Some("Failed Tests") {
                    list.failed_tests += 1;
                }
            }
            diagnostic.clear();
        }
        if is_a_rule
            && let Some(title) = ["Failed Suites", "Failed Tests"]
                .into_iter()
                .find(|title| line.contains(title))
        {
            section = Some(title);
        }
        if let Some(name) = name {
            names.push(name);
        } else if !names.is_empty() {
            diagnostic.push(line);
        }
    }
    Ok(list)
}

/// Reads a row of the summary, such as `2 failed | 1 passed (3)`.
fn counts(row: Option<&str>) -> Result<BTreeMap<&str, usize>> {
    row.and_then(parse_counts)
        .context("its summary has no tests, or does not add up")
}

fn parse_counts(row: &str) -> Option<BTreeMap<&str, usize>> {
    let (parts, total) = row.trim().strip_suffix(')')?.rsplit_once(" (")?;
    let mut counts = BTreeMap::new();
    for part in parts.split(" | ") {
        let (count, kind) = part.split_once(' ')?;
        counts.insert(kind, count.parse().ok()?);
    }
    let sum = counts
        .values()
        .try_fold(0_usize, |sum, count| sum.checked_add(*count))?;
    (total.parse() == Ok(sum)).then_some(counts)
}
