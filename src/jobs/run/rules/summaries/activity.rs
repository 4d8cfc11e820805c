//! The lines of `activity.jsonl`: what the runner did, with nothing that a person or an agent wrote.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::status;
use crate::jobs::run::rules::state::RunState;
use crate::jobs::run::rules::types::action::Approval;
use crate::jobs::run::rules::types::event::RunEvent;
use crate::jobs::run::rules::types::findings::FindingStatus;
use crate::jobs::run::rules::types::recovery::RecoverableFault;
use crate::jobs::run::rules::types::report::FindingSeverity;
use crate::jobs::run::rules::types::step::RunStep;
use crate::model::ids::AttemptId;
use crate::model::settings::Engine;
use crate::model::spelling::spelled;

/// Follows a journal, and gathers its lines.
#[derive(Default)]
pub struct ActivityLog {
    pub text: String,
    /// The status, phase, next stage and iteration that the last `transition` line gave.
    position: Value,
}

impl ActivityLog {
    pub fn started(&mut self, state: &RunState) {
        self.invoked(state.started_at, &state.start.command);
    }

    /// `state` is the one that `event` led to.
    pub fn record(&mut self, at: Timestamp, event: &RunEvent, state: &RunState) {
        match event.opened().1 {
            RunEvent::Invoked { command } => self.invoked(at, command),
            RunEvent::AttemptStarted(launch) => self.push(at, "stage_started", stage(state, &launch.id)),
            RunEvent::AttemptEnded { id, outcome, spend } => {
                let mut line = stage(state, id);
                merge(
                    &mut line,
                    json!({"outcome": outcome, "changed_files": state.assignment().changes.len()}),
                );
                merge(&mut line, json!(spend));
                self.push(at, "stage_finished", line);
            }
            RunEvent::AttemptWithdrawn => self.push(at, "stage_withdrawn", json!({})),
            RunEvent::Recovered(fault) => {
                let cause = match fault {
                    RecoverableFault::Timeout { timeout, .. } => json!({"cause": "timeout", "clock": timeout.clock}),
                    RecoverableFault::Capacity { .. } => json!({"cause": "capacity"}),
                    RecoverableFault::Crash { child, .. } => json!({"cause": "restart", "actor": child}),
                };
                self.push(at, "recovery", cause);
            }
            RunEvent::EngineLimited(limit) => {
                let engine = limit.route.engine.as_ref().map(Engine::name);
                self.push(at, "engine_limit", json!({"cause": limit.error.kind, "engine": engine}))
            }
            RunEvent::Synced => self.push(at, "sync", json!({"base": state.start.base.commit})),
            RunEvent::Delayed { reason, seconds } => {
                self.push(at, "wait", json!({"cause": reason, "seconds": seconds}))
            }
            RunEvent::Extended(extension) => self.push(at, "extension", json!(extension)),
            RunEvent::Batched(tasks) => self.push(at, "batch_started", json!({"members": tasks.len()})),
            RunEvent::Landed => self.push(
                at,
                "batch_integrated",
                json!({"members": state.assignment().group.len()}),
            ),
            RunEvent::Listed(_) => self.push(at, "findings", finding_counts(state)),
            RunEvent::Drafted(_) => self.push(at, "plan_revision", json!({"revision": state.planning.revision})),
            RunEvent::Approved {
                approval: Approval::Plan { .. },
                by,
            } => {
                self.push(
                    at,
                    "plan_approval",
                    json!({"revision": state.planning.revision, "by_policy": by.is_none()}),
                );
            }
            RunEvent::Approved {
                approval: Approval::Review { criterion, .. },
                ..
            } => {
                self.push(at, "human_review", json!({"criterion": criterion}));
            }
            _ => {}
        }
        self.record_transition(at, state);
    }

    /// Adds a line if the run's position differs from that of the last such line.
    fn record_transition(&mut self, at: Timestamp, state: &RunState) {
        let next_stage = match state.step() {
            RunStep::Stage(role) => role.key().to_owned(),
            step => spelled(&step),
        };
        let status = status::name(state);
        let phase = status::phase(state);
        let position =
            json!({"status": status, "phase": phase, "next_stage": next_stage, "iteration": state.iteration});
        if position != self.position {
            let keys = position.as_object().into_iter().flat_map(|position| position.keys());
            let mut line =
                json!({"changed": keys.filter(|key| position[key] != self.position[key]).collect::<Vec<_>>()});
            merge(&mut line, position.clone());
            self.push(at, "transition", line);
            self.position = position;
        }
    }

    fn invoked(&mut self, at: Timestamp, command: &str) {
        let (flags, words): (Vec<_>, Vec<_>) = command.split(' ').partition(|word| word.starts_with('-'));
        self.push(
            at,
            "invocation",
            json!({"program": words.join(" "), "flags": flags, "caller": caller(command)}),
        );
    }

    fn push(&mut self, at: Timestamp, event: &str, fields: Value) {
        let mut line = json!({"at": at, "event": event});
        merge(&mut line, fields);
        self.text += &format!("{line}\n");
    }
}

pub fn caller(command: &str) -> &'static str {
    if command.split(' ').any(|word| word == "--from-dashboard") {
        "dashboard"
    } else {
        "direct"
    }
}

fn stage(state: &RunState, id: &AttemptId) -> Value {
    let Some(attempt) = state.attempt(id) else {
        return json!({});
    };
    let launch = &attempt.launch;
    json!({
        "attempt_id": id,
        "role": launch.role,
        "repair": launch.is_repair,
        "engine": launch.route.engine.as_ref().map(Engine::name),
        "model": launch.route.model,
    })
}

fn finding_counts(state: &RunState) -> Value {
    let open = |severity| {
        state
            .ledger
            .open()
            .filter(|entry| entry.finding.severity == severity)
            .count()
    };
    json!({
        "open": {"high": open(FindingSeverity::High), "medium": open(FindingSeverity::Medium), "low": open(FindingSeverity::Low)},
        "resolved": state.ledger.all().iter().filter(|entry| entry.status == FindingStatus::Resolved).count(),
    })
}

fn merge(line: &mut Value, fields: Value) {
    if let (Value::Object(line), Value::Object(fields)) = (line, fields) {
        line.extend(fields);
    }
}
