//! The person who gave a command.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Who acted, as far as Git and the command line say. None of it is verified.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Person {
    pub name: Option<String>,
    pub email: Option<String>,
    pub host: Option<String>,
    /// The subcommand and the names of its options, never their values.
    pub command: String,
    /// What `--as` said.
    pub claimed: Option<String>,
}

impl fmt::Display for Person {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name.as_deref().unwrap_or("a person with no Git name"))?;
        if let Some(email) = &self.email {
            write!(f, " <{email}>")?;
        }
        if let Some(claimed) = &self.claimed {
            write!(f, ", claiming to be {claimed},")?;
        }
        if let Some(host) = &self.host {
            write!(f, " on {host}")?;
        }
        Ok(())
    }
}
