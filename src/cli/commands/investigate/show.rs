//! `autocode investigate show`, which is also how the other subcommands end.

use std::process::ExitCode;

use anyhow::Result;

use crate::cli::exit_code::STOPPED;
use crate::cli::global_options::GlobalOptions;
use crate::cli::output;
use crate::jobs::investigate::rules::job::{InvestigationRecord, InvestigationStatus};
use crate::jobs::investigate::work::service::LOCAL_OWNER;

pub fn show(global: &GlobalOptions, job: &InvestigationRecord) -> Result<()> {
    global.tell(job, || output::investigation::job(job, &selector(global, job)))
}

/// The flags that a later command needs to reach this job.
fn selector(global: &GlobalOptions, job: &InvestigationRecord) -> String {
    let mut flags = String::new();
    if let Some(root) = &global.workspace {
        flags += &format!(
            " --workspace {}",
            shlex::try_quote(&root.to_string_lossy()).unwrap_or_default()
        );
    }
    if job.owner != LOCAL_OWNER {
        flags += &format!(" --owner {}", job.owner);
    }
    flags
}

pub fn exit_code(job: &InvestigationRecord) -> ExitCode {
    if job.status == InvestigationStatus::Complete {
        ExitCode::SUCCESS
    } else {
        STOPPED.into()
    }
}
