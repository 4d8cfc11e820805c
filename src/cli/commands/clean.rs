//! `autocode clean`

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;
use clap::Args;
use serde_json::json;

use crate::agents::transcript_file;
use crate::checks::kept_results;
use crate::checks::local::{kept_setups, warm_build};
use crate::cli::global_options::GlobalOptions;
use crate::cli::output::terminal;
use crate::git::repository::Repository;
use crate::git::workspace::Workspace;
use crate::git::{history_cache, public_branch, scratch_copies};
use crate::host::fs::files;
use crate::jobs::fix::rules::machine::FixStopReason;
use crate::jobs::fix::work::output_tree::FixOutputTree;
use crate::jobs::fix::work::result::FixReport;
use crate::jobs::fix::work::{branch, result, scratch_dir};
use crate::jobs::run::rules::state::RunState;
use crate::jobs::run::store::run_list;
use crate::jobs::run::work::edits;
use crate::journal::database::{self, WriterLock};
use crate::journal::folders;

// The arguments of `autocode clean`.
#[derive(Args)]
pub struct CleanArguments {
    /// Also remove finished runs' prompts and raw agent output
    #[arg(long)]
    logs: bool,
}

pub fn main(global: &GlobalOptions, arguments: &CleanArguments) -> Result<ExitCode> {
    let repository = global.project()?;
    let home = repository.home()?;
    scratch_copies::drain(Path::new(&home))?;
    kept_setups::clear(Path::new(&home))?;
    kept_results::clear(Path::new(&home))?;
    warm_build::clear(Path::new(&home))?;
    history_cache::clear(Path::new(&home))?;
    scratch_dir::clean(&repository)?;
    for out in files::paths_in(&branch::loops_folder(&home)) {
        clean_a_fix(out)?;
    }
    let mut cleaned = Vec::new();
    let mut kept = Vec::new();
    for (run_dir, _) in run_list::all(&repository.runs()) {
        let id = folders::id_of(&run_dir);
        match clean(&repository, &run_dir, arguments.logs) {
            Ok(None) => cleaned.push(id),
            Ok(Some(why)) => kept.push((id, why)),
            Err(error) => kept.push((id, format!("{error:#}"))),
        }
    }
    if global.json {
        let kept: Vec<_> = kept
            .iter()
            .map(|(id, why)| json!({"run_id": id, "reason": why}))
            .collect();
        terminal::json(&json!({"cleaned": cleaned, "kept": kept}))?;
    } else {
        let count = cleaned.len();
        terminal::print(&format!(
            "Removed the idle scratch copies and set-ups, the cached history, and the trees of {count} finished run(s)."
        ));
        for (id, why) in &kept {
            terminal::print(&format!("Kept {id}: {}", terminal::plain(why)));
        }
    }
    Ok(ExitCode::SUCCESS)
}

/// Removes a loop's copy of the project once the loop has ended, and its branch holds the result.
fn clean_a_fix(out: PathBuf) -> Result<()> {
    let Some(_lock) = WriterLock::try_take(&out)? else {
        return Ok(());
    };
    let has_ended = |report: FixReport| {
        report.branch_error.is_none()
            && (report.stop_reason.is_a_verdict() || report.stop_reason == FixStopReason::Cancelled)
    };
    if result::read(&out).is_ok_and(has_ended) {
        FixOutputTree { out }.remove_copy()?;
    }
    Ok(())
}

/// Removes a finished run's tree. Returns the reason if the tree has to stay.
fn clean(repository: &Repository, run_dir: &Path, logs: bool) -> Result<Option<String>> {
    let lock = WriterLock::try_take(run_dir)?;
    let Some(state) = database::read::<RunState>(run_dir)?.filter(|state| lock.is_some() && state.is_finished()) else {
        return Ok(Some("it is not finished".to_owned()));
    };
    if logs {
        remove_logs(run_dir, &state)?;
    }
    public_branch::update(repository, &state.start.workspace())?;
    let workspace = Workspace::of(repository, &state.start.workspace());
    if !state.start.workflow.builds() {
        workspace.remove()?;
        return Ok(None);
    }
    // An in-place run has no tree of its own, only the index that shows whether its result is current.
    if state.start.in_place || !workspace.tree.dir.exists() {
        workspace.remove_scratch_files()?;
        return Ok(None);
    }
    // Whatever was edited there since goes on the branch first.
    edits::keep(repository, &state)?;
    public_branch::update(repository, &state.start.workspace())?;
    if let [first, ..] = &workspace.left_out()?[..] {
        let place = workspace.tree.dir.display();
        return Ok(Some(format!(
            "ignored files such as {first} are in no commit. Remove them from {place}"
        )));
    }
    workspace.remove()?;
    Ok(None)
}

fn remove_logs(run_dir: &Path, state: &RunState) -> Result<()> {
    for attempt in &state.attempts {
        let folder = run_dir.join(folders::attempt_folder(&attempt.launch.id));
        for name in [
            folders::PROMPT,
            folders::STDIN,
            folders::STDOUT,
            folders::STDERR,
            transcript_file::FILE,
        ] {
            files::remove(&folder.join(name))?;
        }
    }
    Ok(())
}
