//! A flag, as a stop or a verdict offers it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::status::quoted;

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
