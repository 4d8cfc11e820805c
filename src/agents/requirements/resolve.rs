//! Works out an engine's requirements from the user's own set-up.

use std::fs;
use std::path::Path;

use super::launch_context::EngineLaunchContext;
use super::types::EngineRequirements;
use super::{claude, codex, command, gemini, opencode};
use crate::agents::user_settings::UserSettings;
use crate::model::settings::{Engine, Settings};

impl EngineRequirements {
    pub fn of(engine: &Engine, model: Option<&str>, project: &Path, settings: &Settings) -> EngineRequirements {
        let launch_context = EngineLaunchContext {
            user: UserSettings::THIS,
            model,
            project,
            settings,
        };
        let mut requirements = match engine {
            Engine::Codex => codex::requirements(launch_context),
            Engine::Claude => claude::requirements(launch_context),
            Engine::Opencode => opencode::requirements(launch_context),
            Engine::Gemini => gemini::requirements(launch_context),
            Engine::Acp(script) | Engine::Command(script) => return command::requirements(launch_context, script),
        };
        if let Ok(program) = which::which(engine.name()) {
            requirements.programs.push(program);
        }
        for file in &requirements.connection_settings.authorities {
            if holds_only_certificates(file) {
                requirements.readable.push(file.clone());
            }
        }
        let is_plain = |name: &str| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        requirements
            .withheld
            .retain(|name| is_plain(name) && !launch_context.passes(name));
        requirements
    }
}

/// The model that OpenCode would use, if one is set. It is an error if that model's provider cannot be used.
pub fn signed_in_opencode_model(
    model: Option<&str>,
    project: &Path,
    settings: &Settings,
) -> anyhow::Result<Option<String>> {
    opencode::signed_in_model(EngineLaunchContext {
        user: UserSettings::THIS,
        model,
        project,
        settings,
    })
}

/// A project's settings can name any file as an authority.
fn holds_only_certificates(file: &Path) -> bool {
    fs::read_to_string(file).is_ok_and(|text| text.contains("CERTIFICATE-----") && !text.contains("PRIVATE KEY"))
}
