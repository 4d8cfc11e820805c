//! The settings that a flag or a key in `.autocode/config.toml` can give, under the same name.

pub mod action_flags;
pub mod check_flags;
pub mod config;
pub mod engine_flags;
pub mod fix_options;
pub mod goal_file;
pub mod issue;
pub mod misspelling;
pub mod package;
pub mod schema;
pub mod sides;
pub mod workflow;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use clap::{Args, ValueEnum};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::agents;
use crate::checks::remote::address;
use crate::host::sandbox::hosts::Host;
use crate::model::ids::{Role, list};
use crate::model::limits::LimitKind;
use crate::model::settings::{Engine, Route, Settings};

const MAX_BUILDERS: usize = 64;

#[derive(Clone, Copy, Deserialize, JsonSchema, ValueEnum)]
#[serde(rename_all = "lowercase")]
#[schemars(rename = "Program")]
pub enum EngineProgram {
    Codex,
    Claude,
    Opencode,
    Gemini,
}

#[derive(Args, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "kebab-case")]
#[command(next_help_heading = "Settings (also keys of .autocode/config.toml)")]
pub struct Options {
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
    /// The model for every role. For one role: --ROLE-model, --ROLE-engine and --ROLE-effort, where ROLE is planner,
    /// plan-reviewer, builder, tester, completion-reviewer or resolver
    #[arg(long, value_name = "NAME")]
    pub model: Option<String>,
    /// The reasoning effort for every role, by the engine's own name for it
    #[arg(long, value_name = "LEVEL")]
    pub effort: Option<String>,
    #[arg(long, hide = true)]
    planner_engine: Option<EngineProgram>,
    #[arg(long, hide = true)]
    planner_model: Option<String>,
    #[arg(long, hide = true)]
    planner_effort: Option<String>,
    #[arg(long, hide = true)]
    plan_reviewer_engine: Option<EngineProgram>,
    #[arg(long, hide = true)]
    plan_reviewer_model: Option<String>,
    #[arg(long, hide = true)]
    plan_reviewer_effort: Option<String>,
    #[arg(long, hide = true)]
    builder_engine: Option<EngineProgram>,
    #[arg(long, hide = true)]
    builder_model: Option<String>,
    #[arg(long, hide = true)]
    builder_effort: Option<String>,
    #[arg(long, hide = true)]
    tester_engine: Option<EngineProgram>,
    #[arg(long, hide = true)]
    tester_model: Option<String>,
    #[arg(long, hide = true)]
    tester_effort: Option<String>,
    #[arg(long, hide = true)]
    completion_reviewer_engine: Option<EngineProgram>,
    #[arg(long, hide = true)]
    completion_reviewer_model: Option<String>,
    #[arg(long, hide = true)]
    completion_reviewer_effort: Option<String>,
    #[arg(long, hide = true)]
    resolver_engine: Option<EngineProgram>,
    #[arg(long, hide = true)]
    resolver_model: Option<String>,
    #[arg(long, hide = true)]
    resolver_effort: Option<String>,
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
    /// Is given the status on stdin when the run needs a person or ends, or '' for none. It has no boundary
    #[arg(long, value_name = "CMD")]
    notify_command: Option<String>,
    /// The NATS server whose workers run the checks, or '' for this machine
    #[arg(long, value_name = "URL")]
    pub farm: Option<String>,
    /// Let no run complete without a test that fails before the change and passes after it
    #[arg(long)]
    require_proof: bool,
    /// Skip the mutation check
    #[arg(long)]
    no_mutation: bool,
    /// A command that every candidate must pass, such as a linter (repeatable)
    #[arg(long, value_name = "CMD", alias = "check")]
    checks: Vec<String>,
    /// A variable that agents and checks may see although it looks like a credential (repeatable)
    #[arg(long, value_name = "NAME")]
    pub pass_env: Vec<String>,
    /// A file or folder that agents and checks may read (repeatable)
    #[arg(long, value_name = "PATH")]
    pub allow_read: Vec<PathBuf>,
    /// A file or folder outside the project that agents and checks may write to (repeatable)
    #[arg(long, value_name = "PATH")]
    pub allow_write: Vec<PathBuf>,
    /// A host that agents and the set-up may reach, such as pypi.org, *.example.com or localhost:5432 (repeatable)
    #[arg(long, value_name = "HOST")]
    pub allow_host: Vec<String>,
    /// A host that checks may reach, such as localhost:5432 (repeatable)
    #[arg(long, value_name = "HOST")]
    pub allow_check_host: Vec<String>,
    /// One of your MCP servers that agents may use, or web-search, or apps for Codex's connectors (repeatable)
    #[arg(long, value_name = "NAME")]
    pub allow_tool: Vec<String>,
    /// Run agents and checks with no boundary at all. Never a key of the config file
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
    /// Seconds that a stage may wait for a rate limit's reset [default: 3600]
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

impl Options {
    /// Lays these options over `settings`. What is said of every role overrides what a lower layer said of one.
    /// A relative path is taken from `base`.
    pub fn apply(self, settings: &mut Settings, base: &Path) -> Result<()> {
        let every = match (self.engine, self.engine_command, self.acp_command) {
            (Some(_), Some(_), _) => bail!("Give engine or engine-command, not both."),
            (program, command, None) => program.map(Engine::from).or(command.map(Engine::Command)),
            (None, None, acp) => acp.map(Engine::Acp),
            _ => bail!("Give acp-command without engine or engine-command."),
        };
        if let Some((key, command)) = every.as_ref().and_then(Engine::command) {
            ensure!(!command.trim().is_empty(), "The {key} is empty.");
        }
        let every = Route { engine: every, model: self.model, effort: self.effort };
        let own = [
            (self.planner_engine, self.planner_model, self.planner_effort),
            (self.plan_reviewer_engine, self.plan_reviewer_model, self.plan_reviewer_effort),
            (self.builder_engine, self.builder_model, self.builder_effort),
            (self.tester_engine, self.tester_model, self.tester_effort),
            (self.completion_reviewer_engine, self.completion_reviewer_model, self.completion_reviewer_effort),
            (self.resolver_engine, self.resolver_model, self.resolver_effort),
        ];
        for (role, (program, model, effort)) in Role::ALL.into_iter().zip(own) {
            let route = settings.routes.entry(role).or_default();
            route.overlay(&every);
            route.overlay(&Route { engine: program.map(Engine::from), model, effort });
        }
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
        for (bound, limit) in limits.into_iter().filter_map(|(bound, limit)| Some((bound, limit?))) {
            ensure!((0.0..=1e10).contains(&limit), "{} must be a number from 0 to 10^10.", bound.terms().flag);
            settings.limits.insert(bound, limit);
        }
        settings.unpriced_usd = self.unpriced_usd.or(settings.unpriced_usd);
        ensure!(
            settings.unpriced_usd.is_none_or(|usd| (0.0..=1e10).contains(&usd)),
            "unpriced-usd must be a number from 0 to 10^10."
        );
        for (key, hosts) in [("allow-host", &self.allow_host), ("allow-check-host", &self.allow_check_host)] {
            if let Some(host) = hosts.iter().find(|host| Host::parse(host).is_none()) {
                bail!("{key}: {host:?} is not a host. Write it as NAME, *.NAME or NAME:PORT.");
            }
        }
        let located = |paths: Vec<PathBuf>| paths.iter().map(|path| locate(path, base)).collect::<Result<Vec<_>>>();
        for (list, given) in [
            (&mut settings.allow_read, located(self.allow_read)?),
            (&mut settings.allow_write, located(self.allow_write)?),
            (&mut settings.allow_hosts, self.allow_host),
            (&mut settings.allow_check_hosts, self.allow_check_host),
            (&mut settings.allow_tools, self.allow_tool),
        ] {
            list.retain(|old| !given.contains(old));
            list.extend(given);
        }
        let builders = self.max_parallel_builders.or(settings.max_parallel_builders);
        ensure!(
            builders.is_none_or(|count| (1..=MAX_BUILDERS).contains(&count)),
            "max-parallel-builders must be from 1 to {MAX_BUILDERS}."
        );
        settings.max_parallel_builders = builders;
        settings.max_findings_per_task = self.max_findings_per_task.unwrap_or(settings.max_findings_per_task);
        for address in self.require_approver {
            ensure!(
                is_a_plain_address(&address),
                "require-approver: {address:?} is not a plain address, such as lee@example.com."
            );
            settings.require_approver.push(address);
        }
        if let Some(url) = self.farm {
            settings.farm = (!url.is_empty()).then(|| address::adopt(&url)).transpose()?;
        }
        let notify_command = self.notify_command.or(settings.notify_command.take());
        settings.notify_command = notify_command.filter(|command| !command.trim().is_empty());
        settings.max_check_processes = self.max_check_processes.or(settings.max_check_processes);
        settings.max_memory_mib = self.max_memory_mib.or(settings.max_memory_mib);
        settings.max_disk_mib = self.max_disk_mib.or(settings.max_disk_mib);
        settings.delegates_limits |= self.autoresolver_managed_limits;
        settings.effort_ladder = self.effort_ladder.or(settings.effort_ladder.take());
        settings.builder_strong_model = self.builder_strong_model.or(settings.builder_strong_model.take());
        settings.requires_proof |= self.require_proof;
        settings.skips_mutation |= self.no_mutation;
        settings.approve_by_policy |= self.yes;
        settings.small_fix_files = self.small_fix_files.or(settings.small_fix_files);
        ensure!(
            !settings.approve_by_policy || settings.require_approver.is_empty(),
            "--yes cannot be used with require-approver. One of these must approve: {}.",
            list(&settings.require_approver)
        );
        settings.test_command = self.test_command.or(settings.test_command.take());
        settings.setup_command = self.setup_command.or(settings.setup_command.take());
        for (list, given) in [(&mut settings.checks, self.checks), (&mut settings.pass_env, self.pass_env)] {
            if !given.is_empty() {
                *list = given.into_iter().filter(|item| !item.trim().is_empty()).collect();
            }
        }
        Ok(())
    }

    /// For flags, whose paths are from where the person is.
    pub fn lay_over(self, mut settings: Settings, project: &Path) -> Result<Settings> {
        self.apply(&mut settings, &std::env::current_dir()?)?;
        check_allowances(&settings, project).map(|()| settings)
    }
}

fn is_a_plain_address(address: &str) -> bool {
    let is_plain =
        |part: &str| !part.is_empty() && !part.contains(|c: char| c.is_whitespace() || "@<>\"'()[],;:\\".contains(c));
    address.split_once('@').is_some_and(|(name, domain)| is_plain(name) && is_plain(domain))
}

fn locate(path: &Path, base: &Path) -> Result<String> {
    let in_home = path.strip_prefix("~").ok().zip(std::env::home_dir()).map(|(below, home)| home.join(below));
    let whole = in_home.unwrap_or_else(|| base.join(path));
    let real = whole.canonicalize().with_context(|| format!("cannot allow {}; make it first", whole.display()))?;
    // A link stays as it was named, since that is the name which a launch will use.
    let named = if whole.iter().any(|part| part == "..") { real } else { whole.components().collect() };
    named.into_os_string().into_string().ok().with_context(|| format!("{} is not UTF-8", path.display()))
}

/// No flag opens the project itself to a write: its tree is the Builder's alone, and the rest is Git's or the runner's.
pub fn check_allowances(settings: &Settings, project: &Path) -> Result<()> {
    address::ensure_credentials_outside(project)?;
    for path in &settings.allow_write {
        let is_inside = Path::new(path).canonicalize().is_ok_and(|real| real.starts_with(project));
        ensure!(!is_inside, "allow-write: {path} is in the project. Let the plan name it, or use --grant-path.");
    }
    Ok(())
}

/// Gives each role an engine that is installed, or says which is missing.
pub fn settle_engines(settings: &mut Settings) -> Result<()> {
    settings.routes.iter_mut().try_for_each(|(role, route)| settle(route, &format!("--{}-effort", role.flag())))
}

/// `effort_flag` is the one that sets this route's effort.
pub fn settle(route: &mut Route, effort_flag: &str) -> Result<()> {
    route.engine = Some(agents::choose(route.engine.as_ref())?);
    ensure!(
        route.engine != Some(Engine::Gemini) || route.effort.as_ref().is_none_or(String::is_empty),
        "The engine gemini has no efforts to choose from. Leave its effort out, or give {effort_flag} ''."
    );
    Ok(())
}

impl From<EngineProgram> for Engine {
    fn from(program: EngineProgram) -> Engine {
        match program {
            EngineProgram::Codex => Engine::Codex,
            EngineProgram::Claude => Engine::Claude,
            EngineProgram::Opencode => Engine::Opencode,
            EngineProgram::Gemini => Engine::Gemini,
        }
    }
}
