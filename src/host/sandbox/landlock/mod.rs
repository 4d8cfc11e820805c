//! The back end for where bubblewrap cannot run. It needs no install, no privilege and no namespace.
//!
//! Landlock decides which files can be opened. It mounts nothing, so `view` turns a policy into real paths and a
//! private home. It knows no addresses and does not guard a file's mode, so seccomp hands those calls to `supervisor`.

mod backend;
mod connections;
mod grants;
mod restrict;
mod seccomp;
mod supervisor;
mod view;

pub(super) use backend::{probe, sandbox_command};
pub use restrict::{SUBCOMMAND, main};
