//! What a loop leaves in `--out`: the tree, its patch and modes, and a report that can be checked against them.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use serde::{Deserialize, Serialize};

use super::branch::{self, FixBranch};
use super::context::FixContext;
use super::draft::{FileContent, FileRewrite, FixDraft};
use super::history::{FixHistory, FixedFinding};
use super::inventory::FilesToScan;
use super::output_tree::RESULT;
use super::suggestions::{self, SUGGESTIONS};
use crate::git::raw_files;
use crate::host::fs::files;
use crate::host::secrets::redaction;
use crate::jobs::fix::rules::chain;
use crate::jobs::fix::rules::finding::ScanFindingSummary;
use crate::jobs::fix::rules::policy::FixBudgetAmounts;
use crate::jobs::fix::rules::record::{FixAttempt, FixChange};
use crate::jobs::fix::rules::state::{FixBaseline, FixState};
use crate::jobs::fix::rules::stop::FixStopReason;
use crate::journal::database;
use crate::model::ids::digest;
use crate::model::person::Person;

const REPORT: &str = "report.json";
const PATCH: &str = "fix.patch";
/// The same change in two parts, of which the second applies after the first.
const PATCH_PARTS: [&str; 2] = ["tested.patch", "untested.patch"];
const MODES: &str = "modes.sh";

/// The content of `report.json`: why the loop stopped, what it changed and what is left.
#[derive(Serialize, Deserialize)]
pub struct FixReport {
    /// A digest of all the rest, made once the chain has been validated.
    pub id: String,
    pub stop_reason: FixStopReason,
    pub stop_detail: String,
    /// `None` if it stopped before it had a baseline.
    pub result: Option<PathBuf>,
    pub patch: Option<PathBuf>,
    /// The two parts of that patch. Each is there only if it holds a change.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tested_patch: Option<PathBuf>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub untested_patch: Option<PathBuf>,
    /// The commits of a loop that was given no `--out`, or why they could not be made.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub branch: Option<FixBranch>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub branch_error: Option<String>,
    /// What a patch cannot say, and a script that sets them.
    pub modes: Vec<FileModeChange>,
    pub modes_script: Option<PathBuf>,
    /// The accepted fixes whose code a passing test has executed, and the others.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fixes: Option<AcceptedFixes>,
    pub unresolved: Vec<UnresolvedFinding>,
    pub baseline_inventory: String,
    pub result_inventory: String,
    /// False if the checkout has been edited since the loop began.
    pub source_unchanged: bool,
    pub limits: FixBudgetAmounts,
    pub spent: FixBudgetAmounts,
    pub started_by: Option<Person>,
    pub authorizations: Vec<String>,
    pub attempts: Vec<FixAttempt>,
}

/// A change of a file's permissions that the patch cannot carry.
#[derive(Serialize, Deserialize)]
pub struct FileModeChange {
    pub path: String,
    /// In octal.
    pub before: Option<String>,
    pub after: String,
}

/// A finding that is left, with the reason.
#[derive(Serialize, Deserialize)]
pub struct UnresolvedFinding {
    #[serde(flatten)]
    pub finding: ScanFindingSummary,
    pub reason: String,
    /// The patch that holds a fix which is only suggested.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub suggestion: Option<PathBuf>,
}

/// The findings that were fixed, by whether a passing test executed the code that their fixes changed.
#[derive(Default, Serialize, Deserialize)]
pub struct AcceptedFixes {
    pub tested: Vec<ScanFindingSummary>,
    pub untested: Vec<ScanFindingSummary>,
}

impl AcceptedFixes {
    fn of(attempts: &[FixAttempt]) -> AcceptedFixes {
        let mut fixes = AcceptedFixes::default();
        for attempt in attempts.iter().filter(|attempt| attempt.accepted().is_some()) {
            for finding in attempt.carried().cloned() {
                if attempt.record.is_tested(&finding) {
                    fixes.tested.push(finding);
                } else {
                    fixes.untested.push(finding);
                }
            }
        }
        fixes
    }
}

impl FixReport {
    fn digest(&self) -> Result<String> {
        let mut rest = serde_json::to_value(self)?;
        rest["id"].take();
        Ok(digest(&rest, 32))
    }
}

/// Removes the last result's files, since an invocation that is killed must leave nothing that passes for its own.
pub fn withdraw(out: &Path) -> Result<()> {
    for name in [REPORT, PATCH, MODES, SUGGESTIONS].into_iter().chain(PATCH_PARTS) {
        files::remove(&out.join(name))?;
    }
    Ok(())
}

/// Writes the result of a loop that has stopped.
pub fn publish(context: &FixContext, state: &FixState) -> Result<FixReport> {
    let out = context.out();
    let stop = state.stop.clone().context("the loop has not stopped")?;
    chain::validate(state.first_inventory(), &state.attempts, &state.inventory).map_err(|why| anyhow!(why))?;
    let has_a_tree = state.baseline.is_some();
    let modes: Vec<_> = state.changes.values().filter_map(mode_of).collect();
    let mut suggested = BTreeMap::new();
    let mut made_branch = Ok(None);
    if has_a_tree {
        context.output_tree.restore_accepted(state)?;
        let history = FixHistory::read(&context.output_tree, state)?;
        write_patch_parts(context, state, &history)?;
        if let Some(origin) = &state.start.origin {
            made_branch = branch::make(context, state, origin, &history);
        }
        suggested = suggestions::write(context, state)?;
        files::replace(&out.join(PATCH), whole_patch(context, state)?)?;
        files::replace(&out.join(MODES), modes_script(&modes)?)?;
        fs::rename(context.output_tree.tree(), out.join(RESULT))?;
    }
    let unreached = format!("the loop stopped first: {}", redaction::line(&stop.detail, 200));
    let unresolved = state.wanted().map(|finding| UnresolvedFinding {
        finding: finding.summary.clone(),
        reason: state.fixer_for(finding).err().unwrap_or_else(|| unreached.clone()),
        suggestion: suggested.remove(&finding.id),
    });
    let written = |name: &str| has_a_tree.then(|| out.join(name));
    let [tested_patch, untested_patch] = PATCH_PARTS.map(|name| written(name).filter(|file| file.exists()));
    let mut report = FixReport {
        id: String::new(),
        stop_reason: stop.reason,
        stop_detail: redaction::redact(&stop.detail),
        result: written(RESULT),
        patch: written(PATCH),
        tested_patch,
        untested_patch,
        branch_error: made_branch.as_ref().err().map(|error| format!("{error:#}")),
        branch: made_branch.unwrap_or_default(),
        modes,
        modes_script: written(MODES),
        fixes: Some(AcceptedFixes::of(&state.attempts)),
        unresolved: unresolved.collect(),
        baseline_inventory: state.first_inventory().to_owned(),
        result_inventory: state.inventory.clone(),
        source_unchanged: !has_a_tree || context.is_current(state)?,
        limits: state.policy.limits,
        spent: state.spent,
        started_by: state.policy.by.clone(),
        authorizations: state.policy.tokens.clone(),
        attempts: state.attempts.clone(),
    };
    report.id = report.digest()?;
    files::replace(&out.join(REPORT), serde_json::to_vec_pretty(&report)?)?;
    Ok(report)
}

/// The patch from the baseline to the result. If only modes changed, it is one that applies and changes nothing.
fn whole_patch(context: &FixContext, state: &FixState) -> Result<Vec<u8>> {
    let patch = context
        .output_tree
        .patch(&context.config.repository, state.changes.values())?;
    // Git gives what it writes a mode that all can read, so a file that has one is the first choice.
    if patch.is_empty()
        && let Some(change) = state.changes.values().max_by_key(|change| change.after.mode & 0o004)
    {
        return Ok(raw_files::no_op_patch(&change.path).into());
    }
    Ok(patch)
}

/// A tested fix that cannot be made without an untested one goes with that.
fn write_patch_parts(context: &FixContext, state: &FixState, history: &FixHistory) -> Result<()> {
    let output_tree = &context.output_tree;
    let stage_of = |(finding, attempt): FixedFinding| usize::from(!attempt.record.is_tested(finding));
    let mut so_far = BTreeMap::new();
    for (name, changed) in PATCH_PARTS.iter().zip(history.in_stages(PATCH_PARTS.len(), stage_of)) {
        let mut draft = FixDraft::new();
        for (path, bytes) in changed {
            let FixChange { before, after, .. } = &state.changes[path];
            let first = before.as_ref().map(|stamp| output_tree.read_blob(stamp)).transpose()?;
            let new = FileContent {
                bytes,
                mode: after.mode,
            };
            let old = so_far
                .insert(path, new.clone())
                .or(first.map(|(mode, bytes)| FileContent { bytes, mode }));
            draft.insert(path.to_owned(), FileRewrite { old, new });
        }
        if !draft.is_empty() {
            let patch = output_tree.patch(&context.config.repository, output_tree.save(&draft)?.iter())?;
            files::replace(&context.out().join(name), patch)?;
        }
    }
    Ok(())
}

fn modes_script(modes: &[FileModeChange]) -> Result<String> {
    let mut script = "# Run this at the top of the project, after the patch.\nset -e\n".to_owned();
    for mode in modes {
        let path = format!("./{}", mode.path);
        script += &format!("chmod {} {}\n", mode.after, shlex::try_quote(&path)?);
    }
    Ok(script)
}

/// The mode that must be set after the patch, if any. `git apply` writes each file anew, with one of the two modes
/// that Git knows.
fn mode_of(FixChange { path, before, after }: &FixChange) -> Option<FileModeChange> {
    let before = before.as_ref().map(|stamp| stamp.mode);
    let is_usual = matches!(after.mode, 0o644 | 0o755) && before.is_none_or(|mode| mode == after.mode);
    let octal = |mode: u32| format!("{mode:o}");
    (!is_usual).then(|| FileModeChange {
        path: path.clone(),
        before: before.map(octal),
        after: octal(after.mode),
    })
}

pub fn is_published(out: &Path) -> bool {
    out.join(REPORT).exists()
}

/// Reads the report in `out`, and refuses it unless its chain is whole and is the journal's.
pub fn read(out: &Path) -> Result<FixReport> {
    let file = out.join(REPORT);
    let bytes = fs::read(&file).with_context(|| format!("cannot read {}", file.display()))?;
    let report: FixReport = serde_json::from_slice(&bytes)?;
    chain::validate(&report.baseline_inventory, &report.attempts, &report.result_inventory)
        .map_err(|why| anyhow!(why))?;
    let state = database::read::<FixState>(out)?.context("its journal is gone")?;
    ensure!(
        state.attempts == report.attempts,
        "its attempts are not those of its journal, so one is missing or added"
    );
    ensure!(report.id == report.digest()?, "it was changed after it was made");
    Ok(report)
}

/// The same, and the chain must end at the tree there.
pub fn check(out: &Path) -> Result<FixReport> {
    let report = read(out)?;
    let tree = FilesToScan::of_copy(&out.join(RESULT), &FixBaseline::default())?.inventory()?;
    ensure!(
        tree.digest() == report.result_inventory,
        "its tree is no longer the one that was accepted"
    );
    Ok(report)
}
