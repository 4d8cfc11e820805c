//! The bounded pool of scratch copies that all of a process's checks share.

use std::ops::Deref;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use parking_lot::{Condvar, Mutex, MutexGuard};

use super::job::Build;
use crate::host::leash::Leash;
use crate::host::process::{self, Site};
use crate::host::{boundary, cores, files, memory};
use crate::run::ids::Revision;
use crate::source::dependencies::Dependencies;
use crate::source::pool::Slot;
use crate::source::repository::Repository;
use crate::source::tree::Tree;

/// Nothing announces that memory or disk has come free.
const LOOK_AGAIN: Duration = Duration::from_millis(250);

pub struct Slots {
    repository: Repository,
    home: PathBuf,
    is_contained: bool,
    pub size: usize,
    /// Held by the one job that watches for room. The others queue for it, and so keep their order.
    door: Mutex<()>,
    rack: Mutex<Rack>,
    freed: Condvar,
}

#[derive(Default)]
struct Rack {
    /// The last to be used comes last.
    idle: Vec<Berth>,
    busy: usize,
    /// The number of the first slot on disk that we have not tried to take.
    untried: usize,
    /// The cache of the last build of a base.
    warm: Option<PathBuf>,
}

struct Berth {
    slot: Slot,
    /// It stands for as long as the slot's content does.
    site: Option<Site>,
    /// What the passing cache was last used for, and where it is.
    cache: Option<(Build, PathBuf)>,
}

/// A slot, until this is dropped.
pub struct Lease<'a> {
    slots: &'a Slots,
    berth: Option<Box<Berth>>,
    /// Held until a new slot has been filled, so that the next is admitted on what that left of the disk.
    founding: Option<cores::Core>,
}

impl Slots {
    pub fn new(repository: &Repository, home: PathBuf, is_contained: bool) -> Slots {
        // Under Landlock all checks have the machine's ports, and two that wanted the same one would fail each other.
        let shares_ports = is_contained && !boundary::can_mount() && boundary::backend().is_ok();
        let (repository, size) = (repository.clone(), if shares_ports { 1 } else { cores::count() });
        process::make_room_for(size);
        Slots {
            repository,
            home,
            is_contained,
            size,
            door: Mutex::default(),
            rack: Mutex::default(),
            freed: Condvar::new(),
        }
    }

    /// Waits for room, and takes the slot that has the least to do to run such a job.
    pub fn lease(&self, revision: &Revision, build: Option<&Build>, leash: &Leash) -> Result<Lease<'_>> {
        let _door = self.door.lock();
        let (mut rack, mut founding) = (self.rack(), None);
        loop {
            leash.ensure_uncut()?;
            let is_short = || memory::is_scarce() || files::scarce_room(&self.home).is_some();
            if !admits(rack.busy, self.size, is_short) {
                founding = None;
                self.freed.wait_for(&mut rack, LOOK_AGAIN);
            } else if rack.idle.is_empty() && founding.is_none() {
                drop(rack);
                founding = Some(cores::take());
                rack = self.rack();
            } else {
                break;
            }
        }
        let fit = |berth: &Berth| {
            let has_cache = berth.cache.as_ref().is_some_and(|(last, _)| Some(last) == build);
            (has_cache, berth.slot.last_held() == Some(revision))
        };
        let berth = match (0..rack.idle.len()).max_by_key(|index| fit(&rack.idle[*index])) {
            Some(best) => rack.idle.remove(best),
            None => self.take_another(&mut rack)?,
        };
        rack.busy += 1;
        Ok(Lease { slots: self, berth: Some(berth.into()), founding })
    }

    fn take_another(&self, rack: &mut Rack) -> Result<Berth> {
        loop {
            let slot = Slot::take(&self.repository, &self.home, rack.untried, self.is_contained)?;
            rack.untried += 1;
            if let Some(slot) = slot {
                return Ok(Berth { slot, site: None, cache: None });
            }
        }
    }

    fn rack(&self) -> MutexGuard<'_, Rack> {
        self.rack.lock()
    }
}

/// One job always runs, since waiting would free nothing.
fn admits(busy: usize, size: usize, is_short: impl Fn() -> bool) -> bool {
    busy == 0 || busy < size && !is_short()
}

impl Lease<'_> {
    fn berth(&mut self) -> &mut Berth {
        self.berth.as_mut().expect("it is there until the lease is dropped")
    }

    pub(super) fn load(&mut self, revision: &Revision, dependencies: &Arc<Dependencies>) -> Result<()> {
        let (_founding, berth) = (self.founding.take(), self.berth());
        let site = berth.site.take();
        berth.site = if berth.slot.load(revision, dependencies)? { None } else { site };
        Ok(())
    }

    pub(super) fn site(&mut self, make: impl FnOnce(&Tree) -> Result<Site>) -> Result<Site> {
        let Berth { site, slot, .. } = self.berth();
        let known = site.take().map_or_else(|| make(&slot.tree), Ok)?;
        Ok(site.insert(known).clone())
    }

    /// It may empty the tree, so it comes before `load`.
    pub(super) fn cache_for(&mut self, build: &Build) -> Result<PathBuf> {
        let (slots, own) = (self.slots, self.tree.lasting_cache()?);
        let berth = self.berth();
        match &berth.cache {
            _ if *build == Build::Base => Ok(slots.rack().warm.insert(own).clone()),
            Some((last, cache)) if last == build => Ok(cache.clone()),
            _ => {
                berth.cache = None;
                let lasting = slots.rack().warm.clone().unwrap_or(own);
                Ok(berth.cache.insert((build.clone(), berth.slot.tree.passing_cache(&lasting)?)).1.clone())
            }
        }
    }
}

impl Deref for Lease<'_> {
    type Target = Slot;

    fn deref(&self) -> &Slot {
        &self.berth.as_ref().expect("it is there until the lease is dropped").slot
    }
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        let mut rack = self.slots.rack();
        rack.idle.extend(self.berth.take().map(|berth| *berth));
        rack.busy -= 1;
        self.slots.freed.notify_one();
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_machine_that_is_short_of_memory_or_disk_runs_one_job_at_a_time() {
        let admitted = |is_short| (0..5).filter(|busy| super::admits(*busy, 3, || is_short)).count();
        assert_eq!((admitted(false), admitted(true)), (3, 1));
    }
}
