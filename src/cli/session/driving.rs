//! Takes a run from a person's decisions to its next stop.

use std::collections::BTreeSet;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Result, anyhow};
use jiff::Timestamp;

use super::RunSession;
use crate::actors::root;
use crate::agents::example_tests;
use crate::checks::CheckRunner;
use crate::cli::options::check_allowances;
use crate::cli::output::progress::ProgressDisplay;
use crate::cli::output::terminal;
use crate::cli::{conversation, detach, notify};
use crate::git::workspace::Workspace;
use crate::jobs::run::rules::state::RunState;
use crate::jobs::run::rules::types::action::{Action, ResumeRequest};
use crate::jobs::run::rules::types::input::Input;
use crate::jobs::run::rules::types::pause::PauseTiming;
use crate::jobs::run::rules::types::person_request::PersonResponse;
use crate::jobs::run::store::project_memory::{self, ProjectMemory};
use crate::jobs::run::store::secret_index::SecretIndex;
use crate::journal::database::Journal;
use crate::model::machine::Machine;
use crate::model::scope;
use crate::proof::suite;

impl RunSession {
    /// Decisions with no resume are only saved.
    pub fn decide(
        &self,
        mut journal: Journal<RunState>,
        decisions: Vec<Action>,
        resume: Option<ResumeRequest>,
    ) -> Result<ExitCode> {
        resume.iter().try_for_each(|resume| check_allowances(&resume.settings, &self.repository.root))?;
        let leaves_paused =
            |action: &Action| matches!(action, Action::Respond { response: PersonResponse::LeavePaused, .. });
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
    pub fn carry_on(&self, mut journal: Journal<RunState>) -> Result<ExitCode> {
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
    pub fn drive(&self, mut journal: Journal<RunState>) -> Result<RunState> {
        let state = journal.state();
        if state.start.in_place {
            self.claim_checkout()?;
        }
        let check_runner = CheckRunner::new(&self.repository, &self.run_dir, state.check_config());
        let progress = ProgressDisplay::new();
        journal.follow(Box::new(progress.clone()));
        journal.follow(Box::new(SecretIndex(self.run_dir.clone())));
        let asks = self.common.pause_after_stage.then_some(Input::PauseAsked(PauseTiming::AfterStage));
        let begun = [Input::Proceed].into_iter().chain(asks).try_for_each(|input| journal.submit(input));
        let supervised = begun.and_then(|()| root::supervise(journal, check_runner, Arc::new(progress.clone())));
        progress.finish();
        // The checkout may have been cleaned meanwhile.
        self.repository.runs().refresh_links();
        let state = supervised.map_err(|error| {
            anyhow!("{error:#}\nThe run has stopped, and its work is kept. Mend that, then: {}", self.command("resume"))
        })?;
        self.update_branch(&state.start);
        if state.completion.is_some() {
            Workspace::of(&self.repository, &state.start.workspace()).shed()?;
        }
        if let Err(error) = self.learn(&state) {
            terminal::warn(&format!("{error:#}"));
        }
        Ok(state)
    }

    /// A tracked file is the team's, and writing to it would dirty the checkout.
    fn learn(&self, state: &RunState) -> Result<()> {
        let Some(completion) = state.completion.as_ref().filter(|_| !state.is_analysing()) else { return Ok(()) };
        if self.repository.tracks(project_memory::FILE)? {
            return Ok(());
        }
        let mut whole = state.baseline.as_ref().filter(|_| state.settings.package.is_none());
        // A learned command counts as the person's own, and the next proof would then leave the other suites out.
        if let Some(run) = whole
            && suite::has_more_than(&self.repository, &run.command)?
        {
            whole = None;
        }
        let suite = whole.zip(state.round().replay.as_ref());
        let passing = suite.and_then(|(suite, replay)| replay.receipt(&suite.command)).filter(|run| run.passed());
        let tests = completion.changes.iter().filter(|change| example_tests::subject_of(&change.path).is_some());
        let folders: BTreeSet<_> =
            tests.map(|change| scope::split(&change.path).0).filter(|dir| !dir.is_empty()).collect();
        ProjectMemory::update(&self.repository.root, passing.map(|run| run.command.as_str()), folders)
    }
}
