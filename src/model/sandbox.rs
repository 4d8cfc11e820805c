//! What the rules know of the sandbox: which one a launch had, and what it refused.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::flag::CommandLineFlag;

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
#[schemars(rename = "Denial")]
pub enum SandboxDenial {
    Read(String),
    Write(String),
    Host(String),
    /// A host that a check, and not an agent, wanted.
    CheckHost(String),
    /// A server that a check wanted, as `--service` names it.
    Service(String),
}

impl SandboxDenial {
    /// The flag that allows it.
    pub fn allowance(&self) -> CommandLineFlag {
        match self {
            SandboxDenial::Read(path) => CommandLineFlag::with("allow-read", path),
            SandboxDenial::Write(path) => CommandLineFlag::with("allow-write", path),
            SandboxDenial::Host(host) => CommandLineFlag::with("allow-host", host),
            SandboxDenial::CheckHost(host) => CommandLineFlag::with("allow-check-host", host),
            SandboxDenial::Service(name) => CommandLineFlag::with("service", name),
        }
    }
}

impl fmt::Display for SandboxDenial {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            SandboxDenial::Read(path) => write!(f, "reading {path}"),
            SandboxDenial::Write(path) => write!(f, "writing to {path}"),
            SandboxDenial::Host(host) | SandboxDenial::CheckHost(host) | SandboxDenial::Service(host) => {
                write!(f, "connecting to {host}")
            }
        }
    }
}
