//! Before the first paid call: can the project be set up, and can its suite run at all?

use std::fs;
use std::path::Path;

use anyhow::Result;

use super::output;
use super::runners::junit;
use super::suite::{self, Project};
use crate::farm::Farm;
use crate::host::boundary::policy::Rule;
use crate::host::leash::Leash;
use crate::host::tool::Tool;
use crate::run::input::Input;
use crate::run::package;
use crate::run::pause::Pause;
use crate::run::scope::{overlap, upwards};
use crate::run::state::State;
use crate::source::dependencies::Dependencies;
use crate::source::tree::Tree;

const IMPORT_PROBE: &str = include_str!("../../config/probes/imports_from.py");

pub fn run(farm: &Farm, state: &State, leash: &Leash) -> Result<Input> {
    farm.forget_provisions()?;
    let dependencies = match farm.provide(&state.source, leash)? {
        Ok(dependencies) => dependencies,
        Err(receipt) => return Ok(Input::Halted(Pause::of_setup(receipt))),
    };
    let slot = farm.slot(&state.source, &dependencies, leash)?;
    if let Some(pause) = foreign_import(farm, &slot.tree, &dependencies, "preflight", leash)? {
        return Ok(Input::Halted(pause));
    }
    let entries = farm.repository.entries(&state.source.tree)?;
    let command = package::test_command(&state.settings)
        .or_else(|| Project::in_copy(&slot.tree, entries.keys(), &dependencies).command());
    drop(slot);
    let Some(command) = command.filter(|command| !command.trim().is_empty()) else {
        return Ok(Input::Preflighted(None));
    };
    let log = farm.fresh_log("preflight")?;
    let job = farm.job(&state.source, &junit::without_report(command.trim()));
    let receipt = farm.run(&job, &log, leash)?.map_err(Pause::of_setup)?;
    let output = fs::read(farm.run_dir.join(&log))?;
    Ok(match output::obstacle(&receipt, &String::from_utf8_lossy(&output), &state.start.request) {
        Some(why) if receipt.denials.is_empty() => {
            Input::Halted(Pause::SuiteCannotRun { receipt: receipt.into(), why })
        }
        _ => Input::Preflighted(Some(receipt)),
    })
}

/// Would the copy's Python tests import other code than the copy's?
pub fn foreign_import(
    farm: &Farm,
    tree: &Tree,
    dependencies: &Dependencies,
    logs: &str,
    leash: &Leash,
) -> Result<Option<Pause>> {
    let (package, roots) = (&farm.repository.package, [&farm.repository.root, &dependencies.root]);
    let is_a_project =
        |dir| ["pyproject.toml", "setup.py", "setup.cfg"].iter().any(|name| tree.dir.join(dir).join(name).exists());
    if !upwards(package).any(is_a_project) {
        return Ok(None);
    }
    let files = tree.fresh_files()?;
    let (probe, origins) = (files.join("probe.py"), files.join("origins"));
    fs::write(&probe, IMPORT_PROBE)?;
    // In a file, since a command that names the checkout has that name replaced with the copy's.
    fs::write(&origins, roots.map(|root| root.as_os_str().as_encoded_bytes()).join(&0))?;
    let mut site = farm.site(tree, dependencies)?;
    site.boundary.iter_mut().for_each(|policy| policy.set(&files, Rule::Read(files.clone())));
    let arguments = shlex::try_join([&probe, &origins].iter().filter_map(|path| path.to_str()))?;
    let command = format!("{} {arguments}", suite::python(dependencies.virtualenv.as_deref()));
    let receipt = farm.execute(&site, dependencies, &command, &farm.fresh_log(logs)?, farm.limits(), leash)?;
    // The change may not touch a sibling package, so any copy of one is as good as another.
    let is_a_sibling = |path: &str| {
        let mut inside = roots.iter().filter_map(|root| Path::new(path).strip_prefix(root).ok()?.to_str());
        inside.any(|path| !overlap(path, package))
    };
    let found = |how| {
        let mut paths = receipt.tail.lines().filter_map(|line| line.strip_prefix(how));
        paths.find(|path| !is_a_sibling(path)).map(str::to_owned)
    };
    // A set-up installs its copy again for each candidate, and a mount leads an editable install to the candidate.
    let copy = found("copy ").filter(|_| farm.settings.setup_command.is_none());
    let link =
        found("link ").filter(|_| site.dir != farm.repository.root && farm.workspace.tree.dir != farm.repository.root);
    Ok(copy.map(Pause::InstalledCopy).or(link.map(Pause::ForeignImport)))
}

/// What the shell has against a command, which it reads and does not run.
pub fn syntax_error(command: &str) -> Result<Option<String>> {
    let output = Tool::new("/bin/sh").args(["-n"]).input(command.into()).output()?;
    let said = String::from_utf8_lossy(&output.stderr);
    Ok((!output.status.success()).then(|| format!("sh -n rejects `{command}`: {}", said.trim())))
}
