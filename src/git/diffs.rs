//! What changed between two revisions, by name and as patches to read.

use std::collections::BTreeMap;

use anyhow::Result;

use super::command::records;
use super::repository::Repository;
use crate::model::ids::{CommitId, TreeId};

/// One changed file, with its part of a diff.
pub struct FilePatch {
    pub path: String,
    /// Git's letter: `A`, `M`, `D`, `R` or `T`.
    pub status: char,
    pub renamed_from: Option<String>,
    pub patch: String,
}

impl Repository {
    /// The old path of each file that has moved, by its new one.
    pub fn renames(&self, from: &TreeId, to: &TreeId) -> Result<BTreeMap<String, String>> {
        let output = self
            .git()
            .command("diff-tree -r -z -M --name-status --diff-filter=R")
            .args([&from.0, &to.0])
            .run()?;
        let words: Vec<_> = records(&output)
            .map(|word| String::from_utf8_lossy(word).into_owned())
            .collect();
        Ok(words
            .chunks_exact(3)
            .map(|words| (words[2].clone(), words[1].clone()))
            .collect())
    }

    /// The files that differ between two commits.
    pub fn changed_files(&self, from: &CommitId, to: &CommitId) -> Result<Vec<String>> {
        let names = self
            .git()
            .command("diff-tree -r -z --name-only --no-renames")
            .args([&from.0, &to.0])
            .run()?;
        Ok(records(&names)
            .map(|name| String::from_utf8_lossy(name).into_owned())
            .collect())
    }

    /// Each file that differs, with how many lines it has gained or lost. A binary file has none.
    pub fn changed_line_counts(&self, from: &TreeId, to: &TreeId) -> Result<Vec<(String, usize)>> {
        let git = self.git().command("diff-tree -r -z --numstat --no-renames");
        let output = git.args([&from.0, &to.0]).run()?;
        let mut counts = Vec::new();
        for record in records(&output) {
            let record = String::from_utf8_lossy(record);
            if let [added, removed, path] = record.splitn(3, '\t').collect::<Vec<_>>()[..] {
                let lines = added.parse().unwrap_or(0) + removed.parse().unwrap_or(0);
                counts.push((path.to_owned(), lines));
            }
        }
        Ok(counts)
    }

    /// The exact bytes of a patch that `git apply` takes.
    pub fn exact_diff(&self, from: &CommitId, to: &CommitId) -> Result<Vec<u8>> {
        let git = self.git().command("diff-tree -r -p -M --binary");
        git.args([&from.0, &to.0]).run()
    }

    /// A line for each changed file, and their totals, as `git diff --stat` prints them.
    pub fn diff_stat(&self, from: &CommitId, to: &CommitId) -> Result<String> {
        let git = self
            .git()
            .setting("core.quotePath=false")
            .command("diff-tree -r -M --stat");
        Ok(String::from_utf8_lossy(&git.args([&from.0, &to.0]).run()?).into_owned())
    }

    /// A diff for a person to read.
    pub fn diff(&self, from: &CommitId, to: &CommitId) -> Result<String> {
        self.git()
            .setting("core.quotePath=false")
            .command("diff-tree -r -p -M")
            .args([&from.0, &to.0])
            .text()
    }

    /// Each changed file with its part of that diff. A file over 1 MiB counts as binary.
    pub fn diff_by_file(&self, from: &CommitId, to: &CommitId) -> Result<Vec<FilePatch>> {
        let git = self
            .git()
            .setting("core.bigFileThreshold=1m")
            .command("diff-tree -r -z --raw -p -M");
        let output = String::from_utf8_lossy(&git.args([&from.0, &to.0]).run()?).into_owned();
        let (names, patch) = output.split_once("\0\0").unwrap_or_default();
        let mut records = names.split('\0');
        let mut files = Vec::new();
        let mut parts = patch.split("\ndiff --git ");
        while let Some(status) = records
            .next()
            .and_then(|header| header.rsplit(' ').next()?.chars().next())
        {
            let renamed_from = if status == 'R' {
                Some(records.next().unwrap_or_default().to_owned())
            } else {
                None
            };
            let path = records.next().unwrap_or_default().to_owned();
            // Git shows a change of type as a removal and an addition.
            let part_count = if status == 'T' { 2 } else { 1 };
            let patch = parts.by_ref().take(part_count).collect::<Vec<_>>().join("\n");
            files.push(FilePatch {
                path,
                status,
                renamed_from,
                patch,
            });
        }
        Ok(files)
    }
}
