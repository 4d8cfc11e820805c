//! The last word on every decision: whether the run goes on, and whether the stage that is due may be paid for.

use super::Transition;
use crate::jobs::run::rules::state::budget::limits_before;
use crate::jobs::run::rules::state::incident;
use crate::jobs::run::rules::types::action::Approval;
use crate::jobs::run::rules::types::event::{AttemptLaunch, Event};
use crate::jobs::run::rules::types::input::Work;
use crate::jobs::run::rules::types::pause::{Pause, PauseTiming};
use crate::jobs::run::rules::types::step::Step;
use crate::model::ids::{AttemptId, Role};

impl Transition {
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
        if let Some((pause, by)) = self.state.resumed.clone().filter(|_| work_has_ended && !self.state.uninspected) {
            self.emit(Event::Approved { approval: Approval::Resume { pause }, by: Some(by) });
        }
    }

    /// Whether a stop now would cut nothing short but a wait.
    pub(super) fn is_at_a_boundary(&self, work_has_ended: bool) -> bool {
        let is_worth_finishing = |work: &Work| match work {
            Work::Member(_, work) => **work != Work::Wait,
            Work::Attempt(_) => true,
            _ => !work_has_ended && self.state.lane().recovery.wait.is_none(),
        };
        !self.state.work_due().iter().any(is_worth_finishing)
    }

    /// For the run, or for the member in focus.
    pub(super) fn go_on(&mut self) {
        self.recover();
        let state = &self.state;
        if !state.driven || state.pause().is_some() || state.uninspected || state.lane().recovery.wait.is_some() {
            return;
        }
        // A member does not start again while the run waits for its siblings to reach a boundary.
        let is_awaited = state.pause_asked > Some(PauseTiming::AfterStage) || !state.queued.is_empty();
        match state.step() {
            Step::Stage(role) if state.running().is_none() && !(is_awaited && state.focus.is_some()) => {
                self.launch(role)
            }
            Step::Batch => self.tend_batch(),
            _ => {}
        }
    }

    /// Journals the intent to run the stage, unless something holds it.
    fn launch(&mut self, role: Role) {
        if self.is_held_to_package(role) {
            return;
        }
        let original = self.state.lane().rejections.first().map(|rejection| &rejection.attempt);
        let repaired = original.and_then(|id| self.state.attempt(id)).map(|attempt| attempt.launch.binding.clone());
        // A diagnosis is worth its price only if the work that it is for can follow.
        let gated =
            self.state.assignment().task.as_ref().filter(|_| self.diagnoses_a_stall()).map_or(role, |task| task.role());
        for bound in limits_before(gated, repaired.is_some()) {
            if self.state.budget(*bound).is_exhausted() && !self.extend(*bound) {
                return self.pause(Pause::Budget(*bound));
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
        if let Some(failure) = incident::held(state).filter(|_| state.planning.approved) {
            return self.pause(Pause::Incident(failure.clone()));
        }
        let member = state.focus.as_ref().map_or(String::new(), |id| format!("{}-", id.in_a_name()));
        let prefix = format!("{:03}/{}-{member}", state.iteration.max(1), role.key());
        let number = 1 + state.own_attempts().filter(|attempt| attempt.launch.id.0.starts_with(&prefix)).count();
        self.emit(Event::AttemptStarted(AttemptLaunch {
            id: AttemptId(format!("{prefix}{number:02}")),
            role,
            route: state.route(role),
            is_repair: repaired.is_some(),
            member: state.focus.clone(),
            binding: repaired.unwrap_or_else(|| state.binding(role)),
        }));
    }

    fn diagnoses_a_stall(&self) -> bool {
        self.state.step() == Step::Stage(Role::Resolver) && self.state.round().blocked.is_none()
    }
}
