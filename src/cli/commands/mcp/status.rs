//! The `status` tool: `status --json`, with nothing that a decision could be made with.

use anyhow::{Context, Result};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::cli::global_options::GlobalOptions;
use crate::cli::session::RunSession;
use crate::jobs::run::rules::summaries::status::RunStatusReport;
use crate::journal::folders;

/// A list of what is shown, so that a token under a new key stays out.
const SHOWN: &str = "run_id workflow package branch request started_at phase status conclusion stop_reason needs \
                     supervisor_alive completion_current unproven merged contract milestones attempts recoveries cost \
                     findings evidence";
const SHOWN_OF_A_NEED: &str = "kind questions criteria";
const MAX_RUNS: usize = 20;

// The parameters of the tool. Its doc comments are shown to a model.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Call")]
pub struct McpStatusParameters {
    /// One of the result's `recent_runs`. Leave out for the one unfinished run, else the newest.
    run_id: Option<String>,
}

pub fn read(mut global: GlobalOptions, call: McpStatusParameters) -> Result<Value> {
    let folders = global.project()?.runs().all();
    // An id is looked up and never joined to a path, which could lead to another project.
    if let Some(id) = call.run_id {
        let found = folders.iter().find(|folder| folders::id_of(folder).0 == id);
        global.run_dir = Some(found.with_context(|| format!("This project has no run {id}."))?.clone());
    }
    let (session, state) = RunSession::look(&global)?;
    let mut status = json!(RunStatusReport::new(&state, &session.live_info(&state)?));
    keep(&mut status, SHOWN);
    keep(&mut status["needs"], SHOWN_OF_A_NEED);
    status["recent_runs"] = folders
        .iter()
        .take(MAX_RUNS)
        .map(|folder| folders::id_of(folder).0)
        .collect();
    Ok(status)
}

fn keep(value: &mut Value, keys: &str) {
    if let Some(object) = value.as_object_mut() {
        object.retain(|key, _| keys.split(' ').any(|kept| kept == key));
    }
}
