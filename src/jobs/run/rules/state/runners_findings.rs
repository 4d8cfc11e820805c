//! What the runner itself has against a round: its checks, its proof and the Tester's tests.

use super::{RunState, independent, proving};
use crate::jobs::run::rules::types::report::{Finding, FindingSeverity};
use crate::model::receipt::{CheckResult, ReplayedChecks};

impl RunState {
    pub fn runners_findings(&self) -> Vec<Finding> {
        let failures = self.round().replay.iter().flat_map(ReplayedChecks::failures);
        let required = failures.filter(|check| check.origin.is_required());
        let mut findings: Vec<_> = required.map(finding_of).collect();
        findings.extend(proving::findings(self));
        findings.extend(independent::findings(self));
        findings
    }
}

fn finding_of(CheckResult { receipt, .. }: &CheckResult) -> Finding {
    Finding {
        severity: FindingSeverity::High,
        finding: format!("`{}` fails when the runner executes it", receipt.command),
        evidence: format!("{}\n{}", receipt.ending(), receipt.explanation()),
        blocking: true,
    }
}
