//! The ignored files that a project needs in order to run, and how each tree gets its own copy of them.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::Value;

use super::command::paths;
use super::repository::Repository;
use super::tree::Tree;
use super::{mirror, test_data};
use crate::host::fs::files;
use crate::host::secrets::settings_files;
use crate::model::ids::TreeId;
use crate::model::scope::{declares_dependencies, upwards};

/// `pip config --site` keeps the sign-in of an index in this file of a virtualenv, so a copy gets it without that.
const PIP_SETTINGS: &str = "pip.conf";

/// The usual names of dependencies. `Cargo.lock` is among them, since libraries often have Git ignore it.
const NAMES: [&str; 7] = [
    "node_modules",
    "vendor",
    "__pypackages__",
    ".yarn",
    ".pnp.cjs",
    ".pnp.loader.mjs",
    "Cargo.lock",
];
/// Build products that sit among the source, such as a generated `_version.py` or a compiled extension.
const PRODUCT_ENDINGS: [&str; 6] = ["py", "so", "pyd", "dylib", "node", "egg-info"];
const BUILD_FOLDERS: [&str; 6] = ["dist", "build", "out", "lib", "bin", ".next"];

/// A project's dependencies, as paths below `root`. That is the user's checkout or a tree where a set-up ran,
/// and no agent writes to it.
#[derive(Clone, Debug)]
pub struct DependencyPaths {
    pub root: PathBuf,
    pub entries: Vec<PathBuf>,
    /// The entry that is activated: the package's own, or else the nearest above it.
    pub virtualenv: Option<PathBuf>,
    /// The folder of the package caches that the set-up filled.
    pub caches: Option<PathBuf>,
    /// The Python of the user's own virtualenv. One that a set-up chose is in every launch's sight already.
    pub interpreter: Option<PathBuf>,
    /// `None` unless a detected set-up has made them.
    pub detected: Option<DetectedSetup>,
}

/// What a set-up that was detected has done, besides making the entries.
#[derive(Clone, Debug)]
pub struct DetectedSetup {
    /// Each command, with the file that it was detected from.
    pub descriptions: Vec<String>,
    /// The lock files that were behind their manifests. `locks_folder` has each as the set-up left it.
    pub updated_locks: Vec<String>,
    pub locks_folder: PathBuf,
    /// Each variable that tells a package manager of its own folder, and the entry that is that folder.
    pub homes: Vec<(String, String)>,
    /// The tree that it has compiled or copied, if it has done that to the project's own code.
    pub built_from: Option<TreeId>,
}

impl DependencyPaths {
    /// Finds the well-known dependencies in the user's checkout, its tests' data, and whatever `.worktreeinclude` or
    /// `allowed` names.
    /// A build of the project is never among them, since it would stand in for the code of every revision.
    pub fn of_checkout(repository: &Repository, place: &Path, allowed: &[String]) -> Result<DependencyPaths> {
        let checkout = users_checkout(repository, place)?;
        let ignored = ignored(&checkout)?;
        let mut entries: Vec<_> = ignored
            .iter()
            .filter(|path| is_well_known(&repository.root, path))
            .cloned()
            .collect();
        let allowed = allowed
            .iter()
            .filter_map(|path| Path::new(path).strip_prefix(&repository.root).ok());
        let is_ignored = |path: &Path| ignored.iter().any(|outer| path.starts_with(outer));
        entries.extend(allowed.filter(|path| is_ignored(path)).map(Path::to_owned));
        if repository.root.join(".worktreeinclude").is_file() {
            let query = "ls-files -z --others --ignored --directory --exclude-from=.worktreeinclude";
            let named = paths(&checkout.git().command(query).run()?);
            entries.extend(named.into_iter().filter(|path| is_ignored(path)));
        }
        entries.extend(test_data::among(&checkout, &ignored)?);
        entries.retain(|path| {
            let outer = ignored.iter().find(|outer| path.starts_with(outer));
            !outer.is_some_and(|outer| is_a_build(&repository.root, outer))
        });
        let mut dependencies = DependencyPaths::new(&repository.root, &repository.package, entries);
        if let Some(virtualenv) = &dependencies.virtualenv {
            dependencies.interpreter = Some(dependencies.root.join(virtualenv).join("bin/python"));
        }
        Ok(dependencies)
    }

    /// Everything in `tree` that is not source: what it was given, and what its set-up made.
    pub fn left_in(tree: &Tree) -> Result<DependencyPaths> {
        tree.sanitize(&[])?;
        let untracked = paths(&tree.git().command("ls-files -z --others --directory").run()?);
        let entries = untracked
            .into_iter()
            .filter(|path| !path.ends_with("__pycache__"))
            .collect();
        Ok(DependencyPaths::new(&tree.dir, &tree.repository.package, entries))
    }

    /// What a package manager has left in `tree` of the kinds that would be taken from a checkout.
    pub fn installed_in(tree: &Tree) -> Result<DependencyPaths> {
        let mut entries = DependencyPaths::left_in(tree)?.entries;
        entries.retain(|path| path.ancestors().any(|part| is_well_known(&tree.dir, part)));
        Ok(DependencyPaths::among(tree, entries))
    }

    /// These entries of `tree`. If they hold just one virtualenv, it is activated wherever it lies.
    pub fn among(tree: &Tree, entries: Vec<PathBuf>) -> DependencyPaths {
        let mut dependencies = DependencyPaths::new(&tree.dir, &tree.repository.package, entries);
        let is_a_virtualenv = |entry: &&PathBuf| tree.dir.join(entry).join("pyvenv.cfg").is_file();
        let virtualenvs: Vec<_> = dependencies.entries.iter().filter(is_a_virtualenv).collect();
        if let [only] = virtualenvs[..] {
            dependencies.virtualenv = Some(only.clone());
        }
        dependencies
    }

    /// The lock files that their set-up had to bring up to date.
    pub fn updated_locks(&self) -> &[String] {
        self.detected.as_ref().map_or(&[], |detected| &detected.updated_locks)
    }

    /// Gives `tree` one of the `updated_locks`. Yarn and Go run nothing beside a lock file that is out of date.
    pub fn update_lock_in(&self, tree: &Tree, path: &str) -> Result<()> {
        let folder = Path::new(path).parent().unwrap_or(Path::new(""));
        if let Some(detected) = &self.detected
            && mirror::make_real_folders(&tree.dir, folder)?
        {
            let file = tree.dir.join(path);
            files::remove(&file)?;
            fs::write(file, fs::read(detected.locks_folder.join(path))?)?;
        }
        Ok(())
    }

    pub fn none(root: &Path) -> DependencyPaths {
        DependencyPaths::new(root, "", Vec::new())
    }

    fn new(root: &Path, package: &str, mut entries: Vec<PathBuf>) -> DependencyPaths {
        entries.retain(|path| !path.starts_with(".autocode"));
        entries.sort();
        entries.dedup_by(|inner, outer| inner.starts_with(outer));
        let beside = |folder| {
            entries
                .iter()
                .filter(move |path| path.parent() == Some(Path::new(folder)))
        };
        let virtualenv = upwards(package)
            .flat_map(beside)
            .find(|path| root.join(path).join("pyvenv.cfg").is_file())
            .cloned();
        DependencyPaths {
            root: root.into(),
            entries,
            virtualenv,
            caches: None,
            interpreter: None,
            detected: None,
        }
    }

    /// Whether any of them was made from the project's own code, and so is out of date for another revision.
    pub fn hold_a_build(&self) -> bool {
        self.entries
            .iter()
            .any(|path| BUILD_FOLDERS.iter().any(|name| path.ends_with(name)))
            || self.extensions().next().is_some()
            || self.hold_a_copied_package()
    }

    /// Whether the virtualenv has a package that was installed from a folder as a copy, and not as an editable one.
    fn hold_a_copied_package(&self) -> bool {
        let Some(virtualenv) = &self.virtualenv else {
            return false;
        };
        let pythons = files::paths_in(&self.root.join(virtualenv).join("lib"));
        let packages = pythons.flat_map(|python| files::paths_in(&python.join("site-packages")));
        let mut origins = packages
            .map(|package| package.join("direct_url.json"))
            .filter(|file| file.is_file())
            .flat_map(fs::read);
        let is_copied = |origin: Value| origin["dir_info"].is_object() && origin["dir_info"]["editable"] != true;
        origins.any(|origin| serde_json::from_slice(&origin).is_ok_and(is_copied))
    }

    /// The compiled extensions that sit among the source.
    pub fn extensions(&self) -> impl Iterator<Item = &PathBuf> {
        let endings = ["so", "pyd", "dylib", "node"];
        self.entries.iter().filter(move |path| {
            path.extension()
                .is_some_and(|own| endings.iter().any(|ending| own == *ending))
        })
    }

    /// Whether `path` lies within an entry, and its copy is the same as its original.
    pub(super) fn holds_as_it_is(&self, path: &Path) -> bool {
        !path.ends_with(PIP_SETTINGS)
            && self
                .entries
                .iter()
                .any(|entry| path.starts_with(entry) && path != entry)
    }

    /// Makes the tree's copies equal to the originals again, whatever was written into them.
    pub(super) fn mirror_into(&self, tree: &Tree) -> Result<()> {
        let are_the_users = self.root == tree.repository.root;
        mirror::refresh(
            &self.root,
            &tree.dir,
            &self.entries,
            &tree.scratch_file("mirrored"),
            are_the_users,
        )?;
        for settings in self.entries.iter().map(|entry| tree.dir.join(entry).join(PIP_SETTINGS)) {
            if settings.is_file() && settings.canonicalize()? == settings {
                let cleaned = settings_files::lines_without_secrets(&files::text_or_empty(&settings));
                files::replace(&settings, cleaned)?;
            }
        }
        Ok(())
    }

    /// Copies the links that lead to the interpreter into `folder`, where no launch can aim them elsewhere.
    pub fn keep_interpreter(&self, folder: &Path) -> Result<()> {
        files::remove(folder)?;
        files::make_folder(folder)?;
        let Some(python) = &self.interpreter else { return Ok(()) };
        for program in files::entries(&python.with_file_name("")) {
            if program.path().is_symlink() {
                mirror::copy(&program.path(), &folder.join(program.file_name()))?;
            }
        }
        Ok(())
    }
}

/// The user's checkout, with an index of ours in `place`.
fn users_checkout(repository: &Repository, place: &Path) -> Result<Tree> {
    let checkout = Tree::checkout(repository.users_repository(), place.into());
    if !checkout.has_index() {
        let (head, _) = repository.users_repository().head()?;
        checkout.seed(&head)?;
    }
    Ok(checkout)
}

pub fn ignored_in_checkout(repository: &Repository, place: &Path) -> Result<Vec<PathBuf>> {
    ignored(&users_checkout(repository, place)?)
}

/// The checkout's untracked paths, ignored or not, and with the folders that are empty.
pub fn untracked_in_checkout(repository: &Repository, place: &Path) -> Result<Vec<PathBuf>> {
    let query = "--no-optional-locks ls-files -z --others --directory";
    let output = users_checkout(repository, place)?.git().command(query).run()?;
    Ok(paths(&output))
}

/// Whether an ignored entry of the checkout is where a package's build goes.
pub fn is_a_build(root: &Path, entry: &Path) -> bool {
    let Some(name) = entry.file_name() else { return false };
    let Some(parent) = entry.parent() else { return false };
    let is_usual = match name.to_str() {
        Some("lib") => root.join(parent).join("src").is_dir(),
        Some("bin") | None => false,
        Some(name) => BUILD_FOLDERS.contains(&name),
    };
    let has_a_manifest =
        || files::entries(&root.join(parent)).any(|file| declares_dependencies(&file.file_name().to_string_lossy()));
    is_usual && (parent.as_os_str().is_empty() || has_a_manifest())
}

/// The tree's ignored files, a folder standing for all that is in it.
pub(super) fn ignored(tree: &Tree) -> Result<Vec<PathBuf>> {
    let query = "--no-optional-locks ls-files -z --others --ignored --exclude-standard --directory";
    Ok(paths(&tree.git().command(query).run()?))
}

pub(super) fn is_an_interpreter(file: &Path) -> bool {
    let is_named_so = file
        .file_name()
        .is_some_and(|name| name.to_string_lossy().starts_with("py"));
    is_named_so
        && file
            .metadata()
            .is_ok_and(|found| found.is_file() && found.mode() & 0o111 != 0)
}

pub(super) fn is_well_known(root: &Path, path: &Path) -> bool {
    NAMES.iter().any(|name| path.ends_with(name))
        || path
            .extension()
            .is_some_and(|ending| PRODUCT_ENDINGS.iter().any(|known| ending == *known))
        || ["pyvenv.cfg", "conda-meta"]
            .iter()
            .any(|mark| fs::exists(root.join(path).join(mark)).unwrap_or(false))
}
