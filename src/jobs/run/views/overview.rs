//! One run in full: its status, who is at work, a summary of its plan, its timeline and its conversation.

use std::collections::VecDeque;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;

use super::live_run::{NumberedMessage, RunSnapshot};
use super::timeline::TimelineChart;
use crate::jobs::run::rules::state::proving;
use crate::jobs::run::rules::summaries::live_run_info::LiveRunInfo;
use crate::jobs::run::rules::summaries::messages::{self, speaker};
use crate::jobs::run::rules::summaries::plan_summary::{self, PlanComparison, PlanNote};
use crate::jobs::run::rules::summaries::status::RunStatusReport;
use crate::jobs::run::rules::types::input::RunWork;
use crate::model::clocks::ClockReading;
use crate::model::ids::{AttemptId, MilestoneId, Role};
use crate::model::machine::Machine;
use crate::model::progress::RUNNER;
use crate::model::schema::UtcTimestamp;

/// The most rows of each list that grows with the run. `status --json` has them whole.
const MAX_ROWS: usize = 200;

/// Every key of `status --json`, and more. `attempts`, `incidents` and `checkpoints` hold only the latest 200.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Overview")]
pub struct RunOverview<'a> {
    #[serde(flatten)]
    pub status: RunStatusReport<'a>,
    pub attempt_count: usize,
    #[schemars(with = "UtcTimestamp")]
    pub updated_at: Timestamp,
    /// It will pause when the work under way is saved.
    pub pausing: bool,
    /// It waits for a review of a source or a log that has changed since, so it needs a resume first.
    pub stale_review: bool,
    pub at_work: Vec<ActiveActor>,
    #[serde(rename = "briefing")]
    pub plan_summary: Option<PlanSummary>,
    pub timeline: TimelineChart,
    /// The latest 100, oldest first.
    pub messages: &'a VecDeque<NumberedMessage>,
}

/// An actor that has work now.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "AtWork")]
pub struct ActiveActor {
    pub who: String,
    pub attempt_id: Option<AttemptId>,
    pub doing: String,
    pub seconds: f64,
    /// The watchdog's, once an attempt is launched.
    pub clocks: Option<ClockReading>,
}

/// What a person is told about a plan before they approve it.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Briefing")]
pub struct PlanSummary {
    pub token: String,
    pub approved: bool,
    /// False while the request leaves out what the runner must know.
    pub approvable: bool,
    /// The addresses that may approve. Empty for anyone.
    pub approvers: Vec<String>,
    pub warnings: Vec<String>,
    pub notes: Vec<PlanNote>,
    pub comparisons: Vec<PlanComparison>,
}

impl<'a> RunOverview<'a> {
    pub fn of(snapshot: RunSnapshot<'a>, live_info: &'a LiveRunInfo, stale_review: bool) -> RunOverview<'a> {
        let RunSnapshot { state, history, .. } = snapshot;
        let mut status = RunStatusReport::new(state, live_info);
        status.attempts.drain(..state.attempts.len().saturating_sub(MAX_ROWS));
        status.incidents = &state.incidents[state.incidents.len().saturating_sub(MAX_ROWS)..];
        status.checkpoints = &state.restore_points[state.restore_points.len().saturating_sub(MAX_ROWS)..];
        RunOverview {
            status,
            attempt_count: state.attempts.len(),
            updated_at: history.updated_at,
            pausing: state.driven && state.pause_asked.is_some(),
            stale_review,
            at_work: at_work(snapshot, live_info),
            plan_summary: state.planning.contract.as_ref().map(|contract| PlanSummary {
                token: state.plan_token(),
                approved: state.planning.approved,
                approvable: proving::unstated(state).is_none(),
                approvers: state.settings.require_approver.clone(),
                warnings: plan_summary::warnings(state, contract),
                notes: plan_summary::notes(state, contract, live_info),
                comparisons: plan_summary::comparisons(state),
            }),
            timeline: history.timeline.chart(snapshot.busy_for()),
            messages: &history.messages,
        }
    }
}

pub fn at_work(snapshot: RunSnapshot, live_info: &LiveRunInfo) -> Vec<ActiveActor> {
    let Some(seconds) = snapshot.busy_for() else {
        return Vec::new();
    };
    let state = snapshot.state;
    let plain = |who: String, doing: String| ActiveActor {
        who,
        attempt_id: None,
        doing,
        seconds,
        clocks: None,
    };
    let describe = |member: Option<&MilestoneId>, work: &RunWork| match work {
        RunWork::Attempt(id) => {
            let who = speaker(state.attempt(id)?.launch.role, member);
            let clocks = live_info
                .active_stages
                .iter()
                .find(|stage| stage.attempt_id == *id)
                .map(|stage| stage.activity.clone());
            let (doing, seconds) = clocks
                .as_ref()
                .map_or(("", 0.), |read| (&read.doing, read.elapsed_seconds));
            Some(ActiveActor {
                who,
                attempt_id: Some(id.clone()),
                doing: doing.to_owned(),
                seconds,
                clocks,
            })
        }
        RunWork::Wait => {
            let batch_member = member.and_then(|id| state.batch.as_ref()?.member(id));
            let lane = batch_member.map_or(state.lane(), |member| &member.lane);
            let wait = lane.recovery.wait.as_ref()?;
            Some(plain(
                speaker(Role::Resolver, member),
                messages::waiting(wait.reason, wait.seconds),
            ))
        }
        _ => Some(plain(
            RUNNER.into(),
            messages::runners_work(state.step())
                .unwrap_or("looking at the source")
                .into(),
        )),
    };
    let row = |work: &RunWork| match work {
        RunWork::Member(id, work) => describe(Some(id), work),
        _ => describe(None, work),
    };
    state.next().iter().filter_map(row).collect()
}
