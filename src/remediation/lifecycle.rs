//! The loop's work: taking the baseline, and carrying one contract from its finding to its verdict.

use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use once_cell::sync::OnceCell;
use parking_lot::Mutex;

use super::agent::{Answer, Consultation};
use super::draft::{Draft, Rewrite};
use super::inventory::{Inventory, Sources};
use super::proposal::Proposal;
use super::rig::{Rig, Setup};
use super::rules::class::Class;
use super::rules::contract::{Contract, Fixer};
use super::rules::finding::Finding;
use super::rules::machine::{Baseline, FixLoop, Input, Reason, Stop};
use super::rules::record::{Candidate, Cause, Outcome, Record, Rejection};
use super::rules::rescan;
use super::verification::{Measurements, Trial};
use super::workshop::{RESULT, Workshop};
use super::{audit, fixers, scan};
use crate::engine::consultation::Clockwork;
use crate::farm::job::Build;
use crate::host::leash::Leash;
use crate::host::{faults, files, redaction};
use crate::run::ids::Revision;
use crate::run::pause::Pause;

/// How often a scanner may fix what its own fix has brought about, as when a rewrite leaves an import unused.
const MAX_FOLLOW_UPS: usize = 4;

/// What the attempts of one sitting share. All of it can be made again from the journal and `--out`.
pub struct Sitting {
    pub setup: Setup,
    pub(super) workshop: Workshop,
    saved: Option<Proposal>,
    rig: OnceCell<Rig>,
    /// The last two inventories that were recorded, each with its revision.
    revisions: Mutex<Vec<(String, Revision)>>,
    measurements: Measurements,
}

/// One attempt under way.
struct Steps<'a> {
    sitting: &'a Sitting,
    state: &'a FixLoop,
    contract: &'a Contract,
    leash: &'a Leash,
    record: Record,
    stop: Option<Stop>,
}

impl Sitting {
    pub fn new(setup: Setup, out: PathBuf, saved: Option<Proposal>) -> Sitting {
        let (rig, revisions, measurements) = Default::default();
        Sitting { setup, workshop: Workshop { out }, saved, rig, revisions, measurements }
    }

    pub fn out(&self) -> &Path {
        &self.workshop.out
    }

    /// Whether the user's checkout is still what the loop began from.
    pub fn is_current(&self, state: &FixLoop) -> Result<bool> {
        Ok(Sources::of_checkout(&self.setup.repository)?.inventory()?.digest() == state.first_inventory())
    }

    /// Fails if a person has changed the last sitting's result, which would be lost.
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

    pub fn survey(&self, leash: &Leash) -> Result<Input> {
        let (started, checkout) = (Instant::now(), Sources::of_checkout(&self.setup.repository)?);
        self.workshop.copy(&checkout)?;
        let names = |paths: &[PathBuf]| paths.iter().map(|path| path.to_string_lossy().into_owned()).collect();
        let mut baseline =
            Baseline { nested: names(&checkout.nested), private: names(&checkout.private), ..Baseline::default() };
        let sources = Sources::of_copy(&self.workshop.tree(), &baseline)?;
        baseline.inventory = sources.inventory()?.digest();
        let (rig, revision) = self.revision_of(&sources, &baseline.inventory)?;
        baseline.findings = scan::copy(&self.setup, rig, &sources, &revision, Build::Base, leash)?;
        Ok(Input::Surveyed(Baseline { milliseconds: started.elapsed().as_millis().try_into()?, ..baseline }))
    }

    pub fn attempt(&self, state: &FixLoop, clockwork: &dyn Clockwork, leash: &Leash) -> Result<Input> {
        let (started, contract) = (Instant::now(), state.open.as_ref().context("no attempt is due")?);
        let record = Record { contract_hash: contract.hash(), ..Record::default() };
        let mut steps = Steps { sitting: self, state, contract, leash, record, stop: None };
        let outcome = steps.take(clockwork);
        let Steps { mut record, stop, .. } = steps;
        let findings = match outcome {
            Ok(findings) => findings,
            Err(error) => {
                let Rejection { cause, reason, suspects } = error.downcast()?;
                // What a check says once it is stopped is only a symptom of the stop.
                ensure!(!leash.is_cut() || cause == Cause::Interrupted, "It was interrupted.");
                (record.cause, record.reason, record.suspects) = (Some(cause), reason, suspects);
                Vec::new()
            }
        };
        record.reason = redaction::line(&record.reason, 1200);
        record.milliseconds = started.elapsed().as_millis().try_into()?;
        Ok(Input::Judged(record.into(), findings, stop))
    }

    fn revision_of(&self, sources: &Sources, inventory: &str) -> Result<(&Rig, Revision)> {
        let mut known = self.revisions.lock();
        let rig = self.rig.get_or_try_init(|| {
            let (rig, first) = Rig::over(&self.setup, self.out(), sources)?;
            known.push((inventory.to_owned(), first));
            anyhow::Ok(rig)
        })?;
        known.retain(|(other, _)| other == inventory);
        Ok((rig, known.first().context("the accepted tree was never recorded")?.1.clone()))
    }
}

impl Steps<'_> {
    /// Returns the findings that an accepted candidate has left. The error may be a `Rejection` or a `Stop`.
    fn take(&mut self, clockwork: &dyn Clockwork) -> Result<Vec<Finding>> {
        let Steps { sitting, state, contract, leash, .. } = *self;
        let Sitting { setup, workshop, .. } = sitting;
        let (sources, inventory) = workshop.settle(state)?;
        let (rig, before) = sitting.revision_of(&sources, &state.inventory)?;
        let (farm, is_base, folder) =
            (rig.verifying(setup)?, state.changes.is_empty(), workshop.attempt_folder(contract.attempt));
        let trial = Trial { setup, farm, known: &sitting.measurements, contract, before: &before, is_base, leash };
        trial.ensure_able()?;
        files::make_folder(&folder)?;

        let consultation = Consultation { setup, rig, state, contract, sources: &sources, folder: &folder };
        let draft = self.draft(consultation, clockwork)?;
        // A build file is not in a set-up's key. So the candidate's is the first to be made, and goes if it is rejected.
        let is_r3 = draft.keys().any(|path| Class::of_path(path) == Class::R3);
        let forget_setups = || if is_r3 { rig.forget_setups() } else { Ok(()) };
        let judged = forget_setups().and_then(|()| self.judge(draft, consultation, &inventory, &trial));
        let findings = judged.or_else(|error| forget_setups().and(Err(blame(error))))?;
        leash.ensure_uncut()?;
        self.accept(state.findings.len() - findings.len());
        Ok(findings)
    }

    /// Returns the candidate's findings, if it passes.
    fn judge(
        &mut self,
        mut draft: Draft,
        given: Consultation,
        inventory: &Inventory,
        trial: &Trial,
    ) -> Result<Vec<Finding>> {
        let Consultation { setup, rig, state, contract, folder, .. } = given;
        let mut follow_ups = if contract.fixer == Fixer::Scanner { MAX_FOLLOW_UPS } else { 0 };
        loop {
            let size = audit::examine(&draft, contract, state, given.sources)?;
            let (sources, candidate) = self.lay(&draft, size, inventory.clone())?;
            let patch = self.sitting.workshop.patch(&setup.repository, candidate.changes.iter())?;
            files::replace(&folder.join("candidate.patch"), patch)?;
            faults::point("candidate");
            let after = rig.store().record(Some(trial.before), sources.public_among(draft.keys().map(Path::new)))?;
            let findings = scan::copy(setup, rig, &sources, &after, Build::Candidate(contract.hash()), self.leash)?;
            let sequels = rescan::sequels(contract, &state.findings, &findings);
            if follow_ups == 0 || sequels.is_empty() {
                rescan::judge(contract, &state.findings, &findings)?;
                trial.run(&after, &candidate, &mut self.record.verification)?;
                self.sitting.revisions.lock().push((candidate.inventory, after));
                return Ok(findings);
            }
            follow_ups -= 1;
            for (path, Rewrite { old, new }) in fixers::draft(contract, &sequels, &sources.root)? {
                draft.entry(path).or_insert_with(|| Rewrite { old, new: new.clone() }).new = new.clone();
            }
        }
    }

    /// Only the files that differ.
    fn draft(&mut self, consultation: Consultation, clockwork: &dyn Clockwork) -> Result<Draft> {
        let (sitting, Consultation { state, contract, sources, .. }) = (self.sitting, consultation);
        let proposal = match contract.fixer {
            Fixer::BuiltIn | Fixer::Scanner => None,
            Fixer::Proposal => sitting.saved.clone(),
            Fixer::Agent => {
                (sitting.setup.progress)("the Fixer");
                let Answer { execution, proposal, stop } = consultation.hold(clockwork, self.leash)?;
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
            return Err(Cause::NoImprovement.because(format!("it changes nothing{said}")).into());
        }
        Ok(draft)
    }

    /// Writes the candidate, and reads the whole tree back to see that nothing else differs.
    fn lay(&mut self, draft: &Draft, size: audit::Size, mut expected: Inventory) -> Result<(Sources, Candidate)> {
        let workshop = &self.sitting.workshop;
        let changes = workshop.lay(self.contract.attempt, draft)?;
        expected.0.extend(changes.iter().map(|change| (change.path.clone().into(), change.after.clone())));
        let sources =
            Sources::of_copy(&workshop.tree(), self.state.baseline.as_ref().context("there is no baseline")?)?;
        let found = sources.inventory()?;
        ensure!(
            found == expected,
            "{} does not hold what was written to it. Does its disk keep modes?",
            sources.root.display()
        );
        let audit::Size { class, lines, bytes } = size;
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
            (Outcome::Accepted, format!("it closes {closed} finding(s); {shown}"));
    }
}

/// A scanner or a set-up that worked before the candidate, and fails on it, speaks against the candidate.
fn blame(error: anyhow::Error) -> anyhow::Error {
    match (error.downcast_ref::<Stop>(), error.downcast_ref::<Pause>()) {
        (Some(Stop { reason: Reason::ScanFailed, detail }), _) => Cause::ScannerFailed.because(detail).into(),
        (_, Some(Pause::SetupFailed(_))) => Cause::Regression.because(stop_for(error).detail).into(),
        _ => error,
    }
}

/// The stop that work which failed in this way calls for.
pub fn stop_for(error: anyhow::Error) -> Stop {
    error.downcast::<Stop>().unwrap_or_else(|error| match error.downcast::<Pause>() {
        Ok(Pause::Containment(why)) => Reason::UnsafeVerifier.because(format!(
            "Nothing can be contained here: {why}\nTo run with no boundary at all, add --allow-uncontained-tools."
        )),
        Ok(Pause::SetupFailed(receipt)) => Reason::UnsafeVerifier.because(format!("The set-up {}", receipt.failure())),
        Ok(other) => Reason::Fault.because(other.to_string()),
        Err(error) => Reason::Fault.because(format!("{error:#}")),
    })
}
