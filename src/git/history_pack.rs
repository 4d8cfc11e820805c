//! Writes packs that hold the objects which some commits lead to, and no others.

use std::fs::{self, File};
use std::io::Seek;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::command::{GitCommand, quoted};
use super::mirror;
use super::repository::Repository;
use crate::host::fs::files;

/// Where a Git folder keeps its packs.
pub(super) const PACKS: &str = "objects/pack";
/// A pack begins with its signature and its version.
const OFFSET_OF_THE_OBJECT_COUNT: u64 = 8;

impl Repository {
    /// Adds a pack to the Git folder `to`. Each of `revisions` is a commit to include, or `^` and what to leave out.
    pub(super) fn pack_history(&self, revisions: &[String], to: &Path, is_lasting: bool) -> Result<()> {
        files::make_folder(&to.join(PACKS))?;
        let revisions = revisions.join("\n") + "\n";
        let pack = self.pack_objects(to, is_lasting);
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

    /// Joins the smaller half of the packs of `git_folder`, and each further one that is not twice their size. An
    /// object is therefore packed again only when the history has grown several times over.
    pub(super) fn join_small_packs(&self, git_folder: &Path) -> Result<()> {
        let packs = packs_by_size(git_folder)?;
        let mut joined = Vec::new();
        let mut objects_so_far = 0;
        let mut listing = String::new();
        for (rank, (objects, pack)) in packs.iter().enumerate() {
            let name = pack.file_name().unwrap_or_default().display();
            if rank < packs.len() / 2 || *objects < 2 * objects_so_far {
                objects_so_far += objects;
                joined.push(pack.file_stem());
                listing += &format!("{name}\n");
            } else {
                listing += &format!("^{name}\n");
            }
        }
        let command = self.pack_objects(git_folder, true).args(["--stdin-packs"]);
        let made = format!("pack-{}", command.input(listing).text()?);
        // A pack is named by its content, so the new one can have the name of one that it replaces.
        joined.retain(|name| *name != Some(made.as_ref()));
        for file in files::paths_in(&git_folder.join(PACKS)) {
            if joined.contains(&file.file_stem()) {
                files::remove(&file)?;
            }
        }
        Ok(())
    }

    /// The command that adds a pack to the Git folder `to`.
    fn pack_objects(&self, to: &Path, is_lasting: bool) -> GitCommand {
        let objects = self.common_dir.join("objects");
        // Git drafts a pack in its own store and then renames it, so `to` has to be that store.
        self.git()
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
            .args([to.join(PACKS).join("pack")])
    }

    /// The packs that a partial clone has fetched so far. Any other repository has none.
    pub(super) fn promisor_packs(&self) -> Vec<PathBuf> {
        let mut packs = files_of_packs(&self.common_dir, "promisor");
        packs.sort();
        packs
    }
}

/// The files with this extension among the packs of a Git folder.
fn files_of_packs(git_folder: &Path, extension: &str) -> Vec<PathBuf> {
    files::paths_in(&git_folder.join(PACKS))
        .filter(|path| path.extension().is_some_and(|found| found == extension))
        .collect()
}

/// The packs of a Git folder, each with the number of its objects, from the smallest to the largest.
pub(super) fn packs_by_size(git_folder: &Path) -> Result<Vec<(u64, PathBuf)>> {
    let mut packs = Vec::new();
    for pack in files_of_packs(git_folder, "pack") {
        let mut count = [0; 4];
        File::open(&pack)?.read_exact_at(&mut count, OFFSET_OF_THE_OBJECT_COUNT)?;
        packs.push((u32::from_be_bytes(count).into(), pack));
    }
    packs.sort();
    Ok(packs)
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
