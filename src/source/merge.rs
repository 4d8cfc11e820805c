//! Lands a run's result in the user's checkout, whole or not at all.

use anyhow::{Context, Result, anyhow, bail};

use super::git::records;
use super::repository::Repository;
use crate::run::event::Start;
use crate::run::ids::{CommitId, Revision, TreeId, list};

pub enum Landed {
    /// The user's branch now ends at this commit.
    Commit(CommitId),
    /// The run began with uncommitted changes, so its own change joins them, uncommitted too.
    WorkingTree,
}

pub fn land(repository: &Repository, start: &Start, result: &Revision) -> Result<Landed> {
    let branch = start.branch().unwrap_or_default();
    repository.ensure_not_checked_out(&format!("refs/heads/{branch}"))?;
    if start.is_dirty() {
        let patch = repository.patch(&start.base.tree.0, &result.tree.0).run()?;
        let apply = || repository.git().command("apply --allow-empty --whitespace=nowarn").input(patch.clone());
        // A merge that was cut short before it was journalled finds its change in place.
        if let Err(error) = apply().run()
            && apply().args(["--reverse", "--check"]).run().is_err()
        {
            bail!(
                "The run's change no longer fits your working tree, which is untouched: {error}\nTo resolve it by \
                 hand: git diff {:.12} {branch} | git apply --3way",
                start.base.commit
            );
        }
        return Ok(Landed::WorkingTree);
    }
    let (head, _) = repository.head()?;
    let is_ancestor = |old: &CommitId, new: &CommitId| {
        let output = repository.git().command("merge-base --is-ancestor").args([&old.0, &new.0]).attempt()?;
        anyhow::Ok(output.status.success())
    };
    let target = if is_ancestor(&head, &result.commit)? {
        result.commit.clone()
    } else if is_ancestor(&result.commit, &head)? {
        return Ok(Landed::Commit(head));
    } else if is_ancestor(&start.head, &head)? {
        merge_commit(repository, &head, &result.commit, &branch)?
    } else {
        bail!(
            "Your branch does not hold the commit that the run started from, so a merge would bring more than its \
             work.\nSwitch back to that branch, or: git cherry-pick {:.12}..{branch}",
            start.head
        );
    };
    let forward = "merge --ff-only --quiet --no-autostash --no-overwrite-ignore --no-verify-signatures";
    (repository.git().command(forward).args([&target.0]).run())
        .context("Nothing was merged. Commit or move what is in the way, then run `autocode merge` again")?;
    Ok(Landed::Commit(target))
}

/// Merges in the object store alone, so that a conflict leaves the checkout as it was.
fn merge_commit(repository: &Repository, head: &CommitId, result: &CommitId, branch: &str) -> Result<CommitId> {
    let merged = merge_trees(repository, head, result);
    match merged.map_err(|error| anyhow!("{error:#}\nMerge by hand: git merge {branch}"))? {
        (tree, None) => repository.commit(&tree, &[head, result], &format!("Merge branch '{branch}'\n")),
        (_, Some(conflicts)) => bail!(
            "Your branch now conflicts with the result in {}. Nothing was changed.\nResolve it by hand: git merge {branch}",
            { list(conflicts) }
        ),
    }
}

/// The merged tree, with the files that conflict unless it is clean.
pub(super) fn merge_trees(
    repository: &Repository,
    one: &CommitId,
    other: &CommitId,
) -> Result<(TreeId, Option<Vec<String>>)> {
    let merge = "merge-tree --write-tree --name-only --no-messages -z";
    let output = repository.git().command(merge).args([&one.0, &other.0]).attempt()?;
    let mut records = records(&output.stdout).map(|record| String::from_utf8_lossy(record).into_owned());
    let tree = records.next().context("git merge-tree failed; it needs Git 2.38 or later.")?;
    Ok((TreeId(tree), (!output.status.success()).then(|| records.collect())))
}
