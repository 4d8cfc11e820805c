//! The ProgressReporter shows the attempts under way to the person at the terminal, and to `status`.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use actix::prelude::*;

use super::watchdog::{ClocksChanged, WatchdogHandle};
use crate::journal::live_file;
use crate::model::clocks::ActiveAttempt;

/// The least time between two updates, however lively the attempts are.
const REST: Duration = Duration::from_millis(250);

/// The person's side of a supervised run.
pub trait ProgressSink: Send + Sync {
    /// The longest that `refresh` goes uncalled.
    fn period(&self) -> Duration;
    fn refresh(&self, stages: &[ActiveAttempt]);
}

/// Keeps `live.json` and the terminal up to date, so that the Watchdog never waits for either.
pub struct ProgressReporter {
    folder: PathBuf,
    sink: Option<Arc<dyn ProgressSink>>,
    watchdog: WatchdogHandle,
    is_resting: bool,
    /// The clocks have changed during the rest.
    is_stale: bool,
}

/// The job has stopped, so `live.json` is to be removed.
pub struct StopReporting;

impl Message for StopReporting {
    type Result = ();
}

impl ProgressReporter {
    pub fn new(folder: &Path, sink: Option<Arc<dyn ProgressSink>>, watchdog: WatchdogHandle) -> ProgressReporter {
        ProgressReporter {
            folder: folder.to_owned(),
            sink,
            watchdog,
            is_resting: false,
            is_stale: false,
        }
    }

    /// Writes the clocks to the file and to the terminal, and then rests.
    fn update(&mut self, context: &mut Context<Self>) {
        self.is_resting = true;
        self.is_stale = false;
        context.spawn(
            self.watchdog
                .read_clocks()
                .into_actor(self)
                .map(|stages, reporter, context| {
                    if let Some(stages) = stages {
                        live_file::write(&reporter.folder, &stages);
                        reporter.show(&stages);
                    }
                    context.run_later(REST, |reporter, context| {
                        reporter.is_resting = false;
                        if reporter.is_stale {
                            reporter.update(context);
                        }
                    });
                }),
        );
    }

    /// Keeps the terminal's clocks moving while nothing happens. Readers of the file move its clocks on themselves.
    fn schedule_refresh(&mut self, context: &mut Context<Self>) {
        let Some(sink) = &self.sink else { return };
        context.run_later(sink.period(), |reporter, context| {
            context.spawn(
                reporter
                    .watchdog
                    .read_clocks()
                    .into_actor(reporter)
                    .map(|stages, reporter, context| {
                        if let Some(stages) = stages {
                            reporter.show(&stages);
                        }
                        reporter.schedule_refresh(context);
                    }),
            );
        });
    }

    fn show(&self, stages: &[ActiveAttempt]) {
        if let Some(sink) = &self.sink {
            sink.refresh(stages);
        }
    }
}

impl Actor for ProgressReporter {
    type Context = Context<Self>;

    fn started(&mut self, context: &mut Context<Self>) {
        self.watchdog.subscribe(context.address().recipient());
        self.schedule_refresh(context);
    }

    fn stopped(&mut self, _: &mut Context<Self>) {
        live_file::write(&self.folder, &[]);
    }
}

impl Handler<ClocksChanged> for ProgressReporter {
    type Result = ();

    fn handle(&mut self, _: ClocksChanged, context: &mut Context<Self>) {
        if self.is_resting {
            self.is_stale = true;
        } else {
            self.update(context);
        }
    }
}

impl Handler<StopReporting> for ProgressReporter {
    type Result = ();

    fn handle(&mut self, _: StopReporting, context: &mut Context<Self>) {
        context.stop();
    }
}
