//! Makes the runs of the suite that an attempt needs: each only once, and at the same time where that is safe.

use std::collections::BTreeMap;

use parking_lot::Mutex;

use super::config::FixConfig;
use super::draft::FixDraft;
use super::error::FixError;
use super::execution::{self, ExecutedFixes};
use crate::checks::CheckRunner;
use crate::host::process::cancel::CancelToken;
use crate::jobs::fix::rules::class::RiskClass;
use crate::jobs::fix::rules::contract::{FixContract, FixerKind};
use crate::jobs::fix::rules::finding::ScanFinding;
use crate::model::fault::Fault;
use crate::model::ids::{Revision, TreeId};
use crate::model::receipt::CommandLogFile;
use crate::proof::fix_check::{FixCheck, SuiteResult};
use crate::proof::suite::AvailableSuiteCommands;

/// What one invocation has measured, so that an accepted candidate's run is the next attempt's baseline.
#[derive(Default)]
pub struct SuiteResultCache {
    /// The runs on the project as it was before any fix, on the accepted tree, and on the last candidate.
    judged: Mutex<BTreeMap<TreeId, SuiteResult>>,
    /// The runs on a candidate that nothing has been compared with yet.
    early: Mutex<BTreeMap<TreeId, SuiteResult>>,
    pub executed: ExecutedFixes,
    toolchain: Mutex<Option<Vec<String>>>,
}

/// The run of the project's tests on one candidate, and on the tree before it.
pub struct FixCandidateCheck<'a> {
    pub config: &'a FixConfig,
    pub check_runner: &'a CheckRunner,
    pub known: &'a SuiteResultCache,
    pub contract: &'a FixContract,
    /// All the findings of `before`.
    pub findings: &'a [ScanFinding],
    /// The project as it was before any fix.
    pub first: &'a Revision,
    pub before: &'a Revision,
    /// Whether `before` is the user's own code, with no fix in it yet.
    pub is_base: bool,
    pub cancel_token: &'a CancelToken,
}

impl<'a> FixCandidateCheck<'a> {
    pub fn open(&self, on: &Revision) -> Result<FixCheck<'a>, FixError> {
        Ok(FixCheck::open(
            self.check_runner,
            on,
            self.cancel_token,
            &self.config.progress,
        )?)
    }

    /// Whether the baseline can be measured beside the candidate. It comes first where it decides which fixes are made,
    /// where an agent would be paid, and where the candidate needs its build or its set-up.
    pub fn can_wait_for_the_candidate(&self, fixes: &[&ScanFinding]) -> Result<bool, FixError> {
        let needs_it_now = self.contract.fixer.is_a_model()
            || self.contract.class >= RiskClass::R3
            || self.contract.fixer == FixerKind::Scanner
                && fixes.iter().any(|finding| execution::needs_a_test(finding))
            || self.known.judged.lock().contains_key(&self.before.tree);
        Ok(!needs_it_now && !self.open(self.before)?.offer(self.before)?.compiles())
    }

    /// The run on `revision`, which is the accepted tree or the first one, with the commands of `offer`.
    pub fn baseline(
        &self,
        verifier: &mut FixCheck,
        revision: &Revision,
        offer: &AvailableSuiteCommands,
    ) -> Result<SuiteResult, Fault> {
        let known = self.known.judged.lock().get(&revision.tree).cloned();
        if let Some(known) = known.filter(|known| known.offer == *offer) {
            return Ok(known);
        }
        let is_accepted = revision.tree == self.before.tree;
        let is_base = is_accepted && self.is_base;
        // A compiled project's first run makes the build that all later ones start from.
        let suite_result = if is_accepted && self.contract.fixer == FixerKind::Scanner && !offer.compiles() {
            let stretches = execution::stretches_of(self.findings.iter());
            let (suite_result, seen) = verifier.marked_baseline(revision, offer, is_base, &stretches)?;
            if let Some(seen) = seen.filter(|_| suite_result.passed() > 0) {
                self.known.executed.note(self.findings, seen);
            }
            suite_result
        } else {
            verifier.baseline(revision, offer, is_base)?
        };
        self.known
            .judged
            .lock()
            .insert(revision.tree.clone(), suite_result.clone());
        Ok(suite_result)
    }

    /// Makes all the runs that judging the candidate will ask for, so that they need not wait for each other.
    pub fn measure_ahead(&self, candidate: &Revision, draft: &FixDraft) -> Result<Vec<CommandLogFile>, FixError> {
        if self.contract.fixer.is_a_model() || self.contract.class >= RiskClass::R3 {
            return Ok(Vec::new());
        }
        let mut verifier = self.open(candidate)?;
        let offer = &verifier.offer(self.before)?;
        let before = self.known.judged.lock().get(&self.before.tree).cloned();
        let with_first_tests = self.with_first_tests(&verifier, candidate, draft, before.as_ref())?;
        let early = |verifier: &mut FixCheck, revision: &Revision| {
            let suite_result = verifier.early_candidate(revision, offer)?;
            self.known.early.lock().insert(revision.tree.clone(), suite_result);
            Ok(())
        };
        let others = |verifier: &mut FixCheck| {
            verifier.together(
                |verifier| self.baseline(verifier, self.before, offer),
                |verifier| {
                    with_first_tests
                        .iter()
                        .try_for_each(|revision| early(verifier, revision))
                },
            )
        };
        verifier.together(|verifier| early(verifier, candidate), others)?;
        Ok(verifier.into_logs())
    }

    /// The run on a candidate of `baseline`.
    pub fn candidate(
        &self,
        verifier: &mut FixCheck,
        revision: &Revision,
        baseline: &SuiteResult,
    ) -> Result<SuiteResult, Fault> {
        let early = self.known.early.lock().remove(&revision.tree);
        match early.filter(|early| early.can_follow(baseline)) {
            Some(early) => Ok(early),
            None => verifier.candidate(revision, baseline),
        }
    }

    /// Keeps both sides of a comparison, with their reruns, for the next attempt.
    pub fn remember(&self, old: &SuiteResult, candidate: &Revision, new: &SuiteResult) {
        let mut judged = self.known.judged.lock();
        judged.retain(|tree, _| *tree == self.first.tree);
        judged.insert(self.before.tree.clone(), old.clone());
        judged.insert(candidate.tree.clone(), new.clone());
    }

    /// The candidate with the tests as they were before any fix, if those have anything to say that its own have not.
    pub fn with_first_tests(
        &self,
        verifier: &FixCheck,
        candidate: &Revision,
        draft: &FixDraft,
        suite_result: Option<&SuiteResult>,
    ) -> Result<Option<Revision>, Fault> {
        if self.contract.fixer == FixerKind::BuiltIn {
            return Ok(None);
        }
        let (revision, product) = verifier.with_first_tests(self.first, candidate, suite_result)?;
        let changes_the_product = product.iter().any(|path| draft.contains_key(path));
        let is_another = ![&candidate.tree, &self.first.tree].contains(&&revision.tree);
        Ok((changes_the_product && is_another).then_some(revision))
    }

    pub fn toolchain(&self, verifier: &mut FixCheck, suite_result: &SuiteResult) -> Result<Vec<String>, FixError> {
        let mut known = self.known.toolchain.lock();
        // A new test or a new set-up may bring another.
        if known.is_none() || self.contract.test_for.is_some() || self.contract.class == RiskClass::R3 {
            let versions = verifier.toolchain(suite_result)?;
            let mut toolchain = Vec::new();
            if let Some(sandbox) = self.check_runner.backend() {
                toolchain.push(format!("{} {}", sandbox.backend, sandbox.backend_version));
            } else if self.config.is_uncontained {
                toolchain.push("no boundary".to_owned());
            }
            match &self.config.verifier_image {
                Some(image) => toolchain.push(image.clone()),
                None => toolchain.push(format!("this machine, {}", verifier.conditions())),
            }
            toolchain.extend(versions);
            *known = Some(toolchain);
        }
        Ok(known.clone().unwrap_or_default())
    }
}
