//! How one plan differs from another, and which accepted work outlasts the difference.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::checkpoint::Checkpoint;
use super::contract::{Contract, Milestone};
use super::state::RunState;
use crate::model::ids::{CriterionId, MilestoneId};

#[derive(Debug, PartialEq, Serialize, JsonSchema)]
#[schemars(rename = "Difference")]
pub struct PlanDifference {
    /// Such as `outcome`, `C2` or `M1.affected_paths`.
    pub key: String,
    pub before: Value,
    pub after: Value,
}

/// Criteria and milestones are matched by id, so their order is no difference.
pub fn differences(old: &Contract, new: &Contract) -> Vec<PlanDifference> {
    let mut found = Vec::new();
    let [mut old, mut new] = [json!(old), json!(new)];
    let lists = ["acceptance_criteria", "milestones"].map(|list| {
        let by_id = |plan: &mut Value| {
            let items = plan[list].take().as_array().cloned().unwrap_or_default();
            Value::from_iter(items.into_iter().map(|item| (item["id"].as_str().unwrap_or_default().to_owned(), item)))
        };
        (by_id(&mut old), by_id(&mut new))
    });
    [(old, new)].iter().chain(&lists).for_each(|(old, new)| compare("", old, new, &mut found));
    found
}

fn compare(key: &str, before: &Value, after: &Value, found: &mut Vec<PlanDifference>) {
    if let Some((old, new)) = before.as_object().zip(after.as_object()) {
        for name in old.keys().chain(new.keys().filter(|name| !old.contains_key(*name))) {
            compare(format!("{key}.{name}").trim_start_matches('.'), &before[name], &after[name], found);
        }
    } else if before != after {
        found.push(PlanDifference { key: key.to_owned(), before: before.clone(), after: after.clone() });
    }
}

/// What a new plan takes over from the last. A milestone that has changed is in no part of it, and is built again.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CarriedWork {
    /// Each counts as accepted while its files and logs stay as they were.
    pub carried: BTreeMap<MilestoneId, Checkpoint>,
    /// Each with the reason that it is not carried.
    pub to_revalidate: BTreeMap<MilestoneId, String>,
    pub granted_paths: BTreeMap<MilestoneId, Vec<String>>,
    /// The tests that Builders have named.
    pub bound: BTreeMap<CriterionId, Vec<String>>,
}

/// For the draft that is about to be approved.
pub fn legacy(state: &RunState) -> CarriedWork {
    let (planning, execution, mut legacy) = (&state.planning, &state.execution, CarriedWork::default());
    let Some((old, new)) = planning.last_approved.as_ref().zip(planning.contract.as_ref()) else { return legacy };
    let goal = |plan: &Contract| Contract { acceptance_criteria: Vec::new(), milestones: Vec::new(), ..plan.clone() };
    let has_same_goal = goal(old) == goal(new);
    for milestone in new.milestones.iter().filter(|milestone| is_unchanged(milestone, old, new)) {
        let id = &milestone.id;
        legacy.granted_paths.extend(execution.granted_paths.get(id).map(|paths| (id.clone(), paths.clone())));
        legacy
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
                legacy.carried.insert(id.clone(), checkpoint.clone());
                continue;
            }
        };
        legacy.to_revalidate.insert(id.clone(), why.to_owned());
    }
    let is_gone = |legacy: &CarriedWork, id: &MilestoneId| !legacy.carried.contains_key(id);
    while let Some(id) = new.dependant(|id| is_gone(&legacy, id), |id| !is_gone(&legacy, id)) {
        legacy.carried.remove(id);
        legacy.to_revalidate.insert(id.clone(), PREREQUISITE.to_owned());
    }
    // Its dependants stay carried, and count once it is accepted again.
    for milestone in &new.milestones {
        let mut blocking = state.ledger.open().filter(|entry| entry.finding.blocking);
        let finding = blocking.find(|entry| entry.criteria.iter().any(|id| milestone.criteria.contains(id)));
        if let Some(entry) = finding.filter(|_| legacy.carried.remove(&milestone.id).is_some()) {
            legacy.to_revalidate.insert(milestone.id.clone(), format!("finding {} is open", entry.id));
        }
    }
    legacy
}

pub const UNJUDGED: &str = "it was built, and not yet accepted";
pub const PREREQUISITE: &str = "a milestone that it depends on is not carried";

fn is_unchanged(milestone: &Milestone, old: &Contract, new: &Contract) -> bool {
    old.milestone(&milestone.id) == Some(milestone)
        && milestone.criteria.iter().all(|id| old.criterion(id) == new.criterion(id))
}
