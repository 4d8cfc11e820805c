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
pub struct Leash(Arc<(Mutex<Hold>, Condvar, Notify)>);

#[derive(Default)]
struct Hold {
    is_cut: bool,
    /// The reaper ends its descendants when the pipe closes, which the kernel sees to if the runner dies.
    lifeline: Option<(Arc<PipeWriter>, Sender<()>)>,
    reaper: Option<u32>,
    branches: Vec<Leash>,
}

impl Leash {
    /// Stops the running process, and every later one at its start.
    pub fn cut(&self) {
        let held = std::mem::replace(&mut *self.hold(), Hold { is_cut: true, ..Hold::default() });
        held.branches.iter().for_each(Leash::cut);
        self.0.1.notify_all();
        self.0.2.notify_waiters();
    }

    /// A leash for a process that runs beside this one's, and is cut with it.
    pub fn branch(&self) -> Leash {
        let (branch, mut hold) = (Leash::default(), self.hold());
        branch.hold().is_cut = hold.is_cut;
        hold.branches.push(branch.clone());
        branch
    }

    /// Cuts it if `work` takes longer than `limit`.
    pub fn cut_after<T>(&self, limit: Duration, work: impl FnOnce() -> T) -> T {
        std::thread::scope(|scope| {
            let (_working, ended) = bounded::<()>(0);
            let stopwatch = Stopwatch::start();
            scope.spawn(move || {
                while let Some(left) = stopwatch.left_of(limit) {
                    if ended.recv_timeout(left).is_err_and(|error| error.is_disconnected()) {
                        return;
                    }
                }
                self.cut();
            });
            work()
        })
    }

    pub fn is_cut(&self) -> bool {
        self.hold().is_cut
    }

    pub fn ensure_uncut(&self) -> anyhow::Result<()> {
        anyhow::ensure!(!self.is_cut(), "It was interrupted.");
        Ok(())
    }

    /// Returns early if the leash is cut.
    pub fn sleep(&self, duration: Duration) {
        self.0.1.wait_while_for(&mut self.hold(), |hold| !hold.is_cut, duration);
    }

    pub async fn until_cut(&self) {
        let notice = self.0.2.notified();
        if !self.is_cut() {
            notice.await;
        }
    }

    /// Whether the process tree of the running launch shows a tool at work.
    pub fn shows_a_tool(&self) -> bool {
        let reaper = self.hold().reaper;
        reaper.is_some_and(descendants::include_a_tool)
    }

    /// Makes a launch's lifeline, and returns the reaper's end of it.
    pub(super) fn attach(&self) -> io::Result<(PipeReader, Attached<'_>)> {
        let ((theirs, ours), (sender, released)) = (io::pipe()?, bounded(0));
        let ours = Arc::new(ours);
        suspension::include(&ours);
        let mut hold = self.hold();
        hold.lifeline = (!hold.is_cut).then_some((ours, sender));
        Ok((theirs, Attached { leash: self, released }))
    }

    fn hold(&self) -> MutexGuard<'_, Hold> {
        self.0.0.lock()
    }
}

/// One launch's lifeline. It is let go however the launch ends, a panic included.
pub(super) struct Attached<'a> {
    leash: &'a Leash,
    /// Disconnects when anyone lets go.
    pub released: Receiver<()>,
}

impl Attached<'_> {
    pub fn leads_to(&self, reaper: u32) {
        self.leash.hold().reaper = Some(reaper);
    }

    pub fn is_holding(&self) -> bool {
        self.leash.hold().lifeline.is_some()
    }

    pub fn release(&self) {
        let mut hold = self.leash.hold();
        (hold.lifeline, hold.reaper) = (None, None);
    }
}

impl Drop for Attached<'_> {
    fn drop(&mut self) {
        self.release();
    }
}
