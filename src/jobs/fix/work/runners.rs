//! What runs commands on a project's raw files: one check runner for its scanners, and a sealed one for the verifier.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use once_cell::sync::OnceCell;

use super::error::FixError;
use super::inventory::Sources;
use super::scan::ScanProfile;
use super::scratch_dir::ScratchDir;
use crate::checks::CheckRunner;
use crate::git::raw_files;
use crate::git::repository::{Repository, make_home};
use crate::git::sandbox_policy::is_key;
use crate::host::image::ImageReference;
use crate::jobs::fix::rules::machine::FixStopReason;
use crate::model::check_config::CheckConfig;
use crate::model::ids::{Revision, RunId};
use crate::model::scope::is_secret;
use crate::model::settings::Settings;

/// What a person has set. It is read once, from their checkout, and never from a candidate.
pub struct FixConfig {
    pub repository: Repository,
    pub settings: Settings,
    pub profile: ScanProfile,
    pub verifier_image: Option<String>,
    pub is_uncontained: bool,
    /// Is told what is under way.
    pub progress: Box<dyn Fn(&str) + Send + Sync>,
}

pub struct FixRunners {
    pub scanning: CheckRunner,
    verifying: OnceCell<CheckRunner>,
    first: Revision,
    home: String,
    /// It comes last, so that the check runners have let go of their trees.
    place: ScratchDir,
}

impl FixRunners {
    /// Also gives the revision that holds `sources`.
    pub fn over(setup: &FixConfig, logs: &Path, sources: &Sources) -> Result<(FixRunners, Revision)> {
        let home = make_home(&raw_files::home_of(&setup.repository)?)?;
        let place = ScratchDir::claim(&home)?;
        let store = setup.repository.raw_store(&Path::new(&home).join("store"))?;
        let first = store.record(None, sources.public())?;
        let mut settings = setup.settings.clone();
        let named = setup.profile.scanners.iter().flat_map(|command| shlex::split(command)).flatten();

        settings.allow_read.extend(named.filter(|word| is_an_input(word, &store.root)));
        settings.checks.extend(setup.profile.scanners.clone());
        let config = CheckConfig {
            is_uncontained: setup.is_uncontained,
            ..CheckConfig::scratch(place.id.clone(), home.clone(), first.clone(), settings)
        };
        let scanning = CheckRunner::new(&store, logs, config);
        Ok((FixRunners { scanning, verifying: OnceCell::new(), first: first.clone(), home, place }, first))
    }

    pub fn store(&self) -> &Repository {
        &self.scanning.repository
    }

    /// A folder that no launch sees, and that goes with this.
    pub fn folder(&self, name: &str) -> PathBuf {
        self.place.folder.join(name)
    }

    /// A check runner whose agents cannot write to their source, and whose jobs have a limit on memory. It shares its set-ups with those of the same `name`.
    pub fn sealed(
        &self,
        setup: &FixConfig,
        store: &Repository,
        base: &Revision,
        name: &str,
        logs: &Path,
    ) -> CheckRunner {
        let (id, settings) = (RunId(format!("{}{name}", self.place.id)), setup.settings.clone());
        let config = CheckConfig {
            is_uncontained: setup.is_uncontained,
            ..CheckConfig::scratch(id, self.home.clone(), base.clone(), settings)
        };
        let mut check_runner = CheckRunner::new(store, logs, config);
        check_runner.is_sealed = true;
        check_runner
    }

    /// The error may be a `Stop`.
    pub fn verifying(&self, setup: &FixConfig) -> Result<&CheckRunner, FixError> {
        self.verifying.get_or_try_init(|| {
            let name = if setup.verifier_image.is_some() { "/image" } else { "" };
            let mut check_runner = self.sealed(setup, self.store(), &self.first, name, &self.scanning.run_dir);
            if let Some(name) = &setup.verifier_image {
                (setup.progress)("unpacking the verifier's image");
                let images = Path::new(&self.home).join("images");
                let image = ImageReference::parse(name)?.unpack(&setup.repository.root, &images).context(name.clone());
                let unusable = |error| {
                    FixStopReason::UnsafeVerifier.because(format!("The verifier's image is of no use: {error:#}."))
                };
                check_runner.image = Some(image.map_err(unusable)?);
            }
            Ok(check_runner)
        })
    }

    pub fn forget_setups(&self) -> Result<()> {
        self.verifying.get().into_iter().chain([&self.scanning]).try_for_each(CheckRunner::forget_provisions)
    }
}

/// A file outside the project that a person's own command names, such as a scanner's rules.
fn is_an_input(word: &str, project: &Path) -> bool {
    let path = Path::new(word);
    path.is_absolute() && path.is_file() && !path.starts_with(project) && !is_secret(word) && !is_key(path)
}
