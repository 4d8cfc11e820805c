//! `autocode watch`

use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;

use crate::cli::global_options::GlobalOptions;
use crate::cli::job::find::FoundJob;
use crate::cli::output::watch_screen::WatchScreen;
use crate::jobs::run::store::run_watcher::RunChangeSignal;

/// How many messages from before the watch began are shown.
const BACKLOG: u64 = 10;

/// Follows the job until it stops, and then exits as the job's own command would. It changes nothing, and neither does
/// Ctrl-C.
pub fn main(global: &GlobalOptions) -> Result<ExitCode> {
    let mut found = FoundJob::find(global)?;
    let job = found.job();
    let changes = RunChangeSignal::on(job.folder())?;
    let mut screen = WatchScreen::new(global.json);
    let mut last_shown = None;
    loop {
        let progress = job.progress()?;
        let latest = progress.messages.last().map_or(0, |(number, _)| *number);
        let since = last_shown.unwrap_or(latest.saturating_sub(BACKLOG));
        last_shown = Some(latest);
        for (number, message) in &progress.messages {
            if *number > since {
                screen.tell(message);
            }
        }
        if !progress.is_alive {
            drop(screen);
            return job.show_stop();
        }
        if let Some(activity) = progress.activity {
            screen.show(
                &activity.actors,
                format!("{} · Ctrl-C leaves it running", activity.footer),
            );
        }
        changes.wait(Duration::from_secs(1));
    }
}
