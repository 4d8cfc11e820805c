//! Checks what must hold at every event, against the simulation's own records and not those of the run's state.

use std::collections::{BTreeMap, BTreeSet};

use super::driver::SimulationResult;
use crate::jobs::run::rules::state::RunState;
use crate::jobs::run::rules::summaries::cost::RunCost;
use crate::jobs::run::rules::types::action::Approval;
use crate::jobs::run::rules::types::event::{AttemptLaunch, AttemptOutcome, MilestoneTask, RunEvent};
use crate::jobs::run::rules::types::report::BuildStatus;
use crate::jobs::run::rules::types::workflow::Workflow;
use crate::model::ids::{AttemptId, MilestoneId, Revision, Role, TreeId};
use crate::model::limits::LimitKind;

/// What has really happened in a simulated run, counted apart from the rules.
pub struct GroundTruth {
    /// The worktree as it really is.
    pub source: Revision,
    /// Each command that really passed, with the tree that it passed on.
    pub passes: BTreeSet<(TreeId, String)>,
    pub logs_are_damaged: bool,
    pub usd: f64,
    pub seconds: f64,
    granted_recoveries: u32,
    recoveries: u32,
    shared_recoveries: BTreeMap<Option<MilestoneId>, u32>,
    /// The Builders of a batch, or the run itself, whose timeout has not yet been counted as a recovery.
    uncharged_timeouts: BTreeSet<Option<MilestoneId>>,
    /// The batch's baseline, unless a person has accepted an edit of it.
    baseline: Option<Revision>,
    /// The members of the batch that have finished.
    built_members: BTreeSet<Option<MilestoneId>>,
    tasks: u32,
    bug_was_reproduced: bool,
    ended_attempts: BTreeSet<AttemptId>,
    approved_plan_token: Option<String>,
    accepted_milestones: BTreeSet<MilestoneId>,
}

pub fn require(holds: bool, broken: &str) -> SimulationResult {
    if holds { Ok(()) } else { Err(broken.to_owned()) }
}

impl GroundTruth {
    pub fn new(source: Revision) -> GroundTruth {
        GroundTruth {
            source,
            passes: BTreeSet::new(),
            logs_are_damaged: false,
            usd: 0.,
            seconds: 0.,
            granted_recoveries: 0,
            recoveries: 0,
            shared_recoveries: BTreeMap::new(),
            uncharged_timeouts: BTreeSet::new(),
            baseline: None,
            built_members: BTreeSet::new(),
            tasks: 0,
            bug_was_reproduced: false,
            ended_attempts: BTreeSet::new(),
            approved_plan_token: None,
            accepted_milestones: BTreeSet::new(),
        }
    }

    /// Records an event, and checks that it is allowed. `state` is the state before the event.
    pub fn watch(&mut self, state: &RunState, event: &RunEvent) -> SimulationResult {
        let (member, event) = event.opened();
        let member = member.cloned();
        match event {
            RunEvent::Batched(tasks) => {
                self.baseline = Some(state.source().clone());
                self.built_members.clear();
                self.check_batch(state, tasks)?;
            }
            RunEvent::Built(build) if build.status == BuildStatus::Done && member.is_some() => {
                self.built_members.insert(member);
            }
            RunEvent::Approved {
                approval: Approval::SourceEdit,
                ..
            } => self.baseline = None,
            RunEvent::Combined(_) => {
                require(
                    self.baseline.as_ref().is_none_or(|baseline| *baseline == self.source),
                    "combined onto an edit",
                )?;
            }
            RunEvent::Archived | RunEvent::Landed => self.uncharged_timeouts.retain(Option::is_none),
            RunEvent::Carried(id) => require(self.accepted_milestones.contains(id), "carried what was never accepted")?,
            RunEvent::MilestoneAccepted(id) => {
                self.accepted_milestones.insert(id.clone());
            }
            RunEvent::Approved {
                approval: Approval::Recoveries { count },
                ..
            } => self.granted_recoveries += count,
            RunEvent::Approved {
                approval: Approval::Plan { token, .. },
                ..
            } => self.approved_plan_token = Some(token.clone()),
            RunEvent::ReproductionTried(seen) => self.bug_was_reproduced = seen.objections.is_empty(),
            RunEvent::Assigned(_) => self.tasks += 1,
            RunEvent::Recovered(_) => {
                self.recoveries += 1;
                self.uncharged_timeouts.remove(&member);
                require(
                    self.recoveries <= 3 + self.granted_recoveries,
                    "launched past a budget: recoveries",
                )?;
            }
            RunEvent::SharedRecovery(_) => {
                require(member.is_some(), "a serial attempt shared a recovery")?;
                let shared = self.shared_recoveries.entry(member).or_default();
                *shared += 1;
                require(
                    *shared <= self.recoveries,
                    "a member shared a recovery that nobody was charged for",
                )?;
            }
            RunEvent::Approved {
                approval: Approval::Completion,
                ..
            } => self.uncharged_timeouts.clear(),
            RunEvent::AttemptEnded { id, outcome, .. } => {
                if *outcome == AttemptOutcome::TimedOut {
                    self.uncharged_timeouts.insert(member);
                }
                require(self.ended_attempts.insert(id.clone()), "an attempt ran twice")?;
            }
            RunEvent::AttemptStarted(launch) => self.check_launch(state, launch)?,
            RunEvent::Completed(_) => self.check_completion(state)?,
            _ => {}
        }
        Ok(())
    }

    /// Checks that the state has counted the same time, recoveries, cost and tasks as the simulation.
    pub fn agree_with(&self, state: &RunState) -> SimulationResult {
        let agree = state.budget(LimitKind::ActiveSeconds).spent == self.seconds
            && state.budget(LimitKind::Recoveries).spent == f64::from(self.recoveries)
            && RunCost::of(state).usd == self.usd
            && state.iteration == self.tasks;
        require(agree, "a counter went back, or missed something")
    }

    fn check_launch(&self, state: &RunState, launch: &AttemptLaunch) -> SimulationResult {
        let settings = &state.settings;
        let has_room = |kind: LimitKind, spent: f64| {
            let is_fixed =
                kind == LimitKind::Cost || (settings.limits.contains_key(&kind) && !settings.delegates_limits);
            let Some(limit) = settings.limit(kind) else { return true };
            // A limit that is not fixed may be raised, up to twice its value.
            let ceiling = if is_fixed { limit } else { 2. * limit };
            spent < ceiling
        };
        let begins_work = matches!(launch.role, Role::Builder | Role::Tester) && !launch.is_repair;
        let is_premature =
            state.start.workflow != Workflow::Build && launch.role == Role::Planner && !self.bug_was_reproduced;
        require(!is_premature, "planned with no reproduction")?;
        require(has_room(LimitKind::Cost, self.usd), "launched past a budget: cost")?;
        require(
            has_room(LimitKind::ActiveSeconds, self.seconds),
            "launched past a budget: time",
        )?;
        require(
            !begins_work || has_room(LimitKind::Iterations, f64::from(self.tasks) - 1.),
            "launched past a budget: tasks",
        )?;
        require(
            !self.built_members.contains(&launch.member),
            "a member that had finished ran again",
        )?;
        require(
            !self.uncharged_timeouts.contains(&launch.member),
            "launched past a budget: a timeout went uncharged",
        )?;
        require(
            !begins_work || self.approved_plan_token == Some(state.plan_token()),
            "work began on a plan that nobody approved",
        )
    }

    fn check_batch(&self, state: &RunState, tasks: &[MilestoneTask]) -> SimulationResult {
        let members: Vec<_> = tasks
            .iter()
            .map(|task| state.contract().unwrap().milestone(&task.milestone).unwrap())
            .collect();
        let paths: BTreeSet<_> = members.iter().map(|member| &member.affected_paths).collect();
        let mut prerequisites = members.iter().flat_map(|member| &member.depends_on);
        require(
            tasks.len() <= state.settings.parallel_builders(),
            "launched past a budget: Builders",
        )?;
        require(
            paths.len() == tasks.len() && prerequisites.all(|id| self.accepted_milestones.contains(id)),
            "batched what is not independent",
        )
    }

    fn check_completion(&self, state: &RunState) -> SimulationResult {
        if state.is_analysing() {
            let has_its_proof = state.round().proof.is_some() && !self.logs_are_damaged;
            let is_whole =
                state.analysis.statement.is_some() && (state.start.workflow != Workflow::Review || has_its_proof);
            return require(is_whole && self.tasks == 0, "concluded without its analysis");
        }
        let has_a_failing_test = state.independent_tests.failing().next().is_some();
        let has_an_untried_test =
            state.independent_tests.still_held().next().is_some() && state.round().independent.is_none();
        require(
            !has_a_failing_test && !has_an_untried_test,
            "completed against the Tester's tests",
        )?;
        let mut commands = state.planning.contract.iter().flat_map(|contract| contract.commands());
        let every_command_passed =
            commands.all(|command| self.passes.contains(&(self.source.tree.clone(), command.clone())));
        let is_current = state.lane().source == self.source && self.approved_plan_token == Some(state.plan_token());
        require(
            is_current && !self.logs_are_damaged && every_command_passed,
            "completed without evidence",
        )
    }
}
