//! The overrides that take from Codex each tool which reaches past the sandbox, unless a person has allowed it.

use std::path::PathBuf;

use toml::{Table, Value};

use super::adapter::{AdapterRequest, WEB_SEARCH};
use crate::agents::user_settings::{UserSettings, read};

/// A skill could install an MCP server, and an image is paid for outside the counted tokens.
const ALWAYS_OFF: [&str; 3] = ["remote_plugin", "skill_mcp_dependency_install", "image_generation"];

/// Each override is a `KEY=VALUE` for `--config`. Codex lays a table over the user's own, entry by entry.
pub fn overrides(request: &AdapterRequest) -> Vec<String> {
    let files = [
        PathBuf::from("/etc/codex/config.toml"),
        UserSettings::THIS.codex().join("config.toml"),
        request.tree.join(".codex/config.toml"),
    ];
    let layers = files.map(|file| read(&file));
    let entries = |key: &'static str| {
        layers
            .iter()
            .flat_map(move |layer| layer[key].as_object().into_iter().flatten())
    };
    let disabled = || Table::from_iter([("enabled".to_owned(), Value::from(false))]);

    let mut servers = Table::new();
    for (name, server) in entries("mcp_servers").filter(|(name, _)| !request.allows(name)) {
        // Codex may not load the layer that names it, and refuses an entry that does not say how it is reached.
        let (key, value) = if server["url"].is_null() {
            ("command", "false")
        } else {
            ("url", "http://localhost")
        };
        let mut entry = disabled();
        entry.insert(key.into(), value.into());
        if !server["url"].is_null() || !server["command"].is_null() {
            servers.insert(name.clone(), entry.into());
        }
    }
    // A plugin is known as NAME@MARKETPLACE, and may bring servers that no configuration names.
    let is_allowed =
        |plugin: &str| request.allows(plugin) || plugin.split('@').next().is_some_and(|name| request.allows(name));
    let (wanted, unwanted): (Vec<_>, Vec<_>) = entries("plugins")
        .map(|(name, _)| name)
        .partition(|name| is_allowed(name));
    let plugins = Table::from_iter(unwanted.into_iter().map(|name| (name.clone(), disabled().into())));

    let mut overrides: Vec<_> = ALWAYS_OFF
        .iter()
        .map(|feature| format!("features.{feature}=false"))
        .collect();
    if !servers.is_empty() {
        overrides.push(format!("mcp_servers={}", Value::from(servers)));
    }
    if wanted.is_empty() {
        overrides.push("features.plugins=false".into());
    } else if !plugins.is_empty() {
        overrides.push(format!("plugins={}", Value::from(plugins)));
    }
    if !request.allows("apps") {
        overrides.push("features.apps=false".into());
    }
    if !request.allows(WEB_SEARCH) {
        overrides.push("web_search=\"disabled\"".into());
    }
    overrides
}
