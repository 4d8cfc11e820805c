//! The part of every policy that is about the machine: its system, its toolchains and its package caches.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::Result;
use serde::Deserialize;

use super::policy::{SandboxPathRule, SandboxPolicy, trace};
use crate::host::fs::files;
use crate::host::secrets::environment::ProcessEnvironment;
use crate::host::secrets::settings_files;
use crate::model::ids::digest;

/// A `bin` folder beside one of these is part of an installation. Go's has `pkg/tool`, which a GOPATH lacks.
const SIGNS_OF_A_PREFIX: [&str; 5] = ["lib", "libexec", "pkg/tool", "pyvenv.cfg", "conda-meta"];

const SCRIPTS: [&str; 9] = ["sh", "py", "js", "mjs", "cjs", "ts", "rb", "pl", "jar"];

/// The content of `config/sandbox.toml`.
#[derive(Deserialize)]
struct SandboxDefaults {
    readable: Vec<String>,
    empty: Vec<String>,
    settings: Vec<String>,
    caches: Vec<PackageCache>,
}

/// The folder in which a package manager keeps its downloads.
#[derive(Deserialize)]
pub struct PackageCache {
    paths: Vec<String>,
    pub manifests: Vec<String>,
    pub shared: bool,
}

impl PackageCache {
    pub fn path(&self) -> Option<PathBuf> {
        self.paths.iter().find_map(|path| expand(path).into_iter().next())
    }
}

/// The rules that every launch on this machine starts from, and the package caches that it may be given.
pub struct HostSandboxPolicy {
    pub policy: SandboxPolicy,
    pub caches: Vec<PackageCache>,
}

impl HostSandboxPolicy {
    /// `copies` is a folder for the settings files that have had secrets taken out.
    pub fn detect(copies: &Path) -> Result<HostSandboxPolicy> {
        let table: SandboxDefaults = toml::from_str(include_str!("../../../config/sandbox.toml"))?;
        let expanded = |names: &[String]| names.iter().flat_map(|name| expand(name)).collect::<Vec<_>>();
        let mut policy = SandboxPolicy::default();
        for path in expanded(&table.empty)
            .into_iter()
            .filter(|path| path.parent().is_some())
        {
            if !policy.reach(&path, |_| SandboxPathRule::Empty) {
                policy.set(path, SandboxPathRule::Empty);
            }
        }
        for path in expanded(&table.readable) {
            policy.show(&path);
        }
        for path in table
            .caches
            .iter()
            .filter(|cache| cache.shared)
            .filter_map(PackageCache::path)
        {
            policy.show(&path);
        }
        for folder in ProcessEnvironment::inherited().search_path() {
            policy.show_programs(&folder);
        }
        for path in expanded(&table.settings) {
            let copy = match without_secrets(&path, copies)? {
                SettingsFileExposure::Unreadable => continue,
                SettingsFileExposure::HasNoSecret => None,
                SettingsFileExposure::CleanCopy(copy) => Some(copy),
            };
            policy.reach(&path, |real| SandboxPathRule::Read(copy.unwrap_or(real)));
        }
        if nix::unistd::geteuid().is_root() {
            conceal_private(&mut policy, Path::new("/etc"));
        }
        Ok(HostSandboxPolicy {
            policy,
            caches: table.caches,
        })
    }
}

/// Expands `~/a`, `$NAME/a` or a plain path. A variable may hold a list, and a final `/*` stands for a folder's links.
pub(super) fn expand(name: &str) -> Vec<PathBuf> {
    if let Some(folder) = name.strip_suffix("/*") {
        return expand(folder).iter().flat_map(|folder| links_in(folder)).collect();
    }
    let (first, rest) = name.split_once('/').unwrap_or((name, ""));
    let starts: Vec<_> = match first.strip_prefix('$') {
        Some(variable) => env::var_os(variable).iter().flat_map(env::split_paths).collect(),
        None if first == "~" => env::home_dir().into_iter().collect(),
        None => vec!["/".into()],
    };
    starts
        .iter()
        .filter(|start| start.is_absolute())
        .map(|start| start.join(rest).components().collect())
        .collect()
}

fn links_in(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = files::entries(folder);
    entries
        .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink()))
        .map(|entry| entry.path())
}

/// What can be shown to a launch of a settings file.
pub enum SettingsFileExposure {
    /// There is no such text file.
    Unreadable,
    /// The file can be shown as it is.
    HasNoSecret,
    /// This copy has had the file's secrets taken out.
    CleanCopy(PathBuf),
}

/// Makes a copy of a settings file in `copies` without its secrets, if it holds any.
pub fn without_secrets(path: &Path, copies: &Path) -> Result<SettingsFileExposure> {
    let Ok(text) = fs::read_to_string(path) else {
        return Ok(SettingsFileExposure::Unreadable);
    };
    let cleaned = if path.ends_with("settings.xml") {
        settings_files::xml_without_secrets(&text)
    } else {
        settings_files::lines_without_secrets(&text)
    };
    if cleaned == text {
        return Ok(SettingsFileExposure::HasNoSecret);
    }
    let copy = copies.join(digest(&cleaned, 16));
    files::make_folder(copies)?;
    files::replace(&copy, cleaned)?;
    Ok(SettingsFileExposure::CleanCopy(copy))
}

/// Hides what not every user may read below `folder`. Root owns it, and needs no capability to read what it owns.
fn conceal_private(policy: &mut SandboxPolicy, folder: &Path) {
    for entry in files::entries(folder) {
        let Ok(kind) = entry.file_type() else { continue };
        if kind.is_symlink() {
            continue;
        }
        let Ok(metadata) = entry.metadata() else { continue };
        let is_private = metadata.mode() & 0o004 == 0;
        if metadata.is_dir() && is_private {
            policy.set(entry.path(), SandboxPathRule::Concealed);
        } else if metadata.is_dir() {
            conceal_private(policy, &entry.path());
        } else if is_private && metadata.len() > 0 {
            policy.set(entry.path(), SandboxPathRule::Secret);
        }
    }
}

/// The programs and scripts that a person's own command names by their whole paths, and plainly means to run.
pub fn files_named_in(command: &str) -> impl Iterator<Item = PathBuf> + use<> {
    let words = shlex::split(command).unwrap_or_default().into_iter().map(PathBuf::from);
    let is_script = |path: &Path| {
        path.extension()
            .is_some_and(|ending| SCRIPTS.iter().any(|known| ending == *known))
    };
    let is_program = move |path: &PathBuf| {
        path.metadata()
            .is_ok_and(|found| found.is_file() && (found.mode() & 0o111 != 0 || is_script(path)))
    };
    words.filter(|path| path.is_absolute()).filter(is_program)
}

impl SandboxPolicy {
    /// Makes a toolchain readable, unless that would show a whole home or temporary folder with it.
    pub fn show(&mut self, path: &Path) {
        if !is_too_wide(path) {
            self.reach(path, SandboxPathRule::Read);
        }
    }

    /// Makes a program work: shows each file that its links lead through, with the installation that it is part of.
    pub fn show_program(&mut self, program: &Path) {
        let Some((links, real)) = trace(program) else { return };
        if self.is_shown_in_place(&real) && links.iter().all(|(link, _)| self.is_shown_in_place(link)) {
            return;
        }
        self.show(program);
        for step in links.iter().map(|(link, _)| link).chain([&real]) {
            let packages = step
                .ancestors()
                .filter(|folder| folder.ends_with("node_modules"))
                .last();
            if let Some(installation) = packages.or_else(|| prefix_of(step.parent()?)) {
                self.show_installation(installation);
            }
        }
    }

    fn show_programs(&mut self, folder: &Path) {
        // The system's links stay in the system, and there are thousands of them.
        let is_the_systems = folder
            .canonicalize()
            .is_ok_and(|real| real == Path::new("/usr/bin") || real == Path::new("/usr/sbin"));
        self.show(folder);
        if let Some(prefix) = prefix_of(folder) {
            self.show_installation(prefix);
        }
        if !is_the_systems && folder.is_absolute() {
            for link in links_in(folder) {
                self.show_program(&link);
            }
        }
    }

    /// A virtualenv is of no use without the Python that it was made from.
    fn show_installation(&mut self, prefix: &Path) {
        let is_new = !self.is_shown_in_place(prefix);
        self.show(prefix);
        if is_new && !is_too_wide(prefix) && prefix.join("pyvenv.cfg").exists() {
            self.show_program(&prefix.join("bin/python"));
        }
    }

    /// Whether a rule already makes `path` readable at its own path.
    fn is_shown_in_place(&self, path: &Path) -> bool {
        matches!(self.at(path), Some((above, SandboxPathRule::Read(source))) if above == source)
    }
}

/// The installation that a folder of programs is part of, if it is part of one.
fn prefix_of(folder: &Path) -> Option<&Path> {
    if !["bin", "sbin", "condabin"].iter().any(|name| folder.ends_with(name)) {
        return None;
    }
    let prefix = folder.parent()?;
    // A repository with a `bin` and a `lib` is someone's other work.
    let is_installation = SIGNS_OF_A_PREFIX.iter().any(|sign| prefix.join(sign).exists());
    (is_installation && !prefix.join(".git").exists() && !prefix.ends_with(".local")).then_some(prefix)
}

/// Whether showing `path` would show a whole home or temporary folder with it.
fn is_too_wide(path: &Path) -> bool {
    let Ok(real) = path.canonicalize() else { return true };
    let private = [env::home_dir(), Some(env::temp_dir()), Some("/tmp".into())]
        .into_iter()
        .flatten();
    private
        .filter_map(|folder| folder.canonicalize().ok())
        .any(|folder| folder.starts_with(&real))
}
