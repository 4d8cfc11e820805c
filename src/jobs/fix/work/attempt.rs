//! The loop's work: taking the baseline, and carrying one contract from its finding to its verdict.

use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use once_cell::sync::OnceCell;
use parking_lot::Mutex;

use super::agent::{ProposalAnswer, ProposalRequest};
use super::draft::{FileRewrite, FixDraft};
use super::error::FixError;
use super::inventory::{Inventory, Sources};
use super::output_tree::{OutputTree, RESULT};
use super::proposal::Proposal;
use super::runners::{FixConfig, FixRunners};
use super::verification::{CandidateCheck, Measurements};
use super::{audit, fixers, scan};
use crate::agents::call::DeadlineKeeper;
use crate::checks::job::BuildCache;
use crate::host::faults;
use crate::host::fs::files;
use crate::host::process::cancel::CancelToken;
use crate::host::secrets::redaction;
use crate::jobs::fix::rules::class::RiskClass;
use crate::jobs::fix::rules::contract::{FixContract, Fixer};
use crate::jobs::fix::rules::finding::ScanFinding;
use crate::jobs::fix::rules::machine::{Baseline, FixLoop, FixStop, Input};
use crate::jobs::fix::rules::record::{Candidate, FixOutcome, FixRecord, FixRejection, RejectionCause};
use crate::jobs::fix::rules::rescan;
use crate::model::ids::Revision;

/// How often a scanner may fix what its own fix has brought about, as when a rewrite leaves an import unused.
const MAX_FOLLOW_UPS: usize = 4;

/// What the attempts of one invocation share. All of it can be made again from the journal and `--out`.
pub struct FixContext {
    pub setup: FixConfig,
    pub output_tree: OutputTree,
    saved: Option<Proposal>,
    fix_runners: OnceCell<FixRunners>,
    /// The last two inventories that were recorded, each with its revision.
    revisions: Mutex<Vec<(String, Revision)>>,
    measurements: Measurements,
}

/// One attempt under way.
struct Steps<'a> {
    job_context: &'a FixContext,
    state: &'a FixLoop,
    contract: &'a FixContract,
    cancel_token: &'a CancelToken,
    record: FixRecord,
    stop: Option<FixStop>,
}

impl FixContext {
    pub fn new(setup: FixConfig, out: PathBuf, saved: Option<Proposal>) -> FixContext {
        let (fix_runners, revisions, measurements) = Default::default();
        FixContext { setup, output_tree: OutputTree { out }, saved, fix_runners, revisions, measurements }
    }

    pub fn out(&self) -> &Path {
        &self.output_tree.out
    }

    /// Whether the user's checkout is still what the loop began from.
    pub fn is_current(&self, state: &FixLoop) -> Result<bool> {
        Ok(Sources::of_checkout(&self.setup.repository)?.inventory()?.digest() == state.first_inventory())
    }

    /// Fails if a person has changed the last invocation's result, which would be lost.
    pub fn ensure_result_is_whole(&self, state: &FixLoop) -> Result<()> {
        let tree = self.out().join(RESULT);
        let is_whole =
            !tree.exists() || Sources::of_copy(&tree, &Baseline::default())?.inventory()?.digest() == state.inventory;
        ensure!(
            is_whole,
            "{} is no longer the tree that was accepted, so its loop cannot go on. Name a new --out.",
            tree.display()
        );
        Ok(())
    }

    pub fn survey(&self, cancel_token: &CancelToken) -> Result<Input, FixError> {
        let (started, checkout) = (Instant::now(), Sources::of_checkout(&self.setup.repository)?);
        self.output_tree.copy(&checkout)?;
        let names = |paths: &[PathBuf]| paths.iter().map(|path| path.to_string_lossy().into_owned()).collect();
        let mut baseline =
            Baseline { nested: names(&checkout.nested), private: names(&checkout.private), ..Baseline::default() };
        let sources = Sources::of_copy(&self.output_tree.tree(), &baseline)?;
        baseline.inventory = sources.inventory()?.digest();
        let (fix_runners, revision) = self.revision_of(&sources, &baseline.inventory)?;
        baseline.findings = scan::copy(&self.setup, fix_runners, &sources, &revision, BuildCache::Base, cancel_token)?;
        Ok(Input::Surveyed(Baseline { milliseconds: started.elapsed().as_millis().try_into()?, ..baseline }))
    }

    pub fn attempt(
        &self,
        state: &FixLoop,
        deadline_keeper: &dyn DeadlineKeeper,
        cancel_token: &CancelToken,
    ) -> Result<Input, FixError> {
        let (started, contract) = (Instant::now(), state.open.as_ref().context("no attempt is due")?);
        let record = FixRecord { contract_hash: contract.hash(), ..FixRecord::default() };
        let mut steps = Steps { job_context: self, state, contract, cancel_token, record, stop: None };
        let outcome = steps.take(deadline_keeper);
        let Steps { mut record, stop, .. } = steps;
        let findings = match outcome {
            Ok(findings) => findings,
            Err(FixError::Rejected(FixRejection { cause, reason, suspects })) => {
                // What a check says once it is stopped is only a symptom of the stop.
                if cause != RejectionCause::Interrupted {
                    cancel_token.ensure_not_cancelled()?;
                }
                (record.cause, record.reason, record.suspects) = (Some(cause), reason, suspects);
                Vec::new()
            }
            Err(other) => return Err(other),
        };
        record.reason = redaction::line(&record.reason, 1200);
        record.milliseconds = started.elapsed().as_millis().try_into()?;
        Ok(Input::Judged(record.into(), findings, stop))
    }

    fn revision_of(&self, sources: &Sources, inventory: &str) -> Result<(&FixRunners, Revision)> {
        let mut known = self.revisions.lock();
        let fix_runners = self.fix_runners.get_or_try_init(|| {
            let (fix_runners, first) = FixRunners::over(&self.setup, self.out(), sources)?;
            known.push((inventory.to_owned(), first));
            anyhow::Ok(fix_runners)
        })?;
        known.retain(|(other, _)| other == inventory);
        Ok((fix_runners, known.first().context("the accepted tree was never recorded")?.1.clone()))
    }
}

impl Steps<'_> {
    /// Returns the findings that an accepted candidate has left.
    fn take(&mut self, deadline_keeper: &dyn DeadlineKeeper) -> Result<Vec<ScanFinding>, FixError> {
        let Steps { job_context, state, contract, cancel_token, .. } = *self;
        let FixContext { setup, output_tree, .. } = job_context;
        let (sources, inventory) = output_tree.settle(state)?;
        let (fix_runners, before) = job_context.revision_of(&sources, &state.inventory)?;
        let (check_runner, is_base, folder) =
            (fix_runners.verifying(setup)?, state.changes.is_empty(), output_tree.attempt_folder(contract.attempt));
        let trial = CandidateCheck {
            setup,
            check_runner,
            known: &job_context.measurements,
            contract,
            before: &before,
            is_base,
            cancel_token,
        };
        trial.ensure_able()?;
        files::make_folder(&folder)?;

        let request = ProposalRequest { setup, fix_runners, state, contract, sources: &sources, folder: &folder };
        let draft = self.draft(request, deadline_keeper)?;
        // A build file is not in a set-up's key. So the candidate's is the first to be made, and goes if it is rejected.
        let is_r3 = draft.keys().any(|path| RiskClass::of_path(path) == RiskClass::R3);
        let forget_setups = || if is_r3 { fix_runners.forget_setups() } else { Ok(()) };
        forget_setups()?;
        let judged = self.judge(draft, request, &inventory, &trial);
        if judged.is_err() {
            forget_setups()?;
        }
        let findings = judged.map_err(FixError::blame_the_candidate)?;
        cancel_token.ensure_not_cancelled()?;
        self.accept(state.findings.len() - findings.len());
        Ok(findings)
    }

    /// Returns the candidate's findings, if it passes.
    fn judge(
        &mut self,
        mut draft: FixDraft,
        given: ProposalRequest,
        inventory: &Inventory,
        trial: &CandidateCheck,
    ) -> Result<Vec<ScanFinding>, FixError> {
        let ProposalRequest { setup, fix_runners, state, contract, folder, .. } = given;
        let mut follow_ups = if contract.fixer == Fixer::Scanner { MAX_FOLLOW_UPS } else { 0 };
        loop {
            let size = audit::examine(&draft, contract, state, given.sources)?;
            let (sources, candidate) = self.lay(&draft, size, inventory.clone())?;
            let patch = self.job_context.output_tree.patch(&setup.repository, candidate.changes.iter())?;
            files::replace(&folder.join("candidate.patch"), patch)?;
            faults::point("candidate");
            let after =
                fix_runners.store().record(Some(trial.before), sources.public_among(draft.keys().map(Path::new)))?;
            let findings = scan::copy(
                setup,
                fix_runners,
                &sources,
                &after,
                BuildCache::Candidate(contract.hash()),
                self.cancel_token,
            )?;
            let sequels = rescan::sequels(contract, &state.findings, &findings);
            if follow_ups == 0 || sequels.is_empty() {
                rescan::judge(contract, &state.findings, &findings)?;
                trial.run(&after, &candidate, &mut self.record.verification)?;
                self.job_context.revisions.lock().push((candidate.inventory, after));
                return Ok(findings);
            }
            follow_ups -= 1;
            for (path, FileRewrite { old, new }) in fixers::draft(contract, &sequels, &sources.root)? {
                draft.entry(path).or_insert_with(|| FileRewrite { old, new: new.clone() }).new = new.clone();
            }
        }
    }

    /// Only the files that differ.
    fn draft(&mut self, request: ProposalRequest, deadline_keeper: &dyn DeadlineKeeper) -> Result<FixDraft, FixError> {
        let (job_context, ProposalRequest { state, contract, sources, .. }) = (self.job_context, request);
        let proposal = match contract.fixer {
            Fixer::BuiltIn | Fixer::Scanner => None,
            Fixer::Proposal => job_context.saved.clone(),
            Fixer::Agent => {
                (job_context.setup.progress)("the Fixer");
                let ProposalAnswer { execution, proposal, stop } = request.hold(deadline_keeper, self.cancel_token)?;
                (self.record.execution, self.stop) = (Some(execution), stop);
                Some(proposal?)
            }
        };
        let own = contract.among(&state.findings);
        let mut draft =
            proposal.as_ref().map_or_else(|| fixers::draft(contract, &own, &sources.root), |it| it.draft(sources))?;
        draft.retain(|_, rewrite| rewrite.old.as_ref() != Some(&rewrite.new));
        if draft.is_empty() {
            let said = proposal.map_or(String::new(), |proposal| format!(". It says: {}", proposal.summary));
            return Err(RejectionCause::NoImprovement.because(format!("it changes nothing{said}")).into());
        }
        Ok(draft)
    }

    /// Writes the candidate, and reads the whole tree back to see that nothing else differs.
    fn lay(
        &mut self,
        draft: &FixDraft,
        size: audit::DraftSize,
        mut expected: Inventory,
    ) -> Result<(Sources, Candidate)> {
        let output_tree = &self.job_context.output_tree;
        let changes = output_tree.lay(self.contract.attempt, draft)?;
        expected.0.extend(changes.iter().map(|change| (change.path.clone().into(), change.after.clone())));
        let sources =
            Sources::of_copy(&output_tree.tree(), self.state.baseline.as_ref().context("there is no baseline")?)?;
        let found = sources.inventory()?;
        ensure!(
            found == expected,
            "{} does not hold what was written to it. Does its disk keep modes?",
            sources.root.display()
        );
        let audit::DraftSize { class, lines, bytes } = size;
        let candidate = Candidate { inventory: found.digest(), class, changes, lines, bytes };
        Ok((sources, self.record.candidate.insert(candidate).clone()))
    }

    fn accept(&mut self, closed: usize) {
        let shown = match &self.record.verification {
            Some(seen) if seen.tests_passed > 0 => {
                let caught =
                    seen.mutant_caught.as_ref().map_or(String::new(), |mutant| format!(", and it catches {mutant}"));
                let failed = if seen.failed_before > 0 {
                    format!("; {} failed before it too", seen.failed_before)
                } else {
                    String::new()
                };
                format!("{} test(s) pass{caught}{failed}", seen.tests_passed)
            }
            _ => "no test passes in this project, so it is untested".to_owned(),
        };
        (self.record.outcome, self.record.reason) =
            (FixOutcome::Accepted, format!("it closes {closed} finding(s); {shown}"));
    }
}
