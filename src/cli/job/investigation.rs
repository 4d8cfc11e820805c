//! An investigation, as the shared commands see it.

use std::path::Path;
use std::process::ExitCode;

use jiff::Timestamp;

use super::interface::{AttemptLog, LogSource};
use super::kind::JobKind;
use crate::cli::exit_code::STOPPED;
use crate::jobs::investigate::rules::job::InvestigationStatus;
use crate::jobs::investigate::rules::machine::{InvestigationEvent, InvestigationState};
use crate::jobs::investigate::rules::policy::InvestigationBudgetKind;
use crate::model::control::ControlRequest;
use crate::model::limits::Budget;
use crate::model::progress::{MessageTone, ProgressMessage};
use crate::model::restart::RestartCounts;
use crate::model::spelling::worded;
use crate::model::stop::Stop;

impl JobKind for InvestigationState {
    const KIND: &'static str = "investigation";
    const NOUN: &'static str = "investigation";
    const NO_ATTEMPT: &'static str = "No agent has been started in this investigation yet.";

    fn recorded_stop(&self) -> Option<Stop> {
        self.stop()
    }

    fn exit_code(&self) -> ExitCode {
        if self.job.status == InvestigationStatus::Complete {
            ExitCode::SUCCESS
        } else {
            ExitCode::from(STOPPED)
        }
    }

    fn progress(&self) -> String {
        let job = &self.job;
        format!(
            "{} of {}, {} step(s), {} claim(s)",
            worded(&job.stage),
            job.workflow_id,
            job.usage.steps,
            job.claims.len()
        )
    }

    fn budgets(&self) -> Vec<(&'static str, Budget)> {
        let mut budgets = Vec::new();
        for kind in InvestigationBudgetKind::ALL {
            budgets.push((kind.key(), self.job.policy.budgets.budget(kind, &self.job.usage)));
        }
        budgets.push(("max-cost-usd", self.cost_budget()));
        budgets
    }

    fn restarts(&self) -> &RestartCounts {
        &self.restarts
    }

    fn input_at_rest(&self, control: ControlRequest) -> Option<InvestigationEvent> {
        match (control, self.job.status) {
            (ControlRequest::Pause, InvestigationStatus::Paused)
            | (ControlRequest::Cancel, InvestigationStatus::Cancelled) => None,
            _ => Some(InvestigationEvent::stopped_by(control)),
        }
    }

    fn message(&self, event: &InvestigationEvent) -> Option<ProgressMessage> {
        let (who, arguments, error) = match (event, self.job.decisions.last()) {
            (InvestigationEvent::Executed(_), Some(step)) => {
                (step.tool.as_str(), step.arguments.as_str(), step.error.as_deref())
            }
            (InvestigationEvent::Asked { calls: Err(why), .. }, _) => ("Investigator", "", Some(why.as_str())),
            _ => return None,
        };
        let (tone, lead) = if error.is_some() {
            (MessageTone::Bad, "Failed")
        } else {
            (MessageTone::Plain, "")
        };
        let text = error.unwrap_or(arguments).to_owned();
        Some(ProgressMessage {
            who: who.to_owned(),
            tone,
            lead: lead.to_owned(),
            text,
        })
    }

    fn record_attempt(&self, at: Timestamp, event: &InvestigationEvent, folder: &Path, attempts: &mut Vec<AttemptLog>) {
        if let InvestigationEvent::Asked { calls, .. } = event
            && let Some(log) = attempts.last_mut()
        {
            log.outcome = Some(if calls.is_ok() { "accepted" } else { "rejected" }.to_owned());
            log.error = calls.as_ref().err().cloned();
        }
        // No event says that a turn begins. One is due whenever no tool call is pending.
        let turn = self.job.usage.provider_calls as usize + 1;
        if self.job.status == InvestigationStatus::Running && self.pending.is_empty() && attempts.len() < turn {
            attempts.push(AttemptLog {
                id: format!("{turn:03}/investigator"),
                role: "investigator".to_owned(),
                title: format!("Investigator ({})", self.job.engine),
                started_at: at,
                outcome: None,
                error: None,
                source: LogSource::AttemptFolder(folder.join(format!("turns/{turn:03}"))),
            });
        }
    }
}
