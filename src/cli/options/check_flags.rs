//! The settings about checks, for the commands that run checks and no agent.

use clap::Args;

use super::run_options::RunOptions;
use super::sandbox_flags::{CheckSandboxHelp, SandboxFlags};

// The flags for checks that may run on a farm.
#[derive(Args, Clone, Default)]
pub struct CheckFlags {
    /// The NATS server whose workers run the checks [default: this machine]
    #[arg(long, value_name = "URL")]
    farm: Option<String>,
    /// A host that the set-up may reach besides the package registries. Checks reach a localhost:PORT too, one at a
    /// time (repeatable)
    #[arg(long, value_name = "HOST")]
    allow_host: Vec<String>,
    #[command(flatten)]
    local: LocalCheckFlags,
}

// The flags for checks, wherever they run.
#[derive(Args, Clone, Default)]
pub struct LocalCheckFlags {
    /// Installs the project's dependencies
    #[arg(long, value_name = "CMD")]
    setup_command: Option<String>,
    /// A server of its own for each check: postgres, redis or PORT=COMMAND, or '' for none (repeatable)
    #[arg(long, value_name = "SERVICE")]
    service: Vec<String>,
    #[command(flatten)]
    sandbox: SandboxFlags<CheckSandboxHelp>,
    /// A host that checks may reach, such as localhost:5432 (repeatable)
    #[arg(long, value_name = "HOST")]
    allow_check_host: Vec<String>,
    /// Seconds for one check, or 0 for any time [default: 900]
    #[arg(long, value_name = "N")]
    max_check_seconds: Option<f64>,
    /// Processes that one check may have at once, or 0 for any number [default: 1024]
    #[arg(long, value_name = "N")]
    max_check_processes: Option<usize>,
    /// MiB of memory for one check, or 0 for any amount [default: three quarters of the machine's]
    #[arg(long, value_name = "N")]
    max_memory_mib: Option<u64>,
    /// MiB of disk that one check may fill, or 0 for any amount [default: 65536, or nine tenths of what is free]
    #[arg(long, value_name = "N")]
    max_disk_mib: Option<u64>,
    /// Run checks with no sandbox at all
    #[arg(long)]
    allow_uncontained_tools: bool,
}

impl From<CheckFlags> for RunOptions {
    fn from(given: CheckFlags) -> RunOptions {
        let mut options = RunOptions::from(given.local);
        options.farm = given.farm;
        options.allow_host = given.allow_host;
        options
    }
}

impl From<LocalCheckFlags> for RunOptions {
    fn from(given: LocalCheckFlags) -> RunOptions {
        let mut options = RunOptions::default();
        options.sandbox = given.sandbox.into_run_flags();
        options.setup_command = given.setup_command;
        options.service = given.service;
        options.allow_check_host = given.allow_check_host;
        options.max_check_seconds = given.max_check_seconds;
        options.max_check_processes = given.max_check_processes;
        options.max_memory_mib = given.max_memory_mib;
        options.max_disk_mib = given.max_disk_mib;
        options.allow_uncontained_tools = given.allow_uncontained_tools;
        options
    }
}
