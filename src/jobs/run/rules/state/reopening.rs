//! A run that has more to do under the plan that it has, since its base has moved or its pull request has feedback.

use std::fmt;
use std::mem::take;

use schemars::JsonSchema;
use serde::Serialize;

use super::{RunState, quick, restoring};
use crate::jobs::run::rules::types::reopening::{Guards, PullRequestFeedback, SyncRequest};
use crate::jobs::run::rules::types::round::Round;
use crate::jobs::run::rules::types::step::RunStep;
use crate::model::ids::{CommitId, Revision, some_of};
use crate::model::reason::ProofReasonCode;
use crate::model::scope;

/// What a run has to keep in mind until it is complete again.
#[derive(Clone, Debug, Default)]
pub struct Reopening {
    /// The move whose work is still to be put into the run's tree.
    pub pending: Option<SyncRequest>,
    /// The step at which the latest move found the run. It goes on from there once the new base is measured.
    pub interrupted_step: Option<RunStep>,
    /// The base and the source from before the latest move, if that moved any work.
    pub work_before: Option<[Revision; 2]>,
    /// The round in which a complete run was judged, with the source that its clean move has made.
    judged: Option<(Round, Revision)>,
    /// Each file that a move could not merge. The runner looks for markers in them until the run is complete.
    pub conflicts: Vec<String>,
    /// No proof has seen those files without their markers yet.
    pub has_open_conflicts: bool,
    /// The files that the new base has changed, in which a failure may have to be mended.
    incoming: Vec<String>,
    /// Every milestone was accepted, so a Builder's task is about the work as a whole.
    is_about_the_whole: bool,
    /// The work is one commit on the base, which each Builder's commit replaces. So none that fails is left behind.
    pub mends_one_commit: bool,
    pub guards: Guards,
    /// Each round of a pull request's feedback, oldest first.
    pub feedback: Vec<PullRequestFeedback>,
    /// The latest of those is being answered.
    answers_feedback: bool,
}

/// One move of a run's work onto another base.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[schemars(rename = "Sync")]
pub struct SyncRecord {
    pub from: CommitId,
    pub onto: CommitId,
    /// The run's commit before the move.
    pub source_before: CommitId,
    pub conflicts: Vec<String>,
    /// Those of them that Git could not mark. The runner cannot tell whether a Builder has resolved these.
    pub unmarked: Vec<String>,
}

impl fmt::Display for SyncRecord {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "The work was moved from {:.12} onto {:.12}", self.from, self.onto)?;
        match &self.conflicts[..] {
            [] => f.write_str(", with no conflict."),
            conflicts => write!(f, ", with conflicts in {}.", some_of(conflicts)),
        }?;
        if !self.unmarked.is_empty() {
            write!(
                f,
                " Git could mark none in {}, so look at which side stands there.",
                some_of(&self.unmarked)
            )?;
        }
        Ok(())
    }
}

impl Reopening {
    /// The run is complete.
    pub fn close(&mut self) {
        *self = Reopening {
            guards: take(&mut self.guards),
            feedback: take(&mut self.feedback),
            ..Reopening::default()
        };
    }

    /// A new plan, or a return to a checkpoint, says by itself what is to be built and where.
    pub fn yield_to_the_plan(&mut self) {
        self.guards.checks.clear();
        self.interrupted_step = None;
        self.judged = None;
        self.is_about_the_whole = false;
        self.mends_one_commit = false;
    }

    pub fn open_feedback(&self) -> Option<&str> {
        let latest = self.feedback.last().filter(|_| self.answers_feedback)?;
        Some(&latest.text)
    }

    pub fn has_answered(&self, item: &str) -> bool {
        let mut items = self.feedback.iter().flat_map(|round| &round.items);
        items.any(|known| known == item)
    }
}

impl RunState {
    /// Why the run cannot be moved as it stands.
    pub fn obstacle_to_a_sync(&self) -> Option<&'static str> {
        if self.merged {
            Some("This run is merged, so its work is on the branch already.")
        } else if self.start.in_place {
            Some("This run works in your checkout, so it has no branch to move.")
        } else if self.contract().is_none() {
            Some("Only a run with an approved plan has work to move.")
        } else if self.running().is_some() || self.batch.is_some() || self.step() == RunStep::Land {
            Some("Work is unfinished. Resume the run first, so that it is not lost.")
        } else {
            None
        }
    }

    /// What a Builder may change, given the paths of its own task. A complete run's conflicts come first and alone.
    pub(super) fn paths_after_a_reopening(&self, mut own: Vec<String>) -> Vec<String> {
        let reopening = &self.reopening;
        if reopening.is_about_the_whole && reopening.has_open_conflicts {
            own = self.execution.granted_paths.values().flatten().cloned().collect();
        } else if reopening.is_about_the_whole {
            let milestones = self.contract().into_iter().flat_map(|plan| &plan.milestones);
            own = milestones.flat_map(|milestone| self.paths_of(milestone)).collect();
            let package = self.settings.package.as_deref().unwrap_or_default();
            // Nobody has approved these paths, so they are held to what a quick run may touch.
            let is_harmless = |path: &&String| !quick::is_protected(path) && scope::is_within(path, package);
            own.extend(reopening.incoming.iter().filter(is_harmless).cloned());
        }
        for path in &reopening.conflicts {
            if !own.contains(path) {
                own.push(path.clone());
            }
        }
        own
    }

    /// Whether the source is a clean move of work that was complete, and no agent has been called for it since.
    pub fn can_keep_the_judgement(&self) -> bool {
        let judged = self.reopening.judged.as_ref();
        judged.is_some_and(|(_, source)| source == self.source())
    }
}

/// The base changes at once, so that the supervisor which moves the work already checks it against the new one.
pub fn change_the_base(state: &mut RunState, request: &SyncRequest) {
    let before = [state.start.base.clone(), state.source().clone()];
    let has_work = before[0].tree != before[1].tree;
    if has_work {
        state.syncs.push(SyncRecord {
            from: before[0].commit.clone(),
            onto: request.base.commit.clone(),
            source_before: before[1].commit.clone(),
            conflicts: request.conflicts.clone(),
            unmarked: request.unmarked.clone(),
        });
    }
    let step = state.step();
    let is_complete = step == RunStep::Complete;
    let judged = match state.reopening.judged.take() {
        _ if is_complete => Some(state.round().clone()),
        Some((round, source)) if source == before[1] => Some(round),
        _ => None,
    };
    let reopening = &mut state.reopening;
    reopening.interrupted_step.get_or_insert(step);
    reopening.work_before = has_work.then_some(before);
    reopening.judged = judged
        .filter(|_| request.conflicts.is_empty())
        .map(|round| (round, request.source.clone()));
    reopening.conflicts.extend_from_slice(&request.conflicts);
    reopening.has_open_conflicts |= !request.conflicts.is_empty();
    reopening.incoming.extend_from_slice(&request.incoming);
    reopening.is_about_the_whole |= is_complete;
    reopening.guards = request.guards.clone();
    reopening.pending = Some(request.clone());
    state.start.head = request.head.clone();
    state.start.base = request.base.clone();
    if let Some(earlier) = &mut state.start.follows {
        // A person may have renamed or changed them on the way to the new base. The suite holds those that are left.
        earlier.guards.clear();
    }
}

pub fn take_the_moved_work(state: &mut RunState) {
    let Some(request) = state.reopening.pending.take() else {
        return;
    };
    if let Some((reproduction, moved)) = state.analysis.reproduction.as_mut().zip(request.reproduction) {
        reproduction.source = moved;
    }
    state.reopening.mends_one_commit = request.source != request.base;
    state.steps.clear();
    state.unused_work.clear();
    state.incidents.clear();
    state.standing_verdict = None;
    state.execution.fruitless_rounds = 0;
    state.execution.previous = Round::default();
    // Going back to a source on the old base would undo what the new one has brought.
    state.restore_points.clear();
    state.lane_mut().continue_from(request.base);
    restoring::note_the_start(state);
    let lane = state.lane_mut();
    lane.source = request.source;
    lane.assignment.round = Round::default();
    lane.assignment.changes = request.changes;
    lane.assignment.unchanged_builds = 0;
}

pub fn keep_the_judgement(state: &mut RunState) {
    let Some((judged, source)) = state.reopening.judged.take() else {
        return;
    };
    let round = &mut state.lane_mut().assignment.round;
    round.validation = judged.validation;
    if let Some(validation) = &mut round.validation {
        validation.source = source;
        // The runner holds the tests that the Tester wrote, so they are not new to this round.
        validation.report.tests.clear();
    }
    round.review = judged.review;
    round.human_accepted = judged.human_accepted;
    round.completion_accepted = judged.completion_accepted;
    round.refuted = judged.refuted;
    round.keeps_the_judgement = true;
}

pub fn take_feedback(state: &mut RunState, feedback: &PullRequestFeedback) {
    state.reopening.feedback.push(feedback.clone());
    state.reopening.answers_feedback = true;
    state.reopening.is_about_the_whole = true;
    state.execution.fruitless_rounds = 0;
}

pub fn note_the_proof(state: &mut RunState) {
    let mut reasons = state.round().proof.iter().flat_map(|proof| &proof.reasons);
    state.reopening.has_open_conflicts = reasons.any(|reason| reason.code == ProofReasonCode::ConflictLeft);
}
