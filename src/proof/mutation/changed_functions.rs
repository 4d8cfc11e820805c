//! The functions that a change adds or edits, and which of its names the changed tests use.

use std::collections::BTreeSet;

use super::mutant_loop::MutantInFile;
use super::usage_probes::ProbedFile;
use crate::model::scope::split;
use crate::proof::change::{EditedFile, SourceChange};
use crate::proof::layout::FileRole;
use crate::proof::syntax::functions::ProductFunction;
use crate::proof::syntax::references::words_in;

/// A function of the product that is new, or whose code differs.
pub struct ChangedFunction<'a> {
    pub file: &'a EditedFile,
    pub old: Option<ProductFunction<'a>>,
    pub new: ProductFunction<'a>,
    pub is_named_by_tests: bool,
}

impl ChangedFunction<'_> {
    /// Its name and place, for a person.
    pub fn label(&self) -> String {
        let place = format!("{}:{}", self.file.path, self.new.lines().start());
        match self.new.name {
            "" => place,
            name => format!("{name} ({place})"),
        }
    }
}

/// The changed functions of a whole change.
pub struct ChangedFunctions<'a> {
    pub functions: Vec<ChangedFunction<'a>>,
    /// Whether the tests name a function, a signature, a constant or a module that the base lacks or has in another form.
    pub tests_use_a_new_name: bool,
    /// Whether all of the changed code lies in functions that the base has too.
    pub only_edits_functions: bool,
    /// The words on the changed lines of the tests, and in the changed doctests.
    words_of_tests: BTreeSet<String>,
}

impl<'a> ChangedFunctions<'a> {
    pub fn of(change: &'a SourceChange) -> Self {
        let words_of_tests = words_of_tests(change);
        let mut functions = Vec::new();
        let mut new_names = BTreeSet::new();
        let is_product = |file: &&EditedFile| change.parts[&file.path] == FileRole::Product;
        for file in change.edited.iter().filter(is_product) {
            new_names.extend(names_outside_functions(file));
            for (old, new) in file.changed_functions() {
                if old.as_ref().is_none_or(|old| !old.has_the_parameters_of(&new)) {
                    new_names.insert(new.name);
                }
                functions.push(ChangedFunction {
                    file,
                    is_named_by_tests: words_of_tests.contains(new.name),
                    old,
                    new,
                });
            }
        }
        let only_edits_functions = change.edited.iter().all(|file| {
            let edited = functions
                .iter()
                .filter(|it| it.file.path == file.path && it.old.is_some());
            let mut lines = file.product_lines.iter().chain(&file.gaps);
            lines.all(|line| edited.clone().any(|function| function.new.lines().contains(line)))
        });
        ChangedFunctions {
            functions,
            only_edits_functions,
            tests_use_a_new_name: new_names.iter().any(|name| words_of_tests.contains(*name)),
            words_of_tests,
        }
    }

    /// Each file that has an edited function, with the old bodies of those functions.
    pub fn with_old_bodies(&self) -> Vec<ProbedFile> {
        let mut files = Vec::new();
        for in_file in self.functions.chunk_by(|one, next| one.file.path == next.file.path) {
            let splices = in_file
                .iter()
                .filter_map(|function| function.new.behaving_as(function.old.as_ref()?));
            let (path, text) = in_file[0].file.with(splices);
            if text != in_file[0].file.new.text {
                files.push((path, text));
            }
        }
        files
    }

    /// Whether a mutant lies within one of the functions.
    pub fn holds(&self, placed: &MutantInFile) -> bool {
        self.functions
            .iter()
            .any(|function| function.file.path == placed.path && function.new.lines().contains(&placed.mutant.line))
    }

    /// Whether a mutant changes a constant that the tests name.
    pub fn is_read_by_tests(&self, placed: &MutantInFile) -> bool {
        let names = placed.source.names_bound_on(&[placed.mutant.line].into());
        !self.holds(placed) && names.iter().any(|name| self.words_of_tests.contains(*name))
    }
}

fn words_of_tests(change: &SourceChange) -> BTreeSet<String> {
    let mut words = BTreeSet::new();
    for file in &change.edited {
        let lines = file.new.text.lines().zip(1..);
        for (line, _) in lines.filter(|(_, number)| file.test_lines.contains(number)) {
            words.extend(words_in(line).map(str::to_owned));
        }
        for example in file.changed_examples() {
            words.extend(words_in(&example.code).map(str::to_owned));
        }
    }
    words
}

/// The names that are new in `file` outside its functions or that get a new value there, and its own if it is new.
fn names_outside_functions(file: &EditedFile) -> BTreeSet<&str> {
    let mut lines = file.product_lines.clone();
    for function in file.new.product_functions() {
        lines.retain(|line| !function.lines().contains(line));
    }
    let old_words = file.old.as_ref().map(|old| old.words()).unwrap_or_default();
    let mut names = &(&file.new.terms_on(&lines) & &file.new.words()) - &old_words;
    names.extend(file.new.names_bound_on(&lines));
    if file.old.is_none() {
        names.extend(split(&file.path).1.split('.').next());
    }
    names
}
