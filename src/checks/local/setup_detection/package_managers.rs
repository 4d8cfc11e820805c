//! The table of package managers in `config/package_managers.toml`, which explains each key.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

use crate::host::fs::files;
use crate::model::scope::{fits, split, upwards};

/// The projects of one language's manifests, and the package managers that install for them.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Ecosystem {
    pub reader: ManifestReader,
    pub manifests: Vec<String>,
    pub inputs: Vec<String>,
    pub sources: Vec<String>,
    #[serde(default)]
    pub test_folder: String,
    pub programs: Vec<String>,
    pub runtime: String,
    #[serde(default)]
    pub declares: String,
    pub workspace: Option<String>,
    #[serde(default)]
    pub installed: Vec<String>,
    pub probe: Option<String>,
    #[serde(default)]
    pub install: String,
    pub home: Option<[String; 2]>,
    #[serde(default)]
    pub prelude: String,
    #[serde(default)]
    pub lacks: Vec<String>,
    #[serde(default)]
    pub variables: BTreeMap<String, String>,
    pub managers: Vec<PackageManager>,
}

/// The code that reads an ecosystem's manifests.
#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ManifestReader {
    Node,
    Python,
    Files,
}

/// One program that installs dependencies.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct PackageManager {
    pub program: String,
    declared: Option<[String; 2]>,
    pub files: Vec<String>,
    is_default: bool,
    /// The words that start it, if they are more than `program`.
    launcher: Option<String>,
    pub install: Option<String>,
    pub add: String,
    pub locks: Vec<String>,
    pub needs_lock: bool,
    pub variables: BTreeMap<String, String>,
}

pub fn ecosystems() -> &'static [Ecosystem] {
    #[derive(Deserialize)]
    struct Table {
        ecosystems: Vec<Ecosystem>,
    }
    static TABLE: LazyLock<Table> = LazyLock::new(|| {
        toml::from_str(include_str!("../../../../config/package_managers.toml")).expect("the table is valid")
    });
    &TABLE.ecosystems
}

/// Whether the file at `path` has one of these names.
pub fn is_named(patterns: &[String], path: &str) -> bool {
    patterns.iter().any(|pattern| fits(pattern, split(path).1))
}

/// The program that runs the scripts of the JavaScript package in `dir`. A workspace names it above its members.
pub fn node_program(root: &Path, dir: &str) -> &'static str {
    let node = ecosystems()
        .iter()
        .filter(|ecosystem| ecosystem.reader == ManifestReader::Node);
    let mut shown = node.flat_map(|node| {
        upwards(dir).filter_map(|dir| {
            let path = |name: &str| root.join(dir).join(name);
            node.manager_shown_by(|name| path(name).exists().then(|| files::text_or_empty(&path(name))))
        })
    });
    shown.next().map_or("npm", |(manager, _)| &manager.program)
}

impl PackageManager {
    /// A command of the table's, with the words that start this manager in place of `{program}`.
    pub fn launching(&self, command: &str) -> String {
        command.replace("{program}", self.launcher.as_ref().unwrap_or(&self.program))
    }
}

impl Ecosystem {
    /// The package manager that a folder's files show, and the file that does. `read` gives `None` for a missing file.
    pub fn manager_shown_by<Text: AsRef<str>>(
        &self,
        read: impl Fn(&str) -> Option<Text>,
    ) -> Option<(&PackageManager, &str)> {
        let declared = self.managers.iter().find_map(|manager| {
            let [file, words] = manager.declared.as_ref()?;
            let text: String = read(file)?.as_ref().split_whitespace().collect();
            text.contains(words).then_some((manager, file.as_str()))
        });
        declared.or_else(|| {
            self.managers.iter().find_map(|manager| {
                let file = manager.files.iter().find(|file| read(file).is_some())?;
                Some((manager, file.as_str()))
            })
        })
    }

    pub fn default_manager(&self) -> Option<&PackageManager> {
        self.managers.iter().find(|manager| manager.is_default)
    }
}
