//! A key that a command of the user's prints.

use anyhow::{Result, ensure};

use crate::host::sandbox::broker::Credential;
use crate::host::secrets::credential_command::CredentialCommand;
use crate::host::secrets::sign_in::{self, Token};

/// A key that a command prints. It is asked again after `seconds`, and when its key is refused.
pub struct PrintedKey {
    pub command: CredentialCommand,
    pub seconds: i64,
}

impl Credential for PrintedKey {
    fn secret(&self, refused: Option<&str>) -> Result<String> {
        sign_in::shared(&self.command.identity(), refused, || {
            let key = self.command.output()?;
            ensure!(!key.is_empty(), "the command for the key printed nothing");
            Ok(Token::lasting(key, self.seconds))
        })
    }
}
