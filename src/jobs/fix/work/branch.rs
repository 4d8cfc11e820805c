//! The branch of a loop that was given no `--out`. It has a commit for each rule.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::context::FixContext;
use super::history::{FixHistory, FixedFinding};
use crate::git::commit_series::{self, PlannedCommit};
use crate::git::repository::Repository;
use crate::git::workspace::{self, Workspace};
use crate::host::fs::files;
use crate::host::secrets::redaction;
use crate::jobs::fix::rules::state::{FixOrigin, FixState};
use crate::model::github_text::without_github_triggers;
use crate::model::ids::{CommitId, Revision, RunId};
use crate::model::workspace::WorkspaceConfig;

/// A commit's message lists so many of its findings.
const MAX_LISTED: usize = 20;

/// The commits that hold a loop's result.
#[derive(Serialize, Deserialize)]
pub struct FixBranch {
    /// What `--run-dir` takes.
    pub id: RunId,
    /// `None` if every fix is in a file with uncommitted work. `merge` takes them all the same.
    pub name: Option<String>,
    /// What `merge` takes. After a dirty start it holds the user's own work too, and is on no branch.
    pub commit: CommitId,
    /// After a dirty start, the tip of the branch. The tests have not run on it.
    pub public_commit: Option<CommitId>,
    /// The fixed files that the branch lacks, since they have uncommitted work or are uncommitted secrets.
    pub left_off: BTreeSet<String>,
}

/// The folder, in a project's state folder, that holds the loops which make a branch.
pub fn loops_folder(home: &str) -> PathBuf {
    Path::new(home).join("fixes")
}

/// Records the checkout as it is, for a new loop.
pub fn capture_origin(repository: &Repository, home: &str, id: RunId) -> Result<FixOrigin> {
    let captured = Workspace::capture(repository, home, &id, true);
    files::remove(&workspace::place(home, &id))?;
    let (head, base) = captured?;
    Ok(FixOrigin {
        id,
        head,
        checked_out: repository.checked_out()?,
        base,
    })
}

/// Returns `None` if the accepted fixes change nothing that Git records.
pub fn make(
    context: &FixContext,
    state: &FixState,
    origin: &FixOrigin,
    history: &FixHistory,
) -> Result<Option<FixBranch>> {
    let config = origin.workspace(context.config.repository.home()?);
    let series = FixCommitSeries {
        context,
        state,
        history,
        config,
    };
    let made = series.make_refs();
    files::remove(&workspace::place(&series.config.home, &origin.id))?;
    made
}

struct FixCommitSeries<'a> {
    context: &'a FixContext,
    state: &'a FixState,
    history: &'a FixHistory<'a>,
    config: WorkspaceConfig,
}

impl FixCommitSeries<'_> {
    fn make_refs(&self) -> Result<Option<FixBranch>> {
        let FixCommitSeries { state, config, .. } = self;
        let repository = &self.context.config.repository;
        let mut left_off: BTreeSet<_> = state
            .baseline
            .iter()
            .flat_map(|baseline| baseline.private.clone())
            .collect();
        let tip = self.commits_on(&config.base, &left_off)?;
        if tip.tree == config.base.tree {
            return Ok(None);
        }
        let own_ref = |name: &str| format!("refs/autocode/{}/{name}", config.id);
        let work_ref = config.work_ref().unwrap_or_default();
        let commit = commit_series::move_ref(repository, [work_ref, own_ref("result")], tip)?;
        let mut name = config.branch();
        let mut public_commit = None;
        if config.is_dirty() {
            // A fix for a file's uncommitted form may be wrong for its committed one, even where it applies.
            let committed = repository.revision(&config.head.0, &config.base)?;
            left_off.extend(
                repository
                    .changes(&committed.tree, &config.base.tree)?
                    .into_iter()
                    .map(|change| change.path),
            );
            let tip = self.commits_on(&committed, &left_off)?;
            name.take_if(|_| tip.tree == committed.tree);
            if let Some(name) = &name {
                let refs = [format!("refs/heads/{name}"), own_ref("shown")];
                public_commit = Some(commit_series::move_ref(repository, refs, tip)?);
            }
        }
        left_off.retain(|path| state.changes.contains_key(path));
        Ok(Some(FixBranch {
            id: config.id.clone(),
            name,
            commit,
            public_commit,
            left_off,
        }))
    }

    /// Makes a commit for each rule, without the files that are `left_off`.
    fn commits_on(&self, onto: &Revision, left_off: &BTreeSet<String>) -> Result<Revision> {
        let FixCommitSeries {
            context,
            state,
            history,
            config,
        } = self;
        let mut rules = Vec::new();
        for (finding, _) in history.findings() {
            if !rules.contains(&&finding.assertion) {
                rules.push(&finding.assertion);
            }
        }
        if rules.is_empty() {
            return Ok(onto.clone());
        }
        let mut originals = Vec::new();
        for change in state.changes.values().filter(|change| !left_off.contains(&change.path)) {
            if let Some(stamp) = &change.before {
                let (mode, bytes) = context.output_tree.read_blob(stamp)?;
                originals.push((change.path.as_str(), mode, bytes));
            }
        }
        let stage_of =
            |(finding, _): FixedFinding| rules.iter().position(|rule| **rule == finding.assertion).unwrap_or(0);
        let mut commits = Vec::new();
        for (rule, changed) in rules.iter().zip(history.in_stages(rules.len(), stage_of)) {
            let public = changed.into_iter().filter(|(path, _)| !left_off.contains(*path));
            commits.push(PlannedCommit {
                message: message(rule, state, left_off),
                files: public
                    .map(|(path, bytes)| (path, state.changes[path].after.mode, bytes))
                    .collect(),
            });
        }
        commit_series::commit_in_turn(&context.config.repository, config, onto, &originals, &commits)
    }
}

/// A finding's own message is left out, since it may quote a secret that the fix has taken out of the code.
fn message(rule: &str, state: &FixState, left_off: &BTreeSet<String>) -> String {
    let mut places = BTreeMap::<_, Vec<_>>::new();
    for attempt in state.attempts.iter().filter(|attempt| attempt.accepted().is_some()) {
        for finding in attempt
            .carried()
            .filter(|finding| finding.assertion == rule && finding.target.iter().all(|path| !left_off.contains(path)))
        {
            let heading = if attempt.record.is_tested(finding) {
                "Tested, as a passing test executes the code:"
            } else {
                "Untested:"
            };
            places
                .entry(heading)
                .or_default()
                .push(redaction::line(&finding.location(), 200));
        }
    }
    let mut message = format!("Fix {rule}\n");
    for (heading, places) in places {
        message += &format!("\n{heading}\n");
        for place in places.iter().take(MAX_LISTED) {
            message += &format!("  {place}\n");
        }
        if let more @ 1.. = places.len().saturating_sub(MAX_LISTED) {
            message += &format!("  and {more} more\n");
        }
    }
    without_github_triggers(&message)
}
