//! node:test, through a reporter of ours.

use anyhow::Result;

use super::results::Results;
use super::words::{self, Words};
use super::{LCOV, Mode, Order, Runner, any_of, quote, records};
use crate::proof::syntax::Language;

const REPORTER: &str = include_str!("../../../config/probes/node_report.mjs");
const VALUED: [&str; 9] = [
    "--import",
    "--require",
    "-r",
    "--loader",
    "--experimental-loader",
    "--env-file",
    "--conditions",
    "--test-name-pattern",
    "--test-concurrency",
];

pub struct Node {
    /// The program and its options, which Node wants ahead of the files.
    words: Words,
    files: Words,
}

pub fn recognise(words: &[String]) -> Option<Box<dyn Runner>> {
    let start = ["node", "tsx"].iter().find_map(|program| words::position(words, program))?;
    words[start..].iter().find(|word| *word == "--test")?;
    let dropped = ["--watch", "--experimental-test-coverage", "--test-coverage*"];
    let rest = words::without(&words[start + 1..], &dropped, &["--test-reporter", "--test-reporter-destination"]);
    let is_a_file = |at: usize| !rest[at].starts_with('-') && (at == 0 || !VALUED.contains(&rest[at - 1].as_str()));
    let (files, options): (Vec<_>, Vec<_>) = (0..rest.len()).partition(|at| is_a_file(*at));
    let [files, options] = [files, options].map(|part| part.into_iter().map(|at| rest[at].clone()).collect::<Words>());
    Some(Box::new(Node { words: [words::unwrapped(&words[..=start], start), options].concat(), files }))
}

impl Runner for Node {
    fn name(&self) -> &'static str {
        "node:test"
    }

    fn language(&self) -> Option<Language> {
        Some(Language::JavaScript)
    }

    fn command(&self, order: &Order) -> Result<String> {
        order.write("reporter.mjs", REPORTER)?;
        let reporter = |name: &str, to: &str| format!("--test-reporter={name} --test-reporter-destination={to}");
        let mut words = self.words.clone();
        words.extend([reporter(&order.file("reporter.mjs"), &order.file("report")), reporter("spec", "stdout")]);
        if let Mode::Measure(_) = order.mode {
            words.extend(["--experimental-test-coverage".to_owned(), reporter("lcov", &order.file(LCOV))]);
        }
        // Node matches one title at a time, and a subtest runs only if the tests around it do.
        if !order.names().is_empty() {
            let titles = order.names().into_iter().flat_map(|name| name.split(" > ").chain([name]));
            words.push(format!("--test-name-pattern={}", quote(&any_of(titles))));
        }
        words.extend(if order.only.is_empty() { self.files.clone() } else { order.unit_files() });
        Ok(words.join(" "))
    }

    fn read(&self, order: &Order, _: &str) -> Result<Results> {
        let mut results = records::read(order, false)?;
        // Each file has a process of its own, and one that died may have had more to run.
        results.is_cut_short |= results.faults.iter().any(|fault| fault.spots.is_empty());
        Ok(results)
    }

    fn coverage_tool(&self) -> (&'static str, String) {
        ("Node's coverage", "true".to_owned())
    }
}
