//! Says which set-up a project has or lacks, for the proof's notes and for the flags that it offers.

use std::path::Path;

use super::{output, suite_detection};
use crate::checks::CheckRunner;
use crate::checks::local::setup_detection::checkout::{self, CheckoutInstall};
use crate::checks::local::setup_detection::package_managers::node_program;
use crate::git::dependencies::DependencyPaths;
use crate::model::scope::is_within;

/// How package managers say that they would have to download something.
const OFFLINE: [&str; 4] = [
    "offline mode",
    "GOPROXY=off",
    "--offline was specified",
    "missing go.sum entry",
];

/// What a person should know of the detected set-up that has made these dependencies.
pub fn notes(dependencies: &DependencyPaths) -> Vec<String> {
    let mut notes = Vec::new();
    for description in dependencies.detected.iter().flat_map(|detected| &detected.descriptions) {
        notes.push(format!("The set-up was detected: {description}."));
    }
    for path in dependencies.updated_locks() {
        notes.push(format!(
            "{path} is out of date, and the tests ran with an updated one. Run the set-up's command, and commit that file."
        ));
    }
    notes
}

/// The install that would mend a failure in `dir`, if that failure is for want of a package which the project declares.
pub fn that_would_provide(
    check_runner: &CheckRunner,
    dependencies: &DependencyPaths,
    dir: &str,
    failure: &str,
) -> Option<String> {
    let missing: Vec<_> = output::modules_not_found(failure)
        .chain(output::names_after(failure, "Failed to spawn: "))
        .chain(output::programs_not_found(failure))
        .map(|name| name.trim_matches(['\'', '"', '`', ';']).replace('_', "-"))
        .collect();
    let is_offline = OFFLINE.iter().any(|sign| failure.contains(sign));
    if !is_offline && (missing.is_empty() || dependencies.detected.is_some()) {
        return None;
    }
    let would_help = |install: &CheckoutInstall| {
        let mut names = install.packages.iter().map(|name| name.replace('_', "-"));
        is_offline || !install.is_made && names.any(|name| missing.iter().any(|own| own.eq_ignore_ascii_case(&name)))
    };
    let installs = checkout::installs(check_runner.repository.users_repository(), &check_runner.settings).ok()?;
    let commands: Vec<_> = installs
        .iter()
        .filter(|install| is_within(dir, &install.dir) && would_help(install))
        .collect();
    (!commands.is_empty()).then(|| checkout::as_one_command(commands))
}

/// The project's own script for its build, or else a word to replace.
pub fn build_command(root: &Path) -> String {
    match suite_detection::javascript::package_script(root, "build") {
        Some(_) => format!("{} run build", node_program(root, "")),
        None => "BUILD".to_owned(),
    }
}
