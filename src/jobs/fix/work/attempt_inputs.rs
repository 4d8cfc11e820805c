//! What every step of one attempt works with.

use std::collections::BTreeMap;
use std::path::PathBuf;

use parking_lot::Mutex;

use super::config::FixConfig;
use super::draft::FixDraft;
use super::error::FixError;
use super::inventory::FilesToScan;
use super::known_tools::CodeFormatter;
use super::output_tree::FixOutputTree;
use super::runners::FixCheckRunners;
use super::scan;
use crate::checks::job::BuildCache;
use crate::host::process::cancel::CancelToken;
use crate::jobs::fix::rules::contract::FixContract;
use crate::jobs::fix::rules::finding::ScanFinding;
use crate::jobs::fix::rules::state::FixState;
use crate::model::ids::Revision;

/// One attempt's terms, the tree that it starts from, and what runs its commands.
#[derive(Clone, Copy)]
pub struct FixAttemptInputs<'a> {
    pub config: &'a FixConfig,
    pub fix_runners: &'a FixCheckRunners,
    pub output_tree: &'a FixOutputTree,
    pub state: &'a FixState,
    pub contract: &'a FixContract,
    /// The files and the revision of the last tree that was accepted.
    pub sources: &'a FilesToScan,
    pub before: &'a Revision,
    pub formatters: &'a [CodeFormatter],
    /// What they have made of each file, by its path and its digest.
    pub formatted: &'a Mutex<BTreeMap<(String, String), Vec<u8>>>,
    /// Whether any test passes on that tree.
    pub has_a_suite: bool,
    pub cancel_token: &'a CancelToken,
    /// This is cancelled once a person has asked for a pause.
    pub pause_token: &'a CancelToken,
}

/// A draft with the revision that holds it, and the findings of that.
pub struct ScannedDraft {
    pub draft: FixDraft,
    pub revision: Revision,
    pub findings: Vec<ScanFinding>,
}

impl FixAttemptInputs<'_> {
    /// Where the attempt's patch is kept, and an agent's prompt and output.
    pub fn folder(&self) -> PathBuf {
        self.output_tree.attempt_folder(self.contract.attempt)
    }

    pub fn build_cache(&self) -> BuildCache {
        BuildCache::Candidate(self.contract.hash())
    }

    /// Scans `sources`, which must be the accepted tree with `draft` laid into it.
    pub fn scan(&self, draft: FixDraft, sources: &FilesToScan) -> Result<ScannedDraft, FixError> {
        let changed_files = sources.public_among(draft.keys().map(AsRef::as_ref));
        let revision = self.fix_runners.store().record(Some(self.before), changed_files)?;
        let findings = scan::copy(
            self.config,
            self.fix_runners,
            sources,
            &revision,
            self.build_cache(),
            self.cancel_token,
        )?;
        Ok(ScannedDraft {
            draft,
            revision,
            findings,
        })
    }
}
