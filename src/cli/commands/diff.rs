//! `autocode diff`

use std::io::{self, IsTerminal};
use std::process::ExitCode;

use anyhow::Result;
use clap::Args;
use serde_json::json;

use crate::cli::global_options::GlobalOptions;
use crate::cli::output::terminal;
use crate::cli::session::RunSession;
use crate::jobs::run::views::diff;

// The arguments of `autocode diff`.
#[derive(Args)]
pub struct DiffArguments {
    /// Show only which files have changed, and by how much
    #[arg(long)]
    stat: bool,
}

pub fn main(global: &GlobalOptions, arguments: &DiffArguments) -> Result<ExitCode> {
    let (session, state) = RunSession::look(global)?;
    let repository = &session.repository;
    let base = &state.start.origin().commit;
    let source = &state.source().commit;
    if !global.json && state.running().is_some_and(|attempt| attempt.role.edits()) {
        terminal::note("An agent is at work. Its edits will show here when its attempt has ended.");
    }
    if global.json {
        let files = diff::mark(repository.diff_by_file(base, source)?, None);
        terminal::json(&json!({"run_id": state.start.run_id, "base": base, "source": source, "files": files}))?;
    } else if state.start.origin().tree == state.source().tree {
        terminal::note("This run has saved no change so far.");
    } else if arguments.stat {
        terminal::print(&terminal::plain(&repository.diff_stat(base, source)?));
    } else if io::stdout().is_terminal() {
        terminal::print(&terminal::plain(&repository.diff(base, source)?));
    } else {
        terminal::write_bytes(&repository.exact_diff(base, source)?);
    }
    Ok(ExitCode::SUCCESS)
}
