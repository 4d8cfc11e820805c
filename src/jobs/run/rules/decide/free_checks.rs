//! The runner's own checks, which cost nothing and so come between the Builder and the Tester.

use super::RunTransition;
use crate::jobs::run::rules::state::{RunState, gate, independent, proving, quick, standing_verdict, test_changes};
use crate::jobs::run::rules::types::event::RunEvent;
use crate::jobs::run::rules::types::findings::FindingAuthor;
use crate::jobs::run::rules::types::incident::FailedRound;
use crate::jobs::run::rules::types::pause::Pause;
use crate::jobs::run::rules::types::report::TaskKind;
use crate::jobs::run::rules::types::step::RunStep;
use crate::model::receipt::ReplayedChecks;

impl RunTransition {
    /// Whether the Tester has to give way: to the runner's own work, to the Builder, or to a person.
    pub(super) fn is_held_by_free_checks(&mut self) -> bool {
        let state = &self.state;
        let tester_has_begun = state.round().validation.is_some() || !state.lane().rejections.is_empty();
        if tester_has_begun {
            return false;
        }
        if let Some(step) = runners_next_step(state) {
            self.move_to(step);
            return true;
        }
        let defects = defects(state);
        let had_defects = state
            .ledger
            .open()
            .any(|entry| entry.source == FindingAuthor::Runner && entry.finding.blocking);
        if had_defects || !defects.is_empty() {
            self.list_the_runners_findings();
        }
        if defects.is_empty() {
            return self.keeps_the_judgement() || self.keeps_the_last_verdict();
        }
        let question = question_about_changed_tests(&self.state, &defects);
        if let Some(pause) = question.or_else(|| question_about_the_proof(&self.state, &defects)) {
            self.pause(pause);
        } else {
            self.rework(TaskKind::Build, defects);
            self.go_on();
        }
        true
    }

    fn keeps_the_last_verdict(&mut self) -> bool {
        if !standing_verdict::stands(&self.state) {
            return false;
        }
        self.emit(RunEvent::VerdictKept);
        self.check_the_verdict();
        self.go_on();
        true
    }
}

/// The proof comes first, since its run of the suite stands in for the same command among the checks.
fn runners_next_step(state: &RunState) -> Option<RunStep> {
    let round = state.round();
    let needs_a_proof = proving::due(state).is_some();
    if needs_a_proof && !round.proof_is_deferred {
        return Some(RunStep::Proof);
    }
    if round.replay.is_none() && !state.checks_to_replay().is_empty() {
        return Some(RunStep::Replay);
    }
    if a_check_fails(state) {
        return None;
    }
    if needs_a_proof && round.replay.is_some() {
        return Some(RunStep::Proof);
    }
    // The Tester's tests that failed in an earlier round show whether the Builder has mended what they found.
    let is_to_be_retried = round.independent.is_none() && !independent::blocking(state).is_empty();
    is_to_be_retried.then_some(RunStep::IndependentTests)
}

fn a_check_fails(state: &RunState) -> bool {
    let mut failures = state.round().replay.iter().flat_map(ReplayedChecks::failures);
    failures.next().is_some()
}

/// What the runner has seen to be wrong with the round's source.
fn defects(state: &RunState) -> Vec<String> {
    let findings = state.runners_findings().into_iter();
    let blocking = findings.filter(|finding| finding.blocking);
    let mut defects: Vec<_> = blocking.map(|finding| finding.finding).collect();
    if defects.is_empty() {
        defects.extend(gate::nothing_shown(state));
    }
    defects
}

/// A new expectation goes to a person at once. A weakened test does only after a Builder has failed to put it back.
fn question_about_changed_tests(state: &RunState, defects: &[String]) -> Option<Pause> {
    let changes = test_changes::unforeseen(state).filter(|changes| changes.reasons.len() == defects.len())?;
    (changes.are_new_expectations || have_come_back(state, defects)).then_some(Pause::TestsChanged(changes))
}

/// Only a plan or a person can say that a change needs no test. A Builder is first asked for one.
fn question_about_the_proof(state: &RunState, defects: &[String]) -> Option<Pause> {
    let is_unprovable = state.is_quick()
        && quick::lacks_only_a_proven_test(state)
        && proving::blocking(state).len() == defects.len()
        && have_come_back(state, defects);
    is_unprovable.then_some(Pause::NoProvenTest)
}

fn have_come_back(state: &RunState, defects: &[String]) -> bool {
    let incident = FailedRound::of(state, defects).incident;
    state.incidents.iter().any(|known| known.latest.incident == incident)
}
