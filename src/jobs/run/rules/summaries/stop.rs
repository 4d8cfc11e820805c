//! A run's pause, or whatever else it waits for, as the stop that all jobs share.

use super::status::RunStatusReport;
use crate::model::stop::{NextAction, Stop};

impl RunStatusReport<'_> {
    /// It is `None` while the run is at work and needs nothing.
    pub fn stop(&self) -> Option<Stop> {
        let next_action = match &self.needs {
            Some(need) => NextAction::Command(need.command.clone()),
            None if self.status == "RUNNING" => return None,
            None => NextAction::Ended,
        };
        Some(Stop {
            status: self.status.to_owned(),
            cause: self.stop_reason.clone(),
            next_action,
        })
    }
}
