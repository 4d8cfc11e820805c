//! Codex's saved sign-in, which Codex itself reads from the keyring and renews, through its app server.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::{Value, json};
use url::Url;

use crate::agents::user_settings::read;
use crate::host::net::http_client::HttpClientSettings;
use crate::host::sandbox::broker::{BrokerCredential, BrokeredRequest, CredentialError};
use crate::host::secrets::credential_command::CredentialCommand;
use crate::host::secrets::sign_in::{self, AccessToken};

/// The claim of a token that describes its account.
pub const ACCOUNT: &str = "https://api.openai.com/auth";

const UNCONSTRAINED: &str = "NO_CONSTRAINT";

/// What a JSON Web Token says, unchecked.
pub fn claims(token: &str) -> Value {
    let part = token
        .split('.')
        .nth(1)
        .and_then(|part| BASE64_URL_SAFE_NO_PAD.decode(part.trim_end_matches('=')).ok());
    serde_json::from_slice(&part.unwrap_or_default()).unwrap_or_default()
}

/// A token that says the same and proves nothing.
pub fn unsigned(claims: &Value) -> String {
    ["{}", &claims.to_string(), "unsigned"]
        .map(|part| BASE64_URL_SAFE_NO_PAD.encode(part))
        .join(".")
}

/// Where Codex keeps its sign-in.
#[derive(Clone)]
pub struct CodexSignInLocation {
    pub home: PathBuf,
    pub is_in_keyring: bool,
}

impl CodexSignInLocation {
    pub fn secret(&self, refused: Option<&str>) -> Result<String> {
        sign_in::current(&self.home.join("auth.json"), refused, || self.read(), || self.renew())
    }

    /// Codex renews a token near its end whenever it is asked for it, and would do so twice if told to as well.
    fn renew(&self) -> Result<()> {
        let before = self.read()?.value;
        if self.ask_codex(false)? == before.as_str() {
            self.ask_codex(true)?;
        }
        Ok(())
    }

    fn read(&self) -> Result<AccessToken> {
        let value = if self.is_in_keyring {
            self.ask_codex(false)?
        } else {
            read(&self.home.join("auth.json"))["tokens"]["access_token"].clone()
        };
        let value = value.as_str().context("Codex is signed out")?.to_owned();
        Ok(AccessToken {
            expires_at: claims(&value)["exp"].as_i64(),
            value,
        })
    }

    fn ask_codex(&self, renews: bool) -> Result<Value> {
        let client_info = json!({"name": "autocode", "version": env!("CARGO_PKG_VERSION")});
        let greeting = json!({"id": 1, "method": "initialize", "params": {"clientInfo": client_info}});
        let question =
            json!({"id": 2, "method": "getAuthStatus", "params": {"includeToken": true, "refreshToken": renews}});
        let parse = |line: &str| serde_json::from_str::<Value>(line).unwrap_or_default();
        let server = CredentialCommand::new([
            "codex",
            "app-server",
            "--config=features.plugins=false",
            "--config=features.apps=false",
        ]);
        let answer = server.ask(&format!("{greeting}\n{question}\n"), |line| parse(line)["id"] == 2)?;
        Ok(parse(&answer)["result"]["authToken"].take())
    }
}

/// The credential of a ChatGPT plan.
#[derive(Clone)]
pub struct ChatGptCredential {
    pub saved: CodexSignInLocation,
    pub account: Option<String>,
    /// ChatGPT's back end, if it is to be asked which host serves the workspace's models.
    pub directory: Option<(String, HttpClientSettings)>,
}

impl BrokerCredential for ChatGptCredential {
    fn secret(&self, refused: Option<&str>) -> Result<String> {
        self.saved.secret(refused)
    }

    fn add(&self, token: &str, request: &mut BrokeredRequest) -> Result<(), CredentialError> {
        request.put_key(token)?;
        let Some(account) = &self.account else { return Ok(()) };
        request.set_header("chatgpt-account-id", account)?;
        let Some((back_end, connection_settings)) = &self.directory else {
            return Ok(());
        };
        if request.method != http::Method::POST {
            return Ok(());
        }
        let look_up = || -> Result<AccessToken, CredentialError> {
            Ok(AccessToken {
                value: workspace(back_end, connection_settings, account, token)?.to_string(),
                expires_at: None,
            })
        };
        let description = sign_in::shared(&format!("workspace {account}"), None, look_up)?;
        let workspace: Value = serde_json::from_str(&description)?;
        let constraint = |key: &str| workspace[key].as_str().filter(|value| *value != UNCONSTRAINED);
        if let Some(origin) = constraint("workspace_backend_origin") {
            let mut url = Url::parse(origin)?;
            if url.scheme() != "https" {
                return Err(anyhow!("the workspace's own host does not use HTTPS").into());
            }
            url.set_path(request.url.path());
            url.set_query(request.url.query());
            request.url = url;
        }
        if let Some(region) = constraint("account_routing_override") {
            request.set_header("x-openai-account-routing-override", region)?;
        }
        Ok(())
    }
}

/// A workspace may be bound to a region, so nothing is sent until this is known.
fn workspace(
    back_end: &str,
    connection_settings: &HttpClientSettings,
    account: &str,
    token: &str,
) -> Result<Value, CredentialError> {
    let path = if back_end.contains("/backend-api") {
        "wham"
    } else {
        "api/codex"
    };
    let url = format!("{back_end}/{path}/accounts/check");
    let request = connection_settings
        .client_for(&url)?
        .get(&url)
        .config()
        .timeout_global(Some(Duration::from_secs(30)))
        .build();
    let request = request
        .header("authorization", format!("Bearer {token}"))
        .header("chatgpt-account-id", account);
    let mut response = request.header("user-agent", "codex-cli").call()?;
    if response.status() == 401 {
        return Err(CredentialError::Refused);
    }
    let answer: Value = serde_json::from_slice(&response.body_mut().read_to_vec()?).unwrap_or_default();
    let listed = answer["accounts"]
        .as_array()
        .into_iter()
        .flatten()
        .find(|entry| entry["id"] == account);
    // The list has an older form, a table by id, which names no hosts.
    let entry = listed.or(answer["accounts"][account].get("account"));
    let entry =
        entry.with_context(|| format!("ChatGPT did not say where your workspace is ({})", response.status()))?;
    Ok(entry.clone())
}
