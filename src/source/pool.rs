//! Scratch copies, kept between uses and between runs, and moved from one revision to the next by difference.

use std::path::Path;

use anyhow::Result;

use super::dependencies::Dependencies;
use super::repository::Repository;
use super::tree::Tree;
use crate::host::files;
use crate::host::lock::Lock;
use crate::run::ids::Revision;

/// A scratch copy that is ours until it is dropped. Whatever is written to it is thrown away.
pub struct Slot {
    pub tree: Tree,
    _lease: Lock,
}

/// The first free slot, holding `revision`, its dependencies, and nothing else.
pub fn lease(repository: &Repository, home: &Path, revision: &Revision, dependencies: &Dependencies) -> Result<Slot> {
    let slots = home.join("slots");
    files::make_folder(&slots)?;
    let mut number = 0;
    loop {
        if let Some(lease) = Lock::try_take(&slots.join(format!("{number}.lock")))? {
            let tree = Tree::within(repository, slots.join(number.to_string()));
            // Its last user may have left anything there. Nothing in it is precious, so a fresh start mends all.
            fill(&tree, revision, dependencies)
                .or_else(|_| files::remove(&tree.place).and_then(|()| fill(&tree, revision, dependencies)))?;
            return Ok(Slot { tree, _lease: lease });
        }
        number += 1;
    }
}

/// Removes the slots that nobody is using.
pub fn drain(home: &Path) -> Result<()> {
    let slots = home.join("slots");
    let locks = (0..).map(|number| slots.join(format!("{number}.lock"))).take_while(|lock| lock.exists());
    for lock in locks {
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
