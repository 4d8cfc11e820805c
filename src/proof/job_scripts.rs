//! The lines of shell script that get a job's copy ready for the project's test command.

use std::path::Path;

use anyhow::Result;

use super::checkout;
use super::runners::arguments::quote;
use crate::checks::CheckRunner;
use crate::host::fs::files;
use crate::model::package::test_folder;
use crate::model::scope::{split, upwards};

/// The lines of script that make the checkout's empty folders.
pub(super) fn mkdir_script(check_runner: &CheckRunner) -> Result<String> {
    let mut script = String::new();
    for folder in checkout::empty_folders(check_runner)? {
        script += &format!("command -p mkdir -p ./{} 2>&-\n", quote(&folder));
    }
    Ok(script)
}

/// Runs the suite's `command` with no hooks, and with the folders and programs that it had when it was measured.
pub fn plain_suite_script(check_runner: &CheckRunner, command: &str) -> Result<String> {
    Ok(script_with_folders(check_runner, &mkdir_script(check_runner)?, command))
}

pub(super) fn script_with_folders(check_runner: &CheckRunner, mkdir_script: &str, command: &str) -> String {
    let mut programs = String::new();
    for dir in upwards(test_folder(&check_runner.settings)) {
        let folder = Path::new(dir).join("node_modules/.bin");
        programs += &format!("\"$PWD\"/{}:", quote(&folder.to_string_lossy()));
    }
    format!("{mkdir_script}export PATH={programs}\"$PATH\"; {command}")
}

/// Puts the files of `overlay` into the job's folder, and returns the lines of script that move them into its tree.
pub(super) fn prepare_overlay(overlay: &[(String, Vec<u8>)], job_folder: &Path) -> Result<String> {
    let mut script = String::new();
    for (number, (path, content)) in overlay.iter().enumerate() {
        let file = job_folder.join(format!("overlay/{number}"));
        files::put(&file, content)?;
        let from = quote(&file.to_string_lossy());
        let to = quote(&format!("./{path}"));
        let folder = quote(&format!("./{}", split(path).0));
        script +=
            &format!("command -p rm -rf {to} && command -p mkdir -p {folder} && command -p mv {from} {to} || exit\n");
    }
    Ok(script)
}
