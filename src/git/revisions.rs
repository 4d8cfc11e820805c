//! Finds the revision that a person means, and tells whether two hold the same files.

use std::collections::BTreeMap;

use anyhow::{Result, bail};

use super::repository::Repository;
use crate::model::ids::{Revision, digest};

impl Repository {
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

    /// The same for two revisions that have the same files, in their submodules too.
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
