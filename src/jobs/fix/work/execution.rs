//! Whether a passing test executes the code that a fix changes. A fix that is not graded safe goes in only then.

use std::collections::BTreeMap;

use parking_lot::Mutex;

use super::draft::FixDraft;
use super::error::FixError;
use super::withholding::CHANGES_AN_ASSERTION;
use crate::jobs::fix::rules::class::RiskClass;
use crate::jobs::fix::rules::finding::{ByteEdit, FixGrade, ScanFinding};
use crate::jobs::fix::rules::record::{FixRejection, FixRejectionCause};
use crate::model::proof_record::TestId;
use crate::proof::execution::{CodeStretch, StretchExecution};
use crate::proof::fix_check::{FixCheck, SuiteResult};
use crate::proof::syntax::ParsedSource;

const NOT_EXECUTED: &str = "no passing test executes the code that it changes";

/// For each finding's id, whether a passing test executes all the code that its own fix replaces.
#[derive(Default)]
pub struct ExecutedFixes(Mutex<BTreeMap<String, bool>>);

impl ExecutedFixes {
    /// Makes sure that it is known for each of `wanted`. One run answers for `all` the findings of the tree that `before` is of.
    pub fn measure(
        &self,
        verifier: &mut FixCheck,
        before: &SuiteResult,
        wanted: &[&ScanFinding],
        all: &[ScanFinding],
    ) -> Result<(), FixError> {
        let mut known = self.0.lock();
        if wanted.iter().all(|finding| known.contains_key(&finding.id)) {
            return Ok(());
        }
        let executed = of_fixes(verifier, before, &[], &Vec::from_iter(all))?;
        *known = all.iter().map(|finding| finding.id.clone()).zip(executed).collect();
        Ok(())
    }

    pub fn has(&self, finding: &ScanFinding) -> bool {
        self.0.lock().get(&finding.id) == Some(&true)
    }
}

/// For each finding, whether the passing tests among `only` execute all that its fix replaces. No tests stands for all.
pub fn of_fixes(
    verifier: &mut FixCheck,
    before: &SuiteResult,
    only: &[TestId],
    findings: &[&ScanFinding],
) -> Result<Vec<bool>, FixError> {
    let stretch = |edit: &ByteEdit| CodeStretch {
        path: edit.path.clone(),
        bytes: edit.bytes.clone(),
    };
    let stretches: Vec<_> = findings
        .iter()
        .flat_map(|finding| finding.edits())
        .map(stretch)
        .collect();
    let mut seen = verifier.execution(before, only, &stretches)?.into_iter();
    let own = |finding: &&ScanFinding| is_executed(&Vec::from_iter(seen.by_ref().take(finding.edits().len())));
    Ok(findings.iter().map(own).collect())
}

pub fn for_lacking_a_test() -> FixRejection {
    FixRejectionCause::Untested.because(format!("it is not graded safe, and {NOT_EXECUTED}"))
}

pub fn needs_a_test(finding: &ScanFinding) -> bool {
    finding.grade != FixGrade::Safe && !finding.edits().iter().all(|edit| is_a_persons_risk(&edit.path))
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
) -> Result<bool, FixError> {
    let (mut written, mut removed) = (Vec::new(), Vec::new());
    for (path, rewrite) in draft.iter().filter(|(path, _)| !is_a_persons_risk(path)) {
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
