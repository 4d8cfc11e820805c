//! `cargo test`. A unit is a target, such as `core/test:api`: its package's folder, its kind and its name.
//!
//! On a stable toolchain the test harness writes only text. Its lines count only where they add up to its own summary.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};
use serde_json::Value;

use super::results::{Case, Fault, Results, Spot};
use super::words::{self, Words};
use super::{LCOV, Mode, Order, Runner, quote};
use crate::proof::syntax::Language;
use crate::run::scope::{is_within, split, upwards};
use crate::run::verification::Outcome;

pub struct Cargo {
    words: Words,
    /// What follows `--`.
    harness: Words,
}

pub fn recognise(words: &[String]) -> Option<Box<dyn Runner>> {
    let at = words::position(words, "cargo")?;
    words[at + 1..].iter().find(|word| !word.starts_with(['+', '-'])).filter(|word| *word == "test")?;
    let quiet = ["-q", "--quiet", "-v", "--verbose", "--no-fail-fast", "--nocapture", "--no-capture"];
    let words = words::without(&words::unwrapped(words, at), &quiet, &["--message-format", "--format", "--color"]);
    let mut parts = words.splitn(2, |word| word == "--").map(Vec::from);
    Some(Box::new(Cargo { words: parts.next()?, harness: parts.next().unwrap_or_default() }))
}

impl Cargo {
    fn line(&self, order: &Order, targets: &[String], names: &[String]) -> String {
        let mut words = self.words.clone();
        if !targets.is_empty() {
            let all = ["--lib", "--bins", "--tests", "--examples", "--benches", "--all-targets", "--doc"];
            words = [words::without(&words, &all, &["--test", "--bin", "--example"]), targets.to_vec()].concat();
        }
        match order.mode {
            Mode::Plain => words.push("--no-fail-fast".to_owned()),
            Mode::StopEarly | Mode::Fork(_) => {}
            Mode::Measure(_) => {
                let test = words.iter_mut().filter(|word| *word == "test").take(1);
                test.for_each(|word| *word = format!("llvm-cov --lcov --output-path {}", order.file(LCOV)));
            }
        }
        words.push(if matches!(order.mode, Mode::Measure(_)) { "--" } else { "--message-format=json --" }.to_owned());
        [&words[..], &self.harness, names].concat().join(" ")
    }
}

impl Runner for Cargo {
    fn name(&self) -> &'static str {
        "cargo test"
    }

    fn language(&self) -> Option<Language> {
        Some(Language::Rust)
    }

    fn command(&self, order: &Order) -> Result<String> {
        let kinds = order.units().into_iter().filter_map(|unit| split(unit).1.split_once(':'));
        let (docs, others): (Vec<_>, Vec<_>) = kinds.partition(|(kind, _)| *kind == "doc");
        let flag = |(kind, name): &(&str, &str)| {
            if *kind == "lib" { "--lib".to_owned() } else { format!("--{kind} {}", quote(name)) }
        };
        let mut targets: Vec<_> = others.iter().map(flag).collect();
        targets.sort();
        targets.dedup();
        let names = order.names().into_iter().filter(|name| !name.contains(" - ")).map(quote);
        let names: Vec<_> =
            (!order.names().is_empty()).then(|| "--exact".to_owned()).into_iter().chain(names).collect();
        // Cargo runs no doctest together with a named target.
        let lines = [
            (!targets.is_empty() || docs.is_empty()).then(|| self.line(order, &targets, &names)),
            (!docs.is_empty() && !matches!(order.mode, Mode::Measure(_)))
                .then(|| self.line(order, &["--doc".to_owned()], &[])),
        ];
        let settings = "CARGO_TERM_COLOR=never CARGO_TERM_QUIET=false CARGO_TERM_VERBOSE=false RUST_TEST_NOCAPTURE=0 RUST_BACKTRACE=0";
        Ok(format!("export {settings}; {}", lines.into_iter().flatten().collect::<Vec<_>>().join("; ")))
    }

    fn read(&self, order: &Order, log: &str) -> Result<Results> {
        let (mut results, mut targets) = (Results::default(), BTreeMap::new());
        let mut sections: Vec<(&(String, String), Vec<&str>)> = Vec::new();
        for message in
            log.lines().filter(|line| line.starts_with(r#"{"reason":"#)).flat_map(serde_json::from_str::<Value>)
        {
            results.faults.extend(compiler_error(order, &message));
            targets.extend(targets_of(order, &message));
        }
        for line in log.lines() {
            let executable =
                line.strip_prefix("     Running ").and_then(|rest| rest.trim_end_matches(')').rsplit('/').next());
            match executable.or(line.strip_prefix("   Doc-tests ")).and_then(|key| targets.get(key)) {
                Some(target) => sections.push((target, Vec::new())),
                None => sections.last_mut().into_iter().for_each(|(_, lines)| lines.push(line)),
            }
        }
        ensure!(!sections.is_empty() || !results.faults.is_empty(), "it ran no test");
        for ((unit, home), lines) in sections {
            read_section(order, unit, home, &lines, &mut results);
        }
        Ok(results)
    }

    fn coverage_tool(&self) -> (&'static str, String) {
        ("cargo-llvm-cov", "command -v cargo-llvm-cov".to_owned())
    }
}

/// Each unit of an artifact, and the folder of its source, by the name that Cargo gives it as it runs.
fn targets_of(order: &Order, artifact: &Value) -> Vec<(String, (String, String))> {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let (target, manifest) = (&artifact["target"], text(&artifact["manifest_path"]));
    if artifact["reason"] != "compiler-artifact" || !std::path::Path::new(&manifest).starts_with(order.root) {
        return Vec::new();
    }
    let (name, root_file) = (text(&target["name"]), order.relative(&text(&target["src_path"])));
    let place =
        |kind: &str| (order.relative(&format!("{}/{kind}:{name}", split(&manifest).0)), split(&root_file).0.to_owned());
    let kind = text(&target["kind"][0]);
    let kind = if ["bin", "test", "example", "bench"].contains(&kind.as_str()) { &kind } else { "lib" };
    let doc = (kind == "lib").then(|| (name.replace('-', "_"), place("doc")));
    let executable = artifact["executable"].as_str().filter(|_| artifact["profile"]["test"] == true);
    doc.into_iter().chain(executable.map(|path| (split(path).1.to_owned(), place(kind)))).collect()
}

fn compiler_error(order: &Order, report: &Value) -> Option<Fault> {
    let (message, root_file) = (&report["message"], order.relative(report["target"]["src_path"].as_str()?));
    let spans = message["spans"].as_array().filter(|_| message["level"] == "error")?;
    let spot = |mut span: &Value| {
        while span["expansion"].is_object() {
            span = &span["expansion"]["span"];
        }
        // The compiler names a file from the top of its workspace, which may lie above the suite's folder.
        let name = span["file_name"].as_str()?;
        let from = |dir| order.relative(&order.root.join(dir).join(name).to_string_lossy());
        let file = upwards(&order.suite.dir).map(from).find(|file| is_within(file, split(&root_file).0));
        let number = |key: &str| usize::try_from(span[key].as_u64()?).ok();
        let file = file.unwrap_or_else(|| order.relative(name));
        Some(Spot { file, line: number("line_start")?, column: number("column_start") })
    };
    let spots: Vec<_> = spans.iter().filter(|span| span["is_primary"] == true).filter_map(spot).collect();
    let places = spots.iter().map(|Spot { file, line, column }| format!("\n{file}:{line}:{}", column.unwrap_or(1)));
    let text = format!("Error: {}{}", message["message"].as_str().unwrap_or_default(), places.collect::<String>());
    Some(Fault { suite: order.suite.label(), file: spots.first()?.file.clone(), text, spots })
}

fn read_section(order: &Order, unit: &str, home: &str, lines: &[&str], results: &mut Results) {
    let (mut found, mut details, mut failing) = (Vec::new(), BTreeMap::<&str, String>::new(), None);
    let (mut announced, mut summaries) = (0, 0);
    for line in lines {
        if let Some(name) = line.strip_prefix("---- ").and_then(|rest| rest.strip_suffix(" stdout ----")) {
            failing = Some(name);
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
        results.faults.push(Fault { file: unit.to_owned(), spots: Vec::new(), ..Fault::new(order, "", &text) });
    }
    // A doctest's line moves with any edit above it, so it is known by its place among its item's.
    let line_of =
        |name: &str| name.rsplit_once("(line ").and_then(|(_, rest)| rest.trim_end_matches(')').parse::<usize>().ok());
    found.sort_by_key(|(name, _)| line_of(name));
    let failures: BTreeSet<_> = lines.iter().skip_while(|line| **line != "failures:").map(|line| line.trim()).collect();
    let mut seen = BTreeMap::new();
    for (printed, result) in found {
        let detail = details.remove(printed).unwrap_or_default();
        let outcome = match result {
            "ok" => Outcome::Passed,
            _ if result.starts_with("ignored") => Outcome::Skipped,
            // With one thread, what a test writes past the capture comes between its name and its result.
            _ if summaries > 0 && !result.ends_with("FAILED") && !failures.contains(printed) => Outcome::Passed,
            _ if detail.contains("assertion") => Outcome::Failed,
            _ => Outcome::Broken,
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
            order.id(unit.to_owned(), name),
            Case { outcome, detail, title: title.to_owned(), homes: vec![home.to_owned()] },
        );
    }
}
