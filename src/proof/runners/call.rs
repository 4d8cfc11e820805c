//! One call of a test runner within a project's command, as a hook recorded it, and how to make that call again.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::arguments::quote;
use super::kind::TestRunnerKind;

/// A shell keeps these for itself.
const SHELL_VARIABLES: [&str; 4] = ["_", "SHLVL", "PWD", "OLDPWD"];

/// One call of a test runner, with all that is needed to make it again in another job.
#[derive(Clone, Serialize, Deserialize)]
pub struct TestRunnerCall {
    pub runner: &'static TestRunnerKind,
    /// The text of the command that made it.
    pub command: String,
    /// Where it ran: from the top of the repository, or a whole path if that was elsewhere.
    pub dir: String,
    /// It counts the calls of its runner from that folder, from 1.
    pub number: usize,
    /// The files, packages or targets whose tests it reported.
    pub units: BTreeSet<String>,
    /// The program, and then its arguments.
    pub(in crate::proof) words: Vec<String>,
    /// What the command had set or unset by then.
    pub(in crate::proof) variables: BTreeMap<String, Option<String>>,
    /// The hooks' folder and the top of the tree in that job. Both may differ in another.
    pub(in crate::proof) recorded_in: [String; 2],
}

impl TestRunnerCall {
    pub fn label(&self) -> String {
        self.runner.label(&self.dir)
    }

    pub fn program(&self, root: &Path) -> String {
        self.words.first().map_or(String::new(), |word| {
            word.replace(&self.recorded_in[1], &root.to_string_lossy())
        })
    }

    /// Its folder below `calls` and below `orders`.
    pub(in crate::proof) fn place(&self, root: &Path) -> String {
        let dir = root.join(&self.dir);
        format!(
            "{}{}/@{}",
            self.runner.key,
            dir.to_string_lossy().trim_end_matches('/'),
            self.number
        )
    }

    /// The program and its arguments, for a job with this hooks' folder and top.
    pub(in crate::proof) fn words_in(&self, folders: [&Path; 2]) -> Vec<String> {
        self.words.iter().map(|word| self.moved(word, folders)).collect()
    }

    /// The script that makes this call again, with none of the command's other steps.
    pub(in crate::proof) fn replay(&self, folders: [&Path; 2]) -> String {
        let mut unset = Vec::new();
        let mut set = vec![format!("AUTOCODE_FIRST_CALL={}", self.number)];
        for (name, value) in &self.variables {
            match value {
                Some(value) => set.push(format!("{name}={}", self.moved(value, folders))),
                None => unset.extend(["-u".to_owned(), name.clone()]),
            }
        }
        let words: Vec<_> = [unset, set, self.words_in(folders)]
            .concat()
            .iter()
            .map(|word| quote(word))
            .collect();
        let dir = quote(&folders[1].join(&self.dir).to_string_lossy());
        format!("cd {dir} && command -p env {}\n", words.join(" "))
    }

    fn moved(&self, text: &str, [files, root]: [&Path; 2]) -> String {
        let [old_files, old_root] = &self.recorded_in;
        text.replace(old_files, &files.to_string_lossy())
            .replace(old_root, &root.to_string_lossy())
    }
}

/// How the variables of a call differ from those that its command started with. Each list is as `env -0` prints it.
pub(in crate::proof) fn changed_variables(at_start: &str, at_call: &str) -> BTreeMap<String, Option<String>> {
    fn read(list: &str) -> BTreeMap<&str, &str> {
        list.split('\0').filter_map(|entry| entry.split_once('=')).collect()
    }
    let before = read(at_start);
    let after = read(at_call);
    let names = before
        .keys()
        .chain(after.keys())
        .filter(|name| before.get(*name) != after.get(*name));
    names
        .filter(|name| !SHELL_VARIABLES.contains(name) && !name.starts_with("AUTOCODE_"))
        .map(|name| (name.to_string(), after.get(name).map(|value| value.to_string())))
        .collect()
}
