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
use crate::model::ids::{CommitId, RunId};

/// A commit's message lists so many of its findings.
const MAX_LISTED: usize = 20;

/// The commits that hold a loop's result.
#[derive(Serialize, Deserialize)]
pub struct FixBranch {
    /// What `--run-dir` takes.
    pub id: RunId,
    /// `None` if the fixes cannot be parted from uncommitted work. `merge` takes them all the same.
    pub name: Option<String>,
    pub commit: CommitId,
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
    let mut rules = Vec::new();
    for (finding, _) in history.findings() {
        if !rules.contains(&&finding.assertion) {
            rules.push(&finding.assertion);
        }
    }
    if rules.is_empty() {
        return Ok(None);
    }
    let private: BTreeSet<_> = state
        .baseline
        .iter()
        .flat_map(|baseline| &baseline.private)
        .map(String::as_str)
        .collect();
    let mut originals = Vec::new();
    for change in state
        .changes
        .values()
        .filter(|change| !private.contains(change.path.as_str()))
    {
        if let Some(stamp) = &change.before {
            let (mode, bytes) = context.output_tree.read_blob(stamp)?;
            originals.push((change.path.as_str(), mode, bytes));
        }
    }
    let stage_of = |(finding, _): FixedFinding| rules.iter().position(|rule| **rule == finding.assertion).unwrap_or(0);
    let mut commits = Vec::new();
    for (rule, changed) in rules.iter().zip(history.in_stages(rules.len(), stage_of)) {
        let public = changed.into_iter().filter(|(path, _)| !private.contains(path));
        commits.push(PlannedCommit {
            message: message(rule, state),
            files: public
                .map(|(path, bytes)| (path, state.changes[path].after.mode, bytes))
                .collect(),
        });
    }

    let repository = &context.config.repository;
    let config = origin.workspace(repository.home()?);
    let made = commit_series::make_branch(repository, &config, &originals, &commits);
    files::remove(&workspace::place(&config.home, &config.id))?;
    let Some(tip) = made? else { return Ok(None) };
    let name = config.branch().unwrap_or_default();
    Ok(Some(FixBranch {
        id: origin.id.clone(),
        name: repository.resolve(&format!("refs/heads/{name}"))?.map(|_| name),
        commit: tip.commit,
    }))
}

/// A finding's own message is left out, since it may quote a secret that the fix has taken out of the code.
fn message(rule: &str, state: &FixState) -> String {
    let mut places = BTreeMap::<_, Vec<_>>::new();
    for attempt in state.attempts.iter().filter(|attempt| attempt.accepted().is_some()) {
        for finding in attempt.carried().filter(|finding| finding.assertion == rule) {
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
