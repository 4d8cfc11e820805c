//! `--detach`: hands a job to a copy of this program that has no terminal, and outlives the command.
//!
//! The command saves the job and lets go of it. The copy then resumes it, in `commands/supervise.rs`.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Result, anyhow, bail};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::global_options::GlobalOptions;
use super::invocation::JobInvocation;
use super::output::{TextPage, terminal};
use crate::checks::remote::address;
use crate::host::process::self_exec;
use crate::journal::database::JournalFollower;
use crate::journal::folders;
use crate::model::machine::Machine;
use crate::model::spelling::titled;

pub const SUBCOMMAND: &str = "__supervise";

/// It is true in a copy for as long as the command that started it is waiting. That command reads the copy's stdout.
static STARTER_WAITS: AtomicBool = AtomicBool::new(false);

/// All that the copy is told.
pub struct DetachRequest {
    pub project: PathBuf,
    pub job_folder: PathBuf,
    options: DetachedOptions,
}

#[derive(Serialize, Deserialize)]
struct DetachedOptions {
    pause_after_stage: bool,
    typed: String,
    claimed: Option<String>,
    /// A fix or a farm run needs it. It is passed on directly, since one that holds a credential is not on record.
    invocation: Option<JobInvocation>,
}

impl DetachRequest {
    pub fn new(
        global: &GlobalOptions,
        project: &Path,
        job_folder: &Path,
        invocation: Option<JobInvocation>,
    ) -> DetachRequest {
        let options = DetachedOptions {
            pause_after_stage: global.pause_after_stage,
            typed: global.typed.clone(),
            claimed: global.claimed.clone(),
            invocation,
        };
        DetachRequest {
            project: project.to_owned(),
            job_folder: job_folder.to_owned(),
            options,
        }
    }

    /// Returns once the copy has taken the job on. The caller must hold none of the job's locks.
    pub fn start_copy(&self, noun: &str, resume_command: impl FnOnce() -> String) -> Result<()> {
        let options = serde_json::to_string(&self.options)?;
        let arguments = [
            OsStr::new(SUBCOMMAND),
            self.project.as_ref(),
            self.job_folder.as_ref(),
            options.as_ref(),
        ];
        let log = self.job_folder.join(folders::SUPERVISOR_LOG);
        self_exec::leave_running(&arguments, address::typed_credentials(), &log).map_err(|error| {
            anyhow!(
                "The {noun} is saved, and did not start: {error}\nTo try again: {}",
                resume_command()
            )
        })
    }

    /// Leaves the terminal, and reads the copy's arguments.
    pub fn receive(arguments: &[OsString]) -> Result<DetachRequest> {
        self_exec::leave_the_terminal()?;
        let [project, job_folder, options] = arguments else {
            bail!("{SUBCOMMAND} is not for people to run")
        };
        let options = serde_json::from_str(&options.to_string_lossy())?;
        STARTER_WAITS.store(true, Ordering::Relaxed);
        Ok(DetachRequest {
            project: project.into(),
            job_folder: job_folder.into(),
            options,
        })
    }

    /// The options that the copy works under.
    pub fn global_options(&self) -> GlobalOptions {
        GlobalOptions {
            workspace: Some(self.project.clone()),
            pause_after_stage: self.options.pause_after_stage,
            typed: self.options.typed.clone(),
            claimed: self.options.claimed.clone(),
            ..GlobalOptions::default()
        }
    }

    pub fn invocation(&self) -> Option<JobInvocation> {
        self.options.invocation.clone()
    }
}

/// Tells the person how to reach a job that a copy has taken on. `command` makes a command line of a subcommand.
pub fn announce(noun: &str, id: &str, command: impl Fn(&str) -> String) {
    let mut page = TextPage::default();
    page.title(&format!("{} {id} is going on in the background", titled(noun)));
    page.command("To watch", &command("watch"));
    page.command("To pause", &command("pause"));
    terminal::print(&String::from(page));
}

/// Whether this is a copy that must print nothing on stdout yet.
pub fn starter_waits() -> bool {
    STARTER_WAITS.load(Ordering::Relaxed)
}

/// Lets the command that started this copy return. In any other process, and after the first call, it does nothing.
pub fn release_starter() {
    if STARTER_WAITS.swap(false, Ordering::Relaxed) {
        self_exec::report_started();
    }
}

/// Releases the starter at the first commit, from which on the job shows as running.
pub struct DetachHandshake;

impl<M: Machine> JournalFollower<M> for DetachHandshake {
    fn applied(&mut self, _: Timestamp, _: &M::Event, _: &M) {
        release_starter();
    }
}
