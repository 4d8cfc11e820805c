//! The supervision tree of a run.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;

use super::agent::Agent;
use super::builder::Builder;
use super::check_replay::CheckReplay;
use super::lifecycle::LifecycleRunner;
use super::mutation::MutationRunner;
use super::progress::ProgressSink;
use super::resolver::Resolver;
use super::run_task::RunTask;
use super::test_proof::TestProof;
use super::tree::{ChildId, ChildSpec, SignalResponse, SupervisedJob};
use super::{supervisor, worker};
use crate::checks::CheckRunner;
use crate::host::process::signals::TerminationSignal;
use crate::jobs::run::rules::state::RunState;
use crate::jobs::run::rules::types::input::{RunInput, RunWork};
use crate::jobs::run::rules::types::pause::PauseTiming;
use crate::jobs::run::rules::types::recovery::SupervisedChild;
use crate::jobs::run::store::disk_reserve;
use crate::journal::database::Journal;
use crate::model::ids::MilestoneId;

/// Works until the run completes or stops. It also pauses once there is a `queues_pause_file`.
pub fn supervise(
    journal: Journal<RunState>,
    check_runner: CheckRunner,
    progress_sink: Arc<dyn ProgressSink>,
    queues_pause_file: Option<PathBuf>,
) -> Result<RunState> {
    let run_dir = check_runner.run_dir.clone();
    disk_reserve::hold(&run_dir);
    let outcome = supervisor::supervise(
        SupervisedRun {
            check_runner: Arc::new(check_runner),
            progress_sink,
            queues_pause_file,
        },
        journal,
    );
    disk_reserve::release(&run_dir);
    outcome
}

struct SupervisedRun {
    check_runner: Arc<CheckRunner>,
    progress_sink: Arc<dyn ProgressSink>,
    queues_pause_file: Option<PathBuf>,
}

/// The milestone of a parallel Builder.
fn milestone_of(child: &ChildId<SupervisedChild>) -> Option<MilestoneId> {
    child.instance.clone().map(MilestoneId)
}

impl SupervisedJob for SupervisedRun {
    type Machine = RunState;
    type Kind = SupervisedChild;
    type Task = RunTask;

    const CHILDREN: &'static [ChildSpec<Self>] = &[
        ChildSpec::Watchdog(SupervisedChild::Watchdog),
        ChildSpec::ProgressReporter,
        ChildSpec::Orchestrator(SupervisedChild::Orchestrator),
        ChildSpec::Worker(SupervisedChild::Builder, |run, name, watchdog| {
            worker::start(
                name,
                Builder::new(milestone_of(name), run.check_runner.clone(), watchdog),
            )
        }),
        ChildSpec::Worker(SupervisedChild::Agent, |run, name, watchdog| {
            worker::start(name, Agent::new(run.check_runner.clone(), watchdog))
        }),
        ChildSpec::Worker(SupervisedChild::CheckReplay, |run, name, _| {
            worker::start(name, CheckReplay::new(run.check_runner.clone()))
        }),
        ChildSpec::Worker(SupervisedChild::TestProof, |run, name, _| {
            worker::start(name, TestProof::new(run.check_runner.clone()))
        }),
        ChildSpec::Worker(SupervisedChild::MutationRunner, |run, name, _| {
            worker::start(name, MutationRunner::new(run.check_runner.clone()))
        }),
        ChildSpec::Worker(SupervisedChild::LifecycleRunner, |run, name, _| {
            worker::start(name, LifecycleRunner::new(run.check_runner.clone()))
        }),
        ChildSpec::Worker(SupervisedChild::Resolver, |run, name, watchdog| {
            worker::start(name, Resolver::new(run.check_runner.clone(), watchdog))
        }),
    ];

    fn folder(&self) -> &Path {
        &self.check_runner.run_dir
    }

    fn task_for(&self, state: &RunState, work: &RunWork) -> (ChildId<SupervisedChild>, RunTask) {
        let place = state.child_for(work);
        let worker = ChildId {
            kind: place.child,
            instance: place.milestone.map(|milestone| milestone.0),
        };
        let task = match work {
            RunWork::Member(milestone, work) => RunTask {
                work: (**work).clone(),
                state: state.as_member(milestone),
            },
            _ => RunTask {
                work: work.clone(),
                state: state.clone(),
            },
        };
        (worker, task)
    }

    /// A parallel Builder lasts as long as its worktree, which is until its batch is over.
    fn keeps(state: &RunState, worker: &ChildId<SupervisedChild>) -> bool {
        match milestone_of(worker) {
            Some(milestone) => state
                .batch
                .as_ref()
                .is_some_and(|batch| batch.member(&milestone).is_some()),
            None => true,
        }
    }

    fn crashed(child: &ChildId<SupervisedChild>, error: String) -> RunInput {
        RunInput::Crashed(child.kind, error).for_member(milestone_of(child))
    }

    fn on_signal(signal: TerminationSignal, follows_an_interrupt: bool) -> SignalResponse<RunInput> {
        let is_urgent = signal.is_urgent(follows_an_interrupt);
        let timing = if is_urgent {
            PauseTiming::Now
        } else {
            PauseTiming::AtBoundary
        };
        SignalResponse {
            input: RunInput::PauseAsked(timing),
            keeps_listening: !is_urgent,
        }
    }

    fn standing_request(&self) -> Option<RunInput> {
        if self.folder().join(PauseTiming::FILE).exists() {
            return Some(RunInput::PauseAsked(PauseTiming::ByFile));
        }
        let is_the_queue_pausing = self.queues_pause_file.as_ref().is_some_and(|file| file.exists());
        is_the_queue_pausing.then_some(RunInput::PauseAsked(PauseTiming::AtBoundary))
    }

    fn progress_sink(&self) -> Option<Arc<dyn ProgressSink>> {
        Some(self.progress_sink.clone())
    }
}
