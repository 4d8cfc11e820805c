//! What the broker needs from a credential: its current secret, and how that goes into a request.

use anyhow::Result;

use super::request::BrokeredRequest;

/// The source of one endpoint's secret, such as a fixed key or a sign-in that is renewed.
pub trait BrokerCredential: Send + Sync {
    /// `refused` is a secret that the service has just turned down. To give it again says that there is no other.
    fn secret(&self, refused: Option<&str>) -> Result<String>;

    fn add(&self, secret: &str, request: &mut BrokeredRequest) -> Result<(), CredentialError> {
        Ok(request.put_key(secret)?)
    }
}

/// A key that never changes. An empty one is for an endpoint that takes none.
impl BrokerCredential for String {
    fn secret(&self, _refused: Option<&str>) -> Result<String> {
        Ok(self.clone())
    }
}

/// Why a secret could not be put into a request.
pub enum CredentialError {
    /// A question of the credential's own has shown that the secret is no good, so a renewal may help.
    Refused,
    Other(anyhow::Error),
}

impl<E: Into<anyhow::Error>> From<E> for CredentialError {
    fn from(error: E) -> CredentialError {
        CredentialError::Other(error.into())
    }
}
