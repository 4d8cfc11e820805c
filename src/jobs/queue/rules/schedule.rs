//! Which task has the next turn, and with what share of the cap on cost.

use super::state::{QueueState, QueuedTask};
use super::types::{RunStanding, Turn, TurnKind};
use crate::model::cost_cap::{FIRST_GUESS_USD, ROUNDING_USD};
use crate::model::ids::{Role, TaskId};

/// The turn that is to begin now, if any is. Landing comes first, then planning, and then building.
pub fn next_turn(state: &QueueState) -> Option<(TaskId, Turn)> {
    let running: Vec<_> = state.turns().map(|(_, turn)| turn.kind).collect();
    let open_slots = state.orders.jobs.saturating_sub(running.len());
    if !state.is_driven || state.stop.is_some() || open_slots == 0 {
        return None;
    }
    let due = due_turns(state);
    let of_kind = |kind| due.iter().filter(move |(_, due)| *due == kind).map(|(task, _)| *task);
    let share_among = |count: usize| state.free_usd().map(|free| free / count.clamp(1, open_slots) as f64);

    let to_land = of_kind(TurnKind::Land).min_by_key(|task| Some(task.spec.id) != state.last_to_land);
    if let Some(task) = to_land.filter(|_| !running.contains(&TurnKind::Land)) {
        // A landing is free unless it finds a fault, so it goes on whatever is left.
        let sharers = 1 + due.len() - of_kind(TurnKind::Land).count();
        return Some((
            task.spec.id,
            Turn {
                kind: TurnKind::Land,
                share_usd: share_among(sharers),
            },
        ));
    }
    for kind in [TurnKind::Plan, TurnKind::Build] {
        if kind == TurnKind::Build && running.contains(&TurnKind::Plan) {
            return None;
        }
        let even_share = share_among(of_kind(kind).count());
        for task in of_kind(kind) {
            let Some((free, even_share)) = state.free_usd().zip(even_share) else {
                return Some((task.spec.id, Turn { kind, share_usd: None }));
            };
            // A turn that outruns its share has its attempt stopped, so near the cap fewer run at once.
            let likely = state.dearest_run_usd.get(&kind).copied().unwrap_or(FIRST_GUESS_USD);
            let ample = 2. * likely.max(task.too_little_usd.unwrap_or(0.));
            let share = even_share.max(ample).min(free);
            if is_of_use(state, task, kind, share) && (share >= ample || running.is_empty()) {
                return Some((
                    task.spec.id,
                    Turn {
                        kind,
                        share_usd: Some(share),
                    },
                ));
            }
            // What the running turns leave over goes to this task, and not to a later one.
            if !running.is_empty() {
                return None;
            }
        }
    }
    None
}

impl QueueState {
    /// Whether what the cap has left after `spent_usd` is too little for the task to go on.
    pub fn lacks_the_money_for(&self, task: &QueuedTask, spent_usd: f64) -> bool {
        let kind = if task.is_planned() {
            TurnKind::Build
        } else {
            TurnKind::Plan
        };
        let left = self.orders.cap_usd.map(|cap| (cap - spent_usd).max(0.));
        left.is_some_and(|left| !is_of_use(self, task, kind, left))
    }
}

/// Whether the share has room for the task's next attempt, as far as can be told.
fn is_of_use(state: &QueueState, task: &QueuedTask, kind: TurnKind, share: f64) -> bool {
    let has_not_begun = task.report.is_none() || task.standing() == RunStanding::AwaitsItsTurn;
    if has_not_begun {
        let first_role = if kind == TurnKind::Plan {
            Role::Planner
        } else {
            Role::Builder
        };
        return share > 0. && share + ROUNDING_USD >= state.likely_usd.get(&first_role).copied().unwrap_or(0.);
    }
    // Work that is under way may lack only the runner's own checks, so it is tried once with any share.
    task.too_little_usd
        .is_none_or(|too_little| share > too_little + ROUNDING_USD)
}

/// The turn that each task could take if there were room, in the order of the queue.
fn due_turns(state: &QueueState) -> Vec<(&QueuedTask, TurnKind)> {
    let mut due = Vec::new();
    // Each further task would make one more call that nobody can count.
    let is_held = state.cannot_keep_its_cap();
    for task in state.tasks.values().filter(|task| task.turn.is_none()) {
        let Some(kind) = wanted_turn(state, task) else { continue };
        let is_ready = if kind == TurnKind::Plan {
            // A Planner is told what the earlier tasks' plans promise.
            state
                .parents(task)
                .all(|parent| parent.is_planned() || parent.standing() == RunStanding::AwaitsApproval)
        } else {
            !state.orders.plans_only && state.unmet_parents(task).next().is_none()
        };
        if is_ready && (!is_held || task.escapes_the_cap() || kind == TurnKind::Land) {
            due.push((task, kind));
        }
    }
    due
}

fn wanted_turn(state: &QueueState, task: &QueuedTask) -> Option<TurnKind> {
    if task.trouble.is_some() {
        return None;
    }
    let can_go_on = match task.standing() {
        RunStanding::Complete => return state.orders.merges.then_some(TurnKind::Land),
        RunStanding::Unfinished | RunStanding::AwaitsItsTurn | RunStanding::OutOfMoney => true,
        RunStanding::Paused => !task.has_been_tried,
        RunStanding::AwaitsApproval => state.orders.approves && !task.has_been_tried,
        RunStanding::Busy | RunStanding::NeedsADecision | RunStanding::Landed | RunStanding::Cancelled => false,
    };
    can_go_on.then_some(if task.is_planned() {
        TurnKind::Build
    } else {
        TurnKind::Plan
    })
}
