//! Shows the attempts under way to the person at the terminal, and to `status`.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use actix::clock::{sleep, timeout};

use super::watch::Watchlist;
use crate::run::status::ActiveStage;
use crate::store::live;

/// How often a lively attempt is shown at most.
const REST: Duration = Duration::from_millis(250);

/// The person's side of a supervised run.
pub trait Audience: Send + Sync {
    /// The longest that `beat` goes uncalled.
    fn period(&self) -> Duration;
    fn beat(&self, stages: &[ActiveStage]);
}

pub async fn keep(list: Arc<Watchlist>, run_dir: PathBuf, audience: Arc<dyn Audience>) {
    loop {
        let has_changed = timeout(audience.period(), list.changed.notified()).await.is_ok();
        let stages = list.read();
        if has_changed {
            live::write(&run_dir, &stages);
        }
        audience.beat(&stages);
        if has_changed {
            sleep(REST).await;
        }
    }
}
