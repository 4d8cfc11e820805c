//! Reads what a JavaScript project or workspace installs from its `package.json` files.

use serde_json::Value;

use super::install::{Requirement, WantedPackages};
use super::manifests::ProjectManifests;
use super::package_managers::{Ecosystem, is_named};
use crate::model::scope::{below, split};

const DEPENDENCIES: [&str; 4] = [
    "dependencies",
    "devDependencies",
    "optionalDependencies",
    "peerDependencies",
];
/// The other parts of a manifest that change what an install makes.
const FIELDS: [&str; 7] = [
    "/name",
    "/bin",
    "/workspaces",
    "/overrides",
    "/resolutions",
    "/pnpm",
    "/packageManager",
];
const INSTALL_SCRIPTS: [&str; 3] = ["preinstall", "install", "postinstall"];

fn manifest(files: &ProjectManifests, dir: &str) -> Value {
    serde_json::from_str(files.text(dir, "package.json")).unwrap_or_default()
}

pub fn is_a_workspace(files: &ProjectManifests, dir: &str) -> bool {
    files.get(dir, "pnpm-workspace.yaml").is_some() || !manifest(files, dir)["workspaces"].is_null()
}

/// The folders of the packages that an install in `dir` may take in.
fn members<'a>(files: &'a ProjectManifests, dir: &'a str) -> Vec<&'a str> {
    if !is_a_workspace(files, dir) {
        return vec![dir];
    }
    let paths = files.texts_within(dir).map(|(path, _)| split(path));
    let manifests = paths.filter(|(_, name)| *name == "package.json");
    manifests.map(|(folder, _)| folder).collect()
}

fn has_a_test_script(manifest: &Value) -> bool {
    let mut scripts = manifest["scripts"].as_object().into_iter().flatten();
    scripts.any(|(name, script)| name.starts_with("test") && !script.to_string().contains("no test specified"))
}

/// Whether the project in `dir` has a script for tests, or tests for Bun, which needs none.
pub fn has_tests(files: &ProjectManifests, dir: &str) -> bool {
    let has_tests_for_bun = ["bun.lock", "bun.lockb"]
        .iter()
        .any(|lock| files.get(dir, lock).is_some())
        && files
            .within(dir)
            .any(|path| path.contains(".test.") || path.contains(".spec."));
    let mut members = members(files, dir).into_iter();
    has_tests_for_bun || members.any(|member| has_a_test_script(&manifest(files, member)))
}

/// Whether `outer` has a test script, and none of its scripts goes into `inner`.
pub fn tests_without(files: &ProjectManifests, outer: &str, inner: &str) -> bool {
    let manifest = manifest(files, outer);
    let scripts = manifest["scripts"].as_object().into_iter().flatten();
    let mut of_tests = scripts.filter(|(name, _)| name.contains("test"));
    let folder = below(outer, inner).unwrap_or(inner);
    has_a_test_script(&manifest) && !of_tests.any(|(_, script)| script.to_string().contains(folder))
}

/// `None` if no manifest has a dependency.
pub fn wanted(files: &ProjectManifests, ecosystem: &Ecosystem, dir: &str) -> Option<WantedPackages> {
    let mut wants = WantedPackages::default();
    for member in members(files, dir) {
        let manifest = manifest(files, member);
        let declared = DEPENDENCIES
            .iter()
            .filter_map(|key| manifest[key].as_object())
            .flatten();
        wants
            .requirements
            .extend(declared.map(|(name, spec)| Requirement::Package {
                dir: member.to_owned(),
                name: name.clone(),
                spec: spec.as_str().unwrap_or_default().to_owned(),
            }));
        let fields = FIELDS.map(|pointer| manifest.pointer(pointer));
        let scripts = INSTALL_SCRIPTS.map(|name| manifest["scripts"][name].as_str());
        wants.requirements.insert(Requirement::text(member, &(fields, scripts)));
        wants.scripts.extend(scripts.into_iter().flatten().map(str::to_owned));
    }
    let has_packages = wants
        .requirements
        .iter()
        .any(|requirement| requirement.name().is_some());
    for (path, text) in files.texts_within(dir) {
        let inside = below(dir, path).unwrap_or(path);
        let is_its_own = !inside.contains('/') || split(inside).0.ends_with("patches");
        if is_its_own && is_named(&ecosystem.inputs, path) {
            wants.requirements.insert(Requirement::text(path, &text));
        }
    }
    has_packages.then_some(wants)
}
