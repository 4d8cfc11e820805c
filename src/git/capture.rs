//! Records what an agent has written into its scratch copy, before the copy is thrown away.

use anyhow::Result;

use super::tree::Tree;
use crate::model::ids::TreeId;

impl Tree {
    /// The tracked files as they are now, with those untracked ones that `takes` accepts.
    pub fn capture(&self, takes: impl Fn(&str) -> bool) -> Result<TreeId> {
        self.wait_until_idle()?;
        self.sanitize(&[])?;
        self.snapshot_with(|path| str::from_utf8(path).is_ok_and(&takes))
    }
}
