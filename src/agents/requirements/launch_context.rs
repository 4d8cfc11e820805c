//! What a person has set and allowed, which decides what goes inside an engine's sandbox.

use std::path::Path;

use crate::agents::user_settings::UserSettings;
use crate::host::sandbox::hosts::UserProxySettings;
use crate::host::secrets::{environment, redaction};
use crate::model::scope::fits;
use crate::model::settings::Settings;

/// What an engine's requirements depend on.
#[derive(Clone, Copy)]
pub struct EngineLaunchContext<'a> {
    pub user: UserSettings<'a>,
    pub model: Option<&'a str>,
    /// The user's checkout. An endpoint is never taken from a tree, which may hold a stranger's change.
    pub project: &'a Path,
    pub settings: &'a Settings,
}

impl EngineLaunchContext<'_> {
    /// Whether a person has asked for this variable to reach an agent's tools as it is.
    pub fn passes(self, name: &str) -> bool {
        self.settings.pass_env.iter().any(|pattern| fits(pattern, name))
    }

    /// Whether a person may have given a program its own way to a service that cannot be brokered.
    pub fn has_allowed_hosts(self) -> bool {
        !self.settings.allow_hosts.is_empty()
    }

    /// Whether `path` leads into the project. A relative path starts at the project.
    pub fn is_in_project(self, path: &Path) -> bool {
        let whole = self.project.join(path);
        whole.canonicalize().unwrap_or(whole).starts_with(self.project)
    }

    pub fn allows_tool(self, name: &str) -> bool {
        self.settings.allow_tools.iter().any(|allowed| allowed == name)
    }

    /// Whether a variable from one of the program's own files goes inside, where only the bridge names a proxy.
    pub fn admits(self, name: &str, value: &str) -> bool {
        let is_secret = environment::is_credential(name.as_ref(), value.as_ref());
        if is_secret {
            redaction::remember(value);
        }
        (!is_secret || self.passes(name)) && !UserProxySettings::VARIABLES.contains(&name.to_lowercase().as_str())
    }
}
