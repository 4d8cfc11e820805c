//! `live.json`: the attempt under way, as its supervisor last saw it.

use std::fs;
use std::path::Path;

use jiff::Timestamp;

use crate::host::files;
use crate::run::status::ActiveStage;

const FILE: &str = "live.json";

/// Nothing rests on this file, so a failure to write it is passed over.
pub fn write(run_dir: &Path, stage: Option<&ActiveStage>) {
    match stage.and_then(|stage| serde_json::to_vec(stage).ok()) {
        Some(json) => files::replace(&run_dir.join(FILE), json).ok(),
        None => files::remove(&run_dir.join(FILE)).ok(),
    };
}

/// It is written whenever something happens, so its clocks can be moved on to now.
pub fn read(run_dir: &Path) -> Option<ActiveStage> {
    let stage: ActiveStage = serde_json::from_slice(&fs::read(run_dir.join(FILE)).ok()?).ok()?;
    let age = Timestamp::now().duration_since(stage.observed_at).as_secs_f64().max(0.);
    Some(ActiveStage { activity: stage.activity.after(age), ..stage })
}
