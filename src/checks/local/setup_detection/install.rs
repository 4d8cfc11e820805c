//! The install of one project's dependencies: what it asks for, and the command that makes it.

use std::collections::BTreeSet;

use serde::Serialize;

use super::package_managers::{Ecosystem, PackageManager, is_named};
use crate::model::flag::quoted;
use crate::model::ids::digest;
use crate::model::package::in_folder;
use crate::model::scope::{is_for_tests, is_within, split};

/// The virtualenv that an install makes, unless the checkout has one to add to.
pub const NEW_VIRTUALENV: &str = ".venv";

/// How the dependencies of the project in `dir` are installed. Two that serialise alike install the same.
#[derive(Serialize)]
pub struct Install {
    pub dir: String,
    #[serde(skip)]
    pub ecosystem: &'static Ecosystem,
    pub manager: &'static PackageManager,
    /// The file that the package manager was chosen by.
    pub shown_by: String,
    pub wants: WantedPackages,
}

/// What a project's manifests ask for.
#[derive(Default, Serialize)]
pub struct WantedPackages {
    pub requirements: BTreeSet<Requirement>,
    /// The arguments of the package manager's `install`.
    pub arguments: Vec<String>,
    /// The packages that its `add` installs afterwards.
    pub additions: Vec<String>,
    /// The project's own commands that an install runs, such as `postinstall`.
    pub scripts: Vec<String>,
    /// The Python that would run the tests if nothing were installed.
    pub python: String,
    /// A Python project's own name.
    pub project: String,
    /// Whether the tests can import the project only once it is installed.
    pub needs_installing: bool,
}

/// One thing that decides what is installed.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Requirement {
    Package {
        /// The folder of the manifest that declares it.
        dir: String,
        name: String,
        /// All that the manifest says of it.
        spec: String,
    },
    /// A lock file, or any other file or part of one whose meaning is not read.
    Text { path: String, digest: String },
}

impl Requirement {
    pub fn text(path: &str, content: &impl Serialize) -> Requirement {
        Requirement::Text {
            path: path.to_owned(),
            digest: digest(content, 16),
        }
    }

    pub fn name(&self) -> Option<&str> {
        match self {
            Requirement::Package { name, .. } => Some(name),
            Requirement::Text { .. } => None,
        }
    }
}

impl Install {
    /// The one among `others` that is of the same project.
    pub fn counterpart_in<'a>(&self, others: &'a [Install]) -> Option<&'a Install> {
        others
            .iter()
            .find(|other| other.dir == self.dir && other.ecosystem.manifests == self.ecosystem.manifests)
    }

    /// The command as it would be typed at the top of the repository. `virtualenv` is a name in the project's folder.
    pub fn command(&self, virtualenv: &str) -> String {
        let filled = |template: &str, words: &[String]| {
            let words: Vec<_> = words.iter().map(|word| quoted(word)).collect();
            let line = template.replace("{virtualenv}", &quoted(virtualenv));
            line.replace("{wanted}", &words.join(" ")).trim_end().to_owned()
        };
        let install = self.manager.install.as_ref().unwrap_or(&self.ecosystem.install);
        let mut line = filled(&self.manager.launching(install), &self.wants.arguments);
        if !self.wants.additions.is_empty() {
            line = format!("{line} && {}", filled(&self.manager.add, &self.wants.additions));
        }
        in_folder(&self.dir, &line)
    }

    /// The command, after the lines that set its variables and that say so if its program is missing.
    pub fn script(&self, virtualenv: &str) -> String {
        let program = &self.manager.program;
        let complaint = format!(
            "error: {program} is not installed, or is not on the PATH. The project's {} asks for it.",
            self.shown_by
        );
        let mut script = format!(
            "command -v {program} >/dev/null || {{ printf '%s\\n' {}; exit 127; }}\n",
            quoted(&complaint)
        );
        for (name, value) in self.ecosystem.variables.iter().chain(&self.manager.variables) {
            script += &format!("export {name}={}\n", quoted(&value.replace("{virtualenv}", virtualenv)));
        }
        if let Some((variable, folder)) = self.home() {
            script += &format!("export {variable}=\"$PWD\"/{}\n", quoted(&folder));
        }
        format!("{script}{}\n{}", self.ecosystem.prelude, self.command(virtualenv))
    }

    /// Whether the project's install scripts may make something of this file, such as a client of a schema.
    /// Source files are left out, unless a script names one, or each mutant would need an install of its own.
    pub fn may_read(&self, path: &str) -> bool {
        let name = split(path).1;
        let is_in_a_script = self.wants.scripts.iter().any(|script| script.contains(name));
        let is_unlikely = is_named(&self.ecosystem.sources, path)
            || is_for_tests(path)
            || path.starts_with('.')
            || name.ends_with(".md");
        !self.wants.scripts.is_empty() && is_within(path, &self.dir) && (is_in_a_script || !is_unlikely)
    }

    /// The variable that names the package manager's own folder, and the path in the tree that it is given.
    pub fn home(&self) -> Option<(String, String)> {
        let [variable, folder] = self.ecosystem.home.clone()?;
        Some((variable, folder))
    }

    /// The command and the reason for it, for a person.
    pub fn description(&self, virtualenv: &str) -> String {
        format!("`{}`, from {}", self.command(virtualenv), self.shown_by)
    }
}
