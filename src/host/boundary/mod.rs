//! The boundary around an agent or a check: one policy, and what turns it into a command line.

pub mod bridge;
mod bubblewrap;
pub mod denials;
pub mod hosts;
pub mod machine;
pub mod policy;
pub mod proxy;
mod seatbelt;

use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::sync::OnceLock;

use crate::run::containment::Backend;
use policy::Policy;

const USES_SEATBELT: bool = cfg!(target_os = "macos");

/// Whether a folder can be shown at another path than its own.
pub const CAN_MOUNT: bool = !USES_SEATBELT;

/// What makes boundaries here. The error is the cause that there is none, and its fix.
pub fn backend() -> Result<Backend, String> {
    static FOUND: OnceLock<Result<Backend, String>> = OnceLock::new();
    FOUND.get_or_init(if USES_SEATBELT { seatbelt::backend } else { bubblewrap::backend }).clone()
}

/// The start of a command line. What follows it is the program to run in `dir`.
pub(super) fn argv(policy: &Policy, dir: &Path) -> Vec<OsString> {
    if USES_SEATBELT { seatbelt::argv(policy) } else { bubblewrap::argv(policy, dir) }
}

pub(super) fn is_made_by(program: &OsStr) -> bool {
    program == bubblewrap::BWRAP
}

/// The boundary's own complaint, if that is how a launch's output begins: the program then never ran.
pub fn complaint(output: &str) -> Option<&str> {
    let first = output.lines().next()?;
    let is_ours = ["bwrap: ", "sandbox-exec: ", bridge::BREACH].iter().any(|start| first.starts_with(start));
    (is_ours && !first.starts_with("bwrap: execvp")).then_some(first)
}
