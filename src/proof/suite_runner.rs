//! Runs suites on one revision after another, each time as a job of the check runner's.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anstream::adapter::strip_str;
use anyhow::Result;
use jiff::Timestamp;

use super::change::ChangeSide;
use super::command_hooks::HookedCommand;
use super::command_hooks::finished::FinishedCommand;
use super::commands::{OfferedCommands, Suite};
use super::runners::results::TestResults;
use super::runners::{Mode, quote};
use super::suite::ProjectFiles;
use super::{checkout, foreign_import};
use crate::checks::CheckRunner;
use crate::checks::job::{BuildCache, CheckJob, CheckLimits, JobPlacement};
use crate::checks::local::slot_pool::SlotLease;
use crate::git::dependencies::Dependencies;
use crate::host::process::cancel::CancelToken;
use crate::model::fault::Fault;
use crate::model::ids::Revision;
use crate::model::proof_record::TestId;
use crate::model::receipt::{Log, Receipt};

const MAX_OUTPUT_MIB: usize = 64;
/// 4 GiB in the shell's blocks. A runner keeps a test's output in a file, where a flood would fill the memory.
const MAX_FILE_BLOCKS: u64 = 8 << 20;

pub struct SuiteRunner<'a> {
    pub check_runner: &'a CheckRunner,
    cancel_token: CancelToken,
    progress: &'a (dyn Fn(&str) + Sync),
    /// Those of the revision that was last looked at.
    pub dependencies: Arc<Dependencies>,
    /// The build cache of everything but the base.
    build: BuildCache,
    /// The start of each job's script, which makes the checkout's empty folders.
    making_folders: String,
    pub logs: Vec<Log>,
}

/// One run of a suite.
#[derive(Clone, Copy)]
pub struct SuiteRun<'a> {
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

impl<'a> SuiteRun<'a> {
    pub fn of(purpose: &'a str, suite: &'a Suite, only: &'a [TestId]) -> Self {
        SuiteRun { purpose, suite, only, mode: Mode::Plain, limit: None, is_base: false, keeps_going: true }
    }

    /// One for each command that has a wanted test.
    fn watches(self) -> impl Iterator<Item = HookedCommand<'a>> {
        let SuiteRun { suite, only, mode, keeps_going, .. } = self;
        suite.commands.iter().filter_map(move |command| HookedCommand::of(suite, command, only, mode, keeps_going))
    }
}

impl<'a> SuiteRunner<'a> {
    pub fn open(
        check_runner: &'a CheckRunner,
        revision: &Revision,
        cancel_token: &CancelToken,
        progress: &'a (dyn Fn(&str) + Sync),
    ) -> Result<Self, Fault> {
        let dependencies = check_runner.provide(revision, cancel_token)?.map_err(Fault::setup_failed)?;
        let build = BuildCache::Candidate(Timestamp::now().to_string());
        let mut making_folders = String::new();
        for folder in checkout::empty_folders(check_runner)? {
            making_folders += &format!("command -p mkdir -p ./{} 2>&-\n", quote(&folder));
        }
        Ok(SuiteRunner {
            check_runner,
            cancel_token: cancel_token.child(),
            progress,
            dependencies,
            build,
            making_folders,
            logs: Vec::new(),
        })
    }

    /// Another, for runs at the same time.
    pub fn beside(&self) -> SuiteRunner<'a> {
        let (dependencies, build) = (self.dependencies.clone(), self.build.clone());
        let making_folders = self.making_folders.clone();
        SuiteRunner {
            cancel_token: self.cancel_token.child(),
            dependencies,
            build,
            making_folders,
            logs: Vec::new(),
            ..*self
        }
    }

    /// How many benches can be kept busy.
    pub fn capacity(&self) -> Result<usize, Fault> {
        self.check_runner.capacity(&self.cancel_token)
    }

    /// The `test-command`, and the commands that the files of `side` show.
    pub fn offer(&mut self, side: &ChangeSide) -> Result<OfferedCommands, Fault> {
        let slot = self.look_at(&side.revision)?;
        Ok(ProjectFiles::in_copy(&slot.tree, side.entries.keys(), &self.dependencies)
            .offer(&self.check_runner.settings))
    }

    /// Why the tests would not import the code that is in the copy, if they would not.
    pub fn foreign_import(&mut self, revision: &Revision) -> Result<Option<Fault>, Fault> {
        let slot = self.look_at(revision)?;
        foreign_import::foreign_import(self.check_runner, &slot.tree, &self.dependencies, "proof", &self.cancel_token)
    }

    pub fn run(&mut self, revision: &Revision, trial: SuiteRun) -> Result<TestResults, Fault> {
        let mut results = TestResults::default();
        for mut watch in trial.watches() {
            let mut own = self.watch(revision, trial, &watch, |finished| finished.results())?;
            // A later step may read the output or the report of a runner, which our hooks have changed.
            if !watch.is_selective && own.fails_only_in_a_step() {
                watch.has_hooks = false;
                let purpose = format!("{}, with no hooks", trial.purpose);
                let plain =
                    self.watch(revision, SuiteRun { purpose: &purpose, ..trial }, &watch, |run| run.results())?;
                own.endings.extend(plain.endings.into_iter().filter(|(_, ending)| ending.passed));
            }
            results.merge(own);
        }
        trial.suite.identify(&mut results);
        Ok(results)
    }

    /// A run that is cut short is followed by others, until each of `expected` has had its turn.
    pub fn run_through(
        &mut self,
        revision: &Revision,
        trial: SuiteRun,
        expected: &BTreeSet<&TestId>,
    ) -> Result<TestResults, Fault> {
        let first = self.run(revision, trial)?;
        self.run_the_rest(revision, trial, expected, first)
    }

    pub fn run_the_rest(
        &mut self,
        revision: &Revision,
        trial: SuiteRun,
        expected: &BTreeSet<&TestId>,
        mut results: TestResults,
    ) -> Result<TestResults, Fault> {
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
            let mut more = self.run(revision, SuiteRun { only: &only, ..trial })?;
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
    pub fn each(
        &mut self,
        revision: &Revision,
        trial: SuiteRun,
        mut read: impl FnMut(&FinishedCommand),
    ) -> Result<(), Fault> {
        for watch in trial.watches() {
            self.watch(revision, trial, &watch, &mut read)?;
        }
        Ok(())
    }

    fn watch<T>(
        &mut self,
        revision: &Revision,
        trial: SuiteRun,
        watch: &HookedCommand,
        read: impl FnOnce(&FinishedCommand) -> T,
    ) -> Result<T, Fault> {
        let build = trial.suite.compiles.then(|| if trial.is_base { BuildCache::Base } else { self.build.clone() });
        let (files, seat) =
            (self.check_runner.fresh_files()?, self.check_runner.seat(revision, build.as_ref(), &self.cancel_token)?);
        let root = seat.root().to_owned();
        let script = watch.prepare(files.path(), &root, self.dependencies.virtualenv.as_deref())?;
        let script = format!("ulimit -f {MAX_FILE_BLOCKS} 2>&-\n{}{script}", self.making_folders);
        let job = CheckJob { build, ..self.job(revision, &script, trial.limit, Some(files.path())) };
        let receipt = self.execute(seat, &job, trial.purpose)?;
        let log = self.log_of(&receipt)?;
        Ok(read(&FinishedCommand { watch, files: files.path(), root: &root, receipt, log }))
    }

    /// A job's output, without colours.
    pub fn log_of(&self, receipt: &Receipt) -> Result<String> {
        Ok(strip_str(&String::from_utf8_lossy(&fs::read(self.check_runner.run_dir.join(&receipt.log))?)).to_string())
    }

    /// A command whose exit code is all that it says.
    pub fn check(&mut self, revision: &Revision, purpose: &str, command: &str) -> Result<Receipt, Fault> {
        self.execute(
            self.check_runner.seat(revision, None, &self.cancel_token)?,
            &self.job(revision, command, None, None),
            purpose,
        )
    }

    /// Runs one of our own Python programs, with the arguments that follow its path.
    pub fn probe(
        &mut self,
        revision: &Revision,
        purpose: &str,
        program: &str,
        arguments: &[&str],
        limit: Duration,
    ) -> Result<Receipt, Fault> {
        let folder = self.check_runner.fresh_files()?;
        let files = folder.path();
        fs::write(files.join("probe.py"), program)?;
        let path = files.join("probe.py").to_string_lossy().into_owned();
        let words: Vec<_> = [path.as_str()].iter().chain(arguments).map(|word| quote(word)).collect();
        let command = format!("{} {}", super::suite::python(self.dependencies.virtualenv.as_deref()), words.join(" "));
        let job = self.job(revision, &command, Some(limit), Some(files));
        self.execute(self.check_runner.seat(revision, None, &self.cancel_token)?, &job, purpose)
    }

    /// A clean copy of `revision`.
    pub fn look_at(&mut self, revision: &Revision) -> Result<SlotLease<'a>, Fault> {
        self.dependencies = self.check_runner.provide(revision, &self.cancel_token)?.map_err(Fault::setup_failed)?;
        self.check_runner.slot(revision, &self.dependencies, &self.cancel_token)
    }

    fn job(&self, revision: &Revision, command: &str, limit: Option<Duration>, files: Option<&Path>) -> CheckJob {
        let plain = self.check_runner.job(revision, command);
        let time = plain.limits.time.into_iter().chain(limit).min();
        let limits = CheckLimits { time, output_mib: Some(MAX_OUTPUT_MIB), ..plain.limits };
        CheckJob { limits, files: files.map(Into::into), ..plain }
    }

    /// The receipt is the set-up's, if that fails on the job's revision.
    fn execute(&mut self, seat: JobPlacement, job: &CheckJob, purpose: &str) -> Result<Receipt, Fault> {
        (self.progress)(purpose);
        let (Ok(receipt) | Err(receipt)) = seat.run(job, &self.check_runner.fresh_log("proof")?, &self.cancel_token)?;
        self.cancel_token.ensure_not_cancelled()?;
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
