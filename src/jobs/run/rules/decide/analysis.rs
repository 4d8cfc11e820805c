//! A workflow's own steps, from its start to the Planner or to the gate.

use super::Transition;
use super::attempts::Submission;
use crate::jobs::run::rules::analysis::{AnalysisStatement, ReproductionResult};
use crate::jobs::run::rules::event::{Event, Step};
use crate::jobs::run::rules::gate;
use crate::jobs::run::rules::input::Inspection;
use crate::jobs::run::rules::proof_record::ProofRecord;
use crate::jobs::run::rules::proving::ProofPartResult;
use crate::model::ids::Role;

/// Of reproductions that the runner refutes, before the bug counts as not reproduced.
const MAX_SIGHTINGS: usize = 3;

impl Transition {
    pub(super) fn follow_workflow(&mut self) {
        self.state.start.workflow.after(self.state.step).into_iter().for_each(|step| self.move_to(step));
    }

    pub(super) fn stated(&mut self, submission: &Submission) -> Result<(), String> {
        let launch = submission.launch;
        let Some(statement) = AnalysisStatement::read(launch.role, submission.answer, &launch.binding).transpose()?
        else {
            return Ok(());
        };
        if !submission.faults.is_empty() {
            return Err(format!("the report cites what is not there:\n- {}", submission.faults.join("\n- ")));
        }
        let gives_up = launch.role == Role::Reproducer && statement.failing_tests.is_none();
        self.emit(Event::Stated(statement));
        if gives_up {
            self.move_to(Step::Gate)
        } else {
            self.follow_workflow()
        }
        Ok(())
    }

    pub(super) fn sighted(&mut self, sighting: ReproductionResult) {
        if self.state.step != Step::Reproduce {
            return;
        }
        let holds = sighting.holds();
        self.emit(Event::Sighted(Box::new(sighting)));
        if holds {
            self.follow_workflow();
        } else if self.state.study.sightings.len() < MAX_SIGHTINGS {
            self.escalate(Role::Reproducer);
            self.move_to(Step::Stage(Role::Reproducer));
        } else {
            self.move_to(Step::Gate);
        }
    }

    pub(super) fn verified(&mut self, proof: Box<ProofRecord>) {
        if self.state.step == Step::Verify {
            self.emit(Event::Proved(ProofPartResult::Tests(proof)));
            self.follow_workflow();
        }
    }

    pub(super) fn inspected_in_a_study(&mut self, seen: Inspection) {
        let is_resumed = self.state.uninspected;
        if seen.source != self.state.source {
            self.emit(Event::Adopted(seen.source.clone()));
            // The tests that wait to be tried were written for the source as it was.
            if self.state.step == Step::Reproduce {
                self.move_to(Step::Stage(Role::Reproducer));
            }
        } else if !seen.damaged.is_empty() || !is_resumed {
            match gate::conclude(&self.state, seen) {
                Some(completion) => self.emit(Event::Completed(completion)),
                None => self.move_to(self.state.start.workflow.steps()[0]),
            }
        }
        if is_resumed {
            self.emit(Event::Inspected);
        }
    }
}
