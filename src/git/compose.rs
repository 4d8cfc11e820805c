//! Reads files out of revisions, and makes revisions that are part one and part another. No folder is touched.

use std::collections::BTreeMap;
use std::io::BufRead;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use super::command::{quoted, records};
use super::repository::Repository;
use crate::model::ids::{CommitId, Revision, TreeId};

const LISTINGS_KEPT: usize = 3;

/// A file, link or submodule in a tree.
#[derive(Clone, Debug, PartialEq)]
pub struct TreeEntry {
    mode: String,
    pub object: String,
}

impl TreeEntry {
    pub fn is_file(&self) -> bool {
        self.mode.starts_with("100")
    }

    pub fn is_link(&self) -> bool {
        self.mode == "120000"
    }
}

/// A change to one path of a tree.
#[derive(Clone, Debug, PartialEq)]
pub enum TreeEdit {
    Remove,
    Take(TreeEntry),
    /// New content for the file that this entry is.
    Rewrite(TreeEntry, String),
}

/// A commit that is still to be made.
pub(super) struct DraftCommit {
    pub message: String,
    pub edits: BTreeMap<Vec<u8>, TreeEdit>,
}

impl Repository {
    /// Lists a tree. A name that is not UTF-8 is left out, and so stays as the underlying revision has it.
    pub fn entries(&self, tree: &TreeId) -> Result<BTreeMap<String, TreeEntry>> {
        let output = self.listing_of(tree)?;
        let read = |record: &str| {
            let (header, path) = record.split_once('\t')?;
            let [mode, _, object] = header.split(' ').collect::<Vec<_>>()[..] else {
                return None;
            };
            Some((
                path.to_owned(),
                TreeEntry {
                    mode: mode.into(),
                    object: object.into(),
                },
            ))
        };
        Ok(records(&output).flat_map(str::from_utf8).filter_map(read).collect())
    }

    /// What Git prints of a tree. Many steps of a job ask about the same few trees, so the latest are remembered.
    fn listing_of(&self, tree: &TreeId) -> Result<Arc<[u8]>> {
        let known = self.listings.lock().iter().find(|(id, _)| id == tree).cloned();
        let listing = match known {
            Some((_, listing)) => listing,
            None => self.git().command("ls-tree -r -z").args([&tree.0]).run()?.into(),
        };
        let mut listings = self.listings.lock();
        listings.retain(|(id, _)| id != tree);
        listings.push_front((tree.clone(), listing.clone()));
        listings.truncate(LISTINGS_KEPT);
        Ok(listing)
    }

    /// The entries that are regular files.
    pub fn files(&self, tree: &TreeId) -> Result<impl Iterator<Item = (String, TreeEntry)>> {
        Ok(self.entries(tree)?.into_iter().filter(|(_, entry)| entry.is_file()))
    }

    pub fn contents(&self, files: &[&TreeEntry]) -> Result<Vec<Vec<u8>>> {
        if files.is_empty() {
            return Ok(Vec::new());
        }
        let objects: String = files.iter().map(|file| format!("{}\n", file.object)).collect();
        let output = self
            .git()
            .command("cat-file --batch=%(objectsize)")
            .input(objects)
            .run()?;
        let mut rest = &output[..];
        let mut next = || {
            let mut size = String::new();
            rest.read_line(&mut size).ok()?;
            let (content, after) = rest.split_at_checked(size.trim().parse().ok()?)?;
            rest = after.get(1..)?;
            Some(content.to_vec())
        };
        files
            .iter()
            .map(|file| next().with_context(|| format!("Git lacks the object {}", file.object)))
            .collect()
    }

    /// One file of a revision or of its submodules, if it is there.
    pub fn text_at(&self, revision: &Revision, path: &str) -> Result<Option<String>> {
        // The search goes backwards, so that it finds the innermost submodule.
        let in_a_submodule = revision.submodules.iter().rev().find_map(|(folder, commit)| {
            let below = path.strip_prefix(folder)?.strip_prefix('/')?;
            Some((Some(folder.as_str()), commit, below))
        });
        let (submodule, commit, path) = in_a_submodule.unwrap_or((None, &revision.commit, path));
        let name = format!("{commit}:{}", path.replace('\0', "?"));
        let found = self
            .part(submodule)?
            .git()
            .command("cat-file blob")
            .args([name])
            .attempt()?;
        Ok(found
            .status
            .success()
            .then(|| String::from_utf8_lossy(&found.stdout).into_owned()))
    }

    /// The files that match `glob` and hold a line that matches `pattern`.
    pub fn grep(&self, tree: &TreeId, pattern: &str, glob: &str) -> Result<Vec<String>> {
        let found = self
            .git()
            .command("grep -z -l -E --no-color -e")
            .args([pattern, &tree.0, "--", glob])
            .attempt()?;
        let names = records(&found.stdout).flat_map(str::from_utf8);
        Ok(names
            .filter_map(|name| Some(name.split_once(':')?.1.to_owned()))
            .collect())
    }

    /// Makes a revision that is `under` with these edits.
    pub fn compose(&self, under: &Revision, edits: &BTreeMap<String, TreeEdit>) -> Result<Revision> {
        if edits.is_empty() {
            return Ok(under.clone());
        }
        self.with_edits(
            under,
            edits
                .iter()
                .map(|(path, edit)| (path.clone().into_bytes(), edit.clone()))
                .collect(),
        )
    }

    pub(super) fn with_edits(&self, under: &Revision, edits: BTreeMap<Vec<u8>, TreeEdit>) -> Result<Revision> {
        let draft = DraftCommit {
            message: "A variant under test\n".to_owned(),
            edits,
        };
        let mut revisions = self.import(under, &[draft], ["autocode <> 0 +0000"; 2])?;
        let variant = revisions.remove(0);
        let source = self.source_of(under);
        self.variants.lock().insert(variant.commit.clone(), source);
        Ok(variant)
    }

    /// The commit that this command has made `revision` from, or else its own.
    pub fn source_of(&self, revision: &Revision) -> CommitId {
        self.variants
            .lock()
            .get(&revision.commit)
            .unwrap_or(&revision.commit)
            .clone()
    }

    /// Makes a chain of commits on `under` with one process, which reads only the folders that change.
    /// They are kept from Git's garbage collection until this command ends.
    pub(super) fn import(
        &self,
        under: &Revision,
        drafts: &[DraftCommit],
        [author, committer]: [&str; 2],
    ) -> Result<Vec<Revision>> {
        let data = |text: &str| format!("data {}\n{text}\n", text.len());
        let name = self.temporary_refs.fresh_ref();
        let mut script = format!("reset {name}\nfrom {}\n", under.commit);
        for DraftCommit { message, edits } in drafts {
            let mut removals = String::new();
            let mut additions = String::new();
            for (path, edit) in edits {
                let path = quoted(path);
                match edit {
                    TreeEdit::Remove => removals += &format!("D {path}\n"),
                    TreeEdit::Take(TreeEntry { mode, object }) => additions += &format!("M {mode} {object} {path}\n"),
                    TreeEdit::Rewrite(TreeEntry { mode, .. }, text) => {
                        additions += &format!("M {mode} inline {path}\n{}", data(text))
                    }
                }
            }
            script += &format!("commit {name}\nmark :1\nauthor {author}\ncommitter {committer}\n");
            script += &format!("{}{removals}{additions}\nget-mark :1\nls :1 \"\"\n", data(message));
        }
        let git = self.git().setting("core.fsync=none").setting("core.ignoreCase=false");
        let output = git.command("fast-import --quiet").input(script).text()?;
        // For each commit Git prints its id, and then its tree's mode, type and id.
        let words: Vec<_> = output.split_whitespace().collect();
        ensure!(words.len() == 4 * drafts.len(), "git fast-import said {output:?}");
        let revision = |words: &[&str]| Revision {
            commit: words[0].into(),
            tree: words[3].into(),
            ..under.clone()
        };
        Ok(words.chunks(4).map(revision).collect())
    }

    /// The edits that lead from one tree to another.
    pub(super) fn edits(&self, from: &TreeId, to: &TreeId) -> Result<BTreeMap<Vec<u8>, TreeEdit>> {
        let mut edits = BTreeMap::new();
        // The differences are taken backwards, so that `before` is what the path has in `to`.
        for difference in self.differences(to, from)? {
            let edit = match difference.before.split_once(' ') {
                Some((mode, object)) if difference.status != 'A' => TreeEdit::Take(TreeEntry {
                    mode: mode.into(),
                    object: object.into(),
                }),
                _ => TreeEdit::Remove,
            };
            edits.insert(difference.path, edit);
        }
        Ok(edits)
    }
}
