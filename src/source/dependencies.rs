//! The ignored files that a project needs in order to run, and how each tree gets its own copy of them.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::git::{path_of, records};
use super::mirror;
use super::repository::Repository;
use super::tree::Tree;

const FOLDERS: [&str; 6] = ["node_modules", "vendor", "__pypackages__", ".yarn", ".pnp.cjs", ".pnp.loader.mjs"];
/// Build products that sit among the source, such as a generated `_version.py` or a compiled extension.
const PRODUCT_ENDINGS: [&str; 6] = ["py", "so", "pyd", "dylib", "node", "egg-info"];

/// Paths below `root`, which is the user's checkout or a tree where the `setup-command` ran. No agent writes to it.
#[derive(Clone, Debug)]
pub struct Dependencies {
    pub root: PathBuf,
    pub entries: Vec<PathBuf>,
}

impl Dependencies {
    /// The well-known ones in the user's checkout, and whatever `.worktreeinclude` names.
    pub fn of_checkout(repository: &Repository, place: &Path) -> Result<Dependencies> {
        let checkout = Tree::checkout(repository, place.into());
        if !checkout.has_index() {
            checkout.seed(&repository.head()?.0)?;
        }
        let ignored = ignored(&checkout)?;
        let mut entries: Vec<_> =
            ignored.iter().filter(|path| is_well_known(&repository.root, path)).cloned().collect();
        if repository.root.join(".worktreeinclude").is_file() {
            let query = "ls-files -z --others --ignored --directory --exclude-from=.worktreeinclude";
            let named = paths(&checkout.git().command(query).run()?);
            entries.extend(named.into_iter().filter(|path| ignored.iter().any(|outer| path.starts_with(outer))));
        }
        Ok(Dependencies::new(&repository.root, entries))
    }

    /// Everything in `tree` that is not source: what it was given, and what its set-up made.
    pub fn left_in(tree: &Tree) -> Result<Dependencies> {
        let untracked = paths(&tree.git().command("ls-files -z --others --directory").run()?);
        Ok(Dependencies::new(&tree.dir, untracked.into_iter().filter(|path| !path.ends_with("__pycache__")).collect()))
    }

    fn new(root: &Path, mut entries: Vec<PathBuf>) -> Dependencies {
        entries.retain(|path| !path.starts_with(".autocode"));
        entries.sort();
        entries.dedup_by(|inner, outer| inner.starts_with(outer));
        Dependencies { root: root.into(), entries }
    }

    /// The virtualenv at the top of the project, if it has one.
    pub fn virtualenv(&self) -> Option<&Path> {
        let top = self.entries.iter().filter(|path| path.components().count() == 1);
        top.map(PathBuf::as_path).find(|path| self.root.join(path).join("pyvenv.cfg").is_file())
    }

    /// Makes the tree's copies equal to the originals again, whatever was written into them.
    pub(super) fn mirror_into(&self, tree: &Tree) -> Result<()> {
        mirror::refresh(&self.root, &tree.dir, &self.entries, &tree.scratch_file("mirrored"))
    }
}

/// The tree's ignored files, a folder standing for all that is in it.
pub(super) fn ignored(tree: &Tree) -> Result<Vec<PathBuf>> {
    let query = "--no-optional-locks ls-files -z --others --ignored --exclude-standard --directory";
    Ok(paths(&tree.git().command(query).run()?))
}

fn paths(output: &[u8]) -> Vec<PathBuf> {
    records(output).map(|path| path_of(path.strip_suffix(b"/").unwrap_or(path))).collect()
}

fn is_well_known(root: &Path, path: &Path) -> bool {
    FOLDERS.iter().any(|name| path.ends_with(name))
        || path.extension().is_some_and(|ending| PRODUCT_ENDINGS.iter().any(|known| ending == *known))
        || ["pyvenv.cfg", "conda-meta"].iter().any(|mark| fs::exists(root.join(path).join(mark)).unwrap_or(false))
}
