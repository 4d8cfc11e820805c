//! Runs suites on one revision after another, each time as a job of the farm's.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;

use super::change::Side;
use super::preflight;
use super::runners::results::{Fault, Results};
use super::runners::{Mode, Order, Suite, detect, quote};
use super::suite::Project;
use super::syntax::Language;
use crate::farm::Farm;
use crate::farm::job::{Build, Job, Limits, Seat};
use crate::farm::slots::Lease;
use crate::host::leash::Leash;
use crate::run::ids::Revision;
use crate::run::package;
use crate::run::pause::Pause;
use crate::run::receipt::Receipt;
use crate::run::verification::{Log, TestId};
use crate::source::dependencies::Dependencies;

const MAX_OUTPUT_MIB: usize = 64;
/// 4 GiB in the shell's blocks. A runner keeps a test's output in a file, where a flood would fill the memory.
const MAX_FILE_BLOCKS: u64 = 8 << 20;

pub struct Bench<'a> {
    pub farm: &'a Farm,
    leash: Leash,
    progress: &'a (dyn Fn(&str) + Sync),
    /// Those of the revision that was last looked at.
    pub dependencies: Arc<Dependencies>,
    /// The build cache of everything but the base.
    build: Build,
    pub logs: Vec<Log>,
}

/// One run of some suites.
#[derive(Clone, Copy)]
pub struct Trial<'a> {
    /// Such as "the suite on the base".
    pub purpose: &'a str,
    pub suites: &'a [Suite],
    /// Empty for every test.
    pub only: &'a [TestId],
    pub mode: Mode<'a>,
    /// `None` takes the limit for a check.
    pub limit: Option<Duration>,
    pub is_base: bool,
}

impl<'a> Trial<'a> {
    pub fn of(purpose: &'a str, suites: &'a [Suite], only: &'a [TestId]) -> Self {
        Trial { purpose, suites, only, mode: Mode::Plain, limit: None, is_base: false }
    }
}

impl<'a> Bench<'a> {
    /// The error may be a [`Pause`].
    pub fn open(
        farm: &'a Farm,
        revision: &Revision,
        leash: &Leash,
        progress: &'a (dyn Fn(&str) + Sync),
    ) -> Result<Self> {
        let dependencies = farm.provide(revision, leash)?.map_err(Pause::of_setup)?;
        let build = Build::Candidate(Timestamp::now().to_string());
        Ok(Bench { farm, leash: leash.branch(), progress, dependencies, build, logs: Vec::new() })
    }

    /// Another, for runs at the same time.
    pub fn beside(&self) -> Bench<'a> {
        let (dependencies, build) = (self.dependencies.clone(), self.build.clone());
        Bench { leash: self.leash.branch(), dependencies, build, logs: Vec::new(), ..*self }
    }

    /// How many benches can be kept busy.
    pub fn capacity(&self) -> Result<usize> {
        self.farm.capacity(&self.leash)
    }

    /// The `test-command`'s suites if it names a runner, and else those that the files show.
    pub fn suites(&mut self, side: &Side) -> Result<Vec<Suite>> {
        let command = self.farm.settings.test_command.as_deref();
        if command.is_some_and(|command| command.trim().is_empty()) {
            return Ok(Vec::new());
        }
        let slot = self.look_at(&side.revision)?;
        let project = Project::in_copy(&slot.tree, side.entries.keys(), &self.dependencies);
        let named = command.map(|own| detect::in_command(project.root, package::test_folder(&self.farm.settings), own));
        Ok(named.filter(|suites| !suites.is_empty()).unwrap_or_else(|| project.suites()))
    }

    /// The command for a suite that is known by its files, whether or not it names its tests.
    pub fn detected_command(&mut self, revision: &Revision) -> Result<Option<String>> {
        let (slot, entries) = (self.look_at(revision)?, self.farm.repository.entries(&revision.tree)?);
        Ok(Project::in_copy(&slot.tree, entries.keys(), &self.dependencies).command())
    }

    /// Why the tests would not import the code that is in the copy, if they would not.
    pub fn foreign_import(&mut self, revision: &Revision) -> Result<Option<Pause>> {
        let slot = self.look_at(revision)?;
        preflight::foreign_import(self.farm, &slot.tree, &self.dependencies, "proof", &self.leash)
    }

    pub fn run(&mut self, revision: &Revision, trial: Trial) -> Result<Results> {
        let mut results = Results::default();
        self.each(revision, trial, |order, receipt, log| results.merge(interpret(order, receipt, log)))?;
        Ok(results)
    }

    /// A run that is cut short is followed by others, until each of `expected` has had its turn.
    pub fn run_through(&mut self, revision: &Revision, trial: Trial, expected: &BTreeSet<&TestId>) -> Result<Results> {
        let first = self.run(revision, trial)?;
        self.run_the_rest(revision, trial, expected, first)
    }

    pub fn run_the_rest(
        &mut self,
        revision: &Revision,
        trial: Trial,
        expected: &BTreeSet<&TestId>,
        mut results: Results,
    ) -> Result<Results> {
        if !results.is_cut_short {
            return Ok(results);
        }
        // Selecting one test out of a whole suite is another run than the first.
        let may_differ = !results.tests.is_empty() || trial.only.is_empty() && expected.len() == 1;
        let mut groups = regroup(expected.iter().copied().cloned().collect(), may_differ);
        let (mut runs, mut timeouts) = (0, usize::from(results.was_stopped));
        while let Some(mut only) = groups.pop().filter(|_| runs < 40 && timeouts < 4) {
            only.retain(|id| !results.tests.contains_key(id));
            if only.is_empty() {
                continue;
            }
            let mut more = self.run(revision, Trial { only: &only, ..trial })?;
            more.tests.retain(|id, _| only.contains(id));
            (runs, timeouts) = (runs + 1, timeouts + usize::from(more.was_stopped));
            if more.is_cut_short {
                groups.extend(regroup(only, !more.tests.is_empty()));
            }
            results.tests.extend(more.tests);
        }
        Ok(results)
    }

    /// Runs each suite that has a wanted test, and shows `read` what came of it.
    pub fn each(
        &mut self,
        revision: &Revision,
        trial: Trial,
        mut read: impl FnMut(&Order, &Receipt, &str),
    ) -> Result<()> {
        for suite in trial.suites {
            let only: Vec<_> = trial.only.iter().filter(|test| test.suite == suite.label()).collect();
            if only.is_empty() && !trial.only.is_empty() {
                continue;
            }
            let build = compiles(suite).then(|| if trial.is_base { Build::Base } else { self.build.clone() });
            let (files, seat) = (self.farm.fresh_files()?, self.farm.seat(revision, build.as_ref(), &self.leash)?);
            let root = seat.root().to_owned();
            let order = Order { suite, only, mode: trial.mode, files: files.path(), root: &root };
            let command =
                format!("ulimit -f {MAX_FILE_BLOCKS} 2>&-; {}; {}", suite.entrance(), suite.runner.command(&order)?);
            let job = Job { build, ..self.job(revision, &command, trial.limit, Some(files.path())) };
            let receipt = self.execute(seat, &job, trial.purpose)?;
            read(&order, &receipt, &String::from_utf8_lossy(&fs::read(self.farm.run_dir.join(&receipt.log))?));
        }
        Ok(())
    }

    /// A command whose exit code is all that it says.
    pub fn check(&mut self, revision: &Revision, purpose: &str, command: &str) -> Result<Receipt> {
        self.execute(self.farm.seat(revision, None, &self.leash)?, &self.job(revision, command, None, None), purpose)
    }

    /// Runs one of our own Python programs, with the arguments that follow its path.
    pub fn probe(
        &mut self,
        revision: &Revision,
        purpose: &str,
        program: &str,
        arguments: &[&str],
        limit: Duration,
    ) -> Result<Receipt> {
        let folder = self.farm.fresh_files()?;
        let files = folder.path();
        fs::write(files.join("probe.py"), program)?;
        let path = files.join("probe.py").to_string_lossy().into_owned();
        let words: Vec<_> = [path.as_str()].iter().chain(arguments).map(|word| quote(word)).collect();
        let command = format!("{} {}", super::suite::python(self.dependencies.virtualenv.as_deref()), words.join(" "));
        let job = self.job(revision, &command, Some(limit), Some(files));
        self.execute(self.farm.seat(revision, None, &self.leash)?, &job, purpose)
    }

    /// The error may be a [`Pause`].
    fn look_at(&mut self, revision: &Revision) -> Result<Lease<'a>> {
        self.dependencies = self.farm.provide(revision, &self.leash)?.map_err(Pause::of_setup)?;
        self.farm.slot(revision, &self.dependencies, &self.leash)
    }

    fn job(&self, revision: &Revision, command: &str, limit: Option<Duration>, files: Option<&Path>) -> Job {
        let plain = self.farm.job(revision, command);
        let time = plain.limits.time.into_iter().chain(limit).min();
        let limits = Limits { time, output_mib: Some(MAX_OUTPUT_MIB), ..plain.limits };
        Job { limits, files: files.map(Into::into), ..plain }
    }

    /// The receipt is the set-up's, if that fails on the job's revision.
    fn execute(&mut self, seat: Seat, job: &Job, purpose: &str) -> Result<Receipt> {
        (self.progress)(purpose);
        let (Ok(receipt) | Err(receipt)) = seat.run(job, &self.farm.fresh_log("proof")?, &self.leash)?;
        self.leash.ensure_uncut()?;
        let Receipt { duration_ms, log, log_sha256, worker, .. } = receipt.clone();
        self.logs.push(Log { purpose: purpose.to_owned(), duration_ms, log, log_sha256, worker });
        Ok(receipt)
    }
}

/// How long tests get on code that they were not written for, where they may never end.
pub fn patience_after(usual: Duration) -> Duration {
    (usual * 10).max(Duration::from_secs(30))
}

/// What to run next, after a run of `only` was cut short. If it reported nothing, the same run would end the same way.
fn regroup(only: Vec<TestId>, may_differ: bool) -> Vec<Vec<TestId>> {
    match only.len() {
        _ if may_differ => vec![only],
        0 | 1 => Vec::new(),
        count => only.chunks(count.div_ceil(2)).map(Vec::from).collect(),
    }
}

fn compiles(suite: &Suite) -> bool {
    matches!(suite.runner.language(), Some(Language::Rust | Language::Go))
}

/// The runner's report, and a fault wherever that does not account for how the runner ended.
pub fn interpret(order: &Order, receipt: &Receipt, log: &str) -> Results {
    let report = order.suite.runner.read(order, log);
    let why = match (&report, receipt.exit_code) {
        _ if receipt.timed_out => Some(format!("it was stopped after {} s", receipt.duration_ms / 1000)),
        (_, None) => Some(receipt.stopped_because.clone().unwrap_or("it was stopped".to_owned())),
        (Err(error), _) => Some(format!("{error:#} ({})", receipt.ending())),
        (Ok(results), _) if !results.faults.is_empty() => None,
        (Ok(results), _) if results.is_cut_short && results.count().failed == 0 => {
            Some("it ended before its last test".to_owned())
        }
        // With no test to run, runners disagree on the exit code.
        (Ok(results), Some(1..)) if results.count().failed == 0 && !results.tests.is_empty() => {
            Some(format!("it failed ({}), though no test did", receipt.ending()))
        }
        _ => None,
    };
    let mut results = report.unwrap_or_default();
    results.was_stopped = receipt.exit_code.is_none();
    results.is_cut_short |= results.was_stopped;
    let denied = receipt.denials.iter().map(|denial| {
        format!("\nThe boundary refused {denial}: {}", denial.allowance().words().collect::<Vec<_>>().join(" "))
    });
    let text = why.map(|why| {
        format!("{} gave no sound result: {why}.{}\n{}", order.suite.label(), denied.collect::<String>(), receipt.tail)
    });
    results.faults.extend(text.map(|text| Fault { file: String::new(), ..Fault::new(order, "", &text) }));
    results
}
