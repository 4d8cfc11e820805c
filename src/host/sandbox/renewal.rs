//! What has to be made anew within a warm sandbox, so that each script finds it as a new sandbox would be.

use std::ffi::OsString;

use serde::{Deserialize, Serialize};

use super::policy::{SandboxPathRule, SandboxPolicy};

/// What the program that stays inside a warm sandbox is called.
pub const RESIDENT_SUBCOMMAND: &str = "__resident";

/// One step of that. A folder comes before all that is in it.
#[derive(Serialize, Deserialize)]
pub enum Renewal {
    /// A new empty folder covers the old one.
    Empty(OsString),
    /// What was mounted here, within an empty folder, is mounted again.
    Keep(OsString),
    /// A link within an empty folder, and its target.
    Link(OsString, OsString),
}

impl Renewal {
    pub fn all_for(policy: &SandboxPolicy) -> Vec<Renewal> {
        let rules = policy.effective();
        let mut renewals = Vec::new();
        for (index, (path, rule)) in rules.iter().enumerate() {
            let outer = rules[..index].iter().rfind(|(above, _)| path.starts_with(above));
            let path = path.clone().into_os_string();
            match (rule, outer) {
                (SandboxPathRule::Empty, _) => renewals.push(Renewal::Empty(path)),
                (SandboxPathRule::Link(target), Some((_, SandboxPathRule::Empty))) => {
                    renewals.push(Renewal::Link(path, target.into()))
                }
                (_, Some((_, SandboxPathRule::Empty))) => renewals.push(Renewal::Keep(path)),
                _ => {}
            }
        }
        renewals
    }

    #[cfg(target_os = "linux")]
    pub fn path(&self) -> &std::path::Path {
        let (Renewal::Empty(path) | Renewal::Keep(path) | Renewal::Link(path, _)) = self;
        path.as_ref()
    }
}
