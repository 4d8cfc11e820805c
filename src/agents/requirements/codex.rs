//! What Codex needs.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::{
    LaunchContext, PrivateFolder, Requirements, connection_settings, ensure_readable, merge, pairs, retain, table_in,
    text, words,
};
use crate::agents::adapters::WEB_SEARCH;
use crate::agents::credentials::PrintedKey;
use crate::agents::credentials::chatgpt::{self, ChatGpt, SavedSignIn};
use crate::agents::user_settings::read;
use crate::host::sandbox::broker::BrokerRoute;
use crate::host::secrets::credential_command::CredentialCommand;
use crate::host::secrets::{environment, redaction};

/// The settings that name a file, which is copied in under the setting's own name.
const FILES: [&str; 3] = ["model_instructions_file", "experimental_compact_prompt_file", "model_catalog_json"];
/// The machine's settings, which the user's override.
const SYSTEM_SETTINGS: &str = "/etc/codex/config.toml";
/// What a provider's table says of its credentials.
const SECRET_SETTINGS: [&str; 6] =
    ["env_key", "experimental_bearer_token", "auth", "http_headers", "env_http_headers", "query_params"];

/// The user's set-up, as Codex would find it.
struct Setup<'a> {
    launch_context: LaunchContext<'a>,
    config: Value,
    provider_name: String,
    /// Its `.env`, which overrides the environment but for names that start with `CODEX_`.
    dotenv: String,
}

pub fn requirements(launch_context: LaunchContext) -> Requirements {
    let (user, home) = (launch_context.user, launch_context.user.codex());
    let mut config = table_in(Path::new(SYSTEM_SETTINGS));
    merge(&mut config, table_in(&home.join("config.toml")));
    let provider_name = text(&config["model_provider"]).unwrap_or("openai".into());
    let dotenv = fs::read_to_string(home.join(".env")).unwrap_or_default();
    let setup = Setup { launch_context, config, provider_name, dotenv };

    let mut requirements = Requirements {
        connection_settings: connection_settings(
            &|name| setup.variable(name),
            &["CODEX_CA_CERTIFICATE", "SSL_CERT_FILE"],
        ),
        chatter: &["chatgpt.com", "*.chatgpt.com", "github.com", "*.github.com"],
        readable: vec![user.home(".agents/skills")],
        // All of it but its secrets is in the launch's own `config.toml`.
        replaced: vec![(SYSTEM_SETTINGS.into(), String::new())],
        folders: vec![PrivateFolder {
            path: home.clone(),
            copied: words("AGENTS.md AGENTS.override.md hooks.json models_cache.json rules skills"),
            read_only: words("agents hooks packages plugins prompts"),
            written: Vec::new(),
        }],
        ..Requirements::default()
    };
    let keys =
        words("OPENAI_API_KEY CODEX_API_KEY CODEX_ACCESS_TOKEN").into_iter().chain(text(&setup.provider()["env_key"]));
    requirements.withheld.extend(keys.filter(|name| setup.variable(name).is_some()));

    requirements.note(ensure_readable(&home.join("config.toml")));
    let mut inside = setup.config_without_secrets();
    let outcome = setup.connect(&mut requirements, &mut inside);
    requirements.note(outcome);
    for name in FILES {
        let file = text(&inside[name]).map(|path| user.locate(&path, &home));
        if let Some(content) = file.and_then(|file| fs::read_to_string(file).ok()) {
            requirements.folders[0].written.push((name, content));
            inside[name] = name.into();
        }
    }
    let dotenv = requirements.kept_lines(launch_context, &setup.dotenv);
    requirements.folders[0]
        .written
        .extend([("config.toml", toml::to_string(&inside).unwrap_or_default()), (".env", dotenv)]);
    requirements
}

impl Setup<'_> {
    fn variable(&self, name: &str) -> Option<String> {
        let saved =
            environment::assignments(&self.dotenv).filter(|(set, _)| *set == name && !name.starts_with("CODEX_"));
        saved.last().map(|(_, value)| value.to_owned()).or_else(|| self.launch_context.user.text(name))
    }

    fn provider(&self) -> &Value {
        &self.config["model_providers"][&self.provider_name]
    }

    fn config_without_secrets(&self) -> Value {
        let (mut config, launch_context) = (self.config.clone(), self.launch_context);
        // Telemetry has headers of its own, and could not leave anyway.
        retain(&mut config, "", |name, _| !["otel", "profiles"].contains(&name));
        retain(&mut config, "/model_providers", |name, _| name == self.provider_name);
        if let Some(provider) = config.get_mut("model_providers").and_then(|all| all.get_mut(&self.provider_name)) {
            retain(provider, "", |name, _| !SECRET_SETTINGS.contains(&name));
        }
        retain(&mut config, "/mcp_servers", |name, _| launch_context.allows_tool(name));
        let is_admitted = |name: &str, value: &Value| launch_context.admits(name, value.as_str().unwrap_or_default());
        retain(&mut config, "/shell_environment_policy/set", is_admitted);
        config["cli_auth_credentials_store"] = "file".into();
        config
    }

    fn connect(&self, requirements: &mut Requirements, inside: &mut Value) -> Result<()> {
        let (name, provider) = (self.provider_name.as_str(), self.provider());
        ensure!(
            self.config["profile"].is_null(),
            "Codex no longer starts with `profile` in its config.toml.\nMove that profile's settings to the top of the file."
        );
        let local = |usual: &str| Some(self.variable("CODEX_OSS_BASE_URL").unwrap_or(usual.into()));
        let endpoint = match name {
            "openai" => text(&self.config["openai_base_url"]),
            "ollama" => text(&provider["base_url"]).or(local("localhost:11434")),
            "lmstudio" => text(&provider["base_url"]).or(local("localhost:1234")),
            _ => text(&provider["base_url"]),
        };
        let mut headers = pairs(&provider["http_headers"]);
        for (header, variable) in pairs(&provider["env_http_headers"]) {
            headers.extend(self.variable(&variable).map(|value| (header, value)));
            requirements.unset.push(variable);
        }
        requirements.unset.extend(text(&provider["env_key"]));

        let has_own_key = ["env_key", "experimental_bearer_token", "auth"].iter().any(|key| !provider[key].is_null());
        let uses_openai_sign_in = name == "openai" || (provider["requires_openai_auth"] == true && !has_own_key);
        let route = if uses_openai_sign_in {
            self.openai(requirements, inside, endpoint.as_deref())?
        } else {
            let Some(endpoint) = endpoint.as_deref().filter(|_| provider["aws"].is_null()) else {
                ensure!(
                    self.launch_context.has_its_own_way(),
                    "Codex signs in to the provider {name} in a way that cannot be brokered.\n\
                     Give it a base_url and a key, or let its credentials in with --pass-env and --allow-host."
                );
                requirements.is_signed_in = true;
                return Ok(());
            };
            let is_open = !has_own_key && headers.is_empty() && provider["query_params"].is_null();
            requirements.is_signed_in = is_open;
            if is_open { None } else { Some(self.own_provider(endpoint)?) }
        };
        let Some(mut route) = route else {
            requirements.hosts.push(endpoint.unwrap_or("https://api.openai.com".into()));
            return Ok(());
        };
        route.headers.extend(headers);
        route.more_paths.extend(self.launch_context.allows_tool(WEB_SEARCH).then_some("/alpha/search"));
        for (parameter, value) in pairs(&provider["query_params"]) {
            route.endpoint.query_pairs_mut().append_pair(&parameter, &value);
        }
        if name == "openai" {
            inside["openai_base_url"] = route.base_url().into();
        } else {
            let key = (!uses_openai_sign_in).then_some(&route.stand_in);
            let ours = json!({"base_url": route.base_url(), "experimental_bearer_token": key, "requires_openai_auth": uses_openai_sign_in});
            merge(inside, json!({"model_providers": {name: ours}}));
            retain(&mut inside["model_providers"][name], "", |_, value| !value.is_null());
        }
        requirements.routes.push(route);
        requirements.is_signed_in = true;
        Ok(())
    }

    fn own_provider(&self, endpoint: &str) -> Result<BrokerRoute> {
        let (provider, auth) = (self.provider(), &self.provider()["auth"]);
        if let Some(program) = text(&auth["command"]) {
            let arguments = auth["args"].as_array().into_iter().flatten().filter_map(text);
            let mut command = CredentialCommand::new([program].into_iter().chain(arguments));
            let home = self.launch_context.user.codex();
            command.dir = self.launch_context.user.locate(auth["cwd"].as_str().unwrap_or_default(), &home);
            let seconds = auth["refresh_interval_ms"].as_i64().filter(|time| *time > 0).map_or(300, |time| time / 1000);
            return BrokerRoute::new(endpoint, Arc::new(PrintedKey { command, seconds }));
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

    /// `None` if it is not signed in. `codex exec` reads neither OPENAI_API_KEY nor OPENAI_BASE_URL.
    fn openai(
        &self,
        requirements: &mut Requirements,
        inside: &mut Value,
        endpoint: Option<&str>,
    ) -> Result<Option<BrokerRoute>> {
        let (home, api) = (self.launch_context.user.codex(), endpoint.unwrap_or("https://api.openai.com/v1"));
        if let Some(key) = self.variable("CODEX_API_KEY") {
            return requirements.route_for_key(self.launch_context, api, "CODEX_API_KEY", key).map(Some);
        }
        if self.variable("CODEX_ACCESS_TOKEN").is_some() {
            ensure!(
                self.launch_context.passes("CODEX_ACCESS_TOKEN"),
                "Codex proves CODEX_ACCESS_TOKEN to its service by itself, so that cannot be brokered.\n\
                 Unset it and run `codex login`, or let it in with --pass-env CODEX_ACCESS_TOKEN."
            );
            requirements.hosts.extend(words("https://chatgpt.com https://*.chatgpt.com https://auth.openai.com"));
            requirements.is_signed_in = true;
            return Ok(None);
        }

        let file = read(&home.join("auth.json"));
        redaction::remember_document(&file);
        let store = self.config["cli_auth_credentials_store"].as_str();
        let saved =
            SavedSignIn { home, is_in_keyring: store == Some("keyring") || (store == Some("auto") && file.is_null()) };
        let (key, account) = if saved.is_in_keyring {
            let Ok(secret) = saved.secret(None) else { return Ok(None) };
            let claims = chatgpt::claims(&secret);
            (claims.is_null().then_some(secret), claims)
        } else {
            let is_chosen = |_: &String| file["auth_mode"].as_str().is_none_or(|mode| mode == "apikey");
            let claims = chatgpt::claims(file["tokens"]["id_token"].as_str().unwrap_or_default());
            (text(&file["OPENAI_API_KEY"]).filter(is_chosen), claims)
        };
        if let Some(key) = key {
            let route = BrokerRoute::new(api, Arc::new(key))?;
            requirements.folders[0].written.push(("auth.json", json!({"OPENAI_API_KEY": route.stand_in}).to_string()));
            return Ok(Some(route));
        }
        if account.is_null() {
            return Ok(None);
        }

        let back_end = text(&self.config["chatgpt_base_url"]).unwrap_or("https://chatgpt.com/backend-api".into());
        let back_end = back_end.trim_end_matches('/');
        let id = text(&file["tokens"]["account_id"]).or(text(&account[chatgpt::ACCOUNT]["chatgpt_account_id"]));
        let credential = |directory| Arc::new(ChatGpt { saved: saved.clone(), account: id.clone(), directory });
        let directory = endpoint.is_none().then(|| (back_end.to_owned(), requirements.connection_settings.clone()));
        let route = BrokerRoute::new(endpoint.unwrap_or(&format!("{back_end}/codex")), credential(directory))?;

        // A business's Codex does not start without the rules of its administrators.
        let mut rules = BrokerRoute::new(back_end, credential(None))?;
        rules.stand_in.clone_from(&route.stand_in);
        rules.more_paths = vec!["/wham/config/bundle", "/api/codex/config/bundle"];
        if self.launch_context.allows_tool("apps") {
            rules.more_paths.push("/ps/mcp");
            requirements.set_key("CODEX_CONNECTORS_TOKEN", &route.stand_in);
        }
        inside["chatgpt_base_url"] = rules.base_url().into();
        requirements.routes.push(rules);

        // With no account's id here, Codex leaves it to the broker to find the workspace's host.
        let tokens =
            json!({"id_token": chatgpt::unsigned(&account), "access_token": route.stand_in, "refresh_token": ""});
        let stand_in = json!({"auth_mode": "chatgpt", "tokens": tokens, "last_refresh": Timestamp::now()});
        requirements.folders[0].written.push(("auth.json", stand_in.to_string()));
        Ok(Some(route))
    }
}

#[cfg(test)]
mod tests {
    use crate::agents::requirements::imagine;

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
        let requirements =
            imagine(&[(".codex/config.toml", config), (".codex/.env", dotenv)], &[], super::requirements);
        assert_eq!(requirements.brokered(), ["https://own.test/v1 secret-a"]);
        assert!(
            requirements.shown().contains("COLOUR=blue") && !requirements.shown().contains("secret"),
            "{}",
            requirements.shown()
        );
    }

    #[test]
    fn a_broken_configuration_does_not_fall_back_to_the_usual_service() {
        let requirements =
            imagine(&[(".codex/config.toml", "model_provider = 'own")], &[("CODEX_API_KEY", "a")], super::requirements);
        assert!(requirements.obstacle.unwrap().contains("config.toml cannot be parsed"));
    }
}
