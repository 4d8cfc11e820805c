//! Sees an agent call through to its answer: it launches or recovers, prices, classifies and retries.
//!
//! A run takes the same steps one at a time, since its rules journal each of them. Here the files are the record: a
//! try that is to be repeated moves to a folder of its own, so a crash does not forget its cost. A question that was
//! begun before a crash is only read back and never launched again. The job decides whether to ask another.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Context;

use super::attempt::{AgentAttempt, AgentOutcome};
use super::call::{AgentCall, DeadlineKeeper, MonitoredEngineRun, WatchedAttempt};
use crate::host::fs::files;
use crate::host::process::cancel::CancelToken;
use crate::model::attempt::{AttemptEnding, AttemptStopReason};
use crate::model::clocks::AttemptLimits;
use crate::model::cost_cap::CostCap;
use crate::model::fault::Fault;
use crate::model::ids::AttemptId;
use crate::model::limits::LimitKind;
use crate::model::restart::RestartPolicy;
use crate::model::retry::{RetryDecision, RetryPolicy};
use crate::model::settings::{Route, Settings};
use crate::model::spelling::spelled;
use crate::model::usage::{AttemptUsage, EngineError, EngineErrorKind};

/// One question that a job puts to an agent.
pub struct AgentQuestion<'a> {
    /// The role as JSON spells it, such as `fixer`.
    pub role: &'static str,
    /// Which of the job's questions it is, from 1.
    pub number: usize,
    pub route: &'a Route,
    /// Where its prompt and output are kept.
    pub folder: &'a Path,
    pub settings: &'a Settings,
    /// What the job's earlier questions count as against the cap on cost.
    pub spent_usd: f64,
    /// What is left of the job's own time. The waits between tries may take half of it, so that an answer still fits.
    pub time_left: Duration,
    /// This is cancelled once a person has asked for a pause. It ends a wait between tries, and never a try.
    pub pause_token: &'a CancelToken,
    pub deadline_keeper: &'a dyn DeadlineKeeper,
}

/// What came of a question, over all of its tries.
pub struct AgentReply {
    pub answer: Result<String, NoAnswerReason>,
    pub usage: AttemptUsage,
    /// `None` if no try has a price, or if a try that worked has none and the settings do not say what it counts as.
    pub cost_usd: Option<f64>,
    /// Whether a model is known to have worked. An engine that was turned away has cost nothing.
    pub has_worked: bool,
    pub model: Option<String>,
    pub duration: Duration,
    pub output_sha256: Option<String>,
}

/// Why there is no answer.
pub enum NoAnswerReason {
    Interrupted,
    /// The agent gave no report, as this text says. Another question may fare better.
    NoReport(String),
    /// The engine cannot work now, as this text says. Another question would fail too.
    EngineFailed(String),
    Fault(Fault),
}

impl AgentQuestion<'_> {
    /// Whether any try has been launched. If so, `ask` launches nothing.
    pub fn was_launched(&self) -> Result<bool, Fault> {
        Ok(self.attempt_in(self.folder)?.was_launched() || self.folder_of_try(1).exists())
    }

    /// `launch` prepares the agent's tree and launches the call.
    /// An answer that is already on disk is not paid for again.
    pub fn ask(
        &self,
        cancel_token: &CancelToken,
        launch: impl Fn(&AgentCall) -> Result<AgentOutcome, Fault>,
    ) -> Result<AgentReply, Fault> {
        if self.was_launched()? {
            return self.recover();
        }
        let deadline_keeper = RoleAttemptWatcher(self.deadline_keeper);
        let mut retries = RetriesUsed::new(self.settings);
        let mut failed_tries = Vec::new();
        let mut time_to_wait = self.time_left / 2;
        let wait_token = cancel_token.child_shared_with(self.pause_token);
        loop {
            let call = self.call(&failed_tries, &deadline_keeper)?;
            let outcome = launch(&call)?;
            let Some(wait) = retries.wait_after(&outcome.ending).filter(|wait| *wait <= time_to_wait) else {
                return Ok(self.reply(&call.attempt, outcome, &failed_tries));
            };
            tracing::warn!(
                "The {}'s engine is busy, and is tried again in {:.0} s.",
                self.role,
                wait.as_secs_f64()
            );
            time_to_wait -= wait;
            wait_token.sleep_by_the_clock(wait);
            if wait_token.is_cancelled() {
                let interrupted = AgentOutcome {
                    ending: AttemptEnding::Interrupted,
                    ..outcome
                };
                return Ok(self.reply(&call.attempt, interrupted, &failed_tries));
            }
            failed_tries.push(outcome);
            self.set_aside(failed_tries.len())?;
        }
    }

    /// Reads back the tries that an earlier process made. Unless the last has an answer, the question was interrupted.
    fn recover(&self) -> Result<AgentReply, Fault> {
        let mut failed_tries = Vec::new();
        for folder in (1..)
            .map(|number| self.folder_of_try(number))
            .take_while(|folder| folder.exists())
        {
            failed_tries.push(self.attempt_in(&folder)?.salvage());
        }
        let attempt = self.attempt_in(self.folder)?;
        let last = if attempt.was_launched() {
            attempt.recover()?
        } else {
            AgentOutcome::unknown()
        };
        Ok(self.reply(&attempt, last, &failed_tries))
    }

    /// The folder beside the question's own that keeps a try which failed.
    fn folder_of_try(&self, number: usize) -> PathBuf {
        self.folder.with_added_extension(format!("try-{number}"))
    }

    /// Moves the files of the try that has just failed away, and leaves an empty folder for the next.
    fn set_aside(&self, number: usize) -> anyhow::Result<()> {
        let kept = self.folder_of_try(number);
        fs::rename(self.folder, &kept).with_context(|| format!("cannot keep a failed try in {}", kept.display()))?;
        files::make_folder(self.folder)
    }

    fn attempt_in(&self, folder: &Path) -> anyhow::Result<AgentAttempt> {
        let engine = self
            .route
            .engine
            .clone()
            .with_context(|| format!("the {} has no engine", self.role))?;
        Ok(AgentAttempt {
            engine,
            folder: folder.into(),
        })
    }

    fn call<'a>(
        &'a self,
        failed_tries: &[AgentOutcome],
        deadline_keeper: &'a dyn DeadlineKeeper,
    ) -> anyhow::Result<AgentCall<'a>> {
        let failed_usd: f64 = failed_tries
            .iter()
            .filter_map(|outcome| self.counted_usd(outcome))
            .sum();
        let spent = [("earlier".into(), self.spent_usd + failed_usd)];
        Ok(AgentCall {
            id: AttemptId(format!(
                "{:03}/{}-{:02}",
                self.number,
                self.role,
                failed_tries.len() + 1
            )),
            role: self.role,
            route: self.route,
            attempt: self.attempt_in(self.folder)?,
            limits: AttemptLimits::by(|kind| self.settings.limit(kind)),
            cost_cap: CostCap::new(self.settings, spent.into()),
            deadline_keeper,
        })
    }

    fn price_of(&self, outcome: &AgentOutcome) -> Option<f64> {
        self.settings
            .models
            .cost(&outcome.usage, outcome.model.iter().chain(&self.route.model))
    }

    /// What one try counts as against the cap. `None` if a model worked at a cost that nothing tells.
    fn counted_usd(&self, outcome: &AgentOutcome) -> Option<f64> {
        match self.price_of(outcome) {
            Some(usd) => Some(usd),
            None if has_worked(outcome) => self.settings.unpriced_usd,
            None => Some(0.),
        }
    }

    /// If no try has a price, the job counts the whole question as unpriced.
    fn cost_of_all(&self, tries: &[&AgentOutcome]) -> Option<f64> {
        if tries.iter().all(|outcome| self.price_of(outcome).is_none()) {
            return None;
        }
        tries.iter().map(|outcome| self.counted_usd(outcome)).sum()
    }

    fn reply(&self, attempt: &AgentAttempt, last: AgentOutcome, failed_tries: &[AgentOutcome]) -> AgentReply {
        let mut usage = last.usage;
        let mut duration = last.duration;
        for failed in failed_tries {
            usage.add(failed.usage);
            duration += failed.duration;
        }
        let tries: Vec<_> = failed_tries.iter().chain([&last]).collect();
        let cost_usd = self.cost_of_all(&tries);
        let has_worked = tries.into_iter().any(has_worked);
        AgentReply {
            answer: classify(attempt, last.ending),
            usage,
            cost_usd,
            has_worked,
            model: last.model.or(self.route.model.clone()),
            duration,
            output_sha256: attempt.output_sha256(),
        }
    }
}

/// Shows every try of a job to the Watchdog under one id.
///
/// The Watchdog remembers what each id has cost, and adds that to `CostCap::spent`. A question's `spent` holds all the
/// earlier tries already, so under ids of their own they would count twice. The tries never overlap.
struct RoleAttemptWatcher<'a>(&'a dyn DeadlineKeeper);

impl DeadlineKeeper for RoleAttemptWatcher<'_> {
    fn keep(&self, attempt: WatchedAttempt, run: MonitoredEngineRun<'_>) -> anyhow::Result<AgentOutcome> {
        self.0.keep(
            WatchedAttempt {
                id: attempt.role.into(),
                ..attempt
            },
            run,
        )
    }
}

/// The retries that one question has used.
struct RetriesUsed {
    policy: RetryPolicy,
    /// The seconds of each wait for a rate limit.
    rate_limit_waits: Vec<f64>,
    recoveries: u32,
}

impl RetriesUsed {
    fn new(settings: &Settings) -> RetriesUsed {
        RetriesUsed {
            policy: RetryPolicy {
                rate_limit_seconds: settings.limit(LimitKind::RateLimitSeconds),
            },
            rate_limit_waits: Vec::new(),
            recoveries: 0,
        }
    }

    /// Uses one retry, and says how long to wait before it. `None` if a try that ends so is the last.
    fn wait_after(&mut self, ending: &AttemptEnding) -> Option<Duration> {
        let AttemptEnding::Failed(error) = ending else {
            return None;
        };
        let seconds = match self.policy.judge(error, &self.rate_limit_waits) {
            RetryDecision::AfterRateLimit { seconds } => {
                self.rate_limit_waits.push(seconds);
                seconds
            }
            RetryDecision::AsARecovery if RestartPolicy::default().allows(self.recoveries) => {
                let seconds = RetryPolicy::backoff_seconds(error, self.recoveries);
                self.recoveries += 1;
                seconds
            }
            RetryDecision::AsARecovery | RetryDecision::Never => return None,
        };
        // The wait may come from a service's header, which need not hold a number.
        Some(Duration::try_from_secs_f64(seconds).unwrap_or_default())
    }
}

/// Whether a model is known to have worked in this try.
fn has_worked(outcome: &AgentOutcome) -> bool {
    outcome.usage.input_tokens.is_some()
        || matches!(outcome.ending, AttemptEnding::Answered(_) | AttemptEnding::Stalled(_))
}

/// Saves the answer, if there is one.
fn classify(attempt: &AgentAttempt, ending: AttemptEnding) -> Result<String, NoAnswerReason> {
    match ending {
        AttemptEnding::Answered(answer) => {
            attempt.save(&answer);
            Ok(answer)
        }
        AttemptEnding::Interrupted => Err(NoAnswerReason::Interrupted),
        AttemptEnding::Stalled(timeout) => Err(NoAnswerReason::NoReport(format!("its engine stalled: {timeout}"))),
        AttemptEnding::Failed(error) => Err(classify_error(attempt, error)),
        AttemptEnding::Stopped(AttemptStopReason::NoReport(why)) => Err(NoAnswerReason::NoReport(why)),
        AttemptEnding::Stopped(AttemptStopReason::OverCostCap) => {
            Err(NoAnswerReason::NoReport("it was stopped at the cap on cost".to_owned()))
        }
        AttemptEnding::Stopped(AttemptStopReason::Sandbox(why)) => Err(NoAnswerReason::Fault(Fault::sandbox(why))),
    }
}

fn classify_error(attempt: &AgentAttempt, EngineError { kind, message, .. }: EngineError) -> NoAnswerReason {
    if matches!(kind, EngineErrorKind::ContentFilter | EngineErrorKind::OutputLimit) {
        return NoAnswerReason::NoReport(message);
    }
    let mut why = format!("The engine failed ({}): {message}", spelled(&kind));
    if kind == EngineErrorKind::Auth
        && let Some(command) = attempt.engine.sign_in_command()
    {
        why += &format!("\nSign in: {command}");
    }
    NoAnswerReason::EngineFailed(why)
}
