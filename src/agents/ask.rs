//! Sees an agent call through to its answer: it launches or recovers, prices, classifies and retries.
//!
//! A run takes the same steps one at a time, since its rules journal each of them. Here the files are the record: a
//! try that is to be repeated moves to a folder of its own, so a crash forgets neither its cost nor that it was made.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Context;

use super::attempt::{AgentAttempt, AgentOutcome};
use super::call::{AgentCall, DeadlineKeeper};
use crate::host::fs::files;
use crate::host::process::cancel::CancelToken;
use crate::model::attempt::{AttemptEnding, AttemptStop};
use crate::model::clocks::AttemptLimits;
use crate::model::cost_cap::CostCap;
use crate::model::fault::Fault;
use crate::model::ids::AttemptId;
use crate::model::limits::LimitKind;
use crate::model::restart::RestartPolicy;
use crate::model::retry::{Retry, RetryPolicy};
use crate::model::settings::{Route, Settings};
use crate::model::spelling::spelled;
use crate::model::usage::{EngineError, ErrorKind, Usage};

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
    pub deadline_keeper: &'a dyn DeadlineKeeper,
}

/// What came of a question, over all of its tries.
pub struct AgentReply {
    pub answer: Result<String, NoAnswer>,
    pub usage: Usage,
    /// `None` if it has no price.
    pub cost_usd: Option<f64>,
    /// Whether a model is known to have worked. An engine that was turned away has cost nothing.
    pub has_worked: bool,
    pub model: Option<String>,
    pub duration: Duration,
    pub output_sha256: Option<String>,
}

/// Why there is no answer.
pub enum NoAnswer {
    Interrupted,
    /// The agent gave no report, as this text says. Another question may fare better.
    NoReport(String),
    /// The engine cannot work now, as this text says. Another question would fail too.
    EngineFailed(String),
    Fault(Fault),
}

impl AgentQuestion<'_> {
    pub fn was_launched(&self) -> Result<bool, Fault> {
        Ok(self.attempt_in(self.folder)?.was_launched() || self.folder_of_try(1).exists())
    }

    /// `launch` prepares the agent's tree and launches the call. An answer that is already on disk is not paid for again.
    pub fn ask(
        &self,
        cancel_token: &CancelToken,
        launch: impl Fn(&AgentCall) -> Result<AgentOutcome, Fault>,
    ) -> Result<AgentReply, Fault> {
        let policy = RetryPolicy { rate_limit_seconds: self.settings.limit(LimitKind::RateLimitSeconds) };
        let mut failed_tries = self.failed_tries()?;
        let mut rate_limit_waits = Vec::new();
        let mut recoveries = 0;
        loop {
            let call = self.call(&failed_tries)?;
            let outcome = if call.attempt.was_launched() { call.attempt.recover()? } else { launch(&call)? };
            let AttemptEnding::Failed(error) = &outcome.ending else {
                return Ok(self.reply(&call.attempt, outcome, &failed_tries));
            };
            let seconds = match policy.judge(error, &rate_limit_waits) {
                Retry::AfterRateLimit { seconds } => {
                    rate_limit_waits.push(seconds);
                    seconds
                }
                Retry::AsARecovery if RestartPolicy::default().allows(recoveries) => {
                    recoveries += 1;
                    RetryPolicy::backoff_seconds(error, recoveries - 1)
                }
                Retry::AsARecovery | Retry::Never => return Ok(self.reply(&call.attempt, outcome, &failed_tries)),
            };
            tracing::warn!("The {}'s engine is busy, and is tried again in {seconds:.0} s.", self.role);
            cancel_token.sleep(Duration::from_secs_f64(seconds));
            if cancel_token.is_cancelled() {
                let interrupted = AgentOutcome { ending: AttemptEnding::Interrupted, ..outcome };
                return Ok(self.reply(&call.attempt, interrupted, &failed_tries));
            }
            fs::rename(self.folder, self.folder_of_try(failed_tries.len() + 1))?;
            files::make_folder(self.folder)?;
            failed_tries.push(outcome);
        }
    }

    /// The folder beside the question's own that keeps a try which failed.
    fn folder_of_try(&self, number: usize) -> PathBuf {
        self.folder.with_added_extension(format!("try-{number}"))
    }

    /// The tries that were set aside before a crash.
    fn failed_tries(&self) -> Result<Vec<AgentOutcome>, Fault> {
        let folders = (1..).map(|number| self.folder_of_try(number)).take_while(|folder| folder.exists());
        folders.map(|folder| Ok(self.attempt_in(&folder)?.salvage())).collect()
    }

    fn attempt_in(&self, folder: &Path) -> Result<AgentAttempt, Fault> {
        let engine = self.route.engine.clone().with_context(|| format!("the {} has no engine", self.role))?;
        Ok(AgentAttempt { engine, folder: folder.into() })
    }

    fn call(&self, failed_tries: &[AgentOutcome]) -> Result<AgentCall<'_>, Fault> {
        let spent_usd = self.spent_usd + self.cost_of_all(failed_tries);
        Ok(AgentCall {
            id: AttemptId(format!("{:03}/{}-{:02}", self.number, self.role, failed_tries.len() + 1)),
            role: self.role,
            route: self.route,
            attempt: self.attempt_in(self.folder)?,
            limits: AttemptLimits::by(|kind| self.settings.limit(kind)),
            cost_cap: CostCap::new(self.settings, [("earlier".into(), spent_usd)].into()),
            deadline_keeper: self.deadline_keeper,
        })
    }

    fn cost_of(&self, outcome: &AgentOutcome) -> Option<f64> {
        self.settings.models.cost(&outcome.usage, outcome.model.iter().chain(&self.route.model))
    }

    fn cost_of_all(&self, tries: &[AgentOutcome]) -> f64 {
        tries.iter().filter_map(|outcome| self.cost_of(outcome)).sum()
    }

    fn reply(&self, attempt: &AgentAttempt, last: AgentOutcome, failed_tries: &[AgentOutcome]) -> AgentReply {
        let mut usage = last.usage;
        let mut duration = last.duration;
        for failed in failed_tries {
            usage.add(failed.usage);
            duration += failed.duration;
        }
        let last_has_worked = last.usage.input_tokens.is_some()
            || matches!(last.ending, AttemptEnding::Answered(_) | AttemptEnding::Stalled(_));
        let has_worked = last_has_worked || usage.input_tokens.is_some();
        let earlier_usd = self.cost_of_all(failed_tries);
        let cost_usd = match self.cost_of(&last) {
            Some(usd) => Some(earlier_usd + usd),
            None if !last_has_worked && earlier_usd > 0. => Some(earlier_usd),
            None => None,
        };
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

/// Saves the answer, if there is one.
fn classify(attempt: &AgentAttempt, ending: AttemptEnding) -> Result<String, NoAnswer> {
    Err(match ending {
        AttemptEnding::Answered(answer) => {
            attempt.save(&answer);
            return Ok(answer);
        }
        AttemptEnding::Interrupted => NoAnswer::Interrupted,
        AttemptEnding::Stalled(timeout) => NoAnswer::NoReport(format!("its engine stalled: {timeout}")),
        AttemptEnding::Failed(EngineError {
            kind: ErrorKind::ContentFilter | ErrorKind::OutputLimit, message, ..
        })
        | AttemptEnding::Stopped(AttemptStop::NoReport(message)) => NoAnswer::NoReport(message),
        AttemptEnding::Failed(EngineError { kind, message, .. }) => {
            let sign_in = attempt.engine.sign_in_command().filter(|_| kind == ErrorKind::Auth);
            let advice = sign_in.map_or(String::new(), |command| format!("\nSign in: {command}"));
            NoAnswer::EngineFailed(format!("The engine failed ({}): {message}{advice}", spelled(&kind)))
        }
        AttemptEnding::Stopped(AttemptStop::OverCostCap) => {
            NoAnswer::NoReport("it was stopped at the cap on cost".to_owned())
        }
        AttemptEnding::Stopped(AttemptStop::Sandbox(why)) => NoAnswer::Fault(Fault::sandbox(why)),
    })
}
