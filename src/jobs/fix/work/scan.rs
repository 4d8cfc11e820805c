//! One whole scan: the profile's assertions, and each scanner.

use std::fs;
use std::path::Path;

use anyhow::Result;
use serde::Serialize;

use super::error::FixError;
use super::inventory::Sources;
use super::runners::{FixConfig, FixRunners};
use super::{assertions, scanners, untested};
use crate::checks::job::BuildCache;
use crate::git::sandbox_policy::is_key;
use crate::host::process::cancel::CancelToken;
use crate::jobs::fix::rules::class::{RiskClass, protection};
use crate::jobs::fix::rules::finding::{self, FINAL_NEWLINE, MISSING_TEST, RESTRICTIVE_MODE, RawFinding, ScanFinding};
use crate::model::ids::Revision;
use crate::model::scope::fits;

/// The most of a file that an agent is shown.
const MAX_CONTEXT: u64 = 256 << 10;

/// What counts as a finding.
#[derive(Clone, Serialize)]
pub struct ScanProfile {
    pub assertions: Vec<&'static str>,
    /// Commands, or the names of known scanners.
    pub scanners: Vec<String>,
    /// A pattern for assertions, and the least class that a person gives them.
    pub classes: Vec<(String, RiskClass)>,
}

impl ScanProfile {
    /// The built-in assertions that a word of the `profile` setting stands for.
    pub fn named(word: &str) -> Option<&'static [&'static str]> {
        const ALL: [&str; 3] = [FINAL_NEWLINE, RESTRICTIVE_MODE, MISSING_TEST];
        match word {
            "default" => Some(&ALL[..2]),
            "all" => Some(&ALL),
            "none" => Some(&[]),
            _ => ALL.iter().position(|name| *name == word).map(|at| &ALL[at..=at]),
        }
    }
}

/// Scans the user's checkout as it is. `logs` is for the scanners' output.
pub fn checkout(setup: &FixConfig, logs: &Path, cancel_token: &CancelToken) -> Result<Vec<ScanFinding>, FixError> {
    if setup.profile.scanners.is_empty() {
        return Ok(name(setup, &Sources::listed_in(&setup.repository)?, Vec::new())?);
    }
    let sources = Sources::of_checkout(&setup.repository)?;
    let (fix_runners, revision) = FixRunners::over(setup, logs, &sources)?;
    copy(setup, &fix_runners, &sources, &revision, BuildCache::Base, cancel_token)
}

/// `revision` holds `sources`.
pub fn copy(
    setup: &FixConfig,
    fix_runners: &FixRunners,
    sources: &Sources,
    revision: &Revision,
    build: BuildCache,
    cancel_token: &CancelToken,
) -> Result<Vec<ScanFinding>, FixError> {
    let mut sightings = Vec::new();
    for command in &setup.profile.scanners {
        (setup.progress)(command);
        sightings.extend(scanners::run(
            &fix_runners.scanning,
            command,
            revision,
            build.clone(),
            sources,
            cancel_token,
        )?);
    }
    Ok(name(setup, sources, sightings)?)
}

fn name(setup: &FixConfig, sources: &Sources, mut sightings: Vec<RawFinding>) -> Result<Vec<ScanFinding>> {
    let ScanProfile { assertions: asserted, classes, .. } = &setup.profile;
    if asserted.contains(&MISSING_TEST) {
        sightings.extend(untested::check(sources)?);
    }
    // They come file by file, so each file is looked at about once.
    let mut last = (None, None);
    for sighting in sightings.iter_mut().filter(|sighting| sighting.obstacle.is_none()) {
        if last.0 != sighting.target {
            last = (sighting.target.clone(), sighting.target.as_ref().and_then(|path| obstacle(sources, path)));
        }
        sighting.obstacle.clone_from(&last.1);
    }
    if asserted.iter().any(|name| *name != MISSING_TEST) {
        sightings.extend(assertions::check(sources, &setup.repository, |name| asserted.contains(&name))?);
    }
    let raised =
        |assertion: &str| classes.iter().filter(|(pattern, _)| fits(pattern, assertion)).map(|(_, class)| *class).max();
    Ok(finding::name(sightings, raised))
}

/// Why no agent can be shown this file and asked to change it.
fn obstacle(sources: &Sources, path: &str) -> Option<String> {
    let file = sources.root.join(path);
    let why = match protection(path) {
        Some(why) => why,
        None if is_key(&file) => "may hold secrets",
        None if file.metadata().is_ok_and(|found| found.len() > MAX_CONTEXT) => "is larger than 256 KiB",
        None if fs::read_to_string(&file).is_err() => "is not UTF-8",
        None => return None,
    };
    Some(format!("no agent is given it, since its file {why}"))
}
