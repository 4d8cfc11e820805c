//! Reads a Python project's requirements from each of the places in which they can be declared.

use regex_lite::Regex;
use serde_json::Value;

use super::manifests::{ProjectManifests, path_in};
use crate::model::scope::split;
use crate::model::tox::ini_value;

/// Lists and groups may include each other, even in a circle.
const MAX_DEPTH: u32 = 5;

/// The manifests of the Python project in one folder.
pub struct PythonManifests<'a> {
    pub files: &'a ProjectManifests,
    pub dir: &'a str,
    pub pyproject: Value,
}

/// The name that a requirement such as `Foo_bar[x]>=1` begins with, as PyPI spells it. A path or a URL has none.
pub fn package_name(requirement: &str) -> Option<String> {
    let end = requirement
        .find(|c: char| !c.is_ascii_alphanumeric() && !"-_.".contains(c))
        .unwrap_or(requirement.len());
    let (name, rest) = requirement.split_at(end);
    let is_a_name = name.starts_with(|c: char| c.is_ascii_alphanumeric()) && !rest.starts_with(['/', ':', '+']);
    is_a_name.then(|| name.to_lowercase().replace(['_', '.'], "-"))
}

/// The list that a line such as `-r base.txt` includes.
pub fn included_list(line: &str) -> Option<&str> {
    let path = line.strip_prefix("--requirement").or(line.strip_prefix("-r"))?;
    Some(path.trim_start_matches([' ', '=']).trim_start_matches("./"))
}

fn strings(list: &Value) -> Vec<String> {
    let items = list.as_array().into_iter().flatten();
    items.filter_map(Value::as_str).map(str::to_owned).collect()
}

impl<'a> PythonManifests<'a> {
    pub fn of(files: &'a ProjectManifests, dir: &'a str) -> Self {
        let pyproject = toml::from_str(files.text(dir, "pyproject.toml")).unwrap_or_default();
        PythonManifests { files, dir, pyproject }
    }

    pub fn text(&self, name: &str) -> &'a str {
        self.files.text(self.dir, name)
    }

    pub fn name(&self) -> String {
        let in_pyproject = [&self.pyproject["project"], &self.pyproject["tool"]["poetry"]]
            .into_iter()
            .find_map(|table| table["name"].as_str().map(str::to_owned));
        let in_setup_py = || {
            let pattern = Regex::new(r#"\bname\s*=\s*["']([^"']+)"#).expect("the pattern is valid");
            Some(pattern.captures(self.text("setup.py"))?[1].to_owned())
        };
        let name = in_pyproject
            .or_else(|| ini_value(self.text("setup.cfg"), "metadata", "name").pop())
            .or_else(in_setup_py);
        name.as_deref().and_then(package_name).unwrap_or_default()
    }

    /// What the project needs in order to run at all.
    pub fn dependencies(&self) -> Vec<String> {
        [
            strings(&self.pyproject["project"]["dependencies"]),
            ini_value(self.text("setup.cfg"), "options", "install_requires"),
            self.in_setup_py("install_requires"),
        ]
        .concat()
    }

    /// The requirements of an extra. `None` if the project has no such extra.
    pub fn extra(&self, name: &str) -> Option<Vec<String>> {
        if let Some(list) = self.pyproject["project"]["optional-dependencies"].get(name) {
            return Some(strings(list));
        }
        if let Some(list) = self.pyproject["tool"]["poetry"]["extras"].get(name) {
            return Some(strings(list));
        }
        let in_setup_cfg = ini_value(self.text("setup.cfg"), "options.extras_require", name);
        if !in_setup_cfg.is_empty() {
            return Some(in_setup_cfg);
        }
        let setup = self.text("setup.py");
        let is_a_key = ["\"N\":", "'N':", "[\"N\"]", "['N']"]
            .iter()
            .any(|key| setup.contains(&key.replace('N', name)));
        (is_a_key && setup.contains("extras_require")).then(|| self.in_setup_py(name))
    }

    /// The requirements of a dependency group, with those of the groups that it includes.
    pub fn group(&self, name: &str) -> Option<Vec<String>> {
        self.pyproject["dependency-groups"].get(name)?;
        Some(self.group_within(name, MAX_DEPTH))
    }

    fn group_within(&self, name: &str, depth: u32) -> Vec<String> {
        let group = &self.pyproject["dependency-groups"][name];
        let mut requirements = strings(group);
        for item in group.as_array().into_iter().flatten() {
            if let Some(included) = item["include-group"].as_str().filter(|_| depth > 0) {
                requirements.extend(self.group_within(included, depth - 1));
            }
        }
        requirements.sort();
        requirements.dedup();
        requirements
    }

    /// The lines of a requirements file, with those of the files that it includes.
    pub fn list(&self, path: &str) -> Vec<String> {
        let mut lines = Vec::new();
        let mut due = vec![path_in(self.dir, path)];
        let mut next = 0;
        while let Some(path) = due.get(next).cloned() {
            next += 1;
            for line in self.files.text("", &path).replace("\\\n", " ").lines() {
                let line = line.split(" #").next().unwrap_or(line).trim();
                if let Some(included) = included_list(line) {
                    let included = beside(&path, included);
                    if !due.contains(&included) {
                        due.push(included);
                    }
                } else if !line.is_empty() && !line.starts_with('#') {
                    lines.push(line.split(" --hash").next().unwrap_or(line).trim_end().to_owned());
                }
            }
        }
        lines
    }

    /// The names in Poetry's own tables, apart from those that are optional or only for some machines.
    pub fn poetry_names(&self) -> Vec<String> {
        let poetry = &self.pyproject["tool"]["poetry"];
        let groups = poetry["group"].as_object().into_iter().flatten();
        let groups = groups.filter(|(name, group)| group["optional"] != true || name.starts_with("test"));
        let tables = [&poetry["dependencies"], &poetry["dev-dependencies"]]
            .into_iter()
            .chain(groups.map(|(_, group)| &group["dependencies"]));
        let is_conditional = |spec: &Value| {
            let mut keys = ["optional", "python", "markers", "platform"].into_iter();
            spec.is_array() || keys.any(|key| spec.get(key).is_some())
        };
        let declared = tables.filter_map(Value::as_object).flatten();
        declared
            .filter(|(name, spec)| *name != "python" && !is_conditional(spec))
            .map(|(name, _)| name.clone())
            .collect()
    }

    /// The strings of a list that `setup.py` writes out after `key`. One that it computes is not found.
    pub fn in_setup_py(&self, key: &str) -> Vec<String> {
        let string = r#""([^"\n]*)"|'([^'\n]*)'"#;
        let list = format!(
            r#"\b{}["']?\s*[=:]\s*\[((?:{string}|#.*|[\s,])*)\]"#,
            regex_lite::escape(key)
        );
        let [list, item] = [list, format!("{string}|#.*")].map(|pattern| Regex::new(&pattern).expect("it is valid"));
        let Some(found) = list.captures(self.text("setup.py")) else {
            return Vec::new();
        };
        let items = item.captures_iter(&found[1]);
        items
            .filter_map(|item| Some(item.get(1).or(item.get(2))?.as_str().to_owned()))
            .collect()
    }
}

/// The path of `name` when the file at `path` names it.
fn beside(path: &str, mut name: &str) -> String {
    let mut dir = split(path).0;
    while let Some(rest) = name.strip_prefix("../") {
        dir = split(dir).0;
        name = rest;
    }
    path_in(dir, name)
}
