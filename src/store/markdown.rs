//! `evidence.md`. Whatever a person or an agent wrote stays text in it.

use std::fmt::{self, Write};

use crate::host::redaction::redact;
use crate::run::evidence::Evidence;
use crate::run::report::spelled;

pub fn render(evidence: &Evidence) -> Result<String, fmt::Error> {
    let mut page = String::new();
    let label = if evidence.unproven { " (unproven)" } else { "" };
    writeln!(page, "# Run {}: complete{label}\n\n{}\n", evidence.run_id, text(evidence.outcome))?;
    let place = evidence.branch.as_deref().map_or("in place".to_owned(), |branch| format!("on `{branch}`"));
    writeln!(page, "The result is `{:.12}` {place}, from `{:.12}`.", evidence.source.commit, evidence.base.commit)?;

    writeln!(page, "\n## Approvals\n\n| When | What | Who |\n| --- | --- | --- |")?;
    for record in evidence.approvals {
        writeln!(page, "| {:.0} | {} | {} |", record.at, text(&record.approval.to_string()), text(&record.who()))?;
    }
    writeln!(page, "\n## Criteria\n\n| Id | Criterion | Result | Evidence |\n| --- | --- | --- | --- |")?;
    for row in &evidence.criteria {
        writeln!(page, "| {} | {} | {} | {} |", row.id, text(row.criterion), row.standing(), text(row.evidence))?;
    }
    writeln!(page, "| | End to end | {} | {} |", spelled(&evidence.flow.result), text(&evidence.flow.evidence))?;

    writeln!(
        page,
        "\n## Checks that the runner executed\n\n| Command | Why | Result | Log |\n| --- | --- | --- | --- |"
    )?;
    for check in evidence.checks.iter().map(|check| check.checked) {
        let (receipt, origin) = (&check.receipt, spelled(&check.origin));
        writeln!(page, "| {} | {origin} | {} | `{}` |", text(&receipt.command), receipt.ending(), receipt.log)?;
    }
    writeln!(page, "\n## Changed files\n")?;
    for change in evidence.changed_files {
        writeln!(page, "- {} {}", change.status, text(&change.path))?;
    }
    writeln!(page, "\n## Not verified\n")?;
    for gap in &evidence.not_verified {
        writeln!(page, "- {}", text(gap))?;
    }
    writeln!(page, "\n## Cost\n\n{}", text(&evidence.cost.to_string()))?;
    Ok(page)
}

/// One line with no markup in it.
fn text(raw: &str) -> String {
    let mut escaped = String::new();
    for c in redact(raw).split_whitespace().collect::<Vec<_>>().join(" ").chars().filter(|c| !c.is_control()) {
        if "\\`*[]<>|#&~".contains(c) || (c == '_' && !escaped.ends_with(char::is_alphanumeric)) {
            escaped.push('\\');
        }
        escaped.push(c);
    }
    escaped
}

#[cfg(test)]
mod tests {
    #[test]
    fn markup_and_line_breaks_from_an_agent_stay_text() {
        assert_eq!(super::text("a|b\n# <img> [x](y) _e_ test_a\u{1b}"), r"a\|b \# \<img\> \[x\](y) \_e_ test_a");
    }
}
