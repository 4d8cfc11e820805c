//! The last word on every decision: whether the run goes on, and whether the stage that is due may be paid for.

use super::RunTransition;
use crate::jobs::run::rules::state::budget::limits_before;
use crate::jobs::run::rules::state::incident;
use crate::jobs::run::rules::types::action::Approval;
use crate::jobs::run::rules::types::event::{AttemptLaunch, RunEvent};
use crate::jobs::run::rules::types::input::RunWork;
use crate::jobs::run::rules::types::pause::{Pause, PauseTiming};
use crate::jobs::run::rules::types::step::RunStep;
use crate::model::ids::{AttemptId, Role};

impl RunTransition {
    pub(super) fn admit(&mut self, work_has_ended: bool) {
        if self.state.driven {
            match self.state.pause_asked {
                Some(when @ PauseTiming::Now) => self.pause(Pause::Requested(when)),
                Some(when) if when > PauseTiming::AfterStage && self.is_at_a_boundary(work_has_ended) => {
                    self.pause(Pause::Requested(when));
                }
                _ => self.go_on(),
            }
        }
        if work_has_ended
            && !self.state.uninspected
            && let Some((pause, by)) = self.state.resumed.clone()
        {
            self.emit(RunEvent::Approved {
                approval: Approval::Resume { pause },
                by: Some(by),
            });
        }
    }

    /// Whether a stop now would cut nothing short but a wait.
    pub(super) fn is_at_a_boundary(&self, work_has_ended: bool) -> bool {
        let is_worth_finishing = |work: &RunWork| match work {
            RunWork::Member(_, work) => **work != RunWork::Wait,
            RunWork::Attempt(_) => true,
            _ => !work_has_ended && self.state.lane().recovery.wait.is_none(),
        };
        !self.state.work_due().iter().any(is_worth_finishing)
    }

    /// Starts whatever is due in the run, or in the lane of the member in focus.
    pub(super) fn go_on(&mut self) {
        self.recover();
        let state = &self.state;
        if !state.driven || state.pause().is_some() || state.uninspected || state.lane().recovery.wait.is_some() {
            return;
        }
        // A member does not start again while the run waits for its siblings to reach a boundary.
        let is_awaited = state.pause_asked > Some(PauseTiming::AfterStage) || !state.queued.is_empty();
        match state.step() {
            RunStep::Stage(role) if state.running().is_none() && !(is_awaited && state.focus.is_some()) => {
                self.launch(role)
            }
            RunStep::Batch => self.advance_batch(),
            _ => {}
        }
    }

    /// Journals the intent to run the stage, unless something holds it.
    fn launch(&mut self, role: Role) {
        if self.is_held_to_package(role) || self.is_held_to_a_small_change(role) {
            return;
        }
        if role == Role::Tester && self.is_held_by_free_checks() {
            return;
        }
        let original = self.state.lane().rejections.first().map(|rejection| &rejection.attempt);
        let repaired_binding = original
            .and_then(|id| self.state.attempt(id))
            .map(|attempt| attempt.launch.binding.clone());
        let is_repair = repaired_binding.is_some();
        for kind in limits_before(self.role_for_limits(role), is_repair) {
            if self.state.budget(*kind).is_exhausted() && !self.extend(*kind) {
                return self.pause(Pause::Budget(*kind));
            }
        }
        let state = &self.state;
        if let Some(attempt) = state.attempt_that_escapes_the_cap() {
            return self.pause(Pause::Unpriced(attempt.clone()));
        }
        // A member that waits here is looked at again when a sibling's attempt ends.
        if !state.has_room_for_another_attempt() {
            return;
        }
        if state.planning.approved
            && let Some(failure) = incident::held(state)
        {
            return self.pause(Pause::Incident(failure.clone()));
        }
        let own_route = state.route(role);
        let route = match state.free_route(role, self.now) {
            Some(route) => route,
            None if self.waits_for_a_reset(role) => return,
            // Only the engine's own refusal stops a run.
            None => own_route.clone(),
        };
        let state = &self.state;
        self.emit(RunEvent::AttemptStarted(AttemptLaunch {
            id: self.next_attempt_id(role),
            role,
            in_place_of: (route != own_route).then_some(own_route),
            route,
            is_repair,
            member: state.focus.clone(),
            binding: repaired_binding.unwrap_or_else(|| state.binding(role)),
        }));
    }

    /// A diagnosis of stalled work is worth its price only if that work can follow, so it needs the same room.
    fn role_for_limits(&self, role: Role) -> Role {
        let state = &self.state;
        let diagnoses_a_stall = state.step() == RunStep::Stage(Role::Resolver)
            && state.round().blocked.is_none()
            && state.round().disputes.is_empty();
        match &state.assignment().task {
            Some(task) if diagnoses_a_stall => task.role(),
            _ => role,
        }
    }

    /// An id such as `003/builder-02`, or `003/builder-M2-01` for a member of a batch.
    fn next_attempt_id(&self, role: Role) -> AttemptId {
        let state = &self.state;
        let member = state
            .focus
            .as_ref()
            .map_or(String::new(), |id| format!("{}-", id.in_a_name()));
        let prefix = format!("{:03}/{}-{member}", state.iteration.max(1), role.key());
        let number = 1 + state
            .own_attempts()
            .filter(|attempt| attempt.launch.id.0.starts_with(&prefix))
            .count();
        AttemptId(format!("{prefix}{number:02}"))
    }
}
