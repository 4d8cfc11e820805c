//! A run's options, and how they are laid over the settings of a lower layer.

use std::mem::take;
use std::path::Path;

use anyhow::{Result, anyhow, bail, ensure};
use clap::Args;
use schemars::JsonSchema;
use serde::Deserialize;

use super::engines::EngineProgram;
use super::held_out;
use super::role_flags::RoleFlags;
use super::sandbox_flags::{AgentAndCheckSandboxHelp, SandboxFlags, check_allowances, locate_all};
use super::second_opinion;
use crate::checks::remote::address;
use crate::host::sandbox::hosts::HostPattern;
use crate::model::ids::{Role, list};
use crate::model::limits::LimitKind;
use crate::model::service::Service;
use crate::model::settings::{Engine, Route, Settings};

const MAX_BUILDERS: usize = 64;

// One layer of settings: the flags of a command, or the keys of the settings file.
#[derive(Args, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "kebab-case")]
#[command(next_help_heading = "Settings (also keys of .autocode/config.toml)")]
#[schemars(rename = "Options")]
pub struct RunOptions {
    /// Approve the plan by policy, without asking
    #[arg(long, short)]
    pub yes: bool,
    /// Approve a bug fix by policy if it may change only this many files of its cause, or 0 for never [default: 2]
    #[arg(long, value_name = "N")]
    small_fix_files: Option<usize>,
    /// The agent program for every role [default: the first that is installed]
    #[arg(long, value_name = "NAME", conflicts_with = "engine_command")]
    pub engine: Option<EngineProgram>,
    /// Any program that speaks the engine protocol, for every role
    #[arg(long, value_name = "CMD")]
    pub engine_command: Option<String>,
    /// Any agent that speaks the Agent Client Protocol, for every role
    #[arg(long, value_name = "CMD", conflicts_with_all = ["engine", "engine_command"])]
    pub acp_command: Option<String>,
    /// Where a role's work goes while its own engine is rate-limited, out of quota or down
    #[arg(long, value_name = "NAME", conflicts_with = "fallback_engine_command")]
    fallback_engine: Option<EngineProgram>,
    /// The same for a program that speaks the engine protocol, or '' for no fallback
    #[arg(long, value_name = "CMD")]
    fallback_engine_command: Option<String>,
    /// The fallback engine's model [default: its own]
    #[arg(long, value_name = "NAME")]
    fallback_model: Option<String>,
    /// The model for every role. For one role: --ROLE-model, --ROLE-engine and --ROLE-effort, where ROLE is planner,
    /// plan-reviewer, builder, tester, completion-reviewer or resolver
    #[arg(long, value_name = "NAME")]
    pub model: Option<String>,
    /// The reasoning effort for every role, by the engine's own name for it
    #[arg(long, value_name = "LEVEL")]
    pub effort: Option<String>,
    #[command(flatten)]
    #[serde(flatten)]
    roles: RoleFlags,
    /// The efforts that a struggling role climbs, weakest first, or '' for no climbing [default: the model's own]
    #[arg(long, value_name = "A,B,C", value_delimiter = ',')]
    effort_ladder: Option<Vec<String>>,
    /// The model that a struggling Builder moves to, or '' for none [default: the next in `autocode models`]
    #[arg(long, value_name = "NAME")]
    builder_strong_model: Option<String>,
    /// Builders that may work at once, each on a milestone of its own [default: 2]
    #[arg(long, value_name = "N")]
    #[schemars(range(min = 1, max = MAX_BUILDERS))]
    max_parallel_builders: Option<usize>,
    /// Open findings that one correction may take on, or 0 for any number [default: 0]
    #[arg(long, value_name = "N")]
    max_findings_per_task: Option<usize>,
    /// The addresses of those who may approve a plan. No flag sets or overrides it
    #[arg(skip)]
    require_approver: Vec<String>,
    /// Hold the change and its tests to this folder of a monorepo [default: the whole repository]
    #[arg(long, value_name = "DIR")]
    pub package: Option<String>,
    /// The project's suite, or '' for none [default: detected]
    #[arg(long, value_name = "CMD")]
    pub test_command: Option<String>,
    /// Installs the project's dependencies, and runs again when a manifest changes
    #[arg(long, value_name = "CMD")]
    pub setup_command: Option<String>,
    /// A server of its own for each check and agent: postgres, redis or PORT=COMMAND, or '' for none (repeatable)
    #[arg(long, value_name = "SERVICE")]
    pub service: Vec<String>,
    /// Is given the status on stdin when the run needs a person or ends, or '' for none. It has no sandbox
    #[arg(long, value_name = "CMD")]
    notify_command: Option<String>,
    /// The NATS server whose workers run the checks, or '' for this machine
    #[arg(long, value_name = "URL")]
    pub farm: Option<String>,
    /// Let no run complete without a test that fails before the change and passes after it
    #[arg(long)]
    require_proof: bool,
    /// In a quick run: the change is a refactoring or only prose, and no test needs to be proven
    #[arg(long)]
    #[serde(skip)]
    preserve: bool,
    /// A folder of your own tests, which is laid over the result and which no agent sees, or '' for none
    #[arg(long, value_name = "DIR")]
    pub held_out: Option<String>,
    /// Skip the mutation check
    #[arg(long)]
    no_mutation: bool,
    /// A command that every candidate must pass, such as a linter (repeatable)
    #[arg(long, value_name = "CMD", alias = "check")]
    checks: Vec<String>,
    #[command(flatten)]
    #[serde(flatten)]
    pub sandbox: SandboxFlags<AgentAndCheckSandboxHelp>,
    /// A host that agents and the set-up may reach, such as pypi.org or *.example.com. Checks reach a localhost:PORT
    /// too, one at a time (repeatable)
    #[arg(long, value_name = "HOST")]
    pub allow_host: Vec<String>,
    /// A host that checks may reach, such as localhost:5432 (repeatable)
    #[arg(long, value_name = "HOST")]
    pub allow_check_host: Vec<String>,
    /// One of your MCP servers that agents may use, or web-search, or apps for Codex's connectors (repeatable)
    #[arg(long, value_name = "NAME")]
    pub allow_tool: Vec<String>,
    /// Run agents and checks with no sandbox at all. Never a key of the config file
    #[arg(long)]
    #[serde(skip)]
    pub allow_uncontained_tools: bool,
    /// Plan reviews before the run pauses. For every limit, 0 is none [default: 2]
    #[arg(long, value_name = "N")]
    planning_review_call_limit: Option<u32>,
    /// Tasks before the run pauses [default: 0]
    #[arg(long, value_name = "N")]
    max_iterations: Option<u32>,
    /// Builds in a row that may change nothing [default: 3]
    #[arg(long, value_name = "N")]
    no_progress_limit: Option<u32>,
    /// Further sets of three rounds that may pass no new criterion [default: 1]
    #[arg(long, value_name = "N")]
    max_milestone_replans: Option<u32>,
    /// USD for the whole run [default: 0]
    #[arg(long, value_name = "N")]
    pub max_cost_usd: Option<f64>,
    /// USD that an attempt with no price counts as, against that cap [default: such an attempt stops the work]
    #[arg(long, value_name = "N")]
    pub unpriced_usd: Option<f64>,
    /// Seconds for all attempts together [default: 43200]
    #[arg(long, value_name = "N")]
    pub max_seconds: Option<f64>,
    /// Seconds for one milestone's attempts [default: 5400]
    #[arg(long, value_name = "N")]
    max_milestone_seconds: Option<f64>,
    /// Seconds with nothing new from an agent, while no tool runs [default: 300]
    #[arg(long, value_name = "N")]
    max_idle_seconds: Option<f64>,
    /// Seconds for one tool call [default: 1800]
    #[arg(long, value_name = "N")]
    max_tool_seconds: Option<f64>,
    /// Seconds that a stage may wait for the reset of a rate limit or a quota [default: 21600]
    #[arg(long, value_name = "N")]
    max_rate_limit_seconds: Option<f64>,
    /// Seconds for one attempt [default: 3600]
    #[arg(long, value_name = "N")]
    max_stage_seconds: Option<f64>,
    /// Seconds for one check [default: 900]
    #[arg(long, value_name = "N")]
    pub max_check_seconds: Option<f64>,
    /// Processes that one check may have at once [default: 1024]
    #[arg(long, value_name = "N")]
    pub max_check_processes: Option<usize>,
    /// MiB of memory for one agent or check, with all that it starts [default: three quarters of the machine's]
    #[arg(long, value_name = "N")]
    pub max_memory_mib: Option<u64>,
    /// MiB of disk that one agent or check may fill [default: 65536, or nine tenths of what is free]
    #[arg(long, value_name = "N")]
    pub max_disk_mib: Option<u64>,
    /// Let the Resolver double your time, iteration and review limits once, as it does the defaults
    #[arg(long)]
    autoresolver_managed_limits: bool,
}

impl RunOptions {
    /// Lays these options over `settings`. A relative path is taken from `base`.
    pub fn apply(mut self, settings: &mut Settings, base: &Path) -> Result<()> {
        self.apply_routes(settings)?;
        self.apply_fallback(settings)?;
        self.apply_limits(settings)?;
        self.apply_allowances(settings, base)?;
        self.apply_building(settings)?;
        self.apply_approval(settings)?;
        self.apply_services(settings)?;
        self.apply_checks(settings, base)
    }

    /// Lays flags over `settings`. Their paths are taken from where the person is.
    pub fn apply_over(self, mut settings: Settings, project: &Path) -> Result<Settings> {
        self.apply(&mut settings, &std::env::current_dir()?)?;
        check_allowances(&settings, project)?;
        Ok(settings)
    }

    /// What is said of every role overrides what a lower layer said of one.
    fn apply_routes(&mut self, settings: &mut Settings) -> Result<()> {
        let engine = match (self.engine, self.engine_command.take(), self.acp_command.take()) {
            (Some(_), Some(_), _) => bail!("Give engine or engine-command, not both."),
            (program, command, None) => program.map(Engine::from).or(command.map(Engine::Command)),
            (None, None, acp) => acp.map(Engine::Acp),
            _ => bail!("Give acp-command without engine or engine-command."),
        };
        if let Some((key, command)) = engine.as_ref().and_then(Engine::command) {
            ensure!(!command.trim().is_empty(), "The {key} is empty.");
        }
        let for_every_role = Route {
            engine,
            model: self.model.take(),
            effort: self.effort.take(),
        };
        for role in Role::ALL {
            second_opinion::give_way(settings, role, &for_every_role, self.roles.route(role));
            let route = settings.routes.entry(role).or_default();
            route.overlay(&for_every_role);
            if let Some(own) = self.roles.route(role) {
                route.overlay(own);
            }
        }
        overlay(&mut settings.effort_ladder, self.effort_ladder.take());
        overlay(&mut settings.builder_strong_model, self.builder_strong_model.take());
        Ok(())
    }

    fn apply_fallback(&mut self, settings: &mut Settings) -> Result<()> {
        let engine = match (self.fallback_engine, self.fallback_engine_command.take()) {
            (Some(_), Some(_)) => bail!("Give fallback-engine or fallback-engine-command, not both."),
            (program, command) => program.map(Engine::from).or(command.map(Engine::Command)),
        };
        let given = Route {
            engine,
            model: self.fallback_model.take(),
            effort: None,
        };
        if given == Route::default() {
            return Ok(());
        }
        let mut route = settings.fallback.take().unwrap_or_default();
        route.overlay(&given);
        settings.second_opinions_on_the_fallback.clear();
        match &route.engine {
            None => bail!("fallback-model goes with fallback-engine or fallback-engine-command."),
            Some(Engine::Command(command)) if command.trim().is_empty() => {}
            Some(_) => settings.fallback = Some(route),
        }
        Ok(())
    }

    fn apply_limits(&self, settings: &mut Settings) -> Result<()> {
        let limits = [
            (LimitKind::PlanReviews, self.planning_review_call_limit.map(f64::from)),
            (LimitKind::Iterations, self.max_iterations.map(f64::from)),
            (LimitKind::NoProgress, self.no_progress_limit.map(f64::from)),
            (LimitKind::Replans, self.max_milestone_replans.map(f64::from)),
            (LimitKind::Cost, self.max_cost_usd),
            (LimitKind::ActiveSeconds, self.max_seconds),
            (LimitKind::MilestoneSeconds, self.max_milestone_seconds),
            (LimitKind::IdleSeconds, self.max_idle_seconds),
            (LimitKind::ToolSeconds, self.max_tool_seconds),
            (LimitKind::RateLimitSeconds, self.max_rate_limit_seconds),
            (LimitKind::StageSeconds, self.max_stage_seconds),
            (LimitKind::CheckSeconds, self.max_check_seconds),
        ];
        for (kind, limit) in limits {
            let Some(limit) = limit else { continue };
            ensure!(
                (0.0..=1e10).contains(&limit),
                "{} must be a number from 0 to 10^10.",
                kind.spec().flag
            );
            settings.limits.insert(kind, limit);
        }
        overlay(&mut settings.unpriced_usd, self.unpriced_usd);
        ensure!(
            settings.unpriced_usd.is_none_or(|usd| (0.0..=1e10).contains(&usd)),
            "unpriced-usd must be a number from 0 to 10^10."
        );
        overlay(&mut settings.max_check_processes, self.max_check_processes);
        overlay(&mut settings.max_memory_mib, self.max_memory_mib);
        overlay(&mut settings.max_disk_mib, self.max_disk_mib);
        settings.delegates_limits |= self.autoresolver_managed_limits;
        Ok(())
    }

    fn apply_allowances(&mut self, settings: &mut Settings, base: &Path) -> Result<()> {
        for (key, hosts) in [
            ("allow-host", &self.allow_host),
            ("allow-check-host", &self.allow_check_host),
        ] {
            if let Some(host) = hosts.iter().find(|host| HostPattern::parse(host).is_none()) {
                bail!("{key}: {host:?} is not a host. Write it as NAME, *.NAME or NAME:PORT.");
            }
        }
        add_to(&mut settings.allow_read, locate_all(&self.sandbox.allow_read, base)?);
        add_to(&mut settings.allow_write, locate_all(&self.sandbox.allow_write, base)?);
        add_to(&mut settings.allow_hosts, take(&mut self.allow_host));
        add_to(&mut settings.allow_check_hosts, take(&mut self.allow_check_host));
        add_to(&mut settings.allow_tools, take(&mut self.allow_tool));
        replace_if_given(&mut settings.pass_env, take(&mut self.sandbox.pass_env));
        Ok(())
    }

    fn apply_building(&mut self, settings: &mut Settings) -> Result<()> {
        overlay(&mut settings.max_parallel_builders, self.max_parallel_builders);
        ensure!(
            settings
                .max_parallel_builders
                .is_none_or(|count| (1..=MAX_BUILDERS).contains(&count)),
            "max-parallel-builders must be from 1 to {MAX_BUILDERS}."
        );
        if let Some(count) = self.max_findings_per_task {
            settings.max_findings_per_task = count;
        }
        overlay(&mut settings.notify_command, self.notify_command.take());
        settings.notify_command.take_if(|command| command.trim().is_empty());
        Ok(())
    }

    fn apply_approval(&mut self, settings: &mut Settings) -> Result<()> {
        for address in take(&mut self.require_approver) {
            ensure!(
                is_a_plain_address(&address),
                "require-approver: {address:?} is not a plain address, such as lee@example.com."
            );
            settings.require_approver.push(address);
        }
        settings.approve_by_policy |= self.yes;
        overlay(&mut settings.small_fix_files, self.small_fix_files);
        ensure!(
            !settings.approve_by_policy || settings.require_approver.is_empty(),
            "--yes cannot be used with require-approver. One of these must approve: {}.",
            list(&settings.require_approver)
        );
        Ok(())
    }

    /// A service joins those of the lower layer, and takes the place of one that has its port.
    fn apply_services(&self, settings: &mut Settings) -> Result<()> {
        for text in &self.service {
            if text.trim().is_empty() {
                settings.services.clear();
                continue;
            }
            let service = Service::parse(text).map_err(|why| anyhow!("service: {text:?} is not a service. {why}."))?;
            settings
                .services
                .retain(|old| *old != service && !old.clashes_with(&service));
            settings.services.push(service);
        }
        Ok(())
    }

    fn apply_checks(self, settings: &mut Settings, base: &Path) -> Result<()> {
        if let Some(url) = self.farm {
            settings.farm = if url.is_empty() {
                None
            } else {
                Some(address::strip_credentials(&url)?)
            };
        }
        if let Some(folder) = self.held_out {
            settings.held_out = if folder.is_empty() {
                None
            } else {
                Some(held_out::locate(folder.as_ref(), base)?)
            };
        }
        settings.requires_proof |= self.require_proof;
        settings.preserves |= self.preserve;
        settings.skips_mutation |= self.no_mutation;
        overlay(&mut settings.test_command, self.test_command);
        overlay(&mut settings.setup_command, self.setup_command);
        replace_if_given(&mut settings.checks, self.checks);
        Ok(())
    }
}

/// A value that is given takes the place of the lower layer's.
fn overlay<T>(setting: &mut Option<T>, given: Option<T>) {
    if given.is_some() {
        *setting = given;
    }
}

/// Items that are given join those of the lower layer.
fn add_to(setting: &mut Vec<String>, given: Vec<String>) {
    setting.retain(|old| !given.contains(old));
    setting.extend(given);
}

/// A list that is given takes the place of the lower layer's, so one empty item clears it.
fn replace_if_given(setting: &mut Vec<String>, given: Vec<String>) {
    if !given.is_empty() {
        *setting = given.into_iter().filter(|item| !item.trim().is_empty()).collect();
    }
}

fn is_a_plain_address(address: &str) -> bool {
    let is_plain =
        |part: &str| !part.is_empty() && !part.contains(|c: char| c.is_whitespace() || "@<>\"'()[],;:\\".contains(c));
    address
        .split_once('@')
        .is_some_and(|(name, domain)| is_plain(name) && is_plain(domain))
}
