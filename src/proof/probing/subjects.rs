//! Chooses the tests to probe: those that prove the change, and old ones that come near it.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use anyhow::Result;

use super::variants::InputVariant;
use crate::host::secrets::redaction::redact;
use crate::model::proof_record::TestId;
use crate::model::scope::split;
use crate::proof::context::ProofContext;
use crate::proof::layout::{self, FileRole};
use crate::proof::naming::is_at_home;
use crate::proof::syntax::copies::{CopyFocus, CopyableTest};
use crate::proof::syntax::test_definition::TestDefinition;
use crate::proof::syntax::{Language, ParsedSource};

const MAX_PROVING_TESTS: usize = 4;
const MAX_OLD_TESTS: usize = 4;
const MAX_OLD_TESTS_READ: usize = 40;
const MAX_TEST_FILES_COMPARED: usize = 20;
const MAX_FUNCTIONS_SOUGHT: usize = 200;
const MAX_TOKEN_LENGTH: usize = 200;
const PROVING_ROWS: usize = 8;
const OLD_ROWS: usize = 2;
/// Each further file has a cost of its own, to load or to compile.
const MAX_FURTHER_FILES: usize = 1;

/// One definition of a test that is probed, with the copies that are made of it.
pub struct ProbedTest {
    pub file: String,
    pub source: Arc<ParsedSource>,
    /// The bytes of each test in that file.
    tests_of_file: Vec<Range<usize>>,
    pub title: String,
    /// The tests that the runner reports for this definition.
    pub ids: Vec<TestId>,
    pub is_proving: bool,
    /// Whether it can load on the base.
    pub has_base: bool,
    pub test: CopyableTest,
    /// The number of its first copy. That and the second keep the test's own inputs, and each later one is a variant.
    pub first_copy: usize,
    pub variants: Vec<InputVariant>,
}

impl ProbedTest {
    /// Each variant, with the number of its copy.
    pub fn varied_copies(&self) -> impl Iterator<Item = (usize, &InputVariant)> {
        (self.first_copy + 2..).zip(&self.variants)
    }

    /// Whether the file's set-up has this string too. That is not copied, so the test needs the string as it is.
    pub fn is_shared(&self, string: &str) -> bool {
        let text = &self.source.text;
        let is_quoted =
            |at: &usize| text[..*at].ends_with(['"', '\'']) && text[at + string.len()..].starts_with(['"', '\'']);
        let mut places = text.match_indices(string).map(|(at, _)| at).filter(is_quoted);
        places.any(|at| !self.test.has(at) && self.tests_of_file.iter().all(|test| !test.contains(&at)))
    }
}

/// A file of tests on the candidate.
struct OutlinedTestFile {
    source: Arc<ParsedSource>,
    definitions: Vec<TestDefinition>,
    /// The lines of tests that the change adds or edits.
    changed_lines: BTreeSet<usize>,
}

/// The proving tests come first.
pub fn choose(context: &ProofContext, proving: &[TestId]) -> Result<Vec<ProbedTest>> {
    let mut changed_functions = BTreeSet::new();
    for file in &context.change.edited {
        changed_functions.extend(file.new.functions_on(&(&file.product_lines | &file.gaps)));
    }
    changed_functions.retain(|name| !name.starts_with("__"));
    let files = outline_files(context, proving, &changed_functions)?;
    let mut subjects = proving_tests(context, proving, &files, &changed_functions);
    subjects.extend(old_tests(context, &files, &changed_functions));
    Ok(subjects)
}

/// The files that define the proving tests, and one more that names a changed function.
fn outline_files(
    context: &ProofContext,
    proving: &[TestId],
    changed_functions: &BTreeSet<String>,
) -> Result<BTreeMap<String, OutlinedTestFile>> {
    let side = &context.change.candidate;
    let is_a_home = |path: &String| proving.iter().any(|id| is_at_home(&context.candidate.tests[id], path));
    let may_define_one = |path: &&String| side.part(path) != FileRole::Product || layout::may_hold_tests(path);
    let homes = side
        .entries
        .keys()
        .filter(may_define_one)
        .filter(|path| is_a_home(path));
    let mut sources = side.parse(homes.map(String::as_str))?;
    sources.retain(|_, source| {
        let titles: Vec<_> = proving.iter().map(|id| &context.candidate.tests[id].title).collect();
        source
            .tests()
            .iter()
            .any(|test| titles.iter().any(|title| test.is_titled(title)))
    });
    if !changed_functions.is_empty() {
        let names: Vec<_> = changed_functions
            .iter()
            .take(MAX_FUNCTIONS_SOUGHT)
            .map(|name| regex_lite::escape(name))
            .collect();
        let mut further = side.grep(&format!("(^|[^A-Za-z0-9_])({})\\(", names.join("|")))?;
        // In a compiled language, only a file that is built anyway comes cheap.
        let is_cheap = |path: &String| match Language::of(path) {
            Some(Language::Go) => sources.keys().any(|known| split(known).0 == split(path).0),
            Some(Language::Rust) => false,
            _ => true,
        };
        further.retain(|path| {
            let has_tests = side.part(path) == FileRole::Test || path.ends_with(".rs");
            has_tests && !sources.contains_key(path) && (sources.is_empty() || is_cheap(path))
        });
        sources.extend(side.parse(further.iter().take(MAX_FURTHER_FILES).map(String::as_str))?);
    }
    if sources.is_empty() {
        sources.extend(nearest_test_file(context, changed_functions)?);
    }
    let mut files = BTreeMap::new();
    for (path, source) in sources {
        let edited = context.change.edited.iter().find(|file| file.path == path);
        let file = OutlinedTestFile {
            definitions: source.tests(),
            source: Arc::new(source),
            changed_lines: edited.map(|file| file.test_lines.clone()).unwrap_or_default(),
        };
        files.insert(path, file);
    }
    Ok(files)
}

/// No test names a private function, or one that has no name. This is then the file whose tests are likeliest to reach it.
/// It may be any file in a folder of tests, as Mocha and tape have them.
fn nearest_test_file(
    context: &ProofContext,
    changed_functions: &BTreeSet<String>,
) -> Result<Option<(String, ParsedSource)>> {
    let is_a_script = |language| matches!(language, Language::Python | Language::JavaScript);
    let mut edited = context.change.edited.iter();
    let Some(changed) = edited.find(|file| file.changes_product_code() && is_a_script(file.new.language)) else {
        return Ok(None);
    };
    let side = &context.change.candidate;
    let stem = split(&changed.path).1.split('.').next().unwrap_or_default();
    let is_named_after_it = |path: &str| split(path).1.contains(stem);
    let mut paths: Vec<_> = side.entries.keys().map(String::as_str).collect();
    paths.retain(|path| {
        matches!(side.part(path), FileRole::Test | FileRole::Support)
            && Language::of(path) == Some(changed.new.language)
    });
    paths.sort_by_key(|path| !is_named_after_it(path));
    paths.truncate(MAX_TEST_FILES_COMPARED);
    let nearness = |(path, source): &(String, ParsedSource)| {
        let calls_it = changed_functions
            .iter()
            .any(|name| source.text.contains(&format!("{name}(")));
        let tests = source.tests().len();
        (tests > 0, calls_it, is_named_after_it(path), tests)
    };
    Ok(side.parse(paths)?.into_iter().max_by_key(nearness))
}

fn proving_tests(
    context: &ProofContext,
    proving: &[TestId],
    files: &BTreeMap<String, OutlinedTestFile>,
    changed_functions: &BTreeSet<String>,
) -> Vec<ProbedTest> {
    let mut subjects = Vec::new();
    for (path, file) in files {
        let focus = CopyFocus {
            lines: &file.changed_lines,
            max_rows: PROVING_ROWS,
            changed_functions,
        };
        for definition in &file.definitions {
            let ids = reported_as(context, path, definition, proving.iter());
            subjects.extend(subject(path, file, definition, ids, &focus));
        }
    }
    // A title that is filled in as the tests run also fits definitions that the change has nothing to do with.
    let is_changed = |subject: &ProbedTest| subject.test.values.iter().any(|value| value.is_in_focus);
    if subjects.iter().any(is_changed) {
        subjects.retain(is_changed);
    }
    subjects.retain(|subject| subject.test.sites.len() > 1);
    subjects.truncate(MAX_PROVING_TESTS);
    for subject in &mut subjects {
        let mut results = context.record.proven().filter(|test| subject.ids.contains(&test.id));
        subject.is_proving = true;
        subject.has_base = results.any(|test| test.note.is_none());
    }
    subjects
}

fn old_tests(
    context: &ProofContext,
    files: &BTreeMap<String, OutlinedTestFile>,
    changed_functions: &BTreeSet<String>,
) -> Vec<ProbedTest> {
    let tests = context.candidate.tests.keys();
    let steady: Vec<_> = tests
        .filter(|id| context.candidate.passes(id) && context.base.results.passes(id))
        .collect();
    let mut candidates = Vec::new();
    for (path, file) in files {
        for definition in &file.definitions {
            let text = &file.source.text[definition.range.clone()];
            let is_near = changed_functions.iter().any(|name| text.contains(&format!("{name}(")));
            candidates.push((!is_near, path, file, definition));
        }
    }
    candidates.sort_by_key(|(is_far, ..)| *is_far);
    candidates.truncate(MAX_OLD_TESTS_READ);
    let subjects = candidates.into_iter().filter_map(|(_, path, file, definition)| {
        let all_lines: BTreeSet<_> = (1..=file.source.text.lines().count()).collect();
        let focus = CopyFocus {
            lines: &(&all_lines - &file.changed_lines),
            max_rows: OLD_ROWS,
            changed_functions,
        };
        let ids = reported_as(context, path, definition, steady.iter().copied());
        subject(path, file, definition, ids, &focus)
    });
    let has_inputs = |subject: &ProbedTest| subject.test.values.iter().any(|value| value.may_be_input);
    subjects.filter(has_inputs).take(MAX_OLD_TESTS).collect()
}

/// Those of `among` that may be this definition's.
fn reported_as<'a>(
    context: &ProofContext,
    path: &str,
    definition: &TestDefinition,
    among: impl Iterator<Item = &'a TestId>,
) -> Vec<TestId> {
    let is_its_own = |id: &&TestId| {
        let case = &context.candidate.tests[*id];
        is_at_home(case, path) && definition.is_titled(&case.title)
    };
    among.filter(is_its_own).cloned().collect()
}

fn subject(
    path: &str,
    file: &OutlinedTestFile,
    definition: &TestDefinition,
    ids: Vec<TestId>,
    focus: &CopyFocus,
) -> Option<ProbedTest> {
    let is_around =
        |other: &TestDefinition| other.range != definition.range && other.range.contains(&definition.range.start);
    if ids.is_empty() || file.definitions.iter().any(is_around) {
        return None;
    }
    let mut test = file.source.copyable(definition, focus)?;
    test.values.retain(|value| {
        let is_short = value.spelled.tokens.iter().all(|token| token.len() <= MAX_TOKEN_LENGTH);
        is_short && !is_a_secret(&file.source.text, value.spelled.range.clone())
    });
    Some(ProbedTest {
        file: path.to_owned(),
        source: file.source.clone(),
        tests_of_file: file.definitions.iter().map(|test| test.range.clone()).collect(),
        title: definition.title.clone(),
        ids,
        is_proving: false,
        has_base: true,
        test,
        first_copy: 0,
        variants: Vec::new(),
    })
}

/// The neighbour of a secret would give it away, and would not be redacted. Some are known only by the name before them.
fn is_a_secret(text: &str, value: Range<usize>) -> bool {
    let start = text[..value.start].rfind('\n').map_or(0, |at| at + 1);
    let end = text[value.end..].find('\n').map_or(text.len(), |at| value.end + at);
    !redact(&text[start..end]).contains(&text[value])
}

#[cfg(test)]
mod tests {
    use super::is_a_secret;

    #[test]
    fn a_secret_is_known_by_the_name_before_it_and_its_line_is_not() {
        let text = "x = 1\nlogin(user=\"marie\", password=\"kq7vzw31hh\")\n";
        let range_of = |value: &str| text.find(value).map(|at| at..at + value.len()).unwrap();
        assert!(is_a_secret(text, range_of("kq7vzw31hh")));
        assert!(!is_a_secret(text, range_of("marie")));
    }
}
