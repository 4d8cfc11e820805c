//! A digest of all that a check's result rests on besides its source: settings, variables, dependencies and toolchains.
//!
//! Files are told apart by their status-change time, which no program can set back.

use std::collections::BTreeMap;
use std::env;
use std::path::{Path, PathBuf};

use crate::checks::runner::CheckRunner;
use crate::host::fs::files;
use crate::host::process::LaunchEnv;
use crate::host::sandbox::policy::SandboxPathRule;
use crate::host::secrets::environment::ProcessEnvironment;
use crate::model::fault::Fault;
use crate::model::ids::digest;
use crate::model::limits::LimitKind;

/// An install or an upgrade changes something within this many levels of the top of a toolchain.
const TOOLCHAIN_DEPTH: usize = 2;
/// The system has too many files for that. Its package manager changes these, which are looked into to these depths.
const SYSTEM: [(&str, usize); 11] = [
    ("/usr", 1),
    ("/usr/bin", 0),
    ("/usr/sbin", 0),
    ("/usr/lib", 1),
    ("/usr/local", 2),
    ("/etc", 0),
    ("/etc/alternatives", 0),
    ("/etc/ld.so.cache", 0),
    ("/var/lib/dpkg/status", 0),
    ("/var/lib/rpm", 1),
    ("/var/lib/pacman/local", 0),
];
/// These hold no toolchain, or too many to look into. A change of toolchain in Nix is a change of `PATH`.
const NOT_LOOKED_INTO: [&str; 5] = ["/sys", "/run", "/etc/resolv.conf", "/nix/store", "/System"];
/// The variables that name folders of code, in which a person may edit any file.
const CODE_PATHS: [&str; 2] = ["PYTHONPATH", "NODE_PATH"];

impl CheckRunner {
    /// A set-up makes its dependencies from the source and from the checkout's, so only the checkout's are looked at.
    pub(in crate::checks) fn surroundings(&self) -> Result<String, Fault> {
        let settings = &self.settings;
        let dependencies = self.dependencies_of_the_checkout()?;
        let launch_env = LaunchEnv::uncontained(self.repository.root.clone());
        let variables = self.check_environment(&launch_env, &dependencies).digest();

        let own = dependencies.entries.iter().map(|entry| dependencies.root.join(entry));
        let named = CODE_PATHS
            .iter()
            .flat_map(env::var_os)
            .flat_map(|list| Vec::from_iter(env::split_paths(&list)));
        // A launch finds its own copy at the project's path.
        let outside = named.filter(|path| path.is_absolute() && !path.starts_with(&self.repository.root));
        let allowed = settings.allow_read.iter().map(PathBuf::from);
        let installed = digest_of_changes(own.chain(outside).chain(allowed).map(|path| (path, usize::MAX)));
        // Copies that were made before a change may still be in use.
        let first_installed = self
            .setup_cache()
            .first_installed
            .get_or_insert(installed.clone())
            .clone();
        let files = (installed, first_installed, self.digest_of_toolchains()?);

        let commands = (
            &settings.package,
            &settings.setup_command,
            &settings.services,
            &settings.held_out,
        );
        let limits = (
            settings.limit(LimitKind::CheckSeconds),
            settings.max_check_processes,
            settings.max_memory_mib,
            settings.max_disk_mib,
        );
        let containment = (settings.allowances(), self.backend());
        Ok(digest(&(variables, files, commands, limits, containment), 32))
    }

    /// A digest of the programs and libraries that a check can see on this machine.
    pub(super) fn digest_of_toolchains(&self) -> Result<String, Fault> {
        let programs = ProcessEnvironment::inherited()
            .search_path()
            .into_iter()
            .flat_map(|folder| folder.canonicalize());
        let mut depths = BTreeMap::from_iter(programs.map(|folder| (folder, 1)));
        let dependencies = self.dependencies_of_the_checkout()?;
        let interpreter = dependencies.interpreter.iter().flat_map(|python| python.canonicalize());
        let mut toolchains: Vec<_> = interpreter
            .filter_map(|python| Some(python.parent()?.parent()?.to_owned()))
            .collect();
        for (path, rule) in self.base_policy()?.iter().flat_map(|base| base.machine.policy.rules()) {
            if matches!(rule, SandboxPathRule::Read(_)) && !NOT_LOOKED_INTO.iter().any(|other| path.starts_with(other))
            {
                toolchains.push(path.clone());
            }
        }
        for toolchain in toolchains {
            depths.extend(package_folders(&toolchain).map(|folder| (folder, 1)));
            depths.insert(toolchain, TOOLCHAIN_DEPTH);
        }
        depths.extend(SYSTEM.map(|(path, depth)| (path.into(), depth)));
        Ok(digest_of_changes(depths))
    }
}

/// A digest of when anything last changed at each path, or within its number of levels below it.
fn digest_of_changes(paths: impl IntoIterator<Item = (PathBuf, usize)>) -> String {
    let changes = paths
        .into_iter()
        .map(|(path, depth)| (files::last_change(&path, depth), path.into_os_string()));
    digest(&Vec::from_iter(changes), 32)
}

/// The folders, deep within a toolchain or within each version of one, that packages are installed into.
fn package_folders(toolchain: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let versions = files::paths_in(&toolchain.join("versions"));
    let prefixes = [toolchain.to_owned(), toolchain.join("local")]
        .into_iter()
        .chain(versions);
    let is_a_language = |folder: &PathBuf| {
        folder
            .file_name()
            .is_some_and(|name| name.as_encoded_bytes().starts_with(b"py"))
    };
    prefixes.flat_map(move |prefix| {
        let pythons = files::paths_in(&prefix.join("lib")).filter(is_a_language);
        let of_python = pythons.flat_map(|python| ["site-packages", "dist-packages"].map(|name| python.join(name)));
        of_python
            .chain([prefix.join("lib/node_modules")])
            .filter(|folder| folder.is_dir())
    })
}
