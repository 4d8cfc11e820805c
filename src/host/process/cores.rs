//! Shares the machine's cores among work that would otherwise all finish last.

use std::num::NonZero;
use std::thread;

use anyhow::Result;
use parking_lot::{Condvar, Mutex};

static BUSY_CORES: Mutex<usize> = Mutex::new(0);
static CORE_FREED: Condvar = Condvar::new();

pub fn count() -> usize {
    thread::available_parallelism().map_or(1, NonZero::get)
}

pub fn are_all_taken() -> bool {
    *BUSY_CORES.lock() >= count()
}

/// The use of one core, which is given back when this is dropped.
pub struct CpuCoreLease(());

/// Waits until a core is free.
pub fn take() -> CpuCoreLease {
    let total = count();
    let mut busy = BUSY_CORES.lock();
    CORE_FREED.wait_while(&mut busy, |busy| *busy >= total);
    *busy += 1;
    CpuCoreLease(())
}

impl Drop for CpuCoreLease {
    fn drop(&mut self) {
        *BUSY_CORES.lock() -= 1;
        CORE_FREED.notify_one();
    }
}

/// Runs `work` on each item in a thread of its own, and returns the results in the order of the items.
pub fn at_once<T: Send, R: Send>(
    items: impl Iterator<Item = T>,
    work: impl Fn(T) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    thread::scope(|scope| {
        let threads: Vec<_> = items.map(|item| scope.spawn(|| work(item))).collect();
        let mut results = Vec::new();
        for thread in threads {
            let result = thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            results.push(result?);
        }
        Ok(results)
    })
}

/// Like [`at_once`], for many small items. They are divided among the cores, and a result of `None` is left out.
pub fn on_every_core<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> Result<Option<R>> + Sync) -> Result<Vec<R>> {
    let work_on_chunk = |chunk: &[T]| {
        chunk
            .iter()
            .filter_map(|item| work(item).transpose())
            .collect::<Result<Vec<_>>>()
    };
    let chunk_size = items.len().div_ceil(count()).max(64);
    let results = at_once(items.chunks(chunk_size), work_on_chunk)?;
    Ok(results.into_iter().flatten().collect())
}
