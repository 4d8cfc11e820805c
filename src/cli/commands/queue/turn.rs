//! The side of the copy that takes one turn of one task: it plans the task's run, builds it, or lands it.

use std::ffi::OsString;
use std::fs;
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};

use super::flags;
use crate::cli::checkout_locks;
use crate::cli::commands::{merge, run, sync};
use crate::cli::exit_code::STOPPED;
use crate::cli::global_options::GlobalOptions;
use crate::cli::new_run::{NewRunRequest, StartingPoint};
use crate::cli::notify;
use crate::cli::options::settle_engines;
use crate::cli::output::terminal;
use crate::cli::session::RunSession;
use crate::git::workspace::Workspace;
use crate::host::fs::files;
use crate::host::fs::lock::FileLock;
use crate::host::process::tied_copy;
use crate::jobs::queue::folder::QueueFolder;
use crate::jobs::queue::rules::turn_order::TurnOrder;
use crate::jobs::queue::rules::types::{RunStanding, TurnKind};
use crate::jobs::queue::turn::{self, QueueCommand, TurnFile};
use crate::jobs::queue::{run_report, task_base};
use crate::jobs::run::rules::state::RunState;
use crate::jobs::run::rules::types::action::{PersonAction, ResumeRequest};
use crate::jobs::run::rules::types::input::RunInput;
use crate::jobs::run::rules::types::queueing::{QueuePlace, TurnGrant};
use crate::jobs::run::work::commit_messages::message_for_one_commit;
use crate::journal::database::{self, Journal};
use crate::model::ids::Revision;
use crate::model::settings::Settings;

/// How often a landing starts again because the branch moved while the run was being proven.
const MAX_MOVES: usize = 5;

struct TurnTaker {
    session: RunSession,
    order: TurnOrder,
    command: QueueCommand,
}

pub fn main(arguments: &[OsString]) -> ExitCode {
    terminal::start_logging();
    match take(arguments) {
        Ok(()) => ExitCode::SUCCESS,
        // The queue reads this.
        Err(error) => {
            terminal::print(&terminal::plain(&format!("{error:#}")));
            ExitCode::from(STOPPED)
        }
    }
}

fn take(arguments: &[OsString]) -> Result<()> {
    let [project, file] = arguments else {
        bail!("{} is not for people to run", turn::SUBCOMMAND)
    };
    tied_copy::follow_the_starter()?;
    let TurnFile { order, command } = serde_json::from_slice(&fs::read(file)?)?;
    let global = GlobalOptions {
        workspace: Some(project.into()),
        typed: command.typed.clone(),
        claimed: command.claimed.clone(),
        ..GlobalOptions::default()
    };
    let repository = global.project()?;
    let _alive = FileLock::wait(&QueueFolder::of(&repository).turn_lock(order.spec.id))?;
    let run_dir = repository.runs().find(&order.run_id.0);
    let mut session = RunSession::at(&global, repository, run_dir).known_as_the_default(false);
    session.is_a_turn = true;
    if database::file(&session.run_dir).exists() {
        let journal = session.open()?;
        TurnTaker {
            session,
            order,
            command,
        }
        .go_on(journal)
    } else {
        let (session, journal) = make_the_run(session, &order, &command)?;
        let order = TurnOrder {
            new_flags: Vec::new(),
            ..order
        };
        TurnTaker {
            session,
            order,
            command,
        }
        .go_on(journal)
    }
}

/// The run starts from commits alone. A person's uncommitted work could not land with it.
fn make_the_run(
    session: RunSession,
    order: &TurnOrder,
    command: &QueueCommand,
) -> Result<(RunSession, Journal<RunState>)> {
    let repository = &session.repository;
    let spec = &order.spec;
    let home = repository.home()?;
    let (_, checkout) = Workspace::capture(repository, &home, &order.run_id, false)?;
    let head = repository.revision(&order.target, &checkout)?;
    let base = match order.kind {
        TurnKind::Plan => head,
        TurnKind::Build | TurnKind::Land => task_base::of(repository, order, head)?.revision,
    };
    let mut settings = command.settings.clone();
    // A standing yes is for the user's own tasks.
    settings.approve_by_policy = order.approves || (settings.approve_by_policy && spec.issue.is_none());
    let new_run = NewRunRequest {
        request: spec.request.clone(),
        issue: spec.issue.clone(),
        starting_point: StartingPoint::Commit(base),
        queued: Some(QueuePlace {
            task: spec.id,
            after: task_base::earlier_tasks(repository, order)?,
        }),
        target: Some(order.target.clone()),
        is_quick: spec.is_quick,
        is_uncontained: command.is_uncontained,
        settings,
        ..NewRunRequest::default()
    };
    run::ensure_it_can_start(&new_run)?;
    repository.runs().prepare_if_needed()?;
    files::make_folder(&session.run_dir)?;
    run::record(session, order.run_id.clone(), home, new_run)
}

impl TurnTaker {
    fn go_on(&self, mut journal: Journal<RunState>) -> Result<()> {
        // A person may have moved the run on since the queue last heard of it.
        let standing = run_report::standing(journal.state());
        if matches!(
            standing,
            RunStanding::NeedsADecision | RunStanding::Landed | RunStanding::Cancelled
        ) {
            return Ok(());
        }
        if standing == RunStanding::AwaitsItsTurn && self.order.kind == TurnKind::Build {
            self.move_to_its_base(&mut journal)?;
        }
        let grant = TurnGrant {
            may_build: journal.state().turn.may_build || self.order.kind != TurnKind::Plan,
            cap_usd: self.order.cap_usd,
            likely_usd: self.order.likely_usd.clone(),
        };
        self.session.act(&mut journal, PersonAction::GrantTurn(grant))?;
        self.resume(&mut journal, standing)?;
        let state = match self.order.kind {
            TurnKind::Land => self.land(journal)?,
            TurnKind::Plan | TurnKind::Build => self.session.drive(journal)?,
        };
        self.finish(&state)
    }

    /// The plan was made before the earlier tasks were built.
    fn move_to_its_base(&self, journal: &mut Journal<RunState>) -> Result<()> {
        let state = journal.state().clone();
        let base = task_base::of(&self.session.repository, &self.order, self.head_for(&state)?)?;
        if base.revision.commit == state.start.base.commit {
            return Ok(());
        }
        let commit = base.revision.commit.clone();
        let action = sync::request(&self.session, &state, commit, base.revision, base.guards)?;
        self.session.act(journal, action)
    }

    fn head_for(&self, state: &RunState) -> Result<Revision> {
        let target = state.start.checked_out.as_ref().unwrap_or(&self.order.target);
        self.session.repository.revision(target, &state.start.base)
    }

    /// Does what a plain `resume` with the queue's new flags would.
    fn resume(&self, journal: &mut Journal<RunState>, standing: RunStanding) -> Result<()> {
        let state = journal.state();
        let settings = self.settings_for(state)?;
        let is_stopped = state.pause().is_some() || standing == RunStanding::AwaitsApproval;
        let has_new_settings = settings != state.settings;
        if self.command.is_uncontained && !state.is_uncontained {
            self.session.act(journal, PersonAction::AllowUncontained)?;
        }
        if is_stopped || has_new_settings {
            let resume = ResumeRequest {
                settings,
                ..ResumeRequest::default()
            };
            self.session.act(journal, PersonAction::Resume(Box::new(resume)))?;
        }
        Ok(())
    }

    fn settings_for(&self, state: &RunState) -> Result<Settings> {
        let mut settings = state.settings.clone();
        for given in &self.order.new_flags {
            let (options, folder) = flags::parse(given)?;
            options.apply(&mut settings, &folder)?;
        }
        if !self.order.new_flags.is_empty() {
            settle_engines(&mut settings)?;
        }
        // The work rests on the suite as it was measured, and on the held-out tests that it has passed.
        if state.baseline.is_some() {
            settings.test_command = state.settings.test_command.clone();
        }
        if state.completion.is_some() {
            settings.held_out = state.settings.held_out.clone();
        }
        settings.approve_by_policy |= self.order.approves && settings.require_approver.is_empty();
        Ok(settings)
    }

    /// Proves the run on the branch's head, and merges it. The merge then makes the very tree that was proven.
    fn land(&self, mut journal: Journal<RunState>) -> Result<RunState> {
        let session = &self.session;
        for _ in 0..MAX_MOVES {
            let is_current = journal.state().completion.is_some() && session.is_unchanged(journal.state())?;
            if !is_current {
                let state = session.drive(journal)?;
                if state.completion.is_none() {
                    return Ok(state);
                }
                journal = session.open()?;
            }
            let state = journal.state().clone();
            let result = self.one_commit_for(&state)?;
            let _turn = checkout_locks::wait_for_other_merges(&session.repository)?;
            let head = self.head_for(&state)?;
            // A kill may have come between a landing and its record.
            let has_landed = session.repository.holds(&head.commit.0, &result.commit.0)?;
            if has_landed || session.repository.has_the_work_of(&head, &result.commit)? {
                journal.submit(RunInput::Merged {
                    target: state.start.checked_out.clone(),
                    commit: has_landed.then_some(result.commit),
                })?;
                return Ok(journal.state().clone());
            }
            task_base::ensure_it_has_the_parents(&session.repository, &self.order, &head)?;
            if head.commit == state.start.base.commit {
                if self.lands_beside_the_checkout(&mut journal, &result)? {
                    return Ok(journal.state().clone());
                }
                terminal::note(&terminal::plain(&merge::merge(
                    session,
                    &mut journal,
                    &result,
                    None,
                    "",
                )?));
                return Ok(journal.state().clone());
            }
            let guards = task_base::guards_at(&self.order, &head);
            let action = sync::request(session, &state, head.commit.clone(), head, guards)?;
            session.act(&mut journal, action)?;
        }
        bail!("Nothing was merged: the branch moved during each of {MAX_MOVES} proofs.")
    }

    /// A person who has switched to another branch holds no landing up. Returns false if the checkout has to follow.
    fn lands_beside_the_checkout(&self, journal: &mut Journal<RunState>, result: &Revision) -> Result<bool> {
        let repository = &self.session.repository;
        let start = journal.state().start.clone();
        let Some(branch) = start.checked_out.as_ref().filter(|_| result.submodules.is_empty()) else {
            return Ok(false);
        };
        if !repository.advance_if_idle(branch, &start.base.commit, &result.commit)? {
            return Ok(false);
        }
        journal.submit(RunInput::Merged {
            target: Some(branch.clone()),
            commit: Some(result.commit.clone()),
        })?;
        Ok(true)
    }

    /// Only the run's last commit is known to pass the suite, so no other goes onto the branch.
    fn one_commit_for(&self, state: &RunState) -> Result<Revision> {
        let repository = &self.session.repository;
        let config = state.start.workspace();
        let source = state.source();
        ensure!(
            !config.is_dirty(),
            "The run holds uncommitted work of yours. Merge it yourself: {}",
            self.session.command("merge")
        );
        if source.tree == config.base.tree {
            return Ok(config.base);
        }
        if repository.only_message(&config, source)?.is_some() {
            return Ok(source.clone());
        }
        let message = message_for_one_commit(repository, state)?;
        let commit = repository.squash(&config, source, &source.tree, &message);
        Ok(Revision {
            commit: commit.context("cannot make one commit of the run's work")?,
            ..source.clone()
        })
    }

    fn finish(&self, state: &RunState) -> Result<()> {
        let workspace = Workspace::of(&self.session.repository, &state.start.workspace());
        let standing = run_report::standing(state);
        // Hundreds of runs may wait for their turns, and each tree is made again when it is needed.
        let waits = matches!(standing, RunStanding::AwaitsApproval | RunStanding::AwaitsItsTurn);
        if waits && *state.source() == state.start.base && workspace.is_at(state.source())? {
            workspace.remove()?;
        }
        let is_the_queues_to_go_on = state.is_held_by_the_queue()
            || state.pause().is_some_and(|pause| pause.was_asked_for())
            || (standing == RunStanding::Complete && self.order.merges);
        if !is_the_queues_to_go_on {
            notify::tell(&self.session, state);
        }
        Ok(())
    }
}
