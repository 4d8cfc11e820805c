//! The sandbox around an agent or a check: one policy, and the two back ends that hold a launch to it.

pub mod bridge;
pub mod broker;
mod bubblewrap;
pub mod denials;
pub mod hosts;
#[cfg(target_os = "linux")]
pub mod landlock;
pub mod machine;
pub mod policy;
pub mod proxy;
pub mod registries;

use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use super::fs::files;
use super::secrets::environment::Environment;
use crate::model::sandbox::SandboxBackend;
use policy::SandboxPolicy;

/// bubblewrap, or why it cannot be used and how to mend that.
pub fn bubblewrap() -> Result<SandboxBackend, String> {
    static FOUND: OnceLock<Result<SandboxBackend, String>> = OnceLock::new();
    if cfg!(not(target_os = "linux")) {
        return Err(
            "There is no sandbox on macOS, where autocode is compiled and has never been tested. Commands run \
                    there only with --allow-uncontained-tools, a process that leaves its group is not ended, and \
                    `investigate` and `farm worker` do not run at all.\nUse a Linux machine or virtual machine."
                .to_owned(),
        );
    }
    FOUND.get_or_init(bubblewrap::backend).clone()
}

/// What makes sandboxes here. The error is the cause that there is none, and its fix.
pub fn backend() -> Result<SandboxBackend, String> {
    let found = bubblewrap();
    #[cfg(target_os = "linux")]
    let found = found.or_else(|obstacle| {
        static FOUND: OnceLock<Result<SandboxBackend, String>> = OnceLock::new();
        let second = FOUND.get_or_init(landlock::backend).clone();
        second.map_err(|why| format!("Landlock cannot be used ({why}), and {obstacle}"))
    });
    found
}

/// Whether a folder can be shown at another path than its own. Landlock cannot do that.
pub fn can_mount() -> bool {
    bubblewrap().is_ok()
}

/// One launch's sandbox.
#[derive(Default)]
pub(super) struct SandboxCommand {
    /// The start of its command line.
    pub argv: Vec<OsString>,
    /// What stands for its empty folders where there are no mounts. It is removed when this is dropped.
    pub private_folder: Option<PathBuf>,
}

impl Drop for SandboxCommand {
    fn drop(&mut self) {
        self.private_folder.iter().for_each(|folder| drop(files::remove(folder)));
    }
}

/// Makes the sandbox for a program that is to run in `dir`, with `env`.
#[cfg_attr(not(target_os = "linux"), expect(unused_variables, reason = "only Landlock changes the variables"))]
pub(super) fn enclose(policy: &SandboxPolicy, dir: &Path, env: &mut Environment) -> io::Result<SandboxCommand> {
    #[cfg(target_os = "linux")]
    if !can_mount() {
        return landlock::enclose(policy, dir, env);
    }
    Ok(SandboxCommand { argv: bubblewrap::argv(policy, dir), private_folder: None })
}

/// Whether `program` ends all that it started when it ends, as a PID namespace does.
pub(super) fn leaves_no_process(program: &OsStr) -> bool {
    program == bubblewrap::BWRAP
}

/// The sandbox's own complaint, if that is how a launch's output begins: the program then never ran.
pub fn complaint(output: &str) -> Option<&str> {
    let first = output.lines().next()?;
    let is_ours = ["bwrap: ", "landlock: ", bridge::BREACH].iter().any(|start| first.starts_with(start));
    (is_ours && !first.starts_with("bwrap: execvp")).then_some(first)
}
