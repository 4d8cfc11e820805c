//! A queued run is planned at once, and is built only when the queue gives it a turn.

use super::RunTransition;
use crate::jobs::run::rules::types::event::RunEvent;
use crate::jobs::run::rules::types::pause::Pause;
use crate::jobs::run::rules::types::queueing::TurnGrant;
use crate::jobs::run::rules::types::step::RunStep;

impl RunTransition {
    pub(super) fn wait_for_a_turn(&mut self) {
        self.move_to(RunStep::Schedule);
        self.pause(Pause::Queued);
    }

    pub(super) fn grant_a_turn(&mut self, grant: TurnGrant) {
        self.emit(RunEvent::TurnGranted(grant));
        self.end_the_wait_for_a_turn();
    }

    pub(super) fn leave_the_queue(&mut self) {
        self.emit(RunEvent::LeftTheQueue);
        self.end_the_wait_for_a_turn();
    }

    fn end_the_wait_for_a_turn(&mut self) {
        if self.state.pause() == Some(&Pause::Queued) && !self.state.waits_for_its_turn() {
            self.emit(RunEvent::Released);
        }
    }
}
