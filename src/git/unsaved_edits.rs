//! Looks at the edits of Builders that are still at work. Neither their trees nor their indexes are written.

use std::collections::BTreeMap;

use anyhow::Result;

use super::snapshot::copy_index;
use super::tree::Tree;
use super::workspace::Workspace;
use crate::model::ids::{Revision, TreeId};

impl Workspace {
    /// `source`, with what each of these workspaces has changed since `start`. It lasts until this command ends.
    pub fn with_edits_of(&self, builders: &[Workspace], start: &Revision, source: &Revision) -> Result<Revision> {
        let repository = self.repository();
        let mut edits = BTreeMap::new();
        for builder in builders.iter().filter(|builder| builder.tree.has_index()) {
            edits.extend(repository.edits(&start.tree, &builder.tree.peek()?)?);
        }
        if edits.is_empty() {
            return Ok(source.clone());
        }
        repository.with_edits(source, edits)
    }
}

impl Tree {
    /// Records the files as they are now, through a copy of the index.
    fn peek(&self) -> Result<TreeId> {
        let folder = tempfile::tempdir_in(&self.admin)?;
        let index = folder.path().join("index");
        copy_index(&self.admin.join("index"), &index)?;
        let is_no_repository = |path: &[u8]| !path.ends_with(b"/");
        self.unrecorded_files(is_no_repository)?
            .record(|| self.git().env("GIT_INDEX_FILE", &index))
    }
}
