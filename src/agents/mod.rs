//! Agent programs: one adapter for each, the prompts that they are given, and the running of one attempt.

pub mod adapters;
pub mod agent_sandbox;
pub mod ask;
pub mod attempt;
pub mod call;
mod credentials;
pub mod example_tests;
pub mod fingerprint;
#[cfg(test)]
#[path = "../../tests/fuzz/engine.rs"]
mod fuzz;
pub mod price_table;
pub mod prompt;
pub mod requirements;
mod transcript;
pub mod transcript_file;
mod transcript_writer;
mod user_settings;

use std::path::Path;

use anyhow::{Context, Result, ensure};

use crate::model::settings::{Engine, Settings};
use adapters::{Adapter, acp, claude, codex, command, opencode};

const INSTALL: &str = "Install one (npm install -g @openai/codex, @anthropic-ai/claude-code, opencode-ai or \
                       @google/gemini-cli), or name any program with --acp-command CMD or --engine-command CMD.";

/// The engine that was named, if it is installed. With none named, the first that is.
pub fn choose(named: Option<&Engine>) -> Result<Engine> {
    let is_installed = |engine: &Engine| engine.command().is_some() || which::which(engine.name()).is_ok();
    match named {
        Some(engine) => {
            ensure!(is_installed(engine), "The engine {} is not on the PATH.\n{INSTALL}", engine.name());
            Ok(engine.clone())
        }
        None => (Engine::PROGRAMS.into_iter().find(is_installed))
            .with_context(|| format!("No engine is installed.\n{INSTALL} `autocode demo` needs none.")),
    }
}

/// Whether the user's own set-up, apart from any project's, gives it a credential.
pub fn is_signed_in(engine: &Engine) -> bool {
    requirements::Requirements::of(engine, None, Path::new("/"), &Settings::default()).is_signed_in
}

pub fn package(engine: &Engine) -> &'static str {
    match engine {
        Engine::Codex => "@openai/codex",
        Engine::Claude => "@anthropic-ai/claude-code",
        Engine::Gemini => "@google/gemini-cli",
        Engine::Opencode | Engine::Acp(_) | Engine::Command(_) => "opencode-ai",
    }
}

fn adapter_for(engine: &Engine) -> Box<dyn Adapter> {
    match engine {
        Engine::Codex => Box::<codex::Codex>::default(),
        Engine::Claude => Box::<claude::Claude>::default(),
        Engine::Opencode => Box::<opencode::OpenCode>::default(),
        Engine::Gemini => Box::<acp::Acp>::default(),
        Engine::Acp(script) => Box::new(acp::Acp::started_by(script)),
        Engine::Command(script) => Box::new(command::CommandEngine::new(script)),
    }
}
