//! Who worked when. Its clock stands while the run is stopped, or a night's wait would dwarf the work.

use std::collections::VecDeque;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;

use crate::jobs::run::rules::state::RunState;
use crate::jobs::run::rules::summaries::messages::{runners_work, speaker};
use crate::jobs::run::rules::types::event::{AttemptOutcome, RunEvent};
use crate::jobs::run::rules::types::step::RunStep;
use crate::model::ids::{AttemptId, Role};
use crate::model::reason::ProofVerdict;
use crate::model::receipt::CheckOrigin;

const MAX_SPANS: usize = 300;

/// Follows a run's events, and notes who worked when.
#[derive(Default)]
pub struct TimelineRecorder {
    /// The seconds of work so far.
    worked: f64,
    /// The time of the supervisor's last event, while there is one at work.
    running_since: Option<Timestamp>,
    /// The time of the last command, all of whose events share it.
    invoked_at: Timestamp,
    /// The latest spans, oldest first.
    spans: VecDeque<TimelineSpanInLane>,
    /// When the run stopped, the latest first.
    stops: VecDeque<f64>,
    runner: Option<RunnerActivity>,
}

/// A span, with the lane that it is drawn in.
struct TimelineSpanInLane {
    /// The role orders the lanes. The runner has none, and its lane comes last.
    role: Option<Role>,
    lane_name: String,
    span: TimelineSpan,
}

/// What the runner itself is doing.
#[derive(Clone, Copy)]
struct RunnerActivity {
    label: &'static str,
    has_failed: bool,
}

// A timeline as it is drawn.
/// Every time in it is in seconds of work since the run began.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Timeline")]
pub struct TimelineChart {
    /// Above zero if earlier spans are left out.
    pub from: f64,
    pub to: f64,
    pub lanes: Vec<TimelineLane>,
    /// Where the run stopped, for a person or for good.
    pub stops: Vec<f64>,
}

/// The spans of one agent, or of the runner.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Lane")]
pub struct TimelineLane {
    pub name: String,
    pub spans: Vec<TimelineSpan>,
}

/// One stretch of work: an attempt, or a step of the runner's own.
#[derive(Clone, Serialize, JsonSchema)]
#[schemars(rename = "Span")]
pub struct TimelineSpan {
    /// Null for the runner's own work.
    pub attempt_id: Option<AttemptId>,
    pub label: String,
    pub from: f64,
    pub to: f64,
    pub outcome: AttemptOutcome,
}

impl TimelineRecorder {
    /// `state` is the one that `event` led to.
    pub fn record(&mut self, at: Timestamp, event: &RunEvent, state: &RunState) {
        match event.opened().1 {
            RunEvent::Invoked { .. } => self.invoked_at = at,
            RunEvent::Proceeded => self.running_since = Some(at),
            _ => {}
        }
        // A command may come long after a supervisor has died, so it does not move the clock.
        if at != self.invoked_at
            && let Some(since) = self.running_since
        {
            self.worked += at.duration_since(since).as_secs_f64().max(0.);
            self.running_since = Some(at);
        }
        self.follow_attempts(event.opened().1, state);
        self.follow_runner(event, state);
        if !state.driven && self.running_since.take().is_some() {
            self.stops.push_front(self.worked);
            self.stops.truncate(MAX_SPANS);
        }
    }

    fn follow_attempts(&mut self, event: &RunEvent, state: &RunState) {
        match event {
            RunEvent::AttemptStarted(launch) => {
                let own = state.attempt(&launch.id).and_then(|attempt| attempt.milestones.first());
                let name = speaker(launch.role, own.filter(|_| launch.role == Role::Builder));
                self.begin(Some(launch.role), name, Some(launch.id.clone()), &launch.id.0);
            }
            RunEvent::AttemptWithdrawn => self.spans.retain(|TimelineSpanInLane { span, .. }| {
                span.outcome != AttemptOutcome::Running || span.attempt_id.iter().all(|id| state.attempt(id).is_some())
            }),
            RunEvent::AttemptEnded { id, outcome, spend } => self.end(Some(id), *outcome, spend.seconds),
            RunEvent::ReportRejected(rejection) => {
                if let Some(span) = self.latest(Some(&rejection.attempt)) {
                    span.outcome = AttemptOutcome::Rejected;
                }
            }
            _ => {}
        }
    }

    fn follow_runner(&mut self, event: &RunEvent, state: &RunState) {
        if let Some(runner) = &mut self.runner {
            runner.has_failed |= match event {
                RunEvent::Checked(check) => !check.receipt.passed() && check.origin != CheckOrigin::FailingSuite,
                RunEvent::Proved(_) => state
                    .round()
                    .proof
                    .iter()
                    .any(|proof| proof.verdict() != ProofVerdict::Pass),
                _ => false,
            };
        }
        let label = if state.driven { runners_work(state.step()) } else { None };
        if label == self.runner.map(|runner| runner.label) {
            return;
        }
        if let Some(runner) = self.runner {
            let outcome = if runner.has_failed {
                AttemptOutcome::Failed
            } else if state.pause().is_some() || state.step() == RunStep::Cancelled {
                AttemptOutcome::Interrupted
            } else {
                AttemptOutcome::Accepted
            };
            self.end(None, outcome, 0.);
        }
        self.runner = label.map(|label| RunnerActivity {
            label,
            has_failed: false,
        });
        if let Some(label) = label {
            self.begin(None, "Runner".to_owned(), None, label);
        }
    }

    fn begin(&mut self, role: Option<Role>, lane_name: String, attempt_id: Option<AttemptId>, label: &str) {
        if self.spans.len() == MAX_SPANS {
            self.spans.pop_front();
        }
        let span = TimelineSpan {
            attempt_id,
            label: label.to_owned(),
            from: self.worked,
            to: self.worked,
            outcome: AttemptOutcome::Running,
        };
        self.spans.push_back(TimelineSpanInLane { role, lane_name, span });
    }

    /// An attempt's own `seconds` cover what it did after its supervisor's last event.
    fn end(&mut self, id: Option<&AttemptId>, outcome: AttemptOutcome, seconds: f64) {
        let worked = self.worked;
        let Some(span) = self.latest(id) else { return };
        span.to = worked.max(span.from + seconds);
        span.outcome = outcome;
        self.worked = span.to;
    }

    fn latest(&mut self, id: Option<&AttemptId>) -> Option<&mut TimelineSpan> {
        self.spans
            .iter_mut()
            .map(|placed| &mut placed.span)
            .rfind(|span| span.attempt_id.as_ref() == id)
    }

    /// `busy_for` is the time since the last event, if the run is at work.
    pub fn chart(&self, busy_for: Option<f64>) -> TimelineChart {
        let to = self.worked + busy_for.unwrap_or(0.);
        let from = if self.spans.len() == MAX_SPANS {
            self.spans[0].span.from
        } else {
            0.
        };
        let mut spans = Vec::from_iter(&self.spans);
        spans.sort_by_key(|placed| (placed.role.is_none(), placed.role));
        let mut lanes: Vec<TimelineLane> = Vec::new();
        for TimelineSpanInLane {
            lane_name: name, span, ..
        } in spans
        {
            let span = match span.outcome {
                AttemptOutcome::Running if busy_for.is_none() => TimelineSpan {
                    to,
                    outcome: AttemptOutcome::Interrupted,
                    ..span.clone()
                },
                AttemptOutcome::Running => TimelineSpan { to, ..span.clone() },
                _ => span.clone(),
            };
            match lanes.iter_mut().find(|lane| lane.name == *name) {
                Some(lane) => lane.spans.push(span),
                None => lanes.push(TimelineLane {
                    name: name.clone(),
                    spans: vec![span],
                }),
            }
        }
        TimelineChart {
            from,
            to,
            lanes,
            stops: self.stops.iter().rev().copied().filter(|at| *at >= from).collect(),
        }
    }
}
