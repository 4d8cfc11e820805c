//! Live progress on stderr: a line for each thing that happens and, on a terminal, a spinner for what is under way.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};

use super::activity::activity;
use super::message::said;
use super::terminal::{self, DIM, line, styled};
use crate::actors::progress::ProgressSink;
use crate::model::clocks::ActiveAttempt;
use crate::model::progress::RUNNER;
use crate::model::spelling::titled;

pub const HEARTBEAT: Duration = Duration::from_secs(60);

/// The spinner and the lines of progress. Its clones share one spinner.
#[derive(Clone)]
pub struct ProgressDisplay(ProgressBar);

impl ProgressDisplay {
    pub fn new() -> ProgressDisplay {
        let bar = ProgressBar::new_spinner();
        if let Ok(style) = ProgressStyle::with_template("{spinner} {prefix:.bold} {elapsed:.dim} {wide_msg:.dim}") {
            bar.set_style(style);
        }
        ProgressDisplay(bar)
    }

    pub fn finish(&self) {
        self.0.finish_and_clear();
    }

    /// Shows what the runner is doing, for work that has no journal to follow.
    pub fn running(&self, what: &str) {
        self.0.enable_steady_tick(Duration::from_millis(200));
        self.begin(RUNNER, line(what, 90));
    }

    pub(super) fn say(&self, who: &str, what: &str) {
        self.0.suspend(|| terminal::note(&said(who, what)));
    }

    pub(super) fn begin(&self, who: &str, what: String) {
        if self.0.is_hidden() {
            self.say(who, &styled(DIM, &what));
        }
        self.0.set_prefix(who.to_owned());
        self.0.set_message(what);
        self.0.reset_elapsed();
    }
}

impl ProgressSink for ProgressDisplay {
    fn period(&self) -> Duration {
        if self.0.is_hidden() {
            HEARTBEAT
        } else {
            Duration::from_secs(1)
        }
    }

    fn refresh(&self, stages: &[ActiveAttempt]) {
        let describe = |stage: &ActiveAttempt| activity(&stage.activity);
        match stages {
            [] => {}
            [only] if !self.0.is_hidden() => self.0.set_message(describe(only)),
            [first, ..] if !self.0.is_hidden() => {
                self.0
                    .set_message(format!("{} at work; {}", stages.len(), describe(first)))
            }
            _ if self.0.elapsed() >= HEARTBEAT => {
                for stage in stages {
                    self.say(&titled(&stage.role), &styled(DIM, describe(stage)));
                }
                self.0.reset_elapsed();
            }
            _ => {}
        }
        self.0.tick();
    }
}
