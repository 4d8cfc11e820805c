//! The part of a policy that is about a tree: where it appears, and what in it stays out of reach.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::dependencies;
use super::git::path_of;
use super::tree::Tree;
use crate::host::boundary::CAN_MOUNT;
use crate::host::boundary::machine::without_secrets;
use crate::host::boundary::policy::{Policy, Rule};
use crate::host::files;
use crate::run::scope::{self, ENGINE_CONFIGURATION};

/// The tree hides the project's own Git folder, so inside the boundary these stand for its two halves.
const PRIVATE_GIT: &str = "/run/autocode/git";
const COMMON_GIT: &str = "/run/autocode/repository";

impl Tree {
    /// Where a contained launch finds it: at the project's own path, so that absolute paths lead to the copy.
    pub fn inside(&self) -> &Path {
        if CAN_MOUNT { &self.repository.root } else { &self.dir }
    }

    /// The paths of the project that no flag makes writable.
    pub fn protected(&self) -> [PathBuf; 3] {
        let root = &self.repository.root;
        [root.join(".autocode"), root.join(".git"), self.repository.common_dir.clone()]
    }

    /// Lets a launch write to the tree and read its history. `secrets` are paths in it that it may not open.
    pub fn confine(&self, policy: &mut Policy, secrets: &[PathBuf]) -> Result<()> {
        let (repository, at) = (&self.repository, self.inside());
        policy.clear(&repository.root);
        policy.set(at, Rule::Write(self.dir.clone()));
        // A link that an agent put on the way would lead the mount elsewhere.
        let is_really_there =
            |path: &Path| self.dir.join(path).canonicalize().is_ok_and(|real| real == self.dir.join(path));
        for name in ENGINE_CONFIGURATION.iter().chain(&[".git"]).map(Path::new).filter(|name| is_really_there(name)) {
            policy.set(at.join(name), Rule::Read(self.dir.join(name)));
        }
        let secrets: Vec<_> =
            secrets.iter().filter(|path| is_really_there(path) && self.dir.join(path).is_file()).collect();
        secrets.iter().for_each(|path| policy.set(at.join(path), Rule::Secret));

        let (git, common) = if self.is_checkout() {
            policy.set(at.join(".autocode"), Rule::Concealed);
            (repository.git_dir.as_path(), repository.common_dir.as_path())
        } else if CAN_MOUNT {
            if !repository.common_dir.starts_with(at) {
                policy.set(&repository.common_dir, Rule::Concealed);
            }
            policy.set(at.join(".git"), Rule::Read(self.note("link.inside", &format!("gitdir: {PRIVATE_GIT}\n"))?));
            policy.set(PRIVATE_GIT, Rule::Read(self.admin.clone()));
            policy
                .set(Path::new(PRIVATE_GIT).join("commondir"), Rule::Read(self.note("commondir.inside", COMMON_GIT)?));
            (Path::new(PRIVATE_GIT), Path::new(COMMON_GIT))
        } else {
            policy.set(&self.admin, Rule::Read(self.admin.clone()));
            (self.admin.as_path(), repository.common_dir.as_path())
        };
        policy.set(common, Rule::Read(repository.common_dir.clone()));
        if let Some(Some(copy)) = without_secrets(&repository.common_dir.join("config"), &self.admin)? {
            policy.set(common.join("config"), Rule::Read(copy));
        }
        let borrowed = fs::read(repository.common_dir.join("objects/info/alternates")).unwrap_or_default();
        borrowed.split(|byte| *byte == b'\n').for_each(|store| policy.show(&path_of(store)));
        if let Some(index) = self.index_that_trusts(&secrets)? {
            policy.set(git.join("index"), Rule::Read(index));
        }
        Ok(())
    }

    fn note(&self, name: &str, text: &str) -> Result<PathBuf> {
        let path = self.scratch_file(name);
        if path.exists() { Ok(path) } else { files::replace(&path, text).map(|()| path) }
    }

    /// `git diff` would fail on a tracked file that it cannot open, unless its index says not to look.
    fn index_that_trusts(&self, secrets: &[&PathBuf]) -> Result<Option<PathBuf>> {
        let own = if self.is_checkout() { &self.repository.git_dir } else { &self.admin }.join("index");
        if secrets.is_empty() || !own.exists() {
            return Ok(None);
        }
        let index = self.scratch_file("index.inside");
        files::remove(&index.with_added_extension("lock"))?;
        super::mirror::copy(&own, &index)?;
        let git = || self.git().env("GIT_INDEX_FILE", &index).env("GIT_LITERAL_PATHSPECS", "1");
        let tracked = git().command("ls-files -z --").args(secrets).run()?;
        git().command("update-index -z --assume-unchanged --stdin").input(tracked).run().map(|_| Some(index))
    }

    /// The secrets that are in the folder and in no revision, as they are in the user's checkout.
    pub fn loose_secrets(&self) -> Result<Vec<PathBuf>> {
        if !self.is_checkout() {
            return Ok(Vec::new());
        }
        // What a package ships under such a name is none of the user's.
        let query =
            "--no-optional-locks ls-files -z --others -x node_modules -x site-packages -x /target -x /.autocode";
        let mut loose = dependencies::paths(&self.git().command(query).run()?);
        loose.retain(|path| scope::is_secret(&path.to_string_lossy()));
        Ok(loose)
    }

    /// What of the engines' project configuration is here, tracked or not.
    pub(super) fn engine_configuration(&self) -> Vec<&'static str> {
        let is_there = |name: &&str| {
            let path = self.dir.join(name);
            path.symlink_metadata().is_ok() && !fs::read_dir(&path).is_ok_and(|mut entries| entries.next().is_none())
        };
        ENGINE_CONFIGURATION.into_iter().filter(is_there).collect()
    }
}
