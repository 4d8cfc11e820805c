//! Test runners: how each is found, told which tests to run, and read.

mod cargo;
pub mod detect;
mod go;
mod jest;
pub mod junit;
mod node;
mod python;
mod records;
pub mod results;
mod words;

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::Serialize;

use super::syntax::{Language, Splice};
use crate::run::scope::upwards;
use crate::run::verification::TestId;
use results::Results;

const MAX_REPORT_MIB: u64 = 64;
/// The file that a runner leaves its coverage in.
pub const LCOV: &str = "lcov.info";

/// An adapter. Its module also has the function that knows its command.
pub trait Runner: Send + Sync {
    fn name(&self) -> &'static str;

    /// `None` for a runner of any language.
    fn language(&self) -> Option<Language>;

    /// The shell command that carries `order` out, after writing any file that it needs.
    fn command(&self, order: &Order) -> Result<String>;

    /// Lists the tests that ran, with their results. An error means that there is no sound report.
    fn read(&self, order: &Order, log: &str) -> Result<Results>;

    /// Whether it takes [`Mode::Fork`].
    fn can_fork(&self) -> bool {
        false
    }

    /// The project's coverage tool, and a command that succeeds in the folder where it is installed.
    fn coverage_tool(&self) -> (&'static str, String);

    /// Line coverage in LCOV's format.
    fn read_coverage(&self, order: &Order) -> Result<String> {
        order.read(LCOV)
    }
}

/// A runner, in its folder of the repository.
pub struct Suite {
    pub dir: String,
    pub runner: Box<dyn Runner>,
}

impl Suite {
    pub fn label(&self) -> String {
        if self.dir.is_empty() {
            self.runner.name().to_owned()
        } else {
            format!("{} in {}", self.runner.name(), self.dir)
        }
    }

    /// What takes a shell from the top to its folder. A workspace hoists its members' programs to a folder above them.
    pub fn entrance(&self) -> String {
        let programs = upwards(&self.dir)
            .map(|dir| format!(r#""$PWD"{}:"#, quote(&format!("/{dir}/node_modules/.bin").replace("//", "/"))));
        format!(r#"export NO_COLOR=1 PATH={}"$PATH"; cd ./{} || exit"#, programs.collect::<String>(), quote(&self.dir))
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
    Fork(&'a Batch<'a>),
}

#[derive(PartialEq, Serialize)]
pub struct Batch<'a> {
    /// Each with the path of its file.
    pub mutants: Vec<(&'a str, &'a Splice)>,
    pub seconds: u64,
    pub seconds_each: u64,
}

pub struct Order<'a> {
    pub suite: &'a Suite,
    /// Empty for the whole suite.
    pub only: Vec<&'a TestId>,
    pub mode: Mode<'a>,
    /// An empty folder outside the tree, for probes and reports.
    pub files: &'a Path,
    /// The top of the tree, as the tests see it.
    pub root: &'a Path,
}

impl Order<'_> {
    fn units(&self) -> BTreeSet<&str> {
        self.only.iter().map(|test| test.unit.as_str()).collect()
    }

    /// The names to select, unless there are so many that selecting their units must do.
    fn names(&self) -> BTreeSet<&str> {
        let fit = self.only.iter().map(|test| test.name.len()).sum::<usize>() < 16 << 10;
        self.only.iter().filter(|_| fit).map(|test| test.name.as_str()).collect()
    }

    /// The selected units that are files, as words for the shell.
    fn unit_files(&self) -> Vec<String> {
        self.units().into_iter().map(|unit| quote(&self.root.join(unit).to_string_lossy())).collect()
    }

    /// A path in `files`, as a word for the shell.
    fn file(&self, name: &str) -> String {
        quote(&self.files.join(name).to_string_lossy())
    }

    fn write(&self, name: &str, text: &str) -> Result<()> {
        Ok(fs::write(self.files.join(name), text)?)
    }

    /// The tests could have left anything under that name.
    pub fn read(&self, name: &str) -> Result<String> {
        let path = self.files.join(name);
        let found = path.symlink_metadata().ok().filter(fs::Metadata::is_file).context("it wrote no report")?;
        ensure!(found.len() <= MAX_REPORT_MIB << 20, "its report is larger than {MAX_REPORT_MIB} MiB");
        Ok(String::from_utf8_lossy(&fs::read(path)?).into_owned())
    }

    /// A path that a runner gave, from the top of the repository.
    pub fn relative(&self, path: &str) -> String {
        let whole = self.root.join(&self.suite.dir).join(path.trim_start_matches("file://"));
        let mut parts = Vec::new();
        for part in whole.strip_prefix(self.root).unwrap_or(&whole).iter().flat_map(|part| part.to_str()) {
            match part {
                ".." => parts.truncate(parts.len().saturating_sub(1)),
                _ => parts.push(part),
            }
        }
        parts.join("/")
    }

    fn id(&self, unit: String, name: String) -> TestId {
        TestId { suite: self.suite.label(), unit, name }
    }
}

pub fn quote(word: &str) -> String {
    shlex::try_quote(&word.replace('\0', "")).map(Into::into).unwrap_or_default()
}

/// A regular expression, in any runner's dialect, that matches just these.
fn any_of<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    let escaped = |name: &str| {
        name.chars()
            .flat_map(|c| r"\.+*?()|[]{}^$/".contains(c).then_some('\\').into_iter().chain([c]))
            .collect::<String>()
    };
    format!("^({})$", names.into_iter().map(escaped).collect::<BTreeSet<_>>().into_iter().collect::<Vec<_>>().join("|"))
}
