//! Merges the branch of a fix loop.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::ExitCode;

use anyhow::{Result, anyhow};
use serde_json::json;

use super::tested::MergeRequest;
use crate::cli::checkout_locks;
use crate::cli::commands::fix;
use crate::cli::global_options::GlobalOptions;
use crate::cli::job::fix_result::FixBranchResult;
use crate::cli::output::progress::ProgressDisplay;
use crate::cli::output::terminal;
use crate::git::merge::PreparedMerge;
use crate::git::workspace::Workspace;
use crate::host::process::cancel::CancelToken;
use crate::host::process::signals;
use crate::jobs::fix::work::merge_check;

pub fn merge(global: &GlobalOptions, fix: &FixBranchResult, asked: Option<&str>) -> Result<ExitCode> {
    let repository = &fix.repository;
    let _turn = checkout_locks::wait_for_other_merges(repository)?;
    let _checkout = checkout_locks::lock_checkout(repository)?;
    let (cancel_token, _listening) = signals::cancel_token()?;
    let request = MergeRequest {
        repository,
        workspace: &fix.workspace,
        result: &fix.revision,
        checked: &fix.revision,
        asked,
        noun: "fix",
        other_way: "make the fixes anew: autocode fix",
    };
    let (merge, was_tested) = request.land(&cancel_token, |merge| breakages(global, fix, merge, &cancel_token))?;
    restrict_modes(fix)?;
    Workspace::of(repository, &fix.workspace).remove()?;
    let report = json!({
        "id": fix.workspace.id,
        "merged_into": merge.target,
        "commit": merge.commits.then_some(&merge.after.commit),
        "was_tested_again": was_tested,
    });
    global.tell(&report, || terminal::plain(&request.describe(&merge, was_tested, "")))?;
    Ok(ExitCode::SUCCESS)
}

fn breakages(
    global: &GlobalOptions,
    fix: &FixBranchResult,
    merge: &PreparedMerge,
    cancel_token: &CancelToken,
) -> Result<Vec<String>> {
    let progress = ProgressDisplay::new();
    let untestable = |why: String| anyhow!("Nothing was merged, since the merged tree cannot be tested. {why}");
    let config = fix::saved_config(global, fix.repository.clone(), &fix.folder, &fix.state.start, &progress)
        .map_err(|error| untestable(format!("{error:#}")))?;
    let outcome = merge_check::breakage(&config, &fix.folder, [&merge.before, &merge.after], cancel_token);
    progress.finish();
    Ok(Vec::from_iter(
        outcome.map_err(|error| untestable(error.into_stop().detail))?,
    ))
}

/// A commit cannot carry the permissions that a fix has taken away.
fn restrict_modes(fix: &FixBranchResult) -> Result<()> {
    for change in fix.state.changes.values() {
        let taken = change
            .before
            .as_ref()
            .map_or(0, |before| before.mode & !change.after.mode);
        let file = fix.repository.root.join(&change.path);
        if taken != 0
            && let Ok(found) = file.symlink_metadata()
            && found.is_file()
        {
            fs::set_permissions(&file, PermissionsExt::from_mode(found.permissions().mode() & !taken))?;
        }
    }
    Ok(())
}
