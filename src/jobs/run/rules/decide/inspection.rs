//! What follows the runner's look at the source and the logs: after a resume, before a review, and at the gate.

use super::RunTransition;
use crate::jobs::run::rules::state::{gate, quick};
use crate::jobs::run::rules::types::event::RunEvent;
use crate::jobs::run::rules::types::input::SourceInspection;
use crate::jobs::run::rules::types::pause::Pause;
use crate::jobs::run::rules::types::report::TaskKind;
use crate::jobs::run::rules::types::step::RunStep;
use crate::model::ids::Role;

impl RunTransition {
    pub(super) fn inspected(&mut self, inspection: SourceInspection) {
        if !self.state.is_due_a_look() {
            return self.pass_gate(inspection);
        }
        if inspection.source != self.state.lane().source {
            self.defer_the_blocked();
        }
        // In a batch, an edit is weighed when the members' work is combined.
        let edited = inspection.source != self.state.lane().source && self.state.batch.is_none();
        if edited {
            let round = self.state.round();
            if self.state.step() == RunStep::Stage(Role::Builder) && round.repair.is_some() && !round.accepts_edit {
                return self.pause(Pause::StaleHandoff);
            }
            self.emit(RunEvent::Adopted(inspection.source));
        }
        let rests_on_evidence = matches!(
            self.state.step(),
            RunStep::Replay
                | RunStep::Proof
                | RunStep::IndependentTests
                | RunStep::Stage(Role::CompletionReviewer | Role::Resolver)
                | RunStep::HumanReview
                | RunStep::Gate
                | RunStep::Complete
        );
        if rests_on_evidence && (edited || !inspection.damaged.is_empty()) {
            self.retry(TaskKind::Validate);
        }
        self.check_package_scope(inspection.changes);
        if let Some(size) = inspection.size.filter(|_| quick::is_due_a_measure(&self.state)) {
            self.emit(RunEvent::Measured(size));
        }
        self.emit(RunEvent::Inspected);
        // New settings may have left nothing to do at this step.
        match self.state.step() {
            RunStep::Proof => self.conclude_proof(),
            RunStep::Replay if self.state.checks_to_replay().is_empty() => self.replayed(),
            _ => {}
        }
    }

    fn pass_gate(&mut self, inspection: SourceInspection) {
        let source = inspection.source.clone();
        match gate::complete(&self.state, inspection) {
            Ok(completion) => self.emit(RunEvent::Completed(completion)),
            Err(reasons) => {
                if source != self.state.lane().source {
                    self.emit(RunEvent::Adopted(source));
                }
                self.retry(TaskKind::Validate);
                self.pause(Pause::Stale(reasons));
            }
        }
    }
}
