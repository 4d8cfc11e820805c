//! The sources that a run can go back to, and what going back undoes. Nothing that was spent is given back.

use std::collections::BTreeSet;

use super::RunState;
use crate::jobs::run::rules::types::lane::TaskAssignment;
use crate::jobs::run::rules::types::restore_point::RestorePoint;
use crate::jobs::run::rules::types::round::Round;
use crate::model::ids::MilestoneId;
use crate::model::independent_tests::{IndependentResult, IndependentTest};

const START: &str = "start";
const RESTORED: &str = "its work was restored from a checkpoint";

impl RunState {
    /// A milestone that was accepted twice is meant as it was last accepted.
    pub fn restore_point(&self, name: &str) -> Option<&RestorePoint> {
        self.restore_points.iter().rfind(|point| point.name == name)
    }
}

pub fn note_the_start(state: &mut RunState) {
    if state.restore_points.is_empty() {
        note(state, START.to_owned(), None, false);
    }
}

/// A parallel Builder's work is in a tree of its own, so the run cannot go back to it.
pub fn note_a_build(state: &mut RunState) {
    let milestone = state.milestone().map(|milestone| milestone.id.clone());
    if let Some(launch) = state.running().filter(|_| state.focus.is_none() && milestone.is_some()) {
        note(state, launch.id.0.clone(), milestone, false);
    }
}

pub fn note_an_acceptance(state: &mut RunState, id: &MilestoneId) {
    note(state, id.0.clone(), Some(id.clone()), true);
}

fn note(state: &mut RunState, name: String, milestone_id: Option<MilestoneId>, accepted: bool) {
    state.restore_points.push(RestorePoint {
        name,
        source: state.source().clone(),
        milestone_id,
        accepted,
        parent: state.lane().checkpoint.clone(),
        steps: state.steps.len(),
    });
}

/// Makes the state that of the checkpoint which a person has asked for.
pub fn go_back(state: &mut RunState) {
    let Some(point) = state.restoring.take() else { return };
    let points = &mut state.restore_points;
    let Some(place) = points.iter().rposition(|known| known.name == point.name) else {
        return;
    };
    // The members of a batch are accepted on one source, so they stay or go together.
    let is_accepted_with_it = |later: &&RestorePoint| point.accepted && later.source == point.source;
    let kept = place + 1 + points[place + 1..].iter().take_while(is_accepted_with_it).count();
    let undone: BTreeSet<_> = points.drain(kept..).filter_map(|later| later.milestone_id).collect();
    reopen_milestones(state, &undone);
    drop_the_testers_tests(state);
    state.steps.truncate(point.steps);
    if let Some(step) = state.steps.last_mut().filter(|step| step.from == point.parent) {
        step.to = point.source.commit.clone();
    }
    state.standing_verdict = None;
    state.reopening.yield_to_the_plan();
    // The work that failed is undone, or is to be tried afresh.
    state.incidents.clear();
    let lane = state.lane_mut();
    lane.source = point.source;
    lane.checkpoint = point.parent;
    lane.assignment = TaskAssignment::default();
}

/// Takes back what was known of the `undone` milestones. Work that is there and is not accepted is checked first.
fn reopen_milestones(state: &mut RunState, undone: &BTreeSet<MilestoneId>) {
    let points = state.restore_points.iter();
    let built: BTreeSet<_> = points.filter_map(|known| known.milestone_id.clone()).collect();
    let execution = &mut state.execution;
    let stays = |id: &MilestoneId| built.contains(id) && !undone.contains(id);
    execution.accepted.retain(stays);
    execution.carried.retain(|id, _| stays(id));
    execution.checkpoints.retain(|id, _| stays(id));
    execution.to_revalidate.clear();
    for id in &built {
        if !execution.accepted.contains(id) && !execution.carried.contains_key(id) {
            execution.to_revalidate.insert(id.clone(), RESTORED.to_owned());
        }
    }
    for milestone in state.planning.contract.iter().flat_map(|plan| &plan.milestones) {
        if undone.contains(&milestone.id) {
            execution.named_tests.retain(|id, _| !milestone.criteria.contains(id));
        }
        // The start of such a run holds work too.
        if state.has_adopted_work && !built.contains(&milestone.id) {
            execution
                .to_revalidate
                .insert(milestone.id.clone(), RESTORED.to_owned());
        }
    }
    execution.previous = Round::default();
}

/// Tests that are still held are tried on the next source like any others. Those that were committed have gone with
/// their commit, which was the run's last.
fn drop_the_testers_tests(state: &mut RunState) {
    if state.independent_tests.held.is_some() {
        return;
    }
    let why = "The run was restored to a checkpoint.";
    super::independent::let_go(state, IndependentTest::is_held, IndependentResult::Dropped, why);
}
