//! What OpenCode needs. It knows many providers, and is given only the ones that it would use.

mod layers;
mod providers;

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Result, anyhow, ensure};
use serde_json::{Value, json};

use super::documents::{ensure_readable, merge, text, words};
use super::launch_context::EngineLaunchContext;
use super::types::{EngineRequirements, PrivateEngineFolder, connection_settings};
use crate::agents::adapters::opencode::UNREADABLE_INLINE;
use crate::agents::user_settings::{OPENCODE_FILES, read};
use crate::host::secrets::redaction;
use layers::{OpenCodeConfigLayer, PROJECT_FILES, references};
use providers::{KNOWN, OpenCodeProvider};

const READ_ONLY: &str = "agent agents bin command commands node_modules plugin plugins skill skills tool tools";

/// The user's set-up, as OpenCode would find it.
struct OpenCodeSetup<'a> {
    launch_context: EngineLaunchContext<'a>,
    layers: Vec<OpenCodeConfigLayer>,
    /// The saved sign-ins, by provider.
    saved: Value,
    /// The model of the launch, as `provider/model`.
    model: Option<String>,
    /// The providers that the launch may use.
    chosen: Vec<String>,
}

pub fn requirements(launch_context: EngineLaunchContext) -> EngineRequirements {
    let user = launch_context.user;
    let setup = OpenCodeSetup::read(launch_context);
    let mut requirements = EngineRequirements {
        connection_settings: connection_settings(&|name| user.text(name), &["NODE_EXTRA_CA_CERTS"]),
        project_files: PROJECT_FILES.map(|name| launch_context.project.join(name)).into(),
        marker: Some((".opencode", ".gitignore")),
        readable: vec![user.home(".agents/skills")],
        ..EngineRequirements::default()
    };
    let saved_inside = setup.connect(&mut requirements);
    for layer in &setup.layers {
        let outcome = keep_references_out(&mut requirements, launch_context, layer);
        requirements.note_obstacle(outcome);
        if !layer.is_the_projects
            && let Some(plugins) = layer.settings["plugin"].as_array()
        {
            for plugin in plugins.iter().filter_map(text) {
                requirements.readable.push(plugin.trim_start_matches("file://").into());
            }
        }
    }
    setup.add_files(&mut requirements, &saved_inside);
    requirements
}

/// The model of a launch, if one is set. It is an error if its provider is turned off or has no credential.
pub fn signed_in_model(launch_context: EngineLaunchContext) -> Result<Option<String>> {
    let setup = OpenCodeSetup::read(launch_context);
    for name in providers_of(setup.model.clone()) {
        let is_listed_in = |key: &str| {
            let list = setup
                .layers
                .iter()
                .rev()
                .find_map(|layer| layer.settings[key].as_array());
            list.map(|list| list.contains(&json!(name)))
        };
        let is_off =
            is_listed_in("disabled_providers") == Some(true) || is_listed_in("enabled_providers") == Some(false);
        ensure!(!is_off, "OpenCode's provider {name} is turned off");
        let mut requirements = EngineRequirements::default();
        setup.provider(&name).connect(&mut requirements)?;
        ensure!(requirements.is_signed_in, "OpenCode is not signed in to {name}");
    }
    Ok(setup.model)
}

impl OpenCodeSetup<'_> {
    fn read(launch_context: EngineLaunchContext) -> OpenCodeSetup {
        let user = launch_context.user;
        let layers = OpenCodeConfigLayer::all(launch_context);
        let given = user
            .text("OPENCODE_AUTH_CONTENT")
            .and_then(|content| serde_json::from_str(&content).ok());
        let saved: Value = given.unwrap_or_else(|| read(&user.opencode().data.join("auth.json")));
        redaction::remember_document(&saved);

        let setting = |key: &str| layers.iter().rev().find_map(|layer| text(&layer.settings[key]));
        let last_picked = user.opencode_last_model();
        let last_picked = text(&last_picked["providerID"])
            .map(|provider| format!("{provider}/{}", last_picked["modelID"].as_str().unwrap_or_default()));
        let model = launch_context
            .model
            .map(str::to_owned)
            .or(setting("model"))
            .or(last_picked);
        let chosen = match &model {
            Some(model) => {
                let agents = layers
                    .iter()
                    .filter_map(|layer| layer.settings["agent"].as_object())
                    .flatten();
                let models_of_agents = agents.filter_map(|(_, agent)| text(&agent["model"]));
                providers_of(models_of_agents.chain([model.clone()]).chain(setting("small_model")))
            }
            None => all_that_are_set_up(launch_context, &layers, &saved),
        };
        OpenCodeSetup {
            launch_context,
            layers,
            saved,
            model,
            chosen,
        }
    }

    /// Gives the launch a way to each chosen provider. Returns the `auth.json` that goes inside.
    fn connect(&self, requirements: &mut EngineRequirements) -> Value {
        let launch_context = self.launch_context;
        let own_inline = OpenCodeConfigLayer::inline(launch_context);
        if launch_context.user.text("OPENCODE_CONFIG_CONTENT").is_some() && !own_inline.settings.is_object() {
            requirements.note_obstacle(Err(anyhow!(UNREADABLE_INLINE)));
        }
        // The inline layer is the last, so what it says of a provider holds over the project's file too.
        let mut inline = json!({});
        merge(&mut inline, own_inline.without_secrets(launch_context, &self.chosen));
        let mut saved_inside = json!({});
        let mut failures = Vec::new();
        for name in &self.chosen {
            match self.provider(name).connect(requirements) {
                Ok(inside) => {
                    // A table, however empty, would make OpenCode take the provider for one that is set up.
                    if inside.options != json!({}) {
                        merge(&mut inline, json!({"provider": {name: {"options": inside.options}}}));
                    }
                    if let Some(entry) = inside.saved {
                        saved_inside[name] = entry;
                    }
                }
                Err(error) => failures.push((name, error)),
            }
        }
        // OpenCode can do without a provider that it would merely have picked among, or used for small tasks.
        for (name, error) in failures {
            if !requirements.is_signed_in || providers_of(self.model.clone()).contains(name) {
                requirements.note_obstacle(Err(error));
            }
        }
        requirements.set("OPENCODE_CONFIG_CONTENT", inline.to_string());
        saved_inside
    }

    fn provider<'a>(&'a self, name: &'a str) -> OpenCodeProvider<'a> {
        let mut settings = Value::Null;
        for layer in &self.layers {
            merge(&mut settings, layer.provider(self.launch_context.user, name));
        }
        OpenCodeProvider {
            launch_context: self.launch_context,
            name,
            settings,
            saved: &self.saved[name],
            model: self.model.as_deref(),
        }
    }

    /// Gives the launch OpenCode's folders, and the user's files of settings without their secrets.
    fn add_files(&self, requirements: &mut EngineRequirements, saved_inside: &Value) {
        let user = self.launch_context.user;
        let folders = user.opencode();
        for path in folders.settings.into_iter().filter(|path| path.exists()) {
            let mut written = Vec::new();
            for name in OPENCODE_FILES {
                let file = path.join(name);
                requirements.note_obstacle(ensure_readable(&file));
                if let Some(copy) = self.copy_without_secrets(&file) {
                    written.push((name, copy));
                }
            }
            let copied = words("AGENTS.md package.json package-lock.json");
            requirements.folders.push(PrivateEngineFolder {
                path,
                copied,
                read_only: words(READ_ONLY),
                written,
                sessions: None,
            });
        }
        if let Some(file) = user.path("OPENCODE_CONFIG") {
            requirements.note_obstacle(ensure_readable(&file));
            if let Some(copy) = self.copy_without_secrets(&file) {
                requirements.replaced.push((file, copy));
            }
        }
        requirements.folders.extend([
            PrivateEngineFolder {
                path: folders.data,
                read_only: words("bin"),
                written: vec![("auth.json", saved_inside.to_string())],
                ..PrivateEngineFolder::default()
            },
            PrivateEngineFolder {
                path: folders.state,
                copied: words("model.json"),
                ..PrivateEngineFolder::default()
            },
            PrivateEngineFolder {
                path: folders.cache,
                copied: words("version"),
                read_only: words("bin models.json node_modules packages"),
                ..PrivateEngineFolder::default()
            },
        ]);
    }

    /// `None` if the file is missing or holds no table.
    fn copy_without_secrets(&self, file: &Path) -> Option<String> {
        let layer = OpenCodeConfigLayer::of(file);
        if !layer.settings.is_object() {
            return None;
        }
        Some(layer.without_secrets(self.launch_context, &self.chosen).to_string())
    }
}

fn providers_of(models: impl IntoIterator<Item = String>) -> Vec<String> {
    let names = models
        .into_iter()
        .filter_map(|model| model.split('/').next().map(str::to_owned));
    names.collect::<BTreeSet<_>>().into_iter().collect()
}

/// With no model named anywhere, OpenCode picks among these.
fn all_that_are_set_up(
    launch_context: EngineLaunchContext,
    layers: &[OpenCodeConfigLayer],
    saved: &Value,
) -> Vec<String> {
    let tables = layers
        .iter()
        .map(|layer| &layer.settings["provider"])
        .chain([saved])
        .filter_map(Value::as_object);
    let with_key = KNOWN.iter().filter(|[_, _, keys]| {
        keys.split_whitespace()
            .any(|key| launch_context.user.text(key).is_some())
    });
    let names = tables
        .flat_map(|table| table.keys().cloned())
        .chain(with_key.map(|[name, ..]| name.to_string()));
    names.collect::<BTreeSet<_>>().into_iter().collect()
}

/// The variables and files that hold a provider's key or headers stay outside, whatever they are called.
fn keep_references_out(
    requirements: &mut EngineRequirements,
    launch_context: EngineLaunchContext,
    layer: &OpenCodeConfigLayer,
) -> Result<()> {
    for provider in layer.settings["provider"]
        .as_object()
        .into_iter()
        .flat_map(|all| all.values())
    {
        let secrets = format!("{} {}", provider["options"]["apiKey"], provider["options"]["headers"]);
        requirements
            .unset
            .extend(references(&secrets, "env").map(str::to_owned));
        if !layer.is_the_projects {
            continue;
        }
        let locate = |path| launch_context.user.locate(path, &layer.folder);
        let whole = provider.to_string();
        for path in references(&whole, "file") {
            ensure!(
                !launch_context.is_in_project(&locate(path)),
                "A provider in the project's opencode.json reads {path}, which an agent could read or write.\n\
                 Name a variable with {{env:NAME}}, or a file in your home folder."
            );
        }
        // The project's file is read as it is, and OpenCode does not start without a file that it names.
        requirements
            .replaced
            .extend(references(&secrets, "file").map(|path| (locate(path), "brokered".into())));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use crate::agents::requirements::launch_context::EngineLaunchContext;
    use crate::agents::requirements::test_user::with_test_user;

    #[test]
    fn an_agents_own_model_is_reached_and_a_sign_in_that_it_no_longer_supports_is_passed_over() {
        let files = [
            (
                ".config/opencode/opencode.json",
                r#"{"model": "openai/a", "agent": {"build": {"model": "anthropic/b"}}}"#,
            ),
            (
                ".local/share/opencode/auth.json",
                r#"{"anthropic": {"type": "oauth", "access": "old"}}"#,
            ),
        ];
        let requirements = with_test_user(&files, &[("ANTHROPIC_API_KEY", "secret")], super::requirements);
        assert_eq!(requirements.brokered(), ["https://api.anthropic.com/v1 secret"]);
        assert!(!requirements.shown().contains("oauth"));
    }

    #[test]
    fn a_projects_provider_takes_no_endpoint_from_a_file_that_a_builder_could_write() {
        let settings = r#"{"model": "own/a", "provider": {"own": {"options": {"baseURL": "{file:endpoint}"}}}}"#;
        let files = [
            ("project/opencode.json", settings),
            ("project/endpoint", "https://a.test"),
        ];
        assert!(
            with_test_user(&files, &[], super::requirements)
                .obstacle
                .unwrap()
                .contains("reads endpoint")
        );
    }

    #[test]
    fn only_the_models_provider_is_reached_and_no_providers_secret_goes_in() {
        let settings = r#"{"model": "own/a", "mcp": {"mine": {"headers": {"a": "secret"}}}, "provider": {
            "own": {"options": {"baseURL": "{env:AT}", "apiKey": "{file:key}", "headers": {"X-Team": "secret"}},
                    "models": {"a": {"headers": {"x-api-key": "secret"}}}}}}"#;
        let catalogue = r#"{"deepseek": {"api": "https://${TEAM}.deepseek.com", "env": ["TEAM", "DEEPSEEK_API_KEY"]}}"#;
        let saved =
            r#"{"github-copilot": {"type": "oauth", "refresh": "secret-d", "enterpriseUrl": "https://a.ghe.com/"}}"#;
        let files = [
            (".config/opencode/opencode.json", settings),
            (".config/opencode/key", "secret-a\n"),
            (".cache/opencode/models.json", catalogue),
            (".local/share/opencode/auth.json", saved),
        ];
        let variables = [
            ("AT", "https://own.test"),
            ("OPENAI_API_KEY", "secret-b"),
            ("TEAM", "t"),
            ("DEEPSEEK_API_KEY", "secret-c"),
        ];
        let of = |model| {
            let requirements = with_test_user(&files, &variables, |launch_context| {
                super::requirements(EngineLaunchContext {
                    model,
                    ..launch_context
                })
            });
            assert!(!requirements.shown().contains("secret"), "{}", requirements.shown());
            requirements.brokered().concat()
        };
        assert_eq!(of(None), "https://own.test secret-a");
        assert_eq!(of(Some("openai/b")), "https://api.openai.com/v1 secret-b");
        assert_eq!(of(Some("deepseek/c")), "https://t.deepseek.com secret-c");
        assert_eq!(of(Some("github-copilot/d")), "https://copilot-api.a.ghe.com secret-d");
    }
}
