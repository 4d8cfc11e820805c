//! What every HTTP client of ours starts from: the machine's certificates, the user's way out, and limits on waiting.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::Duration;

use anyhow::{Context, Result};
use parking_lot::Mutex;
use ureq::Agent;
use ureq::config::ConfigBuilder;
use ureq::tls::{Certificate, ClientCert, PemItem, PrivateKey, RootCerts, TlsConfig, parse_pem};
use ureq::typestate::AgentScope;

use crate::host::sandbox::hosts::{HostPattern, UserProxySettings};
use crate::host::secrets::credential_command::CredentialCommand;

/// A model may think for long before it says anything. An attempt's own clocks decide how long is too long.
const LONGEST_SILENCE: Duration = Duration::from_secs(3600);

static ROOTS: LazyLock<Vec<Certificate<'static>>> = LazyLock::new(|| {
    let native = rustls_native_certs::load_native_certs().certs;
    native
        .iter()
        .map(|root| Certificate::from_der(root).to_owned())
        .collect()
});

/// Installs the TLS provider for every client that names none of its own.
#[expect(
    deprecated,
    reason = "ring lacks post-quantum key exchange, and the alternative needs a second C library"
)]
pub fn choose_cryptography() {
    rustls::crypto::ring::default_provider().install_default().ok();
}

/// The settings that our own clients start from. They take a status of 400 or more for an answer, and not for an error.
pub fn client() -> ConfigBuilder<AgentScope> {
    static TRUSTED: LazyLock<RootCerts> = LazyLock::new(|| RootCerts::new_with_certs(&ROOTS));
    choose_cryptography();
    Agent::config_builder()
        .tls_config(TlsConfig::builder().root_certs(TRUSTED.clone()).build())
        .http_status_as_error(false)
        .user_agent(concat!("autocode/", env!("CARGO_PKG_VERSION")))
        .timeout_connect(Some(Duration::from_secs(30)))
        .timeout_recv_response(Some(Duration::from_secs(60)))
}

/// How the user has told an agent program to reach its service.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct HttpClientSettings {
    pub proxies: UserProxySettings,
    /// Files of certificates to trust besides the machine's.
    pub authorities: Vec<PathBuf>,
    pub identity: Option<TlsClientIdentity>,
}

/// A client certificate and its key, as PEM files.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct TlsClientIdentity {
    pub certificate: PathBuf,
    pub key: PathBuf,
    pub passphrase: Option<String>,
}

impl HttpClientSettings {
    /// A client that follows no redirect. All launches share it, and with it their certificates and connections.
    pub fn client_for(&self, url: &str) -> Result<Agent> {
        /// The settings, whether the URL is secure, and the proxy for it.
        type ClientKey = (HttpClientSettings, bool, Option<String>);
        static CLIENTS: Mutex<BTreeMap<ClientKey, Agent>> = Mutex::new(BTreeMap::new());

        let host = HostPattern::parse(url).context("its host is not valid")?;
        let is_secure = url.starts_with("https:");
        let proxy = self.proxies.url_for(&host, is_secure);
        let key = (self.clone(), is_secure, proxy.map(str::to_owned));
        let mut clients = CLIENTS.lock();
        if let Some(client) = clients.get(&key) {
            return Ok(client.clone());
        }
        let mut config = Agent::config_builder()
            .proxy(proxy.map(ureq::Proxy::new).transpose()?)
            .http_status_as_error(false)
            .max_redirects(0)
            .timeout_connect(Some(Duration::from_secs(30)))
            .timeout_per_read(Some(LONGEST_SILENCE));
        if is_secure || proxy.is_some_and(|proxy| proxy.starts_with("https:")) {
            config = config.tls_config(self.tls()?);
        }
        let client = config.build().new_agent();
        clients.insert(key, client.clone());
        Ok(client)
    }

    fn tls(&self) -> Result<TlsConfig> {
        choose_cryptography();
        // A file that cannot be read is passed over, as the agent programs do.
        let own = self
            .authorities
            .iter()
            .flat_map(|file| certificates_in(file).unwrap_or_default());
        let identity = self.identity.as_ref().map(TlsClientIdentity::load).transpose()?;
        Ok(TlsConfig::builder()
            .root_certs(ROOTS.iter().cloned().chain(own).into())
            .client_cert(identity)
            .build())
    }
}

impl TlsClientIdentity {
    fn load(&self) -> Result<ClientCert> {
        let key = self
            .read_key()
            .with_context(|| format!("cannot read the key in {}", self.key.display()))?;
        Ok(ClientCert::new_with_certs(&certificates_in(&self.certificate)?, key))
    }

    fn read_key(&self) -> Result<PrivateKey<'static>> {
        let pem = match &self.passphrase {
            None => fs::read_to_string(&self.key)?,
            Some(passphrase) => {
                let argv = ["openssl", "pkey", "-passin", "env:PASSPHRASE", "-in"].map(Path::new);
                let openssl = CredentialCommand::new(argv.into_iter().chain([&*self.key]));
                openssl.with([("PASSPHRASE", passphrase)]).output()?
            }
        };
        let key = PrivateKey::from_pem(pem.as_bytes())?;
        Ok(key)
    }
}

fn certificates_in(file: &Path) -> Result<Vec<Certificate<'static>>> {
    let pem = fs::read(file).with_context(|| format!("cannot read {}", file.display()))?;
    let certificates = parse_pem(&pem).filter_map(|item| match item {
        Ok(PemItem::Certificate(certificate)) => Some(certificate),
        _ => None,
    });
    Ok(certificates.collect())
}
