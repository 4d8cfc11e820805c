//! Writes packs that hold the objects which some commits lead to, and no others.

use std::fs;
use std::io::Seek;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::command::quoted;
use super::mirror;
use super::repository::Repository;
use crate::host::fs::files;

/// Where a Git folder keeps its packs.
pub(super) const PACKS: &str = "objects/pack";

impl Repository {
    /// Adds a pack to the Git folder `to`. Each of `revisions` is a commit to include, or `^` and what to leave out.
    pub(super) fn pack_history(&self, revisions: &[String], to: &Path, is_lasting: bool) -> Result<()> {
        files::make_folder(&to.join(PACKS))?;
        let revisions = revisions.join("\n") + "\n";
        let objects = self.common_dir.join("objects");
        // Git drafts a pack in its own store and then renames it, so `to` has to be that store.
        let pack = self
            .git()
            .env("GIT_OBJECT_DIRECTORY", to.join("objects"))
            .env(
                "GIT_ALTERNATE_OBJECT_DIRECTORIES",
                quoted(objects.as_os_str().as_bytes()),
            )
            .setting("pack.useBitmaps=false")
            .setting(if is_lasting {
                "core.fsync=pack,pack-metadata"
            } else {
                "core.fsync=none"
            })
            .command("pack-objects -q --non-empty --delta-base-offset --compression=1 --missing=allow-any")
            .args([to.join(PACKS).join("pack")]);
        if self.promisor_packs().is_empty() {
            pack.args(["--revs"]).input(revisions).run()?;
            return Ok(());
        }
        // A partial clone may lack whole trees, which only `rev-list` can pass over. Nothing is fetched.
        let mut listing = tempfile::tempfile_in(to)?;
        self.git()
            .command("--no-replace-objects rev-list --objects --missing=allow-any --stdin")
            .input(revisions)
            .writing(listing.try_clone()?)
            .run()?;
        listing.rewind()?;
        pack.reading(listing).run()?;
        Ok(())
    }

    /// The packs that a partial clone has fetched so far. Any other repository has none.
    pub(super) fn promisor_packs(&self) -> Vec<PathBuf> {
        let mut packs = files_of_packs(&self.common_dir, "promisor");
        packs.sort();
        packs
    }
}

/// The files with this extension among the packs of a Git folder.
pub(super) fn files_of_packs(git_folder: &Path, extension: &str) -> Vec<PathBuf> {
    files::paths_in(&git_folder.join(PACKS))
        .filter(|path| path.extension().is_some_and(|found| found == extension))
        .collect()
}

/// Gives the Git folder `to` the packs of `from`. They stay there when `from` is removed.
pub(super) fn share_packs(from: &Path, to: &Path) -> Result<()> {
    let packs = to.join(PACKS);
    files::make_folder(&packs)?;
    for entry in files::entries(&from.join(PACKS)) {
        link_or_copy(&entry.path(), &packs.join(entry.file_name()))?;
    }
    Ok(())
}

/// A hard link costs no space, but not every file system has them.
pub(super) fn link_or_copy(from: &Path, to: &Path) -> Result<()> {
    if to.exists() || fs::hard_link(from, to).is_ok() {
        return Ok(());
    }
    mirror::copy(from, to)
}
