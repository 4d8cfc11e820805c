//! A person takes the run back to a checkpoint.

use super::RunTransition;
use crate::jobs::run::rules::types::event::RunEvent;
use crate::jobs::run::rules::types::pause::Pause;
use crate::jobs::run::rules::types::step::RunStep;
use crate::model::ids::some_of;
use crate::model::machine::InputRefusal;

impl RunTransition {
    pub(super) fn restore(&mut self, name: String) -> Result<(), InputRefusal> {
        let state = &self.state;
        if state.contract().is_none() {
            refuse!("Only a run with an approved plan can go back to a checkpoint.");
        }
        if state.running().is_some()
            || state.batch.is_some()
            || matches!(state.step(), RunStep::Land | RunStep::Preflight)
        {
            refuse!("Work is unfinished. Resume the run first, so that it is not lost.");
        }
        let Some(point) = state.restore_point(&name) else {
            let latest_first = state.restore_points.iter().rev();
            let names: Vec<_> = latest_first.map(|point| point.name.clone()).collect();
            refuse!("There is no checkpoint {name}. There are: {}.", some_of(&names));
        };
        if point.source == *state.source() {
            refuse!("The run's source is that of {name} already.");
        }
        self.set_aside();
        self.emit(RunEvent::RestoreAsked(name));
        self.move_to(RunStep::Land);
        Ok(())
    }

    /// The person may want another plan or model from here, so nothing is paid for until they resume.
    pub(super) fn restored(&mut self) {
        let checkpoint = self.state.restoring.as_ref().map(|point| point.name.clone());
        self.emit(RunEvent::Restored);
        self.move_to(RunStep::Schedule);
        self.pause(Pause::Restored(checkpoint.unwrap_or_default()));
    }
}
