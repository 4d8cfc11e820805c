//! The entry for the command that installs a project's dependencies.

use anyhow::Result;

use super::entry::SettingsFileEntry;
use crate::checks::local::setup_detection::checkout;
use crate::git::repository::Repository;
use crate::model::settings::Settings;

/// What is detected stays a comment. Set, it would run for every command and would no longer follow the manifests.
pub fn entry(project: &Repository, named: Option<String>, tests: &SettingsFileEntry) -> Result<SettingsFileEntry> {
    let entry =
        |command: String, is_on, comment: &str| SettingsFileEntry::new("setup-command", command, is_on, comment);
    if let Some(command) = named {
        let usual = "Installs the dependencies in a clean copy. It has the network, which checks do not.";
        return Ok(entry(command, true, usual));
    }
    let settings = Settings {
        test_command: tests.value.as_str().filter(|_| tests.is_on).map(str::to_owned),
        ..Settings::default()
    };
    let installs = checkout::installs(project, &settings)?;
    if installs.is_empty() {
        return Ok(entry(
            "make deps".to_owned(),
            false,
            "No dependencies were found to install.",
        ));
    }
    Ok(entry(
        checkout::as_one_command(&installs),
        false,
        &checkout::summary(&installs),
    ))
}
