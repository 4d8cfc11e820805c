//! Runs on the base only the tests that the candidate's whole run leaves open.
//!
//! A test that passes on the candidate, in a form that the change has not touched, cannot be a regression, whatever it
//! does on the base. What is open is each test that fails, is skipped or is touched, and whether any has gone missing.
//! A result that comes out in any other way than expected is not trusted, since a test may need the ones before it.
//! The base's whole suite is run then.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use crate::model::fault::Fault;
use crate::model::proof_record::{ProofClaim, TestId, TestOutcome};
use crate::model::scope::split;
use crate::proof::change::{ChangeSide, SourceChange};
use crate::proof::layout::{self, FileRole};
use crate::proof::measure::MeasuredSuite;
use crate::proof::naming;
use crate::proof::runners::request::TestRunMode;
use crate::proof::runners::results::{TestResult, TestResults};
use crate::proof::suite::Suite;
use crate::proof::suite_runner::{SuiteRun, SuiteRunner, time_limit_after};
use crate::proof::syntax::Language;
use crate::proof::syntax::references::words_in;
use crate::proof::tampering::RUNNER_NAMES;
use crate::proof::touched_tests::TouchedTests;

const PURPOSE: &str = "the tests that are left open, on the base";
/// With these, product code could end a runner early or tell it which tests to run.
const WAYS_TO_THE_PROCESS: [&str; 9] = [
    "exit",
    "Exit",
    "process",
    "global",
    "globalThis",
    "eval",
    "flag",
    "Args",
    "syscall",
];

/// What has to be run on the base.
#[derive(Default)]
struct OpenTests {
    /// Each stands for all the cases of its definition.
    tests: BTreeSet<TestId>,
    units: BTreeSet<TestId>,
}

/// The base's suite, in which each test that was not run is taken to pass. Returns `None` if the whole suite is needed.
pub fn measure(
    suite_runner: &mut SuiteRunner,
    claim: &ProofClaim,
    change: &SourceChange,
    candidate: &MeasuredSuite,
    touched: &TouchedTests,
) -> Result<Option<MeasuredSuite>, Fault> {
    let after = &candidate.results;
    // With no test of its own, a change can be proven only by an old test that fails on the base.
    let rests_on_old_tests = claim.needs_a_proven_test && claim.tests.is_empty() && touched.tests.is_empty();
    let all_list = after.calls.iter().all(|call| call.runner.lists_its_tests());
    if rests_on_old_tests || !is_sound(after) || !candidate.notes.is_empty() || !all_list && may_take_tests_away(change)
    {
        tracing::debug!(rests_on_old_tests, all_list, "the base cannot be run in part");
        return Ok(None);
    }
    let open = OpenTests::of(claim, change, after, touched)?;
    let mut suite = Suite::of(&change.base)?;
    suite.commands = candidate.suite.commands.clone();
    suite.calls = candidate.suite.calls.clone();
    let limit = time_limit_after(candidate.took);
    let suite_run = |suite, only| SuiteRun {
        is_base: true,
        ..SuiteRun::of(PURPOSE, suite, only).limited_to(limit)
    };

    let lists = |id: &&TestId| after.is_listed_by_its_runner(id);
    let in_open_units = after.tests.keys().filter(|id| open.units.contains(&id.whole_unit()));
    let with_the_list: BTreeSet<_> = open.tests.iter().chain(in_open_units).filter(lists).cloned().collect();
    let with_the_list = Vec::from_iter(with_the_list);
    let by_name = open
        .tests
        .iter()
        .filter(|id| !lists(id) && !open.units.contains(&id.whole_unit()));
    let by_name: Vec<_> = by_name.cloned().collect();
    let by_unit: Vec<_> = open.units.iter().filter(|unit| !lists(unit)).cloned().collect();

    let mut listing = suite.clone();
    listing.calls.retain(|call| call.runner.lists_its_tests());
    let base = &change.base.revision;
    let mut seen = suite_runner.run(
        base,
        SuiteRun {
            mode: TestRunMode::ListTheRest,
            ..suite_run(&listing, &with_the_list)
        },
    )?;
    for only in [&by_name, &by_unit].into_iter().filter(|only| !only.is_empty()) {
        let mut more = suite_runner.run(base, suite_run(&suite, only))?;
        more.drop_unselected_skips(only);
        seen.tests.extend(std::mem::take(&mut more.tests));
        seen.merge(more);
    }
    // A step that measures coverage fails on any selection, so how the commands end says nothing.
    if !seen.faults.is_empty() || seen.is_cut_short || !is_as_expected(&seen, after, &open, touched) {
        tracing::debug!("a part of the base has not come out as expected");
        return Ok(None);
    }

    let was_run = |id: &TestId, case: &TestResult| {
        seen.tests.contains_key(id) || open.covers(id, case, after) || touched.new.contains(id)
    };
    let is_on_the_base = |id: &TestId, case: &TestResult| {
        if lists(&id) {
            seen.listed.contains(id)
        } else {
            !was_run(id, case)
        }
    };
    let mut results = after.clone();
    results
        .tests
        .retain(|id, case| is_on_the_base(id, case) && case.outcome == TestOutcome::Passed);
    let not_run = results.tests.len();
    results.tests.extend(seen.tests.clone());
    results.stale_files = seen.stale_files.clone();
    let passes = results.failing().next().is_none();
    for ending in results.endings.values_mut() {
        ending.passed |= passes;
    }
    Ok(Some(MeasuredSuite {
        revision: base.clone(),
        suite,
        results,
        not_run,
        took: candidate.took,
        reruns: Vec::new(),
        notes: Vec::new(),
        retired: Vec::new(),
    }))
}

/// Whether a run got to its end, and nothing but named tests failed in it.
fn is_sound(results: &TestResults) -> bool {
    let mut endings = results.endings.values();
    results.faults.is_empty()
        && !results.is_cut_short
        && results.unfinished.is_empty()
        && endings.all(|ending| {
            let is_explained = ending.passed || results.failing().next().is_some();
            is_explained && ending.failed_step.is_none() && ending.failed_quality_checks.is_empty()
        })
}

/// Whether the base has reported all that it was asked for, has no test that the candidate lacks, and does no worse on
/// any test than the candidate.
fn is_as_expected(seen: &TestResults, after: &TestResults, open: &OpenTests, touched: &TouchedTests) -> bool {
    let units: BTreeSet<_> = seen.tests.keys().chain(&seen.listed).map(TestId::whole_unit).collect();
    let titles: BTreeSet<_> = seen
        .tests
        .iter()
        .map(|(id, case)| (id.whole_unit(), &case.title))
        .collect();
    let is_accounted_for = |(id, case): (&TestId, &TestResult)| {
        if touched.new.contains(id) || case.title.is_empty() && touched.tests.contains(id) {
            true
        } else if after.is_listed_by_its_runner(id) || open.units.contains(&id.whole_unit()) {
            units.contains(&id.whole_unit())
        } else {
            !open.tests.contains(id) || titles.contains(&(id.whole_unit(), &case.title))
        }
    };
    let is_no_worse = |(id, case): (&TestId, &TestResult)| match case.outcome {
        TestOutcome::Passed => true,
        TestOutcome::Skipped => !after.passes(id) && !after.fails(id),
        TestOutcome::Broken | TestOutcome::Failed => after.fails(id) && !touched.new.contains(id),
    };
    after.tests.iter().all(is_accounted_for)
        && seen.listed.iter().all(|id| after.passes(id))
        && seen.tests.iter().all(is_no_worse)
}

/// Whether the product's changes could keep a runner that cannot list its tests from having one.
fn may_take_tests_away(change: &SourceChange) -> bool {
    let mut paths = change.paths(FileRole::Product);
    // A table or a build script may be what tests are made from.
    let has_a_table = paths.any(|path| {
        Language::of(path).is_none() && !layout::is_prose(path) && !path.starts_with('.')
            || split(path).1 == "build.rs"
            || path.contains("fixture")
    });
    let mut product = change
        .edited
        .iter()
        .filter(|file| change.parts[&file.path] == FileRole::Product);
    has_a_table
        || product.any(|file| {
            if file.new.language == Language::Rust {
                return !file.new.keeps_the_tests_of(file.old.as_deref());
            }
            let mut terms = file.new.terms_on(&file.product_lines).into_iter();
            terms.any(|term| RUNNER_NAMES.contains(&term) || WAYS_TO_THE_PROCESS.contains(&term))
        })
}

impl OpenTests {
    fn of(claim: &ProofClaim, change: &SourceChange, after: &TestResults, touched: &TouchedTests) -> Result<OpenTests> {
        let mut open = OpenTests {
            tests: touched.tests.clone(),
            units: touched.reshaped_units.clone(),
        };
        open.tests.extend(naming::named_by(claim, after));
        for (id, case) in after.tests.iter().filter(|(id, _)| !after.passes(id)) {
            open.tests.insert(id.clone());
            if case.outcome.is_failure() && !touched.new.contains(id) {
                open.add_what_runs_before(id, after);
            }
        }
        open.add_tests_that_others_declare(&change.candidate, after, touched)?;
        // A list shows for itself what is new.
        open.tests
            .retain(|id| !touched.new.contains(id) || after.is_listed_by_its_runner(id));
        Ok(open)
    }

    /// A failure on the base excuses one on the candidate, so it has to come about as it does in the whole suite.
    fn add_what_runs_before(&mut self, failing: &TestId, after: &TestResults) {
        self.units.insert(failing.whole_unit());
        if after
            .call_of(&failing.suite)
            .is_some_and(|call| !call.runner.isolates_units())
        {
            let position = after.tests[failing].position;
            let earlier = after
                .tests
                .iter()
                .filter(|(id, case)| id.suite == failing.suite && case.position < position);
            self.units.extend(earlier.map(|(id, _)| id.whole_unit()));
        }
    }

    /// Where the product has a say in which tests are declared, only a run shows whether the base has more.
    fn add_tests_that_others_declare(
        &mut self,
        side: &ChangeSide,
        after: &TestResults,
        touched: &TouchedTests,
    ) -> Result<()> {
        let mut by_home = BTreeMap::<_, Vec<_>>::new();
        for (id, case) in after.tests.iter().filter(|(id, _)| !touched.new.contains(id)) {
            let runner = after
                .call_of(&id.suite)
                .map(|call| call.runner)
                .filter(|runner| !runner.lists_its_tests());
            if let Some(language @ (Language::Go | Language::JavaScript)) = runner.and_then(|runner| runner.language) {
                let home = case.homes.last().map_or("", String::as_str);
                by_home
                    .entry((language == Language::Go, home))
                    .or_default()
                    .push((id, case));
            }
        }
        let is_a_home = |path: &&str| {
            by_home.contains_key(&(false, *path))
                || path.ends_with("_test.go") && by_home.contains_key(&(true, split(path).0))
        };
        let sources = side.parse(side.entries.keys().map(String::as_str).filter(is_a_home))?;
        for ((is_go, home), tests) in &by_home {
            if *is_go {
                let in_package = sources
                    .iter()
                    .filter(|(path, _)| split(path).0 == *home && path.ends_with(".go"));
                let in_package: Vec<_> = in_package.map(|(_, source)| source).collect();
                let declarers: BTreeMap<_, _> = in_package
                    .iter()
                    .flat_map(|source| source.functions_with_subtests())
                    .collect();
                let items: Vec<_> = in_package.iter().flat_map(|source| source.items()).collect();
                let calls_a_declarer = |title: &str| {
                    let own = items.iter().filter(|item| item.names == [title]);
                    own.flat_map(|item| words_in(&item.text))
                        .any(|word| word != title && declarers.contains_key(word))
                };
                for (id, case) in tests {
                    let is_fixed = declarers
                        .get(case.title.as_str())
                        .copied()
                        .unwrap_or(id.name == case.title);
                    if !is_fixed || id.name == case.title && calls_a_declarer(&case.title) {
                        self.tests.insert((*id).clone());
                    }
                }
            } else {
                let source = sources.get(*home).filter(|source| source.has_fixed_declarations());
                let definitions = source.map(|source| source.tests()).unwrap_or_default();
                let is_its_own = |case: &TestResult| {
                    case.outcome == TestOutcome::Skipped || definitions.iter().any(|it| it.is_titled(&case.title))
                };
                if source.is_none() || !tests.iter().all(|(_, case)| is_its_own(case)) {
                    self.units.extend(tests.iter().map(|(id, _)| id.whole_unit()));
                }
            }
        }
        Ok(())
    }

    /// Whether the base was asked for this test of the candidate's. Go runs a subtest only with all of its parent.
    fn covers(&self, id: &TestId, case: &TestResult, after: &TestResults) -> bool {
        let is_a_relative = |other: &TestId| other.unit == id.unit && after.tests[other].title == case.title;
        self.tests.contains(id)
            || self.units.contains(&id.whole_unit())
            || naming::is_a_subtest(id) && self.tests.iter().any(is_a_relative)
    }
}
