//! Finds out whether the Python tests of a copy would import other code than the copy's.

use std::fs;
use std::path::Path;

use anyhow::Result;

use super::suite;
use crate::checks::CheckRunner;
use crate::git::dependencies::Dependencies;
use crate::git::tree::Tree;
use crate::host::process::cancel::CancelToken;
use crate::host::sandbox::policy::PathRule;
use crate::model::fault::Fault;
use crate::model::scope::{overlap, upwards};

const IMPORT_PROBE: &str = include_str!("../../config/probes/imports_from.py");

/// Would the copy's Python tests import other code than the copy's?
pub fn foreign_import(
    check_runner: &CheckRunner,
    tree: &Tree,
    dependencies: &Dependencies,
    logs: &str,
    cancel_token: &CancelToken,
) -> Result<Option<Fault>, Fault> {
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
    Ok(copy.map(Fault::installed_copy).or(link.map(Fault::foreign_import)))
}
