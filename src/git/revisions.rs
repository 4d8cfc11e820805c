//! Finds the revision that a person means, and tells whether two hold the same files.

use std::collections::BTreeMap;

use anyhow::{Result, bail};

use super::repository::Repository;
use crate::model::ids::{CommitId, Revision, digest};

impl Repository {
    /// The revision that `name` stands for, with those of its submodules that `initialised` has.
    pub fn revision(&self, name: &str, initialised: &Revision) -> Result<Revision> {
        let resolved = self.resolve(&format!("{name}^{{commit}}"));
        let (commit, tree) = match resolved {
            Ok(Some(found)) if !name.starts_with('-') => found,
            _ => bail!("{name} names no commit here.{}", self.fetch_advice()?),
        };
        let entries = if initialised.submodules.is_empty() {
            BTreeMap::new()
        } else {
            self.entries(&tree)?
        };
        let mut submodules = BTreeMap::new();
        for path in initialised.submodules.keys() {
            if let Some(entry) = entries.get(path) {
                submodules.insert(path.clone(), entry.object.as_str().into());
            }
        }
        Ok(Revision {
            commit,
            tree,
            submodules,
        })
    }

    /// A digest that is the same for two revisions that have the same files, in their submodules too.
    pub fn content_of(&self, revision: &Revision) -> Result<String> {
        let mut trees = vec![revision.tree.clone()];
        for (path, commit) in &revision.submodules {
            trees.extend(self.part(Some(path))?.trees_of(std::slice::from_ref(commit))?);
        }
        Ok(digest(&trees, 32))
    }

    /// Where `revision` left the default branch.
    pub fn fork_point(&self, revision: &Revision) -> Result<String> {
        for branch in ["origin/HEAD", "origin/main", "origin/master", "main", "master", "trunk"] {
            let found = self
                .git()
                .command("merge-base")
                .args([branch, &revision.commit.0])
                .attempt()?;
            let commit = String::from_utf8_lossy(&found.stdout).trim().to_owned();
            // A shallow clone takes its one branch for the default.
            if found.status.success() && (commit != revision.commit.0 || self.fetch_advice()?.is_empty()) {
                return Ok(commit);
            }
        }
        bail!(
            "No base was found on a default branch. Name one with --base REF.{}",
            self.fetch_advice()?
        )
    }

    /// The latest commit that `HEAD` shares with this one, if they share any.
    pub fn shared_with_head(&self, commit: &CommitId) -> Result<Option<CommitId>> {
        let found = self.git().command("merge-base HEAD").args([&commit.0]).attempt()?;
        let shared = String::from_utf8_lossy(&found.stdout);
        Ok(found.status.success().then(|| shared.trim().into()))
    }

    fn fetch_advice(&self) -> Result<&'static str> {
        let is_shallow = self.git().command("rev-parse --is-shallow-repository").text()? == "true";
        Ok(if is_shallow {
            "\nThis clone is shallow. Get the rest: git fetch --unshallow"
        } else {
            ""
        })
    }
}
