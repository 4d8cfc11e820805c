//! Finds the folder of a fix loop, and opens its journal: a new one, or the one that the command continues.

use std::fs;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;

use crate::cli::job::folder::has_a_supervisor;
use crate::git::repository::Repository;
use crate::host::fs::files;
use crate::jobs::fix::rules::machine::{FixStart, FixState};
use crate::jobs::fix::work::branch;
use crate::jobs::fix::work::context::FixContext;
use crate::jobs::fix::work::inventory::FilesToScan;
use crate::jobs::fix::work::output_tree::FixOutputTree;
use crate::journal::database::{self, Journal, WriterLock};
use crate::model::ids::RunId;

/// The folder of a loop that makes a branch, whose origin goes into `start`. That is the newest such loop, if it began as
/// `start` does and from the checkout as it is now. Otherwise it is a new one.
pub fn for_a_branch(repository: &Repository, start: &mut FixStart) -> Result<PathBuf> {
    let home = repository.home()?;
    let loops = branch::loops_folder(&home);
    if let Some(newest) = files::paths_in(&loops).max()
        && let Ok(Some(state)) = database::read::<FixState>(&newest)
        && let Some(origin) = &state.start.origin
    {
        start.origin = Some(origin.clone());
        let output_tree = FixOutputTree { out: newest };
        let is_the_same = state.start == *start
            && !state.is_cancelled()
            && output_tree.has_a_copy()
            && origin.head == repository.head()?.0
            && origin.checked_out == repository.checked_out()?
            && FilesToScan::of_checkout(repository)?.inventory()?.digest() == state.first_inventory();
        // One that has only just begun has no inventory to compare yet.
        if is_the_same || state.start == *start && state.baseline.is_none() && has_a_supervisor(&output_tree.out) {
            return Ok(output_tree.out);
        }
    }
    let id = RunId::made_at(Timestamp::now());
    start.origin = Some(branch::capture_origin(repository, &home, id.clone())?);
    Ok(loops.join(id.0))
}

/// Makes the folder, which is its owner's alone since the copy holds whatever secrets the checkout does.
pub fn claim(out: &Path, project: &Path) -> Result<(PathBuf, WriterLock)> {
    let mut real = PathBuf::new();
    for part in std::path::absolute(out)?.components() {
        if part == Component::ParentDir {
            real.pop();
        } else {
            real.push(part);
        }
        real = real.canonicalize().unwrap_or(real);
    }
    ensure!(
        !real.starts_with(project) && real.iter().all(|part| part != ".git"),
        "--out {} is inside the repository. Name a folder outside it.",
        out.display()
    );
    ensure!(real.to_str().is_some(), "--out {} is not UTF-8.", out.display());
    fs::DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(&real)
        .with_context(|| format!("cannot create {}", out.display()))?;
    // These are all that a loop has made before its journal is whole.
    let is_ours = |name: &str| name == database::LOCK || name.starts_with("journal.sqlite.new");
    let is_empty = fs::read_dir(&real)?
        .flatten()
        .all(|entry| is_ours(&entry.file_name().to_string_lossy()));
    ensure!(
        is_empty || database::file(&real).exists(),
        "--out {} is not empty. Name a new folder.",
        out.display()
    );
    let lock =
        WriterLock::try_take(&real)?.with_context(|| format!("Another autocode is at work in {}.", out.display()))?;
    Ok((real, lock))
}

pub fn open(lock: WriterLock, start: FixStart, context: &FixContext) -> Result<Journal<FixState>> {
    if !database::file(context.out()).exists() {
        return Journal::create(lock, start, None);
    }
    let journal = Journal::<FixState>::open(lock, None)?;
    let state = journal.state();
    let why = if state.start != start {
        "of another project, profile, scanner or proposal"
    } else if state.baseline.is_some() && !context.is_current(state)? {
        "that began before the checkout was last changed"
    } else {
        context.ensure_result_is_whole(state)?;
        return Ok(journal);
    };
    bail!(
        "--out {} is not empty: it holds a loop {why}. Name a new folder.",
        context.out().display()
    )
}
