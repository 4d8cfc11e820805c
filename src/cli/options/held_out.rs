//! Where a folder of held-out tests may be.

use std::path::Path;

use anyhow::{Context, Result, ensure};

use crate::model::settings::Settings;
use crate::proof::held_out::HeldOutTests;

/// The folder's real path. It is read here, so that one which cannot be used is refused before any work.
pub fn locate(folder: &Path, base: &Path) -> Result<String> {
    let whole = base.join(folder);
    let real = whole
        .canonicalize()
        .with_context(|| format!("cannot use the held-out folder {}", whole.display()))?;
    let real = real
        .to_str()
        .with_context(|| format!("{} is not UTF-8", real.display()))?;
    HeldOutTests::read(real)?;
    Ok(real.to_owned())
}

/// Agents are given the project, so tests that are to be kept from them have to lie elsewhere.
pub fn ensure_outside(project: &Path, settings: &Settings) -> Result<()> {
    let Some(folder) = &settings.held_out else {
        return Ok(());
    };
    ensure!(
        !Path::new(folder).starts_with(project) && !project.starts_with(folder),
        "The held-out folder {folder} overlaps the project, where agents could read it.\nMove it elsewhere."
    );
    Ok(())
}
