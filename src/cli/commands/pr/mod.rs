//! `autocode pr`

mod feedback;
mod follow;
mod of_fix;
mod publish;
mod sending;

use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::Args;

use crate::cli::global_options::GlobalOptions;
use crate::cli::job::find::JobWithAResult;

// The arguments of `autocode pr`.
#[derive(Args)]
pub struct PullRequestArguments {
    #[command(flatten)]
    publishing: sending::PublishFlags,
    /// Then watch it: mend what its checks and its maintainers find, prove that, and push again
    #[arg(long, conflicts_with = "dry_run")]
    follow: bool,
    #[command(flatten)]
    limits: follow::FollowLimits,
}

pub fn main(global: &GlobalOptions, arguments: &PullRequestArguments) -> Result<ExitCode> {
    let session = match JobWithAResult::find(global)? {
        JobWithAResult::Run(session) => session,
        JobWithAResult::Fix(fix) => {
            ensure!(
                !arguments.follow,
                "--follow needs a Builder, and a fix has none. Leave it out."
            );
            of_fix::publish(global, &fix, &arguments.publishing)?;
            return Ok(ExitCode::SUCCESS);
        }
    };
    if arguments.follow {
        return follow::follow(&session, &arguments.publishing, &arguments.limits);
    }
    publish::publish(&session, &arguments.publishing)?;
    Ok(ExitCode::SUCCESS)
}
