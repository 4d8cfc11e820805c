//! Shows each event of a run or a fix as a line of progress, as it is journalled.

use jiff::Timestamp;

use super::progress::ProgressDisplay;
use super::{findings, message};
use crate::jobs::fix::rules::machine::{FixEvent, FixState};
use crate::jobs::run::rules::state::RunState;
use crate::jobs::run::rules::summaries::messages;
use crate::jobs::run::rules::types::event::RunEvent;
use crate::jobs::run::rules::types::pause::PauseTiming;
use crate::journal::database::JournalFollower;
use crate::model::progress::MessageTone;

impl JournalFollower<FixState> for ProgressDisplay {
    fn applied(&mut self, _: Timestamp, event: &FixEvent, _: &FixState) {
        if let FixEvent::Judged { attempt, .. } = event {
            self.say(
                &format!("Attempt {}", attempt.contract.attempt),
                &findings::verdict(attempt),
            );
        }
    }
}

impl JournalFollower<RunState> for ProgressDisplay {
    fn applied(&mut self, _: Timestamp, event: &RunEvent, state: &RunState) {
        let hint = if *event == RunEvent::PauseAsked(PauseTiming::AtBoundary) {
            " (Ctrl-C again stops it now)"
        } else {
            ""
        };
        for message in messages::progress(event, state) {
            match message.tone {
                MessageTone::Begins => self.begin(&message.who, message::message(&message)),
                _ => self.say(&message.who, &(message::message(&message) + hint)),
            }
        }
    }
}
