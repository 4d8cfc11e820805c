//! A scratch copy's build caches. The one that outlives a candidate is written by a base's build alone.
//!
//! Cargo goes by modification times.
//! Those are sound here because a copy rewrites each file that it changes, and keeps its caches to itself.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::mirror;
use super::tree::Tree;
use crate::host::fs::files;

impl Tree {
    /// The build cache for a base, which is kept from one candidate to the next.
    pub fn base_cache(&self) -> Result<PathBuf> {
        let cache = self.place.join("lasting/cache");
        files::make_folder(&cache)?;
        Ok(cache)
    }

    /// The build cache for anything but a base. It starts as a copy of `lasting`.
    pub fn candidate_cache(&self, lasting: &Path) -> Result<PathBuf> {
        let from = lasting.parent().unwrap_or(lasting);
        mirror::refresh(from, &self.place, &["cache".into()], &self.place.join("cached"), false)?;
        if !lasting.starts_with(&self.place) {
            // The next checkout makes each file newer than anything that another copy built.
            files::remove(&self.dir)?;
        }
        Ok(self.place.join("cache"))
    }
}
