//! Makes a job's branch out of files as they are on disk, one commit after another. The user's filters and line-ending
//! rules apply to each, as they would to `git add`.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use anyhow::{Result, ensure};

use super::public_branch;
use super::repository::Repository;
use super::tree::Tree;
use super::workspace;
use crate::host::fs::files;
use crate::model::ids::{Revision, TreeId};
use crate::model::workspace::WorkspaceConfig;

/// A file's path, its mode and its bytes.
pub type FileOnDisk<'a> = (&'a str, u32, Vec<u8>);

/// A commit's message, and the files that it changes.
pub struct PlannedCommit<'a> {
    pub message: String,
    pub files: Vec<FileOnDisk<'a>>,
}

/// Makes the commits on the job's base, and puts its branch on the last. `originals` are the files as the job found them.
/// Returns `None` if Git sees no change.
pub fn make_branch(
    repository: &Repository,
    config: &WorkspaceConfig,
    originals: &[FileOnDisk],
    commits: &[PlannedCommit],
) -> Result<Option<Revision>> {
    let tree = Tree::within(repository, workspace::place(&config.home, &config.id).join("commits"));
    files::remove(&tree.place)?;
    tree.prepare()?;
    tree.git().command("read-tree").args([&config.base.tree.0]).run()?;
    ensure!(
        tree.with_files(originals)? == config.base.tree,
        "the checkout changed while the job was starting, so a commit would hold that change too"
    );
    let mut tip = config.base.clone();
    for PlannedCommit { message, files } in commits {
        let next = tree.with_files(files)?;
        if next != tip.tree {
            tip.commit = repository.commit(&next, &[&tip.commit], message)?;
            tip.tree = next;
        }
    }
    files::remove(&tree.place)?;
    if tip.tree == config.base.tree {
        return Ok(None);
    }
    move_branch(repository, config, tip).map(Some)
}

/// Returns the tip that the branch then has, which is its old one if that holds the same files.
fn move_branch(repository: &Repository, config: &WorkspaceConfig, mut tip: Revision) -> Result<Revision> {
    let work = config.work_ref().unwrap_or_default();
    let last_made = format!("refs/autocode/{}/result", config.id);
    let ours = repository.resolve(&last_made)?;
    let current = repository.resolve(&work)?;
    if let Some((commit, _)) = ours.clone().filter(|(_, tree)| *tree == tip.tree) {
        tip.commit = commit;
    }
    ensure!(
        current.is_none() || current == ours,
        "its branch has been moved by hand, and is left as it is"
    );
    if current.is_none_or(|(commit, _)| commit != tip.commit) {
        repository.ensure_not_checked_out(&work)?;
        repository.set_refs(&[work, last_made], &tip.commit)?;
    }
    public_branch::update(repository, config)?;
    Ok(tip)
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
