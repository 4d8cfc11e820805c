//! Where runs' time and money went, what stopped them, and what people decided.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::take;

use jiff::Timestamp;
use serde::Serialize;
use serde_json::json;

use super::activity::caller;
use super::status;
use crate::jobs::run::rules::state::{Attempt, RunState};
use crate::jobs::run::rules::types::action::{Approval, PlanRevisionRequest};
use crate::jobs::run::rules::types::event::{AttemptOutcome, RunEvent};
use crate::jobs::run::rules::types::recovery::RecoverableFault;
use crate::jobs::run::rules::types::step::RunStep;
use crate::model::ids::{Role, RunId};
use crate::model::spelling::spelled;
use crate::model::usage::{add_costs, add_counts};

/// How often each thing happened.
pub type OccurrenceCounts = BTreeMap<String, usize>;

/// The totals of any number of runs, which it gathers by following one journal after another.
#[derive(Clone, Default, Serialize)]
pub struct RunStats {
    pub runs: usize,
    /// How the runs stand now.
    pub statuses: OccurrenceCounts,
    pub roles: BTreeMap<Role, RoleStats>,
    pub total: RoleStats,
    /// Spent on set-ups, checks and proofs, while no agent was at work.
    pub runner_seconds: f64,
    pub stops: BTreeMap<&'static str, StopStats>,
    /// What the runs got past by themselves.
    pub recoveries: OccurrenceCounts,
    pub decisions: OccurrenceCounts,
    pub calls: OccurrenceCounts,
    pub callers: OccurrenceCounts,
    #[serde(skip)]
    position: RunStatsCursor,
}

/// The totals of one role's attempts, or of all attempts.
#[derive(Clone, Default, Serialize)]
pub struct RoleStats {
    pub attempts: usize,
    pub repairs: usize,
    pub outcomes: OccurrenceCounts,
    pub seconds: f64,
    /// A floor, while any attempt is unpriced. Null if none has a price.
    pub cost_usd: Option<f64>,
    /// The part of it that comes from the price table.
    pub estimated_usd: f64,
    pub unpriced_attempts: usize,
    pub input_tokens: Option<u64>,
    pub output_tokens: Option<u64>,
}

/// How often runs stopped with one status, why, and for how long.
#[derive(Clone, Default, Serialize)]
pub struct StopStats {
    pub count: usize,
    /// Until the run went on, or else until its last event.
    pub waited_seconds: f64,
    pub causes: OccurrenceCounts,
    pub runs: BTreeSet<RunId>,
}

/// The run as the last event left it.
#[derive(Clone, Default)]
struct RunStatsCursor {
    at: Timestamp,
    is_driven: bool,
    runner_is_at_work: bool,
    stop: Option<&'static str>,
    /// The time before the latest calls, for which the run may have had no supervisor.
    lapse: f64,
}

impl RunStats {
    pub fn started(&mut self, state: &RunState) {
        self.position = RunStatsCursor {
            at: state.started_at,
            ..RunStatsCursor::default()
        };
        self.called(&state.start.command);
    }

    /// `state` is the one that `event` led to.
    pub fn record(&mut self, at: Timestamp, event: &RunEvent, state: &RunState) {
        let (member, event) = event.opened();
        // A clock that was set back takes no time away.
        let mut seconds = at.duration_since(self.position.at).as_secs_f64().max(0.);
        let mut lapse = self.position.lapse;
        match event {
            // A supervisor that died left no word of it. The next one finds the run still under way.
            RunEvent::Proceeded if self.position.is_driven => {
                self.interrupted(state);
                seconds += take(&mut lapse);
            }
            RunEvent::Invoked { .. } if self.position.is_driven => lapse += take(&mut seconds),
            _ if seconds > 0. => seconds += take(&mut lapse),
            _ => {}
        }
        match self.position.stop {
            Some(stop) => self.stops.entry(stop).or_default().waited_seconds += seconds,
            None if self.position.runner_is_at_work => self.runner_seconds += seconds,
            None => {}
        }
        match event {
            RunEvent::Invoked { command } => self.called(command),
            RunEvent::Paused(pause) if member.is_none() => {
                let row = pause.row(state);
                self.stopped(row.status, &row.cause, state);
            }
            RunEvent::Moved(RunStep::Answers) => self.stopped("WAITING_FOR_USER", "Questions need answers.", state),
            RunEvent::Moved(RunStep::Approval) => self.stopped("WAITING_FOR_USER", "The plan needs approval.", state),
            RunEvent::Moved(RunStep::HumanReview) => {
                self.stopped("WAITING_FOR_USER", "A criterion needs a review.", state)
            }
            RunEvent::Recovered(RecoverableFault::Timeout { .. }) => count(&mut self.recoveries, "timeout"),
            RunEvent::Recovered(RecoverableFault::Capacity { .. }) => count(&mut self.recoveries, "capacity"),
            RunEvent::Recovered(RecoverableFault::Crash { .. }) => count(&mut self.recoveries, "restart"),
            RunEvent::Delayed { reason, .. } => count(&mut self.recoveries, &format!("{}_wait", spelled(reason))),
            RunEvent::Denied(_) => count(&mut self.recoveries, "boundary_refusal"),
            _ => {
                if let Some(decision) = decision(event) {
                    count(&mut self.decisions, &decision);
                }
            }
        }
        let is_idle =
            state.running().is_none() && state.step() != RunStep::Batch && state.lane().recovery.wait.is_none();
        let stop = self.position.stop.filter(|_| !state.driven && !state.is_finished());
        self.position = RunStatsCursor {
            at,
            is_driven: state.driven,
            runner_is_at_work: state.driven && is_idle,
            stop,
            lapse,
        };
    }

    pub fn finished(&mut self, state: &RunState, supervisor_alive: bool) {
        let is_interrupted = state.driven && !supervisor_alive;
        if is_interrupted {
            self.interrupted(state);
        }
        self.runs += 1;
        count(
            &mut self.statuses,
            if is_interrupted {
                "INTERRUPTED"
            } else {
                status::name(state)
            },
        );
        for attempt in state
            .attempts
            .iter()
            .filter(|attempt| attempt.outcome != AttemptOutcome::Running)
        {
            self.roles.entry(attempt.launch.role).or_default().add(attempt);
            self.total.add(attempt);
        }
    }

    fn interrupted(&mut self, state: &RunState) {
        self.stopped("INTERRUPTED", "Its supervisor ended while work was under way.", state);
    }

    fn stopped(&mut self, status: &'static str, cause: &str, state: &RunState) {
        let stop = self.stops.entry(status).or_default();
        stop.count += 1;
        stop.runs.insert(state.start.run_id.clone());
        count(&mut stop.causes, cause.lines().next().unwrap_or_default());
        self.position.stop = Some(status);
    }

    fn called(&mut self, command: &str) {
        count(&mut self.calls, command.split(" -").next().unwrap_or_default());
        count(&mut self.callers, caller(command));
    }
}

/// What a person decided, if the event is that.
fn decision(event: &RunEvent) -> Option<String> {
    let name = match event {
        RunEvent::Answered { .. } | RunEvent::BuilderAnswered { .. } => "answer",
        RunEvent::Queued(PlanRevisionRequest::Feedback(_), _) => "feedback",
        RunEvent::Responded(_) => "resolver_response",
        RunEvent::Resumed { .. } => "resume",
        RunEvent::Configured(_) => "settings_change",
        RunEvent::Moved(RunStep::Cancelled) => "cancel",
        RunEvent::Merged(_) => "merge",
        RunEvent::Approved {
            approval: Approval::Resume { .. },
            ..
        } => return None,
        RunEvent::Approved { approval, by } => {
            let policy = if by.is_none() { "_by_policy" } else { "" };
            return Some(format!("{}{policy}", json!(approval)["kind"].as_str()?));
        }
        _ => return None,
    };
    Some(name.to_owned())
}

fn count(counts: &mut OccurrenceCounts, name: &str) {
    *counts.entry(name.to_owned()).or_default() += 1;
}

impl RoleStats {
    fn add(
        &mut self,
        Attempt {
            launch,
            outcome,
            spend,
            is_abandoned,
            ..
        }: &Attempt,
    ) {
        self.attempts += 1;
        self.repairs += usize::from(launch.is_repair);
        count(
            &mut self.outcomes,
            &spelled(if *is_abandoned {
                &AttemptOutcome::Abandoned
            } else {
                outcome
            }),
        );
        self.seconds += spend.seconds;
        self.cost_usd = add_costs(self.cost_usd, spend.usd());
        self.estimated_usd += spend.estimated_usd.unwrap_or(0.);
        self.unpriced_attempts += usize::from(spend.usd().is_none());
        self.input_tokens = add_counts(self.input_tokens, spend.usage.input_tokens);
        self.output_tokens = add_counts(self.output_tokens, spend.usage.output_tokens);
    }
}
