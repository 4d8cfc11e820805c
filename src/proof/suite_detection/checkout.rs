//! The suite that a proof would start with, by a look at the user's checkout. Nothing is run.

use std::path::Path;

use anyhow::Result;

use super::project_files::ProjectFiles;
use crate::git::repository::Repository;
use crate::model::scope::upwards;
use crate::model::settings::Settings;
use crate::proof::suite::{SuiteCommand, in_a_row};

/// What the settings and the files of a checkout say of its tests.
pub struct CheckoutSuite {
    /// One command to run from the top, whether or not its runner names its tests.
    pub command: Option<String>,
    /// The file of tox's or of CI's that it is taken from, if it is taken from one.
    pub declared_in: Option<String>,
    /// The commands that a proof chooses among.
    offered: Vec<String>,
}

impl CheckoutSuite {
    pub fn find(repository: &Repository, settings: &Settings) -> Result<CheckoutSuite> {
        let root = &repository.root;
        let package = settings.package.as_deref().unwrap_or_default();
        let files = repository.checkout_files()?;
        let mut usual = upwards(package).flat_map(|dir| [".venv", "venv"].map(|name| Path::new(dir).join(name)));
        let virtualenv = usual.find(|path| root.join(path).is_dir());
        let project = ProjectFiles::new(root, package, &files, virtualenv.as_deref());
        let offer = project.offer(settings);
        let first = offer.named.as_ref().or(offer.make.as_ref());
        let commands = first.map_or(&offer.detected[..], std::slice::from_ref);
        let commands: Vec<_> = commands.iter().map(SuiteCommand::text).collect();
        let declared_in = project.declaring_file().filter(|_| settings.test_command.is_none());
        Ok(CheckoutSuite {
            command: (!commands.is_empty()).then(|| in_a_row(&commands)),
            declared_in: declared_in.map(str::to_owned),
            offered: offer
                .make
                .iter()
                .chain(&offer.detected)
                .map(SuiteCommand::text)
                .collect(),
        })
    }

    /// Whether `command` is a detected one, and a proof that was told to use it could leave other tests out.
    pub fn has_more_than(&self, command: &str) -> bool {
        self.offered.len() > 1 && (self.offered.iter().any(|own| own == command) || in_a_row(&self.offered) == command)
    }
}
