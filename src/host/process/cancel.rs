//! Stops a job's processes from any thread, however busy the thread that launched them is.

use std::io::{self, PipeReader, PipeWriter};
use std::sync::Arc;
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender, bounded};
use parking_lot::{Condvar, Mutex, MutexGuard};
use tokio::sync::Notify;

use super::descendants;
use super::suspension::{self, Stopwatch};

#[derive(Clone, Default)]
pub struct CancelToken(Arc<(Mutex<CancelState>, Condvar, Notify)>);

#[derive(Default)]
struct CancelState {
    is_cancelled: bool,
    /// The reaper ends its descendants when the pipe closes, which the kernel sees to if the runner dies.
    lifeline: Option<(Arc<PipeWriter>, Sender<()>)>,
    reaper: Option<u32>,
    branches: Vec<CancelToken>,
}

impl CancelToken {
    /// Stops the running process, and every later one at its start.
    pub fn cancel(&self) {
        let held = std::mem::replace(&mut *self.hold(), CancelState { is_cancelled: true, ..CancelState::default() });
        held.branches.iter().for_each(CancelToken::cancel);
        self.0.1.notify_all();
        self.0.2.notify_waiters();
    }

    /// A token for a process that runs beside this one's, and is cancelled with it.
    pub fn child(&self) -> CancelToken {
        let (branch, mut hold) = (CancelToken::default(), self.hold());
        branch.hold().is_cancelled = hold.is_cancelled;
        hold.branches.push(branch.clone());
        branch
    }

    /// Cuts it if `work` takes longer than `limit`.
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
        self.hold().is_cancelled
    }

    pub fn ensure_not_cancelled(&self) -> anyhow::Result<()> {
        anyhow::ensure!(!self.is_cancelled(), "It was interrupted.");
        Ok(())
    }

    /// Returns early if the token is cancelled.
    pub fn sleep(&self, duration: Duration) {
        self.0.1.wait_while_for(&mut self.hold(), |hold| !hold.is_cancelled, duration);
    }

    pub async fn until_cancelled(&self) {
        let notice = self.0.2.notified();
        if !self.is_cancelled() {
            notice.await;
        }
    }

    /// Whether the process tree of the running launch shows a tool at work.
    pub fn shows_a_tool(&self) -> bool {
        let reaper = self.hold().reaper;
        reaper.is_some_and(descendants::include_a_tool)
    }

    /// Makes a launch's lifeline, and returns the reaper's end of it.
    pub fn attach(&self) -> io::Result<(PipeReader, AttachedLaunch<'_>)> {
        let ((theirs, ours), (sender, released)) = (io::pipe()?, bounded(0));
        let ours = Arc::new(ours);
        suspension::include(&ours);
        let mut hold = self.hold();
        hold.lifeline = (!hold.is_cancelled).then_some((ours, sender));
        Ok((theirs, AttachedLaunch { cancel_token: self, released }))
    }

    fn hold(&self) -> MutexGuard<'_, CancelState> {
        self.0.0.lock()
    }
}

/// One launch's lifeline. It is let go however the launch ends, a panic included.
pub struct AttachedLaunch<'a> {
    cancel_token: &'a CancelToken,
    /// Disconnects when anyone lets go.
    pub released: Receiver<()>,
}

impl AttachedLaunch<'_> {
    pub fn leads_to(&self, reaper: u32) {
        self.cancel_token.hold().reaper = Some(reaper);
    }

    pub fn is_holding(&self) -> bool {
        self.cancel_token.hold().lifeline.is_some()
    }

    pub fn release(&self) {
        let mut hold = self.cancel_token.hold();
        (hold.lifeline, hold.reaper) = (None, None);
    }
}

impl Drop for AttachedLaunch<'_> {
    fn drop(&mut self) {
        self.release();
    }
}
