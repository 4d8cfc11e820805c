//! Runs suites on one revision after another in one scratch copy, which is cleaned between runs.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};

use super::change::Side;
use super::preflight;
use super::runners::results::{Fault, Results};
use super::runners::{Mode, Order, Suite, detect, quote};
use super::syntax::Language;
use crate::farm::Farm;
use crate::farm::check::Limits;
use crate::host::boundary::{self, policy::Rule};
use crate::host::leash::Leash;
use crate::run::ids::Revision;
use crate::run::pause::Pause;
use crate::run::receipt::Receipt;
use crate::run::verification::{Log, TestId};
use crate::source::dependencies::Dependencies;
use crate::source::pool::{self, Slot};

const MAX_OUTPUT_MIB: usize = 64;
/// 4 GiB in the shell's blocks. A runner keeps a test's output in a file, where a flood would fill the memory.
const MAX_FILE_BLOCKS: u64 = 8 << 20;
const CACHE: &str = "/run/autocode/cache";

pub struct Bench<'a> {
    pub farm: &'a Farm,
    leash: Leash,
    progress: &'a (dyn Fn(&str) + Sync),
    slot: Slot,
    pub dependencies: Arc<Dependencies>,
    /// What the copy holds, while nothing has run in it.
    holds: Option<Revision>,
    cache: Option<PathBuf>,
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
        let dependencies = farm.provide(revision, leash)?.map_err(Pause::SetupFailed)?;
        let (slot, holds) = (farm.slot(revision, &dependencies)?, Some(revision.clone()));
        Ok(Bench { farm, leash: leash.branch(), progress, slot, dependencies, holds, cache: None, logs: Vec::new() })
    }

    /// Another, for runs at the same time, with a copy of this one's build cache.
    pub fn beside(&self, revision: &Revision, suites: &[Suite]) -> Result<Bench<'a>> {
        let mut other = Bench::open(self.farm, revision, &self.leash, self.progress)?;
        if suites.iter().any(compiles) {
            (other.cache, other.holds) = (Some(other.slot.tree.passing_cache(&self.slot.tree.lasting_cache()?)?), None);
        }
        Ok(other)
    }

    /// The `test-command`'s suites if it names a runner, and else those that the files show.
    pub fn suites(&mut self, side: &Side) -> Result<Vec<Suite>> {
        let command = self.farm.settings.test_command.as_deref();
        if command.is_some_and(|command| command.trim().is_empty()) {
            return Ok(Vec::new());
        }
        self.load(&side.revision)?.map_err(Pause::SetupFailed)?;
        let (root, paths) = (&self.slot.tree.dir, side.entries.keys().map(String::as_str).collect::<Vec<_>>());
        let named = command.map(|command| detect::in_command(root, command)).filter(|suites| !suites.is_empty());
        Ok(named.unwrap_or_else(|| detect::in_files(root, &paths, self.dependencies.virtualenv())))
    }

    /// Why the tests would not import the code that is in the copy, if they would not.
    pub fn foreign_import(&mut self, revision: &Revision) -> Result<Option<Pause>> {
        self.load(revision)?.map_err(Pause::SetupFailed)?;
        preflight::foreign_import(self.farm, &self.slot.tree, &self.dependencies, "proof", &self.leash)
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
        let mut groups: Vec<Vec<TestId>> =
            Vec::from_iter(results.is_cut_short.then(|| expected.iter().copied().cloned().collect()));
        let (mut runs, mut timeouts) = (0, usize::from(results.was_stopped));
        while let Some(mut only) = groups.pop().filter(|_| runs < 40 && timeouts < 4) {
            only.retain(|id| !results.tests.contains_key(id));
            if only.is_empty() {
                continue;
            }
            let mut more = self.run(revision, Trial { only: &only, ..trial })?;
            more.tests.retain(|id, _| only.contains(id));
            (runs, timeouts) = (runs + 1, timeouts + usize::from(more.was_stopped));
            match (more.is_cut_short, more.tests.is_empty()) {
                (true, false) => groups.push(only),
                (true, true) if only.len() > 1 => groups.extend(only.chunks(only.len().div_ceil(2)).map(Vec::from)),
                _ => {}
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
            let cache = match &self.cache {
                _ if !compiles(suite) => None,
                _ if trial.is_base => Some(self.slot.tree.lasting_cache()?),
                Some(cache) => Some(cache.clone()),
                None => {
                    Some(self.cache.insert(self.slot.tree.passing_cache(&self.slot.tree.lasting_cache()?)?).clone())
                }
            };
            let (files, root) = (self.slot.tree.fresh_files()?, self.root());
            let order = Order { suite, only, mode: trial.mode, files: &files, root: &root };
            let command = format!(
                r#"ulimit -f {MAX_FILE_BLOCKS} 2>&-; cd ./{} || exit; export NO_COLOR=1 PATH="$PWD/node_modules/.bin:{}:$PATH"; {}"#,
                quote(&suite.dir),
                "$OLDPWD/node_modules/.bin",
                suite.runner.command(&order)?
            );
            let receipt =
                self.execute(revision, trial.purpose, &command, trial.limit, Some(&files), cache.as_deref())?;
            read(&order, &receipt, &String::from_utf8_lossy(&fs::read(self.farm.run_dir.join(&receipt.log))?));
        }
        Ok(())
    }

    /// A command whose exit code is all that it says.
    pub fn check(&mut self, revision: &Revision, purpose: &str, command: &str) -> Result<Receipt> {
        self.execute(revision, purpose, command, None, None, None)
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
        let files = self.slot.tree.fresh_files()?;
        fs::write(files.join("probe.py"), program)?;
        let path = files.join("probe.py").to_string_lossy().into_owned();
        let words: Vec<_> = [path.as_str()].iter().chain(arguments).map(|word| quote(word)).collect();
        let command = format!("{} {}", super::suite::python(self.dependencies.virtualenv()), words.join(" "));
        self.execute(revision, purpose, &command, Some(limit), Some(&files), None)
    }

    fn root(&self) -> PathBuf {
        if self.farm.is_contained() { self.slot.tree.inside().into() } else { self.slot.tree.dir.clone() }
    }

    /// Fails with the set-up's receipt if that fails on this revision.
    fn load(&mut self, revision: &Revision) -> Result<Result<(), Receipt>> {
        if self.holds.as_ref() != Some(revision) {
            self.dependencies = match self.farm.provide(revision, &self.leash)? {
                Ok(dependencies) => dependencies,
                Err(receipt) => return Ok(Err(receipt)),
            };
            pool::fill(&self.slot.tree, revision, &self.dependencies)?;
            self.holds = Some(revision.clone());
        }
        Ok(Ok(()))
    }

    fn execute(
        &mut self,
        revision: &Revision,
        purpose: &str,
        command: &str,
        limit: Option<Duration>,
        files: Option<&Path>,
        cache: Option<&Path>,
    ) -> Result<Receipt> {
        (self.progress)(purpose);
        if let Err(setup) = self.load(revision)? {
            return Ok(setup);
        }
        self.holds = None;
        let (farm, mut command) = (self.farm, command.to_owned());
        let mut site = farm.site(&self.slot.tree, &self.dependencies)?;
        site.boundary.iter_mut().zip(files).for_each(|(policy, files)| policy.set(files, Rule::Write(files.into())));
        if let Some(cache) = cache {
            // At one path for every copy, since a build records it.
            let at = if site.boundary.is_some() && boundary::CAN_MOUNT { Path::new(CACHE) } else { cache };
            site.boundary.iter_mut().for_each(|policy| policy.set(at, Rule::Write(cache.into())));
            command =
                format!("export CARGO_TARGET_DIR={0}/cargo GOCACHE={0}/go; {command}", quote(&at.to_string_lossy()));
        }
        let time = farm.limits().time.into_iter().chain(limit).min();
        let (log, limits) = (farm.fresh_log("proof")?, Limits { time, output: Some(MAX_OUTPUT_MIB << 20) });
        let receipt = farm.execute_at(&site, &self.dependencies, &command, &log, limits, &self.leash)?;
        ensure!(!self.leash.is_cut(), "It was interrupted.");
        let Receipt { duration_ms, log_sha256, .. } = receipt.clone();
        self.logs.push(Log { purpose: purpose.to_owned(), duration_ms, log, log_sha256 });
        Ok(receipt)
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
        (_, None) => Some(format!("it printed more than {MAX_OUTPUT_MIB} MiB")),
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
    let denied = receipt
        .denials
        .iter()
        .map(|denial| format!("\nThe boundary refused {denial}: {}", denial.allowance().join(" ")));
    let text = why.map(|why| {
        format!("{} gave no sound result: {why}.{}\n{}", order.suite.label(), denied.collect::<String>(), receipt.tail)
    });
    results.faults.extend(text.map(|text| Fault { file: String::new(), ..Fault::new(order, "", &text) }));
    results
}
