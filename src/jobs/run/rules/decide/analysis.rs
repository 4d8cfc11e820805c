//! A workflow's own steps, from its start to the Planner or to the gate.

use super::RunTransition;
use super::attempts::SubmittedReport;
use crate::jobs::run::rules::state::{gate, independent};
use crate::jobs::run::rules::types::analysis::{AnalysisStatement, ReproductionResult};
use crate::jobs::run::rules::types::event::RunEvent;
use crate::jobs::run::rules::types::input::SourceInspection;
use crate::jobs::run::rules::types::proof_part::ProofPartResult;
use crate::jobs::run::rules::types::step::RunStep;
use crate::model::ids::Role;
use crate::model::proof_record::ProofRecord;

/// How many reproductions the runner may refute before the bug counts as not reproduced.
const MAX_REPRODUCTION_TRIES: usize = 3;

impl RunTransition {
    pub(super) fn follow_workflow(&mut self) {
        if let Some(step) = self.state.start.workflow.after(self.state.step()) {
            self.move_to(step);
        }
        if self.state.step() == RunStep::IndependentTests && !independent::are_due(&self.state) {
            self.follow_workflow();
        }
    }

    pub(super) fn analysis_reported(&mut self, submission: &SubmittedReport) -> Result<(), String> {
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
        self.emit(RunEvent::AnalysisReported(statement));
        if gives_up {
            self.move_to(RunStep::Gate)
        } else {
            self.follow_workflow()
        }
        Ok(())
    }

    pub(super) fn reproduction_tried(&mut self, tried: ReproductionResult) {
        if self.state.step() != RunStep::Reproduce {
            return;
        }
        let holds = tried.holds();
        self.emit(RunEvent::ReproductionTried(Box::new(tried)));
        if holds {
            self.follow_workflow();
        } else if self.state.analysis.reproduction_tries.len() < MAX_REPRODUCTION_TRIES {
            self.escalate(Role::Reproducer);
            self.move_to(RunStep::Stage(Role::Reproducer));
        } else {
            self.move_to(RunStep::Gate);
        }
    }

    pub(super) fn verified(&mut self, proof: Box<ProofRecord>) {
        if self.state.step() == RunStep::Verify {
            self.emit(RunEvent::Proved(ProofPartResult::Tests(proof)));
            self.follow_workflow();
        }
    }

    pub(super) fn inspected_in_an_analysis(&mut self, inspection: SourceInspection) {
        let is_resumed = self.state.uninspected;
        if inspection.source != self.state.lane().source {
            self.emit(RunEvent::Adopted(inspection.source.clone()));
            // The tests that wait to be tried were written for the source as it was.
            if matches!(self.state.step(), RunStep::Reproduce | RunStep::IndependentTests) {
                self.move_to(self.state.start.workflow.first_stage());
            }
        } else if !inspection.damaged.is_empty() || !is_resumed {
            match gate::conclude(&self.state, inspection) {
                Some(completion) => self.emit(RunEvent::Completed(completion)),
                None => self.move_to(self.state.start.workflow.steps()[0]),
            }
        }
        if is_resumed {
            self.emit(RunEvent::Inspected);
        }
    }
}
