//! A workflow's own steps, from its start to the Planner or to the gate.

use super::Transition;
use super::attempts::Submission;
use crate::jobs::run::rules::state::gate;
use crate::jobs::run::rules::types::analysis::{AnalysisStatement, ReproductionResult};
use crate::jobs::run::rules::types::event::Event;
use crate::jobs::run::rules::types::input::Inspection;
use crate::jobs::run::rules::types::proof_part::ProofPartResult;
use crate::jobs::run::rules::types::step::Step;
use crate::model::ids::Role;
use crate::model::proof_record::ProofRecord;

/// How many reproductions the runner may refute before the bug counts as not reproduced.
const MAX_REPRODUCTION_TRIES: usize = 3;

impl Transition {
    pub(super) fn follow_workflow(&mut self) {
        if let Some(step) = self.state.start.workflow.after(self.state.step()) {
            self.move_to(step);
        }
    }

    pub(super) fn analysis_reported(&mut self, submission: &Submission) -> Result<(), String> {
        let launch = submission.launch;
        let Some(statement) = AnalysisStatement::read(launch.role, submission.answer, &launch.binding).transpose()?
        else {
            return Ok(());
        };
        if !submission.faults.is_empty() {
            return Err(format!(
                "the report cites what is not there:\n- {}",
                submission.faults.join("\n- ")
            ));
        }
        let gives_up = launch.role == Role::Reproducer && statement.failing_tests.is_none();
        self.emit(Event::AnalysisReported(statement));
        if gives_up {
            self.move_to(Step::Gate)
        } else {
            self.follow_workflow()
        }
        Ok(())
    }

    pub(super) fn reproduction_tried(&mut self, tried: ReproductionResult) {
        if self.state.step() != Step::Reproduce {
            return;
        }
        let holds = tried.holds();
        self.emit(Event::ReproductionTried(Box::new(tried)));
        if holds {
            self.follow_workflow();
        } else if self.state.analysis.reproduction_tries.len() < MAX_REPRODUCTION_TRIES {
            self.escalate(Role::Reproducer);
            self.move_to(Step::Stage(Role::Reproducer));
        } else {
            self.move_to(Step::Gate);
        }
    }

    pub(super) fn verified(&mut self, proof: Box<ProofRecord>) {
        if self.state.step() == Step::Verify {
            self.emit(Event::Proved(ProofPartResult::Tests(proof)));
            self.follow_workflow();
        }
    }

    pub(super) fn inspected_in_an_analysis(&mut self, inspection: Inspection) {
        let is_resumed = self.state.uninspected;
        if inspection.source != self.state.lane().source {
            self.emit(Event::Adopted(inspection.source.clone()));
            // The tests that wait to be tried were written for the source as it was.
            if self.state.step() == Step::Reproduce {
                self.move_to(Step::Stage(Role::Reproducer));
            }
        } else if !inspection.damaged.is_empty() || !is_resumed {
            match gate::conclude(&self.state, inspection) {
                Some(completion) => self.emit(Event::Completed(completion)),
                None => self.move_to(self.state.start.workflow.steps()[0]),
            }
        }
        if is_resumed {
            self.emit(Event::Inspected);
        }
    }
}
