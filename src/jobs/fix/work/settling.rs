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

/// What a scan holds against one entry of the ledger.
struct FixBlame {
    entry: usize,
    rejection: FixRejection,
    /// Whether another fix could be the one at fault.
    is_a_guess: bool,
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

    fn take_back(&mut self, finding: &'a ScanFinding) {
        self.left_out.remove(&finding.fingerprint);
        self.carried.push(finding);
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
    /// Makes the fixes of `batch`, and starts again without any that is to blame for what a scan then finds. Also returns
    /// the fixes of each round.
    pub fn settle(&self, batch: &mut FixBatch) -> Result<(ScannedDraft, Vec<Vec<MadeFix>>), FixError> {
        let all = batch.carried.clone();
        let mut guessed = BTreeSet::new();
        loop {
            batch.ensure_any_is_carried()?;
            let mut ledger = FixLedger::of(&self.state.findings, &batch.carried);
            let scanned = self.fix_in_rounds(&mut ledger)?;
            let blamed = blame(&ledger, &self.state.findings, &scanned.findings);
            let made = blamed
                .iter()
                .filter(|blame| ledger.entries[blame.entry].times_fixed > 0);
            // Where a fix is now known to be bad, an earlier guess in its file may have been wrong.
            let known_bad = made.clone().filter(|blame| !blame.is_a_guess);
            let files: BTreeSet<_> = known_bad
                .map(|blame| &ledger.entries[blame.entry].finding.target)
                .collect();
            for finding in all.iter().filter(|finding| files.contains(&finding.target)) {
                if guessed.remove(&finding.id) {
                    batch.take_back(finding);
                }
            }
            let holds_a_bad_fix = made.count() > 0;
            for FixBlame {
                entry,
                rejection,
                is_a_guess,
            } in blamed
            {
                let finding = ledger.entries[entry].finding;
                if is_a_guess && !batch.left_out.contains_key(&finding.fingerprint) {
                    guessed.insert(finding.id.clone());
                }
                batch.leave_out(finding, rejection);
            }
            if holds_a_bad_fix {
                continue;
            }
            let added = rescan::added(&self.state.findings, &scanned.findings);
            let Some(added) = added.first().filter(|_| batch.carried.len() > 1) else {
                return Ok((scanned, ledger.rounds));
            };
            let cause = self.cause_of(added, &batch.carried)?;
            batch.leave_out(cause, rescan::for_adding(added));
        }
    }

    /// The fix that brings about a finding which no line and no name leads to. It is found by scans of ever fewer fixes.
    fn cause_of<'f>(&self, added: &ScanFinding, fixes: &[&'f ScanFinding]) -> Result<&'f ScanFinding, FixError> {
        let (mut good, mut bad) = (0_usize, fixes.len());
        while bad - good > 1 {
            let middle = good.midpoint(bad);
            let scanned = self.fix_in_rounds(&mut FixLedger::of(&self.state.findings, &fixes[..middle]))?;
            let found = rescan::added(&self.state.findings, &scanned.findings);
            if found.iter().any(|finding| finding.kind() == added.kind()) {
                bad = middle;
            } else {
                good = middle;
            }
        }
        Ok(fixes[good])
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
                [] => MadeFix::for_each_file(&self.layout_edits(&scanned)?),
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
            audit::ensure_paths_allowed(&draft, self.contract, self.state)?;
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

/// The entries whose fixes have left their findings open or have added others. Those that are no guess come first.
fn blame(ledger: &FixLedger, before: &[ScanFinding], after: &[ScanFinding]) -> Vec<FixBlame> {
    let added: BTreeSet<_> = rescan::added(before, after)
        .into_iter()
        .map(|finding| &finding.id)
        .collect();
    let mut blamed = Vec::new();
    for (finding, own) in ledger.pair(after) {
        let (entry, rejection, is_a_guess) = match own {
            Some(number) if !ledger.entries[number].is_wanted => continue,
            Some(number) if ledger.entries[number].times_fixed == 0 => (
                number,
                FixRejectionCause::Deferred.because("another fix changes the same code"),
                false,
            ),
            Some(number) => (number, rescan::for_leaving(finding), false),
            None if !added.contains(&finding.id) => continue,
            None => match (ledger.remover_for(finding), &ledger.writers_of(finding)[..]) {
                (None, &[only]) => (only, rescan::for_adding(finding), false),
                (Some(likeliest), _) | (None, &[likeliest, ..]) => (likeliest, rescan::for_adding(finding), true),
                (None, []) => continue,
            },
        };
        blamed.push(FixBlame {
            entry,
            rejection,
            is_a_guess,
        });
    }
    blamed.sort_by_key(|blame| blame.is_a_guess);
    blamed
}
