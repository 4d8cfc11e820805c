//! The machine: processes, the sandbox, files, the network and secrets.

pub mod faults;
pub mod fs;
pub mod image;
pub mod net;
pub mod process;
pub mod sandbox;
pub mod secrets;
pub mod ticker;
pub mod wall_clock;

/// The machine's host name.
pub fn name() -> Option<String> {
    nix::unistd::gethostname()
        .ok()
        .map(|name| name.to_string_lossy().into_owned())
}
