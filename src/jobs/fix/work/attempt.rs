//! Carries one contract from its finding to its verdict.

use std::time::Instant;

use anyhow::{Context, Result, anyhow};

use super::attempt_inputs::{FixAttemptInputs, ScannedDraft};
use super::context::FixContext;
use super::draft::FixDraft;
use super::error::FixError;
use super::inventory::{FileInventory, FilesToScan};
use super::output_tree::{CANDIDATE_PATCH, ROUNDS};
use super::settling::FixBatch;
use super::suite_runs::FixCandidateCheck;
use super::verification::{BrokenTests, CandidateUnderTest, VerifierObservations};
use super::{audit, challenge, culprit, fixer_call, fixers, known_tools};
use crate::agents::call::DeadlineKeeper;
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
use crate::jobs::fix::rules::state::FixState;
use crate::jobs::fix::rules::stop::FixStop;
use crate::model::ids::some_of;

/// One attempt under way, with the record that its steps fill in.
struct FixAttemptInProgress<'a> {
    context: &'a FixContext,
    state: &'a FixState,
    contract: &'a FixContract,
    cancel_token: &'a CancelToken,
    deadline_keeper: &'a dyn DeadlineKeeper,
    batch: FixBatch<'a>,
    /// The baseline is still to be measured, and until then the project is taken to have a suite.
    awaits_the_baseline: bool,
    record: FixRecord,
    stop: Option<FixStop>,
}

impl FixContext {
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
            deadline_keeper,
            batch: FixBatch::of(contract.among(&state.findings)),
            awaits_the_baseline: false,
            record,
            stop: None,
        };
        let outcome = attempt.run();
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
}

impl FixAttemptInProgress<'_> {
    /// Returns the findings that an accepted candidate has left.
    fn run(&mut self) -> Result<Vec<ScanFinding>, FixError> {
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
        self.awaits_the_baseline = check.can_wait_for_the_candidate(&self.batch.carried)?;
        let has_a_suite = self.awaits_the_baseline || check.ensure_tests_can_judge(&mut self.batch)?;
        let inputs = FixAttemptInputs {
            config,
            fix_runners,
            output_tree,
            state,
            contract,
            sources: &sources,
            before: &before,
            formatters: &known_tools::formatters(&sources, config.format_command.as_deref(), config.profile.commands()),
            formatted: &Default::default(),
            has_a_suite,
            cancel_token,
            pause_token: &context.pause_token,
        };
        files::make_folder(&inputs.folder())?;
        let draft = self.draft(inputs)?;
        // A build file is not in a set-up's key. So the candidate's set-up is made afresh, and is removed if
        // the candidate is rejected.
        let is_r3 = match &draft {
            Some(draft) => any_is_r3(draft.keys()),
            None => any_is_r3(self.batch.carried.iter().flat_map(|finding| finding.paths())),
        };
        if is_r3 {
            fix_runners.forget_setups()?;
        }
        let judged = self.judge(draft, inputs, &inventory, &check);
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
        inputs: FixAttemptInputs,
        inventory: &FileInventory,
        check: &FixCandidateCheck,
    ) -> Result<Vec<ScanFinding>, FixError> {
        let (scanned, candidate) = if let Some(draft) = draft {
            self.scan_and_lay_out(draft, inputs, inventory)?
        } else {
            let (scanned, rounds) = inputs.settle(&mut self.batch)?;
            files::replace(&inputs.folder().join(ROUNDS), serde_json::to_vec(&rounds)?)?;
            let (_, candidate) = self.write_candidate(&scanned.draft, inputs.sources, inventory)?;
            (scanned, candidate)
        };
        rescan::judge(&self.batch.carried, &self.state.findings, &scanned.findings)?;
        let logs = check.measure_ahead(&scanned.revision, &scanned.draft)?;
        if std::mem::take(&mut self.awaits_the_baseline) {
            let has_a_suite = check.ensure_tests_can_judge(&mut self.batch)?;
            if !has_a_suite && self.contract.fixer == FixerKind::Scanner {
                return self.judge(None, FixAttemptInputs { has_a_suite, ..inputs }, inventory, check);
            }
        }

        let under_test = CandidateUnderTest {
            revision: &scanned.revision,
            draft: &scanned.draft,
            class: candidate.class,
            fixed: &self.batch.carried,
        };
        let mut seen = VerifierObservations::default();
        seen.record.logs = logs;
        seen.record.candidate.clone_from(&candidate.inventory);
        let verdict = check.run(&under_test, &mut seen);
        self.record.verification = Some(seen.record);
        match (verdict, seen.broken) {
            (Err(FixError::Rejected(rejection)), Some(broken)) => {
                return Err(self.leave_culprits_out(rejection, inputs, check, &broken)?.into());
            }
            (verdict, _) => verdict?,
        }
        if self.contract.fixer == FixerKind::Agent
            && let Some(route) = &inputs.config.challenger_route
        {
            let answer = challenge::ask(inputs, route, &candidate, &self.record, self.deadline_keeper)?;
            self.record.challenge = Some(answer.launch);
            self.stop = answer.stop;
            answer.report?;
        }
        self.context
            .revisions
            .lock()
            .push((candidate.inventory, scanned.revision));
        Ok(scanned.findings)
    }

    /// Writes and scans a draft that is no scanner's. If it is a model's, the formatter then has a turn at it.
    fn scan_and_lay_out(
        &mut self,
        draft: FixDraft,
        inputs: FixAttemptInputs,
        inventory: &FileInventory,
    ) -> Result<(ScannedDraft, FixCandidate), FixError> {
        let (sources, candidate) = self.write_candidate(&draft, inputs.sources, inventory)?;
        let scanned = inputs.scan(draft, &sources)?;
        let edits = if self.contract.fixer.is_a_model() {
            inputs.layout_edits(&scanned)?
        } else {
            Vec::new()
        };
        if edits.is_empty() {
            return Ok((scanned, candidate));
        }
        let mut draft = scanned.draft;
        fixers::add_step(&mut draft, fixers::of_edits(edits.iter(), &sources.root)?);
        let (sources, candidate) = self.write_candidate(&draft, inputs.sources, inventory)?;
        Ok((inputs.scan(draft, &sources)?, candidate))
    }

    /// Leaves the scanners' fixes that break the tests out of the batch, if they can be found, so that the others need no split.
    fn leave_culprits_out(
        &mut self,
        mut rejection: FixRejection,
        inputs: FixAttemptInputs,
        check: &FixCandidateCheck,
        broken: &BrokenTests,
    ) -> Result<FixRejection, FixError> {
        if self.contract.fixer != FixerKind::Scanner || self.batch.carried.len() < 2 {
            return Ok(rejection);
        }
        match culprit::find(inputs, check, broken, &self.batch.carried).map_err(FixError::blame_the_candidate) {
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
    fn draft(&mut self, inputs: FixAttemptInputs) -> Result<Option<FixDraft>, FixError> {
        let FixAttemptInputs {
            state,
            contract,
            sources,
            ..
        } = inputs;
        let proposal = match contract.fixer {
            FixerKind::Scanner => return Ok(None),
            FixerKind::BuiltIn => None,
            FixerKind::Proposal => self.context.saved_proposal.clone(),
            FixerKind::Agent => {
                let answer = fixer_call::ask(inputs, self.deadline_keeper)?;
                self.record.execution = Some(answer.launch);
                self.stop = answer.stop;
                Some(answer.report?)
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
        inventory: &FileInventory,
    ) -> Result<(FilesToScan, FixCandidate), FixError> {
        let audit::FixDraftSize { class, lines, bytes } = audit::examine(draft, self.contract, self.state, accepted)?;
        let output_tree = &self.context.output_tree;
        let changes = output_tree.write_candidate(self.contract.attempt, draft)?;
        let mut expected = inventory.clone();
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
    if !verification.proven.is_empty() {
        text += &format!("; it is proven by {}", some_of(&verification.proven));
    }
    if verification.failed_before > 0 {
        text += &format!("; {} failed before it too", verification.failed_before);
    }
    text
}
