//! Finds the tests that a change's edits to its test files can bear on. Every other test has the same form on both sides.
//!
//! This never decides which of the candidate's tests run, since all of them do. It decides which tests are also run on
//! the base and in their old form. Where it cannot tell, the whole suite is.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use super::change::{EditedFile, SourceChange, harness};
use super::doctests::ChangedDoctests;
use super::layout::{self, FileRole};
use super::runners::results::{TestResult, TestResults};
use super::syntax::examples::has_an_example;
use super::syntax::items::{TestFileItem, TestFileItemKind};
use super::syntax::references::words_in;
use super::syntax::test_definition::TestDefinition;
use super::syntax::{Language, ParsedSource};
use crate::model::proof_record::TestId;
use crate::model::scope::{is_within, split};

/// The candidate's tests that the edits to the tests reach.
#[derive(Default)]
pub struct TouchedTests {
    /// The tests that are new or edited, or that use a helper, a table or an import which is.
    pub tests: BTreeSet<TestId>,
    /// Those of them that the base does not define.
    pub new: BTreeSet<TestId>,
    /// The units in which the base may have tests that the candidate lacks.
    pub reshaped_units: BTreeSet<TestId>,
    /// The tests that may pass only for something that a touched one has left behind: the others of its file, and
    /// those of other files if its source shows that it leaves something.
    pub disturbed: BTreeSet<TestId>,
    /// Whether an edit may act as its file is loaded, so that leaving its tests out does not undo it.
    pub acts_while_loading: bool,
}

/// The edited test files that share their names: those of one Go package, or else a single file.
struct EditedScope<'a> {
    files: Vec<&'a EditedFile>,
    /// The scope's files that the change leaves as they were.
    others: Vec<ParsedSource>,
}

/// What the edits within one scope reach.
#[derive(Default)]
struct EditReach<'a> {
    /// The names of the items that differ, and of all that use one.
    names: BTreeSet<&'a str>,
    /// The names that the base's form of the scope defines.
    old_names: BTreeSet<&'a str>,
    /// The titles of the old tests that are edited or gone.
    edited_titles: Vec<&'a str>,
    /// Whether something that the base has too is among the names.
    alters_old_items: bool,
    /// Whether one of those is no test, so that another file may use it.
    alters_old_helpers: bool,
    /// Whether an item differs that can act on any test.
    is_unbounded: bool,
    acts_while_loading: bool,
    leaves_state: bool,
    writes_files: bool,
}

impl TouchedTests {
    /// `results` are those of the candidate's whole suite. Returns `None` if the edits may reach any test.
    pub fn of(change: &SourceChange, results: &TestResults) -> Result<Option<TouchedTests>> {
        let can_be_narrowed = results
            .calls
            .iter()
            .all(|call| call.runner.lists_its_tests() || call.runner.isolates_units());
        if results.calls.is_empty() || !can_be_narrowed || edits_the_harness(change) || loses_doctests(change, results)?
        {
            return Ok(None);
        }
        let mut touched = TouchedTests::default();
        let doctests = ChangedDoctests::of(change);
        for (id, case) in results.tests.iter().filter(|(id, case)| doctests.has(id, case)) {
            touched.tests.insert(id.clone());
            if doctests.is_the_first_of_its_item(id, case) {
                touched.new.insert(id.clone());
            }
        }
        for scope in EditedScope::all_in(change)? {
            if !touched.add_scope(change, &scope, results)? {
                return Ok(None);
            }
        }
        // A new test can then set off what the product's new code stores.
        let mut product = change.edited.iter();
        if product.any(|file| file.new.sets_shared_state_on(&file.product_lines)) {
            touched.disturb_around(&touched.tests.clone(), results);
        }
        Ok(Some(touched))
    }

    /// Returns false if the scope's edits may reach tests outside it.
    fn add_scope(&mut self, change: &SourceChange, scope: &EditedScope, results: &TestResults) -> Result<bool> {
        let file = scope.files[0];
        let reach = scope.reach(change);
        if reach.names.is_empty() && !reach.is_unbounded && change.parts[&file.path] == FileRole::Product {
            return Ok(true);
        }
        let held = tests_held_by(&file.path, results);
        if held.is_empty() || (reach.alters_old_helpers || reach.is_unbounded) && is_used_elsewhere(change, file)? {
            return Ok(false);
        }
        let language = file.new.language;
        let is_a_unit_of_its_own =
            language != Language::Go && held.iter().all(|(id, _)| is_the_unit_of(id, &file.path));
        let is_all_new = file.old.is_none() && is_a_unit_of_its_own;
        let old_tests: Vec<_> = scope
            .files
            .iter()
            .flat_map(|file| &file.old)
            .flat_map(|old| old.tests())
            .collect();
        let new_tests: Vec<_> = scope.files.iter().flat_map(|file| file.new.tests()).collect();
        let is_reported = |definition: &TestDefinition| held.iter().any(|(_, case)| definition.is_titled(&case.title));
        let has_a_namesake = || {
            let mut added = new_tests
                .iter()
                .filter(|new| old_tests.iter().all(|old| old.digest != new.digest));
            added.any(|new| {
                old_tests
                    .iter()
                    .any(|old| old.is_titled(&new.title) || old.title == new.title)
            })
        };
        let is_reshaped = !is_all_new
            && (reach.is_unbounded
                || !old_tests.iter().all(is_reported)
                || language == Language::Rust
                    && reach
                        .edited_titles
                        .iter()
                        .any(|title| held.iter().all(|(_, case)| case.title != *title))
                || language == Language::JavaScript && (reach.alters_old_items || has_a_namesake()));
        for (id, case) in &held {
            let title = case.title.as_str();
            let (is_touched, is_new) = if language == Language::JavaScript {
                let is_old = old_tests.iter().any(|old| old.is_titled(title));
                let is_new = !is_old && new_tests.iter().any(|new| new.is_titled(title));
                (!is_old, is_new)
            } else {
                // A Python test is named with its class, which it may have inherited the test from.
                let mut path = words_in(id.name.split('[').next().unwrap_or_default());
                let is_touched = reach.names.contains(title)
                    || language == Language::Python && path.any(|word| reach.names.contains(word));
                let is_new = is_touched
                    && reach.names.contains(title)
                    && !reach.old_names.contains(title)
                    && has_one_definition(id, case, &held);
                (is_touched, is_new)
            };
            // The cases of these tables are selected by their own names, so the base's others would be passed over.
            let has_unknown_cases =
                is_touched && !is_new && (language == Language::JavaScript || id.name.contains("::case_"));
            if is_all_new || is_new && !is_reshaped {
                self.new.insert((*id).clone());
            } else if is_reshaped || has_unknown_cases {
                self.reshaped_units.insert(id.whole_unit());
            } else if !is_touched {
                continue;
            }
            self.tests.insert((*id).clone());
        }
        let is_in_an_edited_file =
            |case: &TestResult| is_a_unit_of_its_own || old_tests.iter().any(|old| old.is_titled(&case.title));
        let neighbours: Vec<_> = held
            .iter()
            .copied()
            .filter(|(_, case)| is_in_an_edited_file(case))
            .collect();
        let acts_while_loading = reach.acts_while_loading || reach.is_unbounded;
        self.acts_while_loading |= acts_while_loading;
        if acts_while_loading || !reach.names.is_empty() {
            self.disturb_neighbours(&neighbours, acts_while_loading, results);
        }
        if reach.writes_files {
            self.disturbed.extend(results.tests.keys().cloned());
        } else if reach.leaves_state {
            self.disturb_around(&held.iter().map(|(id, _)| (*id).clone()).collect(), results);
        }
        Ok(true)
    }

    /// Adds the tests of an edited file. A runner that takes one test at a time has spared those that it ran before the
    /// first touched one.
    fn disturb_neighbours(
        &mut self,
        neighbours: &[(&TestId, &TestResult)],
        acts_while_loading: bool,
        results: &TestResults,
    ) {
        let first_touched = self.tests.iter().map(|id| results.tests[id].position).min();
        for (id, case) in neighbours {
            let came_first = first_touched.is_none_or(|first| case.position < first);
            if acts_while_loading || !came_first || !results.is_listed_by_its_runner(id) {
                self.disturbed.insert((*id).clone());
            }
        }
    }

    /// Adds every test that shares a process with one of `tests`.
    fn disturb_around(&mut self, tests: &BTreeSet<TestId>, results: &TestResults) {
        let units: BTreeSet<_> = tests.iter().map(TestId::whole_unit).collect();
        for unit in units {
            let is_isolated = results
                .call_of(&unit.suite)
                .is_some_and(|call| call.runner.isolates_units());
            let sharers = results
                .tests
                .keys()
                .filter(|id| id.suite == unit.suite && (!is_isolated || id.unit == unit.unit));
            self.disturbed.extend(sharers.cloned());
        }
    }
}

impl<'a> EditedScope<'a> {
    fn all_in(change: &'a SourceChange) -> Result<Vec<EditedScope<'a>>> {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for file in &change.edited {
            let has_inline_tests = || {
                file.old
                    .as_deref()
                    .into_iter()
                    .chain([&file.new])
                    .any(|it| !it.test_regions().is_empty())
            };
            if is_a_file_of_tests(change, file) || has_inline_tests() {
                let is_go = file.new.language == Language::Go;
                groups
                    .entry((is_go, if is_go { split(&file.path).0 } else { &file.path }))
                    .or_default()
                    .push(file);
            }
        }
        let mut scopes = Vec::new();
        for ((is_go, place), files) in groups {
            let is_beside = |path: &&str| {
                is_go && path.ends_with("_test.go") && split(path).0 == place && !change.parts.contains_key(*path)
            };
            let others = change
                .candidate
                .parse(change.candidate.entries.keys().map(String::as_str).filter(is_beside))?;
            scopes.push(EditedScope {
                files,
                others: others.into_values().collect(),
            });
        }
        Ok(scopes)
    }

    fn reach(&self, change: &SourceChange) -> EditReach<'_> {
        let mut reach = EditReach::default();
        let mut old_items: Vec<_> = self.others.iter().flat_map(ParsedSource::items).collect();
        let mut added_items = Vec::new();
        for file in &self.files {
            let items_of = if is_a_file_of_tests(change, file) {
                ParsedSource::items
            } else {
                ParsedSource::inline_items
            };
            let old = file.old.as_deref().map(items_of).unwrap_or_default();
            let (removed, added) = differing(&old, items_of(&file.new));
            let used: BTreeSet<_> = old
                .iter()
                .filter(|item| item.kind != TestFileItemKind::Import)
                .flat_map(TestFileItem::mentions)
                .collect();
            for item in removed.iter().copied().chain(&added) {
                if item.kind != TestFileItemKind::Import || item.names.iter().any(|name| used.contains(name)) {
                    reach.add(item);
                }
            }
            let edited_tests = removed.iter().filter(|item| item.kind == TestFileItemKind::Test);
            reach.edited_titles.extend(edited_tests.flat_map(|item| &item.names));
            let effects = |source: &'a ParsedSource, item: &TestFileItem| source.lasting_effects(item);
            let before: Vec<_> = removed
                .iter()
                .flat_map(|item| file.old.iter().flat_map(|old| effects(old, item)))
                .collect();
            let after: Vec<_> = added.iter().flat_map(|item| effects(&file.new, item)).collect();
            reach.acts_while_loading |= added.iter().any(|item| file.new.acts_while_loading(item));
            let acted = |old: &ParsedSource| removed.iter().any(|item| old.acts_while_loading(item));
            reach.acts_while_loading |= file.old.as_deref().is_some_and(acted);
            reach.leaves_state |= before != after;
            reach.writes_files |= added.iter().any(|item| file.new.writes_shared_files(item));
            old_items.extend(old);
            added_items.extend(added);
        }
        reach.spread(old_items.iter().chain(&added_items).collect());
        reach.old_names = old_items.iter().flat_map(|item| item.names.iter().copied()).collect();
        for item in old_items
            .iter()
            .filter(|item| item.names.iter().any(|name| reach.names.contains(name)))
        {
            reach.alters_old_items = true;
            reach.alters_old_helpers |= item.kind == TestFileItemKind::Other;
        }
        reach
    }
}

impl<'a> EditReach<'a> {
    fn add(&mut self, item: &TestFileItem<'a>) {
        self.is_unbounded |= item.names.is_empty();
        self.names.extend(&item.names);
    }

    /// Adds each of `items` that uses a name which is reached, until none is left that does.
    fn spread(&mut self, mut items: Vec<&TestFileItem<'a>>) {
        // Rust's tests have everyday names such as `len`, and nothing calls them.
        let tests = items.iter().filter(|item| item.kind == TestFileItemKind::Test);
        let titles: BTreeSet<_> = tests.flat_map(|item| item.names.iter().copied()).collect();
        let others = items.iter().filter(|item| item.kind != TestFileItemKind::Test);
        let helpers: BTreeSet<_> = others.flat_map(|item| item.names.iter().copied()).collect();
        let can_be_used =
            |name: &str| !titles.contains(name) || helpers.contains(name) || name.to_lowercase().starts_with("test");
        items.retain(|item| item.kind != TestFileItemKind::Import);
        loop {
            let uses_one = |item: &mut &TestFileItem| {
                item.mentions()
                    .any(|name| self.names.contains(name) && can_be_used(name))
            };
            let users: Vec<_> = items.extract_if(.., uses_one).collect();
            if users.is_empty() {
                return;
            }
            for item in users {
                self.add(item);
            }
        }
    }
}

/// The items that only `old` has, and those that only `new` has.
fn differing<'i, 'a>(
    old: &'i [TestFileItem<'a>],
    mut new: Vec<TestFileItem<'a>>,
) -> (Vec<&'i TestFileItem<'a>>, Vec<TestFileItem<'a>>) {
    let mut removed = Vec::new();
    // An item that has moved ahead of another counts as changed, since order decides which of two definitions holds.
    let mut next = 0;
    for item in old {
        let from = if item.kind == TestFileItemKind::Import { 0 } else { next };
        match new[from..].iter().position(|other| other.is_the_same_as(item)) {
            Some(offset) => {
                let at = from + offset;
                new.remove(at);
                next = if item.kind == TestFileItemKind::Import {
                    next - usize::from(at < next)
                } else {
                    at
                };
            }
            None => removed.push(item),
        }
    }
    (removed, new)
}

/// JavaScript's runners take a file of any name from their folder, so there only its contents tell it from a helper.
fn is_a_file_of_tests(change: &SourceChange, file: &EditedFile) -> bool {
    match change.parts[&file.path] {
        FileRole::Test => true,
        FileRole::Support
            if file.new.language == Language::JavaScript && !layout::is_loaded_by_a_runner(&file.path) =>
        {
            let mut forms = file.old.as_deref().into_iter().chain([&file.new]);
            forms.all(|form| !form.tests().is_empty())
        }
        _ => false,
    }
}

/// Whether the change has more in it than product code and test files that can be read on both sides.
pub fn edits_the_harness(change: &SourceChange) -> bool {
    let is_plain = |(path, role): (&String, &FileRole)| {
        let file = change.edited.iter().find(|file| file.path == *path);
        let is_read = file.is_some_and(|file| file.old.is_some() == change.base.entries.contains_key(path));
        match role {
            FileRole::Test | FileRole::Support => {
                is_read && file.is_some_and(|file| is_a_file_of_tests(change, file) && !file.new.is_broken())
            }
            FileRole::Product if Language::of(path).is_none() => !harness::has_test_settings(path),
            FileRole::Product if !change.candidate.entries.contains_key(path) => change
                .old
                .get(path)
                .is_some_and(|old| old.test_regions().is_empty() && old.examples().next().is_none()),
            FileRole::Product => is_read,
            FileRole::Data | FileRole::Manifest => false,
        }
    };
    change.base.revision.submodules != change.candidate.revision.submodules || !change.parts.iter().all(is_plain)
}

/// Whether the base may have a doctest whose name the candidate's run does not show.
fn loses_doctests(change: &SourceChange, results: &TestResults) -> Result<bool> {
    let has_rust = results
        .calls
        .iter()
        .any(|call| call.runner.language == Some(Language::Rust));
    if !has_rust && results.tests.values().all(|case| !case.title.is_empty()) {
        return Ok(false);
    }
    for file in &change.edited {
        let kept = file.new.documented_examples();
        let mut old = file.old.iter().flat_map(|old| old.documented_examples());
        if old.any(|old| {
            kept.iter()
                .all(|new| new.names != old.names || new.planted.len() < old.planted.len())
        }) {
            return Ok(true);
        }
    }
    let pages: Vec<_> = change
        .paths(FileRole::Product)
        .filter(|path| layout::is_prose(path) || path.ends_with(".txt"))
        .collect();
    let texts = [change.base.read(pages.iter().copied())?, change.candidate.read(pages)?];
    for (page, _) in texts
        .iter()
        .flatten()
        .filter(|(_, text)| has_an_example(&String::from_utf8_lossy(text)))
    {
        let pattern = format!("(include_str|doctest)!.*{}", regex_lite::escape(split(page).1));
        if results.tests.keys().any(|id| id.unit == *page) || has_rust && !change.base.grep(&pattern)?.is_empty() {
            return Ok(true);
        }
    }
    Ok(false)
}

/// The reported tests that the file at `path` may define. Doctests are left out.
fn tests_held_by<'r>(path: &str, results: &'r TestResults) -> Vec<(&'r TestId, &'r TestResult)> {
    let is_a_home = |home: &String| match Language::of(path) {
        Some(Language::Go) => home == split(path).0,
        Some(Language::Rust) => home.is_empty() || is_within(path, home),
        _ => home == path,
    };
    let mut held: Vec<_> = results
        .tests
        .iter()
        .filter(|(_, case)| !case.title.is_empty() && case.homes.iter().any(is_a_home))
        .collect();
    // Cargo's integration tests all have one folder, in which each file is a target of its own.
    if path.ends_with(".rs") && held.iter().any(|(id, _)| is_the_unit_of(id, path)) {
        held.retain(|(id, _)| is_the_unit_of(id, path));
    }
    held
}

fn is_the_unit_of(id: &TestId, path: &str) -> bool {
    match path.strip_suffix(".rs").map(split) {
        Some((folder, stem)) => {
            let is_its_name = id.unit.ends_with(&format!("test:{stem}")) || id.unit.ends_with(&format!("::{stem}"));
            split(folder).1 == "tests" && is_its_name
        }
        None => id.unit == path,
    }
}

/// Rust's modules may each have a test of one name, and only one of those need be new.
fn has_one_definition(id: &TestId, case: &TestResult, held: &[(&TestId, &TestResult)]) -> bool {
    let module = |id: &'_ TestId| id.name.split(&case.title).next().map(str::to_owned);
    let mut namesakes = held.iter().filter(|(_, other)| other.title == case.title);
    namesakes.all(|(other, _)| other.unit == id.unit && module(other) == module(id))
}

/// Whether another file may use the helpers of this one.
fn is_used_elsewhere(change: &SourceChange, file: &EditedFile) -> Result<bool> {
    let Some(old) = &file.old else { return Ok(false) };
    let name = split(&file.path).1;
    let stem = regex_lite::escape(name.rsplit_once('.').map_or(name, |(stem, _)| stem));
    let pattern = match file.new.language {
        Language::Go => return Ok(false),
        Language::Rust if change.parts[&file.path] == FileRole::Test => {
            return Ok(old.items().iter().any(|item| item.text.starts_with("pub")));
        }
        Language::Rust => {
            return Ok(old
                .inline_items()
                .iter()
                .any(|item| words_in(&item.text).any(|word| word == "pub")));
        }
        _ => format!("(import|from|require).*[^A-Za-z0-9_]{stem}([^A-Za-z0-9_]|$)"),
    };
    let users = change.base.grep(&pattern)?;
    Ok(users
        .iter()
        .any(|user| *user != file.path && Language::of(user) == Some(file.new.language)))
}
