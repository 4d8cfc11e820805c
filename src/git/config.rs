//! Reads the user's Git configuration: who they are, what they ignore, and which filters they have.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use super::command::{GitCommand, path_of, records};
use crate::host::secrets::environment::user_folder;

const QUERY: &str =
    r"config -z --type=path --get-regexp ^(user\.(name|email)|core\.excludesfile|filter\..*\.(clean|smudge|process))$";

/// What we need of the user's Git configuration.
#[derive(Debug, Default)]
pub struct GitConfig {
    pub name: Option<String>,
    pub email: Option<String>,
    /// The user's global ignore patterns.
    pub(super) excludes: Vec<u8>,
    /// The command of each filter setting, such as `filter.x.clean`, other than those of Git LFS.
    pub(super) filters: BTreeMap<String, String>,
}

impl GitConfig {
    /// `git` runs in the repository whose checkout is at `root`.
    pub(super) fn read(git: GitCommand, root: &Path) -> GitConfig {
        let output = git.command(QUERY).run().unwrap_or_default();
        // Each record is a key, a line break and a value. A later value overrides an earlier one.
        let last = |key: &str| {
            let values = records(&output).filter_map(|record| record.strip_prefix(key.as_bytes()));
            values.filter(|value| !value.is_empty()).last()
        };
        let text = |key| last(key).map(|value| String::from_utf8_lossy(value).into_owned());
        let excludes_file = match last("core.excludesfile\n") {
            Some(path) => Some(root.join(path_of(path))),
            None => user_folder("XDG_CONFIG_HOME", ".config").map(|folder| folder.join("git/ignore")),
        };
        let excludes = excludes_file.and_then(|path| fs::read(path).ok()).unwrap_or_default();
        GitConfig {
            name: text("user.name\n"),
            email: text("user.email\n"),
            excludes,
            filters: filters_in(&output),
        }
    }
}

fn filters_in(output: &[u8]) -> BTreeMap<String, String> {
    let mut filters = BTreeMap::new();
    for record in records(output).map(String::from_utf8_lossy) {
        if let Some((key, command)) = record.split_once('\n') {
            filters.insert(key.to_owned(), command.to_owned());
        }
    }
    filters.retain(|key, command| key.starts_with("filter.") && !command.is_empty() && !is_lfs(command));
    filters
}

/// Git LFS runs nothing of the project's, and looks at the file that it is given, so it must stay in the tree.
fn is_lfs(command: &str) -> bool {
    let words = shlex::split(command).unwrap_or_default();
    let is_program = |word: &String| word == "git-lfs" || (word.starts_with('/') && word.ends_with("/git-lfs"));
    words.first().is_some_and(is_program) || command.starts_with("git lfs ")
}
