//! What holds a queued run: its turn, and its share of the queue's cap on cost.

use super::RunState;
use crate::jobs::run::rules::types::pause::Pause;
use crate::jobs::run::rules::types::step::RunStep;
use crate::model::cost_cap::ROUNDING_USD;
use crate::model::limits::LimitKind;

impl RunState {
    pub fn waits_for_its_turn(&self) -> bool {
        self.start.queued.is_some() && !self.turn.may_build
    }

    /// Whether it has stopped for something that only the queue can give.
    pub fn is_held_by_the_queue(&self) -> bool {
        let pause = match self.pause() {
            Some(Pause::Member { pause, .. }) => Some(&**pause),
            own => own,
        };
        match pause {
            Some(Pause::Queued) => true,
            Some(Pause::Budget(LimitKind::Cost)) => self.is_capped_by_the_queue(),
            _ => false,
        }
    }

    /// The run's own cap or the queue's, whichever is lower.
    pub fn cap_usd(&self) -> Option<f64> {
        let own = self.settings.limit(LimitKind::Cost);
        own.into_iter().chain(self.turn.cap_usd).reduce(f64::min)
    }

    pub fn is_capped_by_the_queue(&self) -> bool {
        let own = self.settings.limit(LimitKind::Cost);
        self.turn.cap_usd.is_some_and(|share| own.is_none_or(|own| share < own))
    }

    /// What the attempt that is due should cost, going by the queue's other runs.
    pub(super) fn likely_usd_in_the_queue(&self) -> Option<f64> {
        let RunStep::Stage(role) = self.step() else { return None };
        let likely = self
            .turn
            .likely_usd
            .get(&role)
            .filter(|_| self.is_capped_by_the_queue())?;
        Some(likely - ROUNDING_USD)
    }
}
