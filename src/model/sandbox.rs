//! What the rules know of the sandbox: which one a launch had, and what it refused.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::flag::Flag;

/// The sandbox program that contained a launch, and its version.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Backend")]
pub struct SandboxBackend {
    pub backend: String,
    pub backend_version: String,
}

/// Something that the sandbox kept from a launch.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Denial {
    Read(String),
    Write(String),
    Host(String),
    /// A host that a check, and not an agent, wanted.
    CheckHost(String),
}

impl Denial {
    /// The flag that allows it.
    pub fn allowance(&self) -> Flag {
        match self {
            Denial::Read(path) => Flag::with("allow-read", path),
            Denial::Write(path) => Flag::with("allow-write", path),
            Denial::Host(host) => Flag::with("allow-host", host),
            Denial::CheckHost(host) => Flag::with("allow-check-host", host),
        }
    }
}

impl fmt::Display for Denial {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Denial::Read(path) => write!(f, "reading {path}"),
            Denial::Write(path) => write!(f, "writing to {path}"),
            Denial::Host(host) | Denial::CheckHost(host) => write!(f, "connecting to {host}"),
        }
    }
}
