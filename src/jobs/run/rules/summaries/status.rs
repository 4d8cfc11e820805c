//! A run as `status --json` and `state.json` show it.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Value, json};

use super::analysis_report::AnalysisConclusion;
use super::cost::RunCost;
use super::evidence::{self, LatestEvidence};
use super::live_run_info::LiveRunInfo;
use super::required_action::{self, RequiredAction};
use crate::jobs::run::rules::state::checkpoint::MilestoneProgress;
use crate::jobs::run::rules::state::{ApprovalRecord, Attempt, RunState, proving};
use crate::jobs::run::rules::types::batch_status::BatchStatus;
use crate::jobs::run::rules::types::contract::Contract;
use crate::jobs::run::rules::types::event::{AttemptOutcome, AttemptSpend};
use crate::jobs::run::rules::types::findings::FindingLedger;
use crate::jobs::run::rules::types::incident::FailureIncident;
use crate::jobs::run::rules::types::pause::Pause;
use crate::jobs::run::rules::types::plan_revision::PlanDifference;
use crate::jobs::run::rules::types::recovery::{LaunchDelay, SupervisedChild, SupervisedChildId};
use crate::jobs::run::rules::types::restore_point::RestorePoint;
use crate::jobs::run::rules::types::step::RunStep;
use crate::jobs::run::rules::types::workflow::Workflow;
use crate::model::clocks::ActiveAttempt;
use crate::model::ids::{AttemptId, MilestoneId, Role, RunId, TaskId};
use crate::model::limits::{Budget, LimitExtension, LimitKind};
use crate::model::sandbox::SandboxBackend;
use crate::model::schema::UtcTimestamp;
use crate::model::settings::Engine;

/// Where a run stands, and what it needs next.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Status")]
pub struct RunStatusReport<'a> {
    pub run_id: &'a RunId,
    pub run_dir: &'a str,
    pub project: &'a str,
    pub workspace: &'a str,
    pub branch: Option<String>,
    pub package: Option<&'a str>,
    /// Its id in the queue, if it is a task of that.
    pub queued_as: Option<&'a TaskId>,
    pub request: &'a str,
    pub workflow: Workflow,
    /// Null unless it is complete and built nothing.
    pub conclusion: Option<AnalysisConclusion>,
    #[schemars(with = "UtcTimestamp")]
    pub started_at: Timestamp,
    pub phase: &'static str,
    pub status: &'static str,
    pub stop_reason: Option<String>,
    pub needs: Option<RequiredAction<'a>>,
    pub supervisor_alive: bool,
    pub completion_current: bool,
    pub unproven: bool,
    pub merged: bool,
    /// The branch that it was merged into, or else the one that it began on. `HEAD` is a detached one.
    pub merge_target: Option<&'a str>,
    pub iteration: u32,
    pub contract: Option<&'a Contract>,
    /// From the plan that was last approved or shown, until the new one is approved.
    pub plan_changes: Option<Vec<PlanDifference>>,
    pub queued_revisions: usize,
    pub milestones: Vec<MilestoneStatusRow<'a>>,
    pub milestone_checkpoint: MilestoneProgressSummary<'a>,
    /// What `restore` can go back to, oldest first.
    pub checkpoints: &'a [RestorePoint],
    pub orchestration_batch: Option<BatchStatus>,
    pub orchestration_history: &'a [BatchStatus],
    /// Why the current milestone is built alone.
    pub serial_reason: Option<&'a str>,
    pub attempts: Vec<AttemptStatusRow<'a>>,
    /// By the name of each limit's flag.
    #[schemars(with = "BTreeMap<String, Budget>")]
    pub budgets: Value,
    pub extensions: &'a [LimitExtension],
    pub recoveries: RecoveryBudget,
    pub tool_containment: &'static str,
    /// That of the latest attempt that had a sandbox.
    pub tool_containment_backend: Option<&'a SandboxBackend>,
    pub supervision: Vec<ActorStatusRow>,
    /// The first of `active_stages`.
    pub active_stage: Option<&'a ActiveAttempt>,
    pub active_stages: &'a [ActiveAttempt],
    pub waiting: Option<&'a LaunchDelay>,
    pub incidents: &'a [FailureIncident],
    pub cost: RunCost,
    pub findings: &'a FindingLedger,
    pub approvals: &'a [ApprovalRecord],
    pub evidence: LatestEvidence<'a>,
}

/// One actor of the supervision tree.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "ChildRow")]
pub struct ActorStatusRow {
    pub actor: SupervisedChild,
    /// The milestone of a parallel Builder. Null for any other actor.
    pub milestone_id: Option<MilestoneId>,
    pub state: &'static str,
    pub restarts: u32,
}

/// The automatic recoveries that a run has used, and how many it may use.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Recoveries")]
pub struct RecoveryBudget {
    pub used: u32,
    pub ceiling: u64,
    pub timeouts_in_a_row: u32,
}

/// One milestone of the approved plan.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "MilestoneRow")]
pub struct MilestoneStatusRow<'a> {
    pub id: &'a MilestoneId,
    pub outcome: &'a str,
    pub status: &'static str,
}

/// How far the milestones have come, with those that an earlier plan accepted.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "MilestoneCheckpoint")]
pub struct MilestoneProgressSummary<'a> {
    #[serde(flatten)]
    pub progress: MilestoneProgress<'a>,
    pub carry_forward: Vec<CarriedMilestone<'a>>,
}

/// What became of a milestone that an earlier plan accepted.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Carry")]
pub struct CarriedMilestone<'a> {
    pub milestone_id: &'a MilestoneId,
    /// That plan's revision, if it is carried.
    pub carried_from: Option<u32>,
    /// Why it is validated again, if it is not.
    pub reason: Option<&'a str>,
}

/// One attempt, with what it used.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "AttemptRow")]
pub struct AttemptStatusRow<'a> {
    pub attempt_id: &'a AttemptId,
    pub role: Role,
    pub milestone_ids: &'a [MilestoneId],
    pub outcome: AttemptOutcome,
    pub error: Option<&'a str>,
    pub repair: bool,
    pub engine: Option<&'static str>,
    pub model: Option<&'a str>,
    pub effort: Option<&'a str>,
    #[schemars(with = "UtcTimestamp")]
    pub started_at: Timestamp,
    #[serde(flatten)]
    pub spend: &'a AttemptSpend,
}

impl<'a> RunStatusReport<'a> {
    pub fn new(state: &'a RunState, live_info: &'a LiveRunInfo) -> Self {
        let interrupted = state.driven && !live_info.supervisor_alive && !state.is_finished();
        let stale = state.step() == RunStep::Complete && !live_info.completion_current;
        let stop_reason = match &state.lane().pause {
            Some(pause) => Some(pause.row(state).cause),
            None if interrupted => Some("Its supervisor ended while work was under way.".to_owned()),
            None => stale.then(|| "The source or its evidence changed after completion.".to_owned()),
        };
        RunStatusReport {
            run_id: &state.start.run_id,
            run_dir: &live_info.run_dir,
            project: &live_info.project,
            workspace: &live_info.workspace,
            branch: state.start.workspace().branch().filter(|_| !live_info.lacks_a_branch),
            package: state.settings.package.as_deref(),
            queued_as: state.start.queued.as_ref().map(|place| &place.task),
            request: &state.start.request,
            workflow: state.start.workflow,
            conclusion: AnalysisConclusion::of(state),
            started_at: state.started_at,
            phase: phase(state),
            status: if interrupted { "INTERRUPTED" } else { name(state) },
            stop_reason,
            needs: required_action::of(state, live_info),
            supervisor_alive: live_info.supervisor_alive,
            completion_current: live_info.completion_current,
            unproven: state.step() == RunStep::Complete && !state.is_analysing() && proving::is_unproven(state),
            merged: state.merged,
            merge_target: state.merged_into.as_deref().or(state.start.checked_out.as_deref()),
            iteration: state.iteration,
            contract: state.planning.contract.as_ref(),
            plan_changes: state.planning.changes(),
            queued_revisions: state.queued.len(),
            milestones: milestones(state),
            milestone_checkpoint: MilestoneProgressSummary {
                progress: state.milestone_progress(),
                carry_forward: carried_milestones(state),
            },
            checkpoints: &state.restore_points,
            orchestration_batch: state
                .batch
                .as_ref()
                .map(|batch| batch.record(batch_status(state), state)),
            orchestration_history: &state.past_batches,
            serial_reason: state.execution.why_serial.as_deref(),
            attempts: state.attempts.iter().map(AttemptStatusRow::of).collect(),
            budgets: LimitKind::ALL
                .into_iter()
                .map(|kind| (kind.spec().flag, json!(state.budget(kind))))
                .collect(),
            extensions: &state.extensions,
            recoveries: RecoveryBudget {
                used: state.recoveries.used,
                ceiling: state.budget(LimitKind::Recoveries).limit.unwrap_or(0.) as u64,
                timeouts_in_a_row: state.lane().recovery.timeouts_in_a_row,
            },
            tool_containment: if state.is_uncontained {
                "uncontained_user_accepted"
            } else {
                "contained"
            },
            tool_containment_backend: state
                .attempts
                .iter()
                .rev()
                .find_map(|attempt| attempt.spend.tool_containment.as_ref()),
            supervision: supervision(state, live_info),
            active_stage: live_info.active_stages.first(),
            active_stages: &live_info.active_stages,
            waiting: state.wait(),
            incidents: &state.incidents,
            cost: RunCost::of(state),
            findings: &state.ledger,
            approvals: &state.approvals,
            evidence: evidence::latest(state),
        }
    }
}

pub fn phase(state: &RunState) -> &'static str {
    match state.step() {
        _ if state.pause().is_some() => "PAUSED_OR_BLOCKED",
        RunStep::Cancelled => "PAUSED_OR_BLOCKED",
        RunStep::Complete => "COMPLETE",
        RunStep::Approval => "AWAITING_GOAL_APPROVAL",
        _ if !state.planning.approved => "DISCOVERING",
        RunStep::Answers | RunStep::HumanReview => "WAITING_FOR_USER",
        _ if state.driven => "EXECUTING",
        _ => "READY_TO_EXECUTE",
    }
}

/// The status as the journal alone has it.
pub fn name(state: &RunState) -> &'static str {
    match (&state.lane().pause, state.step()) {
        (Some(pause), _) => pause.row(state).status,
        (_, RunStep::Complete) => "COMPLETE",
        (_, RunStep::Cancelled) => "CANCELLED",
        _ if state.driven => "RUNNING",
        _ => "WAITING_FOR_USER",
    }
}

/// A row for each kind of child and each member of the batch, and for any other child that has ever failed.
fn supervision(state: &RunState, live_info: &LiveRunInfo) -> Vec<ActorStatusRow> {
    let is_supervised = state.driven && live_info.supervisor_alive;
    let busy: BTreeSet<_> = state.work_due().iter().map(|work| state.child_for(work)).collect();
    let failed = failed_children(state);

    let mut places = BTreeSet::from(SupervisedChild::ALL.map(SupervisedChildId::from));
    for member in state.batch.iter().flat_map(|batch| &batch.members) {
        places.insert(SupervisedChildId {
            child: SupervisedChild::Builder,
            milestone: Some(member.id.clone()),
        });
    }
    places.extend(state.recoveries.restarts.keys().cloned());
    places.extend(failed.iter().cloned());

    let row = |place: SupervisedChildId| {
        let is_always_busy = matches!(place.child, SupervisedChild::Orchestrator | SupervisedChild::Watchdog);
        let child_state = if failed.contains(&place) {
            "failed"
        } else if !is_supervised {
            "stopped"
        } else if is_always_busy || busy.contains(&place) {
            "running"
        } else {
            "idle"
        };
        let restarts = state.recoveries.restarts.get(&place).copied().unwrap_or(0);
        ActorStatusRow {
            actor: place.child,
            milestone_id: place.milestone,
            state: child_state,
            restarts,
        }
    };
    places.into_iter().map(row).collect()
}

/// The children whose crash has paused the run, or a member of its batch.
fn failed_children(state: &RunState) -> Vec<SupervisedChildId> {
    let member_lanes = state
        .batch
        .iter()
        .flat_map(|batch| &batch.members)
        .map(|member| &member.lane);
    let mut failed = Vec::new();
    for lane in member_lanes.chain([&state.own_lane]) {
        if let Some(Pause::Unrecovered(fault)) = &lane.pause
            && let Some(child) = fault.crashed_child()
        {
            failed.push(child);
        }
    }
    failed
}

fn milestones(state: &RunState) -> Vec<MilestoneStatusRow<'_>> {
    let all = state.contract().into_iter().flat_map(|contract| &contract.milestones);
    all.map(|milestone| MilestoneStatusRow {
        id: &milestone.id,
        outcome: &milestone.outcome,
        status: match &milestone.id {
            id if state.execution.accepted.contains(id) => "accepted",
            id if state.is_current(id) && !state.is_finished() => "current",
            _ => "pending",
        },
    })
    .collect()
}

fn carried_milestones(state: &RunState) -> Vec<CarriedMilestone<'_>> {
    let mut rows = Vec::new();
    for (milestone_id, checkpoint) in &state.execution.carried {
        rows.push(CarriedMilestone {
            milestone_id,
            carried_from: Some(checkpoint.revision),
            reason: None,
        });
    }
    for (milestone_id, why) in &state.execution.to_revalidate {
        rows.push(CarriedMilestone {
            milestone_id,
            carried_from: None,
            reason: Some(why),
        });
    }
    rows
}

fn batch_status(state: &RunState) -> &'static str {
    match state.step() {
        RunStep::Cancelled => "CANCELLED",
        _ if state.pause().is_some() => "PAUSED",
        RunStep::Batch => "BUILDING",
        _ => "INTEGRATING",
    }
}

impl<'a> AttemptStatusRow<'a> {
    pub fn of(attempt: &'a Attempt) -> Self {
        AttemptStatusRow {
            attempt_id: &attempt.launch.id,
            role: attempt.launch.role,
            milestone_ids: &attempt.milestones,
            outcome: if attempt.is_abandoned {
                AttemptOutcome::Abandoned
            } else {
                attempt.outcome
            },
            error: attempt.error.as_deref(),
            repair: attempt.launch.is_repair,
            engine: attempt.launch.route.engine.as_ref().map(Engine::name),
            model: attempt.launch.route.model.as_deref(),
            effort: attempt.launch.route.effort.as_deref(),
            started_at: attempt.started_at,
            spend: &attempt.spend,
        }
    }
}
