//! The supervision tree of `queue run`.

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;

use super::task_runner::TaskRunner;
use super::tree::{ChildId, ChildOf, ChildSpec, SignalResponse, SupervisedJob};
use super::{supervisor, worker};
use crate::git::repository::Repository;
use crate::host::fs::files;
use crate::host::process::signals::TerminationSignal;
use crate::jobs::queue::folder::QueueFolder;
use crate::jobs::queue::rules::state::QueueState;
use crate::jobs::queue::rules::types::{QueueInput, QueueStop};
use crate::jobs::queue::turn::{QueueCommand, TurnFile};
use crate::journal::database::Journal;
use crate::journal::inbox::Inbox;
use crate::model::ids::TaskId;

const TASK_RUNNER: &str = "TaskRunner";

/// Gives turns until no task can take one.
pub fn supervise(journal: Journal<QueueState>, repository: &Repository, command: &QueueCommand) -> Result<QueueState> {
    let folder = QueueFolder::of(repository);
    files::remove(&folder.pause_file())?;
    let queue = SupervisedQueue {
        repository: Arc::new(repository.clone()),
        folder,
        command: command.clone(),
    };
    supervisor::supervise(queue, journal)
}

struct SupervisedQueue {
    repository: Arc<Repository>,
    folder: QueueFolder,
    command: QueueCommand,
}

impl SupervisedJob for SupervisedQueue {
    type Machine = QueueState;
    type Kind = &'static str;
    type Task = Box<TurnFile>;

    // Each run has a Watchdog of its own.
    const CHILDREN: &'static [ChildSpec<Self>] = &[
        ChildSpec::Orchestrator("Orchestrator"),
        ChildSpec::Worker(TASK_RUNNER, |queue, name, _| {
            worker::start(name, TaskRunner::new(queue.repository.clone()))
        }),
    ];

    fn folder(&self) -> &Path {
        self.folder.path()
    }

    fn task_for(&self, state: &QueueState, id: &TaskId) -> (ChildOf<Self>, Box<TurnFile>) {
        let worker = ChildId {
            kind: TASK_RUNNER,
            instance: Some(id.to_string()),
        };
        let turn = TurnFile {
            order: state
                .order_for(*id)
                .expect("the rules name only tasks that have a turn"),
            command: self.command.clone(),
        };
        (worker, Box::new(turn))
    }

    fn keeps(_: &QueueState, _: &ChildOf<Self>) -> bool {
        false
    }

    fn crashed(child: &ChildOf<Self>, error: String) -> QueueInput {
        QueueInput::Crashed(child.failure(error))
    }

    fn on_signal(signal: TerminationSignal, follows_an_interrupt: bool) -> SignalResponse<QueueInput> {
        let is_urgent = signal.is_urgent(follows_an_interrupt);
        SignalResponse {
            input: QueueInput::Stop(if is_urgent { QueueStop::Now } else { QueueStop::Gently }),
            keeps_listening: !is_urgent,
        }
    }

    /// A run that is only starting would miss a message, and cannot miss a file.
    fn committed(&self, state: &QueueState) {
        if state.stop.is_none() || files::replace(&self.folder.pause_file(), "").is_err() {
            return;
        }
        let runs = self.repository.runs();
        for run_id in state.turns().filter_map(|(id, _)| state.tasks[&id].run_id.as_ref()) {
            Inbox::of(&runs.find(&run_id.0)).wake_writer();
        }
    }
}
