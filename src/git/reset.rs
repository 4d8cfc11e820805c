//! Makes a tree hold a given revision, at the cost of what differs.

use std::ffi::OsString;
use std::fs;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

use anyhow::Result;

use super::command::{path_of, pattern_for, records};
use super::tree::Tree;
use crate::host::fs::files;
use crate::host::process::cores;
use crate::model::ids::{CommitId, Revision, TreeId};

impl Tree {
    /// Makes the files and the index match a tree or a commit.
    ///
    /// It rewrites only the files that differ, so each gets a new modification time and no build tool is misled.
    pub(super) fn read(&self, tree_or_commit: &str) -> Result<()> {
        if self.is_checkout() {
            let resolve = self
                .git()
                .command("rev-parse --verify")
                .args([format!("{tree_or_commit}^{{tree}}")]);
            let wanted = TreeId(resolve.text()?);
            self.overwrite(&self.snapshot()?, &wanted)?;
            self.git().command("read-tree --reset").args([&wanted.0]).run()?;
        } else {
            // A parallel checkout is quicker, and costs more in all.
            let workers = if cores::are_all_taken() {
                "checkout.workers=1"
            } else {
                "checkout.workers=0"
            };
            self.git()
                .setting(workers)
                .command("read-tree --reset -u")
                .args([tree_or_commit])
                .run()?;
        }
        Ok(())
    }

    /// Makes the folder hold `revision` and nothing else, apart from `spared`.
    pub fn reset(&self, revision: &Revision, spared: &[PathBuf]) -> Result<()> {
        self.wait_until_idle()?;
        // Git cleans away no `.git` in a folder that it tracks.
        for metadata in self.sanitize(spared)?.iter().filter(|path| path.ends_with(".git")) {
            files::remove(&self.dir.join(metadata))?;
        }
        let submodules: Vec<_> = revision.submodules.keys().map(|path| self.dir.join(path)).collect();
        self.reset_own_files(&revision.commit, spared, &submodules)?;
        self.link()?;
        for (path, commit) in &revision.submodules {
            // A candidate that has replaced the submodule with a link must not lead us out of the tree.
            if self
                .dir
                .join(path)
                .canonicalize()
                .is_ok_and(|real| real == self.dir.join(path))
            {
                self.submodule(path)?.reset_own_files(commit, &[], &submodules)?;
            }
        }
        Ok(())
    }

    /// Resets this tree or submodule, but not the `submodules` inside it.
    fn reset_own_files(&self, commit: &CommitId, spared: &[PathBuf], submodules: &[PathBuf]) -> Result<()> {
        self.prepare()?;
        if self.has_index() {
            self.remove_submodules_except(submodules)?;
            let spared = spared
                .iter()
                .flat_map(|path| ["-e".into(), OsString::from_vec(pattern_for(path))]);
            self.git().command("clean -ffdxq").args(spared).run()?;
        }
        self.advance(commit)
    }

    /// The submodules in its index, initialised or not.
    pub(super) fn gitlinks(&self) -> Result<Vec<PathBuf>> {
        let listing = self.git().command("ls-files -z --stage").run()?;
        let gitlinks = records(&listing).filter(|record| record.starts_with(b"160000"));
        Ok(gitlinks
            .filter_map(|record| record.splitn(2, |byte| *byte == b'\t').last())
            .map(path_of)
            .collect())
    }

    /// Git neither cleans nor removes a submodule's folder, even one that was never initialised.
    fn remove_submodules_except(&self, kept: &[PathBuf]) -> Result<()> {
        if self.is_checkout() {
            return Ok(());
        }
        for path in self.gitlinks()? {
            let folder = self.dir.join(&path);
            if self.obstacle_to(&path).is_none() && !kept.contains(&folder) {
                files::remove(&folder)?;
            }
        }
        Ok(())
    }

    /// Moves a tree that holds nothing untracked to `commit`.
    pub(super) fn advance(&self, commit: &CommitId) -> Result<()> {
        self.read(&commit.0)?;
        if fs::read(self.admin.join("HEAD"))?.trim_ascii() != commit.0.as_bytes() {
            self.set_head(commit)?;
        }
        Ok(())
    }
}
