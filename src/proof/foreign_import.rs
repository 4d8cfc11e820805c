//! Finds out whether the Python tests of a copy would import other code than the copy's.

use std::fs;
use std::path::Path;

use anyhow::Result;

use super::suite_detection;
use crate::checks::CheckRunner;
use crate::git::dependencies::DependencyPaths;
use crate::git::tree::Tree;
use crate::host::process::cancel::CancelToken;
use crate::host::sandbox::policy::SandboxPathRule;
use crate::model::fault::Fault;
use crate::model::scope::{overlap, upwards};

const IMPORT_PROBE: &str = include_str!("../../config/probes/imports_from.py");

/// Returns the fault, if the copy's Python tests would import other code than the copy's.
pub fn foreign_import(
    check_runner: &CheckRunner,
    tree: &Tree,
    dependencies: &DependencyPaths,
    logs: &str,
    cancel_token: &CancelToken,
) -> Result<Option<Fault>, Fault> {
    let package = &check_runner.repository.package;
    let roots = [&check_runner.repository.root, &dependencies.root];
    let is_a_project = |dir| {
        ["pyproject.toml", "setup.py", "setup.cfg"]
            .iter()
            .any(|name| tree.dir.join(dir).join(name).exists())
    };
    if !upwards(package).any(is_a_project) {
        return Ok(None);
    }
    let files = tree.fresh_files()?;
    let probe = files.join("probe.py");
    let origins = files.join("origins");
    fs::write(&probe, IMPORT_PROBE)?;
    // The roots go in a file, since a command that names the checkout has that name replaced with the copy's.
    fs::write(&origins, roots.map(|root| root.as_os_str().as_encoded_bytes()).join(&0))?;
    let mut launch_env = check_runner.launch_env(tree, dependencies)?;
    if let Some(policy) = &mut launch_env.sandbox {
        policy.set(&files, SandboxPathRule::Read(files.clone()));
    }
    let arguments = shlex::try_join([&probe, &origins].iter().filter_map(|path| path.to_str()))?;
    let command = format!(
        "{} {arguments}",
        suite_detection::python::program(dependencies.virtualenv.as_deref())
    );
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
        let mut inside = roots
            .iter()
            .filter_map(|root| Path::new(path).strip_prefix(root).ok()?.to_str());
        inside.any(|path| !overlap(path, package))
    };
    let imported_as = |prefix| {
        let mut paths = receipt.tail.lines().filter_map(|line| line.strip_prefix(prefix));
        paths.find(|path| !is_a_sibling(path)).map(str::to_owned)
    };
    // A set-up installs its copy again for each candidate.
    if check_runner.settings.setup_command.is_none()
        && !check_runner.builds_each_revision(dependencies)
        && let Some(path) = imported_as("copy ")
    {
        return Ok(Some(Fault::installed_copy(path)));
    }
    // A mount leads an editable install to the candidate.
    let checkout = &check_runner.repository.root;
    if launch_env.dir != *checkout
        && check_runner.workspace.tree.dir != *checkout
        && let Some(path) = imported_as("link ")
    {
        return Ok(Some(Fault::foreign_import(path)));
    }
    Ok(None)
}
