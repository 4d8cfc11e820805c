//! What the work of one invocation shares, and the first scan, which takes the baseline.

use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use once_cell::sync::OnceCell;
use parking_lot::Mutex;

use super::error::FixError;
use super::inventory::FilesToScan;
use super::output_tree::{FixOutputTree, RESULT};
use super::proposal::FixProposal;
use super::runners::{FixCheckRunners, FixConfig};
use super::scan;
use super::suite_runs::SuiteResultCache;
use crate::checks::job::BuildCache;
use crate::host::process::cancel::CancelToken;
use crate::jobs::fix::rules::machine::FixInput;
use crate::jobs::fix::rules::state::{FixBaseline, FixState};
use crate::model::ids::Revision;

/// What the attempts of one invocation share. All of it can be made again from the journal and `--out`.
pub struct FixContext {
    pub config: FixConfig,
    pub output_tree: FixOutputTree,
    /// This is cancelled once a person has asked for a pause.
    pub pause_token: CancelToken,
    pub(super) saved_proposal: Option<FixProposal>,
    fix_runners: OnceCell<FixCheckRunners>,
    /// The last two inventories that were recorded, each with its revision.
    pub(super) revisions: Mutex<Vec<(String, Revision)>>,
    /// The project as it was before any fix.
    pub(super) first: OnceCell<Revision>,
    pub(super) measurements: SuiteResultCache,
}

impl FixContext {
    pub fn new(config: FixConfig, out: PathBuf, saved_proposal: Option<FixProposal>) -> FixContext {
        FixContext {
            config,
            output_tree: FixOutputTree { out },
            pause_token: CancelToken::default(),
            saved_proposal,
            fix_runners: OnceCell::new(),
            revisions: Mutex::default(),
            first: OnceCell::new(),
            measurements: SuiteResultCache::default(),
        }
    }

    pub fn out(&self) -> &Path {
        &self.output_tree.out
    }

    /// Whether the user's checkout is still what the loop began from.
    pub fn is_current(&self, state: &FixState) -> Result<bool> {
        let checkout = FilesToScan::of_checkout(&self.config.repository)?;
        Ok(checkout.inventory()?.digest() == state.first_inventory())
    }

    /// Fails if a person has changed the last invocation's result, which would be lost.
    pub fn ensure_result_is_whole(&self, state: &FixState) -> Result<()> {
        let tree = self.out().join(RESULT);
        if !tree.exists() {
            return Ok(());
        }
        let inventory = FilesToScan::of_copy(&tree, &FixBaseline::default())?.inventory()?;
        ensure!(
            inventory.digest() == state.inventory,
            "{} is no longer the tree that was accepted, so its loop cannot go on. Name a new --out.",
            tree.display()
        );
        Ok(())
    }

    /// Copies the checkout into `--out`, and scans the copy for the baseline.
    pub fn survey(&self, cancel_token: &CancelToken) -> Result<FixInput, FixError> {
        let started = Instant::now();
        let checkout = FilesToScan::of_checkout(&self.config.repository)?;
        self.output_tree.copy(&checkout)?;
        let names = |paths: &[PathBuf]| paths.iter().map(|path| path.to_string_lossy().into_owned()).collect();
        let mut baseline = FixBaseline {
            nested: names(&checkout.nested),
            private: names(&checkout.private),
            ..FixBaseline::default()
        };
        let sources = FilesToScan::of_copy(&self.output_tree.tree(), &baseline)?;
        baseline.inventory = sources.inventory()?.digest();
        let (fix_runners, revision) = self.revision_of(&sources, &baseline.inventory)?;
        baseline.findings = scan::copy(
            &self.config,
            fix_runners,
            &sources,
            &revision,
            BuildCache::Base,
            cancel_token,
        )?;
        scan::filter(&self.config, &mut baseline.findings, self.out(), cancel_token)?;
        baseline.milliseconds = started.elapsed().as_millis().try_into()?;
        Ok(FixInput::Surveyed(baseline))
    }

    /// The revision that holds `inventory`. The first call makes the runners, and records `sources`.
    pub(super) fn revision_of(&self, sources: &FilesToScan, inventory: &str) -> Result<(&FixCheckRunners, Revision)> {
        let mut known = self.revisions.lock();
        let fix_runners = self.fix_runners.get_or_try_init(|| {
            let (fix_runners, first) = FixCheckRunners::over(&self.config, self.out(), sources)?;
            known.push((inventory.to_owned(), first));
            anyhow::Ok(fix_runners)
        })?;
        known.retain(|(other, _)| other == inventory);
        let (_, revision) = known.first().context("the accepted tree was never recorded")?;
        Ok((fix_runners, revision.clone()))
    }
}
