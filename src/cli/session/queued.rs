//! A person's own command on a run that is a task of the queue.

use anyhow::Result;

use super::RunSession;
use crate::cli::output::terminal;
use crate::jobs::queue::folder::QueueFolder;
use crate::jobs::queue::rules::types::QueueInput;
use crate::jobs::queue::{run_report, store};
use crate::jobs::run::rules::state::RunState;
use crate::jobs::run::rules::types::action::PersonAction;
use crate::jobs::run::rules::types::queueing::TurnGrant;
use crate::jobs::run::rules::types::step::RunStep;
use crate::journal::database::Journal;
use crate::model::limits::LimitKind;

impl RunSession {
    /// Holds the run to what the queue's cap has left. A queue that is at work has given that out, and so has a
    /// command on another of its runs. The run then gets nothing, and goes back to the queue before its next paid attempt.
    pub fn take_a_share_of_the_queues_cap(&self, journal: &mut Journal<RunState>) -> Result<()> {
        let state = journal.state();
        let Some(place) = &state.start.queued else {
            return Ok(());
        };
        if state.merged || state.step() == RunStep::Cancelled {
            return Ok(());
        }
        let folder = QueueFolder::of(&self.repository);
        let queue = store::read(&folder)?;
        let Some(task) = queue
            .tasks
            .get(&place.task)
            .filter(|task| task.run_id.as_ref() == Some(&state.start.run_id))
        else {
            return self.act(journal, PersonAction::LeaveTheQueue);
        };
        let own_usd = state.budget(LimitKind::Cost).spent;
        let others_usd = queue.spent_usd() - task.usd();
        let cap_for_the_run = |cap: f64| {
            if folder.has_a_supervisor()
                || store::busy_runs(&self.repository, &queue).any(|run_dir| run_dir != self.run_dir)
            {
                own_usd
            } else {
                (cap - others_usd).max(0.)
            }
        };
        let grant = TurnGrant {
            cap_usd: queue.orders.cap_usd.map(cap_for_the_run),
            ..state.turn.clone()
        };
        if grant == state.turn {
            return Ok(());
        }
        self.act(journal, PersonAction::GrantTurn(grant))
    }

    /// The next `queue run` looks at every run by itself, so a failure here loses nothing.
    pub fn tell_the_queue(&self, state: &RunState) {
        let Some(place) = state.start.queued.as_ref().filter(|_| !self.is_a_turn) else {
            return;
        };
        let seen = QueueInput::Seen(place.task, run_report::of(state, false));
        if let Err(error) = store::change(&QueueFolder::of(&self.repository), |_| Ok(seen)) {
            terminal::warn(&format!("The queue has not heard of this: {error:#}"));
        }
    }
}
