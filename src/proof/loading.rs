//! Runs tests on code that they were not written for, where one that cannot load must not take the others with it.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use super::change::ChangeSide;
use super::layout::FileRole;
use super::runners::results::{SuiteFault, TestResults, key_line};
use super::suite_runner::{SuiteRun, SuiteRunner};
use super::syntax::{ParsedSource, TextSplice};
use crate::model::fault::Fault;
use crate::model::ids::Revision;
use crate::model::proof_record::TestId;

/// A compiler reports only some errors at a time, and one cut can call for the next.
const MAX_ROUNDS: usize = 12;

/// The results of a run from which the tests that could not load were cut.
pub struct LoadedTests {
    /// The revision with the cuts made.
    pub revision: Revision,
    pub results: TestResults,
    /// Each file that did not load whole, and why.
    pub load_errors: BTreeMap<String, String>,
}

impl SuiteRunner<'_> {
    /// Cuts whatever keeps a test file from loading out of it, and runs again.
    pub fn run_what_loads(
        &mut self,
        revision: &Revision,
        suite_run: SuiteRun,
        expected: &BTreeSet<&TestId>,
    ) -> Result<LoadedTests, Fault> {
        let results = self.run_through(revision, suite_run, expected)?;
        self.cut_what_does_not_load(revision, suite_run, expected, results)
    }

    /// Does what `run_what_loads` does, where the first run has been made and gave `results`.
    pub fn cut_what_does_not_load(
        &mut self,
        revision: &Revision,
        suite_run: SuiteRun,
        expected: &BTreeSet<&TestId>,
        results: TestResults,
    ) -> Result<LoadedTests, Fault> {
        let mut loaded = LoadedTests {
            revision: revision.clone(),
            results,
            load_errors: BTreeMap::new(),
        };
        for _ in 0..MAX_ROUNDS {
            let faults: Vec<_> = loaded
                .results
                .faults
                .iter()
                .filter(|fault| !suite_run.suite.unloadable.contains(&fault.file))
                .collect();
            if faults.is_empty() {
                break;
            }
            let side = ChangeSide::of(&self.check_runner.repository, &loaded.revision)?;
            let named = faults.iter().flat_map(|fault| {
                fault
                    .positions
                    .iter()
                    .map(|position| &position.file)
                    .chain([&fault.file])
            });
            let sources = side.parse(named.map(String::as_str).collect::<BTreeSet<_>>())?;
            let mut cuts: BTreeMap<&String, Vec<TextSplice>> = BTreeMap::new();
            for fault in faults {
                let mut note_error = |file: &String| {
                    loaded
                        .load_errors
                        .entry(file.clone())
                        .or_insert_with(|| key_line(&fault.text));
                };
                if let Some((file, splice)) = cut_for(fault, &side, &sources) {
                    note_error(file);
                    cuts.entry(file).or_default().push(splice);
                }
                note_error(&fault.file);
            }
            let texts = cuts
                .into_iter()
                .map(|(file, splices)| (file.clone(), sources[file].spliced(splices)));
            let cut = side.rewritten(texts)?;
            if cut.tree == loaded.revision.tree {
                break;
            }
            loaded.results = self.run_through(
                &cut,
                SuiteRun {
                    is_base: false,
                    ..suite_run
                },
                expected,
            )?;
            loaded.revision = cut;
        }
        Ok(loaded)
    }
}

/// The file to cut for `fault`, and the cut. Product code is never cut.
fn cut_for<'a>(
    fault: &SuiteFault,
    side: &ChangeSide,
    sources: &'a BTreeMap<String, ParsedSource>,
) -> Option<(&'a String, TextSplice)> {
    let is_of_tests = |file: &str, source: &ParsedSource, (cut, _): &TextSplice| {
        matches!(side.part(file), FileRole::Test | FileRole::Support)
            || source.test_regions().iter().any(|region| region.contains(&cut.start))
    };
    for position in &fault.positions {
        if let Some((file, source)) = sources.get_key_value(&position.file)
            && let Some(cut) = source.cut_at(position.line, position.column, &fault.text)
            && is_of_tests(file, source, &cut)
        {
            return Some((file, cut));
        }
    }
    let (file, source) = sources.get_key_value(&fault.file)?;
    let cut = source.cut_import(&fault.text)?;
    is_of_tests(file, source, &cut).then_some((file, cut))
}
