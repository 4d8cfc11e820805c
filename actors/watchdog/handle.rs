//! Reaches the current Watchdog from any thread, and keeps what the next one must be told again.

use std::sync::Arc;

use actix::prelude::*;
use parking_lot::Mutex;

use super::actor::Watchdog;
use super::messages::{Activity, ClocksChanged, ReadClocks, Spent, Subscribe, Unwatch, Watch};
use crate::model::clocks::ActiveAttempt;
use crate::model::ids::AttemptId;

/// The address of a job's Watchdog, which stays good across its restarts.
#[derive(Clone, Default)]
pub struct WatchdogHandle(Arc<Mutex<WatchdogResendState>>);

/// Copies of the messages that still hold. Nothing but a restart reads them.
#[derive(Default)]
struct WatchdogResendState {
    watchdog: Option<Addr<Watchdog>>,
    subscriber: Option<Recipient<ClocksChanged>>,
    /// Each has the attempt's latest activity.
    watches: Vec<Watch>,
    /// The latest of each attempt, whether it has ended or not, in the order in which they were sent.
    spends: Vec<Spent>,
}

impl WatchdogResendState {
    fn send<M>(&self, message: M)
    where
        M: Message<Result = ()> + Send + 'static,
        Watchdog: Handler<M>,
    {
        if let Some(watchdog) = &self.watchdog {
            watchdog.do_send(message);
        }
    }
}

impl WatchdogHandle {
    /// Makes `watchdog` the current one, and tells it all that still holds.
    pub(super) fn connect(&self, watchdog: Addr<Watchdog>) {
        let mut outbox = self.0.lock();
        let is_a_restart = outbox.watchdog.replace(watchdog).is_some();
        if let Some(subscriber) = &outbox.subscriber {
            outbox.send(Subscribe(subscriber.clone()));
        }
        for watch in &outbox.watches {
            outbox.send(watch.clone());
        }
        for spend in &outbox.spends {
            outbox.send(spend.clone());
        }
        // An attempt may have ended while there was no Watchdog to announce that.
        if is_a_restart && let Some(subscriber) = &outbox.subscriber {
            subscriber.do_send(ClocksChanged);
        }
    }

    pub(super) fn watch(&self, watch: Watch) {
        let mut outbox = self.0.lock();
        for spend in &mut outbox.spends {
            if let Some(settled) = watch.settled_costs.get(&spend.attempt) {
                spend.usd = *settled;
            }
        }
        outbox.watches.push(watch.clone());
        outbox.send(watch);
    }

    pub(super) fn report_activity(&self, activity: Activity) {
        let mut outbox = self.0.lock();
        if let Some(watch) = outbox
            .watches
            .iter_mut()
            .find(|watch| watch.activity.attempt == activity.attempt)
        {
            watch.activity = activity.clone();
        }
        outbox.send(activity);
    }

    pub(super) fn report_spend(&self, spend: Spent) {
        let mut outbox = self.0.lock();
        outbox.spends.retain(|earlier| earlier.attempt != spend.attempt);
        outbox.spends.push(spend.clone());
        outbox.send(spend);
    }

    pub(super) fn unwatch(&self, attempt: &AttemptId) {
        let mut outbox = self.0.lock();
        outbox.watches.retain(|watch| watch.activity.attempt != *attempt);
        outbox.send(Unwatch(attempt.clone()));
    }

    pub fn subscribe(&self, subscriber: Recipient<ClocksChanged>) {
        let mut outbox = self.0.lock();
        outbox.subscriber = Some(subscriber.clone());
        outbox.send(Subscribe(subscriber));
    }

    /// Gives `None` while the Watchdog is being restarted.
    pub fn read_clocks(&self) -> impl Future<Output = Option<Vec<ActiveAttempt>>> + use<> {
        let watchdog = self.0.lock().watchdog.clone();
        async move { watchdog?.send(ReadClocks).await.ok() }
    }
}
