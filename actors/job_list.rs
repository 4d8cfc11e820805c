//! The supervision tree of `farm run`: an Orchestrator, and an actor for each job that is under way.

use std::sync::Arc;
use std::time::Duration;

use actix::System;
use anyhow::Result;
use serde::de::IgnoredAny;

use super::orchestrator::{OrchestratorState, Reply, WorkSpawner};
use crate::checks::CheckRunner;
use crate::checks::job::CheckJob;
use crate::host::faults;
use crate::host::fs::files;
use crate::host::process::cancel::CancelToken;
use crate::jobs::farm::rules::{Event, JobList};
use crate::journal::database::Journal;
use crate::journal::inbox::Inbox;
use crate::model::fault::Fault;

/// The least time between commits, where waiting jobs keep the slots busy meanwhile.
const PACE: Duration = Duration::from_millis(40);

/// Gives the job of each number.
type Source = Arc<dyn Fn(&JobList, usize) -> CheckJob>;

struct JobListSpawner {
    check_runner: Arc<CheckRunner>,
    jobs: Source,
    pace: Duration,
}

/// Runs the open jobs until none is left or the list is stopped. No check is paid for, so a stop waits for none.
pub fn supervise(
    journal: Journal<JobList>,
    check_runner: CheckRunner,
    width: usize,
    jobs: Source,
) -> Result<JobList, Fault> {
    let inbox = Inbox::of(&check_runner.run_dir);
    // A pause that was meant for an earlier invocation.
    inbox.drain(|IgnoredAny| Ok(()))?;
    files::make_folder(&check_runner.run_dir.join("logs"))?;
    let has_a_backlog = width > check_runner.capacity(&CancelToken::default())?;
    let pace = if has_a_backlog { PACE } else { Duration::ZERO };
    let orchestrator_state =
        OrchestratorState::new(journal, JobListSpawner { check_runner: Arc::new(check_runner), jobs, pace });
    let _listening = orchestrator_state.post().on_a_signal(|| Event::Stopped("It was interrupted.".to_owned()))?;
    let _open = orchestrator_state.post().on_a_letter(&inbox)?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().max_blocking_threads(width).build()?;
    let runtime = std::cell::Cell::new(Some(runtime));
    Ok(System::with_tokio_rt(|| runtime.take().expect("it is taken once")).block_on(orchestrator_state.supervise())?)
}

impl WorkSpawner<JobList> for JobListSpawner {
    fn start(&mut self, list: &JobList, &number: &usize, cancel_token: CancelToken, reply: Reply<JobList>) {
        let (check_runner, job) = (self.check_runner.clone(), (self.jobs)(list, number));
        let work = move || {
            faults::point("job");
            let event = match check_runner.run(&job, &format!("logs/{}.log", number + 1), &cancel_token) {
                Ok(Ok(receipt) | Err(receipt)) => Event::Finished { job: number, receipt: Box::new(receipt) },
                Err(fault) => Event::Stopped(check_runner.explain(fault).to_string()),
            };
            (!cancel_token.is_cancelled()).then_some(event)
        };
        reply.after(work, Event::Crashed);
    }

    fn inbox(&self) -> Inbox {
        Inbox::of(&self.check_runner.run_dir)
    }

    fn crashed(error: String) -> Event {
        Event::Crashed(error)
    }

    fn pace(&self) -> Duration {
        self.pace
    }
}
