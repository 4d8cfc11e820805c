//! What runs commands on a project's raw files: one check runner for its scanners, and a sealed one for the verifier.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use once_cell::sync::OnceCell;

pub use super::config::FixConfig;
use super::error::FixError;
use super::inventory::FilesToScan;
use super::scratch_dir::ScratchDir;
use crate::checks::CheckRunner;
use crate::git::raw_files;
use crate::git::repository::{Repository, make_home};
use crate::git::sandbox_policy::is_key;
use crate::host::image::ImageReference;
use crate::jobs::fix::rules::stop::FixStopReason;
use crate::model::check_config::CheckConfig;
use crate::model::ids::{Revision, RunId};
use crate::model::scope::is_secret;

/// The check runners of one scan or fix, and the scratch folder that they work in.
pub struct FixCheckRunners {
    pub scanning: CheckRunner,
    verifying: OnceCell<CheckRunner>,
    first: Revision,
    home: String,
    /// It comes last, so that the check runners have let go of their trees.
    scratch_dir: ScratchDir,
}

impl FixCheckRunners {
    /// Makes the runners for `sources`, and also returns the revision that holds those files.
    pub fn over(config: &FixConfig, logs: &Path, sources: &FilesToScan) -> Result<(FixCheckRunners, Revision)> {
        let home = make_home(&raw_files::home_of(&config.repository)?)?;
        let scratch_dir = ScratchDir::claim(&home)?;
        let store = config.repository.raw_store(&Path::new(&home).join("store"))?;
        let first = store.record(None, sources.public())?;
        let mut settings = config.settings.clone();
        let words = config
            .profile
            .commands()
            .iter()
            .filter_map(|command| shlex::split(command))
            .flatten();
        settings
            .allow_read
            .extend(words.filter(|word| is_an_input(word, &store.root)));
        settings.checks.extend(config.profile.commands().to_vec());
        // A scan runs no suite, so only what its scanners need is installed for it.
        settings.test_command = Some(String::new());
        let check_config = CheckConfig {
            is_uncontained: config.is_uncontained,
            ..CheckConfig::scratch(scratch_dir.id.clone(), home.clone(), first.clone(), settings)
        };
        let scanning = CheckRunner::new(&store, logs, check_config);
        Ok((
            FixCheckRunners {
                scanning,
                verifying: OnceCell::new(),
                first: first.clone(),
                home,
                scratch_dir,
            },
            first,
        ))
    }

    pub fn store(&self) -> &Repository {
        &self.scanning.repository
    }

    /// A folder that no launch sees, and that goes with this.
    pub fn folder(&self, name: &str) -> PathBuf {
        self.scratch_dir.folder.join(name)
    }

    /// A check runner whose agents cannot write to their source, and whose jobs have a limit on memory. It shares its
    /// set-ups with the others of the same `name`.
    pub fn sealed(
        &self,
        config: &FixConfig,
        store: &Repository,
        base: &Revision,
        name: &str,
        logs: &Path,
    ) -> CheckRunner {
        let id = RunId(format!("{}{name}", self.scratch_dir.id));
        let settings = config.settings.clone();
        let check_config = CheckConfig {
            is_uncontained: config.is_uncontained,
            ..CheckConfig::scratch(id, self.home.clone(), base.clone(), settings)
        };
        let mut check_runner = CheckRunner::new(store, logs, check_config);
        check_runner.is_sealed = true;
        check_runner
    }

    /// The verifier's check runner, which is made on first use. An image that cannot be unpacked stops the loop.
    pub fn verifying(&self, config: &FixConfig) -> Result<&CheckRunner, FixError> {
        self.verifying.get_or_try_init(|| {
            let name = if config.verifier_image.is_some() { "/image" } else { "" };
            let mut check_runner = self.sealed(config, self.store(), &self.first, name, &self.scanning.run_dir);
            give_image(config, &self.home, &mut check_runner)?;
            Ok(check_runner)
        })
    }

    pub fn forget_setups(&self) -> Result<()> {
        if let Some(verifying) = self.verifying.get() {
            verifying.clear_setup_cache()?;
        }
        self.scanning.clear_setup_cache()
    }
}

/// Makes the `verifier-image` the root of a check runner's jobs, if there is one. It is unpacked below `home`.
pub fn give_image(config: &FixConfig, home: &str, check_runner: &mut CheckRunner) -> Result<(), FixError> {
    let Some(name) = &config.verifier_image else {
        return Ok(());
    };
    (config.progress)("unpacking the verifier's image");
    let image = ImageReference::parse(name)?
        .unpack(&config.repository.root, &Path::new(home).join("images"))
        .context(name.clone());
    let unusable =
        |error| FixStopReason::UnsafeVerifier.because(format!("The verifier's image is of no use: {error:#}."));
    check_runner.image = Some(image.map_err(unusable)?);
    Ok(())
}

/// A file outside the project that a person's own command names, such as a scanner's rules.
fn is_an_input(word: &str, project: &Path) -> bool {
    let path = Path::new(word);
    path.is_absolute() && path.is_file() && !path.starts_with(project) && !is_secret(word) && !is_key(path)
}
