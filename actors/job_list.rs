//! The supervision tree of `farm run`: an Orchestrator, and an actor for each job that is under way.

use std::sync::Arc;
use std::time::Duration;

use actix::System;
use anyhow::Result;
use serde::de::IgnoredAny;

use super::orchestrator::{Crew, Desk, Reply};
use crate::farm::Farm;
use crate::farm::job::Job;
use crate::host::leash::Leash;
use crate::host::{faults, files};
use crate::run::job_list::{Event, JobList};
use crate::run::pause::Pause;
use crate::store::inbox::Inbox;
use crate::store::journal::Journal;

/// The least time between commits, where waiting jobs keep the slots busy meanwhile.
const PACE: Duration = Duration::from_millis(40);

/// Gives the job of each number.
type Source = Arc<dyn Fn(&JobList, usize) -> Job>;

struct ListCrew {
    farm: Arc<Farm>,
    jobs: Source,
    pace: Duration,
}

/// Runs the open jobs until none is left or the list is stopped. No check is paid for, so a stop waits for none.
pub fn supervise(journal: Journal<JobList>, farm: Farm, width: usize, jobs: Source) -> Result<JobList> {
    let inbox = Inbox::of(&farm.run_dir);
    // A pause that was meant for an earlier sitting.
    inbox.drain(|IgnoredAny| Ok(()))?;
    files::make_folder(&farm.run_dir.join("logs"))?;
    let has_a_backlog = width > farm.capacity(&Leash::default())?;
    let pace = if has_a_backlog { PACE } else { Duration::ZERO };
    let desk = Desk::new(journal, ListCrew { farm: Arc::new(farm), jobs, pace });
    let _listening = desk.post().on_a_signal(|| Event::Stopped("It was interrupted.".to_owned()))?;
    let _open = desk.post().on_a_letter(&inbox)?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().max_blocking_threads(width).build()?;
    let runtime = std::cell::Cell::new(Some(runtime));
    System::with_tokio_rt(|| runtime.take().expect("it is taken once")).block_on(desk.supervise())
}

impl Crew<JobList> for ListCrew {
    fn start(&mut self, list: &JobList, &number: &usize, leash: Leash, reply: Reply<JobList>) {
        let (farm, job) = (self.farm.clone(), (self.jobs)(list, number));
        let work = move || {
            faults::point("job");
            let event = match farm.run(&job, &format!("logs/{}.log", number + 1), &leash) {
                Ok(Ok(receipt) | Err(receipt)) => Event::Finished { job: number, receipt: Box::new(receipt) },
                Err(error) => Event::Stopped(match farm.pause_for(error) {
                    Pause::DiskFull { path, free_mib } => format!("Only {free_mib} MiB is free at {path}."),
                    Pause::Containment(why) => format!("Jobs cannot be contained: {why}"),
                    Pause::Farm(why) | Pause::Fault(why) => why,
                    other => other.to_string(),
                }),
            };
            (!leash.is_cut()).then_some(event)
        };
        reply.after(work, Event::Crashed);
    }

    fn collect(&mut self, submit: &mut dyn FnMut(Event) -> Result<()>) -> Result<()> {
        Inbox::of(&self.farm.run_dir).drain(|IgnoredAny| submit(Event::Stopped("It was paused.".to_owned())))
    }

    fn crashed(error: String) -> Event {
        Event::Crashed(error)
    }

    fn pace(&self) -> Duration {
        self.pace
    }
}
