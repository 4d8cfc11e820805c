//! How one plan differs from another, and which accepted work outlasts the difference.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::checkpoint::Checkpoint;
use super::contract::Contract;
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

pub const UNJUDGED: &str = "it was built, and not yet accepted";
