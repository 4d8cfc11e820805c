//! What Maven and Gradle share: the names of Java's tests, and the errors of its compiler. A unit is a module's folder.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use anstream::adapter::strip_str;
use regex_lite::Regex;

use super::report::TestRunnerReport;
use super::request::TestRunnerRequest;
use super::results::{SourcePosition, SuiteFault, TestResult, TestResults};
use crate::model::proof_record::TestOutcome;

/// What the frameworks call the stand-in for a class whose set-up has failed.
const WHOLE_CLASS: [&str; 4] = ["", "initializationError", "classMethod", "executionError"];

/// One test, as a build tool reports it.
pub(super) struct JavaTestCase<'a> {
    /// The module's folder, whole or from where the tool ran.
    pub module: &'a str,
    pub class: &'a str,
    /// Its method, with any types of parameters and the number of its row, as in `adds(int)[2]`.
    pub name: &'a str,
    pub outcome: TestOutcome,
    pub detail: String,
}

impl JavaTestCase<'_> {
    pub(super) fn add_to(self, results: &mut TestResults, report: &TestRunnerReport) {
        let outermost = self.class.split('$').next().unwrap_or_default();
        // No report names the source. The suite finds the file of this name, if it lies elsewhere.
        let file = report.relative(&format!(
            "{}/src/test/java/{}.java",
            self.module,
            outermost.replace('.', "/")
        ));
        if self.name == self.class || WHOLE_CLASS.contains(&self.name) {
            let fault = SuiteFault {
                file,
                ..SuiteFault::of_suite(report.suite.clone(), self.detail)
            };
            match self.outcome {
                TestOutcome::Passed => {}
                TestOutcome::Skipped => results.skipped_files.push(fault),
                TestOutcome::Failed | TestOutcome::Broken => results.faults.push(fault),
            }
            return;
        }
        let (method, row) = method_and_row(self.name);
        let id = report.id(report.relative(self.module), format!("{}.{method}{row}", self.class));
        results.add(
            id,
            TestResult::new(self.outcome, self.detail, method.to_owned(), vec![file]),
        );
    }
}

/// The types of the parameters are left out, since each tool and version spells them differently.
fn method_and_row(name: &str) -> (&str, &str) {
    let (method, rest) = name.split_at(name.find(['(', '{', '[']).unwrap_or(name.len()));
    if rest.starts_with('[') {
        return (method, rest);
    }
    (method, rest.split_once([')', '}']).map_or(rest, |(_, row)| row))
}

/// The class and the method of each test that is asked for. There are none if all of the tests have to run.
pub(super) fn selected_methods<'a>(request: &'a TestRunnerRequest) -> BTreeSet<(&'a str, &'a str)> {
    let names = request.names().into_iter();
    names
        .filter_map(|name| name.split('[').next()?.rsplit_once('.'))
        .collect()
}

/// What the tool printed, without colours.
pub(super) fn output_of(report: &TestRunnerReport) -> String {
    strip_str(&report.read("output").unwrap_or_default()).to_string()
}

/// A fault for each line that javac refuses, in its own words or in Maven's.
pub(super) fn compiler_errors(report: &TestRunnerReport, output: &str) -> Vec<SuiteFault> {
    static ERROR: LazyLock<Regex> = LazyLock::new(|| {
        let place = r"(?:\[ERROR\] (/.+\.java):\[(\d+)(?:,\d+)?\]|^(/.+\.java):(\d+): error:)";
        // javac quotes the line and marks a column in it, ahead of the name that it could not find.
        let symbol = r"(?:\n(?:.*\n[ \t]*\^\n)? +symbol: +(.*))?";
        Regex::new(&format!("(?m){place} (.*){symbol}")).expect("the pattern is valid")
    });
    // A test may print such lines too.
    if !["COMPILATION ERROR", "Compilation fail"]
        .iter()
        .any(|words| output.contains(words))
    {
        return Vec::new();
    }
    let mut seen = BTreeSet::new();
    let mut faults = Vec::new();
    for found in ERROR.captures_iter(output) {
        let text = |groups: &[usize]| groups.iter().find_map(|at| found.get(*at)).map_or("", |it| it.as_str());
        let file = report.relative(text(&[1, 3]));
        let Ok(line) = text(&[2, 4]).parse() else { continue };
        if seen.insert((file.clone(), line)) {
            faults.push(SuiteFault {
                suite: report.suite.clone(),
                text: format!("{file}:{line}: {} {}", text(&[5]), text(&[6]))
                    .trim_end()
                    .to_owned(),
                file: file.clone(),
                // Maven's column counts a tab as up to eight.
                positions: vec![SourcePosition {
                    file,
                    line,
                    column: None,
                }],
            });
        }
    }
    faults
}

#[cfg(test)]
mod tests {
    use super::method_and_row;

    #[test]
    fn each_tools_name_for_a_test_gives_its_method_and_its_row() {
        for (name, expected) in [
            ("adds", ("adds", "")),
            ("adds()", ("adds", "")),
            ("adds{int}[1]", ("adds", "[1]")),
            ("adds(int[], String)[2]", ("adds", "[2]")),
            ("adds[0: f(1)]", ("adds", "[0: f(1)]")),
        ] {
            assert_eq!(method_and_row(name), expected);
        }
    }
}
