//! Before the first paid call: can the project be set up, and can its suite run at all?

use std::fs;
use std::path::Path;

use anyhow::Result;

use super::output;
use super::runners::junit;
use super::suite::{self, ProjectFiles};
use crate::checks::CheckRunner;
use crate::git::dependencies::Dependencies;
use crate::git::tree::Tree;
use crate::host::process::cancel::CancelToken;
use crate::host::process::trusted_tool::TrustedTool;
use crate::host::sandbox::policy::PathRule;
use crate::jobs::run::rules::input::Input;
use crate::jobs::run::rules::package;
use crate::jobs::run::rules::pause::Pause;
use crate::jobs::run::rules::state::RunState;
use crate::model::scope::{overlap, upwards};

const IMPORT_PROBE: &str = include_str!("../../config/probes/imports_from.py");

pub fn run(check_runner: &CheckRunner, state: &RunState, cancel_token: &CancelToken) -> Result<Input> {
    check_runner.forget_provisions()?;
    let dependencies = match check_runner.provide(&state.source, cancel_token)? {
        Ok(dependencies) => dependencies,
        Err(receipt) => return Ok(Input::Halted(Pause::of_setup(receipt))),
    };
    let slot = check_runner.slot(&state.source, &dependencies, cancel_token)?;
    if let Some(pause) = foreign_import(check_runner, &slot.tree, &dependencies, "preflight", cancel_token)? {
        return Ok(Input::Halted(pause));
    }
    let entries = check_runner.repository.entries(&state.source.tree)?;
    let command = package::test_command(&state.settings)
        .or_else(|| ProjectFiles::in_copy(&slot.tree, entries.keys(), &dependencies).command());
    drop(slot);
    let Some(command) = command.filter(|command| !command.trim().is_empty()) else {
        return Ok(Input::Preflighted(None));
    };
    let log = check_runner.fresh_log("preflight")?;
    let job = check_runner.job(&state.source, &junit::without_report(command.trim()));
    let receipt = check_runner.run(&job, &log, cancel_token)?.map_err(Pause::of_setup)?;
    let output = fs::read(check_runner.run_dir.join(&log))?;
    Ok(match output::obstacle(&receipt, &String::from_utf8_lossy(&output), &state.start.request) {
        Some(why) if receipt.denials.is_empty() => {
            Input::Halted(Pause::SuiteCannotRun { receipt: receipt.into(), why })
        }
        _ => Input::Preflighted(Some(receipt)),
    })
}

/// Would the copy's Python tests import other code than the copy's?
pub fn foreign_import(
    check_runner: &CheckRunner,
    tree: &Tree,
    dependencies: &Dependencies,
    logs: &str,
    cancel_token: &CancelToken,
) -> Result<Option<Pause>> {
    let (package, roots) = (&check_runner.repository.package, [&check_runner.repository.root, &dependencies.root]);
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
    let mut launch_env = check_runner.launch_env(tree, dependencies)?;
    launch_env.sandbox.iter_mut().for_each(|policy| policy.set(&files, PathRule::Read(files.clone())));
    let arguments = shlex::try_join([&probe, &origins].iter().filter_map(|path| path.to_str()))?;
    let command = format!("{} {arguments}", suite::python(dependencies.virtualenv.as_deref()));
    let receipt = check_runner.execute(
        &launch_env,
        dependencies,
        &command,
        &check_runner.fresh_log(logs)?,
        check_runner.limits(),
        cancel_token,
    )?;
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
    let copy = found("copy ").filter(|_| check_runner.settings.setup_command.is_none());
    let link = found("link ").filter(|_| {
        launch_env.dir != check_runner.repository.root
            && check_runner.workspace.tree.dir != check_runner.repository.root
    });
    Ok(copy.map(Pause::InstalledCopy).or(link.map(Pause::ForeignImport)))
}

/// What the shell has against a command, which it reads and does not run.
pub fn syntax_error(command: &str) -> Result<Option<String>> {
    let output = TrustedTool::new("/bin/sh").args(["-n"]).input(command.into()).output()?;
    let said = String::from_utf8_lossy(&output.stderr);
    Ok((!output.status.success()).then(|| format!("sh -n rejects `{command}`: {}", said.trim())))
}
