//! Lets the launches that share a port of this machine use it one at a time, whichever command started them.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;

use crate::host::fs::lock::FileLock;
use crate::host::process::cancel::CancelToken;

/// A wait on the lock itself could not be cancelled.
const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// Waits for each port's lock in `folder`. All launches take them in one order, so none can block another for ever.
pub fn wait_for(ports: &BTreeSet<u16>, folder: &Path, cancel_token: &CancelToken) -> Result<Vec<FileLock>> {
    let mut locks = Vec::new();
    for port in ports {
        loop {
            cancel_token.ensure_not_cancelled()?;
            if let Some(lock) = FileLock::try_take(&folder.join(format!("port-{port}.lock")))? {
                locks.push(lock);
                break;
            }
            cancel_token.sleep(POLL_INTERVAL);
        }
    }
    Ok(locks)
}
