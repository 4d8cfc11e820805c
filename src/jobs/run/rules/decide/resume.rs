//! A resume: what it grants, and whether that releases the pause.

use super::RunTransition;
use crate::jobs::run::rules::state::plan_check::path_fault;
use crate::jobs::run::rules::state::{RunState, proving};
use crate::jobs::run::rules::types::action::{Approval, ResumeRequest};
use crate::jobs::run::rules::types::batch_status::BatchMemberProgress;
use crate::jobs::run::rules::types::event::RunEvent;
use crate::jobs::run::rules::types::pause::Pause;
use crate::jobs::run::rules::types::report::{BuildStatus, TaskKind};
use crate::jobs::run::rules::types::step::RunStep;
use crate::model::ids::Role;
use crate::model::limits::LimitKind;
use crate::model::machine::InputRefusal;
use crate::model::person::Person;
use crate::model::settings::Settings;

const TEST_CHANGES_REFUSED: &str =
    "A person has refused these changes to old tests. Put each test back as it was, and make it pass.";

impl RunTransition {
    pub(super) fn resume(&mut self, resume: ResumeRequest, by: Person) -> Result<(), InputRefusal> {
        let state = &self.state;
        let old = &state.settings;
        let new = &resume.settings;
        let first = state.start.workflow.steps()[0];
        let starts_over = new.test_command != old.test_command && state.step() != first;
        if starts_over && (!state.is_analysing() || state.running().is_some() || state.step() == RunStep::Land) {
            refuse!("The test command cannot change now: the work rests on the suite as it was measured.");
        }
        let is_past_its_proof = matches!(
            state.step(),
            RunStep::HumanReview | RunStep::Land | RunStep::Gate | RunStep::Complete
        ) || (state.is_analysing() && state.round().proof.is_some());
        if new.held_out != old.held_out && is_past_its_proof {
            refuse!("The held-out tests cannot change now. Try them on the result: autocode verify --held-out DIR");
        }
        let waives_the_proof = new.preserves && !old.preserves;
        if waives_the_proof && !state.is_quick() {
            refuse!("--preserve is for a quick run. To change what a plan has to prove, revise it.");
        }
        let allows_more = !resume.allow_test_changes.is_empty() || waives_the_proof || widens_the_sandbox(old, new);
        // A delay was asked for by another engine, or granted under another limit.
        let delay_settings = |settings: &Settings| {
            let limit = settings.limit(LimitKind::RateLimitSeconds);
            (settings.routes.clone(), settings.fallback.clone(), limit)
        };
        if delay_settings(new) != delay_settings(old) {
            self.end_wait();
            for id in self.member_ids(BatchMemberProgress::Building) {
                self.within(&id, RunTransition::end_wait);
            }
        }
        if resume.settings != self.state.settings {
            self.emit(RunEvent::Configured(Box::new(resume.settings.clone())));
        }
        if starts_over {
            self.move_to(first);
        }
        let subject = self.subject_of(&resume)?;
        match &subject {
            Some(member) => self.within(member, |transition| transition.record_grants(&resume, &by))?,
            None => self.record_grants(&resume, &by)?,
        }
        let status = self.state.pause().map(|pause| pause.row(&self.state).status.to_owned());
        self.release_members(&resume, subject.as_ref());
        let refuses_test_changes =
            matches!(self.state.pause(), Some(Pause::TestsChanged(_))) && resume.allow_test_changes.is_empty();
        if allows_more {
            self.check_again_with_more_allowed();
        }
        match self.state.pause().zip(status) {
            Some((pause, _)) if pause.holds_against(&resume, &self.state) => {}
            Some((_, pause)) => {
                self.emit(RunEvent::Resumed { pause, by: by.clone() });
                self.emit(RunEvent::Released);
                if refuses_test_changes && !allows_more {
                    self.refuse_test_changes(by);
                }
            }
            None if self.state.step() == RunStep::Answers && self.state.planning.approved => {
                // What blocked the work may have been mended outside, which needs no new plan.
                let blocked_reviewer = self.state.round().review.is_some();
                self.retry(if blocked_reviewer {
                    TaskKind::Validate
                } else {
                    TaskKind::Build
                });
            }
            None if self.state.step() == RunStep::Approval => self.approve_by_policy(),
            None => {}
        }
        Ok(())
    }

    /// The work may lack nothing but what has just been allowed. The runner can find that out without a Builder.
    fn check_again_with_more_allowed(&mut self) {
        let state = &self.state;
        let assignment = state.assignment();
        let is_between_attempts = state.contract().is_some() && state.batch.is_none() && state.running().is_none();
        if !is_between_attempts || state.round().validation.is_some() {
            return;
        }
        let gave_up = assignment
            .build
            .as_ref()
            .is_some_and(|build| build.status == BuildStatus::Blocked && build.needs_paths.is_empty());
        let waits = state.builder_waits_for_an_answer() || matches!(state.pause(), Some(Pause::Denied { .. }));
        if state.round().proof.is_some() || state.round().proof_is_deferred {
            self.emit(RunEvent::ProofDiscarded);
        } else if gave_up && waits && assignment.edited {
            self.move_to(RunStep::Stage(Role::Tester));
        }
    }

    fn refuse_test_changes(&mut self, by: Person) {
        let mut requirements = vec![TEST_CHANGES_REFUSED.to_owned()];
        let reasons = proving::blocking(&self.state).into_iter();
        requirements.extend(reasons.map(|reason| reason.message.clone()));
        self.rework(TaskKind::Build, requirements);
        self.emit(RunEvent::Approved {
            approval: Approval::TestChangeRefused,
            by: Some(by),
        });
    }

    fn record_grants(&mut self, resume: &ResumeRequest, by: &Person) -> Result<(), InputRefusal> {
        for approval in grants(resume, &self.state)? {
            self.emit(RunEvent::Approved {
                approval,
                by: Some(by.clone()),
            });
        }
        Ok(())
    }

    fn end_wait(&mut self) {
        if self.state.lane().recovery.wait.is_some() {
            self.emit(RunEvent::Waited);
        }
    }
}

fn widens_the_sandbox(old: &Settings, new: &Settings) -> bool {
    let before = old.allowances();
    new.allowances().iter().any(|allowance| !before.contains(allowance))
}

/// A flag that answers one stop is refused where there is no such stop.
fn grants(resume: &ResumeRequest, state: &RunState) -> Result<Vec<Approval>, InputRefusal> {
    let mut granted = Vec::new();
    if !resume.grant_paths.is_empty() {
        if state.milestone().is_none() || state.is_finished() || (state.batch.is_some() && state.focus.is_none()) {
            refuse!("No Builder has a task, so there is nobody to grant a path to.");
        }
        for path in &resume.grant_paths {
            if let Some(fault) = path_fault(path, state) {
                refuse!("The path {path:?} {fault}.");
            }
        }
        granted.push(Approval::Paths {
            paths: resume.grant_paths.clone(),
        });
    }
    if !resume.allow_test_changes.is_empty() {
        if state.contract().is_none() || state.is_finished() {
            refuse!("No approved plan is being built, so there is no change to a test to accept.");
        }
        if resume.allow_test_changes.iter().any(|name| name.trim().is_empty()) {
            refuse!("--allow-test-change needs the name of a test or of its file.");
        }
        granted.push(Approval::TestChange {
            tests: resume.allow_test_changes.clone(),
        });
    }
    if let Some(count) = resume.grant_recoveries {
        granted.push(Approval::Recoveries { count });
    }
    if let Some(id) = &resume.retry_report {
        let has_stopped_on_a_report = state.pause().is_some_and(Pause::ends_repairs);
        let rejected = if has_stopped_on_a_report {
            state.lane().rejections.last()
        } else {
            None
        };
        match rejected.map(|rejection| &rejection.attempt) {
            None => refuse!("The run has not stopped on a rejected report."),
            Some(latest) if latest != id => refuse!("The latest rejected report is that of {latest}."),
            Some(_) => granted.push(Approval::Retry),
        }
    }
    if resume.retry_failed_stage {
        if state.pause().is_none() {
            refuse!("No stage has failed.");
        }
        granted.push(Approval::Retry);
    }
    if resume.accept_source_edit {
        granted.push(Approval::SourceEdit);
    }
    if resume.accept_transport_change {
        let Some(Pause::EngineChanged { engine, .. }) = &state.lane().pause else {
            refuse!("The run has not stopped on a change to an engine.");
        };
        granted.push(Approval::Transport { engine: engine.clone() });
    }
    Ok(granted)
}
