//! Reads files out of revisions, and makes revisions that are part one and part another. No folder is touched.

use std::collections::BTreeMap;
use std::io::BufRead;

use anyhow::{Context, Result, bail};

use super::git::records;
use super::repository::Repository;
use crate::run::ids::{Revision, TreeId};

/// A file, link or submodule in a tree.
#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    mode: String,
    object: String,
}

impl Entry {
    pub fn is_file(&self) -> bool {
        self.mode.starts_with("100")
    }
}

#[derive(Clone, Debug)]
pub enum Edit {
    Remove,
    Take(Entry),
    /// New content for the file that this entry is.
    Rewrite(Entry, String),
}

impl Repository {
    /// A name that is not UTF-8 is left out, and so stays as the underlying revision has it.
    pub fn entries(&self, tree: &TreeId) -> Result<BTreeMap<String, Entry>> {
        let output = self.git().command("ls-tree -r -z").args([&tree.0]).run()?;
        let read = |record: &str| {
            let (header, path) = record.split_once('\t')?;
            let [mode, _, object] = header.split(' ').collect::<Vec<_>>()[..] else { return None };
            Some((path.to_owned(), Entry { mode: mode.into(), object: object.into() }))
        };
        Ok(records(&output).flat_map(str::from_utf8).filter_map(read).collect())
    }

    pub fn contents(&self, files: &[&Entry]) -> Result<Vec<Vec<u8>>> {
        if files.is_empty() {
            return Ok(Vec::new());
        }
        let objects: String = files.iter().map(|file| format!("{}\n", file.object)).collect();
        let output = self.git().command("cat-file --batch=%(objectsize)").input(objects).run()?;
        let mut rest = &output[..];
        let mut next = || {
            let mut size = String::new();
            rest.read_line(&mut size).ok()?;
            let (content, after) = rest.split_at_checked(size.trim().parse().ok()?)?;
            rest = after.get(1..)?;
            Some(content.to_vec())
        };
        files.iter().map(|file| next().with_context(|| format!("Git lacks the object {}", file.object))).collect()
    }

    /// The old path of each file that has moved, by its new one.
    pub fn renames(&self, from: &TreeId, to: &TreeId) -> Result<BTreeMap<String, String>> {
        let output =
            self.git().command("diff-tree -r -z -M --name-status --diff-filter=R").args([&from.0, &to.0]).run()?;
        let words: Vec<_> = records(&output).map(|word| String::from_utf8_lossy(word).into_owned()).collect();
        Ok(words.chunks_exact(3).map(|words| (words[2].clone(), words[1].clone())).collect())
    }

    /// The files that match `glob` and hold a line that matches `pattern`.
    pub fn grep(&self, tree: &TreeId, pattern: &str, glob: &str) -> Result<Vec<String>> {
        let found = self.git().command("grep -z -l -E --no-color -e").args([pattern, &tree.0, "--", glob]).attempt()?;
        let names = records(&found.stdout).flat_map(str::from_utf8);
        Ok(names.filter_map(|name| Some(name.split_once(':')?.1.to_owned())).collect())
    }

    pub fn compose(&self, under: &Revision, edits: &BTreeMap<String, Edit>) -> Result<Revision> {
        if edits.is_empty() {
            return Ok(under.clone());
        }
        let (mut removals, mut additions) = (String::new(), String::new());
        for (path, edit) in edits {
            match edit {
                Edit::Remove => removals += &format!("0 {}\t{path}\0", "0".repeat(under.tree.0.len())),
                Edit::Take(Entry { mode, object }) => additions += &format!("{mode} {object}\t{path}\0"),
                Edit::Rewrite(Entry { mode, .. }, text) => {
                    let object = self.git().command("hash-object -w --stdin").input(text.as_str()).text()?;
                    additions += &format!("{mode} {object}\t{path}\0");
                }
            }
        }
        let folder = tempfile::tempdir()?;
        let git = || {
            self.git()
                .setting("core.splitIndex=false")
                .setting("core.sparseCheckout=false")
                .env("GIT_INDEX_FILE", folder.path().join("index"))
        };
        git().command("read-tree").args([&under.tree.0]).run()?;
        git().command("update-index -z --add --replace --index-info").input(removals + &additions).run()?;
        let tree = TreeId(git().command("write-tree").text()?);
        Ok(Revision { commit: self.commit(&tree, &[&under.commit], "A variant under test\n")?, tree, ..under.clone() })
    }

    /// The revision that `name` stands for, with those of its submodules that `initialised` has.
    pub fn revision(&self, name: &str, initialised: &Revision) -> Result<Revision> {
        let Some((commit, tree)) =
            self.resolve(&format!("{name}^{{commit}}")).ok().flatten().filter(|_| !name.starts_with('-'))
        else {
            bail!("{name} names no commit here.{}", self.fetch_advice()?);
        };
        let entries = if initialised.submodules.is_empty() { BTreeMap::new() } else { self.entries(&tree)? };
        let pinned = initialised
            .submodules
            .keys()
            .filter_map(|path| Some((path.clone(), entries.get(path)?.object.as_str().into())));
        Ok(Revision { submodules: pinned.collect(), commit, tree })
    }

    /// Where `revision` left the default branch.
    pub fn fork_point(&self, revision: &Revision) -> Result<String> {
        for branch in ["origin/HEAD", "origin/main", "origin/master", "main", "master", "trunk"] {
            let found = self.git().command("merge-base").args([branch, &revision.commit.0]).attempt()?;
            let commit = String::from_utf8_lossy(&found.stdout).trim().to_owned();
            // A shallow clone takes its one branch for the default.
            if found.status.success() && (commit != revision.commit.0 || self.fetch_advice()?.is_empty()) {
                return Ok(commit);
            }
        }
        bail!("No base was found on a default branch. Name one with --base REF.{}", self.fetch_advice()?)
    }

    fn fetch_advice(&self) -> Result<&'static str> {
        let is_shallow = self.git().command("rev-parse --is-shallow-repository").text()? == "true";
        Ok(if is_shallow { "\nThis clone is shallow. Get the rest: git fetch --unshallow" } else { "" })
    }
}
