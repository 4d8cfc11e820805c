//! A key that a command of the user's prints.

use anyhow::{Result, ensure};

use crate::host::sandbox::broker::BrokerCredential;
use crate::host::secrets::credential_command::CredentialCommand;
use crate::host::secrets::sign_in::{self, AccessToken};

/// A key that a command prints. It is asked again after `seconds`, and when its key is refused.
pub struct ApiKeyFromCommand {
    pub command: CredentialCommand,
    pub seconds: i64,
}

impl BrokerCredential for ApiKeyFromCommand {
    fn secret(&self, refused: Option<&str>) -> Result<String> {
        sign_in::shared(&self.command.identity(), refused, || {
            let key = self.command.output()?;
            ensure!(!key.is_empty(), "the command for the key printed nothing");
            Ok(AccessToken::expiring_in(key, self.seconds))
        })
    }
}
