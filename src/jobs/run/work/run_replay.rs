//! Carries a replay out: it reads each report back, does the runner's work in trees of its own, and gathers what differs.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use serde::Serialize;

use super::{attempt, dispatch};
use crate::agents::attempt::AgentAttempt;
use crate::checks::CheckRunner;
use crate::git::repository::Repository;
use crate::git::workspace;
use crate::host::fs::files;
use crate::host::process::cancel::CancelToken;
use crate::jobs::run::replay::event_diff::{self, FieldDiff};
use crate::jobs::run::replay::{self, RecordedAttemptOutput, ReplayIo, ReplayStepResult};
use crate::jobs::run::rules::state::RunState;
use crate::jobs::run::rules::summaries::messages;
use crate::jobs::run::rules::types::event::{AttemptLaunch, RunEvent, RunStart};
use crate::jobs::run::rules::types::input::{RunInput, RunWork};
use crate::journal::database::{JournalFollower, JournalReader};
use crate::journal::folders;
use crate::model::attempt::AttemptEnding;
use crate::model::edits::AttemptEdits;
use crate::model::ids::{CommitId, Revision, RunId};
use crate::model::machine::{InputRefusal, Machine};
use crate::model::progress::ProgressMessage;

/// The whole journal of a run, ready to be replayed.
pub struct RecordedRun {
    run_dir: PathBuf,
    first: RunState,
    pub last: RunState,
    history: RecordedRunHistory,
}

#[derive(Default)]
struct RecordedRunHistory {
    first: Option<RunState>,
    commits: Vec<(Timestamp, Vec<RunEvent>)>,
    sources: BTreeSet<CommitId>,
    /// The logs that the run's evidence has rested on.
    logs: BTreeSet<String>,
}

/// What a replay played again, and where it came out differently.
#[derive(Default, Serialize)]
pub struct ReplayComparison {
    pub attempts: usize,
    pub decisions: usize,
    pub checks: usize,
    pub proofs: usize,
    pub differences: Vec<ReplayDifference>,
    pub not_replayed: Vec<SkippedReplayStep>,
}

/// One step that did not come out as it was recorded.
#[derive(Serialize)]
pub struct ReplayDifference {
    /// The number of the journal's record at which the two part.
    pub record: usize,
    pub step: String,
    pub fields: Vec<FieldDiff>,
    pub recorded: ReplaySide,
    pub replayed: ReplaySide,
}

/// One step, as it was recorded or as it was replayed.
#[derive(Serialize)]
pub struct ReplaySide {
    /// The first event that the other side does not have.
    pub event: Option<RunEvent>,
    /// The whole step, as a person is told of it.
    pub messages: Vec<ProgressMessage>,
    /// Why the rules did not take a person's decision.
    pub refusal: Option<String>,
}

/// A step that rested on something that cannot be brought about again.
#[derive(Serialize)]
pub struct SkippedReplayStep {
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

struct RunReplayer<'a> {
    replay_env: &'a ReplayEnv<'a>,
    run_dir: &'a Path,
    check_runner: Option<CheckRunner>,
    /// What the replay's own tree holds.
    held: Option<Revision>,
}

impl JournalFollower<RunState> for RecordedRunHistory {
    fn started(&mut self, state: &RunState) {
        self.sources.insert(state.source().commit.clone());
        self.first = Some(state.clone());
    }

    fn applied(&mut self, at: Timestamp, event: &RunEvent, state: &RunState) {
        self.sources.insert(state.source().commit.clone());
        for member in state.batch.iter().flat_map(|batch| &batch.members) {
            self.sources.insert(member.lane.source.commit.clone());
        }
        self.sources.insert(state.start.base.commit.clone());
        if let Some(draft) = &state.analysis.draft {
            self.sources.insert(draft.commit.clone());
        }
        if let Some(draft) = &state.round().test_draft {
            self.sources.insert(draft.with.commit.clone());
        }
        self.logs.extend(state.round().logs().map(|(log, _)| log.clone()));
        match self.commits.last_mut().filter(|(last, _)| *last == at) {
            Some((_, events)) => events.push(event.clone()),
            None => self.commits.push((at, vec![event.clone()])),
        }
    }
}

impl RecordedRun {
    pub fn read(run_dir: &Path) -> Result<RecordedRun> {
        let mut reader = JournalReader::default();
        let mut history = RecordedRunHistory::default();
        reader.catch_up(run_dir, &mut history)?;
        let (first, last) = history.first.take().zip(reader.state).context("the journal is empty")?;
        Ok(RecordedRun {
            run_dir: run_dir.into(),
            first,
            last,
            history,
        })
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
        let log_copies = self.copy_logs_to(replay_env.logs)?;
        let mut replayer = RunReplayer {
            replay_env,
            run_dir: &self.run_dir,
            check_runner: None,
            held: None,
        };
        let comparison = self.compare(&mut replayer);
        drop(replayer);
        for copy in &log_copies {
            files::remove(copy)?;
        }
        files::remove(&workspace::place(&replay_env.home, &replay_env.id))?;
        comparison
    }

    /// The runner checks that these logs are intact. It gets copies, so that it has no path into the run's folder.
    fn copy_logs_to(&self, folder: &Path) -> Result<Vec<PathBuf>> {
        let mut copies = Vec::new();
        for log in self.history.logs.iter().filter(|log| files::stays_below(log.as_ref())) {
            let original = self.run_dir.join(log);
            let copy = folder.join(log);
            if original.is_file() {
                files::make_folder_for(&copy)?;
                fs::copy(original, &copy).with_context(|| format!("cannot copy {log}"))?;
            }
            if copy.exists() {
                copies.push(copy);
            }
        }
        Ok(copies)
    }

    fn compare(&self, replayer: &mut RunReplayer) -> Result<ReplayComparison> {
        let mut state = self.first.clone();
        // A batch looks for its members' trees below this.
        state.start.home = workspace::place(&replayer.replay_env.home, &replayer.replay_env.id)
            .display()
            .to_string();
        let mut comparison = ReplayComparison::default();
        // The first record is the run's start, which is no event.
        let mut record = 2;
        for (at, events) in &self.history.commits {
            let mut rest = &events[..];
            while !rest.is_empty() {
                let result = replay::play(&state, *at, rest, replayer)?;
                let length = comparison.add_step(&state, *at, rest, record, result);
                // Each supervisor has had a check runner of its own, with the settings of that time.
                if rest[0] == RunEvent::Proceeded {
                    replayer.check_runner = None;
                }
                for event in &rest[..length] {
                    state.apply(*at, event);
                }
                rest = &rest[length..];
                record += length;
            }
        }
        Ok(comparison)
    }
}

impl ReplayComparison {
    /// Notes how the first step of `recorded` came out, and says how many of those events it accounts for.
    fn add_step(
        &mut self,
        state: &RunState,
        at: Timestamp,
        recorded: &[RunEvent],
        record: usize,
        result: ReplayStepResult,
    ) -> usize {
        match result {
            ReplayStepResult::Same(length) => {
                self.count(&recorded[..length]);
                return length;
            }
            ReplayStepResult::Skipped(why) => {
                self.not_replayed.push(SkippedReplayStep {
                    record,
                    step: replay::name(state, recorded),
                    why,
                });
            }
            ReplayStepResult::Different(outcome) => {
                let (replayed, refusal) = match outcome {
                    Ok(events) => (events, None),
                    Err(InputRefusal(why)) => (Vec::new(), Some(why)),
                };
                let index = event_diff::first_difference(recorded, &replayed).unwrap_or(0);
                self.count(&replayed);
                self.differences.push(ReplayDifference {
                    record: record + index,
                    step: replay::name(state, recorded),
                    fields: event_diff::fields(recorded.get(index), replayed.get(index)),
                    recorded: ReplaySide::of(state, at, recorded, index),
                    replayed: ReplaySide {
                        refusal,
                        ..ReplaySide::of(state, at, &replayed, index)
                    },
                });
            }
        }
        recorded.len()
    }

    fn count(&mut self, events: &[RunEvent]) {
        for event in events {
            match event.opened().1 {
                RunEvent::AttemptEnded { .. } => self.attempts += 1,
                RunEvent::Invoked { .. } => self.decisions += 1,
                RunEvent::Preflighted(Some(_)) => self.checks += 1,
                RunEvent::Checked(check) => self.checks += usize::from(!check.reused),
                RunEvent::Proved(_) | RunEvent::ReproductionTried(_) | RunEvent::IndependentTestsTried(_) => {
                    self.proofs += 1
                }
                _ => {}
            }
        }
    }
}

impl ReplaySide {
    fn of(before: &RunState, at: Timestamp, events: &[RunEvent], index: usize) -> ReplaySide {
        let mut state = before.clone();
        let mut told = Vec::new();
        for event in events {
            state.apply(at, event);
            told.extend(messages::progress(event, &state));
            told.extend(messages::turns(event, &state));
        }
        ReplaySide {
            messages: told,
            event: events.get(index).cloned(),
            refusal: None,
        }
    }
}

impl ReplayEnv<'_> {
    /// A replay's checks run on this machine, and never in the checkout.
    fn check_runner(&self, state: &RunState) -> CheckRunner {
        let mut own = state.clone();
        own.start = RunStart {
            run_id: self.id.clone(),
            home: self.home.clone(),
            in_place: false,
            ..own.start
        };
        own.is_uncontained |= self.is_uncontained;
        own.settings.farm = None;
        let mut check_runner = CheckRunner::new(self.repository, self.logs, own.check_config());
        check_runner.workspace.leave_no_refs();
        check_runner
    }
}

impl ReplayIo for RunReplayer<'_> {
    /// Reading an engine's output needs only our adapter, and not its program.
    fn report(&mut self, launch: &AttemptLaunch) -> Result<RecordedAttemptOutput> {
        let folder = self.run_dir.join(folders::attempt_folder(&launch.id));
        let attempt = AgentAttempt {
            engine: launch.route.engine.clone().context("no engine")?,
            folder,
        };
        let (ending, tools) = attempt
            .recover()
            .ok()
            .map(|outcome| (outcome.ending, outcome.tools))
            .unzip();
        // The saved report is as the rules saw it, without the secrets that only its supervisor knew.
        let answer = match (attempt.saved(), ending) {
            (Some(answer), _) | (_, Some(AttemptEnding::Answered(answer))) => Some(answer),
            _ => None,
        };
        let answer = answer.with_context(|| {
            let folder = attempt.folder.display();
            format!(
                "This run cannot be replayed: the report of {} is gone.\nRestore {folder}.",
                launch.id
            )
        })?;
        Ok(RecordedAttemptOutput {
            tools: tools.unwrap_or_default(),
            answer,
        })
    }

    fn faults(
        &self,
        state: &RunState,
        launch: &AttemptLaunch,
        answer: &str,
        edits: &AttemptEdits,
    ) -> Result<Vec<String>> {
        attempt::faults(self.replay_env.repository, state, launch, answer, edits)
    }

    fn perform(&mut self, state: &RunState, work: &RunWork) -> Result<RunInput> {
        let ReplayEnv {
            cancel_token, progress, ..
        } = self.replay_env;
        let check_runner = self
            .check_runner
            .get_or_insert_with(|| self.replay_env.check_runner(state));
        if self.held.as_ref() != Some(state.source()) {
            check_runner
                .workspace
                .tree
                .reset(self.held.insert(state.source().clone()), &[])?;
        }
        progress(&replay::name_of_work(state, work));
        let input = dispatch::perform(check_runner, state, work, cancel_token);
        ensure!(!cancel_token.is_cancelled(), "The replay was interrupted.");
        Ok(input)
    }
}
