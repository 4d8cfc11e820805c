//! How a fix or a farm run was invoked, kept so that `resume` can repeat it.
//!
//! The records are in the project's state folder and not in the job's own. A fix's `--out` can be anywhere, and can come
//! from anyone, so a command that was found there could not be trusted.

use std::env;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::{Args, Command};
use serde::{Deserialize, Serialize};

use super::global_options::GlobalOptions;
use crate::checks::remote::address;
use crate::host::fs::files;
use crate::host::secrets::redaction;
use crate::journal::database;
use crate::model::ids::digest;

const FOLDER: &str = "invocations";

/// The command that last drove a job.
#[derive(Clone, Serialize, Deserialize)]
pub struct JobInvocation {
    project: PathBuf,
    /// The folder that relative paths among the arguments start from.
    current_dir: PathBuf,
    /// The subcommand's own arguments, each option as one word.
    arguments: Vec<String>,
}

#[derive(Serialize, Deserialize)]
struct SavedInvocation {
    job_folder: PathBuf,
    /// It is `None` if the command held a credential, or was not UTF-8.
    invocation: Option<JobInvocation>,
}

impl JobInvocation {
    /// The command at hand, without the credentials of a farm's URL. It is `None` if the command is not UTF-8.
    pub fn of(global: &GlobalOptions, project: &Path) -> Result<Option<JobInvocation>> {
        let current_dir = env::current_dir().context("the current folder is gone")?;
        if project.to_str().is_none() || current_dir.to_str().is_none() {
            return Ok(None);
        }
        let Some(arguments) = storable_arguments(global)? else {
            return Ok(None);
        };
        Ok(Some(JobInvocation {
            project: project.to_owned(),
            current_dir,
            arguments,
        }))
    }

    /// The invocation that is on record for a job, in the state folder `home`.
    pub fn load(home: &Path, job_folder: &Path) -> Option<JobInvocation> {
        read(&file_for(home, job_folder))?.invocation
    }

    /// Goes to the folder where the command was given, and returns its options and its arguments.
    pub fn restore<A: Args>(&self, global: &GlobalOptions) -> Result<(GlobalOptions, A)> {
        env::set_current_dir(&self.current_dir)
            .with_context(|| format!("cannot go to {}, where the job was started", self.current_dir.display()))?;
        let parser = A::augment_args(Command::new("autocode").no_binary_name(true));
        let arguments = A::from_arg_matches(&parser.try_get_matches_from(&self.arguments)?)?;
        let global = GlobalOptions {
            workspace: Some(self.project.clone()),
            own_arguments: self.arguments.iter().map(Into::into).collect(),
            ..global.clone()
        };
        Ok((global, arguments))
    }

    fn holds_a_credential(&self) -> bool {
        self.arguments.iter().any(|word| redaction::redact(word) != *word)
    }
}

/// The subcommand's own arguments, without the credentials of a farm's URL. It is `None` if they are not UTF-8.
pub fn storable_arguments(global: &GlobalOptions) -> Result<Option<Vec<String>>> {
    let mut arguments = Vec::new();
    for word in &global.own_arguments {
        let Some(word) = word.to_str() else { return Ok(None) };
        match word.strip_prefix("--farm=") {
            Some(url) if !url.is_empty() => arguments.push(format!("--farm={}", address::strip_credentials(url)?)),
            _ => arguments.push(word.to_owned()),
        }
    }
    Ok(Some(arguments))
}

/// Puts a job's invocation on record, in place of any earlier one. The records of jobs that are gone are removed.
pub fn save(home: &Path, job_folder: &Path, invocation: Option<&JobInvocation>) -> Result<()> {
    for file in record_files(home) {
        if read(&file).is_some_and(|record| !database::file(&record.job_folder).exists()) {
            files::remove(&file).ok();
        }
    }
    let invocation = invocation
        .filter(|invocation| !invocation.holds_a_credential())
        .cloned();
    let record = SavedInvocation {
        job_folder: job_folder.to_owned(),
        invocation,
    };
    files::put(&file_for(home, job_folder), serde_json::to_vec_pretty(&record)?)
}

/// The folders of the jobs that are on record.
pub fn job_folders(home: &Path) -> Vec<PathBuf> {
    record_files(home)
        .filter_map(|file| read(&file))
        .map(|record| record.job_folder)
        .collect()
}

/// The refusal of a `resume` for which there is no record. `command` is the start of the one to repeat.
pub fn missing(command: &str) -> String {
    format!(
        "How this job was started is not on record: an older autocode started it, or its command held a credential.\n\
         To continue, give the same command again: {command} ..."
    )
}

fn record_files(home: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    files::paths_in(&home.join(FOLDER))
}

fn file_for(home: &Path, job_folder: &Path) -> PathBuf {
    home.join(FOLDER)
        .join(format!("{}.json", digest(&job_folder.as_os_str().as_bytes(), 20)))
}

fn read(file: &Path) -> Option<SavedInvocation> {
    serde_json::from_slice(&fs::read(file).ok()?).ok()
}
