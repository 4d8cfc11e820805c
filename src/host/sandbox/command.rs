//! The command that puts a launch into its sandbox, whichever back end made it.

use std::ffi::{OsStr, OsString};
use std::path::PathBuf;

use crate::host::fs::files;

pub const BWRAP: &str = "bwrap";

/// One launch's sandbox.
#[derive(Default)]
pub struct SandboxCommand {
    /// The command line that makes the sandbox. The program to run follows it.
    pub argv: Vec<OsString>,
    /// What stands for its empty folders where there are no mounts. It is removed when this is dropped.
    pub private_folder: Option<PathBuf>,
}

impl Drop for SandboxCommand {
    fn drop(&mut self) {
        if let Some(folder) = &self.private_folder {
            files::remove(folder).ok();
        }
    }
}

/// Whether `program` ends all that it started when it ends, as a PID namespace does.
pub fn leaves_no_process(program: &OsStr) -> bool {
    program == BWRAP
}
