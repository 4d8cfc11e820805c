//! `go test`, through its JSON events. A unit is a package's import path.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use serde::Deserialize;

use super::results::{Case, Fault, Results};
use super::words::{self, Words};
use super::{Mode, Order, Runner, any_of, quote};
use crate::proof::syntax::Language;
use crate::run::verification::Outcome;

const MAX_MEASURED_LINES: u64 = 5_000_000;
/// Prints the import path of the current folder, which may lie below its module's.
const OWN_IMPORT_PATH: &str = r#"below=; until [ -e go.mod ] || [ "$PWD" = / ]; do below=/${PWD##*/}$below; cd ..; done
    echo "$(sed -n 's/^module[ \t"]*\([^ \t\r"]*\).*/\1/p' go.mod)$below""#;

pub struct Go(Words);

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Event {
    action: String,
    package: String,
    test: String,
    output: String,
}

pub fn recognise(words: &[String]) -> Option<Box<dyn Runner>> {
    let at = words::position(words, "go").filter(|at| words.get(at + 1).is_some_and(|word| word == "test"))?;
    let words = words::without(
        &words::unwrapped(words, at),
        &["-json", "-failfast", "-cover"],
        &["-count", "-coverprofile", "-coverpkg"],
    );
    Some(Box::new(Go(words)))
}

/// The folder of a package, or the path of a file, from its import path.
fn locate(order: &Order, import: &str) -> String {
    let module = order.read("module").unwrap_or_default();
    order.relative(import.strip_prefix(module.trim()).unwrap_or(import).trim_start_matches('/'))
}

impl Runner for Go {
    fn name(&self) -> &'static str {
        "go test"
    }

    fn language(&self) -> Option<Language> {
        Some(Language::Go)
    }

    fn command(&self, order: &Order) -> Result<String> {
        let mut words = self.0.clone();
        if !order.only.is_empty() {
            words = words::without(&words, &[".", "./*"], &[]);
            words.extend(order.units().into_iter().map(quote));
        }
        words.push("-json -count=1".to_owned());
        if !order.names().is_empty() {
            words
                .push(format!("-run {}", quote(&any_of(order.names().iter().flat_map(|name| name.split('/').next())))));
        }
        match order.mode {
            Mode::Plain => {}
            Mode::StopEarly | Mode::Fork(_) => words.push("-failfast -vet=off".to_owned()),
            Mode::Measure(_) => words.push(format!("-coverpkg=./... -coverprofile={}", order.file("profile"))),
        }
        Ok(format!("({OWN_IMPORT_PATH}) > {}; {}", order.file("module"), words.join(" ")))
    }

    fn read(&self, order: &Order, log: &str) -> Result<Results> {
        let (mut results, mut outside, mut folders) = (Results::default(), String::new(), BTreeMap::new());
        let mut said: BTreeMap<String, String> = BTreeMap::new();
        for line in log.lines() {
            let Ok(Event { action, package, test, output }) = serde_json::from_str(line) else {
                outside.extend([line, "\n"]);
                continue;
            };
            if action == "build-output" {
                outside += &output;
            } else if !test.is_empty() {
                let home = folders.entry(package.clone()).or_insert_with(|| locate(order, &package)).clone();
                let title = test.split('/').next().unwrap_or(&test).to_owned();
                let started = Case { outcome: Outcome::Broken, detail: String::new(), title, homes: vec![home] };
                let case = results.tests.entry(order.id(package, test)).or_insert(started);
                case.detail += if case.detail.len() < 8000 && !output.starts_with("=== ") { &output } else { "" };
                results.is_cut_short |= output.starts_with("panic: ");
                case.outcome = match action.as_str() {
                    "pass" => Outcome::Passed,
                    "skip" => Outcome::Skipped,
                    "fail" if !case.detail.contains("panic: ") => Outcome::Failed,
                    "fail" => Outcome::Broken,
                    _ => case.outcome,
                };
            } else if action == "fail" {
                let (own, text) = (
                    results.tests.iter().filter(|(id, _)| id.unit == package),
                    said.remove(&package).unwrap_or_default(),
                );
                let worst = own.map(|(_, case)| case.outcome).max();
                results.is_cut_short |=
                    text.contains("panic: ") || results.tests.values().any(|case| case.outcome == Outcome::Broken);
                if !worst.is_some_and(Outcome::is_failure) && !text.contains(" failed]") {
                    results.faults.push(Fault::new(order, &format!("./{}", locate(order, &package)), &text));
                }
            } else {
                *said.entry(package).or_default() += &output;
            }
        }
        let errors = outside
            .lines()
            .map(|line| Fault::new(order, "", line.trim_start_matches("vet: ").trim_start_matches("# ")));
        results.faults.extend(errors.filter(|fault| fault.file.ends_with(".go")));
        ensure!(
            !(results.tests.is_empty()
                && results.faults.is_empty()
                && said.is_empty()
                && !outside.contains("no test files")),
            "it ran no test"
        );
        Ok(results)
    }

    fn coverage_tool(&self) -> (&'static str, String) {
        ("Go's coverage", "true".to_owned())
    }

    /// A block's line reads `import/path/file.go:3.14,5.2 1 0`.
    fn read_coverage(&self, order: &Order) -> Result<String> {
        let profile = order.read("profile")?;
        // Each package's tests list every block again.
        let mut files = BTreeMap::<_, BTreeMap<_, bool>>::new();
        for (file, block) in profile.lines().filter_map(|line| line.rsplit_once(':')) {
            let numbers: Vec<u64> = block.split(['.', ',', ' ']).map_while(|number| number.parse().ok()).collect();
            let [start, _, end, _, _, count] = numbers[..] else { continue };
            *files.entry(file).or_default().entry((start, end)).or_default() |= count > 0;
        }
        let (mut lcov, mut room) = (String::new(), MAX_MEASURED_LINES);
        for (file, blocks) in files {
            lcov += &format!("SF:{}\n", order.root.join(locate(order, file)).display());
            for ((start, end), has_run) in blocks {
                room = room.saturating_sub(end.saturating_sub(start)).saturating_sub(1);
                ensure!(room > 0, "its profile has {MAX_MEASURED_LINES} lines of code or more");
                lcov.extend((start..=end).map(|line| format!("DA:{line},{}\n", u8::from(has_run))));
            }
        }
        Ok(lcov)
    }
}
