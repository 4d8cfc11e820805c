//! What OpenCode needs. It knows many providers, and is given only the ones that it would use.

use std::collections::BTreeSet;
use std::fs;

use serde_json::Value;

use super::{Folder, Needs, text, words};
use crate::engine::user::{User, read};

/// A provider, its endpoint, its key, and what a subscription adds. OpenCode's catalogue tells of the others.
const PROVIDERS: [[&str; 4]; 9] = [
    ["anthropic", "api.anthropic.com", "ANTHROPIC_API_KEY", "console.anthropic.com platform.claude.com"],
    ["openai", "api.openai.com", "OPENAI_API_KEY", "chatgpt.com auth.openai.com"],
    ["google", "generativelanguage.googleapis.com", "GOOGLE_GENERATIVE_AI_API_KEY GEMINI_API_KEY", ""],
    ["github-copilot", "api.githubcopilot.com", "", "api.github.com"],
    ["opencode", "opencode.ai", "OPENCODE_API_KEY", ""],
    ["openrouter", "openrouter.ai", "OPENROUTER_API_KEY", ""],
    ["groq", "api.groq.com", "GROQ_API_KEY", ""],
    ["mistral", "api.mistral.ai", "MISTRAL_API_KEY", ""],
    ["xai", "api.x.ai", "XAI_API_KEY", ""],
];

pub fn needs(user: User, model: Option<&str>) -> Needs {
    let (places, settings) = (user.opencode(), user.opencode_settings());
    let saved = user.text("OPENCODE_AUTH_CONTENT").and_then(|content| serde_json::from_str(&content).ok());
    let saved: Value = saved.unwrap_or_else(|| read(&places.data.join("auth.json")));
    let mut needs = Needs { variables: words("OPENCODE_AUTH_CONTENT OPENCODE_CONFIG_CONTENT"), ..Needs::default() };
    for name in providers(user, &settings, &saved, model) {
        let own: Vec<_> = settings.iter().map(|one| &one["provider"][&name]).filter(|one| one.is_object()).collect();
        let known = PROVIDERS.iter().find(|[known, ..]| *known == name);
        let listed = known.map_or_else(|| catalogue(user)[&name].clone(), |_| Value::Null);
        let [_, usual, keys, subscription] = known.copied().unwrap_or_default();

        let configured = own.iter().rev().find_map(|one| text(&one["options"]["baseURL"]).or(text(&one["api"])));
        let configured =
            configured.and_then(|url| references(&url, "env").next().map_or(Some(url.clone()), |name| user.text(name)));
        let endpoint = configured.or(user.text(&format!("{}_BASE_URL", name.to_uppercase()))).or(text(&listed["api"]));
        needs.hosts.push(endpoint.unwrap_or(format!("https://{usual}")));
        let renewal = subscription.split_whitespace().filter(|_| saved[&name]["type"] == "oauth");
        needs.hosts.extend(renewal.map(|host| format!("https://{host}")));

        let mut keys = words(keys);
        for section in own.iter().copied().chain([&listed]) {
            let written = section.to_string();
            keys.extend(section["env"].as_array().into_iter().flatten().filter_map(text));
            keys.extend(references(&written, "env").map(str::to_owned));
            needs.readable.extend(references(&written, "file").map(|path| match path.strip_prefix("~/") {
                Some(below) => user.home(below),
                None => places.settings[0].join(path),
            }));
        }
        let has_options = own.iter().any(|one| ["apiKey", "baseURL"].iter().any(|key| one["options"][key].is_string()));
        needs.is_signed_in |=
            has_options || saved[&name].is_object() || keys.iter().any(|key| user.text(key).is_some());
        needs.variables.extend(keys);
    }
    let plugins = settings.iter().flat_map(|one| one["plugin"].as_array().into_iter().flatten()).filter_map(text);
    needs.readable.extend(plugins.map(|plugin| plugin.trim_start_matches("file://").into()));
    needs.readable.extend(user.path("OPENCODE_CONFIG").into_iter().chain([user.home(".agents/skills")]));
    needs.folders.extend(places.settings.into_iter().filter(|path| path.exists()).map(|path| Folder {
        path,
        copied: &["config.json", "opencode.json", "opencode.jsonc", "AGENTS.md", "package.json", "package-lock.json"],
        read_only: &[
            "agent",
            "agents",
            "bin",
            "command",
            "commands",
            "node_modules",
            "plugin",
            "plugins",
            "skill",
            "skills",
            "tool",
            "tools",
        ],
        ..Folder::default()
    }));
    needs.marker = Some((".opencode", ".gitignore"));
    let read_only = &["bin", "models.json", "node_modules", "packages"];
    needs.folders.extend([
        Folder { path: places.data, sign_ins: &["auth.json"], read_only: &["bin"], ..Folder::default() },
        Folder { path: places.state, copied: &["model.json"], ..Folder::default() },
        Folder { path: places.cache, copied: &["version"], read_only, ..Folder::default() },
    ]);
    needs
}

/// The model's provider. With no model named anywhere, OpenCode picks among all that are set up.
fn providers(user: User, settings: &[Value], saved: &Value, model: Option<&str>) -> BTreeSet<String> {
    let setting = |key: &str| settings.iter().rev().find_map(|one| text(&one[key]));
    let provider = |model: String| model.split('/').next().map(str::to_owned);
    let chosen = model.map(str::to_owned).or(setting("model")).or(text(&user.opencode_last_model()["providerID"]));
    if chosen.is_some() {
        return chosen.into_iter().chain(setting("small_model")).filter_map(provider).collect();
    }
    let tables = settings.iter().map(|one| &one["provider"]).chain([saved]).filter_map(Value::as_object);
    let with_key =
        PROVIDERS.iter().filter(|[_, _, keys, _]| keys.split_whitespace().any(|key| user.text(key).is_some()));
    tables.flat_map(|table| table.keys().cloned()).chain(with_key.map(|[name, ..]| name.to_string())).collect()
}

fn catalogue(user: User) -> Value {
    serde_json::from_slice(&fs::read(user.opencode().cache.join("models.json")).unwrap_or_default()).unwrap_or_default()
}

/// What each `{env:NAME}` or `{file:PATH}` names.
fn references<'a>(text: &'a str, kind: &'a str) -> impl Iterator<Item = &'a str> {
    text.split('{').filter_map(move |part| Some(part.strip_prefix(kind)?.strip_prefix(':')?.split_once('}')?.0))
}

#[cfg(test)]
mod tests {
    use crate::engine::user::imagine;

    #[test]
    fn only_the_models_provider_is_reached_and_only_its_keys_are_kept() {
        let settings = r#"{"model": "own/a", "provider": {"own": {"options": {"baseURL": "{env:AT}", "apiKey": "{env:OWN_KEY}"}}}}"#;
        let catalogue = r#"{"deepseek": {"api": "https://api.deepseek.com", "env": ["DEEPSEEK_API_KEY"]}}"#;
        let files = [(".config/opencode/opencode.json", settings), (".cache/opencode/models.json", catalogue)];
        let variables = [("AT", "https://own.test"), ("OPENAI_API_KEY", "a")];
        let of = |model| {
            let needs = imagine(&files, &variables, |user| super::needs(user, model));
            (needs.hosts.join(" "), needs.variables[2..].join(" "), needs.is_signed_in)
        };
        assert_eq!(of(None), ("https://own.test".into(), "AT OWN_KEY".into(), true));
        assert_eq!(of(Some("openai/b")), ("https://api.openai.com".into(), "OPENAI_API_KEY".into(), true));
        assert_eq!(of(Some("deepseek/c")), ("https://api.deepseek.com".into(), "DEEPSEEK_API_KEY".into(), false));
    }
}
