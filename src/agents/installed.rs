//! Which agent programs are installed and signed in on this machine.

use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::requirements::EngineRequirements;
use crate::model::settings::{Engine, Settings};

const INSTALL_ADVICE: &str = "Install one (npm install -g @openai/codex, @anthropic-ai/claude-code, opencode-ai or \
                       @google/gemini-cli), or name any program with --acp-command CMD or --engine-command CMD.";

/// The engine that was named, if it is installed. With none named, the first that is.
pub fn choose(named: Option<&Engine>) -> Result<Engine> {
    let is_installed = |engine: &Engine| engine.command().is_some() || which::which(engine.name()).is_ok();
    match named {
        Some(engine) => {
            ensure!(
                is_installed(engine),
                "The engine {} is not on the PATH.\n{INSTALL_ADVICE}",
                engine.name()
            );
            Ok(engine.clone())
        }
        None => Engine::PROGRAMS
            .into_iter()
            .find(is_installed)
            .with_context(|| format!("No engine is installed.\n{INSTALL_ADVICE} `autocode demo` needs none.")),
    }
}

/// Whether the user's own set-up, apart from any project's, gives the engine a credential.
pub fn is_signed_in(engine: &Engine) -> bool {
    EngineRequirements::of(engine, None, Path::new("/"), &Settings::default()).is_signed_in
}

/// The npm package that installs the engine.
pub fn package(engine: &Engine) -> &'static str {
    match engine {
        Engine::Codex => "@openai/codex",
        Engine::Claude => "@anthropic-ai/claude-code",
        Engine::Gemini => "@google/gemini-cli",
        Engine::Opencode | Engine::Acp(_) | Engine::Command(_) => "opencode-ai",
    }
}
