//! Gives each test its turn after a crash or a timeout has cut a run short.

use std::collections::BTreeSet;

use super::runners::results::TestResults;
use super::suite_runner::{SuiteRun, SuiteRunner};
use crate::model::fault::Fault;
use crate::model::ids::Revision;
use crate::model::proof_record::TestId;

/// After a run that was cut short, no more runs follow than this, and none after this many timeouts in all.
const MAX_FURTHER_RUNS: usize = 40;
const MAX_TIMEOUTS: usize = 4;

impl SuiteRunner<'_> {
    /// A run that is cut short is followed by others, until each of `expected` has had its turn.
    pub fn run_through(
        &mut self,
        revision: &Revision,
        suite_run: SuiteRun,
        expected: &BTreeSet<&TestId>,
    ) -> Result<TestResults, Fault> {
        let first = self.run(revision, suite_run)?;
        self.run_the_rest(revision, suite_run, expected, first)
    }

    /// If `results` were cut short, runs those of `expected` that they lack.
    pub fn run_the_rest(
        &mut self,
        revision: &Revision,
        suite_run: SuiteRun,
        expected: &BTreeSet<&TestId>,
        mut results: TestResults,
    ) -> Result<TestResults, Fault> {
        if !results.is_cut_short {
            return Ok(results);
        }
        // Selecting one test out of a whole suite is another run than the first.
        let may_differ = !results.tests.is_empty() || suite_run.only.is_empty() && expected.len() == 1;
        let is_selectable = |id: &&TestId| suite_run.suite.calls.iter().any(|call| call.label() == id.suite);
        let mut groups = regroup(
            expected.iter().copied().filter(is_selectable).cloned().collect(),
            may_differ,
        );
        let mut runs = 0;
        let mut timeouts = usize::from(results.was_stopped);
        while runs < MAX_FURTHER_RUNS && timeouts < MAX_TIMEOUTS {
            let Some(mut only) = groups.pop() else { break };
            only.retain(|id| !results.tests.contains_key(id));
            if only.is_empty() {
                continue;
            }
            let mut more = self.run(
                revision,
                SuiteRun {
                    only: &only,
                    ..suite_run
                },
            )?;
            more.tests.retain(|id, _| only.contains(id));
            runs += 1;
            if more.was_stopped {
                timeouts += 1;
            }
            if more.is_cut_short {
                groups.extend(regroup(only, !more.tests.is_empty()));
            }
            results.tests.extend(more.tests);
        }
        Ok(results)
    }
}

/// What to run next, after a run of `only` was cut short. If it reported nothing, the same run would end the same way.
fn regroup(only: Vec<TestId>, may_differ: bool) -> Vec<Vec<TestId>> {
    if may_differ {
        vec![only]
    } else if only.len() < 2 {
        Vec::new()
    } else {
        only.chunks(only.len().div_ceil(2)).map(Vec::from).collect()
    }
}
