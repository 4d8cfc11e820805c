//! A flag, as a stop or a verdict offers it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Flag {
    /// Without its dashes.
    pub name: String,
    pub value: Option<String>,
}

impl Flag {
    pub fn bare(name: &str) -> Flag {
        Flag { name: name.to_owned(), value: None }
    }

    pub fn with(name: &str, value: impl ToString) -> Flag {
        Flag { name: name.to_owned(), value: Some(value.to_string()) }
    }

    /// As a person types it.
    pub fn words(&self) -> impl Iterator<Item = String> + use<> {
        [format!("--{}", self.name)].into_iter().chain(self.value.clone())
    }

    /// As a line for the shell.
    pub fn typed(&self) -> String {
        self.words().map(|word| quoted(&word)).collect::<Vec<_>>().join(" ")
    }

    /// As one argument, in which no value can pass for another flag.
    pub fn joined(&self) -> String {
        self.words().collect::<Vec<_>>().join("=")
    }
}

pub fn quoted(word: &str) -> String {
    let is_plain = !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || "-_./=".contains(c));
    shlex::try_quote(word).ok().filter(|_| !is_plain).map_or(word.to_owned(), String::from)
}
