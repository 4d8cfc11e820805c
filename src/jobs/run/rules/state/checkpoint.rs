//! What is kept of an accepted milestone, and how far the current one has come.

use schemars::JsonSchema;
use serde::Serialize;

use super::RunState;
use crate::jobs::run::rules::types::checkpoint::{Checkpoint, PATIENCE};
use crate::jobs::run::rules::types::contract::Milestone;
use crate::jobs::run::rules::types::report::Judgement;
use crate::jobs::run::rules::types::step::Step;
use crate::model::ids::{CriterionId, MilestoneId, Role};
use crate::model::limits::LimitKind;

/// The current milestone or batch, for `status` and for its reviewer.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "MilestoneStanding")]
pub struct MilestoneProgress<'a> {
    pub milestone_ids: Vec<&'a MilestoneId>,
    pub passed_criteria: Vec<&'a CriterionId>,
    /// This one included.
    pub rounds_without_progress: u32,
    pub replan: Option<Replan>,
    pub seconds: f64,
    pub budget_seconds: Option<f64>,
}

#[derive(Clone, Copy, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Replan {
    /// Another round must take another approach.
    Required,
    /// Another round would pause the run.
    Spent,
}

impl RunState {
    pub fn standing(&self) -> MilestoneProgress<'_> {
        let (current, time) = (self.current(), self.budget(LimitKind::MilestoneSeconds));
        let criteria = current.iter().flat_map(|milestone| &milestone.criteria);
        MilestoneProgress {
            milestone_ids: current.iter().map(|milestone| &milestone.id).collect(),
            passed_criteria: criteria.filter(|id| self.execution.passed.contains(id)).collect(),
            rounds_without_progress: self.execution.fruitless_rounds,
            replan: self.replan(),
            seconds: time.spent,
            budget_seconds: time.limit,
        }
    }

    /// What it would mean to follow the current round with another on the same work.
    pub fn replan(&self) -> Option<Replan> {
        let (execution, rounds) = (&self.execution, self.execution.fruitless_rounds);
        // A pass counts once it has reached the reviewer, and so has outlived the runner's checks.
        let under_review =
            self.round().validation.iter().filter(|_| self.step() == Step::Stage(Role::CompletionReviewer));
        let mut results = under_review.flat_map(|validation| &validation.report.criteria);
        let gains = results.any(|result| result.result == Judgement::Pass && !execution.passed.contains(&result.id));
        let is_spent = self.budget(LimitKind::Replans).limit.is_some_and(|limit| f64::from(rounds / PATIENCE) > limit);
        let is_due = rounds > 0 && rounds.is_multiple_of(PATIENCE) && !gains;
        is_due.then_some(if is_spent { Replan::Spent } else { Replan::Required })
    }
}

impl Checkpoint {
    pub fn of(state: &RunState, milestone: &Milestone) -> Checkpoint {
        let execution = &state.execution;
        let earlier = execution.checkpoints.get(&milestone.id).into_iter().flat_map(|earlier| earlier.paths.clone());
        let was_batched = state.assignment().group.len() > 1;
        let changed = state.assignment().changes.iter().filter(|_| !was_batched).map(|change| change.path.clone());
        let mut paths: Vec<_> = state.paths_of(milestone).into_iter().chain(changed).chain(earlier).collect();
        paths.sort();
        paths.dedup();
        let logs = state.round().logs().filter(|_| !was_batched).map(|(log, hash)| (log.clone(), hash.clone()));
        let (revision, tree) = (state.planning.revision, state.source().tree.clone());
        Checkpoint { revision, tree, paths, logs: logs.collect(), was_batched }
    }
}
