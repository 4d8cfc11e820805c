//! Gathers what a test that failed or was skipped said, and the source in which it may name what it wanted.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::LazyLock;

use anyhow::Result;
use regex_lite::Regex;

use super::change::ChangeSide;
use super::layout::FileRole;
use super::naming::is_at_home;
use super::runners::results::{SuiteFault, TestResult, TestResults};
use super::syntax::test_definition::TestDefinition;
use super::syntax::{Language, ParsedSource};
use super::{checkout, makefile};
use crate::host::sandbox::denials::COMPLAINTS;
use crate::model::proof_record::{TestId, TestOutcome};
use crate::model::receipt::Receipt;
use crate::model::scope::{is_secret, is_within, split};

/// These are parts of words, so that each fits the spelling of several languages.
const LISTINGS: [&str; 7] = ["glob", "Glob", "listdir", "iterdir", "readdir", "ReadDir", "scandir"];
const QUESTIONS: [&str; 9] = [
    "xists",
    "isfile",
    "isdir",
    "is_file",
    "is_dir",
    "Stat(",
    "environ",
    "etenv",
    "process.env",
];
/// How a test tries for a variable or a server that it can do without.
const ATTEMPTS: [&str; 4] = ["env::var", "LookupEnv", "connect", "Dial"];
const OPENINGS: [&str; 6] = ["open", "Open", "ath", "readFile", "ReadFile", "home"];
const MORE_COMPLAINTS: [&str; 8] = [
    "no module",
    "not in goroot",
    "not in std",
    "no required module",
    "couldn't",
    "could not",
    "failed to",
    "exists",
];
/// How many of the modules that one test file imports are read.
const MAX_MODULES: usize = 20;

/// A test, a file or a whole command that could say nothing.
pub struct InconclusiveTest {
    pub name: String,
    /// Where it ran.
    pub dir: String,
    /// Its failure, or its reason for skipping.
    pub output: String,
    /// Its definition, what its file has outside of any test, and the lines of its imports that reach out.
    pub source: String,
    pub kind: InconclusiveKind,
    /// Whether it is reported as passing, and is only suspected of having returned early.
    pub has_passed: bool,
}

/// The way in which a test or a file gave no result.
#[derive(Clone, Copy, PartialEq)]
pub enum InconclusiveKind {
    Failed,
    Skipped,
    /// A file that decides which tests there are by what it finds on disk. If that is missing, it says nothing.
    Listing,
}

impl InconclusiveTest {
    fn failed(name: &str, dir: &str, output: &str) -> InconclusiveTest {
        InconclusiveTest {
            name: name.to_owned(),
            dir: dir.to_owned(),
            output: output.to_owned(),
            source: String::new(),
            kind: InconclusiveKind::Failed,
            has_passed: false,
        }
    }

    /// Everything in `results` that could say nothing.
    pub fn all_in(results: &TestResults, side: &ChangeSide, left_out: &[PathBuf]) -> Result<Vec<InconclusiveTest>> {
        let tests: Vec<_> = results.tests.keys().filter(|id| !results.passes(id)).collect();
        let mut suspects = InconclusiveTest::of_tests(&tests, results, side)?;
        suspects.extend(
            results
                .faults
                .iter()
                .map(|fault| InconclusiveTest::of_fault(fault, results)),
        );
        suspects.extend(InconclusiveTest::of_files(results, side, left_out)?);
        let early_returns = InconclusiveTest::of_early_returns(results, side)?;
        suspects.extend(early_returns.into_iter().map(|(_, suspect)| suspect));
        let failed_steps = results
            .endings
            .values()
            .filter_map(|ending| ending.failed_step.as_ref());
        suspects.extend(failed_steps.map(|run| InconclusiveTest::of_command(run, "")));
        Ok(suspects)
    }

    pub fn of_command(run: &Receipt, dir: &str) -> InconclusiveTest {
        InconclusiveTest::failed(&format!("`{}`", run.command), dir, &run.tail)
    }

    pub fn of_fault(fault: &SuiteFault, results: &TestResults) -> InconclusiveTest {
        InconclusiveTest::failed(fault.place(), dir_of(&fault.suite, results), &fault.text)
    }

    /// The test could run here before, so nothing in its source is suspect, and only its failure is looked at.
    pub fn of_regression(id: &TestId, results: &TestResults) -> InconclusiveTest {
        InconclusiveTest::failed(&id.name, dir_of(&id.suite, results), results.tests[id].message())
    }

    /// The files that gave no sign of failing, and may still have left out tests.
    pub fn of_files(results: &TestResults, side: &ChangeSide, left_out: &[PathBuf]) -> Result<Vec<InconclusiveTest>> {
        let mut suspects = InconclusiveTest::of_listings(results, side)?;
        let mut wanted = included_by_make(results, side)?;
        wanted.extend(
            checkout::ignored_tests(&side.repository.root, left_out, results)
                .into_iter()
                .map(str::to_owned),
        );
        for path in wanted {
            suspects.push(InconclusiveTest {
                source: format!("'{path}'"),
                kind: InconclusiveKind::Listing,
                ..InconclusiveTest::failed(&path, "", "")
            });
        }
        for file in &results.skipped_files {
            suspects.push(InconclusiveTest {
                kind: InconclusiveKind::Skipped,
                ..InconclusiveTest::of_fault(file, results)
            });
        }
        Ok(suspects)
    }

    pub fn of_tests(tests: &[&TestId], results: &TestResults, side: &ChangeSide) -> Result<Vec<InconclusiveTest>> {
        let sources = side.parse(files_at_home(tests.iter().map(|id| &results.tests[*id]), side))?;
        let mut files = Vec::new();
        for (path, source) in &sources {
            let imported = reaching_lines_of_imports(path, source, side)?;
            // The file has loaded, so the copy had all that it imports, even if the command had to build that first.
            let mut around_tests = source.text_around_tests();
            for module in source.quoted_imports() {
                around_tests = around_tests.replacen(module, "", 1);
            }
            files.push(TestFile {
                path,
                source,
                definitions: source.tests(),
                around_tests,
                imported,
            });
        }
        let mut suspects = Vec::new();
        for id in tests {
            let case = &results.tests[*id];
            let mut suspect = InconclusiveTest::failed(&id.name, dir_of(&id.suite, results), &case.detail);
            if case.outcome == TestOutcome::Skipped {
                suspect.kind = InconclusiveKind::Skipped;
            }
            for file in files.iter().filter(|file| is_at_home(case, file.path)) {
                suspect.add_source(file, &case.title);
            }
            suspects.push(suspect);
        }
        Ok(suspects)
    }

    /// The tests that pass, and that return early if something is not there. That is how a Rust test skips itself.
    pub fn of_early_returns(results: &TestResults, side: &ChangeSide) -> Result<Vec<(TestId, InconclusiveTest)>> {
        let mut suspects = Vec::new();
        let words: Vec<_> = QUESTIONS.into_iter().chain(ATTEMPTS).collect();
        let paths = side.grep(&words.join("|").replace('(', "."))?;
        let may_hold_tests = |path: &&str| side.part(path) == FileRole::Test || path.ends_with(".rs");
        for (path, bytes) in side.read(paths.iter().map(String::as_str).filter(may_hold_tests))? {
            if guards_of_returns(&String::from_utf8_lossy(&bytes)).is_empty() {
                continue;
            }
            let Some(file) = ParsedSource::parse(&path, &bytes) else {
                continue;
            };
            for definition in file.tests() {
                let source = guards_of_returns(&file.text[definition.range.clone()]);
                if source.is_empty() {
                    continue;
                }
                for (id, case) in &results.tests {
                    if results.passes(id) && definition.is_titled(&case.title) && is_at_home(case, &path) {
                        let suspect = InconclusiveTest {
                            source: source.clone(),
                            kind: InconclusiveKind::Skipped,
                            has_passed: true,
                            ..InconclusiveTest::failed(&id.name, dir_of(&id.suite, results), "")
                        };
                        suspects.push((id.clone(), suspect));
                    }
                }
            }
        }
        Ok(suspects)
    }

    /// Adds each definition in `file` that has this title, with the code that it runs with.
    fn add_source(&mut self, file: &TestFile, title: &str) {
        for definition in file.definitions.iter().filter(|definition| definition.is_titled(title)) {
            let text = &file.source.text[definition.range.clone()];
            let text = if self.kind == InconclusiveKind::Skipped {
                up_to_the_skip(text)
            } else {
                text
            };
            self.source
                .extend([text, "\n", &file.around_tests, &file.imported.of_tests]);
            // The product does not decide whether a test is skipped.
            if self.kind == InconclusiveKind::Failed {
                self.source += &file.imported.of_product;
            }
        }
    }

    /// The test files of `side` that list a folder as they load. Go and Rust define no test that way.
    fn of_listings(results: &TestResults, side: &ChangeSide) -> Result<Vec<InconclusiveTest>> {
        let is_run = |path: &&str| {
            let language =
                Language::of(path).filter(|language| matches!(language, Language::Python | Language::JavaScript));
            language.is_some() && results.calls.iter().any(|call| call.runner.language == language)
        };
        let paths = side.entries.keys().map(String::as_str).filter(is_run);
        let mut suspects = Vec::new();
        for (file, bytes) in side.read(paths.filter(|path| side.part(path) == FileRole::Test))? {
            let lists_a_folder = |text: &str| LISTINGS.iter().any(|word| text.contains(word));
            if !lists_a_folder(&String::from_utf8_lossy(&bytes)) {
                continue;
            }
            let Some(parsed) = ParsedSource::parse(&file, &bytes) else {
                continue;
            };
            let around_tests = parsed.text_around_tests();
            let source = around_tests
                .lines()
                .filter(|line| lists_a_folder(line))
                .collect::<Vec<_>>()
                .join("\n");
            if !strings_in(&source).is_empty() {
                suspects.push(InconclusiveTest {
                    source,
                    kind: InconclusiveKind::Listing,
                    ..InconclusiveTest::failed(&file, "", "")
                });
            }
        }
        Ok(suspects)
    }

    /// The strings in its source. A skipped test has none unless it asks whether something is there.
    pub fn strings(&self) -> Vec<&str> {
        if self.kind == InconclusiveKind::Skipped && !self.checks_for_something() {
            Vec::new()
        } else {
            strings_in(&self.source)
        }
    }

    /// Whether it may be skipped for want of a file, so that any word of its reason may be that file's name.
    pub fn may_skip_for_a_file(&self) -> bool {
        self.kind == InconclusiveKind::Skipped && (self.source.is_empty() || self.checks_for_something())
    }

    fn checks_for_something(&self) -> bool {
        QUESTIONS
            .iter()
            .chain(&LISTINGS)
            .any(|question| self.source.contains(question))
    }

    /// The lines in which it says that something is missing.
    pub fn complaints(&self) -> impl Iterator<Item = &str> {
        self.output.lines().filter(|line| {
            let line = line.to_lowercase();
            self.kind == InconclusiveKind::Skipped
                || COMPLAINTS
                    .iter()
                    .chain(&MORE_COMPLAINTS)
                    .any(|words| line.contains(words))
        })
    }

    pub fn mentions(&self, variable: &str) -> bool {
        let has_it = |text: &str| {
            text.split(|c: char| !c.is_alphanumeric() && c != '_')
                .any(|word| word == variable)
        };
        variable.len() > 2 && (has_it(&self.output) || has_it(&self.source))
    }
}

/// A definition as far as its last skip. What comes after that had no part in skipping it.
fn up_to_the_skip(definition: &str) -> &str {
    static SKIP: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?i)\b(skip(if|unless|test|f|now)?|runif) ?[(:\r\n]").expect("the pattern is valid")
    });
    let Some(skip) = SKIP.find_iter(definition).last() else {
        return definition;
    };
    let mut end = skip.start();
    let mut depth = 0;
    for line in definition[skip.start()..].split_inclusive('\n') {
        end += line.len();
        depth += line.matches('(').count().cast_signed() - line.matches(')').count().cast_signed();
        if depth <= 0 || line.trim_end().ends_with('{') {
            break;
        }
    }
    &definition[..end]
}

/// The lines that ask whether something is there, just ahead of a `return` with no value.
fn guards_of_returns(code: &str) -> String {
    static RETURN: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\breturn( Ok\(\(\)\))?[;,]?[ };]*$").expect("the pattern is valid"));
    let asks = |line: &&str| QUESTIONS.iter().chain(&ATTEMPTS).any(|word| line.contains(word));
    let lines: Vec<_> = code.lines().collect();
    let mut guards = String::new();
    for (at, line) in lines.iter().enumerate() {
        if line.contains("return") && RETURN.is_match(line) {
            let ahead = lines[at.saturating_sub(2)..=at].iter().copied();
            guards.extend(ahead.filter(asks).flat_map(|guard| [guard, "\n"]));
        }
    }
    guards
}

/// The files that a Makefile includes, if the suite has `make` in it. A file of secrets is left to the test that
/// fails without it, since most Makefiles that include one have no test that needs it.
fn included_by_make(results: &TestResults, side: &ChangeSide) -> Result<Vec<String>> {
    if !results
        .endings
        .keys()
        .any(|command| command.split_whitespace().any(|word| word == "make"))
    {
        return Ok(Vec::new());
    }
    let makefiles = side
        .entries
        .keys()
        .map(String::as_str)
        .filter(|path| makefile::NAMES.contains(&split(path).1));
    let mut names = Vec::new();
    for bytes in side.read(makefiles)?.values() {
        let text = String::from_utf8_lossy(bytes);
        names.extend(
            makefile::included(&text)
                .into_iter()
                .filter(|name| !is_secret(name))
                .map(str::to_owned),
        );
    }
    Ok(names)
}

fn dir_of<'a>(suite: &str, results: &'a TestResults) -> &'a str {
    results.call_of(suite).map_or("", |call| &call.dir)
}

fn files_at_home<'a>(
    cases: impl Iterator<Item = &'a TestResult>,
    side: &'a ChangeSide,
) -> impl Iterator<Item = &'a str> {
    let homes: BTreeSet<_> = cases.flat_map(|case| &case.homes).collect();
    side.entries
        .keys()
        .map(String::as_str)
        .filter(move |path| homes.iter().any(|home| is_within(path, home)))
}

/// A test file, with what is read from it once for all of its tests.
struct TestFile<'a> {
    path: &'a str,
    source: &'a ParsedSource,
    definitions: Vec<TestDefinition>,
    around_tests: String,
    imported: ExternalAccessLines,
}

/// The lines that open a file or read a variable, in the tests' own modules and in the product's.
#[derive(Default)]
struct ExternalAccessLines {
    of_tests: String,
    of_product: String,
}

/// The lines that open a file or read a variable, in the modules that a test file imports and in its `conftest.py`.
fn reaching_lines_of_imports(file: &str, source: &ParsedSource, side: &ChangeSide) -> Result<ExternalAccessLines> {
    let imports = source
        .text
        .lines()
        .filter(|line| line.contains("import ") || line.contains("require("));
    let names: BTreeSet<_> = imports
        .flat_map(|line| line.split(|c: char| !c.is_alphanumeric() && !"_-".contains(c)))
        .collect();
    let is_loaded = |path: &&str| {
        let (folder, name) = split(path);
        let is_imported = names.contains(name.split('.').next().unwrap_or_default());
        Language::of(path) == Some(source.language) && (is_imported || name == "conftest.py" && is_within(file, folder))
    };
    let reaches_out = |line: &&str| {
        OPENINGS
            .iter()
            .chain(&QUESTIONS)
            .chain(&LISTINGS)
            .any(|sign| line.contains(sign))
    };
    let mut found = ExternalAccessLines::default();
    for (path, bytes) in side.read(
        side.entries
            .keys()
            .map(String::as_str)
            .filter(is_loaded)
            .take(MAX_MODULES),
    )? {
        let lines = if side.part(&path) == FileRole::Product {
            &mut found.of_product
        } else {
            &mut found.of_tests
        };
        lines.extend(
            String::from_utf8_lossy(&bytes)
                .lines()
                .filter(reaches_out)
                .flat_map(|line| ["\n", line]),
        );
    }
    Ok(found)
}

/// The contents of the quoted strings in `text`.
pub fn strings_in(text: &str) -> Vec<&str> {
    static STRING: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#""[^"\n]{1,300}"|'[^'\n]{1,300}'|`[^`\n]{1,300}`"#).expect("the pattern is valid")
    });
    STRING
        .find_iter(text)
        .map(|found| &text[found.start() + 1..found.end() - 1])
        .collect()
}
