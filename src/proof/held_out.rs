//! A person's own acceptance tests, which the runner lays over a copy of the candidate and no agent sees.
//!
//! They never enter Git. A proof's reasons reach the Builder, so those that are made here hold names and nothing else.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use walkdir::WalkDir;

use super::change::ChangeSide;
use super::layout::{FileRole, is_among};
use super::naming::{ChangedTestsOutline, is_at_home};
use super::runners::results::TestResults;
use super::suite::Suite;
use super::suite_runner::{SuiteRun, SuiteRunner};
use super::syntax::ParsedSource;
use crate::model::fault::Fault;
use crate::model::ids::some_of;
use crate::model::proof_record::{HeldOutResult, ProofRecord, TestId};
use crate::model::reason::ProofReasonCode;

const MAX_FILES: usize = 1000;
const MAX_MIB: u64 = 64;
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
        let mut own: Vec<_> = results.tests.keys().collect();
        if self.outline.0.values().any(|tests| !tests.is_empty()) {
            own.retain(|id| self.outline.find(&results.tests[*id]).next().is_some());
        } else {
            // In a language that we cannot read, their tests are those that the suite lacks without them.
            let without = suite_runner.run(&side.revision, whole("the suite without the held-out tests", &[]))?;
            own.retain(|id| !without.tests.contains_key(id));
        }

        let mut failed: Vec<_> = own.iter().copied().filter(|id| results.fails(id)).collect();
        let passed: Vec<_> = own.iter().copied().filter(|id| results.passes(id)).collect();
        if failed.is_empty() && !passed.is_empty() {
            let planted_files = self.with_planted_failures();
            let purpose = "the held-out tests with a failure planted in each";
            let planted = suite_runner.run(&side.revision, whole(purpose, &planted_files))?;
            failed = self.forced(&passed, &results, &planted);
        }
        record.held_out = Some(HeldOutResult {
            passed: passed.iter().filter(|id| !failed.contains(id)).count(),
            failed: failed.iter().map(|id| id.name.clone()).collect(),
        });
        let names: BTreeSet<_> = failed.iter().map(|id| self.name_without_values(id, &results)).collect();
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
        let is_theirs = |file: &String| file.is_empty() || paths().any(|path| path == file);
        if results.is_cut_short || results.faults.iter().any(|fault| is_theirs(&fault.file)) {
            let message = format!("{which}. They cannot load or finish on this code.");
            record.add_reason(ProofReasonCode::HeldOutNotRun, message, "");
            return Ok(None);
        }
        Ok(Some(format!(
            "{which}. The project's test command skips them or does not find them."
        )))
    }

    /// The tests that the files define, and that neither passed nor failed.
    fn not_run(&self, results: &TestResults, side: &ChangeSide) -> Vec<String> {
        let mut missing = Vec::new();
        for (file, definitions) in self
            .outline
            .0
            .iter()
            .filter(|(file, _)| side.part(file) != FileRole::Data)
        {
            for definition in definitions {
                let has_run = results.tests.iter().any(|(id, case)| {
                    (results.passes(id) || results.fails(id))
                        && definition.is_titled(&case.title)
                        && is_at_home(case, file)
                });
                if !has_run {
                    missing.push(format!("{file} {}", definition.title));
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

    /// Those of `passed` whose pass is forced. A Go subtest may run ahead of the failure in its parent, so a test is
    /// judged by all of its cases together.
    fn forced<'a>(&self, passed: &[&'a TestId], results: &TestResults, planted: &TestResults) -> Vec<&'a TestId> {
        let is_forced = |id: &&TestId| {
            let case = &results.tests[*id];
            let mut cases = passed
                .iter()
                .filter(|other| other.unit == id.unit && results.tests[**other].title == case.title);
            self.outline
                .find(case)
                .any(|(_, definition)| definition.planted.is_some())
                && cases.all(|other| planted.passes(other))
        };
        passed.iter().copied().filter(is_forced).collect()
    }

    /// A runner puts the values of a table's case into its name, and those are no Builder's to know.
    fn name_without_values(&self, id: &TestId, results: &TestResults) -> String {
        let case = &results.tests[id];
        match self.outline.find(case).next() {
            Some((_, definition)) if !definition.has_a_fixed_title() => definition.title.clone(),
            Some(_) if id.name.starts_with(&format!("{}/", case.title)) => case.title.clone(),
            Some(_) if id.name.ends_with(&case.title) => id.name.clone(),
            _ => id.name.split('[').next().unwrap_or_default().to_owned(),
        }
    }
}

fn read_files(folder: &Path) -> Result<Vec<(String, Vec<u8>)>> {
    ensure!(folder.is_dir(), "it is not a folder");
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
