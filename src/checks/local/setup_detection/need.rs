//! Tells whether an install has to be made, or the user's checkout already has what it would give.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde_json::{Value, json};

use super::install::{Install, NEW_VIRTUALENV, Requirement};
use super::package_managers::ManifestReader;
use super::python_requirements::package_name;
use crate::host::fs::files;
use crate::model::flag::quoted;
use crate::model::package::in_folder;
use crate::model::scope::upwards;

const PYTHON_PROBE: &str = include_str!("../../../../config/probes/has_packages.py");

/// What has to be done about an install.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub enum InstallNeed {
    Nothing,
    /// This machine may have the packages outside the checkout. The command finds out.
    Probe(String),
    Install,
}

/// An install of some revision, beside what is known of the same project elsewhere.
pub struct InstallComparison<'a> {
    pub install: &'a Install,
    /// The installs of the revision that the change is made to.
    pub trusted: &'a [Install],
    /// The installs that the manifests in the user's checkout ask for.
    pub checkout: &'a [Install],
    /// The folder that has the checkout's ignored files.
    pub root: &'a Path,
}

impl InstallComparison<'_> {
    pub fn need(&self) -> InstallNeed {
        let Install { ecosystem, wants, .. } = self.install;
        let all_are_served = |version_of: &dyn Fn(&str, &str) -> Option<String>| {
            let mut requirements = wants.requirements.iter();
            if requirements.all(|requirement| self.is_served(requirement, version_of)) {
                InstallNeed::Nothing
            } else {
                InstallNeed::Install
            }
        };
        match ecosystem.reader {
            ManifestReader::Node if self.has_a_sign() || self.finds_every_package() => {
                all_are_served(&|dir, name| self.node_version(dir, name))
            }
            ManifestReader::Python if let Some(environment) = self.python_environment() => {
                let versions = python_versions(&environment);
                all_are_served(&|_, name| versions.get(name).cloned())
            }
            ManifestReader::Files if self.has_a_sign() && wants.requirements.iter().all(|own| self.is_settled(own)) => {
                InstallNeed::Nothing
            }
            _ => self.probe().map_or(InstallNeed::Install, InstallNeed::Probe),
        }
    }

    /// The name of the virtualenv in the project's folder, which the install adds to or makes.
    pub fn virtualenv(&self) -> String {
        let folder = self.root.join(&self.install.dir);
        let own = self
            .python_environment()
            .filter(|found| found.parent() == Some(&folder));
        let name = own.as_deref().and_then(Path::file_name).and_then(|name| name.to_str());
        name.unwrap_or(NEW_VIRTUALENV).to_owned()
    }

    fn is_in(&self, installs: &[Install], wanted: impl Fn(&Requirement) -> bool) -> bool {
        let counterpart = self.install.counterpart_in(installs);
        counterpart.is_some_and(|other| other.wants.requirements.iter().any(wanted))
    }

    /// Whether no change is made to it. What a person has installed for such a requirement is their own choice.
    fn is_settled(&self, requirement: &Requirement) -> bool {
        [self.trusted, self.checkout]
            .iter()
            .all(|installs| self.is_in(installs, |other| other == requirement))
    }

    fn is_served(&self, requirement: &Requirement, version_of: &dyn Fn(&str, &str) -> Option<String>) -> bool {
        let is_trusted = self.is_in(self.trusted, |other| other == requirement);
        let is_the_checkouts = self.is_in(self.checkout, |other| other == requirement);
        let Requirement::Package { dir, name, spec } = requirement else {
            return is_trusted || is_the_checkouts;
        };
        if is_trusted && is_the_checkouts {
            return true;
        }
        let Some(version) = version_of(dir, name) else {
            return false;
        };
        // A package manager that adds or upgrades a package writes the version that it has installed.
        let names_the_version = !version.is_empty() && spec.ends_with(&version);
        let was_added = is_the_checkouts && !self.is_in(self.trusted, |other| other.name() == Some(name));
        is_trusted || was_added || names_the_version
    }

    /// Whether the project's folder has what an install leaves. A tool's cache in `node_modules` does not count.
    fn has_a_sign(&self) -> bool {
        let is_filled = |path: PathBuf| {
            path.is_file() || files::entries(&path).any(|entry| !entry.file_name().to_string_lossy().starts_with('.'))
        };
        let mut signs = self.install.ecosystem.installed.iter();
        signs.any(|sign| is_filled(self.root.join(&self.install.dir).join(sign)))
    }

    /// Whether each package is found from the manifest that declares it, as in a folder above the project.
    fn finds_every_package(&self) -> bool {
        self.install
            .wants
            .requirements
            .iter()
            .all(|requirement| match requirement {
                Requirement::Package { dir, name, .. } => self.node_version(dir, name).is_some(),
                Requirement::Text { .. } => true,
            })
    }

    fn node_version(&self, dir: &str, name: &str) -> Option<String> {
        let mut places = upwards(dir).map(|dir| self.root.join(dir).join("node_modules").join(name));
        let package = places.find(|place| place.exists())?;
        let manifest: Value =
            serde_json::from_str(&files::text_or_empty(&package.join("package.json"))).unwrap_or_default();
        Some(manifest["version"].as_str().unwrap_or_default().to_owned())
    }

    /// The checkout's virtualenv or conda environment that is nearest above the project.
    fn python_environment(&self) -> Option<PathBuf> {
        let is_one = |path: &PathBuf| ["pyvenv.cfg", "conda-meta"].iter().any(|mark| path.join(mark).exists());
        upwards(&self.install.dir).find_map(|dir| files::paths_in(&self.root.join(dir)).filter(is_one).min())
    }

    fn probe(&self) -> Option<String> {
        let Install {
            ecosystem, wants, dir, ..
        } = self.install;
        let mut old = Vec::new();
        let mut new = Vec::new();
        for requirement in &wants.requirements {
            if let Requirement::Package { spec, .. } = requirement {
                let is_old = self.is_in(self.trusted, |other| other == requirement);
                if is_old { old.push(spec) } else { new.push(spec) }
            }
        }
        let wanted = json!({"project": wants.project, "importable": !wants.needs_installing, "old": old, "new": new});
        let line = self.install.manager.launching(ecosystem.probe.as_ref()?);
        let line = line.replace("{python}", &quoted(&wants.python));
        let line = line.replace("{script}", &quoted(PYTHON_PROBE));
        Some(in_folder(
            dir,
            &line.replace("{requirements}", &quoted(&wanted.to_string())),
        ))
    }
}

/// The version of each package in an environment, by its name.
fn python_versions(environment: &Path) -> BTreeMap<String, String> {
    let pythons = files::paths_in(&environment.join("lib"));
    let entries = pythons.flat_map(|python| files::entries(&python.join("site-packages")));
    let read = |entry: std::fs::DirEntry| {
        let file_name = entry.file_name().into_string().ok()?;
        let (name, version) = file_name.strip_suffix(".dist-info")?.split_once('-')?;
        Some((package_name(name)?, version.to_owned()))
    };
    entries.filter_map(read).collect()
}
