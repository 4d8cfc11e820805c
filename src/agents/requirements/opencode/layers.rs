//! OpenCode's settings files, with their `{env:NAME}` and `{file:PATH}` references.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::agents::requirements::documents::retain;
use crate::agents::requirements::launch_context::EngineLaunchContext;
use crate::agents::user_settings::{OPENCODE_FILES, UserSettings, read};
use crate::host::secrets::environment;

pub const PROJECT_FILES: [&str; 4] = [
    "opencode.json",
    "opencode.jsonc",
    ".opencode/opencode.json",
    ".opencode/opencode.jsonc",
];

/// One source of OpenCode's settings: a file, or the inline configuration.
pub struct OpenCodeConfigLayer {
    pub settings: Value,
    /// Where its relative paths start.
    pub folder: PathBuf,
    pub is_the_projects: bool,
}

impl OpenCodeConfigLayer {
    pub fn of(file: &Path) -> OpenCodeConfigLayer {
        OpenCodeConfigLayer {
            settings: read(file),
            folder: file.parent().unwrap_or(file).to_owned(),
            is_the_projects: false,
        }
    }

    pub fn inline(launch_context: EngineLaunchContext) -> OpenCodeConfigLayer {
        let settings = launch_context
            .user
            .text("OPENCODE_CONFIG_CONTENT")
            .and_then(|content| json5::from_str(&content).ok());
        OpenCodeConfigLayer {
            settings: settings.unwrap_or_default(),
            folder: launch_context.project.to_owned(),
            is_the_projects: false,
        }
    }

    /// Every layer that OpenCode would read. A later one overrides an earlier one.
    pub fn all(launch_context: EngineLaunchContext) -> Vec<OpenCodeConfigLayer> {
        let files_in = |folder: &PathBuf| OPENCODE_FILES.map(|name| folder.join(name));
        let folders = launch_context.user.opencode().settings;
        let first = folders[..1]
            .iter()
            .flat_map(files_in)
            .chain(launch_context.user.path("OPENCODE_CONFIG"));
        let mut layers: Vec<_> = first.map(|file| OpenCodeConfigLayer::of(&file)).collect();
        for name in PROJECT_FILES {
            layers.push(OpenCodeConfigLayer {
                is_the_projects: true,
                ..OpenCodeConfigLayer::of(&launch_context.project.join(name))
            });
        }
        layers.extend(
            folders[1..]
                .iter()
                .flat_map(files_in)
                .map(|file| OpenCodeConfigLayer::of(&file)),
        );
        layers.push(OpenCodeConfigLayer::inline(launch_context));
        layers
    }

    /// One provider's table, with what its references stand for.
    pub fn provider(&self, user: UserSettings, name: &str) -> Value {
        let mut provider = self.settings["provider"][name].clone();
        expand(&mut provider, "env", &|name| Some(user.text(name).unwrap_or_default()));
        self.expand_files(user, &mut provider);
        provider
    }

    /// What goes inside: no other providers than `chosen`, none of their secrets, and no MCP server
    /// that is not allowed.
    pub fn without_secrets(&self, launch_context: EngineLaunchContext, chosen: &[String]) -> Value {
        let mut settings = self.settings.clone();
        retain(&mut settings, "/mcp", |name, _| launch_context.allows_tool(name));
        retain(&mut settings, "/provider", |name, _| {
            chosen.iter().any(|provider| provider == name)
        });
        if let Some(Value::Object(providers)) = settings.get_mut("provider") {
            for provider in providers.values_mut() {
                retain(provider, "/options", |name, _| !["baseURL", "headers"].contains(&name));
                drop_credentials(provider);
            }
        }
        self.expand_files(launch_context.user, &mut settings);
        settings
    }

    fn expand_files(&self, user: UserSettings, settings: &mut Value) {
        let content = |path: &str| {
            Some(
                fs::read_to_string(user.locate(path, &self.folder))
                    .ok()?
                    .trim()
                    .to_owned(),
            )
        };
        expand(settings, "file", &content);
    }
}

/// What each `{env:NAME}` or `{file:PATH}` names.
pub fn references<'a>(text: &'a str, kind: &'a str) -> impl Iterator<Item = &'a str> {
    text.split('{').filter_map(move |part| {
        let (name, _) = part.strip_prefix(kind)?.strip_prefix(':')?.split_once('}')?;
        Some(name)
    })
}

fn expand(value: &mut Value, kind: &str, look_up: &dyn Fn(&str) -> Option<String>) {
    match value {
        Value::String(text) => {
            for name in references(&text.clone(), kind) {
                if let Some(found) = look_up(name) {
                    *text = text.replace(&format!("{{{kind}:{name}}}"), &found);
                }
            }
        }
        Value::Array(items) => {
            for item in items {
                expand(item, kind, look_up);
            }
        }
        Value::Object(table) => {
            for item in table.values_mut() {
                expand(item, kind, look_up);
            }
        }
        _ => {}
    }
}

/// Removes credentials at any depth, since each model may have options and headers of its own.
fn drop_credentials(value: &mut Value) {
    let Value::Object(table) = value else { return };
    table.retain(|name, value| !is_credential(name, value));
    for value in table.values_mut() {
        drop_credentials(value);
    }
}

/// Judges a setting as if it were a variable, so `x-api-key` as `x_api_key` and `secretAccessKey`
/// as `secret_Access_Key`.
fn is_credential(name: &str, value: &Value) -> bool {
    let Some(text) = value.as_str() else { return false };
    let mut split_at_capitals = String::new();
    for c in name.chars() {
        if c.is_uppercase() {
            split_at_capitals.push('_');
        }
        split_at_capitals.push(c);
    }
    let spellings = [name.replace('-', "_"), split_at_capitals];
    spellings
        .iter()
        .any(|name| environment::is_credential(name.as_ref(), text.as_ref()))
}
