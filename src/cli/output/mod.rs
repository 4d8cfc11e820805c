//! What a person reads: the plan, a run's status and its result. Each ends with the next command.

mod analysis;
pub mod findings;
pub mod investigation;
mod message;
mod page;
mod plan;
pub mod progress;
mod proof;
mod result;
mod review;
mod status;
pub mod terminal;

use std::path::Path;

use super::commands::run::NewRunRequest;
use crate::jobs::run::rules::state::RunState;
use crate::jobs::run::rules::summaries::analysis_report::AnalysisEvidence;
use crate::jobs::run::rules::summaries::live_run_info::LiveRunInfo;
use crate::jobs::run::rules::types::event::Start;
use crate::jobs::run::rules::types::step::Step;
use crate::jobs::run::rules::types::workflow::Workflow;
use crate::model::ids::list;
use crate::model::settings::Settings;
use terminal::{DIM, plain, styled};

pub use message::{message, said};
pub use page::TextPage;
pub use plan::plan;
pub use proof::verification;
pub use review::{dossier, pending};
pub use status::{activity, headline, status};

/// The view for a run that has just stopped.
pub fn stop(state: &RunState, around: &LiveRunInfo) -> String {
    let view = match state.step() {
        Step::Approval if state.pause().is_none() => plan(state, around),
        Step::Complete if around.completion_current => match AnalysisEvidence::of(state) {
            Some(outcome) => analysis::outcome(&outcome, state, around),
            None => result::result(state, around),
        },
        _ => status(state, around),
    };
    format!("\n{view}")
}

pub fn opening(start: &Start) -> String {
    let place = place(start);
    let dirty = if start.workspace().is_dirty() { ", with your uncommitted changes" } else { "" };
    let mut text = format!("Starting {place}{dirty}. Engine: {}.", routes(&start.settings));
    if let Some(package) = &start.settings.package {
        text += &format!("\nThe change and its tests are held to {package}.");
    }
    if let allowances @ [_, ..] = &start.settings.allowances()[..] {
        text += &format!("\nThe boundary is widened by {}.", list(allowances));
    }
    if let Some(command) = &start.settings.notify_command {
        text += &format!("\nAt each stop this runs, outside the boundary: {command}");
    }
    styled(DIM, plain(&text))
}

fn place(start: &Start) -> String {
    match start.workspace().branch() {
        Some(branch) => format!("on branch {branch}"),
        None if start.in_place => "in place".to_owned(),
        None if start.against.is_some() => {
            format!("read-only, on {:.12}..{:.12}", start.origin().commit, start.base.commit)
        }
        None => format!("read-only, on {:.12}", start.base.commit),
    }
}

fn routes(settings: &Settings) -> String {
    let mut routes: Vec<_> = settings.routes.values().collect();
    routes.dedup();
    match routes[..] {
        [only] => only.to_string(),
        _ => list(settings.routes.iter().map(|(role, route)| format!("{role} {route}"))),
    }
}

pub fn preview(project: &Path, order: &NewRunRequest, suite: Option<&str>, obstacle: Option<&str>) -> String {
    let (mut page, NewRunRequest { workflow, in_place, settings, .. }) = (TextPage::default(), order);
    page.title("Dry run: nothing was started or written");
    page.field("Project", &project.to_string_lossy());
    settings.package.iter().for_each(|name| page.field("Package", name));
    page.field("Workflow", workflow.name());
    if workflow.builds() {
        page.field("Builds in", if *in_place { "your checkout" } else { "a worktree and a branch of its own" });
        let may_be_small =
            *workflow == Workflow::Bugfix && !in_place && order.issue.is_none() && settings.approves_small_fixes();
        let yours = if may_be_small { "by you, or by policy for a small fix" } else { "by you" };
        page.field("Approval", if settings.approve_by_policy { "by policy" } else { yours });
    }
    page.field("Engine", &routes(settings));
    page.field("Suite", suite.filter(|suite| !suite.is_empty()).unwrap_or("none"));
    settings.setup_command.iter().for_each(|command| page.field("Set-up", command));
    settings.checks.iter().for_each(|command| page.field("Check", command));
    settings.notify_command.iter().for_each(|command| page.field("Notify", command));
    page.field("Sandbox", obstacle.unwrap_or("bubblewrap"));
    page.into()
}
