//! What is kept of an accepted milestone, and how far the current one has come.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::budget::LimitKind;
use super::contract::Milestone;
use super::event::Step;
use super::report::Judgement;
use super::state::RunState;
use crate::model::ids::{CommitId, CriterionId, MilestoneId, Role, TreeId};

/// This many rounds with no newly passing criterion call for another approach.
pub const PATIENCE: u32 = 3;

/// What a later plan needs in order to take the milestone as done.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Checkpoint {
    /// Of the plan that it was accepted under.
    pub revision: u32,
    /// The latest tree that is known to hold its work unchanged.
    pub tree: TreeId,
    /// What it owns, and what else it changed.
    pub paths: Vec<String>,
    /// Each log of its evidence, with its hash.
    pub logs: Vec<(String, String)>,
    pub was_batched: bool,
}

/// What a milestone's Builder made of one commit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SavedWork {
    pub milestone: MilestoneId,
    pub from: CommitId,
    pub to: CommitId,
}

impl Checkpoint {
    pub(super) fn of(state: &RunState, milestone: &Milestone) -> Checkpoint {
        let execution = &state.execution;
        let earlier = execution.checkpoints.get(&milestone.id).into_iter().flat_map(|earlier| earlier.paths.clone());
        let was_batched = execution.group.len() > 1;
        let changed = execution.changes.iter().filter(|_| !was_batched).map(|change| change.path.clone());
        let mut paths: Vec<_> = state.paths_of(milestone).into_iter().chain(changed).chain(earlier).collect();
        paths.sort();
        paths.dedup();
        let logs = execution.round.logs().filter(|_| !was_batched).map(|(log, hash)| (log.clone(), hash.clone()));
        let (revision, tree) = (state.planning.revision, state.source.tree.clone());
        Checkpoint { revision, tree, paths, logs: logs.collect(), was_batched }
    }
}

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
            execution.round.validation.iter().filter(|_| self.step == Step::Stage(Role::CompletionReviewer));
        let mut results = under_review.flat_map(|validation| &validation.report.criteria);
        let gains = results.any(|result| result.result == Judgement::Pass && !execution.passed.contains(&result.id));
        let is_spent = self.budget(LimitKind::Replans).limit.is_some_and(|limit| f64::from(rounds / PATIENCE) > limit);
        let is_due = rounds > 0 && rounds.is_multiple_of(PATIENCE) && !gains;
        is_due.then_some(if is_spent { Replan::Spent } else { Replan::Required })
    }
}
