//! The flags that choose the engine of a `fix` or an investigation, and the Challenger of a `fix`.

use clap::Args;

use super::engines::EngineProgram;
use super::run_options::RunOptions;
use crate::model::settings::{Engine, Route};

// The engine of a job that has only one.
#[derive(Args, Default)]
pub struct EngineFlags {
    /// The agent program [default: the Planner's for an investigation, and none for `fix`]
    #[arg(long, value_name = "NAME", conflicts_with = "engine_command")]
    engine: Option<EngineProgram>,
    /// Or any program that speaks the engine protocol
    #[arg(long, value_name = "CMD")]
    engine_command: Option<String>,
    /// Or any agent that speaks the Agent Client Protocol
    #[arg(long, value_name = "CMD", conflicts_with_all = ["engine", "engine_command"])]
    acp_command: Option<String>,
    /// Its model [default: the Planner's for an investigation, and the Builder's for `fix`]
    #[arg(long, value_name = "NAME")]
    model: Option<String>,
    /// Its reasoning effort [default: as for the model]
    #[arg(long, value_name = "LEVEL")]
    effort: Option<String>,
    /// A host that it may reach (repeatable)
    #[arg(long, value_name = "HOST")]
    allow_host: Vec<String>,
    /// One of your MCP servers that it may use, or web-search, or apps for Codex's connectors (repeatable)
    #[arg(long, value_name = "NAME")]
    allow_tool: Vec<String>,
    /// USD for all of its work, or 0 for any amount [default: 0]
    #[arg(long, value_name = "N")]
    max_cost_usd: Option<f64>,
    /// USD that a call with no price counts as, against that cap [default: such a call stops the work]
    #[arg(long, value_name = "N")]
    unpriced_usd: Option<f64>,
}

impl EngineFlags {
    pub fn names_an_engine(&self) -> bool {
        self.engine.is_some() || self.engine_command.is_some() || self.acp_command.is_some()
    }

    pub fn onto(self, mut flags: RunOptions) -> RunOptions {
        flags.engine = self.engine;
        flags.engine_command = self.engine_command;
        flags.acp_command = self.acp_command;
        flags.model = self.model;
        flags.effort = self.effort;
        flags.allow_host = self.allow_host;
        flags.max_cost_usd = self.max_cost_usd;
        flags.unpriced_usd = self.unpriced_usd;
        flags.allow_tool = self.allow_tool;
        flags
    }
}

// The second model of a `fix`.
#[derive(Args, Default)]
pub struct ChallengerFlags {
    /// The agent program of a second model, which may object to each of the agent's fixes [default: none]
    #[arg(long, value_name = "NAME", conflicts_with = "challenger_command")]
    challenger: Option<EngineProgram>,
    /// Or any program that speaks the engine protocol
    #[arg(long, value_name = "CMD")]
    challenger_command: Option<String>,
    /// Its model. Given alone, it is a model of the agent's own program
    #[arg(long, value_name = "NAME")]
    challenger_model: Option<String>,
}

impl ChallengerFlags {
    /// `fixer` is the engine that writes the fixes.
    pub fn route(self, fixer: Option<Engine>) -> Option<Route> {
        let own = self
            .challenger
            .map(Engine::from)
            .or(self.challenger_command.map(Engine::Command));
        (own.is_some() || self.challenger_model.is_some()).then(|| Route {
            engine: own.or(fixer),
            model: self.challenger_model,
            effort: None,
        })
    }
}
