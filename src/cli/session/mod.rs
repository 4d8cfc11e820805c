//! One command's hold on one run: finding it, acting on it, and saying where it stopped.

mod driving;
mod queued;
mod review_posting;

use std::cell::RefCell;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::{env, thread};

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::output::{self, terminal};
use crate::cli::checkout_locks;
use crate::cli::exit_code::STOPPED;
use crate::cli::global_options::GlobalOptions;
use crate::git::public_branch;
use crate::git::repository::Repository;
use crate::host::fs::lock::FileLock;
use crate::jobs::run::rules::state::RunState;
use crate::jobs::run::rules::summaries::live_run_info::LiveRunInfo;
use crate::jobs::run::rules::summaries::status::RunStatusReport;
use crate::jobs::run::rules::types::action::PersonAction;
use crate::jobs::run::rules::types::event::RunStart;
use crate::jobs::run::rules::types::input::RunInput;
use crate::jobs::run::store::derived_files::DerivedFiles;
use crate::jobs::run::store::run_list;
use crate::jobs::run::views::live_info;
use crate::journal::database::{self, Journal, WriterLock};
use crate::model::person::Person;
use crate::web;

const NO_RUNS: &str = "This project has no runs yet. Start one: autocode run 'what you want done'";

/// The run that a command is about, with the options of that command.
pub struct RunSession {
    pub repository: Repository,
    pub run_dir: PathBuf,
    pub global: GlobalOptions,
    /// The queue drives the run, and not a person's own command.
    pub is_a_turn: bool,
    checkout_lock: RefCell<Option<FileLock>>,
    /// Whether it is the run that a command with no `--run-dir` means, if that has just been found out.
    is_the_default: Option<bool>,
}

impl RunSession {
    pub fn at(global: &GlobalOptions, repository: Repository, run_dir: PathBuf) -> RunSession {
        RunSession {
            repository,
            run_dir,
            global: global.clone(),
            is_a_turn: false,
            checkout_lock: RefCell::default(),
            is_the_default: None,
        }
    }

    pub fn known_as_the_default(self, is_the_default: bool) -> RunSession {
        RunSession {
            is_the_default: Some(is_the_default),
            ..self
        }
    }

    /// The run that the command means.
    pub fn find(global: &GlobalOptions) -> Result<RunSession> {
        let named_folder = global.run_dir.as_ref().filter(|dir| database::file(dir).exists());
        let repository = match named_folder {
            Some(run_dir) if global.workspace.is_none() => Repository::around(run_dir)?,
            _ => global.project()?,
        };
        let records = repository.runs();
        records.refresh_links();
        let run_dir = match (named_folder, &global.run_dir) {
            (Some(run_dir), _) => run_dir.canonicalize()?,
            (None, Some(name)) => {
                let run_dir = records.find(name.file_name().unwrap_or_default());
                ensure!(
                    database::file(&run_dir).exists(),
                    "{} is not a run. `autocode runs` lists them.",
                    name.display()
                );
                run_dir
            }
            (None, None) => run_list::current(&records).context(NO_RUNS)?.0,
        };
        Ok(RunSession::at(global, repository, run_dir))
    }

    /// Finds the run and reads its state, for a command that only looks. Its journal is read once.
    pub fn look(global: &GlobalOptions) -> Result<(RunSession, RunState)> {
        if global.run_dir.is_some() {
            let session = RunSession::find(global)?;
            let state = session.read()?;
            return Ok((session, state));
        }
        let repository = global.project()?;
        let (run_dir, state) = thread::scope(|scope| {
            // A look at a finished run's tree needs Git's configuration, so that is read meanwhile.
            scope.spawn(|| repository.config());
            run_list::current(&repository.runs()).context(NO_RUNS)
        })?;
        Ok((
            RunSession::at(global, repository, run_dir).known_as_the_default(true),
            state?,
        ))
    }

    pub fn read(&self) -> Result<RunState> {
        database::read(&self.run_dir)?.with_context(|| format!("{} holds no run", self.run_dir.display()))
    }

    pub fn lock(&self) -> Result<WriterLock> {
        let taken = WriterLock::try_take(&self.run_dir).map_err(|error| {
            anyhow!("{error:#}\nNothing was changed. Make the run's folder writable, and give the command again.")
        })?;
        taken.with_context(|| {
            let [status, cancel] = ["status", "cancel"].map(|word| self.command(word));
            format!("Another autocode is working on this run.\nSee it with `{status}`, or end it with `{cancel}`.")
        })
    }

    pub fn open(&self) -> Result<Journal<RunState>> {
        self.open_with(self.lock()?)
    }

    pub fn open_with(&self, lock: WriterLock) -> Result<Journal<RunState>> {
        run_list::unmark(&self.repository.runs(), &self.run_dir)?;
        let start = self.read()?.start;
        self.update_branch(&start);
        Journal::open(lock, Some(self.derived(&start)))
    }

    pub fn derived(&self, start: &RunStart) -> Box<DerivedFiles> {
        let repository = self.repository.clone();
        let places = live_info::places(&self.repository, &self.run_dir, start);
        let page = Box::new(move |state: &RunState| web::evidence_file(&repository, state));
        DerivedFiles::new(
            self.run_dir.clone(),
            LiveRunInfo {
                selector: self.full_selector(),
                ..places
            },
            page,
        )
    }

    /// The run's work is safe on its own ref, so a failure here stops nothing.
    pub fn update_branch(&self, start: &RunStart) {
        if let Err(error) = public_branch::update(&self.repository, &start.workspace()) {
            terminal::warn(&format!("The run's branch is not up to date: {error:#}"));
        }
    }

    /// Locks the checkout for as long as this session lasts.
    pub fn claim_checkout(&self) -> Result<()> {
        if self.checkout_lock.borrow().is_none() {
            self.checkout_lock
                .replace(Some(checkout_locks::lock_checkout(&self.repository)?));
        }
        Ok(())
    }

    pub fn person(&self) -> Person {
        self.global.person(&self.repository)
    }

    pub fn act(&self, journal: &mut Journal<RunState>, action: PersonAction) -> Result<()> {
        if matches!(
            action,
            PersonAction::AcceptCompletion | PersonAction::AcceptReview { .. } | PersonAction::RejectReview { .. }
        ) {
            self.ensure_unchanged(journal.state())?;
        }
        if let Err(refusal) = journal.offer(RunInput::Act(action, self.person()))? {
            bail!("{refusal}\nNothing was changed. See: {}", self.command("status"));
        }
        Ok(())
    }

    /// Says where the run has stopped, and returns the exit code for that.
    pub fn show(&self, state: &RunState) -> Result<ExitCode> {
        let live_info = self.live_info(state)?;
        self.global.tell(&RunStatusReport::new(state, &live_info), || {
            output::stop(state, &live_info)
        })?;
        Ok(if live_info.completion_current {
            ExitCode::SUCCESS
        } else {
            ExitCode::from(STOPPED)
        })
    }

    pub fn live_info(&self, state: &RunState) -> Result<LiveRunInfo> {
        let live_info = live_info::of(
            &self.repository,
            &self.run_dir,
            state,
            WriterLock::is_held(&self.run_dir),
        )?;
        Ok(LiveRunInfo {
            selector: self.selector(),
            ..live_info
        })
    }

    pub fn is_unchanged(&self, state: &RunState) -> Result<bool> {
        live_info::is_unchanged(&self.repository, &self.run_dir, state)
    }

    pub fn ensure_unchanged(&self, state: &RunState) -> Result<()> {
        if !self.is_unchanged(state)? {
            bail!(
                "The source has changed since it was validated, or a log has, so what you saw is stale.\nValidate it again: {}",
                self.command("resume")
            );
        }
        Ok(())
    }

    /// The flags that name this run from any folder and at any time.
    pub fn full_selector(&self) -> Vec<String> {
        vec!["--run-dir".to_owned(), text(&self.run_dir)]
    }

    /// The shortest way to name this run from where the person is.
    fn selector(&self) -> Vec<String> {
        let root = &self.repository.root;
        let is_here = env::current_dir().is_ok_and(|here| here.starts_with(root));
        let find_out = || run_list::current(&self.repository.runs()).is_some_and(|(folder, _)| folder == self.run_dir);
        if is_here && self.is_the_default.unwrap_or_else(find_out) {
            return Vec::new();
        }
        let name = match self.run_dir.file_name() {
            Some(id) if is_here && self.repository.runs().find(id) == self.run_dir => Path::new(id),
            _ => &self.run_dir,
        };
        vec!["--run-dir".to_owned(), text(name)]
    }

    pub fn command(&self, subcommand: &str) -> String {
        LiveRunInfo {
            selector: self.selector(),
            ..LiveRunInfo::default()
        }
        .command([subcommand])
    }
}

fn text(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}
