//! Scratch copies, kept between uses and between runs, and moved from one revision to the next by difference.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;

use super::dependencies::Dependencies;
use super::repository::Repository;
use super::tree::Tree;
use crate::host::fs::files;
use crate::host::fs::lock::Lock;
use crate::host::fs::write_watcher::Tripwire;
use crate::model::ids::Revision;

/// A scratch copy that is ours until it is dropped. Whatever is written to it is thrown away.
pub struct Slot {
    pub tree: Tree,
    is_contained: bool,
    load: Option<Load>,
    _lease: Lock,
}

/// What a slot was last filled with, and the means to tell that it still holds just that.
struct Load {
    revision: Revision,
    dependencies: Arc<Dependencies>,
    tripwire: Tripwire,
}

impl Slot {
    /// `None` if someone else has the one with this number.
    pub fn take(repository: &Repository, home: &Path, number: usize, is_contained: bool) -> Result<Option<Slot>> {
        let slots = home.join("slots");
        files::make_folder(&slots)?;
        let tree = Tree::within(repository, slots.join(number.to_string()));
        let lease = Lock::try_take(&slots.join(format!("{number}.lock")))?;
        Ok(lease.map(|lease| Slot { tree, is_contained, load: None, _lease: lease }))
    }

    pub fn last_held(&self) -> Option<&Revision> {
        self.load.as_ref().map(|load| &load.revision)
    }

    fn is_untouched(&self) -> bool {
        self.load.as_ref().is_some_and(|load| !Lock::is_held(&self.tree.guard()) && !load.tripwire.is_tripped())
    }

    /// The tracked files that differ from what it was loaded with.
    pub fn edited(&self) -> Result<Vec<String>> {
        if self.is_untouched() { Ok(Vec::new()) } else { self.tree.edited() }
    }

    /// Makes it hold `revision`, its dependencies, and nothing else. False if it already did.
    pub fn load(&mut self, revision: &Revision, dependencies: &Arc<Dependencies>) -> Result<bool> {
        let (tree, is_untouched) = (&self.tree, self.is_untouched());
        let untouched = self.load.take().filter(|load| is_untouched && Arc::ptr_eq(&load.dependencies, dependencies));
        if untouched.as_ref().is_some_and(|load| load.revision == *revision) {
            self.load = untouched;
            return Ok(false);
        }
        let filled = match untouched.is_some_and(|load| load.revision.submodules == revision.submodules) {
            true => tree.advance(&revision.commit).and_then(|()| dependencies.mirror_into(tree)),
            false => fill(tree, revision, dependencies),
        };
        // Its last user may have left anything there. Nothing in it is precious, so a fresh start mends all.
        filled.or_else(|_| files::remove(&tree.place).and_then(|()| fill(tree, revision, dependencies)))?;
        // Only a sandbox keeps a launch from the index.
        let tripwire = Tripwire::lay(&[&*tree.dir, &tree.admin][..if self.is_contained { 1 } else { 2 }]);
        self.load =
            tripwire.map(|tripwire| Load { revision: revision.clone(), dependencies: dependencies.clone(), tripwire });
        Ok(true)
    }
}

/// How many there are, and how many of them are in use.
pub fn count(home: &Path) -> (usize, usize) {
    let made: Vec<_> = locks(home).filter(|lock| lock.with_extension("").exists()).collect();
    (made.len(), made.iter().filter(|lock| Lock::is_held(lock)).count())
}

fn locks(home: &Path) -> impl Iterator<Item = PathBuf> {
    (0..).map(|number| home.join(format!("slots/{number}.lock"))).take_while(|lock| lock.exists())
}

/// Removes the slots that nobody is using.
pub fn drain(home: &Path) -> Result<()> {
    for lock in locks(home) {
        if let Some(_lease) = Lock::try_take(&lock)? {
            files::remove(&lock.with_extension(""))?;
        }
    }
    Ok(())
}

pub fn fill(tree: &Tree, revision: &Revision, dependencies: &Dependencies) -> Result<()> {
    tree.reset(revision, &dependencies.entries)?;
    dependencies.mirror_into(tree)
}
