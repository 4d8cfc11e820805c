//! Chooses the adapter for an engine.

use super::adapter::EngineAdapter;
use super::{acp, claude, codex, command, opencode};
use crate::model::settings::Engine;

pub fn adapter_for(engine: &Engine) -> Box<dyn EngineAdapter> {
    match engine {
        Engine::Codex => Box::<codex::CodexAdapter>::default(),
        Engine::Claude => Box::<claude::ClaudeAdapter>::default(),
        Engine::Opencode => Box::<opencode::OpenCodeAdapter>::default(),
        Engine::Gemini => Box::<acp::AcpAdapter>::default(),
        Engine::Acp(script) => Box::new(acp::AcpAdapter::started_by(script)),
        Engine::Command(script) => Box::new(command::CommandEngineAdapter::new(script)),
    }
}
