//! `autocode scan`

use std::process::ExitCode;

use anyhow::{Result, anyhow};
use clap::Args;
use serde_json::json;

use super::check_flags::LocalFlags;
use super::refusals::recorded;
use super::remediation::ScanOptions;
use super::{Common, terminal, view};
use crate::host::signals;
use crate::remediation::lifecycle::stop_for;
use crate::remediation::{sarif, scan};

#[derive(Args)]
pub struct Arguments {
    /// Print SARIF
    #[arg(long, conflicts_with = "json")]
    sarif: bool,
    #[command(flatten)]
    options: ScanOptions,
    #[command(flatten)]
    checks: LocalFlags,
}

pub fn main(common: &Common, arguments: Arguments) -> Result<ExitCode> {
    recorded(common, |repository, progress| {
        let setup = arguments.options.setup(repository, arguments.checks.into(), "default", progress)?;
        let logs = tempfile::tempdir()?;
        let (leash, _listening) = signals::leash()?;
        let findings = scan::checkout(&setup, logs.path(), &leash).map_err(|error| anyhow!(stop_for(error)))?;
        progress.finish();
        if common.json {
            terminal::json(&json!({"findings": findings.iter().map(|finding| &finding.summary).collect::<Vec<_>>()}))?;
        } else if arguments.sarif {
            terminal::json(&sarif::export::document(&findings))?;
        } else {
            terminal::print(&view::findings::table(&findings));
        }
        Ok(if findings.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    })
}
