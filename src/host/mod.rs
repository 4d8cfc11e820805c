//! The machine: processes, the sandbox, the environment and files.

pub mod archive;
pub mod boundary;
pub mod cores;
mod descendants;
pub mod environment;
pub mod errand;
pub mod faults;
pub mod files;
pub mod github;
pub mod image;
pub mod itself;
pub mod leash;
pub mod lock;
pub mod memory;
pub mod peer;
pub mod process;
pub mod quota;
pub mod reaper;
pub mod records;
pub mod redaction;
pub mod sign_in;
pub mod signals;
pub mod suspension;
pub mod ticker;
pub mod tool;
pub mod tripwire;
pub mod web;

pub fn name() -> Option<String> {
    nix::unistd::gethostname().ok().map(|name| name.to_string_lossy().into_owned())
}
