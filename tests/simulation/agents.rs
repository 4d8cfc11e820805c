//! Simulates how an agent's attempt ends: with a report of success, a report of trouble, or a failure.

use fastrand::Rng;
use serde_json::{Value, json};

use crate::jobs::run::rules::state::RunState;
use crate::jobs::run::rules::types::event::AttemptLaunch;
use crate::model::attempt::{AttemptEnding, AttemptStopReason};
use crate::model::clocks::AttemptTimeout;
use crate::model::ids::Role;
use crate::model::limits::LimitKind;
use crate::model::usage::{EngineError, EngineErrorKind};

/// Draws the ending of an attempt. An attempt that is not faulty always reports success.
pub fn ending(rng: &mut Rng, state: &RunState, launch: &AttemptLaunch, is_faulty: bool) -> AttemptEnding {
    let mut report = successful_report(state, launch.role, rng);
    if is_faulty {
        match rng.u8(..12) {
            0 | 1 => return AttemptEnding::Stalled(random_timeout(rng)),
            2 | 3 => return AttemptEnding::Failed(random_engine_error(rng)),
            4 => return AttemptEnding::Stopped(AttemptStopReason::NoReport(String::new())),
            5 | 6 => {
                let invalid_answers = ["", "Done!", "Done!", r#"{"binding": "stale"}"#];
                return AttemptEnding::Answered(pick(rng, invalid_answers).to_owned());
            }
            _ => add_trouble(&mut report, launch.role, rng),
        }
    }
    report["binding"] = launch.binding.as_str().into();
    AttemptEnding::Answered(report.to_string())
}

fn random_timeout(rng: &mut Rng) -> AttemptTimeout {
    let clocks = [LimitKind::IdleSeconds, LimitKind::ToolSeconds, LimitKind::StageSeconds];
    AttemptTimeout {
        clock: pick(rng, clocks),
        limit: 1.,
        tool: None,
    }
}

fn random_engine_error(rng: &mut Rng) -> EngineError {
    use EngineErrorKind::*;
    let kinds = [
        RateLimit,
        RateLimit,
        Capacity,
        Capacity,
        Quota,
        Auth,
        ContentFilter,
        OutputLimit,
    ];
    let kind = pick(rng, kinds);
    let retry_after_seconds = pick(rng, [None, Some(1.), Some(900.), Some(1e300), Some(-1.)]);
    EngineError {
        kind,
        message: String::new(),
        retry_after_seconds,
    }
}

/// Draws one of the items. An item that is listed twice is twice as likely.
pub fn pick<T, const N: usize>(rng: &mut Rng, items: [T; N]) -> T {
    items.into_iter().nth(rng.usize(..N)).unwrap()
}

/// Returns a role's report of success. Reviewers accept everything, so only the runner can stop a bad build.
fn successful_report(state: &RunState, role: Role, rng: &mut Rng) -> Value {
    match role {
        Role::Planner => json!({"contract": random_contract(state, rng)}),
        Role::Reproducer => json!({"status": "REPRODUCED", "summary": "It fails", "tests": ["it"]}),
        Role::CodeReviewer => {
            json!({"summary": "It is sound", "tests": pick(rng, [json!([]), json!([{"name": "test 0"}])])})
        }
        Role::Analyst => json!({"text": "It is so"}),
        Role::PlanReviewer => json!({"verdict": "ACCEPT"}),
        Role::Builder => {
            let failing = state.independent_tests.failing().filter(|_| rng.bool());
            let disputes: Value = failing
                .map(|test| json!({"test": test.name, "reason": "It is wrong"}))
                .collect();
            json!({"status": "DONE", "summary": "", "disputes": disputes})
        }
        Role::Tester => {
            let criteria = state
                .judged_criteria()
                .into_iter()
                .map(|id| json!({"id": id, "result": "PASS", "evidence": "."}));
            let criteria: Value = criteria.collect();
            let tests = match state.judged_criteria().first() {
                Some(id) if rng.bool() => json!([{"name": format!("test {}", rng.u8(..3)), "criterion": id}]),
                _ => json!([]),
            };
            json!({"verdict": "PASS", "criteria": criteria, "flow": {"result": "PASS", "evidence": "."}, "tests": tests})
        }
        Role::CompletionReviewer => json!({"decision": "COMPLETE", "reason": ""}),
        Role::Resolver => json!({"action": "retry", "diagnosis": "Try another way", "wrong_tests": ["test 0"]}),
    }
}

/// Draws a contract of up to three milestones, each of which has one criterion.
fn random_contract(state: &RunState, rng: &mut Rng) -> Value {
    let milestone_count: u8 = if state.analysis.reproduction.is_some() {
        1
    } else {
        pick(rng, [1, 2, 2, 3])
    };
    // A revision often leaves the plan as it was, so that there is something to carry.
    if let Some(plan) = &state.planning.last_approved
        && rng.bool()
    {
        return json!(plan);
    }
    let shares_a_path = rng.u8(..4) == 0;
    let is_a_chain = rng.u8(..4) == 0;
    let reverses_criteria = rng.u8(..4) == 0;
    let needs_human_review = rng.u8(..6) == 0;

    let mut criteria = Vec::new();
    let mut milestones = Vec::new();
    for number in 1..=milestone_count {
        criteria.push(json!({"id": format!("C{number}"), "criterion": "It works", "human_review": needs_human_review}));
        let criterion_number = if reverses_criteria {
            milestone_count + 1 - number
        } else {
            number
        };
        let path = if shares_a_path {
            "src".to_owned()
        } else {
            format!("part{number}")
        };
        let mut depends_on = Vec::new();
        if is_a_chain && number > 1 {
            depends_on.push(format!("M{}", number - 1));
        }
        milestones.push(json!({
            "id": format!("M{number}"),
            "outcome": "Do it",
            "criteria": [format!("C{criterion_number}")],
            "depends_on": depends_on,
            "affected_paths": [path],
            "validation_plan": [format!("check {number}")],
        }));
    }
    json!({"outcome": "It works", "acceptance_criteria": criteria, "milestones": milestones})
}

/// Changes a report of success into one that asks, objects, gives up or makes a false claim.
fn add_trouble(report: &mut Value, role: Role, rng: &mut Rng) {
    let finding = json!([{"severity": "high", "finding": "It leaks", "blocking": true}]);
    let change = match role {
        Role::Planner => json!({"questions": [{"id": "Q1", "question": "Which?"}]}),
        Role::Reproducer => json!({"status": "NOT_REPRODUCED"}),
        Role::CodeReviewer | Role::Analyst => json!({"summary": "", "text": ""}),
        Role::PlanReviewer => json!({"verdict": "REVISE", "concerns": ["Vague"]}),
        Role::Builder => json!({"status": "BLOCKED", "needs_paths": pick(rng, [json!([]), json!(["docs"])])}),
        Role::Tester => pick(
            rng,
            [
                json!({"verdict": "FAIL"}),
                json!({"findings": finding}),
                json!({"checks": [{"command": "no", "exit_code": 0}]}),
            ],
        ),
        Role::CompletionReviewer => pick(
            rng,
            [
                json!({"decision": "REWORK"}),
                json!({"decision": "BLOCKED"}),
                json!({"unasked_changes": ["test 0"]}),
                json!({"findings": finding}),
            ],
        ),
        Role::Resolver => {
            let revision = pick(rng, [json!([]), json!([{"id": "C1", "criterion": "It mostly works"}])]);
            json!({"action": "ask_user", "recommended_revision": revision})
        }
    };
    for (key, value) in change.as_object().unwrap() {
        report[key] = value.clone();
    }
}
