//! What is said of a run before it begins: where it works, and with what.

use std::path::Path;

use super::page::TextPage;
use super::terminal::{DIM, plain, styled};
use crate::cli::new_run::NewRunRequest;
use crate::jobs::run::rules::types::event::RunStart;
use crate::jobs::run::rules::types::workflow::Workflow;
use crate::model::ids::list;
use crate::model::settings::Settings;

pub fn opening(start: &RunStart) -> String {
    let place = place(start);
    let dirty = if start.workspace().is_dirty() {
        ", with your uncommitted changes"
    } else {
        ""
    };
    let mut text = format!("Starting {place}{dirty}. {}", terms(&start.settings));
    if let Some(work) = &start.adopted {
        let [base, source] = [&start.base.commit, &work.source.commit];
        text += &format!("\nIt adopts {base:.12}..{source:.12}, and nothing that is uncommitted in your checkout.");
    }
    if let Some(earlier) = &start.follows {
        text += &format!("\nIt follows up run {}.", earlier.run_id);
    }
    styled(DIM, plain(&text))
}

/// The engines, and each setting that a person should know of before any agent runs.
pub(super) fn terms(settings: &Settings) -> String {
    let mut text = format!("Engine: {}.", routes(settings));
    if let Some(fallback) = &settings.fallback {
        text += &format!("\nDuring a limit, work goes to {fallback}.");
    }
    if let judges @ [_, ..] = &settings.second_opinions_on_the_fallback[..] {
        text += &format!(" What is built there may be judged by {}.", list(judges));
    }
    if let Some(package) = &settings.package {
        text += &format!("\nThe change and its tests are held to {package}.");
    }
    if let services @ [_, ..] = &settings.services[..] {
        text += &format!("\nEach check and agent gets its own {}.", list(services));
    }
    if let allowances @ [_, ..] = &settings.allowances()[..] {
        text += &format!("\nThe sandbox is widened by {}.", list(allowances));
    }
    if let Some(command) = &settings.notify_command {
        text += &format!("\nAt each stop this runs, outside the sandbox: {command}");
    }
    text
}

pub(super) fn place(start: &RunStart) -> String {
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

pub fn preview(project: &Path, new_run: &NewRunRequest, suite: Option<&str>, obstacle: Option<&str>) -> String {
    let mut page = TextPage::default();
    let NewRunRequest {
        workflow,
        in_place,
        settings,
        ..
    } = new_run;
    page.title("Dry run: nothing was started or written");
    page.field("Project", &project.to_string_lossy());
    if let Some(name) = &settings.package {
        page.field("Package", name);
    }
    page.field("Workflow", workflow.name());
    if workflow.builds() {
        page.field(
            "Builds in",
            if *in_place {
                "your checkout"
            } else {
                "a worktree and a branch of its own"
            },
        );
        let may_be_small =
            *workflow == Workflow::Bugfix && !in_place && new_run.issue.is_none() && settings.approves_small_fixes();
        let yours = if may_be_small {
            "by you, or by policy for a small fix"
        } else {
            "by you"
        };
        let is_by_policy = settings.approve_by_policy || new_run.is_quick;
        page.field("Approval", if is_by_policy { "by policy" } else { yours });
    }
    page.field("Engine", &routes(settings));
    page.field("Suite", suite.filter(|suite| !suite.is_empty()).unwrap_or("none"));
    if let Some(command) = &settings.setup_command {
        page.field("Set-up", command);
    }
    for command in &settings.checks {
        page.field("Check", command);
    }
    if let Some(command) = &settings.notify_command {
        page.field("Notify", command);
    }
    page.field("Sandbox", obstacle.unwrap_or("bubblewrap"));
    page.into()
}
