//! Where a check runs: a clean scratch copy of one revision, with the project's dependencies.

mod check;
mod setup;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use anyhow::Result;

use crate::host::environment::Environment;
use crate::host::process::{Leash, Site};
use crate::run::event::Start;
use crate::run::ids::Revision;
use crate::run::receipt::Receipt;
use crate::run::settings::Settings;
use crate::source::dependencies::Dependencies;
use crate::source::pool::{self, Slot};
use crate::source::repository::Repository;
use crate::source::tree::Tree;
use crate::source::workspace::Workspace;

/// A revision's dependencies, or the receipt of the `setup-command` that failed to make them.
pub type Provision = Result<Arc<Dependencies>, Receipt>;

pub struct Farm {
    pub repository: Repository,
    pub workspace: Workspace,
    pub run_dir: PathBuf,
    home: PathBuf,
    sandboxed: bool,
    in_place: bool,
    settings: Settings,
    provisions: Mutex<HashMap<String, Provision>>,
}

impl Farm {
    pub fn new(repository: &Repository, run_dir: &Path, start: &Start, settings: &Settings) -> Farm {
        Farm {
            repository: repository.clone(),
            workspace: Workspace::of(repository, start),
            run_dir: run_dir.into(),
            home: start.home.clone().into(),
            sandboxed: start.sandboxed,
            in_place: start.in_place,
            settings: settings.clone(),
            provisions: Mutex::default(),
        }
    }

    pub fn slot(&self, revision: &Revision, dependencies: &Dependencies) -> Result<Slot> {
        pool::lease(&self.repository, &self.home, revision, dependencies)
    }

    pub fn site(&self, tree: &Tree) -> Result<Site> {
        tree.site(self.sandboxed.then_some(&self.home), &self.workspace.tree.dir)
    }

    /// The user's environment, with the project's virtualenv active.
    pub fn environment(&self, site: &Site, dependencies: &Dependencies) -> Environment {
        let mut env = Environment::inherited();
        if let Some(virtualenv) = dependencies.virtualenv() {
            env.activate(&site.dir.join(virtualenv));
        }
        env
    }

    /// Runs `command` in a clean copy of `revision`. `log` is a path below the run's folder.
    pub fn check(
        &self,
        revision: &Revision,
        with: &Dependencies,
        command: &str,
        log: &str,
        leash: &Leash,
    ) -> Result<Receipt> {
        self.execute(&self.slot(revision, with)?.tree, with, command, log, leash)
    }

    /// A new folder below the run's, so that no later check overwrites an earlier one's log.
    pub fn fresh_folder(&self, kind: &str) -> Result<String> {
        let folders = (1..).map(|number| format!("{kind}/{number:03}"));
        let folder = folders.into_iter().find(|folder| !self.run_dir.join(folder).exists()).unwrap_or_default();
        crate::host::files::make_folder(&self.run_dir.join(&folder)).map(|()| folder)
    }
}
