//! What a run is working on now: its milestones, their paths, and the criteria and checks that judge them.

use std::collections::BTreeSet;

use super::RunState;
use crate::jobs::run::rules::types::action::Approval;
use crate::jobs::run::rules::types::cited_checks::{names_the_file, names_the_test};
use crate::jobs::run::rules::types::contract::{Criterion, Milestone};
use crate::jobs::run::rules::types::report::{BuildStatus, TesterVerdict};
use crate::model::ids::{CriterionId, MilestoneId};
use crate::model::receipt::{Check, CheckOrigin};

impl RunState {
    /// What is being worked on: the task's milestone, or its whole batch.
    pub fn current(&self) -> Vec<&Milestone> {
        match &self.assignment().group[..] {
            [] => self.milestone().into_iter().collect(),
            group => group.iter().filter_map(|id| self.contract()?.milestone(id)).collect(),
        }
    }

    pub fn is_current(&self, id: &MilestoneId) -> bool {
        self.assignment().group.contains(id)
            || self
                .assignment()
                .task
                .as_ref()
                .is_some_and(|task| task.milestone == *id)
    }

    /// Whether the milestone's work is in the source, accepted or not.
    pub fn is_built(&self, id: &MilestoneId) -> bool {
        let execution = &self.execution;
        let build = self.assignment().build.as_ref();
        let is_done = build.is_some_and(|build| build.status == BuildStatus::Done);
        execution.accepted.contains(id)
            || execution.carried.contains_key(id)
            || execution.to_revalidate.contains_key(id)
            || (self.is_current(id) && is_done)
            || self.holds_rejected_work_on(id)
    }

    /// Work that a person has rejected stays in the source, for a Builder to mend.
    fn holds_rejected_work_on(&self, id: &MilestoneId) -> bool {
        let Some(milestone) = self.planning.contract.as_ref().and_then(|plan| plan.milestone(id)) else {
            return false;
        };
        let was_rejected = self.approvals.iter().any(|record| {
            matches!(&record.approval, Approval::Rejection { criterion, .. } if milestone.criteria.contains(criterion))
        });
        // A parallel Builder's work makes no checkpoint, so only a return to the start shows that it is gone.
        was_rejected && self.source().tree != self.start.base.tree
    }

    /// The milestones that are neither accepted nor being worked on.
    pub fn remaining(&self) -> Vec<&MilestoneId> {
        let all = self
            .contract()
            .into_iter()
            .flat_map(|contract| &contract.milestones)
            .map(|milestone| &milestone.id);
        all.filter(|id| !self.is_current(id) && !self.execution.accepted.contains(id))
            .collect()
    }

    /// The milestones that the reviewers judge now: the current ones, or all when no other remains.
    pub(super) fn judged(&self) -> Vec<&Milestone> {
        match self.contract() {
            Some(contract) if self.remaining().is_empty() => contract.milestones.iter().collect(),
            _ => self.current(),
        }
    }

    pub fn judged_criteria(&self) -> Vec<CriterionId> {
        let judged: BTreeSet<_> = self
            .judged()
            .into_iter()
            .flat_map(|milestone| &milestone.criteria)
            .collect();
        let all = self
            .contract()
            .into_iter()
            .flat_map(|contract| &contract.acceptance_criteria);
        all.map(|criterion| &criterion.id)
            .filter(|id| judged.contains(id))
            .cloned()
            .collect()
    }

    /// The plan's names for a criterion's tests, or else its Builder's.
    pub fn tests_of<'a>(&'a self, criterion: &'a Criterion) -> &'a [String] {
        match self.execution.named_tests.get(&criterion.id) {
            Some(named_by_builder) if criterion.tests.is_empty() => named_by_builder,
            _ => &criterion.tests,
        }
    }

    pub fn paths_of(&self, milestone: &Milestone) -> Vec<String> {
        let granted = self.execution.granted_paths.get(&milestone.id).into_iter().flatten();
        milestone.affected_paths.iter().chain(granted).cloned().collect()
    }

    /// What the current Builder may change. A defect in a batch may lie between its members.
    pub fn owned_paths(&self) -> Vec<String> {
        // The runner takes only the tests out of what a Reproducer changes.
        if self.is_analysing() {
            return vec![".".to_owned()];
        }
        let own = self
            .current()
            .into_iter()
            .flat_map(|milestone| self.paths_of(milestone));
        self.paths_after_a_reopening(own.collect())
    }

    /// The old tests that the work may change: those that the plan names, and those that a person has allowed since.
    pub fn changeable_tests(&self) -> Vec<String> {
        let planned = self.contract().into_iter().flat_map(|plan| &plan.may_change_tests);
        planned.chain(&self.allowed_test_changes).cloned().collect()
    }

    pub fn is_the_suite(&self, command: &str) -> bool {
        self.baseline.as_ref().is_some_and(|suite| suite.command == command)
    }

    /// What the runner executes for this round, each command once, under the weightiest of its origins.
    pub fn due_checks(&self) -> Vec<Check> {
        let planned = self
            .judged()
            .into_iter()
            .flat_map(|milestone| &milestone.validation_plan)
            .chain(&self.reopening.guards.checks);
        let suite = self.baseline.iter().filter(|_| self.remaining().is_empty());
        let (sound, failing): (Vec<_>, Vec<_>) = suite.partition(|baseline| baseline.passed());
        let reports = self.round().validation.iter().map(|validation| &validation.report);
        // What a Tester cites for a failure is meant to fail.
        let cited = reports
            .filter(|report| report.verdict == TesterVerdict::Pass)
            .flat_map(|report| &report.checks)
            .filter(|check| !self.is_about_the_testers_tests(&check.command));
        let mut seen = BTreeSet::new();
        (planned.map(|command| (command, CheckOrigin::Plan)))
            .chain(
                self.settings
                    .checks
                    .iter()
                    .map(|command| (command, CheckOrigin::Setting)),
            )
            .chain(
                sound
                    .into_iter()
                    .map(|baseline| (&baseline.command, CheckOrigin::Suite)),
            )
            .chain(cited.map(|check| (&check.command, CheckOrigin::Cited)))
            .chain(
                failing
                    .into_iter()
                    .map(|baseline| (&baseline.command, CheckOrigin::FailingSuite)),
            )
            .filter(|(command, _)| seen.insert(command.trim()))
            .map(|(command, origin)| Check {
                command: command.trim().to_owned(),
                origin,
            })
            .collect()
    }

    /// The due checks that no earlier replay of this round has executed.
    pub fn checks_to_replay(&self) -> Vec<Check> {
        let replay = self.round().replay.as_ref();
        let done = replay.map_or(&[][..], |replay| &replay.checks);
        let mut due = self.due_checks();
        due.retain(|check| {
            !done
                .iter()
                .any(|result| result.origin == check.origin && result.receipt.command == check.command)
        });
        due
    }

    /// Whether a cited command names one of the Tester's own tests or files. A clean copy has none of them, and the
    /// runner tries them in its own way.
    fn is_about_the_testers_tests(&self, command: &str) -> bool {
        let drafts = self.round().test_draft.iter().chain(&self.independent_tests.held);
        let reports = self.round().validation.iter().map(|validation| &validation.report);
        let written = reports.flat_map(|report| &report.tests).map(|test| &test.name);
        let mut names = written.chain(self.independent_tests.still_held().map(|test| &test.name));
        drafts
            .flat_map(|draft| &draft.new_files)
            .any(|file| names_the_file(command, file))
            || names.any(|name| names_the_test(command, name))
    }

    /// The criteria being judged that still wait for a person.
    pub fn pending_human_reviews(&self) -> Vec<CriterionId> {
        let judged = self.judged_criteria();
        let criteria = self
            .contract()
            .into_iter()
            .flat_map(|contract| &contract.acceptance_criteria);
        let human = criteria
            .filter(|criterion| criterion.human_review)
            .map(|criterion| criterion.id.clone());
        human
            .filter(|id| judged.contains(id) && !self.round().human_accepted.contains(id))
            .collect()
    }
}
