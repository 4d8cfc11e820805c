//! Pauses or cancels a job of any kind.

use anyhow::Result;
use serde::de::IgnoredAny;

use super::interface::Job;
use crate::journal::database::WriterLock;
use crate::journal::inbox::Inbox;
use crate::model::control::ControlRequest;

/// Returns once the job has stopped. The result is false if a supervisor recorded the stop, or if it was there before.
pub fn stop_and_wait(job: &mut dyn Job, control: ControlRequest) -> Result<bool> {
    let lock = match WriterLock::try_take(job.folder())? {
        Some(lock) => lock,
        None => {
            // The request outlasts this command, so the job stops even if nobody waits for that.
            job.send(control)?;
            WriterLock::wait(job.folder())?
        }
    };
    // The supervisor may have left before it read the request, which must not then stop a later resume.
    Inbox::of(job.folder()).drain(|IgnoredAny| Ok(()))?;
    job.stop_at_rest(lock, control)
}
