//! Finds where a module really lies that `npm link` or `pip install -e` has put among a project's dependencies.

use std::path::{Path, PathBuf};

use super::inconclusive::strings_in;
use crate::git::dependencies::DependencyPaths;
use crate::host::fs::files;
use crate::model::scope::upwards;

/// The folders that provide the module `name` to a test that runs in `dir`.
pub fn folders_of(name: &str, dir: &str, dependencies: &DependencyPaths) -> Vec<PathBuf> {
    let mut found = Vec::new();
    let parts = if name.starts_with('@') { 2 } else { 1 };
    let package = name.split('/').take(parts).collect::<Vec<_>>().join("/");
    for folder in upwards(dir) {
        let link = dependencies.root.join(folder).join("node_modules").join(&package);
        if link.is_symlink()
            && let Ok(target) = link.canonicalize()
        {
            found.push(target);
        }
    }
    let module = name.split('.').next().unwrap_or_default();
    if let Some(virtualenv) = &dependencies.virtualenv
        && !module.is_empty()
    {
        let provides = |path: &PathBuf| {
            path.ends_with(module) || path.join(module).is_dir() || path.join(format!("{module}.py")).is_file()
        };
        found.extend(
            editable_paths(&dependencies.root.join(virtualenv))
                .into_iter()
                .filter(provides),
        );
    }
    found
}

/// An editable install is a path in a `.pth` file, or in the source of a finder that such a file loads.
fn editable_paths(virtualenv: &Path) -> Vec<PathBuf> {
    let pythons = files::paths_in(&virtualenv.join("lib"));
    let mut found = Vec::new();
    for file in pythons.flat_map(|python| files::paths_in(&python.join("site-packages"))) {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        if name.ends_with(".pth") || name.starts_with("__editable__") {
            let text = files::text_or_empty(&file);
            let paths = text
                .lines()
                .chain(strings_in(&text))
                .filter(|path| path.starts_with('/'));
            found.extend(paths.map(PathBuf::from));
        }
    }
    found
}
