//! A job, a list of them, and a standing policy.

use anstyle::Style;
use anyhow::Result;

use super::page::TextPage;
use super::terminal::{BOLD, DIM, NOTICE};
use crate::jobs::investigate::rules::job::{InvestigationRecord, InvestigationStatus, ScienceWorkflowRun};
use crate::jobs::investigate::rules::policy::PolicyRevision;
use crate::jobs::investigate::work::report::words;
use crate::model::ids;
use crate::model::spelling::{spelled, worded};

/// `selector` is the flags that lead to it.
pub fn job(job: &InvestigationRecord, selector: &str) -> String {
    let mut page = TextPage::default();
    let used = job.usage;
    page.heading(&format!("{} of {}: {}", job.id, job.workflow_id, worded(&job.status)));
    if let Some(why) = &job.stop_reason {
        page.styled(NOTICE, why);
    }
    if let Some(shown) = &job.presentation {
        page.text(&words(&shown.summary, str::to_owned));
    }
    for claim in &job.claims {
        page.gap();
        page.row(
            BOLD,
            &format!("{} ", claim.id),
            BOLD,
            &format!("{}: {}", worded(&claim.verdict), claim.subject),
        );
        page.row(DIM, "   ", Style::new(), &words(&claim.statement, str::to_owned));
        let conflicts = claim
            .conflicts_with
            .iter()
            .map(|other| format!("conflicts with {other}"));
        page.row(
            DIM,
            "   ",
            DIM,
            &ids::list(claim.labels.iter().map(worded).chain(conflicts)),
        );
    }
    page.gap();
    let failed = job.analyses.iter().filter(|analysis| analysis.error.is_some()).count();
    page.field(
        "Record",
        &format!(
            "{} analyses ({failed} failed), {} source(s), {} error(s)",
            job.analyses.len(),
            job.sources.len(),
            job.errors.len()
        ),
    );
    page.field(
        "Used",
        &format!(
            "{} steps, {} turns, {} tokens, {} s, the holdout {} time(s)",
            used.steps,
            used.provider_calls,
            used.tokens,
            used.milliseconds / 1000,
            used.holdout_uses
        ),
    );
    let floor = if used.unpriced_calls > 0 { "at least " } else { "" };
    page.field("Cost", &format!("{floor}${:.2}", used.cost_usd));
    page.field("Engine", &job.engine);
    let next = match job.status {
        InvestigationStatus::Running => "show",
        status if status.is_final() => "export",
        _ => "resume",
    };
    page.command("Next", &format!("autocode investigate {next} {}{selector}", job.id));
    page.into()
}

pub fn list(jobs: &[InvestigationRecord]) -> String {
    let mut page = TextPage::default();
    for job in jobs {
        page.verbatim(
            Style::new(),
            &format!(
                "{}  {:16}  {}  {} claim(s)",
                job.id,
                spelled(&job.status),
                job.workflow_id,
                job.claims.len()
            ),
        );
    }
    if jobs.is_empty() {
        page.text("There is no job yet. Try: autocode investigate demo");
    }
    page.into()
}

fn to_delegate(workflow: &str) -> String {
    format!(
        "autocode investigate policy {} --set enabled=true --set share_with_provider=true",
        shlex::try_quote(workflow).unwrap_or_default()
    )
}

pub fn uninvestigated(workflow: &str, run: &ScienceWorkflowRun) -> String {
    let mut page = TextPage::default();
    page.title(&format!("{} is sealed, and no model was called", run.report_id));
    page.field("Report", &format!("{}, SHA-256 {}", run.outputs[0], run.report_sha256));
    page.text("To send its files and results to your engine's provider, and have it investigated:");
    page.command("First", &to_delegate(workflow));
    page.command("Then", &format!("autocode investigate start {}", run.report_id));
    page.into()
}

pub fn policy(workflow: &str, current: &PolicyRevision) -> Result<String> {
    let mut page = TextPage::default();
    page.title(&match &current.actor {
        Some(actor) => format!("Revision {}, by {actor}", current.revision),
        None => "Revision 0: the defaults".to_owned(),
    });
    for line in toml::to_string(&current.policy)?.lines() {
        page.verbatim(Style::new(), line);
    }
    if !current.policy.delegates() {
        page.gap();
        page.command("To turn on ", &to_delegate(workflow));
    }
    Ok(page.into())
}
