//! A quick run: the plan that the runner makes for it, and when its change needs a full one.

use super::RunState;
use crate::jobs::run::rules::types::change_size::ChangeSize;
use crate::jobs::run::rules::types::contract::{Contract, Criterion, Milestone, ProofKind};
use crate::jobs::run::rules::types::step::RunStep;
use crate::model::governing_files::{governs_deployment, governs_the_build};
use crate::model::ids::{Role, some_of};
use crate::model::reason::{ProofReason, ProofReasonCode};
use crate::model::scope;

const MAX_FILES: usize = 10;
const MAX_LINES: usize = 200;
/// The longest subject of the run's commit, in characters.
const MAX_SUBJECT: usize = 72;

impl RunState {
    /// A quick run becomes an ordinary one when a person revises its plan.
    pub fn is_quick(&self) -> bool {
        self.start.is_quick && self.planning.revision <= 1 && self.planning.feedback.is_empty()
    }
}

/// The request is the one criterion, and the suite is the one check.
pub fn contract(state: &RunState) -> Contract {
    let start = &state.start;
    // Anyone may have written an issue, and a plan's text is published with the result.
    let request = match &start.issue {
        Some(url) => format!("Resolve {url}"),
        None => start.request.clone(),
    };
    let first_line = request.lines().next().unwrap_or_default();
    let subject = match &textwrap::wrap(first_line, MAX_SUBJECT - 1)[..] {
        [start, _, ..] => format!("{start}…"),
        _ => first_line.to_owned(),
    };
    // The proof tells a suite's old failures from new ones by their names. With no names, all of it has to pass.
    let names_its_tests = state
        .suite_trial
        .as_ref()
        .is_some_and(|trial| trial.counts.has_a_pass());
    let suite = state.baseline.iter().filter(|suite| suite.passed() || !names_its_tests);
    Contract {
        outcome: subject.clone(),
        constraints: Vec::new(),
        scope_exclusions: Vec::new(),
        proof: if state.settings.preserves {
            ProofKind::Preserve
        } else {
            ProofKind::Change
        },
        may_change_tests: Vec::new(),
        acceptance_criteria: vec![Criterion {
            id: "C1".into(),
            criterion: request,
            verification_method: String::new(),
            human_review: false,
            tests: Vec::new(),
            guards: Vec::new(),
        }],
        milestones: vec![Milestone {
            id: "M1".into(),
            outcome: subject,
            criteria: vec!["C1".into()],
            depends_on: Vec::new(),
            affected_paths: vec![state.settings.package.clone().unwrap_or(".".to_owned())],
            validation_plan: suite.map(|suite| suite.command.clone()).collect(),
        }],
    }
}

/// Whether a change to this file needs a plan that someone has approved.
pub fn is_protected(path: &str) -> bool {
    governs_the_build(path) || governs_deployment(path) || scope::is_secret(path) || !scope::allows(&[".".into()], path)
}

/// Whether the proof of a quick run's work has nothing against it but that no test shows a change.
pub fn lacks_only_a_proven_test(state: &RunState) -> bool {
    let reasons = state.round().proof.as_ref().map_or(&[][..], |proof| &proof.reasons);
    let is_about_that =
        |reason: &ProofReason| matches!(reason.code, ProofReasonCode::NoTests | ProofReasonCode::PassesOnBase);
    state.planning.last_was_quick && !reasons.is_empty() && reasons.iter().all(is_about_that)
}

/// Each source is measured before anything else is done with it.
pub fn is_due_a_measure(state: &RunState) -> bool {
    state.is_quick() && state.step() == RunStep::Stage(Role::Tester) && current_size(state).is_none()
}

fn current_size(state: &RunState) -> Option<&ChangeSize> {
    let size = state.execution.size.as_ref();
    size.filter(|size| size.source == *state.source())
}

/// Why the source is no longer a small change, as far as the runner has measured it.
pub fn outgrown(state: &RunState) -> Option<String> {
    let ChangeSize {
        files,
        lines,
        protected,
        ..
    } = current_size(state)?;
    if !protected.is_empty() {
        return Some(format!("The change touches protected files: {}.", some_of(protected)));
    }
    if *files > MAX_FILES {
        return Some(format!(
            "The change is to {files} files besides tests, and a quick one may be to {MAX_FILES}."
        ));
    }
    (*lines > MAX_LINES)
        .then(|| format!("The change is to {lines} lines besides tests, and a quick one may be to {MAX_LINES}."))
}
