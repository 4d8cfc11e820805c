//! Runs suites on one revision after another, each time as a job of the farm's.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anstream::adapter::strip_str;
use anyhow::Result;
use jiff::Timestamp;

use super::change::Side;
use super::commands::{Offer, Suite};
use super::runners::results::Results;
use super::runners::{Mode, quote};
use super::suite::Project;
use super::watch::Watch;
use super::watch::finished::Finished;
use super::{checkout, preflight};
use crate::farm::Farm;
use crate::farm::job::{Build, Job, Limits, Seat};
use crate::farm::slots::Lease;
use crate::host::leash::Leash;
use crate::run::ids::Revision;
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
    /// The start of each job's script, which makes the checkout's empty folders.
    making_folders: String,
    pub logs: Vec<Log>,
}

/// One run of a suite.
#[derive(Clone, Copy)]
pub struct Trial<'a> {
    /// Such as "the suite on the base".
    pub purpose: &'a str,
    pub suite: &'a Suite,
    /// Empty for every test.
    pub only: &'a [TestId],
    pub mode: Mode<'a>,
    /// `None` takes the limit for a check.
    pub limit: Option<Duration>,
    pub is_base: bool,
    /// Whether a command goes on after a runner or a linter has failed. Without this it runs just as its user runs it.
    pub keeps_going: bool,
}

impl<'a> Trial<'a> {
    pub fn of(purpose: &'a str, suite: &'a Suite, only: &'a [TestId]) -> Self {
        Trial { purpose, suite, only, mode: Mode::Plain, limit: None, is_base: false, keeps_going: true }
    }

    /// One for each command that has a wanted test.
    fn watches(self) -> impl Iterator<Item = Watch<'a>> {
        let Trial { suite, only, mode, keeps_going, .. } = self;
        suite.commands.iter().filter_map(move |command| Watch::of(suite, command, only, mode, keeps_going))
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
        let mut making_folders = String::new();
        for folder in checkout::empty_folders(farm)? {
            making_folders += &format!("command -p mkdir -p ./{} 2>&-\n", quote(&folder));
        }
        Ok(Bench { farm, leash: leash.branch(), progress, dependencies, build, making_folders, logs: Vec::new() })
    }

    /// Another, for runs at the same time.
    pub fn beside(&self) -> Bench<'a> {
        let (dependencies, build) = (self.dependencies.clone(), self.build.clone());
        let making_folders = self.making_folders.clone();
        Bench { leash: self.leash.branch(), dependencies, build, making_folders, logs: Vec::new(), ..*self }
    }

    /// How many benches can be kept busy.
    pub fn capacity(&self) -> Result<usize> {
        self.farm.capacity(&self.leash)
    }

    /// The `test-command`, and the commands that the files of `side` show.
    pub fn offer(&mut self, side: &Side) -> Result<Offer> {
        let slot = self.look_at(&side.revision)?;
        Ok(Project::in_copy(&slot.tree, side.entries.keys(), &self.dependencies).offer(&self.farm.settings))
    }

    /// Why the tests would not import the code that is in the copy, if they would not.
    pub fn foreign_import(&mut self, revision: &Revision) -> Result<Option<Pause>> {
        let slot = self.look_at(revision)?;
        preflight::foreign_import(self.farm, &slot.tree, &self.dependencies, "proof", &self.leash)
    }

    pub fn run(&mut self, revision: &Revision, trial: Trial) -> Result<Results> {
        let mut results = Results::default();
        for mut watch in trial.watches() {
            let mut own = self.watch(revision, trial, &watch, |finished| finished.results())?;
            // A later step may read the output or the report of a runner, which our hooks have changed.
            if !watch.is_selective && own.fails_only_in_a_step() {
                watch.has_hooks = false;
                let purpose = format!("{}, with no hooks", trial.purpose);
                let plain = self.watch(revision, Trial { purpose: &purpose, ..trial }, &watch, |run| run.results())?;
                own.endings.extend(plain.endings.into_iter().filter(|(_, ending)| ending.passed));
            }
            results.merge(own);
        }
        trial.suite.identify(&mut results);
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
        let is_selectable = |id: &&TestId| trial.suite.calls.iter().any(|call| call.label() == id.suite);
        let mut groups = regroup(expected.iter().copied().filter(is_selectable).cloned().collect(), may_differ);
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

    /// Runs each command that has a wanted test, and shows `read` what came of it.
    pub fn each(&mut self, revision: &Revision, trial: Trial, mut read: impl FnMut(&Finished)) -> Result<()> {
        for watch in trial.watches() {
            self.watch(revision, trial, &watch, &mut read)?;
        }
        Ok(())
    }

    fn watch<T>(
        &mut self,
        revision: &Revision,
        trial: Trial,
        watch: &Watch,
        read: impl FnOnce(&Finished) -> T,
    ) -> Result<T> {
        let build = trial.suite.compiles.then(|| if trial.is_base { Build::Base } else { self.build.clone() });
        let (files, seat) = (self.farm.fresh_files()?, self.farm.seat(revision, build.as_ref(), &self.leash)?);
        let root = seat.root().to_owned();
        let script = watch.prepare(files.path(), &root, self.dependencies.virtualenv.as_deref())?;
        let script = format!("ulimit -f {MAX_FILE_BLOCKS} 2>&-\n{}{script}", self.making_folders);
        let job = Job { build, ..self.job(revision, &script, trial.limit, Some(files.path())) };
        let receipt = self.execute(seat, &job, trial.purpose)?;
        let log = self.log_of(&receipt)?;
        Ok(read(&Finished { watch, files: files.path(), root: &root, receipt, log }))
    }

    /// A job's output, without colours.
    pub fn log_of(&self, receipt: &Receipt) -> Result<String> {
        Ok(strip_str(&String::from_utf8_lossy(&fs::read(self.farm.run_dir.join(&receipt.log))?)).to_string())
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

    /// A clean copy of `revision`. The error may be a [`Pause`].
    pub fn look_at(&mut self, revision: &Revision) -> Result<Lease<'a>> {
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
