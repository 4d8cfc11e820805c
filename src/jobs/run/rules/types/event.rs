//! What the journal holds. These types are the stored format.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::action::{Approval, PlanRevisionRequest};
use super::analysis::{AnalysisStatement, ReproductionResult};
use super::change_size::ChangeSize;
use super::completion::Completion;
use super::contract::Contract;
use super::findings::{FindingList, FindingMove};
use super::incident::FailedRound;
use super::origin::{AdoptedWork, EarlierRun};
use super::package_scope::PackageScopeCheck;
use super::pause::{Pause, PauseTiming};
use super::person_request::ResolverQuestionResponse;
use super::plan_revision::CarriedWork;
use super::proof_part::ProofPartResult;
use super::queueing::{QueuePlace, TurnGrant};
use super::recovery::{LaunchDelayReason, RecoverableFault};
use super::reopening::{PullRequestFeedback, SyncRequest};
use super::report::{
    BuildReport, ClarifyingQuestion, CompletionReview, PlanReview, ResolverDiagnosis, TaskKind, TestDispute, TestReport,
};
use super::step::RunStep;
use super::workflow::Workflow;
use crate::model::attempt::AgentShellCommand;
use crate::model::edits::{CombinedBatchCommits, FileChange, ScopeViolation};
use crate::model::engine_limit::EngineLimit;
use crate::model::ids::{AttemptId, CommitId, FindingId, MilestoneId, Revision, Role, RunId};
use crate::model::independent_tests::{IndependentProof, TestDraft};
use crate::model::limits::LimitExtension;
use crate::model::person::Person;
use crate::model::pull_request_address::PullRequestAddress;
use crate::model::receipt::CheckResult;
use crate::model::sandbox::{SandboxBackend, SandboxDenial};
use crate::model::settings::{EngineFingerprint, Route, Settings};
use crate::model::suite_trial::PreflightedSuite;
use crate::model::usage::AttemptUsage;
use crate::model::workspace::WorkspaceConfig;

/// The first record of a run's journal: what was asked for, and from which source.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunStart {
    pub run_id: RunId,
    pub request: String,
    /// The subcommand and the names of its options.
    pub command: String,
    /// The user's `HEAD`. It is also the base's commit, unless the checkout was dirty.
    pub head: CommitId,
    /// The branch that was checked out, or `HEAD` for none. Release 0.1.0 did not record it.
    #[serde(default)]
    pub checked_out: Option<String>,
    pub base: Revision,
    pub in_place: bool,
    /// The folder outside the checkout that holds the project's worktrees and scratch copies.
    pub home: String,
    pub settings: Settings,
    /// Who let it start with no sandbox. That is part of the start, so that no crash can come between the two.
    #[serde(default)]
    pub uncontained_by: Option<Person>,
    #[serde(default)]
    pub workflow: Workflow,
    /// What the change under review was made to. The run's own `base` is then the changed code.
    #[serde(default)]
    pub against: Option<Revision>,
    /// The URL of the issue that the request was taken from.
    #[serde(default)]
    pub issue: Option<String>,
    /// It was started on a terminal, where a person can be asked.
    #[serde(default)]
    pub is_attended: bool,
    /// The runner makes the plan, and the Tester is the only reviewer.
    #[serde(default)]
    pub is_quick: bool,
    /// A change to `base` that was made outside the run. It is proven before a Builder is called.
    #[serde(default)]
    pub adopted: Option<AdoptedWork>,
    /// The change under review is a commit or a patch that a person named, and not their working tree.
    #[serde(default)]
    pub reviews_a_named_change: bool,
    #[serde(default)]
    pub follows: Option<EarlierRun>,
    /// Its place in the queue, for as long as it has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub queued: Option<QueuePlace>,
    /// The pull request that its review is posted on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub posts_on: Option<PullRequestAddress>,
}

impl RunStart {
    pub fn workspace(&self) -> WorkspaceConfig {
        WorkspaceConfig {
            id: self.run_id.clone(),
            home: self.home.clone(),
            head: self.head.clone(),
            checked_out: self.checked_out.clone(),
            base: self.base.clone(),
            in_place: self.in_place,
            has_a_branch: !self.in_place && self.workflow.builds(),
            package: self.settings.package.clone(),
        }
    }

    /// Where the change that the run is about begins, whoever makes it.
    pub fn origin(&self) -> &Revision {
        self.against.as_ref().unwrap_or(&self.base)
    }
}

/// One thing that has happened in a run, as its journal records it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RunEvent {
    Invoked {
        command: String,
    },
    Configured(Box<Settings>),
    Proceeded,
    Inspected,
    /// Whether the source stays within the run's package.
    #[serde(rename = "looked")]
    PackageChecked(PackageScopeCheck),
    /// How large a quick run's change has become.
    Measured(ChangeSize),
    Moved(RunStep),
    PauseAsked(PauseTiming),
    Paused(Pause),
    /// The Resolver asks a person about the pause.
    Published,
    Responded(ResolverQuestionResponse),
    Released,
    /// It goes on record as an approval once the run has really gone on.
    Resumed {
        pause: String,
        by: Person,
    },
    /// A launch failed on these, and is tried again without them.
    Denied(Vec<SandboxDenial>),
    #[serde(rename = "set_back")]
    FaultOccurred(RecoverableFault),
    Recovered(RecoverableFault),
    /// A member goes on after an overload that a sibling has already been charged for.
    SharedRecovery(RecoverableFault),
    /// An engine does no work for a while, so another takes its place or the run waits.
    EngineLimited(EngineLimit),
    Delayed {
        reason: LaunchDelayReason,
        seconds: f64,
    },
    Waited,
    Extended(LimitExtension),
    #[serde(rename = "climbed")]
    Escalated {
        role: Role,
        route: Route,
    },
    #[serde(rename = "identified")]
    EngineIdentified {
        engine: String,
        #[serde(rename = "transport")]
        fingerprint: EngineFingerprint,
    },
    Preflighted(Option<Box<PreflightedSuite>>),
    AttemptStarted(AttemptLaunch),
    /// The attempt that was started was never launched.
    AttemptWithdrawn,
    AttemptEnded {
        id: AttemptId,
        outcome: AttemptOutcome,
        spend: AttemptSpend,
    },
    ReportRejected(ReportRejection),
    #[serde(rename = "trespassed")]
    ScopeViolated(ScopeViolation),
    /// The Reproducer's own tree, as it left it.
    #[serde(rename = "sketched")]
    ReproDrafted(Revision),
    #[serde(rename = "stated")]
    AnalysisReported(AnalysisStatement),
    #[serde(rename = "sighted")]
    ReproductionTried(Box<ReproductionResult>),
    /// The tests of the reproduction that was last tried are in the source.
    Reproduced,
    /// The work that the run was started from is in the source.
    AdoptedWorkLanded,
    /// A person wants the source of the checkpoint that has this name.
    RestoreAsked(String),
    /// That source is in the run's tree, and all later work is out of it.
    Restored,
    /// The run has this base from now on, and its work is to be moved there.
    SyncAsked(Box<SyncRequest>),
    /// That work is in the run's tree.
    Synced,
    /// What the reviewers and a person said of the work before a clean move holds for this round too.
    JudgementKept,
    PullRequestAnswered(PullRequestFeedback),
    TurnGranted(TurnGrant),
    LeftTheQueue,
    Asked(Vec<ClarifyingQuestion>),
    /// The plan is made or revised with this answer.
    Answered {
        id: String,
        answer: String,
    },
    /// The Builder goes on with this answer, and the plan stands.
    BuilderAnswered {
        id: String,
        answer: String,
    },
    FeedbackGiven(String),
    /// A person's revision waits for the next boundary.
    Queued(PlanRevisionRequest, Person),
    Dequeued,
    /// A person wrote the draft that follows.
    Written(Contract),
    Drafted(Contract),
    PlanReviewed(PlanReview),
    /// `by` is `None` for an approval by policy.
    Approved {
        approval: Approval,
        by: Option<Person>,
    },
    Rescoped(Vec<FindingMove>),
    Inherited(CarriedWork),
    /// The milestones that are still carried are unchanged in the source as it is now.
    Surveyed,
    Carried(MilestoneId),
    /// The milestone no longer counts as accepted. With a reason it is validated again, and otherwise built again.
    Revoked {
        milestone: MilestoneId,
        why: Option<String>,
    },
    /// Why the next task has no others beside it.
    Serial(Option<String>),
    Assigned(MilestoneTask),
    /// These are built at once. The task that was just assigned is the first of them.
    Batched(Vec<MilestoneTask>),
    /// What happened to one member of the batch.
    Member {
        milestone: MilestoneId,
        event: Box<RunEvent>,
    },
    Deferred {
        milestone: MilestoneId,
        route: Option<Route>,
    },
    Combined(CombinedBatchCommits),
    Landed,
    /// The plan is being revised, so the batch will not be integrated.
    Archived,
    /// `changes` lead from the previous source.
    Edited {
        source: Revision,
        changes: Vec<FileChange>,
    },
    /// Someone other than a Builder changed the source.
    Adopted(Revision),
    Built(BuildReport),
    Validated(AcceptedTestReport),
    Checked(CheckResult),
    /// The checks since the last validation or resume make a whole replay.
    Replayed,
    Proved(ProofPartResult),
    /// The Tester's last pass holds for this round too, since its tree and its criteria are the same.
    VerdictKept,
    /// The proof could not be made, and waits for the checks to say why.
    ProofDeferred,
    /// A person has allowed something that the round's proof went without, so it is made again.
    ProofDiscarded,
    /// What a Tester or a Code Reviewer has written in its copy.
    TestsDrafted(TestDraft),
    IndependentTestsTried(Box<IndependentProof>),
    /// The independent tests that are kept are now in the source.
    TestsCommitted(Revision),
    Disputed(Vec<TestDispute>),
    /// The Resolver has ruled that these disputed tests are wrong. The others stand, unless a person withdraws them.
    DisputesHeard {
        withdrawn: Vec<String>,
    },
    Reviewed(CompletionReview),
    Listed(FindingList),
    /// The reviewer asked to go on, and the evidence did not allow it.
    Overruled(Vec<String>),
    /// Why the task that was just assigned is needed.
    Failed(FailedRound),
    Blocked {
        role: Role,
        why: String,
    },
    Diagnosed(ResolverDiagnosis),
    MilestoneAccepted(MilestoneId),
    Completed(Completion),
    /// The branch that the merge which follows was made into.
    Targeted(String),
    Merged(Option<CommitId>),
}

impl RunEvent {
    /// The member that it is about, if any, and the event itself.
    pub fn opened(&self) -> (Option<&MilestoneId>, &RunEvent) {
        match self {
            RunEvent::Member { milestone, event } => (Some(milestone), event),
            _ => (None, self),
        }
    }
}

/// The intent to launch one attempt, which is journalled before anything is paid for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AttemptLaunch {
    pub id: AttemptId,
    pub role: Role,
    pub route: Route,
    /// The role's own route, if a limit has moved the attempt to another.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub in_place_of: Option<Route>,
    /// Names the contract, task and source that the attempt is about. Its report must echo it.
    pub binding: String,
    /// It only mends an earlier attempt's report.
    pub is_repair: bool,
    /// Its milestone, if it is a parallel Builder's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub member: Option<MilestoneId>,
}

/// How an attempt has ended, if it has.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum AttemptOutcome {
    Running,
    Accepted,
    Rejected,
    Failed,
    TimedOut,
    Interrupted,
    Abandoned,
}

/// What one attempt has cost in tokens, money and time.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Spend")]
pub struct AttemptSpend {
    #[serde(flatten)]
    pub usage: AttemptUsage,
    /// Its tokens at the price table's rates, where the engine reported no cost.
    pub estimated_usd: Option<f64>,
    pub model_used: Option<String>,
    pub seconds: f64,
    pub exit_code: Option<i32>,
    /// `None` if it had no sandbox.
    pub tool_containment: Option<SandboxBackend>,
    pub output_sha256: Option<String>,
    /// It ran a tool, and then ended with neither a report nor a price.
    #[serde(default)]
    pub is_unpriced_work: bool,
}

impl AttemptSpend {
    pub fn usd(&self) -> Option<f64> {
        self.usage.cost_usd.or(self.estimated_usd)
    }

    pub fn is_known(&self) -> bool {
        self.usd().is_some() || self.usage.input_tokens.and(self.usage.output_tokens).is_some()
    }

    /// Whether a model is known to have worked for it.
    pub fn shows_work(&self) -> bool {
        let has_tokens = self.usage.input_tokens > Some(0) || self.usage.output_tokens > Some(0);
        has_tokens || self.is_unpriced_work || self.usd() > Some(0.)
    }
}

/// A report that the runner refused, with what a repair needs in order to mend it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ReportRejection {
    pub attempt: AttemptId,
    /// The report's text. It is `None` if that is empty or too large to be repaired.
    pub report: Option<String>,
    pub error: String,
    /// What the agent ran and edited, which a repair cannot add to.
    #[serde(rename = "witnessed")]
    pub observed: ObservedActivity,
}

/// What the runner saw an agent run and edit, whatever its report says.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ObservedActivity {
    pub tools: Vec<AgentShellCommand>,
    /// Tracked files that it changed in its scratch copy.
    pub edited: Vec<String>,
}

/// One round of work on one milestone, for a Builder or a Tester.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MilestoneTask {
    pub kind: TaskKind,
    pub milestone: MilestoneId,
    pub requirements: Vec<String>,
    pub findings: Vec<FindingId>,
}

impl MilestoneTask {
    /// The role that begins the task.
    pub fn role(&self) -> Role {
        if self.kind == TaskKind::Build {
            Role::Builder
        } else {
            Role::Tester
        }
    }
}

/// A Tester's accepted report, with the source that it is about.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AcceptedTestReport {
    pub attempt: AttemptId,
    pub source: Revision,
    pub report: TestReport,
    #[serde(rename = "witnessed")]
    pub observed: ObservedActivity,
}
