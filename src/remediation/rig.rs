//! What runs commands on a project's raw files: one farm for its scanners, and a sealed one for the verifier.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use once_cell::sync::OnceCell;

use super::inventory::Sources;
use super::place::Place;
use super::rules::machine::Reason;
use super::scan::Profile;
use crate::farm::{self, Farm};
use crate::host::image::Reference;
use crate::run::ids::{Revision, RunId};
use crate::run::scope::is_secret;
use crate::run::settings::Settings;
use crate::source::confinement::is_key;
use crate::source::raw;
use crate::source::repository::{Repository, make_home};

/// What a person has set. It is read once, from their checkout, and never from a candidate.
pub struct Setup {
    pub repository: Repository,
    pub settings: Settings,
    pub profile: Profile,
    pub verifier_image: Option<String>,
    pub is_uncontained: bool,
    /// Is told what is under way.
    pub progress: Box<dyn Fn(&str) + Send + Sync>,
}

pub(super) struct Rig {
    pub scanning: Farm,
    verifying: OnceCell<Farm>,
    first: Revision,
    home: String,
    /// It comes last, so that the farms have let go of their trees.
    place: Place,
}

impl Rig {
    /// Also gives the revision that holds `sources`.
    pub fn over(setup: &Setup, logs: &Path, sources: &Sources) -> Result<(Rig, Revision)> {
        let home = make_home(&raw::home_of(&setup.repository)?)?;
        let place = Place::claim(&home)?;
        let store = setup.repository.raw_store(&Path::new(&home).join("store"))?;
        let first = store.record(None, sources.public())?;
        let mut settings = setup.settings.clone();
        let named = setup.profile.scanners.iter().flat_map(|command| shlex::split(command)).flatten();

        settings.allow_read.extend(named.filter(|word| is_an_input(word, &store.root)));
        settings.checks.extend(setup.profile.scanners.clone());
        let state = farm::without_a_run(place.id.clone(), home.clone(), first.clone(), settings, setup.is_uncontained);
        let scanning = Farm::new(&store, logs, &state);
        Ok((Rig { scanning, verifying: OnceCell::new(), first: first.clone(), home, place }, first))
    }

    pub fn store(&self) -> &Repository {
        &self.scanning.repository
    }

    /// A folder that no launch sees, and that goes with the rig.
    pub fn folder(&self, name: &str) -> PathBuf {
        self.place.folder.join(name)
    }

    /// A farm whose agents cannot write to their source, and whose jobs have a limit on memory. It shares its set-ups with those of the same `name`.
    pub fn sealed(&self, setup: &Setup, store: &Repository, base: &Revision, name: &str, logs: &Path) -> Farm {
        let (id, settings) = (RunId(format!("{}{name}", self.place.id)), setup.settings.clone());
        let state = farm::without_a_run(id, self.home.clone(), base.clone(), settings, setup.is_uncontained);
        let mut farm = Farm::new(store, logs, &state);
        farm.is_sealed = true;
        farm
    }

    /// The error may be a `Stop`.
    pub fn verifying(&self, setup: &Setup) -> Result<&Farm> {
        self.verifying.get_or_try_init(|| {
            let name = if setup.verifier_image.is_some() { "/image" } else { "" };
            let mut farm = self.sealed(setup, self.store(), &self.first, name, &self.scanning.run_dir);
            if let Some(name) = &setup.verifier_image {
                (setup.progress)("unpacking the verifier's image");
                let images = Path::new(&self.home).join("images");
                let image = Reference::parse(name)?.unpack(&setup.repository.root, &images).context(name.clone());
                let unusable =
                    |error| Reason::UnsafeVerifier.because(format!("The verifier's image is of no use: {error:#}."));
                farm.image = Some(image.map_err(unusable)?);
            }
            Ok(farm)
        })
    }

    pub fn forget_setups(&self) -> Result<()> {
        self.verifying.get().into_iter().chain([&self.scanning]).try_for_each(Farm::forget_provisions)
    }
}

/// A file outside the project that a person's own command names, such as a scanner's rules.
fn is_an_input(word: &str, project: &Path) -> bool {
    let path = Path::new(word);
    path.is_absolute() && path.is_file() && !path.starts_with(project) && !is_secret(word) && !is_key(path)
}
