//! Says what of a fix loop is published: its commits, and a count of the fixes of each rule.

use std::collections::BTreeMap;

use anyhow::{Context, Result};

use super::sending::{PublishFlags, PublishableResult};
use crate::cli::global_options::GlobalOptions;
use crate::cli::job::fix_result::FixBranchResult;
use crate::git::public_branch;
use crate::host::secrets::markdown;
use crate::jobs::fix::work::result::FixReport;
use crate::jobs::run::store::pull_request;

pub fn publish(global: &GlobalOptions, fix: &FixBranchResult, flags: &PublishFlags) -> Result<()> {
    let FixBranchResult {
        repository,
        workspace,
        revision,
        report,
        ..
    } = fix;
    let branch = report.branch.as_ref().context("it has no branch")?;
    let mut left_off = branch.left_off.clone();
    let commit = if !workspace.is_dirty() {
        revision.commit.clone()
    } else if flags.include_uncommitted {
        left_off.retain(|path| {
            fix.state
                .baseline
                .iter()
                .any(|baseline| baseline.private.contains(path))
        });
        public_branch::publishable_commits(repository, workspace, &revision.commit, true)??
    } else {
        branch.public_commit.clone().context(
            "Every fix is in a file with uncommitted work, so nothing was published.\nTo publish your edits too, add --include-uncommitted.",
        )?
    };
    let differences = repository.changes(&repository.revision(&commit.0, revision)?.tree, &revision.tree)?;
    let withheld: Vec<_> = differences.into_iter().map(|change| change.path).collect();
    let fixes = report.fixes.as_ref().context("its report lists no fixes")?;
    let mut counts = BTreeMap::<_, [usize; 2]>::new();
    for (column, findings) in [&fixes.tested, &fixes.untested].into_iter().enumerate() {
        for finding in findings
            .iter()
            .filter(|finding| finding.target.iter().all(|path| !left_off.contains(path)))
        {
            counts.entry(finding.assertion.as_str()).or_default()[column] += 1;
        }
    }
    let body = |_: &str, earlier_commits: usize| {
        let opening = pull_request::caveats(withheld.len(), earlier_commits);
        Ok(pull_request::stamped(&opening, &page(report, &counts), &commit.0))
    };
    let publication = PublishableResult {
        repository,
        workspace,
        commit: &commit,
        withheld: &withheld,
        unproven: false,
        subject: match counts.values().flatten().sum::<usize>() {
            1 => "Fix 1 finding".to_owned(),
            count => format!("Fix {count} findings"),
        },
        body: &body,
    };
    publication.send(global, flags)?;
    Ok(())
}

/// It names no finding that is left, since that may be a weakness which is not public yet.
fn page(report: &FixReport, counts: &BTreeMap<&str, [usize; 2]>) -> String {
    let last = report.attempts.iter().rfind(|attempt| attempt.accepted().is_some());
    let mut page = "A fresh scan lacks these findings, and has no new one. ".to_owned();
    page += &match last.and_then(|attempt| attempt.record.verification.as_ref()) {
        Some(seen) if seen.tests_passed > 0 => format!(
            "With all the fixes made, {} test(s) pass, and {} failed before the fixes too.",
            seen.tests_passed, seen.failed_before
        ),
        _ => "**No test passes in this project**, so none was run on the fixes.".to_owned(),
    };
    page += "\n\nA fix is tested if a passing test executes the code that it changes.\n\n";
    page += "| Rule | Tested | Untested |\n| --- | --- | --- |\n";
    for (rule, [tested, untested]) in counts {
        page += &format!("| {} | {tested} | {untested} |\n", markdown::text(rule));
    }
    page
}
