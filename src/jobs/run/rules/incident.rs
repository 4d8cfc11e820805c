//! A failure as the Resolver knows it again: by what was seen, not by when, where or in which task.

use std::sync::LazyLock;

use regex_lite::Regex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::budget::LimitKind;
use super::proving;
use super::report::Judgement;
use super::state::RunState;
use crate::model::ids::{AttemptId, IncidentId, digest, list};

/// One round that failed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Failure")]
pub struct FailedRound {
    pub incident: IncidentId,
    pub summary: String,
    /// A digest of what a person could change to give the same repair a new chance.
    pub conditions: String,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Incident {
    #[serde(flatten)]
    pub latest: FailedRound,
    /// The Tester's attempt of each round that ended in it.
    pub seen_in: Vec<AttemptId>,
}

/// The failure that the current task is to mend.
#[derive(Clone, Debug)]
pub struct Repair {
    pub failure: FailedRound,
    /// An earlier repair under the same conditions has already left it as it was.
    pub is_repeat: bool,
    pub is_allowed: bool,
}

impl FailedRound {
    /// The runner's own output where a check failed, else the findings, and a model's prose only as a last resort.
    pub fn of(state: &RunState, reasons: &[String]) -> FailedRound {
        let round = &state.execution.round;
        let failed =
            round.replay.iter().flat_map(|replay| replay.failures()).filter(|check| check.origin.is_required());
        let receipts: Vec<_> = failed.map(|check| &check.receipt).collect();
        let criteria = state.judged_criteria();
        let results = round.validation.iter().flat_map(|validation| &validation.report.criteria);
        let failing: Vec<_> = results.filter(|result| result.result == Judgement::Fail).collect();
        let findings: Vec<_> = state.ledger.blocking(&criteria).map(|entry| &entry.finding.finding).collect();

        let (summary, seen) = if !receipts.is_empty() {
            let seen =
                receipts.iter().map(|receipt| format!("{} {} {}", receipt.command, receipt.ending(), receipt.tail));
            let told = receipts.iter().map(|receipt| match receipt.timed_out {
                true => format!("`{}` timed out (--max-check-seconds N allows it longer)", receipt.command),
                false => format!("`{}` fails", receipt.command),
            });
            (list(told), list(seen))
        } else if let reasons @ [_, ..] = &proving::blocking(state)[..] {
            (list(reasons.iter().map(|one| &one.message)), list(reasons.iter().map(|one| one.seen())))
        } else if !findings.is_empty() {
            (list(&findings), list(findings.into_iter().chain(failing.iter().map(|result| &result.id.0))))
        } else {
            (list(reasons), list(reasons.iter().chain(failing.iter().map(|result| &result.evidence))))
        };
        let incident = IncidentId(format!("I-{}", digest(&essence(&seen), 8)));
        FailedRound { incident, summary: summary.chars().take(500).collect(), conditions: conditions(state) }
    }
}

fn conditions(state: &RunState) -> String {
    let settings = &state.settings;
    let checks = (
        &settings.checks,
        &settings.setup_command,
        (&settings.pass_env, &settings.test_command),
        (&settings.allow_read, &settings.allow_write, &settings.allow_hosts, state.is_uncontained),
        settings.limit(LimitKind::CheckSeconds),
    );
    digest(&(state.plan_token(), state.remaining(), state.owned_paths(), &settings.routes, checks), 12)
}

/// The failure that the next paid call would only meet again.
pub fn held(state: &RunState) -> Option<&FailedRound> {
    let repair = state.execution.round.repair.as_ref().filter(|repair| repair.is_repeat && !repair.is_allowed)?;
    Some(&repair.failure).filter(|failure| failure.conditions == conditions(state))
}

/// `text` without what differs between two runs of one failure.
pub fn essence(text: &str) -> String {
    const INCIDENTAL: [&str; 7] = [
        r#"[^\s'"=(]*/(tmp|var/folders|autocode/[^/]+/slots)/[^\s'"):]*"#,
        r"(\b(in|after|took|time:?) +| \(|\t)\d+(\.\d+)? ?(ns|µs|us|ms|s|secs?|seconds?)\b",
        r"\d{4}-\d\d-\d\d|\d\d:\d\d:\d\d(\.\d+)?",
        r"0x[0-9a-f]+|\b[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\b",
        // A comment above the failure moves its line.
        r"(\.[a-z]+|localhost|127\.0\.0\.1):\d+(:\d+)?",
        r"\b(line|pid|port|seed|duration_ms)[ :=]+[\d.]+",
        r"' \(\d+\)",
    ];
    static PATTERN: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(&format!("(?i){}", INCIDENTAL.join("|"))).expect("the pattern is valid"));
    PATTERN.replace_all(text, "").split_whitespace().collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::essence;

    #[test]
    fn temporary_paths_times_addresses_and_line_numbers_are_not_evidence() {
        assert_eq!(
            essence("12:00:01 a.py:12: open('/tmp/pytest-3/x') <A at 0x7f3a> pid 41, line 9\n1 failed in 0.12s"),
            essence("12:07:44 a.py:14: open('/tmp/pytest-4/x') <A at 0x55c0> pid 77, line 11\n1 failed in 3s"),
        );
    }

    #[test]
    fn another_value_or_count_is() {
        assert_ne!(essence("expected 5, got 0.5"), essence("expected 5, got 0.25"));
        assert_ne!(essence("no src/templates/a.html"), essence("no src/templates/b.html"));
        assert_ne!(essence("FAIL parse(500ms)"), essence("FAIL parse(750ms)"));
        assert_ne!(essence("3 failed in 1s"), essence("2 failed in 1s"));
    }
}
