//! A run as the journal leaves it: the fold over its events, and the questions that the rules ask of it.

pub mod analysis;
pub mod apply;
pub mod batch;
pub mod budget;
pub mod carried_work;
pub mod checkpoint;
pub mod cost_cap;
pub mod escalation;
pub mod gate;
pub mod incident;
pub mod next;
pub mod package_scope;
pub mod pause_table;
pub mod person_request;
pub mod plan_check;
pub mod proving;
pub mod schedule;

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;

use super::types::action::{Approval, PlanRevisionRequest};
use super::types::analysis::AnalysisState;
use super::types::batch::Batch;
use super::types::batch_status::BatchStatus;
use super::types::checkpoint::MilestoneCheckpoint;
use super::types::completion::Completion;
use super::types::contract::{Contract, Criterion, Milestone};
use super::types::event::{AttemptLaunch, AttemptOutcome, AttemptSpend, RunStart};
use super::types::findings::FindingLedger;
use super::types::incident::{FailureIncident, without_incidentals};
use super::types::input::RunWork;
use super::types::lane::{Lane, TaskAssignment};
use super::types::package_scope::PackageScopeCheck;
use super::types::pause::{Pause, PauseTiming};
use super::types::person_request::ResolverQuestion;
use super::types::plan_revision::{self, PlanDifference};
use super::types::proof_part::ProofPart;
use super::types::recovery::{RecoveryCount, SupervisedChild, SupervisedChildId};
use super::types::report::{ClarifyingQuestion, Finding, PlanReview, TesterVerdict};
use super::types::round::Round;
use super::types::step::RunStep;
use crate::model::check_config::CheckConfig;
use crate::model::edits::SavedBuilderWork;
use crate::model::ids::{AttemptId, CriterionId, MilestoneId, Revision, Role, TreeId, digest};
use crate::model::lifecycle::LifecycleResult;
use crate::model::limits::LimitExtension;
use crate::model::person::Person;
use crate::model::receipt::{Check, CheckOrigin, Receipt};
use crate::model::schema::UtcTimestamp;
use crate::model::settings::{EngineFingerprint, Route, Settings};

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
    pub attempts: Vec<Attempt>,
    /// A digest of each task and error that has used up its repairs.
    pub unrepaired: BTreeSet<String>,
    pub is_uncontained: bool,
    pub extensions: Vec<LimitExtension>,
    /// Each engine as the run first met it.
    pub engine_fingerprints: BTreeMap<String, EngineFingerprint>,
    pub incidents: Vec<FailureIncident>,
    /// A race can be missed, so a source that has failed once has failed for good.
    pub broken_promises: Vec<(TreeId, LifecycleResult)>,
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
    pub approvals: Vec<ApprovalRecord>,
    pub completion: Option<Completion>,
    pub merged: bool,
    pub merged_into: Option<String>,
}

/// How far the plan has come, from the first questions to its approval.
#[derive(Clone, Debug, Default)]
pub struct PlanningState {
    pub questions: Vec<ClarifyingQuestion>,
    pub answers: Vec<QuestionAnswer>,
    pub feedback: Vec<String>,
    pub contract: Option<Contract>,
    pub revision: u32,
    pub review: Option<PlanReview>,
    /// Reviews since a person last gave the Planner something new.
    pub reviews: u32,
    /// The draft differs from one that a review sent back.
    pub was_reworked: bool,
    pub approved: bool,
    pub last_approved: Option<Contract>,
    /// The draft that a person last asked to have changed.
    pub last_shown: Option<Contract>,
    /// A person's goal file, until a plan is approved.
    pub written: Option<Contract>,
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

/// A person's answer to one of the Planner's questions.
#[derive(Clone, Debug, Serialize)]
pub struct QuestionAnswer {
    pub id: String,
    pub question: String,
    pub answer: String,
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

impl PlanningState {
    /// How the draft differs from the plan that was last approved, or else last shown.
    pub fn changes(&self) -> Option<Vec<PlanDifference>> {
        let old = self
            .last_approved
            .as_ref()
            .or(self.last_shown.as_ref())
            .filter(|_| !self.approved)?;
        Some(plan_revision::differences(old, self.contract.as_ref()?))
    }

    /// How the Planner has changed what a person wrote.
    pub fn planner_changes(&self) -> Vec<PlanDifference> {
        match (&self.written, &self.contract) {
            (Some(goal), Some(draft)) => plan_revision::differences(goal, draft),
            _ => Vec::new(),
        }
    }

    /// The criteria and checks of the last approved plan that the draft drops or rewords.
    pub fn dropped(&self) -> Vec<String> {
        let Some((old, new)) = self.last_approved.as_ref().zip(self.contract.as_ref()) else {
            return Vec::new();
        };
        let mut dropped = Vec::new();
        for criterion in &old.acceptance_criteria {
            let keeps_it = |other: &Criterion| {
                other.criterion == criterion.criterion && other.human_review >= criterion.human_review
            };
            if !new.acceptance_criteria.iter().any(keeps_it) {
                dropped.push(format!("{} {}", criterion.id, criterion.criterion));
            }
        }
        for command in old.commands() {
            if new.commands().all(|other| other != command) {
                dropped.push(command.clone());
            }
        }
        dropped
    }
}

impl ApprovalRecord {
    pub fn who(&self) -> String {
        match (&self.by, &self.approval) {
            (Some(person), _) => person.to_string(),
            (None, Approval::Plan { small_fix: true, .. }) => "policy (a small fix), not a person".to_owned(),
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
            attempts: Vec::new(),
            unrepaired: BTreeSet::new(),
            is_uncontained: start.uncontained_by.is_some(),
            extensions: Vec::new(),
            engine_fingerprints: BTreeMap::new(),
            incidents: Vec::new(),
            broken_promises: Vec::new(),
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
            approvals: Vec::from_iter(start.uncontained_by.clone().map(|by| ApprovalRecord {
                at,
                approval: Approval::UncontainedToolsAccepted,
                by_policy: false,
                by: Some(by),
            })),
            completion: None,
            merged: false,
            merged_into: None,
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
            trusted: self.start.origin().tree.clone(),
            settings: self.settings.clone(),
            is_uncontained: self.is_uncontained,
        }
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
            RunWork::Reproduce | RunWork::Verify | RunWork::Prove(ProofPart::Tests) => SupervisedChild::TestProof,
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

    /// What is being worked on: the task's milestone, or its whole batch.
    pub fn current(&self) -> Vec<&Milestone> {
        match &self.assignment().group[..] {
            [] => self.milestone().into_iter().collect(),
            group => group.iter().filter_map(|id| self.contract()?.milestone(id)).collect(),
        }
    }

    pub fn is_current(&self, id: &MilestoneId) -> bool {
        self.assignment().group.contains(id)
            || self
                .assignment()
                .task
                .as_ref()
                .is_some_and(|task| task.milestone == *id)
    }

    /// The milestones that are neither accepted nor being worked on.
    pub fn remaining(&self) -> Vec<&MilestoneId> {
        let all = self
            .contract()
            .into_iter()
            .flat_map(|contract| &contract.milestones)
            .map(|milestone| &milestone.id);
        all.filter(|id| !self.is_current(id) && !self.execution.accepted.contains(id))
            .collect()
    }

    /// The milestones that the reviewers judge now: the current ones, or all when no other remains.
    fn judged(&self) -> Vec<&Milestone> {
        match self.contract() {
            Some(contract) if self.remaining().is_empty() => contract.milestones.iter().collect(),
            _ => self.current(),
        }
    }

    pub fn judged_criteria(&self) -> Vec<CriterionId> {
        let judged: BTreeSet<_> = self
            .judged()
            .into_iter()
            .flat_map(|milestone| &milestone.criteria)
            .collect();
        let all = self
            .contract()
            .into_iter()
            .flat_map(|contract| &contract.acceptance_criteria);
        all.map(|criterion| &criterion.id)
            .filter(|id| judged.contains(id))
            .cloned()
            .collect()
    }

    /// The plan's names for a criterion's tests, or else its Builder's.
    pub fn tests_of<'a>(&'a self, criterion: &'a Criterion) -> &'a [String] {
        match self.execution.named_tests.get(&criterion.id) {
            Some(named_by_builder) if criterion.tests.is_empty() => named_by_builder,
            _ => &criterion.tests,
        }
    }

    pub fn paths_of(&self, milestone: &Milestone) -> Vec<String> {
        let granted = self.execution.granted_paths.get(&milestone.id).into_iter().flatten();
        milestone.affected_paths.iter().chain(granted).cloned().collect()
    }

    /// What the current Builder may change. A defect in a batch may lie between its members.
    pub fn owned_paths(&self) -> Vec<String> {
        // The runner takes only the tests out of what a Reproducer changes.
        if self.is_analysing() {
            return vec![".".to_owned()];
        }
        self.current()
            .into_iter()
            .flat_map(|milestone| self.paths_of(milestone))
            .collect()
    }

    /// What the runner executes for this round, each command once, under the weightiest of its origins.
    pub fn due_checks(&self) -> Vec<Check> {
        let planned = self
            .judged()
            .into_iter()
            .flat_map(|milestone| &milestone.validation_plan);
        let suite = self.baseline.iter().filter(|_| self.remaining().is_empty());
        let (sound, failing): (Vec<_>, Vec<_>) = suite.partition(|baseline| baseline.passed());
        let reports = self.round().validation.iter().map(|validation| &validation.report);
        // What a Tester cites for a failure is meant to fail.
        let cited = reports
            .filter(|report| report.verdict == TesterVerdict::Pass)
            .flat_map(|report| &report.checks);
        let mut seen = BTreeSet::new();
        (planned.map(|command| (command, CheckOrigin::Plan)))
            .chain(
                self.settings
                    .checks
                    .iter()
                    .map(|command| (command, CheckOrigin::Setting)),
            )
            .chain(
                sound
                    .into_iter()
                    .map(|baseline| (&baseline.command, CheckOrigin::Suite)),
            )
            .chain(cited.map(|check| (&check.command, CheckOrigin::Cited)))
            .chain(
                failing
                    .into_iter()
                    .map(|baseline| (&baseline.command, CheckOrigin::FailingSuite)),
            )
            .filter(|(command, _)| seen.insert(command.trim()))
            .map(|(command, origin)| Check {
                command: command.trim().to_owned(),
                origin,
            })
            .collect()
    }

    /// The criteria being judged that still wait for a person.
    pub fn pending_human_reviews(&self) -> Vec<CriterionId> {
        let judged = self.judged_criteria();
        let criteria = self
            .contract()
            .into_iter()
            .flat_map(|contract| &contract.acceptance_criteria);
        let human = criteria
            .filter(|criterion| criterion.human_review)
            .map(|criterion| criterion.id.clone());
        human
            .filter(|id| judged.contains(id) && !self.round().human_accepted.contains(id))
            .collect()
    }

    /// Names exactly the draft that a person is shown.
    pub fn plan_token(&self) -> String {
        let revision = self.planning.revision;
        format!(
            "r{revision}-{}",
            digest(&(&self.start.run_id, revision, &self.planning.contract), 6)
        )
    }

    /// Names the questions that are open, whose ids a later attempt may use again.
    pub fn questions_token(&self) -> String {
        format!("a-{}", digest(&(&self.start.run_id, self.attempts.len()), 8))
    }

    /// Names exactly the work and the validation that a person is shown.
    pub fn review_token(&self) -> String {
        format!(
            "v-{}",
            digest(&(self.plan_token(), self.source(), &self.round().validation), 8)
        )
    }

    /// Names a report's fault together with the task and source that it came up on.
    pub fn fault_of(&self, role: Role, error: &str) -> String {
        digest(&(self.binding(role), without_incidentals(error)), 12)
    }

    pub fn binding(&self, role: Role) -> String {
        digest(
            &(self.plan_token(), role, self.iteration, &self.focus, self.source()),
            12,
        )
    }
}
