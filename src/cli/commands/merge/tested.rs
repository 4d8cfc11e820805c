//! Merges a job's result into the checkout, after a test of the merged tree if that is not the one that was checked.

use anyhow::{Result, bail, ensure};

use crate::cli::output::terminal;
use crate::git::merge::{PreparedMerge, target_name};
use crate::git::repository::Repository;
use crate::host::process::cancel::CancelToken;
use crate::model::ids::Revision;
use crate::model::workspace::WorkspaceConfig;

/// How often a merge starts again because the checkout changed while it was being tested.
const MAX_TRIES: usize = 5;

/// What is to be merged, and where.
pub struct MergeRequest<'a> {
    pub repository: &'a Repository,
    pub workspace: &'a WorkspaceConfig,
    pub result: &'a Revision,
    /// The revision that the job has checked, which has the same files.
    pub checked: &'a Revision,
    /// The branch that the person named, if they did.
    pub asked: Option<&'a str>,
    /// What a message calls the job.
    pub noun: &'a str,
    /// What a person can do about a conflict or a failure, other than mend it by hand.
    pub other_way: &'a str,
}

impl MergeRequest<'_> {
    /// Lands a merge for which `breakages` finds nothing. The flag says whether that took a test.
    pub fn land(
        &self,
        cancel_token: &CancelToken,
        breakages: impl Fn(&PreparedMerge) -> Result<Vec<String>>,
    ) -> Result<(PreparedMerge, bool)> {
        let (merge, was_tested) = self.prepare_and_test(cancel_token, breakages)?;
        cancel_token.ensure_not_cancelled()?;
        merge.land()?;
        Ok((merge, was_tested))
    }

    fn prepare_and_test(
        &self,
        cancel_token: &CancelToken,
        breakages: impl Fn(&PreparedMerge) -> Result<Vec<String>>,
    ) -> Result<(PreparedMerge, bool)> {
        let MergeRequest { noun, other_way, .. } = self;
        let prepare = || PreparedMerge::prepare(self.repository, self.workspace, self.result, self.asked, other_way);
        let mut merge = prepare()?;
        terminal::note(&terminal::plain(&format!(
            "Merging into {}.",
            target_name(&merge.target)
        )));
        for _ in 0..MAX_TRIES {
            let content_of = |revision| self.repository.content_of(revision);
            if content_of(&merge.after)? == content_of(self.checked)? || merge.after.tree == merge.before.tree {
                return Ok((merge, false));
            }
            let change = if merge.head == self.workspace.head {
                "Your working tree has changed".to_owned()
            } else {
                format!("{} has moved", merge.target)
            };
            terminal::note(&terminal::plain(&format!(
                "{change} since the {noun} began, so the merged tree is tested first."
            )));
            let broken = breakages(&merge)?;
            cancel_token.ensure_not_cancelled()?;
            let latest = prepare()?;
            if latest.has_the_outcome_of(&merge) {
                ensure!(
                    broken.is_empty(),
                    "Nothing was merged. {change} since the {noun} began, and the merged tree fails.\n{}\nMend that on your \
                     side and merge again, or {other_way}",
                    broken.join("\n")
                );
                return Ok((latest, true));
            }
            merge = latest;
        }
        bail!(
            "Nothing was merged: your checkout changed during each of {MAX_TRIES} tests. Merge again when it is at rest."
        )
    }

    /// Tells a person what has landed. `label` follows the name of the change.
    pub fn describe(&self, merge: &PreparedMerge, was_tested: bool, label: &str) -> String {
        let noun = self.noun;
        let target = target_name(&merge.target);
        let mut text = if merge.after.tree == merge.before.tree {
            format!(
                "No file changed, since {target} has had the {noun}'s change already. If it was reverted there, revert that."
            )
        } else if merge.commits {
            let branch = self.workspace.branch().unwrap_or_default();
            format!("Merged {branch}{label} into {target} as {:.12}.", merge.after.commit)
        } else {
            format!(
                "Applied the {noun}'s change{label} to your working tree, on {target}. Your files as they were are kept as {}.",
                merge.backup
            )
        };
        if was_tested {
            text += &format!("\nThe merged tree passed the {noun}'s checks and tests.");
        }
        text
    }
}
