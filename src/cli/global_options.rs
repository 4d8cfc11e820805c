//! The options that every command takes, and the project and the person that they name.

use std::env;
use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::Args;
use serde::Serialize;

use super::output::terminal;
use crate::git::repository::Repository;
use crate::host;
use crate::model::person::Person;

// The options that go with any subcommand.
#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Common options")]
pub struct GlobalOptions {
    /// The project [default: the repository around the current folder]
    #[arg(long, global = true, value_name = "DIR")]
    pub workspace: Option<PathBuf>,
    /// The folder or id of a run, or of another job [default: the one unfinished run, else the newest]
    #[arg(long, global = true, value_name = "DIR")]
    pub run_dir: Option<PathBuf>,
    /// Print one JSON document on stdout
    #[arg(long, global = true)]
    pub json: bool,
    /// A name to record beside your Git identity
    #[arg(long = "as", global = true, value_name = "NAME")]
    pub claimed: Option<String>,
    /// Pause once the next attempt has ended
    #[arg(long, global = true)]
    pub pause_after_stage: bool,
    /// Leave the job going in the background, and return at once
    #[arg(long, global = true)]
    pub detach: bool,
    /// It only goes on the record, as every option's name does.
    #[arg(long, global = true, hide = true)]
    pub from_dashboard: bool,
    /// The subcommand and the names of the options that were typed.
    #[arg(skip)]
    pub typed: String,
    /// The subcommand's own arguments with their values, each as one word.
    #[arg(skip)]
    pub own_arguments: Vec<OsString>,
}

impl GlobalOptions {
    /// Prints a command's result, as JSON or as text.
    pub fn tell(&self, document: &impl Serialize, text: impl FnOnce() -> String) -> Result<()> {
        if self.json {
            return terminal::json(document);
        }
        terminal::print(&text());
        Ok(())
    }

    /// The repository that the command is about.
    pub fn project(&self) -> Result<Repository> {
        match &self.workspace {
            Some(dir) => Repository::around(dir),
            None => Repository::around(&env::current_dir().context("the current folder is gone")?),
        }
    }

    /// The project, for a command about the files at hand. A run's own tree is refused, since the command would then be
    /// about the files of another folder.
    pub fn checkout(&self) -> Result<Repository> {
        let repository = self.project()?;
        let here = self.workspace.as_deref().unwrap_or(".".as_ref()).canonicalize()?;
        ensure!(
            here.starts_with(&repository.root),
            "This is a run's own tree, which `autocode resume` checks.\nTo prove your checkout, go to {}",
            repository.root.display()
        );
        Ok(repository)
    }

    /// The top of the repository, or else the folder itself. An investigation needs no repository.
    pub fn project_or_folder(&self) -> Result<PathBuf> {
        let here = match &self.workspace {
            Some(dir) => dir.clone(),
            None => env::current_dir()?,
        };
        Ok(Repository::around(&here).map_or(here, |repository| repository.root))
    }

    /// Who gave the command, as it goes on the record.
    pub fn person(&self, repository: &Repository) -> Person {
        let config = repository.config();
        Person {
            name: config.name.clone(),
            email: config.email.clone(),
            host: host::name(),
            command: self.typed.clone(),
            claimed: self.claimed.clone(),
        }
    }
}
