//! Reads the text of Vitest's default reporter, and refuses a log that does not add up.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, bail, ensure};

use super::BaselineRun;

const RULE: &str = "⎯";

pub fn read(text: &str) -> Result<BaselineRun> {
    let lines: Vec<_> = text.lines().map(str::trim_end).collect();
    let is_unhandled =
        |line: &&str| line.starts_with(RULE) && (line.contains("Unhandled") || line.contains("Uncaught"));
    ensure!(!lines.iter().any(is_unhandled), "it reports unhandled errors");
    let summaries: Vec<_> = (0..lines.len()).filter(|at| lines[*at].trim_start().starts_with("Test Files ")).collect();
    let &[end] = &summaries[..] else { bail!("it is not the log of one finished run of Vitest's default reporter") };
    let row = |label: &str| lines[end..].iter().find_map(|line| line.trim_start().strip_prefix(label));
    ensure!(row("Duration ").is_some(), "it ends before its summary does");
    ensure!(row("Errors ").is_none(), "it reports unhandled errors");
    let (files, tests) = (counts(row("Test Files "))?, counts(row("Tests "))?);

    let (mut failures, mut failed_tests, mut section) = (BTreeMap::new(), 0, None);
    let (mut names, mut diagnostic) = (Vec::new(), Vec::new());
    for line in lines[..end].iter().copied().chain([RULE]) {
        let name = line.trim_start().strip_prefix("FAIL ").map(str::trim).filter(|_| section.is_some());
        if line.starts_with(RULE) || name.is_some() && !diagnostic.is_empty() {
            let signature = diagnostic.join("\n").trim().to_owned();
            for name in names.drain(..) {
                ensure!(!signature.is_empty(), "{name} has no diagnostic");
                ensure!(failures.insert(String::from(name), signature.clone()).is_none(), "it lists {name} twice");
                failed_tests += usize::from(section == Some("Failed Tests"));
            }
            diagnostic.clear();
            section = ["Failed Suites", "Failed Tests"]
                .into_iter()
                .find(|title| line.starts_with(RULE) && line.contains(title))
                .or(section);
        }
        match name {
            Some(name) => names.push(name),
            None if !names.is_empty() => diagnostic.push(line),
            None => {}
        }
    }
    let failed_files: BTreeSet<_> =
        failures.keys().flat_map(|name| name.split(" > ").next()?.split(" [ ").next()).collect();
    let count = |counts: &BTreeMap<&str, usize>, kind| counts.get(kind).copied().unwrap_or(0);
    for (what, listed, stated) in
        [("tests", failed_tests, count(&tests, "failed")), ("files", failed_files.len(), count(&files, "failed"))]
    {
        ensure!(listed == stated, "it lists {listed} failed {what}, and its summary says {stated}");
    }
    let disabled = ["skipped", "todo", "expected fail"].map(|kind| count(&tests, kind)).iter().sum();
    Ok(BaselineRun {
        format: "vitest",
        tests: tests.values().sum(),
        files: files.values().sum(),
        disabled,
        failures,
        ..BaselineRun::default()
    })
}

/// `2 failed | 1 passed (3)`
fn counts(row: Option<&str>) -> Result<BTreeMap<&str, usize>> {
    let read = || {
        let (parts, total) = row?.trim().strip_suffix(')')?.rsplit_once(" (")?;
        let parts = parts
            .split(" | ")
            .map(|part| part.split_once(' ').and_then(|(count, kind)| Some((kind, count.parse().ok()?))));
        let parts: BTreeMap<_, usize> = parts.collect::<Option<_>>()?;
        let sum = parts.values().try_fold(0_usize, |sum, count| sum.checked_add(*count))?;
        (total.parse() == Ok(sum)).then_some(parts)
    };
    read().context("its summary has no tests, or does not add up")
}
