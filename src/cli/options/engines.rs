//! The agent programs that a setting can name, and the choice of one for each role.

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::agents;
use crate::model::settings::{Engine, Route, Settings};

// An agent program that has an adapter of its own.
#[derive(Clone, Copy, Deserialize, JsonSchema, ValueEnum)]
#[serde(rename_all = "lowercase")]
#[schemars(rename = "Program")]
pub enum EngineProgram {
    Codex,
    Claude,
    Opencode,
    Gemini,
}

/// Gives each role an engine that is installed, or says which is missing.
pub fn settle_engines(settings: &mut Settings) -> Result<()> {
    for (role, route) in &mut settings.routes {
        settle(route, &format!("--{}-effort", role.flag()))?;
    }
    if let Some(fallback) = &settings.fallback {
        agents::choose(fallback.engine.as_ref()).context("the fallback engine cannot be used")?;
    }
    Ok(())
}

/// Gives one route an engine that is installed. `effort_flag` is the one that sets this route's effort.
pub fn settle(route: &mut Route, effort_flag: &str) -> Result<()> {
    route.engine = Some(agents::choose(route.engine.as_ref())?);
    ensure!(
        route.engine != Some(Engine::Gemini) || route.effort.as_ref().is_none_or(String::is_empty),
        "The engine gemini has no efforts to choose from. Leave its effort out, or give {effort_flag} ''."
    );
    Ok(())
}

impl From<EngineProgram> for Engine {
    fn from(program: EngineProgram) -> Engine {
        match program {
            EngineProgram::Codex => Engine::Codex,
            EngineProgram::Claude => Engine::Claude,
            EngineProgram::Opencode => Engine::Opencode,
            EngineProgram::Gemini => Engine::Gemini,
        }
    }
}
