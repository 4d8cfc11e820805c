//! `evidence.md`, and a proof for a pull request. Whatever a person or an agent wrote stays text in them.

use std::fmt::{self, Write};

use crate::host::secrets::markdown::text;
use crate::jobs::run::rules::state::RunState;
use crate::jobs::run::rules::summaries::analysis_report::{AnalysisEvidence, AnalysisReport};
use crate::jobs::run::rules::summaries::cost::RunCost;
use crate::jobs::run::rules::summaries::evidence::RunEvidence;
use crate::jobs::run::rules::types::analysis::ReviewComment;
use crate::model::independent_tests::IndependentTest;
use crate::model::spelling::spelled;
use crate::proof::markdown::{MAX_ROWS, write_proof};

pub fn render(evidence: &RunEvidence) -> Result<String, fmt::Error> {
    let mut page = String::new();
    let label = if evidence.unproven { " (unproven)" } else { "" };
    writeln!(
        page,
        "# Run {}: complete{label}\n\n{}\n",
        evidence.run_id,
        text(evidence.outcome)
    )?;
    writeln!(page, "**Proof:** {}\n", text(&evidence.proof_strength.summary))?;
    let place = evidence
        .branch
        .as_deref()
        .map_or("in place".to_owned(), |branch| format!("on `{branch}`"));
    writeln!(
        page,
        "The result is `{:.12}` {place}, from `{:.12}`.",
        evidence.source.commit, evidence.base.commit
    )?;
    if let Some(name) = evidence.package {
        writeln!(page, "It is held to the package {}.", text(name))?;
    }

    writeln!(
        page,
        "\n## Approvals\n\n| When | What | Who | Command |\n| --- | --- | --- | --- |"
    )?;
    for record in evidence.approvals {
        let what = record.approval.to_string();
        let command = record.by.as_ref().map_or("", |by| &by.command);
        writeln!(
            page,
            "| {:.0} | {} | {} | {} |",
            record.at,
            text(&what),
            text(&record.who()),
            text(command)
        )?;
    }
    if let Some(report) = &evidence.analysis {
        writeln!(page, "\n## Reproduction\n")?;
        write_analysis(&mut page, report)?;
    }
    writeln!(
        page,
        "\n## Criteria\n\n| Id | Criterion | Result | Evidence |\n| --- | --- | --- | --- |"
    )?;
    for row in &evidence.criteria {
        writeln!(
            page,
            "| {} | {} | {} | {} |",
            row.id,
            text(row.criterion),
            row.status_label(),
            text(row.evidence)
        )?;
    }
    writeln!(
        page,
        "| | End to end | {} | {} |",
        spelled(&evidence.flow.result),
        text(&evidence.flow.evidence)
    )?;

    writeln!(
        page,
        "\n## Checks that the runner executed\n\n| Command | Why | Result | Log |\n| --- | --- | --- | --- |"
    )?;
    for check in evidence.checks.iter().map(|check| check.checked) {
        let receipt = &check.receipt;
        let origin = spelled(&check.origin);
        writeln!(
            page,
            "| {} | {origin} | {} | `{}` |",
            text(&receipt.command),
            receipt.ending(),
            receipt.log
        )?;
    }
    for receipt in evidence.checks.iter().map(|check| &check.checked.receipt) {
        for cause in receipt.causes() {
            writeln!(page, "\n- {} fails on: {}", text(&receipt.command), text(&cause))?;
        }
    }
    if let Some(proof) = evidence.named_proof.filter(|proof| !proof.logs.is_empty()) {
        writeln!(page, "\n## Proof")?;
        write_proof(&mut page, proof)?;
    }
    write_independent_tests(&mut page, evidence.independent.independent_tests)?;
    let course = evidence.course();
    if !course.is_empty() {
        writeln!(page, "\n## On the way\n")?;
    }
    for sentence in &course {
        writeln!(page, "- {}", text(sentence))?;
    }
    writeln!(page, "\n## Changed files\n")?;
    for change in evidence.changed_files {
        writeln!(page, "- {} {}", change.status, text(&change.path))?;
    }
    finish(page, &evidence.not_verified, &evidence.cost)
}

/// The page of a run that built nothing.
pub fn outcome(outcome: &AnalysisEvidence, state: &RunState) -> Result<String, fmt::Error> {
    let mut page = format!(
        "# Run {}: {}\n\n{}\n\n",
        outcome.run_id,
        outcome.conclusion.words(),
        text(outcome.request)
    );
    let from = state
        .start
        .against
        .as_ref()
        .map_or(String::new(), |base| format!(", from `{:.12}`", base.commit));
    writeln!(
        page,
        "It is about `{:.12}`{from}. Nothing was changed.\n",
        outcome.source.commit
    )?;
    write_analysis(&mut page, &outcome.analysis)?;
    if let Some(proof) = &state.round().proof {
        writeln!(page, "\n## Proof: {}\n", proof.headline())?;
        for reason in &proof.reasons {
            writeln!(page, "- {}", text(&reason.message))?;
        }
        write_proof(&mut page, proof)?;
    }
    write_independent_tests(&mut page, outcome.independent.independent_tests)?;
    finish(page, &outcome.not_verified, &outcome.cost)
}

fn write_independent_tests(page: &mut String, tests: &[IndependentTest]) -> fmt::Result {
    if tests.is_empty() {
        return Ok(());
    }
    writeln!(
        page,
        "\n## Independent tests\n\n| Test | Criterion | Result | Note |\n| --- | --- | --- | --- |"
    )?;
    for test in tests.iter().take(MAX_ROWS) {
        writeln!(
            page,
            "| {} | {} | {} | {} |",
            text(&test.name),
            text(test.criterion.as_ref().map_or("", |id| &id.0)),
            spelled(&test.result),
            text(test.note.as_deref().unwrap_or_default())
        )?;
    }
    if tests.len() > MAX_ROWS {
        writeln!(page, "| and {} more | | | |", tests.len() - MAX_ROWS)?;
    }
    Ok(())
}

fn write_analysis(
    page: &mut String,
    AnalysisReport {
        statement,
        reproduction,
    }: &AnalysisReport,
) -> fmt::Result {
    for paragraph in statement.text.split("\n\n") {
        writeln!(page, "> {}\n>", text(paragraph))?;
    }
    writeln!(page)?;
    for ReviewComment {
        severity,
        finding,
        blocking,
        at,
        removed,
    } in &statement.findings
    {
        let mut labels = spelled(severity);
        if *blocking {
            labels += ", blocks";
        }
        if *removed {
            labels += ", removed";
        }
        writeln!(page, "- **{}** ({labels}) {}", text(&at.to_string()), text(finding))?;
    }
    for at in &statement.citations {
        writeln!(page, "- {} reads: {}", text(&at.to_string()), text(&at.quote))?;
    }
    if let Some(reproduction) = reproduction {
        for objection in &reproduction.objections {
            writeln!(page, "- The runner saw: {}", text(objection))?;
        }
        for failure in reproduction.failures.iter().take(MAX_ROWS) {
            writeln!(
                page,
                "- The runner saw {} fail each time, before any fix.",
                text(&failure.name)
            )?;
        }
    }
    Ok(())
}

fn finish(mut page: String, gaps: &[String], cost: &RunCost) -> Result<String, fmt::Error> {
    writeln!(page, "\n## Not verified\n")?;
    for gap in gaps {
        writeln!(page, "- {}", text(gap))?;
    }
    writeln!(page, "\n## Cost\n\n{}", text(&cost.to_string()))?;
    Ok(page)
}

#[cfg(test)]
mod tests {
    #[test]
    fn markup_and_line_breaks_from_an_agent_stay_text() {
        assert_eq!(
            crate::host::secrets::markdown::text("a|b\n# <img> [x](y) _e_ test_a\u{1b}"),
            r"a\|b \# \<img\> \[x\](y) \_e_ test_a"
        );
    }
}
