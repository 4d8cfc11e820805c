//! A failure as the Resolver knows it again: by what was seen, not by when, where or in which task.

use super::{RunState, independent, proving};
use crate::jobs::run::rules::types::incident::{FailedRound, without_incidentals};
use crate::jobs::run::rules::types::report::TesterJudgement;
use crate::model::ids::{IncidentId, digest, list};
use crate::model::limits::LimitKind;
use crate::model::receipt::Receipt;

/// A digest of everything that a person could change in order to give a failed repair a new chance.
pub fn conditions(state: &RunState) -> String {
    let settings = &state.settings;
    let checks = (
        &settings.checks,
        &settings.setup_command,
        (&settings.pass_env, &settings.test_command),
        (
            &settings.allow_read,
            &settings.allow_write,
            &settings.allow_hosts,
            state.is_uncontained,
        ),
        settings.limit(LimitKind::CheckSeconds),
    );
    digest(
        &(
            state.plan_token(),
            state.remaining(),
            state.owned_paths(),
            &settings.routes,
            checks,
        ),
        12,
    )
}

/// The failure that the next paid call would only meet again.
pub fn held(state: &RunState) -> Option<&FailedRound> {
    let repair = state
        .round()
        .repair
        .as_ref()
        .filter(|repair| repair.is_repeat && !repair.is_allowed)?;
    Some(&repair.failure).filter(|failure| failure.conditions == conditions(state))
}

impl FailedRound {
    /// The runner's own output where a check failed, else the findings, and a model's prose only as a last resort.
    pub fn of(state: &RunState, reasons: &[String]) -> FailedRound {
        let round = state.round();
        let failed = round
            .replay
            .iter()
            .flat_map(|replay| replay.failures())
            .filter(|check| check.origin.is_required());
        let receipts: Vec<_> = failed.map(|check| &check.receipt).collect();
        let criteria = state.judged_criteria();
        let results = round
            .validation
            .iter()
            .flat_map(|validation| &validation.report.criteria);
        let failing: Vec<_> = results
            .clone()
            .filter(|result| result.result == TesterJudgement::Fail)
            .collect();
        let findings: Vec<_> = state
            .ledger
            .blocking(&criteria)
            .map(|entry| &entry.finding.finding)
            .collect();

        let (summary, seen) = if !receipts.is_empty() {
            let output = |receipt: &&Receipt| format!("{} {} {}", receipt.command, receipt.ending(), receipt.tail);
            let mut summary = vec![list(receipts.iter().copied().map(summary_of))];
            summary.extend(receipts.iter().flat_map(|receipt| receipt.causes()).next());
            (summary.join("\n"), list(receipts.iter().map(output)))
        } else if let reasons @ [_, ..] = &proving::blocking(state)[..] {
            (
                list(reasons.iter().map(|reason| &reason.message)),
                list(reasons.iter().map(|reason| reason.seen())),
            )
        } else if let tests @ [_, ..] = &independent::findings(state)[..] {
            (
                list(tests.iter().map(|test| &test.finding)),
                list(tests.iter().flat_map(|test| [&test.finding, &test.evidence])),
            )
        } else if !findings.is_empty() {
            (
                list(&findings),
                list(findings.into_iter().chain(failing.iter().map(|result| &result.id.0))),
            )
        } else {
            // A Tester words its doubts anew each time, so they are shown and are no part of what is known again.
            let doubts = results.filter(|result| result.result == TesterJudgement::NotVerified);
            let doubts: String = doubts
                .map(|doubt| format!("\n{}: {}", doubt.id, doubt.evidence))
                .collect();
            (
                list(reasons) + &doubts,
                list(reasons.iter().chain(failing.iter().map(|result| &result.evidence))),
            )
        };
        let incident = IncidentId(format!("I-{}", digest(&without_incidentals(&seen), 8)));
        FailedRound {
            incident,
            summary: summary.chars().take(500).collect(),
            conditions: conditions(state),
        }
    }
}

fn summary_of(receipt: &Receipt) -> String {
    if receipt.timed_out {
        format!(
            "`{}` timed out (--max-check-seconds N allows it longer)",
            receipt.command
        )
    } else {
        format!("`{}` fails", receipt.command)
    }
}

#[cfg(test)]
mod tests {
    use crate::jobs::run::rules::types::incident::without_incidentals;

    #[test]
    fn temporary_paths_times_addresses_and_line_numbers_are_not_evidence() {
        assert_eq!(
            without_incidentals(
                "12:00:01 a.py:12: open('/tmp/pytest-3/x') <A at 0x7f3a> pid 41, line 9\n1 failed in 0.12s"
            ),
            without_incidentals(
                "12:07:44 a.py:14: open('/tmp/pytest-4/x') <A at 0x55c0> pid 77, line 11\n1 failed in 3s"
            ),
        );
    }

    #[test]
    fn another_value_or_count_is() {
        assert_ne!(
            without_incidentals("expected 5, got 0.5"),
            without_incidentals("expected 5, got 0.25")
        );
        assert_ne!(
            without_incidentals("no src/templates/a.html"),
            without_incidentals("no src/templates/b.html")
        );
        assert_ne!(
            without_incidentals("FAIL parse(500ms)"),
            without_incidentals("FAIL parse(750ms)")
        );
        assert_ne!(
            without_incidentals("3 failed in 1s"),
            without_incidentals("2 failed in 1s")
        );
    }
}
