//! Any other runner, through a command that writes JUnit XML where `{junit}` says. It cannot select tests.

use std::fs;

use anyhow::{Context, Result, ensure};

use super::results::{Case, Results};
use super::{Mode, Order, Runner, quote};
use crate::proof::syntax::Language;
use crate::run::verification::Outcome;

const PLACEHOLDER: &str = "{junit}";

pub struct Junit(String);

pub struct TestCase {
    pub class: String,
    pub name: String,
    pub file: String,
    pub outcome: Outcome,
    pub detail: String,
}

pub fn recognise(command: &str) -> Option<Box<dyn Runner>> {
    command.contains(PLACEHOLDER).then(|| Box::new(Junit(command.to_owned())) as _)
}

/// The command as a check runs it, where nobody reads its report.
pub fn without_report(command: &str) -> String {
    command.replace(PLACEHOLDER, r#""$(mktemp -d)/junit.xml""#)
}

pub fn parse(xml: &str) -> Result<Vec<TestCase>> {
    let document = roxmltree::Document::parse(xml).context("its JUnit XML is malformed")?;
    ensure!(document.root_element().tag_name().name().starts_with("testsuite"), "its XML is not JUnit's");
    let read = |case: roxmltree::Node| {
        let text = |node: roxmltree::Node, key| node.attribute(key).unwrap_or_default().to_owned();
        let marks = [("failure", Outcome::Failed), ("error", Outcome::Broken), ("skipped", Outcome::Skipped)];
        let mark = marks
            .iter()
            .find_map(|(tag, outcome)| Some((case.children().find(|child| child.has_tag_name(*tag))?, *outcome)));
        let detail = mark.map(|(node, _)| format!("{}\n{}", text(node, "message"), node.text().unwrap_or_default()));
        TestCase {
            class: case
                .attribute("classname")
                .or(case.parent_element().and_then(|suite| suite.attribute("name")))
                .unwrap_or_default()
                .to_owned(),
            name: text(case, "name"),
            file: text(case, "file"),
            outcome: mark.map_or(Outcome::Passed, |(_, outcome)| outcome),
            detail: detail.unwrap_or_default(),
        }
    };
    let cases: Vec<_> = document.descendants().filter(|node| node.has_tag_name("testcase")).map(read).collect();
    ensure!(cases.iter().all(|case| !case.name.is_empty()), "a test case in its JUnit XML has no name");
    Ok(cases)
}

impl TestCase {
    pub fn full_name(&self) -> String {
        if self.class.is_empty() || self.class == self.name {
            self.name.clone()
        } else {
            format!("{}.{}", self.class, self.name)
        }
    }
}

impl Runner for Junit {
    fn name(&self) -> &'static str {
        "JUnit"
    }

    fn language(&self) -> Option<Language> {
        None
    }

    fn command(&self, order: &Order) -> Result<String> {
        let command = self.0.replace(PLACEHOLDER, &order.file("junit.xml"));
        Ok(match order.mode {
            Mode::Measure(_) => {
                let places = format!("--reports-dir={} --temp-directory={}", order.file(""), order.file("c8"));
                format!("c8 --reporter=lcovonly {places} /bin/sh -c {}", quote(&command))
            }
            _ => command,
        })
    }

    /// Some runners make a folder of reports.
    fn read(&self, order: &Order, _: &str) -> Result<Results> {
        let folder = order.files.join("junit.xml");
        let names = match fs::read_dir(&folder).ok().filter(|_| !folder.is_symlink()) {
            Some(entries) => {
                entries.flatten().map(|entry| format!("junit.xml/{}", entry.file_name().display())).collect()
            }
            None => vec!["junit.xml".to_owned()],
        };
        let mut results = Results::default();
        for name in names.iter().filter(|name| name.ends_with(".xml")) {
            for case in parse(&order.read(name)?)? {
                let (id, homes) = (order.id(String::new(), case.full_name()), vec![order.relative(&case.file)]);
                let title = case.name.split('[').next().unwrap_or_default().to_owned();
                results.add(id, Case { outcome: case.outcome, detail: case.detail, title, homes });
            }
        }
        Ok(results)
    }

    fn coverage_tool(&self) -> (&'static str, String) {
        ("c8", "test -x node_modules/.bin/c8".to_owned())
    }
}
