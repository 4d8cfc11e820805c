//! Everything that reaches the rules from outside, and the work that they ask for in return.

use std::collections::BTreeMap;
use std::time::Duration;

use super::action::PersonAction;
use super::analysis::ReproductionResult;
use super::change_size::ChangeSize;
use super::pause::{Pause, PauseTiming};
use super::proof_part::{ProofPart, ProofPartResult};
use super::recovery::SupervisedChild;
use crate::model::attempt::{AgentShellCommand, AttemptEnding};
use crate::model::edits::{AttemptEdits, BatchEditOverlap, CombinedBatchCommits, FileChange};
use crate::model::engine_limit::EngineLimit;
use crate::model::ids::{AttemptId, CommitId, MilestoneId, Revision};
use crate::model::independent_tests::IndependentProof;
use crate::model::person::Person;
use crate::model::proof_record::ProofRecord;
use crate::model::receipt::CheckResult;
use crate::model::sandbox::{SandboxBackend, SandboxDenial};
use crate::model::settings::EngineFingerprint;
use crate::model::suite_trial::PreflightedSuite;
use crate::model::usage::AttemptUsage;

/// One piece of work that the rules ask for.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum RunWork {
    /// See whether the source and the evidence are still as the journal has them.
    Inspect,
    /// See that the project's suite can run.
    Preflight,
    /// Run this attempt, or recover it if it was launched before.
    Attempt(AttemptId),
    /// See whether a Reproducer's tests fail.
    Reproduce,
    /// Prove the change that is under review.
    Verify,
    /// Execute this one of the checks that are due.
    Check(usize),
    Prove(ProofPart),
    /// Try the tests that a Tester or a Code Reviewer has written.
    TryIndependentTests,
    /// Let the state's delay pass.
    Wait,
    /// See what the choice of the next milestones rests on.
    Survey,
    /// Do this attempt or wait for one parallel Builder.
    Member(MilestoneId, Box<RunWork>),
    /// Make commits of the batch's patches.
    Combine,
    /// Move the run's tree and branch to those commits, to adopted work, to a reproduction, or to the Tester's tests.
    Land,
}

/// One thing that the rules decide on: a person's action, the result of some work, or a failure.
#[derive(Clone, Debug)]
pub enum RunInput {
    Act(PersonAction, Person),
    /// A supervisor takes the run on.
    Proceed,
    Inspected(SourceInspection),
    /// The suite's run on the untouched source, if the project has a suite.
    Preflighted(Option<Box<PreflightedSuite>>),
    Attempted(Box<AttemptResult>),
    /// The attempt that was due has not been launched and will not be, for this reason if there is one.
    Withdrawn(Option<Pause>),
    /// The attempt that was due has not been launched, since another run has found its engine at this limit.
    Limited(EngineLimit),
    ReproductionTried(Box<ReproductionResult>),
    Verified(Box<ProofRecord>),
    Checked(CheckResult),
    Proved(ProofPartResult),
    IndependentTestsTried(Box<IndependentProof>),
    Waited,
    Surveyed(MilestoneSurvey),
    Member(MilestoneId, Box<RunInput>),
    /// A member's attempt was not launched, since a person has edited this tree of its own.
    Edited {
        tree: String,
        source: Revision,
    },
    Combined {
        /// The trees that a person has edited since the batch began.
        edited: Vec<String>,
        outcome: Result<CombinedBatchCommits, Vec<BatchEditOverlap>>,
    },
    Landed,
    Crashed(SupervisedChild, String),
    PauseAsked(PauseTiming),
    /// The runner could not do its own work.
    Halted(Pause),
    Merged {
        target: Option<String>,
        commit: Option<CommitId>,
    },
}

impl RunInput {
    /// Addresses this input to a member of the batch, if one is named.
    pub fn for_member(self, member: Option<MilestoneId>) -> RunInput {
        match member {
            Some(milestone) => RunInput::Member(milestone, Box::new(self)),
            None => self,
        }
    }
}

/// The facts about the source that the choice of the next milestones rests on.
#[derive(Clone, Debug, Default)]
pub struct MilestoneSurvey {
    pub links: SymlinkTargets,
    /// The carried milestones that cannot be shown to be as they were accepted, each with the reason.
    pub drifted: BTreeMap<MilestoneId, String>,
}

/// The run's source and logs, as the runner has just found them.
#[derive(Clone, Debug)]
pub struct SourceInspection {
    pub source: Revision,
    /// Logs that no longer match their receipts.
    pub damaged: Vec<String>,
    /// The changes from the run's base to `source`.
    pub changes: Vec<FileChange>,
    /// What Builders made that the project ignores, and so is in no commit.
    pub left_out: Vec<String>,
    /// This is measured only for a quick run.
    pub size: Option<ChangeSize>,
}

/// How an attempt ended, what it used, and what it changed.
#[derive(Clone, Debug)]
pub struct AttemptResult {
    pub id: AttemptId,
    pub ending: AttemptEnding,
    pub usage: AttemptUsage,
    pub model: Option<String>,
    pub fingerprint: Option<EngineFingerprint>,
    pub backend: Option<SandboxBackend>,
    /// What its sandbox refused that may be why it failed.
    pub denials: Vec<SandboxDenial>,
    pub output_sha256: Option<String>,
    pub duration: Duration,
    pub exit_code: Option<i32>,
    pub tools: Vec<AgentShellCommand>,
    pub edits: AttemptEdits,
    /// What the shell has against a drafted plan's commands, and the source against a report's citations.
    pub faults: Vec<String>,
}

/// The target of each symbolic link in the source, by its path.
pub type SymlinkTargets = BTreeMap<String, String>;
