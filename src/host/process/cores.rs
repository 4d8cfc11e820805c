//! Shares the machine's cores among work that would otherwise all finish last.

use std::num::NonZero;
use std::thread;

use anyhow::Result;
use parking_lot::{Condvar, Mutex};

static BUSY: (Mutex<usize>, Condvar) = (Mutex::new(0), Condvar::new());

pub fn count() -> usize {
    thread::available_parallelism().map_or(1, NonZero::get)
}

pub fn are_all_taken() -> bool {
    *BUSY.0.lock() >= count()
}

/// It is given back when it is dropped.
pub struct Core(());

pub fn take() -> Core {
    let (all, mut busy) = (count(), BUSY.0.lock());
    BUSY.1.wait_while(&mut busy, |busy| *busy >= all);
    *busy += 1;
    Core(())
}

impl Drop for Core {
    fn drop(&mut self) {
        *BUSY.0.lock() -= 1;
        BUSY.1.notify_one();
    }
}

/// What `work` gives for each item, in their order. Each has a thread of its own.
pub fn at_once<T: Send, R: Send>(
    items: impl Iterator<Item = T>,
    work: impl Fn(T) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    thread::scope(|scope| {
        let threads: Vec<_> = items.map(|item| scope.spawn(|| work(item))).collect();
        threads.into_iter().map(|one| one.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))).collect()
    })
}

/// The same for many small items, which share the cores.
pub fn on_every_core<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> Result<Option<R>> + Sync) -> Result<Vec<R>> {
    let share = |items: &[T]| items.iter().filter_map(|item| work(item).transpose()).collect::<Result<Vec<_>>>();
    Ok(at_once(items.chunks(items.len().div_ceil(count()).max(64)), share)?.into_iter().flatten().collect())
}
