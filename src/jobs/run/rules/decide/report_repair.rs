//! What follows a rejected report: a repair, a stronger route or a pause, and what a repair may not change.

use serde_json::Value;

use super::RunTransition;
use crate::jobs::run::rules::types::event::{ObservedActivity, ReportRejection, RunEvent};
use crate::jobs::run::rules::types::pause::Pause;
use crate::model::answer;
use crate::model::ids::{AttemptId, Role};
use crate::model::independent_tests::MAX_WRITTEN_TESTS;

const MAX_REPAIRS: usize = 2;
const MAX_REPAIRABLE_BYTES: usize = 128 * 1024;

impl RunTransition {
    /// Journals the rejection. Unless the run pauses here, the role's next attempt is a repair.
    pub(super) fn reject(
        &mut self,
        role: Role,
        attempt: AttemptId,
        text: String,
        error: String,
        observed: ObservedActivity,
    ) {
        let report = Some(text).filter(|text| !text.trim().is_empty() && text.len() <= MAX_REPAIRABLE_BYTES);
        let repairable = report.is_some();
        let rejection = ReportRejection {
            attempt: attempt.clone(),
            report,
            error: error.clone(),
            observed,
        };
        self.emit(RunEvent::ReportRejected(rejection));
        let rejections = self.state.lane().rejections.len();
        if role == Role::Resolver {
            self.act_on_diagnosis();
        } else if self.state.unrepaired.contains(&self.state.fault_of(role, &error)) {
            self.pause(Pause::RepeatedReport { attempt, error });
        } else if rejections > MAX_REPAIRS {
            self.pause(Pause::InvalidReport { role, error });
        } else if !repairable {
            self.pause(Pause::RepairInput { role, error });
        } else if rejections == MAX_REPAIRS {
            self.escalate(role);
        }
    }
}

/// A repair mends the form of a report. It looks at nothing, so it cannot turn bad news into good.
pub(super) fn keeps_bad_news(original: &str, repaired: &str) -> Result<(), String> {
    const BAD: [&str; 5] = ["FAIL", "NOT_VERIFIED", "BLOCKED", "REVISE", "REWORK"];
    const GOOD: [&str; 5] = ["PASS", "DONE", "ACCEPT", "COMPLETE", "CONTINUE"];
    let Ok(original) = answer::extract(original) else {
        return Ok(());
    };
    let Ok(repaired) = answer::extract(repaired) else {
        return Ok(());
    };
    let now = verdicts(&repaired);
    for (subject, was) in verdicts(&original)
        .into_iter()
        .filter(|(_, was)| BAD.contains(&was.as_str()))
    {
        if let Some((_, is)) = now
            .iter()
            .find(|(other, is)| *other == subject && GOOD.contains(&is.as_str()))
        {
            return Err(format!("a repair cannot change {subject} from {was} to {is}"));
        }
    }
    let blocking = |report: &Value| {
        items(&report["findings"])
            .filter(|finding| finding["blocking"] == true)
            .count()
    };
    if blocking(&repaired) < blocking(&original) {
        return Err("a repair cannot drop a blocking finding".to_owned());
    }
    // A test that is left out is never run, and may be the one that fails.
    let written = |report: &Value| items(&report["tests"]).filter(|test| test["name"].is_string()).count();
    if written(&repaired) < written(&original).min(MAX_WRITTEN_TESTS) {
        return Err("a repair cannot drop one of tests".to_owned());
    }
    Ok(())
}

/// Each verdict in a report of any role, with what it is about. Both are in upper case.
fn verdicts(report: &Value) -> Vec<(String, String)> {
    let overall = ["verdict", "status", "decision"].map(|key| (Some(key), &report[key]));
    let criteria = items(&report["criteria"]).map(|criterion| (criterion["id"].as_str(), &criterion["result"]));
    let flow = (Some("flow"), &report["flow"]["result"]);
    let mut found = Vec::new();
    for (subject, verdict) in overall.into_iter().chain([flow]).chain(criteria) {
        if let Some(subject) = subject
            && let Some(verdict) = verdict.as_str()
        {
            found.push((subject.to_uppercase(), verdict.to_uppercase()));
        }
    }
    found
}

fn items(array: &Value) -> impl Iterator<Item = &Value> {
    array.as_array().into_iter().flatten()
}
