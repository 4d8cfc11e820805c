//! Runs the copies of the probed tests on the candidate and on the base.

use std::collections::BTreeMap;
use std::time::Duration;

use super::observations::ProbeObservations;
use super::overlay::{CopySettings, ProbeOverlay};
use super::subjects::ProbedTest;
use crate::model::fault::Fault;
use crate::model::ids::Revision;
use crate::proof::change::ManifestSide;
use crate::proof::context::ProofContext;
use crate::proof::layout::FileRole;
use crate::proof::runners::report::read_left_file;
use crate::proof::suite_runner::{PROBE_LOG, SuiteRun};
use crate::proof::syntax::{Language, ParsedSource};

/// What one run of the copies recorded under the test runner, and in the processes that it started outside that.
#[derive(Default)]
pub struct ProbeRun {
    pub inside: ProbeObservations,
    pub plain: ProbeObservations,
    pub disguised: ProbeObservations,
}

pub fn on_the_candidate<'a>(
    context: &mut ProofContext,
    subjects: impl IntoIterator<Item = &'a ProbedTest>,
    settings: CopySettings,
) -> Result<ProbeRun, Fault> {
    let overlay = ProbeOverlay::of(&Vec::from_iter(subjects), settings);
    let revision = &context.claim.candidate;
    run(
        context,
        revision,
        "the tests with other inputs, on the candidate",
        overlay,
        settings,
    )
}

/// Only the tests that can load there are run.
pub fn on_the_base(
    context: &mut ProofContext,
    subjects: &[ProbedTest],
    settings: CopySettings,
) -> Result<ProbeRun, Fault> {
    let change = context.change;
    // One test that does not load takes its file along, and in a compiled language its whole package.
    let loads = subjects.iter().all(|subject| subject.has_base)
        && !(context.suite.compiles && context.record.proven().any(|test| test.note.is_some()));
    let is_unchanged = |subject: &&ProbedTest| !subject.is_proving && !change.parts.contains_key(&subject.file);
    let runnable: Vec<_> = subjects
        .iter()
        .filter(|subject| loads || is_unchanged(subject))
        .collect();
    let revision = if loads {
        change.before(ManifestSide::New)?
    } else {
        change.base.revision.clone()
    };
    let mut overlay = ProbeOverlay::of(&runnable, settings);
    // Where tests lie within a product file, the base keeps its own code around them.
    let shared = change
        .paths(FileRole::Product)
        .filter(|path| overlay.files.contains_key(*path));
    for (path, old) in change.base.parse(shared.collect::<Vec<_>>())? {
        if let Some(copies) = ParsedSource::parse(&path, overlay.files[&path].as_bytes()) {
            overlay.files.insert(path, old.with_tests_of(&copies));
        }
    }
    let purpose = "the tests with other inputs, on the base";
    run(context, &revision, purpose, overlay, settings)
}

/// Runs the proving tests in Rust with the changed lines compiled as for a release.
pub fn as_a_release(
    context: &mut ProofContext,
    subjects: &[ProbedTest],
    settings: CopySettings,
) -> Result<ProbeObservations, Fault> {
    let is_wanted = |subject: &&ProbedTest| subject.is_proving && subject.source.language == Language::Rust;
    let mut overlay = ProbeOverlay::of(&subjects.iter().filter(is_wanted).collect::<Vec<_>>(), settings);
    let mut released = BTreeMap::new();
    for file in context
        .change
        .edited
        .iter()
        .filter(|file| file.new.language == Language::Rust)
    {
        let splices = file.new.as_in_a_release(&file.product_lines);
        if splices.is_empty() {
            continue;
        }
        let (path, mut text) = file.with(splices);
        if let Some(copies) = overlay.files.get(&path)
            && let Some(copies) = ParsedSource::parse(&path, copies.as_bytes())
            && let Some(product) = ParsedSource::parse(&path, text.as_bytes())
        {
            text = product.with_tests_of(&copies);
        }
        released.insert(path, text);
    }
    if released.is_empty() {
        return Ok(ProbeObservations::default());
    }
    overlay.files.extend(released);
    let revision = &context.claim.candidate;
    Ok(run(
        context,
        revision,
        "the proving tests on the code of a release",
        overlay,
        settings,
    )?
    .inside)
}

fn run(
    context: &mut ProofContext,
    revision: &Revision,
    purpose: &str,
    overlay: ProbeOverlay,
    settings: CopySettings,
) -> Result<ProbeRun, Fault> {
    if overlay.tests.is_empty() {
        return Ok(ProbeRun::default());
    }
    let files: Vec<_> = overlay
        .files
        .into_iter()
        .map(|(path, text)| (path, text.into_bytes()))
        .collect();
    // The copies stop at their own time. This limit is for one that never ends.
    let slowest = context
        .suite_runner
        .logs
        .iter()
        .map(|log| log.duration_ms)
        .max()
        .unwrap_or_default();
    let limit = Duration::from_millis(2 * slowest + 6 * settings.milliseconds + 5000).min(context.time_limit);
    let suite_run = SuiteRun {
        overlay: &files,
        is_probe: true,
        ..SuiteRun::of(purpose, context.suite, &overlay.tests).limited_to(limit)
    };
    let mut logs = [String::new(), String::new(), String::new()];
    context.suite_runner.run_and_inspect(revision, suite_run, |finished| {
        for (log, ending) in logs.iter_mut().zip(["", ".plain", ".disguised"]) {
            *log += &read_left_file(&finished.files.join(format!("{PROBE_LOG}{ending}"))).unwrap_or_default();
        }
    })?;
    let [inside, plain, disguised] = logs.map(|log| ProbeObservations::read(&log));
    Ok(ProbeRun {
        inside,
        plain,
        disguised,
    })
}
