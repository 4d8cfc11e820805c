//! A new run's settings: flags, then `.autocode/config.toml`, then what the project has learned, then defaults.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use serde::de::DeserializeOwned;

use super::options::{Options, check_allowances, settle_engines};
use super::package;
use super::remediation::{FixOptions, ScanOptions};
use crate::run::settings::Settings;
use crate::source::repository::Repository;
use crate::store::learned::Learned;
use crate::store::models;

pub const FILE: &str = ".autocode/config.toml";

pub fn settings(repository: &Repository, flags: Options) -> Result<Settings> {
    let (project, file) = (&repository.root, options_of(&repository.root)?);
    let package =
        package::choose(project, flags.package.as_deref(), file.package.as_deref(), || repository.checkout_files())?;
    let mut settings = layered(project, file, package)?;
    flags.apply(&mut settings, &std::env::current_dir()?)?;
    check_allowances(&settings, project)?;
    settle_engines(&mut settings)?;
    Ok(settings)
}

/// What the project's files say of the whole repository.
pub fn saved(project: &Path) -> Result<Settings> {
    layered(project, options_of(project)?, None)
}

fn options_of(project: &Path) -> Result<Options> {
    let path = project.join(FILE);
    read(&path).with_context(|| path.display().to_string())
}

fn layered(project: &Path, file: Options, package: Option<String>) -> Result<Settings> {
    let Learned { test_command, conventions } = Learned::load(project)?;
    // What was learned is the whole repository's suite.
    let test_command = test_command.filter(|_| package.is_none());
    let models = models::load(Some(project))?.models;
    let mut settings = Settings { package, test_command, conventions, models, ..Settings::default() };
    file.apply(&mut settings, project).with_context(|| project.join(FILE).display().to_string())?;
    Ok(settings)
}

/// The file's keys that `T` has.
pub fn read<T: DeserializeOwned + Default>(path: &Path) -> Result<T> {
    match fs::read_to_string(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(T::default()),
        text => parse(&text.context("it cannot be read as UTF-8 text")?),
    }
}

pub fn parse<T: DeserializeOwned>(text: &str) -> Result<T> {
    let parser = FixOptions::augment_args(ScanOptions::augment_args(Options::augment_args(clap::Command::new(""))));
    let known: Vec<_> =
        parser.get_arguments().filter_map(|option| option.get_long()).chain(["require-approver"]).collect();
    let table: toml::Table = text.parse()?;
    ensure!(!table.contains_key("allow-uncontained-tools"), "allow-uncontained-tools is a flag only. Remove the key.");
    let has_credentials = table.get("farm").and_then(|url| url.as_str()).is_some_and(|url| url.contains('@'));
    ensure!(
        !has_credentials,
        "farm: agents and jobs can read this file. Put the credentials in AUTOCODE_FARM_ variables."
    );
    if let Some(key) = table.keys().find(|key| !known.contains(&key.as_str())) {
        let nearest = known.iter().min_by_key(|name| strsim::damerau_levenshtein(key, name));
        match nearest.filter(|name| strsim::jaro(key, name) > 0.75) {
            Some(name) => bail!("unknown setting `{key}`. Did you mean `{name}`?"),
            None => {
                bail!("unknown setting `{key}`. `autocode run --help` and `autocode fix --help` list the settings.")
            }
        }
    }
    Ok(toml::from_str(text)?)
}
