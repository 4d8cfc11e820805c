//! The Watchdog's messages. Each time in them is in seconds since the attempt's launch, so none goes stale on its way.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use actix::{Message, Recipient};

use crate::host::process::cancel::CancelToken;
use crate::host::process::suspension::Stopwatch;
use crate::model::clocks::{ActiveAttempt, AttemptTimeout, ClockReading};
use crate::model::ids::AttemptId;

/// An attempt's engine has been launched.
#[derive(Clone)]
pub struct Watch {
    pub role: &'static str,
    /// The moment of the launch. A Watchdog that hears of it late gives the attempt no more time.
    pub launched: Stopwatch,
    /// The attempt's latest activity, which also names it.
    pub activity: Activity,
    /// What the job's ended attempts count as against its cap on cost.
    pub settled_costs: BTreeMap<AttemptId, f64>,
    pub cancel_token: CancelToken,
    /// The Watchdog answers here before it cancels, so the attempt never finds itself stopped with no reason.
    pub timed_out: Arc<OnceLock<TimedOut>>,
}

/// An engine has done something new. Each of these replaces the one before, so only the latest is ever sent again.
#[derive(Clone)]
pub struct Activity {
    pub attempt: AttemptId,
    pub reading: ClockReading,
    /// When the attempt is to be stopped if nothing more happens, and why.
    pub deadline: Option<(f64, AttemptTimeout)>,
    /// When the engine last streamed a reply or started a tool, which shows that it is still spending.
    pub worked_at: Option<f64>,
}

/// An attempt has cost this much so far. It is sent only in a job that has a cap on cost.
#[derive(Clone)]
pub struct Spent {
    pub attempt: AttemptId,
    pub at: f64,
    pub usd: f64,
    pub cap_usd: f64,
}

/// An attempt's engine has ended.
pub struct Unwatch(pub AttemptId);

/// The Watchdog's answer to a `Watch` whose time or money has run out.
pub struct TimedOut(pub AttemptTimeout);

/// Asks for the clocks of every attempt under way.
pub struct ReadClocks;

/// Asks to be sent `ClocksChanged`.
pub struct Subscribe(pub Recipient<ClocksChanged>);

/// The clocks have changed. This is sent once, and not again until they have been read.
pub struct ClocksChanged;

impl Message for ReadClocks {
    type Result = Vec<ActiveAttempt>;
}

impl Message for Watch {
    type Result = ();
}

impl Message for Activity {
    type Result = ();
}

impl Message for Spent {
    type Result = ();
}

impl Message for Unwatch {
    type Result = ();
}

impl Message for Subscribe {
    type Result = ();
}

impl Message for ClocksChanged {
    type Result = ();
}
