//! `--detach`: hands a run to a copy of this program that has no terminal, and outlives the command.

use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Result, anyhow, bail};
use jiff::Timestamp;

use super::output::{TextPage, terminal};
use super::session::RunSession;
use super::{Common, STOPPED};
use crate::checks::remote::address;
use crate::git::repository::Repository;
use crate::host::process::self_exec;
use crate::jobs::run::rules::state::RunState;
use crate::jobs::run::rules::types::event::Event;
use crate::journal::database::JournalFollower;
use crate::journal::folders;

pub const SUBCOMMAND: &str = "__supervise";

/// Returns once the copy has taken the run on. The caller holds none of its locks.
pub fn hand_over(session: &RunSession) -> Result<ExitCode> {
    let (log, pauses) = (session.run_dir.join(folders::SUPERVISOR_LOG), session.common.pause_after_stage.to_string());
    let arguments =
        [OsStr::new(SUBCOMMAND), session.repository.root.as_ref(), session.run_dir.as_ref(), pauses.as_ref()];
    self_exec::leave_running(&arguments, address::typed_credentials(), &log).map_err(|error| {
        anyhow!("The run is saved, and did not start: {error}\nTo try again: {}", session.command("resume"))
    })?;
    if session.common.json {
        session.show(&session.read()?)?;
    } else {
        let mut page = TextPage::default();
        page.title(&format!("Run {} is going on in the background", session.read()?.start.run_id));
        page.command("To watch", &session.command("watch"));
        page.command("To pause", &session.command("pause"));
        terminal::print(&String::from(page));
    }
    Ok(ExitCode::SUCCESS)
}

/// The copy's side.
pub fn main(arguments: &[OsString]) -> ExitCode {
    as_the_copy(|| {
        let [project, run_dir, pauses] = arguments else { bail!("{SUBCOMMAND} is not for people to run") };
        let common = Common { pause_after_stage: pauses == "true", ..Common::default() };
        let session = RunSession::at(&common, Repository::around(Path::new(project))?, run_dir.into());
        let mut journal = session.open()?;
        journal.follow(Box::new(Handshake { is_done: false }));
        session.carry_on(journal)
    })
}

pub fn as_the_copy(work: impl FnOnce() -> Result<ExitCode>) -> ExitCode {
    terminal::start_logging();
    self_exec::leave_the_terminal().map_err(Into::into).and_then(|()| work()).unwrap_or_else(|error| {
        // It reaches the starter if that still waits, and else the log.
        terminal::print(&terminal::plain(&format!("{error:#}")));
        ExitCode::from(STOPPED)
    })
}

/// Lets the starter go at the first commit, from which on the run shows as running.
struct Handshake {
    is_done: bool,
}

impl JournalFollower<RunState> for Handshake {
    fn applied(&mut self, _: Timestamp, _: &Event, _: &RunState) {
        if !std::mem::replace(&mut self.is_done, true) {
            self_exec::settle();
        }
    }
}
