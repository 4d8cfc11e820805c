//! Makes a batch of scanners' fixes with scans alone, and takes out each one that a scan speaks against.

use std::collections::{BTreeMap, BTreeSet};

use super::attempt_inputs::{FixAttemptInputs, ScannedDraft};
use super::draft::{FixDraft, MadeFix};
use super::error::FixError;
use super::ledger::{FixLedger, PairedFinding};
use super::{audit, fixers};
use crate::host::secrets::redaction;
use crate::jobs::fix::rules::finding::{FixGrade, ScanFinding, independent};
use crate::jobs::fix::rules::record::{FixRejection, FixRejectionCause, LeftOutFix};
use crate::jobs::fix::rules::rescan;

/// Fixes that overlap, and those that a fix brings about, each take another round.
const MAX_ROUNDS: usize = 16;
/// A finding may come back once another fix is made, as the order of imports does.
const MAX_TIMES_FIXED: usize = 3;

/// The fixes of one attempt: those that are still in it, and why each other one is not.
pub struct FixBatch<'a> {
    pub carried: Vec<&'a ScanFinding>,
    pub left_out: BTreeMap<String, LeftOutFix>,
}

impl<'a> FixBatch<'a> {
    pub fn of(carried: Vec<&'a ScanFinding>) -> FixBatch<'a> {
        FixBatch {
            carried,
            left_out: BTreeMap::new(),
        }
    }

    pub fn leave_out(&mut self, finding: &ScanFinding, FixRejection { cause, reason, .. }: FixRejection) {
        self.carried.retain(|other| other.id != finding.id);
        let reason = redaction::line(&reason, 1200);
        self.left_out
            .entry(finding.fingerprint.clone())
            .or_insert(LeftOutFix { cause, reason });
    }

    /// Rejects a batch of which nothing is left.
    fn ensure_any_is_carried(&self) -> Result<(), FixRejection> {
        let mut rejected = self
            .left_out
            .values()
            .filter(|own| own.cause != FixRejectionCause::Deferred);
        match rejected.next() {
            _ if !self.carried.is_empty() => Ok(()),
            Some(first) => Err(first.cause.because(&first.reason)),
            None => Err(FixRejectionCause::NoImprovement.because("it changes nothing")),
        }
    }
}

impl FixAttemptInputs<'_> {
    /// Makes the fixes of `batch`, and starts again without any that is to blame for what a scan then finds. A new
    /// finding that no one fix has written is left for the judge of the whole batch. Also returns the fixes of each round.
    pub fn settle(&self, batch: &mut FixBatch) -> Result<(ScannedDraft, Vec<Vec<MadeFix>>), FixError> {
        loop {
            batch.ensure_any_is_carried()?;
            let mut ledger = FixLedger::of(&self.state.findings, &batch.carried);
            let scanned = self.fix_in_rounds(&mut ledger)?;
            let mut holds_a_bad_fix = false;
            for (number, rejection) in blame(&ledger, &self.state.findings, &scanned.findings) {
                let entry = &ledger.entries[number];
                holds_a_bad_fix |= entry.times_fixed > 0;
                batch.leave_out(entry.finding, rejection);
            }
            if !holds_a_bad_fix {
                return Ok((scanned, ledger.rounds));
            }
        }
    }

    /// The formatter has its turn whenever no fix is due, and a fix may be due again after that.
    fn fix_in_rounds(&self, ledger: &mut FixLedger) -> Result<ScannedDraft, FixError> {
        self.output_tree.undo_candidate(self.state)?;
        let mut scanned = ScannedDraft {
            draft: FixDraft::new(),
            revision: self.before.clone(),
            findings: self.state.findings.clone(),
        };
        let mut is_laid_out = true;
        for _ in 0..MAX_ROUNDS {
            let due = self.due(ledger, &scanned.findings);
            let round = match due[..] {
                [] if is_laid_out => Vec::new(),
                [] => ledger.attribute_layout(self.layout_edits(&scanned)?, &scanned.draft),
                _ => ledger.attribute(&due),
            };
            if round.is_empty() {
                break;
            }
            is_laid_out = due.is_empty();
            let edits = round.iter().flat_map(|fix| &fix.edits);
            let step = fixers::of_edits(edits, &self.sources.root)?;
            ledger.note(round, &step);
            let mut draft = scanned.draft;
            fixers::add_step(&mut draft, step);
            audit::examine(&draft, self.contract, self.state, self.sources)?;
            self.output_tree.write_candidate(self.contract.attempt, &draft)?;
            scanned = self.scan(draft, self.sources)?;
        }
        scanned
            .draft
            .retain(|_, rewrite| rewrite.old.as_ref() != Some(&rewrite.new));
        Ok(scanned)
    }

    /// The fixes to make next: those that are wanted, and the safe ones for what those have brought about.
    fn due<'f>(&self, ledger: &FixLedger, findings: &'f [ScanFinding]) -> Vec<PairedFinding<'f>> {
        let is_within_the_contract = |finding: &ScanFinding| {
            !finding.edits().is_empty()
                && finding.class <= self.contract.class
                && finding.paths().all(|path| self.contract.permitted_paths.contains(path))
        };
        let mut due = ledger.pair(findings);
        due.retain(|(finding, own)| {
            let is_safe = finding.grade == FixGrade::Safe || finding.grade.is_safe() && self.has_a_suite;
            let is_wanted = match own.map(|number| &ledger.entries[number]) {
                Some(entry) => {
                    entry.is_wanted
                        && entry.times_fixed < MAX_TIMES_FIXED
                        && (is_safe || finding.grade == entry.finding.grade)
                }
                None => is_safe,
            };
            is_wanted && is_within_the_contract(finding)
        });
        let apart = independent(due.iter().map(|(finding, _)| *finding).collect());
        let apart: BTreeSet<_> = apart.iter().map(|finding| &finding.id).collect();
        due.retain(|(finding, _)| apart.contains(&finding.id));
        due
    }
}

/// The entries whose fixes have left their findings open or have added others, each with its rejection.
fn blame(ledger: &FixLedger, before: &[ScanFinding], after: &[ScanFinding]) -> Vec<(usize, FixRejection)> {
    let deferred = || FixRejectionCause::Deferred.because("another fix changes the same code");
    let added: BTreeSet<_> = rescan::added(before, after)
        .into_iter()
        .map(|finding| &finding.id)
        .collect();
    let mut blamed = Vec::new();
    for (finding, own) in ledger.pair(after) {
        match own.map(|number| (number, &ledger.entries[number])) {
            Some((number, entry)) if entry.is_wanted && entry.times_fixed == 0 => blamed.push((number, deferred())),
            Some((number, entry)) if entry.is_wanted => blamed.push((number, rescan::for_leaving(finding))),
            None if added.contains(&finding.id) => match ledger.writers_of(finding)[..] {
                [] => {}
                [only] => blamed.push((only, rescan::for_adding(finding))),
                [likeliest, ..] => blamed.push((likeliest, deferred())),
            },
            _ => {}
        }
    }
    blamed
}
