//! What every HTTP client of ours starts from: the machine's certificates, and limits on waiting.

use std::sync::LazyLock;
use std::time::Duration;

use ureq::Agent;
use ureq::config::ConfigBuilder;
use ureq::tls::{Certificate, RootCerts, TlsConfig};
use ureq::typestate::AgentScope;

static ROOTS: LazyLock<RootCerts> = LazyLock::new(|| {
    rustls_native_certs::load_native_certs().certs.iter().map(|root| Certificate::from_der(root).to_owned()).into()
});

/// A client that names no provider of its own then has this one.
#[expect(deprecated, reason = "ring lacks post-quantum key exchange, and the alternative needs a second C library")]
pub fn choose_cryptography() {
    rustls::crypto::ring::default_provider().install_default().ok();
}

/// A status of 400 or more is an answer, and no error.
pub fn client() -> ConfigBuilder<AgentScope> {
    choose_cryptography();
    (Agent::config_builder().tls_config(TlsConfig::builder().root_certs(ROOTS.clone()).build()))
        .http_status_as_error(false)
        .user_agent(concat!("autocode/", env!("CARGO_PKG_VERSION")))
        .timeout_connect(Some(Duration::from_secs(30)))
        .timeout_recv_response(Some(Duration::from_secs(60)))
}
