//! The evidence that is gathered about one task on one source.

use std::collections::BTreeSet;

use super::contract::Criterion;
use super::event::AcceptedTestReport;
use super::incident::RepairTarget;
use super::report::{CompletionReview, ResolverDiagnosis, TestDispute};
use crate::model::ids::{CriterionId, MilestoneId, Role};
use crate::model::independent_tests::{IndependentProof, TestDraft};
use crate::model::proof_record::ProofRecord;
use crate::model::receipt::{CheckResult, ReplayedChecks};

/// The evidence about one task on one source. A change of either starts a new round.
#[derive(Clone, Debug, Default)]
pub struct Round {
    pub repair: Option<RepairTarget>,
    /// A person lets the repair begin from their own edit.
    pub accepts_edit: bool,
    /// Who could not go on, and why.
    pub blocked: Option<(Role, String)>,
    pub diagnosis: Option<ResolverDiagnosis>,
    pub validation: Option<AcceptedTestReport>,
    /// The replay that is under way.
    pub checked: Vec<CheckResult>,
    /// The checks that came before the Tester, and then those that it cited.
    pub replay: Option<ReplayedChecks>,
    /// The milestones that its checks and its proof were run for.
    pub checked_milestones: BTreeSet<MilestoneId>,
    pub proof: Option<ProofRecord>,
    /// The proof could not be made ahead of the checks.
    pub proof_is_deferred: bool,
    /// What the latest Tester or Code Reviewer has written in its copy.
    pub test_draft: Option<TestDraft>,
    pub independent: Option<IndependentProof>,
    /// The Builder's disputes that the Resolver has yet to hear.
    pub disputes: Vec<TestDispute>,
    pub review: Option<CompletionReview>,
    /// Cited checks that failed their replay, whether or not a repair then dropped them.
    pub refuted: Vec<String>,
    pub human_accepted: BTreeSet<CriterionId>,
    /// A person asked for completion, which is otherwise the Completion Reviewer's to do.
    pub completion_accepted: bool,
    /// Its verdict and its review are from before the work was moved onto its base.
    pub keeps_the_judgement: bool,
}

/// The latest pass that a reviewer has weighed, with the criteria as they read then.
#[derive(Clone, Debug)]
pub struct StandingVerdict {
    pub validation: AcceptedTestReport,
    pub criteria: Vec<Criterion>,
}

impl Round {
    /// Whether the runner's checks or a Tester have judged its source.
    pub fn is_judged(&self) -> bool {
        self.validation.is_some() || self.replay.is_some() || self.proof.is_some()
    }

    /// Each log that its evidence rests on, with its hash.
    pub fn logs(&self) -> impl Iterator<Item = (&String, &String)> {
        let receipts = self
            .replay
            .iter()
            .flat_map(|replay| &replay.checks)
            .map(|check| &check.receipt);
        let proof_logs = self.proof.iter().flat_map(|proof| {
            let transcripts = proof.lifecycle.iter().flat_map(|result| &result.log);
            proof.logs.iter().chain(transcripts)
        });
        let of_checks = receipts.map(|receipt| (&receipt.log, &receipt.log_sha256));
        let independent_logs = self.independent.iter().flat_map(|trial| &trial.logs);
        let of_the_proof = proof_logs
            .chain(independent_logs)
            .map(|log| (&log.log, &log.log_sha256));
        of_checks.chain(of_the_proof)
    }
}
