//! One whole scan: the profile's assertions, and each scanner.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};

use super::config::FixConfig;
pub use super::config::ScanProfile;
use super::error::FixError;
use super::inventory::FilesToScan;
use super::runners::FixCheckRunners;
use super::scratch_dir::ScratchDir;
use super::{assertions, scanners, untested, withholding};
use crate::checks::job::BuildCache;
use crate::git::raw_files;
use crate::git::repository::make_home;
use crate::git::sandbox_policy::is_key;
use crate::git::tree::Tree;
use crate::host::fs::files;
use crate::host::process::cancel::CancelToken;
use crate::jobs::fix::rules::class::protection;
use crate::jobs::fix::rules::finding::{self, MISSING_TEST, RawScanFinding, ScanFinding};
use crate::jobs::fix::rules::state::FixBaseline;
use crate::jobs::fix::rules::stop::FixStopReason;
use crate::model::ids::Revision;
use crate::model::scope::fits;

/// The most of a file that an agent is shown.
const MAX_CONTEXT: u64 = 256 << 10;

/// Scans the user's checkout as it is, and marks what the filters leave out. `logs` is for the scanners' output.
pub fn checkout(config: &FixConfig, logs: &Path, cancel_token: &CancelToken) -> Result<Vec<ScanFinding>, FixError> {
    let sources = if config.profile.commands().is_empty() {
        FilesToScan::listed_in(&config.repository)?
    } else {
        FilesToScan::of_checkout(&config.repository)?
    };
    let mut findings = named(config, of_a_folder(config, &sources, logs, cancel_token)?);
    filter(config, &mut findings, logs, cancel_token)?;
    Ok(findings)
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
    let raw_findings = run_scanners(config, fix_runners, sources, revision, build, cancel_token)?;
    Ok(named(config, complete(config, sources, raw_findings)?))
}

/// Marks those of the checkout's findings that the filters leave out.
pub fn filter(
    config: &FixConfig,
    findings: &mut [ScanFinding],
    logs: &Path,
    cancel_token: &CancelToken,
) -> Result<(), FixError> {
    let filter = &config.profile.filter;
    let mut older = BTreeSet::new();
    if let Some(since) = filter.since.as_ref().filter(|_| !findings.is_empty()) {
        let repository = &config.repository;
        let (commit, tree) = repository.resolve(&since.0)?.context("the commit of --since is gone")?;
        let new_paths = repository.renames(&repository.head()?.1, &tree)?;
        let revision = Revision {
            commit,
            tree,
            submodules: BTreeMap::new(),
        };
        let found = of_a_commit(config, &revision, &new_paths, logs, cancel_token).map_err(|error| {
            let detail = error.into_stop().detail;
            FixStopReason::ScanFailed.because(format!("--since needs a scan of {since:.12}, which failed. {detail}"))
        })?;
        older.extend(found.into_iter().map(|finding| finding.summary.fingerprint));
    }
    filter.apply(findings, &older);
    Ok(())
}

/// The findings of a commit. A file that is among `new_paths` has its findings under the path that goes with it.
pub fn of_a_commit(
    config: &FixConfig,
    revision: &Revision,
    new_paths: &BTreeMap<String, String>,
    logs: &Path,
    cancel_token: &CancelToken,
) -> Result<Vec<ScanFinding>, FixError> {
    let repository = &config.repository;
    let scratch_dir = ScratchDir::claim(&make_home(&raw_files::home_of(repository)?)?)?;
    let tree = Tree::within(repository, scratch_dir.folder.join("since"));
    let own_files = Revision {
        submodules: BTreeMap::new(),
        ..revision.clone()
    };
    tree.reset(&own_files, &[])?;
    files::remove(&tree.dir.join(".git"))?;
    let sources = FilesToScan::of_copy(&tree.dir, &FixBaseline::default())?;
    let mut raw_findings = of_a_folder(config, &sources, logs, cancel_token)?;
    for target in raw_findings.iter_mut().filter_map(|finding| finding.target.as_mut()) {
        if let Some(new_path) = new_paths.get(target) {
            target.clone_from(new_path);
        }
    }
    Ok(named(config, raw_findings))
}

fn of_a_folder(
    config: &FixConfig,
    sources: &FilesToScan,
    logs: &Path,
    cancel_token: &CancelToken,
) -> Result<Vec<RawScanFinding>, FixError> {
    let mut raw_findings = Vec::new();
    if !config.profile.commands().is_empty() {
        let (fix_runners, revision) = FixCheckRunners::over(config, logs, sources)?;
        raw_findings = run_scanners(config, &fix_runners, sources, &revision, BuildCache::Base, cancel_token)?;
    }
    Ok(complete(config, sources, raw_findings)?)
}

fn run_scanners(
    config: &FixConfig,
    fix_runners: &FixCheckRunners,
    sources: &FilesToScan,
    revision: &Revision,
    build: BuildCache,
    cancel_token: &CancelToken,
) -> Result<Vec<RawScanFinding>, FixError> {
    let mut raw_findings = Vec::new();
    for command in config.profile.commands() {
        (config.progress)(command);
        let check_runner = &fix_runners.scanning;
        match scanners::run(check_runner, command, revision, build.clone(), sources, cancel_token) {
            Ok(found) => raw_findings.extend(found),
            Err(FixError::Stop(mut stop)) if config.profile.detected.is_some() && build == BuildCache::Base => {
                stop.detail += &format!(
                    "\nThe project configures {command}, so it was run. Install or mend it, or name the scanners with \
                     --sarif-command, which takes '' for none."
                );
                return Err(stop.into());
            }
            Err(error) => return Err(error),
        }
    }
    Ok(raw_findings)
}

/// Adds the findings of the built-in assertions to those of the scanners.
fn complete(
    config: &FixConfig,
    sources: &FilesToScan,
    mut raw_findings: Vec<RawScanFinding>,
) -> Result<Vec<RawScanFinding>> {
    let asserted = &config.profile.assertions;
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
    Ok(raw_findings)
}

fn named(config: &FixConfig, raw_findings: Vec<RawScanFinding>) -> Vec<ScanFinding> {
    let raised = |assertion: &str| {
        config
            .profile
            .classes
            .iter()
            .filter(|(pattern, _)| fits(pattern, assertion))
            .map(|(_, class)| *class)
            .max()
    };
    finding::name(raw_findings, raised)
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
