//! Takes a run from a person's decisions to its next stop.

use std::collections::BTreeSet;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Result, anyhow};
use jiff::Timestamp;

use super::RunSession;
use crate::actors::run;
use crate::agents::example_tests;
use crate::checks::{CheckRunner, ResultReuse};
use crate::cli::detach::{self, DetachRequest};
use crate::cli::options::check_allowances;
use crate::cli::options::held_out;
use crate::cli::options::project_memory::{self, ProjectMemory};
use crate::cli::output::progress::ProgressDisplay;
use crate::cli::output::terminal;
use crate::cli::{conversation, notify};
use crate::git::workspace::Workspace;
use crate::jobs::queue::folder::QueueFolder;
use crate::jobs::run::rules::state::RunState;
use crate::jobs::run::rules::types::action::{PersonAction, ResumeRequest};
use crate::jobs::run::rules::types::input::RunInput;
use crate::jobs::run::rules::types::pause::{Pause, PauseTiming};
use crate::jobs::run::rules::types::person_request::ResolverQuestionResponse;
use crate::jobs::run::store::secret_index::SecretIndex;
use crate::journal::database::Journal;
use crate::model::machine::Machine;
use crate::model::scope;
use crate::model::settings::Settings;
use crate::proof::suite_detection::checkout::CheckoutSuite;

impl RunSession {
    /// Records the decisions, and drives the run on. Decisions with no resume are only saved.
    pub fn decide(
        &self,
        mut journal: Journal<RunState>,
        decisions: Vec<PersonAction>,
        resume: Option<ResumeRequest>,
    ) -> Result<ExitCode> {
        if let Some(resume) = &resume {
            self.check_settings(&resume.settings)?;
        }
        let leaves_paused = |action: &PersonAction| {
            matches!(
                action,
                PersonAction::Respond {
                    response: ResolverQuestionResponse::LeavePaused,
                    ..
                }
            )
        };
        let only_saves = decisions.iter().any(leaves_paused) || (resume.is_none() && !decisions.is_empty());
        for action in decisions {
            if repeats_the_response(journal.state(), &action) {
                terminal::warn("That response was already taken, so it changes nothing.");
            } else {
                self.act(&mut journal, action)?;
            }
        }
        if only_saves {
            let state = journal.state().clone();
            drop(journal);
            self.tell_the_queue(&state);
            self.show(&state)?;
            return Ok(ExitCode::SUCCESS);
        }
        if let Some(resume) = resume {
            self.act(&mut journal, PersonAction::Resume(Box::new(resume)))?;
        }
        self.resume_job(journal)
    }

    /// Records all of `actions` or, if one would be refused, none. Then it drives the run on.
    pub fn act_and_continue(&self, mut journal: Journal<RunState>, actions: Vec<PersonAction>) -> Result<ExitCode> {
        let now = Timestamp::now();
        let mut ahead = journal.state().clone();
        for action in &actions {
            if let PersonAction::Resume(resume) = action {
                self.check_settings(&resume.settings)?;
            }
            let events = ahead
                .decide(now, RunInput::Act(action.clone(), self.person()))
                .map_err(|refusal| anyhow!("{refusal}\nNothing was changed. See: {}", self.command("status")))?;
            for event in &events {
                ahead.apply(now, event);
            }
        }
        for action in actions {
            self.act(&mut journal, action)?;
        }
        self.resume_job(journal)
    }

    fn check_settings(&self, settings: &Settings) -> Result<()> {
        check_allowances(settings, &self.repository.root)?;
        held_out::ensure_outside(&self.repository.root, settings)
    }

    /// Drives the run as far as it goes. On a terminal, that includes asking the person at each gate.
    pub fn resume_job(&self, mut journal: Journal<RunState>) -> Result<ExitCode> {
        loop {
            self.take_a_share_of_the_queues_cap(&mut journal)?;
            let goes_on = !journal.state().decide(Timestamp::now(), RunInput::Proceed)?.is_empty();
            if goes_on && self.global.detach {
                drop(journal);
                self.checkout_lock.take();
                return self.continue_detached();
            }
            let outcome = self.drive(journal).and_then(|state| {
                self.tell_the_queue(&state);
                self.post_the_review(&state)?;
                Ok((self.show(&state)?, state))
            });
            if goes_on {
                if let Ok((_, state)) = &outcome {
                    notify::tell(self, state);
                } else if let Ok(state) = self.read() {
                    notify::tell(self, &state);
                }
            }
            let (code, state) = outcome?;
            // The approval is saved, and nothing was to continue.
            if state.pause() == Some(&Pause::Queued) {
                return Ok(ExitCode::SUCCESS);
            }
            if !conversation::hold(self, &state)? {
                return Ok(code);
            }
            journal = self.open()?;
        }
    }

    /// Leaves the run to a copy of this program. The caller holds none of the run's locks.
    fn continue_detached(&self) -> Result<ExitCode> {
        let detach_request = DetachRequest::new(&self.global, &self.repository.root, &self.run_dir, None);
        detach_request.start_copy("run", || self.command("resume"))?;
        let state = self.read()?;
        if self.global.json {
            self.show(&state)?;
        } else {
            detach::announce("run", &state.start.run_id.0, |subcommand| self.command(subcommand));
        }
        Ok(ExitCode::SUCCESS)
    }

    /// Lets go of the journal when it returns, so that a prompt keeps nobody else out.
    pub fn drive(&self, mut journal: Journal<RunState>) -> Result<RunState> {
        let state = journal.state();
        if state.start.in_place {
            self.claim_checkout()?;
        }
        let check_runner =
            CheckRunner::new(&self.repository, &self.run_dir, state.check_config()).reusing(ResultReuse::Full);
        let progress = ProgressDisplay::new();
        journal.follow(Box::new(progress.clone()));
        journal.follow(Box::new(SecretIndex(self.run_dir.clone())));
        let supervised = self.supervise(journal, check_runner, &progress);
        progress.finish();
        // The checkout may have been cleaned meanwhile.
        self.repository.runs().refresh_link(&self.run_dir);
        let state = supervised.map_err(|error| {
            anyhow!(
                "{error:#}\nThe run has stopped, and its work is kept. Mend that, then: {}",
                self.command("resume")
            )
        })?;
        self.update_branch(&state.start);
        if state.completion.is_some() {
            Workspace::of(&self.repository, &state.start.workspace()).remove_scratch_files()?;
        }
        if let Err(error) = self.learn(&state) {
            terminal::warn(&format!("{error:#}"));
        }
        Ok(state)
    }

    fn supervise(
        &self,
        mut journal: Journal<RunState>,
        check_runner: CheckRunner,
        progress: &ProgressDisplay,
    ) -> Result<RunState> {
        journal.submit(RunInput::Proceed)?;
        if self.global.pause_after_stage {
            journal.submit(RunInput::PauseAsked(PauseTiming::AfterStage))?;
        }
        let queues_pause_file = self.is_a_turn.then(|| QueueFolder::of(&self.repository).pause_file());
        run::supervise(journal, check_runner, Arc::new(progress.clone()), queues_pause_file)
    }

    /// Notes the suite and the test folders of a completed run in the project's memory, unless Git tracks that file.
    /// A tracked file is the team's, and writing to it would dirty the checkout.
    fn learn(&self, state: &RunState) -> Result<()> {
        let Some(completion) = &state.completion else {
            return Ok(());
        };
        if state.is_analysing() || self.repository.tracks(project_memory::FILE)? {
            return Ok(());
        }
        let has_several = state.suite_trial.as_ref().is_some_and(|trial| trial.commands.len() > 1);
        let mut whole = if state.settings.package.is_none() && !has_several {
            state.baseline.as_ref()
        } else {
            None
        };
        // A learned command counts as the person's own, and the next proof would then leave the other suites out.
        if let Some(run) = whole
            && CheckoutSuite::find(&self.repository, &Settings::default())?.has_more_than(&run.command)
        {
            whole = None;
        }
        let suite = whole.zip(state.round().replay.as_ref());
        let passing = suite
            .and_then(|(suite, replay)| replay.receipt(&suite.command))
            .filter(|run| run.passed());
        let tests = completion
            .changes
            .iter()
            .filter(|change| example_tests::subject_of(&change.path).is_some());
        let folders: BTreeSet<_> = tests
            .map(|change| scope::split(&change.path).0)
            .filter(|dir| !dir.is_empty())
            .collect();
        ProjectMemory::update(&self.repository.root, passing.map(|run| run.command.as_str()), folders)
    }
}

fn repeats_the_response(state: &RunState, action: &PersonAction) -> bool {
    let PersonAction::Respond { request, response, .. } = action else {
        return false;
    };
    state
        .request
        .as_ref()
        .is_some_and(|last| last.id() == *request && last.response.as_ref() == Some(response))
}
