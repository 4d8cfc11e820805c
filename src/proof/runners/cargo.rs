//! `cargo test`. A unit is a target, such as `core/test:api`: its package's folder, its kind and its name.
//!
//! On a stable toolchain the test harness writes only text. Its lines count only where they add up to its own summary.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};
use serde_json::Value;

use super::adapter::{CoverageTool, TestRunner};
use super::arguments::{split_at, without};
use super::kind::{TestRunnerAbility, TestRunnerHook, TestRunnerKind};
use super::report::{LCOV, TestRunnerReport};
use super::request::{TestRunMode, TestRunnerRequest};
use super::results::{SourcePosition, SuiteFault, TestResult, TestResults};
use crate::model::proof_record::TestOutcome;
use crate::model::scope::{is_within, split, upwards};
use crate::proof::syntax::Language;

pub const CARGO: TestRunnerKind = TestRunnerKind {
    key: "cargo",
    name: "cargo test",
    language: Some(Language::Rust),
    hook: TestRunnerHook::Shim {
        programs: &["cargo"],
        script: include_str!("../../../config/hooks/cargo.sh"),
    },
    abilities: &[TestRunnerAbility::IsolatesUnits, TestRunnerAbility::SharesABuild],
};

/// The adapter for `cargo test`.
pub struct CargoTestRunner;

impl TestRunner for CargoTestRunner {
    fn arguments(&self, own: &[String], request: &TestRunnerRequest) -> Vec<String> {
        let (options, harness) = split_at(own, "--");
        let mut options = options.to_vec();
        let mut harness = harness.to_vec();
        let targets: BTreeSet<_> = request
            .units()
            .into_iter()
            .filter_map(|unit| split(unit).1.split_once(':'))
            .collect();
        let has_only_doctests = !targets.is_empty() && targets.iter().all(|(kind, _)| *kind == "doc");
        if !targets.is_empty() && targets.iter().all(|(kind, _)| *kind != "doc") {
            let all = ["--lib", "--bins", "--tests", "--examples", "--benches", "--all-targets"];
            options = without(&options, &all, &["--test", "--bin", "--example", "--bench"]);
            let flag = |(kind, name)| {
                if kind == "lib" {
                    "--lib".to_owned()
                } else {
                    format!("--{kind}={name}")
                }
            };
            options.extend(targets.into_iter().map(flag).collect::<BTreeSet<_>>());
            if let TestRunMode::Switch(_) = request.mode {
                harness = without(&harness, &["--exact"], &[]);
                let runner = Value::from(request.mutant_runner(CARGO.key).to_vec());
                options.push(format!("--config=target.'cfg(all())'.runner={runner}"));
            } else if !request.names().is_empty() {
                harness = without(&harness, &["--exact"], &[]);
                harness.push("--exact".to_owned());
                harness.extend(request.names().into_iter().map(str::to_owned));
            }
        }
        if has_only_doctests {
            options = [without(&options, &["--doc"], &[]), vec!["--doc".to_owned()]].concat();
            harness = without(&harness, &["--exact"], &[]);
            harness.extend(request.names().into_iter().map(|name| doctest_filter(name).to_owned()));
        }
        if let TestRunMode::Measure(_) = request.mode
            && let Some(at) = options.iter().position(|word| word == "test" || word == "t")
        {
            options.splice(at..=at, ["llvm-cov".to_owned(), "--lcov".to_owned()]);
            options.push(format!("--output-path={}", request.file(LCOV)));
        }
        [options, vec!["--".to_owned()], harness].concat()
    }

    fn read(&self, report: &TestRunnerReport, _: &str) -> Result<TestResults> {
        let log = report.read("output")?;
        let mut results = TestResults::default();
        let mut targets = BTreeMap::new();
        for line in log.lines().filter(|line| line.starts_with(r#"{"reason":"#)) {
            let Ok(message) = serde_json::from_str::<Value>(line) else {
                continue;
            };
            if let Some(fault) = compiler_error(report, &message) {
                results.faults.push(fault);
            }
            targets.extend(targets_of(report, &message));
        }
        let sections = split_by_target(&log, &targets);
        ensure!(
            !sections.is_empty() || !results.faults.is_empty() || report.exit_code == Some(0),
            "it ran no test"
        );
        for (target, lines) in sections {
            read_section(report, target, &lines, &mut results);
        }
        Ok(results)
    }

    fn coverage_tool(&self, _: &str) -> Option<CoverageTool> {
        Some(CoverageTool::separate("cargo-llvm-cov", "command -v cargo-llvm-cov"))
    }
}

/// One set of tests that Cargo runs: a test executable, or the doctests of a library.
pub(super) struct CargoTestTarget {
    pub unit: String,
    /// The folder of its source.
    pub home: String,
}

/// The lines that each target printed, in the order in which the targets ran.
fn split_by_target<'a>(
    log: &'a str,
    targets: &'a BTreeMap<String, CargoTestTarget>,
) -> Vec<(&'a CargoTestTarget, Vec<&'a str>)> {
    let mut sections: Vec<(&CargoTestTarget, Vec<&str>)> = Vec::new();
    for line in log.lines() {
        let executable = line
            .strip_prefix("     Running ")
            .and_then(|rest| rest.trim_end_matches(')').rsplit('/').next());
        let name = executable.or(line.strip_prefix("   Doc-tests "));
        if let Some(target) = name.and_then(|name| targets.get(name)) {
            sections.push((target, Vec::new()));
        } else if let Some((_, lines)) = sections.last_mut() {
            lines.push(line);
        }
    }
    sections
}

/// The targets of an artifact, each by the name that Cargo prints as it runs them.
pub(super) fn targets_of(report: &TestRunnerReport, artifact: &Value) -> Vec<(String, CargoTestTarget)> {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let manifest = text(&artifact["manifest_path"]);
    if artifact["reason"] != "compiler-artifact" || !std::path::Path::new(&manifest).starts_with(&report.root) {
        return Vec::new();
    }
    let described = &artifact["target"];
    let name = text(&described["name"]);
    let root_file = report.relative(&text(&described["src_path"]));
    let target_of_kind = |kind: &str| CargoTestTarget {
        unit: report.relative(&format!("{}/{kind}:{name}", split(&manifest).0)),
        home: split(&root_file).0.to_owned(),
    };
    let kind = text(&described["kind"][0]);
    let kind = if ["bin", "test", "example", "bench"].contains(&kind.as_str()) {
        &kind
    } else {
        "lib"
    };
    let mut targets = Vec::new();
    if kind == "lib" {
        targets.push((name.replace('-', "_"), target_of_kind("doc")));
    }
    if artifact["profile"]["test"] == true
        && let Some(executable) = artifact["executable"].as_str()
    {
        targets.push((split(executable).1.to_owned(), target_of_kind(kind)));
    }
    targets
}

pub(super) fn compiler_error(report: &TestRunnerReport, event: &Value) -> Option<SuiteFault> {
    let message = &event["message"];
    if message["level"] != "error" {
        return None;
    }
    let root_file = report.relative(event["target"]["src_path"].as_str()?);
    let primary_spans = message["spans"]
        .as_array()?
        .iter()
        .filter(|span| span["is_primary"] == true);
    let positions: Vec<_> = primary_spans
        .filter_map(|span| position_of(report, span, &root_file))
        .collect();
    let mut text = format!("Error: {}", message["message"].as_str().unwrap_or_default());
    for SourcePosition { file, line, column } in &positions {
        text += &format!("\n{file}:{line}:{}", column.unwrap_or(1));
    }
    let file = positions.first()?.file.clone();
    Some(SuiteFault {
        suite: report.suite.clone(),
        file,
        text,
        positions,
    })
}

/// Where a span of the compiler's lies, outside of any macro. `root_file` is that of the target which was compiled.
fn position_of(report: &TestRunnerReport, mut span: &Value, root_file: &str) -> Option<SourcePosition> {
    while span["expansion"].is_object() {
        span = &span["expansion"]["span"];
    }
    // The compiler names a file from the top of its workspace, which may lie above the suite's folder.
    let name = span["file_name"].as_str()?;
    let path_from = |dir| report.relative(&report.root.join(dir).join(name).to_string_lossy());
    let in_the_target = upwards(&report.dir)
        .map(path_from)
        .find(|file| is_within(file, split(root_file).0));
    let file = in_the_target.unwrap_or_else(|| report.relative(name));
    let number = |key: &str| usize::try_from(span[key].as_u64()?).ok();
    Some(SourcePosition {
        file,
        line: number("line_start")?,
        column: number("column_start"),
    })
}

/// What the test harness printed for one target.
#[derive(Default)]
struct CargoHarnessOutput<'a> {
    /// The name and the result of each test, as they were printed.
    tests: Vec<(&'a str, &'a str)>,
    /// The output of each test that failed.
    details: BTreeMap<&'a str, String>,
    /// How many tests the harness said that it would run.
    announced: usize,
    has_a_summary: bool,
}

impl<'a> CargoHarnessOutput<'a> {
    fn parse(lines: &[&'a str]) -> CargoHarnessOutput<'a> {
        let mut output = CargoHarnessOutput::default();
        // This is the test whose captured output the lines belong to.
        let mut failing = None;
        for &line in lines {
            if let Some(name) = line
                .strip_prefix("---- ")
                .and_then(|rest| rest.strip_suffix(" stdout ----"))
            {
                failing = Some(name);
            } else if line == "failures:" {
                failing = None;
            } else if line.starts_with("test result: ") {
                failing = None;
                output.has_a_summary = true;
            } else if let Some(name) = failing {
                output.details.entry(name).or_default().extend([line, "\n"]);
            } else if let Some(count) = announced_count(line) {
                output.announced = count.saturating_add(output.announced);
            } else if let Some((name, result)) =
                line.split_once("test ").and_then(|(_, rest)| rest.rsplit_once(" ... "))
            {
                let name = name
                    .trim_end_matches(" - should panic")
                    .trim_end_matches(" - compile fail")
                    .trim_end_matches(" - compile");
                output.tests.push((name, result));
            }
        }
        output
    }
}

/// Reads a line such as `running 3 tests`.
fn announced_count(line: &str) -> Option<usize> {
    line.strip_prefix("running ")?.split(' ').next()?.parse().ok()
}

/// The line in a doctest's name, such as `src/lib.rs - f (line 2)`. Other tests have none.
fn doctest_line(name: &str) -> Option<usize> {
    let (_, rest) = name.rsplit_once("(line ")?;
    rest.trim_end_matches(')').parse().ok()
}

/// A part of a doctest's name that selects it, with all others of its item. rustdoc splits a filter at its spaces.
fn doctest_filter(name: &str) -> &str {
    let mut words = name.split(' ').filter(|word| *word != "-" && !word.starts_with('#'));
    words.next_back().unwrap_or(name)
}

/// The function that defines a test. rstest names each of its cases below that.
pub(super) fn title_of(name: &str) -> &str {
    name.rsplit("::")
        .find(|part| !part.starts_with("case_"))
        .unwrap_or(name)
}

fn read_section(report: &TestRunnerReport, target: &CargoTestTarget, lines: &[&str], results: &mut TestResults) {
    let CargoHarnessOutput {
        mut tests,
        mut details,
        announced,
        has_a_summary,
    } = CargoHarnessOutput::parse(lines);
    if tests.len() != announced || announced > 0 && !has_a_summary {
        results.is_cut_short = true;
        let last_lines = lines[lines.len().saturating_sub(8)..].join("\n");
        let text = format!(
            "{announced} tests began, and {} were reported.\n{last_lines}",
            tests.len()
        );
        results.faults.push(SuiteFault {
            file: target.unit.clone(),
            positions: Vec::new(),
            ..SuiteFault::new(report, "", &text)
        });
    }
    // Tests end in any order.
    tests.sort_by_key(|(name, _)| *name);
    // A doctest's line moves with any edit above it, so it is known by its place among its item's.
    tests.sort_by_key(|(name, _)| doctest_line(name));
    let failures: BTreeSet<_> = lines
        .iter()
        .skip_while(|line| **line != "failures:")
        .map(|line| line.trim())
        .collect();
    let mut counts = BTreeMap::new();
    for (printed, result) in tests {
        let detail = details.remove(printed).unwrap_or_default();
        let outcome = match result {
            "ok" => TestOutcome::Passed,
            _ if result.starts_with("ignored") => TestOutcome::Skipped,
            // With one thread, what a test writes past the capture comes between its name and its result.
            _ if has_a_summary && !result.ends_with("FAILED") && !failures.contains(printed) => TestOutcome::Passed,
            _ if detail.contains("assertion") => TestOutcome::Failed,
            _ => TestOutcome::Broken,
        };
        let is_a_doctest = doctest_line(printed).is_some();
        let item = printed.split("(line ").next().unwrap_or(printed).trim_end();
        let count = counts.entry(item).or_insert(0);
        *count += 1;
        let name = if is_a_doctest && *count > 1 {
            format!("{item} #{count}")
        } else {
            item.to_owned()
        };
        let title = if is_a_doctest { "" } else { title_of(item) };
        let case = TestResult::new(outcome, detail, title.to_owned(), vec![target.home.clone()]);
        results.add(report.id(target.unit.clone(), name), case);
    }
}
