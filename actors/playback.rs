//! Carries a replay out: it reads each report back, does the runner's work in trees of its own, and gathers what differs.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use serde::Serialize;

use super::crew::RunCrew;
use super::stage;
use crate::engine::attempt::Attempt;
use crate::farm::Farm;
use crate::host::files;
use crate::host::leash::Leash;
use crate::run::event::{Event, Launch, Start};
use crate::run::ids::{CommitId, Revision, RunId};
use crate::run::input::{Edits, Ending, Input, Work};
use crate::run::machine::{Machine, Refusal};
use crate::run::messages::{self, Message};
use crate::run::playback::likeness::{self, Field};
use crate::run::playback::{self, Played, Said, Theatre};
use crate::run::state::State;
use crate::source::repository::Repository;
use crate::source::workspace;
use crate::store::journal::{Follower, Reader};
use crate::store::runs;

/// A run's journal, whole.
pub struct Recording {
    run_dir: PathBuf,
    first: State,
    pub last: State,
    history: History,
}

#[derive(Default)]
struct History {
    first: Option<State>,
    commits: Vec<(Timestamp, Vec<Event>)>,
    sources: BTreeSet<CommitId>,
    /// Those that the run's evidence has rested on.
    logs: BTreeSet<String>,
}

#[derive(Default, Serialize)]
pub struct Comparison {
    pub attempts: usize,
    pub decisions: usize,
    pub checks: usize,
    pub proofs: usize,
    pub differences: Vec<Difference>,
    pub not_replayed: Vec<Skipped>,
}

#[derive(Serialize)]
pub struct Difference {
    /// The number of the journal's record at which the two part.
    pub record: usize,
    pub step: String,
    pub fields: Vec<Field>,
    pub recorded: Side,
    pub replayed: Side,
}

#[derive(Serialize)]
pub struct Side {
    /// The first that the other side does not have.
    pub event: Option<Event>,
    /// The whole step, as a person is told of it.
    pub messages: Vec<Message>,
    /// Why the rules did not take a person's decision.
    pub refusal: Option<String>,
}

#[derive(Serialize)]
pub struct Skipped {
    pub record: usize,
    pub step: String,
    pub why: &'static str,
}

/// Where a replay happens. Nothing of it is named after the run, so nothing can be taken for the run's.
pub struct Venue<'a> {
    pub repository: &'a Repository,
    pub home: String,
    pub id: RunId,
    pub logs: &'a Path,
    pub is_uncontained: bool,
    pub leash: &'a Leash,
    pub progress: &'a dyn Fn(&str),
}

struct Player<'a> {
    venue: &'a Venue<'a>,
    run_dir: &'a Path,
    crew: Option<RunCrew>,
    /// What the replay's own tree holds.
    held: Option<Revision>,
}

impl Follower<State> for History {
    fn started(&mut self, state: &State) {
        self.sources.insert(state.source.commit.clone());
        self.first = Some(state.clone());
    }

    fn applied(&mut self, at: Timestamp, event: &Event, state: &State) {
        let members = state.batch.iter().flat_map(|batch| &batch.members).map(|member| &member.lane.source);
        self.sources
            .extend(members.chain([&state.source]).chain(&state.study.draft).map(|source| source.commit.clone()));
        self.logs.extend(state.execution.round.logs().map(|(log, _)| log.clone()));
        match self.commits.last_mut().filter(|(last, _)| *last == at) {
            Some((_, events)) => events.push(event.clone()),
            None => self.commits.push((at, vec![event.clone()])),
        }
    }
}

impl Recording {
    pub fn read(run_dir: &Path) -> Result<Recording> {
        let (mut reader, mut history) = (Reader::default(), History::default());
        reader.catch_up(run_dir, &mut history)?;
        let (first, last) = history.first.take().zip(reader.state).context("the journal is empty")?;
        Ok(Recording { run_dir: run_dir.into(), first, last, history })
    }

    pub fn replay(&self, venue: &Venue) -> Result<Comparison> {
        for commit in &self.history.sources {
            ensure!(
                venue.repository.resolve(&commit.0)?.is_some(),
                "This run cannot be replayed: Git here lacks its commit {commit}.\nIts refs below refs/autocode/{} keep \
                 them. Fetch those from the repository that made it.",
                self.first.start.run_id
            );
        }
        // The runner sees to it that these are intact. It gets copies, so that it has no path into the run's folder.
        let lent: Vec<_> = self.history.logs.iter().filter(|log| files::stays_below(log.as_ref())).collect();
        for log in lent.iter().filter(|log| self.run_dir.join(log).is_file()) {
            let copy = venue.logs.join(log);
            files::make_folder_for(&copy)?;
            fs::copy(self.run_dir.join(log), &copy).with_context(|| format!("cannot copy {log}"))?;
        }
        let copies: Vec<_> = lent.iter().map(|log| venue.logs.join(log)).filter(|copy| copy.exists()).collect();
        let comparison = self.compare(&mut Player { venue, run_dir: &self.run_dir, crew: None, held: None });
        let place = workspace::place(&venue.home, &venue.id);
        copies.iter().chain([&place]).try_for_each(|ours| files::remove(ours))?;
        comparison
    }

    fn compare(&self, player: &mut Player) -> Result<Comparison> {
        let (mut state, mut comparison, mut record) = (self.first.clone(), Comparison::default(), 2);
        // A batch looks for its members' trees below this.
        state.start.home = workspace::place(&player.venue.home, &player.venue.id).display().to_string();
        for (at, events) in &self.history.commits {
            let mut rest = &events[..];
            while !rest.is_empty() {
                let (step, mut length) = (|| playback::name(&state, rest), rest.len());
                match playback::play(&state, *at, rest, player)? {
                    Played::Same(count) => {
                        length = count;
                        comparison.count(&rest[..count]);
                    }
                    Played::Skipped(why) => comparison.not_replayed.push(Skipped { record, step: step(), why }),
                    Played::Different(outcome) => {
                        let (replayed, refusal) = match outcome {
                            Ok(events) => (events, None),
                            Err(Refusal(why)) => (Vec::new(), Some(why)),
                        };
                        let index = likeness::first_unlike(rest, &replayed).unwrap_or(0);
                        comparison.count(&replayed);
                        comparison.differences.push(Difference {
                            record: record + index,
                            step: step(),
                            fields: likeness::fields(rest.get(index), replayed.get(index)),
                            recorded: Side::of(&state, *at, rest, index),
                            replayed: Side { refusal, ..Side::of(&state, *at, &replayed, index) },
                        });
                    }
                }
                // Each supervisor has had a farm of its own, with the settings of that time.
                player.crew.take_if(|_| rest[0] == Event::Proceeded);
                rest[..length].iter().for_each(|event| state.apply(*at, event));
                (rest, record) = (&rest[length..], record + length);
            }
        }
        Ok(comparison)
    }
}

impl Comparison {
    fn count(&mut self, events: &[Event]) {
        for event in events {
            match event.opened().1 {
                Event::AttemptEnded { .. } => self.attempts += 1,
                Event::Invoked { .. } => self.decisions += 1,
                Event::Preflighted(Some(_)) => self.checks += 1,
                Event::Checked(check) => self.checks += usize::from(!check.reused),
                Event::Proved(_) | Event::Sighted(_) => self.proofs += 1,
                _ => {}
            }
        }
    }
}

impl Side {
    fn of(before: &State, at: Timestamp, events: &[Event], index: usize) -> Side {
        let mut state = before.clone();
        let told = events.iter().flat_map(|event| {
            state.apply(at, event);
            [messages::progress(event, &state), messages::turns(event, &state)].concat()
        });
        Side { messages: told.collect(), event: events.get(index).cloned(), refusal: None }
    }
}

impl Venue<'_> {
    /// It works on this machine, and never in the checkout.
    fn crew(&self, state: &State) -> RunCrew {
        let mut own = state.clone();
        own.start = Start { run_id: self.id.clone(), home: self.home.clone(), in_place: false, ..own.start };
        own.is_uncontained |= self.is_uncontained;
        own.settings.farm = None;
        let mut farm = Farm::new(self.repository, self.logs, &own);
        farm.workspace.leave_no_refs();
        RunCrew { farm: Arc::new(farm), watchlist: Arc::default() }
    }
}

impl Theatre for Player<'_> {
    /// Reading an engine's output needs only our adapter, and not its program.
    fn report(&mut self, launch: &Launch) -> Result<Said> {
        let folder = self.run_dir.join(runs::attempt_folder(&launch.id));
        let attempt = Attempt { role: launch.role, engine: launch.route.engine.clone().context("no engine")?, folder };
        let (ending, tools) = attempt.recover().ok().map(|session| (session.ending, session.tools)).unzip();
        // The saved one is as the rules saw it, without the secrets that only its supervisor knew.
        let answer = match (attempt.saved(), ending) {
            (Some(answer), _) | (_, Some(Ending::Answered(answer))) => Some(answer),
            _ => None,
        };
        let answer = answer.with_context(|| {
            let folder = attempt.folder.display();
            format!("This run cannot be replayed: the report of {} is gone.\nRestore {folder}.", launch.id)
        })?;
        Ok(Said { tools: tools.unwrap_or_default(), answer })
    }

    fn faults(&self, state: &State, launch: &Launch, answer: &str, edits: &Edits) -> Result<Vec<String>> {
        stage::faults(self.venue.repository, state, launch, answer, edits)
    }

    fn perform(&mut self, state: &State, work: &Work) -> Result<Input> {
        let Venue { leash, progress, .. } = self.venue;
        let crew = self.crew.get_or_insert_with(|| self.venue.crew(state));
        if self.held.as_ref() != Some(&state.source) {
            crew.farm.workspace.tree.reset(self.held.insert(state.source.clone()), &[])?;
        }
        progress(&playback::name_of_work(state, work));
        let outcome = crew.perform(state, work, leash);
        ensure!(!leash.is_cut(), "The replay was interrupted.");
        Ok(outcome.unwrap_or_else(|error| Input::Halted(crew.farm.pause_for(error))))
    }
}
