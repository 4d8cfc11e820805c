//! Where each of OpenCode's providers is, and which credential it takes.

use std::fs;
use std::sync::Arc;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::agents::adapters::opencode;
use crate::agents::credentials::aws::AwsSettings;
use crate::agents::credentials::chatgpt;
use crate::agents::requirements::documents::{pairs, retain, text, words};
use crate::agents::requirements::launch_context::EngineLaunchContext;
use crate::agents::requirements::types::EngineRequirements;
use crate::host::sandbox::broker::{BrokerCredential, BrokerRoute};
use crate::host::secrets::redaction;
use crate::host::secrets::sign_in::SignInFile;

/// A provider, its endpoint and the variables with its key. OpenCode's catalogue tells of the others.
pub const KNOWN: [[&str; 3]; 16] = [
    ["anthropic", "https://api.anthropic.com/v1", "ANTHROPIC_API_KEY"],
    ["openai", "https://api.openai.com/v1", "OPENAI_API_KEY"],
    [
        "google",
        "https://generativelanguage.googleapis.com/v1beta",
        "GOOGLE_GENERATIVE_AI_API_KEY GEMINI_API_KEY",
    ],
    ["github-copilot", "https://api.githubcopilot.com", ""],
    ["opencode", "https://opencode.ai/zen/v1", "OPENCODE_API_KEY"],
    ["openrouter", "https://openrouter.ai/api/v1", "OPENROUTER_API_KEY"],
    ["groq", "https://api.groq.com/openai/v1", "GROQ_API_KEY"],
    ["mistral", "https://api.mistral.ai/v1", "MISTRAL_API_KEY"],
    ["xai", "https://api.x.ai/v1", "XAI_API_KEY"],
    ["cerebras", "https://api.cerebras.ai/v1", "CEREBRAS_API_KEY"],
    ["cohere", "https://api.cohere.com/v2", "COHERE_API_KEY"],
    ["deepinfra", "https://api.deepinfra.com/v1/openai", "DEEPINFRA_API_KEY"],
    ["perplexity", "https://api.perplexity.ai", "PERPLEXITY_API_KEY"],
    ["togetherai", "https://api.together.xyz/v1", "TOGETHER_API_KEY"],
    ["azure", "", "AZURE_API_KEY"],
    ["amazon-bedrock", "", ""],
];

/// In milliseconds since 1970: a time at which no launch is still running.
const FAR_FUTURE_MILLIS: u64 = 4_102_444_800_000;

/// One of OpenCode's providers, as the user has set it up.
pub struct OpenCodeProvider<'a> {
    pub launch_context: EngineLaunchContext<'a>,
    pub name: &'a str,
    /// The provider's table, from all the settings files together.
    pub settings: Value,
    /// The provider's entry in `auth.json`.
    pub saved: &'a Value,
    /// The model of the launch, as `provider/model`.
    pub model: Option<&'a str>,
}

/// What the launch is told of a provider.
pub struct SandboxedOpenCodeProvider {
    pub options: Value,
    pub saved: Option<Value>,
}

impl OpenCodeProvider<'_> {
    pub fn connect(&self, requirements: &mut EngineRequirements) -> Result<SandboxedOpenCodeProvider> {
        let user = self.launch_context.user;
        let name = self.name;
        let options = &self.settings["options"];
        if name.starts_with("google-vertex") {
            ensure!(
                self.launch_context.has_allowed_hosts(),
                "OpenCode signs in to {name} by itself, so that cannot be brokered.\n\
                 Let its credentials in with --pass-env, --allow-read and --allow-host, or use Claude Code or Gemini CLI."
            );
            requirements.is_signed_in = true;
            return Ok(SandboxedOpenCodeProvider {
                options: json!({}),
                saved: None,
            });
        }
        let known = KNOWN.iter().find(|[known, ..]| *known == name);
        let listed = if known.is_some() {
            Value::Null
        } else {
            self.catalogue()[name].take()
        };
        let [_, usual, keys] = known.copied().unwrap_or_default();

        let keys = self.key_variables(keys, &listed);
        let key = text(&options["apiKey"])
            .or(text(&self.saved["key"]))
            .or(keys.first().and_then(|name| user.text(name)));
        requirements.unset.extend(keys.clone());
        requirements.withheld.extend(keys);

        let configured = text(&options["baseURL"]);
        let own_endpoint = configured
            .clone()
            .or(text(&self.settings["api"]))
            .or(user.text(&format!("{}_BASE_URL", name.to_uppercase())));
        let endpoint = own_endpoint
            .clone()
            .or(self.endpoint_of_account())
            .or(text(&listed["api"]).map(|url| self.fill_in(url)));
        let endpoint = endpoint.unwrap_or(usual.into());
        let mut inside = SandboxedOpenCodeProvider {
            options: json!({}),
            saved: None,
        };

        let headers = pairs(&options["headers"]);
        let has_sign_in = self.saved["type"] == "oauth";
        let takes_a_plan = ["openai", "xai"].contains(&name) || name.starts_with("github-copilot");
        let is_subscription = has_sign_in && (takes_a_plan || key.is_none());
        let credential: Arc<dyn BrokerCredential> = match key {
            _ if is_subscription => self.subscription(),
            Some(key) => {
                redaction::remember(&key);
                Arc::new(key)
            }
            None if name == "amazon-bedrock" => AwsSettings {
                variable: &|name| self.aws_variable(name),
            }
            .credential(None, &self.aws_profile())?,
            None if !headers.is_empty() => Arc::new(String::new()),
            None => {
                requirements.is_signed_in |= own_endpoint.is_some();
                requirements.hosts.push(endpoint);
                if let Some(url) = configured {
                    inside.options["baseURL"] = url.into();
                }
                return Ok(inside);
            }
        };
        ensure!(
            !endpoint.is_empty(),
            "The endpoint of OpenCode's provider {name} is not known, so its key cannot be brokered.\n\
             Run opencode once to fetch its catalogue, or set provider.{name}.options.baseURL."
        );
        let mut route = BrokerRoute::new(&endpoint, credential)?;
        route.headers = headers;
        if configured.is_some() {
            inside.options["baseURL"] = route.public_url().into();
        }
        if name == "amazon-bedrock" {
            requirements.set(
                "AWS_REGION",
                AwsSettings {
                    variable: &|name| self.aws_variable(name),
                }
                .region(),
            );
            requirements.set_key("AWS_BEARER_TOKEN_BEDROCK", &route.stand_in);
        }
        if self.saved.is_object() && has_sign_in == is_subscription {
            inside.saved = Some(self.saved_with_stand_in(&route.stand_in, is_subscription));
        }
        if !is_subscription {
            inside.options["apiKey"] = route.stand_in.as_str().into();
        }

        // A model may have an endpoint of its own, and ChatGPT's plans have another than OpenAI's keys.
        let mut other_endpoints = self.endpoints_of_models(&listed);
        if is_subscription && name == "openai" {
            other_endpoints.push("https://chatgpt.com/backend-api/codex".into());
            let claims = chatgpt::claims(self.saved["access"].as_str().unwrap_or_default());
            if let Some(region) = text(&claims[chatgpt::ACCOUNT]["chatgpt_compute_residency"])
                && region != "no_constraint"
            {
                route
                    .headers
                    .push(("x-openai-internal-codex-residency".to_owned(), region));
            }
        }
        other_endpoints.sort();
        other_endpoints.dedup();
        for url in other_endpoints {
            if let Ok(endpoint) = url.parse() {
                requirements.routes.push(BrokerRoute {
                    endpoint,
                    ..route.clone()
                });
            }
        }
        requirements.routes.push(route);
        requirements.is_signed_in = true;
        Ok(inside)
    }

    /// The variables that are set and may hold the provider's key. `listed` is its entry in the catalogue.
    fn key_variables(&self, known_variables: &str, listed: &Value) -> Vec<String> {
        let named = [&self.settings, listed]
            .into_iter()
            .flat_map(|table| table["env"].as_array().into_iter().flatten());
        // The catalogue lists an account's id or a region among a provider's variables too.
        let is_a_key = |name: &String| {
            self.settings["env"].is_array() || !self.launch_context.admits(name, "") || self.launch_context.passes(name)
        };
        let mut variables = words(known_variables);
        variables.extend(named.filter_map(text).filter(is_a_key));
        variables.retain(|name| self.launch_context.user.text(name).is_some());
        variables
    }

    /// The provider's entry in the `auth.json` that goes inside.
    fn saved_with_stand_in(&self, stand_in: &str, is_subscription: bool) -> Value {
        let mut saved = self.saved.clone();
        retain(&mut saved, "", |key, _| {
            ["type", "accountId", "enterpriseUrl", "metadata"].contains(&key)
        });
        if is_subscription {
            saved["access"] = stand_in.into();
            saved["refresh"] = stand_in.into();
        } else {
            saved["key"] = stand_in.into();
        }
        saved["expires"] = FAR_FUTURE_MILLIS.into();
        saved
    }

    fn endpoints_of_models(&self, listed: &Value) -> Vec<String> {
        let models = [&self.settings, listed]
            .into_iter()
            .filter_map(|table| table["models"].as_object())
            .flatten();
        models
            .filter_map(|(_, model)| text(&model["provider"]["api"]))
            .map(|url| self.fill_in(url))
            .collect()
    }

    /// The endpoint of a provider whose host depends on the account.
    fn endpoint_of_account(&self) -> Option<String> {
        match self.name {
            "github-copilot" => {
                let url = text(&self.saved["enterpriseUrl"])?;
                Some(format!(
                    "https://copilot-api.{}",
                    url.rsplit("://").next()?.trim_end_matches('/')
                ))
            }
            "azure" => {
                let named =
                    text(&self.settings["options"]["resourceName"]).or(text(&self.saved["metadata"]["resourceName"]));
                let resource = named.or(self.launch_context.user.text("AZURE_RESOURCE_NAME"))?;
                Some(format!("https://{resource}.openai.azure.com/openai"))
            }
            "amazon-bedrock" => {
                let region = AwsSettings {
                    variable: &|name| self.aws_variable(name),
                }
                .region();
                text(&self.settings["options"]["endpoint"])
                    .or(Some(format!("https://bedrock-runtime.{region}.amazonaws.com")))
            }
            _ => None,
        }
    }

    fn aws_variable(&self, name: &str) -> Option<String> {
        let option = name
            .strip_prefix("AWS_")
            .and_then(|option| text(&self.settings["options"][option.to_lowercase()]));
        option.or_else(|| self.launch_context.user.text(name))
    }

    fn aws_profile(&self) -> Vec<(String, String)> {
        match self.aws_variable("AWS_PROFILE") {
            Some(profile) => vec![("AWS_PROFILE".to_owned(), profile)],
            None => Vec::new(),
        }
    }

    fn subscription(&self) -> Arc<dyn BrokerCredential> {
        // GitHub's token lasts. A sign-in that is given in a variable has no file for a renewal to go to.
        if self.name.starts_with("github-copilot") {
            return Arc::new(text(&self.saved["refresh"]).unwrap_or_default());
        }
        if self.launch_context.user.text("OPENCODE_AUTH_CONTENT").is_some() {
            return Arc::new(text(&self.saved["access"]).unwrap_or_default());
        }
        let model = self.model.filter(|model| model.split('/').next() == Some(self.name));
        let (renewer, companions) = opencode::renewer(self.name, model);
        Arc::new(SignInFile {
            file: self.launch_context.user.opencode().data.join("auth.json"),
            section: format!("/{}", self.name.replace('~', "~0").replace('/', "~1")),
            token_key: "access",
            expiry_key: "expires",
            renewer,
            folder_variable: "XDG_DATA_HOME",
            path_in_folder: "opencode/auth.json",
            companions,
        })
    }

    fn catalogue(&self) -> Value {
        let text = fs::read(self.launch_context.user.opencode().cache.join("models.json")).unwrap_or_default();
        serde_json::from_slice(&text)
            .ok()
            .filter(Value::is_object)
            .unwrap_or_default()
    }

    /// The catalogue writes `${NAME}` for a variable.
    fn fill_in(&self, mut url: String) -> String {
        for part in url.clone().split("${").skip(1) {
            let name = part.split('}').next().unwrap_or_default();
            url = url.replace(
                &format!("${{{name}}}"),
                &self.launch_context.user.text(name).unwrap_or_default(),
            );
        }
        url
    }
}
