//! Runs the checkout's suite for `doctor`, as a run's preflight would.

use std::path::PathBuf;

use anyhow::Result;

use crate::checks::{CheckRunner, ResultReuse};
use crate::cli::one_off;
use crate::cli::output::progress::ProgressDisplay;
use crate::git::repository::Repository;
use crate::git::workspace::{self, Workspace};
use crate::host::fs::files;
use crate::host::process::signals;
use crate::model::check_config::CheckConfig;
use crate::model::fault::Fault;
use crate::model::settings::Settings;
use crate::proof::change::ChangeSide;
use crate::proof::pipeline::suite_trial::{self, TriedSuite};
use crate::proof::suite_runner::SuiteRunner;

/// Also gives the folder of the logs, which are all that is left behind.
pub fn try_checkout(
    project: &Repository,
    settings: Settings,
    is_uncontained: bool,
) -> Result<(TriedSuite, PathBuf), Fault> {
    let home = project.home()?;
    let (id, logs) = one_off::begin(&home, "doctor");
    let trees = workspace::place(&home, &id);
    let (cancel_token, _listening) = signals::cancel_token()?;
    let progress = ProgressDisplay::new();
    let try_in_a_copy = || -> Result<TriedSuite, Fault> {
        let (_, source) = Workspace::capture(project, &home, &id, false)?;
        let config = CheckConfig {
            is_uncontained,
            ..CheckConfig::scratch(id.clone(), home.clone(), source.clone(), settings)
        };
        files::make_folder(&logs)?;
        let check_runner = CheckRunner::new(project, &logs, config).reusing(ResultReuse::OnlyKeep);
        let show = |what: &str| progress.running(what);
        let mut suite_runner = SuiteRunner::open(&check_runner, &source, &cancel_token, &show)?;
        suite_runner.log_folder = "preflight";
        let side = ChangeSide::of(&check_runner.repository, &source)?;
        let tried = suite_trial::run(&mut suite_runner, &side, "")?;
        if tried.receipt.is_none() {
            check_runner.try_services(&source, &cancel_token)?;
        }
        Ok(tried)
    };
    let outcome = try_in_a_copy();
    progress.finish();
    files::remove(&trees)?;
    Ok((outcome?, logs))
}
