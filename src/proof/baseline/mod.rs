//! Compares the failures of two finished test runs, from Vitest's text or from JUnit XML.

mod run;
mod vitest;

use std::collections::BTreeSet;

use anyhow::{Result, bail, ensure};
use regex_lite::Regex;
use serde::Serialize;

use super::runners::junit;
use crate::model::proof_record::TestOutcome;
pub use run::BaselineRun;

/// The names of the failures of two test runs, sorted by how the runs differ in each.
#[derive(Default, Serialize)]
pub struct BaselineComparison {
    pub new_failures: Vec<String>,
    pub changed_failures: Vec<String>,
    pub matching_failures: Vec<String>,
    /// These tests may be mended, or may not have run.
    pub baseline_only_failures: Vec<String>,
}

/// Reads the log of one test run. `root` is a prefix of its paths that stands for the checkout.
pub fn read(text: &str, root: Option<&str>, drops_dependency_prefixes: bool) -> Result<BaselineRun> {
    let plain = anstream::adapter::strip_str(&text.replace("\r\n", "\n")).to_string();
    let mut text = plain.trim_start_matches('\u{feff}').to_owned();
    if let Some(root) = root
        .map(|root| root.trim_end_matches('/'))
        .filter(|root| !root.is_empty())
    {
        let whole = Regex::new(&format!(
            r#"(?m)(^|[^\w./-]|file://){}([^\w.-]|$)"#,
            regex_lite::escape(root)
        ))?;
        text = whole.replace_all(&text, "${1}ROOT${2}").into_owned();
    }
    if drops_dependency_prefixes {
        let frame = Regex::new(r"(?m)^( *❯ (?:\S+ )*?)(?:\.\./)+node_modules/")?;
        text = frame.replace_all(&text, "${1}node_modules/").into_owned();
    }
    let record = if text.trim_start().starts_with('<') {
        of_junit(text.trim_start())?
    } else {
        vitest::read(&text)?
    };
    ensure!(record.tests > 0, "it reports no test");
    Ok(record)
}

fn of_junit(xml: &str) -> Result<BaselineRun> {
    let mut record = BaselineRun {
        format: "junit",
        ..BaselineRun::default()
    };
    let mut seen = BTreeSet::new();
    for case in junit::parse(xml)? {
        let name = case.full_name();
        ensure!(seen.insert(name.clone()), "it lists {name} twice");
        if case.outcome == TestOutcome::Skipped {
            record.disabled += 1;
        } else {
            record.ran.insert(name.clone());
        }
        if case.outcome.is_failure() {
            record.failures.insert(name, case.detail.trim().to_owned());
        }
    }
    record.tests = seen.len();
    Ok(record)
}

/// An error means that the two runs cannot be compared.
pub fn compare(baseline: &BaselineRun, candidate: &BaselineRun) -> Result<BaselineComparison> {
    ensure!(
        baseline.format == candidate.format,
        "one is {} and the other is {}",
        baseline.format,
        candidate.format
    );
    for (what, old, new) in [
        ("tests", baseline.tests, candidate.tests),
        ("files", baseline.files, candidate.files),
    ] {
        ensure!(new >= old, "the candidate has fewer {what}: {new}, against {old}");
    }
    ensure!(
        candidate.disabled <= baseline.disabled,
        "the candidate disables more tests: {}, against {}",
        candidate.disabled,
        baseline.disabled
    );
    if let Some(lost) = baseline.ran.difference(&candidate.ran).next() {
        bail!("the candidate no longer runs {lost}");
    }
    let mut comparison = BaselineComparison::default();
    for (name, diagnostic) in &candidate.failures {
        match baseline.failures.get(name) {
            None => comparison.new_failures.push(name.clone()),
            Some(old) if old == diagnostic => comparison.matching_failures.push(name.clone()),
            Some(_) => comparison.changed_failures.push(name.clone()),
        }
    }
    let baseline_only = baseline
        .failures
        .keys()
        .filter(|name| !candidate.failures.contains_key(*name));
    comparison.baseline_only_failures = baseline_only.cloned().collect();
    Ok(comparison)
}
