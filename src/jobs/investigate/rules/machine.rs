//! The state of a job: the engine is asked, its tool calls are executed one by one, and it is asked again.

use std::collections::VecDeque;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::claims::{InvestigationClaim, InvestigationSummary};
use super::job::{
    AnsweredToolCall, ArtifactsByPath, DataAnalysis, InvestigationRecord, InvestigationStatus, LiteratureSource,
};
use super::policy::{InvestigationBudgetKind, InvestigationUsage};
use super::tools::UncheckedToolCall;
use crate::model::control::ControlRequest;
use crate::model::limits::{Budget, LimitKind};
use crate::model::machine::{InputRefusal, Machine};
use crate::model::restart::{ActorFailure, RestartCounts, RestartPolicy};
use crate::model::settings::Settings;
use crate::model::spelling::spelled;
use crate::model::stop::{NextAction, Stop};

/// The job fails after this many turns in a row with no tool call.
const MAX_EMPTY_TURNS: u32 = 3;

/// What a job's journal begins with.
#[derive(Clone, Serialize, Deserialize)]
pub struct InvestigationStart {
    pub job: InvestigationRecord,
    pub settings: Settings,
}

/// A job's record, with what the runner needs to carry it on.
#[derive(Clone)]
pub struct InvestigationState {
    pub job: InvestigationRecord,
    pub settings: Settings,
    pub pending: VecDeque<UncheckedToolCall>,
    /// What the engine is told next.
    pub results: Vec<Value>,
    pub is_pausing: bool,
    empty_turns: u32,
    /// The crashes in a row at one piece of work. Those of the whole process count too, so it outlasts an invocation.
    crashes: u32,
    /// The restarts of its actors in this invocation.
    pub restarts: RestartCounts,
    /// An actor has failed when no restart was left for it.
    is_past_the_ceiling: bool,
}

/// What the runner has made of one tool call.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct ToolCallReceipt {
    pub result: Value,
    pub error: Option<String>,
    pub used: InvestigationUsage,
    pub artifacts: ArtifactsByPath,
    pub plan: Option<Vec<String>>,
    pub analysis: Option<DataAnalysis>,
    pub source: Option<LiteratureSource>,
    pub claim: Option<InvestigationClaim>,
    pub presentation: Option<InvestigationSummary>,
}

/// An input is its own event, if the rules take it.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum InvestigationEvent {
    Began,
    /// `stop` is a reason to pause: the engine cannot work now.
    Asked {
        calls: Result<Vec<UncheckedToolCall>, String>,
        used: InvestigationUsage,
        stop: Option<String>,
    },
    Executed(Box<ToolCallReceipt>),
    /// A tool call that is still to do. What it has used stays used.
    CutOff {
        used: InvestigationUsage,
        analysis: Option<Box<DataAnalysis>>,
    },
    PauseAsked,
    Crashed(ActorFailure),
    Stopped(InvestigationStatus, String),
}

/// The work that a job can have due. Each holds the count of its kind so far.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum InvestigationWork {
    Ask(u64),
    Execute(u64),
}

impl InvestigationEvent {
    /// The event that stops a job at once.
    pub fn stopped_by(control: ControlRequest) -> InvestigationEvent {
        let status = match control {
            ControlRequest::Pause => InvestigationStatus::Paused,
            ControlRequest::Cancel => InvestigationStatus::Cancelled,
        };
        InvestigationEvent::Stopped(status, control.cause().to_owned())
    }
}

impl Machine for InvestigationState {
    type Start = InvestigationStart;
    type Input = InvestigationEvent;
    type Event = InvestigationEvent;
    type Work = InvestigationWork;

    fn new(_: Timestamp, InvestigationStart { job, settings }: InvestigationStart) -> Self {
        InvestigationState {
            job,
            settings,
            pending: VecDeque::new(),
            results: Vec::new(),
            is_pausing: false,
            empty_turns: 0,
            crashes: 0,
            restarts: RestartCounts::default(),
            is_past_the_ceiling: false,
        }
    }

    fn decide(&self, now: Timestamp, input: InvestigationEvent) -> Result<Vec<InvestigationEvent>, InputRefusal> {
        let status = self.job.status;
        match &input {
            InvestigationEvent::Began | InvestigationEvent::PauseAsked | InvestigationEvent::Stopped(..)
                if status.is_final() =>
            {
                let why = self.job.stop_reason.as_deref().unwrap_or("it is complete.");
                return Err(InputRefusal(format!("This job has ended: {why}")));
            }
            InvestigationEvent::Executed(_) if self.pending.is_empty() => {
                return Err(InputRefusal("no call is pending".to_owned()));
            }
            _ => {}
        }
        let mut ahead = self.clone();
        ahead.apply(now, &input);
        // A request to pause comes in mid-step, and takes effect only once the step is saved.
        let is_between_steps = !matches!(input, InvestigationEvent::PauseAsked);
        let mut events = vec![input];
        if is_between_steps
            && ahead.job.status == InvestigationStatus::Running
            && let Some((status, why)) = ahead.due_stop()
        {
            events.push(InvestigationEvent::Stopped(status, why));
        }
        Ok(events)
    }

    fn apply(&mut self, _: Timestamp, event: &InvestigationEvent) {
        let job = &mut self.job;
        match event {
            InvestigationEvent::Began => {
                // Only a crash leaves a job running.
                self.crashes = if job.status == InvestigationStatus::Running {
                    self.crashes + 1
                } else {
                    0
                };
                self.restarts = RestartCounts::default();
                self.is_past_the_ceiling = false;
                job.status = InvestigationStatus::Running;
                job.stop_reason = None;
                self.is_pausing = false;
                self.empty_turns = 0;
            }
            InvestigationEvent::Asked { calls, used, stop } => {
                job.usage.add(*used);
                self.crashes = 0;
                match calls {
                    Ok(calls) => {
                        self.pending = calls.clone().into();
                        self.results.clear();
                        self.empty_turns = 0;
                    }
                    Err(why) => {
                        job.errors.push(format!("Turn {}: {why}", job.usage.provider_calls));
                        self.results
                            .push(json!({"error": format!("Your last turn came to nothing: {why}")}));
                        self.empty_turns += 1;
                    }
                }
                if stop.is_some() && job.status == InvestigationStatus::Running {
                    job.status = InvestigationStatus::Paused;
                    job.stop_reason = stop.clone();
                }
            }
            InvestigationEvent::Executed(receipt) => self.record(*receipt.clone()),
            InvestigationEvent::CutOff { used, analysis } => {
                job.usage.add(*used);
                if let Some(analysis) = analysis {
                    job.analyses.push(*analysis.clone());
                }
            }
            InvestigationEvent::PauseAsked => self.is_pausing = true,
            InvestigationEvent::Crashed(failure) => {
                job.errors.push(format!("The runner failed: {failure}"));
                if RestartPolicy::default().allows(self.restarts.total()) {
                    self.restarts.charge(failure);
                } else {
                    self.is_past_the_ceiling = true;
                }
                self.crashes += 1;
            }
            InvestigationEvent::Stopped(status, why) => {
                job.status = *status;
                job.stop_reason = Some(why.clone());
            }
        }
    }

    fn input_for(message: Value) -> Option<InvestigationEvent> {
        match ControlRequest::deserialize(&message) {
            Ok(ControlRequest::Pause) => Some(InvestigationEvent::PauseAsked),
            Ok(ControlRequest::Cancel) => Some(InvestigationEvent::stopped_by(ControlRequest::Cancel)),
            // Release 0.1.0 left the event itself in the inbox.
            Err(_) => serde_json::from_value(message).ok(),
        }
    }

    fn next(&self) -> Vec<InvestigationWork> {
        if self.job.status != InvestigationStatus::Running {
            return Vec::new();
        }
        let usage = self.job.usage;
        if self.pending.is_empty() {
            vec![InvestigationWork::Ask(usage.provider_calls)]
        } else {
            vec![InvestigationWork::Execute(usage.steps)]
        }
    }
}

impl InvestigationState {
    /// What is left of its `max_seconds`.
    pub fn time_left(&self) -> Duration {
        let used = Duration::from_millis(self.job.usage.milliseconds);
        Duration::from_secs(self.job.policy.budgets.max_seconds).saturating_sub(used)
    }

    /// It is `None` while the journal says that the job is running.
    pub fn stop(&self) -> Option<Stop> {
        let status = self.job.status;
        if status == InvestigationStatus::Running {
            return None;
        }
        let next_action = if status.is_final() {
            NextAction::Ended
        } else {
            NextAction::Resume
        };
        Some(Stop {
            status: spelled(&status).to_uppercase(),
            cause: self.job.stop_reason.clone(),
            next_action,
        })
    }

    /// The cap on cost, which comes from the settings and not from the policy.
    pub fn cost_budget(&self) -> Budget {
        Budget::new(self.settings.limit(LimitKind::Cost).into(), self.counted_usd())
    }

    /// What its turns count as against the cap on cost.
    pub fn counted_usd(&self) -> f64 {
        let used = self.job.usage;
        used.cost_usd + used.unpriced_calls as f64 * self.settings.unpriced_usd.unwrap_or(0.)
    }

    /// Why the cap on cost allows no further turn, if it does not.
    fn why_cost_forbids_a_turn(&self) -> Option<String> {
        let budget = self.cost_budget();
        let cap = budget.limit?;
        if self.job.usage.unpriced_calls > 0 && self.settings.unpriced_usd.is_none() {
            return Some(format!(
                "Its max-cost-usd cannot be kept, since a turn has no price. Say what such a turn counts as: \
                 autocode investigate start {} --unpriced-usd 1",
                self.job.run_id
            ));
        }
        budget
            .is_spent()
            .then(|| format!("Its max-cost-usd, of ${cap:.2}, is reached, at ${:.2}.", budget.spent))
    }

    /// Answers the first pending call with its receipt.
    fn record(&mut self, receipt: ToolCallReceipt) {
        let Some(call) = self.pending.pop_front() else { return };
        let job = &mut self.job;
        let ToolCallReceipt {
            result,
            error,
            used,
            artifacts,
            plan,
            analysis,
            source,
            claim,
            presentation,
        } = receipt;
        job.usage.add(InvestigationUsage { steps: 1, ..used });
        let step = job.usage.steps;
        let tool = format!("{:.60}", call.name);
        if let Some(why) = &error {
            job.errors.push(format!("Step {step}, {tool}: {why}"));
        } else if let Some(stage) = call.stage() {
            job.stage = stage;
        }
        let arguments = match &call.arguments {
            Value::String(text) => format!("{text:.300}"),
            other => format!("{:.300}", other.to_string()),
        };
        self.results
            .push(json!({"id": call.id, "name": tool, "result": result, "error": error}));
        job.decisions.push(AnsweredToolCall {
            step,
            tool,
            arguments,
            error,
        });

        job.artifacts.extend(artifacts);
        if let Some(plan) = plan {
            job.plans.push(plan);
        }
        if let Some(analysis) = analysis {
            job.analyses.push(analysis);
        }
        if let Some(source) = source {
            job.sources.push(source);
        }
        if let Some(claim) = claim {
            for other in &mut job.claims {
                if claim.conflicts_with.contains(&other.id) {
                    other.conflicts_with.push(claim.id.clone());
                }
            }
            job.claims.push(claim);
        }
        if presentation.is_some() && job.status != InvestigationStatus::Cancelled {
            job.presentation = presentation;
            job.status = InvestigationStatus::Complete;
            job.stop_reason = None;
        }
        self.crashes = 0;
    }

    /// Why the next piece of work may not start. The other three budgets fail a tool, and let the job go on.
    fn due_stop(&self) -> Option<(InvestigationStatus, String)> {
        let is_a_turn_next = self.pending.is_empty();
        let kinds: &[InvestigationBudgetKind] = if is_a_turn_next {
            &[
                InvestigationBudgetKind::Steps,
                InvestigationBudgetKind::Seconds,
                InvestigationBudgetKind::ProviderCalls,
                InvestigationBudgetKind::Tokens,
            ]
        } else {
            &[InvestigationBudgetKind::Steps, InvestigationBudgetKind::Seconds]
        };
        // Every crash but the latest has had its restart.
        let may_restart = self.crashes == 0 || RestartPolicy::default().allows(self.crashes - 1);
        if let Some(spent) = kinds
            .iter()
            .find_map(|kind| self.job.policy.budgets.spent(*kind, &self.job.usage))
        {
            Some((InvestigationStatus::BudgetExhausted, format!("Its budget {spent}.")))
        } else if is_a_turn_next && let Some(why) = self.why_cost_forbids_a_turn() {
            Some((InvestigationStatus::BudgetExhausted, why))
        } else if self.empty_turns >= MAX_EMPTY_TURNS {
            Some((
                InvestigationStatus::Failed,
                format!("Its engine gave no tool call {MAX_EMPTY_TURNS} times in a row."),
            ))
        } else if !may_restart {
            Some((
                InvestigationStatus::Failed,
                format!("The runner died {} times at the same step.", self.crashes),
            ))
        } else if self.is_past_the_ceiling {
            Some((
                InvestigationStatus::Failed,
                format!("The runner failed {} times.", self.restarts.total() + 1),
            ))
        } else {
            self.is_pausing
                .then(|| (InvestigationStatus::Paused, ControlRequest::Pause.cause().to_owned()))
        }
    }
}
