//! `autocode farm status`

use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;
use clap::Args;
use serde_json::json;

use crate::checks::remote::address;
use crate::checks::remote::status::{self, FarmStatus, WorkerStatus};
use crate::cli::options::config;
use crate::cli::output::terminal::{self, line};
use crate::cli::{Common, session};
use crate::git::scratch_copies;
use crate::host::process::cores;
use crate::jobs::farm::folders;
use crate::jobs::farm::rules::JobList;
use crate::journal::database::{self, WriterLock};

#[derive(Args)]
pub struct Arguments {
    /// The NATS server, or '' for this machine [default: the project's]
    #[arg(long, value_name = "URL")]
    farm: Option<String>,
}

pub fn main(common: &Common, arguments: Arguments) -> Result<ExitCode> {
    let url = match arguments.farm {
        Some(url) => (!url.is_empty()).then(|| address::adopt(&url)).transpose()?,
        None => config::saved(&session::project(common)?.root)?.farm,
    };
    match url.map(|url| status::take(&url)).transpose()? {
        Some(census) if common.json => terminal::json(&census)?,
        Some(census) => terminal::print(&of_workers(&census)),
        None => of_this_machine(common)?,
    }
    Ok(ExitCode::SUCCESS)
}

fn of_workers(FarmStatus { farm, server_version, queued, running, workers }: &FarmStatus) -> String {
    let (slots, version) = (workers.iter().map(|worker| worker.slots).sum::<usize>(), line(server_version, 20));
    let mut text = format!(
        "{farm} (NATS {version}): {} worker(s), {running} of {slots} slots busy, {queued} queued\n",
        workers.len()
    );
    for WorkerStatus { name, version, slots, running, finished, draining } in workers {
        let (name, version, state) = (line(name, 40), line(version, 20), if *draining { ", draining" } else { "" });
        text += &format!("  {name:<24} {running} of {slots} busy, {finished} finished, autocode {version}{state}\n");
    }
    if workers.is_empty() {
        text += &format!("Start a worker: autocode farm worker --farm {farm}");
    }
    text
}

fn of_this_machine(common: &Common) -> Result<()> {
    let home = session::project(common)?.home()?;
    let ((copies, in_use), cores) = (scratch_copies::count(Path::new(&home)), cores::count());
    let (mut text, mut lists) =
        (format!("This machine: {cores} core(s), {copies} scratch copies, {in_use} in use\n"), Vec::new());
    for folder in folders::all(&home).into_iter().take(10) {
        let Ok(Some(list)) = database::read::<JobList>(&folder) else { continue };
        let state = match WriterLock::is_held(&folder) {
            _ if list.is_finished() => "finished",
            true => "running",
            false => "interrupted",
        };
        let (runs, done) = (list.count(), list.count() - list.open().count());
        text += &format!("  {state:<11} {done} of {runs} done  {}\n", folder.display());
        lists.push(json!({"folder": folder, "state": state, "runs": runs, "done": done}));
    }
    if common.json {
        return terminal::json(
            &json!({"farm": null, "cores": cores, "copies": copies, "in_use": in_use, "job_lists": lists}),
        );
    }
    terminal::print(&text);
    Ok(())
}
