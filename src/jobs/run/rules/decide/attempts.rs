//! How an attempt ends: with a report that is judged, or without one.

use serde::de::DeserializeOwned;

use super::RunTransition;
use super::report_repair::keeps_bad_news;
use crate::jobs::run::rules::types::event::{AttemptLaunch, AttemptOutcome, AttemptSpend, ObservedActivity, RunEvent};
use crate::jobs::run::rules::types::input::AttemptResult;
use crate::jobs::run::rules::types::pause::Pause;
use crate::jobs::run::rules::types::recovery::RecoverableFault;
use crate::jobs::run::rules::types::report::TaskKind;
use crate::jobs::run::rules::types::step::RunStep;
use crate::model::answer;
use crate::model::attempt::{AgentShellCommand, AttemptEnding, AttemptStopReason};
use crate::model::edits::{AttemptEdits, ScopeViolation};
use crate::model::ids::Role;
use crate::model::sandbox::SandboxDenial;
use crate::model::usage::{EngineError, EngineErrorKind};

/// How many attempts in a row may leave their scope before the run pauses.
const MAX_SCOPE_VIOLATIONS: usize = 3;

/// A report, and what else is known about the attempt behind it.
pub(super) struct SubmittedReport<'a> {
    pub launch: &'a AttemptLaunch,
    pub answer: &'a str,
    pub observed: ObservedActivity,
    pub faults: Vec<String>,
    pub denials: Vec<SandboxDenial>,
}

impl SubmittedReport<'_> {
    pub fn read<T: DeserializeOwned>(&self) -> Result<T, String> {
        answer::read(self.answer, &self.launch.binding)
    }
}

impl RunTransition {
    pub(super) fn attempted(&mut self, result: AttemptResult) {
        let Some(attempt) = self.state.attempt(&result.id) else {
            return;
        };
        let is_cancelled = self.state.step() == RunStep::Cancelled;
        if !is_cancelled && attempt.outcome != AttemptOutcome::Running {
            return;
        }
        let launch = attempt.launch.clone();
        let is_abandoned = attempt.is_abandoned;
        let role = launch.role;
        let spend = self.spend_of(&result, &launch);
        let ended = |outcome| RunEvent::AttemptEnded {
            id: launch.id.clone(),
            outcome,
            spend: spend.clone(),
        };
        if is_cancelled {
            return self.emit(ended(AttemptOutcome::Interrupted));
        }

        let AttemptResult {
            ending,
            fingerprint,
            denials,
            tools,
            edits,
            faults,
            ..
        } = result;
        if let Some((engine, fingerprint)) = launch.route.engine.as_ref().zip(fingerprint)
            && !self.state.engine_fingerprints.contains_key(engine.name())
        {
            self.emit(RunEvent::EngineIdentified {
                engine: engine.name().to_owned(),
                fingerprint,
            });
        }
        let (edited, scope_violation) = self.record_edits(role, edits);
        if is_abandoned {
            self.emit(ended(AttemptOutcome::Abandoned));
            if role == Role::CompletionReviewer {
                self.retry(TaskKind::Validate);
            }
            return;
        }

        let denied_failure = if denials.is_empty() {
            None
        } else {
            failure_from_a_denial(&ending, &tools)
        };
        match (ending, denied_failure) {
            (AttemptEnding::Interrupted, _) => self.emit(ended(AttemptOutcome::Interrupted)),
            (AttemptEnding::Stalled(_) | AttemptEnding::Failed(_) | AttemptEnding::Stopped(_), _)
                if role == Role::Resolver =>
            {
                self.emit(ended(AttemptOutcome::Failed));
                self.act_on_diagnosis();
            }
            (_, Some(failure)) => {
                self.emit(ended(AttemptOutcome::Failed));
                self.try_without(denials, format!("The {role} failed: {failure}"));
            }
            (AttemptEnding::Stalled(timeout), _) => {
                self.emit(ended(AttemptOutcome::TimedOut));
                self.emit(RunEvent::FaultOccurred(RecoverableFault::Timeout { role, timeout }));
            }
            (AttemptEnding::Failed(error), _) => {
                self.emit(ended(AttemptOutcome::Failed));
                self.engine_failed(&launch, &spend, error);
            }
            (AttemptEnding::Stopped(stop), _) => {
                self.emit(ended(AttemptOutcome::Failed));
                self.pause(Pause::of_a_stopped_attempt(role, stop));
            }
            (AttemptEnding::Answered(answer), _) => {
                if let Some(violation) = scope_violation
                    && !is_blocked(&answer)
                {
                    self.emit(ended(AttemptOutcome::Rejected));
                    if self.state.assignment().scope_violations.len() >= MAX_SCOPE_VIOLATIONS {
                        self.pause(Pause::ScopeViolation(violation));
                    }
                    return;
                }
                let original = self
                    .state
                    .lane()
                    .rejections
                    .first()
                    .map(|rejection| rejection.observed.clone());
                let observed = original.unwrap_or(ObservedActivity { tools, edited });
                let submission = SubmittedReport {
                    launch: &launch,
                    answer: &answer,
                    observed,
                    faults,
                    denials,
                };
                if let Err(error) = self.try_to_accept(&submission, ended(AttemptOutcome::Accepted)) {
                    self.emit(ended(AttemptOutcome::Rejected));
                    self.reject(role, launch.id.clone(), answer.clone(), error, submission.observed);
                }
            }
        }
    }

    fn spend_of(&self, result: &AttemptResult, launch: &AttemptLaunch) -> AttemptSpend {
        let usage = result.usage;
        let cost = self
            .state
            .settings
            .models
            .cost(&usage, result.model.iter().chain(&launch.route.model));
        let has_answered = matches!(result.ending, AttemptEnding::Answered(_));
        AttemptSpend {
            usage,
            estimated_usd: if usage.cost_usd.is_some() { None } else { cost },
            model_used: result.model.clone(),
            seconds: result.duration.as_secs_f64(),
            exit_code: result.exit_code,
            tool_containment: result.backend.clone(),
            output_sha256: result.output_sha256.clone(),
            is_unpriced_work: cost.is_none() && !result.tools.is_empty() && !has_answered,
        }
    }

    /// Journals what an attempt did to its tree. It returns the files that were changed in a scratch copy, and the
    /// changes that were undone for lying outside the attempt's scope.
    fn record_edits(&mut self, role: Role, edits: AttemptEdits) -> (Vec<String>, Option<ScopeViolation>) {
        match edits {
            AttemptEdits::Discarded { edited, test_draft } => {
                if let Some(draft) = test_draft {
                    self.emit(RunEvent::TestsDrafted(draft));
                }
                (edited, None)
            }
            AttemptEdits::Kept {
                source,
                changes,
                scope_violation,
            } => {
                if role == Role::Reproducer {
                    self.emit(RunEvent::ReproDrafted(source));
                } else if source != self.state.lane().source {
                    self.emit(RunEvent::Edited { source, changes });
                }
                if let Some(violation) = &scope_violation {
                    self.emit(RunEvent::ScopeViolated(violation.clone()));
                }
                (Vec::new(), scope_violation)
            }
        }
    }

    /// Emits `accepted` and what the report leads to. It judges on a copy, so that a rejection leaves no trace.
    fn try_to_accept(&mut self, submission: &SubmittedReport, accepted: RunEvent) -> Result<(), String> {
        let mut copy = RunTransition {
            state: self.state.clone(),
            now: self.now,
            events: Vec::new(),
        };
        copy.emit(accepted);
        copy.judge(submission)?;
        self.state = copy.state;
        self.events.extend(copy.events);
        Ok(())
    }

    fn judge(&mut self, submission: &SubmittedReport) -> Result<(), String> {
        if let Some(original) = self
            .state
            .lane()
            .rejections
            .first()
            .and_then(|rejection| rejection.report.as_ref())
        {
            keeps_bad_news(original, submission.answer)?;
        }
        match submission.launch.role {
            Role::Reproducer | Role::CodeReviewer | Role::Analyst => self.analysis_reported(submission),
            Role::Planner => self.planned(submission),
            Role::PlanReviewer => self.plan_reviewed(submission),
            Role::Builder => self.built(submission),
            Role::Tester => self.tested(submission),
            Role::CompletionReviewer => self.reviewed(submission),
            Role::Resolver => self.diagnosed(submission),
        }
    }
}

/// What there is to say of a failure that a refusal by the sandbox could have caused.
fn failure_from_a_denial(ending: &AttemptEnding, tools: &[AgentShellCommand]) -> Option<String> {
    match ending {
        AttemptEnding::Stalled(timeout) => Some(timeout.to_string()),
        AttemptEnding::Failed(EngineError {
            kind: EngineErrorKind::Other | EngineErrorKind::Auth,
            message,
            ..
        }) => Some(message.clone()),
        // Once a tool has run, the model was within reach.
        AttemptEnding::Failed(EngineError {
            kind: EngineErrorKind::Capacity,
            message,
            ..
        }) if tools.is_empty() => Some(message.clone()),
        AttemptEnding::Stopped(AttemptStopReason::NoReport(detail)) => Some(detail.clone()),
        _ => None,
    }
}

/// A Builder that says BLOCKED has claimed nothing, so it is heard even though its scope violation is undone.
fn is_blocked(answer: &str) -> bool {
    answer::extract(answer).is_ok_and(|report| report["status"] == "BLOCKED")
}
