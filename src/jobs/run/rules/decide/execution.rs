//! One round of a task, up to its review: the Builder, the proof, the checks, the Tester and the Tester's tests.

use super::RunTransition;
use super::attempts::SubmittedReport;
use crate::jobs::run::rules::state::plan_check::{GIT_STATUS, is_passable, path_fault};
use crate::jobs::run::rules::state::{RunState, independent, proving};
use crate::jobs::run::rules::types::cited_checks::{runs_git_status, was_run};
use crate::jobs::run::rules::types::event::{AcceptedTestReport, MilestoneTask, RunEvent};
use crate::jobs::run::rules::types::findings::{FindingAuthor, FindingList};
use crate::jobs::run::rules::types::pause::Pause;
use crate::jobs::run::rules::types::proof_part::ProofPartResult;
use crate::jobs::run::rules::types::report::{
    BuildReport, BuildStatus, Finding, TaskKind, TestReport, TesterJudgement, TesterVerdict,
};
use crate::jobs::run::rules::types::step::RunStep;
use crate::model::ids::{AttemptId, Role, list};
use crate::model::independent_tests::{IndependentProof, IndependentResult, MAX_WRITTEN_TESTS};
use crate::model::receipt::{CheckOrigin, CheckResult, Receipt, ReplayedChecks};
use crate::model::sandbox::SandboxDenial;
use crate::model::scope;

impl RunTransition {
    pub(super) fn built(&mut self, submission: &SubmittedReport) -> Result<(), String> {
        let build: BuildReport = submission.read()?;
        let owned = self.state.owned_paths();
        let wanted: Vec<_> = build
            .needs_paths
            .iter()
            .filter(|path| !scope::allows(&owned, path))
            .cloned()
            .collect();
        for path in &wanted {
            if let Some(fault) = path_fault(path, &self.state) {
                return Err(format!("needs_paths: {path:?} {fault}"));
            }
        }
        let own: Vec<_> = self
            .state
            .current()
            .into_iter()
            .flat_map(|milestone| &milestone.criteria)
            .collect();
        if let Some(binding) = build.tests.iter().find(|binding| !own.contains(&&binding.criterion)) {
            return Err(format!(
                "tests: {} is not a criterion of this milestone",
                binding.criterion
            ));
        }
        let disputes = self.check_disputes(&build.disputes)?;
        self.emit(RunEvent::Built(build.clone()));
        match build.status {
            _ if !disputes.is_empty() && wanted.is_empty() && self.state.focus.is_none() => self.dispute(disputes),
            BuildStatus::Done => self.move_to(RunStep::Stage(Role::Tester)),
            BuildStatus::Blocked if wanted.is_empty() && !submission.denials.is_empty() => {
                let failure = format!("The Builder is blocked: {}", build.summary);
                self.pause(Pause::Denied {
                    denials: submission.denials.clone(),
                    failure,
                });
            }
            BuildStatus::Blocked if wanted.is_empty() => self.builder_blocked(build.summary),
            BuildStatus::Blocked => self.pause(Pause::PathRequest {
                paths: wanted,
                why: build.summary,
            }),
        }
        Ok(())
    }

    pub(super) fn tested(&mut self, submission: &SubmittedReport) -> Result<(), String> {
        let report: TestReport = submission.read()?;
        let mut problems = test_problems(&report, &self.state);
        if submission.launch.is_repair
            && let Some(rejected) = &self.state.round().validation
        {
            let new = report
                .checks
                .iter()
                .filter(|check| !rejected.report.checks.contains(check));
            let unseen = new.filter(|check| !was_run(check, &submission.observed.tools));
            problems.extend(unseen.map(|check| format!("a repair cannot cite `{}`, which was not run", check.command)));
        }
        if !problems.is_empty() {
            return Err(problems.join("; "));
        }
        let attempt = submission.launch.id.clone();
        let verdict = report.verdict;
        self.record_findings(
            FindingAuthor::Tester,
            &attempt,
            !submission.launch.is_repair,
            report.findings.clone(),
        );
        let source = self.state.source().clone();
        self.emit(RunEvent::Validated(AcceptedTestReport {
            attempt,
            source,
            report,
            observed: submission.observed.clone(),
        }));
        let has_a_check = self
            .state
            .due_checks()
            .iter()
            .any(|check| check.origin != CheckOrigin::FailingSuite);
        if verdict == TesterVerdict::Pass && !has_a_check {
            return Err("PASS needs at least one check that the runner can execute again".into());
        }
        self.check_the_verdict();
        Ok(())
    }

    /// Has the runner execute whatever the Tester cites and the round has not seen yet.
    pub(super) fn check_the_verdict(&mut self) {
        if self.state.checks_to_replay().is_empty() {
            self.weigh_round();
        } else {
            self.move_to(RunStep::Replay);
        }
    }

    pub(super) fn checked(&mut self, checked: CheckResult) {
        if self.state.step() != RunStep::Replay {
            return;
        }
        let receipt = &checked.receipt;
        let is_told = self
            .state
            .round()
            .checked
            .iter()
            .any(|earlier| !earlier.receipt.denials.is_empty());
        let is_refused = checked.origin.is_required() && !receipt.denials.is_empty() && !is_told;
        if is_refused && !self.goes_on_after_a_refusal(receipt) {
            return;
        }
        let cannot_go_on = checked.origin == CheckOrigin::Setup;
        self.emit(RunEvent::Checked(checked));
        if cannot_go_on || self.state.round().checked.len() >= self.state.checks_to_replay().len() {
            self.emit(RunEvent::Replayed);
            self.replayed();
        }
    }

    /// Only a person can open the way to a host, so they are asked before a Builder is paid to do without it. Of any
    /// other refusal the Builder is told once.
    fn goes_on_after_a_refusal(&mut self, receipt: &Receipt) -> bool {
        let pause = Pause::Denied {
            denials: receipt.denials.clone(),
            failure: receipt.failure(),
        };
        let mut denials = receipt.denials.iter();
        if denials.any(|denial| matches!(denial, SandboxDenial::Host(_))) && !self.has_shown(&pause) {
            self.pause(pause);
            return false;
        }
        self.try_without(receipt.denials.clone(), receipt.failure())
    }

    pub(super) fn replayed(&mut self) {
        let round = self.state.round();
        let Some((validation, replay)) = round.validation.clone().zip(round.replay.as_ref()) else {
            return self.weigh_round();
        };
        let (defects, refuted): (Vec<_>, Vec<_>) = replay.failures().partition(|check| check.origin.is_required());
        if refuted.is_empty() || !defects.is_empty() {
            return self.weigh_round();
        }
        let error = refuted.into_iter().map(refutation).collect::<Vec<_>>().join("\n");
        // These checks passed before the work was moved, so the fault is not the Tester's.
        if round.keeps_the_judgement {
            return self.rework(TaskKind::Build, vec![error]);
        }
        self.move_to(RunStep::Stage(Role::Tester));
        let report = serde_json::to_string(&validation.report).unwrap_or_default();
        self.reject(Role::Tester, validation.attempt, report, error, validation.observed);
    }

    /// Takes a round to its Tester. Once that has reported, it takes it to whatever the runner has left to do, and then
    /// to its review.
    fn weigh_round(&mut self) {
        let state = &self.state;
        let Some(validation) = &state.round().validation else {
            return self.move_to(RunStep::Stage(Role::Tester));
        };
        let claims_a_pass = validation.report.verdict == TesterVerdict::Pass;
        let failures: Vec<_> = state.round().replay.iter().flat_map(ReplayedChecks::failures).collect();
        if claims_a_pass && failures.is_empty() && proving::due(state).is_some() {
            return self.move_to(RunStep::Proof);
        }
        if independent::are_due(state) && failures.iter().all(|check| check.origin != CheckOrigin::Setup) {
            return self.move_to(RunStep::IndependentTests);
        }
        let findings = self.list_the_runners_findings();
        let defects: Vec<_> = findings
            .into_iter()
            .filter(|finding| finding.blocking)
            .map(|finding| finding.finding)
            .collect();
        if claims_a_pass && !defects.is_empty() {
            // The runner has seen the claim to be false, so no reviewer is paid to weigh it.
            self.rework(TaskKind::Build, defects);
        } else if self.state.is_quick() || self.state.round().keeps_the_judgement {
            self.advance();
        } else {
            self.move_to(RunStep::Stage(Role::CompletionReviewer));
        }
    }

    /// Journals all that the runner has against the round, and returns what it has seen on this source.
    pub(super) fn list_the_runners_findings(&mut self) -> Vec<Finding> {
        let state = &self.state;
        let round = state.round();
        let attempt = state.attempt_behind(round);
        let seen = state.runners_findings();
        let mut all = seen.clone();
        // Only another proof can close what a proof has found.
        if round.proof.is_none() {
            all.extend_from_slice(&state.execution.proof_findings);
        }
        self.record_findings(FindingAuthor::Runner, &attempt, true, all);
        seen
    }

    pub(super) fn independent_tests_tried(&mut self, mut trial: Box<IndependentProof>) {
        if self.state.step() != RunStep::IndependentTests {
            return;
        }
        // No reviewer will rule on a change of behaviour, so it counts as a failure, which the Builder may dispute.
        if self.state.is_quick() {
            for test in trial
                .tests
                .iter_mut()
                .filter(|test| test.result == IndependentResult::BehaviourChange)
            {
                test.is_asked_for = Some(false);
            }
        }
        self.emit(RunEvent::IndependentTestsTried(trial));
        if self.state.is_analysing() {
            self.follow_workflow()
        } else {
            self.weigh_round()
        }
    }

    /// The runner could not do its own work. A proof that came before the checks has another turn after them.
    pub(super) fn halted(&mut self, pause: Pause) {
        let round = self.state.round();
        let is_early = self.state.step() == RunStep::Proof && !round.proof_is_deferred && round.validation.is_none();
        if is_early && !self.state.uninspected && pause.may_be_the_builders_to_mend() {
            self.emit(RunEvent::ProofDeferred);
            self.move_to(RunStep::Stage(Role::Tester));
        } else {
            self.pause(pause);
        }
    }

    pub(super) fn proved(&mut self, mut proved: ProofPartResult) {
        if self.state.step() != RunStep::Proof {
            return;
        }
        if let ProofPartResult::Lifecycle(observed) = &mut proved {
            let earlier = self
                .state
                .broken_promises
                .iter()
                .filter(|(tree, _)| *tree == self.state.source().tree);
            for (_, failure) in earlier {
                for result in observed.iter_mut().filter(|result| result.class == failure.class) {
                    *result = failure.clone();
                }
            }
        }
        self.emit(RunEvent::Proved(proved));
        self.conclude_proof();
    }

    /// Acts on the proof once no part of it is due, which a new setting can also bring about.
    pub(super) fn conclude_proof(&mut self) {
        if proving::due(&self.state).is_none() {
            self.weigh_round();
        }
    }

    /// Another round on the current milestone, though the last one did not fail.
    pub(super) fn retry(&mut self, kind: TaskKind) {
        if let Some(task) = self.task_for_another_round(kind, Vec::new()) {
            self.assign(task);
        }
    }

    /// Another round on the current milestone, to mend what `requirements` name.
    pub(super) fn rework(&mut self, kind: TaskKind, requirements: Vec<String>) {
        if let Some(task) = self.task_for_another_round(kind, requirements) {
            self.assign_repair(task);
        }
    }

    /// In a batch, it is the turn of the first member with a failed criterion, or else with a failed check.
    fn task_for_another_round(&self, kind: TaskKind, requirements: Vec<String>) -> Option<MilestoneTask> {
        let round = self.state.round();
        let current = self.state.current();
        let result = |id| Some(round.validation.as_ref()?.report.result(id)?.result);
        let fails = |command: &String| {
            round
                .replay
                .as_ref()
                .and_then(|replay| replay.receipt(command.trim()))
                .is_some_and(|receipt| !receipt.passed())
        };
        let failing_tests = independent::blocking(&self.state);
        let judged = current.iter().find(|milestone| {
            milestone.criteria.iter().any(|id| {
                result(id) == Some(TesterJudgement::Fail)
                    || failing_tests.iter().any(|test| test.criterion.as_ref() == Some(id))
            })
        });
        let at_fault = judged.or_else(|| {
            current
                .iter()
                .find(|milestone| milestone.validation_plan.iter().any(fails))
        });
        let milestone = at_fault.copied().or(self.state.milestone())?.id.clone();
        Some(MilestoneTask {
            kind,
            milestone,
            requirements,
            findings: Vec::new(),
        })
    }

    /// Journals an author's findings. An empty list matters only if it can resolve one that is open.
    pub(super) fn record_findings(
        &mut self,
        author: FindingAuthor,
        attempt: &AttemptId,
        fresh: bool,
        findings: Vec<Finding>,
    ) {
        if !findings.is_empty() || self.state.ledger.open().any(|entry| entry.source == author) {
            let criteria = self.state.judged_criteria();
            self.emit(RunEvent::Listed(FindingList {
                author,
                attempt: attempt.clone(),
                criteria,
                fresh,
                findings,
            }));
        }
    }
}

fn test_problems(report: &TestReport, state: &RunState) -> Vec<String> {
    let known = state
        .contract()
        .map(|contract| contract.criterion_ids())
        .unwrap_or_default();
    let mut problems = Vec::new();
    for id in state.judged_criteria().iter().filter(|id| report.result(id).is_none()) {
        problems.push(format!(
            "criteria has no result for {id}; say NOT_VERIFIED if it was not tried"
        ));
    }
    for (index, result) in report.criteria.iter().enumerate() {
        let id = &result.id;
        if !known.contains(id) {
            problems.push(format!("the contract has no criterion {id}, only {}", list(&known)));
        } else if report.criteria[..index].iter().any(|earlier| earlier.id == *id) {
            problems.push(format!("{id} is listed twice"));
        } else if result.result == TesterJudgement::Pass && result.evidence.trim().is_empty() {
            problems.push(format!("{id} passes with no evidence"));
        }
    }
    if report.flow.result == TesterJudgement::Pass && report.flow.evidence.trim().is_empty() {
        problems.push("flow passes with no evidence".to_owned());
    }
    if report.tests.len() > MAX_WRITTEN_TESTS {
        problems.push(format!(
            "tests may name at most {MAX_WRITTEN_TESTS}; keep those that matter most"
        ));
    }
    for test in report
        .tests
        .iter()
        .filter(|test| test.criterion.as_ref().is_none_or(|id| !known.contains(id)))
    {
        problems.push(format!("tests: {} must be bound to one of {}", test.name, list(&known)));
    }
    if report.verdict != TesterVerdict::Pass {
        return problems;
    }
    for check in &report.checks {
        if check.command.trim().is_empty() || !is_passable(&check.command) {
            problems.push("a check's command is empty, or cannot be given to a shell".to_owned());
        } else if runs_git_status(&check.command) {
            problems.push(GIT_STATUS.to_owned());
        } else if check.exit_code != 0 {
            problems.push(format!(
                "PASS cannot cite `{}`, which exited {}",
                check.command, check.exit_code
            ));
        }
    }
    problems
}

fn refutation(CheckResult { receipt, .. }: &CheckResult) -> String {
    format!(
        "the cited check `{}` fails in a clean copy ({}):\n{}",
        receipt.command,
        receipt.ending(),
        receipt.explanation()
    )
}
