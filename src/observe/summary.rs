//! A run as one row of the list.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;

use super::followed::Glimpse;
use crate::host::redaction::line;
use crate::run::account::Conclusion;
use crate::run::ids::RunId;
use crate::run::schema::Moment;
use crate::run::status::{Status, Surroundings};
use crate::run::workflow::Workflow;

const WIDTH: usize = 200;

/// Its source is not looked at, so only the run's own page can say that a result has gone stale.
#[derive(Clone, Default, Serialize, JsonSchema)]
pub struct Summary {
    pub run_id: String,
    pub group: Group,
    /// The start of the request, on one line.
    pub task: String,
    /// As in `status --json`, or `UNREADABLE`.
    pub status: &'static str,
    pub phase: &'static str,
    /// The `kind` of what it needs from a person.
    pub needs: Option<&'static str>,
    pub stop_reason: Option<String>,
    pub milestones: usize,
    pub accepted_milestones: usize,
    /// A floor, while any stage is unpriced.
    pub cost_usd: f64,
    pub unpriced_stages: usize,
    pub workflow: Workflow,
    pub conclusion: Option<Conclusion>,
    pub unproven: bool,
    pub merged: bool,
    #[schemars(with = "Option<Moment>")]
    pub started_at: Option<Timestamp>,
    #[schemars(with = "Option<Moment>")]
    pub updated_at: Option<Timestamp>,
}

/// In the order of the list.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Group {
    #[default]
    NeedsYou,
    Running,
    Finished,
}

impl Summary {
    pub fn of(Glimpse { state, story, supervisor_alive, .. }: Glimpse) -> Summary {
        let around = Surroundings { supervisor_alive, completion_current: true, ..Surroundings::default() };
        let status = Status::new(state, &around);
        Summary {
            run_id: status.run_id.to_string(),
            group: match status.needs {
                Some(_) => Group::NeedsYou,
                None if state.is_finished() => Group::Finished,
                None => Group::Running,
            },
            task: line(status.request, WIDTH),
            status: status.status,
            phase: status.phase,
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
            updated_at: Some(story.updated_at),
        }
    }

    pub fn unreadable(id: &RunId, error: &anyhow::Error) -> Summary {
        let stop_reason = Some(line(&format!("{error:#}"), 2 * WIDTH));
        Summary { run_id: id.to_string(), status: "UNREADABLE", stop_reason, ..Summary::default() }
    }
}
