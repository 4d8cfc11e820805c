//! Which accepted milestones a revised plan takes as done.

use super::RunState;
use crate::jobs::run::rules::types::contract::{Contract, Milestone};
use crate::jobs::run::rules::types::plan_revision::CarriedWork;
use crate::model::ids::MilestoneId;

/// For the draft that is about to be approved.
pub fn carried_work(state: &RunState) -> CarriedWork {
    let (planning, execution, mut carried_work) = (&state.planning, &state.execution, CarriedWork::default());
    let Some((old, new)) = planning.last_approved.as_ref().zip(planning.contract.as_ref()) else { return carried_work };
    let goal = |plan: &Contract| Contract { acceptance_criteria: Vec::new(), milestones: Vec::new(), ..plan.clone() };
    let has_same_goal = goal(old) == goal(new);
    for milestone in new.milestones.iter().filter(|milestone| is_unchanged(milestone, old, new)) {
        let id = &milestone.id;
        carried_work.granted_paths.extend(execution.granted_paths.get(id).map(|paths| (id.clone(), paths.clone())));
        carried_work
            .bound
            .extend(milestone.criteria.iter().filter_map(|id| Some((id.clone(), execution.bound.get(id)?.clone()))));
        let checkpoint = execution.checkpoints.get(id).filter(|_| execution.accepted.contains(id));
        let why = match checkpoint {
            None if execution.carried.contains_key(id) => "it has been carried once already",
            None if execution.to_revalidate.contains_key(id) => &execution.to_revalidate[id],
            None => continue,
            _ if !has_same_goal => "the plan's goal has changed",
            _ if milestone.criteria.iter().flat_map(|id| new.criterion(id)).any(|one| one.human_review) => {
                "it needs a person's review"
            }
            Some(checkpoint) if checkpoint.was_batched => "it was accepted in a batch",
            Some(checkpoint) => {
                carried_work.carried.insert(id.clone(), checkpoint.clone());
                continue;
            }
        };
        carried_work.to_revalidate.insert(id.clone(), why.to_owned());
    }
    let is_gone = |carried_work: &CarriedWork, id: &MilestoneId| !carried_work.carried.contains_key(id);
    while let Some(id) = new.dependant(|id| is_gone(&carried_work, id), |id| !is_gone(&carried_work, id)) {
        carried_work.carried.remove(id);
        carried_work.to_revalidate.insert(id.clone(), PREREQUISITE.to_owned());
    }
    // Its dependants stay carried, and count once it is accepted again.
    for milestone in &new.milestones {
        let mut blocking = state.ledger.open().filter(|entry| entry.finding.blocking);
        let finding = blocking.find(|entry| entry.criteria.iter().any(|id| milestone.criteria.contains(id)));
        if let Some(entry) = finding.filter(|_| carried_work.carried.remove(&milestone.id).is_some()) {
            carried_work.to_revalidate.insert(milestone.id.clone(), format!("finding {} is open", entry.id));
        }
    }
    carried_work
}

pub const PREREQUISITE: &str = "a milestone that it depends on is not carried";

fn is_unchanged(milestone: &Milestone, old: &Contract, new: &Contract) -> bool {
    old.milestone(&milestone.id) == Some(milestone)
        && milestone.criteria.iter().all(|id| old.criterion(id) == new.criterion(id))
}
