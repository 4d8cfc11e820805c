//! One key of the settings file that `init` writes.

use crate::cli::output::terminal;

/// One key of the file, with the comment above it.
pub struct SettingsFileEntry {
    pub key: &'static str,
    pub comment: String,
    pub value: toml::Value,
    /// A key that is off is written as a comment too.
    pub is_on: bool,
}

impl SettingsFileEntry {
    pub fn new(
        key: &'static str,
        value: impl Into<toml::Value>,
        is_on: bool,
        comment: impl Into<String>,
    ) -> SettingsFileEntry {
        SettingsFileEntry {
            key,
            comment: comment.into(),
            value: value.into(),
            is_on,
        }
    }

    pub fn text(&self) -> String {
        let comment = textwrap::fill(&terminal::line(&self.comment, 400), 98);
        let line = format!("{} = {}", self.key, self.value);
        let line = if self.is_on {
            line
        } else {
            textwrap::indent(&line, "# ")
        };
        format!("\n{}\n{line}\n", textwrap::indent(&comment, "# "))
    }
}
