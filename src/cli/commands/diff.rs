//! `autocode diff`

use std::io::{self, IsTerminal};
use std::process::ExitCode;
use std::slice;

use anyhow::Result;
use clap::Args;
use serde_json::json;

use crate::cli::global_options::GlobalOptions;
use crate::cli::output::terminal;
use crate::cli::session::RunSession;
use crate::git::repository::Repository;
use crate::git::workspace::Workspace;
use crate::jobs::run::rules::state::RunState;
use crate::jobs::run::views::diff;
use crate::model::ids::{Revision, Role};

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
    let saved = state.source();
    let now = with_unsaved_edits(repository, &state).unwrap_or_else(|error| {
        terminal::note(&format!(
            "A Builder's edits cannot be read just now, and are left out: {error:#}"
        ));
        saved.clone()
    });
    let source = &now.commit;
    let has_unsaved_edits = now.tree != saved.tree;
    if has_unsaved_edits && !global.json {
        terminal::note("This includes work that is still under way, and that nothing has checked.");
    }
    if global.json {
        terminal::json(&json!({
            "run_id": state.start.run_id,
            "base": base,
            "source": saved.commit,
            "has_unsaved_edits": has_unsaved_edits,
            "files": diff::mark(repository.diff_by_file(base, source)?, None),
        }))?;
    } else if state.start.origin().tree == now.tree {
        terminal::note("This run has made no change so far.");
    } else if arguments.stat {
        terminal::print(&terminal::plain(&repository.diff_stat(base, source)?));
    } else if io::stdout().is_terminal() {
        terminal::print(&terminal::plain(&repository.diff(base, source)?));
    } else {
        terminal::write_bytes(&repository.exact_diff(base, source)?);
    }
    Ok(ExitCode::SUCCESS)
}

/// The run's source, with the edits of a Builder whose attempt has not ended, or with those of a batch.
fn with_unsaved_edits(repository: &Repository, state: &RunState) -> Result<Revision> {
    let config = state.start.workspace();
    let workspace = Workspace::of(repository, &config);
    let source = state.source();
    if let Some(batch) = &state.batch {
        let members = batch.members.iter().filter(|member| !member.is_deferred);
        let builders: Vec<_> = members
            .map(|member| workspace.of_member(&config, batch.number, &member.id))
            .collect();
        return workspace.with_edits_of(&builders, &batch.baseline, source);
    }
    if state.running().is_some_and(|attempt| attempt.role == Role::Builder) {
        return workspace.with_edits_of(slice::from_ref(&workspace), source, source);
    }
    Ok(source.clone())
}
