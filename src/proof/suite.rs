//! A project's suite: the commands that make it up, and what running them has shown of the runners inside.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::Result;

use super::change::ChangeSide;
use super::change::java_parents::JavaTestParents;
use super::layout::{FileRole, PYTHON_MANIFESTS};
use super::runners::call::TestRunnerCall;
use super::runners::results::TestResults;
use super::syntax::Language;
use super::varying_names::{self, VaryingTestName};
use crate::model::package::in_folder;
use crate::model::proof_record::TestId;
use crate::model::scope::{below, split};

/// A line for the shell, and the folder that it runs in.
#[derive(Clone, Debug, PartialEq)]
pub struct SuiteCommand {
    pub dir: String,
    pub line: String,
    /// The language of the manifest that the command was detected from. A person's own command has none, and may test
    /// anything.
    pub language: Option<Language>,
}

/// One command that runs each of `commands` from the top.
pub fn in_a_row(commands: &[String]) -> String {
    match commands {
        [only] => only.clone(),
        several => format!("({})", several.join(") && (")),
    }
}

impl SuiteCommand {
    pub fn detected(dir: &str, line: impl Into<String>, language: Language) -> SuiteCommand {
        SuiteCommand {
            language: Some(language),
            ..SuiteCommand::of_any_language(dir, line)
        }
    }

    pub fn of_any_language(dir: &str, line: impl Into<String>) -> SuiteCommand {
        SuiteCommand {
            dir: dir.to_owned(),
            line: line.into(),
            language: None,
        }
    }

    /// The command as it would be typed at the top of the repository.
    pub fn text(&self) -> String {
        in_folder(&self.dir, &self.line)
    }

    /// Whether we wrote it ourselves, as one call of a runner. In JavaScript, what is detected is the project's script.
    pub fn is_one_call(&self) -> bool {
        self.language.is_some_and(|language| language != Language::JavaScript)
    }
}

/// The commands that a project's settings and files offer.
#[derive(Clone, Default, PartialEq)]
pub struct AvailableSuiteCommands {
    /// A person's `test-command`. The others are then only tried if it calls no runner that names its tests.
    pub named: Option<SuiteCommand>,
    /// A Makefile's `test` target. It goes ahead of what the manifests show, unless it lacks a program.
    pub make: Option<SuiteCommand>,
    /// The commands that the project's manifests show.
    pub detected: Vec<SuiteCommand>,
    /// Other ways to run the same tests, for where the project's own way gives no names.
    pub spare: Vec<SuiteCommand>,
}

impl AvailableSuiteCommands {
    /// Whether the suite is likely to start with a build. A person's own command is taken to be about the top folder.
    pub fn compiles(&self) -> bool {
        self.detected.iter().any(|command| {
            let is_compiled = matches!(command.language, Some(Language::Rust | Language::Go | Language::Java));
            is_compiled && (self.named.is_none() || command.dir.is_empty())
        })
    }

    pub fn has(&self, command: &SuiteCommand) -> bool {
        self.named
            .iter()
            .chain(&self.make)
            .chain(&self.detected)
            .chain(&self.spare)
            .any(|own| own == command)
    }
}

/// How a selection of tests is run.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum TestSelectionMethod {
    /// The recorded calls are made again, and the command's other steps are not.
    Replay,
    /// The command runs, since the calls need its earlier steps, and each call is narrowed.
    #[default]
    WithinCommand,
    /// Nothing can be selected.
    WholeSuite,
}

/// The commands that run all of a project's tests, and what is known of the runners that they call.
#[derive(Clone, Default)]
pub struct Suite {
    pub commands: Vec<SuiteCommand>,
    /// The calls that the commands made when they last ran whole.
    pub calls: Vec<TestRunnerCall>,
    pub route: TestSelectionMethod,
    pub varying_names: Vec<VaryingTestName>,
    /// Untouched files that load on neither side, which nothing is gained by cutting.
    pub unloadable: BTreeSet<String>,
    /// The paths of the revision that it belongs to.
    files: Arc<BTreeSet<String>>,
    /// The file or folder of each Python module that the project offers for import.
    pub python_modules: BTreeMap<String, String>,
    java_parents: Arc<JavaTestParents>,
    /// Whether each change of its source costs a build.
    pub compiles: bool,
}

impl Suite {
    /// A suite for the files of `side`, with no commands yet.
    pub fn of(side: &ChangeSide) -> Result<Suite> {
        let files: BTreeSet<_> = side.entries.keys().cloned().collect();
        Ok(Suite {
            java_parents: Arc::new(JavaTestParents::of(side)?),
            python_modules: python_modules(side),
            compiles: files
                .iter()
                .any(|path| ["Cargo.toml", "go.mod"].contains(&split(path).1)),
            files: Arc::new(files),
            ..Suite::default()
        })
    }

    /// The project's own scripts that start Maven or Gradle.
    pub fn wrappers(&self) -> impl Iterator<Item = &String> {
        self.files
            .iter()
            .filter(|path| ["mvnw", "gradlew"].contains(&split(path).1))
    }

    /// Whether `call` is asked for this test. One from a unit that no call has reported is asked of each that could
    /// have it.
    pub fn is_run_by(&self, call: &TestRunnerCall, test: &TestId) -> bool {
        let has_it = |call: &TestRunnerCall| call.label() == test.suite && call.units.contains(&test.unit);
        has_it(call) || call.label() == test.suite && !self.calls.iter().any(has_it)
    }

    /// This suite with only one command, and the calls that it is known to make.
    pub fn with_only(&self, command: &SuiteCommand) -> Suite {
        let calls = self
            .calls
            .iter()
            .filter(|call| call.command == command.text())
            .cloned()
            .collect();
        Suite {
            commands: vec![command.clone()],
            calls,
            ..self.clone()
        }
    }

    /// This suite, for a copy that has these files as well.
    pub fn with_files<'p>(&self, paths: impl Iterator<Item = &'p String>) -> Suite {
        let mut files = (*self.files).clone();
        files.extend(paths.cloned());
        Suite {
            files: Arc::new(files),
            ..self.clone()
        }
    }

    pub fn runs(&self, language: Option<Language>) -> bool {
        self.calls.iter().any(|call| call.runner.language == language)
    }

    /// Gives tests the names that they keep from run to run, and leads those that were built back to their source.
    pub fn identify(&self, results: &mut TestResults) {
        varying_names::rename(results, &self.varying_names);
        let mut sources = BTreeMap::new();
        let homes = results.tests.values_mut().flat_map(|case| &mut case.homes);
        for path in homes.chain(results.faults.iter_mut().map(|fault| &mut fault.file)) {
            if Language::of(path).is_some() && !self.files.contains(path) {
                let source = sources.entry(path.clone()).or_insert_with(|| self.source_of(path));
                if let Some(source) = source {
                    path.clone_from(source);
                }
            }
        }
        for case in results.tests.values_mut() {
            self.java_parents.add_ancestors(&mut case.homes);
        }
    }

    /// The file that `built` was most likely made from, as `dist/a.test.js` is from `src/a.test.ts`.
    fn source_of(&self, built: &str) -> Option<String> {
        fn parts(path: &str) -> Vec<&str> {
            path.rsplit_once('.')
                .map_or(path, |(stem, _)| stem)
                .split('/')
                .collect()
        }
        // A test may be inherited from an installed package.
        if built.contains("site-packages/") || built.contains("node_modules/") || built.starts_with('/') {
            return None;
        }
        let wanted = parts(built);
        let similarity = |file: &&String| {
            let own = parts(file);
            let at_the_end = own
                .iter()
                .rev()
                .zip(wanted.iter().rev())
                .take_while(|(a, b)| a == b)
                .count();
            let at_the_start = own.iter().zip(&wanted).take_while(|(a, b)| a == b).count();
            (at_the_start, at_the_end)
        };
        let is_a_namesake =
            |file: &&String| Language::of(file) == Language::of(built) && parts(file).last() == wanted.last();
        self.files.iter().filter(is_a_namesake).max_by_key(similarity).cloned()
    }
}

/// Finds the Python modules at the top, beside a manifest, or in a `src` or `lib` folder there.
fn python_modules(side: &ChangeSide) -> BTreeMap<String, String> {
    let manifests = side
        .entries
        .keys()
        .map(|path| split(path))
        .filter(|(_, name)| PYTHON_MANIFESTS.contains(name));
    let projects: BTreeSet<_> = manifests.map(|(folder, _)| folder).chain([""]).collect();
    let mut modules = BTreeMap::new();
    for path in side
        .entries
        .keys()
        .filter(|path| path.ends_with(".py") && side.part(path) == FileRole::Product)
    {
        let module = path.strip_suffix("/__init__.py").unwrap_or(path);
        let Some(inside) = projects.iter().rev().find_map(|project| below(project, module)) else {
            continue;
        };
        let inside = below("src", inside).or(below("lib", inside)).unwrap_or(inside);
        let (folder, _) = split(module);
        // A package stands for all within it. A folder with no `__init__.py` may be a namespace.
        if !side.entries.contains_key(&format!("{folder}/__init__.py")) {
            modules.insert(inside.trim_end_matches(".py").replace('/', "."), module.to_owned());
        }
    }
    modules
}
