//! The queue as its journal leaves it: the fold over its events, and what follows from that for each task.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::types::{
    Landing, QueueEvent, QueueOrders, QueueStop, RunFlags, RunReport, RunStanding, TaskSpec, Turn, TurnEnding, TurnKind,
};
use crate::model::ids::{CommitId, Role, RunId, TaskId};
use crate::model::restart::RestartCounts;

/// All that the rules know of the queue.
#[derive(Clone, Debug, Default)]
pub struct QueueState {
    pub tasks: BTreeMap<TaskId, QueuedTask>,
    /// How many tasks have ever been added. No id is used twice.
    pub added: u32,
    /// Those of the latest `queue run`.
    pub orders: QueueOrders,
    /// The flags of each `queue run` since every task had last landed or left, oldest first.
    pub flags: Vec<RunFlags>,
    /// A supervisor has taken the queue on, and has not ended.
    pub is_driven: bool,
    pub stop: Option<QueueStop>,
    pub failure: Option<String>,
    pub restarts: RestartCounts,
    /// What the tasks that were removed have cost.
    pub removed_usd: f64,
    /// The most that a run had cost at the end of each kind of turn.
    pub dearest_run_usd: BTreeMap<TurnKind, f64>,
    /// What each role's latest attempt has cost, in any run.
    pub likely_usd: BTreeMap<Role, f64>,
    /// The task that began to land last. A kill may have left some of its files in the checkout.
    pub last_to_land: Option<TaskId>,
    pub landings: Landings,
}

/// One task, and how far its run has come.
#[derive(Clone, Debug)]
pub struct QueuedTask {
    pub spec: Arc<TaskSpec>,
    pub run_id: Option<RunId>,
    /// It is `None` until the run has been seen to exist.
    pub report: Option<Arc<RunReport>>,
    pub turn: Option<Turn>,
    /// Why its last turn could not do its work.
    pub trouble: Option<String>,
    /// It has had a turn in this `queue run`.
    pub has_been_tried: bool,
    /// How many of its turns in this `queue run` have come to no end.
    pub broken_turns: u32,
    /// What was left of its share when that had no room for an attempt. Only a larger share helps.
    pub too_little_usd: Option<f64>,
    /// How many of the queue's `flags` its run has been given.
    pub flags_seen: usize,
    /// How many tasks had landed when its building began.
    pub landings_seen: Option<usize>,
    /// How many tasks had landed before it did.
    pub landed_as: Option<usize>,
}

/// What the landed tasks have brought to the branch.
#[derive(Clone, Debug, Default)]
pub struct Landings {
    /// In the order of landing.
    pub all: Vec<Arc<Landing>>,
    /// The tests of the landings before this one may have been changed or removed since.
    pub first_sure: usize,
}

impl QueuedTask {
    pub fn standing(&self) -> RunStanding {
        self.report
            .as_ref()
            .map_or_else(RunStanding::default, |report| report.standing)
    }

    pub fn usd(&self) -> f64 {
        self.report.as_ref().map_or(0., |report| report.usd)
    }

    pub fn is_finished(&self) -> bool {
        matches!(self.standing(), RunStanding::Landed | RunStanding::Cancelled)
    }

    pub fn escapes_the_cap(&self) -> bool {
        !self.is_finished() && self.report.as_ref().is_some_and(|report| report.escapes_the_cap)
    }

    /// A quick task has no Planner.
    pub fn is_planned(&self) -> bool {
        self.spec.is_quick || self.report.as_ref().is_some_and(|report| report.is_approved)
    }
}

impl QueueState {
    pub fn next_id(&self) -> TaskId {
        TaskId(self.added + 1)
    }

    pub fn task_for_issue(&self, url: &str) -> Option<TaskId> {
        let has_it = |task: &&QueuedTask| task.spec.issue.as_deref() == Some(url);
        let mut tasks = self.tasks.values().filter(has_it);
        tasks
            .find(|task| task.standing() != RunStanding::Cancelled)
            .map(|task| task.spec.id)
    }

    pub fn spent_usd(&self) -> f64 {
        self.tasks.values().fold(self.removed_usd, |sum, task| sum + task.usd())
    }

    pub fn turns(&self) -> impl Iterator<Item = (TaskId, Turn)> {
        self.tasks.iter().filter_map(|(id, task)| Some((*id, task.turn?)))
    }

    /// What is neither spent nor given to a turn. It is `None` if the queue has no cap.
    pub fn free_usd(&self) -> Option<f64> {
        let given: f64 = self.turns().filter_map(|(_, turn)| turn.share_usd).sum();
        Some((self.orders.cap_usd? - self.spent_usd() - given).max(0.))
    }

    /// Whether the queue has a cap, and an engine whose attempts that cannot count.
    pub fn cannot_keep_its_cap(&self) -> bool {
        self.orders.cap_usd.is_some() && self.tasks.values().any(QueuedTask::escapes_the_cap)
    }

    /// Whether the task has come as far as the latest `queue run` was to take it.
    pub fn is_done(&self, task: &QueuedTask) -> bool {
        task.standing() == RunStanding::Landed || (task.standing() == RunStanding::Complete && !self.orders.merges)
    }

    /// The tasks that this one is still waiting for.
    pub fn unmet_parents<'a>(&'a self, task: &'a QueuedTask) -> impl Iterator<Item = TaskId> + use<'a> {
        self.parents(task)
            .filter(|parent| !self.is_done(parent))
            .map(|parent| parent.spec.id)
    }

    /// A parent that has been removed had landed.
    pub fn parents<'a>(&'a self, task: &'a QueuedTask) -> impl Iterator<Item = &'a QueuedTask> + use<'a> {
        task.spec.after.iter().filter_map(|id| self.tasks.get(id))
    }

    /// Whether no task has anything left to build.
    pub fn is_drained(&self) -> bool {
        let is_settled = |task: &QueuedTask| task.is_finished() || task.standing() == RunStanding::Complete;
        self.tasks.values().all(is_settled)
    }

    pub(super) fn fold(&mut self, event: &QueueEvent) {
        match event {
            QueueEvent::Added(spec) => self.add(spec),
            QueueEvent::Removed(id) => self.removed_usd += self.tasks.remove(id).map_or(0., |task| task.usd()),
            QueueEvent::CostForgotten => self.removed_usd = 0.,
            QueueEvent::Began(orders) => self.begin(orders),
            QueueEvent::Seen { task, report } => {
                self.take_report(*task, report);
                if let Some(task) = self.tasks.get_mut(task) {
                    task.trouble = None;
                    task.too_little_usd = None;
                    // A run that a person has just paused is not continued behind their back.
                    task.has_been_tried = self.is_driven;
                }
            }
            QueueEvent::TurnStarted { task, run_id, turn } => self.start_turn(*task, run_id, *turn),
            QueueEvent::TurnEnded { task, ending, report } => self.end_turn(*task, ending, report.as_ref()),
            QueueEvent::Troubled { task, why } => {
                if let Some(task) = self.tasks.get_mut(task) {
                    task.trouble = Some(why.clone());
                }
            }
            QueueEvent::Crashed(failure) => self.restarts.charge(failure),
            QueueEvent::StopAsked(stop) => self.stop = Some(*stop),
            QueueEvent::Failed(why) => {
                self.failure = Some(why.clone());
                self.stop = Some(QueueStop::Now);
            }
            QueueEvent::Ended => {
                self.is_driven = false;
                for task in self.tasks.values_mut() {
                    task.turn = None;
                }
            }
        }
    }

    fn add(&mut self, spec: &TaskSpec) {
        if !self.is_driven && self.tasks.values().all(QueuedTask::is_finished) {
            self.flags.clear();
            for task in self.tasks.values_mut() {
                task.flags_seen = 0;
            }
        }
        self.added = spec.id.0;
        let task = QueuedTask {
            spec: Arc::new(spec.clone()),
            run_id: None,
            report: None,
            turn: None,
            trouble: None,
            has_been_tried: false,
            broken_turns: 0,
            too_little_usd: None,
            flags_seen: 0,
            landings_seen: None,
            landed_as: None,
        };
        self.tasks.insert(spec.id, task);
    }

    fn begin(&mut self, orders: &QueueOrders) {
        if let Some(flags) = orders.flags.as_ref().filter(|flags| self.flags.last() != Some(flags)) {
            self.flags.push(flags.clone());
        }
        self.orders = orders.clone();
        self.is_driven = true;
        self.stop = None;
        self.failure = None;
        self.restarts = RestartCounts::default();
        for task in self.tasks.values_mut() {
            task.trouble = None;
            task.has_been_tried = false;
            task.broken_turns = 0;
            task.too_little_usd = None;
        }
    }

    fn start_turn(&mut self, id: TaskId, run_id: &RunId, turn: Turn) {
        let Some(task) = self.tasks.get_mut(&id) else { return };
        task.run_id = Some(run_id.clone());
        task.turn = Some(turn);
        task.has_been_tried = true;
        match turn.kind {
            TurnKind::Plan => {}
            TurnKind::Build => {
                task.landings_seen.get_or_insert(self.landings.all.len());
            }
            TurnKind::Land => self.last_to_land = Some(id),
        }
    }

    fn end_turn(&mut self, id: TaskId, ending: &TurnEnding, report: Option<&RunReport>) {
        let Some(task) = self.tasks.get_mut(&id) else { return };
        let Some(turn) = task.turn.take() else { return };
        if *ending == TurnEnding::Done {
            task.flags_seen = self.flags.len();
        }
        let standing = report.map_or_else(RunStanding::default, |report| report.standing);
        let is_where_it_began = match turn.kind {
            TurnKind::Plan => false,
            TurnKind::Build => standing == RunStanding::AwaitsItsTurn,
            TurnKind::Land => standing == RunStanding::Complete,
        };
        let is_capped_for_no_reason = standing == RunStanding::OutOfMoney && turn.share_usd.is_none();
        if standing == RunStanding::Unfinished || is_where_it_began || is_capped_for_no_reason {
            task.broken_turns += 1;
        }
        let Some(report) = report else { return };
        let spent = report.usd - task.usd();
        let left = turn.share_usd.map(|share| (share - spent).max(0.));
        task.too_little_usd = left.filter(|_| standing == RunStanding::OutOfMoney);
        // A turn that was cut short says only that such a turn costs no less.
        let is_whole = matches!(
            standing,
            RunStanding::AwaitsApproval | RunStanding::AwaitsItsTurn | RunStanding::Complete
        );
        if is_whole || self.dearest_run_usd.contains_key(&turn.kind) {
            let dearest = self.dearest_run_usd.entry(turn.kind).or_default();
            *dearest = dearest.max(report.usd);
        }
        self.take_report(id, report);
    }

    fn take_report(&mut self, id: TaskId, report: &RunReport) {
        let Some(task) = self.tasks.get_mut(&id) else { return };
        if let Some(landing) = report
            .landing
            .as_ref()
            .filter(|_| task.standing() != RunStanding::Landed)
        {
            task.landed_as = Some(self.landings.all.len());
            self.landings.add(landing);
        }
        if report.usd > task.usd() {
            self.likely_usd.extend(&report.usd_by_role);
        }
        task.report = Some(Arc::new(report.clone()));
    }
}

impl Landings {
    /// Where the last landing has left the branch.
    pub fn head(&self) -> Option<&CommitId> {
        self.all.last().map(|landing| &landing.commit)
    }

    fn add(&mut self, landing: &Landing) {
        // A person's commit between two landings may have renamed a test.
        if landing.may_have_changed_tests || self.head() != Some(&landing.base) {
            self.first_sure = self.all.len();
        }
        self.all.push(Arc::new(landing.clone()));
    }
}
