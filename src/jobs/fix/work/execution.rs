//! Whether a passing test executes the code that a fix changes. A fix that is not graded safe goes in only then.

use std::collections::{BTreeMap, BTreeSet};

use parking_lot::Mutex;

use super::draft::FixDraft;
use super::error::FixError;
use super::withholding::CHANGES_AN_ASSERTION;
use crate::jobs::fix::rules::class::RiskClass;
use crate::jobs::fix::rules::contract::FixContract;
use crate::jobs::fix::rules::finding::{ByteEdit, FixGrade, ScanFinding};
use crate::jobs::fix::rules::record::{FixRejection, FixRejectionCause};
use crate::model::ids::digest;
use crate::model::proof_record::TestId;
use crate::proof::execution::{CodeStretch, StretchExecution};
use crate::proof::fix_check::{FixCheck, SuiteResult};
use crate::proof::syntax::ParsedSource;

const NOT_EXECUTED: &str = "no passing test executes the code that it changes";

/// What is known of whether a passing test executes all the code that a finding's own fix replaces.
#[derive(Default)]
pub struct ExecutedFixes {
    by_id: Mutex<BTreeMap<String, bool>>,
    /// The kinds of finding of which the last candidate left only ones that no test executes. Any edit of a file gives its
    /// findings new ids, and these would otherwise cost another run of the suite to no end.
    unexecuted_kinds: Mutex<BTreeSet<String>>,
}

impl ExecutedFixes {
    /// Makes sure that it is known for each of `wanted`. One run answers for `all` the findings of the tree that `before` is of.
    pub fn measure(
        &self,
        verifier: &mut FixCheck,
        before: &SuiteResult,
        wanted: &[&ScanFinding],
        all: &[ScanFinding],
    ) -> Result<(), FixError> {
        let is_known = |finding: &&ScanFinding| {
            self.by_id.lock().contains_key(&finding.id) || self.unexecuted_kinds.lock().contains(&kind_of(finding))
        };
        if !wanted.iter().all(is_known) {
            let seen = verifier.execution(before, &[], &stretches_of(all.iter()))?;
            self.note(all, seen);
        }
        Ok(())
    }

    /// Takes in what was `seen` of the stretches of these findings.
    pub fn note(&self, findings: &[ScanFinding], seen: Vec<StretchExecution>) {
        let ids = findings.iter().map(|finding| finding.id.clone());
        *self.by_id.lock() = ids.zip(by_finding(findings.iter(), seen)).collect();
    }

    /// Takes in that a candidate has passed which closes `fixed`, out of `all`.
    pub fn note_what_is_left(&self, all: &[ScanFinding], fixed: &[&ScanFinding]) {
        let by_id = self.by_id.lock();
        let fixed: BTreeSet<_> = fixed.iter().map(|finding| &finding.id).collect();
        let left = all
            .iter()
            .filter(|finding| !fixed.contains(&finding.id) && !edits_to_watch(finding).is_empty());
        let (unexecuted, others): (Vec<_>, Vec<_>) = left.partition(|finding| by_id.get(&finding.id) == Some(&false));
        let [unexecuted, others] = [unexecuted, others].map(|some| BTreeSet::from_iter(some.into_iter().map(kind_of)));
        *self.unexecuted_kinds.lock() = &unexecuted - &others;
    }

    pub fn has(&self, finding: &ScanFinding) -> bool {
        self.by_id.lock().get(&finding.id) == Some(&true)
    }
}

fn kind_of(finding: &ScanFinding) -> String {
    digest(&finding.kind(), 16)
}

/// For each finding, whether the passing tests among `only` execute all that its fix replaces. No tests stands for all.
pub fn of_fixes(
    verifier: &mut FixCheck,
    before: &SuiteResult,
    only: &[TestId],
    findings: &[&ScanFinding],
) -> Result<Vec<bool>, FixError> {
    let seen = verifier.execution(before, only, &stretches_of(findings.iter().copied()))?;
    Ok(by_finding(findings.iter().copied(), seen))
}

/// The code that the findings' own fixes replace.
pub fn stretches_of<'a>(findings: impl Iterator<Item = &'a ScanFinding>) -> Vec<CodeStretch> {
    let stretch = |edit: &ByteEdit| CodeStretch {
        path: edit.path.clone(),
        bytes: edit.bytes.clone(),
    };
    findings.flat_map(edits_to_watch).map(stretch).collect()
}

/// A mark in a build file, such as `setup.py`, would also have the project set up again.
fn edits_to_watch(finding: &ScanFinding) -> &[ByteEdit] {
    let is_never_made = finding.is_passed_over || matches!(finding.grade, FixGrade::Withheld(_));
    if is_never_made || finding.paths().any(|path| is_a_persons_risk(path)) {
        return &[];
    }
    finding.edits()
}

fn by_finding<'a>(findings: impl Iterator<Item = &'a ScanFinding>, seen: Vec<StretchExecution>) -> Vec<bool> {
    let mut seen = seen.into_iter();
    findings
        .map(|finding| is_executed(&Vec::from_iter(seen.by_ref().take(edits_to_watch(finding).len()))))
        .collect()
}

pub fn for_lacking_a_test() -> FixRejection {
    FixRejectionCause::Untested.because(format!("it is not graded safe, and {NOT_EXECUTED}"))
}

pub fn for_lacking_a_suite() -> FixRejection {
    FixRejectionCause::Untested.because("it changes which modules are loaded or their order, and no test passes here")
}

pub fn needs_a_test(finding: &ScanFinding) -> bool {
    !finding.grade.is_safe() && !finding.edits().iter().all(|edit| is_a_persons_risk(&edit.path))
}

/// No test executes a manifest or a workflow. Each changes only with a person's own permission.
fn is_a_persons_risk(path: &str) -> bool {
    RiskClass::of_path(path) >= RiskClass::R3
}

fn is_executed(stretches: &[StretchExecution]) -> bool {
    stretches.contains(&StretchExecution::Executed) && !stretches.contains(&StretchExecution::NotExecuted)
}

/// Rejects a model's repair unless passing tests execute what it writes, and did execute what it removes. Returns whether
/// there was any such code, which there is not where only comments, layout or a compiled language's imports change.
pub fn ensure_repair_is_executed(
    verifier: &mut FixCheck,
    [before, after]: [&SuiteResult; 2],
    draft: &FixDraft,
    contract: &FixContract,
) -> Result<bool, FixError> {
    let (mut written, mut removed) = (Vec::new(), Vec::new());
    for (path, rewrite) in draft
        .iter()
        .filter(|(path, _)| !is_a_persons_risk(path) && !contract.is_for_a_new_test(path))
    {
        let old = ParsedSource::parse(path, rewrite.old_bytes());
        let Some((old, new)) = old.zip(ParsedSource::parse(path, &rewrite.new.bytes)) else {
            let reason = format!("the runner cannot tell whether a test executes {path}");
            return Err(FixRejectionCause::Untested.because(reason).into());
        };
        if !old.test_assertions_are_kept_by(&new, path) {
            return Err(FixRejectionCause::Untested.because(CHANGES_AN_ASSERTION).into());
        }
        let changed = old.changes_to(&new);
        let stretch = |bytes| CodeStretch {
            path: path.clone(),
            bytes,
        };
        written.extend(changed.written.into_iter().map(stretch));
        removed.extend(changed.removed.into_iter().map(stretch));
    }
    let mut has_executed_code = false;
    for (suite_result, stretches) in [(after, written), (before, removed)] {
        let seen = verifier.execution(suite_result, &[], &stretches)?;
        if seen.contains(&StretchExecution::NotExecuted) {
            return Err(FixRejectionCause::Untested.because(NOT_EXECUTED).into());
        }
        has_executed_code |= is_executed(&seen);
    }
    Ok(has_executed_code)
}
