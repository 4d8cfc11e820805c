//! `autocode pr`

mod feedback;
mod follow;
mod publish;

use std::process::ExitCode;

use anyhow::Result;
use clap::Args;

use crate::cli::global_options::GlobalOptions;
use crate::cli::session::RunSession;

// The arguments of `autocode pr`.
#[derive(Args)]
pub struct PullRequestArguments {
    #[command(flatten)]
    publishing: publish::PublishFlags,
    /// Then watch it: mend what its checks and its maintainers find, prove that, and push again
    #[arg(long, conflicts_with = "dry_run")]
    follow: bool,
    #[command(flatten)]
    limits: follow::FollowLimits,
}

pub fn main(global: &GlobalOptions, arguments: &PullRequestArguments) -> Result<ExitCode> {
    let session = RunSession::find(global)?;
    if arguments.follow {
        return follow::follow(&session, &arguments.publishing, &arguments.limits);
    }
    publish::publish(&session, &arguments.publishing)?;
    Ok(ExitCode::SUCCESS)
}
