//! A project's files on disk, as the detection of its suite looks at them.

use std::collections::BTreeSet;
use std::path::Path;

use super::declared_commands::{self, DeclaredCommand};
use crate::checks::local::setup_detection::projects::is_the_projects;
use crate::git::dependencies::DependencyPaths;
use crate::git::tree::Tree;
use crate::host::fs::files;
use crate::model::ci_workflow;
use crate::model::scope::{below, is_within, split};

/// A tree on disk. Every path here is from its top.
#[derive(Clone)]
pub struct ProjectFiles<'a> {
    pub root: &'a Path,
    /// The package's folder, which is empty for the whole tree.
    pub(super) package: &'a str,
    /// The package's files.
    pub(super) paths: Vec<&'a str>,
    pub(super) virtualenv: Option<&'a Path>,
    /// Whether a detected set-up has made the virtualenv, so that the base may have none.
    pub(super) virtualenv_is_new: bool,
    /// What tox and CI run within the package.
    pub(super) declared: Vec<DeclaredCommand>,
}

impl<'a> ProjectFiles<'a> {
    pub fn in_copy(tree: &'a Tree, files: impl IntoIterator<Item = &'a String>, with: &'a DependencyPaths) -> Self {
        let virtualenv = with.virtualenv.as_deref();
        let is_the_checkouts = virtualenv.is_some_and(|path| tree.repository.root.join(path).exists());
        ProjectFiles {
            virtualenv_is_new: with.detected.is_some() && !is_the_checkouts,
            ..ProjectFiles::new(&tree.dir, &tree.repository.package, files, virtualenv)
        }
    }

    pub(super) fn new(
        root: &'a Path,
        package: &'a str,
        files: impl IntoIterator<Item = &'a String>,
        virtualenv: Option<&'a Path>,
    ) -> Self {
        let mut paths: Vec<_> = files.into_iter().map(String::as_str).collect();
        let mut workflows = paths.clone();
        workflows.retain(|path| ci_workflow::is_a_workflow(path));
        let mut declared = declared_commands::read(root, package, &workflows);
        declared.retain(|command| is_within(&command.dir, package));
        paths.retain(|path| below(package, path).is_some());
        ProjectFiles {
            root,
            package,
            paths,
            virtualenv,
            virtualenv_is_new: false,
            declared,
        }
    }

    pub(super) fn folders_with(&self, names: &[&str]) -> BTreeSet<&'a str> {
        let manifests = self
            .paths
            .iter()
            .map(|path| split(path))
            .filter(|(_, name)| names.contains(name));
        manifests
            .map(|(folder, _)| folder)
            .filter(|folder| is_the_projects(self.package, folder))
            .collect()
    }

    pub(super) fn has(&self, dir: &str, file: &str) -> bool {
        self.root.join(dir).join(file).exists()
    }

    pub(super) fn read(&self, dir: &str, file: &str) -> String {
        files::text_or_empty(&self.root.join(dir).join(file))
    }
}
