//! Looks at how an old test was edited: whether only its set-up changed, and else which assertion did.

use std::ops::Range;

use similar::{ChangeTag, TextDiff};

use super::change::{EditedFile, SourceChange};
use super::layout::{self, FileRole};
use super::naming::is_at_home;
use super::runners::results::{TestResult, excerpt};
use super::syntax::ParsedSource;
use super::syntax::edits::{ChangedIdentifiers, TestChecksAndInputs};
use crate::model::proof_record::TestId;

/// How many of the old lines are shown, and how many of the new.
const MAX_LINES_SHOWN: usize = 4;

/// Some bytes of a file before the change, and of the same file after it.
struct EditedRanges<'a> {
    sides: [(&'a ParsedSource, Vec<Range<usize>>); 2],
}

impl EditedRanges<'_> {
    fn shapes(&self, names: &ChangedIdentifiers) -> [TestChecksAndInputs; 2] {
        self.sides
            .each_ref()
            .map(|(source, ranges)| source.shape(ranges, names))
    }

    /// The assertions that only the old side has, and those that only the new side has. If the old side loses none,
    /// these are the lines that differ.
    fn difference(&self) -> [Vec<String>; 2] {
        let [old, new] = self.shapes(&ChangedIdentifiers::default());
        let only_in = |shape: &TestChecksAndInputs, other: &TestChecksAndInputs| -> Vec<String> {
            shape
                .lost_assertions(other)
                .iter()
                .map(|assertion| assertion.text.clone())
                .collect()
        };
        let removed = only_in(&old, &new);
        if removed.is_empty() {
            differing_lines(&self.texts())
        } else {
            [removed, only_in(&new, &old)]
        }
    }

    /// Tests in several classes or groups may share a title. This keeps the test's own, where both sides show which
    /// that is. It goes by indentation, so it only chooses what is shown, and no verdict rests on it.
    fn within_the_group_of(self, id: &TestId, case: &TestResult) -> Self {
        let words = |text: &str| -> Vec<String> {
            let words = text.split(|c: char| !c.is_alphanumeric() && c != '_');
            words.filter(|word| !word.is_empty()).map(str::to_owned).collect()
        };
        let before_the_title = id.name.rsplit_once(&case.title).map_or("", |(before, _)| before);
        let Some(group) = words(before_the_title).pop() else {
            return self;
        };
        let sides = self.sides.clone().map(|(source, mut ranges)| {
            ranges.retain(|range| words(enclosing_line(&source.text[..range.start])).contains(&group));
            (source, ranges)
        });
        if sides.iter().any(|(_, ranges)| ranges.is_empty()) {
            return self;
        }
        EditedRanges { sides }
    }

    fn texts(&self) -> [String; 2] {
        self.sides
            .each_ref()
            .map(|(source, ranges)| ranges.iter().map(|range| &source.text[range.clone()]).collect())
    }
}

/// Answers questions about how a change edits its old tests.
pub struct OldTestEdits<'a> {
    change: &'a SourceChange<'a>,
    names: ChangedIdentifiers,
}

impl<'a> OldTestEdits<'a> {
    pub fn of(change: &'a SourceChange<'a>) -> Self {
        let mut names = ChangedIdentifiers::default();
        for file in &change.edited {
            add_changed_functions(&mut names, change, file);
        }
        let is_product = |path: &String| change.parts[path] == FileRole::Product;
        let kept: Vec<_> = change
            .edited
            .iter()
            .filter(|file| is_product(&file.path))
            .map(|file| file.new.words())
            .collect();
        for (_, old) in change.old.iter().filter(|(path, _)| is_product(path)) {
            let gone = old
                .definitions()
                .into_iter()
                .filter(|name| kept.iter().all(|words| !words.contains(name)));
            names.gone.extend(gone.map(str::to_owned));
        }
        OldTestEdits { change, names }
    }

    /// Whether the test and all that it runs with keep each old assertion and input.
    pub fn only_set_up_changed(&self, case: &TestResult) -> bool {
        let is_edited_data = |path: &str| self.change.base.entries.contains_key(path);
        let is_removed = |path: &str| !self.change.candidate.entries.contains_key(path);
        if case.title.is_empty()
            || self.change.paths(FileRole::Data).any(is_edited_data)
            || self.change.paths(FileRole::Support).any(is_removed)
        {
            return false;
        }
        let edits = self.edits_of(case);
        if edits.is_empty() || self.has_a_new_harness() {
            return false;
        }
        edits.iter().all(|edit| {
            let [old, new] = edit.shapes(&self.names);
            old.is_kept_by(&new)
        })
    }

    /// Whether the test calls a helper with a new signature, and no support file has gained a way to stand in for the
    /// product.
    pub fn needs_a_changed_helper(&self, case: &TestResult) -> bool {
        let old_helpers = self
            .change
            .paths(FileRole::Support)
            .filter_map(|path| self.change.old.get(path));
        let old_helpers: Vec<_> = old_helpers.flat_map(|source| source.signatures().into_keys()).collect();
        let calls_a_changed_helper = self
            .change
            .edited
            .iter()
            .filter(|file| is_at_home(case, &file.path))
            .any(|file| {
                let tests = file.new.tests().into_iter().filter(|test| test.is_titled(&case.title));
                let text: String = tests.map(|test| &file.new.text[test.range]).collect();
                old_helpers
                    .iter()
                    .any(|name| self.names.changed_helpers.contains(name) && text.contains(&format!("{name}(")))
            });
        calls_a_changed_helper
            && !self.has_a_new_harness()
            && self.shared_code(case).iter().all(|edit| {
                let [old, new] = edit.shapes(&self.names);
                old.lost_assertions(&new).is_empty() && !old.is_bypassed_by(&new)
            })
    }

    /// The assertions that differ, or else the lines, as `Old:` and `New:`. Empty if no edit of this test's is found.
    pub fn old_and_new(&self, id: &TestId, case: &TestResult) -> String {
        let mut text = String::new();
        let mut room = MAX_LINES_SHOWN;
        let mut left_out = 0;
        let own = self.definitions(case).into_iter();
        let own = own.map(|edit| edit.within_the_group_of(id, case));
        for edit in own.chain(self.shared_code(case)) {
            let [old, new] = edit.difference();
            for (old, new) in in_pairs(&old, &new) {
                if room == 0 {
                    left_out += old.len();
                    continue;
                }
                text += &labelled("Old", old, room);
                text += &labelled("New", new, room);
                room = room.saturating_sub(old.len());
            }
        }
        if left_out > 0 {
            text += &format!("Old: and {left_out} more\n");
        }
        text
    }

    /// Whether the test's own definition has lost more assertions than it has gained.
    pub fn has_fewer_assertions(&self, case: &TestResult) -> bool {
        self.definitions(case).iter().any(|edit| {
            let [old, new] = edit.shapes(&ChangedIdentifiers::default());
            old.lost_assertions(&new).len() > new.lost_assertions(&old).len()
        })
    }

    /// All that the change has done to what a test runs with. Blank lines, comments and other tests are no part of it.
    pub fn new_form(&self, case: &TestResult) -> Vec<String> {
        let mut form = Vec::new();
        for edit in self.edits_of(case) {
            // The whole of it counts, since a line's place and its indentation can decide whether an assertion runs.
            let texts = edit.texts();
            let [old, new] = texts.each_ref().map(|text| lines_of_code(text).collect::<Vec<_>>());
            if old != new {
                form.push(new.join("\n"));
            }
        }
        let new_files = self.change.edited.iter().filter(|file| file.old.is_none());
        for file in new_files.filter(|file| layout::is_loaded_by_a_runner(&file.path)) {
            form.push(file.new.text.to_string());
        }
        for path in self.change.paths(FileRole::Data) {
            if self.change.base.entries.contains_key(path) {
                form.push(format!("{path} {:?}", self.change.candidate.entries.get(path)));
            }
        }
        form
    }

    /// The edited code that a test runs: its own definitions, and then what surrounds them.
    fn edits_of(&self, case: &TestResult) -> Vec<EditedRanges<'a>> {
        let mut edits = self.definitions(case);
        edits.extend(self.shared_code(case));
        edits
    }

    /// A new file that a runner loads by itself has no old form to compare with, and may do anything.
    fn has_a_new_harness(&self) -> bool {
        let mut new = self.change.edited.iter().filter(|file| file.old.is_none());
        new.any(|file| layout::is_loaded_by_a_runner(&file.path))
    }

    fn definitions(&self, case: &TestResult) -> Vec<EditedRanges<'a>> {
        let mut found = Vec::new();
        for file in self.change.edited.iter().filter(|file| is_at_home(case, &file.path)) {
            let Some(old) = &file.old else { continue };
            let sides = [&**old, &file.new].map(|source| {
                let tests = source.tests().into_iter().filter(|test| test.is_titled(&case.title));
                (source, tests.map(|test| test.range).collect::<Vec<_>>())
            });
            let [(_, old_ranges), _] = &sides;
            if !old_ranges.is_empty() {
                found.push(EditedRanges { sides });
            }
        }
        found
    }

    /// The changed support files, and what the test's own files have outside of any test.
    fn shared_code(&self, case: &TestResult) -> Vec<EditedRanges<'a>> {
        let mut found = Vec::new();
        for file in &self.change.edited {
            let Some(old) = &file.old else { continue };
            let is_around = match self.change.parts[&file.path] {
                FileRole::Support => true,
                FileRole::Test => is_at_home(case, &file.path),
                _ => {
                    layout::is_named_for_tests(&file.path)
                        || is_at_home(case, &file.path) && !old.test_regions().is_empty()
                }
            };
            if is_around {
                found.push(EditedRanges {
                    sides: [&**old, &file.new].map(|source| (source, source.ranges_around_tests())),
                });
            }
        }
        found
    }
}

/// Notes the functions that are new in `file`, and the tests' own helpers whose signatures it changes.
fn add_changed_functions(names: &mut ChangedIdentifiers, change: &SourceChange, file: &EditedFile) {
    let is_product = change.parts[&file.path] == FileRole::Product && !layout::is_named_for_tests(&file.path);
    let old = file.old.as_ref().map(|old| old.signatures()).unwrap_or_default();
    let new = file.new.signatures();
    let is_a_helper = |name: &String| {
        !is_product
            || file
                .new
                .test_regions()
                .into_iter()
                .any(|region| file.new.text[region].contains(&format!("fn {name}")))
    };
    // A new function that takes the name of one of the product's is a stand-in, and no helper.
    let is_a_stand_in =
        |name: &String| !old.contains_key(name) && change.old.values().any(|old| old.words().contains(name.as_str()));
    for name in old.keys().chain(new.keys()) {
        if old.get(name) != new.get(name) && is_a_helper(name) && !is_a_stand_in(name) {
            names.changed_helpers.insert(name.clone());
        }
    }
    names
        .new_functions
        .extend(new.keys().filter(|name| !old.contains_key(*name)).cloned());
}

/// The last line of `text` that is indented less than the place where `text` ends.
fn enclosing_line(text: &str) -> &str {
    let depth = |line: &str| line.len() - line.trim_start().len();
    let (before, own_line) = text.rsplit_once('\n').unwrap_or(("", text));
    let outer = lines_of_code(before).filter(|line| depth(line) < depth(own_line));
    outer.last().unwrap_or_default()
}

/// Sets each old line beside the new one in its place. Where their numbers differ, that cannot be told, so all make one
/// pair.
fn in_pairs<'a>(old: &'a [String], new: &'a [String]) -> Vec<(&'a [String], &'a [String])> {
    if old.len() == new.len() || old.is_empty() {
        old.chunks(1).zip(new.chunks(1)).collect()
    } else {
        vec![(old, new)]
    }
}

/// Puts `label` before each of the first `room` lines.
fn labelled(label: &str, lines: &[String], room: usize) -> String {
    if lines.is_empty() {
        return format!("{label}: nothing\n");
    }
    let mut text = String::new();
    for line in lines.iter().take(room) {
        text += &format!("{label}: {:.200}\n", excerpt(line).replace('\n', " "));
    }
    if lines.len() > room {
        text += &format!("{label}: and {} more\n", lines.len() - room);
    }
    text
}

/// The lines that are neither blank nor comments, with their indentation.
fn lines_of_code(text: &str) -> impl Iterator<Item = &str> {
    text.lines().map(str::trim_end).filter(|line| {
        let line = line.trim_start();
        !line.is_empty() && !line.starts_with("//") && !line.starts_with("# ")
    })
}

/// The lines that were removed, and those that were added.
fn differing_lines([old, new]: &[String; 2]) -> [Vec<String>; 2] {
    let [old, new] = [old, new].map(|text| lines_of_code(text).map(str::trim_start).collect::<Vec<_>>());
    let diff = TextDiff::configure()
        .timeout(std::time::Duration::from_secs(1))
        .diff_slices(&old, &new);
    [ChangeTag::Delete, ChangeTag::Insert].map(|tag| {
        diff.iter_all_changes()
            .filter(|line| line.tag() == tag)
            .map(|line| line.value().to_owned())
            .collect()
    })
}
