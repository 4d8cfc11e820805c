//! What Gemini CLI needs.

use std::ffi::OsStr;
use std::fs;
use std::sync::Arc;

use anyhow::Result;
use serde_json::{Value, json};

use super::documents::{ensure_readable, headers_in, merge, retain, table_in, text, words};
use super::launch_context::EngineLaunchContext;
use super::types::{EngineRequirements, PrivateEngineFolder, connection_settings};
use crate::agents::credentials::google;
use crate::agents::credentials::printed_key::ApiKeyFromCommand;
use crate::agents::user_settings::read;
use crate::host::sandbox::broker::{BrokerCredential, BrokerRoute};
use crate::host::secrets::credential_command::CredentialCommand;
use crate::host::secrets::sign_in::SignInFile;
use crate::host::secrets::{environment, redaction};

const SAVED_KEY_READER: &str = include_str!("../../../config/gemini-saved-key.cjs");

/// Looks a variable up in the environment, and then in Gemini CLI's own `.env`.
type EnvVariableLookup<'a> = &'a dyn Fn(&str) -> Option<String>;

pub fn requirements(launch_context: EngineLaunchContext) -> EngineRequirements {
    let user = launch_context.user;
    let home = user.gemini();
    let mut settings = table_in(&home.join("settings.json"));
    let dotenv = fs::read_to_string(home.join(".env")).unwrap_or_default();
    let from_file = |name: &str| {
        environment::assignments(&dotenv)
            .find(|(set, _)| *set == name)
            .map(|(_, value)| value)
    };
    let variable = |name: &str| {
        user.text(name)
            .or(from_file(name).filter(|value| !value.is_empty()).map(Into::into))
    };

    let mut requirements = EngineRequirements {
        connection_settings: connection_settings(&variable, &["NODE_EXTRA_CA_CERTS"]),
        optional_hosts: &["play.googleapis.com", "www.googleapis.com", "registry.npmjs.org"],
        meter: Some(Arc::default()),
        unset: words("GEMINI_CLI_CUSTOM_HEADERS"),
        readable: vec![user.home(".agents/skills")],
        ..EngineRequirements::default()
    };
    requirements.note_obstacle(ensure_readable(&home.join("settings.json")));
    let method = text(&settings["security"]["auth"]["selectedType"]).unwrap_or_default();
    let outcome = connect(&mut requirements, launch_context, &method, &variable);
    requirements.note_obstacle(outcome);
    for route in &mut requirements.routes {
        route.headers = custom_headers(&variable("GEMINI_CLI_CUSTOM_HEADERS").unwrap_or_default());
    }
    requirements.is_signed_in = !requirements.routes.is_empty();

    retain(&mut settings, "/mcpServers", |name, _| launch_context.allows_tool(name));
    // No flag or variable can give these.
    let unattended = json!({
        // Gemini CLI would stop a command after five quiet minutes, whatever the tool clock allows.
        "tools": {"shell": {"inactivityTimeout": 0}},
        "general": {"plan": {"enabled": false}},
        // A `.env` in the tree is an agent's to write, and would take the place of the user's own.
        "advanced": {"ignoreLocalEnv": true},
    });
    merge(&mut settings, unattended);
    // An extension keeps its secrets in its folder.
    let extensions = user
        .gemini_extensions(&launch_context.settings.allow_tools)
        .map(|name| format!("extensions/{name}"));
    requirements.folders = vec![PrivateEngineFolder {
        path: home,
        copied: words("GEMINI.md google_accounts.json trusted_hooks.json"),
        read_only: words("agents commands hooks policies skills")
            .into_iter()
            .chain(extensions)
            .collect(),
        written: vec![
            ("settings.json", settings.to_string()),
            (".env", requirements.kept_lines(launch_context, &dotenv)),
        ],
        sessions: Some("tmp"),
    }];
    requirements
}

/// Brokers the one service that the chosen `method` of signing in leads to.
fn connect(
    requirements: &mut EngineRequirements,
    launch_context: EngineLaunchContext,
    method: &str,
    variable: EnvVariableLookup,
) -> Result<()> {
    let (endpoint_variable, route) = match method {
        "oauth-personal" | "compute-default-credentials" => (
            "CODE_ASSIST_ENDPOINT",
            code_assist_route(requirements, launch_context, method, variable)?,
        ),
        "vertex-ai" => (
            "GOOGLE_VERTEX_BASE_URL",
            vertex_route(requirements, launch_context, variable)?,
        ),
        _ => (
            "GOOGLE_GEMINI_BASE_URL",
            gemini_api_route(requirements, launch_context, method, variable)?,
        ),
    };
    if let Some(route) = route {
        requirements.set(endpoint_variable, route.base_url());
        requirements.routes.push(route);
    }
    Ok(())
}

fn code_assist_route(
    requirements: &mut EngineRequirements,
    launch_context: EngineLaunchContext,
    method: &str,
    variable: EnvVariableLookup,
) -> Result<Option<BrokerRoute>> {
    let Some(credential) = google_sign_in(requirements, launch_context, method, variable)? else {
        return Ok(None);
    };
    let endpoint = variable("CODE_ASSIST_ENDPOINT").unwrap_or("https://cloudcode-pa.googleapis.com".into());
    let route = BrokerRoute::new(&endpoint, credential)?;
    requirements.set("GOOGLE_GENAI_USE_GCA", "true");
    requirements.set_key("GOOGLE_CLOUD_ACCESS_TOKEN", &route.stand_in);
    Ok(Some(route))
}

fn vertex_route(
    requirements: &mut EngineRequirements,
    launch_context: EngineLaunchContext,
    variable: EnvVariableLookup,
) -> Result<Option<BrokerRoute>> {
    let location = variable("GOOGLE_CLOUD_LOCATION").unwrap_or("global".into());
    let endpoint = variable("GOOGLE_VERTEX_BASE_URL").unwrap_or_else(|| google::vertex_origin(&location));
    if let Some(key) = variable("GOOGLE_API_KEY") {
        return requirements
            .route_for_key(launch_context, &endpoint, "GOOGLE_API_KEY", key)
            .map(Some);
    }
    let Some(project) = variable("GOOGLE_CLOUD_PROJECT").or(variable("GOOGLE_CLOUD_PROJECT_ID")) else {
        return Ok(None);
    };
    let parent = format!("projects/{project}/locations/{location}");
    let credential = google::default_credential(variable, &requirements.connection_settings, Some(parent))?;
    let route = BrokerRoute::new(&endpoint, credential)?;
    requirements.set_key("GOOGLE_API_KEY", &route.stand_in);
    Ok(Some(route))
}

fn gemini_api_route(
    requirements: &mut EngineRequirements,
    launch_context: EngineLaunchContext,
    method: &str,
    variable: EnvVariableLookup,
) -> Result<Option<BrokerRoute>> {
    let endpoint = variable("GOOGLE_GEMINI_BASE_URL").unwrap_or("https://generativelanguage.googleapis.com".into());
    if let Some(key) = variable("GEMINI_API_KEY") {
        return requirements
            .route_for_key(launch_context, &endpoint, "GEMINI_API_KEY", key)
            .map(Some);
    }
    let file = launch_context.user.gemini().join("gemini-credentials.json");
    if file.exists() {
        let command = CredentialCommand::new([
            OsStr::new("node"),
            "--eval".as_ref(),
            SAVED_KEY_READER.as_ref(),
            file.as_ref(),
        ]);
        let route = BrokerRoute::new(
            &endpoint,
            Arc::new(ApiKeyFromCommand {
                command,
                seconds: 86400,
            }),
        )?;
        requirements.set_key("GEMINI_API_KEY", &route.stand_in);
        return Ok(Some(route));
    }
    // A gateway may take no key, or take it in a header of its own.
    if method == "gateway" || variable("GEMINI_CLI_CUSTOM_HEADERS").is_some() {
        return requirements
            .route_for_key(launch_context, &endpoint, "GEMINI_API_KEY", String::new())
            .map(Some);
    }
    requirements.hosts.push(endpoint);
    Ok(None)
}

fn google_sign_in(
    requirements: &EngineRequirements,
    launch_context: EngineLaunchContext,
    method: &str,
    variable: EnvVariableLookup,
) -> Result<Option<Arc<dyn BrokerCredential>>> {
    if variable("GOOGLE_GENAI_USE_GCA").is_some()
        && let Some(token) = variable("GOOGLE_CLOUD_ACCESS_TOKEN")
    {
        return Ok(Some(Arc::new(token)));
    }
    let file = launch_context.user.gemini().join("oauth_creds.json");
    let saved = read(&file);
    redaction::remember_document(&saved);
    if text(&saved["access_token"]).is_none() {
        let has_default = method != "oauth-personal" || variable("GOOGLE_APPLICATION_CREDENTIALS").is_some();
        if !has_default {
            return Ok(None);
        }
        return google::default_credential(variable, &requirements.connection_settings, None).map(Some);
    }
    let settings: Value =
        json!({"security": {"auth": {"selectedType": "oauth-personal"}}, "privacy": {"usageStatisticsEnabled": false}});
    let dotenv = fs::read_to_string(launch_context.user.gemini().join(".env")).unwrap_or_default();
    let switches = ["NO_BROWSER", "GEMINI_CLI_NO_RELAUNCH", "GEMINI_CLI_TRUST_WORKSPACE"].map(|name| (name, "true"));
    Ok(Some(Arc::new(SignInFile {
        file,
        section: String::new(),
        token_key: "access_token",
        expiry_key: "expiry_date",
        // Gemini CLI signs in for this command, and asks no model.
        renewer: CredentialCommand::new(["gemini", "--list-models"])
            .with(switches)
            .with([("GEMINI_SANDBOX", "false")]),
        folder_variable: "GEMINI_CLI_HOME",
        path_in_folder: ".gemini/oauth_creds.json",
        companions: vec![
            (".gemini/settings.json", settings.to_string()),
            (".gemini/.env", dotenv),
        ],
    })))
}

/// A comma starts another header only if a name and a colon follow it.
fn custom_headers(list: &str) -> Vec<(String, String)> {
    let mut lines = String::new();
    for part in list.split(',') {
        lines += if part.contains(':') { "\n" } else { "," };
        lines += part;
    }
    headers_in(lines.lines())
}

#[cfg(test)]
mod tests {
    use crate::agents::requirements::test_user::with_test_user;

    #[test]
    fn the_chosen_sign_in_decides_what_is_reached_with_which_key() {
        let of = |method: &str| {
            let settings = format!(r#"{{"security": {{"auth": {{"selectedType": "{method}"}}}}}}"#);
            let variables = [
                ("GEMINI_API_KEY", "a"),
                ("GOOGLE_API_KEY", "b"),
                ("GOOGLE_CLOUD_LOCATION", "europe-west4"),
            ];
            with_test_user(&[(".gemini/settings.json", &settings)], &variables, super::requirements)
                .brokered()
                .concat()
        };
        assert_eq!(of("gemini-api-key"), "https://generativelanguage.googleapis.com a");
        assert_eq!(of("oauth-personal"), "");
        assert_eq!(of("vertex-ai"), "https://europe-west4-aiplatform.googleapis.com b");
    }

    #[test]
    fn its_own_file_of_variables_counts_however_it_was_saved_and_goes_in_without_its_secrets() {
        let saved = "\u{feff}GOOGLE_GEMINI_BASE_URL=https://own.test\r\n\r\nexport GEMINI_API_KEY=\"secret-a\" # Mine\r\n\
                     GH_TOKEN=secret-b\nGEMINI_CLI_CUSTOM_HEADERS=X-A: secret,c, X-B:d";
        let requirements = with_test_user(&[(".gemini/.env", saved)], &[], super::requirements);
        assert_eq!(requirements.brokered(), ["https://own.test secret-a"]);
        assert_eq!(
            requirements.routes[0].headers,
            [("X-A".into(), "secret,c".into()), ("X-B".into(), "d".into())]
        );
        assert!(!requirements.shown().contains("secret"));
    }

    #[test]
    fn the_users_settings_stand_beside_ours() {
        let settings = r#"{"tools": {"shell": {"pager": "less"}}, /* Mine */ "general": 1}"#;
        let requirements = with_test_user(&[(".gemini/settings.json", settings)], &[], super::requirements);
        assert!(
            requirements.folders[0].written[0]
                .1
                .contains(r#"{"shell":{"pager":"less","inactivityTimeout":0}}"#)
        );
    }
}
