//! Live progress on stderr: a line for each thing that happens and, on a terminal, a spinner for what is under way.

use std::sync::Arc;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use jiff::Timestamp;

use super::terminal::{self, BAD, DIM, GOOD, NOTICE, line, styled};
use crate::actors::root::Watcher;
use crate::engine::adapter;
use crate::run::action::Approval;
use crate::run::event::{Event, Step};
use crate::run::ids::Role;
use crate::run::pause::some_of;
use crate::run::receipt::Receipt;
use crate::run::report::{Verdict, spelled};
use crate::run::state::State;
use crate::store::journal::Follower;

const WIDTH: usize = 90;

pub struct Progress(ProgressBar);

impl Progress {
    pub fn new() -> Progress {
        let bar = ProgressBar::new_spinner().with_finish(ProgressFinish::AndClear);
        if let Ok(style) = ProgressStyle::with_template("{spinner} {prefix:.bold} {elapsed:.dim} {wide_msg:.dim}") {
            bar.set_style(style);
        }
        if !bar.is_hidden() {
            bar.enable_steady_tick(Duration::from_millis(250));
        }
        Progress(bar)
    }

    pub fn watcher(&self) -> Watcher {
        let bar = self.0.clone();
        Arc::new(move |event| match event {
            _ if bar.is_hidden() => {}
            adapter::Event::Text(text) => bar.set_message(line(text, WIDTH)),
            adapter::Event::ToolStart { command, .. } => bar.set_message(format!("$ {}", line(command, WIDTH))),
            _ => {}
        })
    }

    fn say(&self, who: impl std::fmt::Display, what: impl AsRef<str>) {
        self.0.suspend(|| terminal::note(&format!("{} {}", styled(DIM, format!("{who:>19}")), what.as_ref())));
    }

    fn begin(&self, who: impl std::fmt::Display, what: String) {
        if self.0.is_hidden() {
            self.say(&who, styled(DIM, &what));
        }
        self.0.set_prefix(who.to_string());
        self.0.set_message(what);
        self.0.reset_elapsed();
    }

    fn checked(&self, receipt: &Receipt, note: &str) {
        let ending = if receipt.passed() {
            styled(GOOD, "passed")
        } else {
            styled(BAD, format!("failed ({})", receipt.ending()))
        };
        self.say("runner", format!("{ending}{note}: {}", line(&receipt.command, WIDTH)));
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.0.finish_and_clear();
    }
}

impl Follower<State> for Progress {
    fn applied(&mut self, _: Timestamp, event: &Event, state: &State) {
        let role = || state.attempts.last().map_or(Role::Planner, |attempt| attempt.launch.role);
        match event {
            Event::Inspected if state.step == Step::Preflight => {
                self.begin("runner", "checking that the suite runs".into())
            }
            Event::Moved(Step::Replay) => self.begin("runner", "running the checks again in a clean copy".into()),
            Event::AttemptStarted(launch) => {
                let job = if launch.is_repair { "repairing its report" } else { "working" };
                self.begin(launch.role, format!("{job} ({})", line(&launch.route.to_string(), WIDTH)));
            }
            Event::Preflighted(Some(receipt)) => self.checked(receipt, " before any change"),
            Event::Preflighted(None) => self.say("runner", "found no test suite; --test-command names one"),
            Event::Replayed(replay) => replay.checks.iter().for_each(|check| self.checked(&check.receipt, "")),
            Event::Drafted(_) => self.say(role(), format!("drafted plan {}", state.plan_token())),
            Event::PlanReviewed(review) => {
                self.say(role(), format!("{} {}", spelled(&review.verdict), line(&review.concerns.join("; "), WIDTH)));
            }
            Event::Approved { approval: approval @ Approval::Plan { .. }, by: None } => {
                self.say("runner", format!("{approval} by policy"));
            }
            Event::Built(build) => {
                self.say(role(), format!("{} {}", spelled(&build.status), line(&build.summary, WIDTH)))
            }
            Event::Validated(validation) if validation.report.verdict == Verdict::Pass => {
                self.say(role(), "claims PASS")
            }
            Event::Validated(_) => self.say(role(), styled(BAD, "FAIL")),
            Event::Reviewed(review) => {
                self.say(role(), format!("{} {}", spelled(&review.decision), line(&review.reason, WIDTH)))
            }
            Event::ReportRejected(rejection) => {
                self.say(
                    "runner",
                    format!("{} {}", styled(NOTICE, "rejected the report:"), line(&rejection.error, WIDTH)),
                );
            }
            Event::Trespassed(trespass) => {
                let paths = line(&some_of(&trespass.paths), WIDTH);
                let kept = styled(DIM, format!("(kept in {})", trespass.kept_in));
                self.say("runner", format!("{} {paths} {kept}", styled(NOTICE, "undid changes outside the scope:")));
            }
            Event::Overruled(reasons) => {
                self.say("runner", format!("{} {}", styled(BAD, "refused:"), line(&reasons.join("; "), WIDTH)));
            }
            Event::Adopted(_) => self.say("runner", "the source was edited outside the run, and is taken as it is now"),
            Event::MilestoneAccepted(id) => self.say("runner", styled(GOOD, format!("accepted {id}"))),
            _ => {}
        }
    }
}
