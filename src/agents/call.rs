//! The one way in which a job calls an agent: it launches the engine in its sandbox, under the Watchdog.

use super::adapters::adapter::AdapterRequest;
use super::agent_sandbox;
use super::attempt::{AgentAttempt, AgentOutcome, AttemptMonitor};
use super::requirements::EngineRequirements;
pub use super::task::AgentTask;
use crate::host::process::cancel::CancelToken;
use crate::model::attempt::AttemptEnding;
use crate::model::clocks::AttemptLimits;
use crate::model::cost_cap::CostCap;
use crate::model::fault::Fault;
use crate::model::ids::AttemptId;
use crate::model::sandbox::SandboxDenial;
use crate::model::settings::Route;

/// Who is called, and within which limits.
pub struct AgentCall<'a> {
    pub id: AttemptId,
    /// The role as JSON spells it, such as `builder` or `fixer`.
    pub role: &'static str,
    pub route: &'a Route,
    pub attempt: AgentAttempt,
    pub limits: AttemptLimits,
    pub cost_cap: Option<CostCap>,
    pub deadline_keeper: &'a dyn DeadlineKeeper,
}

/// An attempt as the Watchdog knows it.
#[derive(Clone)]
pub struct WatchedAttempt {
    pub id: AttemptId,
    pub role: &'static str,
    /// The model that was asked for.
    pub model: Option<String>,
    pub limits: AttemptLimits,
    pub cost_cap: Option<CostCap>,
    /// Whether the engine tells of a tool only when it has ended.
    pub infers_tools: bool,
    /// The Watchdog cancels this when a clock runs out.
    pub cancel_token: CancelToken,
}

/// Runs an engine, and tells the monitor of its signs of life.
pub type MonitoredEngineRun<'a> = Box<dyn FnOnce(&dyn AttemptMonitor) -> anyhow::Result<AgentOutcome> + 'a>;

/// Whoever keeps an attempt's clocks while its engine runs.
pub trait DeadlineKeeper {
    /// Calls `run`, and watches the attempt until that returns.
    fn keep(&self, attempt: WatchedAttempt, run: MonitoredEngineRun<'_>) -> anyhow::Result<AgentOutcome>;
}

impl AgentCall<'_> {
    /// Runs the engine once. Also gives what its sandbox refused that may have mattered.
    pub fn launch(
        &self,
        task: &AgentTask,
        cancel_token: &CancelToken,
    ) -> Result<(AgentOutcome, Vec<SandboxDenial>), Fault> {
        let check_runner = task.check_runner;
        let project = &check_runner.repository.root;
        let model = self.route.model.as_deref();
        let requirements = EngineRequirements::of(&self.attempt.engine, model, project, &check_runner.settings);
        // A timeout ends the engine, and not the work that called it.
        let cancel_token = cancel_token.child();
        let watched = WatchedAttempt {
            id: self.id.clone(),
            role: self.role,
            model: self.route.model.clone(),
            limits: self.limits,
            cost_cap: self.cost_cap.clone(),
            infers_tools: !self.attempt.announces_tools(),
            cancel_token: cancel_token.clone(),
        };
        agent_sandbox::within(task, &requirements, &cancel_token, |launch| {
            let session = launch.session;
            let request = AdapterRequest {
                role: self.role,
                attempt_id: &self.id.0,
                model,
                effort: self.route.effort.as_deref(),
                prompt: task.prompt,
                report_schema: task.schema,
                handoff: task.handoff,
                is_contained: check_runner.is_contained(),
                requirements: &requirements,
                allowed_tools: &check_runner.settings.allow_tools,
                project,
                tree: &task.tree.dir,
                files: task.files,
                session,
            };
            let run: MonitoredEngineRun =
                Box::new(|monitor| self.attempt.run(&request, launch, monitor, &cancel_token));
            let outcome = self.deadline_keeper.keep(watched, run)?;
            if let (Some(session), AttemptEnding::Answered(_)) = (session, &outcome.ending) {
                // If this fails the next attempt starts afresh, which is no reason to lose this one's answer.
                session.keep(&self.id, outcome.usage).ok();
            }
            Ok(outcome)
        })
    }
}
