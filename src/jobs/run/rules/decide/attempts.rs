//! How an attempt ends: accepted, rejected and sent for repair, or stopped.

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::Transition;
use crate::jobs::run::rules::types::event::{AttemptLaunch, AttemptOutcome, Event, ObservedActivity, Rejection, Spend};
use crate::jobs::run::rules::types::input::AttemptResult;
use crate::jobs::run::rules::types::pause::Pause;
use crate::jobs::run::rules::types::recovery::RecoverableFault;
use crate::jobs::run::rules::types::report::TaskKind;
use crate::jobs::run::rules::types::step::Step;
use crate::model::answer;
use crate::model::attempt::{AttemptEnding, AttemptStop, ToolRun};
use crate::model::edits::Edits;
use crate::model::ids::{AttemptId, Role};
use crate::model::sandbox::Denial;
use crate::model::usage::{EngineError, ErrorKind};

const MAX_REPAIRS: usize = 2;
const MAX_REPAIRABLE_BYTES: usize = 128 * 1024;
const MAX_TRESPASSES: usize = 3;

/// A report, and what else is known about the attempt behind it.
pub(super) struct Submission<'a> {
    pub launch: &'a AttemptLaunch,
    pub answer: &'a str,
    pub observed: ObservedActivity,
    pub faults: Vec<String>,
    pub denials: Vec<Denial>,
}

impl Submission<'_> {
    pub fn read<T: DeserializeOwned>(&self) -> Result<T, String> {
        answer::read(self.answer, &self.launch.binding)
    }
}

impl Transition {
    pub(super) fn attempted(&mut self, attempted: AttemptResult) {
        let AttemptResult {
            id,
            ending,
            usage,
            model,
            transport,
            backend,
            denials,
            output_sha256,
            duration,
            exit_code,
            tools,
            edits,
            faults,
        } = attempted;
        let is_cancelled = self.state.step() == Step::Cancelled;
        let known = self.state.attempt(&id).filter(|known| is_cancelled || known.outcome == AttemptOutcome::Running);
        let Some((launch, is_abandoned)) = known.map(|one| (one.launch.clone(), one.is_abandoned)) else { return };
        let (role, models) = (launch.role, &self.state.settings.models);
        let cost = models.cost(&usage, model.iter().chain(&launch.route.model));
        let estimated_usd = cost.filter(|_| usage.cost_usd.is_none());
        let spend = Spend {
            usage,
            estimated_usd,
            model_used: model,
            seconds: duration.as_secs_f64(),
            exit_code,
            tool_containment: backend,
            output_sha256,
            is_unpriced_work: cost.is_none() && !tools.is_empty() && !matches!(ending, AttemptEnding::Answered(_)),
        };
        let ended = |outcome| Event::AttemptEnded { id: id.clone(), outcome, spend: spend.clone() };
        if is_cancelled {
            return self.emit(ended(AttemptOutcome::Interrupted));
        }
        if let Some((engine, transport)) = launch.route.engine.as_ref().zip(transport)
            && !self.state.engine_fingerprints.contains_key(engine.name())
        {
            self.emit(Event::EngineIdentified { engine: engine.name().to_owned(), transport });
        }

        let (edited, scope_violation) = match edits {
            Edits::Discarded(edited) => (edited, None),
            Edits::Kept { source, changes, scope_violation } => {
                if role == Role::Reproducer {
                    self.emit(Event::ReproDrafted(source));
                } else if source != self.state.lane().source {
                    self.emit(Event::Edited { source, changes });
                }
                (Vec::new(), scope_violation)
            }
        };
        if let Some(scope_violation) = &scope_violation {
            self.emit(Event::ScopeViolated(scope_violation.clone()));
        }
        match (ending, scope_violation) {
            _ if is_abandoned => {
                self.emit(ended(AttemptOutcome::Abandoned));
                if role == Role::CompletionReviewer {
                    self.retry(TaskKind::Validate);
                }
            }
            (AttemptEnding::Interrupted, _) => self.emit(ended(AttemptOutcome::Interrupted)),
            (AttemptEnding::Stalled(_) | AttemptEnding::Failed(_) | AttemptEnding::Stopped(_), _)
                if role == Role::Resolver =>
            {
                self.emit(ended(AttemptOutcome::Failed));
                self.act_on_diagnosis();
            }
            (ending, _) if !denials.is_empty() && unexplained(&ending, &tools).is_some() => {
                self.emit(ended(AttemptOutcome::Failed));
                self.try_without(
                    denials,
                    format!("The {role} failed: {}", unexplained(&ending, &tools).unwrap_or_default()),
                );
            }
            (AttemptEnding::Stalled(stall), _) => {
                self.emit(ended(AttemptOutcome::TimedOut));
                self.emit(Event::FaultOccurred(RecoverableFault::Timeout { role, stall }));
            }
            (AttemptEnding::Failed(error), _) => {
                self.emit(ended(AttemptOutcome::Failed));
                self.engine_failed(role, error);
            }
            (AttemptEnding::Stopped(stop), _) => {
                self.emit(ended(AttemptOutcome::Failed));
                self.pause(Pause::of_a_stopped_attempt(role, stop));
            }
            (AttemptEnding::Answered(answer), Some(scope_violation)) if !is_blocked(&answer) => {
                self.emit(ended(AttemptOutcome::Rejected));
                if self.state.assignment().scope_violations.len() >= MAX_TRESPASSES {
                    self.pause(Pause::ScopeViolation(scope_violation));
                }
            }
            (AttemptEnding::Answered(answer), _) => {
                let original = self.state.lane().rejections.first().map(|rejection| rejection.observed.clone());
                let observed = original.unwrap_or(ObservedActivity { tools, edited });
                let submission = Submission { launch: &launch, answer: &answer, observed, faults, denials };
                // A report is judged on a copy, so that one rejected half way leaves no trace.
                let mut trial = Transition { state: self.state.clone(), now: self.now, events: Vec::new() };
                trial.emit(ended(AttemptOutcome::Accepted));
                match trial.judge(&submission) {
                    Ok(()) => {
                        self.state = trial.state;
                        self.events.extend(trial.events);
                    }
                    Err(error) => {
                        self.emit(ended(AttemptOutcome::Rejected));
                        self.reject(role, id.clone(), answer.clone(), error, submission.observed);
                    }
                }
            }
        }
    }

    fn judge(&mut self, submission: &Submission) -> Result<(), String> {
        if let Some(original) = self.state.lane().rejections.first().and_then(|rejection| rejection.report.as_ref()) {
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

    pub(super) fn reject(
        &mut self,
        role: Role,
        attempt: AttemptId,
        text: String,
        error: String,
        seen: ObservedActivity,
    ) {
        let report = Some(text).filter(|text| !text.trim().is_empty() && text.len() <= MAX_REPAIRABLE_BYTES);
        let repairable = report.is_some();
        let rejection = Rejection { attempt: attempt.clone(), report, error: error.clone(), observed: seen };
        self.emit(Event::ReportRejected(rejection));
        match self.state.lane().rejections.len() {
            _ if role == Role::Resolver => self.act_on_diagnosis(),
            _ if self.state.unrepaired.contains(&self.state.fault_of(role, &error)) => {
                self.pause(Pause::RepeatedReport { attempt, error });
            }
            count if count > MAX_REPAIRS => self.pause(Pause::InvalidReport { role, error }),
            _ if !repairable => self.pause(Pause::RepairInput { role, error }),
            MAX_REPAIRS => self.escalate(role),
            _ => {}
        }
    }
}

/// What there is to say of a failure that a refusal by the sandbox could have caused.
fn unexplained(ending: &AttemptEnding, tools: &[ToolRun]) -> Option<String> {
    match ending {
        AttemptEnding::Stalled(stall) => Some(stall.to_string()),
        AttemptEnding::Failed(EngineError { kind: ErrorKind::Other | ErrorKind::Auth, message, .. }) => {
            Some(message.clone())
        }
        // Once a tool has run, the model was within reach.
        AttemptEnding::Failed(EngineError { kind: ErrorKind::Capacity, message, .. }) if tools.is_empty() => {
            Some(message.clone())
        }
        AttemptEnding::Stopped(AttemptStop::NoReport(detail)) => Some(detail.clone()),
        _ => None,
    }
}

/// A Builder that says BLOCKED has claimed nothing, so it is heard even though its scope violation is undone.
fn is_blocked(answer: &str) -> bool {
    answer::extract(answer).is_ok_and(|report| report["status"] == "BLOCKED")
}

/// A repair mends the form of a report. It looks at nothing, so it cannot turn bad news into good.
fn keeps_bad_news(original: &str, repaired: &str) -> Result<(), String> {
    const BAD: [&str; 5] = ["FAIL", "NOT_VERIFIED", "BLOCKED", "REVISE", "REWORK"];
    const GOOD: [&str; 5] = ["PASS", "DONE", "ACCEPT", "COMPLETE", "CONTINUE"];
    let (Ok(original), Ok(repaired)) = (answer::extract(original), answer::extract(repaired)) else { return Ok(()) };
    let now = verdicts(&repaired);
    for (subject, was) in verdicts(&original).into_iter().filter(|(_, was)| BAD.contains(&was.as_str())) {
        if let Some((_, is)) = now.iter().find(|(other, is)| *other == subject && GOOD.contains(&is.as_str())) {
            return Err(format!("a repair cannot change {subject} from {was} to {is}"));
        }
    }
    let blocking = |report: &Value| items(&report["findings"]).filter(|finding| finding["blocking"] == true).count();
    if blocking(&repaired) < blocking(&original) {
        return Err("a repair cannot drop a blocking finding".to_owned());
    }
    Ok(())
}

fn verdicts(report: &Value) -> Vec<(String, String)> {
    let overall = ["verdict", "status", "decision"].map(|key| (Some(key), &report[key]));
    let criteria = items(&report["criteria"]).map(|criterion| (criterion["id"].as_str(), &criterion["result"]));
    (overall.into_iter().chain([(Some("flow"), &report["flow"]["result"])]).chain(criteria))
        .filter_map(|(subject, verdict)| Some((subject?.to_uppercase(), verdict.as_str()?.to_uppercase())))
        .collect()
}

fn items(array: &Value) -> impl Iterator<Item = &Value> {
    array.as_array().into_iter().flatten()
}
