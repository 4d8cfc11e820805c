//! Compares the failures of two finished test runs, from Vitest's text or from JUnit XML.

mod vitest;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail, ensure};
use regex_lite::Regex;
use serde::Serialize;

use super::runners::junit;
use crate::model::proof_record::TestOutcome;

#[derive(Default, Serialize)]
pub struct BaselineRun {
    pub format: &'static str,
    pub tests: usize,
    pub files: usize,
    /// Skipped, or still to be written.
    pub disabled: usize,
    /// Each failure's diagnostic, by its identity.
    pub failures: BTreeMap<String, String>,
    /// Only JUnit XML names the tests that did not fail.
    #[serde(skip)]
    ran: BTreeSet<String>,
}

#[derive(Serialize)]
pub struct BaselineComparison {
    pub new_failures: Vec<String>,
    pub changed_failures: Vec<String>,
    pub matching_failures: Vec<String>,
    /// They may be mended, or may not have run.
    pub baseline_only_failures: Vec<String>,
}

/// `root` is a prefix that stands for the checkout.
pub fn read(text: &str, root: Option<&str>, drops_dependency_prefixes: bool) -> Result<BaselineRun> {
    let mut text =
        anstream::adapter::strip_str(&text.replace("\r\n", "\n")).to_string().trim_start_matches('\u{feff}').to_owned();
    if let Some(root) = root.map(|root| root.trim_end_matches('/')).filter(|root| !root.is_empty()) {
        let whole = Regex::new(&format!(r#"(?m)(^|[^\w./-]|file://){}([^\w.-]|$)"#, regex_lite::escape(root)))?;
        text = whole.replace_all(&text, "${1}ROOT${2}").into_owned();
    }
    if drops_dependency_prefixes {
        let frame = Regex::new(r"(?m)^( *❯ (?:\S+ )*?)(?:\.\./)+node_modules/")?;
        text = frame.replace_all(&text, "${1}node_modules/").into_owned();
    }
    let record = if text.trim_start().starts_with('<') { of_junit(text.trim_start())? } else { vitest::read(&text)? };
    ensure!(record.tests > 0, "it reports no test");
    Ok(record)
}

fn of_junit(xml: &str) -> Result<BaselineRun> {
    let (mut record, mut seen) = (BaselineRun { format: "junit", ..BaselineRun::default() }, BTreeSet::new());
    for case in junit::parse(xml)? {
        let name = case.full_name();
        ensure!(seen.insert(name.clone()), "it lists {name} twice");
        record.disabled += usize::from(case.outcome == TestOutcome::Skipped);
        record.ran.extend((case.outcome != TestOutcome::Skipped).then(|| name.clone()));
        record.failures.extend(case.outcome.is_failure().then(|| (name, case.detail.trim().to_owned())));
    }
    Ok(BaselineRun { tests: seen.len(), ..record })
}

/// An error means that the two runs cannot be compared.
pub fn compare(baseline: &BaselineRun, candidate: &BaselineRun) -> Result<BaselineComparison> {
    ensure!(baseline.format == candidate.format, "one is {} and the other is {}", baseline.format, candidate.format);
    for (what, old, new) in [("tests", baseline.tests, candidate.tests), ("files", baseline.files, candidate.files)] {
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
    let names = |keeps: &dyn Fn(Option<&String>, &String) -> bool| {
        let kept = candidate.failures.iter().filter(|(name, now)| keeps(baseline.failures.get(*name), now));
        kept.map(|(name, _)| name.clone()).collect()
    };
    Ok(BaselineComparison {
        new_failures: names(&|was, _| was.is_none()),
        changed_failures: names(&|was, now| was.is_some_and(|was| was != now)),
        matching_failures: names(&|was, now| was == Some(now)),
        baseline_only_failures: baseline
            .failures
            .keys()
            .filter(|name| !candidate.failures.contains_key(*name))
            .cloned()
            .collect(),
    })
}
