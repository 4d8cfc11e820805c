//! What came of one attempt.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::class::RiskClass;
use super::contract::FixContract;
use super::finding::ScanFindingSummary;
use crate::model::ids::digest;
use crate::model::proof_record::BehaviourChange;
use crate::model::receipt::CommandLogFile;

/// One finished attempt: its contract and its record, as a link in the loop's chain.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FixAttempt {
    /// A digest of all the rest.
    pub id: String,
    /// The id of the one before it, or the first inventory.
    pub previous: String,
    #[serde(flatten)]
    pub record: FixRecord,
    pub contract: FixContract,
}

/// What came of one attempt, and the evidence for it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FixRecord {
    pub outcome: FixOutcome,
    pub reason: String,
    pub cause: Option<FixRejectionCause>,
    pub contract_hash: String,
    /// `None` if it was rejected before there was one.
    pub candidate: Option<FixCandidate>,
    pub execution: Option<FixerLaunchRecord>,
    pub verification: Option<FixVerification>,
    /// The Challenger's launch, which is made only for a candidate that has passed all else.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub challenge: Option<FixerLaunchRecord>,
    /// The fingerprints of the findings in a batch that the rejection points to.
    pub suspects: Vec<String>,
    /// The fixes of a batch that were judged one by one and taken out of it, by their findings' fingerprints.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub left_out: BTreeMap<String, LeftOutFix>,
    pub milliseconds: u64,
}

/// Why one fix of a batch is not in its candidate.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LeftOutFix {
    pub cause: FixRejectionCause,
    pub reason: String,
}

/// A rejection of one finding's fix, whether that was alone in its attempt or was left out of it.
#[derive(Clone, Copy)]
pub struct RejectedTry<'a> {
    pub contract: &'a FixContract,
    pub cause: FixRejectionCause,
    pub reason: &'a str,
}

/// Whether an attempt's candidate was kept.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FixOutcome {
    Accepted,
    #[default]
    Rejected,
}

/// The kind of reason for which a candidate was rejected.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FixRejectionCause {
    Malformed,
    Path,
    Policy,
    Budget,
    Gaming,
    Payload,
    NoImprovement,
    NewFindings,
    ScannerFailed,
    Regression,
    WeakTest,
    /// It answers otherwise than the old code did, to an input that no test has.
    ChangesBehaviour,
    /// The Challenger has objected to it.
    Challenged,
    /// No passing test can speak for it, so it is only suggested.
    Untested,
    /// It was in the way of another fix, and has its turn in a later attempt.
    Deferred,
    /// An engine ended or stalled with no report.
    NoReport,
    /// An engine said that it cannot work now, or its supervisor died.
    Interrupted,
}

/// The tree that an attempt made, and how it differs from the tree before it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FixCandidate {
    /// The digest of its inventory, as that was read from the disk.
    pub inventory: String,
    /// The class of its contract, or of a path that it changes if that is higher.
    pub class: RiskClass,
    pub changes: Vec<FixChange>,
    pub lines: u64,
    pub bytes: u64,
}

/// One file before and after a change. A new file has no `before`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FixChange {
    pub path: String,
    pub before: Option<FileModeAndDigest>,
    pub after: FileModeAndDigest,
}

/// A file's mode and the digest of its content.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FileModeAndDigest {
    /// The permission bits. Zero for a link, whose target stands for its content.
    pub mode: u32,
    pub sha256: String,
}

/// An engine's one launch for a contract.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FixerLaunchRecord {
    pub contract_hash: String,
    pub model: Option<String>,
    pub output_sha256: Option<String>,
    /// `None` if its cost is not known.
    pub micro_usd: Option<u64>,
}

/// What the project's tests showed about a candidate.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FixVerification {
    /// The inventory that it ran on.
    pub candidate: String,
    /// The sandbox or the image, and the versions of the programs in it.
    pub toolchain: Vec<String>,
    pub tests_passed: usize,
    /// How many tests failed before the fix too, and so could not speak against it. `first_failures` names a few.
    pub failed_before: usize,
    pub first_failures: Vec<String>,
    pub mutant_caught: Option<String>,
    /// The ids of the findings whose fixes change only code that a passing test has executed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub executed: Vec<String>,
    /// The tests that an agent's repair adds, which fail without it and pass with it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub proven: Vec<String>,
    /// What that repair answers otherwise than the old code did, to inputs that no test has.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub behaviour_changes: Vec<BehaviourChange>,
    pub logs: Vec<CommandLogFile>,
}

/// Why a candidate is rejected. Any step of an attempt can end it with one.
#[derive(Debug, PartialEq)]
pub struct FixRejection {
    pub cause: FixRejectionCause,
    pub reason: String,
    pub suspects: Vec<String>,
}

impl FixRecord {
    pub fn launches(&self) -> impl Iterator<Item = &FixerLaunchRecord> {
        self.execution.iter().chain(&self.challenge)
    }

    /// Whether a passing test has executed the code that this finding's fix changes.
    pub fn is_tested(&self, finding: &ScanFindingSummary) -> bool {
        self.verification.iter().any(|seen| seen.executed.contains(&finding.id))
    }
}

impl FixRejectionCause {
    pub fn because(self, reason: impl Into<String>) -> FixRejection {
        FixRejection {
            cause: self,
            reason: reason.into(),
            suspects: Vec::new(),
        }
    }
}

impl FixRejection {
    /// Points to those of the contract's findings that are in this file.
    pub fn in_file(self, path: &str, contract: &FixContract) -> FixRejection {
        let within = contract
            .findings
            .iter()
            .filter(|finding| finding.target.as_deref() == Some(path));
        FixRejection {
            suspects: within.map(|finding| finding.fingerprint.clone()).collect(),
            ..self
        }
    }
}

impl FixAttempt {
    pub fn link(previous: &str, contract: FixContract, record: FixRecord) -> FixAttempt {
        FixAttempt {
            id: digest(&(previous, &contract, &record), 32),
            previous: previous.to_owned(),
            record,
            contract,
        }
    }

    /// What it holds against the finding with this fingerprint, which must be one of its own.
    pub fn rejection_of(&self, fingerprint: &str) -> Option<RejectedTry<'_>> {
        let (cause, reason) = match self.record.left_out.get(fingerprint) {
            Some(own) => (own.cause, &own.reason),
            None => (self.record.cause?, &self.record.reason),
        };
        Some(RejectedTry {
            contract: &self.contract,
            cause,
            reason,
        })
    }

    /// The findings whose fixes are in its candidate.
    pub fn carried(&self) -> impl Iterator<Item = &ScanFindingSummary> {
        let findings = self.contract.findings.iter();
        findings.filter(|finding| !self.record.left_out.contains_key(&finding.fingerprint))
    }

    pub fn accepted(&self) -> Option<&FixCandidate> {
        self.record
            .candidate
            .as_ref()
            .filter(|_| self.record.outcome == FixOutcome::Accepted)
    }
}
