//! The bounded pool of scratch copies that all of a process's checks share.

use std::ops::Deref;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::checks::job::BuildCache;
use crate::git::dependencies::Dependencies;
use crate::git::repository::Repository;
use crate::git::scratch_copies::Slot;
use crate::git::tree::Tree;
use crate::host::fs::files;
use crate::host::process::cancel::CancelToken;
use crate::host::process::{self, LaunchEnv, cores, memory};
use crate::host::sandbox;
use crate::model::fault::Fault;
use crate::model::ids::Revision;

/// Nothing announces that memory or disk has come free.
const LOOK_AGAIN: Duration = Duration::from_millis(250);

pub struct SlotPool {
    repository: Repository,
    home: PathBuf,
    is_contained: bool,
    pub size: usize,
    /// Held by the one job that watches for room. The others queue for it, and so keep their order.
    door: Mutex<()>,
    pool: Mutex<PoolState>,
    freed: Condvar,
}

#[derive(Default)]
struct PoolState {
    /// The last to be used comes last.
    idle: Vec<PooledSlot>,
    busy: usize,
    /// The number of the first slot on disk that we have not tried to take.
    untried: usize,
    /// The cache of the last build of a base.
    warm: Option<PathBuf>,
}

struct PooledSlot {
    slot: Slot,
    /// It stands for as long as the slot's content does.
    launch_env: Option<LaunchEnv>,
    /// What the passing cache was last used for, and where it is.
    cache: Option<(BuildCache, PathBuf)>,
}

/// A slot, until this is dropped.
pub struct SlotLease<'a> {
    slots: &'a SlotPool,
    pooled: Option<Box<PooledSlot>>,
    /// Held until a new slot has been filled, so that the next is admitted on what that left of the disk.
    founding: Option<cores::Core>,
}

impl SlotPool {
    pub fn new(repository: &Repository, home: PathBuf, is_contained: bool) -> SlotPool {
        // Under Landlock all checks have the machine's ports, and two that wanted the same one would fail each other.
        let shares_ports = is_contained && !sandbox::can_mount() && sandbox::backend().is_ok();
        let (repository, size) = (repository.clone(), if shares_ports { 1 } else { cores::count() });
        process::make_room_for(size);
        SlotPool {
            repository,
            home,
            is_contained,
            size,
            door: Mutex::default(),
            pool: Mutex::default(),
            freed: Condvar::new(),
        }
    }

    /// Waits for room, and takes the slot that has the least to do to run such a job.
    pub fn lease(
        &self,
        revision: &Revision,
        build: Option<&BuildCache>,
        cancel_token: &CancelToken,
    ) -> Result<SlotLease<'_>> {
        let _door = self.door.lock();
        let (mut pool, mut founding) = (self.pool(), None);
        loop {
            cancel_token.ensure_not_cancelled()?;
            let is_short = || memory::is_scarce() || files::scarce_room(&self.home).is_some();
            if !admits(pool.busy, self.size, is_short) {
                founding = None;
                self.freed.wait_for(&mut pool, LOOK_AGAIN);
            } else if pool.idle.is_empty() && founding.is_none() {
                drop(pool);
                founding = Some(cores::take());
                pool = self.pool();
            } else {
                break;
            }
        }
        let fit = |pooled: &PooledSlot| {
            let has_cache = pooled.cache.as_ref().is_some_and(|(last, _)| Some(last) == build);
            (has_cache, pooled.slot.last_held() == Some(revision))
        };
        let pooled = match (0..pool.idle.len()).max_by_key(|index| fit(&pool.idle[*index])) {
            Some(best) => pool.idle.remove(best),
            None => self.take_another(&mut pool)?,
        };
        pool.busy += 1;
        Ok(SlotLease { slots: self, pooled: Some(pooled.into()), founding })
    }

    fn take_another(&self, pool: &mut PoolState) -> Result<PooledSlot> {
        loop {
            let slot = Slot::take(&self.repository, &self.home, pool.untried, self.is_contained)?;
            pool.untried += 1;
            if let Some(slot) = slot {
                return Ok(PooledSlot { slot, launch_env: None, cache: None });
            }
        }
    }

    fn pool(&self) -> MutexGuard<'_, PoolState> {
        self.pool.lock()
    }
}

/// One job always runs, since waiting would free nothing.
fn admits(busy: usize, size: usize, is_short: impl Fn() -> bool) -> bool {
    busy == 0 || busy < size && !is_short()
}

impl SlotLease<'_> {
    fn pooled(&mut self) -> &mut PooledSlot {
        self.pooled.as_mut().expect("it is there until the lease is dropped")
    }

    pub fn load(&mut self, revision: &Revision, dependencies: &Arc<Dependencies>) -> Result<()> {
        let (_founding, pooled) = (self.founding.take(), self.pooled());
        let launch_env = pooled.launch_env.take();
        pooled.launch_env = if pooled.slot.load(revision, dependencies)? { None } else { launch_env };
        Ok(())
    }

    pub fn launch_env(&mut self, make: impl FnOnce(&Tree) -> Result<LaunchEnv, Fault>) -> Result<LaunchEnv, Fault> {
        let PooledSlot { launch_env, slot, .. } = self.pooled();
        let known = launch_env.take().map_or_else(|| make(&slot.tree), Ok)?;
        Ok(launch_env.insert(known).clone())
    }

    /// It may empty the tree, so it comes before `load`.
    pub fn cache_for(&mut self, build: &BuildCache) -> Result<PathBuf> {
        let (slots, own) = (self.slots, self.tree.lasting_cache()?);
        let pooled = self.pooled();
        match &pooled.cache {
            _ if *build == BuildCache::Base => Ok(slots.pool().warm.insert(own).clone()),
            Some((last, cache)) if last == build => Ok(cache.clone()),
            _ => {
                pooled.cache = None;
                let lasting = slots.pool().warm.clone().unwrap_or(own);
                Ok(pooled.cache.insert((build.clone(), pooled.slot.tree.passing_cache(&lasting)?)).1.clone())
            }
        }
    }
}

impl Deref for SlotLease<'_> {
    type Target = Slot;

    fn deref(&self) -> &Slot {
        &self.pooled.as_ref().expect("it is there until the lease is dropped").slot
    }
}

impl Drop for SlotLease<'_> {
    fn drop(&mut self) {
        let mut pool = self.slots.pool();
        pool.idle.extend(self.pooled.take().map(|pooled| *pooled));
        pool.busy -= 1;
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
