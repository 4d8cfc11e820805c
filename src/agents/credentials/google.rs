//! Gets an access token from Google Cloud's application default credentials.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use jiff::Timestamp;
use rustls::SignatureScheme;
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use serde_json::{Value, json};
use url::Url;

use super::printed_key::ApiKeyFromCommand;
use crate::agents::user_settings::read;
use crate::host::net::http_client::HttpClientSettings;
use crate::host::sandbox::broker::{BrokerCredential, BrokeredRequest, CredentialError};
use crate::host::secrets::credential_command::CredentialCommand;
use crate::host::secrets::redaction;
use crate::host::secrets::sign_in::{self, AccessToken};

const TOKEN_URL: &str = "https://oauth2.googleapis.com/token";

struct GoogleCredential {
    source: GoogleTokenSource,
    /// The project that a person's own account is billed to.
    quota_project: Option<String>,
    /// The project and location, for a program that leaves them out of its paths when it is given a key.
    parent: Option<String>,
}

enum GoogleTokenSource {
    /// A service account, or a person's own. Google's refresh tokens work more than once, so nothing is written back.
    File(PathBuf, HttpClientSettings),
    /// Any other kind, such as a workload's identity.
    Gcloud(ApiKeyFromCommand),
}

pub fn vertex_origin(location: &str) -> String {
    match location {
        "global" => "https://aiplatform.googleapis.com".to_owned(),
        area @ ("us" | "eu") => format!("https://aiplatform.{area}.rep.googleapis.com"),
        region => format!("https://{region}-aiplatform.googleapis.com"),
    }
}

/// `parent` is as in `projects/PROJECT/locations/LOCATION`.
pub fn default_credential(
    variable: &dyn Fn(&str) -> Option<String>,
    connection_settings: &HttpClientSettings,
    parent: Option<String>,
) -> Result<Arc<dyn BrokerCredential>> {
    let home = variable("HOME").unwrap_or_default();
    let usual =
        variable("CLOUDSDK_CONFIG").unwrap_or(home + "/.config/gcloud") + "/application_default_credentials.json";
    let named = variable("GOOGLE_APPLICATION_CREDENTIALS");
    let file = PathBuf::from(named.clone().unwrap_or(usual));
    let saved = read(&file);
    redaction::remember_document(&saved);
    let source = match saved["type"].as_str() {
        Some("service_account" | "authorized_user") => GoogleTokenSource::File(file, connection_settings.clone()),
        _ if which::which("gcloud").is_ok() => {
            let command = CredentialCommand::new(["gcloud", "auth", "application-default", "print-access-token"]);
            let command = command.with(named.map(|file| ("GOOGLE_APPLICATION_CREDENTIALS", file)));
            GoogleTokenSource::Gcloud(ApiKeyFromCommand { command, seconds: 600 })
        }
        _ => bail!(
            "Google Cloud has no credentials that can be used without gcloud.\n\
             Install gcloud, and sign in if need be: gcloud auth application-default login"
        ),
    };
    let quota_project = variable("GOOGLE_CLOUD_QUOTA_PROJECT").or(saved["quota_project_id"].as_str().map(Into::into));
    Ok(Arc::new(GoogleCredential {
        source,
        quota_project,
        parent,
    }))
}

impl BrokerCredential for GoogleCredential {
    fn secret(&self, refused: Option<&str>) -> Result<String> {
        match &self.source {
            GoogleTokenSource::File(file, connection_settings) => {
                sign_in::shared(&file.to_string_lossy(), refused, || exchange(file, connection_settings))
            }
            GoogleTokenSource::Gcloud(printed) => printed.secret(refused),
        }
    }

    fn add(&self, token: &str, request: &mut BrokeredRequest) -> Result<(), CredentialError> {
        if let Some(parent) = &self.parent
            && !request.url.path().contains("/projects/")
        {
            let path = request
                .url
                .path()
                .replacen("/publishers/", &format!("/{parent}/publishers/"), 1);
            request.url.set_path(&path);
        }
        if let Some(host) = host_for_location(&request.url) {
            request.url.set_host(Some(&host))?;
        }
        if let Some(project) = &self.quota_project {
            request.set_header("x-goog-user-project", project)?;
        }
        Ok(request.set_header("authorization", &format!("Bearer {token}"))?)
    }
}

/// A model may have a region of its own, which shows only in the path. A private endpoint serves them all.
fn host_for_location(url: &Url) -> Option<String> {
    let host = url.host_str()?;
    let (_, after) = url.path().split_once("/locations/")?;
    let location = after.split('/').next()?;
    let is_public = host.ends_with("aiplatform.googleapis.com") || host.ends_with(".rep.googleapis.com");
    let is_plain = location.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
    if is_public && is_plain {
        Some(vertex_origin(location).replace("https://", ""))
    } else {
        None
    }
}

fn exchange(file: &Path, connection_settings: &HttpClientSettings) -> Result<AccessToken> {
    let saved = read(file);
    let field = |name: &str| saved[name].as_str().unwrap_or_default().to_owned();
    let url = saved["token_uri"].as_str().unwrap_or(TOKEN_URL);
    let form = if saved["type"] == "service_account" {
        let signed = assertion(&field("client_email"), &field("private_key"), url)?;
        vec![
            ("grant_type", "urn:ietf:params:oauth:grant-type:jwt-bearer".to_owned()),
            ("assertion", signed),
        ]
    } else {
        let account = ["client_id", "client_secret", "refresh_token"].map(|name| (name, field(name)));
        [("grant_type", "refresh_token".to_owned())]
            .into_iter()
            .chain(account)
            .collect()
    };
    let request = connection_settings
        .client_for(url)?
        .post(url)
        .config()
        .timeout_global(Some(Duration::from_secs(60)))
        .build();
    let body = request.send_form(form)?.body_mut().read_to_vec()?;
    let answer: Value = serde_json::from_slice(&body).unwrap_or_default();
    let token = answer["access_token"].as_str();
    let token = token.with_context(|| format!("Google gave no token for {} ({})", file.display(), answer["error"]))?;
    Ok(AccessToken::expiring_in(
        token.to_owned(),
        answer["expires_in"].as_i64().unwrap_or(600),
    ))
}

/// The JSON Web Token with which a service account asks for access.
fn assertion(account: &str, private_key: &str, audience: &str) -> Result<String> {
    let now = Timestamp::now().as_second();
    let scope = "https://www.googleapis.com/auth/cloud-platform";
    let claims = json!({"iss": account, "scope": scope, "aud": audience, "iat": now, "exp": now + 3600});
    let parts =
        [json!({"alg": "RS256", "typ": "JWT"}), claims].map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string()));
    let message = parts.join(".");

    let key = PrivateKeyDer::from_pem_slice(private_key.as_bytes())
        .ok()
        .context("the service account has no key")?;
    let key = rustls::crypto::ring::sign::any_supported_type(&key)?;
    let signer = key
        .choose_scheme(&[SignatureScheme::RSA_PKCS1_SHA256])
        .context("the service account's key is not RSA")?;
    Ok(format!(
        "{message}.{}",
        BASE64_URL_SAFE_NO_PAD.encode(signer.sign(message.as_bytes())?)
    ))
}
