//! `live.json`: the attempts under way, as their supervisor last saw them.

use std::fs;
use std::path::Path;

use jiff::Timestamp;

use crate::host::fs::files;
use crate::model::clocks::ActiveAttempt;

pub const FILE: &str = "live.json";

/// Nothing rests on this file, so a failure to write it is passed over.
pub fn write(run_dir: &Path, stages: &[ActiveAttempt]) {
    let file = run_dir.join(FILE);
    match serde_json::to_vec(stages) {
        Ok(json) if !stages.is_empty() => files::replace(&file, json).ok(),
        _ => files::remove(&file).ok(),
    };
}

/// The file is written whenever something happens, so its clocks can be moved on to now.
pub fn read(run_dir: &Path) -> Vec<ActiveAttempt> {
    let saved = fs::read(run_dir.join(FILE)).unwrap_or_default();
    let moved_on = |stage: ActiveAttempt| {
        let age = Timestamp::now().duration_since(stage.observed_at).as_secs_f64().max(0.);
        ActiveAttempt {
            activity: stage.activity.after(age),
            ..stage
        }
    };
    serde_json::from_slice::<Vec<_>>(&saved)
        .unwrap_or_default()
        .into_iter()
        .map(moved_on)
        .collect()
}
