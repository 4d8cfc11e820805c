//! `autocode investigate demo`, and the scripted engine that it runs.

use std::process::ExitCode;
use std::{fs, io};

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::show::{exit_code, show};
use super::{export, process};
use crate::cli::global_options::GlobalOptions;
use crate::cli::output::terminal::{self, BOLD, styled};
use crate::jobs::investigate::rules::policy::InvestigationPolicy;
use crate::jobs::investigate::work::service::{InvestigationService, LOCAL_OWNER};
use crate::jobs::investigate::work::workflow::ScienceWorkflow;
use crate::model::settings::{Engine, Route, Settings};

pub const SUBCOMMAND: &str = "__investigation-demo-engine";

macro_rules! files {
    ($($name:literal)*) => { [$(($name, include_str!(concat!("../../../../config/investigation-demo/", $name)))),*] };
}

pub fn main(global: &GlobalOptions) -> Result<ExitCode> {
    terminal::note(&format!(
        "{} No model is called, and every calculation is real.\nIt will try to slip an invented number into a claim.\n",
        styled(BOLD, "This demo uses a scripted engine.")
    ));
    let root = tempfile::Builder::new()
        .prefix("autocode-investigation-")
        .tempdir()?
        .keep();
    fs::create_dir(root.join("pendulum"))?;
    for (name, text) in files!["workflow.toml" "fit.py" "swings.csv" "later.csv"] {
        fs::write(root.join("pendulum").join(name), text)?;
    }
    let workflow = ScienceWorkflow::read(&root.join("pendulum"))?;
    let open = || InvestigationService::open(&root, LOCAL_OWNER);
    let policy = InvestigationPolicy {
        enabled: true,
        share_with_provider: true,
        allow_generated_code: true,
        allow_followup_runs: true,
        ..InvestigationPolicy::default()
    };
    let service = open()?;
    service.set_policy(&workflow.id, policy, 0, "the demo".to_owned())?;

    let command = shlex::try_join([
        std::env::current_exe()?.to_str().context("our path is not UTF-8")?,
        SUBCOMMAND,
    ])?;
    let route = Route {
        engine: Some(Engine::Command(command)),
        ..Route::default()
    };
    let mut settings = Settings::default();
    settings.set_investigator_route(route);
    let run = process::execute(&service, &workflow, Vec::new())?;
    let queued = service.enqueue(&run.report_id, settings, Some("scripted, with no model"))?;
    let job = process::drive(open()?, &queued.id)?;
    export::write(&service, &job, &root.join("report"))?;
    show(
        &GlobalOptions {
            workspace: Some(root.clone()),
            ..global.clone()
        },
        &job,
    )?;
    terminal::note(&format!(
        "\nIts report is {}",
        root.join("report/report.html").display()
    ));
    Ok(exit_code(&job))
}

pub fn engine() -> Result<ExitCode> {
    let request: Value = serde_json::from_reader(io::stdin().lock())?;
    let [(_, script)] = files!["turns.toml"];
    let turn = request["handoff"]["turn"].as_u64().context("there is no turn")? as usize;
    let mut report = toml::from_str::<Value>(script)?["turn"]
        .get(turn - 1)
        .context("the script has ended")?
        .clone();
    report["binding"] = request["handoff"]["binding"].clone();
    println!("{}", json!({"type": "usage", "input_tokens": 0, "output_tokens": 0}));
    println!("{}", json!({"type": "report", "report": report}));
    Ok(ExitCode::SUCCESS)
}
