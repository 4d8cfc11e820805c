//! `autocode scan`

use std::process::ExitCode;

use anyhow::{Result, anyhow};
use clap::Args;
use serde_json::json;

use crate::cli::global_options::GlobalOptions;
use crate::cli::options::check_flags::LocalCheckFlags;
use crate::cli::options::finding_filter::FindingFilterFlags;
use crate::cli::options::fix_options::ScanOptions;
use crate::cli::output::{self, terminal};
use crate::cli::refusals::recorded;
use crate::host::process::signals;
use crate::jobs::fix::work::{sarif, scan};

// The arguments of `autocode scan`.
#[derive(Args)]
pub struct ScanArguments {
    /// Print SARIF
    #[arg(long, conflicts_with = "json")]
    sarif: bool,
    #[command(flatten)]
    options: ScanOptions,
    #[command(flatten)]
    filter: FindingFilterFlags,
    #[command(flatten)]
    checks: LocalCheckFlags,
}

pub fn main(global: &GlobalOptions, arguments: ScanArguments) -> Result<ExitCode> {
    recorded(global, |repository, progress| {
        let setup = arguments.options.into_config(
            repository,
            arguments.checks.into(),
            arguments.filter,
            "default",
            progress,
        )?;
        let logs = tempfile::tempdir()?;
        let (cancel_token, _listening) = signals::cancel_token()?;
        let mut findings =
            scan::checkout(&setup, logs.path(), &cancel_token).map_err(|error| anyhow!(error.into_stop().detail))?;
        progress.finish();
        let passed_over = findings.extract_if(.., |finding| finding.is_passed_over).count();
        if global.json {
            terminal::json(&json!({"findings": findings.iter().map(|finding| &finding.summary).collect::<Vec<_>>()}))?;
        } else if arguments.sarif {
            terminal::json(&sarif::export::document(&findings))?;
        } else {
            terminal::print(&output::findings::table(
                &findings,
                passed_over,
                setup.profile.commands(),
            ));
        }
        Ok(if findings.is_empty() {
            ExitCode::SUCCESS
        } else {
            ExitCode::FAILURE
        })
    })
}
