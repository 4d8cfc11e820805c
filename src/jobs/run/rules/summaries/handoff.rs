//! What an agent is told about the run. An attempt may have a fresh session, so this has to be all that it needs.

use serde_json::{Value, json};

use crate::jobs::run::rules::state::{Attempt, RunState, independent};
use crate::jobs::run::rules::types::analysis::ReproductionResult;
use crate::jobs::run::rules::types::event::{AttemptLaunch, AttemptOutcome};
use crate::jobs::run::rules::types::findings::FindingStatus;
use crate::jobs::run::rules::types::recovery::RecoverableFault;
use crate::jobs::run::rules::types::report::TesterJudgement;
use crate::jobs::run::rules::types::round::Round;
use crate::jobs::run::rules::types::step::RunStep;
use crate::model::edits::SavedBuilderWork;
use crate::model::ids::{CommitId, Role, digest, some_of};
use crate::model::independent_tests::IndependentTest;
use crate::model::limits::LimitKind;
use crate::model::proof_record::ProofRecord;
use crate::model::suite_trial::SuiteTrial;

/// The lists that grow with a run or a change. Each is ordered so that what matters most comes first.
const BULKY: [&str; 18] = [
    "/changed_files",
    "/incidents",
    "/last_round/runner_checks",
    "/last_round/runner_proof/surviving_mutants",
    "/last_round/runner_proof/tests",
    "/last_round/tester_report/checks",
    "/last_round/tester_report/criteria",
    "/runner_proof/surviving_mutants",
    "/runner_proof/tests",
    "/targets/surviving_mutants",
    "/targets/uncovered_lines",
    "/testers_tests",
    "/validation/runner_checks",
    "/validation/runner_proof/surviving_mutants",
    "/validation/runner_proof/tests",
    "/validation/tester_report/checks",
    "/validation/tester_report/criteria",
    "/validation/runner_proof/diff_coverage/uncovered",
];
const MAX_INLINE: usize = 20;

/// Cuts each long list short, after `keep` has put the whole of it into a file and said where that is.
pub fn shorten_lists<E>(handoff: &mut Value, mut keep: impl FnMut(&str, &str) -> Result<String, E>) -> Result<(), E> {
    let mut files = Vec::new();
    for pointer in BULKY {
        let list = handoff.pointer_mut(pointer).and_then(Value::as_array_mut);
        if let Some(list) = list.filter(|list| list.len() > MAX_INLINE) {
            let sha256 = digest(list, 64);
            let path = keep(&format!("{sha256:.16}.json"), &json!(list).to_string())?;
            files.push(json!({"field": pointer, "entries": list.len(), "path": path, "sha256": sha256}));
            list.truncate(MAX_INLINE);
        }
    }
    handoff["context"] = files.into();
    Ok(())
}

pub fn of(state: &RunState, launch: &AttemptLaunch) -> Value {
    let planning = &state.planning;
    let closed = state
        .ledger
        .all()
        .iter()
        .filter(|entry| entry.status == FindingStatus::Closed);
    let mut handoff = json!({
        "binding": launch.binding,
        "request": state.start.request,
        "workflow": state.start.workflow,
        "reproduction": state.analysis.reproduction.as_ref().map(|result| reproduction(state, result)),
        "quick": state.is_quick(),
        "earlier_run": state.start.follows,
        "earlier_tasks": state.start.queued.as_ref().filter(|_| !state.turn.may_build).map(|place| &place.after),
        "sync": sync(state),
        "pull_request_feedback": state.reopening.open_feedback(),
        "adopted_from": state.start.adopted.as_ref().map(|_| &state.start.base.commit),
        "answers": planning.answers,
        "feedback": planning.feedback,
        "information": state.information,
        "conventions": state.settings.conventions,
        "package": state.settings.package,
        "suite": suite(state),
        "services": state.settings.services,
        "required_checks": state.settings.checks,
        "contract": planning.contract,
        "task": task(state, launch.role),
        "remaining_milestones": state.remaining(),
        "open_findings": state.ledger.open().collect::<Vec<_>>(),
        "closed_findings": closed.map(|entry| &entry.finding.finding).collect::<Vec<_>>(),
        "repair": repair(state, launch),
        "recovery": recovery(state, launch.role),
        "denied": state.lane().recovery.denied.iter().map(ToString::to_string).collect::<Vec<_>>(),
        "contained": !state.is_uncontained,
        "diagnosis": state.round().diagnosis.as_ref().map(|found| &found.diagnosis),
    });
    if let Value::Object(fields) = for_the_role(state, launch.role) {
        for (key, value) in fields {
            handoff[key] = value;
        }
    }
    handoff
}

/// The commits that show each side of a move onto another base, until the work is complete again.
fn sync(state: &RunState) -> Option<Value> {
    let [old_base, old_work] = state.reopening.work_before.as_ref()?;
    Some(json!({
        "old_base": old_base.commit,
        "old_work": old_work.commit,
        "new_base": state.start.base.commit,
        "conflicts": state.reopening.conflicts,
    }))
}

/// The project's suite, as the preflight saw it.
fn suite(state: &RunState) -> Option<Value> {
    let receipt = state.baseline.as_ref()?;
    let failures = state.suite_trial.as_ref().map(SuiteTrial::failures);
    Some(json!({"command": receipt.command, "passed_before": receipt.passed(), "failures_before": failures}))
}

/// The fields of the handoff that only this role gets.
fn for_the_role(state: &RunState, role: Role) -> Value {
    let planning = &state.planning;
    let execution = &state.execution;
    match role {
        Role::Reproducer => {
            let last_try = state
                .analysis
                .reproduction_tries
                .last()
                .map(|result| reproduction(state, result));
            json!({"last_try": last_try, "notes": builder_notes(state)})
        }
        Role::CodeReviewer => json!({
            "base_commit": state.start.origin().commit,
            "runner_proof": state.round().proof.as_ref().map(proof),
            "earlier": state.analysis.statement,
            "testers_tests": testers_tests(state.independent_tests.all.iter()),
        }),
        Role::Analyst => json!({"earlier": state.analysis.statement}),
        Role::Planner => json!({
            "concerns": planning.review.as_ref().map(|review| &review.concerns),
            "accepted_milestones": execution.accepted,
        }),
        Role::PlanReviewer => json!({}),
        Role::Builder => json!({
            "last_round": evidence(&execution.previous),
            "testers_tests": testers_tests(independent::blocking(state).into_iter()),
            "notes": builder_notes(state),
        }),
        Role::Tester => {
            let mut work = work(state);
            let proof = state.round().proof.as_ref();
            work["targets"] = json!({
                "surviving_mutants": proof.iter().flat_map(|proof| &proof.mutation_check).flat_map(|check| &check.survived).collect::<Vec<_>>(),
                "uncovered_lines": proof.map_or(&[][..], |proof| &proof.diff_coverage.uncovered),
                "behaviour_changes": proof.map_or(&[][..], |proof| &proof.behaviour_changes),
            });
            work
        }
        Role::Resolver => {
            let mut work = work(state);
            let round = if state.round().is_judged() {
                state.round()
            } else {
                &execution.previous
            };
            work["last_round"] = evidence(round);
            work["blocked"] = json!(
                state
                    .round()
                    .blocked
                    .as_ref()
                    .map(|(role, why)| json!({"role": role, "why": why}))
            );
            work["disputes"] = json!(state.round().disputes);
            work["incidents"] = json!(state.incidents.iter().rev().collect::<Vec<_>>());
            work
        }
        Role::CompletionReviewer => {
            let mut work = work(state);
            work["validation"] = evidence(state.round());
            work["milestone_checkpoint"] = json!(state.milestone_progress());
            let most = state.settings.max_findings_per_task;
            work["max_findings_per_task"] = json!((most > 0).then_some(most));
            work
        }
    }
}

fn task(state: &RunState, role: Role) -> Option<Value> {
    let task = state.assignment().task.as_ref()?;
    let milestone = state.milestone()?;
    let milestones = if role == Role::Builder {
        vec![milestone]
    } else {
        state.current()
    };
    Some(json!({
        "kind": task.kind,
        "milestone_ids": milestones.iter().map(|milestone| &milestone.id).collect::<Vec<_>>(),
        "criteria": if role == Role::Builder { milestone.criteria.clone() } else { state.judged_criteria() },
        "affected_paths": state.owned_paths(),
        "may_change_tests": state.changeable_tests(),
        "requirements": task.requirements,
        "findings": task.findings,
    }))
}

fn repair(state: &RunState, launch: &AttemptLaunch) -> Option<Value> {
    if !launch.is_repair {
        return None;
    }
    let latest = state.lane().rejections.last()?;
    let text = latest.report.as_deref().unwrap_or_default();
    // A report that was JSON goes back as JSON, which spares the agent a layer of escapes.
    let report = serde_json::from_str(text).unwrap_or_else(|_| Value::from(text));
    let ran = (launch.role == Role::Tester).then_some(&latest.observed.tools);
    Some(json!({"report": report, "error": latest.error, "commands_run": ran}))
}

/// What stopped this role's last attempt, so that the next is not the same request again.
fn recovery(state: &RunState, role: Role) -> Option<Value> {
    let fault = state.lane().recovery.last.as_ref()?;
    let instruction = match fault {
        RecoverableFault::Timeout { role: stalled, timeout } if *stalled == role => match timeout.clock {
            LimitKind::ToolSeconds => {
                "Do not run that command in the same way. Split it, or give it a timeout of its own."
            }
            LimitKind::IdleSeconds => "Work in smaller steps, and act or say something after each.",
            _ => "Do first what the task cannot do without, and report before the limit.",
        },
        RecoverableFault::Capacity { role: failed, .. } if *failed == role => "Do not redo what is already done.",
        _ => return None,
    };
    Some(json!({"number": state.recoveries.used, "cause": fault.to_string(), "instruction": instruction}))
}

fn work(state: &RunState) -> Value {
    let mut changes: Vec<_> = state.assignment().changes.iter().collect();
    for adopted in state.start.adopted.iter().flat_map(|work| &work.changes) {
        if state.assignment().changes.iter().all(|own| own.path != adopted.path) {
            changes.push(adopted);
        }
    }
    json!({
        "base_commit": state.start.base.commit,
        "changed_files": changes,
        "changed_file_count": changes.len(),
        "builder_report": state.assignment().build,
        "testers_tests": testers_tests(state.independent_tests.all.iter()),
    })
}

/// Those that fail on the candidate come first, and only they are given whole.
fn testers_tests<'a>(tests: impl Iterator<Item = &'a IndependentTest>) -> Vec<Value> {
    let mut tests: Vec<_> = tests.collect();
    let fails = |test: &IndependentTest| test.is_held() && !test.is_kept();
    tests.sort_by_key(|test| !fails(test));
    let describe = |test: &IndependentTest| {
        let source = test.definition.as_ref();
        let mut entry = json!({
            "name": test.name,
            "criterion": test.criterion,
            "result": test.result,
            "note": test.note,
            "file": source.map(|source| &source.file),
        });
        if fails(test) {
            entry["code"] = json!(source.map(|source| &source.code));
            entry["output"] = json!(test.output);
        }
        entry
    };
    tests.into_iter().map(describe).collect()
}

fn evidence(round: &Round) -> Value {
    if !round.is_judged() {
        return Value::Null;
    }
    let validation = round.validation.as_ref();
    let report = validation.map(|validation| {
        let mut report = validation.report.clone();
        report
            .criteria
            .sort_by_key(|criterion| criterion.result == TesterJudgement::Pass);
        report.checks.sort_by_key(|check| check.exit_code == 0);
        report
    });
    let mut checks: Vec<_> = round.replay.iter().flat_map(|replay| &replay.checks).collect();
    checks.sort_by_key(|check| check.receipt.passed());
    let checks = checks.into_iter().map(|check| {
        let receipt = &check.receipt;
        let output = (!receipt.passed()).then_some(&receipt.tail);
        json!({
            "command": receipt.command,
            "origin": check.origin,
            "exit_code": receipt.exit_code,
            "failed_tests": (!receipt.failed_tests.is_empty()).then_some(&receipt.failed_tests),
            "first_error": receipt.first_error,
            "output": output,
        })
    });
    json!({
        "tester_report": report,
        "tester_edited_its_copy": validation.map(|validation| &validation.observed.edited),
        "runner_checks": checks.collect::<Vec<_>>(),
        "runner_proof": round.proof.as_ref().map(proof),
        "citations_that_failed_replay": round.refuted,
    })
}

fn proof(proof: &ProofRecord) -> Value {
    json!({
        "verdict": proof.verdict(),
        "reasons": some_of(&proof.reasons.iter().map(|reason| reason.message.clone()).collect::<Vec<_>>()),
        "tests": proof.tests.iter().map(|test| json!({"name": test.name, "result": test.result})).collect::<Vec<_>>(),
        "preexisting_failures": some_of(&proof.preexisting_failures),
        "diff_coverage": proof.diff_coverage,
        "surviving_mutants": proof.mutation_check.as_ref().map(|check| &check.survived),
        "audit": proof.audit,
        "behaviour_changes": proof.behaviour_changes,
    })
}

fn reproduction(state: &RunState, result: &ReproductionResult) -> Value {
    let statement = state.analysis.statement.as_ref();
    let failures = result
        .failures
        .iter()
        .take(MAX_INLINE)
        .map(|failure| json!({"name": failure.name, "output": failure.output}));
    json!({
        "summary": statement.map(|statement| &statement.text),
        "cause": statement.map(|statement| &statement.citations),
        "test_files": result.files(),
        "failures": failures.collect::<Vec<_>>(),
        "objections": result.objections,
        "product_changes_left_out": some_of(&result.dropped),
    })
}

/// The commits that the role's handoff names, apart from the run's base. An agent can read no others but its own.
pub fn named_commits(state: &RunState, role: Role) -> Vec<CommitId> {
    let mut commits = match (role, unused_work(state)) {
        (Role::CodeReviewer, _) => vec![state.start.origin().commit.clone()],
        (Role::Builder | Role::Reproducer, Some(work)) => vec![work.from.clone(), work.to.clone()],
        _ => Vec::new(),
    };
    let before_a_sync = state.reopening.work_before.iter().flatten();
    commits.extend(before_a_sync.map(|revision| revision.commit.clone()));
    commits
}

fn unused_work(state: &RunState) -> Option<&SavedBuilderWork> {
    state.unused_work.get(&state.milestone()?.id)
}

fn builder_notes(state: &RunState) -> Vec<String> {
    let mut notes = Vec::new();
    if let Some(scope_violation) = state.assignment().scope_violations.last() {
        let paths = some_of(&scope_violation.paths);
        notes.push(format!(
            "Your last attempt changed {paths} outside affected_paths. Those changes were undone."
        ));
    }
    if let Some(asked) = state
        .assignment()
        .build
        .as_ref()
        .filter(|build| !build.needs_paths.is_empty())
    {
        let paths = some_of(&asked.needs_paths);
        notes.push(format!(
            "You asked for {paths}. Whatever is not in affected_paths now was refused."
        ));
    }
    if let Some(SavedBuilderWork { from, to, .. }) = unused_work(state) {
        notes.push(format!(
            "Earlier work on this milestone is not in the tree. Take what still fits: git diff {from} {to}"
        ));
    }
    if state.focus.is_some() {
        notes.push(
            "Other milestones are being built at the same time, in other trees. Do not wait for them.".to_owned(),
        );
    }
    let is_in_this_tree = |attempt: &&Attempt| {
        RunStep::Stage(attempt.launch.role) == state.step() && attempt.launch.member == state.focus
    };
    let earlier = state.own_attempts().rev().nth(1).filter(is_in_this_tree);
    let is_a_repair = state.running().is_some_and(|launch| launch.is_repair);
    if !is_a_repair && earlier.is_some_and(|attempt| attempt.outcome != AttemptOutcome::Accepted) {
        notes.push("An earlier attempt did not finish. Its edits are in the tree: go on from them.".to_owned());
    }
    notes
}
