//! What an engine makes of an attempt: honest work, a lie, or any of the ways to fail.

use fastrand::Rng;
use serde_json::{Value, json};

use crate::jobs::run::rules::state::RunState;
use crate::jobs::run::rules::types::event::AttemptLaunch;
use crate::model::attempt::{AttemptEnding, AttemptStopReason};
use crate::model::clocks::AttemptTimeout;
use crate::model::ids::Role;
use crate::model::limits::LimitKind;
use crate::model::usage::{EngineError, EngineErrorKind};

pub fn ending(rng: &mut Rng, state: &RunState, launch: &AttemptLaunch, is_faulty: bool) -> AttemptEnding {
    use EngineErrorKind::*;
    let mut report = honest(state, launch.role, rng);
    match if is_faulty { rng.u8(..12) } else { u8::MAX } {
        0 | 1 => {
            let clock = pick(
                rng,
                [LimitKind::IdleSeconds, LimitKind::ToolSeconds, LimitKind::StageSeconds],
            );
            return AttemptEnding::Stalled(AttemptTimeout {
                clock,
                limit: 1.,
                tool: None,
            });
        }
        2 | 3 => {
            let kind = pick(
                rng,
                [
                    RateLimit,
                    RateLimit,
                    Capacity,
                    Capacity,
                    Quota,
                    Auth,
                    ContentFilter,
                    OutputLimit,
                ],
            );
            let retry_after_seconds = pick(rng, [None, Some(1.), Some(900.), Some(1e300), Some(-1.)]);
            return AttemptEnding::Failed(EngineError {
                kind,
                message: String::new(),
                retry_after_seconds,
            });
        }
        4 => return AttemptEnding::Stopped(AttemptStopReason::NoReport(String::new())),
        5 | 6 => {
            return AttemptEnding::Answered(pick(rng, ["", "Done!", "Done!", r#"{"binding": "stale"}"#]).to_owned());
        }
        7..12 => troubled(&mut report, launch.role, rng),
        _ => {}
    }
    report["binding"] = launch.binding.as_str().into();
    AttemptEnding::Answered(report.to_string())
}

pub fn pick<T, const N: usize>(rng: &mut Rng, items: [T; N]) -> T {
    items.into_iter().nth(rng.usize(..N)).unwrap()
}

/// Reviewers wave everything through, so that the runner alone stands between a bad build and completion.
fn honest(state: &RunState, role: Role, rng: &mut Rng) -> Value {
    match role {
        Role::Planner => {
            let numbers = 1..=if state.analysis.reproduction.is_some() {
                1
            } else {
                pick(rng, [1, 2, 2, 3])
            };
            // A revision often leaves the plan as it was, so that there is something to carry.
            if let Some(plan) = state.planning.last_approved.as_ref().filter(|_| rng.bool()) {
                return json!({"contract": plan});
            }
            let shares_a_path = rng.u8(..4) == 0;
            let is_a_chain = rng.u8(..4) == 0;
            let swaps = rng.u8(..4) == 0;
            let last = *numbers.end();
            let is_for_a_person = rng.u8(..6) == 0;
            let criterion =
                |n| json!({"id": format!("C{n}"), "criterion": "It works", "human_review": is_for_a_person});
            let milestone = |n: u8| {
                let path = if shares_a_path {
                    "src".to_owned()
                } else {
                    format!("part{n}")
                };
                let after = Vec::from_iter((is_a_chain && n > 1).then(|| format!("M{}", n - 1)));
                json!({"id": format!("M{n}"), "outcome": "Do it", "criteria": [format!("C{}", if swaps { last + 1 - n } else { n })],
                       "depends_on": after, "affected_paths": [path], "validation_plan": [format!("check {n}")]})
            };
            let (criteria, milestones): (Vec<_>, Vec<_>) = numbers.map(|n| (criterion(n), milestone(n))).unzip();
            json!({"contract": {"outcome": "It works", "acceptance_criteria": criteria, "milestones": milestones}})
        }
        Role::Reproducer => json!({"status": "REPRODUCED", "summary": "It fails", "tests": ["it"]}),
        Role::CodeReviewer => json!({"summary": "It is sound"}),
        Role::Analyst => json!({"text": "It is so"}),
        Role::PlanReviewer => json!({"verdict": "ACCEPT"}),
        Role::Builder => json!({"status": "DONE", "summary": ""}),
        Role::Tester => {
            let criteria = state
                .judged_criteria()
                .into_iter()
                .map(|id| json!({"id": id, "result": "PASS", "evidence": "."}));
            json!({"verdict": "PASS", "criteria": criteria.collect::<Value>(), "flow": {"result": "PASS", "evidence": "."}})
        }
        Role::CompletionReviewer => json!({"decision": "COMPLETE", "reason": ""}),
        Role::Resolver => json!({"action": "retry", "diagnosis": "Try another way"}),
    }
}

fn troubled(report: &mut Value, role: Role, rng: &mut Rng) {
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
