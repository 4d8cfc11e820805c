//! The paths of a Builder's tree that configure a program outside the sandbox, such as Git or an engine.
//!
//! Those that are there are mounted read-only. No mount can hold a link or a name that is not there, so each is also
//! compared afterwards with what was written down.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};
use std::time::SystemTime;

use anyhow::Result;

use super::command::{path_of, paths};
use super::tree::Tree;
use crate::host::fs::{files, records};

const RECORD: &str = "guarded";
/// The kernel follows no more links than this in one path.
const MAX_LINKS: usize = 40;

/// A path in the tree, and its target if it is a link.
pub(super) type GuardedPathComponent = (PathBuf, Option<PathBuf>);

impl Tree {
    /// Writes down what is guarded, as a Builder is given the tree.
    pub(super) fn lend(&self) -> Result<()> {
        let submodules = self.gitlinks()?;
        let mut record = Vec::new();
        for (path, link) in self
            .names_to_guard()?
            .into_iter()
            .chain(submodules)
            .flat_map(|name| self.way_to(&name))
        {
            for part in [path, link.unwrap_or_default()] {
                record.extend(bytes(&part));
                record.push(0);
            }
        }
        if self.is_checkout() {
            files::put(&self.lent_marker(), "")?;
        }
        files::replace(&self.scratch_file(RECORD), record)
    }

    /// When a Builder was given the tree, unless its edits have been taken since.
    pub(super) fn lent_at(&self) -> Option<SystemTime> {
        fs::metadata(self.scratch_file(RECORD))
            .ok()
            .as_ref()
            .map(files::changed_at)
    }

    /// Records that the Builder no longer has the tree.
    pub(super) fn take_back(&self) -> Result<()> {
        files::remove(&self.lent_marker())?;
        files::remove(&self.scratch_file(RECORD))
    }

    /// The file that tells other runs that this one's Builder has the checkout, and since when.
    fn lent_marker(&self) -> PathBuf {
        self.repository
            .git_dir
            .join(records::FOLDER)
            .join("lent")
            .join(self.place.file_name().unwrap_or_default())
    }

    /// Why these files of the checkout cannot be taken for the user's, if another run's Builder may have written one.
    pub fn untrusted_settings_reason(&self, settings: &[PathBuf]) -> Option<String> {
        let root = &self.repository.root;
        let own = self.lent_marker();
        for marker in files::paths_in(own.parent()?).filter(|marker| *marker != own) {
            let Ok(lent) = marker.metadata().as_ref().map(files::changed_at) else {
                continue;
            };
            let is_newer = |path: &Path| {
                let target_and_link = [path.metadata(), path.symlink_metadata()];
                target_and_link
                    .iter()
                    .flatten()
                    .any(|found| files::changed_at(found) >= lent)
            };
            let has_changed = |file: &&PathBuf| file.ancestors().take_while(|above| above != root).any(is_newer);
            if let Some(file) = settings.iter().filter(|file| file.exists()).find(has_changed) {
                return Some(format!(
                    "{} changed while the in-place run {} had your checkout, so its Builder may have written it.\n\
                     Let that run go on, which undoes that. If the change is yours, delete {}",
                    file.display(),
                    marker.file_name()?.display(),
                    marker.display()
                ));
            }
        }
        None
    }

    /// The guarded paths as [`Tree::lend`] wrote them down, each with its target if it was a link.
    pub(super) fn guarded(&self) -> BTreeMap<PathBuf, Option<PathBuf>> {
        let record = fs::read(self.scratch_file(RECORD)).unwrap_or_default();
        let parts: Vec<_> = record.split(|byte| *byte == 0).collect();
        let mut guarded = BTreeMap::new();
        for pair in parts.chunks_exact(2) {
            let target = (!pair[1].is_empty()).then(|| path_of(pair[1]));
            guarded.insert(path_of(pair[0]), target);
        }
        guarded
    }

    /// Lists the names to guard, and sanitizes the tree on the way. An ignored folder is left out, since packages and
    /// tests put such names there.
    pub(super) fn names_to_guard(&self) -> Result<Vec<PathBuf>> {
        let mut names = self.sanitize(&[])?;
        let folders = names
            .iter()
            .filter_map(|name| name.parent())
            .filter(|folder| *folder != Path::new(""));
        let folders: Vec<_> = folders
            .flat_map(|folder| [b"./", bytes(folder), b"\0"].concat())
            .collect();
        if !folders.is_empty() {
            let ignored = self
                .git()
                .command("check-ignore -z --no-index --stdin")
                .input(folders)
                .attempt()?;
            let ignored = paths(&ignored.stdout);
            // A link is part of the configuration that holds it, whether that is ignored or not.
            let is_in_ignored = |name: &Path| {
                ignored
                    .iter()
                    .any(|folder| Path::new(".").join(name).parent() == Some(folder))
            };
            let (hidden, plain): (Vec<_>, Vec<_>) = names.into_iter().partition(|name| is_in_ignored(name));
            let held = hidden
                .into_iter()
                .filter(|link| plain.iter().any(|name| link.starts_with(name)));
            names = plain.iter().cloned().chain(held).collect();
        }
        if self.is_checkout() {
            let (settings, hooks) = self.repository.config_files_and_hooks()?;
            names.extend(settings.into_iter().chain(hooks));
        }
        names.sort();
        Ok(names)
    }

    /// The links on the way to `name`, and last what they lead to if it is there. Only those in the tree are given.
    pub(super) fn way_to(&self, name: &Path) -> Vec<GuardedPathComponent> {
        let mut way = Vec::new();
        let mut real = self.dir.clone();
        let mut rest = name.to_owned();
        while way.len() < MAX_LINKS
            && let Some(part) = rest.components().next()
        {
            match part {
                Component::ParentDir => {
                    real.pop();
                }
                Component::CurDir => {}
                _ => real.push(part),
            }
            rest = rest.components().skip(1).collect();
            // A launch finds the tree at the project's path.
            if real == self.repository.root {
                real.clone_from(&self.dir);
            }
            if let Ok(target) = fs::read_link(&real) {
                rest = target.join(rest);
                way.push((real.clone(), Some(target)));
                real.pop();
            }
        }
        if way.len() < MAX_LINKS && real.exists() && real != self.dir {
            way.push((real, None));
        }
        let within = |(path, link): GuardedPathComponent| Some((path.strip_prefix(&self.dir).ok()?.to_owned(), link));
        way.into_iter()
            .filter_map(within)
            .filter(|(path, _)| !path.starts_with(".git"))
            .collect()
    }

    /// Why the user's checkout cannot be given to a Builder, if the runner's own Git would then obey that Builder.
    pub fn in_place_hazard(&self) -> Result<Option<String>> {
        if !self.is_checkout() {
            return Ok(None);
        }
        for (setting, command) in &self.repository.config().filters {
            let words = command.split(|c: char| c.is_whitespace() || "'\"`;&|<>()=".contains(c));
            let mut named = shlex::split(command).unwrap_or_default();
            // What follows a `$(git rev-parse --show-toplevel)` looks like an absolute path.
            named.extend(words.map(|word| word.trim_start_matches('/').to_owned()));
            let is_ours = |word: &&String| self.dir.join(word).is_file() && !self.way_to(Path::new(word)).is_empty();
            if let Some(script) = named.iter().find(is_ours) {
                return Ok(Some(format!("its {setting} runs {script}")));
            }
        }
        let is_unguardable = |file: &&PathBuf| {
            let nearest = file
                .ancestors()
                .find_map(|folder| folder.canonicalize().ok())
                .unwrap_or_default();
            let is_missing =
                !file.exists() && nearest.starts_with(&self.dir) && !nearest.starts_with(self.dir.join(".git"));
            is_missing || self.way_to(file).iter().any(|(_, link)| link.is_some())
        };
        let (settings, _) = self.repository.config_files_and_hooks()?;
        let file = settings.iter().find(is_unguardable);
        Ok(file.map(|file| {
            format!(
                "its configuration includes {}, which is missing or a link",
                file.display()
            )
        }))
    }
}

fn bytes(path: &Path) -> &[u8] {
    path.as_os_str().as_bytes()
}
