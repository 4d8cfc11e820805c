//! Finds out what a tree holds now, and records that in Git's object store.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::command::{GitCommand, path_of, records};
use super::tree::Tree;
use crate::model::ids::{CommitId, TreeId};

/// How a tree differs from its `HEAD`.
#[derive(Default)]
pub(super) struct TreeStatus {
    pub head: Option<CommitId>,
    pub tracked: Vec<PathBuf>,
    pub untracked: Vec<PathBuf>,
}

impl TreeStatus {
    pub fn is_clean_at(&self, commit: &CommitId) -> bool {
        self.head.as_ref() == Some(commit) && self.tracked.is_empty() && self.untracked.is_empty()
    }

    /// Untracked folders that are repositories themselves, whose files Git would not record.
    pub fn nested_repositories(&self) -> Vec<&PathBuf> {
        self.untracked
            .iter()
            .filter(|path| path.as_os_str().as_bytes().ends_with(b"/"))
            .collect()
    }
}

/// The paths at which a tree differs from its index. Each is followed by a NUL.
pub(super) struct UnrecordedFiles {
    deleted: Vec<u8>,
    changed: Vec<u8>,
}

impl UnrecordedFiles {
    /// Brings the index that `git` uses up to date, and makes a tree of it.
    pub fn record(self, git: impl Fn() -> GitCommand) -> Result<TreeId> {
        for (how, paths) in [
            ("--force-remove", self.deleted),
            ("--add --remove --replace", self.changed),
        ] {
            if !paths.is_empty() {
                git()
                    .command(&format!("update-index -z {how} --stdin"))
                    .input(paths)
                    .run()?;
            }
        }
        git().command("write-tree").text().map(TreeId)
    }
}

/// Copies an index with its time. Git distrusts entries as new as the index, which a newer copy would hide.
pub(super) fn copy_index(from: &Path, to: &Path) -> Result<()> {
    let modified = fs::metadata(from)?.modified()?;
    fs::copy(from, to)?;
    File::open(to)?.set_modified(modified)?;
    Ok(())
}

impl Tree {
    /// Starts from the user's index, which has the stat cache and the files that are both tracked and ignored.
    /// Returns the paths of its submodules.
    pub(super) fn seed(&self, head: &CommitId) -> Result<Vec<PathBuf>> {
        self.prepare()?;
        self.keep_keys_out()?;
        self.set_head(head)?;
        self.copy_users_index()?;
        let listing = self.git().command("ls-files -z -v --stage").run()?;
        let mut submodules = Vec::new();
        let mut hidden = Vec::new();
        for record in records(&listing) {
            let path = record.splitn(2, |byte| *byte == b'\t').last().unwrap_or_default();
            if record[2..].starts_with(b"160000") {
                submodules.push(path_of(path));
            }
            // Either flag would hide an edit. A file that a sparse checkout lacks keeps its flag, and so its content.
            let is_skipped = record[0].eq_ignore_ascii_case(&b'S');
            let is_assumed_unchanged = record[0].is_ascii_lowercase();
            let is_hidden = if is_skipped {
                self.dir.join(path_of(path)).exists()
            } else {
                is_assumed_unchanged
            };
            if is_hidden {
                hidden.extend([path, b"\0"].concat());
            }
        }
        if !hidden.is_empty() {
            for flag in ["--no-assume-unchanged", "--no-skip-worktree"] {
                self.git()
                    .command("update-index -z")
                    .args([flag, "--stdin"])
                    .input(hidden.clone())
                    .run()?;
            }
        }
        Ok(submodules)
    }

    fn copy_users_index(&self) -> Result<()> {
        let theirs = self.repository.git_dir.join("index");
        if theirs.exists() {
            copy_index(&theirs, &self.admin.join("index"))?;
        }
        // A split index keeps most of its entries in these.
        for entry in fs::read_dir(&self.repository.git_dir)?.flatten() {
            if entry.file_name().as_bytes().starts_with(b"sharedindex.") {
                fs::copy(entry.path(), self.admin.join(entry.file_name()))?;
            }
        }
        Ok(())
    }

    /// Seeds the user's checkout and each of its initialised submodules, whose `HEAD`s it returns.
    pub(super) fn seed_with_submodules(&self, head: &CommitId) -> Result<BTreeMap<String, CommitId>> {
        let mut submodules = BTreeMap::new();
        let mut unseeded = self.seed(head)?;
        while let Some(path) = unseeded.pop() {
            if self.dir.join(&path).join(".git").exists() {
                let name = path.to_str().context("a submodule's path is not UTF-8")?;
                let inner = self.submodule(name)?;
                let (inner_head, _) = inner.repository.head()?;
                unseeded.extend(inner.seed(&inner_head)?.iter().map(|nested| path.join(nested)));
                submodules.insert(name.to_owned(), inner_head);
            }
        }
        Ok(submodules)
    }

    /// Runs `git status`. It changes nothing, so that any command may call it while a supervisor is at work.
    pub(super) fn status(&self) -> Result<TreeStatus> {
        let query = "--no-optional-locks status --porcelain=v2 -z --branch --no-ahead-behind -uall --no-renames \
                      --ignore-submodules=dirty";
        let mut status = TreeStatus::default();
        for record in records(&self.git().command(query).run()?) {
            let field = |index: usize| {
                record
                    .splitn(index + 1, |byte| *byte == b' ')
                    .last()
                    .unwrap_or_default()
            };
            match record[0] {
                b'1' => status.tracked.push(path_of(field(8))),
                b'u' => status.tracked.push(path_of(field(10))),
                b'?' => status.untracked.push(path_of(field(1))),
                _ if record.starts_with(b"# branch.oid ") && field(2) != b"(initial)" => {
                    status.head = Some(CommitId(String::from_utf8_lossy(field(2)).into_owned()));
                }
                _ => {}
            }
        }
        Ok(status)
    }

    /// The tracked files that differ from what was checked out.
    pub fn edited(&self) -> Result<Vec<String>> {
        self.sanitize(&[])?;
        Ok(self
            .status()?
            .tracked
            .iter()
            .map(|path| path.to_string_lossy().into_owned())
            .collect())
    }

    /// Records the files as they are now.
    ///
    /// `git add -A` would run `git status` in each submodule, under whatever configuration it found there.
    pub(super) fn snapshot(&self) -> Result<TreeId> {
        self.snapshot_with(|_| true)
    }

    /// Like [`Tree::snapshot`], with only those untracked files that `takes` accepts.
    pub(super) fn snapshot_with(&self, takes: impl Fn(&[u8]) -> bool) -> Result<TreeId> {
        let files = self.unrecorded_files(takes)?;
        for path in records(&files.changed) {
            self.make_readable(&path_of(path))?;
        }
        files.record(|| self.git())
    }

    /// The tracked files that differ from the index, and those untracked ones that `takes` accepts.
    pub(super) fn unrecorded_files(&self, takes: impl Fn(&[u8]) -> bool) -> Result<UnrecordedFiles> {
        let tracked = self
            .git()
            .command("diff-files -z --name-status --no-renames --ignore-submodules=dirty")
            .run()?;
        let untracked = self.git().command("ls-files -z --others --exclude-standard").run()?;
        let tracked: Vec<_> = records(&tracked).collect();
        let mut deleted = Vec::new();
        let mut changed = Vec::new();
        for pair in tracked.chunks_exact(2) {
            let list = if pair[0] == b"D" { &mut deleted } else { &mut changed };
            list.extend([pair[1], b"\0"].concat());
        }
        for path in records(&untracked).filter(|path| takes(path)) {
            changed.extend([path, b"\0"].concat());
        }
        Ok(UnrecordedFiles { deleted, changed })
    }

    /// The submodules as they are now. One that is unchanged keeps its commit from `before`.
    pub(super) fn snapshot_submodules(
        &self,
        before: &BTreeMap<String, CommitId>,
    ) -> Result<BTreeMap<String, CommitId>> {
        let mut now = before.clone();
        for (path, commit) in &mut now {
            let inner = self.submodule(path)?;
            inner.prepare()?;
            if !inner.status()?.is_clean_at(commit) {
                *commit = inner
                    .repository
                    .commit(&inner.snapshot()?, &[commit], "Uncommitted changes\n")?;
                inner.set_head(commit)?;
            }
        }
        Ok(now)
    }
}
