//! Carries a replay out: it reads each report back, does the runner's work in trees of its own, and gathers what differs.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use serde::Serialize;

use super::run_spawner::RunSpawner;
use crate::agents::attempt::AgentAttempt;
use crate::checks::CheckRunner;
use crate::git::repository::Repository;
use crate::git::workspace;
use crate::host::fs::files;
use crate::host::process::cancel::CancelToken;
use crate::jobs::run::replay::event_diff::{self, FieldDiff};
use crate::jobs::run::replay::{self, RecordedOutput, ReplayIo, StepResult};
use crate::jobs::run::rules::state::RunState;
use crate::jobs::run::rules::summaries::messages::{self, ProgressMessage};
use crate::jobs::run::rules::types::event::{AttemptLaunch, Event, Start};
use crate::jobs::run::rules::types::input::{Input, Work};
use crate::jobs::run::work::{attempt, dispatch};
use crate::journal::database::{JournalFollower, JournalReader};
use crate::journal::folders;
use crate::model::attempt::AttemptEnding;
use crate::model::edits::Edits;
use crate::model::ids::{CommitId, Revision, RunId};
use crate::model::machine::{Machine, Refusal};

/// A run's journal, whole.
pub struct Recording {
    run_dir: PathBuf,
    first: RunState,
    pub last: RunState,
    history: History,
}

#[derive(Default)]
struct History {
    first: Option<RunState>,
    commits: Vec<(Timestamp, Vec<Event>)>,
    sources: BTreeSet<CommitId>,
    /// Those that the run's evidence has rested on.
    logs: BTreeSet<String>,
}

#[derive(Default, Serialize)]
pub struct ReplayComparison {
    pub attempts: usize,
    pub decisions: usize,
    pub checks: usize,
    pub proofs: usize,
    pub differences: Vec<ReplayDifference>,
    pub not_replayed: Vec<SkippedStep>,
}

#[derive(Serialize)]
pub struct ReplayDifference {
    /// The number of the journal's record at which the two part.
    pub record: usize,
    pub step: String,
    pub fields: Vec<FieldDiff>,
    pub recorded: ReplaySide,
    pub replayed: ReplaySide,
}

#[derive(Serialize)]
pub struct ReplaySide {
    /// The first that the other side does not have.
    pub event: Option<Event>,
    /// The whole step, as a person is told of it.
    pub messages: Vec<ProgressMessage>,
    /// Why the rules did not take a person's decision.
    pub refusal: Option<String>,
}

#[derive(Serialize)]
pub struct SkippedStep {
    pub record: usize,
    pub step: String,
    pub why: &'static str,
}

/// Where a replay happens. Nothing of it is named after the run, so nothing can be taken for the run's.
pub struct ReplayEnv<'a> {
    pub repository: &'a Repository,
    pub home: String,
    pub id: RunId,
    pub logs: &'a Path,
    pub is_uncontained: bool,
    pub cancel_token: &'a CancelToken,
    pub progress: &'a dyn Fn(&str),
}

struct Player<'a> {
    replay_env: &'a ReplayEnv<'a>,
    run_dir: &'a Path,
    spawner: Option<RunSpawner>,
    /// What the replay's own tree holds.
    held: Option<Revision>,
}

impl JournalFollower<RunState> for History {
    fn started(&mut self, state: &RunState) {
        self.sources.insert(state.source().commit.clone());
        self.first = Some(state.clone());
    }

    fn applied(&mut self, at: Timestamp, event: &Event, state: &RunState) {
        let members = state.batch.iter().flat_map(|batch| &batch.members).map(|member| &member.lane.source);
        self.sources
            .extend(members.chain([state.source()]).chain(&state.analysis.draft).map(|source| source.commit.clone()));
        self.logs.extend(state.round().logs().map(|(log, _)| log.clone()));
        match self.commits.last_mut().filter(|(last, _)| *last == at) {
            Some((_, events)) => events.push(event.clone()),
            None => self.commits.push((at, vec![event.clone()])),
        }
    }
}

impl Recording {
    pub fn read(run_dir: &Path) -> Result<Recording> {
        let (mut reader, mut history) = (JournalReader::default(), History::default());
        reader.catch_up(run_dir, &mut history)?;
        let (first, last) = history.first.take().zip(reader.state).context("the journal is empty")?;
        Ok(Recording { run_dir: run_dir.into(), first, last, history })
    }

    pub fn replay(&self, replay_env: &ReplayEnv) -> Result<ReplayComparison> {
        for commit in &self.history.sources {
            ensure!(
                replay_env.repository.resolve(&commit.0)?.is_some(),
                "This run cannot be replayed: Git here lacks its commit {commit}.\nIts refs below refs/autocode/{} keep \
                 them. Fetch those from the repository that made it.",
                self.first.start.run_id
            );
        }
        // The runner sees to it that these are intact. It gets copies, so that it has no path into the run's folder.
        let lent: Vec<_> = self.history.logs.iter().filter(|log| files::stays_below(log.as_ref())).collect();
        for log in lent.iter().filter(|log| self.run_dir.join(log).is_file()) {
            let copy = replay_env.logs.join(log);
            files::make_folder_for(&copy)?;
            fs::copy(self.run_dir.join(log), &copy).with_context(|| format!("cannot copy {log}"))?;
        }
        let copies: Vec<_> = lent.iter().map(|log| replay_env.logs.join(log)).filter(|copy| copy.exists()).collect();
        let comparison = self.compare(&mut Player { replay_env, run_dir: &self.run_dir, spawner: None, held: None });
        let place = workspace::place(&replay_env.home, &replay_env.id);
        copies.iter().chain([&place]).try_for_each(|ours| files::remove(ours))?;
        comparison
    }

    fn compare(&self, player: &mut Player) -> Result<ReplayComparison> {
        let (mut state, mut comparison, mut record) = (self.first.clone(), ReplayComparison::default(), 2);
        // A batch looks for its members' trees below this.
        state.start.home = workspace::place(&player.replay_env.home, &player.replay_env.id).display().to_string();
        for (at, events) in &self.history.commits {
            let mut rest = &events[..];
            while !rest.is_empty() {
                let (step, mut length) = (|| replay::name(&state, rest), rest.len());
                match replay::play(&state, *at, rest, player)? {
                    StepResult::Same(count) => {
                        length = count;
                        comparison.count(&rest[..count]);
                    }
                    StepResult::Skipped(why) => comparison.not_replayed.push(SkippedStep { record, step: step(), why }),
                    StepResult::Different(outcome) => {
                        let (replayed, refusal) = match outcome {
                            Ok(events) => (events, None),
                            Err(Refusal(why)) => (Vec::new(), Some(why)),
                        };
                        let index = event_diff::first_unlike(rest, &replayed).unwrap_or(0);
                        comparison.count(&replayed);
                        comparison.differences.push(ReplayDifference {
                            record: record + index,
                            step: step(),
                            fields: event_diff::fields(rest.get(index), replayed.get(index)),
                            recorded: ReplaySide::of(&state, *at, rest, index),
                            replayed: ReplaySide { refusal, ..ReplaySide::of(&state, *at, &replayed, index) },
                        });
                    }
                }
                // Each supervisor has had a check runner of its own, with the settings of that time.
                player.spawner.take_if(|_| rest[0] == Event::Proceeded);
                rest[..length].iter().for_each(|event| state.apply(*at, event));
                (rest, record) = (&rest[length..], record + length);
            }
        }
        Ok(comparison)
    }
}

impl ReplayComparison {
    fn count(&mut self, events: &[Event]) {
        for event in events {
            match event.opened().1 {
                Event::AttemptEnded { .. } => self.attempts += 1,
                Event::Invoked { .. } => self.decisions += 1,
                Event::Preflighted(Some(_)) => self.checks += 1,
                Event::Checked(check) => self.checks += usize::from(!check.reused),
                Event::Proved(_) | Event::ReproductionTried(_) => self.proofs += 1,
                _ => {}
            }
        }
    }
}

impl ReplaySide {
    fn of(before: &RunState, at: Timestamp, events: &[Event], index: usize) -> ReplaySide {
        let mut state = before.clone();
        let told = events.iter().flat_map(|event| {
            state.apply(at, event);
            [messages::progress(event, &state), messages::turns(event, &state)].concat()
        });
        ReplaySide { messages: told.collect(), event: events.get(index).cloned(), refusal: None }
    }
}

impl ReplayEnv<'_> {
    /// It works on this machine, and never in the checkout.
    fn spawner(&self, state: &RunState) -> RunSpawner {
        let mut own = state.clone();
        own.start = Start { run_id: self.id.clone(), home: self.home.clone(), in_place: false, ..own.start };
        own.is_uncontained |= self.is_uncontained;
        own.settings.farm = None;
        let mut check_runner = CheckRunner::new(self.repository, self.logs, own.check_config());
        check_runner.workspace.leave_no_refs();
        RunSpawner { check_runner: Arc::new(check_runner), deadlines: Arc::default() }
    }
}

impl ReplayIo for Player<'_> {
    /// Reading an engine's output needs only our adapter, and not its program.
    fn report(&mut self, launch: &AttemptLaunch) -> Result<RecordedOutput> {
        let folder = self.run_dir.join(folders::attempt_folder(&launch.id));
        let attempt = AgentAttempt { engine: launch.route.engine.clone().context("no engine")?, folder };
        let (ending, tools) = attempt.recover().ok().map(|session| (session.ending, session.tools)).unzip();
        // The saved one is as the rules saw it, without the secrets that only its supervisor knew.
        let answer = match (attempt.saved(), ending) {
            (Some(answer), _) | (_, Some(AttemptEnding::Answered(answer))) => Some(answer),
            _ => None,
        };
        let answer = answer.with_context(|| {
            let folder = attempt.folder.display();
            format!("This run cannot be replayed: the report of {} is gone.\nRestore {folder}.", launch.id)
        })?;
        Ok(RecordedOutput { tools: tools.unwrap_or_default(), answer })
    }

    fn faults(&self, state: &RunState, launch: &AttemptLaunch, answer: &str, edits: &Edits) -> Result<Vec<String>> {
        attempt::faults(self.replay_env.repository, state, launch, answer, edits)
    }

    fn perform(&mut self, state: &RunState, work: &Work) -> Result<Input> {
        let ReplayEnv { cancel_token, progress, .. } = self.replay_env;
        let spawner = self.spawner.get_or_insert_with(|| self.replay_env.spawner(state));
        if self.held.as_ref() != Some(state.source()) {
            spawner.check_runner.workspace.tree.reset(self.held.insert(state.source().clone()), &[])?;
        }
        progress(&replay::name_of_work(state, work));
        let input = dispatch::perform(&spawner.check_runner, state, work, &spawner.deadlines, cancel_token);
        ensure!(!cancel_token.is_cancelled(), "The replay was interrupted.");
        Ok(input)
    }
}
