//! How each event changes the state. It judges nothing, so an old journal folds the same under new rules.

use std::mem::take;

use jiff::Timestamp;

use super::{
    ApprovalRecord, Attempt, ExecutionState, RunState, engine_limits, independent, package_scope, proving, reopening,
    restoring, test_changes,
};
use crate::jobs::run::rules::types::action::Approval;
use crate::jobs::run::rules::types::analysis::AnalysisState;
use crate::jobs::run::rules::types::batch::Batch;
use crate::jobs::run::rules::types::checkpoint::MilestoneCheckpoint;
use crate::jobs::run::rules::types::contract::Contract;
use crate::jobs::run::rules::types::event::{
    AcceptedTestReport, AttemptLaunch, AttemptOutcome, AttemptSpend, MilestoneTask, RunEvent,
};
use crate::jobs::run::rules::types::findings::FindingLedger;
use crate::jobs::run::rules::types::incident::{FailedRound, FailureIncident, RepairTarget};
use crate::jobs::run::rules::types::independent::{IndependentTests, finding_of};
use crate::jobs::run::rules::types::lane::TaskAssignment;
use crate::jobs::run::rules::types::pause::{Pause, PauseTiming};
use crate::jobs::run::rules::types::person_request::{ResolverQuestion, ResolverQuestionResponse};
use crate::jobs::run::rules::types::plan_revision::UNJUDGED;
use crate::jobs::run::rules::types::proof_part::ProofPartResult;
use crate::jobs::run::rules::types::queueing::TurnGrant;
use crate::jobs::run::rules::types::recovery::RecoverableFault;
use crate::jobs::run::rules::types::report::{BuildReport, BuildStatus, CompletionReview, TaskKind, TesterJudgement};
use crate::jobs::run::rules::types::round::{Round, StandingVerdict};
use crate::jobs::run::rules::types::step::RunStep;
use crate::model::edits::{FileChange, SavedBuilderWork};
use crate::model::ids::{AttemptId, MilestoneId, Revision, Role};
use crate::model::independent_tests::{IndependentResult, IndependentTest};
use crate::model::receipt::{CheckOrigin, ReplayedChecks};
use crate::model::settings::Settings;
use crate::model::suite_trial::SuiteTrial;

pub fn apply(state: &mut RunState, at: Timestamp, event: &RunEvent) {
    match event {
        RunEvent::Invoked { .. } | RunEvent::Overruled(_) => {}
        RunEvent::Configured(settings) => configured(state, settings),
        RunEvent::Proceeded => {
            state.driven = true;
            state.uninspected = true;
            state.pause_asked = None;
            round_mut(state).checked.clear();
        }
        RunEvent::Inspected => {
            state.uninspected = false;
            round_mut(state).accepts_edit = false;
            state.driven &= !is_stop(state.step());
        }
        RunEvent::PackageChecked(check) => {
            if let Some(name) = state.settings.package.as_ref().filter(|_| check.strays.is_empty()) {
                state.ledger.resolve(&package_scope::finding(name, &[]));
            }
            state.package_check = Some(check.clone());
        }
        RunEvent::Measured(size) => state.execution.size = Some(size.clone()),
        RunEvent::Moved(step) => moved(state, *step),
        RunEvent::PauseAsked(when) => state.pause_asked = Some(*when),
        RunEvent::Paused(pause) => paused(state, pause),
        RunEvent::Published => {
            let number = state.request.as_ref().map_or(1, |last| last.number + 1);
            let attempts = state.attempts.len();
            let about = state.pause().cloned();
            state.request = about.map(|about| ResolverQuestion {
                number,
                about,
                attempts,
                response: None,
            });
        }
        RunEvent::Responded(response) => {
            if let ResolverQuestionResponse::ProvideInformation(text) = response {
                state.information.push(text.clone());
            }
            if let Some(request) = &mut state.request {
                request.response = Some(response.clone());
            }
        }
        RunEvent::Released => {
            if matches!(state.pause(), Some(Pause::Engine { .. } | Pause::Unrecovered(_))) {
                engine_limits::lift_all(state);
            }
            let lane = state.lane_mut();
            if lane.pause.take().is_some_and(|pause| pause.ends_repairs()) {
                lane.rejections.clear();
            }
            lane.recovery.end_streak();
            lane.recovery.denied.clear();
        }
        RunEvent::Resumed { pause, by } => state.resumed = Some((pause.clone(), by.clone())),
        RunEvent::Denied(denials) => {
            let recovery = &mut state.lane_mut().recovery;
            recovery.denied.extend_from_slice(denials);
            recovery.denials_in_a_row += 1;
        }
        RunEvent::FaultOccurred(fault) => state.lane_mut().recovery.pending = Some(fault.clone()),
        RunEvent::Recovered(fault) => recovered(state, fault),
        RunEvent::SharedRecovery(fault) => state.lane_mut().recovery.get_past(fault),
        RunEvent::EngineLimited(limit) => engine_limits::note(state, limit),
        RunEvent::Delayed { reason, seconds } => engine_limits::begin_a_wait(state, at, *reason, *seconds),
        RunEvent::Waited => engine_limits::end_the_wait(state),
        RunEvent::Extended(extension) => state.extensions.push(*extension),
        RunEvent::Escalated { role, route } => {
            state.lane_mut().escalated_routes.insert(*role, route.clone());
        }
        RunEvent::EngineIdentified { engine, fingerprint } => {
            state.engine_fingerprints.insert(engine.clone(), fingerprint.clone());
        }
        RunEvent::Preflighted(Some(suite)) => {
            state.baseline = Some(suite.receipt.clone());
            state.suite_trial = suite.trial.clone();
        }
        RunEvent::Preflighted(None) => {
            state.baseline = None;
            state.suite_trial = Some(SuiteTrial::of_no_suite());
        }
        RunEvent::AttemptStarted(launch) => attempt_started(state, at, launch),
        RunEvent::AttemptWithdrawn => {
            let id = state.running().map(|launch| launch.id.clone());
            state.attempts.retain(|attempt| Some(&attempt.launch.id) != id.as_ref());
        }
        RunEvent::AttemptEnded { id, outcome, spend } => attempt_ended(state, id, *outcome, spend),
        RunEvent::ReportRejected(rejection) => {
            if let Some(attempt) = attempt_mut(state, &rejection.attempt) {
                attempt.outcome = AttemptOutcome::Rejected;
                attempt.error = Some(rejection.error.clone());
            }
            state.lane_mut().rejections.push(rejection.clone());
        }
        RunEvent::ScopeViolated(violation) => assignment_mut(state).scope_violations.push(violation.clone()),
        RunEvent::ReproDrafted(draft) => state.analysis.draft = Some(draft.clone()),
        RunEvent::AnalysisReported(statement) => state.analysis.statement = Some(statement.clone()),
        RunEvent::ReproductionTried(tried) => state.analysis.reproduction_tries.push((**tried).clone()),
        RunEvent::Reproduced => {
            if let Some(reproduction) = state.analysis.reproduction_tries.pop() {
                state.lane_mut().continue_from(reproduction.source.clone());
                state.analysis.reproduction = Some(reproduction);
            }
        }
        RunEvent::AdoptedWorkLanded => {
            if let Some(work) = state.work_to_adopt().cloned() {
                state.lane_mut().continue_from(work.source);
            }
            state.has_adopted_work = true;
        }
        RunEvent::RestoreAsked(name) => state.restoring = state.restore_point(name).cloned(),
        RunEvent::Restored => restoring::go_back(state),
        RunEvent::SyncAsked(request) => reopening::change_the_base(state, request),
        RunEvent::Synced => reopening::take_the_moved_work(state),
        RunEvent::JudgementKept => reopening::keep_the_judgement(state),
        RunEvent::PullRequestAnswered(feedback) => reopening::take_feedback(state, feedback),
        RunEvent::TurnGranted(grant) => state.turn = grant.clone(),
        RunEvent::LeftTheQueue => {
            state.start.queued = None;
            state.turn = TurnGrant::default();
        }
        RunEvent::Asked(questions) => state.planning.questions = questions.clone(),
        RunEvent::Answered { id, answer } => {
            state.planning.record_answer(id, answer);
            state.planning.reviews = 0;
            state.planning.approved = false;
        }
        RunEvent::BuilderAnswered { id, answer } => {
            state.planning.record_answer(id, answer);
            round_mut(state).blocked = None;
        }
        RunEvent::FeedbackGiven(feedback) => {
            state.planning.feedback.push(feedback.clone());
            state.analysis.reproduction_tries.clear();
            reopen_plan(state);
        }
        RunEvent::Queued(revise, by) => state.queued.push((revise.clone(), by.clone())),
        RunEvent::Dequeued => {
            state.queued.clear();
            // A person who revises may have edited the source too.
            state.uninspected = true;
        }
        RunEvent::Written(goal) => state.planning.written = Some(goal.clone()),
        RunEvent::Drafted(contract) => drafted(state, contract),
        RunEvent::PlanReviewed(review) => {
            state.planning.review = Some(review.clone());
            state.planning.reviews += 1;
        }
        RunEvent::Approved { approval, by } => {
            approved(state, approval);
            state.approvals.push(ApprovalRecord {
                at,
                approval: approval.clone(),
                by_policy: by.is_none(),
                by: by.clone(),
            });
        }
        RunEvent::Rescoped(moves) => {
            for finding_move in moves {
                state.ledger.rescope(finding_move);
            }
        }
        RunEvent::Inherited(work) => {
            let execution = &mut state.execution;
            execution.carried = work.carried.clone();
            execution.to_revalidate = work.to_revalidate.clone();
            execution.granted_paths = work.granted_paths.clone();
            execution.named_tests = work.named_tests.clone();
        }
        RunEvent::Surveyed => {
            let tree = state.source().tree.clone();
            for checkpoint in state.execution.carried.values_mut() {
                checkpoint.tree = tree.clone();
            }
        }
        RunEvent::Carried(id) => {
            state.execution.accepted.insert(id.clone());
        }
        RunEvent::Revoked { milestone, why } => {
            let execution = &mut state.execution;
            execution.accepted.remove(milestone);
            execution.carried.remove(milestone);
            execution.to_revalidate.remove(milestone);
            if let Some(why) = why {
                execution.to_revalidate.insert(milestone.clone(), why.clone());
            }
        }
        RunEvent::Serial(why) => state.execution.why_serial = why.clone(),
        RunEvent::Assigned(task) => assigned(state, task),
        RunEvent::Batched(tasks) => {
            assignment_mut(state).group = tasks.iter().map(|task| task.milestone.clone()).collect();
            for task in tasks {
                state.ledger.assign(&task.findings, state.iteration);
            }
            state.batch = Some(Batch::new(state, tasks));
        }
        RunEvent::Member { milestone, event } => {
            state.focus_on(milestone);
            apply(state, at, event);
            state.focus = None;
        }
        RunEvent::Deferred { milestone, route } => {
            if let Some(member) = state.batch.as_mut().and_then(|batch| batch.member_mut(milestone)) {
                member.is_deferred = true;
            }
            state.execution.deferred.insert(milestone.clone(), route.clone());
        }
        RunEvent::Combined(combined) => {
            if let Some(batch) = &mut state.batch {
                batch.combined = Some(combined.clone());
            }
        }
        RunEvent::Landed => state.land(),
        RunEvent::Archived => state.close_batch("ARCHIVED"),
        RunEvent::Edited { source, changes } => edited(state, source, changes),
        RunEvent::Adopted(source) => adopted(state, source),
        RunEvent::Built(build) => built(state, build),
        RunEvent::Validated(validation) => {
            state.standing_verdict = None;
            let round = round_mut(state);
            round.validation = Some(validation.clone());
            if let Some(replay) = &mut round.replay {
                replay.checks.retain(|check| check.origin != CheckOrigin::Cited);
            }
            round.review = None;
            round.independent = None;
        }
        RunEvent::VerdictKept => {
            let source = state.source().clone();
            let kept = state
                .standing_verdict
                .as_ref()
                .map(|verdict| verdict.validation.clone());
            round_mut(state).validation = kept.map(|validation| AcceptedTestReport { source, ..validation });
        }
        RunEvent::Checked(checked) => round_mut(state).checked.push(checked.clone()),
        RunEvent::Replayed => replayed(state),
        RunEvent::Proved(result) => proved(state, result),
        RunEvent::ProofDeferred => round_mut(state).proof_is_deferred = true,
        RunEvent::ProofDiscarded => {
            let round = round_mut(state);
            round.proof = None;
            round.proof_is_deferred = false;
        }
        RunEvent::TestsDrafted(draft) => round_mut(state).test_draft = Some(draft.clone()),
        RunEvent::IndependentTestsTried(trial) => {
            state.independent_tests.record(trial);
            round_mut(state).independent = Some((**trial).clone());
        }
        RunEvent::TestsCommitted(source) => tests_committed(state, source),
        RunEvent::Disputed(disputes) => {
            let names = disputes.iter().map(|dispute| dispute.test.clone());
            state.independent_tests.disputed.extend(names);
            let round = round_mut(state);
            round.disputes = disputes.clone();
            round.diagnosis = None;
        }
        RunEvent::DisputesHeard { withdrawn } => {
            let ruling = state.round().diagnosis.as_ref().map_or("", |found| &found.diagnosis);
            let why = format!("The Builder disputed it, and the Resolver agreed: {ruling}");
            independent::let_go(
                state,
                |test| withdrawn.contains(&test.name),
                IndependentResult::Withdrawn,
                &why,
            );
            round_mut(state).disputes.clear();
        }
        RunEvent::Reviewed(review) => reviewed(state, review),
        RunEvent::Listed(listing) => state.ledger.record(listing),
        RunEvent::Failed(failure) => failed(state, failure),
        RunEvent::Blocked { role, why } => {
            let round = round_mut(state);
            round.blocked = Some((*role, why.clone()));
            round.diagnosis = None;
        }
        RunEvent::Diagnosed(diagnosis) => round_mut(state).diagnosis = Some(diagnosis.clone()),
        RunEvent::MilestoneAccepted(id) => milestone_accepted(state, id),
        RunEvent::Completed(completion) => {
            state.completion = Some(completion.clone());
            state.reopening.close();
            moved(state, RunStep::Complete);
        }
        RunEvent::Targeted(target) => state.merged_into = Some(target.clone()),
        RunEvent::Merged(commit) => {
            state.merged = true;
            state.merged_as = commit.clone();
        }
    }
}

fn assignment_mut(state: &mut RunState) -> &mut TaskAssignment {
    &mut state.lane_mut().assignment
}

fn round_mut(state: &mut RunState) -> &mut Round {
    &mut assignment_mut(state).round
}

fn attempt_mut<'a>(state: &'a mut RunState, id: &AttemptId) -> Option<&'a mut Attempt> {
    state.attempts.iter_mut().rfind(|attempt| attempt.launch.id == *id)
}

/// A person's new choice of route for a role replaces any stronger one that the run had moved it to.
fn configured(state: &mut RunState, settings: &Settings) {
    let members = state.batch.iter_mut().flat_map(|batch| &mut batch.members);
    for lane in members.map(|member| &mut member.lane).chain([&mut state.own_lane]) {
        lane.escalated_routes
            .retain(|role, _| settings.route(*role) == state.settings.route(*role));
    }
    if settings.route(Role::Builder) != state.settings.route(Role::Builder) {
        for route in state.execution.deferred.values_mut() {
            *route = None;
        }
    }
    // The proof was made with other held-out tests, or with none.
    if settings.held_out != state.settings.held_out {
        round_mut(state).proof = None;
        state.execution.previous.proof = None;
    }
    state.settings = settings.clone();
}

fn is_stop(step: RunStep) -> bool {
    matches!(
        step,
        RunStep::Answers | RunStep::Approval | RunStep::HumanReview | RunStep::Complete | RunStep::Cancelled
    )
}

fn moved(state: &mut RunState, step: RunStep) {
    let lane = state.lane_mut();
    // The replay is the last part of judging a Tester's report, so its rejections count across it.
    if !matches!(
        (lane.step, step),
        (_, RunStep::Replay) | (RunStep::Replay, RunStep::Stage(Role::Tester))
    ) {
        lane.rejections.clear();
    }
    lane.step = step;
    if step != RunStep::Answers {
        state.planning.questions.clear();
    }
    if step != RunStep::Complete {
        state.completion = None;
    }
    state.driven &= !is_stop(step);
}

fn paused(state: &mut RunState, pause: &Pause) {
    if let Pause::InvalidReport { role, error } = pause {
        state.unrepaired.insert(state.fault_of(*role, error));
    }
    state.lane_mut().pause = Some(pause.clone());
    // A member's pause leaves its siblings at work.
    if state.focus.is_none() {
        state.driven = false;
        state.resumed = None;
    }
}

fn recovered(state: &mut RunState, fault: &RecoverableFault) {
    state.recoveries.charge(fault);
    state.lane_mut().recovery.get_past(fault);
    let overloads = state.lane().recovery.overloads;
    if let Some(batch) = state.batch.as_mut().filter(|_| state.focus.is_some()) {
        batch.overloads_charged = batch.overloads_charged.max(overloads);
    }
}

fn attempt_started(state: &mut RunState, at: Timestamp, launch: &AttemptLaunch) {
    if launch.role.writes_tests() && !launch.is_repair {
        let round = round_mut(state);
        round.test_draft = None;
        round.independent = None;
    }
    state.attempts.push(Attempt {
        launch: launch.clone(),
        started_at: at,
        milestones: state
            .current()
            .into_iter()
            .map(|milestone| milestone.id.clone())
            .collect(),
        outcome: AttemptOutcome::Running,
        is_abandoned: false,
        error: None,
        spend: AttemptSpend::default(),
    });
}

fn attempt_ended(state: &mut RunState, id: &AttemptId, outcome: AttemptOutcome, spend: &AttemptSpend) {
    if let Some(attempt) = attempt_mut(state, id) {
        attempt.outcome = outcome;
        attempt.spend = spend.clone();
    }
    if outcome == AttemptOutcome::Accepted {
        let recovery = &mut state.lane_mut().recovery;
        recovery.end_streak();
        recovery.last = None;
    }
    state.pause_asked = state.pause_asked.map(|when| when.max(PauseTiming::AtBoundary));
}

fn drafted(state: &mut RunState, contract: &Contract) {
    let planning = &mut state.planning;
    planning.was_reworked = planning.review.is_some() && planning.contract.as_ref() != Some(contract);
    planning.contract = Some(contract.clone());
    planning.review = None;
    planning.approved = false;
    planning.revision += 1;
}

fn reopen_plan(state: &mut RunState) {
    let planning = &mut state.planning;
    planning.last_shown = planning.contract.clone();
    planning.questions.clear();
    planning.reviews = 0;
    planning.approved = false;
    state.lane_mut().rejections.clear();
}

fn assigned(state: &mut RunState, task: &MilestoneTask) {
    new_round(state);
    state.reopening.interrupted_step = None;
    if state
        .assignment()
        .task
        .as_ref()
        .is_none_or(|current| current.milestone != task.milestone)
        && !state.reopening.mends_one_commit
    {
        let lane = state.lane_mut();
        lane.checkpoint = lane.source.commit.clone();
    }
    if !state.is_current(&task.milestone) {
        leave_the_current_milestones(state);
    }
    let group = state.assignment().group.clone();
    let execution = &mut state.execution;
    for id in group.iter().chain([&task.milestone]) {
        execution.accepted.remove(id);
        execution.carried.remove(id);
    }
    if task.kind == TaskKind::Build {
        execution.to_revalidate.remove(&task.milestone);
    }
    execution.fruitless_rounds += 1;
    assignment_mut(state).task = Some(task.clone());
    state.iteration += 1;
    state.ledger.assign(&task.findings, state.iteration);
}

/// Work that was built and not accepted stays in the source, so it has to be judged later.
fn leave_the_current_milestones(state: &mut RunState) {
    let assignment = assignment_mut(state);
    let is_built = assignment
        .build
        .take()
        .is_some_and(|build| build.status == BuildStatus::Done);
    let serial = assignment
        .task
        .as_ref()
        .filter(|_| is_built)
        .map(|current| current.milestone.clone());
    let group = take(&mut assignment.group);
    assignment.changes.clear();
    for id in group.into_iter().chain(serial) {
        if !state.execution.accepted.contains(&id) {
            state.execution.to_revalidate.insert(id, UNJUDGED.to_owned());
        }
    }
}

fn new_round(state: &mut RunState) {
    state.lane_mut().rejections.clear();
    let round = take(round_mut(state));
    if round.is_judged() {
        state.execution.previous = round;
    }
}

fn edited(state: &mut RunState, source: &Revision, changes: &[FileChange]) {
    if let Some(task) = state.assignment().task.as_ref().filter(|_| state.focus.is_none()) {
        let milestone = task.milestone.clone();
        let from = state.lane().checkpoint.clone();
        // Each attempt's commit takes the place of the one before.
        state.steps.pop_if(|last| last.from == from);
        state.steps.push(SavedBuilderWork {
            milestone,
            from,
            to: source.commit.clone(),
        });
    }
    let lane = state.lane_mut();
    lane.source = source.clone();
    let assignment = &mut lane.assignment;
    assignment
        .changes
        .retain(|old| changes.iter().all(|new| new.path != old.path));
    assignment.changes.extend_from_slice(changes);
    assignment.unchanged_builds = 0;
    assignment.edited = true;
    restoring::note_a_build(state);
}

fn adopted(state: &mut RunState, source: &Revision) {
    new_round(state);
    if state.is_analysing() {
        state.analysis = AnalysisState::default();
        state.independent_tests = IndependentTests::default();
    }
    state.lane_mut().continue_from(source.clone());
    // Until there is a task, a person's edit only moves the starting point of an in-place run.
    if state.iteration == 0 && state.start.in_place {
        state.start.base = source.clone();
    }
}

fn built(state: &mut RunState, build: &BuildReport) {
    let assignment = assignment_mut(state);
    if build.status == BuildStatus::Done && !take(&mut assignment.edited) {
        assignment.unchanged_builds += 1;
    }
    assignment.scope_violations.clear();
    assignment.build = Some(build.clone());
    let milestone_id = assignment.task.as_ref().map(|task| task.milestone.clone());
    let milestone = milestone_id.and_then(|id| state.planning.contract.as_ref()?.milestone(&id));
    let named_tests = &mut state.execution.named_tests;
    named_tests.retain(|id, _| milestone.is_none_or(|milestone| !milestone.criteria.contains(id)));
    named_tests.extend(
        build
            .tests
            .iter()
            .map(|binding| (binding.criterion.clone(), binding.names.clone())),
    );
}

/// The checks that have just ended join those of the round's earlier replay, and replace any of the same command.
fn replayed(state: &mut RunState) {
    note_the_checked_milestones(state);
    let source = state.source().clone();
    let round = round_mut(state);
    let new = take(&mut round.checked);
    let mut checks = round.replay.take().map(|earlier| earlier.checks).unwrap_or_default();
    checks.retain(|earlier| new.iter().all(|check| check.receipt.command != earlier.receipt.command));
    checks.extend(new);
    let replay = ReplayedChecks { source, checks };
    let refuted = replay.failures().filter(|check| check.origin == CheckOrigin::Cited);
    round.refuted.extend(refuted.map(|check| check.receipt.command.clone()));
    round.replay = Some(replay);
}

fn note_the_checked_milestones(state: &mut RunState) {
    let judged = state
        .judged()
        .into_iter()
        .map(|milestone| milestone.id.clone())
        .collect();
    round_mut(state).checked_milestones = judged;
}

fn proved(state: &mut RunState, result: &ProofPartResult) {
    note_the_checked_milestones(state);
    if let ProofPartResult::Lifecycle(observed) = result {
        for broken in observed.iter().filter(|result| result.broken.is_some()) {
            state
                .broken_promises
                .push((state.source().tree.clone(), broken.clone()));
        }
    }
    let proof = round_mut(state).proof.get_or_insert_default();
    match result.clone() {
        ProofPartResult::Tests(record) => *proof = *record,
        ProofPartResult::Mutation(mutation) => proof.add_mutation(mutation),
        ProofPartResult::Lifecycle(observed) => proof.add_lifecycle(observed),
    }
    state.execution.proof_findings = proving::findings(state);
    reopening::note_the_proof(state);
}

/// The runner has run the checks and the suite on `source` too, so the round's evidence holds for it.
fn tests_committed(state: &mut RunState, source: &Revision) {
    state.lane_mut().continue_from(source.clone());
    state.independent_tests.held = None;
    if let Some(verdict) = &mut state.standing_verdict {
        verdict.validation.source = source.clone();
    }
    let round = round_mut(state);
    if let Some((validation, replay)) = round.validation.as_mut().zip(round.replay.as_mut()) {
        validation.source = source.clone();
        replay.source = source.clone();
    }
}

fn reviewed(state: &mut RunState, review: &CompletionReview) {
    state.standing_verdict = StandingVerdict::of(state);
    state
        .independent_tests
        .rule(false, |name| review.unasked_changes.contains(name));
    round_mut(state).review = Some(review.clone());
    let results = state
        .round()
        .validation
        .iter()
        .flat_map(|validation| &validation.report.criteria);
    let passed = results
        .filter(|result| result.result == TesterJudgement::Pass)
        .map(|result| result.id.clone());
    for id in passed.collect::<Vec<_>>() {
        if state.execution.passed.insert(id) {
            state.execution.fruitless_rounds = 0;
        }
    }
}

fn failed(state: &mut RunState, failure: &FailedRound) {
    let known = state
        .incidents
        .extract_if(.., |known| known.latest.incident == failure.incident)
        .next();
    let is_repeat = known
        .as_ref()
        .is_some_and(|known| known.latest.conditions == failure.conditions);
    let mut seen_in = known.map(|known| known.seen_in).unwrap_or_default();
    seen_in.push(state.attempt_behind(&state.execution.previous));
    state.incidents.push(FailureIncident {
        latest: failure.clone(),
        seen_in,
    });
    round_mut(state).repair = Some(RepairTarget {
        failure: failure.clone(),
        is_repeat,
        is_allowed: false,
    });
}

fn milestone_accepted(state: &mut RunState, id: &MilestoneId) {
    let milestone = state.contract().and_then(|contract| contract.milestone(id));
    let checkpoint = milestone.map(|milestone| MilestoneCheckpoint::of(state, milestone));
    let execution = &mut state.execution;
    if checkpoint.is_some_and(|checkpoint| execution.checkpoints.insert(id.clone(), checkpoint).is_none()) {
        execution.fruitless_rounds = 0;
    }
    execution.accepted.insert(id.clone());
    execution.to_revalidate.remove(id);
    state.unused_work.remove(id);
    state.reopening.mends_one_commit = false;
    state.independent_tests.rule(true, |_| true);
    let lane = state.lane_mut();
    lane.escalated_routes.clear();
    lane.assignment.unchanged_builds = 0;
    lane.checkpoint = lane.source.commit.clone();
    restoring::note_an_acceptance(state, id);
}

fn allow_the_repair(state: &mut RunState) {
    if let Some(repair) = &mut round_mut(state).repair {
        repair.is_allowed = true;
    }
}

fn approved(state: &mut RunState, approval: &Approval) {
    match approval {
        Approval::Plan { quick, .. } => {
            state.planning.last_was_quick = *quick;
            state.reopening.yield_to_the_plan();
            independent::drop_those_of_revised_criteria(state);
            state.planning.approved = true;
            state.planning.last_approved = state.planning.contract.clone();
            state.planning.written = None;
            state.execution = ExecutionState::default();
            let lane = state.lane_mut();
            lane.assignment = TaskAssignment::default();
            lane.escalated_routes.clear();
            restoring::note_the_start(state);
        }
        Approval::GoalEdit { .. } => reopen_plan(state),
        Approval::FindingClosed { finding } => {
            state.ledger.close(finding);
            let raised_it = |test: &IndependentTest| FindingLedger::id_for_the_runner(&finding_of(test)) == *finding;
            independent::let_go(
                state,
                raised_it,
                IndependentResult::Withdrawn,
                "A person closed its finding.",
            );
        }
        Approval::Rejection { .. } => {}
        Approval::Review { criterion, .. } => {
            round_mut(state).human_accepted.insert(criterion.clone());
        }
        Approval::Paths { paths } => {
            if let Some(milestone) = state.assignment().task.as_ref().map(|task| task.milestone.clone()) {
                state
                    .execution
                    .granted_paths
                    .entry(milestone)
                    .or_default()
                    .extend_from_slice(paths);
            }
        }
        Approval::Recoveries { count } => state.recoveries.granted = state.recoveries.granted.saturating_add(*count),
        Approval::Retry | Approval::TestChangeRefused => allow_the_repair(state),
        Approval::TestChange { tests } => {
            test_changes::accept(state, tests);
            allow_the_repair(state);
        }
        Approval::SourceEdit => {
            round_mut(state).accepts_edit = true;
            if let Some(batch) = &mut state.batch {
                batch.accepts_edit = true;
            }
        }
        Approval::Transport { engine } => {
            state.engine_fingerprints.remove(engine);
        }
        Approval::Abandon { attempt } => {
            if let Some(attempt) = attempt_mut(state, attempt) {
                attempt.is_abandoned = true;
            }
        }
        Approval::Completion => {
            // A reviewer that asked for another round has not made the last one's evidence any less.
            if state.round().validation.is_none() {
                let previous = take(&mut state.execution.previous);
                *round_mut(state) = previous;
            }
            round_mut(state).completion_accepted = true;
            state.lane_mut().recovery.pending = None;
        }
        Approval::UncontainedToolsAccepted => state.is_uncontained = true,
        Approval::Resume { .. } => state.resumed = None,
    }
}
