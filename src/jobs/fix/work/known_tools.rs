//! The scanners and the formatters that need no command, and the signs by which a project shows that it uses one.

use std::collections::BTreeMap;
use std::fs;
use std::sync::LazyLock;

use serde::Deserialize;

use super::inventory::FilesToScan;
use crate::model::scope::fits;

static SCANNERS: LazyLock<BTreeMap<String, KnownScanner>> =
    LazyLock::new(|| toml::from_str(include_str!("../../../../config/scanners.toml")).expect("the table is valid"));
static FORMATTERS: LazyLock<BTreeMap<String, Vec<CodeFormatter>>> =
    LazyLock::new(|| toml::from_str(include_str!("../../../../config/formatters.toml")).expect("the table is valid"));

/// A scanner that need only be named.
#[derive(Deserialize)]
pub struct KnownScanner {
    pub command: String,
    pub output: ScannerOutput,
    #[serde(default)]
    signs: Vec<String>,
    /// A sign that must be there too.
    needs: Option<String>,
}

/// The form in which a scanner prints its findings.
#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ScannerOutput {
    Sarif,
    Ruff,
    Cargo,
    Bandit,
}

/// A command that rewrites the files in `"$@"`.
#[derive(Clone, Deserialize)]
pub struct CodeFormatter {
    /// Patterns for the names of the files that it is for, parted by spaces.
    pub files: String,
    pub command: String,
    #[serde(default)]
    signs: Vec<String>,
    /// The scanner that brings it along, if it is not the project's own choice.
    pub comes_with: Option<String>,
}

pub fn scanner(name: &str) -> Option<&'static KnownScanner> {
    SCANNERS.get(name.trim())
}

/// The names of the scanners that the project configures.
pub fn detect_scanners(sources: &FilesToScan) -> Vec<String> {
    let mut names = Vec::new();
    for (name, KnownScanner { signs, needs, .. }) in SCANNERS.iter() {
        if signs.iter().any(|sign| shows(sources, sign)) && needs.iter().all(|sign| shows(sources, sign)) {
            names.push(name.clone());
        }
    }
    names
}

/// The formatters to use, in the order in which they are preferred. `named` is the `format-command`, if one is set.
pub fn formatters(sources: &FilesToScan, named: Option<&str>, scanners: &[String]) -> Vec<CodeFormatter> {
    match named.map(str::trim) {
        Some("") => Vec::new(),
        Some(command) => vec![CodeFormatter {
            files: "*".to_owned(),
            command: format!(r#"{command} "$@""#),
            signs: Vec::new(),
            comes_with: None,
        }],
        None => {
            let is_used = |formatter: &&CodeFormatter| match &formatter.comes_with {
                Some(scanner) => scanners.contains(scanner),
                None => formatter.signs.iter().any(|sign| shows(sources, sign)),
            };
            FORMATTERS["formatter"].iter().filter(is_used).cloned().collect()
        }
    }
}

fn shows(sources: &FilesToScan, sign: &str) -> bool {
    let (pattern, text) = sign.split_once(": ").unwrap_or((sign, ""));
    let paths = sources.own.iter().filter_map(|path| path.to_str());
    paths
        .filter(|path| fits(pattern, path) && sources.root.join(path).is_file())
        .filter_map(|path| fs::read(sources.root.join(path)).ok())
        .any(|bytes| String::from_utf8_lossy(&bytes).contains(text))
}
