//! What a fix does to imports. A scanner looks at one file, and calls such a fix safe whatever other files rely on.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use regex_lite::Regex;

use super::inventory::FilesToScan;
use crate::host::fs::files;
use crate::model::scope::split;
use crate::proof::syntax::Language;
use crate::proof::syntax::references::{is_of_a_word, words_in};

const PYTHON_MODULES: &str = include_str!("../../../../config/python-modules.txt");

static PYTHON_IMPORT: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?m)^[ \t]*(?:from\s+(?<module>[\w.]+)\s+)?import\b\s*(?<names>\([^)]*\)|(?:\\\r?\n|[^#\n])*)";
    Regex::new(pattern).expect("the pattern is valid")
});
static SCRIPT_IMPORT: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"\b(?:from|import|require\s*\()\s*["']([^"'\n]+)["']"#).expect("the pattern is valid")
});

/// The modules that `code` loads, in order, apart from the language's own. Loading one runs its code.
pub fn modules_loaded_by(path: &str, code: &str) -> Vec<String> {
    let mut modules = Vec::new();
    match Language::of(path) {
        Some(Language::JavaScript) => {
            modules.extend(SCRIPT_IMPORT.captures_iter(code).map(|found| found[1].to_owned()));
            modules.retain(|module| !module.starts_with("node:"));
        }
        Some(Language::Python) => {
            for found in PYTHON_IMPORT.captures_iter(code) {
                let names = imported_names(&found["names"]);
                match found.name("module").map(|module| module.as_str()) {
                    // Each name that is taken from a package may be a module of it.
                    Some(package) => modules.extend(names.map(|(name, _)| format!("{package}.{name}"))),
                    None => modules.extend(names.map(|(name, _)| name.to_owned())),
                }
            }
            let own = PYTHON_MODULES.lines().skip(1).flat_map(str::split_whitespace);
            modules.retain(|module| own.clone().all(|name| module.split('.').next() != Some(name)));
        }
        _ => {}
    }
    modules
}

/// The names that Python's imports bind in `old`, and no longer in `new`.
pub fn names_unbound(old: &str, new: &str) -> BTreeSet<String> {
    let bound = |code: &str| {
        let mut names = BTreeSet::new();
        for found in PYTHON_IMPORT.captures_iter(code) {
            names.extend(imported_names(&found["names"]).map(|(_, bound)| bound.to_owned()));
        }
        names
    };
    &bound(old) - &bound(new)
}

/// Each name in the list of an import, with the name that it binds.
fn imported_names(list: &str) -> impl Iterator<Item = (&str, &str)> {
    let without_comments = list.lines().filter_map(|line| line.split('#').next());
    without_comments.flat_map(|line| line.split(',')).filter_map(|item| {
        let mut words = item
            .split(|c: char| !is_of_a_word(c) && !".*".contains(c))
            .filter(|word| !word.is_empty());
        let name = words.next()?;
        Some((name, words.next_back().or(name.split('.').next())?))
    })
}

/// The last part of the name by which Python imports this file.
pub fn module_name(path: &str) -> &str {
    match split(path) {
        (folder, "__init__.py") => split(folder).1,
        (_, name) => name.trim_end_matches(".py"),
    }
}

/// For each module and name in `wanted`, a Python file that takes the name from that module, if any does. It may import
/// the name, or spell `module.name`, as a mock's target does.
pub fn takers(sources: &FilesToScan, wanted: &BTreeSet<(String, String)>) -> BTreeMap<(String, String), String> {
    let mut takers = BTreeMap::new();
    let modules: BTreeSet<_> = wanted.iter().map(|(module, _)| module.as_str()).collect();
    let paths = sources.own.iter().filter_map(|path| path.to_str());
    for path in paths.filter(|path| !wanted.is_empty() && (path.ends_with(".py") || !split(path).1.contains('.'))) {
        let text = files::text_or_empty(&sources.root.join(path));
        let is_python = path.ends_with(".py")
            || text
                .lines()
                .next()
                .is_some_and(|line| line.starts_with("#!") && line.contains("python"));
        if !is_python {
            continue;
        }
        let mut aliases = BTreeMap::new();
        for (at, _) in text.match_indices(" as ") {
            let [original, alias] = [
                text[..at].rsplit(|c| !is_of_a_word(c)).next(),
                words_in(&text[at + " as ".len()..]).next(),
            ];
            aliases.extend(alias.zip(original.filter(|original| modules.contains(original))));
        }
        let mut note = |module: &str, name: &str| {
            let pair = (module.to_owned(), name.to_owned());
            if wanted.contains(&pair) {
                takers.entry(pair).or_insert_with(|| path.to_owned());
            }
        };
        for dotted in text.split(|c: char| !is_of_a_word(c) && c != '.') {
            let parts = dotted.split('.');
            for (module, name) in parts.clone().zip(parts.skip(1)) {
                let module = aliases.get(module).unwrap_or(&module);
                if modules.contains(module) {
                    note(module, name);
                }
            }
        }
        for (at, _) in text.match_indices("from ") {
            let from = text[at + "from ".len()..].split_whitespace().next().unwrap_or_default();
            let module = from.rsplit('.').next().unwrap_or_default();
            if !modules.contains(module) || !text[at..].lines().next().is_some_and(|line| line.contains(" import")) {
                continue;
            }
            let Some(found) = PYTHON_IMPORT.captures(&text[at..]) else {
                continue;
            };
            for (name, _) in imported_names(&found["names"]) {
                if name == "*" {
                    words_in(&text).for_each(|word| note(module, word));
                } else {
                    note(module, name);
                }
            }
        }
    }
    takers
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn imports_are_read_in_each_form() {
        let code = "import os.path, a.b as c\nfrom d import (\n    e,  # f, g\n    h as i,\n)\n    from . import j\n";
        assert_eq!(modules_loaded_by("a.py", code), ["a.b", "d.e", "d.h", "..j"]);
        assert_eq!(
            Vec::from_iter(names_unbound(code, "from k import e")),
            ["c", "i", "j", "os"]
        );
        let script = "import a from 'b';\nimport \"./c\";\nconst d = require('node:fs'), e = require('e');";
        assert_eq!(modules_loaded_by("a.mjs", script), ["b", "./c", "e"]);
    }
}
