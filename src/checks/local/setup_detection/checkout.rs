//! The set-up that the user's checkout would get, for `init`, `doctor` and the advice of a proof.

use anyhow::Result;

use super::manifests::ProjectManifests;
use super::need::{InstallComparison, InstallNeed};
use super::projects;
use crate::git::repository::Repository;
use crate::model::settings::Settings;

/// One install that the checkout's manifests ask for.
pub struct CheckoutInstall {
    pub dir: String,
    pub program: &'static str,
    command: String,
    description: String,
    pub packages: Vec<String>,
    /// Whether the checkout has what it would install.
    pub is_made: bool,
}

pub fn installs(repository: &Repository, settings: &Settings) -> Result<Vec<CheckoutInstall>> {
    let all = projects::installs(&ProjectManifests::of_checkout(repository)?, settings);
    let mut installs = Vec::new();
    for install in &all {
        let comparison = InstallComparison {
            install,
            trusted: &all,
            checkout: &all,
            root: &repository.root,
        };
        let virtualenv = comparison.virtualenv();
        let need = comparison.need();
        let when = match need {
            InstallNeed::Nothing => ", when a change needs more than your checkout has",
            InstallNeed::Probe(_) => ", if this machine lacks a package",
            InstallNeed::Install => "",
        };
        let names = install.wants.requirements.iter().filter_map(|own| own.name());
        installs.push(CheckoutInstall {
            dir: install.dir.clone(),
            program: &install.manager.program,
            command: install.command(&virtualenv),
            description: install.description(&virtualenv) + when,
            packages: names.map(str::to_owned).collect(),
            is_made: need == InstallNeed::Nothing,
        });
    }
    Ok(installs)
}

/// A `setup-command` that makes these installs.
pub fn as_one_command<'a>(installs: impl IntoIterator<Item = &'a CheckoutInstall>) -> String {
    let installs: Vec<_> = installs.into_iter().collect();
    let commands = installs.iter().map(|install| {
        if install.dir.is_empty() || installs.len() == 1 {
            install.command.clone()
        } else {
            format!("({})", install.command)
        }
    });
    commands.collect::<Vec<_>>().join(" && ")
}

/// A sentence that says what runs, why and when.
pub fn summary(installs: &[CheckoutInstall]) -> String {
    let descriptions: Vec<_> = installs.iter().map(|install| install.description.as_str()).collect();
    format!("It is detected: {}.", descriptions.join("; "))
}
