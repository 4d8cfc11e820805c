//! `autocode runs`

use std::process::ExitCode;

use anyhow::Result;
use serde_json::{Value, json};

use crate::cli::global_options::GlobalOptions;
use crate::cli::output::{self, terminal};
use crate::cli::session::RunSession;
use crate::jobs::run::rules::state::RunState;
use crate::jobs::run::rules::summaries::status::RunStatusReport;
use crate::jobs::run::store::run_list;
use crate::journal::folders;

/// The keys of a status that are too long for a list.
const DETAILS: [&str; 5] = ["contract", "attempts", "findings", "approvals", "evidence"];

/// One run, as JSON and as the cells of a line.
struct RunListRow {
    document: Value,
    id: String,
    status: String,
    cost: String,
    task: String,
}

pub fn main(global: &GlobalOptions) -> Result<ExitCode> {
    let repository = global.project()?;
    let default = run_list::current(&repository.runs()).map(|(run_dir, _)| run_dir);
    let mut rows = Vec::new();
    for (run_dir, state) in run_list::all(&repository.runs()) {
        let id = folders::id_of(&run_dir).0;
        let is_the_default = default.as_ref() == Some(&run_dir);
        let session = RunSession::at(global, repository.clone(), run_dir).known_as_the_default(is_the_default);
        let row = state.and_then(|state| row_of(&session, &state, &id));
        // One damaged run must not hide the others.
        rows.push(row.unwrap_or_else(|error| unreadable_row(id, &error)));
    }
    if global.json {
        let runs: Vec<_> = rows.into_iter().map(|row| row.document).collect();
        terminal::json(&json!({"runs": runs}))?;
    } else if rows.is_empty() {
        terminal::print("No runs yet. Start one: autocode run 'what you want done'");
    } else {
        let width = rows.iter().map(|row| row.status.len()).max().unwrap_or(0);
        let mut text = String::new();
        for RunListRow {
            id, status, cost, task, ..
        } in &rows
        {
            text += &format!("{id}  {status:width$}  {cost:>7}  {task}\n");
        }
        terminal::print(&text);
    }
    Ok(ExitCode::SUCCESS)
}

fn row_of(session: &RunSession, state: &RunState, id: &str) -> Result<RunListRow> {
    let live_info = session.live_info(state)?;
    let status = RunStatusReport::new(state, &live_info);
    let mut document = json!(status);
    if let Some(keys) = document.as_object_mut() {
        keys.retain(|key, _| !DETAILS.contains(&key.as_str()));
    }
    Ok(RunListRow {
        document,
        id: id.to_owned(),
        status: output::headline(&status),
        cost: status.cost.brief(),
        task: terminal::line(status.request, 50),
    })
}

fn unreadable_row(id: String, error: &anyhow::Error) -> RunListRow {
    RunListRow {
        document: json!({"run_id": id, "status": "UNREADABLE", "stop_reason": format!("{error:#}")}),
        id,
        status: "UNREADABLE".to_owned(),
        cost: String::new(),
        task: terminal::line(&error.root_cause().to_string(), 50),
    }
}
