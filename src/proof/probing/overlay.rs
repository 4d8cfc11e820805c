//! Writes the copies of the probed tests into their files, with an observer, and names them for the runner.

use std::collections::BTreeMap;

use super::subjects::ProbedTest;
use crate::model::proof_record::TestId;
use crate::model::scope::split;
use crate::proof::runners::results::VARYING_PART;
use crate::proof::syntax::{Language, ParsedSource, TextSplice};

const SCRIPT_OBSERVER: &str = include_str!("../../../config/probes/observe.cjs");
const GO_OBSERVER: &str = include_str!("../../../config/probes/observe.go.txt");
const RUST_OBSERVER: &str = include_str!("../../../config/probes/observe.rs.txt");
const SCRIPT_OBSERVER_FILE: &str = "autocode_observe.cjs";
/// What a JavaScript file gets in place of its runner's functions.
const STAND_IN_RUNNER: &str = "const { describe, describe: suite, it, it: test, once: before, once: beforeAll, \
    each: beforeEach, never: after, never: afterAll, never: afterEach } = autocodeProbe.runner;\n";

/// How the copies of one run begin.
#[derive(Clone, Copy)]
pub struct CopySettings {
    /// The time for all copies of one proving test. An old test gets a quarter of it.
    pub milliseconds: u64,
    /// Whether the first copy of each proving test is also run outside the test runner.
    pub goes_outside: bool,
}

/// The files of one run of copies, and the tests that select them.
#[derive(Default)]
pub struct ProbeOverlay {
    pub files: BTreeMap<String, String>,
    pub tests: Vec<TestId>,
}

impl ProbeOverlay {
    pub fn of(subjects: &[&ProbedTest], settings: CopySettings) -> ProbeOverlay {
        let mut by_file = BTreeMap::<&str, Vec<&ProbedTest>>::new();
        for subject in subjects {
            by_file.entry(&subject.file).or_default().push(subject);
        }
        let mut overlay = ProbeOverlay::default();
        for (path, own) in by_file {
            let source = &own[0].source;
            let mut splices = Vec::new();
            for subject in &own {
                for number in subject.first_copy..subject.first_copy + 2 + subject.variants.len() {
                    splices.extend(copy(subject, number, settings));
                    overlay.tests.push(id_of_copy(subject, number));
                }
            }
            let text = match source.language {
                Language::Python | Language::Java => source.spliced(splices),
                Language::JavaScript => overlay.add_script_observer(&own, splices, settings),
                Language::Go => {
                    overlay.add_go_observer(own[0], subjects);
                    source.spliced(splices)
                }
                Language::Rust => source.spliced(own.iter().map(|subject| rust_observer(subject)).chain(splices)),
            };
            overlay.files.insert(path.to_owned(), text);
        }
        overlay.tests.dedup();
        overlay
    }

    /// Returns the text of the test file. Titles cannot select the copies, so the file's own tests are taken out.
    fn add_script_observer(&mut self, own: &[&ProbedTest], copies: Vec<TextSplice>, settings: CopySettings) -> String {
        let ProbedTest { file, source, .. } = own[0];
        let mut start = if source.is_a_module() {
            format!("// @ts-nocheck\nimport \"./{SCRIPT_OBSERVER_FILE}\";\n")
        } else {
            format!("// @ts-nocheck\nrequire(\"./{SCRIPT_OBSERVER_FILE}\");\n")
        };
        self.files
            .insert(beside(file, SCRIPT_OBSERVER_FILE), SCRIPT_OBSERVER.to_owned());
        if settings.goes_outside && own[0].is_proving {
            let ending = file.rsplit('.').next().unwrap_or_default();
            let name = format!("autocode_outside_{}.{ending}", own[0].first_copy);
            let proving = own.iter().filter(|subject| subject.is_proving);
            let mut splices: Vec<_> = proving
                .flat_map(|subject| copy(subject, subject.first_copy, settings))
                .collect();
            splices.extend(source.without_its_runner());
            let text = format!("{STAND_IN_RUNNER}{}", without_its_tests(source, splices));
            self.files.insert(beside(file, &name), text);
            start += &format!("autocodeProbe.runOutside(\"{name}\");\n");
        }
        start + &without_its_tests(source, copies)
    }

    /// A folder's own tests and its external ones are two packages, and each needs an observer.
    fn add_go_observer(&mut self, subject: &ProbedTest, all: &[&ProbedTest]) {
        let package = subject.source.package_name().unwrap_or_default();
        let is_in_package = |other: &&&ProbedTest| {
            split(&other.file).0 == split(&subject.file).0 && other.source.package_name() == Some(package)
        };
        let mut tests = String::new();
        for other in all.iter().filter(is_in_package) {
            tests += &format!("{}: {}{}, ", other.first_copy, other.title, ending(other.first_copy));
        }
        let text = GO_OBSERVER.replace("PACKAGE", package).replace("/* TESTS */", &tests);
        // Go initialises files in the order of their names, and this one has to be last.
        self.files
            .insert(beside(&subject.file, &format!("zz_autocode_{package}_test.go")), text);
    }
}

fn copy(subject: &ProbedTest, number: usize, settings: CopySettings) -> Vec<TextSplice> {
    let variant = subject.varied_copies().find(|(own, _)| *own == number);
    let edits = variant.map_or(&[][..], |(_, variant)| &variant.edits);
    let milliseconds = settings.milliseconds / if subject.is_proving { 1 } else { 4 };
    let goes_outside = u8::from(settings.goes_outside && subject.is_proving && number == subject.first_copy);
    let begin = format!("{number}, {}, {milliseconds}, {goes_outside}", subject.first_copy);
    let names = [&ending(number), &begin, &rust_module(subject)];
    subject
        .test
        .copy(&subject.source.text, names.map(String::as_str), edits)
}

/// The zeros keep the copies in order where a runner sorts them by name.
fn ending(number: usize) -> String {
    format!("_probe{number:04}")
}

fn id_of_copy(subject: &ProbedTest, number: usize) -> TestId {
    let id = &subject.ids[0];
    let name = match subject.source.language {
        Language::JavaScript => VARYING_PART.to_owned(),
        Language::Go => subject.title.clone() + &ending(number),
        Language::Python | Language::Rust | Language::Java => {
            let without_parameters = id.name.split('[').next().unwrap_or_default();
            without_parameters.to_owned() + &ending(number)
        }
    };
    TestId { name, ..id.clone() }
}

fn rust_module(subject: &ProbedTest) -> String {
    format!("autocode_observe_{}", subject.first_copy)
}

fn rust_observer(subject: &ProbedTest) -> TextSplice {
    let code = RUST_OBSERVER.replace("MODULE", &rust_module(subject));
    (subject.test.end()..subject.test.end(), format!("\n{code}"))
}

fn without_its_tests(source: &ParsedSource, splices: Vec<TextSplice>) -> String {
    let blanks = source.tests().into_iter().map(|test| (test.range, "void 0".to_owned()));
    source.spliced(blanks.chain(splices))
}

fn beside(file: &str, name: &str) -> String {
    match split(file).0 {
        "" => name.to_owned(),
        folder => format!("{folder}/{name}"),
    }
}
