//! The locks that keep two commands from changing the checkout at once.

use anyhow::{Context, Result};

use crate::git::repository::Repository;
use crate::host::fs::lock::FileLock;

/// Merges into one checkout take turns.
pub fn wait_for_other_merges(repository: &Repository) -> Result<FileLock> {
    let records = repository.runs();
    records.prepare_if_needed()?;
    FileLock::wait(&records.folder.join("merge.lock"))
}

/// An in-place run would take another's edits, or a merge, for its own Builder's work.
pub fn lock_checkout(repository: &Repository) -> Result<FileLock> {
    FileLock::try_take(&repository.runs().folder.join("checkout.lock"))?.context(
        "Another in-place run or a merge is working in this checkout.\nWait for it, and give the command again.",
    )
}
