//! One question to an engine outside any run, in a tree that holds only what it is meant to see.

use anyhow::Result;
use serde_json::Value;

use super::adapter::Request;
use super::attempt::{Attempt, Session, Timekeeper};
use super::enclosure;
use super::needs::Needs;
use crate::farm::Farm;
use crate::host::leash::Leash;
use crate::run::input::Ending;
use crate::run::pause::Pause;
use crate::run::report::spelled;
use crate::run::settings::Route;
use crate::run::usage::{EngineError, ErrorKind};
use crate::source::dependencies::Dependencies;
use crate::source::tree::Tree;

pub type Timed<'a> = Box<dyn FnOnce(&dyn Timekeeper) -> Result<Session> + 'a>;

/// Whoever keeps an engine's clocks while it runs.
pub trait Clockwork {
    fn keep(&self, route: &Route, infers_tools: bool, leash: &Leash, run: Timed<'_>) -> Result<Session>;
}

pub struct Question<'a> {
    pub role: &'a str,
    pub number: usize,
    pub route: &'a Route,
    pub prompt: &'a str,
    pub schema: &'a Value,
    pub handoff: &'a Value,
}

/// Why there is no answer.
pub enum Silence {
    Interrupted,
    NoReport(String),
    /// Another launch would fail too.
    Unable(String),
    Stopped(Pause),
}

impl Attempt {
    /// Saves the answer, if there is one.
    pub fn answer(&self, ending: Ending) -> Result<String, Silence> {
        Err(match ending {
            Ending::Answered(answer) => {
                self.save(&answer);
                return Ok(answer);
            }
            Ending::Interrupted => Silence::Interrupted,
            Ending::Stalled(stall) => Silence::NoReport(format!("its engine stalled: {stall}")),
            Ending::Failed(EngineError {
                kind: ErrorKind::ContentFilter | ErrorKind::OutputLimit, message, ..
            })
            | Ending::Stopped(Pause::NoReport { detail: message, .. }) => Silence::NoReport(message),
            Ending::Failed(EngineError { kind, message, .. }) => {
                let sign_in = self.engine.sign_in_command().filter(|_| kind == ErrorKind::Auth);
                let advice = sign_in.map_or(String::new(), |command| format!("\nSign in: {command}"));
                Silence::Unable(format!("The engine failed ({}): {message}{advice}", spelled(&kind)))
            }
            Ending::Stopped(Pause::Budget(_)) => Silence::NoReport("it was stopped at the cap on cost".to_owned()),
            Ending::Stopped(pause) => Silence::Stopped(pause),
        })
    }
}

impl Question<'_> {
    pub fn put(
        &self,
        attempt: &Attempt,
        farm: &Farm,
        tree: &Tree,
        clockwork: &dyn Clockwork,
        leash: &Leash,
    ) -> Result<Session> {
        let files = tree.fresh_files()?;
        let needs = Needs::of(&attempt.engine, self.route.model.as_deref(), &farm.repository.root, &farm.settings);
        let request = Request {
            role: self.role,
            attempt_id: &format!("{:03}/{}-01", self.number, self.role),
            model: self.route.model.as_deref(),
            effort: self.route.effort.as_deref(),
            prompt: self.prompt,
            report_schema: self.schema,
            handoff: self.handoff,
            is_contained: farm.is_contained(),
            needs: &needs,
            allowed_tools: &farm.settings.allow_tools,
            project: &farm.repository.root,
            tree: &tree.dir,
            files: &files,
        };
        // A stall ends the engine, and not the job that asked.
        let leash = &leash.branch();
        let launched = enclosure::within(farm, tree, &Dependencies::none(&tree.dir), &needs, &files, |berth| {
            clockwork.keep(
                self.route,
                !attempt.announces_tools(),
                leash,
                Box::new(|watch| attempt.run(&request, berth, watch, leash)),
            )
        });
        launched.map(|(session, _)| session)
    }
}
