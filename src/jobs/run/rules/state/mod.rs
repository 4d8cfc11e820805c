//! A run as the journal leaves it: the fold over its events, and the questions that the rules ask of it.

pub mod analysis;
pub mod apply;
pub mod batch;
pub mod budget;
pub mod carried_work;
pub mod checkpoint;
pub mod continuing;
pub mod cost_cap;
pub mod current_work;
pub mod engine_limits;
pub mod escalation;
pub mod gate;
pub mod incident;
pub mod independent;
pub mod next;
pub mod package_scope;
pub mod pause_table;
pub mod person_request;
pub mod plan_check;
pub mod planning;
pub mod proving;
pub mod queueing;
pub mod quick;
pub mod reopening;
pub mod restoring;
pub mod runners_findings;
pub mod schedule;
pub mod standing_verdict;
pub mod test_changes;
pub mod tokens;

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;

use self::engine_limits::KnownEngineLimit;
use self::planning::PlanningState;
use self::reopening::{Reopening, SyncRecord};
use super::types::action::{Approval, PlanRevisionRequest};
use super::types::analysis::AnalysisState;
use super::types::batch::Batch;
use super::types::batch_status::BatchStatus;
use super::types::change_size::ChangeSize;
use super::types::checkpoint::MilestoneCheckpoint;
use super::types::completion::Completion;
use super::types::contract::{Contract, Milestone};
use super::types::event::{AttemptLaunch, AttemptOutcome, AttemptSpend, RunStart};
use super::types::findings::FindingLedger;
use super::types::incident::FailureIncident;
use super::types::independent::IndependentTests;
use super::types::input::RunWork;
use super::types::lane::{Lane, TaskAssignment};
use super::types::origin::AdoptedWork;
use super::types::package_scope::PackageScopeCheck;
use super::types::pause::{Pause, PauseTiming};
use super::types::person_request::ResolverQuestion;
use super::types::proof_part::ProofPart;
use super::types::queueing::TurnGrant;
use super::types::recovery::{RecoveryCount, SupervisedChild, SupervisedChildId};
use super::types::report::Finding;
use super::types::restore_point::RestorePoint;
use super::types::round::{Round, StandingVerdict};
use super::types::step::RunStep;
use crate::model::check_config::CheckConfig;
use crate::model::edits::SavedBuilderWork;
use crate::model::ids::{AttemptId, CommitId, CriterionId, MilestoneId, Revision, Role, TreeId};
use crate::model::lifecycle::LifecycleResult;
use crate::model::limits::LimitExtension;
use crate::model::person::Person;
use crate::model::proof_record::AcceptedTestChanges;
use crate::model::receipt::Receipt;
use crate::model::schema::UtcTimestamp;
use crate::model::settings::{EngineFingerprint, Route, Settings};
use crate::model::suite_trial::SuiteTrial;

/// All that the rules know of a run. It is the fold over the run's events.
#[derive(Clone, Debug)]
pub struct RunState {
    pub start: RunStart,
    pub started_at: Timestamp,
    pub settings: Settings,
    /// The run's own line of work. Rules reach it through [`RunState::lane`].
    pub own_lane: Lane,
    pub recoveries: RecoveryCount,
    pub pause_asked: Option<PauseTiming>,
    /// The Resolver's latest request, answered or not.
    pub request: Option<ResolverQuestion>,
    /// The pause that a person has released, until the run has really gone on.
    pub resumed: Option<(String, Person)>,
    /// Revisions that wait for the next boundary.
    pub queued: Vec<(PlanRevisionRequest, Person)>,
    /// What people have told the Resolver.
    pub information: Vec<String>,
    /// A supervisor took the run on, and it has not stopped since.
    pub driven: bool,
    /// A person had the chance to edit the source since the runner last looked.
    pub uninspected: bool,
    /// The latest comparison of a source with the run's package.
    pub package_check: Option<PackageScopeCheck>,
    /// The suite's run on the untouched source.
    pub baseline: Option<Receipt>,
    /// What the preflight saw of the suite.
    pub suite_trial: Option<SuiteTrial>,
    pub attempts: Vec<Attempt>,
    /// A digest of each task and error that has used up its repairs.
    pub unrepaired: BTreeSet<String>,
    pub is_uncontained: bool,
    pub extensions: Vec<LimitExtension>,
    /// Each engine as the run first met it.
    pub engine_fingerprints: BTreeMap<String, EngineFingerprint>,
    pub engine_limits: Vec<KnownEngineLimit>,
    pub incidents: Vec<FailureIncident>,
    /// A race can be missed, so a source that has failed once has failed for good.
    pub broken_promises: Vec<(TreeId, LifecycleResult)>,
    pub has_adopted_work: bool,
    pub analysis: AnalysisState,
    pub planning: PlanningState,
    pub execution: ExecutionState,
    pub batch: Option<Batch>,
    /// The member of the batch that the input or event at hand is about.
    pub focus: Option<MilestoneId>,
    pub past_batches: Vec<BatchStatus>,
    /// The commits that Builders have put into the source, oldest first.
    pub steps: Vec<SavedBuilderWork>,
    /// What parallel Builders made that was not integrated.
    pub unused_work: BTreeMap<MilestoneId, SavedBuilderWork>,
    /// How many tasks have been assigned.
    pub iteration: u32,
    pub ledger: FindingLedger,
    pub independent_tests: IndependentTests,
    /// The tests and files of which a person has waved an objection through, outside any plan.
    pub allowed_test_changes: Vec<String>,
    /// What old tests had become when a person accepted them. Any further change is asked about again.
    pub accepted_tests: AcceptedTestChanges,
    pub standing_verdict: Option<StandingVerdict>,
    /// The sources that a person can go back to, oldest first.
    pub restore_points: Vec<RestorePoint>,
    /// The one that a person has asked for, until it is in the run's tree.
    pub restoring: Option<RestorePoint>,
    pub reopening: Reopening,
    /// Each move of its work onto another base, oldest first.
    pub syncs: Vec<SyncRecord>,
    /// The queue's latest grant.
    pub turn: TurnGrant,
    pub approvals: Vec<ApprovalRecord>,
    pub completion: Option<Completion>,
    pub merged: bool,
    pub merged_into: Option<String>,
    /// The commit that its merge has moved the branch to.
    pub merged_as: Option<CommitId>,
}

/// Everything that rests on one approved contract.
#[derive(Clone, Debug, Default)]
pub struct ExecutionState {
    pub why_serial: Option<String>,
    /// Milestones to build serially, each with the stronger route that it needs.
    pub deferred: BTreeMap<MilestoneId, Option<Route>>,
    pub accepted: BTreeSet<MilestoneId>,
    /// The checkpoints of the milestones that were accepted under this plan.
    pub checkpoints: BTreeMap<MilestoneId, MilestoneCheckpoint>,
    /// The checkpoints of the milestones that were accepted under the plan before.
    pub carried: BTreeMap<MilestoneId, MilestoneCheckpoint>,
    /// Milestones whose work is in the source, each with the reason that it must be judged again.
    pub to_revalidate: BTreeMap<MilestoneId, String>,
    pub granted_paths: BTreeMap<MilestoneId, Vec<String>>,
    /// Criteria that have passed at some time.
    pub passed: BTreeSet<CriterionId>,
    /// Tasks assigned since a criterion first passed or a milestone was accepted.
    pub fruitless_rounds: u32,
    /// The tests that Builders have named for each criterion.
    pub named_tests: BTreeMap<CriterionId, Vec<String>>,
    /// What the latest proof found, which only another proof can close.
    pub proof_findings: Vec<Finding>,
    /// The latest measure of a quick run's change.
    pub size: Option<ChangeSize>,
    /// The round before this one, which explains a rework.
    pub previous: Round,
}

/// One launch of an engine, and what became of it.
#[derive(Clone, Debug)]
pub struct Attempt {
    pub launch: AttemptLaunch,
    pub started_at: Timestamp,
    /// The milestones whose budgets it is charged to.
    pub milestones: Vec<MilestoneId>,
    pub outcome: AttemptOutcome,
    /// A person set its output aside. Its edits are still to be collected, if it has not ended.
    pub is_abandoned: bool,
    pub error: Option<String>,
    pub spend: AttemptSpend,
}

/// An approval, with when and by whom it was given.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[schemars(rename = "Approved")]
pub struct ApprovalRecord {
    #[schemars(with = "UtcTimestamp")]
    pub at: Timestamp,
    #[serde(flatten)]
    pub approval: Approval,
    pub by_policy: bool,
    pub by: Option<Person>,
}

impl ApprovalRecord {
    pub fn who(&self) -> String {
        match (&self.by, &self.approval) {
            (Some(person), _) => person.to_string(),
            (None, Approval::Plan { small_fix: true, .. }) => "policy (a small fix), not a person".to_owned(),
            (None, Approval::Plan { quick: true, .. }) => "policy (--quick), not a person".to_owned(),
            (None, _) => "policy (--yes), not a person".to_owned(),
        }
    }
}

impl RunState {
    /// The state before any event.
    pub fn at_start(at: Timestamp, start: RunStart) -> Self {
        RunState {
            started_at: at,
            settings: start.settings.clone(),
            own_lane: Lane::new(start.workflow.steps()[0], start.base.clone()),
            recoveries: RecoveryCount::default(),
            pause_asked: None,
            request: None,
            resumed: None,
            queued: Vec::new(),
            information: Vec::new(),
            driven: false,
            uninspected: false,
            package_check: None,
            baseline: None,
            suite_trial: None,
            attempts: Vec::new(),
            unrepaired: BTreeSet::new(),
            is_uncontained: start.uncontained_by.is_some(),
            extensions: Vec::new(),
            engine_fingerprints: BTreeMap::new(),
            engine_limits: Vec::new(),
            incidents: Vec::new(),
            broken_promises: Vec::new(),
            has_adopted_work: false,
            analysis: AnalysisState::default(),
            planning: PlanningState::default(),
            execution: ExecutionState::default(),
            batch: None,
            focus: None,
            past_batches: Vec::new(),
            steps: Vec::new(),
            unused_work: BTreeMap::new(),
            iteration: 0,
            ledger: FindingLedger::default(),
            independent_tests: IndependentTests::default(),
            allowed_test_changes: Vec::new(),
            accepted_tests: AcceptedTestChanges::default(),
            standing_verdict: None,
            restore_points: Vec::new(),
            restoring: None,
            reopening: Reopening::default(),
            syncs: Vec::new(),
            turn: TurnGrant::default(),
            approvals: Vec::from_iter(start.uncontained_by.clone().map(|by| ApprovalRecord {
                at,
                approval: Approval::UncontainedToolsAccepted,
                by_policy: false,
                by: Some(by),
            })),
            completion: None,
            merged: false,
            merged_into: None,
            merged_as: None,
            start,
        }
    }

    /// The lane of the member in focus, or else the run's own.
    pub fn lane(&self) -> &Lane {
        let member = self.focus.as_ref().and_then(|id| self.batch.as_ref()?.member(id));
        member.map_or(&self.own_lane, |member| &member.lane)
    }

    pub fn lane_mut(&mut self) -> &mut Lane {
        let member = self.focus.as_ref().and_then(|id| self.batch.as_mut()?.member_mut(id));
        member.map_or(&mut self.own_lane, |member| &mut member.lane)
    }

    pub fn step(&self) -> RunStep {
        self.lane().step
    }

    pub fn pause(&self) -> Option<&Pause> {
        self.lane().pause.as_ref()
    }

    pub fn source(&self) -> &Revision {
        &self.lane().source
    }

    pub fn assignment(&self) -> &TaskAssignment {
        &self.lane().assignment
    }

    pub fn round(&self) -> &Round {
        &self.assignment().round
    }

    pub fn check_config(&self) -> CheckConfig {
        CheckConfig {
            workspace: self.start.workspace(),
            trusted: self.start.origin().clone(),
            settings: self.settings.clone(),
            is_uncontained: self.is_uncontained,
        }
    }

    /// The work that the run was started from, until it is in the source.
    pub fn work_to_adopt(&self) -> Option<&AdoptedWork> {
        self.start.adopted.as_ref().filter(|_| !self.has_adopted_work)
    }

    pub fn is_finished(&self) -> bool {
        matches!(self.step(), RunStep::Complete | RunStep::Cancelled)
    }

    /// The attempts of the member in focus, or else all.
    pub fn own_attempts(&self) -> impl DoubleEndedIterator<Item = &Attempt> {
        let first = self
            .batch
            .as_ref()
            .filter(|_| self.focus.is_some())
            .map_or(0, |batch| batch.first_attempt);
        self.attempts[first..]
            .iter()
            .filter(|attempt| self.focus.is_none() || attempt.launch.member == self.focus)
    }

    pub fn running(&self) -> Option<&AttemptLaunch> {
        self.own_attempts()
            .rfind(|attempt| attempt.outcome == AttemptOutcome::Running)
            .map(|attempt| &attempt.launch)
    }

    pub fn attempt(&self, id: &AttemptId) -> Option<&Attempt> {
        self.attempts.iter().rfind(|attempt| attempt.launch.id == *id)
    }

    /// The attempt that the runner's findings on `round` are filed under: its Tester's, or else the latest.
    pub fn attempt_behind(&self, round: &Round) -> AttemptId {
        let of_the_tester = round.validation.as_ref().map(|validation| &validation.attempt);
        let latest = self.attempts.last().map(|attempt| &attempt.launch.id);
        // Adopted work is checked before any agent has been called.
        of_the_tester.or(latest).cloned().unwrap_or_else(|| "001/runner".into())
    }

    /// Where in the supervision tree `work` runs.
    pub fn child_for(&self, work: &RunWork) -> SupervisedChildId {
        let child = match work {
            RunWork::Member(milestone, _) => {
                return SupervisedChildId {
                    child: SupervisedChild::Builder,
                    milestone: Some(milestone.clone()),
                };
            }
            RunWork::Attempt(id) => match self.attempt(id).map(|attempt| attempt.launch.role) {
                Some(Role::Builder) => SupervisedChild::Builder,
                Some(Role::Resolver) => SupervisedChild::Resolver,
                _ => SupervisedChild::Agent,
            },
            RunWork::Combine | RunWork::Land => SupervisedChild::Builder,
            RunWork::Wait => SupervisedChild::Resolver,
            RunWork::Inspect | RunWork::Preflight | RunWork::Survey | RunWork::Check(_) => SupervisedChild::CheckReplay,
            RunWork::Reproduce | RunWork::Verify | RunWork::Prove(ProofPart::Tests) | RunWork::TryIndependentTests => {
                SupervisedChild::TestProof
            }
            RunWork::Prove(ProofPart::Mutation) => SupervisedChild::MutationRunner,
            RunWork::Prove(ProofPart::Lifecycle) => SupervisedChild::LifecycleRunner,
        };
        child.into()
    }

    pub fn route(&self, role: Role) -> Route {
        self.lane()
            .escalated_routes
            .get(&role)
            .cloned()
            .unwrap_or_else(|| self.settings.route(role))
    }

    /// The contract, once it is approved.
    pub fn contract(&self) -> Option<&Contract> {
        self.planning.contract.as_ref().filter(|_| self.planning.approved)
    }

    pub fn milestone(&self) -> Option<&Milestone> {
        self.contract()?.milestone(&self.assignment().task.as_ref()?.milestone)
    }
}
