//! Chooses the back end: bubblewrap where it works, and otherwise Landlock.

use std::io;
use std::path::Path;
#[cfg(target_os = "linux")]
use std::sync::OnceLock;

use super::bridge;
use super::bubblewrap::{self, bubblewrap};
use super::command::SandboxCommand;
#[cfg(target_os = "linux")]
use super::landlock;
use super::policy::SandboxPolicy;
use crate::host::secrets::environment::ProcessEnvironment;
use crate::model::sandbox::SandboxBackend;

/// The back end that makes sandboxes here. The error says why there is none, and how to mend that.
pub fn backend() -> Result<SandboxBackend, String> {
    let found = bubblewrap();
    #[cfg(target_os = "linux")]
    if let Err(obstacle) = found {
        static LANDLOCK: OnceLock<Result<SandboxBackend, String>> = OnceLock::new();
        let fallback = LANDLOCK.get_or_init(landlock::probe).clone();
        return fallback.map_err(|why| format!("Landlock cannot be used ({why}), and {obstacle}"));
    }
    found
}

/// Makes the sandbox for a program that is to run in `dir`, with `env`, and as `user` if that is not us.
#[cfg_attr(
    not(target_os = "linux"),
    expect(unused_variables, reason = "only Landlock changes the variables")
)]
pub fn sandbox_command(
    policy: &SandboxPolicy,
    dir: &Path,
    user: Option<u32>,
    env: &mut ProcessEnvironment,
) -> io::Result<SandboxCommand> {
    #[cfg(target_os = "linux")]
    if !bubblewrap::can_mount() {
        return landlock::sandbox_command(policy, dir, user, env);
    }
    Ok(SandboxCommand {
        argv: bubblewrap::argv(policy, dir, user),
        private_folder: None,
    })
}

/// The sandbox's own complaint, if that is how a launch's output begins: the program then never ran.
pub fn complaint(output: &str) -> Option<&str> {
    let first = output.lines().next()?;
    let is_ours = ["bwrap: ", "landlock: ", bridge::BREACH]
        .iter()
        .any(|start| first.starts_with(start));
    (is_ours && !first.starts_with("bwrap: execvp")).then_some(first)
}
