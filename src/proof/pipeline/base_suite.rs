//! Runs the whole suite on the source before a change, or takes the result that this process has of it already.

use parking_lot::Mutex;

use crate::host::fs::files;
use crate::model::fault::Fault;
use crate::model::ids::{Revision, digest};
use crate::model::receipt::CommandLogFile;
use crate::proof::change::ChangeSide;
use crate::proof::measure::{MeasuredSuite, SuiteSurvey};
use crate::proof::suite::AvailableSuiteCommands;
use crate::proof::suite_runner::SuiteRunner;

/// The base's suite as a run last saw it, which serves each later proof until something that it rests on changes.
///
/// Only a suite in which nothing failed is kept. An old failure excuses the same one on the candidate, so it has to be
/// seen afresh. A pass that no longer holds excuses nothing: the judge runs both sides again where they differ.
#[derive(Default)]
pub struct BaseSuiteCache(Mutex<Option<KnownBaseSuite>>);

/// A suite that passed, with all that its result rests on.
#[derive(Clone)]
struct KnownBaseSuite {
    /// A digest of the settings, variables, programs and dependencies.
    conditions: String,
    offer: AvailableSuiteCommands,
    measured: MeasuredSuite,
    logs: Vec<CommandLogFile>,
}

/// The logs of the run that gave the result are added to those of `suite_runner`, even if that run was an earlier one.
pub fn measure(
    suite_runner: &mut SuiteRunner,
    base: &ChangeSide,
    cache: Option<&BaseSuiteCache>,
) -> Result<MeasuredSuite, Fault> {
    let offer = suite_runner.offer(base)?;
    let survey = SuiteSurvey {
        side: base,
        offer: &offer,
        inherited: &[],
        purpose: "the suite on the base",
        is_base: true,
    };
    let check_runner = suite_runner.check_runner;
    // Nothing here shows what a worker has installed.
    let is_local = check_runner.settings.farm.is_none();
    let Some(cache) = cache.filter(|_| is_local && offer != AvailableSuiteCommands::default()) else {
        return survey.run(suite_runner);
    };
    let surroundings = check_runner.conditions(&suite_runner.dependencies);
    let conditions = digest(&(surroundings, &check_runner.settings, check_runner.is_contained()), 16);
    let is_intact = |file: &CommandLogFile| {
        files::sha256(&check_runner.run_dir.join(&file.log)).is_ok_and(|hash| hash == file.log_sha256)
    };
    let known = cache.0.lock().clone();
    if let Some(known) = known
        && is_same_source(&known.measured.revision, &base.revision)
        && known.conditions == conditions
        && known.offer == offer
        && known.logs.iter().all(is_intact)
    {
        suite_runner.logs.extend(known.logs);
        return Ok(MeasuredSuite {
            revision: base.revision.clone(),
            ..known.measured
        });
    }
    let earlier_logs = suite_runner.logs.len();
    let measured = survey.run(suite_runner)?;
    let results = &measured.results;
    let is_clean = results.faults.is_empty()
        && results.failing().next().is_none()
        && results.endings.values().all(|ending| ending.passed);
    *cache.0.lock() = is_clean.then(|| KnownBaseSuite {
        conditions,
        offer,
        measured: measured.clone(),
        logs: suite_runner.logs[earlier_logs..].to_vec(),
    });
    Ok(measured)
}

fn is_same_source(one: &Revision, other: &Revision) -> bool {
    one.tree == other.tree && one.submodules == other.submodules
}
