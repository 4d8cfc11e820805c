//! One whole scan: the profile's assertions, and each scanner.

use std::fs;
use std::path::Path;

use anyhow::Result;

use super::config::FixConfig;
pub use super::config::ScanProfile;
use super::error::FixError;
use super::inventory::FilesToScan;
use super::runners::FixCheckRunners;
use super::{assertions, scanners, untested, withholding};
use crate::checks::job::BuildCache;
use crate::git::sandbox_policy::is_key;
use crate::host::process::cancel::CancelToken;
use crate::jobs::fix::rules::class::protection;
use crate::jobs::fix::rules::finding::{self, MISSING_TEST, RawScanFinding, ScanFinding};
use crate::model::ids::Revision;
use crate::model::scope::fits;

/// The most of a file that an agent is shown.
const MAX_CONTEXT: u64 = 256 << 10;

/// Scans the user's checkout as it is. `logs` is for the scanners' output.
pub fn checkout(config: &FixConfig, logs: &Path, cancel_token: &CancelToken) -> Result<Vec<ScanFinding>, FixError> {
    if config.profile.scanners.is_empty() {
        return Ok(complete(
            config,
            &FilesToScan::listed_in(&config.repository)?,
            Vec::new(),
        )?);
    }
    let sources = FilesToScan::of_checkout(&config.repository)?;
    let (fix_runners, revision) = FixCheckRunners::over(config, logs, &sources)?;
    copy(
        config,
        &fix_runners,
        &sources,
        &revision,
        BuildCache::Base,
        cancel_token,
    )
}

/// Scans a copy of the project. `revision` must hold `sources`.
pub fn copy(
    config: &FixConfig,
    fix_runners: &FixCheckRunners,
    sources: &FilesToScan,
    revision: &Revision,
    build: BuildCache,
    cancel_token: &CancelToken,
) -> Result<Vec<ScanFinding>, FixError> {
    let mut raw_findings = Vec::new();
    for command in &config.profile.scanners {
        (config.progress)(command);
        let found = scanners::run(
            &fix_runners.scanning,
            command,
            revision,
            build.clone(),
            sources,
            cancel_token,
        )?;
        raw_findings.extend(found);
    }
    Ok(complete(config, sources, raw_findings)?)
}

/// Adds the findings of the built-in assertions to those of the scanners, and names them all.
fn complete(
    config: &FixConfig,
    sources: &FilesToScan,
    mut raw_findings: Vec<RawScanFinding>,
) -> Result<Vec<ScanFinding>> {
    let ScanProfile {
        assertions: asserted,
        classes,
        ..
    } = &config.profile;
    if asserted.contains(&MISSING_TEST) {
        raw_findings.extend(untested::check(sources)?);
    }
    withholding::apply(sources, &mut raw_findings);
    note_obstacles(sources, &mut raw_findings);
    if asserted.iter().any(|name| *name != MISSING_TEST) {
        raw_findings.extend(assertions::check(sources, &config.repository, |name| {
            asserted.contains(&name)
        })?);
    }
    if !raw_findings.is_empty() {
        let links = config.repository.links_kept_as_files()?;
        raw_findings.retain(|finding| {
            finding
                .target
                .as_ref()
                .is_none_or(|path| !links.contains(Path::new(path)))
        });
    }
    let raised = |assertion: &str| {
        classes
            .iter()
            .filter(|(pattern, _)| fits(pattern, assertion))
            .map(|(_, class)| *class)
            .max()
    };
    Ok(finding::name(raw_findings, raised))
}

fn note_obstacles(sources: &FilesToScan, findings: &mut [RawScanFinding]) {
    // Findings come file by file, so remembering the last file means that each is looked at about once.
    let mut last_target = None;
    let mut last_obstacle = None;
    for finding in findings.iter_mut().filter(|finding| finding.obstacle.is_none()) {
        if last_target != finding.target {
            last_target = finding.target.clone();
            last_obstacle = finding.target.as_ref().and_then(|path| obstacle(sources, path));
        }
        finding.obstacle.clone_from(&last_obstacle);
    }
}

/// Why no agent can be shown this file and asked to change it.
fn obstacle(sources: &FilesToScan, path: &str) -> Option<String> {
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
