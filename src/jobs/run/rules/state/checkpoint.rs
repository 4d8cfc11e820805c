//! What is kept of an accepted milestone, and how far the current one has come.

use schemars::JsonSchema;
use serde::Serialize;

use super::RunState;
use crate::jobs::run::rules::types::checkpoint::{MilestoneCheckpoint, PATIENCE};
use crate::jobs::run::rules::types::contract::Milestone;
use crate::jobs::run::rules::types::report::TesterJudgement;
use crate::jobs::run::rules::types::step::RunStep;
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
    pub replan: Option<ReplanStatus>,
    pub seconds: f64,
    pub budget_seconds: Option<f64>,
}

/// What another round would mean, after several that have passed no new criterion.
#[derive(Clone, Copy, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "Replan")]
pub enum ReplanStatus {
    /// Another round must take another approach.
    Required,
    /// Another round would pause the run.
    Spent,
}

impl RunState {
    pub fn milestone_progress(&self) -> MilestoneProgress<'_> {
        let current = self.current();
        let time = self.budget(LimitKind::MilestoneSeconds);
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
    pub fn replan(&self) -> Option<ReplanStatus> {
        let rounds = self.execution.fruitless_rounds;
        if rounds == 0 || !rounds.is_multiple_of(PATIENCE) || self.reviews_a_new_pass() {
            return None;
        }
        let is_spent = self
            .budget(LimitKind::Replans)
            .limit
            .is_some_and(|limit| f64::from(rounds / PATIENCE) > limit);
        Some(if is_spent {
            ReplanStatus::Spent
        } else {
            ReplanStatus::Required
        })
    }

    /// A criterion's first pass counts once it has reached the reviewer, and so has outlived the runner's checks.
    fn reviews_a_new_pass(&self) -> bool {
        if self.step() != RunStep::Stage(Role::CompletionReviewer) {
            return false;
        }
        let Some(validation) = &self.round().validation else {
            return false;
        };
        let mut results = validation.report.criteria.iter();
        results.any(|result| result.result == TesterJudgement::Pass && !self.execution.passed.contains(&result.id))
    }
}

impl MilestoneCheckpoint {
    pub fn of(state: &RunState, milestone: &Milestone) -> MilestoneCheckpoint {
        let was_batched = state.assignment().group.len() > 1;
        let mut paths = state.paths_of(milestone);
        let mut logs = Vec::new();
        // The changes and the logs of a batch belong to no one milestone.
        if !was_batched {
            paths.extend(state.assignment().changes.iter().map(|change| change.path.clone()));
            logs.extend(state.round().logs().map(|(log, hash)| (log.clone(), hash.clone())));
        }
        if let Some(earlier) = state.execution.checkpoints.get(&milestone.id) {
            paths.extend_from_slice(&earlier.paths);
        }
        paths.sort();
        paths.dedup();
        MilestoneCheckpoint {
            revision: state.planning.revision,
            tree: state.source().tree.clone(),
            paths,
            logs,
            was_batched,
        }
    }
}
