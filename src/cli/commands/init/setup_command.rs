//! The entry for the command that installs a project's dependencies.

use std::path::Path;

use super::entry::SettingsFileEntry;
use crate::proof::setup::{self, InstallCommands};

pub fn entry(root: &Path, named: Option<String>, test_command: &str) -> SettingsFileEntry {
    let entry =
        |command: String, is_on, comment: &str| SettingsFileEntry::new("setup-command", command, is_on, comment);
    let usual = "Installs the dependencies in a clean copy. It has the network, which checks do not.";
    if let Some(command) = named {
        return entry(command, true, usual);
    }
    let InstallCommands { due, done } = setup::installs(root, test_command);
    if !due.is_empty() {
        entry(due, true, usual)
    } else if !done.is_empty() {
        entry(
            done,
            false,
            "A run uses what you have installed. With this, it installs its own.",
        )
    } else {
        entry("make deps".to_owned(), false, "No dependencies were found to install.")
    }
}
