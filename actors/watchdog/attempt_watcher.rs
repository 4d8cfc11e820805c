//! An attempt's side of the Watchdog. It sifts the engine's output, and sends a message for whatever is new.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::Result;
use parking_lot::Mutex;

use super::handle::WatchdogHandle;
use super::messages::{Activity, Spent, TimedOut, Watch};
use crate::agents::attempt::{AgentOutcome, AttemptMonitor};
use crate::agents::call::{DeadlineKeeper, MonitoredEngineRun, WatchedAttempt};
use crate::host::process::suspension::Stopwatch;
use crate::host::{faults, ticker};
use crate::model::clocks::{AttemptClocks, AttemptLimits, AttemptTimeout, EngineActivity};
use crate::model::ids::AttemptId;
use crate::model::usage::AttemptUsage;

const MAX_SECONDS_BETWEEN_LOOKS: f64 = 10.;

/// Puts each attempt of one worker under the Watchdog.
#[derive(Clone)]
pub struct AttemptWatcher {
    watchdog: WatchdogHandle,
    /// Each attempt reaches this fault point once, when its engine first shows that it is at work.
    fault_point: String,
}

impl AttemptWatcher {
    pub fn new(watchdog: &WatchdogHandle, fault_point: impl Into<String>) -> AttemptWatcher {
        AttemptWatcher {
            watchdog: watchdog.clone(),
            fault_point: fault_point.into(),
        }
    }
}

impl DeadlineKeeper for AttemptWatcher {
    fn keep(&self, attempt: WatchedAttempt, run: MonitoredEngineRun<'_>) -> Result<AgentOutcome> {
        let period = time_between_looks(attempt.limits);
        let monitor = WatchdogMonitor::start(self, attempt);
        // The kernel tells nobody of a fork below them. On the ticker's thread, a slow look delays no deadline.
        ticker::every(period, || monitor.look_for_a_tool(), || run(&monitor))
    }
}

/// The process tree is looked at four times within the shortest limit.
fn time_between_looks(limits: AttemptLimits) -> Duration {
    let limits = [limits.idle_seconds, limits.tool_seconds].into_iter().flatten();
    Duration::from_secs_f64(limits.map(|limit| limit / 4.).fold(MAX_SECONDS_BETWEEN_LOOKS, f64::min))
}

/// Sends `Watch` when it starts, and `Unwatch` when it is dropped.
struct WatchdogMonitor<'a> {
    watcher: &'a AttemptWatcher,
    attempt: WatchedAttempt,
    launched: Stopwatch,
    history: Mutex<ActivityHistory>,
    timed_out: Arc<OnceLock<TimedOut>>,
}

/// What the engine has done so far. It is kept here, so a repeat costs no message and a restart forgets nothing.
struct ActivityHistory {
    clocks: AttemptClocks,
    worked_at: Option<f64>,
    has_spoken: bool,
}

impl ActivityHistory {
    fn summary(&self, attempt: &AttemptId, now: f64) -> Activity {
        Activity {
            attempt: attempt.clone(),
            reading: self.clocks.read(now),
            deadline: self.clocks.deadline(),
            worked_at: self.worked_at,
        }
    }
}

impl<'a> WatchdogMonitor<'a> {
    fn start(watcher: &'a AttemptWatcher, attempt: WatchedAttempt) -> WatchdogMonitor<'a> {
        let clocks = AttemptClocks::new(attempt.limits, attempt.infers_tools);
        let history = ActivityHistory {
            clocks,
            worked_at: None,
            has_spoken: false,
        };
        let launched = Stopwatch::start();
        let timed_out = Arc::new(OnceLock::new());
        watcher.watchdog.watch(Watch {
            role: attempt.role,
            launched,
            activity: history.summary(&attempt.id, 0.),
            settled_costs: attempt
                .cost_cap
                .as_ref()
                .map(|cap| cap.spent.clone())
                .unwrap_or_default(),
            cancel_token: attempt.cancel_token.clone(),
            timed_out: timed_out.clone(),
        });
        let monitor = WatchdogMonitor {
            watcher,
            attempt,
            launched,
            history: Mutex::new(history),
            timed_out,
        };
        // The other attempts may have passed the cap already.
        monitor.report_cost(0.);
        monitor
    }

    fn elapsed_seconds(&self) -> f64 {
        self.launched.elapsed().as_secs_f64()
    }

    fn look_for_a_tool(&self) {
        let infers_tools = self.history.lock().clocks.infers_tools;
        if infers_tools {
            self.record(EngineActivity::ToolInProcessTree(
                self.attempt.cancel_token.shows_a_tool(),
            ));
        }
    }

    /// The lock is held while the message is sent, so two threads cannot send their summaries out of order.
    fn record(&self, sign: EngineActivity) {
        let mut history = self.history.lock();
        let now = self.elapsed_seconds();
        let is_new = history.clocks.observe(now, sign);
        let is_spending = self.attempt.cost_cap.is_some()
            && matches!(sign, EngineActivity::Streaming | EngineActivity::ToolStart { .. });
        if is_spending {
            history.worked_at = Some(now);
        }
        if is_new || is_spending {
            self.watcher
                .watchdog
                .report_activity(history.summary(&self.attempt.id, now));
        }
    }

    fn report_cost(&self, usd: f64) {
        if let Some(cap) = &self.attempt.cost_cap {
            let attempt = self.attempt.id.clone();
            self.watcher.watchdog.report_spend(Spent {
                attempt,
                at: self.elapsed_seconds(),
                usd,
                cap_usd: cap.usd,
            });
        }
    }
}

impl AttemptMonitor for WatchdogMonitor<'_> {
    fn observe(&self, sign: EngineActivity) {
        self.record(sign);
        let had_spoken = std::mem::replace(&mut self.history.lock().has_spoken, true);
        if !had_spoken {
            faults::point(&self.watcher.fault_point);
        }
    }

    fn spend(&self, usage: &AttemptUsage, model: Option<&String>) {
        let Some(cap) = &self.attempt.cost_cap else { return };
        let model_names = model.into_iter().chain(&self.attempt.model);
        if let Some(usd) = cap.models.cost(usage, model_names) {
            self.report_cost(usd);
        }
    }

    fn timeout(&self) -> Option<AttemptTimeout> {
        self.timed_out.get().map(|TimedOut(timeout)| timeout.clone())
    }
}

impl Drop for WatchdogMonitor<'_> {
    fn drop(&mut self) {
        self.watcher.watchdog.unwatch(&self.attempt.id);
    }
}
