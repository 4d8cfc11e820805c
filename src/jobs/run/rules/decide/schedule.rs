//! From one accepted step to the next: what is carried forward, and which tasks are assigned.

use super::RunTransition;
use crate::jobs::run::rules::state::carried_work::PREREQUISITE;
use crate::jobs::run::rules::state::{independent, schedule};
use crate::jobs::run::rules::types::contract::Milestone;
use crate::jobs::run::rules::types::event::{MilestoneTask, RunEvent};
use crate::jobs::run::rules::types::input::{MilestoneSurvey, SymlinkTargets};
use crate::jobs::run::rules::types::pause::Pause;
use crate::jobs::run::rules::types::report::TaskKind;
use crate::jobs::run::rules::types::step::RunStep;
use crate::model::ids::{FindingId, Role};

impl RunTransition {
    pub(super) fn accept_current(&mut self) {
        if independent::to_commit(&self.state).is_some() {
            return self.move_to(RunStep::Land);
        }
        let current: Vec<_> = self
            .state
            .current()
            .into_iter()
            .map(|milestone| milestone.id.clone())
            .collect();
        for id in current {
            self.emit(RunEvent::MilestoneAccepted(id));
        }
        if self.state.remaining().is_empty() {
            self.move_to(RunStep::Gate)
        } else {
            self.schedule()
        }
    }

    /// The source is looked at only where the choice could depend on it.
    pub(super) fn schedule(&mut self) {
        let state = &self.state;
        let links = SymlinkTargets::new();
        let is_plain = state.execution.carried.is_empty()
            && state
                .contract()
                .is_some_and(|plan| state.ledger.unclosable(plan).is_empty())
            && schedule::choose(state, &links).milestones.len() == 1;
        if is_plain {
            self.assign_next(&links)
        } else {
            self.move_to(RunStep::Schedule)
        }
    }

    pub(super) fn surveyed(&mut self, survey: &MilestoneSurvey) {
        if self.state.step() != RunStep::Schedule {
            return;
        }
        let Some(plan) = self.state.contract().cloned() else {
            return;
        };
        let stranded = self.state.ledger.unclosable(&plan);
        if !stranded.is_empty() {
            return self.pause(Pause::Stranded(stranded));
        }
        let mut revoked: Vec<_> = survey.drifted.iter().map(|(id, why)| (id, why.as_str())).collect();
        while let Some((id, why)) = revoked.pop() {
            if self.state.execution.carried.contains_key(id) {
                self.emit(RunEvent::Revoked {
                    milestone: id.clone(),
                    why: Some(why.to_owned()),
                });
                let dependants = plan
                    .milestones
                    .iter()
                    .filter(|milestone| milestone.depends_on.contains(id));
                revoked.extend(dependants.map(|milestone| (&milestone.id, PREREQUISITE)));
            }
        }
        if !self.state.execution.carried.is_empty() {
            self.emit(RunEvent::Surveyed);
        }
        loop {
            let execution = &self.state.execution;
            let carried = plan
                .ready(&execution.accepted)
                .find(|milestone| execution.carried.contains_key(&milestone.id));
            let Some(id) = carried.map(|milestone| milestone.id.clone()) else {
                break;
            };
            self.emit(RunEvent::Carried(id));
        }
        self.assign_next(&survey.links);
    }

    fn assign_next(&mut self, links: &SymlinkTargets) {
        let state = &self.state;
        let choice = schedule::choose(state, links);
        let task_for = |milestone: &Milestone, kind| {
            let (requirements, findings) = match schedule::requested_task(state) {
                Some(next) if next.milestone_id == milestone.id => (next.requirements.clone(), next.findings.clone()),
                _ => (Vec::new(), Vec::new()),
            };
            MilestoneTask {
                kind,
                milestone: milestone.id.clone(),
                requirements,
                findings: self.findings_for(findings),
            }
        };
        let mut tasks: Vec<_> = choice
            .milestones
            .iter()
            .map(|milestone| task_for(milestone, schedule::kind(state, milestone)))
            .collect();
        if tasks.is_empty() {
            // Every milestone is carried, and completion rests on none of that.
            let last = state.contract().and_then(|contract| contract.milestones.last());
            tasks.extend(last.map(|last| task_for(last, TaskKind::Validate)));
        }
        let Some(first) = tasks.first().cloned() else { return };
        let stronger = state.execution.deferred.get(&first.milestone).cloned().flatten();
        if choice.why_serial != state.execution.why_serial {
            self.emit(RunEvent::Serial(choice.why_serial));
        }
        self.assign(first);
        if let Some(route) = stronger {
            self.emit(RunEvent::Escalated {
                role: Role::Builder,
                route,
            });
        }
        if tasks.len() > 1 {
            self.emit(RunEvent::Batched(tasks));
            self.move_to(RunStep::Batch);
        }
    }

    pub(super) fn assign(&mut self, task: MilestoneTask) {
        let role = task.role();
        self.emit(RunEvent::Assigned(MilestoneTask {
            findings: self.findings_for(task.findings),
            ..task
        }));
        self.move_to(RunStep::Stage(role));
    }

    /// The findings that are named, or else as many of the open ones as a task may have, the blocking ones first.
    fn findings_for(&self, named: Vec<FindingId>) -> Vec<FindingId> {
        if !named.is_empty() {
            return named;
        }
        let mut open: Vec<_> = self.state.ledger.open().collect();
        open.sort_by_key(|entry| !entry.finding.blocking);
        let most = self.state.settings.max_findings_per_task;
        if most > 0 {
            open.truncate(most);
        }
        open.into_iter().map(|entry| entry.id.clone()).collect()
    }
}
