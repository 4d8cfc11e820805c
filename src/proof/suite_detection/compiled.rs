//! Finds the commands that run the tests of a project's crates and Go modules.

use std::collections::BTreeSet;

use super::project_files::ProjectFiles;
use crate::model::scope::{is_within, upwards};
use crate::proof::suite::SuiteCommand;
use crate::proof::syntax::Language;

impl<'a> ProjectFiles<'a> {
    pub(super) fn cargo_commands(&self) -> Vec<SuiteCommand> {
        let crates = self.folders_with(&["Cargo.toml"]);
        if self.is_part_of("Cargo.toml") {
            // From a member, --workspace would take in its siblings.
            let dirs = if crates.is_empty() {
                self.own_folder_if_it_has(Language::Rust)
            } else {
                crates
            };
            return dirs
                .into_iter()
                .map(|dir| SuiteCommand::detected(dir, "cargo test", Language::Rust))
                .collect();
        }
        let outermost = crates
            .iter()
            .filter(|dir| !crates.iter().any(|outer| outer != *dir && is_within(dir, outer)));
        outermost
            .map(|dir| SuiteCommand::detected(dir, "cargo test --workspace", Language::Rust))
            .collect()
    }

    pub(super) fn go_commands(&self) -> Vec<SuiteCommand> {
        let mut modules = self.folders_with(&["go.mod"]);
        if modules.is_empty() && self.is_part_of("go.mod") {
            modules = self.own_folder_if_it_has(Language::Go);
        }
        modules
            .into_iter()
            .map(|dir| SuiteCommand::detected(dir, "go test ./...", Language::Go))
            .collect()
    }

    /// Whether a folder above the package has this manifest.
    fn is_part_of(&self, manifest: &str) -> bool {
        upwards(self.package).skip(1).any(|dir| self.has(dir, manifest))
    }

    /// The package's own folder, if it holds code in this language.
    fn own_folder_if_it_has(&self, language: Language) -> BTreeSet<&'a str> {
        let has_code = self.paths.iter().any(|path| Language::of(path) == Some(language));
        if has_code {
            BTreeSet::from([self.package])
        } else {
            BTreeSet::new()
        }
    }
}
