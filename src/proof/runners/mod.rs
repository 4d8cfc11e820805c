//! Test runners: how a call of each is narrowed to some tests, and how its report is read.

mod cargo;
mod go;
mod jest;
pub mod junit;
mod node;
mod python;
mod records;
pub mod results;

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::Serialize;

use super::syntax::{Language, Splice};
use crate::model::proof_record::TestId;
use results::TestResults;

const MAX_REPORT_MIB: u64 = 64;
/// The file that a runner leaves its coverage in.
pub const LCOV: &str = "lcov.info";

/// Each runner that a hook in `config/hooks` watches, by the name that the hook gives it.
const WATCHED: [(&str, &dyn TestRunner); 7] = [
    ("cargo", &cargo::Cargo),
    ("go", &go::Go),
    ("jest", &jest::Jest { is_vitest: false }),
    ("node", &node::Node),
    ("pytest", &python::Python("pytest")),
    ("unittest", &python::Python("unittest")),
    ("vitest", &jest::Jest { is_vitest: true }),
];

pub fn by_key(key: &str) -> Option<&'static dyn TestRunner> {
    WATCHED.iter().find(|(own, _)| *own == key).map(|(_, runner)| *runner)
}

pub trait TestRunner: Send + Sync {
    fn name(&self) -> &'static str;

    /// `None` for a runner of any language.
    fn language(&self) -> Option<Language>;

    /// The arguments that carry `order` out, given those that the project's command passed.
    fn arguments(&self, own: &[String], _order: &RunnerRequest) -> Vec<String> {
        own.to_vec()
    }

    /// Lists the tests that ran, with their results. An error means that there is no sound report.
    /// `log` is the output of the whole command.
    fn read(&self, report: &RunnerReport, log: &str) -> Result<TestResults>;

    /// Whether it takes [`Mode::Fork`].
    fn can_fork(&self) -> bool {
        false
    }

    /// The project's coverage tool, and a command that succeeds in the folder where it is installed.
    /// `program` is what the call ran.
    fn coverage_tool(&self, program: &str) -> (&'static str, String);

    /// Line coverage in LCOV's format.
    fn read_coverage(&self, report: &RunnerReport) -> Result<String> {
        report.read(LCOV)
    }
}

/// What a test's id calls its suite: the runner, and its folder unless that is the top one or outside the tree.
pub fn label(runner: &dyn TestRunner, dir: &str) -> String {
    if dir.is_empty() || dir.starts_with('/') {
        runner.name().to_owned()
    } else {
        format!("{} in {dir}", runner.name())
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Mode<'a> {
    Plain,
    /// One failure is answer enough.
    StopEarly,
    /// Measure the lines of these files.
    Measure(&'a [String]),
    /// Start once, try each mutant in a fork, and leave a list of their fates in the file `fates`.
    Fork(&'a MutantBatch<'a>),
}

#[derive(PartialEq, Serialize)]
pub struct MutantBatch<'a> {
    /// Each with the path of its file.
    pub mutants: Vec<(&'a str, &'a Splice)>,
    pub seconds: u64,
    pub seconds_each: u64,
}

/// What one call of a runner is to do, in place of running all of its tests.
pub struct RunnerRequest<'a> {
    /// Empty for all of the call's tests.
    pub only: Vec<&'a TestId>,
    pub mode: Mode<'a>,
    /// Where the call will leave its report.
    pub folder: PathBuf,
    /// The top of the tree, as the tests see it.
    pub root: &'a Path,
}

impl RunnerRequest<'_> {
    fn units(&self) -> BTreeSet<&str> {
        self.only.iter().map(|test| test.unit.as_str()).collect()
    }

    /// The names to select. There are none if selecting the units must do, because the names are too many or vary.
    pub fn names(&self) -> BTreeSet<&str> {
        let fit = self.only.iter().map(|test| test.name.len()).sum::<usize>() < 16 << 10;
        let are_fixed = self.only.iter().all(|test| !test.name.contains(results::VARYING_PART));
        self.only.iter().filter(|_| fit && are_fixed).map(|test| results::own_name(&test.name)).collect()
    }

    /// The whole paths of the selected units, where those are files.
    pub fn unit_files(&self) -> Vec<String> {
        self.units().into_iter().map(|unit| self.root.join(unit).to_string_lossy().into_owned()).collect()
    }

    fn file(&self, name: &str) -> String {
        self.folder.join(name).to_string_lossy().into_owned()
    }
}

/// The folder in which one call of a runner has left its results.
pub struct RunnerReport {
    pub runner: &'static dyn TestRunner,
    /// Where it ran, from the top of the repository.
    pub dir: String,
    pub folder: PathBuf,
    /// The top of the tree, as the tests saw it.
    pub root: PathBuf,
    /// `None` if it did not reach its end.
    pub exit_code: Option<i32>,
}

impl RunnerReport {
    pub fn label(&self) -> String {
        label(self.runner, &self.dir)
    }

    pub fn read(&self, name: &str) -> Result<String> {
        read_left_file(&self.folder.join(name))
    }

    /// A path that a runner gave, from the top of the repository.
    pub fn relative(&self, path: &str) -> String {
        let whole = self.root.join(&self.dir).join(path.trim_start_matches("file://"));
        let mut parts = Vec::new();
        for part in whole.strip_prefix(&self.root).unwrap_or(&whole).iter().flat_map(|part| part.to_str()) {
            match part {
                ".." => parts.truncate(parts.len().saturating_sub(1)),
                _ => parts.push(part),
            }
        }
        parts.join("/")
    }

    fn id(&self, unit: String, name: String) -> TestId {
        TestId { suite: self.label(), unit, name }
    }
}

/// Reads a file that a job has left. Its tests could have put anything under that name.
pub fn read_left_file(path: &Path) -> Result<String> {
    let found = path.symlink_metadata().ok().filter(fs::Metadata::is_file).context("it wrote no report")?;
    ensure!(found.len() <= MAX_REPORT_MIB << 20, "its report is larger than {MAX_REPORT_MIB} MiB");
    Ok(String::from_utf8_lossy(&fs::read(path)?).into_owned())
}

pub fn quote(word: &str) -> String {
    shlex::try_quote(&word.replace('\0', "")).map(Into::into).unwrap_or_default()
}

/// Drops each of `flags`, and each of `valued` with its value.
fn without(arguments: &[String], flags: &[&str], valued: &[&str]) -> Vec<String> {
    let mut kept = Vec::new();
    let mut rest = arguments.iter();
    while let Some(word) = rest.next() {
        let name = word.split('=').next().unwrap_or(word);
        if valued.contains(&word.as_str()) {
            rest.next();
        } else if !flags.contains(&name) && !valued.contains(&name) {
            kept.push(word.clone());
        }
    }
    kept
}

/// The arguments before the first `separator`, and those after it.
fn split_at<'a>(arguments: &'a [String], separator: &str) -> (&'a [String], &'a [String]) {
    match arguments.iter().position(|word| word == separator) {
        Some(at) => (&arguments[..at], &arguments[at + 1..]),
        None => (arguments, &[]),
    }
}

/// A regular expression, in any runner's dialect, that matches this text.
fn escaped(text: &str) -> String {
    text.chars().flat_map(|c| r"\.+*?()|[]{}^$/".contains(c).then_some('\\').into_iter().chain([c])).collect()
}

/// A regular expression that matches just these.
fn any_of<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    let choices: BTreeSet<_> = names.into_iter().map(escaped).collect();
    format!("^({})$", Vec::from_iter(choices).join("|"))
}
