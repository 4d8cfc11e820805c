//! What a plan is likely to cost, going by the project's earlier runs.

use crate::git::repository::Repository;
use crate::jobs::run::rules::state::RunState;
use crate::jobs::run::rules::types::step::RunStep;
use crate::jobs::run::store::run_list;
use crate::model::ids::Role;

/// Only so many of the latest runs are read.
const RUNS_READ: usize = 20;

/// A sentence for a plan that waits for approval. It is `None` until a priced run with the same Builder has completed.
pub fn of(repository: &Repository, state: &RunState) -> Option<String> {
    let milestones = state.planning.contract.as_ref()?.milestones.len();
    let latest = run_list::all(&repository.runs()).take(RUNS_READ);
    let earlier = latest.filter_map(|(_, earlier)| earlier.ok());
    let alike = earlier.filter(|earlier| earlier.settings.route(Role::Builder) == state.settings.route(Role::Builder));
    let mut costs: Vec<_> = alike
        .filter_map(|earlier| usd_for_a_milestone(&earlier))
        .map(|usd| usd * milestones as f64)
        .collect();
    costs.sort_by(f64::total_cmp);
    match costs[..] {
        [] => None,
        [only] => Some(format!("about ${only:.2} more, going by one earlier run")),
        [least, .., most] => {
            let middle = f64::midpoint(costs[(costs.len() - 1) / 2], costs[costs.len() / 2]);
            Some(format!(
                "about ${middle:.2} more (${least:.2} to ${most:.2}), going by {} earlier runs",
                costs.len()
            ))
        }
    }
}

/// What a planned run paid for each milestone after its planning. A run with an unpriced attempt would say too little.
fn usd_for_a_milestone(run: &RunState) -> Option<f64> {
    if run.step() != RunStep::Complete || run.is_quick() || run.has_adopted_work {
        return None;
    }
    let milestones = run.contract()?.milestones.len();
    let mut usd = 0.;
    for attempt in &run.attempts {
        if !matches!(
            attempt.launch.role,
            Role::Reproducer | Role::Planner | Role::PlanReviewer
        ) {
            usd += attempt.spend.usd()?;
        }
    }
    Some(usd / milestones as f64)
}
