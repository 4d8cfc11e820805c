//! The supervision tree of `farm run`.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;

use super::farm_check::{FarmCheck, FarmTask};
use super::tree::{ChildId, ChildOf, ChildSpec, SignalResponse, SupervisedJob};
use super::{supervisor, worker};
use crate::checks::CheckRunner;
use crate::checks::job::CheckJob;
use crate::host::fs::files;
use crate::host::process::cancel::CancelToken;
use crate::host::process::signals::TerminationSignal;
use crate::jobs::farm::rules::{FarmRunEvent, FarmRunState};
use crate::journal::database::Journal;
use crate::model::fault::Fault;

const FARM_CHECK: &str = "FarmCheck";

/// The least time between commits, where waiting jobs keep the slots busy meanwhile.
const PACE: Duration = Duration::from_millis(20);

/// Gives the job at each index of the list.
type JobSource = Arc<dyn Fn(&FarmRunState, usize) -> CheckJob>;

/// Runs the open jobs until none is left or the list is stopped. No check is paid for, so a stop waits for none.
pub fn supervise(
    journal: Journal<FarmRunState>,
    check_runner: CheckRunner,
    width: usize,
    jobs: JobSource,
) -> Result<FarmRunState, Fault> {
    files::make_folder(&check_runner.run_dir.join("logs"))?;
    let has_a_backlog = width > check_runner.capacity(&CancelToken::default())?;
    let pace = if has_a_backlog { PACE } else { Duration::ZERO };
    let farm_run = SupervisedFarmRun {
        check_runner: Arc::new(check_runner),
        jobs,
        width,
        pace,
    };
    Ok(supervisor::supervise(farm_run, journal)?)
}

struct SupervisedFarmRun {
    check_runner: Arc<CheckRunner>,
    jobs: JobSource,
    width: usize,
    pace: Duration,
}

impl SupervisedJob for SupervisedFarmRun {
    type Machine = FarmRunState;
    type Kind = &'static str;
    type Task = FarmTask;

    const CHILDREN: &'static [ChildSpec<Self>] = &[
        ChildSpec::Watchdog("Watchdog"),
        ChildSpec::Orchestrator("Orchestrator"),
        ChildSpec::Worker(FARM_CHECK, |farm_run, name, _| {
            worker::start(name, FarmCheck::new(farm_run.check_runner.clone()))
        }),
    ];

    fn folder(&self) -> &Path {
        &self.check_runner.run_dir
    }

    fn task_for(&self, list: &FarmRunState, &index: &usize) -> (ChildOf<Self>, FarmTask) {
        let worker = ChildId {
            kind: FARM_CHECK,
            instance: Some((index + 1).to_string()),
        };
        (
            worker,
            FarmTask {
                index,
                job: (self.jobs)(list, index),
            },
        )
    }

    /// Each job has an actor of its own, so that one job's failure stops no other.
    fn keeps(_: &FarmRunState, _: &ChildOf<Self>) -> bool {
        false
    }

    fn crashed(child: &ChildOf<Self>, error: String) -> FarmRunEvent {
        FarmRunEvent::Crashed(child.failure(error))
    }

    fn on_signal(_: TerminationSignal, _: bool) -> SignalResponse<FarmRunEvent> {
        SignalResponse {
            input: FarmRunEvent::Stopped("It was interrupted.".to_owned()),
            keeps_listening: false,
        }
    }

    fn pace(&self) -> Duration {
        self.pace
    }

    fn max_threads(&self) -> usize {
        self.width
    }
}
