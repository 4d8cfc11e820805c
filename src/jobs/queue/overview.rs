//! The queue on one screen: what needs a person, what is running, what waits and why, and what has landed.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;

use super::folder::QueueFolder;
use super::rules::state::{QueueState, QueuedTask};
use super::rules::types::{RunStanding, TaskSpec, TurnKind};
use super::store;
use crate::git::repository::Repository;
use crate::host::secrets::redaction::line;
use crate::jobs::run::views::run_index::RunIndex;
use crate::jobs::run::views::summary::{RunListGroup, RunSummary};
use crate::model::ids::{TaskId, list};
use crate::model::schema::UtcTimestamp;
use anyhow::Result;

const WIDTH: usize = 200;

/// What `queue status --json` prints. Each text in it is redacted.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Queue")]
pub struct QueueOverview {
    /// Always `queue`. It tells a `notify-command` this from a run's status.
    pub kind: &'static str,
    /// `RUNNING`, `COMPLETE`, `WAITING_FOR_USER`, `INTERRUPTED`, `PAUSED_COST_LIMIT`, or `PAUSED` for any other rest.
    pub status: &'static str,
    pub stop_reason: Option<String>,
    /// The command that goes on with the tasks that need no decision, if there are any.
    pub command: Option<String>,
    pub supervisor_alive: bool,
    /// It will pause when the work under way is saved.
    pub pausing: bool,
    /// Whether the latest `queue run` had `--merge`.
    pub merges: bool,
    pub jobs: Option<usize>,
    pub tasks: Vec<QueueRow>,
    pub cost: QueueCost,
}

/// What the queue's runs have cost together.
#[derive(Serialize, JsonSchema)]
pub struct QueueCost {
    /// A floor, while any stage is unpriced. It includes the tasks that were removed since the last `queue clear`.
    pub usd: f64,
    pub unpriced_stages: usize,
    pub cap_usd: Option<f64>,
}

/// One task of the queue.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "QueueTask")]
pub struct QueueRow {
    pub id: TaskId,
    /// Its run's status, or `QUEUED` while it has no run.
    pub status: &'static str,
    pub run_id: Option<String>,
    pub merged: bool,
    pub group: QueueGroup,
    /// The start of the request, on one line.
    pub task: String,
    pub issue: Option<String>,
    pub after: Vec<TaskId>,
    /// What it is doing, what it waits for, or why it has stopped.
    pub note: Option<String>,
    /// When its wait for an engine ends.
    #[schemars(with = "Option<UtcTimestamp>")]
    pub waits_until: Option<Timestamp>,
    /// The `kind` of what its run needs from a person.
    pub needs: Option<&'static str>,
    /// The command that gives that.
    pub command: Option<String>,
    pub unproven: bool,
    pub cost_usd: f64,
}

// The part of the screen that a task is shown in.
#[derive(Clone, Copy, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum QueueGroup {
    NeedsYou,
    Running,
    Waiting,
    Complete,
    Landed,
    Cancelled,
}

impl QueueOverview {
    pub fn read(repository: &Repository, runs: &RunIndex) -> Result<QueueOverview> {
        let folder = QueueFolder::of(repository);
        // A supervisor that ends or starts while the journal is read must not pass for one that has died.
        let was_alive = folder.has_a_supervisor();
        let state = store::read(&folder)?;
        Ok(QueueOverview::of(&state, runs, was_alive || folder.has_a_supervisor()))
    }

    /// Each run is shown as its own journal has it now, whatever the queue last heard of it.
    fn of(state: &QueueState, runs: &RunIndex, supervisor_alive: bool) -> QueueOverview {
        let mut cost = QueueCost {
            usd: state.removed_usd,
            unpriced_stages: 0,
            cap_usd: state.orders.cap_usd,
        };
        let mut rows: Vec<QueueRow> = Vec::new();
        let mut is_any_out_of_money = false;
        let spent_usd = state.spent_usd();
        for task in state.tasks.values() {
            let run_dir = task.run_id.as_ref().and_then(|id| runs.find(&id.0));
            let run = run_dir.and_then(|run_dir| runs.summary(&run_dir));
            let mut row = row_of(task, run.as_ref(), supervisor_alive);
            let cancelled_parent = state
                .parents(task)
                .find(|parent| parent.standing() == RunStanding::Cancelled);
            if let Some(parent) = cancelled_parent.filter(|_| row.group == QueueGroup::Waiting) {
                let command = format!("autocode queue remove {}", row.id);
                row.group = QueueGroup::NeedsYou;
                row.note = Some(format!(
                    "It starts from {}, which was cancelled. Take it out: {command}",
                    parent.spec.id
                ));
                row.command = Some(command);
            }
            if row.group == QueueGroup::Waiting && row.note.is_none() {
                let parents = unmet_parents(state, task, &rows);
                row.note = Some(if !parents.is_empty() {
                    format!("It waits for {}.", list(parents))
                } else if state.lacks_the_money_for(task, spent_usd) {
                    is_any_out_of_money = true;
                    "It waits for room under the cap on cost.".to_owned()
                } else {
                    "It waits for its turn.".to_owned()
                });
            }
            if row.group == QueueGroup::Complete && state.orders.merges {
                let parents = unmet_parents(state, task, &rows);
                row.note = (!parents.is_empty()).then(|| format!("It lands after {}.", list(parents)));
            }
            cost.usd += row.cost_usd;
            cost.unpriced_stages += run.map_or(0, |run| run.unpriced_stages);
            rows.push(row);
        }
        let has = |group| rows.iter().any(|row| row.group == group);
        let is_all_done = rows.iter().all(|row| is_done(state, row));
        let (status, stop_reason) = if supervisor_alive {
            ("RUNNING", None)
        } else if is_all_done {
            ("COMPLETE", None)
        } else if state.is_driven {
            (
                "INTERRUPTED",
                Some("Its supervisor ended while work was under way.".to_owned()),
            )
        } else if state.stop.is_some() {
            (
                "PAUSED",
                Some(line(
                    state.failure.as_deref().unwrap_or("A pause was asked for."),
                    WIDTH,
                )),
            )
        } else if state.cannot_keep_its_cap() {
            (
                "PAUSED_COST_LIMIT",
                Some(
                    "The queue's cap cannot be kept, since an attempt has no price. Say what one counts as.".to_owned(),
                ),
            )
        } else if is_any_out_of_money {
            (
                "PAUSED_COST_LIMIT",
                Some("The queue's cap on cost has no room for another attempt.".to_owned()),
            )
        } else if has(QueueGroup::NeedsYou) {
            ("WAITING_FOR_USER", None)
        } else {
            ("PAUSED", None)
        };
        let mut command = "autocode queue run".to_owned();
        if state.orders.merges || status == "COMPLETE" {
            command += " --merge";
        }
        if state.cannot_keep_its_cap() {
            command += " --unpriced-usd 1";
        } else if let Some(cap) = cost.cap_usd.filter(|_| status == "PAUSED_COST_LIMIT") {
            command += &format!(" --max-cost-usd {}", (spent_usd + cap).ceil());
        }
        let is_at_an_end = |row: &QueueRow| matches!(row.group, QueueGroup::Landed | QueueGroup::Cancelled);
        let command = if !rows.iter().all(is_at_an_end) {
            Some(command)
        } else {
            has(QueueGroup::Cancelled).then(|| "autocode queue clear".to_owned())
        };
        QueueOverview {
            kind: "queue",
            status,
            stop_reason,
            command: command.filter(|_| !supervisor_alive),
            supervisor_alive,
            pausing: supervisor_alive && state.stop.is_some(),
            merges: state.orders.merges,
            jobs: Some(state.orders.jobs).filter(|jobs| *jobs > 0),
            tasks: rows,
            cost,
        }
    }

    pub fn in_group(&self, group: QueueGroup) -> Vec<&QueueRow> {
        self.tasks.iter().filter(|row| row.group == group).collect()
    }
}

fn is_done(state: &QueueState, row: &QueueRow) -> bool {
    row.group == QueueGroup::Landed || (row.group == QueueGroup::Complete && !state.orders.merges)
}

fn row_of(task: &QueuedTask, run: Option<&RunSummary>, supervisor_alive: bool) -> QueueRow {
    let turn = task.turn.filter(|_| supervisor_alive);
    let (group, note) = match (run, turn, &task.trouble) {
        (Some(run), ..) if run.merged => (QueueGroup::Landed, None),
        (Some(run), ..) if run.status == "CANCELLED" => (QueueGroup::Cancelled, None),
        (Some(run), ..) if let Some(wait) = &run.waiting => {
            (QueueGroup::Waiting, Some(format!("It waits {}.", wait.reason.words())))
        }
        (_, Some(turn), _) => (QueueGroup::Running, Some(what_is_done_in(turn.kind).to_owned())),
        (Some(run), ..) if run.group == RunListGroup::Running => (QueueGroup::Running, None),
        (_, _, Some(trouble)) => (QueueGroup::NeedsYou, Some(line(trouble, 2 * WIDTH))),
        (None, ..) => (QueueGroup::Waiting, None),
        (Some(run), ..) => match run.group {
            RunListGroup::Finished => (QueueGroup::Complete, None),
            RunListGroup::NeedsYou if !is_continued_by_the_queue(run, supervisor_alive) => {
                (QueueGroup::NeedsYou, run.stop_reason.clone())
            }
            _ => (QueueGroup::Waiting, None),
        },
    };
    // The advice of a run that the queue could not move on would be about something else.
    let stopped = run.filter(|_| group == QueueGroup::NeedsYou && task.trouble.is_none());
    QueueRow {
        id: task.spec.id,
        status: run.map_or("QUEUED", |run| run.status),
        run_id: run.map(|run| run.run_id.clone()),
        merged: group == QueueGroup::Landed,
        group,
        task: line(&title_of(&task.spec), WIDTH),
        issue: task.spec.issue.clone(),
        after: task.spec.after.clone(),
        note,
        waits_until: run.and_then(|run| Some(run.waiting.as_ref()?.until)),
        needs: stopped.and_then(|run| run.needs),
        command: stopped.and_then(|run| run.command.clone()),
        unproven: run.is_some_and(|run| run.unproven),
        cost_usd: run.map_or(task.usd(), |run| run.cost_usd),
    }
}

/// An issue's request quotes its title on the third line.
fn title_of(spec: &TaskSpec) -> String {
    match (&spec.issue, spec.request.lines().nth(2)) {
        (Some(url), Some(title)) => format!(
            "#{}{}",
            url.rsplit('/').next().unwrap_or_default(),
            title.trim_start_matches('>')
        ),
        _ => spec.request.clone(),
    }
}

/// A run that was only stopped with the queue needs no decision.
fn is_continued_by_the_queue(run: &RunSummary, supervisor_alive: bool) -> bool {
    run.status == "INTERRUPTED" || (run.was_asked_to_pause && !supervisor_alive)
}

fn what_is_done_in(kind: TurnKind) -> &'static str {
    match kind {
        TurnKind::Plan => "It is being planned.",
        TurnKind::Build => "It is being built.",
        TurnKind::Land => "It is being proven on the branch's head, and then lands.",
    }
}

/// `earlier` holds the rows before the task's own, and so those of its parents.
fn unmet_parents(state: &QueueState, task: &QueuedTask, earlier: &[QueueRow]) -> Vec<TaskId> {
    let row_of = |id: &TaskId| {
        earlier
            .binary_search_by_key(id, |row| row.id)
            .ok()
            .map(|place| &earlier[place])
    };
    let parents = task.spec.after.iter().filter_map(row_of);
    parents
        .filter(|parent| !is_done(state, parent))
        .map(|parent| parent.id)
        .collect()
}
