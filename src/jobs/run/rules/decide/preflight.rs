//! What a run makes of its suite before anything is paid for.

use super::RunTransition;
use crate::jobs::run::rules::types::event::RunEvent;
use crate::jobs::run::rules::types::pause::Pause;
use crate::jobs::run::rules::types::step::RunStep;
use crate::model::suite_trial::{PreflightedSuite, ProofGapKind};

impl RunTransition {
    /// A person is stopped once for each thing. If they resume with it unmended, that is their choice.
    pub(super) fn preflighted(&mut self, suite: Option<Box<PreflightedSuite>>) {
        if let Some(step) = self.state.reopening.interrupted_step {
            self.emit(RunEvent::Preflighted(suite));
            return self.go_on_after_a_sync(step);
        }
        if let Some(pause) = suite.as_deref().and_then(|suite| self.pause_for(suite))
            && !self.has_shown(&pause)
        {
            return self.pause(pause);
        }
        self.emit(RunEvent::Preflighted(suite));
        self.begin_work();
    }

    /// Takes a run from its preflight to its plan, by way of any work that it adopts.
    pub(super) fn begin_work(&mut self) {
        if self.state.work_to_adopt().is_some() {
            self.move_to(RunStep::Land);
        } else if self.state.is_quick() {
            self.plan_a_quick_run();
        } else {
            self.move_to(self.state.start.workflow.first_stage());
        }
    }

    fn pause_for(&self, PreflightedSuite { receipt, trial }: &PreflightedSuite) -> Option<Pause> {
        if !receipt.denials.is_empty() {
            return Some(Pause::Denied {
                denials: receipt.denials.clone(),
                failure: receipt.failure(),
            });
        }
        let trial = trial.as_ref()?;
        let gap = trial.gap.clone()?;
        if let Some(denial) = gap.denial {
            return Some(Pause::Denied {
                denials: vec![denial],
                failure: gap.cause,
            });
        }
        let settings = &self.state.settings;
        let can_ask = self.state.start.is_attended && !settings.approve_by_policy;
        // With nobody to ask, a run goes on wherever it could still end as its settings want.
        let stops = match gap.kind {
            ProofGapKind::NoTests => false,
            ProofGapKind::NoNames => can_ask || settings.requires_proof,
            ProofGapKind::NoResults => can_ask,
            ProofGapKind::OutOfReach => true,
        };
        let detail = [vec![format!("The suite gave {}.", trial.summary())], trial.failures()].concat();
        stops.then(|| Pause::Unprovable {
            gap,
            detail: detail.join("\n"),
        })
    }

    /// Whether the latest request to a person was about this very thing.
    pub(super) fn has_shown(&self, pause: &Pause) -> bool {
        match (self.state.request.as_ref().map(|request| &request.about), pause) {
            (Some(Pause::Denied { denials: shown, .. }), Pause::Denied { denials, .. }) => shown == denials,
            (Some(Pause::Unprovable { gap: shown, .. }), Pause::Unprovable { gap, .. }) => shown == gap,
            _ => false,
        }
    }
}
