//! Tells whether a JavaScript project's tests need a build that its `test` script does not make.

use serde_json::Value;

use crate::model::scope::below;

/// The keys of a manifest that say which files importing the package loads.
const ENTRY_POINTS: [&str; 3] = ["main", "exports", "bin"];

/// One package, or one workspace, that has a `test` script.
pub struct TestedPackage<'a> {
    pub dir: &'a str,
    /// The manifest in `dir`, and then those of a workspace's members, each with its folder.
    pub manifests: Vec<(&'a str, Value)>,
    /// The paths of the source, which no build is among.
    pub paths: &'a [&'a str],
    /// Whether CI runs the `build` script here.
    pub is_built_in_ci: bool,
}

impl TestedPackage<'_> {
    /// The script that has to run before the tests, whose first few `texts` are given.
    ///
    /// An install runs `prepare`, and CI may run `build`. What either makes is in no copy, since each revision has its own.
    pub fn script_to_run_first(&self, texts: impl Iterator<Item = String>) -> Option<&'static str> {
        let scripts = &self.manifests.first()?.1["scripts"];
        let says = |name: &str, words: &[&str]| {
            let script = scripts[name].as_str().unwrap_or_default();
            words.iter().any(|word| script.contains(word))
        };
        let builds = ["build", "prepare", "compile", "tshy"];
        let script = if says("test", &builds) || scripts["pretest"].is_string() {
            return None;
        } else if self.is_built_in_ci && scripts["build"].is_string() {
            "build"
        } else if says(
            "prepare",
            &["build", "compile", "tshy", "tsc", "tsup", "rollup", "babel"],
        ) {
            "prepare"
        } else {
            return None;
        };
        let imports = self.ways_to_import_a_build();
        let mut texts = texts.map(|text| text.replace('"', "'"));
        let is_needed = self.has_a_member_that_needs_a_build()
            || texts.any(|text| imports.iter().any(|import| text.contains(import)));
        is_needed.then_some(script)
    }

    /// The folders, such as `dist`, that a manifest's entry points lie in and that the source does not have.
    fn built_folders(&self, dir: &str, manifest: &Value) -> Vec<String> {
        let entries = ENTRY_POINTS.map(|key| manifest[key].to_string()).concat();
        let targets = entries.split('"').filter(|word| word.ends_with("js"));
        let folders = targets.filter_map(|target| Some(target.trim_start_matches("./").split_once('/')?.0));
        let is_source = |folder: &str| {
            let mut inside = self.paths.iter().filter_map(|path| below(dir, path));
            inside.any(|path| below(folder, path).is_some())
        };
        folders.filter(|folder| !is_source(folder)).map(str::to_owned).collect()
    }

    fn ways_to_import_a_build(&self) -> Vec<String> {
        let mut imports = Vec::new();
        for (dir, manifest) in self.manifests.iter().filter(|(dir, _)| *dir == self.dir) {
            for folder in self.built_folders(dir, manifest) {
                imports.extend([format!("./{folder}/"), format!("./{folder}'")]);
                let name = manifest["name"].as_str().unwrap_or("..");
                for target in ["..", "../", name] {
                    imports.extend([format!("from '{target}'"), format!("require('{target}')")]);
                }
            }
        }
        imports
    }

    fn has_a_member_that_needs_a_build(&self) -> bool {
        let is_depended_on = |name: &str| {
            let mut lists = self
                .manifests
                .iter()
                .flat_map(|(_, manifest)| ["dependencies", "devDependencies"].map(|key| &manifest[key]));
            lists.any(|list| list.get(name).is_some())
        };
        self.manifests.iter().any(|(dir, manifest)| {
            manifest["name"].as_str().is_some_and(is_depended_on) && !self.built_folders(dir, manifest).is_empty()
        })
    }
}
