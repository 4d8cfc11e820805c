//! The last word on every decision: whether the run goes on, and whether the stage that is due may be paid for.

use super::Turn;
use crate::run::budget::Bound;
use crate::run::event::{Event, Launch, PauseAsk, Step};
use crate::run::ids::{AttemptId, Role};
use crate::run::incident;
use crate::run::pause::Pause;

impl Turn {
    pub(super) fn admit(&mut self, work_has_ended: bool) {
        let state = &self.state;
        if !state.driven {
            return;
        }
        let is_at_boundary = state.running().is_none() && (work_has_ended || state.recovery.wait.is_some());
        match state.pause_asked {
            Some(when @ PauseAsk::Now) => return self.pause(Pause::Requested(when)),
            Some(when) if is_at_boundary && when > PauseAsk::AfterStage => return self.pause(Pause::Requested(when)),
            _ => self.recover(),
        }
        let state = &self.state;
        let is_free = state.driven && !state.uninspected && state.running().is_none() && state.recovery.wait.is_none();
        if let (true, Step::Stage(role)) = (is_free, state.step) {
            self.launch(role);
        }
    }

    /// Journals the intent to run the stage, unless something holds it.
    fn launch(&mut self, role: Role) {
        let original = self.state.rejections.first().map(|rejection| &rejection.attempt);
        let repaired = self.state.attempts.iter().rfind(|attempt| Some(&attempt.launch.id) == original);
        let repaired = repaired.map(|attempt| attempt.launch.binding.clone());
        // A diagnosis is worth its price only if the work that it is for can follow.
        let gated =
            self.state.execution.task.as_ref().filter(|_| self.diagnoses_a_stall()).map_or(role, |task| task.role());
        for bound in Bound::before(gated, repaired.is_some()) {
            if self.state.budget(*bound).is_exhausted() && !self.extend(*bound) {
                return self.pause(Pause::Budget(*bound));
            }
        }
        let state = &self.state;
        if let Some(failure) = incident::held(state).filter(|_| state.planning.approved) {
            return self.pause(Pause::Incident(failure.clone()));
        }
        let prefix = format!("{:03}/{}-", state.iteration.max(1), role.key());
        let number = 1 + state.attempts.iter().filter(|attempt| attempt.launch.id.0.starts_with(&prefix)).count();
        self.emit(Event::AttemptStarted(Launch {
            id: AttemptId(format!("{prefix}{number:02}")),
            role,
            route: state.route(role),
            is_repair: repaired.is_some(),
            binding: repaired.unwrap_or_else(|| state.binding(role)),
        }));
    }

    fn diagnoses_a_stall(&self) -> bool {
        self.state.step == Step::Stage(Role::Resolver) && self.state.execution.round.blocked.is_none()
    }
}
