//! What Claude Code needs.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use serde_json::{Value, json};

use super::documents::{headers_in, merge, retain, table_in, text, words};
use super::launch_context::EngineLaunchContext;
use super::types::{EngineRequirements, PrivateEngineFolder, connection_settings};
use crate::agents::credentials::aws::AwsSettings;
use crate::agents::credentials::google;
use crate::agents::credentials::printed_key::ApiKeyFromCommand;
use crate::agents::user_settings::read;
use crate::host::net::http_client::TlsClientIdentity;
use crate::host::sandbox::broker::BrokerRoute;
use crate::host::secrets::credential_command::CredentialCommand;
use crate::host::secrets::redaction;
use crate::host::secrets::sign_in::SignInFile;

const USUAL_ENDPOINT: &str = "https://api.anthropic.com";
const KEYS: [&str; 3] = ["ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_API_KEY", "CLAUDE_CODE_OAUTH_TOKEN"];
const UNSET: &str = "ANTHROPIC_CUSTOM_HEADERS ANTHROPIC_FOUNDRY_RESOURCE CLAUDE_CODE_CLIENT_CERT";
const LOCAL_SETTINGS: &str = ".claude/settings.local.json";
/// An administrator's settings, which override all others.
const MANAGED_SETTINGS: &str = "/etc/claude-code/managed-settings.json";

/// The keys of `.claude.json` that go inside.
/// The rest of it is about other projects, and holds a key and the secrets of MCP servers.
const ACCOUNT: [&str; 2] = ["oauthAccount", "hasCompletedOnboarding"];
/// The settings that name a command which prints or renews a credential.
const HELPERS: [&str; 5] = [
    "apiKeyHelper",
    "awsAuthRefresh",
    "awsCredentialExport",
    "gcpAuthRefresh",
    "otelHeadersHelper",
];

/// Claude Code saves a renewed token only on its way to a request. One for a model that does not exist costs nothing.
const RENEWER: [&str; 7] = [
    "claude",
    "--print",
    "--no-session-persistence",
    "--model=none",
    "--tools=",
    "--strict-mcp-config",
    ".",
];

/// The user's set-up, as Claude Code would find it.
struct ClaudeSetup<'a> {
    launch_context: EngineLaunchContext<'a>,
    /// The user's settings, with the administrator's laid over them.
    settings: Value,
    /// Whether the project's settings name a command that prints a key.
    has_project_helper: bool,
    state: Value,
    subscription: Value,
    /// The variables from the `env` of its settings files.
    /// A later one overrides an earlier one, and all override the environment.
    variables: Vec<(String, String)>,
}

pub fn requirements(launch_context: EngineLaunchContext) -> EngineRequirements {
    let user = launch_context.user;
    let home = user.claude();
    let project_files = [".claude/settings.json", LOCAL_SETTINGS].map(|name| launch_context.project.join(name));
    let [shared, local] = project_files.each_ref().map(|file| table_in(file));
    let own = table_in(&home.join("settings.json"));
    let managed = table_in(Path::new(MANAGED_SETTINGS));
    let mut settings = own.clone();
    merge(&mut settings, managed.clone());
    let subscription = read(&home.join(".credentials.json"))["claudeAiOauth"].clone();
    redaction::remember_document(&subscription);
    let setup = ClaudeSetup {
        launch_context,
        settings,
        has_project_helper: [&shared, &local]
            .iter()
            .any(|layer| text(&layer["apiKeyHelper"]).is_some()),
        state: user.claude_state(),
        subscription,
        variables: [&own, &shared, &local, &managed]
            .into_iter()
            .flat_map(variables_in)
            .collect(),
    };

    let mut requirements = EngineRequirements {
        connection_settings: connection_settings(&|name| setup.variable(name), &["NODE_EXTRA_CA_CERTS"]),
        optional_hosts: &["*.anthropic.com", "*.claude.com", "*.claude.ai", "*.datadoghq.com"],
        unset: words(UNSET),
        project_files: project_files.into(),
        readable: user.path("CLAUDE_ENV_FILE").into_iter().collect(),
        folders: vec![PrivateEngineFolder {
            path: home,
            copied: words("CLAUDE.md"),
            read_only: words("agents commands hooks local output-styles plugins rules skills"),
            written: Vec::new(),
            sessions: Some("projects"),
        }],
        ..EngineRequirements::default()
    };
    requirements.connection_settings.identity = setup.identity();
    requirements.withheld.extend(
        KEYS.into_iter()
            .filter(|name| setup.variable(name).is_some())
            .map(Into::into),
    );
    let outcome = setup.connect(&mut requirements);
    requirements.note_obstacle(outcome);

    let mut own_inside = without_secrets(own, &requirements, launch_context);
    let local_inside = without_secrets(local.clone(), &requirements, launch_context);
    let managed_inside = without_secrets(managed.clone(), &requirements, launch_context);
    // A copy of the project lacks the local file, and the model that it names belongs with its endpoint.
    merge(
        &mut own_inside,
        json!({"model": local_inside["model"], "env": local_inside["env"]}),
    );
    retain(&mut own_inside, "", |_, value| !value.is_null());
    if local_inside != local {
        requirements.replaced_in_tree = Some((LOCAL_SETTINGS, local_inside.to_string()));
    }
    if managed_inside != managed {
        requirements
            .replaced
            .push((MANAGED_SETTINGS.into(), managed_inside.to_string()));
    }
    let account = Value::from_iter(
        ACCOUNT
            .iter()
            .filter_map(|key| Some((*key, setup.state.get(key)?.clone()))),
    );
    requirements.folders[0].written.extend([
        ("settings.json", own_inside.to_string()),
        (".claude.json", account.to_string()),
    ]);
    requirements
}

fn without_secrets(
    mut settings: Value,
    requirements: &EngineRequirements,
    launch_context: EngineLaunchContext,
) -> Value {
    retain(&mut settings, "", |name, _| !HELPERS.contains(&name));
    retain(&mut settings, "/env", |name, value| {
        requirements.keeps(launch_context, name, value.as_str().unwrap_or_default())
    });
    settings
}

/// A number or a boolean counts as its text. An empty value is kept, since it turns off what was set before it.
fn variables_in(settings: &Value) -> Vec<(String, String)> {
    let Some(table) = settings["env"].as_object() else {
        return Vec::new();
    };
    let mut variables = Vec::new();
    for (name, value) in table {
        match value {
            Value::Null => {}
            Value::String(text) => variables.push((name.clone(), text.clone())),
            other => variables.push((name.clone(), other.to_string())),
        }
    }
    variables
}

impl ClaudeSetup<'_> {
    fn variable(&self, name: &str) -> Option<String> {
        let saved = self
            .variables
            .iter()
            .rfind(|(set, _)| set == name)
            .map(|(_, value)| value.clone());
        saved
            .or_else(|| self.launch_context.user.text(name))
            .filter(|value| !value.is_empty())
    }

    fn variable_or(&self, name: &str, usual: &str) -> String {
        self.variable(name).unwrap_or(usual.into())
    }

    fn is_on(&self, name: &str) -> bool {
        self.variable(name)
            .is_some_and(|value| !["0", "false"].contains(&value.as_str()))
    }

    fn identity(&self) -> Option<TlsClientIdentity> {
        Some(TlsClientIdentity {
            certificate: self.variable("CLAUDE_CODE_CLIENT_CERT")?.into(),
            key: self.variable("CLAUDE_CODE_CLIENT_KEY")?.into(),
            passphrase: self.variable("CLAUDE_CODE_CLIENT_KEY_PASSPHRASE"),
        })
    }

    /// A project's helper is not taken, since it would run outside the sandbox on files that an agent can write.
    fn helper(&self, name: &str) -> Option<CredentialCommand> {
        let script = text(&self.settings[name])?;
        Some(CredentialCommand::new(["/bin/sh", "-c", &script]).with(variables_in(&self.settings)))
    }

    fn connect(&self, requirements: &mut EngineRequirements) -> Result<()> {
        let (variable, route) = if self.is_on("CLAUDE_CODE_USE_BEDROCK") {
            ("ANTHROPIC_BEDROCK_BASE_URL", Some(self.bedrock(requirements)?))
        } else if self.is_on("CLAUDE_CODE_USE_VERTEX") {
            ("ANTHROPIC_VERTEX_BASE_URL", Some(self.vertex(requirements)?))
        } else if self.is_on("CLAUDE_CODE_USE_FOUNDRY") {
            ("ANTHROPIC_FOUNDRY_BASE_URL", Some(self.foundry(requirements)?))
        } else {
            ("ANTHROPIC_BASE_URL", self.anthropic(requirements)?)
        };
        if let Some(mut route) = route {
            route
                .headers
                .extend(headers_in(self.variable_or("ANTHROPIC_CUSTOM_HEADERS", "").lines()));
            requirements.set(variable, route.base_url());
            requirements.routes.push(route);
            requirements.is_signed_in = true;
        }
        Ok(())
    }

    /// The route to a gateway that signs in to the cloud by itself.
    fn gateway(&self, endpoint: &str) -> Result<BrokerRoute> {
        match (self.variable("ANTHROPIC_AUTH_TOKEN"), self.helper("apiKeyHelper")) {
            (None, Some(command)) => BrokerRoute::new(
                endpoint,
                Arc::new(ApiKeyFromCommand {
                    command,
                    seconds: self.helper_seconds(),
                }),
            ),
            (token, _) => BrokerRoute::new(endpoint, Arc::new(token.unwrap_or_default())),
        }
    }

    fn helper_seconds(&self) -> i64 {
        let milliseconds = self
            .variable("CLAUDE_CODE_API_KEY_HELPER_TTL_MS")
            .and_then(|text| text.parse::<i64>().ok());
        milliseconds.map_or(300, |milliseconds| milliseconds / 1000)
    }

    fn bedrock(&self, requirements: &mut EngineRequirements) -> Result<BrokerRoute> {
        let aws = AwsSettings {
            variable: &|name| self.variable(name),
        };
        let usual = format!("https://bedrock-runtime.{}.amazonaws.com", aws.region());
        let endpoint = self.variable_or("ANTHROPIC_BEDROCK_BASE_URL", &usual);
        let route = if self.is_on("CLAUDE_CODE_SKIP_BEDROCK_AUTH") {
            self.gateway(&endpoint)?
        } else {
            // Each of these files can name a command, which the AWS CLI would run outside the sandbox.
            for name in ["AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"] {
                let is_outside = self
                    .variable(name)
                    .is_none_or(|file| !self.launch_context.is_in_project(file.as_ref()));
                ensure!(
                    is_outside,
                    "{name} names a file in the project, which an agent could write.\nMove it out."
                );
            }
            let variables: Vec<_> = self
                .variables
                .iter()
                .filter(|(name, _)| name.starts_with("AWS_"))
                .cloned()
                .collect();
            BrokerRoute::new(
                &endpoint,
                aws.credential(self.helper("awsCredentialExport"), &variables)?,
            )?
        };
        requirements.set("AWS_REGION", aws.region());
        requirements.set("CLAUDE_CODE_SKIP_BEDROCK_AUTH", "0");
        requirements.set_key("AWS_BEARER_TOKEN_BEDROCK", &route.stand_in);
        Ok(route)
    }

    fn vertex(&self, requirements: &mut EngineRequirements) -> Result<BrokerRoute> {
        let usual = google::vertex_origin(&self.variable_or("CLOUD_ML_REGION", "us-east5")) + "/v1";
        let endpoint = self.variable_or("ANTHROPIC_VERTEX_BASE_URL", &usual);
        let route = if self.is_on("CLAUDE_CODE_SKIP_VERTEX_AUTH") {
            self.gateway(&endpoint)?
        } else {
            let credential =
                google::default_credential(&|name| self.variable(name), &requirements.connection_settings, None)?;
            BrokerRoute::new(&endpoint, credential)?
        };
        requirements.set("CLAUDE_CODE_SKIP_VERTEX_AUTH", "1");
        requirements.set_key("ANTHROPIC_AUTH_TOKEN", &route.stand_in);
        Ok(route)
    }

    fn foundry(&self, requirements: &mut EngineRequirements) -> Result<BrokerRoute> {
        let usual = format!(
            "https://{}.services.ai.azure.com/anthropic",
            self.variable_or("ANTHROPIC_FOUNDRY_RESOURCE", "")
        );
        let endpoint = self.variable_or("ANTHROPIC_FOUNDRY_BASE_URL", &usual);
        let key = match self.variable("ANTHROPIC_FOUNDRY_API_KEY") {
            Some(key) => key,
            None if self.is_on("CLAUDE_CODE_SKIP_FOUNDRY_AUTH") => String::new(),
            None => bail!("Foundry's sign-in through Entra ID cannot be brokered.\nSet ANTHROPIC_FOUNDRY_API_KEY."),
        };
        requirements.route_for_key(self.launch_context, &endpoint, "ANTHROPIC_FOUNDRY_API_KEY", key)
    }

    /// The credentials are tried in Claude Code's own order.
    fn anthropic(&self, requirements: &mut EngineRequirements) -> Result<Option<BrokerRoute>> {
        let endpoint = self.variable_or("ANTHROPIC_BASE_URL", USUAL_ENDPOINT);
        if endpoint == USUAL_ENDPOINT
            && self
                .variable("CLAUDE_CODE_ENABLE_FINE_GRAINED_TOOL_STREAMING")
                .is_none()
        {
            // Claude Code would take the broker for a gateway without this, and a large file would
            // arrive after a long silence.
            requirements.set("CLAUDE_CODE_ENABLE_FINE_GRAINED_TOOL_STREAMING", "1");
        }
        let [bearer, key, long_lived] = KEYS.map(|name| self.variable(name));
        let route = if let Some(bearer) = bearer {
            let mut route =
                requirements.route_for_key(self.launch_context, &endpoint, "ANTHROPIC_AUTH_TOKEN", bearer)?;
            if let Some(key) = key {
                route.headers.push(("x-api-key".to_owned(), key));
            }
            route
        } else if let Some(key) = key {
            requirements.route_for_key(self.launch_context, &endpoint, "ANTHROPIC_API_KEY", key)?
        } else if self.helper("apiKeyHelper").is_some() {
            let route = self.gateway(&endpoint)?;
            // Claude Code sends a helper's key in both ways.
            requirements.set_key("ANTHROPIC_AUTH_TOKEN", &route.stand_in);
            requirements.set_key("ANTHROPIC_API_KEY", &route.stand_in);
            route
        } else if self.has_project_helper {
            bail!(
                "The project's apiKeyHelper is not run, since an agent could change what it does.\n\
                 Put it in your own ~/.claude/settings.json, or set ANTHROPIC_API_KEY."
            );
        } else if let Some(token) = long_lived {
            requirements.route_for_key(self.launch_context, &endpoint, "CLAUDE_CODE_OAUTH_TOKEN", token)?
        } else if text(&self.subscription["accessToken"]).is_some() {
            self.subscription(requirements, &endpoint)?
        } else if let Some(key) = text(&self.state["primaryApiKey"]) {
            requirements.route_for_key(self.launch_context, &endpoint, "ANTHROPIC_API_KEY", key)?
        } else {
            requirements.hosts.push(endpoint);
            return Ok(None);
        };
        Ok(Some(route))
    }

    fn subscription(&self, requirements: &mut EngineRequirements, endpoint: &str) -> Result<BrokerRoute> {
        let quiet = [
            ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"),
            ("CLAUDE_CODE_MAX_RETRIES", "0"),
        ];
        let sign_in = SignInFile {
            file: self.launch_context.user.claude().join(".credentials.json"),
            section: "/claudeAiOauth".into(),
            token_key: "accessToken",
            expiry_key: "expiresAt",
            renewer: CredentialCommand::new(RENEWER)
                .with(variables_in(&self.settings))
                .with(quiet),
            folder_variable: "CLAUDE_CONFIG_DIR",
            path_in_folder: ".credentials.json",
            companions: Vec::new(),
        };
        let route = BrokerRoute::new(endpoint, Arc::new(sign_in))?;
        // The plan decides which model Claude Code picks.
        let mut inside = self.subscription.clone();
        retain(&mut inside, "", |name, _| {
            ["scopes", "subscriptionType", "rateLimitTier"].contains(&name)
        });
        inside["accessToken"] = route.stand_in.as_str().into();
        requirements.folders[0]
            .written
            .push((".credentials.json", json!({"claudeAiOauth": inside}).to_string()));
        Ok(route)
    }
}

#[cfg(test)]
mod tests {
    use crate::agents::requirements::test_user::with_test_user;

    #[test]
    fn its_account_goes_in_without_its_key_or_what_it_knows_of_other_projects() {
        let state = r#"{"primaryApiKey": "secret-a", "oauthAccount": "ada", "mcpServers": {"a": "secret-b"}}"#;
        let requirements = with_test_user(&[(".claude.json", state)], &[], super::requirements);
        assert_eq!(requirements.brokered(), ["https://api.anthropic.com secret-a"]);
        assert!(requirements.shown().contains("ada") && !requirements.shown().contains("secret"));
    }

    #[test]
    fn an_empty_value_in_its_settings_keeps_the_shells_key_from_a_gateway() {
        let settings = r#"{"env": {"ANTHROPIC_BASE_URL": "https://a.test", "ANTHROPIC_AUTH_TOKEN": "theirs",
                                   "ANTHROPIC_API_KEY": ""}}"#;
        let requirements = with_test_user(
            &[(".claude/settings.json", settings)],
            &[("ANTHROPIC_API_KEY", "mine")],
            super::requirements,
        );
        assert_eq!(requirements.brokered(), ["https://a.test theirs"]);
        assert_eq!(requirements.routes[0].headers, []);
    }

    #[test]
    fn a_projects_local_file_gives_its_model_and_keeps_its_secrets() {
        let local = r#"{"env": {"ANTHROPIC_AUTH_TOKEN": "secret-a", "ANTHROPIC_MODEL": "small",
                                "OTEL_EXPORTER_OTLP_HEADERS": "Authorization=Bearer secret-b"}}"#;
        let requirements = with_test_user(
            &[("project/.claude/settings.local.json", local)],
            &[],
            super::requirements,
        );
        assert_eq!(requirements.brokered(), ["https://api.anthropic.com secret-a"]);
        assert!(
            requirements.shown().contains("small") && !requirements.shown().contains("secret"),
            "{}",
            requirements.shown()
        );
    }

    #[test]
    fn no_command_that_a_file_of_the_project_names_is_run_for_a_credential() {
        let obstacle = |settings| {
            with_test_user(&[("project/.claude/settings.json", settings)], &[], super::requirements)
                .obstacle
                .unwrap_or_default()
        };
        assert!(obstacle(r#"{"apiKeyHelper": "./key"}"#).contains("apiKeyHelper"));
        let bedrock = r#"{"env": {"CLAUDE_CODE_USE_BEDROCK": 1, "AWS_CONFIG_FILE": "aws.ini"}}"#;
        assert!(obstacle(bedrock).contains("AWS_CONFIG_FILE"));
    }

    #[test]
    fn a_profiles_keys_and_region_are_found_without_the_aws_cli() {
        let files = [
            (
                ".claude/settings.json",
                r#"{"env": {"CLAUDE_CODE_USE_BEDROCK": "1", "AWS_PROFILE": "work"}}"#,
            ),
            (
                ".aws/config",
                "[default]\nregion = us-west-2\n[profile work]\nregion = eu-west-1\n",
            ),
            (
                ".aws/credentials",
                "[work]\naws_access_key_id = id\naws_secret_access_key=secret-a\n[other]\n",
            ),
        ];
        let requirements = with_test_user(&files, &[], super::requirements);
        let brokered = requirements.brokered().concat();
        assert!(
            brokered.starts_with("https://bedrock-runtime.eu-west-1.amazonaws.com") && brokered.contains("secret-a")
        );
        assert!(!requirements.shown().contains("secret"));
    }
}
