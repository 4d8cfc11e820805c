//! What a job declares in order to be supervised: its children, and which child does which work.

use std::fmt::{self, Display};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use super::progress::ProgressSink;
use super::watchdog::WatchdogHandle;
use super::worker::StartedWorker;
use crate::host::process::signals::TerminationSignal;
use crate::model::machine::Machine;
use crate::model::restart::ActorFailure;

/// This is tokio's own default.
const USUAL_MAX_THREADS: usize = 512;

/// What reaches a job's rules.
pub type InputOf<J> = <<J as SupervisedJob>::Machine as Machine>::Input;

/// What a job's rules ask for.
pub type WorkOf<J> = <<J as SupervisedJob>::Machine as Machine>::Work;

/// The name of one child in a job's tree.
pub type ChildOf<J> = ChildId<<J as SupervisedJob>::Kind>;

/// Starts the actor of one worker, at its first task and again after each failure.
pub type StartWorker<J> = fn(&J, &ChildOf<J>, &WatchdogHandle) -> StartedWorker<<J as SupervisedJob>::Task, InputOf<J>>;

/// What is particular to one kind of job. The Supervisor, the Orchestrator and the Watchdog are the same for all.
pub trait SupervisedJob: Sized + 'static {
    type Machine: Machine;
    /// Names a kind of child.
    type Kind: Copy + Ord + Display + Send + Unpin + 'static;
    /// What a worker needs in order to do one piece of work.
    type Task: Send + 'static;

    /// The Supervisor's children. They start in this order, and stop in reverse.
    const CHILDREN: &'static [ChildSpec<Self>];

    /// The folder that holds the job's journal, its inbox and its `live.json`.
    fn folder(&self) -> &Path;

    /// The worker that does `work`, and what it is given.
    fn task_for(&self, state: &Self::Machine, work: &WorkOf<Self>) -> (ChildOf<Self>, Self::Task);

    /// Whether a worker that has nothing to do is kept for later work.
    fn keeps(_state: &Self::Machine, _worker: &ChildOf<Self>) -> bool {
        true
    }

    /// The input that tells the rules of a child's failure. They charge it to the job's one ceiling.
    fn crashed(child: &ChildOf<Self>, error: String) -> InputOf<Self>;

    /// What a signal means to this job.
    fn on_signal(signal: TerminationSignal, follows_an_interrupt: bool) -> SignalResponse<InputOf<Self>>;

    /// A request that stands for as long as a file is there. It is looked for before each commit.
    fn standing_request(&self) -> Option<InputOf<Self>> {
        None
    }

    /// Is told the state after each commit.
    fn committed(&self, _state: &Self::Machine) {}

    /// How long results gather after a commit, so that one wait for the disk serves several.
    fn pace(&self) -> Duration {
        Duration::ZERO
    }

    /// How many pieces of blocking work can be under way at once.
    fn max_threads(&self) -> usize {
        USUAL_MAX_THREADS
    }

    /// Where the attempts under way are shown to a person, if anywhere.
    fn progress_sink(&self) -> Option<Arc<dyn ProgressSink>> {
        None
    }
}

/// One child of the Supervisor, as a job declares it.
pub enum ChildSpec<J: SupervisedJob> {
    /// It runs on a thread of its own, and is restarted there, since the Orchestrator may be blocking the main one.
    Watchdog(J::Kind),
    /// It is not restarted, since nothing rests on what it shows.
    ProgressReporter,
    /// It is restarted for as long as the rules name any work.
    Orchestrator(J::Kind),
    /// It starts with its first task. After a failure it starts again if the rules still name its work.
    Worker(J::Kind, StartWorker<J>),
}

/// Names one child. Restarts are counted under this name.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct ChildId<K> {
    pub kind: K,
    /// Tells apart the children of one kind, as a milestone does for parallel Builders.
    pub instance: Option<String>,
}

impl<K> ChildId<K> {
    /// The name of a child that is the only one of its kind.
    pub fn only(kind: K) -> ChildId<K> {
        ChildId { kind, instance: None }
    }
}

impl<K: Display> ChildId<K> {
    /// This child's failure, for rules that know their children by name.
    pub fn failure(&self, error: String) -> ActorFailure {
        ActorFailure {
            actor: Some(self.to_string()),
            error,
        }
    }
}

impl<K: Display> Display for ChildId<K> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.instance {
            Some(instance) => write!(f, "{}({instance})", self.kind),
            None => write!(f, "{}", self.kind),
        }
    }
}

/// What a job does about a signal.
pub struct SignalResponse<I> {
    pub input: I,
    /// If this is false, the next signal ends the program.
    pub keeps_listening: bool,
}
