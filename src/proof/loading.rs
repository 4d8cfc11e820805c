//! Runs tests on code that they were not written for, where one that cannot load must not take the others with it.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use super::change::ChangeSide;
use super::layout::FileRole;
use super::runners::results::{SuiteFault, TestResults, gist};
use super::suite_runner::{SuiteRun, SuiteRunner};
use super::syntax::{ParsedSource, Splice};
use crate::model::fault::Fault;
use crate::model::ids::Revision;
use crate::model::proof_record::TestId;

/// A compiler reports only some errors at a time, and one cut can call for the next.
const MAX_ROUNDS: usize = 12;

pub struct LoadedTests {
    /// With the cuts made.
    pub revision: Revision,
    pub results: TestResults,
    /// Each file that did not load whole, and why.
    pub troubles: BTreeMap<String, String>,
}

impl SuiteRunner<'_> {
    /// Cuts whatever keeps a test file from loading out of it, and runs again.
    pub fn run_what_loads(
        &mut self,
        revision: &Revision,
        trial: SuiteRun,
        expected: &BTreeSet<&TestId>,
    ) -> Result<LoadedTests, Fault> {
        let results = self.run_through(revision, trial, expected)?;
        self.cut_what_does_not_load(revision, trial, expected, results)
    }

    /// The same, where the first run has been made and gave `results`.
    pub fn cut_what_does_not_load(
        &mut self,
        revision: &Revision,
        trial: SuiteRun,
        expected: &BTreeSet<&TestId>,
        results: TestResults,
    ) -> Result<LoadedTests, Fault> {
        let mut loaded = LoadedTests { revision: revision.clone(), results, troubles: BTreeMap::new() };
        for _ in 0..MAX_ROUNDS {
            let faults: Vec<_> =
                loaded.results.faults.iter().filter(|fault| !trial.suite.unloadable.contains(&fault.file)).collect();
            if faults.is_empty() {
                break;
            }
            let side = ChangeSide::of(&self.check_runner.repository, &loaded.revision)?;
            let named = faults.iter().flat_map(|fault| fault.spots.iter().map(|spot| &spot.file).chain([&fault.file]));
            let sources = side.parse(named.map(String::as_str).collect::<BTreeSet<_>>())?;
            let mut cuts: BTreeMap<&String, Vec<Splice>> = BTreeMap::new();
            for fault in faults {
                let cut = cut_for(fault, &side, &sources);
                for file in cut.iter().map(|(file, _)| *file).chain([&fault.file]) {
                    loaded.troubles.entry(file.clone()).or_insert_with(|| gist(&fault.text));
                }
                cut.into_iter().for_each(|(file, splice)| cuts.entry(file).or_default().push(splice));
            }
            let cut =
                side.rewritten(cuts.into_iter().map(|(file, splices)| (file.clone(), sources[file].spliced(splices))))?;
            if cut.tree == loaded.revision.tree {
                break;
            }
            loaded.results = self.run_through(&cut, SuiteRun { is_base: false, ..trial }, expected)?;
            loaded.revision = cut;
        }
        Ok(loaded)
    }
}

/// Product code is never cut.
fn cut_for<'a>(
    fault: &SuiteFault,
    side: &ChangeSide,
    sources: &'a BTreeMap<String, ParsedSource>,
) -> Option<(&'a String, Splice)> {
    let is_of_tests = |file: &str, source: &ParsedSource, (cut, _): &Splice| {
        matches!(side.part(file), FileRole::Test | FileRole::Support)
            || source.test_regions().iter().any(|region| region.contains(&cut.start))
    };
    let at_a_spot = fault.spots.iter().filter_map(|spot| {
        let (file, source) = sources.get_key_value(&spot.file)?;
        Some((file, source, source.cut_at(spot.line, spot.column, &fault.text)?))
    });
    let of_an_import = sources
        .get_key_value(&fault.file)
        .and_then(|(file, source)| Some((file, source, source.cut_import(&fault.text)?)));
    at_a_spot
        .chain(of_an_import)
        .find(|(file, source, cut)| is_of_tests(file, source, cut))
        .map(|(file, _, cut)| (file, cut))
}
