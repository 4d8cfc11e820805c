//! The branch of a run that began with uncommitted changes.
//!
//! Such a run works on a ref that no ordinary `git push` sends, since its commits hold the user's own files. Its branch
//! is made from that at each stop: the same commits on the user's `HEAD`, with only the run's change in them.

use anyhow::Result;

use super::publish::publishable_tree;
use super::repository::Repository;
use super::workspace::Workspace;
use crate::model::ids::CommitId;
use crate::model::workspace::WorkspaceConfig;

/// Brings the branch up to date. There is none while the run's change cannot be parted from the user's own.
pub fn update(repository: &Repository, config: &WorkspaceConfig) -> Result<()> {
    if !config.is_dirty() {
        return Ok(());
    }
    let Some((branch, work)) = config.branch().zip(config.work_ref()) else {
        return Ok(());
    };
    let branch = format!("refs/heads/{branch}");
    let last_shown = format!("refs/autocode/{}/shown", config.id);
    let commit_of = |name: &str| anyhow::Ok(repository.resolve(name)?.map(|(commit, _)| commit));
    let shown = commit_of(&branch)?;
    let tip = match (commit_of(&work)?, &shown) {
        (Some(tip), _) => tip,
        // Release 0.1.0 worked on the branch itself.
        (None, Some(tip)) => {
            repository.set_refs(&[work.clone(), last_shown.clone()], tip)?;
            Workspace::of(repository, config).follow(&work)?;
            tip.clone()
        }
        (None, None) => return Ok(()),
    };
    // A person who has moved it, or has it checked out, has made it their own.
    let was_moved = shown.is_some() && shown != commit_of(&last_shown)?;
    if was_moved || repository.ensure_not_checked_out(&branch).is_err() {
        return Ok(());
    }
    match publishable_commits(repository, config, &tip, false)? {
        Ok(commit) => repository.set_refs(&[branch, last_shown], &commit),
        Err(_) => {
            repository.git().command("update-ref -d").args([branch]).run()?;
            Ok(())
        }
    }
}

/// Makes each commit up to `tip` again on the user's `HEAD`, with its own dates, so that a repeat makes the same ones.
/// The inner error says why the change cannot be parted from the user's own.
pub fn publishable_commits(
    repository: &Repository,
    config: &WorkspaceConfig,
    tip: &CommitId,
    with_uncommitted: bool,
) -> Result<Result<CommitId>> {
    let list = repository.git().command("rev-list --reverse --first-parent");
    let commits = list.args([&tip.0, "--not", &config.base.commit.0, "--"]).text()?;
    let mut parent = config.head.clone();
    for commit in commits.lines() {
        let revision = repository.revision(commit, &config.base)?;
        let parted = match publishable_tree(repository, config, &revision, with_uncommitted) {
            Ok(parted) => parted,
            Err(why) => return Ok(Err(why)),
        };
        let message = repository
            .git()
            .command("log -1 --no-show-signature --format=%B")
            .args([commit, "--"])
            .text()?;
        parent = repository.commit_dated_as(&revision.commit, &parted.tree, &[&parent], &(message + "\n"))?;
    }
    Ok(Ok(parent))
}
