//! Stops a job's processes from any thread, however busy the thread that launched them is.

use std::io::{self, PipeReader, PipeWriter};
use std::sync::Arc;
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender, bounded};
use parking_lot::{Condvar, Mutex, MutexGuard};
use tokio::sync::Notify;

use super::descendants;
use super::suspension::{self, Stopwatch};
use crate::host::wall_clock::Countdown;

/// A handle that stops a piece of work and its processes. Its clones share one state.
#[derive(Clone, Default)]
pub struct CancelToken(Arc<CancelTokenInner>);

#[derive(Default)]
struct CancelTokenInner {
    state: Mutex<CancelState>,
    /// Wakes the threads that sleep on the token.
    sleepers: Condvar,
    /// Wakes the tasks that wait for the token.
    tasks: Notify,
}

#[derive(Default)]
struct CancelState {
    is_cancelled: bool,
    /// The reaper ends its descendants when the pipe closes, which the kernel sees to if the runner dies.
    lifeline: Option<(Arc<PipeWriter>, Sender<()>)>,
    reaper: Option<u32>,
    children: Vec<CancelToken>,
}

impl CancelState {
    /// A parent can live for days, so it forgets each child that nobody else holds and that has no children to cancel.
    fn adopt(&mut self, child: &CancelToken) {
        self.children.retain(CancelToken::is_in_use);
        self.children.push(child.clone());
    }
}

impl CancelToken {
    /// Stops the running process, and every later one at its start.
    pub fn cancel(&self) {
        let cancelled = CancelState {
            is_cancelled: true,
            ..CancelState::default()
        };
        // The running launch's lifeline closes when this is dropped.
        let previous = std::mem::replace(&mut *self.state(), cancelled);
        for child in &previous.children {
            child.cancel();
        }
        self.0.sleepers.notify_all();
        self.0.tasks.notify_waiters();
    }

    /// Makes a token for a process that runs beside this token's process, and is cancelled with it.
    pub fn child(&self) -> CancelToken {
        let child = CancelToken::default();
        let mut state = self.state();
        child.state().is_cancelled = state.is_cancelled;
        state.adopt(&child);
        child
    }

    /// Makes a token that is cancelled with this one, and also with `other`.
    pub fn child_shared_with(&self, other: &CancelToken) -> CancelToken {
        let child = self.child();
        let mut other_state = other.state();
        if other_state.is_cancelled {
            child.cancel();
        } else {
            other_state.adopt(&child);
        }
        child
    }

    /// Runs `work`, and cancels the token if that takes longer than `limit`.
    pub fn cancel_after<T>(&self, limit: Duration, work: impl FnOnce() -> T) -> T {
        std::thread::scope(|scope| {
            let (_working, ended) = bounded::<()>(0);
            let stopwatch = Stopwatch::start();
            scope.spawn(move || {
                while let Some(left) = stopwatch.left_of(limit) {
                    if ended.recv_timeout(left).is_err_and(|error| error.is_disconnected()) {
                        return;
                    }
                }
                self.cancel();
            });
            work()
        })
    }

    pub fn is_cancelled(&self) -> bool {
        self.state().is_cancelled
    }

    pub fn ensure_not_cancelled(&self) -> anyhow::Result<()> {
        anyhow::ensure!(!self.is_cancelled(), "It was interrupted.");
        Ok(())
    }

    /// Returns early if the token is cancelled.
    pub fn sleep(&self, duration: Duration) {
        self.0
            .sleepers
            .wait_while_for(&mut self.state(), |state| !state.is_cancelled, duration);
    }

    /// The same for a long wait, of which the time that the machine is suspended is a part.
    pub fn sleep_by_the_clock(&self, duration: Duration) {
        let countdown = Countdown::of(duration);
        while let Some(sleep) = countdown.next_sleep().filter(|_| !self.is_cancelled()) {
            self.sleep(sleep);
        }
    }

    pub async fn until_cancelled(&self) {
        let notice = self.0.tasks.notified();
        if !self.is_cancelled() {
            notice.await;
        }
    }

    /// Whether the process tree of the running launch shows a tool at work.
    pub fn shows_a_tool(&self) -> bool {
        let reaper = self.state().reaper;
        reaper.is_some_and(descendants::include_a_tool)
    }

    /// Makes a launch's lifeline, and returns the reaper's end of it.
    pub fn attach(&self) -> io::Result<(PipeReader, LaunchCancelGuard<'_>)> {
        let (theirs, ours) = io::pipe()?;
        let (sender, released) = bounded(0);
        let ours = Arc::new(ours);
        suspension::include(&ours);
        let mut state = self.state();
        state.lifeline = (!state.is_cancelled).then_some((ours, sender));
        Ok((
            theirs,
            LaunchCancelGuard {
                cancel_token: self,
                released,
            },
        ))
    }

    fn is_in_use(&self) -> bool {
        Arc::strong_count(&self.0) > 1 || self.state().children.iter().any(CancelToken::is_in_use)
    }

    fn state(&self) -> MutexGuard<'_, CancelState> {
        self.0.state.lock()
    }
}

/// One launch's lifeline. It is released however the launch ends, a panic included.
pub struct LaunchCancelGuard<'a> {
    cancel_token: &'a CancelToken,
    /// This channel disconnects when the lifeline is released, or the token is cancelled.
    pub released: Receiver<()>,
}

impl LaunchCancelGuard<'_> {
    pub fn set_reaper(&self, reaper: u32) {
        self.cancel_token.state().reaper = Some(reaper);
    }

    pub fn is_attached(&self) -> bool {
        self.cancel_token.state().lifeline.is_some()
    }

    /// Closes the lifeline, which makes the reaper end the launch.
    pub fn release(&self) {
        let mut state = self.cancel_token.state();
        state.lifeline = None;
        state.reaper = None;
    }
}

impl Drop for LaunchCancelGuard<'_> {
    fn drop(&mut self) {
        self.release();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_parent_forgets_its_finished_children_and_still_reaches_a_grandchild() {
        let parent = CancelToken::default();
        let grandchild = parent.child().child();
        for _ in 0..100 {
            parent.child().child();
        }
        assert_eq!(parent.state().children.len(), 2);
        parent.cancel();
        assert!(grandchild.is_cancelled());
    }
}
