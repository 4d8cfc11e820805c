//! Looks at how an old test was edited: whether only its set-up changed, and else which assertion did.

use std::ops::Range;

use similar::{ChangeTag, TextDiff};

use super::change::Change;
use super::layout::{self, FileRole};
use super::naming::is_at_home;
use super::runners::results::{TestResult, excerpt};
use super::syntax::ParsedSource;
use super::syntax::edits::{ChangedNames, TestShape};

/// Of the old lines, and of the new.
const SHOWN: usize = 2;

/// Some bytes of a file before the change, and of the same file after it.
struct Stretch<'a> {
    sides: [(&'a ParsedSource, Vec<Range<usize>>); 2],
}

impl Stretch<'_> {
    fn shapes(&self, names: &ChangedNames) -> [TestShape; 2] {
        self.sides.each_ref().map(|(source, ranges)| source.shape(ranges, names))
    }

    fn texts(&self) -> [String; 2] {
        self.sides.each_ref().map(|(source, ranges)| ranges.iter().map(|range| &source.text[range.clone()]).collect())
    }
}

pub struct Rewrites<'a> {
    change: &'a Change<'a>,
    names: ChangedNames,
}

impl<'a> Rewrites<'a> {
    pub fn of(change: &'a Change<'a>) -> Self {
        let mut names = ChangedNames::default();
        for file in &change.edited {
            let is_product = change.parts[&file.path] == FileRole::Product && !layout::is_named_for_tests(&file.path);
            let (old, new) = (file.old.as_ref().map(|old| old.signatures()).unwrap_or_default(), file.new.signatures());
            let is_a_helper = |name: &&String| {
                let regions = file.new.test_regions();
                !is_product
                    || regions.iter().any(|region| file.new.text[region.clone()].contains(&format!("fn {name}")))
            };
            // A new function that takes the name of one of the product's is a stand-in, and no helper.
            let was_used = |name: &String| {
                !old.contains_key(name) && change.old.values().any(|old| old.words().contains(name.as_str()))
            };
            let changed = old.keys().chain(new.keys()).filter(|name| old.get(*name) != new.get(*name));
            names.changed_helpers.extend(changed.filter(is_a_helper).filter(|name| !was_used(name)).cloned());
            names.new_functions.extend(new.keys().filter(|name| !old.contains_key(*name)).cloned());
        }
        let is_product = |path: &String| change.parts[path] == FileRole::Product;
        let kept: Vec<_> =
            change.edited.iter().filter(|file| is_product(&file.path)).map(|file| file.new.words()).collect();
        for (_, old) in change.old.iter().filter(|(path, _)| is_product(path)) {
            let gone = old.definitions().into_iter().filter(|name| kept.iter().all(|words| !words.contains(name)));
            names.gone.extend(gone.map(str::to_owned));
        }
        Rewrites { change, names }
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
        let mut stretches = self.definitions(case).into_iter().chain(self.live_info(case)).peekable();
        stretches.peek().is_some()
            && !self.has_a_new_harness()
            && stretches.all(|stretch| {
                let [old, new] = stretch.shapes(&self.names);
                old.is_kept_by(&new)
            })
    }

    /// Whether the test calls a helper with a new signature, and no support file has gained a way to stand in for the product.
    pub fn needs_a_changed_helper(&self, case: &TestResult) -> bool {
        let old_helpers = self.change.paths(FileRole::Support).filter_map(|path| self.change.old.get(path));
        let old_helpers: Vec<_> = old_helpers.flat_map(|source| source.signatures().into_keys()).collect();
        let calls_one = self.change.edited.iter().filter(|file| is_at_home(case, &file.path)).any(|file| {
            let tests = file.new.tests().into_iter().filter(|test| test.is_titled(&case.title));
            let text: String = tests.map(|test| &file.new.text[test.range]).collect();
            old_helpers
                .iter()
                .any(|name| self.names.changed_helpers.contains(name) && text.contains(&format!("{name}(")))
        });
        calls_one
            && !self.has_a_new_harness()
            && self.live_info(case).iter().all(|stretch| {
                let [old, new] = stretch.shapes(&self.names);
                old.lost_assertions(&new).is_empty() && !old.is_bypassed_by(&new)
            })
    }

    /// The assertions that differ, or else the lines, as `Old:` and `New:`. Empty if no edit of this test's is found.
    pub fn old_and_new(&self, case: &TestResult) -> String {
        let stretches: Vec<_> = self.definitions(case).into_iter().chain(self.live_info(case)).collect();
        let mut differing = stretches.iter().filter_map(|stretch| {
            let [old, new] = stretch.shapes(&ChangedNames::default());
            let texts = |one: &TestShape, other| {
                one.lost_assertions(other).iter().map(|lost| lost.text.clone()).collect::<Vec<_>>()
            };
            let assertions = [texts(&old, &new), texts(&new, &old)];
            Some(if assertions[0].is_empty() { differing_lines(&stretch.texts()) } else { assertions })
                .filter(|[old, _]| !old.is_empty())
        });
        let Some([old, mut new]) = differing.next() else { return String::new() };
        if new.is_empty() {
            new.push("nothing".to_owned());
        }
        let label = |label: &str, lines: Vec<String>| {
            lines.iter().take(SHOWN).map(|line| format!("{label}: {line:.200}\n")).collect::<String>()
        };
        excerpt(&(label("Old", old) + &label("New", new))) + "\n"
    }

    /// A new file that a runner loads by itself has no old form to compare with, and may do anything.
    fn has_a_new_harness(&self) -> bool {
        let mut new = self.change.edited.iter().filter(|file| file.old.is_none());
        new.any(|file| layout::is_loaded_by_a_runner(&file.path))
    }

    fn definitions(&self, case: &TestResult) -> Vec<Stretch<'a>> {
        let mut found = Vec::new();
        for file in self.change.edited.iter().filter(|file| is_at_home(case, &file.path)) {
            let Some(old) = &file.old else { continue };
            let sides = [&**old, &file.new].map(|source| {
                let tests = source.tests().into_iter().filter(|test| test.is_titled(&case.title));
                (source, tests.map(|test| test.range).collect::<Vec<_>>())
            });
            found.extend((!sides[0].1.is_empty()).then_some(Stretch { sides }));
        }
        found
    }

    /// The changed support files, and what the test's own files have outside of any test.
    fn live_info(&self, case: &TestResult) -> Vec<Stretch<'a>> {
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
                found.push(Stretch { sides: [&**old, &file.new].map(|source| (source, source.ranges_around_tests())) });
            }
        }
        found
    }
}

/// Those that were removed, and those that were added.
fn differing_lines([old, new]: &[String; 2]) -> [Vec<String>; 2] {
    let [old, new] = [old, new].map(|text| {
        text.lines()
            .map(str::trim)
            .filter(|line| !line.is_empty() && !line.starts_with("//") && !line.starts_with("# "))
            .collect::<Vec<_>>()
    });
    let diff = TextDiff::configure().timeout(std::time::Duration::from_secs(1)).diff_slices(&old, &new);
    [ChangeTag::Delete, ChangeTag::Insert].map(|tag| {
        diff.iter_all_changes().filter(|line| line.tag() == tag).map(|line| line.value().to_owned()).collect()
    })
}
