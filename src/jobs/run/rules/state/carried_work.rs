//! Which accepted milestones a revised plan takes as done.

use super::{ExecutionState, RunState, quick};
use crate::jobs::run::rules::types::contract::{Contract, Milestone};
use crate::jobs::run::rules::types::plan_revision::CarriedWork;

/// What the draft that is about to be approved takes over from the last approved plan.
pub fn carried_work(state: &RunState) -> CarriedWork {
    let mut work = CarriedWork::default();
    let Some(new) = &state.planning.contract else {
        return work;
    };
    if holds_unplanned_work(state) {
        for milestone in &new.milestones {
            work.to_revalidate.insert(milestone.id.clone(), UNPLANNED.to_owned());
        }
        return work;
    }
    let Some(old) = &state.planning.last_approved else {
        return work;
    };
    let has_same_goal = goal_of(old) == goal_of(new);
    for milestone in new
        .milestones
        .iter()
        .filter(|milestone| is_unchanged(milestone, old, new))
    {
        keep_grants_and_tests(&mut work, &state.execution, milestone);
        carry_or_revalidate(&mut work, &state.execution, milestone, new, has_same_goal);
    }
    revalidate_dependants(&mut work, new);
    // The dependants of a milestone with an open finding stay carried, and count once it is accepted again.
    for milestone in &new.milestones {
        let mut blocking = state.ledger.open().filter(|entry| entry.finding.blocking);
        let finding = blocking.find(|entry| entry.criteria.iter().any(|id| milestone.criteria.contains(id)));
        if let Some(entry) = finding
            && work.carried.remove(&milestone.id).is_some()
        {
            work.to_revalidate
                .insert(milestone.id.clone(), format!("finding {} is open", entry.id));
        }
    }
    work
}

const UNPLANNED: &str = "its work was made before this plan";

/// Whether the source holds work that no Builder has to make again: adopted work, or a quick change that needs a plan.
fn holds_unplanned_work(state: &RunState) -> bool {
    let is_the_first_plan = state.planning.last_approved.is_none();
    // A follow-up adopts the change that was reviewed, and asks for something more.
    let is_offered_as_done = state.has_adopted_work && state.start.follows.is_none();
    (is_offered_as_done && is_the_first_plan)
        || quick::outgrown(state).is_some()
        || quick::lacks_only_a_proven_test(state)
}

/// A plan without its criteria and milestones.
fn goal_of(plan: &Contract) -> Contract {
    Contract {
        acceptance_criteria: Vec::new(),
        milestones: Vec::new(),
        ..plan.clone()
    }
}

fn keep_grants_and_tests(work: &mut CarriedWork, execution: &ExecutionState, milestone: &Milestone) {
    if let Some(paths) = execution.granted_paths.get(&milestone.id) {
        work.granted_paths.insert(milestone.id.clone(), paths.clone());
    }
    for id in &milestone.criteria {
        if let Some(tests) = execution.named_tests.get(id) {
            work.named_tests.insert(id.clone(), tests.clone());
        }
    }
}

/// Decides on one unchanged milestone. One that was never built is neither carried nor validated.
fn carry_or_revalidate(
    work: &mut CarriedWork,
    execution: &ExecutionState,
    milestone: &Milestone,
    plan: &Contract,
    has_same_goal: bool,
) {
    let id = &milestone.id;
    let checkpoint = execution
        .checkpoints
        .get(id)
        .filter(|_| execution.accepted.contains(id));
    let mut criteria = milestone.criteria.iter().flat_map(|id| plan.criterion(id));
    let needs_a_person = criteria.any(|criterion| criterion.human_review);
    let why = match checkpoint {
        None if execution.carried.contains_key(id) => "it has been carried once already",
        None if execution.to_revalidate.contains_key(id) => &execution.to_revalidate[id],
        None => return,
        Some(_) if !has_same_goal => "the plan's goal has changed",
        Some(_) if needs_a_person => "it needs a person's review",
        Some(checkpoint) if checkpoint.was_batched => "it was accepted in a batch",
        Some(checkpoint) => {
            work.carried.insert(id.clone(), checkpoint.clone());
            return;
        }
    };
    work.to_revalidate.insert(id.clone(), why.to_owned());
}

/// A milestone is carried only if everything that it depends on is carried too.
fn revalidate_dependants(work: &mut CarriedWork, plan: &Contract) {
    while let Some(id) = plan.dependant(|id| !work.carried.contains_key(id), |id| work.carried.contains_key(id)) {
        work.carried.remove(id);
        work.to_revalidate.insert(id.clone(), PREREQUISITE.to_owned());
    }
}

pub const PREREQUISITE: &str = "a milestone that it depends on is not carried";

fn is_unchanged(milestone: &Milestone, old: &Contract, new: &Contract) -> bool {
    old.milestone(&milestone.id) == Some(milestone)
        && milestone
            .criteria
            .iter()
            .all(|id| old.criterion(id) == new.criterion(id))
}
