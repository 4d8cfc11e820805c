//! One question to an engine outside any run, in a tree that holds only what it is meant to see.

use anyhow::Result;
use serde_json::Value;

use super::adapters::AdapterRequest;
use super::agent_sandbox;
use super::attempt::{AgentAttempt, AgentOutcome, AttemptMonitor};
use super::requirements::Requirements;
use crate::checks::CheckRunner;
use crate::git::dependencies::Dependencies;
use crate::git::tree::Tree;
use crate::host::process::cancel::CancelToken;
use crate::jobs::run::rules::input::AttemptEnding;
use crate::jobs::run::rules::pause::Pause;
use crate::jobs::run::rules::report::spelled;
use crate::jobs::run::rules::settings::Route;
use crate::model::usage::{EngineError, ErrorKind};

pub type Timed<'a> = Box<dyn FnOnce(&dyn AttemptMonitor) -> Result<AgentOutcome> + 'a>;

/// Whoever keeps an engine's clocks while it runs.
pub trait DeadlineKeeper {
    fn keep(
        &self,
        route: &Route,
        infers_tools: bool,
        cancel_token: &CancelToken,
        run: Timed<'_>,
    ) -> Result<AgentOutcome>;
}

pub struct AgentRequest<'a> {
    pub role: &'a str,
    pub number: usize,
    pub route: &'a Route,
    pub prompt: &'a str,
    pub schema: &'a Value,
    pub handoff: &'a Value,
}

/// Why there is no answer.
pub enum NoAnswer {
    Interrupted,
    NoReport(String),
    /// Another launch would fail too.
    Unable(String),
    Stopped(Pause),
}

impl AgentAttempt {
    /// Saves the answer, if there is one.
    pub fn answer(&self, ending: AttemptEnding) -> Result<String, NoAnswer> {
        Err(match ending {
            AttemptEnding::Answered(answer) => {
                self.save(&answer);
                return Ok(answer);
            }
            AttemptEnding::Interrupted => NoAnswer::Interrupted,
            AttemptEnding::Stalled(stall) => NoAnswer::NoReport(format!("its engine stalled: {stall}")),
            AttemptEnding::Failed(EngineError {
                kind: ErrorKind::ContentFilter | ErrorKind::OutputLimit,
                message,
                ..
            })
            | AttemptEnding::Stopped(Pause::NoReport { detail: message, .. }) => NoAnswer::NoReport(message),
            AttemptEnding::Failed(EngineError { kind, message, .. }) => {
                let sign_in = self.engine.sign_in_command().filter(|_| kind == ErrorKind::Auth);
                let advice = sign_in.map_or(String::new(), |command| format!("\nSign in: {command}"));
                NoAnswer::Unable(format!("The engine failed ({}): {message}{advice}", spelled(&kind)))
            }
            AttemptEnding::Stopped(Pause::Budget(_)) => {
                NoAnswer::NoReport("it was stopped at the cap on cost".to_owned())
            }
            AttemptEnding::Stopped(pause) => NoAnswer::Stopped(pause),
        })
    }
}

impl AgentRequest<'_> {
    pub fn put(
        &self,
        attempt: &AgentAttempt,
        check_runner: &CheckRunner,
        tree: &Tree,
        deadline_keeper: &dyn DeadlineKeeper,
        cancel_token: &CancelToken,
    ) -> Result<AgentOutcome> {
        let files = tree.fresh_files()?;
        let requirements = Requirements::of(
            &attempt.engine,
            self.route.model.as_deref(),
            &check_runner.repository.root,
            &check_runner.settings,
        );
        let request = AdapterRequest {
            role: self.role,
            attempt_id: &format!("{:03}/{}-01", self.number, self.role),
            model: self.route.model.as_deref(),
            effort: self.route.effort.as_deref(),
            prompt: self.prompt,
            report_schema: self.schema,
            handoff: self.handoff,
            is_contained: check_runner.is_contained(),
            requirements: &requirements,
            allowed_tools: &check_runner.settings.allow_tools,
            project: &check_runner.repository.root,
            tree: &tree.dir,
            files: &files,
        };
        // A stall ends the engine, and not the job that asked.
        let cancel_token = &cancel_token.child();
        let launched = agent_sandbox::within(
            check_runner,
            tree,
            &Dependencies::none(&tree.dir),
            &requirements,
            &files,
            |agent_launch| {
                deadline_keeper.keep(
                    self.route,
                    !attempt.announces_tools(),
                    cancel_token,
                    Box::new(|watch| attempt.run(&request, agent_launch, watch, cancel_token)),
                )
            },
        );
        launched.map(|(session, _)| session)
    }
}
