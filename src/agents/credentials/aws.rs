//! Signs requests to Amazon Bedrock with the user's keys, profile or single sign-on.

use std::fs;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use jiff::Timestamp;
use object_store::aws::{AwsAuthorizer, AwsCredential};
use object_store::client::{HttpRequest, HttpRequestBody};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::host::sandbox::broker::{BrokerCredential, BrokeredRequest, CredentialError};
use crate::host::secrets::credential_command::CredentialCommand;
use crate::host::secrets::redaction;
use crate::host::secrets::sign_in::{self, AccessToken};

const VARIABLES: [&str; 3] = ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"];

/// AWS keys, in the form that `aws configure export-credentials` prints.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct AwsKeys {
    access_key_id: String,
    secret_access_key: String,
    session_token: Option<String>,
    expiration: Option<Timestamp>,
}

impl AwsKeys {
    fn named_by(variable: impl Fn(&str) -> Option<String>) -> Option<AwsKeys> {
        let [id, secret, session_token] = VARIABLES.map(variable);
        Some(AwsKeys {
            access_key_id: id?,
            secret_access_key: secret?,
            session_token,
            expiration: None,
        })
    }
}

enum AwsKeySource {
    Fixed(AwsKeys),
    Printed(CredentialCommand),
}

struct AwsRequestSigner {
    source: AwsKeySource,
    region: String,
}

/// The user's AWS settings, as `variable` and the files in their home folder give them.
pub struct AwsSettings<'a> {
    pub variable: &'a dyn Fn(&str) -> Option<String>,
}

impl AwsSettings<'_> {
    pub fn region(&self) -> String {
        let named = ["AWS_REGION", "AWS_DEFAULT_REGION"].into_iter().find_map(self.variable);
        named
            .or_else(|| self.in_profile("region"))
            .unwrap_or("us-east-1".into())
    }

    /// `exporter` is a command of the user's that prints keys, and `variables` are set for whatever prints them.
    pub fn credential(
        &self,
        exporter: Option<CredentialCommand>,
        variables: &[(String, String)],
    ) -> Result<Arc<dyn BrokerCredential>> {
        if let Some(key) = (self.variable)("AWS_BEARER_TOKEN_BEDROCK") {
            return Ok(Arc::new(key));
        }
        // The keys of a profile that names a role only serve to assume that role.
        let saved = || {
            let keys = AwsKeys::named_by(|name| self.in_profile(&name.to_lowercase()))?;
            if self.in_profile("role_arn").is_some() {
                None
            } else {
                Some(keys)
            }
        };
        let fixed = AwsKeys::named_by(self.variable).or_else(saved);
        let source = match (exporter, fixed) {
            (Some(exporter), _) => AwsKeySource::Printed(exporter),
            (None, Some(keys)) => AwsKeySource::Fixed(keys),
            (None, None) if which::which("aws").is_ok() => {
                let command = CredentialCommand::new(["aws", "configure", "export-credentials", "--format", "process"]);
                AwsKeySource::Printed(command.with(variables.iter().cloned()))
            }
            (None, None) => bail!(
                "Bedrock has no keys, and only the AWS CLI can get them from single sign-on or a role.\n\
                 Install version 2 of the AWS CLI, or set AWS_BEARER_TOKEN_BEDROCK."
            ),
        };
        Ok(Arc::new(AwsRequestSigner {
            source,
            region: self.region(),
        }))
    }

    fn in_profile(&self, key: &str) -> Option<String> {
        let profile = (self.variable)("AWS_PROFILE").unwrap_or("default".into());
        let home = (self.variable)("HOME").unwrap_or_default();
        for (variable, usual_name) in [
            ("AWS_SHARED_CREDENTIALS_FILE", "credentials"),
            ("AWS_CONFIG_FILE", "config"),
        ] {
            let path = (self.variable)(variable).unwrap_or(format!("{home}/.aws/{usual_name}"));
            if let Ok(text) = fs::read_to_string(path)
                && let Some(value) = value_in_section(&text, &profile, key)
            {
                return Some(value.to_owned());
            }
        }
        None
    }
}

/// The value of `key` in the first section of an AWS settings file that is for `profile`.
fn value_in_section<'a>(text: &'a str, profile: &str, key: &str) -> Option<&'a str> {
    let headings = [format!("[{profile}]"), format!("[profile {profile}]")];
    let from_heading = text
        .lines()
        .map(str::trim)
        .skip_while(|line| !headings.iter().any(|heading| heading == line));
    let section = from_heading.skip(1).take_while(|line| !line.starts_with('['));
    let (_, value) = section
        .filter_map(|line| line.split_once('='))
        .find(|(name, _)| name.trim() == key)?;
    Some(value.trim())
}

impl BrokerCredential for AwsRequestSigner {
    /// The keys, as JSON.
    fn secret(&self, refused: Option<&str>) -> Result<String> {
        match &self.source {
            AwsKeySource::Fixed(keys) => Ok(serde_json::to_string(keys)?),
            AwsKeySource::Printed(command) => sign_in::shared(&command.identity(), refused, || {
                let printed: Value = serde_json::from_str(&command.output()?).unwrap_or_default();
                let keys = AwsKeys::deserialize(printed.get("Credentials").unwrap_or(&printed)).ok();
                let keys = keys.context("the command for AWS's keys printed none")?;
                let value = serde_json::to_string(&keys)?;
                Ok(match keys.expiration {
                    Some(time) => AccessToken {
                        value,
                        expires_at: Some(time.as_second()),
                    },
                    None => AccessToken::expiring_in(value, 900),
                })
            }),
        }
    }

    fn add(&self, secret: &str, request: &mut BrokeredRequest) -> Result<(), CredentialError> {
        let AwsKeys {
            access_key_id,
            secret_access_key,
            session_token,
            ..
        } = serde_json::from_str(secret)?;
        if let Some(session_token) = &session_token {
            redaction::remember(session_token);
        }
        redaction::remember(&secret_access_key);
        // The signer panics at a value that no header can hold.
        for part in session_token.iter().chain([&access_key_id, &self.region]) {
            http::HeaderValue::try_from(part).context("AWS's keys are not plain text")?;
        }
        let keys = AwsCredential {
            key_id: access_key_id,
            secret_key: secret_access_key,
            token: session_token,
        };

        // Only the host and what the signer adds are signed, so that a gateway may change the rest.
        let mut signed = HttpRequest::new(HttpRequestBody::empty());
        *signed.method_mut() = request.method.clone();
        *signed.uri_mut() = request.url.as_str().parse()?;
        AwsAuthorizer::new(&keys, "bedrock", &self.region)
            .try_authorize(&mut signed, Some(&Sha256::digest(request.body)))?;
        request.headers.extend(signed.into_parts().0.headers);
        Ok(())
    }
}
