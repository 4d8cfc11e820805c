//! The sandbox around an agent or a check: one policy, and the two back ends that hold a launch to it.

mod backends;
pub mod bridge;
pub mod broker;
mod bubblewrap;
pub(super) mod command;
pub mod denials;
pub mod hosts;
#[cfg(target_os = "linux")]
pub mod landlock;
pub mod machine;
pub mod policy;
pub mod proxy;
mod proxy_request;
pub mod registries;
pub mod renewal;
#[cfg(target_os = "linux")]
pub mod resident;
pub mod service_starter;
mod splice;

pub(super) use backends::sandbox_command;
pub use backends::{backend, complaint};
pub use bubblewrap::{bubblewrap, can_mount};
