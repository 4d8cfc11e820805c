//! The part of a policy that is about a tree: where it appears, and what in it stays out of reach.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::command::{path_of, paths};
pub use super::keys::is_key;
use super::launch_view::VisibleHistory;
use super::repository::Repository;
use super::tree::Tree;
use super::{dependencies, ignored_backup};
use crate::host::fs::files;
use crate::host::sandbox::can_mount;
use crate::host::sandbox::policy::{SandboxPathRule, SandboxPolicy};
use crate::host::secrets::redaction;
use crate::model::scope::{self, ENGINE_CONFIGURATION};
use crate::model::settings::Settings;

/// Where a launch in a copy finds its Git folder.
const VIEW_MOUNT: &str = "/run/autocode/git";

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

    /// Lets a launch write to the tree, and read `history` if it needs Git at all.
    /// `secrets` are paths in the tree that it may not open.
    pub fn confine(
        &self,
        policy: &mut SandboxPolicy,
        secrets: &[PathBuf],
        history: Option<VisibleHistory>,
    ) -> Result<()> {
        let repository = &self.repository;
        let at = self.inside();
        policy.clear(&repository.root);
        policy.set(at, SandboxPathRule::Write(self.dir.clone()));
        if !can_mount() {
            // Nothing in the tree can be closed or replaced. What a Builder changes there is judged afterwards.
            policy.set(&repository.root, SandboxPathRule::Concealed);
            self.close_other_worktrees(policy);
            self.conceal_stores(policy, repository.users_repository());
            if let Some(history) = history {
                let view = self.make_view(history, &[])?;
                policy.set(&view, SandboxPathRule::Read(view.clone()));
                self.link_to_view()?;
            }
            return Ok(());
        }
        // A link that an agent put on the way would lead the mount elsewhere.
        let is_really_there = |path: &Path| {
            self.dir
                .join(path)
                .canonicalize()
                .is_ok_and(|real| real == self.dir.join(path))
        };
        let mut nested = Vec::new();
        let always = ENGINE_CONFIGURATION.iter().chain(&[".git"]).map(PathBuf::from);
        for name in always
            .chain(self.guarded().into_keys())
            .filter(|name| is_really_there(name))
        {
            policy.set(at.join(&name), SandboxPathRule::Read(self.dir.join(&name)));
            if name.ends_with(".git") && name != Path::new(".git") {
                nested.push(name);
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
        self.conceal_stores(policy, repository.users_repository());
        for name in nested.iter().filter(|name| self.dir.join(name).is_dir()) {
            policy.set(at.join(name), SandboxPathRule::Concealed);
        }
        if self.is_checkout() {
            policy.set(at.join(".autocode"), SandboxPathRule::Concealed);
        }
        let Some(history) = history else { return Ok(()) };
        let view = self.make_view(history, &secrets)?;
        if self.is_checkout() {
            return self.mount_views_in_place(policy, view, history, &nested);
        }
        let link = self.write_once("link.inside", &format!("gitdir: {VIEW_MOUNT}\n"))?;
        policy.set(at.join(".git"), SandboxPathRule::Read(link));
        policy.set(VIEW_MOUNT, SandboxPathRule::Read(view));
        Ok(())
    }

    /// Puts a view where the checkout's Git folder is, and one where each submodule's is.
    /// `nested` has the `.git` of each submodule.
    fn mount_views_in_place(
        &self,
        policy: &mut SandboxPolicy,
        view: PathBuf,
        history: VisibleHistory,
        nested: &[PathBuf],
    ) -> Result<()> {
        let mut views = vec![(self.repository.git_dir.clone(), view)];
        for folder in nested.iter().filter_map(|name| name.parent()?.to_str()) {
            // Something else may have that name, and then there is no history to show.
            let Ok(submodule) = self.submodule(folder) else {
                continue;
            };
            let Some(head) = submodule.head()? else { continue };
            let own_history = VisibleHistory {
                of_the_base: &history.of_the_base.of_submodule(head.commit),
                named: &[],
            };
            self.conceal_stores(policy, &submodule.repository);
            views.push((
                submodule.repository.git_dir.clone(),
                submodule.make_view(own_history, &[])?,
            ));
        }
        for (git_dir, view) in &views {
            // A view is read-only, so it needs a folder for each view that is mounted inside it.
            for below in views.iter().flat_map(|(inner, _)| inner.strip_prefix(git_dir)) {
                files::make_folder(&view.join(below))?;
            }
            policy.set(git_dir, SandboxPathRule::Read(view.clone()));
        }
        Ok(())
    }

    /// Hides the Git folder of `repository`, and the stores that it borrows from. An allowed folder may hold them.
    fn conceal_stores(&self, policy: &mut SandboxPolicy, repository: &Repository) {
        let own = &self.repository.common_dir;
        let mut stores = borrowed_stores(&repository.common_dir.join("objects"));
        stores.push(repository.common_dir.clone());
        for store in stores {
            let is_hidden_by_a_copy = !self.is_checkout() && store.starts_with(self.inside());
            if is_hidden_by_a_copy {
                continue;
            }
            // A bare repository may hold its worktrees.
            if !self.inside().starts_with(&store) {
                policy.clear(&store);
            }
            // Within the project's Git folder there will be a view, which has no such path to mount over.
            if store == *own || !store.starts_with(own) {
                policy.set(store, SandboxPathRule::Concealed);
            }
        }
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
            if other.starts_with(root) {
                // Its files are those of another branch.
                policy.clear(&other);
                policy.set(other, SandboxPathRule::Concealed);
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

/// The real paths of the object stores that `objects` has as alternates, and of those that they have in turn.
fn borrowed_stores(objects: &Path) -> Vec<PathBuf> {
    let mut found = Vec::new();
    let mut unread = vec![objects.to_owned()];
    while let Some(store) = unread.pop() {
        let listing = fs::read(store.join("info/alternates")).unwrap_or_default();
        for line in listing.split(|byte| *byte == b'\n').filter(|line| !line.is_empty()) {
            if let Ok(borrowed) = store.join(path_of(line)).canonicalize()
                && !found.contains(&borrowed)
            {
                found.push(borrowed.clone());
                unread.push(borrowed);
            }
        }
    }
    // The refs and reflogs of a lender lie beside its objects.
    let whole = |store: PathBuf| match store.parent() {
        Some(git_folder) if git_folder.join("HEAD").is_file() => git_folder.to_owned(),
        _ => store,
    };
    found.into_iter().map(whole).collect()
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
