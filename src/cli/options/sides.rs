//! The two sides of a change that no run made, and the settings that it cannot have written.

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Args;

use super::run_options::RunOptions;
use super::{config, package};
use crate::git::repository::Repository;
use crate::git::workspace::Workspace;
use crate::host::fs::files;
use crate::model::ids::{Revision, RunId};
use crate::model::settings::Settings;
use crate::proof::change::ChangeSide;

const MAX_PATCH_MIB: u64 = 64;

// The flags that name a change.
#[derive(Args, Default, PartialEq)]
pub struct ChangeSideFlags {
    /// What the change is made to [default: HEAD if the tree is dirty, else the merge base with the default branch]
    #[arg(long, value_name = "REF")]
    base: Option<String>,
    /// The change [default: the working tree]
    #[arg(long, value_name = "REF")]
    candidate: Option<String>,
    /// The change as a patch to HEAD or to --base, or - for stdin
    #[arg(long, value_name = "FILE", conflicts_with = "candidate")]
    patch: Option<PathBuf>,
}

impl ChangeSideFlags {
    /// The working tree against this commit.
    pub fn since(base: String) -> ChangeSideFlags {
        ChangeSideFlags {
            base: Some(base),
            ..ChangeSideFlags::default()
        }
    }

    pub fn between(base: String, candidate: String) -> ChangeSideFlags {
        ChangeSideFlags {
            base: Some(base),
            candidate: Some(candidate),
            patch: None,
        }
    }

    /// What `--from` names: a patch to `HEAD` if there is such a file, and else a commit. A commit's change begins where
    /// it left `HEAD`, or the default branch if `HEAD` has it already.
    pub fn adopting(repository: &Repository, name: &str) -> Result<ChangeSideFlags> {
        let path = PathBuf::from(name);
        if name == "-" || path.metadata().is_ok_and(|found| !found.is_dir()) {
            return Ok(ChangeSideFlags {
                patch: Some(path),
                ..ChangeSideFlags::default()
            });
        }
        let (commit, tree) = repository.head()?;
        let head = Revision {
            commit,
            tree,
            submodules: Default::default(),
        };
        let revision = repository
            .revision(name, &head)
            .with_context(|| format!("there is no patch file {name}"))?;
        let shared = repository.shared_with_head(&revision.commit)?;
        let shared = shared.with_context(|| format!("{name} shares no history with your checkout."))?;
        Ok(ChangeSideFlags {
            base: (shared != revision.commit).then_some(shared.0),
            candidate: Some(revision.commit.0),
            patch: None,
        })
    }

    pub fn names_a_candidate(&self) -> bool {
        self.candidate.is_some() || self.patch.is_some()
    }

    /// The base and the candidate. The look at the checkout leaves its index in the place of `id`, and no ref.
    pub fn resolve(&self, repository: &Repository, home: &str, id: &RunId) -> Result<[Revision; 2]> {
        let (head, checkout) = Workspace::capture(repository, home, id, false)?;
        let named = |name: &str| repository.revision(name, &checkout);
        if let Some(path) = &self.patch {
            let base = named(self.base.as_ref().unwrap_or(&head.0))?;
            let candidate =
                || repository.patched(&base, files::read_bytes(files::open_or_stdin(path)?, MAX_PATCH_MIB)?);
            let candidate = candidate().with_context(|| format!("cannot use the patch {}", path.display()))?;
            return Ok([base, candidate]);
        }
        let candidate = match &self.candidate {
            Some(name) => named(name)?,
            None => checkout.clone(),
        };
        let base = match self.base.clone() {
            Some(name) => name,
            None if self.candidate.is_none() && checkout.commit != head => head.0.clone(),
            None => repository.fork_point(&candidate)?,
        };
        Ok([named(&base)?, candidate])
    }
}

/// Reads the settings of the base, since the candidate could have written any other.
pub fn settings(repository: &Repository, base: &Revision, candidate: &Revision, flags: RunOptions) -> Result<Settings> {
    let saved = ChangeSide::of(repository, base)?
        .read([config::FILE])?
        .into_values()
        .next();
    let mut settings = Settings::default();
    let whose = || format!("the base's {}", config::FILE);
    let text = files::read_text(&saved.unwrap_or_default()[..], files::MAX_SETTINGS_MIB);
    let mut file = text.and_then(|text| config::parse(&text)).with_context(whose)?;
    settings.package = package::choose(repository, Some(candidate), flags.package.as_deref(), &mut file)?;
    file.apply(&mut settings, &repository.root).with_context(whose)?;
    flags.apply_over(settings, &repository.root)
}
