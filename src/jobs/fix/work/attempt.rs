//! The loop's work: taking the baseline, and carrying one contract from its finding to its verdict.

use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, Result, anyhow, ensure};
use once_cell::sync::OnceCell;
use parking_lot::Mutex;

use super::agent::{FixProposalAnswer, FixProposalRequest};
use super::draft::FixDraft;
use super::error::FixError;
use super::inventory::{FileInventory, FilesToScan};
use super::output_tree::{FixOutputTree, RESULT};
use super::proposal::FixProposal;
use super::runners::{FixCheckRunners, FixConfig};
use super::settling::{DraftScanner, FixBatch};
use super::verification::{BrokenTests, CandidateUnderTest, FixCandidateCheck, SuiteResultCache, VerifierObservations};
use super::{audit, culprit, fixers, scan};
use crate::agents::call::DeadlineKeeper;
use crate::checks::job::BuildCache;
use crate::host::faults;
use crate::host::fs::files;
use crate::host::process::cancel::CancelToken;
use crate::host::secrets::redaction;
use crate::jobs::fix::rules::class::RiskClass;
use crate::jobs::fix::rules::contract::{FixContract, FixerKind};
use crate::jobs::fix::rules::finding::ScanFinding;
use crate::jobs::fix::rules::machine::FixInput;
use crate::jobs::fix::rules::record::{
    FixCandidate, FixOutcome, FixRecord, FixRejection, FixRejectionCause, FixVerification,
};
use crate::jobs::fix::rules::rescan;
use crate::jobs::fix::rules::state::{FixBaseline, FixState};
use crate::jobs::fix::rules::stop::FixStop;
use crate::model::ids::Revision;

pub const CANDIDATE_PATCH: &str = "candidate.patch";

/// What the attempts of one invocation share. All of it can be made again from the journal and `--out`.
pub struct FixContext {
    pub config: FixConfig,
    pub output_tree: FixOutputTree,
    /// This is cancelled once a person has asked for a pause.
    pub pause_token: CancelToken,
    saved_proposal: Option<FixProposal>,
    fix_runners: OnceCell<FixCheckRunners>,
    /// The last two inventories that were recorded, each with its revision.
    revisions: Mutex<Vec<(String, Revision)>>,
    /// The project as it was before any fix.
    first: OnceCell<Revision>,
    measurements: SuiteResultCache,
}

/// One attempt under way, with the record that its steps fill in.
struct FixAttemptInProgress<'a> {
    context: &'a FixContext,
    state: &'a FixState,
    contract: &'a FixContract,
    cancel_token: &'a CancelToken,
    batch: FixBatch<'a>,
    record: FixRecord,
    stop: Option<FixStop>,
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
        baseline.milliseconds = started.elapsed().as_millis().try_into()?;
        Ok(FixInput::Surveyed(baseline))
    }

    /// Carries out the open contract. A rejected candidate is a result, and not an error.
    pub fn attempt(
        &self,
        state: &FixState,
        deadline_keeper: &dyn DeadlineKeeper,
        cancel_token: &CancelToken,
    ) -> Result<FixInput, FixError> {
        let started = Instant::now();
        let contract = state.open.as_ref().context("no attempt is due")?;
        let record = FixRecord {
            contract_hash: contract.hash(),
            ..FixRecord::default()
        };
        let mut attempt = FixAttemptInProgress {
            context: self,
            state,
            contract,
            cancel_token,
            batch: FixBatch::of(contract.among(&state.findings)),
            record,
            stop: None,
        };
        let outcome = attempt.run(deadline_keeper);
        let FixAttemptInProgress {
            batch,
            mut record,
            stop,
            ..
        } = attempt;
        record.left_out = batch.left_out;
        let findings = match outcome {
            Ok(findings) => findings,
            Err(FixError::Rejected(FixRejection {
                cause,
                reason,
                suspects,
            })) => {
                // What a check says once it is stopped is only a symptom of the stop.
                if cause != FixRejectionCause::Interrupted {
                    cancel_token.ensure_not_cancelled()?;
                }
                record.cause = Some(cause);
                record.reason = reason;
                record.suspects = suspects;
                Vec::new()
            }
            Err(other) => return Err(other),
        };
        record.reason = redaction::line(&record.reason, 1200);
        record.milliseconds = started.elapsed().as_millis().try_into()?;
        Ok(FixInput::Judged(record.into(), findings, stop))
    }

    /// The revision that holds `inventory`. The first call makes the runners, and records `sources`.
    fn revision_of(&self, sources: &FilesToScan, inventory: &str) -> Result<(&FixCheckRunners, Revision)> {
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

impl FixAttemptInProgress<'_> {
    /// Returns the findings that an accepted candidate has left.
    fn run(&mut self, deadline_keeper: &dyn DeadlineKeeper) -> Result<Vec<ScanFinding>, FixError> {
        let FixAttemptInProgress {
            context,
            state,
            contract,
            cancel_token,
            ..
        } = *self;
        let FixContext {
            config, output_tree, ..
        } = context;
        let (sources, inventory) = output_tree.restore_accepted(state)?;
        let (fix_runners, before) = context.revision_of(&sources, &state.inventory)?;
        let check_runner = fix_runners.verifying(config)?;
        let is_base = state.changes.is_empty();
        let folder = output_tree.attempt_folder(contract.attempt);
        let first = context.first.get_or_try_init(|| {
            if is_base {
                return Ok(before.clone());
            }
            let undone = output_tree.before(state.changes.values());
            let public = undone.filter(|(path, _)| sources.private.iter().all(|private| private != path));
            fix_runners.store().record(Some(&before), public)
        })?;
        let check = FixCandidateCheck {
            config,
            check_runner,
            known: &context.measurements,
            contract,
            findings: &state.findings,
            first,
            before: &before,
            is_base,
            cancel_token,
        };
        check.ensure_tests_can_judge(&mut self.batch)?;
        files::make_folder(&folder)?;

        let request = FixProposalRequest {
            config,
            fix_runners,
            state,
            contract,
            sources: &sources,
            folder: &folder,
            pause_token: &self.context.pause_token,
        };
        let scanner = DraftScanner {
            config,
            fix_runners,
            output_tree,
            state,
            contract,
            sources: &sources,
            before: &before,
            cancel_token,
        };
        let draft = self.draft(request, deadline_keeper)?;
        // A build file is not in a set-up's key. So the candidate's set-up is made afresh, and is removed if
        // the candidate is rejected.
        let is_r3 = match &draft {
            Some(draft) => any_is_r3(draft.keys()),
            None => any_is_r3(self.batch.carried.iter().flat_map(|finding| finding.paths())),
        };
        if is_r3 {
            fix_runners.forget_setups()?;
        }
        let judged = self.judge(draft, scanner, inventory, &check);
        if is_r3 && judged.is_err() {
            fix_runners.forget_setups()?;
        }
        let findings = judged.map_err(FixError::blame_the_candidate)?;
        cancel_token.ensure_not_cancelled()?;
        self.accept(state.findings.len() - findings.len());
        Ok(findings)
    }

    /// Returns the candidate's findings, if it passes. With no `draft`, the candidate is made from the batch's own fixes.
    fn judge(
        &mut self,
        draft: Option<FixDraft>,
        scanner: DraftScanner,
        inventory: FileInventory,
        check: &FixCandidateCheck,
    ) -> Result<Vec<ScanFinding>, FixError> {
        let (scanned, candidate) = if let Some(draft) = draft {
            let (sources, candidate) = self.write_candidate(&draft, scanner.sources, inventory)?;
            (scanner.scan(draft, &sources)?, candidate)
        } else {
            let scanned = scanner.settle(&mut self.batch)?;
            let (_, candidate) = self.write_candidate(&scanned.draft, scanner.sources, inventory)?;
            (scanned, candidate)
        };
        rescan::judge(&self.batch.carried, &self.state.findings, &scanned.findings)?;

        let under_test = CandidateUnderTest {
            revision: &scanned.revision,
            draft: &scanned.draft,
            class: candidate.class,
            fixed: &self.batch.carried,
        };
        let mut seen = VerifierObservations::default();
        seen.record.candidate.clone_from(&candidate.inventory);
        let verdict = check.run(&under_test, &mut seen);
        self.record.verification = Some(seen.record);
        match (verdict, seen.broken) {
            (Err(FixError::Rejected(rejection)), Some(broken)) => {
                Err(self.leave_culprits_out(rejection, scanner, check, &broken)?.into())
            }
            (Err(error), _) => Err(error),
            (Ok(()), _) => {
                self.context
                    .revisions
                    .lock()
                    .push((candidate.inventory, scanned.revision));
                Ok(scanned.findings)
            }
        }
    }

    /// Leaves the scanners' fixes that break the tests out of the batch, if they can be found, so that the others need no split.
    fn leave_culprits_out(
        &mut self,
        mut rejection: FixRejection,
        scanner: DraftScanner,
        check: &FixCandidateCheck,
        broken: &BrokenTests,
    ) -> Result<FixRejection, FixError> {
        if self.contract.fixer != FixerKind::Scanner || self.batch.carried.len() < 2 {
            return Ok(rejection);
        }
        match culprit::find(scanner, check, broken, &self.batch.carried).map_err(FixError::blame_the_candidate) {
            Ok(culprits) => {
                for (finding, failure) in culprits {
                    let own = rejection.cause.because(format!("it breaks what passed: {failure}"));
                    self.batch.leave_out(finding, own);
                    rejection.suspects.push(finding.fingerprint.clone());
                }
            }
            Err(FixError::Rejected(_)) => {}
            Err(other) => return Err(other),
        }
        Ok(rejection)
    }

    /// Asks the contract's fixer for its change, and keeps only the files that differ. Scanners' fixes have no draft
    /// yet, since it takes scans to make one.
    fn draft(
        &mut self,
        request: FixProposalRequest,
        deadline_keeper: &dyn DeadlineKeeper,
    ) -> Result<Option<FixDraft>, FixError> {
        let context = self.context;
        let FixProposalRequest {
            state,
            contract,
            sources,
            ..
        } = request;
        let proposal = match contract.fixer {
            FixerKind::Scanner => return Ok(None),
            FixerKind::BuiltIn => None,
            FixerKind::Proposal => context.saved_proposal.clone(),
            FixerKind::Agent => {
                (context.config.progress)("the Fixer");
                let FixProposalAnswer {
                    execution,
                    proposal,
                    stop,
                } = request.ask(deadline_keeper, self.cancel_token)?;
                self.record.execution = Some(execution);
                self.stop = stop;
                Some(proposal?)
            }
        };
        let mut draft = match &proposal {
            Some(proposal) => proposal.draft(sources)?,
            None => fixers::draft(&contract.among(&state.findings), &sources.root)?,
        };
        draft.retain(|_, rewrite| rewrite.old.as_ref() != Some(&rewrite.new));
        if draft.is_empty() {
            let said = proposal.map_or(String::new(), |proposal| format!(". It says: {}", proposal.summary));
            return Err(FixRejectionCause::NoImprovement
                .because(format!("it changes nothing{said}"))
                .into());
        }
        Ok(Some(draft))
    }

    /// Audits the candidate, writes it with its patch, and reads the whole tree back to see that nothing else differs.
    fn write_candidate(
        &mut self,
        draft: &FixDraft,
        accepted: &FilesToScan,
        mut expected: FileInventory,
    ) -> Result<(FilesToScan, FixCandidate), FixError> {
        let audit::FixDraftSize { class, lines, bytes } = audit::examine(draft, self.contract, self.state, accepted)?;
        let output_tree = &self.context.output_tree;
        let changes = output_tree.write_candidate(self.contract.attempt, draft)?;
        expected.0.extend(
            changes
                .iter()
                .map(|change| (change.path.clone().into(), change.after.clone())),
        );
        let baseline = self.state.baseline.as_ref().context("there is no baseline")?;
        let sources = FilesToScan::of_copy(&output_tree.tree(), baseline)?;
        let found = sources.inventory()?;
        if found != expected {
            let tree = sources.root.display();
            return Err(anyhow!("{tree} does not hold what was written to it. Does its disk keep modes?").into());
        }
        let patch = output_tree.patch(&self.context.config.repository, changes.iter())?;
        files::replace(
            &output_tree.attempt_folder(self.contract.attempt).join(CANDIDATE_PATCH),
            patch,
        )?;
        faults::point("candidate");
        let candidate = FixCandidate {
            inventory: found.digest(),
            class,
            changes,
            lines,
            bytes,
        };
        self.record.candidate = Some(candidate.clone());
        Ok((sources, candidate))
    }

    fn accept(&mut self, closed: usize) {
        let tests = match &self.record.verification {
            Some(verification) if verification.tests_passed > 0 => {
                describe_tests(verification, self.batch.carried.len())
            }
            _ => "no test passes in this project, so it is untested".to_owned(),
        };
        self.record.outcome = FixOutcome::Accepted;
        self.record.reason = format!("it closes {closed} finding(s); {tests}");
    }
}

fn any_is_r3<'a>(mut paths: impl Iterator<Item = &'a String>) -> bool {
    paths.any(|path| RiskClass::of_path(path) == RiskClass::R3)
}

fn describe_tests(verification: &FixVerification, fixes: usize) -> String {
    let mut text = format!("{} test(s) pass", verification.tests_passed);
    if let Some(mutant) = &verification.mutant_caught {
        text += &format!(", and it catches {mutant}");
    } else {
        text += &format!(", and execute {} of its {fixes} fix(es)", verification.executed.len());
    }
    if verification.failed_before > 0 {
        text += &format!("; {} failed before it too", verification.failed_before);
    }
    text
}
