//! How each event changes the state. It judges nothing, so an old journal folds the same under new rules.

use std::mem::take;

use jiff::Timestamp;

use super::action::Approval;
use super::analysis::AnalysisState;
use super::batch::Batch;
use super::checkpoint::{Checkpoint, SavedWork};
use super::event::{AttemptOutcome, Event, PauseTiming, Spend, Step, Task};
use super::incident::{FailedRound, Incident, Repair};
use super::package;
use super::pause::Pause;
use super::person_request::{PersonRequest, PersonResponse};
use super::plan_revision::UNJUDGED;
use super::proving::{self, ProofPartResult};
use super::receipt::{CheckOrigin, ReplayedChecks};
use super::recovery::{Delay, Wait};
use super::report::{BuildStatus, Judgement, TaskKind};
use super::state::{Answer, Approved, Attempt, Execution, RunState};
use crate::model::ids::{AttemptId, Role};

pub fn apply(state: &mut RunState, at: Timestamp, event: &Event) {
    match event {
        Event::Invoked { .. } | Event::Overruled(_) => {}
        Event::Configured(settings) => {
            let members = state.batch.iter_mut().flat_map(|batch| &mut batch.members);
            for climbs in members.map(|member| &mut member.lane.climbs).chain([&mut state.climbs]) {
                climbs.retain(|role, _| settings.route(*role) == state.settings.route(*role));
            }
            if settings.route(Role::Builder) != state.settings.route(Role::Builder) {
                state.execution.deferred.values_mut().for_each(|route| *route = None);
            }
            state.settings = (**settings).clone();
        }
        Event::Proceeded => {
            (state.driven, state.uninspected, state.pause_asked) = (true, true, None);
            let round = &mut state.execution.round;
            round.saved.append(&mut round.checked);
        }
        Event::Inspected => {
            (state.uninspected, state.execution.round.accepts_edit) = (false, false);
            state.driven &= !is_stop(state.step);
        }
        Event::Looked(look) => {
            if let Some(name) = state.settings.package.as_ref().filter(|_| look.strays.is_empty()) {
                state.ledger.resolve(&package::finding(name, &[]));
            }
            state.look = Some(look.clone());
        }
        Event::Moved(step) => moved(state, *step),
        Event::PauseAsked(when) => state.pause_asked = Some(*when),
        Event::Paused(pause) => {
            if let Pause::InvalidReport { role, error } = pause {
                state.unrepaired.insert(state.fault_of(*role, error));
            }
            state.pause = Some(pause.clone());
            if state.focus.is_none() {
                (state.driven, state.resumed) = (false, None);
            }
        }
        Event::Published => {
            let (number, attempts) = (state.request.as_ref().map_or(1, |last| last.number + 1), state.attempts.len());
            state.request = state.pause.clone().map(|about| PersonRequest { number, about, attempts, response: None });
        }
        Event::Responded(response) => {
            if let PersonResponse::ProvideInformation(text) = response {
                state.information.push(text.clone());
            }
            state.request.iter_mut().for_each(|request| request.response = Some(response.clone()));
        }
        Event::Released => {
            if state.pause.take().is_some_and(|pause| pause.ends_repairs()) {
                state.rejections.clear();
            }
            state.recovery.end_streak();
            state.recovery.denied.clear();
        }
        Event::Resumed { pause, by } => state.resumed = Some((pause.clone(), by.clone())),
        Event::Denied(denials) => {
            state.recovery.denied.extend_from_slice(denials);
            state.recovery.denials_in_a_row += 1;
        }
        Event::SetBack(setback) => state.recovery.pending = Some(setback.clone()),
        Event::Recovered(setback) => state.recovery.charge(setback),
        Event::Delayed { reason, seconds } => {
            state.recovery.rate_limited.extend((*reason == Delay::RateLimit).then_some(*seconds));
            state.recovery.wait = Some(Wait { since: at, seconds: *seconds, reason: *reason });
        }
        Event::Waited => state.recovery.wait = None,
        Event::Extended(extension) => state.extensions.push(*extension),
        Event::Climbed { role, route } => drop(state.climbs.insert(*role, route.clone())),
        Event::Identified { engine, transport } => drop(state.transports.insert(engine.clone(), transport.clone())),
        Event::Preflighted(baseline) => state.baseline = baseline.clone(),
        Event::AttemptStarted(launch) => state.attempts.push(Attempt {
            launch: launch.clone(),
            started_at: at,
            milestones: state.current().into_iter().map(|milestone| milestone.id.clone()).collect(),
            outcome: AttemptOutcome::Running,
            is_abandoned: false,
            error: None,
            spend: Spend::default(),
        }),
        Event::AttemptWithdrawn => {
            let id = state.running().map(|launch| launch.id.clone());
            state.attempts.retain(|attempt| Some(&attempt.launch.id) != id.as_ref());
        }
        Event::AttemptEnded { id, outcome, spend } => {
            update(state, id, |attempt| (attempt.outcome, attempt.spend) = (*outcome, spend.clone()));
            if *outcome == AttemptOutcome::Accepted {
                state.recovery.end_streak();
                state.recovery.last = None;
            }
            state.pause_asked = state.pause_asked.map(|when| when.max(PauseTiming::AtBoundary));
        }
        Event::ReportRejected(rejection) => {
            let error = Some(rejection.error.clone());
            update(state, &rejection.attempt, |attempt| {
                (attempt.outcome, attempt.error) = (AttemptOutcome::Rejected, error)
            });
            state.rejections.push(rejection.clone());
        }
        Event::Trespassed(trespass) => state.execution.trespasses.push(trespass.clone()),
        Event::Sketched(draft) => state.study.draft = Some(draft.clone()),
        Event::Stated(statement) => state.study.statement = Some(statement.clone()),
        Event::Sighted(sighting) => state.study.sightings.push((**sighting).clone()),
        Event::Reproduced => {
            if let Some(seen) = state.study.sightings.pop() {
                (state.source, state.checkpoint) = (seen.source.clone(), seen.source.commit.clone());
                state.study.reproduction = Some(seen);
            }
        }
        Event::Asked(questions) => state.planning.questions = questions.clone(),
        Event::Answered { id, answer } => {
            let planning = &mut state.planning;
            for asked in planning.questions.extract_if(.., |question| question.id == *id) {
                planning.answers.push(Answer { id: asked.id, question: asked.question, answer: answer.clone() });
            }
            (planning.reviews, planning.approved) = (0, false);
        }
        Event::FeedbackGiven(feedback) => {
            state.planning.feedback.push(feedback.clone());
            state.study.sightings.clear();
            reopen_plan(state);
        }
        Event::Queued(revise, by) => state.queued.push((revise.clone(), by.clone())),
        // A person who revises may have edited the source too.
        Event::Dequeued => (state.queued, state.uninspected) = (Vec::new(), true),
        Event::Written(goal) => state.planning.written = Some(goal.clone()),
        Event::Drafted(contract) => {
            let planning = &mut state.planning;
            planning.was_reworked = planning.review.is_some() && planning.contract.as_ref() != Some(contract);
            (planning.contract, planning.review, planning.approved) = (Some(contract.clone()), None, false);
            planning.revision += 1;
        }
        Event::PlanReviewed(review) => {
            state.planning.review = Some(review.clone());
            state.planning.reviews += 1;
        }
        Event::Approved { approval, by } => {
            approved(state, approval);
            state.approvals.push(Approved { at, approval: approval.clone(), by_policy: by.is_none(), by: by.clone() });
        }
        Event::Rescoped(moves) => moves.iter().for_each(|one| state.ledger.rescope(one)),
        Event::Inherited(legacy) => {
            let execution = &mut state.execution;
            (execution.carried, execution.to_revalidate) = (legacy.carried.clone(), legacy.to_revalidate.clone());
            (execution.granted_paths, execution.bound) = (legacy.granted_paths.clone(), legacy.bound.clone());
        }
        Event::Surveyed => state.execution.carried.values_mut().for_each(|one| one.tree = state.source.tree.clone()),
        Event::Carried(id) => drop(state.execution.accepted.insert(id.clone())),
        Event::Revoked { milestone, why } => {
            let execution = &mut state.execution;
            execution.accepted.remove(milestone);
            execution.carried.remove(milestone);
            execution.to_revalidate.remove(milestone);
            execution.to_revalidate.extend(why.clone().map(|why| (milestone.clone(), why)));
        }
        Event::Serial(why) => state.execution.why_serial = why.clone(),
        Event::Assigned(task) => assigned(state, task),
        Event::Batched(tasks) => {
            state.execution.group = tasks.iter().map(|task| task.milestone.clone()).collect();
            tasks.iter().for_each(|task| state.ledger.assign(&task.findings, state.iteration));
            state.batch = Some(Batch::new(state, tasks));
        }
        Event::Member { milestone, event } => {
            state.turn_to(milestone);
            apply(state, at, event);
            state.turn_to(milestone);
        }
        Event::Deferred { milestone, route } => {
            let members = state.batch.iter_mut().flat_map(|batch| &mut batch.members);
            members.for_each(|member| member.is_deferred |= member.id == *milestone);
            state.execution.deferred.insert(milestone.clone(), route.clone());
        }
        Event::Combined(combined) => state.batch.iter_mut().for_each(|batch| batch.combined = Some(combined.clone())),
        Event::Landed => state.land(),
        Event::Archived => state.close_batch("ARCHIVED"),
        Event::Edited { source, changes } => {
            if let Some(task) = state.execution.task.as_ref().filter(|_| state.focus.is_none()) {
                let (milestone, from) = (task.milestone.clone(), state.checkpoint.clone());
                // Each attempt's commit takes the place of the one before.
                state.steps.pop_if(|last| last.from == from);
                state.steps.push(SavedWork { milestone, from, to: source.commit.clone() });
            }
            state.source = source.clone();
            state.execution.changes.retain(|old| changes.iter().all(|new| new.path != old.path));
            state.execution.changes.extend_from_slice(changes);
            (state.execution.unchanged_builds, state.execution.edited) = (0, true);
        }
        Event::Adopted(source) => {
            new_round(state);
            if state.is_analysing() {
                state.study = AnalysisState::default();
            }
            (state.source, state.checkpoint) = (source.clone(), source.commit.clone());
            // Until there is a task, a person's edit only moves the starting point of an in-place run.
            if state.iteration == 0 && state.start.in_place {
                state.start.base = source.clone();
            }
        }
        Event::Built(build) => {
            let execution = &mut state.execution;
            execution.unchanged_builds += u32::from(build.status == BuildStatus::Done && !take(&mut execution.edited));
            execution.trespasses.clear();
            let own = state
                .planning
                .contract
                .as_ref()
                .zip(execution.task.as_ref())
                .and_then(|(plan, task)| plan.milestone(&task.milestone));
            execution.bound.retain(|id, _| own.is_none_or(|milestone| !milestone.criteria.contains(id)));
            execution
                .bound
                .extend(build.tests.iter().map(|binding| (binding.criterion.clone(), binding.names.clone())));
            execution.build = Some(build.clone());
        }
        Event::Validated(validation) => {
            let round = &mut state.execution.round;
            (round.validation, round.replay, round.review) = (Some(validation.clone()), None, None);
            round.saved.clear();
            round.proof = None;
        }
        Event::Checked(checked) => state.execution.round.checked.push(checked.clone()),
        Event::Replayed => {
            let round = &mut state.execution.round;
            let replay = ReplayedChecks { source: state.source.clone(), checks: take(&mut round.checked) };
            let refuted = replay.failures().filter(|check| check.origin == CheckOrigin::Cited);
            round.refuted.extend(refuted.map(|check| check.receipt.command.clone()));
            round.replay = Some(replay);
        }
        Event::Proved(proved) => {
            let proof = state.execution.round.proof.get_or_insert_default();
            match proved.clone() {
                ProofPartResult::Tests(verification) => *proof = *verification,
                ProofPartResult::Mutation(mutation) => proof.add_mutation(mutation),
                ProofPartResult::Lifecycle(observed) => {
                    let broken = observed.iter().filter(|one| one.broken.is_some());
                    state.broken_promises.extend(broken.map(|one| (state.source.tree.clone(), one.clone())));
                    proof.add_lifecycle(observed);
                }
            }
            state.execution.proof_findings = proving::findings(state);
        }
        Event::Reviewed(review) => {
            let execution = &mut state.execution;
            execution.round.review = Some(review.clone());
            let results = execution.round.validation.iter().flat_map(|validation| &validation.report.criteria);
            for passed in results.filter(|result| result.result == Judgement::Pass) {
                if execution.passed.insert(passed.id.clone()) {
                    execution.fruitless_rounds = 0;
                }
            }
        }
        Event::Listed(listing) => state.ledger.record(listing),
        Event::Failed(failure) => failed(state, failure),
        Event::Blocked { role, why } => {
            let round = &mut state.execution.round;
            (round.blocked, round.diagnosis) = (Some((*role, why.clone())), None);
        }
        Event::Diagnosed(diagnosis) => state.execution.round.diagnosis = Some(diagnosis.clone()),
        Event::MilestoneAccepted(id) => {
            state.climbs.clear();
            let milestone = state.contract().and_then(|contract| contract.milestone(id));
            let checkpoint = milestone.map(|milestone| Checkpoint::of(state, milestone));
            let execution = &mut state.execution;
            if checkpoint.is_some_and(|checkpoint| execution.checkpoints.insert(id.clone(), checkpoint).is_none()) {
                execution.fruitless_rounds = 0;
            }
            execution.accepted.insert(id.clone());
            execution.to_revalidate.remove(id);
            execution.unchanged_builds = 0;
            state.unused_work.remove(id);
            state.checkpoint = state.source.commit.clone();
        }
        Event::Completed(completion) => {
            state.completion = Some(completion.clone());
            moved(state, Step::Complete);
        }
        Event::Targeted(target) => state.merged_into = Some(target.clone()),
        Event::Merged(_) => state.merged = true,
    }
}

fn is_stop(step: Step) -> bool {
    matches!(step, Step::Answers | Step::Approval | Step::HumanReview | Step::Complete | Step::Cancelled)
}

fn moved(state: &mut RunState, step: Step) {
    // The replay is the last part of judging a Tester's report, so its rejections count across it.
    if !matches!((state.step, step), (_, Step::Replay) | (Step::Replay, Step::Stage(Role::Tester))) {
        state.rejections.clear();
    }
    if step != Step::Answers {
        state.planning.questions.clear();
    }
    if step != Step::Complete {
        state.completion = None;
    }
    state.step = step;
    state.driven &= !is_stop(step);
}

fn reopen_plan(state: &mut RunState) {
    let planning = &mut state.planning;
    planning.last_shown = planning.contract.clone();
    planning.questions.clear();
    (planning.reviews, planning.approved) = (0, false);
    state.rejections.clear();
}

fn assigned(state: &mut RunState, task: &Task) {
    new_round(state);
    let (goes_on, execution) = (state.is_current(&task.milestone), &mut state.execution);
    if execution.task.as_ref().is_none_or(|current| current.milestone != task.milestone) {
        state.checkpoint = state.source.commit.clone();
    }
    if !goes_on {
        let is_built = execution.build.take().is_some_and(|build| build.status == BuildStatus::Done);
        let serial = execution.task.as_ref().filter(|_| is_built).map(|current| current.milestone.clone());
        let left = take(&mut execution.group).into_iter().chain(serial).filter(|id| !execution.accepted.contains(id));
        execution.to_revalidate.extend(left.map(|id| (id, UNJUDGED.to_owned())));
        execution.changes.clear();
    }
    for id in execution.group.iter().chain([&task.milestone]) {
        execution.accepted.remove(id);
        execution.carried.remove(id);
    }
    if task.kind == TaskKind::Build {
        execution.to_revalidate.remove(&task.milestone);
    }
    execution.task = Some(task.clone());
    execution.fruitless_rounds += 1;
    state.iteration += 1;
    state.ledger.assign(&task.findings, state.iteration);
}

fn new_round(state: &mut RunState) {
    state.rejections.clear();
    let round = take(&mut state.execution.round);
    if round.validation.is_some() {
        state.execution.previous = round;
    }
}

fn failed(state: &mut RunState, failure: &FailedRound) {
    let known = state.incidents.extract_if(.., |known| known.latest.incident == failure.incident).next();
    let is_repeat = known.as_ref().is_some_and(|known| known.latest.conditions == failure.conditions);
    let mut seen_in = known.map(|known| known.seen_in).unwrap_or_default();
    seen_in.extend(state.execution.previous.validation.as_ref().map(|validation| validation.attempt.clone()));
    state.incidents.push(Incident { latest: failure.clone(), seen_in });
    state.execution.round.repair = Some(Repair { failure: failure.clone(), is_repeat, is_allowed: false });
}

fn approved(state: &mut RunState, approval: &Approval) {
    match approval {
        Approval::Plan { .. } => {
            (state.planning.approved, state.planning.last_approved) = (true, state.planning.contract.clone());
            (state.execution, state.planning.written) = (Execution::default(), None);
            state.climbs.clear();
        }
        Approval::GoalEdit { .. } => reopen_plan(state),
        Approval::FindingClosed { finding } => state.ledger.close(finding),
        Approval::Rejection { .. } => {}
        Approval::Review { criterion, .. } => drop(state.execution.round.human_accepted.insert(criterion.clone())),
        Approval::Paths { paths } => {
            let execution = &mut state.execution;
            if let Some(task) = &execution.task {
                execution.granted_paths.entry(task.milestone.clone()).or_default().extend_from_slice(paths);
            }
        }
        Approval::Recoveries { count } => state.recovery.granted = state.recovery.granted.saturating_add(*count),
        Approval::Retry => state.execution.round.repair.iter_mut().for_each(|repair| repair.is_allowed = true),
        Approval::SourceEdit => {
            state.execution.round.accepts_edit = true;
            state.batch.iter_mut().for_each(|batch| batch.accepts_edit = true);
        }
        Approval::Transport { engine } => drop(state.transports.remove(engine)),
        Approval::Abandon { attempt } => update(state, attempt, |attempt| attempt.is_abandoned = true),
        Approval::Completion => {
            // A reviewer that asked for another round has not made the last one's evidence any less.
            let execution = &mut state.execution;
            if execution.round.validation.is_none() {
                execution.round = take(&mut execution.previous);
            }
            (execution.round.completion_accepted, state.recovery.pending) = (true, None);
        }
        Approval::UncontainedToolsAccepted => state.is_uncontained = true,
        Approval::Resume { .. } => state.resumed = None,
    }
}

fn update(state: &mut RunState, id: &AttemptId, change: impl FnOnce(&mut Attempt)) {
    if let Some(attempt) = state.attempts.iter_mut().rfind(|attempt| attempt.launch.id == *id) {
        change(attempt);
    }
}
