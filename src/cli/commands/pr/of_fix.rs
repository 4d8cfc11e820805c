//! Says what of a fix loop is published: its commits, and a count of the fixes of each rule.

use std::collections::BTreeMap;

use anyhow::{Context, Result};

use super::sending::{PublishFlags, PublishableResult};
use crate::cli::global_options::GlobalOptions;
use crate::cli::job::fix_result::FixBranchResult;
use crate::git::{public_branch, publish};
use crate::host::secrets::markdown;
use crate::jobs::fix::work::result::{AcceptedFixes, FixReport};
use crate::jobs::run::store::pull_request;

pub fn publish(global: &GlobalOptions, fix: &FixBranchResult, flags: &PublishFlags) -> Result<()> {
    let FixBranchResult {
        repository,
        workspace,
        revision,
        report,
        ..
    } = fix;
    let published = publish::publishable_tree(repository, workspace, revision, flags.include_uncommitted)?;
    let commit = if workspace.is_dirty() {
        public_branch::publishable_commits(repository, workspace, &revision.commit, flags.include_uncommitted)??
    } else {
        revision.commit.clone()
    };
    let fixes = report.fixes.as_ref().context("its report lists no fixes")?;
    let body = |_: &str, earlier_commits: usize| {
        let opening = pull_request::caveats(published.withheld.len(), earlier_commits);
        Ok(pull_request::stamped(&opening, &page(report, fixes), &commit.0))
    };
    let publication = PublishableResult {
        repository,
        workspace,
        commit: &commit,
        withheld: &published.withheld,
        unproven: false,
        subject: match fixes.tested.len() + fixes.untested.len() {
            1 => "Fix 1 finding".to_owned(),
            count => format!("Fix {count} findings"),
        },
        body: &body,
    };
    publication.send(global, flags)?;
    Ok(())
}

/// It names no finding that is left, since that may be a weakness which is not public yet.
fn page(report: &FixReport, fixes: &AcceptedFixes) -> String {
    let mut counts = BTreeMap::<_, [usize; 2]>::new();
    for (column, findings) in [&fixes.tested, &fixes.untested].into_iter().enumerate() {
        for finding in findings {
            counts.entry(&finding.assertion).or_default()[column] += 1;
        }
    }
    let last = report.attempts.iter().rfind(|attempt| attempt.accepted().is_some());
    let mut page = "A fresh scan lacks these findings, and has no new one. ".to_owned();
    page += &match last.and_then(|attempt| attempt.record.verification.as_ref()) {
        Some(seen) if seen.tests_passed > 0 => format!(
            "On the last commit {} test(s) pass, and {} failed before the fixes too.",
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
