//! `cargo test`. A unit is a target, such as `core/test:api`: its package's folder, its kind and its name.
//!
//! On a stable toolchain the test harness writes only text. Its lines count only where they add up to its own summary.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};
use serde_json::Value;

use super::results::{SourcePosition, SuiteFault, TestResult, TestResults};
use super::{LCOV, Mode, RunnerReport, RunnerRequest, TestRunner, split_at, without};
use crate::model::proof_record::TestOutcome;
use crate::model::scope::{is_within, split, upwards};
use crate::proof::syntax::Language;

pub struct Cargo;

impl TestRunner for Cargo {
    fn name(&self) -> &'static str {
        "cargo test"
    }

    fn language(&self) -> Option<Language> {
        Some(Language::Rust)
    }

    fn arguments(&self, own: &[String], order: &RunnerRequest) -> Vec<String> {
        let (options, harness) = split_at(own, "--");
        let (mut options, mut harness) = (options.to_vec(), harness.to_vec());
        let targets: BTreeSet<_> = order.units().into_iter().filter_map(|unit| split(unit).1.split_once(':')).collect();
        // Cargo runs no doctest together with a named target, so a selection that has one takes the whole call.
        if !targets.is_empty() && targets.iter().all(|(kind, _)| *kind != "doc") {
            let all = ["--lib", "--bins", "--tests", "--examples", "--benches", "--all-targets"];
            options = without(&options, &all, &["--test", "--bin", "--example", "--bench"]);
            let flag = |(kind, name)| if kind == "lib" { "--lib".to_owned() } else { format!("--{kind}={name}") };
            options.extend(targets.into_iter().map(flag).collect::<BTreeSet<_>>());
            if !order.names().is_empty() {
                harness = without(&harness, &["--exact"], &[]);
                harness.push("--exact".to_owned());
                harness.extend(order.names().into_iter().map(str::to_owned));
            }
        }
        if let Mode::Measure(_) = order.mode
            && let Some(at) = options.iter().position(|word| word == "test" || word == "t")
        {
            options.splice(at..=at, ["llvm-cov".to_owned(), "--lcov".to_owned()]);
            options.push(format!("--output-path={}", order.file(LCOV)));
        }
        [options, vec!["--".to_owned()], harness].concat()
    }

    fn read(&self, report: &RunnerReport, _: &str) -> Result<TestResults> {
        let log = report.read("output")?;
        let (mut results, mut targets) = (TestResults::default(), BTreeMap::new());
        let mut sections: Vec<(&(String, String), Vec<&str>)> = Vec::new();
        for message in
            log.lines().filter(|line| line.starts_with(r#"{"reason":"#)).flat_map(serde_json::from_str::<Value>)
        {
            results.faults.extend(compiler_error(report, &message));
            targets.extend(targets_of(report, &message));
        }
        for line in log.lines() {
            let executable =
                line.strip_prefix("     Running ").and_then(|rest| rest.trim_end_matches(')').rsplit('/').next());
            match executable.or(line.strip_prefix("   Doc-tests ")).and_then(|key| targets.get(key)) {
                Some(target) => sections.push((target, Vec::new())),
                None => sections.last_mut().into_iter().for_each(|(_, lines)| lines.push(line)),
            }
        }
        ensure!(!sections.is_empty() || !results.faults.is_empty() || report.exit_code == Some(0), "it ran no test");
        for ((unit, home), lines) in sections {
            read_section(report, unit, home, &lines, &mut results);
        }
        Ok(results)
    }

    fn coverage_tool(&self, _: &str) -> (&'static str, String) {
        ("cargo-llvm-cov", "command -v cargo-llvm-cov".to_owned())
    }
}

/// Each unit of an artifact, and the folder of its source, by the name that Cargo gives it as it runs.
fn targets_of(report: &RunnerReport, artifact: &Value) -> Vec<(String, (String, String))> {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let (target, manifest) = (&artifact["target"], text(&artifact["manifest_path"]));
    if artifact["reason"] != "compiler-artifact" || !std::path::Path::new(&manifest).starts_with(&report.root) {
        return Vec::new();
    }
    let (name, root_file) = (text(&target["name"]), report.relative(&text(&target["src_path"])));
    let place = |kind: &str| {
        (report.relative(&format!("{}/{kind}:{name}", split(&manifest).0)), split(&root_file).0.to_owned())
    };
    let kind = text(&target["kind"][0]);
    let kind = if ["bin", "test", "example", "bench"].contains(&kind.as_str()) { &kind } else { "lib" };
    let doc = (kind == "lib").then(|| (name.replace('-', "_"), place("doc")));
    let executable = artifact["executable"].as_str().filter(|_| artifact["profile"]["test"] == true);
    doc.into_iter().chain(executable.map(|path| (split(path).1.to_owned(), place(kind)))).collect()
}

fn compiler_error(report: &RunnerReport, event: &Value) -> Option<SuiteFault> {
    let (message, root_file) = (&event["message"], report.relative(event["target"]["src_path"].as_str()?));
    let spans = message["spans"].as_array().filter(|_| message["level"] == "error")?;
    let spot = |mut span: &Value| {
        while span["expansion"].is_object() {
            span = &span["expansion"]["span"];
        }
        // The compiler names a file from the top of its workspace, which may lie above the suite's folder.
        let name = span["file_name"].as_str()?;
        let from = |dir| report.relative(&report.root.join(dir).join(name).to_string_lossy());
        let file = upwards(&report.dir).map(from).find(|file| is_within(file, split(&root_file).0));
        let number = |key: &str| usize::try_from(span[key].as_u64()?).ok();
        let file = file.unwrap_or_else(|| report.relative(name));
        Some(SourcePosition { file, line: number("line_start")?, column: number("column_start") })
    };
    let spots: Vec<_> = spans.iter().filter(|span| span["is_primary"] == true).filter_map(spot).collect();
    let places =
        spots.iter().map(|SourcePosition { file, line, column }| format!("\n{file}:{line}:{}", column.unwrap_or(1)));
    let text = format!("Error: {}{}", message["message"].as_str().unwrap_or_default(), places.collect::<String>());
    Some(SuiteFault { suite: report.label(), file: spots.first()?.file.clone(), text, spots })
}

fn read_section(report: &RunnerReport, unit: &str, home: &str, lines: &[&str], results: &mut TestResults) {
    let (mut found, mut details, mut failing) = (Vec::new(), BTreeMap::<&str, String>::new(), None);
    let (mut announced, mut summaries) = (0, 0);
    for line in lines {
        if let Some(name) = line.strip_prefix("---- ").and_then(|rest| rest.strip_suffix(" stdout ----")) {
            failing = Some(name);
        } else if *line == "failures:" {
            failing = None;
        } else if line.starts_with("test result: ") {
            (failing, summaries) = (None, summaries + 1);
        } else if let Some(name) = failing {
            details.entry(name).or_default().extend([*line, "\n"]);
        } else if let Some(count) =
            line.strip_prefix("running ").and_then(|rest| rest.split(' ').next()?.parse::<usize>().ok())
        {
            announced = count.saturating_add(announced);
        } else if let Some((name, result)) = line.split_once("test ").and_then(|(_, rest)| rest.rsplit_once(" ... ")) {
            found.push((
                name.trim_end_matches(" - should panic")
                    .trim_end_matches(" - compile fail")
                    .trim_end_matches(" - compile"),
                result,
            ));
        }
    }
    if found.len() != announced || announced > 0 && summaries == 0 {
        results.is_cut_short = true;
        let text = format!(
            "{announced} tests began, and {} were reported.\n{}",
            found.len(),
            lines[lines.len().saturating_sub(8)..].join("\n")
        );
        results.faults.push(SuiteFault {
            file: unit.to_owned(),
            spots: Vec::new(),
            ..SuiteFault::new(report, "", &text)
        });
    }
    // Tests end in any order.
    found.sort_by_key(|(name, _)| *name);
    // A doctest's line moves with any edit above it, so it is known by its place among its item's.
    let line_of =
        |name: &str| name.rsplit_once("(line ").and_then(|(_, rest)| rest.trim_end_matches(')').parse::<usize>().ok());
    found.sort_by_key(|(name, _)| line_of(name));
    let failures: BTreeSet<_> = lines.iter().skip_while(|line| **line != "failures:").map(|line| line.trim()).collect();
    let mut seen = BTreeMap::new();
    for (printed, result) in found {
        let detail = details.remove(printed).unwrap_or_default();
        let outcome = match result {
            "ok" => TestOutcome::Passed,
            _ if result.starts_with("ignored") => TestOutcome::Skipped,
            // With one thread, what a test writes past the capture comes between its name and its result.
            _ if summaries > 0 && !result.ends_with("FAILED") && !failures.contains(printed) => TestOutcome::Passed,
            _ if detail.contains("assertion") => TestOutcome::Failed,
            _ => TestOutcome::Broken,
        };
        let item = printed.split("(line ").next().unwrap_or(printed).trim_end();
        let name = match *seen.entry(item).and_modify(|count| *count += 1).or_insert(1) {
            count if count > 1 && line_of(printed).is_some() => format!("{item} #{count}"),
            _ => item.to_owned(),
        };
        let title = if line_of(printed).is_some() {
            ""
        } else {
            item.split("::").filter(|part| !part.starts_with("case_")).last().unwrap_or(item)
        };
        results.add(
            report.id(unit.to_owned(), name),
            TestResult::new(outcome, detail, title.to_owned(), vec![home.to_owned()]),
        );
    }
}
