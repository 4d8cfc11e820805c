//! The id and the logs of a command that belongs to no run.

use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::Timestamp;

use crate::git::workspace;
use crate::host::fs::files;
use crate::journal::folders;
use crate::model::ids::RunId;

const KEPT: Duration = Duration::from_secs(24 * 60 * 60);

/// Returns a new id, and the folder for its logs. What earlier commands of this kind left goes once it is a day old.
pub fn begin(home: &str, kind: &str) -> (RunId, PathBuf) {
    let folder = Path::new(home).join(kind);
    for logs in files::older_than(&folder, KEPT) {
        files::remove(&workspace::place(home, &folders::id_of(&logs))).ok();
        files::remove(&logs).ok();
    }
    let id = format!(
        "{kind}-{}-{}",
        Timestamp::now().strftime("%Y%m%d-%H%M%S-%3f"),
        std::process::id()
    );
    (RunId(id.clone()), folder.join(id))
}
