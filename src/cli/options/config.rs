//! A new run's settings: flags, then `.autocode/config.toml`, then what the project has learned, then defaults.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::Arg;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use toml::Spanned;
use toml::de::{DeTable, DeValue, Deserializer};

use super::engines::settle_engines;
use super::held_out;
use super::role_flags::RoleFlags;
use super::run_options::RunOptions;
use super::sandbox_flags::{AgentAndCheckSandboxHelp, SandboxFlags, check_allowances};
use super::{misspelling, package, schema, second_opinion};
use crate::agents::price_table;
use crate::cli::options::project_memory::ProjectMemory;
use crate::git::repository::Repository;
use crate::host::fs::files;
use crate::model::ids::Revision;
use crate::model::pasted_command::pasting_fault;
use crate::model::settings::Settings;

pub const FILE: &str = ".autocode/config.toml";

/// `source` is what the run is about, if not the checkout.
pub fn settings(repository: &Repository, source: Option<&Revision>, flags: RunOptions) -> Result<Settings> {
    with_agents(&repository.root, without_agents(repository, source, flags)?)
}

/// The settings that several sets of flags make, the oldest first. Each comes with the folder that its paths start from.
pub fn settings_under(repository: &Repository, layers: Vec<(RunOptions, PathBuf)>) -> Result<Settings> {
    let project = &repository.root;
    let mut file = from_file(project)?;
    let named = layers.iter().rev().find_map(|(flags, _)| flags.package.as_deref());
    let package = package::choose(repository, None, named, &mut file)?;
    let mut settings = layered(project, file, package)?;
    for (flags, folder) in layers {
        flags.apply(&mut settings, &folder)?;
    }
    check_allowances(&settings, project)?;
    with_agents(project, settings)
}

fn with_agents(project: &Path, mut settings: Settings) -> Result<Settings> {
    second_opinion::assign(&mut settings, project);
    held_out::ensure_outside(project, &settings)?;
    settle_engines(&mut settings)?;
    Ok(settings)
}

/// The same settings, with no engine chosen or looked for.
pub fn without_agents(repository: &Repository, source: Option<&Revision>, flags: RunOptions) -> Result<Settings> {
    let project = &repository.root;
    let mut file = from_file(project)?;
    let package = package::choose(repository, source, flags.package.as_deref(), &mut file)?;
    flags.apply_over(layered(project, file, package)?, project)
}

/// What the project's files say of the whole repository.
pub fn saved(project: &Path) -> Result<Settings> {
    layered(project, from_file(project)?, None)
}

pub fn from_file<T: DeserializeOwned + Default>(project: &Path) -> Result<T> {
    let path = project.join(FILE);
    read(&path).with_context(|| path.display().to_string())
}

fn layered(project: &Path, file: RunOptions, package: Option<String>) -> Result<Settings> {
    let ProjectMemory {
        test_command,
        conventions,
    } = ProjectMemory::load(project)?;
    // What was learned is the whole repository's suite.
    let test_command = if package.is_none() { test_command } else { None };
    let models = price_table::load(Some(project))?.models;
    let mut settings = Settings {
        package,
        test_command,
        conventions,
        models,
        ..Settings::default()
    };
    file.apply(&mut settings, project)
        .with_context(|| project.join(FILE).display().to_string())?;
    Ok(settings)
}

/// The file's keys that `T` has.
pub fn read<T: DeserializeOwned + Default>(path: &Path) -> Result<T> {
    match files::read_settings(path)? {
        Some(text) => parse(&text),
        None => Ok(T::default()),
    }
}

pub fn parse<T: DeserializeOwned>(text: &str) -> Result<T> {
    // A command of several lines would keep its CRs.
    let text = &text.replace("\r\n", "\n");
    let mut table = DeTable::parse(text).map_err(|error| explain(error, text))?;
    for (key, value) in table.get_mut().iter_mut() {
        admit(key.get_ref(), value)?;
    }
    T::deserialize(Deserializer::from(table.clone())).map_err(|error| explain(with_its_line(error, table), text))
}

/// Serde forgets where the keys of a flattened struct were. Reading those structs alone gives the same error, with its line.
fn with_its_line(error: toml::de::Error, table: Spanned<DeTable>) -> toml::de::Error {
    let of_a_role = RoleFlags::deserialize(Deserializer::from(table.clone())).err();
    let of_the_sandbox = SandboxFlags::<AgentAndCheckSandboxHelp>::deserialize(Deserializer::from(table.clone())).err();
    let has_a_line = error.span().is_some_and(|span| span != table.span());
    if has_a_line {
        error
    } else {
        of_a_role.or(of_the_sandbox).unwrap_or(error)
    }
}

/// Refuses what the file may not say, and makes a list of a string that stands for one.
fn admit(key: &str, value: &mut Spanned<DeValue>) -> Result<()> {
    let flag = schema::flag(key);
    let Some(about) = schema::keys().get(key) else {
        ensure!(flag.is_none(), "{key} is a flag only. Remove the key.");
        match misspelling::nearest(key, schema::keys().keys()) {
            Some(name) => bail!("unknown setting `{key}`. Did you mean `{name}`?"),
            None => bail!("unknown setting `{key:.80}`. `autocode schema` lists the settings."),
        }
    };
    let span = value.span();
    let takes_a_list = about.get("items").is_some();
    if takes_a_list && let Some(text) = value.get_ref().as_str() {
        let items = text.split(|letter| Some(letter) == flag.and_then(Arg::get_value_delimiter));
        let list = items
            .map(|item| Spanned::new(span.clone(), DeValue::String(item.to_owned().into())))
            .collect();
        *value.get_mut() = DeValue::Array(list);
    }
    let is_a_command = flag
        .and_then(Arg::get_value_names)
        .is_some_and(|names| names[0] == "CMD");
    let items = value.get_ref().as_array().into_iter().flatten().chain([&*value]);
    for text in items.filter_map(|item| item.get_ref().as_str()) {
        ensure!(
            key != "farm" || !text.contains('@'),
            "farm: agents and jobs can read this file. Put the credentials in AUTOCODE_FARM_ variables."
        );
        if is_a_command && let Some(why) = pasting_fault(text) {
            bail!("{key}: {why}.");
        }
    }
    Ok(())
}

/// Points out a no-break space or a curly quote. In the line that the parser shows, those look like what it asks for.
fn explain(mut error: toml::de::Error, text: &str) -> anyhow::Error {
    error.set_input(Some(text));
    let at = text.floor_char_boundary(error.span().map_or(0, |span| span.start));
    let line = text
        .split('\n')
        .nth(text[..at].matches('\n').count())
        .unwrap_or_default();
    if line.contains(['\u{a0}', '“', '”', '‘', '’']) {
        anyhow!("{error}That line has a no-break space or a curly quote, as pasted text may. Type it again.")
    } else {
        error.into()
    }
}
