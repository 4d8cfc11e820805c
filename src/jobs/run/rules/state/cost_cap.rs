//! The cap on cost: what counts against it, and whether it has room for one more Builder.

use super::{Attempt, RunState};
use crate::jobs::run::rules::types::event::AttemptOutcome;
use crate::model::cost_cap::{CostCap, FIRST_GUESS_USD};
use crate::model::ids::{AttemptId, Role};
use crate::model::limits::LimitKind;

impl Attempt {
    /// Whether a model worked for it at a cost that is not known. An engine that was turned away has cost nothing.
    fn is_unpriced(&self) -> bool {
        let has_worked = matches!(
            self.outcome,
            AttemptOutcome::Accepted | AttemptOutcome::Rejected | AttemptOutcome::TimedOut
        ) || self.spend.shows_work();
        has_worked && self.spend.usd().is_none()
    }
}

impl RunState {
    /// Returns `None` if the run has no cap.
    pub fn cost_cap(&self) -> Option<CostCap> {
        let ended = self
            .attempts
            .iter()
            .filter(|attempt| attempt.outcome != AttemptOutcome::Running);
        let spent = ended.map(|attempt| (attempt.launch.id.clone(), self.counted_usd(attempt)));
        Some(CostCap {
            usd: self.cap_usd()?,
            spent: spent.collect(),
            models: self.settings.models.clone(),
        })
    }

    /// What an attempt counts as against the cap.
    pub fn counted_usd(&self, attempt: &Attempt) -> f64 {
        let assumed = self.settings.unpriced_usd.filter(|_| attempt.is_unpriced());
        let estimated = || {
            let prices = self.attempts.iter().filter_map(|other| other.spend.usd());
            self.is_estimated(attempt).then(|| prices.fold(0., f64::max))
        };
        attempt.spend.usd().or(assumed).or_else(estimated).unwrap_or(0.)
    }

    /// Some engines give their usage only at their end, so an attempt that a limit or a kill cuts short has none. That
    /// must not stop a run which is meant to go on by itself, so it counts as much as the run's dearest attempt.
    fn is_estimated(&self, attempt: &Attempt) -> bool {
        let has_answered = matches!(attempt.outcome, AttemptOutcome::Accepted | AttemptOutcome::Rejected);
        let mut errors = self.engine_limits.iter().map(|known| &known.limit.error);
        let goes_on_by_itself = self.is_meant_to_run_alone() || errors.any(|error| error.retry_after_seconds.is_some());
        goes_on_by_itself && !has_answered && attempt.is_unpriced()
    }

    /// The first attempt that the cap cannot count, if there is a cap.
    pub fn attempt_that_escapes_the_cap(&self) -> Option<&AttemptId> {
        if self.cap_usd().is_none() || self.settings.unpriced_usd.is_some() {
            return None;
        }
        self.attempts
            .iter()
            .find(|attempt| attempt.is_unpriced() && !self.is_estimated(attempt))
            .map(|attempt| &attempt.launch.id)
    }

    /// Whether the room that is left covers the attempts under way and one more. One alone always has room.
    pub fn has_room_for_another_attempt(&self) -> bool {
        let running = self
            .attempts
            .iter()
            .filter(|attempt| attempt.outcome == AttemptOutcome::Running)
            .count();
        let budget = self.budget(LimitKind::Cost);
        let Some(cap) = budget.limit else { return true };
        if running == 0 {
            return true;
        }
        let builds = self.attempts.iter().filter(|attempt| {
            attempt.launch.role == Role::Builder
                && !attempt.launch.is_repair
                && attempt.outcome == AttemptOutcome::Accepted
        });
        let expected = builds
            .map(|attempt| self.counted_usd(attempt))
            .reduce(f64::max)
            .unwrap_or(FIRST_GUESS_USD);
        budget.spent + (running + 1) as f64 * expected <= cap
    }
}
