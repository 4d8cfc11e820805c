//! What a person is shown of each criterion that waits for their review.

use serde::Serialize;

use crate::jobs::run::rules::state::RunState;
use crate::jobs::run::rules::types::action::Approval;
use crate::jobs::run::rules::types::contract::{Contract, Criterion, Milestone};
use crate::jobs::run::rules::types::findings::FindingLedgerEntry;
use crate::jobs::run::rules::types::report::CriterionResult;
use crate::jobs::run::rules::types::round::Round;
use crate::jobs::run::rules::types::step::RunStep;
use crate::model::edits::SavedBuilderWork;
use crate::model::ids::{CriterionId, MilestoneId, RunId};
use crate::model::proof_record::{ChangedLineCoverage, ProvingTest};
use crate::model::receipt::{CheckOrigin, CheckResult};

/// Everything that a person needs in order to review the criteria that wait for them.
#[derive(Serialize)]
pub struct ReviewSummary<'a> {
    pub run_id: &'a RunId,
    /// `None` if nothing waits.
    pub token: Option<String>,
    pub criteria: Vec<PendingCriterion<'a>>,
    /// These are the whole run's, since nothing ties them to one criterion.
    pub run_checks: Vec<&'a CheckResult>,
    pub run_tests: Vec<&'a ProvingTest>,
    pub diff_coverage: Option<&'a ChangedLineCoverage>,
}

/// One criterion that waits for a person's review, with the evidence that is tied to it.
#[derive(Serialize)]
pub struct PendingCriterion<'a> {
    #[serde(flatten)]
    pub criterion: &'a Criterion,
    pub milestone_ids: Vec<&'a MilestoneId>,
    /// What a person said of it at an earlier review, and why they are asked again.
    pub earlier_review: Option<String>,
    pub tester: Option<&'a CriterionResult>,
    /// The checks that the criterion's milestones plan.
    pub checks: Vec<&'a CheckResult>,
    pub named_tests: Vec<&'a ProvingTest>,
    pub findings: Vec<&'a FindingLedgerEntry>,
    pub criterion_diffs: Vec<MilestoneStepForReview<'a>>,
}

/// A step of one of the criterion's milestones. It shows where to look, and proves nothing.
#[derive(Clone, Serialize)]
pub struct MilestoneStepForReview<'a> {
    #[serde(flatten)]
    pub step: &'a SavedBuilderWork,
    pub files: Vec<String>,
    /// The files that a step of another milestone changed too.
    pub shared_files: Vec<String>,
    /// `None` if Git no longer has it.
    pub diff: Option<String>,
}

/// `read` gives a step's files, and its diff if that is wanted.
pub fn of<'a>(
    state: &'a RunState,
    read: impl Fn(&SavedBuilderWork, bool) -> Option<(Vec<String>, String)>,
) -> ReviewSummary<'a> {
    if state.step() != RunStep::HumanReview {
        return ReviewSummary {
            run_id: &state.start.run_id,
            token: None,
            criteria: Vec::new(),
            run_checks: Vec::new(),
            run_tests: Vec::new(),
            diff_coverage: None,
        };
    }
    let pending = state.pending_human_reviews();
    let pending_owners: Vec<_> = pending.iter().flat_map(|id| owners(state.contract(), id)).collect();
    let mut steps = Vec::new();
    for step in &state.steps {
        let is_shown = pending_owners.iter().any(|milestone| milestone.id == step.milestone);
        let (files, diff) = read(step, is_shown).unzip();
        steps.push(MilestoneStepForReview {
            step,
            files: files.unwrap_or_default(),
            shared_files: Vec::new(),
            diff,
        });
    }
    let criteria: Vec<_> = pending
        .iter()
        .filter_map(|id| pending_criterion(state, id, &steps))
        .collect();

    let round = state.round();
    let checks = round.replay.iter().flat_map(|replay| &replay.checks);
    let proof = round.proof.as_ref();
    let is_named = |test: &&ProvingTest| criteria.iter().any(|criterion| criterion.named_tests.contains(test));
    ReviewSummary {
        run_id: &state.start.run_id,
        token: Some(state.review_token()),
        run_checks: checks.filter(|check| check.origin != CheckOrigin::Plan).collect(),
        run_tests: proof
            .iter()
            .flat_map(|proof| &proof.tests)
            .filter(|test| !is_named(test))
            .collect(),
        diff_coverage: proof
            .map(|proof| &proof.diff_coverage)
            .filter(|coverage| !coverage.tools.is_empty()),
        criteria,
    }
}

fn pending_criterion<'a>(
    state: &'a RunState,
    id: &CriterionId,
    steps: &[MilestoneStepForReview<'a>],
) -> Option<PendingCriterion<'a>> {
    let round = state.round();
    let criterion = state.contract()?.criterion(id)?;
    let owners = owners(state.contract(), id);
    let own_steps = steps
        .iter()
        .filter(|own| owners.iter().any(|milestone| milestone.id == own.step.milestone));
    Some(PendingCriterion {
        criterion,
        milestone_ids: owners.iter().map(|milestone| &milestone.id).collect(),
        earlier_review: earlier_review(state, id),
        tester: round
            .validation
            .as_ref()
            .and_then(|validation| validation.report.result(id)),
        checks: planned_checks(round, &owners),
        named_tests: named_tests(state, round, criterion),
        findings: state
            .ledger
            .open()
            .filter(|entry| entry.criteria.contains(id))
            .collect(),
        criterion_diffs: own_steps.map(|own| with_shared_files(own, steps)).collect(),
    })
}

/// A person's latest decision on a criterion, as a reason to ask them about it again.
pub fn earlier_review(state: &RunState, id: &CriterionId) -> Option<String> {
    if state.round().human_accepted.contains(id) {
        return None;
    }
    let mut latest_first = state.approvals.iter().rev();
    latest_first.find_map(|record| match &record.approval {
        Approval::Review { criterion, .. } if criterion == id => {
            Some("This was accepted before. The work or the plan has changed since, so it is asked again.".to_owned())
        }
        Approval::Rejection { criterion, .. } if criterion == id => {
            Some(format!("This was rejected before: {}", note_on(state, id)?))
        }
        _ => None,
    })
}

/// The notes of one review make one piece of feedback, in which each begins a line.
fn note_on(state: &RunState, id: &CriterionId) -> Option<String> {
    let opening = id.rejected("");
    let opens_a_note = |line: &str| {
        let first_word = line.split(' ').next().unwrap_or_default();
        line.starts_with(&CriterionId::from(first_word).rejected(""))
    };
    for feedback in state.planning.feedback.iter().rev() {
        let mut lines = feedback.lines();
        if let Some(first) = lines.find_map(|line| line.strip_prefix(&opening)) {
            let rest = lines.take_while(|line| !opens_a_note(line));
            return Some([first].into_iter().chain(rest).collect::<Vec<_>>().join("\n"));
        }
    }
    None
}

/// `own`, with the files that a step of another milestone changed too.
fn with_shared_files<'a>(
    own: &MilestoneStepForReview<'a>,
    steps: &[MilestoneStepForReview],
) -> MilestoneStepForReview<'a> {
    let is_shared = |file: &&String| {
        steps
            .iter()
            .any(|other| other.step.milestone != own.step.milestone && other.files.contains(file))
    };
    MilestoneStepForReview {
        shared_files: own.files.iter().filter(is_shared).cloned().collect(),
        ..own.clone()
    }
}

/// The milestones that have this criterion.
pub fn owners<'a>(contract: Option<&'a Contract>, id: &CriterionId) -> Vec<&'a Milestone> {
    let milestones = contract.into_iter().flat_map(|contract| &contract.milestones);
    milestones.filter(|milestone| milestone.criteria.contains(id)).collect()
}

/// The round's checks that these milestones plan.
pub fn planned_checks<'a>(round: &'a Round, owners: &[&Milestone]) -> Vec<&'a CheckResult> {
    let planned = || owners.iter().flat_map(|milestone| &milestone.validation_plan);
    let checks = round.replay.iter().flat_map(|replay| &replay.checks);
    checks
        .filter(|check| planned().any(|command| command.trim() == check.receipt.command))
        .collect()
}

/// The round's tests and guards that the plan or a Builder has named for a criterion.
pub fn named_tests<'a>(state: &RunState, round: &'a Round, criterion: &Criterion) -> Vec<&'a ProvingTest> {
    let names = || state.tests_of(criterion).iter().chain(&criterion.guards);
    let tests = round.proof.iter().flat_map(|proof| &proof.tests);
    tests
        .filter(|test| names().any(|name| test.name.contains(name.as_str())))
        .collect()
}
