//! From an approved contract to a completion: Builder, Tester, replay, Completion Reviewer, gate.

use super::Transition;
use super::attempts::Submission;
use crate::jobs::run::rules::state::gate::{self, Objection};
use crate::jobs::run::rules::state::plan_check::{GIT_STATUS, is_passable, path_fault};
use crate::jobs::run::rules::state::{RunState, package_scope, proving};
use crate::jobs::run::rules::types::cited_checks::{runs_git_status, was_run};
use crate::jobs::run::rules::types::event::{Event, Task, Validation};
use crate::jobs::run::rules::types::findings::{FindingAuthor, FindingList};
use crate::jobs::run::rules::types::input::Inspection;
use crate::jobs::run::rules::types::pause::Pause;
use crate::jobs::run::rules::types::proof_part::ProofPartResult;
use crate::jobs::run::rules::types::report::{
    BuildReport, BuildStatus, CompletionDecision, CompletionReview, Finding, Judgement, NextTask, Severity, TaskKind,
    TestReport, TesterVerdict,
};
use crate::jobs::run::rules::types::step::Step;
use crate::model::ids::{AttemptId, FindingId, Role, list};
use crate::model::receipt::{CheckOrigin, CheckResult};
use crate::model::scope;

impl Transition {
    pub(super) fn built(&mut self, submission: &Submission) -> Result<(), String> {
        let build: BuildReport = submission.read()?;
        let owned = self.state.owned_paths();
        let wanted: Vec<_> = build.needs_paths.iter().filter(|path| !scope::allows(&owned, path)).cloned().collect();
        if let Some((path, fault)) = wanted.iter().find_map(|path| Some((path, path_fault(path, &self.state)?))) {
            return Err(format!("needs_paths: {path:?} {fault}"));
        }
        let own: Vec<_> = self.state.current().into_iter().flat_map(|milestone| &milestone.criteria).collect();
        if let Some(binding) = build.tests.iter().find(|binding| !own.contains(&&binding.criterion)) {
            return Err(format!("tests: {} is not a criterion of this milestone", binding.criterion));
        }
        self.emit(Event::Built(build.clone()));
        match build.status {
            BuildStatus::Done => self.move_to(Step::Stage(Role::Tester)),
            BuildStatus::Blocked if wanted.is_empty() && !submission.denials.is_empty() => {
                let failure = format!("The Builder is blocked: {}", build.summary);
                self.pause(Pause::Denied { denials: submission.denials.clone(), failure });
            }
            BuildStatus::Blocked if wanted.is_empty() => self.blocked(Role::Builder, build.summary),
            BuildStatus::Blocked => self.pause(Pause::PathRequest { paths: wanted, why: build.summary }),
        }
        Ok(())
    }

    pub(super) fn tested(&mut self, submission: &Submission) -> Result<(), String> {
        let report: TestReport = submission.read()?;
        let mut problems = test_problems(&report, &self.state);
        if let Some(rejected) = self.state.round().validation.as_ref().filter(|_| submission.launch.is_repair) {
            let new = report.checks.iter().filter(|check| !rejected.report.checks.contains(check));
            let unseen = new.filter(|check| !was_run(check, &submission.observed.tools));
            problems.extend(unseen.map(|check| format!("a repair cannot cite `{}`, which was not run", check.command)));
        }
        if !problems.is_empty() {
            return Err(problems.join("; "));
        }
        let (attempt, verdict) = (submission.launch.id.clone(), report.verdict);
        self.list(FindingAuthor::Tester, &attempt, !submission.launch.is_repair, report.findings.clone());
        let (source, observed) = (self.state.source().clone(), submission.observed.clone());
        self.emit(Event::Validated(Validation { attempt, source, report, observed }));
        // A failure is replayed too, so that the Builder and the Resolver have the runner's own output to go by.
        match (self.state.due_checks().iter().any(|check| check.origin != CheckOrigin::FailingSuite), verdict) {
            (true, _) => self.move_to(Step::Replay),
            (false, TesterVerdict::Fail) => self.move_to(Step::Stage(Role::CompletionReviewer)),
            (false, TesterVerdict::Pass) => {
                return Err("PASS needs at least one check that the runner can execute again".into());
            }
        }
        Ok(())
    }

    pub(super) fn checked(&mut self, checked: CheckResult) {
        if self.state.step() != Step::Replay {
            return;
        }
        // The Builder is told of each refusal once. If the check meets it again, only a person can help.
        let (receipt, round) = (&checked.receipt, self.state.round());
        let is_told = round.checked.iter().any(|earlier| !earlier.receipt.denials.is_empty());
        if checked.origin.is_required()
            && !receipt.denials.is_empty()
            && !is_told
            && !self.try_without(receipt.denials.clone(), receipt.failure())
        {
            return;
        }
        let cannot_go_on = checked.origin == CheckOrigin::Setup;
        self.emit(Event::Checked(checked));
        if cannot_go_on || self.state.round().checked.len() >= self.state.due_checks().len() {
            self.emit(Event::Replayed);
            self.replayed();
        }
    }

    fn replayed(&mut self) {
        let round = self.state.round();
        let Some((validation, replay)) = round.validation.clone().zip(round.replay.as_ref()) else { return };
        let (defects, refuted): (Vec<_>, Vec<_>) = replay.failures().partition(|check| check.origin.is_required());
        let findings: Vec<_> = defects.into_iter().map(finding_of).collect();
        let refuted: Vec<_> = refuted.into_iter().map(refutation).collect();
        self.list(
            FindingAuthor::Runner,
            &validation.attempt,
            true,
            [&findings[..], &self.state.execution.proof_findings].concat(),
        );
        if !findings.is_empty() && validation.report.verdict == TesterVerdict::Pass {
            // The runner has seen the claim to be false, so no reviewer is paid to weigh it.
            self.rework(TaskKind::Build, findings.into_iter().map(|finding| finding.finding).collect());
        } else if !refuted.is_empty() {
            self.move_to(Step::Stage(Role::Tester));
            let report = serde_json::to_string(&validation.report).unwrap_or_default();
            self.reject(Role::Tester, validation.attempt, report, refuted.join("\n"), validation.observed);
        } else if validation.report.verdict == TesterVerdict::Pass && proving::due(&self.state).is_some() {
            self.move_to(Step::Proof);
        } else {
            self.move_to(Step::Stage(Role::CompletionReviewer));
        }
    }

    pub(super) fn proved(&mut self, mut proved: ProofPartResult) {
        if self.state.step() != Step::Proof {
            return;
        }
        if let ProofPartResult::Lifecycle(observed) = &mut proved {
            let earlier = self.state.broken_promises.iter().filter(|(tree, _)| *tree == self.state.source().tree);
            for (_, failure) in earlier {
                observed.iter_mut().filter(|one| one.class == failure.class).for_each(|one| *one = failure.clone());
            }
        }
        self.emit(Event::Proved(proved));
        self.conclude_proof();
    }

    /// Once no part is due, which a new setting can also bring about.
    pub(super) fn conclude_proof(&mut self) {
        let validation = self.state.round().validation.as_ref().filter(|_| proving::due(&self.state).is_none());
        let Some(attempt) = validation.map(|validation| validation.attempt.clone()) else { return };
        let findings = proving::findings(&self.state);
        self.list(FindingAuthor::Runner, &attempt, true, findings.clone());
        let defects: Vec<_> = findings.into_iter().filter(|finding| finding.blocking).map(|one| one.finding).collect();
        if defects.is_empty() {
            self.move_to(Step::Stage(Role::CompletionReviewer));
        } else {
            self.rework(TaskKind::Build, defects);
        }
    }

    pub(super) fn reviewed(&mut self, submission: &Submission) -> Result<(), String> {
        let review: CompletionReview = submission.read()?;
        let launch = submission.launch;
        self.list(FindingAuthor::CompletionReviewer, &launch.id, !launch.is_repair, review.findings.clone());
        self.emit(Event::Reviewed(review.clone()));
        let CompletionReview { decision, reason, next_task, .. } = review;
        // Only a defect brings a carried milestone back to a Builder.
        let is_redundant = |next: &NextTask| self.state.execution.carried.contains_key(&next.milestone_id);
        let next = next_task.filter(|next| {
            decision == CompletionDecision::Rework || decision == CompletionDecision::Continue && !is_redundant(next)
        });
        if let Some(next) = &next {
            check_next_task(next, &self.state)?;
        }
        if decision == CompletionDecision::Rework {
            check_size(next.as_ref().map_or(&[], |next| &next.findings), &self.state)?;
        }
        let remaining = self.state.remaining();
        let moves_on = next.as_ref().map_or(!remaining.is_empty(), |next| remaining.contains(&&next.milestone_id));
        match (decision, next) {
            (CompletionDecision::Blocked, _) => self.blocked(Role::CompletionReviewer, reason),
            (CompletionDecision::Complete, _) => self.advance(),
            (CompletionDecision::Continue, _) if moves_on => self.advance(),
            (CompletionDecision::Continue, None) => {
                return Err("no milestone remains, so CONTINUE needs a next_task; if none is due, say COMPLETE".into());
            }
            (CompletionDecision::Rework, None) => self.rework(TaskKind::Build, vec![reason]),
            (_, Some(next)) if moves_on => return Err(format!("{} has no work to redo yet", next.milestone_id)),
            (_, Some(NextTask { kind, milestone_id, mut requirements, findings })) => {
                if requirements.is_empty() {
                    requirements.push(reason);
                }
                let task = Task { kind, milestone: milestone_id, requirements, findings };
                let has_failed = decision == CompletionDecision::Rework
                    || self.state.replan().is_some()
                    || !gate::objections(&self.state).is_empty();
                if has_failed { self.mend(task) } else { self.assign(task) }
            }
        }
        Ok(())
    }

    /// The reviewer wants to go on. The evidence decides whether the run does.
    pub(super) fn advance(&mut self) {
        let objections = gate::objections(&self.state);
        if !objections.is_empty() {
            let defective = objections.iter().any(|objection| matches!(objection, Objection::Defect(_)));
            let reasons: Vec<_> = objections.into_iter().map(Objection::into_text).collect();
            self.emit(Event::Overruled(reasons.clone()));
            self.escalate(Role::CompletionReviewer);
            self.rework(if defective { TaskKind::Build } else { TaskKind::Validate }, reasons);
        } else if self.state.pending_human_reviews().is_empty() {
            self.accept_current();
        } else {
            self.move_to(Step::HumanReview);
        }
    }

    /// Another round on the current milestone, though the last one did not fail.
    pub(super) fn retry(&mut self, kind: TaskKind) {
        self.again(kind, Vec::new()).into_iter().for_each(|task| self.assign(task));
    }

    pub(super) fn rework(&mut self, kind: TaskKind, requirements: Vec<String>) {
        self.again(kind, requirements).into_iter().for_each(|task| self.mend(task));
    }

    /// In a batch, it is the turn of the first member with a failed criterion, or else with a failed check.
    fn again(&self, kind: TaskKind, requirements: Vec<String>) -> Option<Task> {
        let (round, current) = (self.state.round(), self.state.current());
        let result = |id| Some(round.validation.as_ref()?.report.result(id)?.result);
        let fails = |command: &String| {
            round.replay.as_ref().and_then(|all| all.receipt(command.trim())).is_some_and(|run| !run.passed())
        };
        let judged = current.iter().find(|one| one.criteria.iter().any(|id| result(id) == Some(Judgement::Fail)));
        let at_fault = judged.or_else(|| current.iter().find(|one| one.validation_plan.iter().any(fails)));
        let milestone = at_fault.copied().or(self.state.milestone())?.id.clone();
        Some(Task { kind, milestone, requirements, findings: Vec::new() })
    }

    fn list(&mut self, author: FindingAuthor, attempt: &AttemptId, fresh: bool, findings: Vec<Finding>) {
        if !findings.is_empty() || self.state.ledger.open().any(|entry| entry.source == author) {
            let criteria = self.state.judged_criteria();
            self.emit(Event::Listed(FindingList { author, attempt: attempt.clone(), criteria, fresh, findings }));
        }
    }

    pub(super) fn inspected(&mut self, seen: Inspection) {
        if !self.state.uninspected && !package_scope::is_due_a_check(&self.state) {
            return self.pass_gate(seen);
        }
        if seen.source != self.state.lane().source {
            self.defer_the_blocked();
        }
        // In a batch, an edit is weighed when the members' work is combined.
        let edited = seen.source != self.state.lane().source && self.state.batch.is_none();
        if edited {
            let round = self.state.round();
            if self.state.step() == Step::Stage(Role::Builder) && round.repair.is_some() && !round.accepts_edit {
                return self.pause(Pause::StaleHandoff);
            }
            self.emit(Event::Adopted(seen.source));
        }
        let rests_on_evidence = matches!(
            self.state.step(),
            Step::Replay
                | Step::Proof
                | Step::Stage(Role::CompletionReviewer | Role::Resolver)
                | Step::HumanReview
                | Step::Gate
                | Step::Complete
        );
        if rests_on_evidence && (edited || !seen.damaged.is_empty()) {
            self.retry(TaskKind::Validate);
        }
        self.look_at_package(seen.changes);
        self.emit(Event::Inspected);
        if self.state.step() == Step::Proof {
            self.conclude_proof();
        }
    }

    fn pass_gate(&mut self, seen: Inspection) {
        let source = seen.source.clone();
        match gate::complete(&self.state, seen) {
            Ok(completion) => self.emit(Event::Completed(completion)),
            Err(reasons) => {
                if source != self.state.lane().source {
                    self.emit(Event::Adopted(source));
                }
                self.retry(TaskKind::Validate);
                self.pause(Pause::Stale(reasons));
            }
        }
    }
}

fn test_problems(report: &TestReport, state: &RunState) -> Vec<String> {
    let known = state.contract().map(|contract| contract.criterion_ids()).unwrap_or_default();
    let mut problems = Vec::new();
    for id in state.judged_criteria().iter().filter(|id| report.result(id).is_none()) {
        problems.push(format!("criteria has no result for {id}; say NOT_VERIFIED if it was not tried"));
    }
    for (index, result) in report.criteria.iter().enumerate() {
        let id = &result.id;
        if !known.contains(id) {
            problems.push(format!("the contract has no criterion {id}, only {}", list(&known)));
        } else if report.criteria[..index].iter().any(|earlier| earlier.id == *id) {
            problems.push(format!("{id} is listed twice"));
        } else if result.result == Judgement::Pass && result.evidence.trim().is_empty() {
            problems.push(format!("{id} passes with no evidence"));
        }
    }
    if report.flow.result == Judgement::Pass && report.flow.evidence.trim().is_empty() {
        problems.push("flow passes with no evidence".to_owned());
    }
    for check in report.checks.iter().filter(|_| report.verdict == TesterVerdict::Pass) {
        if check.command.trim().is_empty() || !is_passable(&check.command) {
            problems.push("a check's command is empty, or cannot be given to a shell".to_owned());
        } else if runs_git_status(&check.command) {
            problems.push(GIT_STATUS.to_owned());
        } else if check.exit_code != 0 {
            problems.push(format!("PASS cannot cite `{}`, which exited {}", check.command, check.exit_code));
        }
    }
    problems
}

fn check_next_task(next: &NextTask, state: &RunState) -> Result<(), String> {
    if state.contract().and_then(|contract| contract.milestone(&next.milestone_id)).is_none() {
        return Err(format!("next_task: the contract has no milestone {}", next.milestone_id));
    }
    if let Some(id) = next.findings.iter().find(|id| state.ledger.all().iter().all(|entry| entry.id != **id)) {
        return Err(format!("next_task.findings: no finding has the id {id}; leave it empty to take them all"));
    }
    if next.requirements.iter().any(|requirement| runs_git_status(requirement)) {
        return Err(format!("next_task.requirements: {GIT_STATUS}"));
    }
    Ok(())
}

fn check_size(named: &[FindingId], state: &RunState) -> Result<(), String> {
    let count = state.ledger.open().filter(|entry| named.is_empty() || named.contains(&entry.id)).count();
    let most = state.settings.max_findings_per_task;
    if most == 0 || count <= most {
        return Ok(());
    }
    let open = list(state.ledger.open().map(|entry| &entry.id));
    Err(format!(
        "a task may take at most {most} findings, not {count}; name the first to fix in next_task.findings, out of {open}"
    ))
}

fn finding_of(CheckResult { receipt, .. }: &CheckResult) -> Finding {
    Finding {
        severity: Severity::High,
        finding: format!("`{}` fails when the runner executes it", receipt.command),
        evidence: format!("{}\n{}", receipt.ending(), receipt.tail),
        blocking: true,
    }
}

fn refutation(CheckResult { receipt, .. }: &CheckResult) -> String {
    format!("the cited check `{}` fails in a clean copy ({}):\n{}", receipt.command, receipt.ending(), receipt.tail)
}
