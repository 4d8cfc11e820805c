//! The Git folder that a launch is given in place of the repository's.
//!
//! It holds the tree's `HEAD` and index, settings without credentials, and only the history that the launch may read.
//! The runner's own Git never looks at it.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::history_cache::HistoryCache;
use super::history_pack::{PACKS, link_or_copy, share_packs};
use super::mirror;
use super::pack_transfer::is_an_id;
use super::repository::PROJECT_LINK;
use super::tree::Tree;
use crate::host::fs::files;
use crate::host::secrets::settings_files;
use crate::model::ids::CommitId;

/// The folder, in a tree's place, of its view and those of its submodules.
pub(super) const VIEWS: &str = "git-views";

/// The files of the repository's Git folder that a view has too.
const COPIED: [&str; 4] = ["shallow", "info/grafts", "info/exclude", "info/attributes"];
/// These settings describe the layout of the repository's Git folder, and would be wrong for a view.
const LAYOUT_SETTINGS: [&str; 4] = ["bare", "worktree", "worktreeconfig", "refstorage"];

/// What a launch may read besides the history of its tree's `HEAD`.
#[derive(Clone, Copy)]
pub struct VisibleHistory<'a> {
    pub of_the_base: &'a HistoryCache,
    /// The commits that an agent's handoff names.
    pub named: &'a [CommitId],
}

/// The commit that a tree is at.
pub(super) struct TreeHead {
    pub commit: CommitId,
    /// The whole name of the ref that its `HEAD` follows, if it follows one.
    branch: Option<String>,
}

impl Tree {
    pub(super) fn view(&self) -> PathBuf {
        self.place.join(VIEWS).join(self.admin.file_name().unwrap_or_default())
    }

    /// Makes the view anew, for a launch that cannot open `secrets`.
    pub(super) fn make_view(&self, history: VisibleHistory, secrets: &[&PathBuf]) -> Result<PathBuf> {
        let view = self.view();
        files::remove(&view)?;
        for folder in [PACKS, "refs", "info"] {
            files::make_folder(&view.join(folder))?;
        }
        let head = self.head()?;
        let head_file = match &head {
            Some(TreeHead {
                commit,
                branch: Some(branch),
            }) => {
                files::put(&view.join(branch), format!("{commit}\n"))?;
                format!("ref: {branch}\n")
            }
            Some(TreeHead { commit, branch: None }) => format!("{commit}\n"),
            None => "ref: refs/autocode/unborn\n".to_owned(),
        };
        fs::write(view.join("HEAD"), head_file)?;
        if let Some(head) = head {
            self.add_history(&head.commit, history, &view)?;
        }
        self.add_settings(&view)?;
        self.add_index(secrets, &view)?;
        Ok(view)
    }

    /// The folder with the tree's `HEAD` and index. A submodule that was initialised during the run has only the user's.
    fn own_git_folder(&self) -> &Path {
        if self.is_checkout() && !self.has_index() {
            &self.repository.git_dir
        } else {
            &self.admin
        }
    }

    /// `None` for a tree that was never checked out.
    pub(super) fn head(&self) -> Result<Option<TreeHead>> {
        let folder = self.own_git_folder();
        let written = files::text_or_empty(&folder.join("HEAD"));
        if is_an_id(written.trim()) {
            return Ok(Some(TreeHead {
                commit: written.trim().into(),
                branch: None,
            }));
        }
        let git = if folder == self.admin {
            self.git()
        } else {
            self.repository.git()
        };
        let output = git.command("rev-parse HEAD --symbolic-full-name HEAD --").attempt()?;
        let text = String::from_utf8_lossy(&output.stdout);
        let mut lines = text.lines();
        let Some(commit) = lines.next().filter(|line| is_an_id(line)) else {
            return Ok(None);
        };
        Ok(Some(TreeHead {
            commit: commit.into(),
            branch: lines.next().filter(|name| name.starts_with("refs/")).map(str::to_owned),
        }))
    }

    /// Adds the cached history of the base, and one small pack of what `head` and the named commits add to it.
    fn add_history(&self, head: &CommitId, history: VisibleHistory, view: &Path) -> Result<()> {
        let repository = &self.repository;
        let mut wanted = vec![head.0.clone()];
        for commit in history.named {
            // Work that a person has deleted since must not stop the attempt that is told of it.
            if repository.resolve(&commit.0)?.is_some() {
                wanted.push(commit.0.clone());
            }
        }
        // A worker is sent commits without their history, and is not told the run's base.
        let is_a_workers = repository.shown_at.is_some();
        let cached = if is_a_workers {
            repository.received_parent(head)?.unwrap_or(head.clone())
        } else {
            history.of_the_base.base.clone()
        };
        wanted.retain(|commit| *commit != cached.0);
        if !wanted.is_empty() {
            wanted.push(format!("^{cached}"));
            if is_a_workers {
                wanted.push(format!("^{cached}^{{tree}}"));
            }
            share_packs(&self.pack_of(&wanted)?, view)?;
        }
        history.of_the_base.share(repository, &cached, view)
    }

    /// A Git folder with one pack of `revisions`. The last one is kept, since a tree's next launch often wants it too.
    fn pack_of(&self, revisions: &[String]) -> Result<PathBuf> {
        let folder = self.view().with_added_extension("pack");
        let stamp = folder.join("revisions");
        if files::text_or_empty(&stamp) != revisions.join(" ") {
            files::remove(&stamp)?;
            files::remove(&folder)?;
            self.repository.pack_history(revisions, &folder, false)?;
            files::replace(&stamp, revisions.join(" "))?;
        }
        Ok(folder)
    }

    fn add_settings(&self, view: &Path) -> Result<()> {
        let common_dir = &self.repository.common_dir;
        for name in COPIED {
            if let Ok(content) = fs::read(common_dir.join(name)) {
                fs::write(view.join(name), content)?;
            }
        }
        // The main file may include others that lie beside it.
        for entry in files::entries(common_dir) {
            if entry.file_name().to_string_lossy().contains("config")
                && let Ok(content) = fs::read(entry.path())
            {
                fs::write(
                    view.join(entry.file_name()),
                    settings_for_a_view(&String::from_utf8_lossy(&content)),
                )?;
            }
        }
        // Under Landlock, a command that a person types in the tree during a launch comes here too.
        fs::write(view.join(PROJECT_LINK), self.repository.root.as_os_str().as_bytes())?;
        Ok(())
    }

    fn add_index(&self, secrets: &[&PathBuf], view: &Path) -> Result<()> {
        let folder = self.own_git_folder();
        let own = folder.join("index");
        if !own.exists() {
            return Ok(());
        }
        // A split index keeps most of its entries in these.
        for entry in files::entries(folder) {
            if entry.file_name().as_bytes().starts_with(b"sharedindex.") {
                link_or_copy(&entry.path(), &view.join(entry.file_name()))?;
            }
        }
        let index = view.join("index");
        if secrets.is_empty() {
            return link_or_copy(&own, &index);
        }
        // `git diff` would fail on a tracked file that it cannot open, unless the index says not to look.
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
        Ok(())
    }
}

/// A file of Git's settings without its credentials, its layout, and what it says of branches.
fn settings_for_a_view(settings: &str) -> String {
    let mut kept = String::new();
    let mut section = String::new();
    for line in settings_files::lines_without_secrets(settings).split_inclusive('\n') {
        let lowercase = line.trim().to_lowercase();
        if let Some(header) = lowercase.strip_prefix('[') {
            section = header.split([']', ' ', '.']).next().unwrap_or_default().to_owned();
        }
        let key = lowercase.split('=').next().unwrap_or_default().trim();
        let is_about_layout = ["core", "extensions"].contains(&section.as_str()) && LAYOUT_SETTINGS.contains(&key);
        if section != "branch" && !is_about_layout {
            kept += line;
        }
    }
    kept
}
