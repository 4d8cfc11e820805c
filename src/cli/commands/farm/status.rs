//! `autocode farm status`

use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;
use clap::Args;
use serde_json::json;

use crate::checks::remote::address;
use crate::checks::remote::status::{self, FarmStatus, FarmWorkerStatus};
use crate::cli::global_options::GlobalOptions;
use crate::cli::options::config;
use crate::cli::output::terminal::{self, line};
use crate::git::scratch_copies;
use crate::host::process::cores;
use crate::jobs::farm::folders;
use crate::jobs::farm::rules::FarmRunState;
use crate::journal::database::{self, WriterLock};

// The arguments of `autocode farm status`.
#[derive(Args)]
pub struct FarmStatusArguments {
    /// The NATS server, or '' for this machine [default: the project's]
    #[arg(long, value_name = "URL")]
    farm: Option<String>,
}

pub fn main(global: &GlobalOptions, arguments: FarmStatusArguments) -> Result<ExitCode> {
    let url = match arguments.farm {
        Some(url) if url.is_empty() => None,
        Some(url) => Some(address::strip_credentials(&url)?),
        None => config::saved(&global.project()?.root)?.farm,
    };
    match url {
        Some(url) => {
            let farm_status = status::take(&url)?;
            global.tell(&farm_status, || of_workers(&farm_status))?;
        }
        None => of_this_machine(global)?,
    }
    Ok(ExitCode::SUCCESS)
}

fn of_workers(
    FarmStatus {
        farm,
        server_version,
        queued,
        running,
        workers,
    }: &FarmStatus,
) -> String {
    let slots = workers.iter().map(|worker| worker.slots).sum::<usize>();
    let version = line(server_version, 20);
    let mut text = format!(
        "{farm} (NATS {version}): {} worker(s), {running} of {slots} slots busy, {queued} queued\n",
        workers.len()
    );
    for FarmWorkerStatus {
        name,
        version,
        slots,
        running,
        finished,
        draining,
    } in workers
    {
        let name = line(name, 40);
        let version = line(version, 20);
        let state = if *draining { ", draining" } else { "" };
        text += &format!("  {name:<24} {running} of {slots} busy, {finished} finished, autocode {version}{state}\n");
    }
    if workers.is_empty() {
        text += &format!("Start a worker: autocode farm worker --farm {farm}");
    }
    text
}

fn of_this_machine(global: &GlobalOptions) -> Result<()> {
    let home = global.project()?.home()?;
    let (copies, in_use) = scratch_copies::count(Path::new(&home));
    let cores = cores::count();
    let mut text = format!("This machine: {cores} core(s), {copies} scratch copies, {in_use} in use\n");
    let mut lists = Vec::new();
    for folder in folders::all(&home).into_iter().take(10) {
        let Ok(Some(list)) = database::read::<FarmRunState>(&folder) else {
            continue;
        };
        let state = if list.is_finished() {
            "finished"
        } else if list.is_cancelled() {
            "cancelled"
        } else if WriterLock::is_held(&folder) {
            "running"
        } else {
            "interrupted"
        };
        let runs = list.count();
        let done = list.done();
        text += &format!("  {state:<11} {done} of {runs} done  {}\n", folder.display());
        lists.push(json!({"folder": folder, "state": state, "runs": runs, "done": done}));
    }
    if global.json {
        return terminal::json(
            &json!({"farm": null, "cores": cores, "copies": copies, "in_use": in_use, "job_lists": lists}),
        );
    }
    terminal::print(&text);
    Ok(())
}
