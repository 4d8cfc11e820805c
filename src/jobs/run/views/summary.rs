//! A run as one row of the list.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;

use super::live_run::RunSnapshot;
use crate::host::secrets::redaction::{line, redact};
use crate::jobs::run::rules::summaries::analysis_report::AnalysisConclusion;
use crate::jobs::run::rules::summaries::live_run_info::LiveRunInfo;
use crate::jobs::run::rules::summaries::status::RunStatusReport;
use crate::jobs::run::rules::types::pause::Pause;
use crate::jobs::run::rules::types::recovery::LaunchDelay;
use crate::jobs::run::rules::types::workflow::Workflow;
use crate::model::ids::RunId;
use crate::model::schema::UtcTimestamp;

const WIDTH: usize = 200;

/// A run as one row of the list.
#[derive(Clone, Default, Serialize, JsonSchema)]
#[schemars(rename = "Summary")]
pub struct RunSummary {
    pub run_id: String,
    pub group: RunListGroup,
    /// The start of the request, on one line.
    pub task: String,
    /// As in `status --json`, or `UNREADABLE`.
    pub status: &'static str,
    pub phase: &'static str,
    /// The `kind` of what it needs from a person.
    pub needs: Option<&'static str>,
    pub stop_reason: Option<String>,
    /// The command that gives what it needs.
    pub command: Option<String>,
    /// It has stopped only because someone asked it to.
    pub was_asked_to_pause: bool,
    /// Its wait for an engine, while it has a supervisor.
    pub waiting: Option<LaunchDelay>,
    /// It is complete, and its source or its evidence has changed since.
    pub stale: bool,
    pub milestones: usize,
    pub accepted_milestones: usize,
    /// A floor, while any stage is unpriced.
    pub cost_usd: f64,
    pub unpriced_stages: usize,
    pub workflow: Workflow,
    pub conclusion: Option<AnalysisConclusion>,
    pub unproven: bool,
    pub merged: bool,
    #[schemars(with = "Option<UtcTimestamp>")]
    pub started_at: Option<Timestamp>,
    #[schemars(with = "Option<UtcTimestamp>")]
    pub updated_at: Option<Timestamp>,
}

// The part of the list that a run is shown in.
/// In the order of the list.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "Group")]
pub enum RunListGroup {
    #[default]
    NeedsYou,
    Running,
    /// It waits for the queue.
    Queued,
    Finished,
}

impl RunSummary {
    pub fn of(
        RunSnapshot {
            state,
            history,
            supervisor_alive,
            ..
        }: RunSnapshot,
        stale: bool,
    ) -> RunSummary {
        let live_info = LiveRunInfo {
            supervisor_alive,
            completion_current: !stale,
            selector: vec!["--run-dir".to_owned(), state.start.run_id.to_string()],
            ..LiveRunInfo::default()
        };
        let status = RunStatusReport::new(state, &live_info);
        RunSummary {
            run_id: status.run_id.to_string(),
            group: match status.needs {
                _ if state.is_held_by_the_queue() => RunListGroup::Queued,
                Some(_) => RunListGroup::NeedsYou,
                None if state.is_finished() => RunListGroup::Finished,
                None => RunListGroup::Running,
            },
            task: line(status.request, WIDTH),
            status: status.status,
            phase: status.phase,
            command: status.needs.as_ref().map(|need| redact(&need.command)),
            was_asked_to_pause: matches!(state.pause(), Some(Pause::Requested(_))),
            waiting: status.waiting.filter(|_| supervisor_alive && state.driven).cloned(),
            stale,
            needs: status.needs.map(|need| need.kind.name()),
            stop_reason: status.stop_reason.map(|reason| line(&reason, WIDTH)),
            milestones: status.milestones.len(),
            accepted_milestones: status.milestones.iter().filter(|row| row.status == "accepted").count(),
            cost_usd: status.cost.usd,
            unpriced_stages: status.cost.unpriced_stages,
            workflow: status.workflow,
            conclusion: status.conclusion,
            unproven: status.unproven,
            merged: status.merged,
            started_at: Some(status.started_at),
            updated_at: Some(history.updated_at),
        }
    }

    pub fn unreadable(id: &RunId, error: &anyhow::Error) -> RunSummary {
        let stop_reason = Some(line(&format!("{error:#}"), 2 * WIDTH));
        RunSummary {
            run_id: id.to_string(),
            status: "UNREADABLE",
            stop_reason,
            ..RunSummary::default()
        }
    }
}
