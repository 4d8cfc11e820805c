//! `autocode demo`: a real run on a small generated project, with a scripted engine in place of a model.

pub mod engine;

use std::fs;
use std::process::ExitCode;

use anyhow::{Context, Result};

use super::run;
use crate::cli::global_options::GlobalOptions;
use crate::cli::new_run::NewRunRequest;
use crate::cli::options::{RunOptions, config};
use crate::cli::output::terminal::{self, BOLD, styled};
use crate::git::repository::Repository;
use crate::host::sandbox;

const FILES: [(&str, &str); 2] = [
    ("leap.sh", include_str!("../../../../config/demo/leap.sh")),
    ("test.sh", include_str!("../../../../config/demo/test.sh")),
];
const TASK: &str = "leap.sh calls 1900 a leap year. Fix it, and add a test.";

pub fn main(global: &GlobalOptions) -> Result<ExitCode> {
    terminal::note(&format!(
        "{} No model is called: a script plays every agent. Everything else is real.\nIts first Tester will claim a \
         pass that it never saw. Watch what the runner does.\n\nTask: {TASK}\n",
        styled(BOLD, "This demo uses a scripted engine.")
    ));
    let folder = tempfile::Builder::new()
        .prefix("autocode-demo-")
        .tempdir()?
        .keep()
        .canonicalize()?;
    let project = folder.join("project");
    let home = folder.join("state");
    fs::create_dir(&project)?;
    fs::create_dir(&home)?;
    for (name, text) in FILES {
        fs::write(project.join(name), text)?;
    }
    let repository = Repository::create(&project, "Add a leap year rule")?;

    let program = std::env::current_exe()?;
    let mut options = RunOptions::default();
    options.yes = true;
    options.test_command = Some("sh test.sh".to_owned());
    options.engine_command = Some(shlex::try_join([
        program.to_str().context("our path is not UTF-8")?,
        engine::SUBCOMMAND,
    ])?);
    let settings = config::settings(&repository, None, options)?;
    let home = home
        .to_str()
        .context("the temporary folder's path is not UTF-8")?
        .to_owned();
    let obstacle = sandbox::backend().err();
    if let Some(obstacle) = &obstacle {
        terminal::warn(&format!(
            "{obstacle}\nThe demo's own script goes on without containment. A real run would not."
        ));
    }
    let (session, journal) = run::begin(
        global,
        repository,
        home,
        NewRunRequest {
            request: TASK.to_owned(),
            is_uncontained: obstacle.is_some(),
            settings,
            ..Default::default()
        },
    )?;
    let code = session.resume_job(journal)?;
    terminal::note(&format!(
        "\nThe scripted demo is in {}. For your own project: autocode run 'TASK'",
        folder.display()
    ));
    Ok(code)
}
