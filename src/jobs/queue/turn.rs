//! Gives a task its turn: starts a supervisor for its run, and looks at the run when that has ended.
//!
//! The supervisor is a copy of this program, so that a run's failure, or its memory, is never the queue's.

use std::ffi::OsStr;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::folder::QueueFolder;
use super::rules::turn_order::TurnOrder;
use super::rules::types::{QueueInput, TurnEnding};
use super::run_report;
use crate::checks::remote::address;
use crate::git::repository::Repository;
use crate::host::fs::files;
use crate::host::process::cancel::CancelToken;
use crate::host::process::tied_copy;
use crate::model::settings::Settings;

pub const SUBCOMMAND: &str = "__turn";

/// What all turns of one `queue run` have in common.
#[derive(Clone, Serialize, Deserialize)]
pub struct QueueCommand {
    /// Those of each new run.
    pub settings: Settings,
    pub is_uncontained: bool,
    /// The subcommand and the names of its options, for each run's record.
    pub typed: String,
    pub claimed: Option<String>,
}

/// The content of a turn's file.
#[derive(Serialize, Deserialize)]
pub struct TurnFile {
    pub order: TurnOrder,
    pub command: QueueCommand,
}

pub fn give(repository: &Repository, turn: &TurnFile, cancel_token: &CancelToken) -> QueueInput {
    let refusal = |error: anyhow::Error| TurnEnding::Refused(format!("{error:#}"));
    let order = &turn.order;
    let ending = supervise(repository, turn, cancel_token).unwrap_or_else(refusal);
    match run_report::read(&repository.runs().find(&order.run_id.0)) {
        Ok(report) => QueueInput::TurnEnded(order.spec.id, ending, report),
        Err(error) => QueueInput::TurnEnded(order.spec.id, refusal(error), None),
    }
}

fn supervise(repository: &Repository, turn: &TurnFile, cancel_token: &CancelToken) -> Result<TurnEnding> {
    let folder = QueueFolder::of(repository);
    let id = turn.order.spec.id;
    let file = folder.turn_file(id);
    files::replace(&file, serde_json::to_vec(turn)?)?;
    let arguments = [OsStr::new(SUBCOMMAND), repository.root.as_ref(), file.as_ref()];
    let output = tied_copy::run(
        &arguments,
        address::typed_credentials(),
        &folder.turn_log(id),
        cancel_token,
    )?;
    files::remove(&file)?;
    let complaint = String::from_utf8_lossy(&output.stdout).trim().to_owned();
    Ok(if output.status.success() {
        TurnEnding::Done
    } else if complaint.is_empty() {
        TurnEnding::Died
    } else {
        TurnEnding::Refused(complaint)
    })
}
