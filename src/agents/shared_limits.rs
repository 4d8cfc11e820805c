//! The limits that engines are at, in files that all of a user's runs share. An account has one quota for every project.
//!
//! A file only spares other runs a call that would be refused, so one that cannot be read or written is passed over.

use std::fs;
use std::path::PathBuf;

use jiff::Timestamp;

use crate::git::repository::state_folder;
use crate::host::fs::files;
use crate::model::attempt::AttemptEnding;
use crate::model::engine_limit::EngineLimit;
use crate::model::ids::digest;
use crate::model::settings::Route;
use crate::model::usage::EngineError;

/// The limit that some run has met on this route, if it still holds.
pub fn find(route: &Route) -> Option<EngineLimit> {
    let limit = read(route)?;
    (limit.since..limit.ends_at())
        .contains(&Timestamp::now())
        .then_some(limit)
}

/// Tells other runs what an attempt has shown of its engine.
pub fn note(route: &Route, launched_at: Timestamp, ending: &AttemptEnding) {
    let Some(file) = file_of(route) else { return };
    match ending {
        AttemptEnding::Failed(error) if EngineLimit::is_stated_by(error) && error.retry_after_seconds.is_some() => {
            // An engine's command and its message may hold a key, and neither is needed again.
            let limit = EngineLimit {
                route: Route::default(),
                error: EngineError {
                    message: "Another run has met this limit.".to_owned(),
                    ..error.clone()
                },
                since: Timestamp::now(),
            };
            if limit.seconds_to_the_reset(limit.since).is_some()
                && let Ok(json) = serde_json::to_vec(&limit)
            {
                files::put(&file, json).ok();
            }
        }
        AttemptEnding::Answered(_) if read(route).is_some_and(|limit| limit.since < launched_at) => {
            files::remove(&file).ok();
        }
        _ => {}
    }
}

fn read(route: &Route) -> Option<EngineLimit> {
    let limit: EngineLimit = serde_json::from_slice(&fs::read(file_of(route)?).ok()?).ok()?;
    Some(EngineLimit {
        route: route.clone(),
        ..limit
    })
}

fn file_of(route: &Route) -> Option<PathBuf> {
    let name = format!("{}.json", digest(&(&route.engine, &route.model), 20));
    Some(state_folder().ok()?.join("engine-limits").join(name))
}
