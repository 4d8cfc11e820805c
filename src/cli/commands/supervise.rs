//! The side of the copy that `--detach` leaves running.

use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::Result;

use super::resume;
use crate::cli::detach::{Handover, Handshake};
use crate::cli::exit_code::STOPPED;
use crate::cli::job::find::FoundJob;
use crate::cli::output::terminal;
use crate::cli::session::RunSession;

pub fn main(arguments: &[OsString]) -> ExitCode {
    terminal::start_logging();
    supervise(arguments).unwrap_or_else(|error| {
        // This reaches the starter if that still waits, and else the log.
        terminal::print(&terminal::plain(&format!("{error:#}")));
        ExitCode::from(STOPPED)
    })
}

fn supervise(arguments: &[OsString]) -> Result<ExitCode> {
    let handover = Handover::receive(arguments)?;
    let global = handover.global_options();
    if let Some(job) = FoundJob::other_than_a_run(&global, &handover.job_folder) {
        return resume::continue_job(&global, job, handover.invocation());
    }
    let session = RunSession::at(&global, global.project()?, handover.job_folder);
    let mut journal = session.open()?;
    journal.follow(Box::new(Handshake));
    session.resume_job(journal)
}
