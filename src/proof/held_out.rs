//! A person's own acceptance tests, which the runner lays over a copy of the candidate and no agent sees.
//!
//! They never enter Git. A proof's reasons reach the Builder, so those that are made here hold names and nothing else.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use walkdir::WalkDir;

use super::change::ChangeSide;
use super::layout::FileRole;
use super::naming::{ChangedTestsOutline, is_a_subtest, is_at_home};
use super::runners::results::{TestResult, TestResults};
use super::suite::Suite;
use super::suite_runner::{SuiteRun, SuiteRunner};
use super::syntax::ParsedSource;
use crate::model::fault::Fault;
use crate::model::ids::some_of;
use crate::model::proof_record::{HeldOutResult, ProofRecord, TestId, TestOutcome};
use crate::model::reason::ProofReasonCode;
use crate::model::scope::is_among;

const MAX_FILES: usize = 1000;
const MAX_MIB: u64 = 64;
const MAX_TITLE_BYTES: usize = 100;
/// What tools leave in a folder of tests.
const LEFTOVERS: &str = ".git __pycache__ .pytest_cache node_modules .DS_Store";

/// The files of a folder of held-out tests.
pub struct HeldOutTests {
    files: Vec<(String, Vec<u8>)>,
    sources: BTreeMap<String, ParsedSource>,
    outline: ChangedTestsOutline,
}

impl HeldOutTests {
    pub fn read(folder: &str) -> Result<HeldOutTests> {
        let files =
            read_files(Path::new(folder)).with_context(|| format!("cannot use the held-out folder {folder}"))?;
        let parsed = files
            .iter()
            .filter_map(|(path, bytes)| Some((path.clone(), ParsedSource::parse(path, bytes)?)));
        let sources: BTreeMap<_, _> = parsed.collect();
        let outline = sources.iter().map(|(path, source)| (path.clone(), source.tests()));
        Ok(HeldOutTests {
            outline: ChangedTestsOutline(outline.collect()),
            files,
            sources,
        })
    }

    /// Runs them on `side` with its `suite`, and adds what they show to `record`. Returns why a run has to stop for a
    /// person, if they do not run and no Builder could mend that.
    pub fn prove(
        &self,
        suite_runner: &mut SuiteRunner,
        side: &ChangeSide,
        suite: &Suite,
        record: &mut ProofRecord,
    ) -> Result<Option<Fault>, Fault> {
        let earlier_logs = suite_runner.logs.len();
        let stop = self.run(suite_runner, side, suite, record)?.map(|why| {
            record.add_reason(ProofReasonCode::HeldOutNotRun, &why, "");
            Fault::other(format!("{why}\n{}", ProofReasonCode::HeldOutNotRun.advice()))
        });
        record.logs.extend(suite_runner.logs.drain(earlier_logs..));
        Ok(stop)
    }

    fn run(
        &self,
        suite_runner: &mut SuiteRunner,
        side: &ChangeSide,
        suite: &Suite,
        record: &mut ProofRecord,
    ) -> Result<Option<String>, Fault> {
        let paths = || self.files.iter().map(|(path, _)| path);
        if let Some(path) =
            paths().find(|path| side.part(path) == FileRole::Product && side.entries.contains_key(*path))
        {
            return Ok(Some(format!("The held-out file {path} would replace product code.")));
        }
        if suite.calls.is_empty() {
            let message = "The held-out tests did not run, since no test runner reported tests by name.";
            record.add_reason(ProofReasonCode::HeldOutNotRun, message, "");
            return Ok(None);
        }
        let suite = suite.with_files(paths());
        let whole = |purpose, overlay| SuiteRun {
            overlay,
            ..SuiteRun::of(purpose, &suite, &[])
        };
        let results = suite_runner.run(&side.revision, whole("the held-out tests", &self.files))?;
        let log = suite_runner.logs.last().map_or(String::new(), |log| log.log.clone());
        // Some tests have no definition that we can find, and an old test may read held-out data.
        let without = suite_runner.run(&side.revision, whole("the suite without the held-out tests", &[]))?;
        let is_theirs = |id: &&TestId| {
            self.outline.find(&results.tests[*id]).next().is_some()
                || !without.tests.contains_key(id)
                || (without.passes(id) && results.fails(id))
        };
        let own: Vec<_> = results.tests.keys().filter(is_theirs).collect();
        let was_sound = record.reasons.is_empty();

        let mut failed: Vec<_> = own.iter().copied().filter(|id| results.fails(id)).collect();
        let passed: Vec<_> = own.iter().copied().filter(|id| results.passes(id)).collect();
        if failed.is_empty() && !passed.is_empty() {
            let planted_files = self.with_planted_failures();
            let purpose = "the held-out tests with a failure planted in each";
            let planted = suite_runner.run(&side.revision, whole(purpose, &planted_files))?;
            let is_planted = |id: &TestId| {
                self.outline
                    .find(&results.tests[id])
                    .any(|(_, test)| test.planted.is_some())
            };
            failed.extend(
                passed
                    .iter()
                    .filter(|id| is_planted(id) && planted.passes(id) && !is_a_subtest(id)),
            );
        }
        record.held_out = Some(HeldOutResult {
            passed: passed.iter().filter(|id| !failed.contains(id)).count(),
            failed: failed.iter().map(|id| id.name.clone()).collect(),
        });
        let names: BTreeSet<_> = failed
            .iter()
            .map(|id| self.name_for_a_builder(&results.tests[*id]))
            .collect();
        let reasons = names
            .iter()
            .map(|name| (format!("The held-out test {name} fails."), String::new(), Vec::new()));
        record.add_reasons(ProofReasonCode::HeldOutFails, reasons.collect());

        let missing = self.not_run(&results, side);
        if missing.is_empty() && failed.is_empty() && !passed.is_empty() {
            return Ok(None);
        }
        record
            .notes
            .push(format!("The output of the held-out tests is in {log}."));
        if missing.is_empty() && !failed.is_empty() {
            return Ok(None);
        }
        let which = if missing.is_empty() {
            "No held-out test ran".to_owned()
        } else {
            format!("These held-out tests did not run: {}", some_of(&missing))
        };
        if let Some((path, _)) = self.sources.iter().find(|(_, source)| source.has_a_syntax_error()) {
            return Ok(Some(format!("{which}. {path} has a syntax error.")));
        }
        // Tests that cannot load or finish may be waiting for the very thing that was asked for.
        let has_a_new_fault = results
            .faults
            .iter()
            .any(|fault| without.fault_at(fault.place()).is_none());
        let is_broken_anyway = without.tests.is_empty() && !without.faults.is_empty();
        if results.is_cut_short || has_a_new_fault || is_broken_anyway {
            let message = format!("{which}. They cannot load or finish on this code.");
            record.add_reason(ProofReasonCode::HeldOutNotRun, message, "");
            return Ok(None);
        }
        let message = format!("{which}. The project's test command skips them or does not find them.");
        // Whatever else is wrong with the change may be the cause, and is the Builder's to mend first.
        if !was_sound {
            record.add_reason(ProofReasonCode::HeldOutNotRun, message, "");
            return Ok(None);
        }
        Ok(Some(message))
    }

    /// The tests that the files define, and that were not reported or have a case that was skipped.
    fn not_run(&self, results: &TestResults, side: &ChangeSide) -> Vec<String> {
        let mut missing = Vec::new();
        for (file, definitions) in self
            .outline
            .0
            .iter()
            .filter(|(file, _)| side.part(file) != FileRole::Data)
        {
            for definition in definitions {
                let is_its = |case: &&TestResult| definition.is_titled(&case.title) && is_at_home(case, file);
                let cases: Vec<_> = results.tests.values().filter(is_its).collect();
                if cases.is_empty() || cases.iter().any(|case| case.outcome == TestOutcome::Skipped) {
                    missing.push(format!("{file}::{}", definition.title));
                }
            }
        }
        missing
    }

    fn with_planted_failures(&self) -> Vec<(String, Vec<u8>)> {
        let plant = |(path, bytes): &(String, Vec<u8>)| match self.sources.get(path) {
            Some(source) => {
                let failures = self.outline.0[path].iter().filter_map(|test| test.planted.clone());
                (path.clone(), source.spliced(failures).into_bytes())
            }
            None => (path.clone(), bytes.clone()),
        };
        self.files.iter().map(plant).collect()
    }

    /// A runner's name for a test holds the values of its case, and the candidate's code can put anything there. So a
    /// Builder gets a name that is written in the held-out files, or none.
    fn name_for_a_builder(&self, case: &TestResult) -> String {
        if let Some((file, definition)) = self.outline.find(case).next() {
            return format!("{file}::{}", definition.title);
        }
        let title = &case.title;
        let is_a_name = title.len() <= MAX_TITLE_BYTES
            && title.chars().all(|c| c.is_alphanumeric() || c == '_')
            && is_among("test* *test Example* Fuzz* it_* should*", title);
        let has_it = |(_, content): &&(String, Vec<u8>)| is_a_name && String::from_utf8_lossy(content).contains(title);
        match self.files.iter().find(has_it) {
            Some((file, _)) => format!("{file}::{title}"),
            None => "whose name cannot be given".to_owned(),
        }
    }
}

fn read_files(folder: &Path) -> Result<Vec<(String, Vec<u8>)>> {
    ensure!(folder.is_dir(), "it is not a folder");
    let real_folder = folder.canonicalize()?;
    let mut files = Vec::new();
    let mut bytes = 0;
    let walk = WalkDir::new(folder).follow_links(true).min_depth(1).sort_by_file_name();
    for entry in walk
        .into_iter()
        .filter_entry(|entry| !is_among(LEFTOVERS, &entry.file_name().to_string_lossy()))
    {
        let entry = entry?;
        if !entry.file_type().is_file() {
            continue;
        }
        // Only this folder is hidden from agents.
        ensure!(
            entry.path().canonicalize()?.starts_with(&real_folder),
            "{} lies elsewhere, behind a link, where agents could read it",
            entry.path().display()
        );
        bytes += entry.metadata()?.len();
        ensure!(
            files.len() < MAX_FILES && bytes <= MAX_MIB << 20,
            "it holds more than {MAX_FILES} files or {MAX_MIB} MiB"
        );
        let path = entry.path().strip_prefix(folder)?;
        let path = path
            .to_str()
            .with_context(|| format!("the name {} is not UTF-8", path.display()))?;
        files.push((path.to_owned(), fs::read(entry.path())?));
    }
    ensure!(!files.is_empty(), "it is empty");
    Ok(files)
}
