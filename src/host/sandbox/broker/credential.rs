//! What the broker needs from a credential: its current secret, and how that goes into a request.

use anyhow::Result;

use super::request::OutgoingRequest;

/// The source of one endpoint's secret, such as a fixed key or a sign-in that is renewed.
pub trait Credential: Send + Sync {
    /// `refused` is a secret that the service has just turned down. To give it again says that there is no other.
    fn secret(&self, refused: Option<&str>) -> Result<String>;

    fn add(&self, secret: &str, request: &mut OutgoingRequest) -> Result<()> {
        request.put_key(secret)
    }
}

/// A key that never changes. An empty one is for an endpoint that takes none.
impl Credential for String {
    fn secret(&self, _refused: Option<&str>) -> Result<String> {
        Ok(self.clone())
    }
}

/// What [`Credential::add`] fails with if a question of its own shows that the secret is no good.
#[derive(Debug, thiserror::Error)]
#[error("the sign-in was refused")]
pub struct CredentialRefused;
