//! The settings that a run saves when it starts. Only a resume changes them.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::ids::Role;
use super::limits::LimitKind;
use super::prices::ModelPriceList;
use super::service::Service;

/// Everything that a person can configure about a job.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Settings {
    pub routes: BTreeMap<Role, Route>,
    /// The roles whose route the runner chose, so that they differ from the Builder.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub second_opinion_roles: Vec<Role>,
    /// Where a role's work goes while its own engine is at a limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fallback: Option<Route>,
    /// The routes that the runner has found to differ from the fallback, for judging the work that was built there.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub second_opinions_on_the_fallback: Vec<Route>,
    /// Only the limits that a person set.
    pub limits: BTreeMap<LimitKind, f64>,
    /// What an attempt with no price counts as against the cap on cost.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unpriced_usd: Option<f64>,
    /// The one folder that the change and its tests are held to, from the top of the repository.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub package: Option<String>,
    /// `None` leaves it to detection; an empty command says that the project has no suite.
    pub test_command: Option<String>,
    pub setup_command: Option<String>,
    /// Commands that every candidate must pass, such as a linter.
    pub checks: Vec<String>,
    /// The servers of which each check and each agent gets its own.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub services: Vec<Service>,
    /// The server that checks are sent to, without credentials. `None` runs them here.
    pub farm: Option<String>,
    pub max_check_processes: Option<usize>,
    /// For each launch. `None` goes by the machine, and zero is no limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_memory_mib: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_disk_mib: Option<u64>,
    /// Variables that checks may see although they look like credentials.
    pub pass_env: Vec<String>,
    /// Absolute paths, and hosts, that widen the sandbox.
    pub allow_read: Vec<String>,
    pub allow_write: Vec<String>,
    pub allow_hosts: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub allow_check_hosts: Vec<String>,
    /// The MCP servers of the user's, and the tools of an engine's service, that agents may use.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub allow_tools: Vec<String>,
    pub conventions: Vec<String>,
    pub approve_by_policy: bool,
    /// Zero leaves every bug fix to a person.
    pub small_fix_files: Option<usize>,
    pub requires_proof: bool,
    /// A person has said that a quick run's change keeps the behaviour, so no test can prove it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub preserves: bool,
    pub skips_mutation: bool,
    /// The folder of a person's own acceptance tests, which no launch sees.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub held_out: Option<String>,
    /// The Resolver may extend a person's limits as it does the defaults.
    pub delegates_limits: bool,
    pub models: ModelPriceList,
    /// `None` takes each model's own efforts.
    pub effort_ladder: Option<Vec<String>>,
    pub builder_strong_model: Option<String>,
    pub max_parallel_builders: Option<usize>,
    /// Zero is no limit.
    pub max_findings_per_task: usize,
    /// The Git addresses of those who may approve. If there are none, anyone may.
    pub require_approver: Vec<String>,
    /// This command is given the status when the run needs a person or ends.
    pub notify_command: Option<String>,
}

/// The engine, model and effort that do a role's work.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Route {
    /// `None` takes the first that is installed.
    pub engine: Option<Engine>,
    pub model: Option<String>,
    pub effort: Option<String>,
}

/// An agent program that can play a role.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Engine {
    Codex,
    Claude,
    Opencode,
    Gemini,
    /// The command of an agent that speaks the Agent Client Protocol.
    Acp(String),
    Command(String),
}

/// The program behind an engine, and where it sends its requests.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct EngineFingerprint {
    pub version: String,
    /// A digest of the user's settings for it, credentials left out.
    pub configuration: String,
}

impl EngineFingerprint {
    pub const UNKNOWN: &str = "unknown";

    /// A program that would not say its version has not shown that it changed.
    pub fn differs_from(&self, other: &EngineFingerprint) -> bool {
        let are_known = self.version != EngineFingerprint::UNKNOWN && other.version != EngineFingerprint::UNKNOWN;
        self.configuration != other.configuration || (are_known && self.version != other.version)
    }
}

impl Engine {
    /// The engines that are programs of their own, in order of preference when several are installed.
    pub const PROGRAMS: [Engine; 4] = [Engine::Codex, Engine::Claude, Engine::Opencode, Engine::Gemini];

    pub fn name(&self) -> &'static str {
        match self {
            Engine::Codex => "codex",
            Engine::Claude => "claude",
            Engine::Opencode => "opencode",
            Engine::Gemini => "gemini",
            Engine::Acp(_) => "acp",
            Engine::Command(_) => "command",
        }
    }

    /// The setting that holds it and its text, for an engine that is a person's own command.
    pub fn command(&self) -> Option<(&'static str, &str)> {
        match self {
            Engine::Acp(command) => Some(("acp-command", command)),
            Engine::Command(command) => Some(("engine-command", command)),
            _ => None,
        }
    }

    pub fn sign_in_command(&self) -> Option<&'static str> {
        match self {
            Engine::Codex => Some("codex login"),
            Engine::Claude => Some("claude auth login"),
            Engine::Opencode => Some("opencode auth login"),
            Engine::Gemini => Some("gemini"),
            Engine::Acp(_) | Engine::Command(_) => None,
        }
    }
}

impl Route {
    /// Lays `over` on this route. Model names and efforts belong to a vendor, so a change of engine drops them.
    pub fn overlay(&mut self, over: &Route) {
        if matches!((&self.engine, &over.engine), (Some(old), Some(new)) if old.name() != new.name()) {
            *self = Route::default();
        }
        self.engine = over.engine.clone().or(self.engine.take());
        self.model = over.model.clone().or(self.model.take());
        self.effort = over.effort.clone().or(self.effort.take());
    }
}

impl fmt::Display for Route {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let parts = [
            self.engine.as_ref().map(Engine::name),
            self.model.as_deref(),
            self.effort.as_deref(),
        ];
        f.write_str(&parts.into_iter().flatten().collect::<Vec<_>>().join(" "))
    }
}

impl Settings {
    pub fn route(&self, role: Role) -> Route {
        self.routes.get(&role.routed_as()).cloned().unwrap_or_default()
    }

    /// The Fixer has no settings of its own. It edits code, so it takes the Builder's engine and model.
    pub fn fixer_route(&self) -> Route {
        self.route(Role::Builder)
    }

    /// The Investigator has no settings of its own. It reasons and edits nothing, so it takes the Planner's.
    pub fn investigator_route(&self) -> Route {
        self.route(Role::Planner)
    }

    pub fn set_investigator_route(&mut self, route: Route) {
        self.routes.insert(Role::Planner, route);
    }

    /// What widens the sandbox, as the flags that would say so.
    pub fn allowances(&self) -> Vec<String> {
        let flags = [
            ("allow-read", &self.allow_read),
            ("allow-write", &self.allow_write),
            ("allow-host", &self.allow_hosts),
            ("allow-check-host", &self.allow_check_hosts),
            ("allow-tool", &self.allow_tools),
            ("pass-env", &self.pass_env),
        ];
        flags
            .iter()
            .flat_map(|(flag, values)| values.iter().map(move |value| format!("--{flag} {value}")))
            .collect()
    }

    pub fn parallel_builders(&self) -> usize {
        self.max_parallel_builders.unwrap_or(2)
    }

    pub fn small_fix_files(&self) -> usize {
        self.small_fix_files.unwrap_or(2)
    }

    pub fn approves_small_fixes(&self) -> bool {
        self.small_fix_files() > 0 && self.require_approver.is_empty()
    }

    pub fn check_processes(&self) -> Option<usize> {
        let limit = self.max_check_processes.unwrap_or(1024);
        (limit > 0).then_some(limit)
    }

    /// The limit that a person set, or else the default. Zero is no limit.
    pub fn limit(&self, kind: LimitKind) -> Option<f64> {
        let limit = self.limits.get(&kind).copied().unwrap_or(kind.spec().default);
        (limit > 0.).then_some(limit)
    }

    pub fn duration(&self, kind: LimitKind) -> Option<Duration> {
        self.limit(kind)
            .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok())
    }
}
