//! Starts a launch's reaper and watches it to the end: its output, its time limit, its quota and its cancellation.

use std::io;
use std::process::Command;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, at, bounded, never, select, tick};

use super::cancel::LaunchCancelGuard;
use super::descendants;
use super::output::{OutputReaderDecision, OutputStream, forward};
use super::quota::{self, QuotaExceeded, QuotaMonitor};
use super::reaper::Reaper;
use super::suspension::Stopwatch;

/// How long stopped processes get to end and close their output, before the runner goes on without them.
const LAST_WAIT: Duration = Duration::from_secs(3);

/// How a launch ended.
#[derive(Clone, Copy, Debug, Default)]
pub struct LaunchExit {
    /// The exit code, or `None` if the runner stopped the launch.
    pub code: Option<i32>,
    pub timed_out: bool,
    /// The limit that it was stopped for, other than that on time.
    pub excess: Option<QuotaExceeded>,
    pub duration: Duration,
}

/// The limits that one launch is held to, and the lifeline by which it is stopped.
pub(super) struct LaunchWatcher<'a> {
    pub attached: &'a LaunchCancelGuard<'a>,
    pub stopwatch: Stopwatch,
    pub monitor: QuotaMonitor,
    pub limit: Option<Duration>,
    /// Whether stderr goes down stdout's pipe.
    pub one_stream: bool,
}

impl LaunchWatcher<'_> {
    /// Runs `command`, which starts a reaper that has the lifeline as its stdin.
    pub fn run(
        &self,
        mut command: Command,
        sink: impl FnMut(OutputStream, &[u8]) -> io::Result<OutputReaderDecision>,
    ) -> io::Result<LaunchExit> {
        let (sender, chunks) = bounded(4);
        let stdout = forward(OutputStream::Out, &sender)?;
        let stderr = if self.one_stream {
            stdout.try_clone()?
        } else {
            forward(OutputStream::Err, &sender)?
        };
        tracing::debug!(argv = ?command.get_args().skip(5).collect::<Vec<_>>(), "launch");
        let reaper = Reaper::spawn(command.stdout(stdout).stderr(stderr))?;
        self.attached.set_reaper(reaper.id());
        // Our own copies of the pipes must close, or the readers would never see the end.
        drop(command);
        drop(sender);
        self.watch(chunks, reaper, sink)
    }

    /// Returns once the reaper has ended and the output has closed, or [`LAST_WAIT`] after the launch was stopped.
    fn watch(
        &self,
        mut chunks: Receiver<(OutputStream, Vec<u8>)>,
        mut reaper: Reaper,
        mut sink: impl FnMut(OutputStream, &[u8]) -> io::Result<OutputReaderDecision>,
    ) -> io::Result<LaunchExit> {
        let mut time_limit = self.limit.and_then(|limit| Instant::now().checked_add(limit));
        // The deadline is the time limit, unless the sink or a stop has set another.
        let mut deadline = time_limit;
        let mut ended = descendants::ending(reaper.id())?;
        let mut released = self.attached.released.clone();
        let ticks = tick(quota::PERIOD);

        let mut exit = LaunchExit::default();
        let mut sink_error = None;
        let mut is_output_open = true;
        let mut is_running = true;
        let mut is_stopping = false;
        // A channel that has disconnected is always ready, so each is replaced with `never()` once it has.
        while is_output_open || is_running {
            let alarm = deadline.map_or(never(), at);
            select! {
                recv(chunks) -> chunk => {
                    let Ok((stream, bytes)) = chunk else {
                        is_output_open = false;
                        chunks = never();
                        continue;
                    };
                    match sink(stream, &bytes) {
                        Ok(OutputReaderDecision::EndWithin(grace)) if !is_stopping => {
                            let wanted = Instant::now() + grace;
                            deadline = Some(deadline.map_or(wanted, |current| current.min(wanted)));
                        }
                        Ok(_) => {}
                        Err(error) => {
                            sink_error.get_or_insert(error);
                            self.attached.release();
                        }
                    }
                },
                recv(released) -> _ => {
                    is_stopping = true;
                    released = never();
                    deadline = Some(Instant::now() + LAST_WAIT);
                },
                recv(ended) -> _ => {
                    let code = reaper.collect()?;
                    if self.attached.is_attached() {
                        exit.code = code;
                    }
                    is_running = false;
                    ended = never();
                    self.attached.release();
                },
                recv(ticks) -> _ => {
                    if is_running && !is_stopping && let Some(excess) = self.monitor.check(reaper.id()) {
                        exit.excess = Some(excess);
                        self.attached.release();
                    }
                },
                recv(alarm) -> _ => {
                    if is_stopping {
                        break;
                    }
                    let is_the_time_limit = deadline == time_limit;
                    if let Some(left) = self.time_left() && is_the_time_limit {
                        // The runner was suspended meanwhile, and that time does not count.
                        time_limit = Some(Instant::now() + left);
                        deadline = time_limit;
                        continue;
                    }
                    exit.timed_out = is_running && is_the_time_limit;
                    deadline = None;
                    self.attached.release();
                },
            }
        }
        exit.duration = self.stopwatch.elapsed();
        match sink_error {
            Some(error) => Err(error),
            None => Ok(exit),
        }
    }

    fn time_left(&self) -> Option<Duration> {
        self.stopwatch.left_of(self.limit?)
    }
}
