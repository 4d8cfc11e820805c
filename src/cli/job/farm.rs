//! A farm run, as the shared commands see it.

use std::path::Path;
use std::process::ExitCode;

use jiff::Timestamp;

use super::interface::{AttemptLog, LogSource};
use super::kind::JobKind;
use crate::cli::exit_code::STOPPED;
use crate::jobs::farm::rules::{FarmRunEvent, FarmRunState};
use crate::model::control::ControlRequest;
use crate::model::limits::Budget;
use crate::model::progress::{MessageTone, ProgressMessage};
use crate::model::restart::RestartCounts;
use crate::model::stop::Stop;

impl JobKind for FarmRunState {
    const KIND: &'static str = "farm_run";
    const NOUN: &'static str = "farm run";
    const NO_ATTEMPT: &'static str = "No job of this farm run has ended yet.";

    fn recorded_stop(&self) -> Option<Stop> {
        self.to_stop()
    }

    fn exit_code(&self) -> ExitCode {
        if !self.is_finished() {
            ExitCode::from(STOPPED)
        } else if self.failed() == 0 {
            ExitCode::SUCCESS
        } else {
            ExitCode::FAILURE
        }
    }

    fn progress(&self) -> String {
        format!("{} of {} done, {} failed", self.done(), self.count(), self.failed())
    }

    fn budgets(&self) -> Vec<(&'static str, Budget)> {
        Vec::new()
    }

    fn restarts(&self) -> &RestartCounts {
        &self.restarts
    }

    fn input_at_rest(&self, control: ControlRequest) -> Option<FarmRunEvent> {
        (control == ControlRequest::Cancel && !self.is_cancelled()).then_some(FarmRunEvent::Cancelled)
    }

    fn message(&self, event: &FarmRunEvent) -> Option<ProgressMessage> {
        let FarmRunEvent::Finished { job, receipt } = event else {
            return None;
        };
        let tone = if receipt.passed() {
            MessageTone::Good
        } else {
            MessageTone::Bad
        };
        let who = format!("Job {}", job + 1);
        Some(ProgressMessage {
            who,
            tone,
            lead: receipt.ending(),
            text: receipt.command.clone(),
        })
    }

    fn record_attempt(&self, at: Timestamp, event: &FarmRunEvent, folder: &Path, attempts: &mut Vec<AttemptLog>) {
        let FarmRunEvent::Finished { job, receipt } = event else {
            return;
        };
        attempts.push(AttemptLog {
            id: (job + 1).to_string(),
            role: "job".to_owned(),
            title: receipt.command.clone(),
            started_at: at,
            outcome: Some(if receipt.passed() { "passed" } else { "failed" }.to_owned()),
            error: (!receipt.passed()).then(|| receipt.ending()),
            source: LogSource::OutputFile(folder.join(&receipt.log)),
        });
    }
}
