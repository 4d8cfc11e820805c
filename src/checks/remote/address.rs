//! A server's URL and credentials. The URL is saved and shown. The credentials stay in this process's memory.

use std::env;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use anyhow::{Context, Result, anyhow, bail, ensure};
use async_nats::{ConnectOptions, ServerAddr};
use percent_encoding::percent_decode_str;

use crate::host::secrets::environment::FARM_PREFIX;
use crate::host::secrets::redaction;

/// The credentials that were typed in the URL: a user and a password, or a token alone.
static TYPED: OnceLock<(String, Option<String>)> = OnceLock::new();

fn variable(name: &str) -> Option<String> {
    env::var(format!("{FARM_PREFIX}{name}"))
        .ok()
        .filter(|value| !value.is_empty())
}

/// The servers that `url` names. Commas separate them.
pub(super) fn servers(url: &str) -> Result<Vec<ServerAddr>> {
    let not_a_url =
        |_| anyhow!("farm: that is not the URL of a NATS server. Write it as nats://HOST:4222 or tls://HOST:4222.");
    url.split(',')
        .map(|server| server.trim().parse().map_err(not_a_url))
        .collect()
}

/// Takes any credentials out of `url`, and keeps them for the connection.
pub fn strip_credentials(url: &str) -> Result<String> {
    let decoded = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let mut bare = Vec::new();
    for server in servers(url)? {
        if let Some(user) = server.username() {
            TYPED.get_or_init(|| (decoded(user), server.password().map(decoded)));
        }
        let mut url = server.into_inner();
        if url.set_password(None).is_ok() {
            url.set_username("").ok();
        }
        ensure!(
            !url.as_str().contains('@'),
            "farm: the URL's credentials have a /, ? or #. Percent-encode it, or use {FARM_PREFIX}TOKEN."
        );
        bare.push(url.to_string());
    }
    Ok(bare.join(","))
}

/// The variables that hand the credentials of a typed URL on to another copy of this program.
pub fn typed_credentials() -> Vec<(String, String)> {
    let pairs = match TYPED.get().cloned() {
        Some((user, Some(password))) => vec![("USER", user), ("PASSWORD", password)],
        Some((token, None)) => vec![("USER", String::new()), ("TOKEN", token)],
        None => Vec::new(),
    };
    pairs
        .into_iter()
        .map(|(name, value)| (format!("{FARM_PREFIX}{name}"), value))
        .collect()
}

pub fn credential_files() -> impl Iterator<Item = PathBuf> {
    ["CREDS", "NKEY", "KEY"]
        .into_iter()
        .filter_map(variable)
        .flat_map(|path| Path::new(&path).canonicalize())
}

/// A credential file in the project would be part of its snapshots.
pub fn ensure_credentials_outside(project: &Path) -> Result<()> {
    match credential_files().find(|file| file.starts_with(project)) {
        Some(file) => bail!(
            "{} signs in to the farm, and agents and jobs would get a copy. Move it out of the project.",
            file.display()
        ),
        None => Ok(()),
    }
}

/// A user and a password, or a token alone. What was typed in the URL comes before the variables.
fn user_or_token() -> Option<(String, Option<String>)> {
    if let Some(typed) = TYPED.get() {
        return Some(typed.clone());
    }
    if let Some(user) = variable("USER") {
        return Some((user, Some(variable("PASSWORD").unwrap_or_default())));
    }
    Some((variable("TOKEN")?, None))
}

/// The text of the file that a variable names, if the variable is set.
fn file_named_by(name: &str) -> Result<Option<String>> {
    let Some(path) = variable(name) else { return Ok(None) };
    let text = std::fs::read_to_string(&path).with_context(|| format!("{FARM_PREFIX}{name}: cannot read {path}"))?;
    Ok(Some(text))
}

pub(super) fn options() -> Result<ConnectOptions> {
    let mut options = ConnectOptions::new();
    if let Some((first, password)) = user_or_token() {
        redaction::remember(password.as_ref().unwrap_or(&first));
        options = match password {
            Some(password) => options.user_and_password(first, password),
            None => options.token(first),
        };
    }
    if let Some(text) = file_named_by("CREDS")? {
        options = options
            .credentials(&text)
            .with_context(|| format!("{FARM_PREFIX}CREDS is not a .creds file"))?;
    }
    if let Some(seed) = file_named_by("NKEY")? {
        options = options.nkey(seed.trim().to_owned());
    }
    if let Some(authority) = variable("CA") {
        options = options.add_root_certificates(authority.into()).require_tls(true);
    }
    let certificate = variable("CERT");
    let key = variable("KEY");
    ensure!(
        certificate.is_some() == key.is_some(),
        "Set both {FARM_PREFIX}CERT and {FARM_PREFIX}KEY, or neither."
    );
    if let Some((certificate, key)) = certificate.zip(key) {
        options = options
            .add_client_certificate(certificate.into(), key.into())
            .require_tls(true);
    }
    Ok(options)
}
