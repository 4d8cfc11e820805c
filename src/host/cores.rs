//! Shares the machine's cores among work that would otherwise all finish last.

use std::num::NonZero;
use std::sync::{Condvar, Mutex, PoisonError};
use std::thread;

static BUSY: (Mutex<usize>, Condvar) = (Mutex::new(0), Condvar::new());

pub fn count() -> usize {
    thread::available_parallelism().map_or(1, NonZero::get)
}

pub fn are_all_taken() -> bool {
    *BUSY.0.lock().unwrap_or_else(PoisonError::into_inner) >= count()
}

/// It is given back when it is dropped.
pub struct Core(());

pub fn take() -> Core {
    let (all, busy) = (count(), BUSY.0.lock().unwrap_or_else(PoisonError::into_inner));
    *BUSY.1.wait_while(busy, |busy| *busy >= all).unwrap_or_else(PoisonError::into_inner) += 1;
    Core(())
}

impl Drop for Core {
    fn drop(&mut self) {
        *BUSY.0.lock().unwrap_or_else(PoisonError::into_inner) -= 1;
        BUSY.1.notify_one();
    }
}
