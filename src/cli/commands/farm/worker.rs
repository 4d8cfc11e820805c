//! `autocode farm worker`

use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, anyhow};
use clap::Args;

use crate::checks::remote::address;
use crate::checks::remote::worker::{self, FarmWorkerConfig};
use crate::cli::options::RunOptions;
use crate::cli::options::sandbox_flags::{CheckSandboxHelp, SandboxFlags};
use crate::cli::output::terminal;
use crate::host::process::cancel::CancelToken;
use crate::host::process::{cores, signals};
use crate::host::{self, sandbox};
use crate::model::settings::Settings;

// The arguments of `autocode farm worker`.
#[derive(Args)]
pub struct FarmWorkerArguments {
    /// The NATS server
    #[arg(long, value_name = "URL")]
    farm: String,
    /// Jobs at once [default: one for each core]
    #[arg(long, short, value_name = "N", value_parser = super::concurrency::parser())]
    jobs: Option<usize>,
    /// The name on its receipts [default: the host's, and the pid]
    #[arg(long, value_name = "NAME")]
    name: Option<String>,
    /// Seconds of a worker's silence before its jobs go to another. Give every worker the same
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = clap::value_parser!(u64).range(1..=3600))]
    deadline_seconds: u64,
    /// A host that set-ups may reach besides the package registries (repeatable)
    #[arg(long, value_name = "HOST")]
    allow_host: Vec<String>,
    #[command(flatten)]
    sandbox: SandboxFlags<CheckSandboxHelp>,
}

pub fn main(arguments: FarmWorkerArguments) -> Result<ExitCode> {
    let url = address::strip_credentials(&arguments.farm)?;
    let mut allowances = Settings::default();
    let mut flags = RunOptions::default();
    flags.sandbox = arguments.sandbox.into_run_flags();
    flags.allow_host = arguments.allow_host;
    flags.apply(&mut allowances, &std::env::current_dir()?)?;
    sandbox::bubblewrap().map_err(|obstacle| anyhow!("A worker contains every job, and cannot here: {obstacle}"))?;
    let name = arguments
        .name
        .unwrap_or_else(|| format!("{}-{}", host::name().unwrap_or_default(), std::process::id()));
    let slots = arguments.jobs.unwrap_or_else(cores::count);
    let drain = CancelToken::default();
    let abort = CancelToken::default();
    let cancel_tokens = [drain.clone(), abort.clone()];
    let _listening = signals::listen(move |_| {
        let [drain, abort] = &cancel_tokens;
        if drain.is_cancelled() {
            abort.cancel();
        } else {
            terminal::note("Finishing the running jobs. Another signal hands them back.");
            drain.cancel();
        }
        !abort.is_cancelled()
    })?;
    let ready = format!(
        "The worker {} takes {slots} job(s) at once from {url}.",
        terminal::line(&name, 80)
    );
    let config = FarmWorkerConfig {
        name,
        slots,
        deadline: Duration::from_secs(arguments.deadline_seconds),
        allowances,
        drain,
        abort,
    };
    let finished = worker::serve(&url, config, || terminal::note(&ready))?;
    terminal::note(&format!("Stopped, after {finished} job(s)."));
    Ok(ExitCode::SUCCESS)
}
