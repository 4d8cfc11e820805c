//! Makes a job's branch out of files as they are on disk, one commit after another. The user's filters and line-ending
//! rules apply to each, as they would to `git add`.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use anyhow::{Result, ensure};

use super::repository::Repository;
use super::tree::Tree;
use super::workspace;
use crate::host::fs::files;
use crate::model::ids::{CommitId, Revision, TreeId};
use crate::model::workspace::WorkspaceConfig;

/// A file's path, its mode and its bytes.
pub type FileOnDisk<'a> = (&'a str, u32, Vec<u8>);

/// A commit's message, and the files that it changes.
pub struct PlannedCommit<'a> {
    pub message: String,
    pub files: Vec<FileOnDisk<'a>>,
}

/// Makes the commits on `onto`, and returns the last. `originals` are the files as the job found them, which `onto` must have.
pub fn commit_in_turn(
    repository: &Repository,
    config: &WorkspaceConfig,
    onto: &Revision,
    originals: &[FileOnDisk],
    commits: &[PlannedCommit],
) -> Result<Revision> {
    let tree = Tree::within(repository, workspace::place(&config.home, &config.id).join("commits"));
    files::remove(&tree.place)?;
    tree.prepare()?;
    tree.git().command("read-tree").args([&onto.tree.0]).run()?;
    ensure!(
        tree.with_files(originals)? == onto.tree,
        "the checkout changed while the job was starting, so a commit would hold that change too"
    );
    let mut tip = onto.clone();
    for PlannedCommit { message, files } in commits {
        let next = tree.with_files(files)?;
        if next != tip.tree {
            tip.commit = repository.commit(&next, &[&tip.commit], message)?;
            tip.tree = next;
        }
    }
    Ok(tip)
}

/// Puts the ref `name` on `tip`, unless a person has moved it from where the ref `last_made` says that it was put. Returns
/// the commit that it is then on, which is its old one if that holds the same files.
pub fn move_ref(repository: &Repository, [name, last_made]: [String; 2], tip: Revision) -> Result<CommitId> {
    let ours = repository.resolve(&last_made)?;
    let current = repository.resolve(&name)?;
    ensure!(
        current.is_none() || current == ours,
        "its branch has been moved by hand, and is left as it is"
    );
    let commit = ours
        .filter(|(_, tree)| *tree == tip.tree)
        .map_or(tip.commit, |(commit, _)| commit);
    if current.is_none_or(|(current, _)| current != commit) {
        repository.ensure_not_checked_out(&name)?;
        repository.set_refs(&[name, last_made], &commit)?;
    }
    Ok(commit)
}

impl Tree {
    /// Adds these files to the index, and returns its tree.
    fn with_files(&self, files: &[FileOnDisk]) -> Result<TreeId> {
        let mut paths = String::new();
        for (path, mode, bytes) in files {
            let file = self.dir.join(path);
            files::make_folder_for(&file)?;
            files::remove(&file)?;
            fs::write(&file, bytes)?;
            fs::set_permissions(&file, Permissions::from_mode(*mode))?;
            paths.extend([path, "\0"]);
        }
        self.git().command("update-index --add -z --stdin").input(paths).run()?;
        self.git().command("write-tree").text().map(TreeId)
    }
}
