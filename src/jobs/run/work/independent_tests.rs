//! Takes the tests that a Tester or a Code Reviewer has written, and has the runner try them.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::checks::CheckRunner;
use crate::git::tree::Tree;
use crate::host::fs::files;
use crate::host::process::cancel::CancelToken;
use crate::jobs::run::rules::state::{RunState, independent, proving};
use crate::jobs::run::rules::types::report::TesterVerdict;
use crate::model::answer;
use crate::model::fault::{Fault, FaultKind};
use crate::model::ids::Revision;
use crate::model::independent_tests::{IndependentProof, IndependentTest, TestDraft};
use crate::proof::independent::{self as trial, IndependentClaim, overlay};
use crate::proof::layout::{self, FileRole};
use crate::proof::suite_runner::SuiteRunner;
use crate::proof::syntax::Language;

/// The source with the tests of earlier rounds in it, which is what those who judge it are given.
pub fn source_with_earlier(check_runner: &CheckRunner, state: &RunState) -> Result<Revision> {
    let Some(held) = &state.independent_tests.held else {
        return Ok(state.source().clone());
    };
    let tests: Vec<_> = state.independent_tests.still_held().cloned().collect();
    let with_them = overlay::lay_over(&check_runner.repository, state.source(), held, &tests)?;
    let message = "The Tester's tests from earlier rounds\n";
    check_runner.workspace.propose(state.source(), &with_them.tree, message)
}

/// Keeps what the agent has written in `copy`, which held `given`, unless its answer plainly names no test. The draft
/// is noted in the attempt's folder, where it outlasts a crash.
pub fn keep_draft(
    check_runner: &CheckRunner,
    copy: &Tree,
    given: &Revision,
    answer: &str,
    folder: &Path,
) -> Result<()> {
    let names_none = answer::extract(answer).is_ok_and(|report| report["tests"].as_array().is_none_or(Vec::is_empty));
    if names_none {
        return Ok(());
    }
    let repository = &check_runner.repository;
    let could_be_of_tests =
        |path: &str| Language::of(path).is_some() || layout::role_in(&repository.package, path) != FileRole::Product;
    let tree = copy.capture(could_be_of_tests)?;
    let changes = repository.changes(&given.tree, &tree)?;
    let added = changes.into_iter().filter(|change| change.status == 'A');
    let draft = TestDraft {
        with: check_runner
            .workspace
            .propose(given, &tree, "A copy as its agent left it\n")?,
        without: given.clone(),
        new_files: added.map(|change| change.path).collect(),
    };
    if draft.with != draft.without {
        files::replace(&draft_file(folder), serde_json::to_vec(&draft)?)?;
    }
    Ok(())
}

pub fn kept_draft(folder: &Path) -> Option<TestDraft> {
    serde_json::from_slice(&fs::read(draft_file(folder)).ok()?).ok()
}

fn draft_file(folder: &Path) -> PathBuf {
    folder.join("test-draft.json")
}

/// Tries the round's new tests, and those of earlier rounds again.
pub fn try_all(
    check_runner: &CheckRunner,
    state: &RunState,
    cancel_token: &CancelToken,
) -> Result<IndependentProof, Fault> {
    let round = state.round();
    let mutants = round.proof.as_ref().and_then(|proof| proof.mutation_check.as_ref());
    let claim = IndependentClaim {
        base: if state.is_analysing() {
            state.start.origin()
        } else {
            &state.start.base
        },
        candidate: state.source(),
        earlier: state.independent_tests.still_held().cloned().collect(),
        with_earlier: source_with_earlier(check_runner, state)?,
        written: independent::newly_written(state),
        draft: round.test_draft.as_ref(),
        survivors: mutants.map_or(&[], |mutants| &mutants.survived),
        checks: could_complete(state).then(|| required_checks(state)),
    };
    let outcome = SuiteRunner::open(check_runner, state.source(), cancel_token, &|_| {})
        .and_then(|mut suite_runner| trial::run(&mut suite_runner, &claim));
    // Nobody can mend the commit that is under review, so that it breaks the set-up is a result.
    match outcome {
        Err(fault) if state.is_analysing() && matches!(fault.kind, FaultKind::SetupFailed(_)) => Ok(IndependentProof {
            tests: claim
                .written
                .iter()
                .map(|test| IndependentTest::dropped(test, "The set-up fails."))
                .collect(),
            ..IndependentProof::default()
        }),
        outcome => outcome,
    }
}

/// Whether nothing that is known so far keeps this round from being the last.
fn could_complete(state: &RunState) -> bool {
    let round = state.round();
    let is_passed = round
        .validation
        .as_ref()
        .is_some_and(|validation| validation.report.verdict == TesterVerdict::Pass);
    let checks_pass = round
        .replay
        .as_ref()
        .is_some_and(|replay| replay.failures().next().is_none());
    is_passed && checks_pass && state.remaining().is_empty() && proving::blocking(state).is_empty()
}

fn required_checks(state: &RunState) -> Vec<String> {
    let required = state
        .due_checks()
        .into_iter()
        .filter(|check| check.origin.is_required());
    required.map(|check| check.command).collect()
}
