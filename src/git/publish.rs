//! Makes the commit that stands for a run's result in public, and pushes it.

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail, ensure};

use super::command::{GitCommand, records};
use super::merge::merge_trees;
use super::repository::Repository;
use crate::model::ids::{CommitId, Revision, TreeId, some_of};
use crate::model::workspace::WorkspaceConfig;

/// What may be published of a result.
pub struct PublishedTree {
    pub tree: TreeId,
    /// The user's own files, which the checks saw otherwise than `tree` has them.
    pub withheld: Vec<String>,
}

/// A remote of the user's repository.
pub struct GitRemote {
    pub name: String,
    /// Where a push goes.
    pub url: String,
}

/// The run's change without what was untracked at its start, and with the user's uncommitted edits only if they ask.
pub fn publishable_tree(
    repository: &Repository,
    config: &WorkspaceConfig,
    result: &Revision,
    with_uncommitted: bool,
) -> Result<PublishedTree> {
    let committed = repository.revision(&config.head.0, &config.base)?;
    let changed = repository.edits(&config.base.tree, &result.tree)?;
    let names = |paths: Vec<&Vec<u8>>| -> Vec<String> {
        paths
            .into_iter()
            .map(|path| String::from_utf8_lossy(path).into_owned())
            .collect()
    };
    let uncommitted = repository.differences(&committed.tree, &config.base.tree)?;
    let untracked: BTreeSet<_> = uncommitted
        .iter()
        .filter(|difference| difference.status == 'A')
        .map(|difference| &difference.path)
        .collect();
    let touched = names(changed.keys().filter(|path| untracked.contains(path)).collect());
    ensure!(
        touched.is_empty(),
        "The run changed {}, which no commit held when it started. Such a file is never published.\nTake the change \
         with `autocode merge`, commit what may be public, and open the pull request with `gh pr create`.",
        some_of(&touched)
    );

    let tree = if with_uncommitted {
        let mut edits = repository.edits(&committed.tree, &result.tree)?;
        edits.retain(|path, _| !untracked.contains(path));
        repository.with_edits(&committed, edits)?.tree
    } else {
        let meanwhile = edited_meanwhile(repository, config)?;
        let mut mixed = names(changed.keys().filter(|path| meanwhile.contains(*path)).collect());
        // Both sides grow from the base, so that the merge takes the user's edits out and leaves the run's in.
        let side = |tree| repository.commit(tree, &[&config.base.commit], "");
        let (tree, conflicts) = merge_trees(repository, &side(&committed.tree)?, &side(&result.tree)?)?;
        mixed.extend(conflicts.iter().flatten().cloned());
        ensure!(
            mixed.is_empty() && conflicts.is_none(),
            "The run's change cannot be parted from your uncommitted edits to {}. Nothing was published.\nTo publish \
             your edits too, add --include-uncommitted.",
            some_of(&mixed)
        );
        tree
    };
    let withheld = repository
        .changes(&tree, &result.tree)?
        .into_iter()
        .map(|change| change.path)
        .collect();
    Ok(PublishedTree { tree, withheld })
}

/// An in-place run takes whatever the user does in the checkout between its attempts into its result.
fn edited_meanwhile(repository: &Repository, config: &WorkspaceConfig) -> Result<BTreeSet<Vec<u8>>> {
    if !config.in_place {
        return Ok(BTreeSet::new());
    }
    let seen = repository.git().command("for-each-ref --format=%(objectname)");
    let seen = seen.args([format!("refs/autocode/{}/seen", config.id)]).text()?;
    let later: String = seen
        .lines()
        .filter(|commit| *commit != config.base.commit.0)
        .map(|commit| format!("{commit}\n"))
        .collect();
    let diff = repository
        .git()
        .command("diff-tree --stdin -r -z --no-commit-id --name-only --no-renames");
    Ok(records(&diff.input(later).run()?).map(<[u8]>::to_vec).collect())
}

impl Repository {
    /// The message of the result, if that is one commit on the one that the run started from.
    pub fn only_message(&self, config: &WorkspaceConfig, result: &Revision) -> Result<Option<String>> {
        let log = self
            .git()
            .command("log -1 --no-show-signature --format=%P%n%B")
            .args([&result.commit.0, "--"])
            .text()?;
        Ok(log.strip_prefix(&format!("{}\n", config.head)).map(str::to_owned))
    }

    /// Makes one commit on the user's own. It is dated as the result is, so that a repeat makes the same one.
    pub fn squash(
        &self,
        config: &WorkspaceConfig,
        result: &Revision,
        tree: &TreeId,
        message: &str,
    ) -> Result<CommitId> {
        self.commit_dated_as(&result.commit, tree, &[&config.head], message)
    }

    pub(super) fn commit_dated_as(
        &self,
        dated_as: &CommitId,
        tree: &TreeId,
        parents: &[&CommitId],
        message: &str,
    ) -> Result<CommitId> {
        let date = self
            .git()
            .command("log -1 --no-show-signature --format=%cI")
            .args([&dated_as.0, "--"])
            .text()?;
        let git = self
            .git_as_author()
            .env("GIT_AUTHOR_DATE", &date)
            .env("GIT_COMMITTER_DATE", &date);
        git.command("commit-tree")
            .args([&tree.0])
            .args(parents.iter().flat_map(|parent| ["-p", &parent.0]))
            .input(message)
            .text()
            .map(CommitId)
    }

    /// How many commits up to `tip` are on no remote's `branch`, as last fetched. `None` if none is known to have it.
    pub fn commits_ahead(&self, tip: &CommitId, branch: &str) -> Result<Option<usize>> {
        let list = self.git().command("for-each-ref --format=%(objectname)");
        let known = list.args([format!("refs/remotes/*/{branch}")]).text()?;
        if known.is_empty() {
            return Ok(None);
        }
        let count = self
            .git()
            .command("rev-list --count")
            .args([&tip.0, "--not"])
            .args(known.lines())
            .args(["--"]);
        Ok(Some(count.text()?.parse()?))
    }

    pub fn is_on_a_remote(&self, commit: &str) -> Result<bool> {
        Ok(self
            .git()
            .command("rev-list -1")
            .args([commit, "--not", "--remotes", "--"])
            .run()?
            .is_empty())
    }

    /// Whether `commit` is `tip`, or in its history.
    pub fn holds(&self, tip: &str, commit: &str) -> Result<bool> {
        Ok(self
            .git()
            .command("rev-list -1")
            .args([commit, "--not", tip, "--"])
            .run()?
            .is_empty())
    }

    /// Chooses the remote that is named, else the one for pushes, else `origin`, else the only one.
    pub fn remote(&self, named: Option<&str>) -> Result<GitRemote> {
        let listed = self.git().command("remote").text()?;
        let all: Vec<_> = listed.lines().collect();
        ensure!(
            !all.is_empty(),
            "The repository has no remote.\nAdd one: git remote add origin URL"
        );
        let usual = if let [only] = all[..] { only } else { "origin" };
        let preferred = self
            .git()
            .command("config --default")
            .args([usual, "remote.pushDefault"])
            .text()?;
        let name = named.map_or(preferred, str::to_owned);
        ensure!(
            all.contains(&&*name),
            "There is no remote {name}.\nName one with --remote: {}",
            all.join(", ")
        );
        let url = self.git().command("remote get-url --push --").args([&name]).text()?;
        Ok(GitRemote { name, url })
    }

    pub fn has_push_hook(&self) -> Result<bool> {
        let hook = GitCommand::with_hooks(&self.root)
            .command("rev-parse --git-path hooks/pre-push")
            .text()?;
        Ok(which::which(self.root.join(hook)).is_ok())
    }

    /// Pushes `commit`, and returns whether anything was sent. It replaces only what it has pushed for this run before.
    pub fn push(
        &self,
        config: &WorkspaceConfig,
        commit: &CommitId,
        remote: &GitRemote,
        branch: &str,
        hooks: bool,
    ) -> Result<bool> {
        let target = format!("refs/heads/{branch}");
        let last_pushed = format!("refs/autocode/{}/pushed", config.id);
        let listed = self
            .git()
            .interactive()
            .command("ls-remote --")
            .args([&remote.url, &target])
            .text()?;
        let theirs = listed
            .lines()
            .find_map(|line| line.strip_suffix(&target)?.strip_suffix('\t'))
            .map(CommitId::from);
        let ours = self.resolve(&last_pushed)?.map(|(commit, _)| commit);
        // What others have added to this very result stays as it is.
        let is_there = theirs.as_ref() == Some(commit) || (theirs.is_some() && ours.as_ref() == Some(commit));
        if !is_there {
            ensure!(
                theirs.is_none() || theirs == ours,
                "{branch} on {0} holds commits that autocode did not push, so it is left as it is.\nSee them: git \
                 fetch {0} && git log {0}/{branch}",
                remote.name
            );
            let git = if hooks {
                GitCommand::with_hooks(&self.root)
            } else {
                self.git()
            };
            let lease = format!(
                "--force-with-lease={target}:{}",
                theirs.map(|tip| tip.0).unwrap_or_default()
            );
            let push = git
                .interactive()
                .command("push --quiet --no-follow-tags --recurse-submodules=no");
            let output = push
                .args([&lease, "--", &remote.name, &format!("{commit}:{target}")])
                .attempt()?;
            if !output.status.success() {
                // A hook gives its reasons on either stream.
                bail!(
                    "git push failed: {}",
                    String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).trim()
                );
            }
        }
        self.set_refs(&[last_pushed], commit)
            .context("the branch is pushed, but that was not noted")?;
        Ok(!is_there)
    }
}
