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
use crate::model::scope::{split, upwards};

const PYTHON_PROBE: &str = include_str!("../../../../config/probes/has_packages.py");

/// What has to be done about an install.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub enum InstallNeed {
    Nothing,
    /// This machine may have the packages outside the checkout. The command finds out.
    Probe(String),
    Install,
}

/// Takes the folder of a manifest and the name of a package, and gives the version that is found from there.
type InstalledVersion<'a> = dyn Fn(&str, &str) -> Option<String> + 'a;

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
        match ecosystem.reader {
            ManifestReader::Node if self.has_a_sign() || self.finds_every_package() => {
                self.need_beside(&|dir, name| self.node_version(dir, name))
            }
            ManifestReader::Python if let Some(environment) = self.python_environment() => {
                let versions = python_versions(&environment);
                self.need_beside(&|_, name| versions.get(name).cloned())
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

    /// What is needed where the checkout has installed something.
    fn need_beside(&self, version_of: &InstalledVersion) -> InstallNeed {
        let mut requirements = self.install.wants.requirements.iter();
        if requirements.all(|requirement| self.is_settled(requirement) || self.is_served(requirement, version_of)) {
            InstallNeed::Nothing
        } else {
            InstallNeed::Install
        }
    }

    /// For a requirement that is not settled. The checkout may have been installed before the change or after it, so
    /// each side has to show that it has its own. Otherwise an upgrade that breaks a test would break it on both.
    fn is_served(&self, requirement: &Requirement, version_of: &InstalledVersion) -> bool {
        let is_known = [self.trusted, self.checkout]
            .iter()
            .any(|installs| self.is_in(installs, |other| other == requirement));
        match requirement {
            Requirement::Package { dir, name, spec } => {
                version_of(dir, name).is_some_and(|version| names_the_version(spec, &version))
            }
            Requirement::Text { path, .. } if self.install.manager.locks.iter().any(|lock| lock == split(path).1) => {
                is_known && self.has_installed_its_new_packages(version_of)
            }
            Requirement::Text { .. } => is_known,
        }
    }

    /// Whether the checkout asks for packages that the trusted revision does not, and has them. Then its package
    /// manager has run since the lock file changed.
    fn has_installed_its_new_packages(&self, version_of: &InstalledVersion) -> bool {
        let Some(of_checkout) = self.install.counterpart_in(self.checkout) else {
            return false;
        };
        let packages = of_checkout.wants.requirements.iter().filter(|own| own.name().is_some());
        let new: Vec<_> = packages.filter(|own| !self.is_settled(own)).collect();
        !new.is_empty() && new.iter().all(|own| self.is_served(own, version_of))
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

/// Whether `spec` takes any version, or starts from this very one, as a package manager writes it after adding or
/// upgrading a package. What any other range allows is left to the package manager.
fn names_the_version(spec: &str, version: &str) -> bool {
    let spec: String = spec.split_whitespace().collect();
    let is_a_name = |text: &str| text.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c));
    let is_a_bare_name = spec.starts_with(char::is_alphabetic) && is_a_name(&spec);
    let Some(start) = spec.strip_suffix(version).filter(|_| !version.is_empty()) else {
        return is_a_bare_name || ["*", "workspace:*", "workspace:^"].contains(&spec.as_str());
    };
    let name = ["==", ">=", "~=", "^", "~"]
        .iter()
        .find_map(|sign| start.strip_suffix(sign));
    start.is_empty() || name.is_some_and(is_a_name)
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_requirement_is_met_only_by_the_version_that_it_starts_from() {
        for spec in ["1.0.0", "^1.0.0", "~1.0.0", "*", "two", "two==1.0.0", "py2 >= 1.0.0"] {
            assert!(names_the_version(spec, "1.0.0"), "{spec}");
        }
        for spec in [
            "^11.0.0",
            "11.0.0",
            ">1.0.0",
            "<1.0.0",
            "two!=1.0.0",
            "two[a]==1.0.0",
            "^0.9.0",
            "npm:a@^1.0.0",
        ] {
            assert!(!names_the_version(spec, "1.0.0"), "{spec}");
        }
    }
}
