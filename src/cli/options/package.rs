//! Finds the folder that `--package` names.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use super::run_options::RunOptions;
use crate::git::repository::Repository;
use crate::model::ids::Revision;
use crate::model::scope::{self, is_within};

/// The flag's folder, or else that of the settings file, from the top of the repository. `None` for all of it.
/// It is looked for in `source`, or else in the checkout. The file keeps its `test-command` only if that is for this folder.
pub fn choose(
    repository: &Repository,
    source: Option<&Revision>,
    flag: Option<&str>,
    file: &mut RunOptions,
) -> Result<Option<String>> {
    let key = file.package.as_deref().unwrap_or_default();
    let folder = find(repository, source, flag, key)?;
    let is_the_files_folder = is_within(&folder, key) && is_within(key, &folder);
    if flag.is_some() && !is_the_files_folder {
        file.test_command = None;
    }
    Ok(Some(folder).filter(|folder| !folder.is_empty()))
}

fn find(repository: &Repository, source: Option<&Revision>, flag: Option<&str>, key: &str) -> Result<String> {
    let root = repository.root.as_path();
    let given = flag.unwrap_or(key);
    if given.is_empty() {
        return Ok(String::new());
    }
    let files = match source {
        Some(source) => repository.entries(&source.tree)?.into_keys().collect(),
        None => repository.checkout_files()?,
    };
    let mut places = Vec::new();
    if flag.is_some() {
        places.push(std::env::current_dir()?.join(given));
    }
    places.push(root.join(given));
    let origin = if flag.is_some() {
        "--package"
    } else {
        "The setting package ="
    };
    locate(root, &places, &files).with_context(|| format!("{origin} {given}"))
}

/// The first of `places` that is a folder of the source. Otherwise the first that exists says what is wrong.
fn locate(root: &Path, places: &[PathBuf], files: &[String]) -> Result<String> {
    let real = |place: &PathBuf| place.canonicalize().unwrap_or_else(|_| place.components().collect());
    let inside = |place: &PathBuf| Some(real(place).strip_prefix(root).ok()?.to_str()?.to_owned());
    let holds_source = |folder: &String| files.iter().any(|file| file != folder && is_within(file, folder));
    if let Some(folder) = places.iter().filter_map(inside).find(holds_source) {
        if !folder.is_empty()
            && let Some(fault) = scope::fault(&folder)
        {
            bail!("it {fault}.");
        }
        return Ok(folder);
    }
    let Some(place) = places.iter().find(|place| place.exists()).map(real) else {
        bail!("there is no such folder. Give its path from here, or from the top of the repository.");
    };
    let mut folders = place.ancestors().take_while(|folder| *folder != root);
    if !place.starts_with(root) {
        bail!("it is outside the repository {}.", root.display());
    } else if !place.is_dir() {
        bail!("it is a file. Name the package's folder.");
    } else if let Some(own) = folders.find(|folder| folder.join(".git").exists()) {
        bail!(
            "{} is a Git repository of its own. Run autocode in there.",
            own.display()
        );
    }
    bail!("it holds no source: it is empty, or Git ignores it.")
}
