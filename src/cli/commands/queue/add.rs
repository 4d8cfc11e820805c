//! `autocode queue add`

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::Args;
use serde_json::json;

use crate::cli::global_options::GlobalOptions;
use crate::cli::options::issue::{self, TaskText};
use crate::cli::output::terminal;
use crate::git::repository::Repository;
use crate::host::net::github::GitHubClient;
use crate::host::net::github_api::GitHubApi;
use crate::jobs::queue::folder::QueueFolder;
use crate::jobs::queue::rules::types::{MAX_TASKS, QueueInput, TaskSpec};
use crate::jobs::queue::store;
use crate::jobs::run::rules::types::workflow::Workflow;
use crate::model::ids::{TaskId, list};

// The arguments of `autocode queue add`.
#[derive(Args)]
pub struct QueueAddArguments {
    /// What you want done. With --issue or --label, it is added to each issue's text
    #[arg(conflicts_with = "task_file")]
    task: Option<String>,
    /// Read the task from a file, or from stdin with -
    #[arg(long, value_name = "FILE")]
    task_file: Option<PathBuf>,
    /// Take the task from a GitHub issue, by its number or URL
    #[arg(long, value_name = "N", value_parser = issue::parse)]
    issue: Option<String>,
    /// Add each open issue that has this label and is not in the queue yet, oldest first
    #[arg(long, value_name = "LABEL", conflicts_with = "issue")]
    label: Option<String>,
    /// Start from this task's result (repeatable)
    #[arg(long, value_name = "ID", value_delimiter = ',')]
    after: Vec<TaskId>,
    /// For a small change: call only a Builder and a Tester, with no plan to approve
    #[arg(long)]
    quick: bool,
}

pub fn main(global: &GlobalOptions, repository: &Repository, mut arguments: QueueAddArguments) -> Result<ExitCode> {
    let folder = QueueFolder::of(repository);
    let own = issue::own_text(arguments.task, arguments.task_file.as_deref())?;
    let tasks = match &arguments.label {
        Some(label) => labelled(global, repository, label, &own)?,
        None => vec![issue::task(global, own, arguments.issue.as_deref(), Workflow::Build)?],
    };
    ensure!(
        tasks.iter().all(|task| !task.request.is_empty()),
        "The task is empty. Say what you want done: autocode queue add 'Fix ...'"
    );
    arguments.after.sort();
    arguments.after.dedup();

    let mut ids = Vec::new();
    let added = store::change(&folder, |queue| {
        let mut specs = Vec::new();
        for (TaskText { request, issue }, number) in tasks.into_iter().zip(queue.next_id().0..) {
            ids.push(TaskId(number));
            specs.push(TaskSpec {
                id: TaskId(number),
                request,
                issue,
                after: arguments.after.clone(),
                is_quick: arguments.quick,
            });
        }
        Ok(QueueInput::Add(specs))
    });
    added.context("Nothing was added")?;

    let only = if let [only] = &ids[..] { Some(only) } else { None };
    global.tell(&json!({"id": only, "ids": ids}), || match &ids[..] {
        [] => "Nothing was added, since each such issue is in the queue already.".to_owned(),
        _ if folder.has_a_supervisor() => format!("Added {}. The queue is running.", list(&ids)),
        _ => format!("Added {}. When all are in: autocode queue run", list(&ids)),
    })?;
    Ok(ExitCode::SUCCESS)
}

fn labelled(global: &GlobalOptions, repository: &Repository, label: &str, own: &str) -> Result<Vec<TaskText>> {
    // GitHub takes an empty label for no filter at all.
    ensure!(
        !label.split(',').any(|part| part.trim().is_empty()),
        "The label is empty."
    );
    let github = GitHubClient(&repository.root);
    let project = github.project().context("cannot find the repository on GitHub")?;
    let api = GitHubApi::for_project(&repository.root, &project);
    let urls = api.open_issues_with(label).context("cannot list the issues")?;
    ensure!(
        urls.len() <= MAX_TASKS,
        "{} issues have that label, and a queue holds {MAX_TASKS} tasks. Nothing was added.",
        urls.len()
    );
    ensure!(
        !urls.is_empty(),
        "No open issue of {} has the label {label}.",
        project.url
    );
    let queue = store::read(&QueueFolder::of(repository))?;
    let mut tasks = Vec::new();
    for url in &urls {
        match queue.task_for_issue(url) {
            Some(id) => terminal::note(&terminal::plain(&format!("{url} is in the queue already, as {id}."))),
            None => tasks.push(issue::task(global, own.to_owned(), Some(url), Workflow::Build)?),
        }
    }
    Ok(tasks)
}
