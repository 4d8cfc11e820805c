//! One command's hold on one run: finding it, acting on it, driving it, and saying where it stopped.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use std::{env, thread};

use anyhow::{Context, Result, anyhow, bail};
use jiff::Timestamp;

use super::options::check_allowances;
use super::progress::Progress;
use super::{Common, STOPPED, conversation, detach, notify, terminal, view};
use crate::actors::root;
use crate::engine::examples;
use crate::farm::Farm;
use crate::host::{self, lock::Lock};
use crate::observe::surroundings;
use crate::run::action::{Action, Person, Resume};
use crate::run::event::{PauseAsk, Start};
use crate::run::input::Input;
use crate::run::machine::{Machine, Refusal};
use crate::run::request::Response;
use crate::run::scope;
use crate::run::state::State;
use crate::run::status::{Status, Surroundings};
use crate::source::repository::Repository;
use crate::source::workspace::Workspace;
use crate::store::derived::Derived;
use crate::store::journal::{self, Journal, WriterLock};
use crate::store::learned::{self, Learned};
use crate::store::lookout::Lookout;
use crate::store::runs;
use crate::web;

const NO_RUNS: &str = "This project has no runs yet. Start one: autocode run 'what you want done'";

pub struct Session {
    pub repository: Repository,
    pub run_dir: PathBuf,
    pub common: Common,
    checkout_lock: RefCell<Option<Lock>>,
    /// Whether it is the run that a command with no `--run-dir` means, if that has just been found out.
    is_the_default: Option<bool>,
}

pub fn project(common: &Common) -> Result<Repository> {
    match &common.workspace {
        Some(dir) => Repository::around(dir),
        None => Repository::around(&env::current_dir().context("the current folder is gone")?),
    }
}

pub fn person(common: &Common, repository: &Repository) -> Person {
    let config = repository.config();
    Person {
        name: config.name.clone(),
        email: config.email.clone(),
        host: host::name(),
        command: common.typed.clone(),
        claimed: common.claimed.clone(),
    }
}

impl Session {
    pub fn at(common: &Common, repository: Repository, run_dir: PathBuf) -> Session {
        Session { repository, run_dir, common: common.clone(), checkout_lock: RefCell::default(), is_the_default: None }
    }

    pub fn known_as_the_default(self, is_the_default: bool) -> Session {
        Session { is_the_default: Some(is_the_default), ..self }
    }

    /// The run that the command means.
    pub fn find(common: &Common) -> Result<Session> {
        if let Some(run_dir) = common.run_dir.as_ref().filter(|dir| journal::file(dir).exists()) {
            let run_dir = run_dir.canonicalize()?;
            let repository = if common.workspace.is_some() { project(common)? } else { Repository::around(&run_dir)? };
            return Ok(Session::at(common, repository, run_dir));
        }
        let repository = project(common)?;
        let run_dir = match &common.run_dir {
            Some(name) => Some(runs::folder(&repository.root).join(name))
                .filter(|dir| journal::file(dir).exists())
                .with_context(|| format!("{} is not a run. `autocode runs` lists them.", name.display()))?,
            None => runs::current(&repository.root).context(NO_RUNS)?.0,
        };
        Ok(Session::at(common, repository, run_dir))
    }

    /// The same with its state, for a command that only looks. Its journal is read once.
    pub fn look(common: &Common) -> Result<(Session, State)> {
        if common.run_dir.is_some() {
            let session = Session::find(common)?;
            return session.read().map(|state| (session, state));
        }
        let repository = project(common)?;
        let (run_dir, state) = thread::scope(|scope| {
            // A look at a finished run's tree needs it.
            scope.spawn(|| repository.config());
            runs::current(&repository.root).context(NO_RUNS)
        })?;
        Ok((Session::at(common, repository, run_dir).known_as_the_default(true), state?))
    }

    pub fn read(&self) -> Result<State> {
        journal::read(&self.run_dir)?.with_context(|| format!("{} holds no run", self.run_dir.display()))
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

    pub fn open(&self) -> Result<Journal<State>> {
        self.open_with(self.lock()?)
    }

    pub fn open_with(&self, lock: WriterLock) -> Result<Journal<State>> {
        let start = self.read()?.start;
        Journal::open(lock, Some(self.derived(&start)))
    }

    pub fn derived(&self, start: &Start) -> Box<Derived> {
        let (repository, places) =
            (self.repository.clone(), surroundings::places(&self.repository, &self.run_dir, start));
        let page = Box::new(move |state: &State| web::evidence_file(&repository, state));
        Derived::new(self.run_dir.clone(), Surroundings { selector: self.full_selector(), ..places }, page)
    }

    /// Two in-place runs would each take the other's edits for their own Builder's.
    pub fn claim_checkout(&self) -> Result<()> {
        if self.checkout_lock.borrow().is_none() {
            let lock = Lock::try_take(&runs::folder(&self.repository.root).join("checkout.lock"))?
                .context("Another in-place run is working in this checkout.\nWait for it, or leave out --in-place.")?;
            self.checkout_lock.replace(Some(lock));
        }
        Ok(())
    }

    pub fn person(&self) -> Person {
        person(&self.common, &self.repository)
    }

    pub fn act(&self, journal: &mut Journal<State>, action: Action) -> Result<()> {
        if matches!(action, Action::AcceptCompletion | Action::AcceptReview { .. } | Action::RejectReview { .. }) {
            self.ensure_unchanged(journal.state())?;
        }
        match journal.submit(Input::Act(action, self.person())) {
            Err(error) if error.is::<Refusal>() => {
                bail!("{error}\nNothing was changed. See: {}", self.command("status"))
            }
            outcome => outcome,
        }
    }

    /// Decisions with no resume are only saved.
    pub fn decide(
        &self,
        mut journal: Journal<State>,
        decisions: Vec<Action>,
        resume: Option<Resume>,
    ) -> Result<ExitCode> {
        resume.iter().try_for_each(|resume| check_allowances(&resume.settings, &self.repository.root))?;
        let leaves_paused = |action: &Action| matches!(action, Action::Respond { response: Response::LeavePaused, .. });
        let only_saves = decisions.iter().any(leaves_paused) || (resume.is_none() && !decisions.is_empty());
        for action in decisions {
            let state = journal.state();
            match &action {
                Action::Respond { request, response, .. }
                    if state
                        .request
                        .as_ref()
                        .is_some_and(|last| last.id() == *request && last.response.as_ref() == Some(response)) =>
                {
                    terminal::warn("That response was already taken, so it changes nothing.");
                }
                _ => self.act(&mut journal, action)?,
            }
        }
        if only_saves {
            let state = journal.state().clone();
            drop(journal);
            return self.show(&state).map(|_| ExitCode::SUCCESS);
        }
        resume.into_iter().try_for_each(|resume| self.act(&mut journal, Action::Resume(Box::new(resume))))?;
        self.carry_on(journal)
    }

    pub fn act_and_continue(&self, action: Action) -> Result<ExitCode> {
        let mut journal = self.open()?;
        self.act(&mut journal, action)?;
        self.carry_on(journal)
    }

    /// Drives the run as far as it goes. On a terminal, that includes asking the person at each gate.
    pub fn carry_on(&self, mut journal: Journal<State>) -> Result<ExitCode> {
        loop {
            let goes_on = !journal.state().decide(Timestamp::now(), Input::Proceed)?.is_empty();
            if goes_on && self.common.detach {
                drop((journal, self.checkout_lock.take()));
                return detach::hand_over(self);
            }
            let outcome = self.drive(journal).and_then(|state| Ok((self.show(&state)?, state)));
            match &outcome {
                Ok((_, state)) if goes_on => notify::tell(self, state),
                Err(_) if goes_on => self.read().iter().for_each(|state| notify::tell(self, state)),
                _ => {}
            }
            let (code, state) = outcome?;
            if self.common.detach || !conversation::hold(self, &state)? {
                return Ok(code);
            }
            journal = self.open()?;
        }
    }

    /// Lets go of the journal when it returns, so that a prompt keeps nobody else out.
    pub fn drive(&self, mut journal: Journal<State>) -> Result<State> {
        let state = journal.state();
        if state.start.in_place {
            self.claim_checkout()?;
        }
        let farm = Farm::new(&self.repository, &self.run_dir, state);
        let progress = Progress::new();
        journal.follow(Box::new(progress.clone()));
        journal.follow(Box::new(Lookout(self.run_dir.clone())));
        let asks = self.common.pause_after_stage.then_some(Input::PauseAsked(PauseAsk::AfterStage));
        let begun = [Input::Proceed].into_iter().chain(asks).try_for_each(|input| journal.submit(input));
        let supervised = begun.and_then(|()| root::supervise(journal, farm, Arc::new(progress.clone())));
        progress.finish();
        let state = supervised.map_err(|error| {
            anyhow!("{error:#}\nThe run has stopped, and its work is kept. Mend that, then: {}", self.command("resume"))
        })?;
        if state.completion.is_some() {
            Workspace::of(&self.repository, &state.start).shed()?;
        }
        if let Err(error) = self.learn(&state) {
            terminal::warn(&format!("{error:#}"));
        }
        Ok(state)
    }

    /// A tracked file is the team's, and writing to it would dirty the checkout.
    fn learn(&self, state: &State) -> Result<()> {
        let Some(completion) = state.completion.as_ref().filter(|_| !state.is_studying()) else { return Ok(()) };
        if self.repository.tracks(learned::FILE)? {
            return Ok(());
        }
        let whole = state.baseline.as_ref().filter(|_| state.settings.package.is_none());
        let suite = whole.zip(state.execution.round.replay.as_ref());
        let passing = suite.and_then(|(suite, replay)| replay.receipt(&suite.command)).filter(|run| run.passed());
        let tests = completion.changes().iter().filter(|change| examples::subject_of(&change.path).is_some());
        let folders: BTreeSet<_> =
            tests.map(|change| scope::split(&change.path).0).filter(|dir| !dir.is_empty()).collect();
        Learned::update(&self.repository.root, passing.map(|run| run.command.as_str()), folders)
    }

    /// Says where the run has stopped, and returns the exit code for that.
    pub fn show(&self, state: &State) -> Result<ExitCode> {
        let around = self.surroundings(state)?;
        if self.common.json {
            terminal::json(&Status::new(state, &around))?;
        } else {
            terminal::print(&view::stop(state, &around));
        }
        Ok(if around.completion_current { ExitCode::SUCCESS } else { ExitCode::from(STOPPED) })
    }

    pub fn surroundings(&self, state: &State) -> Result<Surroundings> {
        let around = surroundings::of(&self.repository, &self.run_dir, state, WriterLock::is_held(&self.run_dir))?;
        Ok(Surroundings { selector: self.selector(), ..around })
    }

    pub fn is_unchanged(&self, state: &State) -> Result<bool> {
        surroundings::is_unchanged(&self.repository, &self.run_dir, state)
    }

    pub fn ensure_unchanged(&self, state: &State) -> Result<()> {
        if !self.is_unchanged(state)? {
            bail!(
                "The source has changed since it was validated, or a log has, so what you saw is stale.\nValidate it again: {}",
                self.command("resume")
            );
        }
        Ok(())
    }

    /// For what is read from anywhere and at any time.
    pub fn full_selector(&self) -> Vec<String> {
        vec!["--run-dir".to_owned(), text(&self.run_dir)]
    }

    /// The shortest way to name this run from where the person is.
    fn selector(&self) -> Vec<String> {
        let root = &self.repository.root;
        let is_here = env::current_dir().is_ok_and(|here| here.starts_with(root));
        let find_out = || runs::current(root).is_some_and(|(folder, _)| folder == self.run_dir);
        if is_here && self.is_the_default.unwrap_or_else(find_out) {
            return Vec::new();
        }
        let short = self.run_dir.strip_prefix(runs::folder(root)).ok().filter(|_| is_here);
        vec!["--run-dir".to_owned(), text(short.unwrap_or(&self.run_dir))]
    }

    pub fn command(&self, subcommand: &str) -> String {
        Surroundings { selector: self.selector(), ..Surroundings::default() }.command([subcommand])
    }
}

fn text(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}
