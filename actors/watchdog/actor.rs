//! The Watchdog itself. It touches no file, terminal or journal, and sleeps until the next deadline.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use actix::prelude::*;
use jiff::Timestamp;

use super::messages::{Activity, ClocksChanged, ReadClocks, Spent, Subscribe, TimedOut, Unwatch, Watch};
use crate::host::faults;
use crate::model::clocks::{ActiveAttempt, AttemptClocks, AttemptLimits, AttemptTimeout, EngineActivity};
use crate::model::ids::AttemptId;

/// A deadline that is noticed this much too late is put off once, by as much again.
const OVERSLEPT: Duration = Duration::from_millis(100);

/// Owns the deadline and the cost of each attempt under way. A new one starts empty, and is told everything again.
#[derive(Default)]
pub struct Watchdog {
    /// The attempts are in the order of their launches.
    attempts: Vec<WatchedAttemptState>,
    /// What each attempt has cost so far, whether it has ended or not.
    costs: BTreeMap<AttemptId, f64>,
    alarm: Option<SpawnHandle>,
    subscriber: Option<Recipient<ClocksChanged>>,
    has_unread_change: bool,
}

struct WatchedAttemptState {
    watch: Watch,
    /// This has no limit on time. It gets a deadline once the job's cost has passed its cap.
    cost_clock: AttemptClocks,
    /// When the attempt last told its cost.
    spent_at: f64,
    /// The deadline that was put off, and until when.
    postponement: Option<(f64, Instant)>,
}

impl WatchedAttemptState {
    fn id(&self) -> &AttemptId {
        &self.watch.activity.attempt
    }

    fn elapsed_seconds(&self) -> f64 {
        self.watch.launched.elapsed().as_secs_f64()
    }

    fn deadline(&self) -> Option<(f64, AttemptTimeout)> {
        let deadlines = self
            .watch
            .activity
            .deadline
            .clone()
            .into_iter()
            .chain(self.cost_clock.deadline());
        deadlines.min_by(|(first, _), (second, _)| first.total_cmp(second))
    }

    fn deadline_seconds(&self) -> f64 {
        self.deadline().map_or(f64::INFINITY, |(at, _)| at)
    }

    /// An attempt that has passed the cap has a moment to give its report. It loses that if it goes on working.
    fn end_grace_if_working(&mut self) {
        if let Some(worked_at) = self.watch.activity.worked_at
            && worked_at > self.spent_at
        {
            self.cost_clock.observe(worked_at, EngineActivity::Streaming);
        }
    }

    /// Stops the attempt if its time is up. Otherwise says how long it has left.
    fn enforce(&mut self) -> Option<Duration> {
        if self.watch.timed_out.get().is_some() {
            return None;
        }
        let (deadline, timeout) = self.deadline()?;
        let seconds_left = deadline - self.elapsed_seconds();

        // The runner was suspended, by SIGSTOP. What the engine said meanwhile is read before it is judged.
        let was_put_off = self.postponement.is_some_and(|(put_off, _)| put_off == deadline);
        if seconds_left < -OVERSLEPT.as_secs_f64() && !was_put_off {
            self.postponement = Some((deadline, Instant::now() + OVERSLEPT));
        }
        if let Some((_, until)) = self.postponement
            && let Some(rest) = until.checked_duration_since(Instant::now())
        {
            return Some(rest);
        }

        if seconds_left > 0. {
            return Duration::try_from_secs_f64(seconds_left).ok();
        }
        self.watch.timed_out.get_or_init(|| TimedOut(timeout));
        self.watch.cancel_token.cancel();
        None
    }

    fn read(&self) -> ActiveAttempt {
        let last_reading = self.watch.activity.reading.clone();
        let age = self.elapsed_seconds() - last_reading.elapsed_seconds;
        let mut reading = last_reading.after(age);
        reading.next_deadline = self.deadline().map(|(at, timeout)| (timeout.clock, at));
        ActiveAttempt {
            attempt_id: self.id().clone(),
            role: self.watch.role.to_owned(),
            observed_at: Timestamp::now(),
            activity: reading,
        }
    }
}

impl Watchdog {
    /// Stops each attempt whose time is up, and sets the alarm for the next one.
    fn enforce(&mut self, context: &mut Context<Self>) {
        faults::point("watchdog");
        if let Some(alarm) = self.alarm.take() {
            context.cancel_future(alarm);
        }
        if let Some(time_left) = self.attempts.iter_mut().filter_map(WatchedAttemptState::enforce).min() {
            self.alarm = Some(context.run_later(time_left, |watchdog, context| {
                watchdog.alarm = None;
                watchdog.enforce(context);
            }));
        }
    }

    fn announce_change(&mut self) {
        if let Some(subscriber) = &self.subscriber
            && !self.has_unread_change
        {
            subscriber.do_send(ClocksChanged);
            self.has_unread_change = true;
        }
    }

    fn find(&mut self, id: &AttemptId) -> Option<&mut WatchedAttemptState> {
        self.attempts.iter_mut().find(|attempt| attempt.id() == id)
    }
}

impl Actor for Watchdog {
    type Context = Context<Self>;
}

impl Handler<Watch> for Watchdog {
    type Result = ();

    fn handle(&mut self, mut watch: Watch, context: &mut Context<Self>) {
        self.costs.append(&mut watch.settled_costs);
        let cost_clock = AttemptClocks::new(AttemptLimits::default(), false);
        self.attempts.push(WatchedAttemptState {
            watch,
            cost_clock,
            spent_at: 0.,
            postponement: None,
        });
        self.enforce(context);
        self.announce_change();
    }
}

impl Handler<Activity> for Watchdog {
    type Result = ();

    fn handle(&mut self, activity: Activity, context: &mut Context<Self>) {
        let Some(attempt) = self.find(&activity.attempt) else {
            return;
        };
        let deadline_before = attempt.deadline_seconds();
        attempt.watch.activity = activity;
        attempt.end_grace_if_working();
        // Most activity moves the deadline later. The alarm then rings early, finds nothing due, and is set again.
        if attempt.deadline_seconds() < deadline_before {
            self.enforce(context);
        }
        self.announce_change();
    }
}

impl Handler<Spent> for Watchdog {
    type Result = ();

    /// Once all attempts together are past the cap, every one of them is stopped.
    fn handle(&mut self, spend: Spent, context: &mut Context<Self>) {
        let cost_before = self.costs.insert(spend.attempt.clone(), spend.usd);
        let has_grown = cost_before.is_none_or(|before| spend.usd > before);
        if !has_grown || self.costs.values().sum::<f64>() <= spend.cap_usd {
            return;
        }
        for attempt in &mut self.attempts {
            if *attempt.id() == spend.attempt {
                attempt.spent_at = spend.at;
                attempt.cost_clock.pass_the_cap(spend.at, spend.cap_usd, spend.usd > 0.);
                attempt.end_grace_if_working();
            } else {
                let now = attempt.elapsed_seconds();
                attempt.cost_clock.pass_the_cap(now, spend.cap_usd, false);
            }
        }
        self.enforce(context);
        self.announce_change();
    }
}

impl Handler<Unwatch> for Watchdog {
    type Result = ();

    fn handle(&mut self, Unwatch(id): Unwatch, context: &mut Context<Self>) {
        self.attempts.retain(|attempt| *attempt.id() != id);
        self.enforce(context);
        self.announce_change();
    }
}

impl Handler<Subscribe> for Watchdog {
    type Result = ();

    fn handle(&mut self, Subscribe(subscriber): Subscribe, _: &mut Context<Self>) {
        self.subscriber = Some(subscriber);
    }
}

impl Handler<ReadClocks> for Watchdog {
    type Result = MessageResult<ReadClocks>;

    fn handle(&mut self, _: ReadClocks, _: &mut Context<Self>) -> MessageResult<ReadClocks> {
        self.has_unread_change = false;
        MessageResult(self.attempts.iter().map(WatchedAttemptState::read).collect())
    }
}
