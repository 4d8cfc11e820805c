//! Identifies an agent program's version, and the user's settings that decide where its requests go.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use parking_lot::Mutex;
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::user_settings::{UserSettings, read};
use crate::host::process::ask;
use crate::host::secrets::environment::assignments;
use crate::model::settings::{Engine, EngineFingerprint};

// Settings are listed by name, so that neither a credential nor a program's own notes can get in. `*` is any key.
const CODEX: &str = "model model_provider oss_provider openai_base_url chatgpt_base_url service_tier \
                     model_providers.*.base_url model_providers.*.wire_api";
const CLAUDE: &str = "model modelOverrides.*";
const CLAUDE_VARIABLES: &str = "ANTHROPIC_BASE_URL ANTHROPIC_MODEL ANTHROPIC_DEFAULT_FABLE_MODEL \
    ANTHROPIC_DEFAULT_OPUS_MODEL ANTHROPIC_DEFAULT_SONNET_MODEL ANTHROPIC_DEFAULT_HAIKU_MODEL \
    CLAUDE_CODE_USE_BEDROCK ANTHROPIC_BEDROCK_BASE_URL CLAUDE_CODE_USE_VERTEX ANTHROPIC_VERTEX_BASE_URL \
    ANTHROPIC_VERTEX_PROJECT_ID CLAUDE_CODE_USE_FOUNDRY ANTHROPIC_FOUNDRY_BASE_URL ANTHROPIC_FOUNDRY_RESOURCE";
const OPENCODE: &str = "model small_model default_agent agent.*.model enabled_providers disabled_providers \
                        provider.*.npm provider.*.api provider.*.options.baseURL provider.*.models.*.id";
const GEMINI: &str = "model.name security.auth.selectedType";
const GEMINI_VARIABLES: &str = "GEMINI_MODEL GOOGLE_GEMINI_BASE_URL GOOGLE_VERTEX_BASE_URL CODE_ASSIST_ENDPOINT \
                                GOOGLE_CLOUD_PROJECT GOOGLE_CLOUD_LOCATION";

/// `None` for an engine that is a person's own command, about which nothing can be known.
pub fn identify(engine: &Engine) -> Result<Option<EngineFingerprint>> {
    let Some(configuration) = configuration(engine, UserSettings::THIS) else {
        return Ok(None);
    };
    let program = which::which(engine.name()).with_context(|| format!("{} is not on the PATH", engine.name()))?;
    let version = version(&program, || ask([program.as_os_str(), "--version".as_ref()]).ok());
    Ok(Some(EngineFingerprint {
        version: version.unwrap_or_else(|| EngineFingerprint::UNKNOWN.to_owned()),
        configuration,
    }))
}

/// Asking takes up to a second, so the answer is kept until the file changes. A failure is not kept.
fn version(program: &Path, ask: impl FnOnce() -> Option<String>) -> Option<String> {
    type Stamp = (PathBuf, [u64; 3], [i64; 4]);
    static KNOWN: Mutex<BTreeMap<Stamp, String>> = Mutex::new(BTreeMap::new());
    let known = || KNOWN.lock();

    let file = fs::metadata(program).ok()?;
    let times = [file.mtime(), file.mtime_nsec(), file.ctime(), file.ctime_nsec()];
    // The path counts too, since a version manager's shims are all one file.
    let stamp = (program.to_owned(), [file.dev(), file.ino(), file.len()], times);
    if let Some(version) = known().get(&stamp) {
        return Some(version.clone());
    }
    let printed = ask()?;
    let version = printed
        .split_whitespace()
        .find(|word| word.contains(|c: char| c.is_ascii_digit()))?;
    known().insert(stamp, version.to_owned());
    Some(version.to_owned())
}

/// A digest of the user's settings for this engine, or `None` for a person's own command.
fn configuration(engine: &Engine, user: UserSettings) -> Option<String> {
    let environment = |names: &str| {
        Value::from_iter(
            names
                .split_whitespace()
                .filter_map(|name| Some((name, user.text(name)?))),
        )
    };
    let settings = match engine {
        Engine::Acp(_) | Engine::Command(_) => return None,
        Engine::Codex => vec![pick(&read(&user.codex().join("config.toml")), CODEX)],
        Engine::Claude => {
            let file = read(&user.claude().join("settings.json"));
            vec![
                pick(&file, CLAUDE),
                pick(&file["env"], CLAUDE_VARIABLES),
                pick(&environment(CLAUDE_VARIABLES), "*"),
            ]
        }
        Engine::Gemini => {
            let saved = fs::read_to_string(user.gemini().join(".env")).unwrap_or_default();
            vec![
                pick(&Value::from_iter(assignments(&saved)), GEMINI_VARIABLES),
                pick(&environment(GEMINI_VARIABLES), GEMINI_VARIABLES),
                pick(&read(&user.gemini().join("settings.json")), GEMINI),
            ]
        }
        Engine::Opencode => {
            let mut settings: Vec<_> = user
                .opencode_settings()
                .iter()
                .map(|layer| pick(layer, OPENCODE))
                .collect();
            if !settings.iter().flatten().any(|setting| setting.starts_with("model=")) {
                settings.push(pick(&user.opencode_last_model(), "providerID modelID"));
            }
            settings.push(pick(&environment("OPENAI_BASE_URL ANTHROPIC_BASE_URL"), "*"));
            settings
        }
    };
    let digest = Sha256::digest(settings.concat().join("\n"));
    Some(hex::encode(&digest[..6]))
}

/// Each named setting as `path=value`, in an order that the file's layout does not affect.
fn pick(document: &Value, names: &str) -> Vec<String> {
    let mut found: Vec<_> = names
        .split_whitespace()
        .flat_map(|name| follow(document, name))
        .collect();
    found.sort();
    found
}

/// The settings in `table` that one dotted name matches.
fn follow(table: &Value, name: &str) -> Vec<String> {
    let Some(entries) = table.as_object() else {
        return Vec::new();
    };
    let (first, rest) = name.split_once('.').unwrap_or((name, ""));
    let mut found = Vec::new();
    for (key, value) in entries {
        if first != "*" && first != key {
            continue;
        }
        if rest.is_empty() {
            let text = value.as_str().map_or_else(|| value.to_string(), without_credentials);
            found.push(format!("{key}={text}"));
        } else {
            found.extend(
                follow(value, rest)
                    .into_iter()
                    .map(|setting| format!("{key}.{setting}")),
            );
        }
    }
    found
}

/// A URL can carry credentials before its host and in its query.
fn without_credentials(value: &str) -> String {
    let Some((scheme, rest)) = value.split('?').next().and_then(|url| url.split_once("://")) else {
        return value.to_owned();
    };
    let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
    format!("{scheme}://{}/{path}", authority.rsplit('@').next().unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use tempfile::TempDir;

    use super::*;

    fn digest(engine: &Engine, file: &str, text: &str, variables: &[(&str, &str)]) -> String {
        crate::agents::user_settings::with_test_user(&[(file, text)], variables, |user| configuration(engine, user))
            .unwrap()
    }

    #[test]
    fn codex_changes_with_its_provider_and_not_with_trust_or_credentials() {
        let of = |url: &str, more: &str| {
            let text = format!("[model_providers.own]\nbase_url = '{url}'\n{more}");
            digest(&Engine::Codex, ".codex/config.toml", &text, &[])
        };
        let more = "experimental_bearer_token = 'new'\n[projects.'/a']\ntrust_level = 'trusted'";
        assert_eq!(
            of("https://a.test/v1", ""),
            of("https://me:new@a.test/v1?key=new", more)
        );
        assert_ne!(of("https://a.test/v1", ""), of("https://b.test/v1", ""));
    }

    #[test]
    fn claude_changes_with_a_variable_from_either_place_and_not_with_a_key() {
        let of = |text, variables| digest(&Engine::Claude, ".claude/settings.json", text, variables);
        assert_eq!(
            of("", &[]),
            of(
                r#"{"env": {"ANTHROPIC_AUTH_TOKEN": "a"}}"#,
                &[("ANTHROPIC_API_KEY", "b")]
            )
        );
        assert_ne!(of("", &[]), of(r#"{"env": {"ANTHROPIC_MODEL": "sonnet"}}"#, &[]));
        assert_ne!(of("", &[]), of("", &[("ANTHROPIC_BASE_URL", "https://a.test")]));
    }

    #[test]
    fn opencode_changes_with_its_model_and_not_with_the_file_that_it_writes_itself() {
        let of = |text| digest(&Engine::Opencode, ".config/opencode/opencode.jsonc", text, &[]);
        let none = digest(&Engine::Opencode, "unrelated", "", &[]);
        assert_eq!(
            none,
            of(r#"{"$schema": "x", "provider": {"openai": {"options": {"apiKey": "new"}}}}"#)
        );
        assert_ne!(none, of("{\n// Mine\n\"model\": \"openai/gpt-5.5\",\n}"));
    }

    #[test]
    fn gemini_changes_with_its_model_or_endpoint_and_not_with_its_key() {
        let of = |file, text| digest(&Engine::Gemini, file, text, &[]);
        let none = of("unrelated", "");
        assert_eq!(none, of(".gemini/.env", "GEMINI_API_KEY=new"));
        assert_ne!(none, of(".gemini/.env", "GOOGLE_GEMINI_BASE_URL=https://a.test"));
        assert_ne!(
            none,
            of(".gemini/settings.json", r#"{"model": {"name": "gemini-2.5-pro"}}"#)
        );
    }

    #[test]
    fn a_program_is_asked_for_its_version_again_only_once_it_has_changed() {
        let folder = TempDir::new().unwrap();
        let program = folder.path().join("agent");
        let told = |printed: Option<&str>| version(&program, || printed.map(str::to_owned));
        fs::write(&program, "1").unwrap();
        assert_eq!(
            [told(Some("agent-cli 1.2.3")), told(None)],
            [Some("1.2.3".into()), Some("1.2.3".into())]
        );
        fs::write(&program, "22").unwrap();
        assert_eq!(
            [told(None), told(Some("1.10.0 (Agent)"))],
            [None, Some("1.10.0".into())]
        );
    }
}
