//! Runs the proving tests against small faults in the changed lines.

pub mod again;
mod touch;

use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use serde::Deserialize;

use super::change::{Change, EditedFile};
use super::command_hooks::call::RunnerCall;
use super::commands::{SelectionRoute, Suite};
use super::runners::results::TestResults;
use super::runners::{Mode, MutantBatch};
use super::suite_runner::{SuiteRun, SuiteRunner};
use super::syntax::Language;
use super::syntax::mutants::Mutant;
use super::syntax::reach::ALARM;
use crate::host::secrets::redaction::redact;
use crate::model::fault::Fault;
use crate::model::ids::Revision;
use crate::model::proof_record::{Mutation, ProofRecord, SurvivingMutant, TestId};

/// For all of the check.
const BUDGET: Duration = Duration::from_secs(900);
/// A mutant gets ten times the unmutated run, and at least this. None starts with less than this left.
const LEAST: Duration = Duration::from_secs(60);
const MAX_WORKERS: usize = 32;

/// A mutant, and its file.
type Placed<'a> = (&'a EditedFile, Mutant);

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Fate {
    Caught,
    Survived,
    Timeout,
    Unviable,
    NotRun,
}

struct Check<'a> {
    change: &'a Change<'a>,
    suite: &'a Suite,
    tests: &'a [TestId],
    deadline: Instant,
    limit: Duration,
}

/// `suite` is the candidate's, with its route settled.
pub fn run(
    suite_runner: &mut SuiteRunner,
    change: &Change,
    suite: &Suite,
    proof: &ProofRecord,
) -> Result<Mutation, Fault> {
    let started = Instant::now();
    let tests: Vec<_> = proof.proven().map(|test| test.id.clone()).collect();
    let check = Check {
        change,
        suite,
        tests: &tests,
        deadline: started + BUDGET,
        limit: (Duration::from_millis(proof.proving_ms) * 10).max(LEAST),
    };
    let mutants: Vec<Placed> = change
        .edited
        .iter()
        .flat_map(|file| file.new.mutants(&file.product_lines).into_iter().map(move |one| (file, one)))
        .collect();
    // A build for each mutant would also be a set-up for each.
    let fates = match suite_runner.check_runner.builds_each_revision(&suite_runner.dependencies) {
        true => vec![Fate::NotRun; mutants.len()],
        false => check.try_all(suite_runner, &mutants)?,
    };
    let with =
        |wanted: Fate| mutants.iter().zip(&fates).filter(move |(_, fate)| **fate == wanted).map(|(mutant, _)| mutant);
    let caught: Vec<_> = with(Fate::Caught).chain(with(Fate::Timeout)).collect();
    let is_touched = proof.diff_coverage.covered_lines > 0
        || check.catches_by_running(suite_runner, &caught)?
        || check.springs_a_trap(suite_runner)?;
    Ok(Mutation {
        caught: with(Fate::Caught).count(),
        survived: with(Fate::Survived).map(|(file, mutant)| survivor(file, mutant)).collect(),
        timeout: with(Fate::Timeout).count(),
        unviable: with(Fate::Unviable).count(),
        not_run: with(Fate::NotRun).count(),
        untouched: !is_touched,
        seconds: (started.elapsed().as_secs_f64() * 10.).round() / 10.,
    })
}

impl Check<'_> {
    fn try_all(&self, suite_runner: &mut SuiteRunner, mutants: &[Placed]) -> Result<Vec<Fate>, Fault> {
        let slots = suite_runner.capacity()?;
        // A compiler keeps more than one core busy by itself.
        let compiles = mutants.iter().any(|(file, _)| matches!(file.new.language, Language::Rust | Language::Go));
        let workers = (if compiles { slots / 2 } else { slots }).min(MAX_WORKERS).min(mutants.len() / 2).max(1);
        let mut others: Vec<_> = (1..workers).map(|_| suite_runner.beside()).collect();
        let numbered: Vec<_> = mutants.iter().enumerate().collect();

        let mut fates = vec![None; mutants.len()];
        let is_involved = |call: &&RunnerCall| self.tests.iter().any(|test| self.suite.is_run_by(call, test));
        let mut involved = self.suite.calls.iter().filter(is_involved);
        // After a step that builds, the runner would not load the file that a fork changes.
        if self.suite.route == SelectionRoute::Replay
            && involved.next().is_some_and(|call| call.runner.can_fork())
            && involved.next().is_none()
        {
            let forkable = numbered.iter().filter(|(_, (file, _))| file.new.language == Language::Python);
            let share = |worker| forkable.clone().copied().skip(worker).step_by(workers).collect::<Vec<_>>();
            let shares: Vec<_> = (0..workers).map(share).filter(|share| share.len() > 1).collect();
            for (index, fate) in
                spread(suite_runner, &mut others, &shares, |suite_runner, share| self.fork(suite_runner, share))?
                    .concat()
            {
                // Forks share their copy, where a result that an earlier one cached can hide a mutant.
                fates[index] = fate.filter(|fate| *fate != Fate::Survived);
            }
        }
        let left: Vec<_> = numbered.into_iter().filter(|(index, _)| fates[*index].is_none()).collect();
        let afresh = |suite_runner: &mut SuiteRunner, &(index, (file, mutant)): &(usize, &Placed)| {
            if self.time_left() < LEAST {
                return Ok((index, Fate::NotRun));
            }
            let revision = self.change.candidate.rewritten([file.with([mutant.splice.clone()])])?;
            Ok((index, self.fate(suite_runner, &revision, &format!("mutant {} of {}", index + 1, mutants.len()))?.0))
        };
        for (index, fate) in spread(suite_runner, &mut others, &left, afresh)? {
            fates[index] = Some(fate);
        }
        Ok(fates.into_iter().flatten().collect())
    }

    /// The fates that one start of the runner can tell.
    fn fork(
        &self,
        suite_runner: &mut SuiteRunner,
        share: &[(usize, &Placed)],
    ) -> Result<Vec<(usize, Option<Fate>)>, Fault> {
        let time = suite_runner.check_runner.limits().time.unwrap_or(BUDGET).min(self.time_left());
        let mutants = share.iter().map(|(_, (file, mutant))| (file.path.as_str(), &mutant.splice)).collect();
        let batch = MutantBatch { mutants, seconds: time.as_secs(), seconds_each: self.limit.as_secs() };
        let (purpose, mut fates) = (format!("{} mutants", share.len()), Vec::new());
        let trial =
            SuiteRun { mode: Mode::Fork(&batch), limit: Some(time), ..SuiteRun::of(&purpose, self.suite, self.tests) };
        suite_runner.each(&self.change.candidate.revision, trial, |finished| {
            let list = finished.calls().first().and_then(|(_, report)| report.read("fates").ok());
            fates = list.and_then(|list| serde_json::from_str(&list).ok()).unwrap_or_default();
        })?;
        Ok(share.iter().map(|(index, _)| *index).zip(fates).collect())
    }

    fn time_left(&self) -> Duration {
        self.deadline.saturating_duration_since(Instant::now())
    }

    /// What the proving tests make of a revision, and whether a trap went off.
    fn fate(&self, suite_runner: &mut SuiteRunner, revision: &Revision, purpose: &str) -> Result<(Fate, bool), Fault> {
        let limit = self.limit.min(self.time_left().max(LEAST));
        let trial =
            SuiteRun { mode: Mode::StopEarly, limit: Some(limit), ..SuiteRun::of(purpose, self.suite, self.tests) };
        let (mut results, mut has_alarm) = (TestResults::default(), false);
        suite_runner.each(revision, trial, |finished| {
            has_alarm |= finished.log.contains(ALARM);
            results.merge(finished.results());
        })?;
        self.suite.identify(&mut results);
        let fate = match () {
            () if results.was_stopped && limit < self.limit => Fate::NotRun,
            () if results.was_stopped => Fate::Timeout,
            () if self.tests.iter().any(|test| results.fails(test))
                || results.is_cut_short && results.faults.iter().all(|it| it.spots.is_empty()) =>
            {
                Fate::Caught
            }
            () if results.faults.is_empty() || self.tests.iter().all(|test| results.passes(test)) => Fate::Survived,
            () => Fate::Unviable,
        };
        Ok((fate, has_alarm))
    }
}

/// Does each job on whichever suite runner is free. The results are in no order.
fn spread<'a, Job: Sync, Done: Send>(
    suite_runner: &mut SuiteRunner<'a>,
    others: &mut [SuiteRunner<'a>],
    jobs: &[Job],
    work: impl Fn(&mut SuiteRunner<'a>, &Job) -> Result<Done, Fault> + Sync,
) -> Result<Vec<Done>, Fault> {
    let next = AtomicUsize::new(0);
    let take_turns = |suite_runner: &mut SuiteRunner<'a>| {
        let taken = std::iter::from_fn(|| jobs.get(next.fetch_add(1, Ordering::Relaxed)));
        taken.map(|job| work(suite_runner, job)).collect::<Vec<_>>()
    };
    thread::scope(|scope| {
        let threads: Vec<_> = others.iter_mut().map(|other| scope.spawn(|| take_turns(other))).collect();
        let own = take_turns(suite_runner);
        let theirs = threads.into_iter().map(|one| one.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        theirs.flatten().chain(own).collect()
    })
}

fn survivor(file: &EditedFile, mutant: &Mutant) -> SurvivingMutant {
    let (_, mutated) = file.with([mutant.splice.clone()]);
    let [old, new] =
        [&file.new.text, &mutated].map(|text| redact(text.lines().nth(mutant.line - 1).unwrap_or_default().trim()));
    SurvivingMutant {
        file: file.path.clone(),
        line: mutant.line,
        change: redact(&mutant.change),
        diff: format!("- {old:.200}\n+ {new:.200}"),
    }
}
