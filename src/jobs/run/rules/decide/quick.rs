//! What a quick run does in the place of the Planner, the Plan Reviewer and a person's approval.

use super::RunTransition;
use crate::jobs::run::rules::state::{proving, quick};
use crate::jobs::run::rules::types::event::RunEvent;
use crate::jobs::run::rules::types::pause::Pause;
use crate::jobs::run::rules::types::step::RunStep;
use crate::model::ids::Role;

const NO_SUITE: &str = "A quick run is judged by the project's suite, and none was found or named. A new run can name one (--test-command COMMAND).";

impl RunTransition {
    pub(super) fn plan_a_quick_run(&mut self) {
        self.emit(RunEvent::Drafted(quick::contract(&self.state)));
        if proving::unstated(&self.state).is_some() {
            self.move_to(RunStep::Approval);
        } else {
            self.approve(None);
        }
    }

    /// Whether this stage has to give way: to a measure of the change, or to a person who can ask for a full plan.
    pub(super) fn is_held_to_a_small_change(&mut self, role: Role) -> bool {
        let state = &self.state;
        if !state.is_quick() {
            return false;
        }
        let obstacle = match role {
            _ if state.baseline.is_none() => Some(NO_SUITE.to_owned()),
            Role::Tester => quick::outgrown(state),
            _ => None,
        };
        match obstacle {
            Some(why) => {
                self.pause(Pause::NeedsAPlan(why));
                true
            }
            None => quick::is_due_a_measure(state),
        }
    }
}
