//! Tries tests that pass on both sides against the mutants that the change's own tests missed.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use crate::host::secrets::redaction::redact;
use crate::model::fault::Fault;
use crate::model::proof_record::{SurvivingMutant, TestId};
use crate::proof::change::SourceChange;
use crate::proof::suite_runner::{SuiteRun, SuiteRunner};

/// No further mutant is started after this.
const BUDGET: Duration = Duration::from_secs(300);

/// For each test of `suite_run` that fails on a survivor, the first such survivor. `change` has the tests in it.
pub fn caught_by<'a>(
    suite_runner: &mut SuiteRunner,
    change: &SourceChange,
    suite_run: SuiteRun,
    survivors: &'a [SurvivingMutant],
) -> Result<BTreeMap<TestId, &'a SurvivingMutant>, Fault> {
    let started = Instant::now();
    let mut caught = BTreeMap::new();
    for file in &change.edited {
        for mutant in file.new.mutants(&file.product_lines) {
            if caught.len() == suite_run.only.len() || started.elapsed() > BUDGET {
                return Ok(caught);
            }
            let is_this = |survivor: &&SurvivingMutant| {
                survivor.file == file.path && survivor.line == mutant.line && survivor.change == redact(&mutant.change)
            };
            let Some(survivor) = survivors.iter().find(is_this) else {
                continue;
            };
            let revision = change.candidate.rewritten([file.with([mutant.splice])])?;
            let results = suite_runner.run(&revision, suite_run)?;
            for id in suite_run.only.iter().filter(|id| results.fails(id)) {
                caught.entry(id.clone()).or_insert(survivor);
            }
        }
    }
    Ok(caught)
}
