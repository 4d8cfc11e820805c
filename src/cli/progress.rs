//! Live progress on stderr: a line for each thing that happens and, on a terminal, a spinner for what is under way.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use jiff::Timestamp;

use super::terminal::{self, BAD, DIM, GOOD, NOTICE, line, styled};
use super::view;
use crate::actors::root::Audience;
use crate::run::action::Approval;
use crate::run::budget::{Bound, Budget, Extension};
use crate::run::event::{Event, Outcome, PauseAsk, Step};
use crate::run::ids::{Role, list};
use crate::run::pause::some_of;
use crate::run::proving::{self, Proved};
use crate::run::receipt::Receipt;
use crate::run::recovery::Delay;
use crate::run::report::{Verdict, spelled};
use crate::run::state::State;
use crate::run::status::{ActiveStage, Cost};
use crate::store::journal::Follower;

const WIDTH: usize = 90;

const HEARTBEAT: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub struct Progress(ProgressBar);

impl Progress {
    pub fn new() -> Progress {
        let bar = ProgressBar::new_spinner();
        if let Ok(style) = ProgressStyle::with_template("{spinner} {prefix:.bold} {elapsed:.dim} {wide_msg:.dim}") {
            bar.set_style(style);
        }
        Progress(bar)
    }

    pub fn finish(&self) {
        self.0.finish_and_clear();
    }

    /// For a proof that no run follows.
    pub fn running(&self, what: &str) {
        self.0.enable_steady_tick(Duration::from_millis(200));
        self.begin("runner", line(what, WIDTH));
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

impl Audience for Progress {
    fn period(&self) -> Duration {
        if self.0.is_hidden() { HEARTBEAT } else { Duration::from_secs(1) }
    }

    fn beat(&self, stages: &[ActiveStage]) {
        let told = |stage: &ActiveStage| view::activity(&stage.activity);
        match stages {
            [] => {}
            [only] if !self.0.is_hidden() => self.0.set_message(told(only)),
            [first, ..] if !self.0.is_hidden() => {
                self.0.set_message(format!("{} at work; {}", stages.len(), told(first)))
            }
            _ if self.0.elapsed() >= HEARTBEAT => {
                stages.iter().for_each(|stage| self.say(stage.role, styled(DIM, told(stage))));
                self.0.reset_elapsed();
            }
            _ => {}
        }
        self.0.tick();
    }
}

impl Follower<State> for Progress {
    fn applied(&mut self, _: Timestamp, event: &Event, state: &State) {
        let (member, event) = event.opened();
        let last = state.attempts.last().map_or(Role::Planner, |attempt| attempt.launch.role);
        let role = || member.map_or(last.to_string(), |id| format!("{} {id}", Role::Builder));
        match event {
            Event::Inspected if state.step == Step::Preflight => {
                self.begin("runner", "checking that the suite runs".into())
            }
            Event::Inspected if state.recovery.wait.is_some() => self.begin(Role::Resolver, "still waiting".into()),
            Event::AttemptEnded { outcome: Outcome::Accepted, spend, .. } if spend.usd().is_none() => {
                let cost = Cost::of(state);
                if cost.cap_usd.is_some()
                    && state
                        .attempts
                        .iter()
                        .filter(|one| one.outcome == Outcome::Accepted && one.spend.usd().is_none())
                        .count()
                        == 1
                {
                    let warning =
                        "the cost cap cannot see this attempt: it gave no usage, or its model is not in models.toml";
                    self.say("runner", styled(NOTICE, warning));
                }
            }
            Event::Moved(Step::Replay) => self.begin("runner", "running the checks again in a clean copy".into()),
            Event::Moved(Step::Proof) => self.begin("runner", "running the tests before and after the change".into()),
            Event::Proved(Proved::Tests(proof)) => {
                proof.proven().take(5).for_each(|test| {
                    self.say("runner", format!("{} {}", styled(GOOD, "proved"), line(&test.name, WIDTH)))
                });
                for reason in proving::blocking(state).iter().take(5) {
                    self.say("runner", format!("{} {}", styled(BAD, "refused:"), line(&reason.message, WIDTH)));
                }
            }
            Event::Proved(Proved::Lifecycle(all)) => {
                all.iter().for_each(|one| self.say("runner", line(&one.to_string(), 2 * WIDTH)))
            }
            Event::Proved(Proved::Mutation(check)) if check.untouched => {
                self.say("runner", format!("{} the proving tests execute none of the change", styled(BAD, "refused:")))
            }
            Event::Proved(Proved::Mutation(check)) => self.say("runner", format!("mutants: {check}")),
            Event::AttemptStarted(launch) => {
                let job = if launch.is_repair { "repairing its report" } else { "working" };
                self.begin(role(), format!("{job} ({})", line(&launch.route.to_string(), WIDTH)));
            }
            Event::Preflighted(Some(receipt)) => self.checked(receipt, " before any change"),
            Event::Preflighted(None) => self.say("runner", "found no test suite; --test-command names one"),
            Event::Checked(check) => {
                self.checked(&check.receipt, if check.reused { " before the interruption" } else { "" })
            }
            Event::PauseAsked(PauseAsk::AtBoundary) => {
                self.say("runner", "will pause when the work under way is saved (Ctrl-C again stops it now)")
            }
            Event::Recovered(setback) => {
                let Budget { spent, limit, .. } = state.budget(Bound::Recoveries);
                let count = styled(NOTICE, format!("recovery {spent} of {}:", limit.unwrap_or(0.)));
                self.say(Role::Resolver, format!("{count} {}", line(&setback.to_string(), WIDTH)));
            }
            Event::Delayed { reason, seconds } => {
                let why =
                    if *reason == Delay::RateLimit { "for the rate limit's reset" } else { "before the next try" };
                self.begin(Role::Resolver, format!("waiting {seconds:.0} s {why}"));
            }
            Event::Extended(Extension { bound, to, .. }) => {
                self.say(
                    Role::Resolver,
                    format!("extended the limit on {} to {}", bound.terms().counts, bound.amount(*to)),
                );
            }
            Event::Climbed { role, route } => {
                self.say(Role::Resolver, format!("moved the {role} to {}", line(&route.to_string(), WIDTH)))
            }
            Event::Denied(denials) => self.say(
                Role::Resolver,
                format!("{} {}", styled(NOTICE, "the boundary refused"), line(&list(denials), WIDTH)),
            ),
            Event::Diagnosed(found) => self.say(Role::Resolver, line(&found.diagnosis, WIDTH)),
            Event::Drafted(_) => self.say(Role::Planner, format!("drafted plan {}", state.plan_token())),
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
            Event::Queued(..) if state.driven => {
                self.say("runner", "will revise the plan when the work under way is saved")
            }
            Event::Inherited(legacy) => {
                for (id, why) in legacy.to_revalidate.iter().take(5) {
                    self.say("runner", format!("will validate {id} again: {why}"));
                }
            }
            Event::Carried(id) => self.say("runner", styled(GOOD, format!("carried {id} forward"))),
            Event::Revoked { milestone, why: Some(why) } if state.step == Step::Schedule => {
                self.say("runner", format!("will validate {milestone} again: {}", line(why, WIDTH)));
            }
            Event::Batched(_) => {
                self.say("runner", format!("building {} at once", line(&list(&state.execution.group), WIDTH)))
            }
            Event::Paused(_) if member.is_some() => self.say(role(), styled(NOTICE, "has stopped; the others go on")),
            Event::Deferred { milestone, .. } => self.say("runner", format!("deferred {milestone} to a serial build")),
            Event::Landed if !state.execution.group.is_empty() => {
                self.say("runner", format!("integrated {}", line(&list(&state.execution.group), WIDTH)));
            }
            Event::MilestoneAccepted(id) => self.say("runner", styled(GOOD, format!("accepted {id}"))),
            _ => {}
        }
    }
}
