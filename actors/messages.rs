//! The messages between the Supervisor and the Orchestrator. Each other actor declares its own.

use std::sync::Arc;

use actix::Message;
use parking_lot::Mutex;

use super::tree::{ChildOf, InputOf, SupervisedJob, WorkOf};

/// The Orchestrator asks the Supervisor to give a piece of work to a worker.
pub struct Start<J: SupervisedJob> {
    pub worker: ChildOf<J>,
    pub work: WorkOf<J>,
    pub task: J::Task,
}

/// The Orchestrator asks the Supervisor to stop work that is no longer due. The worker still sends `Finished`.
pub struct Cancel<J: SupervisedJob> {
    pub worker: ChildOf<J>,
    pub work: WorkOf<J>,
}

/// The Orchestrator tells the Supervisor that a worker will have no more work.
pub struct Retire<J: SupervisedJob> {
    pub worker: ChildOf<J>,
}

/// A worker has ended a piece of work.
pub struct Finished<J: SupervisedJob> {
    pub worker: ChildOf<J>,
    pub work: WorkOf<J>,
    /// Work that was cancelled may have nothing to tell the rules.
    pub result: Option<InputOf<J>>,
}

/// A child has failed, and none of its work is running any more.
pub struct Crashed<J: SupervisedJob> {
    pub child: ChildOf<J>,
    pub lost_work: Vec<WorkOf<J>>,
    pub error: String,
}

/// A person has asked for something with a signal.
pub struct Signalled<J: SupervisedJob> {
    pub input: InputOf<J>,
}

/// Another command has left a message in the job's inbox. The message itself stays on disk until it is committed.
pub struct InboxChanged;

/// What the Supervisor passes on to the Orchestrator.
pub enum SupervisorReport<J: SupervisedJob> {
    Finished(Finished<J>),
    Crashed(Crashed<J>),
    Signalled(Signalled<J>),
}

impl<J: SupervisedJob> SupervisorReport<J> {
    /// The work whose end this reports, each piece with its worker.
    pub fn ended_work(&self) -> Vec<(WorkOf<J>, ChildOf<J>)> {
        match self {
            SupervisorReport::Finished(finished) => vec![(finished.work.clone(), finished.worker.clone())],
            SupervisorReport::Crashed(crashed) => crashed
                .lost_work
                .iter()
                .map(|work| (work.clone(), crashed.child.clone()))
                .collect(),
            SupervisorReport::Signalled(_) => Vec::new(),
        }
    }

    pub fn into_input(self) -> Option<InputOf<J>> {
        match self {
            SupervisorReport::Finished(finished) => finished.result,
            SupervisorReport::Crashed(crashed) => Some(J::crashed(&crashed.child, crashed.error)),
            SupervisorReport::Signalled(command) => Some(command.input),
        }
    }
}

/// A report on its way to the Orchestrator. The Supervisor keeps a copy, and sends it again until it is acknowledged.
///
/// All copies share one report, and acknowledging takes it. The rules therefore never hear a report twice.
pub struct Delivery<J: SupervisedJob>(Arc<Mutex<Option<SupervisorReport<J>>>>);

impl<J: SupervisedJob> Delivery<J> {
    pub fn new(report: SupervisorReport<J>) -> Delivery<J> {
        Delivery(Arc::new(Mutex::new(Some(report))))
    }

    /// Takes the report, in order to commit it.
    pub fn acknowledge(&self) -> Option<SupervisorReport<J>> {
        self.0.lock().take()
    }

    pub fn is_acknowledged(&self) -> bool {
        self.0.lock().is_none()
    }

    /// The work whose end the rules have yet to hear of.
    pub fn ended_work(&self) -> Vec<(WorkOf<J>, ChildOf<J>)> {
        self.0
            .lock()
            .as_ref()
            .map(SupervisorReport::ended_work)
            .unwrap_or_default()
    }
}

impl<J: SupervisedJob> Clone for Delivery<J> {
    fn clone(&self) -> Self {
        Delivery(self.0.clone())
    }
}

impl<J: SupervisedJob> Message for Start<J> {
    type Result = ();
}

impl<J: SupervisedJob> Message for Cancel<J> {
    type Result = ();
}

impl<J: SupervisedJob> Message for Retire<J> {
    type Result = ();
}

impl<J: SupervisedJob> Message for Finished<J> {
    type Result = ();
}

impl<J: SupervisedJob> Message for Crashed<J> {
    type Result = ();
}

impl<J: SupervisedJob> Message for Signalled<J> {
    type Result = ();
}

impl<J: SupervisedJob> Message for Delivery<J> {
    type Result = ();
}

impl Message for InboxChanged {
    type Result = ();
}
