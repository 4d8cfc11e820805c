//! Works out what a merge would make of the user's checkout, and lands that whole or not at all.

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::command::{path_of, records};
use super::repository::{DETACHED, Repository};
use super::tree::Tree;
use super::workspace;
use crate::host::faults;
use crate::host::fs::files;
use crate::model::ids::{CommitId, Revision, TreeId, list, some_of};
use crate::model::workspace::WorkspaceConfig;

/// What is in Git's folder while one of its own commands waits for the user.
const UNFINISHED: [&str; 5] = [
    "MERGE_HEAD",
    "CHERRY_PICK_HEAD",
    "REVERT_HEAD",
    "rebase-merge",
    "rebase-apply",
];

/// A merge that has been worked out in the object store. Nothing of the user's has changed yet.
pub struct PreparedMerge {
    /// The branch that is checked out, or [`DETACHED`].
    pub target: String,
    pub head: CommitId,
    /// What the merge is made to: `HEAD`, or after a dirty start the working tree.
    pub before: Revision,
    pub after: Revision,
    /// Whether the merge is committed. After a dirty start it is not, and the run's change joins the user's own.
    pub commits: bool,
    checkout: Tree,
    /// A snapshot of the checkout.
    /// After a clean start, it lacks the untracked files that the merge has nothing to do with.
    working_tree: Revision,
    /// The ref that keeps the working tree as it was.
    pub backup: String,
}

impl PreparedMerge {
    /// `asked` is the branch that the person named, if they did. `other_way` is what they can do about a conflict, other
    /// than resolve it by hand.
    pub fn prepare(
        repository: &Repository,
        config: &WorkspaceConfig,
        result: &Revision,
        asked: Option<&str>,
        other_way: &str,
    ) -> Result<PreparedMerge> {
        let source = config.work_ref().unwrap_or_default();
        repository.ensure_not_checked_out(&format!("refs/heads/{}", config.branch().unwrap_or_default()))?;
        if let Some(sign) = UNFINISHED.iter().find(|sign| repository.git_dir.join(sign).exists()) {
            bail!("Git is in the middle of a command ({sign}). Finish or abort that, and merge again.");
        }
        let target = target_of(repository, config, asked)?;
        let (head, _) = repository.head()?;
        let checkout = Tree::checkout(repository, workspace::place(&config.home, &config.id).join("merge"));
        files::remove(&checkout.place)?;
        let submodules = checkout.seed_with_submodules(&head)?;
        let saved = |tree: TreeId, submodules| -> Result<Revision> {
            let commit = repository.commit(&tree, &[&head], "The working tree before a merge\n")?;
            repository.hold(&commit)?;
            Ok(Revision {
                commit,
                tree,
                submodules,
            })
        };
        let working_tree;
        let before;
        let after;
        if config.is_dirty() {
            working_tree = saved(checkout.snapshot()?, checkout.snapshot_submodules(&submodules)?)?;
            before = working_tree.clone();
            after = joined(repository, config, &working_tree, result)?;
        } else {
            let merged = merged_commit(repository, config, &head, &result.commit, &source, other_way)?;
            before = repository.revision(&head.0, result)?;
            after = repository.revision(&merged.0, result)?;
            let brought = repository.edits(&before.tree, &after.tree)?;
            working_tree = saved(checkout.snapshot_with(|path| brought.contains_key(path))?, submodules)?;
        }
        let backup = format!("refs/autocode/{}/before-merge/{:.12}", config.id, working_tree.commit);
        repository.hold(&after.commit)?;
        let merge = PreparedMerge {
            target,
            head,
            before,
            after,
            commits: !config.is_dirty(),
            checkout,
            working_tree,
            backup,
        };
        // This fails if something of the user's is in the way.
        merge.wanted_working_tree()?;
        Ok(merge)
    }

    /// Whether the same trees would be tested for both, and land on the same commit.
    pub fn has_the_outcome_of(&self, other: &PreparedMerge) -> bool {
        self.target == other.target && self.head == other.head && self.after.tree == other.after.tree
    }

    /// The working tree with the merge made, and with the user's edits to other files as they are.
    fn wanted_working_tree(&self) -> Result<TreeId> {
        let repository = &self.checkout.repository;
        if !self.commits {
            self.ensure_no_changed_file_is_absent()?;
            return Ok(self.after.tree.clone());
        }
        let brought = repository.edits(&self.before.tree, &self.after.tree)?;
        let mut edited = repository.edits(&self.before.tree, &self.working_tree.tree)?;
        // A merge that was killed has left some files as they are to be.
        edited.retain(|path, edit| brought.get(path) != Some(edit));
        let is_below =
            |inner: &[u8], outer: &[u8]| inner.strip_prefix(outer).is_some_and(|rest| rest.starts_with(b"/"));
        let meets = |own: &&Vec<u8>| {
            brought
                .keys()
                .any(|path| path == *own || is_below(path, own) || is_below(own, path))
        };
        let obstacles: Vec<_> = edited
            .keys()
            .filter(meets)
            .map(|path| String::from_utf8_lossy(path).into_owned())
            .collect();
        ensure!(
            obstacles.is_empty(),
            "Nothing was merged, since your uncommitted changes to {} are in the way.\nCommit or move them, and merge again.",
            some_of(&obstacles)
        );
        Ok(repository.with_edits(&self.after, edited)?.tree)
    }

    /// A sparse checkout may lack a file that the merge changes, and without a commit that change would be lost.
    fn ensure_no_changed_file_is_absent(&self) -> Result<()> {
        let changed = self
            .checkout
            .repository
            .differences(&self.before.tree, &self.after.tree)?;
        let mut absent = Vec::new();
        for difference in changed.iter().filter(|difference| difference.status != 'A') {
            if self
                .checkout
                .dir
                .join(path_of(&difference.path))
                .symlink_metadata()
                .is_err()
            {
                absent.push(difference.change().path);
            }
        }
        ensure!(
            absent.is_empty(),
            "Nothing was merged, since your sparse checkout lacks {}.\nAdd that with `git sparse-checkout add`, and merge again.",
            some_of(&absent)
        );
        Ok(())
    }

    /// Changes the user's files, and then their index and branch.
    /// A kill at any step leaves what another merge finishes.
    pub fn land(&self) -> Result<()> {
        let repository = &self.checkout.repository;
        let wanted = self.wanted_working_tree()?;
        let exact = self
            .checkout
            .with_exact_bytes(&self.working_tree, &wanted)
            .context("Nothing was merged")?;
        repository
            .set_refs(std::slice::from_ref(&self.backup), &exact.commit)
            .context("Nothing was merged")?;
        if self.commits {
            self.move_index(&self.before, &self.after, "--dry-run")
                .context("Nothing was merged")?;
        }
        let overwrite = self
            .checkout
            .overwrite(&self.working_tree.tree, &wanted)
            .context("Nothing was merged")?;
        if self.commits
            && let Err(error) = self.move_index_and_branch()
        {
            return Err(overwrite.undo(error).context("Nothing was merged"));
        }
        faults::point("overwrite");
        Ok(())
    }

    fn move_index_and_branch(&self) -> Result<()> {
        let git = || self.checkout.repository.git_as_author();
        faults::failure("overwrite")?;
        self.move_index(&self.before, &self.after, "--quiet")?;
        if let Err(error) = self.move_branch() {
            self.move_index(&self.after, &self.before, "--quiet").ok();
            return Err(error);
        }
        // The merge is made once the branch has moved. What follows only tidies up, and must not undo it by failing.
        git().command("update-ref ORIG_HEAD").args([&self.head.0]).run().ok();
        faults::failure("refresh")
            .and_then(|()| git().command("update-index -q --refresh").attempt())
            .ok();
        Ok(())
    }

    /// Git refuses this if `HEAD` is no longer where it was.
    fn move_branch(&self) -> Result<()> {
        faults::failure("overwrite")?;
        let update = self.checkout.repository.git_as_author().command("update-ref -m");
        update
            .args(["autocode merge", "HEAD", &self.after.commit.0, &self.head.0])
            .run()?;
        Ok(())
    }

    /// What the user has staged in other files stays staged.
    fn move_index(&self, from: &Revision, to: &Revision, flag: &str) -> Result<()> {
        let read_tree = self.checkout.repository.git().command("read-tree -m -i");
        read_tree.args([flag, &from.tree.0, &to.tree.0]).run()?;
        Ok(())
    }
}

/// The branch that is checked out, if it is the run's own or the one that was asked for.
fn target_of(repository: &Repository, config: &WorkspaceConfig, asked: Option<&str>) -> Result<String> {
    let current = repository.checked_out()?;
    let wanted = match (asked, &config.checked_out) {
        (Some(asked), _) => Some(asked.trim_start_matches("refs/heads/").to_owned()),
        (None, Some(own)) => Some(own.clone()),
        (None, None) => repository.only_branch_that_holds(&config.head)?,
    };
    let now = target_name(&current);
    let to_ask = format!("To merge into that: autocode merge --into {current}");
    match wanted {
        Some(wanted) if wanted == current => Ok(current),
        Some(wanted) if asked.is_some() => {
            bail!("Nothing was merged: {now} is checked out, and not {wanted}. Switch first.")
        }
        Some(wanted) => bail!(
            "Nothing was merged: this run began on {}, and {now} is checked out. Switch back, and merge again.\n{to_ask}",
            target_name(&wanted)
        ),
        None => bail!(
            "Nothing was merged: the run does not say which branch it began on, and {now} is checked out.\n{to_ask}"
        ),
    }
}

/// A target as a message names it.
pub fn target_name(target: &str) -> &str {
    if target == DETACHED { "a detached HEAD" } else { target }
}

/// The commit that the branch is to move to.
fn merged_commit(
    repository: &Repository,
    config: &WorkspaceConfig,
    head: &CommitId,
    result: &CommitId,
    source: &str,
    other_way: &str,
) -> Result<CommitId> {
    let branch = source.trim_start_matches("refs/heads/");
    if repository.holds(&result.0, &head.0)? {
        return Ok(result.clone());
    }
    if repository.holds(&head.0, &result.0)? {
        return Ok(head.clone());
    }
    ensure!(
        repository.holds(&head.0, &config.head.0)?,
        "Your branch does not hold the commit that the run started from, so a merge would bring more than its work.\n\
         To take only that: git cherry-pick {:.12}..{branch}",
        config.head
    );
    let (tree, conflicts) = merge_trees(repository, head, result)
        .map_err(|error| anyhow!("{error:#}\nMerge by hand: git merge {branch}"))?;
    if let Some(conflicts) = conflicts {
        bail!(
            "Your branch now conflicts with the result in {}. Nothing was changed.\nResolve it by hand, with \
             `git merge {branch}`, or {other_way}",
            list(conflicts)
        );
    }
    repository.commit(&tree, &[head, result], &format!("Merge branch '{branch}'\n"))
}

/// The working tree with the run's own change, which is what the run added to its base.
fn joined(
    repository: &Repository,
    config: &WorkspaceConfig,
    working_tree: &Revision,
    result: &Revision,
) -> Result<Revision> {
    let side = |tree| repository.commit(tree, &[&config.base.commit], "");
    let (tree, conflicts) = merge_trees(repository, &side(&working_tree.tree)?, &side(&result.tree)?)?;
    if let Some(conflicts) = conflicts {
        bail!(
            "The run's change no longer fits your working tree, in {}. Nothing was changed.\nTo resolve it by hand: git \
             diff {:.12} {:.12} | git apply --3way",
            list(conflicts),
            config.base.commit,
            result.commit
        );
    }
    let commit = repository.commit(&tree, &[&working_tree.commit], "The working tree after a merge\n")?;
    Ok(Revision {
        commit,
        tree,
        ..working_tree.clone()
    })
}

/// The merged tree, with the files that conflict unless it is clean.
pub(super) fn merge_trees(
    repository: &Repository,
    ours: &CommitId,
    theirs: &CommitId,
) -> Result<(TreeId, Option<Vec<String>>)> {
    let merge = "merge-tree --write-tree --name-only --no-messages -z";
    let output = repository.git().command(merge).args([&ours.0, &theirs.0]).attempt()?;
    let mut records = records(&output.stdout).map(|record| String::from_utf8_lossy(record).into_owned());
    let tree = records
        .next()
        .context("git merge-tree failed; it needs Git 2.38 or later.")?;
    let conflicts = if output.status.success() {
        None
    } else {
        Some(records.collect())
    };
    Ok((TreeId(tree), conflicts))
}
