//! `autocode cancel`

use std::process::ExitCode;

use anyhow::Result;

use crate::cli::global_options::GlobalOptions;
use crate::cli::job::control;
use crate::cli::job::find::FoundJob;
use crate::model::control::ControlRequest;

pub fn main(global: &GlobalOptions) -> Result<ExitCode> {
    let mut found = FoundJob::find_for_certain(global)?;
    let job = found.job();
    let is_news = control::stop_and_wait(job, ControlRequest::Cancel)?;
    job.show_stop()?;
    // A supervisor that took the request has told of the end itself.
    if is_news {
        job.notify();
    }
    Ok(ExitCode::SUCCESS)
}
