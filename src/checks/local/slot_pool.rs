//! The bounded pool of scratch copies that all of a process's checks share.

use std::mem;
use std::ops::Deref;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use parking_lot::{Condvar, Mutex, MutexGuard};

use super::build_cache::BuildCacheFolder;
use super::kept_sandbox::KeptSandbox;
use crate::checks::job::spec::BuildCache;
use crate::git::dependencies::DependencyPaths;
use crate::git::repository::Repository;
use crate::git::scratch_copies::Slot;
use crate::git::tree::Tree;
use crate::host::fs::files;
use crate::host::process::cancel::CancelToken;
use crate::host::process::{self, LaunchEnv, cores, memory};
use crate::host::sandbox;
use crate::model::fault::Fault;
use crate::model::ids::Revision;

/// Nothing announces that memory or disk has come free, so a waiting job polls.
const POLL_INTERVAL: Duration = Duration::from_millis(250);

/// The scratch copies of one project. It lends each to one job at a time.
pub struct SlotPool {
    repository: Repository,
    home: PathBuf,
    is_contained: bool,
    pub size: usize,
    /// Held by the one job that watches for room. The others queue for it, and so keep their order.
    queue: Mutex<()>,
    pool: Mutex<SlotPoolState>,
    freed: Condvar,
}

#[derive(Default)]
struct SlotPoolState {
    /// The slot that was used most recently comes last.
    idle: Vec<PooledSlot>,
    busy: usize,
    /// The number of the first slot on disk that we have not tried to take.
    next_number: usize,
}

struct PooledSlot {
    /// It comes first, so that a warm sandbox ends before the slot is free.
    sandbox: KeptSandbox,
    slot: Slot,
    /// What has built in the slot's cache since that was copied, if another job may go on from there.
    cache: Option<(BuildCache, BuildCacheFolder)>,
}

/// The use of one slot, which goes back to the pool when this is dropped.
pub struct SlotLease<'a> {
    slots: &'a SlotPool,
    pooled: Option<Box<PooledSlot>>,
    /// Held until a new slot has been filled, so that the next is admitted on what that left of the disk.
    fill_permit: Option<cores::CpuCoreLease>,
}

impl SlotPool {
    pub fn new(repository: &Repository, home: PathBuf, is_contained: bool) -> SlotPool {
        // Under Landlock all checks have the machine's ports, and two that wanted the same one would fail each other.
        let shares_ports = is_contained && !sandbox::can_mount() && sandbox::backend().is_ok();
        let size = if shares_ports { 1 } else { cores::count() };
        process::make_room_for(size);
        SlotPool {
            repository: repository.clone(),
            home,
            is_contained,
            size,
            queue: Mutex::default(),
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
        let _first_in_queue = self.queue.lock();
        let mut pool = self.pool();
        let mut fill_permit = None;
        loop {
            cancel_token.ensure_not_cancelled()?;
            let is_short = || memory::is_scarce() || files::low_disk_space(&self.home).is_some();
            if !admits(pool.busy, self.size, is_short) {
                fill_permit = None;
                self.freed.wait_for(&mut pool, POLL_INTERVAL);
            } else if pool.idle.is_empty() && fill_permit.is_none() {
                drop(pool);
                fill_permit = Some(cores::take());
                pool = self.pool();
            } else {
                break;
            }
        }
        let source = self.repository.source_of(revision);
        let is_near = |pooled: &PooledSlot| {
            pooled
                .slot
                .last_held()
                .is_some_and(|held| self.repository.source_of(held) == source)
        };
        let fit = |pooled: &PooledSlot| {
            let holds_it = pooled.slot.last_held() == Some(revision);
            (is_near(pooled), pooled.cache_for(build).is_some(), holds_it)
        };
        // A proof goes back and forth between its two sides, and with a slot for each it need not build either again.
        let may_grow = build.is_some() && pool.busy + pool.idle.len() < self.size.min(2);
        let is_usable = |pooled: &PooledSlot| !may_grow || pooled.cache.is_none() || is_near(pooled);
        let usable = (0..pool.idle.len()).filter(|index| is_usable(&pool.idle[*index]));
        let pooled = match usable.max_by_key(|index| fit(&pool.idle[*index])) {
            Some(best) => pool.idle.remove(best),
            None => self.take_another(&mut pool)?,
        };
        pool.busy += 1;
        Ok(SlotLease {
            slots: self,
            pooled: Some(pooled.into()),
            fill_permit,
        })
    }

    fn take_another(&self, pool: &mut SlotPoolState) -> Result<PooledSlot> {
        loop {
            let slot = Slot::take(&self.repository, &self.home, pool.next_number, self.is_contained)?;
            pool.next_number += 1;
            if let Some(slot) = slot {
                return Ok(PooledSlot {
                    slot,
                    sandbox: KeptSandbox::default(),
                    cache: None,
                });
            }
        }
    }

    fn pool(&self) -> MutexGuard<'_, SlotPoolState> {
        self.pool.lock()
    }
}

impl PooledSlot {
    /// The slot's cache, if a job that asks for `build` may use it as it is.
    fn cache_for(&self, build: Option<&BuildCache>) -> Option<&BuildCacheFolder> {
        let (last, folder) = self.cache.as_ref()?;
        let build = build?;
        (last == build || *last == BuildCache::Base).then_some(folder)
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

    /// Fills the slot for an agent or a look. That may change its Git folder, so the next check makes its sandbox anew.
    pub fn load(&mut self, revision: &Revision, dependencies: &Arc<DependencyPaths>) -> Result<()> {
        self.pooled().sandbox = KeptSandbox::default();
        self.load_for_a_check(revision, dependencies)
    }

    pub fn load_for_a_check(&mut self, revision: &Revision, dependencies: &Arc<DependencyPaths>) -> Result<()> {
        let _fill_permit = self.fill_permit.take();
        let pooled = self.pooled();
        if pooled.sandbox.is_warm() {
            if pooled.slot.undo_additions(revision, dependencies) {
                return Ok(());
            }
            pooled.sandbox = KeptSandbox::default();
        }
        let sandbox = mem::take(&mut pooled.sandbox);
        let has_changed = pooled.slot.load(revision, dependencies)?;
        if !has_changed {
            pooled.sandbox = sandbox;
        }
        Ok(())
    }

    pub fn sandbox(&mut self) -> &mut KeptSandbox {
        &mut self.pooled().sandbox
    }

    pub fn launch_env(&mut self, make: impl FnOnce(&Tree) -> Result<LaunchEnv, Fault>) -> Result<LaunchEnv, Fault> {
        let PooledSlot { sandbox, slot, .. } = self.pooled();
        sandbox.launch_env(|| make(&slot.tree))
    }

    /// The build cache for a job that asks for `build`. `copy` makes a new one for the tree, if that is needed.
    pub fn cache_for(
        &mut self,
        build: Option<&BuildCache>,
        copy: impl FnOnce(&Tree) -> Result<BuildCacheFolder>,
    ) -> Result<BuildCacheFolder> {
        let pooled = self.pooled();
        let usable = pooled.cache_for(build).cloned();
        pooled.cache = None;
        let folder = usable.map_or_else(|| pooled.slot.adjust(copy), Ok)?;
        pooled.cache = build.map(|build| (build.clone(), folder.clone()));
        Ok(folder)
    }
}

impl Deref for SlotLease<'_> {
    type Target = Slot;

    fn deref(&self) -> &Slot {
        &self
            .pooled
            .as_ref()
            .expect("it is there until the lease is dropped")
            .slot
    }
}

impl Drop for SlotLease<'_> {
    fn drop(&mut self) {
        let mut pool = self.slots.pool();
        if let Some(pooled) = self.pooled.take() {
            pool.idle.push(*pooled);
        }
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
