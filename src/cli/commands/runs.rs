//! `autocode runs`

use std::process::ExitCode;

use anyhow::Result;
use serde_json::{Value, json};

use crate::cli::Common;
use crate::cli::output::terminal;
use crate::cli::session::{self, RunSession};
use crate::jobs::run::rules::summaries::status::Status;
use crate::jobs::run::store::run_list;
use crate::journal::folders;

pub fn main(common: &Common) -> Result<ExitCode> {
    let repository = session::project(common)?;
    let (mut rows, mut lines) = (Vec::<Value>::new(), Vec::new());
    let default = run_list::current(&repository.runs()).map(|(run_dir, _)| run_dir);
    for (run_dir, state) in run_list::all(&repository.runs()) {
        let id = folders::id_of(&run_dir).0;
        let is_the_default = default.as_ref() == Some(&run_dir);
        let session = RunSession::at(common, repository.clone(), run_dir).known_as_the_default(is_the_default);
        match state.and_then(|state| Ok((session.live_info(&state)?, state))) {
            Ok((around, state)) => {
                let status = Status::new(&state, &around);
                lines.push([
                    id,
                    crate::cli::output::headline(&status),
                    status.cost.brief(),
                    terminal::line(status.request, 50),
                ]);
                let Value::Object(mut row) = json!(status) else { continue };
                row.retain(|key, _| {
                    !["contract", "attempts", "findings", "approvals", "evidence"].contains(&key.as_str())
                });
                rows.push(row.into());
            }
            // One damaged run must not hide the others.
            Err(error) => {
                rows.push(json!({"run_id": id, "status": "UNREADABLE", "stop_reason": format!("{error:#}")}));
                lines.push([
                    id,
                    "UNREADABLE".to_owned(),
                    String::new(),
                    terminal::line(&error.root_cause().to_string(), 50),
                ]);
            }
        }
    }
    if common.json {
        terminal::json(&json!({"runs": rows}))?;
    } else if lines.is_empty() {
        terminal::print("No runs yet. Start one: autocode run 'what you want done'");
    } else {
        let width = lines.iter().map(|[_, status, ..]| status.len()).max().unwrap_or(0);
        let lines = lines.iter().map(|[id, status, cost, task]| format!("{id}  {status:width$}  {cost:>7}  {task}"));
        terminal::print(&lines.collect::<Vec<_>>().join("\n"));
    }
    Ok(ExitCode::SUCCESS)
}
