//! A flag, as a stop or a verdict offers it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A command-line flag, with its value if it takes one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Flag")]
pub struct CommandLineFlag {
    /// Without its dashes.
    pub name: String,
    pub value: Option<String>,
}

impl CommandLineFlag {
    pub fn bare(name: &str) -> CommandLineFlag {
        CommandLineFlag {
            name: name.to_owned(),
            value: None,
        }
    }

    pub fn with(name: &str, value: impl ToString) -> CommandLineFlag {
        CommandLineFlag {
            name: name.to_owned(),
            value: Some(value.to_string()),
        }
    }

    /// The flag's arguments, as a person types them.
    pub fn words(&self) -> impl Iterator<Item = String> + use<> {
        [format!("--{}", self.name)].into_iter().chain(self.value.clone())
    }

    /// The flag as part of a line for the shell.
    pub fn typed(&self) -> String {
        self.words().map(|word| quoted(&word)).collect::<Vec<_>>().join(" ")
    }

    /// The flag as one argument, in which no value can pass for another flag.
    pub fn joined(&self) -> String {
        self.words().collect::<Vec<_>>().join("=")
    }
}

/// Quotes `word` for a shell, unless it needs no quotes or cannot be quoted.
pub fn quoted(word: &str) -> String {
    let is_plain = !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || "-_./=".contains(c));
    match shlex::try_quote(word) {
        Ok(quoted) if !is_plain => quoted.into_owned(),
        _ => word.to_owned(),
    }
}
