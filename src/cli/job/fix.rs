//! A fix loop, as the shared commands see it.

use std::path::Path;
use std::process::ExitCode;

use jiff::Timestamp;

use super::interface::{AttemptLog, LogSource};
use super::kind::JobKind;
use crate::cli::exit_code::STOPPED;
use crate::jobs::fix::rules::contract::FixerKind;
use crate::jobs::fix::rules::machine::{FixEvent, FixInput, FixState};
use crate::model::control::ControlRequest;
use crate::model::limits::Budget;
use crate::model::progress::{MessageTone, ProgressMessage};
use crate::model::restart::RestartCounts;
use crate::model::spelling::spelled;
use crate::model::stop::Stop;

impl JobKind for FixState {
    const KIND: &'static str = "fix";
    const NOUN: &'static str = "fix";
    const NO_ATTEMPT: &'static str = "No agent has been started in this fix.";

    fn recorded_stop(&self) -> Option<Stop> {
        self.stop.as_ref().map(Stop::from)
    }

    fn exit_code(&self) -> ExitCode {
        if !self.stop.as_ref().is_some_and(|stop| stop.reason.is_a_verdict()) {
            ExitCode::from(STOPPED)
        } else if self.baseline.is_some() && self.wanted().next().is_none() {
            ExitCode::SUCCESS
        } else {
            ExitCode::FAILURE
        }
    }

    fn progress(&self) -> String {
        if self.baseline.is_none() {
            return "the first scan has not ended".to_owned();
        }
        let accepted = self
            .attempts
            .iter()
            .filter(|attempt| attempt.accepted().is_some())
            .count();
        format!(
            "{accepted} of {} attempt(s) accepted, {} finding(s) left",
            self.attempts.len(),
            self.wanted().count()
        )
    }

    fn budgets(&self) -> Vec<(&'static str, Budget)> {
        self.policy.limits.budgets(self.spent).into()
    }

    fn restarts(&self) -> &RestartCounts {
        &self.restarts
    }

    fn input_at_rest(&self, control: ControlRequest) -> Option<FixInput> {
        (control == ControlRequest::Cancel && !self.is_cancelled()).then_some(FixInput::Asked(control))
    }

    fn message(&self, event: &FixEvent) -> Option<ProgressMessage> {
        let FixEvent::Judged { attempt, .. } = event else {
            return None;
        };
        let (tone, lead) = if attempt.accepted().is_some() {
            (MessageTone::Good, "Accepted")
        } else {
            (MessageTone::Bad, "Rejected")
        };
        let who = format!("Attempt {}", attempt.contract.attempt);
        Some(ProgressMessage {
            who,
            tone,
            lead: lead.to_owned(),
            text: attempt.record.reason.clone(),
        })
    }

    fn record_attempt(&self, at: Timestamp, event: &FixEvent, folder: &Path, attempts: &mut Vec<AttemptLog>) {
        match event {
            FixEvent::Contracted(contract) if contract.fixer == FixerKind::Agent => {
                let route = contract.engine.as_ref().map(ToString::to_string).unwrap_or_default();
                attempts.push(AttemptLog {
                    id: format!("{:03}/fixer", contract.attempt),
                    role: "fixer".to_owned(),
                    title: format!("Fixer ({route})"),
                    started_at: at,
                    outcome: None,
                    error: None,
                    source: LogSource::AttemptFolder(folder.join(format!("attempts/{:03}", contract.attempt))),
                });
            }
            FixEvent::Judged { attempt, .. } if attempt.contract.fixer == FixerKind::Agent => {
                if let Some(log) = attempts.last_mut() {
                    log.outcome = Some(spelled(&attempt.record.outcome));
                    log.error = attempt.accepted().is_none().then(|| attempt.record.reason.clone());
                }
            }
            _ => {}
        }
    }
}
