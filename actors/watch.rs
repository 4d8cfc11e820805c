//! The clocks of the attempts under way, which stages wind, the Watchdog reads, and the heartbeat shows.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use jiff::Timestamp;
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::Notify;

use super::supervisor::Bell;
use crate::engine::attempt::{Session, Timekeeper};
use crate::engine::consultation::{Clockwork, Timed};
use crate::host::leash::Leash;
use crate::host::ticker;
use crate::run::clocks::{Clocks, Limits, Sign};
use crate::run::event::Launch;
use crate::run::ids::{AttemptId, Role};
use crate::run::recovery::Stall;
use crate::run::settings::{Route, Settings};
use crate::run::status::ActiveStage;

const OVERSLEPT: Duration = Duration::from_millis(100);

/// It outlasts any one Watchdog, so a restart buys no attempt more time.
#[derive(Default)]
pub struct Watchlist {
    entries: Mutex<Vec<Entry>>,
    pub watchdog: Bell,
    pub changed: Notify,
}

struct Entry {
    launch: Launch,
    launched: Instant,
    clocks: Clocks,
    leash: Leash,
    stall: Option<Stall>,
    /// The deadline that was put off, and until when.
    reprieved: Option<f64>,
    not_before: Instant,
}

impl Watchlist {
    /// Keeps an attempt's clocks for as long as `attempt` runs.
    pub fn keep<T>(
        self: &Arc<Self>,
        launch: &Launch,
        limits: Limits,
        infers_tools: bool,
        leash: &Leash,
        attempt: impl FnOnce(&Watch) -> T,
    ) -> T {
        let clocks = Clocks::new(limits, infers_tools);
        let entry = Entry {
            launch: launch.clone(),
            launched: Instant::now(),
            clocks,
            leash: leash.clone(),
            stall: None,
            reprieved: None,
            not_before: Instant::now(),
        };
        self.entries().push(entry);
        self.ring();
        let watch = &Watch { list: self.clone(), id: launch.id.clone() };
        let shortest = [limits.idle_seconds, limits.tool_seconds].into_iter().flatten().fold(40., f64::min);
        // The kernel tells nobody of a fork below them. On the ticker's thread, a slow look delays no deadline.
        let look = || {
            if watch.with(|entry| entry.clocks.infers_tools) == Some(true) {
                watch.observe(Sign::Sighting(leash.shows_a_tool()));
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
            // The runner was suspended, as by Ctrl-Z. What the engine said meanwhile is read before it is judged.
            if left < -OVERSLEPT.as_secs_f64() && entry.reprieved.replace(at) != Some(at) {
                entry.not_before = Instant::now() + OVERSLEPT;
            }
            if let Some(rest) = entry.not_before.checked_duration_since(Instant::now()) {
                return Some(rest);
            }
            if left <= 0. {
                entry.stall = Some(stall);
                entry.leash.cut();
            }
            Duration::try_from_secs_f64(left).ok()
        });
        left.min()
    }

    pub fn read(&self) -> Vec<ActiveStage> {
        let read = |Entry { launch, launched, clocks, .. }: &Entry| ActiveStage {
            attempt_id: launch.id.clone(),
            role: launch.role,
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
pub struct Watch {
    list: Arc<Watchlist>,
    id: AttemptId,
}

impl Watch {
    fn with<T>(&self, look: impl FnOnce(&mut Entry) -> T) -> Option<T> {
        self.list.entries().iter_mut().find(|entry| entry.launch.id == self.id).map(look)
    }
}

impl Timekeeper for Watch {
    fn observe(&self, sign: Sign) {
        if self.with(|entry| entry.clocks.observe(entry.launched.elapsed().as_secs_f64(), sign)) == Some(true) {
            self.list.ring();
        }
    }

    fn stall(&self) -> Option<Stall> {
        self.with(|entry| entry.stall.clone())?
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        self.list.entries().retain(|entry| entry.launch.id != self.id);
        self.list.ring();
    }
}

/// The clocks for an engine that is part of no run.
pub struct Clocked<'a>(&'a Arc<Watchlist>, Limits);

impl<'a> Clocked<'a> {
    pub fn by(list: &'a Arc<Watchlist>, settings: &Settings) -> Self {
        Clocked(list, Limits::by(|bound| settings.limit(bound)))
    }
}

impl Clockwork for Clocked<'_> {
    fn keep(&self, infers_tools: bool, leash: &Leash, run: Timed<'_>) -> Result<Session> {
        let (id, route, binding) = ("alone".into(), Route::default(), String::new());
        let launch = Launch { id, role: Role::Builder, route, binding, is_repair: false, member: None };
        self.0.keep(&launch, self.1, infers_tools, leash, |watch| run(watch))
    }
}
