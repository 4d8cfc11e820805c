//! What Codex needs.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::documents::{ensure_readable, merge, pairs, retain, table_in, text, words};
use super::launch_context::EngineLaunchContext;
use super::types::{EngineRequirements, PrivateEngineFolder, connection_settings};
use crate::agents::adapters::adapter::WEB_SEARCH;
use crate::agents::credentials::chatgpt::{self, ChatGptCredential, CodexSignInLocation};
use crate::agents::credentials::printed_key::ApiKeyFromCommand;
use crate::agents::user_settings::read;
use crate::host::sandbox::broker::BrokerRoute;
use crate::host::secrets::credential_command::CredentialCommand;
use crate::host::secrets::{environment, redaction};

/// The settings that name a file, which is copied in under the setting's own name.
const FILE_SETTINGS: [&str; 3] = [
    "model_instructions_file",
    "experimental_compact_prompt_file",
    "model_catalog_json",
];
/// The machine's settings, which the user's override.
const SYSTEM_SETTINGS: &str = "/etc/codex/config.toml";
/// What a provider's table says of its credentials.
const SECRET_SETTINGS: [&str; 6] = [
    "env_key",
    "experimental_bearer_token",
    "auth",
    "http_headers",
    "env_http_headers",
    "query_params",
];

/// The user's set-up, as Codex would find it.
struct CodexSetup<'a> {
    launch_context: EngineLaunchContext<'a>,
    config: Value,
    provider_name: String,
    /// Codex's own `.env`, which overrides the environment but for names that start with `CODEX_`.
    dotenv: String,
}

pub fn requirements(launch_context: EngineLaunchContext) -> EngineRequirements {
    let user = launch_context.user;
    let home = user.codex();
    let mut config = table_in(Path::new(SYSTEM_SETTINGS));
    merge(&mut config, table_in(&home.join("config.toml")));
    let provider_name = text(&config["model_provider"]).unwrap_or("openai".into());
    let dotenv = fs::read_to_string(home.join(".env")).unwrap_or_default();
    let setup = CodexSetup {
        launch_context,
        config,
        provider_name,
        dotenv,
    };

    let mut requirements = EngineRequirements {
        connection_settings: connection_settings(
            &|name| setup.variable(name),
            &["CODEX_CA_CERTIFICATE", "SSL_CERT_FILE"],
        ),
        optional_hosts: &["chatgpt.com", "*.chatgpt.com", "github.com", "*.github.com"],
        readable: vec![user.home(".agents/skills")],
        // All of it but its secrets is in the launch's own `config.toml`.
        replaced: vec![(SYSTEM_SETTINGS.into(), String::new())],
        folders: vec![PrivateEngineFolder {
            path: home.clone(),
            copied: words("AGENTS.md AGENTS.override.md hooks.json models_cache.json rules skills"),
            read_only: words("agents hooks packages plugins prompts"),
            written: Vec::new(),
            sessions: Some("sessions"),
        }],
        ..EngineRequirements::default()
    };
    let keys = words("OPENAI_API_KEY CODEX_API_KEY CODEX_ACCESS_TOKEN")
        .into_iter()
        .chain(text(&setup.provider()["env_key"]));
    requirements
        .withheld
        .extend(keys.filter(|name| setup.variable(name).is_some()));

    requirements.note_obstacle(ensure_readable(&home.join("config.toml")));
    let mut inside = setup.config_without_secrets();
    let outcome = setup.connect(&mut requirements, &mut inside);
    requirements.note_obstacle(outcome);
    for name in FILE_SETTINGS {
        if let Some(path) = text(&inside[name])
            && let Ok(content) = fs::read_to_string(user.locate(&path, &home))
        {
            requirements.folders[0].written.push((name, content));
            inside[name] = name.into();
        }
    }
    let dotenv = requirements.kept_lines(launch_context, &setup.dotenv);
    requirements.folders[0].written.extend([
        ("config.toml", toml::to_string(&inside).unwrap_or_default()),
        (".env", dotenv),
    ]);
    requirements
}

impl CodexSetup<'_> {
    fn variable(&self, name: &str) -> Option<String> {
        let saved =
            environment::assignments(&self.dotenv).filter(|(set, _)| *set == name && !name.starts_with("CODEX_"));
        saved
            .last()
            .map(|(_, value)| value.to_owned())
            .or_else(|| self.launch_context.user.text(name))
    }

    fn provider(&self) -> &Value {
        &self.config["model_providers"][&self.provider_name]
    }

    fn config_without_secrets(&self) -> Value {
        let launch_context = self.launch_context;
        let mut config = self.config.clone();
        // Telemetry has headers of its own, and could not leave anyway.
        retain(&mut config, "", |name, _| !["otel", "profiles"].contains(&name));
        retain(&mut config, "/model_providers", |name, _| name == self.provider_name);
        if let Some(provider) = config
            .get_mut("model_providers")
            .and_then(|all| all.get_mut(&self.provider_name))
        {
            retain(provider, "", |name, _| !SECRET_SETTINGS.contains(&name));
        }
        retain(&mut config, "/mcp_servers", |name, _| launch_context.allows_tool(name));
        let is_admitted = |name: &str, value: &Value| launch_context.admits(name, value.as_str().unwrap_or_default());
        retain(&mut config, "/shell_environment_policy/set", is_admitted);
        config["cli_auth_credentials_store"] = "file".into();
        config
    }

    /// The chosen provider's endpoint, if the settings name one or it is a local server.
    fn endpoint(&self) -> Option<String> {
        let configured = text(&self.provider()["base_url"]);
        let local = |usual: &str| self.variable("CODEX_OSS_BASE_URL").unwrap_or(usual.into());
        match self.provider_name.as_str() {
            "openai" => text(&self.config["openai_base_url"]),
            "ollama" => Some(configured.unwrap_or_else(|| local("localhost:11434"))),
            "lmstudio" => Some(configured.unwrap_or_else(|| local("localhost:1234"))),
            _ => configured,
        }
    }

    /// Gives Codex a way to its provider, and points the configuration that goes `inside` at it.
    fn connect(&self, requirements: &mut EngineRequirements, inside: &mut Value) -> Result<()> {
        let name = self.provider_name.as_str();
        let provider = self.provider();
        ensure!(
            self.config["profile"].is_null(),
            "Codex no longer starts with `profile` in its config.toml.\nMove that profile's settings to the top of the file."
        );
        let endpoint = self.endpoint();
        let mut headers = pairs(&provider["http_headers"]);
        for (header, variable) in pairs(&provider["env_http_headers"]) {
            if let Some(value) = self.variable(&variable) {
                headers.push((header, value));
            }
            requirements.unset.push(variable);
        }
        if let Some(variable) = text(&provider["env_key"]) {
            requirements.unset.push(variable);
        }

        let has_own_key = ["env_key", "experimental_bearer_token", "auth"]
            .iter()
            .any(|key| !provider[key].is_null());
        let uses_openai_sign_in = name == "openai" || (provider["requires_openai_auth"] == true && !has_own_key);
        let route = if uses_openai_sign_in {
            self.openai(requirements, inside, endpoint.as_deref())?
        } else if let Some(endpoint) = &endpoint
            && provider["aws"].is_null()
        {
            let is_open = !has_own_key && headers.is_empty() && provider["query_params"].is_null();
            requirements.is_signed_in = is_open;
            if is_open {
                None
            } else {
                Some(self.own_provider(endpoint)?)
            }
        } else {
            ensure!(
                self.launch_context.has_allowed_hosts(),
                "Codex signs in to the provider {name} in a way that cannot be brokered.\n\
                 Give it a base_url and a key, or let its credentials in with --pass-env and --allow-host."
            );
            requirements.is_signed_in = true;
            return Ok(());
        };
        let Some(mut route) = route else {
            requirements
                .hosts
                .push(endpoint.unwrap_or("https://api.openai.com".into()));
            return Ok(());
        };
        route.headers.extend(headers);
        if self.launch_context.allows_tool(WEB_SEARCH) {
            route.more_paths.push("/alpha/search");
        }
        for (parameter, value) in pairs(&provider["query_params"]) {
            route.endpoint.query_pairs_mut().append_pair(&parameter, &value);
        }
        if name == "openai" {
            inside["openai_base_url"] = route.base_url().into();
        } else {
            let key = if uses_openai_sign_in {
                None
            } else {
                Some(&route.stand_in)
            };
            let ours = json!({"base_url": route.base_url(), "experimental_bearer_token": key, "requires_openai_auth": uses_openai_sign_in});
            merge(inside, json!({"model_providers": {name: ours}}));
            retain(&mut inside["model_providers"][name], "", |_, value| !value.is_null());
        }
        requirements.routes.push(route);
        requirements.is_signed_in = true;
        Ok(())
    }

    fn own_provider(&self, endpoint: &str) -> Result<BrokerRoute> {
        let provider = self.provider();
        let auth = &provider["auth"];
        if let Some(program) = text(&auth["command"]) {
            let arguments = auth["args"].as_array().into_iter().flatten().filter_map(text);
            let mut command = CredentialCommand::new([program].into_iter().chain(arguments));
            let home = self.launch_context.user.codex();
            command.dir = self
                .launch_context
                .user
                .locate(auth["cwd"].as_str().unwrap_or_default(), &home);
            let seconds = auth["refresh_interval_ms"]
                .as_i64()
                .filter(|time| *time > 0)
                .map_or(300, |time| time / 1000);
            return BrokerRoute::new(endpoint, Arc::new(ApiKeyFromCommand { command, seconds }));
        }
        let key = match text(&provider["env_key"]) {
            Some(name) => match self.variable(&name) {
                Some(key) => key,
                None => bail!("Codex's provider {} has no key.\nSet {name}.", self.provider_name),
            },
            None => text(&provider["experimental_bearer_token"]).unwrap_or_default(),
        };
        redaction::remember(&key);
        BrokerRoute::new(endpoint, Arc::new(key))
    }

    /// The route to OpenAI, or `None` if there is no sign-in to broker.
    /// `codex exec` reads neither OPENAI_API_KEY nor OPENAI_BASE_URL.
    fn openai(
        &self,
        requirements: &mut EngineRequirements,
        inside: &mut Value,
        endpoint: Option<&str>,
    ) -> Result<Option<BrokerRoute>> {
        let home = self.launch_context.user.codex();
        let api = endpoint.unwrap_or("https://api.openai.com/v1");
        if let Some(key) = self.variable("CODEX_API_KEY") {
            return requirements
                .route_for_key(self.launch_context, api, "CODEX_API_KEY", key)
                .map(Some);
        }
        if self.variable("CODEX_ACCESS_TOKEN").is_some() {
            ensure!(
                self.launch_context.passes("CODEX_ACCESS_TOKEN"),
                "Codex proves CODEX_ACCESS_TOKEN to its service by itself, so that cannot be brokered.\n\
                 Unset it and run `codex login`, or let it in with --pass-env CODEX_ACCESS_TOKEN."
            );
            requirements.hosts.extend(words(
                "https://chatgpt.com https://*.chatgpt.com https://auth.openai.com",
            ));
            requirements.is_signed_in = true;
            return Ok(None);
        }

        let file = read(&home.join("auth.json"));
        redaction::remember_document(&file);
        let store = self.config["cli_auth_credentials_store"].as_str();
        let saved = CodexSignInLocation {
            home,
            is_in_keyring: store == Some("keyring") || (store == Some("auto") && file.is_null()),
        };
        let (key, account) = if saved.is_in_keyring {
            let Ok(secret) = saved.secret(None) else {
                return Ok(None);
            };
            let claims = chatgpt::claims(&secret);
            // A secret that is not a token with claims is an API key.
            let key = if claims.is_null() { Some(secret) } else { None };
            (key, claims)
        } else {
            let uses_api_key = file["auth_mode"].as_str().is_none_or(|mode| mode == "apikey");
            let claims = chatgpt::claims(file["tokens"]["id_token"].as_str().unwrap_or_default());
            let key = if uses_api_key {
                text(&file["OPENAI_API_KEY"])
            } else {
                None
            };
            (key, claims)
        };
        if let Some(key) = key {
            let route = BrokerRoute::new(api, Arc::new(key))?;
            requirements.folders[0]
                .written
                .push(("auth.json", json!({"OPENAI_API_KEY": route.stand_in}).to_string()));
            return Ok(Some(route));
        }
        if account.is_null() {
            return Ok(None);
        }

        let id = text(&file["tokens"]["account_id"]).or(text(&account[chatgpt::ACCOUNT]["chatgpt_account_id"]));
        let plan = ChatGptCredential {
            saved,
            account: id,
            directory: None,
        };
        self.chatgpt(requirements, inside, endpoint, plan, &account).map(Some)
    }

    /// The route to the models of a ChatGPT plan. `claims` are those of the account's token.
    fn chatgpt(
        &self,
        requirements: &mut EngineRequirements,
        inside: &mut Value,
        endpoint: Option<&str>,
        plan: ChatGptCredential,
        claims: &Value,
    ) -> Result<BrokerRoute> {
        let back_end = text(&self.config["chatgpt_base_url"]).unwrap_or("https://chatgpt.com/backend-api".into());
        let back_end = back_end.trim_end_matches('/');
        let route = match endpoint {
            Some(endpoint) => BrokerRoute::new(endpoint, Arc::new(plan.clone()))?,
            None => {
                let directory = Some((back_end.to_owned(), requirements.connection_settings.clone()));
                BrokerRoute::new(
                    &format!("{back_end}/codex"),
                    Arc::new(ChatGptCredential {
                        directory,
                        ..plan.clone()
                    }),
                )?
            }
        };

        // A business's Codex does not start without the rules of its administrators.
        let mut rules_route = BrokerRoute::new(back_end, Arc::new(plan))?;
        rules_route.stand_in.clone_from(&route.stand_in);
        rules_route.more_paths = vec!["/wham/config/bundle", "/api/codex/config/bundle"];
        if self.launch_context.allows_tool("apps") {
            rules_route.more_paths.push("/ps/mcp");
            requirements.set_key("CODEX_CONNECTORS_TOKEN", &route.stand_in);
        }
        inside["chatgpt_base_url"] = rules_route.base_url().into();
        requirements.routes.push(rules_route);

        // With no account's id here, Codex leaves it to the broker to find the workspace's host.
        let tokens =
            json!({"id_token": chatgpt::unsigned(claims), "access_token": route.stand_in, "refresh_token": ""});
        let stand_in = json!({"auth_mode": "chatgpt", "tokens": tokens, "last_refresh": Timestamp::now()});
        requirements.folders[0]
            .written
            .push(("auth.json", stand_in.to_string()));
        Ok(route)
    }
}

#[cfg(test)]
mod tests {
    use crate::agents::requirements::test_user::with_test_user;

    #[test]
    fn only_the_chosen_provider_is_reached_and_no_providers_secret_goes_in() {
        let config = "model_provider = 'own'\n\
            mcp_servers.mine = { command = 'mine', env = { A = 'secret-b' } }\n\
            model_providers.other = { base_url = 'https://other.test/v1', experimental_bearer_token = 'secret-c' }\n\
            [model_providers.own]\n\
            base_url = 'https://me:secret-d@own.test/v1'\n\
            env_key = 'OWN'\n\
            http_headers = { X-Team = 'secret-e' }\n\
            query_params = { code = 'secret-f' }";
        let dotenv = "OWN=secret-a\nCOLOUR=blue\nPEM_KEY=\"one\nsecret-g==\"\n";
        let requirements = with_test_user(
            &[(".codex/config.toml", config), (".codex/.env", dotenv)],
            &[],
            super::requirements,
        );
        assert_eq!(requirements.brokered(), ["https://own.test/v1 secret-a"]);
        assert!(
            requirements.shown().contains("COLOUR=blue") && !requirements.shown().contains("secret"),
            "{}",
            requirements.shown()
        );
    }

    #[test]
    fn a_broken_configuration_does_not_fall_back_to_the_usual_service() {
        let requirements = with_test_user(
            &[(".codex/config.toml", "model_provider = 'own")],
            &[("CODEX_API_KEY", "a")],
            super::requirements,
        );
        assert!(requirements.obstacle.unwrap().contains("config.toml cannot be parsed"));
    }
}
