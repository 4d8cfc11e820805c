//! The side of the copy that `--detach` leaves running.

use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::Result;

use super::{queue, resume};
use crate::cli::detach::{DetachHandshake, DetachRequest};
use crate::cli::exit_code::STOPPED;
use crate::cli::job::find::FoundJob;
use crate::cli::output::terminal;
use crate::cli::session::RunSession;
use crate::jobs::queue::folder::QueueFolder;

pub fn main(arguments: &[OsString]) -> ExitCode {
    terminal::start_logging();
    supervise(arguments).unwrap_or_else(|error| {
        // This reaches the starter if that still waits, and else the log.
        terminal::print(&terminal::plain(&format!("{error:#}")));
        ExitCode::from(STOPPED)
    })
}

fn supervise(arguments: &[OsString]) -> Result<ExitCode> {
    let detach_request = DetachRequest::receive(arguments)?;
    let global = detach_request.global_options();
    if let Some(invocation) = detach_request.invocation()
        && global
            .project()
            .is_ok_and(|project| QueueFolder::of(&project).path() == detach_request.job_folder)
    {
        return queue::run::in_the_background(&global, &invocation);
    }
    if let Some(job) = FoundJob::other_than_a_run(&global, &detach_request.job_folder) {
        return resume::continue_job(&global, job, detach_request.invocation());
    }
    let session = RunSession::at(&global, global.project()?, detach_request.job_folder);
    let mut journal = session.open()?;
    journal.follow(Box::new(DetachHandshake));
    session.resume_job(journal)
}
