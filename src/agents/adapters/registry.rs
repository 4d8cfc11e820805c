//! Chooses the adapter for an engine.

use super::adapter::Adapter;
use super::{acp, claude, codex, command, opencode};
use crate::model::settings::Engine;

pub fn adapter_for(engine: &Engine) -> Box<dyn Adapter> {
    match engine {
        Engine::Codex => Box::<codex::Codex>::default(),
        Engine::Claude => Box::<claude::Claude>::default(),
        Engine::Opencode => Box::<opencode::OpenCode>::default(),
        Engine::Gemini => Box::<acp::Acp>::default(),
        Engine::Acp(script) => Box::new(acp::Acp::started_by(script)),
        Engine::Command(script) => Box::new(command::CommandEngine::new(script)),
    }
}
