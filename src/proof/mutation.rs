//! Runs the proving tests against small faults in the changed lines, and sees whether they touch those lines at all.

use std::num::NonZero;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::bench::{Bench, Trial, interpret};
use super::change::{Change, Edited};
use super::layout::{self, Part};
use super::runners::{Mode, Suite};
use super::syntax::Language;
use super::syntax::mutants::Mutant;
use super::syntax::reach::ALARM;
use crate::host::redaction::redact;
use crate::run::ids::Revision;
use crate::run::verification::{Mutation, Survivor, TestId, Verification};

/// For all of the check.
const BUDGET: Duration = Duration::from_secs(900);
/// A mutant gets ten times the unmutated run, and at least this. None starts with less than this left.
const LEAST: Duration = Duration::from_secs(60);
const MAX_WORKERS: usize = 8;

#[derive(Clone, Copy, PartialEq)]
enum Fate {
    Caught,
    Survived,
    Timeout,
    Unviable,
    NotRun,
}

struct Check<'a> {
    change: &'a Change<'a>,
    suites: &'a [Suite],
    tests: &'a [TestId],
    deadline: Instant,
    limit: Duration,
}

pub fn run(bench: &mut Bench, change: &Change, proof: &Verification) -> Result<Mutation> {
    let started = Instant::now();
    let (suites, tests) =
        (bench.suites(&change.candidate)?, proof.proven().map(|test| test.id.clone()).collect::<Vec<_>>());
    // The unmutated tests have just passed three times, and the slowest of the repeats stands for them.
    let repeats = proof.logs.iter().filter(|log| log.purpose.starts_with("the proving tests on the candidate"));
    let unmutated = Duration::from_millis(repeats.map(|log| log.duration_ms).max().unwrap_or(0));
    let check = Check {
        change,
        suites: &suites,
        tests: &tests,
        deadline: started + BUDGET,
        limit: (unmutated * 10).max(LEAST),
    };
    let mutants: Vec<(&Edited, Mutant)> = change
        .edited
        .iter()
        .flat_map(|file| file.new.mutants(&file.product_lines).into_iter().map(move |one| (file, one)))
        .collect();
    // A build for each mutant would also be a set-up for each.
    let fates = match bench.farm.builds_each_revision(&bench.dependencies) {
        true => vec![Fate::NotRun; mutants.len()],
        false => check.try_all(bench, &mutants)?,
    };
    let with =
        |wanted: Fate| mutants.iter().zip(&fates).filter(move |(_, fate)| **fate == wanted).map(|(mutant, _)| mutant);
    let caught: Vec<_> = with(Fate::Caught).chain(with(Fate::Timeout)).collect();
    let is_touched = proof.diff_coverage.covered_lines > 0
        || check.catches_by_running(bench, &caught)?
        || check.springs_a_trap(bench)?;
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
    fn try_all(&self, bench: &mut Bench, mutants: &[(&Edited, Mutant)]) -> Result<Vec<Fate>> {
        let cores = thread::available_parallelism().map_or(1, NonZero::get);
        // A compiler keeps more than one core busy by itself.
        let compiles = mutants.iter().any(|(file, _)| matches!(file.new.language, Language::Rust | Language::Go));
        let workers = (if compiles { cores / 2 } else { cores }).min(MAX_WORKERS).min(mutants.len() / 2);
        let others = (1..workers).map(|_| bench.beside(&self.change.candidate.revision, self.suites));
        let (mut others, next) = (others.collect::<Result<Vec<_>>>()?, AtomicUsize::new(0));
        let work = |bench: &mut Bench| {
            let mut fates = Vec::new();
            while let index = next.fetch_add(1, Ordering::Relaxed)
                && let Some((file, mutant)) = mutants.get(index)
            {
                let purpose = format!("mutant {} of {}", index + 1, mutants.len());
                let fate = match self.deadline.saturating_duration_since(Instant::now()) < LEAST {
                    true => Fate::NotRun,
                    false => {
                        self.fate(
                            bench,
                            &self.change.candidate.rewritten([file.with([mutant.splice.clone()])])?,
                            &purpose,
                        )?
                        .0
                    }
                };
                fates.push((index, fate));
            }
            anyhow::Ok(fates)
        };
        let mut fates = thread::scope(|scope| {
            let threads: Vec<_> = others.iter_mut().map(|other| scope.spawn(|| work(other))).collect();
            let own = work(bench);
            let theirs = threads
                .into_iter()
                .map(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
            theirs.chain([own]).collect::<Result<Vec<_>>>()
        })?
        .concat();
        fates.sort_by_key(|(index, _)| *index);
        Ok(fates.into_iter().map(|(_, fate)| fate).collect())
    }

    /// What the proving tests make of a revision, and whether a trap went off.
    fn fate(&self, bench: &mut Bench, revision: &Revision, purpose: &str) -> Result<(Fate, bool)> {
        let limit = self.limit.min(self.deadline.saturating_duration_since(Instant::now()).max(LEAST));
        let trial = Trial { mode: Mode::StopEarly, limit: Some(limit), ..Trial::of(purpose, self.suites, self.tests) };
        let (mut results, mut has_alarm) = (super::runners::results::Results::default(), false);
        bench.each(revision, trial, |order, receipt, log| {
            has_alarm |= log.contains(ALARM);
            results.merge(interpret(order, receipt, log));
        })?;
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

    /// A test that reads the source as text catches mutants too. It also fails when the same places are merely reworded.
    fn catches_by_running(&self, bench: &mut Bench, caught: &[&(&Edited, Mutant)]) -> Result<bool> {
        if caught.is_empty() {
            return Ok(false);
        }
        let disguised =
            self.change.edited.iter().filter(|file| caught.iter().any(|(of, _)| of.path == file.path)).map(|file| {
                file.with(
                    caught.iter().filter(|(of, _)| of.path == file.path).map(|(_, mutant)| mutant.disguise.clone()),
                )
            });
        Ok(self.fate(bench, &self.change.candidate.rewritten(disguised)?, "the proving tests on reworded code")?.0
            != Fate::Caught)
    }

    /// Also true where there is nothing to tell by.
    fn springs_a_trap(&self, bench: &mut Bench) -> Result<bool> {
        let (change, mut trapped, mut disabled) = (self.change, Vec::new(), Vec::new());
        for path in change
            .paths(Part::Product)
            .filter(|path| change.candidate.entries.get(*path).is_some_and(|entry| entry.is_file()))
        {
            let file = change.edited.iter().find(|file| file.path == path);
            let traps = file.map(|file| file.new.traps(&file.product_lines, &file.gaps)).unwrap_or_default();
            match file {
                Some(file) if !traps.is_empty() => trapped.push(file.with(traps)),
                // No trap fits into a constant, an import or data, so the question is whether it is used.
                Some(file) if !file.product_lines.is_empty() => disabled.push((path.to_owned(), commented_out(file))),
                Some(file) if file.gaps.is_empty() => {}
                _ if !layout::is_prose(path) => disabled.push((path.to_owned(), String::new())),
                _ => {}
            }
        }
        if trapped.is_empty() && disabled.is_empty() {
            return Ok(!change.paths(Part::Product).any(|path| change.edited.iter().any(|file| file.path == path))
                || change.paths(Part::Product).any(|path| !change.candidate.entries.contains_key(path)));
        }
        if !trapped.is_empty() {
            let (fate, has_alarm) =
                self.fate(bench, &change.candidate.rewritten(trapped.clone())?, "the proving tests on trapped code")?;
            if has_alarm || fate == Fate::Unviable {
                return Ok(true);
            }
            // A test can fail on a trap without showing it, or because it compares the whole text.
            let commented =
                change.edited.iter().filter(|file| trapped.iter().any(|(path, _)| *path == file.path)).map(|file| {
                    let sign = comment_sign(file);
                    let places =
                        file.new.traps(&file.product_lines, &file.gaps).into_iter().map(|(range, _)| range.start);
                    let line_starts = places.map(|at| file.new.text[..at].rfind('\n').map_or(0, |end| end + 1));
                    file.with(line_starts.map(|at| (at..at, format!("{sign} moved\n"))))
                });
            if fate != Fate::Survived
                && self.fate(bench, &change.candidate.rewritten(commented)?, "the proving tests on commented code")?.0
                    != Fate::Caught
            {
                return Ok(true);
            }
        }
        Ok(!disabled.is_empty()
            && self
                .fate(bench, &change.candidate.rewritten(disabled)?, "the proving tests without the changed lines")?
                .0
                != Fate::Survived)
    }
}

fn comment_sign(file: &Edited) -> &'static str {
    if file.new.language == Language::Python { "#" } else { "//" }
}

/// The text of the changed lines stays, so a test that only looks for it still passes.
fn commented_out(file: &Edited) -> String {
    let sign = |number| if file.product_lines.contains(&number) { comment_sign(file) } else { "" };
    file.new.text.split_inclusive('\n').zip(1..).flat_map(|(line, number)| [sign(number), line]).collect()
}

fn survivor(file: &Edited, mutant: &Mutant) -> Survivor {
    let (_, mutated) = file.with([mutant.splice.clone()]);
    let [old, new] =
        [&file.new.text, &mutated].map(|text| redact(text.lines().nth(mutant.line - 1).unwrap_or_default().trim()));
    Survivor {
        file: file.path.clone(),
        line: mutant.line,
        change: redact(&mutant.change),
        diff: format!("- {old:.200}\n+ {new:.200}"),
    }
}
