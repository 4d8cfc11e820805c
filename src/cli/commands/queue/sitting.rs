//! On a terminal, puts every task's questions and plan to the person in one sitting.

use std::collections::BTreeSet;

use anyhow::Result;

use crate::cli::conversation;
use crate::cli::global_options::GlobalOptions;
use crate::cli::output::terminal;
use crate::cli::session::RunSession;
use crate::git::repository::Repository;
use crate::jobs::queue::rules::state::{QueueState, QueuedTask};
use crate::jobs::queue::rules::types::RunStanding;
use crate::jobs::run::rules::types::step::RunStep;
use crate::model::ids::TaskId;

/// Passes over the tasks in `asked`, and adds the others. Returns whether there were any.
pub fn hold(global: &GlobalOptions, repository: &Repository, queue: &QueueState, asked: &mut BTreeSet<TaskId>) -> bool {
    let asks = |task: &&QueuedTask| {
        matches!(
            task.standing(),
            RunStanding::AwaitsApproval | RunStanding::NeedsADecision
        )
    };
    let waiting: Vec<_> = queue
        .tasks
        .values()
        .filter(asks)
        .filter(|task| asked.insert(task.spec.id))
        .collect();
    for (index, task) in waiting.iter().enumerate() {
        let Some(run_id) = &task.run_id else { continue };
        let session = RunSession::at(global, repository.clone(), repository.runs().find(&run_id.0));
        let request = terminal::line(&task.spec.request, 70);
        let heading = format!("\n{} ({} of {}): {request}", task.spec.id, index + 1, waiting.len());
        // What goes wrong with one task must not cost the others their answers.
        if let Err(error) = converse(&session, &heading) {
            terminal::error(&error);
        }
    }
    !waiting.is_empty()
}

/// Goes on until the plan is approved, or the person leaves it for later. Only the queue builds.
fn converse(session: &RunSession, heading: &str) -> Result<()> {
    loop {
        let state = session.read()?;
        if state.pause().is_some() || !matches!(state.step(), RunStep::Answers | RunStep::Approval) {
            return Ok(());
        }
        terminal::print(&terminal::styled(terminal::BOLD, heading));
        session.show(&state)?;
        if !conversation::hold(session, &state)? {
            return Ok(());
        }
        let mut journal = session.open()?;
        if journal.state().contract().is_some() {
            return Ok(());
        }
        session.take_a_share_of_the_queues_cap(&mut journal)?;
        session.tell_the_queue(&session.drive(journal)?);
    }
}
