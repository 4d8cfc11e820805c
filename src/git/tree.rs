//! A folder of source with a private `HEAD` and index.
//!
//! It is laid out as a Git worktree is, but is not registered in the repository. So making one takes none of Git's
//! locks, removing one is removing a folder, and the user's `git worktree list` stays their own.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

use super::command::{GitCommand, pattern_for};
use super::keys::key_patterns;
use super::repository::{PROJECT_LINK, Repository};
use crate::host::fs::files;
use crate::host::fs::lock::FileLock;
use crate::model::ids::{CommitId, digest};
use crate::model::scope;

pub(super) const NEVER_SOURCE: &str = include_str!("../../config/never-source.gitignore");

/// A folder of source with a private `HEAD` and index: a run's worktree, a scratch copy, or the user's checkout.
#[derive(Clone, Debug)]
pub struct Tree {
    pub dir: PathBuf,
    pub repository: Repository,
    /// The folder that holds this tree's bookkeeping, and the tree too unless it is the user's checkout.
    pub place: PathBuf,
    /// The private Git folder, which holds the `HEAD` and the index.
    pub(super) admin: PathBuf,
}

impl Tree {
    /// A tree of our own, inside `place`.
    pub fn within(repository: &Repository, place: PathBuf) -> Tree {
        Tree {
            dir: place.join("tree"),
            repository: repository.clone(),
            admin: place.join("git"),
            place,
        }
    }

    /// The user's checkout, seen through an index of ours in `place`.
    pub(super) fn checkout(repository: &Repository, place: PathBuf) -> Tree {
        Tree {
            dir: repository.root.clone(),
            repository: repository.clone(),
            admin: place.join("checkout"),
            place,
        }
    }

    pub(super) fn submodule(&self, path: &str) -> Result<Tree> {
        if let Some(obstacle) = self.obstacle_to(Path::new(path)) {
            bail!(
                "{} must be a folder, for the submodule {path}.\nRemove it.",
                self.dir.join(obstacle).display()
            );
        }
        let checked_out = self.repository.root.join(path);
        let repository = Repository::around(&checked_out)?;
        if repository.root != checked_out {
            bail!("run `git submodule update --init {path}`");
        }
        let admin = self.admin.join(format!("submodule-{}", digest(&path, 10)));
        Ok(Tree {
            dir: self.dir.join(path),
            repository,
            place: self.place.clone(),
            admin,
        })
    }

    /// A link or a file where `folder`, or one above it, should be. Through a link we would write outside the tree.
    pub(super) fn obstacle_to<'a>(&self, folder: &'a Path) -> Option<&'a Path> {
        let is_no_folder = |path: &&Path| {
            self.dir
                .join(path)
                .symlink_metadata()
                .is_ok_and(|found| !found.is_dir())
        };
        folder.ancestors().filter(is_no_folder).last()
    }

    pub(super) fn git(&self) -> GitCommand {
        // If this fails, so does the command, and it says why.
        self.follow_repository().ok();
        self.repository
            .with_trusted_filters(GitCommand::private(&self.dir, &self.admin))
    }

    pub fn is_checkout(&self) -> bool {
        self.dir == self.repository.root
    }

    pub fn has_index(&self) -> bool {
        self.admin.join("index").exists() && self.dir.is_dir()
    }

    pub(super) fn scratch_file(&self, name: &str) -> PathBuf {
        self.admin.join(name)
    }

    /// Writes the private Git folder. Only the tree's one user calls this, so any lock file in it is a crash's.
    pub(super) fn prepare(&self) -> Result<()> {
        for folder in [&self.dir, &self.admin.join("reftable")] {
            files::make_folder(folder)?;
        }
        for stale in ["index.lock", "HEAD.lock"] {
            files::remove(&self.admin.join(stale))?;
        }
        self.follow_repository()?;
        if !self.admin.join("HEAD").exists() {
            self.keep_out(&[])?;
            files::replace(&self.admin.join("HEAD"), "ref: refs/autocode/unborn\n")?;
        }
        Ok(())
    }

    /// Points the private Git folder at the repository, which the user may have moved.
    fn follow_repository(&self) -> Result<()> {
        for (name, target) in [
            ("commondir", &self.repository.common_dir),
            (PROJECT_LINK, &self.repository.root),
        ] {
            let link = self.admin.join(name);
            let target = target.as_os_str().as_bytes();
            if !fs::read(&link).is_ok_and(|current| current == target) {
                files::replace(&link, target)?;
            }
        }
        Ok(())
    }

    /// Lets Git commands typed in the tree find their way. Whatever an agent left under that name goes.
    pub(super) fn link(&self) -> Result<()> {
        let link = self.dir.join(".git");
        files::remove(&link)?;
        fs::write(link, [b"gitdir: ", self.admin.as_os_str().as_bytes(), b"\n"].concat())?;
        Ok(())
    }

    /// Keeps `paths` out of snapshots, even if the project's ignore rules stop covering them.
    pub(super) fn keep_out(&self, paths: &[PathBuf]) -> Result<()> {
        // A secret that the user has not committed must not get into a commit of ours, where Git would show it.
        let secrets = if self.is_checkout() {
            scope::secret_patterns()
        } else {
            String::new()
        };
        let fixed = [
            self.repository.config().excludes.clone(),
            NEVER_SOURCE.into(),
            secrets.into(),
        ];
        let patterns: Vec<_> = fixed
            .into_iter()
            .chain(paths.iter().map(|path| pattern_for(path)))
            .collect();
        files::replace(&self.admin.join("excludes"), patterns.join(&b'\n'))
    }

    /// Keeps the user's own keys out of snapshots, until the next `keep_out`. Those that a Builder makes are source.
    pub(super) fn keep_keys_out(&self) -> Result<()> {
        let file = self.admin.join("excludes");
        let keys = key_patterns();
        let others = fs::read(&file)?;
        if !self.is_checkout() || others.starts_with(keys.as_bytes()) {
            return Ok(());
        }
        files::replace(&file, [keys.as_bytes(), &others].concat())
    }

    pub(super) fn set_head(&self, commit: &CommitId) -> Result<()> {
        if self.has_a_head_file() {
            return files::replace(&self.admin.join("HEAD"), format!("{commit}\n"));
        }
        self.git()
            .command("update-ref --no-deref HEAD")
            .args([&commit.0])
            .run()?;
        Ok(())
    }

    /// Points `HEAD` at the ref with this whole name.
    pub(super) fn set_head_to_follow(&self, name: &str) -> Result<()> {
        if self.has_a_head_file() {
            return files::replace(&self.admin.join("HEAD"), format!("ref: {name}\n"));
        }
        self.git().command("symbolic-ref HEAD").args([name]).run()?;
        Ok(())
    }

    /// Writing that file ourselves spares a process for each move. Git may keep all refs in a table instead.
    fn has_a_head_file(&self) -> bool {
        !self.repository.common_dir.join("reftable").exists()
    }

    /// Gives a tree that was never checked out all that a sandbox needs of it.
    pub fn ensure_exists(&self) -> Result<()> {
        if self.dir.exists() {
            return Ok(());
        }
        self.prepare()?;
        self.link()
    }

    /// Returns once the last launch's processes are gone, which after a crash takes their reaper a moment.
    pub fn wait_until_idle(&self) -> Result<()> {
        files::make_folder(&self.place)?;
        FileLock::wait_briefly(&self.guard())?;
        Ok(())
    }

    /// Stops waiting for the processes of a launch that a person has abandoned.
    pub fn forget_launch(&self) -> Result<()> {
        files::remove(&self.guard())
    }

    /// An empty folder that a program launched in this tree can use.
    pub fn fresh_files(&self) -> Result<PathBuf> {
        let folder = self.place.join("files");
        files::remove(&folder)?;
        files::make_folder(&folder)?;
        Ok(folder)
    }

    /// The file that stays locked while anything that was launched in this tree is alive.
    pub fn guard(&self) -> PathBuf {
        self.place.join("busy")
    }
}
