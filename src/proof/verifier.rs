//! What a fix is put through: the project's tests and checks on both sides of it, and mutants for a new test.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use anyhow::Result;

use super::bench::{Bench, Trial, patience_after};
use super::change::Side;
use super::runners::results::{Case, Results, excerpt, gist};
use super::runners::{Mode, Suite, detect};
use super::suite;
use super::syntax::{Language, Splice};
use crate::farm::Farm;
use crate::host::leash::Leash;
use crate::run::ids::{Revision, some_of};
use crate::run::pause::Pause;
use crate::run::receipt::Receipt;
use crate::run::verification::{Log, TestId};

/// The mutants that are tried, spread over the file, before a test counts as catching none.
const MAX_MUTANTS: usize = 24;

pub struct Verifier<'a> {
    bench: Bench<'a>,
}

/// What passes on one revision.
#[derive(Clone)]
pub struct Standing {
    labels: Vec<String>,
    results: Results,
    /// A suite that names no tests, and then the `checks`.
    commands: BTreeMap<String, Receipt>,
    /// That suite.
    opaque: Option<String>,
    took: Duration,
}

impl Standing {
    /// A suite that names no tests counts as one.
    pub fn passed(&self) -> usize {
        self.results.count().passed + usize::from(self.opaque_receipt().is_some_and(Receipt::passed))
    }

    /// The tests, files and checks that fail, each with its reason.
    pub fn failures(&self) -> Vec<String> {
        let tests = self.results.tests.keys().filter(|id| self.results.fails(id)).map(|id| self.failure(id));
        let files =
            self.results.faults.iter().map(|fault| format!("{} does not run: {}", fault.place(), gist(&fault.text)));
        let checks = self.commands.values().filter(|receipt| !receipt.passed());
        tests.chain(files).chain(checks.map(|receipt| format!("`{}` fails", receipt.command))).collect()
    }

    fn opaque_receipt(&self) -> Option<&Receipt> {
        self.commands.get(self.opaque.as_ref()?)
    }

    /// Why the project's suite could show no regression from here, if it has one.
    pub fn blindness(&self) -> Option<String> {
        if let Some(receipt) = self.opaque_receipt() {
            return (!receipt.passed()).then(|| receipt.failure());
        }
        let Results { tests, faults, was_stopped, .. } = &self.results;
        let fault = faults.first().map(|fault| excerpt(&fault.text));
        let failure =
            tests.keys().find(|id| self.results.fails(id)).map(|id| format!("no test passes. {}", self.failure(id)));
        fault.or(failure).filter(|_| self.passed() == 0 || *was_stopped)
    }

    fn failure(&self, id: &TestId) -> String {
        match self.results.tests.get(id) {
            Some(case) if case.outcome.is_failure() => format!("{} fails: {}", id.name, gist(&case.detail)),
            _ => format!("{} no longer runs", id.name),
        }
    }

    /// What passed here, and does not in `after`.
    pub fn broken_in(&self, after: &Standing) -> Option<String> {
        let is_new = |place: &str| self.results.faults.iter().all(|old| old.place() != place);
        if let Some(fault) = after.results.faults.iter().find(|fault| is_new(fault.place())) {
            return Some(format!("{} no longer loads or runs: {}", fault.place(), gist(&fault.text)));
        }
        // Cases that are named at random, or by the time, are new ones in every run.
        let cases = |results: &Results, of: &TestId, case: &Case| {
            let kin = results.tests.iter().filter(|(id, its)| id.unit == of.unit && its.title == case.title);
            kin.filter(|(id, _)| results.passes(id)).count()
        };
        let is_renamed = |id: &TestId, case: &Case| {
            id.name.ends_with(']')
                && after.results.outcome(id).is_none()
                && cases(&after.results, id, case) >= cases(&self.results, id, case)
        };
        let lost = self.results.tests.iter().filter(|(id, _)| self.results.passes(id) && !after.results.passes(id));
        let mut broken: Vec<_> =
            lost.filter(|(id, case)| !is_renamed(id, case)).map(|(id, _)| after.failure(id)).collect();
        let passed = self.commands.iter().filter(|(_, receipt)| receipt.passed());
        broken
            .extend(passed.filter_map(|(command, _)| {
                after.commands.get(command).filter(|it| !it.passed()).map(Receipt::failure)
            }));
        (!broken.is_empty()).then(|| some_of(&broken))
    }
}

impl<'a> Verifier<'a> {
    /// The error may be a [`Pause`], here and below.
    pub fn open(farm: &'a Farm, on: &Revision, leash: &Leash, progress: &'a (dyn Fn(&str) + Sync)) -> Result<Self> {
        Ok(Verifier { bench: Bench::open(farm, on, leash, progress)? })
    }

    /// The commands are those that `chooser` shows, so that a candidate does not pick its own.
    /// `known` stands if it was made with the same ones.
    pub fn measure(
        &mut self,
        revision: &Revision,
        chooser: &Revision,
        known: Option<Standing>,
        side: &str,
        is_base: bool,
    ) -> Result<Standing> {
        let (farm, suites, purpose) = (self.bench.farm, self.suites(chooser)?, format!("the suite on {side}"));
        let opaque = match farm.settings.test_command.clone() {
            Some(own) => Some(own)
                .filter(|own| !own.trim().is_empty() && detect::in_command(&farm.repository.root, "", own).is_empty()),
            None if suites.is_empty() => self.bench.detected_command(chooser)?,
            None => None,
        };
        let labels: Vec<_> = suites.iter().map(Suite::label).collect();
        if let Some(known) = known.filter(|known| known.labels == labels && known.opaque == opaque) {
            return Ok(known);
        }
        let started = Instant::now();
        let results = self.bench.run(revision, Trial { is_base, ..Trial::of(&purpose, &suites, &[]) })?;
        let (took, mut commands) = (started.elapsed(), BTreeMap::new());
        for command in opaque.iter().chain(&farm.settings.checks) {
            commands.insert(command.clone(), self.bench.check(revision, &format!("{command} on {side}"), command)?);
        }
        Ok(Standing { labels, results, commands, opaque, took })
    }

    /// Why the tests would not run the code in the copy, if they would not.
    pub fn foreign_import(&mut self, revision: &Revision) -> Result<Option<String>> {
        Ok(match self.bench.foreign_import(revision)? {
            Some(Pause::InstalledCopy(path) | Pause::ForeignImport(path)) => {
                Some(format!("they import {path}, and not the candidate. Install the project in editable form"))
            }
            _ => None,
        })
    }

    /// The versions of the programs behind its suites, as they answer within the boundary.
    pub fn toolchain(&mut self, revision: &Revision) -> Result<Vec<String>> {
        let (suites, python) = (self.suites(revision)?, suite::python(self.bench.dependencies.virtualenv.as_deref()));
        let question = |language| match language {
            Language::Python => format!("{python} --version"),
            Language::Rust => "rustc --version".to_owned(),
            Language::Go => "go version".to_owned(),
            Language::JavaScript => "echo node $(node --version)".to_owned(),
        };
        let questions: BTreeSet<_> = suites.iter().filter_map(|suite| suite.runner.language()).map(question).collect();
        let mut answers = Vec::new();
        for question in questions {
            answers.push(self.bench.check(revision, "the toolchain's version", &question)?.tail);
        }
        Ok(answers)
    }

    /// The mutant of `target` that the tests new in `after` catch, or why they show nothing.
    pub fn catch_a_mutant(
        &mut self,
        revision: &Revision,
        [before, after]: [&Standing; 2],
        target: &str,
    ) -> Result<Result<String, String>> {
        let new: Vec<_> =
            after.results.tests.keys().filter(|id| !before.results.tests.contains_key(id)).cloned().collect();
        if let Some(id) = new.iter().find(|id| after.results.fails(id)) {
            return Ok(Err(format!("the new test {}", after.failure(id))));
        }
        let new: Vec<_> = new.into_iter().filter(|id| after.results.passes(id)).collect();
        let (side, suites) = (Side::of(&self.bench.farm.repository, revision)?, self.suites(revision)?);
        let Some(source) = side.parse([target])?.remove(target).filter(|_| !new.is_empty()) else {
            return Ok(Err("the project's runner ran no new test".to_owned()));
        };
        let mutants = source.mutants(&source.lines_of_functions());
        let chosen: Vec<_> = mutants.iter().step_by(mutants.len().div_ceil(MAX_MUTANTS).max(1)).collect();
        let mut run = |splice: &Splice, purpose: &str| {
            let variant = side.rewritten([(target.into(), source.spliced([splice.clone()]))])?;
            let limit = Some(patience_after(after.took));
            self.bench.run(&variant, Trial { mode: Mode::StopEarly, limit, ..Trial::of(purpose, &suites, &new) })
        };
        for (number, mutant) in chosen.iter().enumerate() {
            let results = run(&mutant.splice, &format!("mutant {} of {}", number + 1, chosen.len()))?;
            if new.iter().any(|id| results.fails(id)) {
                // A test that reads the source as text, or fails by chance, does so when the place is rewritten to no effect.
                let equal = run(&mutant.disguise, "the new test, on equal code")?;
                if new.iter().all(|id| equal.passes(id)) {
                    return Ok(Ok(format!("{target}:{}: {}", mutant.line, mutant.change)));
                }
            }
        }
        Ok(Err(format!("the new test catches none of {} mutants of {target}", chosen.len())))
    }

    /// A digest of the variables, programs and dependencies that it runs with.
    pub fn conditions(&self) -> String {
        self.bench.farm.conditions(&self.bench.dependencies)
    }

    pub fn into_logs(self) -> Vec<Log> {
        self.bench.logs
    }

    fn suites(&mut self, revision: &Revision) -> Result<Vec<Suite>> {
        let farm = self.bench.farm;
        self.bench.suites(&Side::of(&farm.repository, revision)?)
    }
}
