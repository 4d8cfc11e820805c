//! The keys that keep a second opinion in a new settings file, whose `engine` would otherwise be that of every role.

use std::path::Path;

use super::entry::SettingsFileEntry;
use crate::agents;
use crate::model::settings::{Engine, Route, Settings};

const KEYS: [[&str; 2]; 3] = [
    ["plan-reviewer-engine", "plan-reviewer-model"],
    ["tester-engine", "tester-model"],
    ["completion-reviewer-engine", "completion-reviewer-model"],
];

/// `builder` is the file's `engine` key. There are no entries unless a second engine or model family is signed in.
pub fn entries(builder: &SettingsFileEntry, project: &Path) -> Vec<SettingsFileEntry> {
    let builder = Route {
        engine: Engine::PROGRAMS
            .into_iter()
            .find(|engine| builder.value.as_str() == Some(engine.name())),
        ..Route::default()
    };
    let offers = agents::second_opinions(&builder, project, &Settings::default());
    let Some(Route {
        engine: Some(engine),
        model,
        ..
    }) = offers.first()
    else {
        return Vec::new();
    };
    let mut entries = Vec::new();
    for [engine_key, model_key] in KEYS {
        entries.push(SettingsFileEntry::new(
            engine_key,
            engine.name(),
            true,
            "This role gives a second opinion.",
        ));
        if let Some(model) = model {
            entries.push(SettingsFileEntry::new(
                model_key,
                model.as_str(),
                true,
                "Its family is not the Builder's.",
            ));
        }
    }
    entries
}
