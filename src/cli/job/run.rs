//! A run as a [`Job`].

use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;

use super::interface::{AttemptLog, Job, JobActivity, JobAttempts, JobProgress, LogSource};
use crate::cli::notify;
use crate::cli::output::{self, terminal};
use crate::cli::session::RunSession;
use crate::jobs::run::rules::state::{Attempt, RunState};
use crate::jobs::run::rules::summaries::cost::RunCost;
use crate::jobs::run::rules::summaries::status::RunStatusReport;
use crate::jobs::run::rules::types::action::PersonAction;
use crate::jobs::run::rules::types::event::AttemptOutcome;
use crate::jobs::run::rules::types::step::RunStep;
use crate::jobs::run::views::live_info;
use crate::jobs::run::views::live_run::LiveRun;
use crate::jobs::run::views::overview::at_work;
use crate::jobs::run::work::edits;
use crate::journal::database::WriterLock;
use crate::journal::folders;
use crate::journal::inbox::Inbox;
use crate::model::control::ControlRequest;
use crate::model::limits::LimitKind;
use crate::model::spelling::spelled;

/// A run, with what has been read of its journal so far.
pub struct RunJob {
    pub session: RunSession,
    /// The state as it was last read, so that no command folds the journal twice.
    state: Option<RunState>,
    live: LiveRun,
}

impl RunJob {
    pub fn new(session: RunSession, state: Option<RunState>) -> RunJob {
        let live = LiveRun::new(session.run_dir.clone());
        RunJob { session, state, live }
    }

    pub fn show_plan(&mut self) -> Result<()> {
        let state = self.take_state()?;
        terminal::print(&output::plan(&state, &self.session.live_info(&state)?));
        Ok(())
    }

    fn take_state(&mut self) -> Result<RunState> {
        match self.state.take() {
            Some(state) => Ok(state),
            None => self.session.read(),
        }
    }
}

impl Job for RunJob {
    fn noun(&self) -> &'static str {
        "run"
    }

    fn folder(&self) -> &Path {
        &self.session.run_dir
    }

    fn command(&self, subcommand: &str) -> String {
        self.session.command(subcommand)
    }

    fn is_running(&mut self) -> Result<bool> {
        let state = self.take_state()?;
        let is_running = state.driven && WriterLock::is_held(self.folder());
        self.state = Some(state);
        Ok(is_running)
    }

    fn send(&self, control: ControlRequest) -> Result<()> {
        let action = match control {
            ControlRequest::Pause => PersonAction::Pause,
            ControlRequest::Cancel => PersonAction::Cancel,
        };
        Inbox::of(self.folder()).send(&(action, self.session.person()))?;
        Ok(())
    }

    fn stop_at_rest(&mut self, lock: WriterLock, control: ControlRequest) -> Result<bool> {
        // A run with no supervisor has nothing to pause.
        if control == ControlRequest::Pause {
            return Ok(false);
        }
        let mut journal = self.session.open_with(lock)?;
        let is_news = journal.state().step() != RunStep::Cancelled;
        self.session.act(&mut journal, PersonAction::Cancel)?;
        let state = journal.state().clone();
        // This puts the edits of a Builder that died with its supervisor on a ref too.
        edits::keep(&self.session.repository, &state)?;
        self.session.update_branch(&state.start);
        self.session.tell_the_queue(&state);
        self.state = Some(state);
        Ok(is_news)
    }

    fn notify(&self) {
        if let Some(state) = &self.state {
            notify::tell(&self.session, state);
        }
    }

    fn show_status(&mut self) -> Result<()> {
        let state = self.take_state()?;
        let live_info = self.session.live_info(&state)?;
        if self.session.global.json {
            return terminal::json(&RunStatusReport::new(&state, &live_info));
        }
        terminal::print(&output::status(&state, &live_info));
        Ok(())
    }

    fn show_stop(&mut self) -> Result<ExitCode> {
        let state = self.take_state()?;
        self.session.show(self.state.insert(state))
    }

    fn progress(&mut self) -> Result<JobProgress> {
        let snapshot = self.live.look()?;
        let messages = snapshot
            .history
            .messages
            .iter()
            .map(|told| (told.number, told.message.clone()))
            .collect();
        let mut activity = None;
        if !snapshot.supervisor_alive {
            self.state = Some(snapshot.state.clone());
        } else if snapshot.state.driven {
            let live_info = live_info::of(&self.session.repository, &self.session.run_dir, snapshot.state, true)?;
            activity = Some(JobActivity {
                actors: at_work(snapshot, &live_info),
                footer: footer(snapshot.state),
            });
        }
        Ok(JobProgress {
            messages,
            is_alive: snapshot.supervisor_alive,
            activity,
        })
    }

    fn nothing_to_show(&self) -> &'static str {
        "No agent has been started in this run yet."
    }

    fn attempts(&mut self) -> Result<JobAttempts> {
        let snapshot = self.live.look()?;
        let attempts = snapshot
            .state
            .attempts
            .iter()
            .map(|attempt| log_of(attempt, snapshot.run_dir))
            .collect();
        Ok(JobAttempts {
            attempts,
            is_alive: snapshot.supervisor_alive,
        })
    }
}

fn log_of(attempt: &Attempt, run_dir: &Path) -> AttemptLog {
    let launch = &attempt.launch;
    AttemptLog {
        id: launch.id.0.clone(),
        role: spelled(&launch.role),
        title: format!("{} ({})", launch.role, launch.route),
        started_at: attempt.started_at,
        outcome: (attempt.outcome != AttemptOutcome::Running).then(|| spelled(&attempt.outcome)),
        error: attempt.error.clone(),
        source: LogSource::AttemptFolder(run_dir.join(folders::attempt_folder(&launch.id))),
    }
}

fn footer(state: &RunState) -> String {
    let progress = match state.contract() {
        Some(plan) => format!(
            "{} of {} milestones",
            state.execution.accepted.len(),
            plan.milestones.len()
        ),
        None if state.is_analysing() => state.start.workflow.name().to_owned(),
        None => "planning".to_owned(),
    };
    let cost = RunCost::of(state).brief();
    let recoveries = state.budget(LimitKind::Recoveries).spent;
    format!("{} · {progress} · {cost} · {recoveries} recoveries", state.start.run_id)
}
