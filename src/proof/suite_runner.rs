//! Runs suites on one revision after another, each time as a job of the check runner's.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;
use std::{fs, panic, thread};

use anstream::adapter::strip_str;
use anyhow::Result;
use jiff::Timestamp;
use tracing::Span;

use super::change::ChangeSide;
use super::command_hooks::HookedCommand;
use super::command_hooks::finished::FinishedCommand;
use super::job_scripts::{mkdir_script, prepare_overlay, script_with_folders};
use super::runners::arguments::quote;
use super::runners::report::read_left_file;
use super::runners::request::TestRunMode;
use super::runners::results::TestResults;
use super::setup;
use super::suite::{AvailableSuiteCommands, Suite, TestSelectionMethod};
use super::suite_detection::project_files::ProjectFiles;
use super::syntax::switches::MUTANT_VARIABLE;
use super::{foreign_import, suite_detection};
use crate::checks::CheckRunner;
use crate::checks::job::{BuildCache, CheckJob, CheckJobPlacement, CheckLimits};
use crate::checks::local::build_cache::CARGO_TARGET_INTO_CACHE;
use crate::checks::local::slot_pool::SlotLease;
use crate::git::dependencies::DependencyPaths;
use crate::host::process::cancel::CancelToken;
use crate::model::fault::Fault;
use crate::model::ids::Revision;
use crate::model::proof_record::TestId;
use crate::model::receipt::{CommandLogFile, Receipt};

/// The file in a job's folder that the copies of probed tests, and marks in the code, write to.
pub const PROBE_LOG: &str = "probe-log";
const MAX_OUTPUT_MIB: usize = 64;
/// 4 GiB in the shell's blocks. A runner keeps a test's output in a file, where a flood would fill the memory.
const MAX_FILE_BLOCKS: u64 = 8 << 20;

/// Runs a project's suite and checks on any revision, and keeps the log of each job.
pub struct SuiteRunner<'a> {
    pub check_runner: &'a CheckRunner,
    cancel_token: CancelToken,
    progress: &'a (dyn Fn(&str) + Sync),
    /// The dependencies of the revision that was last looked at.
    pub dependencies: Arc<DependencyPaths>,
    /// The build cache of everything but the base.
    build: BuildCache,
    /// The start of each job's script, which makes the checkout's empty folders.
    pub(super) mkdir_script: String,
    /// Where the logs go, below the run's folder.
    pub log_folder: &'static str,
    pub logs: Vec<CommandLogFile>,
    /// While this is there, each run is told where to write the log of a probe, and what it writes is added here.
    pub probe_log: Option<String>,
}

/// One run of a suite.
#[derive(Clone, Copy)]
pub struct SuiteRun<'a> {
    /// What the progress messages call the run, such as "the suite on the base".
    pub purpose: &'a str,
    pub suite: &'a Suite,
    /// The tests to run. An empty list stands for every test.
    pub only: &'a [TestId],
    pub mode: TestRunMode<'a>,
    /// The time limit. `None` takes the limit for a check.
    pub limit: Option<Duration>,
    pub is_base: bool,
    /// Whether a command goes on after a runner or a linter has failed. Without this it runs just as its user runs it.
    pub keeps_going: bool,
    /// The paths and contents of files that are laid over the copy. Git never sees them, so they leave no object.
    pub overlay: &'a [(String, Vec<u8>)],
    /// Whether the tests are told where to write the log of a probe.
    pub is_probe: bool,
    /// The number of the mutant to switch on, in a revision that has many in it.
    pub mutant: Option<usize>,
}

impl<'a> SuiteRun<'a> {
    pub fn of(purpose: &'a str, suite: &'a Suite, only: &'a [TestId]) -> Self {
        SuiteRun {
            purpose,
            suite,
            only,
            mode: TestRunMode::Plain,
            limit: None,
            is_base: false,
            keeps_going: true,
            overlay: &[],
            is_probe: false,
            mutant: None,
        }
    }

    pub fn limited_to(self, limit: Duration) -> Self {
        SuiteRun {
            limit: Some(limit),
            ..self
        }
    }

    /// One run for each command that has a wanted test. Cargo cannot select doctests and other tests in one call.
    fn hooked_commands(self) -> Vec<HookedCommand<'a>> {
        let (doctests, others): (Vec<_>, Vec<_>) = self.only.iter().partition(|test| test.is_a_rust_doctest());
        let selections =
            if doctests.is_empty() || others.is_empty() || self.suite.route == TestSelectionMethod::WholeSuite {
                vec![Vec::from_iter(self.only)]
            } else {
                vec![others, doctests]
            };
        let mut hooked = Vec::new();
        for command in &self.suite.commands {
            for only in &selections {
                hooked.extend(HookedCommand::of(
                    self.suite,
                    command,
                    only,
                    self.mode,
                    self.keeps_going,
                ));
            }
        }
        hooked
    }
}

impl<'a> SuiteRunner<'a> {
    pub fn open(
        check_runner: &'a CheckRunner,
        revision: &Revision,
        cancel_token: &CancelToken,
        progress: &'a (dyn Fn(&str) + Sync),
    ) -> Result<Self, Fault> {
        if check_runner.may_install(revision)? {
            progress("the set-up, if it is due");
        }
        let dependencies = check_runner
            .dependencies_of_a_source(revision, cancel_token)?
            .map_err(Fault::setup_failed)?;
        let build = BuildCache::Candidate(Timestamp::now().to_string());
        Ok(SuiteRunner {
            check_runner,
            cancel_token: cancel_token.child(),
            progress,
            dependencies,
            build,
            mkdir_script: mkdir_script(check_runner)?,
            log_folder: "proof",
            logs: Vec::new(),
            probe_log: None,
        })
    }

    /// Another suite runner, for runs at the same time.
    pub fn for_another_thread(&self) -> SuiteRunner<'a> {
        SuiteRunner {
            check_runner: self.check_runner,
            cancel_token: self.cancel_token.child(),
            progress: self.progress,
            dependencies: self.dependencies.clone(),
            build: self.build.clone(),
            mkdir_script: self.mkdir_script.clone(),
            log_folder: self.log_folder,
            logs: Vec::new(),
            probe_log: None,
        }
    }

    /// Does two pieces of work, at the same time if neither can get in the other's way. Each finds the logs so far, and
    /// the logs of `first` come ahead of those of `second`.
    pub fn together<First, Second: Send>(
        &mut self,
        first: impl FnOnce(&mut SuiteRunner<'a>) -> Result<First, Fault>,
        second: impl FnOnce(&mut SuiteRunner<'a>) -> Result<Second, Fault> + Send,
    ) -> Result<(First, Second), Fault> {
        let is_apart = self.check_runner.is_closed() || self.check_runner.settings.farm.is_some();
        if !is_apart || self.capacity()? < 2 {
            return Ok((first(self)?, second(self)?));
        }
        let mut other = self.for_another_thread();
        other.logs = self.logs.clone();
        let earlier_logs = self.logs.len();
        let span = Span::current();
        let (own, theirs) = thread::scope(|scope| {
            let thread = scope.spawn(|| span.in_scope(|| second(&mut other)));
            (first(self), thread.join())
        });
        self.logs.extend(other.logs.drain(earlier_logs..));
        Ok((own?, theirs.unwrap_or_else(|payload| panic::resume_unwind(payload))?))
    }

    /// Gets a slot ready for `base`, if there is one to spare on this machine.
    pub fn prepare_for(&self, base: &Revision) -> Result<(), Fault> {
        if self.check_runner.settings.farm.is_some() || self.capacity()? < 2 {
            return Ok(());
        }
        self.check_runner.prepare_a_slot(base, &self.cancel_token)
    }

    /// How many suite runners can be kept busy.
    pub fn capacity(&self) -> Result<usize, Fault> {
        self.check_runner.capacity(&self.cancel_token)
    }

    /// The `test-command`, and the commands that the files of `side` show.
    pub fn offer(&mut self, side: &ChangeSide) -> Result<AvailableSuiteCommands, Fault> {
        let slot = self.clean_copy(&side.revision)?;
        let project = ProjectFiles::in_copy(&slot.tree, side.entries.keys(), &self.dependencies);
        Ok(project.offer(&self.check_runner.settings))
    }

    /// Says how the set-up of `side` was chosen, and its test command if tox or CI has decided that.
    pub fn notes_on_detection(&mut self, side: &ChangeSide) -> Result<Vec<String>, Fault> {
        let slot = self.clean_copy(&side.revision)?;
        let mut notes = setup::notes(&self.dependencies);
        let project = ProjectFiles::in_copy(&slot.tree, side.entries.keys(), &self.dependencies);
        if self.check_runner.settings.test_command.is_none()
            && let Some(file) = project.declaring_file()
        {
            notes.push(format!("The test command was taken from {file}."));
        }
        Ok(notes)
    }

    /// Why the tests would not import the code that is in the copy, if they would not.
    pub fn foreign_import(&mut self, revision: &Revision) -> Result<Option<Fault>, Fault> {
        let slot = self.clean_copy(revision)?;
        foreign_import::foreign_import(
            self.check_runner,
            &slot.tree,
            &self.dependencies,
            self.log_folder,
            &self.cancel_token,
        )
    }

    /// Runs each command that has a wanted test once, and merges their results.
    pub fn run(&mut self, revision: &Revision, suite_run: SuiteRun) -> Result<TestResults, Fault> {
        let mut results = TestResults::default();
        for mut hooked_command in suite_run.hooked_commands() {
            let mut own = self.run_command(revision, suite_run, &hooked_command, |finished| finished.results())?;
            // A later step may read the output or the report of a runner, which our hooks have changed.
            if !hooked_command.is_selective && own.fails_only_in_a_step() {
                hooked_command.has_hooks = false;
                let purpose = format!("{}, with no hooks", suite_run.purpose);
                let plain = self.run_command(
                    revision,
                    SuiteRun {
                        purpose: &purpose,
                        ..suite_run
                    },
                    &hooked_command,
                    |run| run.results(),
                )?;
                own.endings
                    .extend(plain.endings.into_iter().filter(|(_, ending)| ending.passed));
            }
            results.merge(own);
        }
        suite_run.suite.identify(&mut results);
        Ok(results)
    }

    /// Runs each command that has a wanted test, and shows `read` what came of it.
    pub fn run_and_inspect(
        &mut self,
        revision: &Revision,
        suite_run: SuiteRun,
        mut read: impl FnMut(&FinishedCommand),
    ) -> Result<(), Fault> {
        for hooked_command in suite_run.hooked_commands() {
            self.run_command(revision, suite_run, &hooked_command, &mut read)?;
        }
        Ok(())
    }

    fn run_command<T>(
        &mut self,
        revision: &Revision,
        suite_run: SuiteRun,
        hooked_command: &HookedCommand,
        read: impl FnOnce(&FinishedCommand) -> T,
    ) -> Result<T, Fault> {
        let build = Some(match suite_run.is_base {
            true if self.check_runner.trusts(revision) => BuildCache::Base,
            // An earlier milestone's result is a base too, and must not find what a later one has built.
            true => BuildCache::Candidate(Timestamp::now().to_string()),
            false => self.build.clone(),
        });
        let files = self.check_runner.fresh_files()?;
        let placement = self
            .check_runner
            .place_job(revision, build.as_ref(), &self.cancel_token)?;
        let root = placement.root().to_owned();
        let script = hooked_command.prepare(files.path(), &root, self.dependencies.virtualenv.as_deref())?;
        let mut overlay_script = prepare_overlay(suite_run.overlay, files.path())?;
        if suite_run.is_probe || self.probe_log.is_some() {
            let log = files.path().join(PROBE_LOG);
            overlay_script += &format!("export AUTOCODE_PROBE_LOG={}\n", quote(&log.to_string_lossy()));
        }
        if let Some(number) = suite_run.mutant {
            overlay_script += &format!("export {MUTANT_VARIABLE}={number}\n");
        }
        let script = format!(
            "ulimit -f {MAX_FILE_BLOCKS} 2>&-\n{CARGO_TARGET_INTO_CACHE}{}{overlay_script}{script}",
            self.mkdir_script
        );
        let job = CheckJob {
            build,
            ..self.job(revision, &script, suite_run.limit, Some(files.path()))
        };
        let receipt = self.execute(placement, &job, suite_run.purpose)?;
        let log = self.log_of(&receipt)?;
        if let Some(probe_log) = &mut self.probe_log {
            *probe_log += &read_left_file(&files.path().join(PROBE_LOG)).unwrap_or_default();
        }
        Ok(read(&FinishedCommand {
            hooked_command,
            files: files.path(),
            root: &root,
            receipt,
            log,
        }))
    }

    /// A job's output, without colours.
    pub fn log_of(&self, receipt: &Receipt) -> Result<String> {
        Ok(strip_str(&String::from_utf8_lossy(&fs::read(
            self.check_runner.run_dir.join(&receipt.log),
        )?))
        .to_string())
    }

    /// Runs a command whose exit code is all that it says.
    pub fn check(&mut self, revision: &Revision, purpose: &str, command: &str) -> Result<Receipt, Fault> {
        let placement = self
            .check_runner
            .place_job(revision, Some(&self.build), &self.cancel_token)?;
        let job = self.job(revision, command, None, None);
        self.execute(placement, &job, purpose)
    }

    /// Runs the suite's command as a plain check.
    pub fn check_suite(&mut self, revision: &Revision, purpose: &str, command: &str) -> Result<Receipt, Fault> {
        let script = script_with_folders(self.check_runner, &self.mkdir_script, command);
        let receipt = self.check(revision, purpose, &script)?;
        Ok(Receipt {
            command: command.to_owned(),
            ..receipt
        })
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
        let words: Vec<_> = [path.as_str()]
            .iter()
            .chain(arguments)
            .map(|word| quote(word))
            .collect();
        let command = format!(
            "{} {}",
            suite_detection::python::program(self.dependencies.virtualenv.as_deref()),
            words.join(" ")
        );
        let job = self.job(revision, &command, Some(limit), Some(files));
        self.execute(
            self.check_runner
                .place_job(revision, Some(&self.build), &self.cancel_token)?,
            &job,
            purpose,
        )
    }

    /// A clean copy of `revision`.
    pub fn clean_copy(&mut self, revision: &Revision) -> Result<SlotLease<'a>, Fault> {
        self.dependencies = self
            .check_runner
            .dependencies_for(revision, &self.cancel_token)?
            .map_err(Fault::setup_failed)?;
        self.check_runner.slot(revision, &self.dependencies, &self.cancel_token)
    }

    fn job(&self, revision: &Revision, command: &str, limit: Option<Duration>, files: Option<&Path>) -> CheckJob {
        let plain = self.check_runner.job(revision, command);
        let time = plain.limits.time.into_iter().chain(limit).min();
        let limits = CheckLimits {
            time,
            output_mib: Some(MAX_OUTPUT_MIB),
            ..plain.limits
        };
        CheckJob {
            limits,
            files: files.map(Into::into),
            build: Some(self.build.clone()),
            ..plain
        }
    }

    /// The receipt is the set-up's, if that fails on the job's revision.
    fn execute(&mut self, placement: CheckJobPlacement, job: &CheckJob, purpose: &str) -> Result<Receipt, Fault> {
        (self.progress)(purpose);
        let (Ok(receipt) | Err(receipt)) =
            placement.run(job, &self.check_runner.fresh_log(self.log_folder)?, &self.cancel_token)?;
        self.cancel_token.ensure_not_cancelled()?;
        let Receipt {
            duration_ms,
            log,
            log_sha256,
            worker,
            ..
        } = receipt.clone();
        self.logs.push(CommandLogFile {
            purpose: purpose.to_owned(),
            duration_ms,
            log,
            log_sha256,
            worker,
        });
        Ok(receipt)
    }
}

/// How long tests get on code that they were not written for, where they may never end.
pub fn time_limit_after(usual: Duration) -> Duration {
    (usual * 10).max(Duration::from_secs(30))
}
