//! The description of all that one launch of an engine is given inside its sandbox.

use std::path::PathBuf;
use std::sync::Arc;

use super::launch_context::EngineLaunchContext;
use crate::agents::adapters::gemini_meter::GeminiUsageMeter;
use crate::host::net::http_client::HttpClientSettings;
use crate::host::sandbox::broker::BrokerRoute;
use crate::host::sandbox::hosts::UserProxySettings;
use crate::host::secrets::{environment, redaction};

/// What one launch of an agent program needs inside its sandbox.
#[derive(Default)]
pub struct EngineRequirements {
    /// The programs that the launch runs. Each is shown with the installation that it belongs to.
    pub programs: Vec<PathBuf>,
    /// The endpoints that it reaches through the broker.
    pub routes: Vec<BrokerRoute>,
    pub connection_settings: HttpClientSettings,
    /// Counts the tokens of a program that does not tell its tokens after each reply.
    pub meter: Option<Arc<GeminiUsageMeter>>,
    /// The endpoints that it reaches by itself, since they get no credential. Each is a host or a URL.
    pub hosts: Vec<String>,
    /// Hosts that it tries by itself and does without. Their refusal counts only if its report names them.
    pub optional_hosts: &'static [&'static str],
    /// What is set inside the sandbox, such as a base URL and a stand-in for a key.
    pub variables: Vec<(String, String)>,
    /// The variables that stay outside, though their names do not show them to be credentials.
    pub unset: Vec<String>,
    /// The variables with its keys or their stand-ins. Its tools do not inherit them, so that no test calls a model.
    pub withheld: Vec<String>,
    pub folders: Vec<PrivateEngineFolder>,
    /// Other files of the user's that it reads.
    pub readable: Vec<PathBuf>,
    /// Files that hold a secret and that it cannot start without, each with what it finds there instead.
    pub replaced: Vec<(PathBuf, String)>,
    /// Like `replaced`, for a file of the project, which only some trees have.
    pub replaced_in_tree: Option<(&'static str, String)>,
    /// The files of the checkout that have a say in where a credential is sent.
    pub project_files: Vec<PathBuf>,
    /// A folder of the project's configuration, and a file that it would make there and cannot start without.
    pub marker: Option<(&'static str, &'static str)>,
    /// Whether it has a credential that it could use inside a sandbox. No service is asked whether that still works.
    pub is_signed_in: bool,
    /// Why the user's set-up cannot work inside a sandbox. The last line is the fix.
    pub obstacle: Option<String>,
}

/// A folder of the user's, for which the launch gets a private one that holds only what is named here.
#[derive(Default)]
pub struct PrivateEngineFolder {
    pub path: PathBuf,
    /// The entries that are copied. The launch may change them, to no effect.
    pub copied: Vec<String>,
    /// The entries that are too large to copy, and are shown read-only.
    pub read_only: Vec<String>,
    /// Files that stand for the user's, with only what the launch should know.
    pub written: Vec<(&'static str, String)>,
    /// The entry in which the program keeps its sessions. It leads to the attempt's own.
    pub sessions: Option<&'static str>,
}

impl EngineRequirements {
    /// What it is given inside the sandbox under this name, if that is not the user's own value.
    pub fn variable(&self, name: &str) -> Option<&str> {
        self.variables
            .iter()
            .rfind(|(set, _)| set == name)
            .map(|(_, value)| value.as_str())
    }

    pub(super) fn set(&mut self, name: &str, value: impl Into<String>) {
        self.variables.push((name.to_owned(), value.into()));
    }

    /// Sets a variable to the stand-in for a key, and keeps it from the program's tools.
    pub(super) fn set_key(&mut self, name: &str, stand_in: &str) {
        self.set(name, stand_in);
        self.withheld.push(name.to_owned());
    }

    /// A route for a key that the program reads from the variable `name`. A key that is passed on stands for itself.
    pub(super) fn route_for_key(
        &mut self,
        launch_context: EngineLaunchContext,
        endpoint: &str,
        name: &str,
        key: String,
    ) -> anyhow::Result<BrokerRoute> {
        redaction::remember(&key);
        let mut route = BrokerRoute::new(endpoint, Arc::new(key.clone()))?;
        if launch_context.passes(name) && !key.is_empty() {
            route.stand_in = key;
        }
        self.set_key(name, &route.stand_in);
        Ok(route)
    }

    /// Keeps the error, if it is the first, as the reason why the engine cannot work inside a sandbox.
    pub(super) fn note_obstacle(&mut self, outcome: anyhow::Result<()>) {
        if let Err(error) = outcome {
            self.obstacle.get_or_insert(format!("{error:#}"));
        }
    }

    /// Whether a variable from one of the program's own files goes inside as it is.
    pub(super) fn keeps(&self, launch_context: EngineLaunchContext, name: &str, value: &str) -> bool {
        launch_context.admits(name, value)
            && self.variable(name).is_none()
            && !self.unset.iter().any(|unset| unset == name)
    }

    /// A file of `NAME=value` lines, with only those that go inside.
    pub(super) fn kept_lines(&self, launch_context: EngineLaunchContext, file: &str) -> String {
        let mut kept = String::new();
        for (name, value, lines) in environment::entries(file) {
            if self.keeps(launch_context, name, value) {
                kept += lines;
                kept += "\n";
            }
        }
        kept
    }
}

/// `authorities` are the variables that name the program's own certificates to trust.
pub(super) fn connection_settings(
    variable: &dyn Fn(&str) -> Option<String>,
    authorities: &[&str],
) -> HttpClientSettings {
    let authorities = authorities
        .iter()
        .filter_map(|name| variable(name))
        .map(PathBuf::from)
        .collect();
    HttpClientSettings {
        proxies: UserProxySettings::named_by(variable),
        authorities,
        identity: None,
    }
}
