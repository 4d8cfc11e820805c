//! Tests the tree that a merge of a loop's branch would make, where that is not the tree that the loop accepted.

use std::path::Path;

use super::config::FixConfig;
use super::error::FixError;
use super::runners::give_image;
use super::scan;
use super::scratch_dir::ScratchDir;
use crate::checks::CheckRunner;
use crate::git::raw_files;
use crate::git::repository::make_home;
use crate::git::workspace;
use crate::host::fs::files;
use crate::host::process::cancel::CancelToken;
use crate::jobs::fix::rules::rescan;
use crate::model::check_config::CheckConfig;
use crate::model::ids::Revision;
use crate::proof::fix_check::FixCheck;

/// A finding or a failure that `merged` has, and `before`, which the merge is made to, has not. The commands' output goes below `logs`.
pub fn breakage(
    config: &FixConfig,
    logs: &Path,
    [before, merged]: [&Revision; 2],
    cancel_token: &CancelToken,
) -> Result<Option<String>, FixError> {
    let scan = |revision| scan::of_a_commit(config, revision, &Default::default(), logs, cancel_token);
    if let Some(added) = rescan::added(&scan(before)?, &scan(merged)?).first() {
        return Ok(Some(format!("It adds a finding, {}: {}", added.title(), added.message)));
    }
    let repository = &config.repository;
    let raw_home = make_home(&raw_files::home_of(repository)?)?;
    // This keeps `clean` from removing the image.
    let scratch_dir = ScratchDir::claim(&raw_home)?;
    let home = repository.home()?;
    let check_config = CheckConfig {
        is_uncontained: config.is_uncontained,
        ..CheckConfig::scratch(
            scratch_dir.id.clone(),
            home.clone(),
            before.clone(),
            config.settings.clone(),
        )
    };
    let mut check_runner = CheckRunner::new(repository, logs, check_config);
    check_runner.is_sealed = true;
    give_image(config, &raw_home, &mut check_runner)?;
    let compare = || {
        let mut verifier = FixCheck::open(&check_runner, before, cancel_token, &config.progress)?;
        let offer = verifier.offer(before)?;
        let mut old = verifier.baseline(before, &offer, true)?;
        let mut new = verifier.candidate(merged, &old)?;
        match verifier.regressions(&mut old, &mut new, false)? {
            Some(broken) => Ok(Some(broken)),
            None => verifier
                .why_unreliable(&old)
                .map(|why| why.map(|why| format!("Its tests could miss a regression: {why}"))),
        }
    };
    let outcome = compare();
    drop(check_runner);
    files::remove(&workspace::place(&home, &scratch_dir.id))?;
    Ok(outcome?)
}
