//! Shows the attempts under way to the person at the terminal, and to `status`.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use actix::clock::{sleep, timeout};

use super::deadlines::Deadlines;
use crate::journal::live_file;
use crate::model::clocks::ActiveStage;

/// How often a lively attempt is shown at most.
const REST: Duration = Duration::from_millis(250);

/// The person's side of a supervised run.
pub trait ProgressSink: Send + Sync {
    /// The longest that `beat` goes uncalled.
    fn period(&self) -> Duration;
    fn beat(&self, stages: &[ActiveStage]);
}

pub async fn keep(list: Arc<Deadlines>, run_dir: PathBuf, progress_sink: Arc<dyn ProgressSink>) {
    loop {
        let has_changed = timeout(progress_sink.period(), list.changed.notified()).await.is_ok();
        let stages = list.read();
        if has_changed {
            live_file::write(&run_dir, &stages);
        }
        progress_sink.beat(&stages);
        if has_changed {
            sleep(REST).await;
        }
    }
}
