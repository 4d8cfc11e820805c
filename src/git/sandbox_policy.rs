//! The part of a policy that is about a tree: where it appears, and what in it stays out of reach.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::command::{path_of, paths};
pub use super::keys::is_key;
use super::repository::Repository;
use super::tree::Tree;
use super::{dependencies, ignored_backup, mirror};
use crate::host::fs::{files, records};
use crate::host::sandbox::can_mount;
use crate::host::sandbox::machine::{SettingsFileExposure, without_secrets};
use crate::host::sandbox::policy::{SandboxPathRule, SandboxPolicy};
use crate::host::secrets::redaction;
use crate::model::scope::{self, ENGINE_CONFIGURATION};
use crate::model::settings::Settings;

/// The tree hides the project's own Git folder, so inside the sandbox these stand for its two halves.
const PRIVATE_GIT: &str = "/run/autocode/git";
const COMMON_GIT: &str = "/run/autocode/repository";

/// The folders of a Git folder that are large, and hold no settings.
const GIT_STORES: [&str; 6] = ["objects", "refs", "logs", "lfs", "rr-cache", "hooks"];

impl Tree {
    /// Where a contained launch finds it: at the project's own path, so that absolute paths lead to the copy.
    pub fn inside(&self) -> &Path {
        if can_mount() {
            self.repository.shown_at.as_ref().unwrap_or(&self.repository.root)
        } else {
            &self.dir
        }
    }

    /// The paths of the project that no flag makes writable.
    pub fn protected(&self) -> [PathBuf; 3] {
        let root = &self.repository.root;
        [
            root.join(".autocode"),
            root.join(".git"),
            self.repository.common_dir.clone(),
        ]
    }

    /// Lets a launch write to the tree and read its history. `secrets` are paths in it that it may not open.
    pub fn confine(&self, policy: &mut SandboxPolicy, secrets: &[PathBuf]) -> Result<()> {
        let repository = &self.repository;
        let at = self.inside();
        policy.clear(&repository.root);
        policy.set(at, SandboxPathRule::Write(self.dir.clone()));
        let borrowed = fs::read(repository.common_dir.join("objects/info/alternates")).unwrap_or_default();
        for store in borrowed.split(|byte| *byte == b'\n') {
            policy.show(&path_of(store));
        }
        if !can_mount() {
            // Nothing in the tree can be closed or replaced. What a Builder changes there is judged afterwards.
            policy.set(&repository.root, SandboxPathRule::Concealed);
            self.close_other_worktrees(policy);
            return self.show_git_without_mounts(policy);
        }
        // A link that an agent put on the way would lead the mount elsewhere.
        let is_really_there = |path: &Path| {
            self.dir
                .join(path)
                .canonicalize()
                .is_ok_and(|real| real == self.dir.join(path))
        };
        let always = ENGINE_CONFIGURATION.iter().chain(&[".git"]).map(PathBuf::from);
        for name in always
            .chain(self.guarded().into_keys())
            .filter(|name| is_really_there(name))
        {
            policy.set(at.join(&name), SandboxPathRule::Read(self.dir.join(&name)));
            if name.ends_with(".git") && name != Path::new(".git") {
                self.hide_credentials(policy, &self.dir.join(&name), &at.join(&name))?;
            }
        }
        ignored_backup::protect_originals(self, policy);
        self.close_other_worktrees(policy);
        let secrets: Vec<_> = secrets
            .iter()
            .filter(|path| is_really_there(path) && self.dir.join(path).is_file())
            .collect();
        for path in &secrets {
            policy.set(at.join(path), SandboxPathRule::Secret);
        }
        self.show_git_with_mounts(policy, &secrets)
    }

    /// Lets Git read the history in a launch, and hides the credentials and the records of runs in its folder.
    fn show_git_with_mounts(&self, policy: &mut SandboxPolicy, secrets: &[&PathBuf]) -> Result<()> {
        let repository = &self.repository;
        let at = self.inside();
        let (git, common) = if self.is_checkout() {
            policy.set(at.join(".autocode"), SandboxPathRule::Concealed);
            (repository.git_dir.as_path(), repository.common_dir.as_path())
        } else {
            if !repository.common_dir.starts_with(at) {
                policy.set(&repository.common_dir, SandboxPathRule::Concealed);
            }
            let link = self.write_once("link.inside", &format!("gitdir: {PRIVATE_GIT}\n"))?;
            policy.set(at.join(".git"), SandboxPathRule::Read(link));
            policy.set(PRIVATE_GIT, SandboxPathRule::Read(self.admin.clone()));
            let commondir = self.write_once("commondir.inside", COMMON_GIT)?;
            policy.set(
                Path::new(PRIVATE_GIT).join("commondir"),
                SandboxPathRule::Read(commondir),
            );
            (Path::new(PRIVATE_GIT), Path::new(COMMON_GIT))
        };
        policy.set(common, SandboxPathRule::Read(repository.common_dir.clone()));
        // It is made now, so that a run which starts while this launch is at work is hidden too.
        files::make_folder(&repository.git_dir.join(records::FOLDER)).ok();
        self.hide_credentials(policy, &repository.common_dir, common)?;
        if let Some(index) = self.index_that_trusts(secrets)? {
            policy.set(git.join("index"), SandboxPathRule::Read(index));
        }
        Ok(())
    }

    /// Goes through a Git folder that a launch sees at `shown`, with those of its submodules and worktrees.
    /// It hides their credentials, and their records of runs.
    fn hide_credentials(&self, policy: &mut SandboxPolicy, folder: &Path, shown: &Path) -> Result<()> {
        for entry in files::entries(folder) {
            let Ok(kind) = entry.file_type() else { continue };
            let name = entry.file_name();
            let shown = shown.join(&name);
            let name = name.to_string_lossy();
            let is_in_a_git_folder = || folder.join("HEAD").exists();
            if kind.is_dir() && name == records::FOLDER && is_in_a_git_folder() {
                policy.set(shown, SandboxPathRule::Concealed);
            } else if kind.is_dir() && !(GIT_STORES.contains(&&*name) && is_in_a_git_folder()) {
                self.hide_credentials(policy, &entry.path(), &shown)?;
            } else if !kind.is_file() || name.ends_with(".lock") {
                // A lock may be gone before it could be mounted over.
                continue;
            } else if name.contains("credential") || scope::is_secret(&name) || is_key(&shown) {
                policy.set(shown, SandboxPathRule::Secret);
            } else if name.contains("config")
                && let SettingsFileExposure::CleanCopy(copy) = without_secrets(&entry.path(), &self.admin)?
            {
                policy.set(shown, SandboxPathRule::Read(copy));
            }
        }
        Ok(())
    }

    /// Each worktree of the repository has runs of its own, and a link to Git's folder.
    /// An allowed folder may hold them.
    fn close_other_worktrees(&self, policy: &mut SandboxPolicy) {
        let root = &self.repository.root;
        for other in self.worktrees() {
            // A copy hides what is in the project's folder.
            if other == *root || (other.starts_with(root) && !self.is_checkout()) {
                continue;
            }
            let link = other.join(".git");
            let is_writable = matches!(policy.at(&other), Some((_, SandboxPathRule::Write(_))));
            if is_writable && link.is_file() {
                policy.set(&link, SandboxPathRule::Read(link.clone()));
            }
            let state = other.join(".autocode");
            let state = match state.canonicalize() {
                Ok(real) => real,
                Err(_) if is_writable => state,
                Err(_) => continue,
            };
            policy.clear(&state);
            policy.set(state, SandboxPathRule::Concealed);
        }
    }

    /// The real paths of the repository's registered worktrees, and last that of its main one.
    fn worktrees(&self) -> Vec<PathBuf> {
        let common_dir = &self.repository.common_dir;
        let mut git_links = Vec::new();
        for admin in files::paths_in(&common_dir.join("worktrees")) {
            if let Ok(link) = fs::read(admin.join("gitdir")) {
                git_links.push(admin.join(path_of(link.trim_ascii_end())));
            }
        }
        if common_dir.ends_with(".git") {
            git_links.push(common_dir.clone());
        }
        git_links
            .iter()
            .filter_map(|link| link.parent()?.canonicalize().ok())
            .collect()
    }

    /// Writes a scratch file unless it is there, and returns its path.
    fn write_once(&self, name: &str, text: &str) -> Result<PathBuf> {
        let path = self.scratch_file(name);
        if !path.exists() {
            files::replace(&path, text)?;
        }
        Ok(path)
    }

    /// `git diff` would fail on a tracked file that it cannot open, unless its index says not to look.
    fn index_that_trusts(&self, secrets: &[&PathBuf]) -> Result<Option<PathBuf>> {
        let git_dir = if self.is_checkout() {
            &self.repository.git_dir
        } else {
            &self.admin
        };
        let own = git_dir.join("index");
        if secrets.is_empty() || !own.exists() {
            return Ok(None);
        }
        let index = self.scratch_file("index.inside");
        files::remove(&index.with_added_extension("lock"))?;
        mirror::copy(&own, &index)?;
        let git = || {
            self.git()
                .env("GIT_INDEX_FILE", &index)
                .env("GIT_LITERAL_PATHSPECS", "1")
        };
        let tracked = git().command("ls-files -z --").args(secrets).run()?;
        git()
            .command("update-index -z --assume-unchanged --stdin")
            .input(tracked)
            .run()?;
        Ok(Some(index))
    }

    /// The secrets that are in the folder and in no revision, as they are in the user's checkout.
    pub fn loose_secrets(&self) -> Result<Vec<PathBuf>> {
        if !self.is_checkout() {
            return Ok(Vec::new());
        }
        // What a package ships under such a name is none of the user's.
        let query =
            "--no-optional-locks ls-files -z --others -x node_modules -x site-packages -x /target -x /.autocode";
        let mut loose = paths(&self.git().command(query).run()?);
        let is_a_packages = |path: &Path| {
            path.ancestors()
                .any(|above| dependencies::is_well_known(&self.dir, above))
        };
        loose.retain(|path| scope::is_secret(&path.to_string_lossy()) || (is_key(path) && !is_a_packages(path)));
        Ok(loose)
    }
}

/// The project's files that a launch may read whatever they hold.
/// It may print them too, so their secrets are remembered.
pub fn listed(repository: &Repository, settings: &Settings) -> Result<Vec<PathBuf>> {
    let root = &repository.root;
    let mut listed = repository.included()?;
    let allowed = settings.allow_read.iter().chain(&settings.allow_write).map(Path::new);
    listed.extend(allowed.flat_map(|path| path.strip_prefix(root)).map(Path::to_owned));
    for path in listed
        .iter()
        .filter(|path| scope::is_secret(&path.to_string_lossy()) || is_key(path))
    {
        if let Ok(text) = fs::read_to_string(root.join(path)) {
            redaction::remember_assignments(&text);
        }
    }
    Ok(listed)
}
