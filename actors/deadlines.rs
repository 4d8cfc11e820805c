//! The clocks and the cost of the attempts under way, which stages update, the Watchdog reads, and the heartbeat shows.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use jiff::Timestamp;
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::Notify;

use super::supervisor::Bell;
use crate::agents::attempt::{AgentOutcome, AttemptMonitor};
use crate::agents::call::{DeadlineKeeper, MonitoredRun, WatchedAttempt};
use crate::host::process::cancel::CancelToken;
use crate::host::process::suspension::Stopwatch;
use crate::host::ticker;
use crate::model::clocks::{ActiveStage, Clocks, SignOfLife, Timeout};
use crate::model::cost_cap::CostCap;
use crate::model::ids::AttemptId;
use crate::model::usage::Usage;

const OVERSLEPT: Duration = Duration::from_millis(100);

/// It outlasts any one Watchdog, so a restart buys no attempt more time.
#[derive(Default)]
pub struct Deadlines {
    entries: Mutex<Vec<Entry>>,
    /// What each attempt has cost so far, whether it has ended or not.
    spent: Mutex<BTreeMap<AttemptId, f64>>,
    pub watchdog: Bell,
    pub changed: Notify,
}

struct Entry {
    launch: WatchedAttempt,
    launched: Stopwatch,
    clocks: Clocks,
    cancel_token: CancelToken,
    stall: Option<Timeout>,
    /// The deadline that was put off, and until when.
    reprieved: Option<f64>,
    not_before: Instant,
}

impl Deadlines {
    /// Keeps an attempt's clocks for as long as `attempt` runs.
    fn watch<T>(self: &Arc<Self>, launch: WatchedAttempt, attempt: impl FnOnce(&WatchdogHandle) -> T) -> T {
        let WatchedAttempt { limits, cost_cap: cap, infers_tools, cancel_token, .. } = launch.clone();
        let clocks = Clocks::new(limits, infers_tools);
        let entry = Entry {
            launch: launch.clone(),
            launched: Stopwatch::start(),
            clocks,
            cancel_token: cancel_token.clone(),
            stall: None,
            reprieved: None,
            not_before: Instant::now(),
        };
        self.entries().push(entry);
        self.ring();
        if let Some(cap) = &cap {
            self.spent.lock().extend(cap.spent.clone());
        }
        let watch = &WatchdogHandle { list: self.clone(), id: launch.id.clone(), model: launch.model.clone(), cap };
        watch.count(0.);
        let shortest = [limits.idle_seconds, limits.tool_seconds].into_iter().flatten().fold(40., f64::min);
        // The kernel tells nobody of a fork below them. On the ticker's thread, a slow look delays no deadline.
        let look = || {
            if watch.with(|entry| entry.clocks.infers_tools) == Some(true) {
                watch.observe(SignOfLife::Sighting(cancel_token.shows_a_tool()));
            }
        };
        ticker::every(Duration::from_secs_f64(shortest / 4.), look, || attempt(watch))
    }

    /// Stops each attempt whose time is up, and says how long it is until the next one's is.
    pub fn enforce(&self) -> Option<Duration> {
        let mut entries = self.entries();
        let left = entries.iter_mut().filter(|entry| entry.stall.is_none()).filter_map(|entry| {
            let (at, stall) = entry.clocks.deadline()?;
            let left = at - entry.launched.elapsed().as_secs_f64();
            // The runner was suspended, by SIGSTOP. What the engine said meanwhile is read before it is judged.
            if left < -OVERSLEPT.as_secs_f64() && entry.reprieved.replace(at) != Some(at) {
                entry.not_before = Instant::now() + OVERSLEPT;
            }
            if let Some(rest) = entry.not_before.checked_duration_since(Instant::now()) {
                return Some(rest);
            }
            if left <= 0. {
                entry.stall = Some(stall);
                entry.cancel_token.cancel();
            }
            Duration::try_from_secs_f64(left).ok()
        });
        left.min()
    }

    pub fn read(&self) -> Vec<ActiveStage> {
        let read = |Entry { launch, launched, clocks, .. }: &Entry| ActiveStage {
            attempt_id: launch.id.clone(),
            role: launch.role.to_owned(),
            observed_at: Timestamp::now(),
            activity: clocks.read(launched.elapsed().as_secs_f64()),
        };
        self.entries().iter().map(read).collect()
    }

    fn ring(&self) {
        self.watchdog.ring();
        self.changed.notify_one();
    }

    fn entries(&self) -> MutexGuard<'_, Vec<Entry>> {
        self.entries.lock()
    }
}

/// One attempt's place on the list.
pub struct WatchdogHandle {
    list: Arc<Deadlines>,
    id: AttemptId,
    /// The one that was asked for.
    model: Option<String>,
    cap: Option<CostCap>,
}

impl WatchdogHandle {
    /// Notes what the attempt has cost so far. Once all together are past the cap, every attempt is stopped.
    fn count(&self, usd: f64) {
        let Some(cap) = &self.cap else { return };
        let mut spent = self.list.spent.lock();
        let has_grown = spent.insert(self.id.clone(), usd).is_none_or(|before| usd > before);
        if has_grown && spent.values().sum::<f64>() > cap.usd {
            for entry in self.list.entries().iter_mut() {
                let is_its_own_usage = entry.launch.id == self.id && usd > 0.;
                entry.clocks.pass_the_cap(entry.launched.elapsed().as_secs_f64(), cap.usd, is_its_own_usage);
            }
            self.list.ring();
        }
    }

    fn with<T>(&self, look: impl FnOnce(&mut Entry) -> T) -> Option<T> {
        self.list.entries().iter_mut().find(|entry| entry.launch.id == self.id).map(look)
    }
}

impl AttemptMonitor for WatchdogHandle {
    fn observe(&self, sign: SignOfLife) {
        if self.with(|entry| entry.clocks.observe(entry.launched.elapsed().as_secs_f64(), sign)) == Some(true) {
            self.list.ring();
        }
    }

    fn spend(&self, usage: &Usage, model: Option<&String>) {
        let names = model.into_iter().chain(&self.model);
        if let Some(usd) = self.cap.as_ref().and_then(|cap| cap.models.cost(usage, names)) {
            self.count(usd);
        }
    }

    fn stall(&self) -> Option<Timeout> {
        self.with(|entry| entry.stall.clone())?
    }
}

impl Drop for WatchdogHandle {
    fn drop(&mut self) {
        self.list.entries().retain(|entry| entry.launch.id != self.id);
        self.list.ring();
    }
}

impl DeadlineKeeper for Arc<Deadlines> {
    fn keep(&self, attempt: WatchedAttempt, run: MonitoredRun<'_>) -> Result<AgentOutcome> {
        self.watch(attempt, |handle| run(handle))
    }
}
