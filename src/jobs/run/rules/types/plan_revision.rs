//! How one plan differs from another, and which accepted work outlasts the difference.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::checkpoint::MilestoneCheckpoint;
use super::contract::Contract;
use crate::model::ids::{CriterionId, MilestoneId};

/// One value that differs between two plans.
#[derive(Debug, PartialEq, Serialize, JsonSchema)]
#[schemars(rename = "Difference")]
pub struct PlanDifference {
    /// Such as `outcome`, `C2` or `M1.affected_paths`.
    pub key: String,
    pub before: Value,
    pub after: Value,
}

/// Compares two plans. Criteria and milestones are matched by id, so their order is no difference.
pub fn differences(old: &Contract, new: &Contract) -> Vec<PlanDifference> {
    let mut old = json!(old);
    let mut new = json!(new);
    let old_criteria = take_by_id(&mut old, "acceptance_criteria");
    let new_criteria = take_by_id(&mut new, "acceptance_criteria");
    let old_milestones = take_by_id(&mut old, "milestones");
    let new_milestones = take_by_id(&mut new, "milestones");

    let mut found = Vec::new();
    compare("", &old, &new, &mut found);
    compare("", &old_criteria, &new_criteria, &mut found);
    compare("", &old_milestones, &new_milestones, &mut found);
    found
}

/// Takes a list out of `plan`, and returns it as an object whose keys are the items' ids.
fn take_by_id(plan: &mut Value, list: &str) -> Value {
    let items = plan[list].take().as_array().cloned().unwrap_or_default();
    items
        .into_iter()
        .map(|item| (item["id"].as_str().unwrap_or_default().to_owned(), item))
        .collect()
}

fn compare(key: &str, before: &Value, after: &Value, found: &mut Vec<PlanDifference>) {
    if let Some((old, new)) = before.as_object().zip(after.as_object()) {
        for name in old.keys().chain(new.keys().filter(|name| !old.contains_key(*name))) {
            compare(
                format!("{key}.{name}").trim_start_matches('.'),
                &before[name],
                &after[name],
                found,
            );
        }
    } else if before != after {
        found.push(PlanDifference {
            key: key.to_owned(),
            before: before.clone(),
            after: after.clone(),
        });
    }
}

/// What a new plan takes over from the last. A milestone that has changed is in no part of it, and is built again.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CarriedWork {
    /// Each counts as accepted while its files and logs stay as they were.
    pub carried: BTreeMap<MilestoneId, MilestoneCheckpoint>,
    /// The milestones that are to be validated again, each with the reason that it is not carried.
    pub to_revalidate: BTreeMap<MilestoneId, String>,
    pub granted_paths: BTreeMap<MilestoneId, Vec<String>>,
    /// The tests that Builders have named.
    #[serde(rename = "bound")]
    pub named_tests: BTreeMap<CriterionId, Vec<String>>,
}

/// Why a milestone that was left before its acceptance is validated again.
pub const UNJUDGED: &str = "it was built, and not yet accepted";
