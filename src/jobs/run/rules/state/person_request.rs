//! What the Resolver asks of a person when a run cannot go on by itself.

use super::RunState;
use crate::jobs::run::rules::types::person_request::ResolverQuestion;
use crate::jobs::run::rules::types::step::RunStep;
use crate::model::ids::{Role, digest};

impl RunState {
    pub fn builder_waits_for_an_answer(&self) -> bool {
        let is_blocked = matches!(self.round().blocked, Some((Role::Builder, _)));
        is_blocked && self.planning.approved && self.step() == RunStep::Answers
    }

    /// The request about the current pause.
    pub fn open_request(&self) -> Option<&ResolverQuestion> {
        self.request
            .as_ref()
            .filter(|request| self.pause() == Some(&request.about))
    }
}

impl ResolverQuestion {
    /// Names this request about this plan and source.
    pub fn token(&self, state: &RunState) -> String {
        format!("q-{}", digest(&(self.number, state.plan_token(), state.source()), 8))
    }
}
