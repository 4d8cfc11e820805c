//! The Orchestrator owns a job's journal. It commits first, and then asks for whatever work the new state calls for.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::take;
use std::rc::Rc;
use std::time::Instant;

use actix::prelude::*;

use super::journal_writer::{JournalSlot, JournalWriter};
use super::messages::{Cancel, Delivery, InboxChanged, Retire, Start, SupervisorReport};
use super::tree::{ChildOf, SupervisedJob, WorkOf};
use crate::host::faults;

/// The only writer of a job's journal. It holds no worker, so its failure stops no work.
pub struct Orchestrator<J: SupervisedJob> {
    job: Rc<J>,
    /// This is `None` only while the Orchestrator is dropped.
    writer: Option<Box<JournalWriter<J>>>,
    /// The journal goes back here however the Orchestrator ends.
    journal_slot: JournalSlot<J>,
    supervisor: SupervisorAddress<J>,
    /// The work that was started and whose end is not committed yet, each piece with its worker.
    under_way: BTreeMap<WorkOf<J>, ChildOf<J>>,
    /// The workers whose latest work has ended.
    idle_workers: BTreeSet<ChildOf<J>>,
    /// What has arrived since the last commit.
    deliveries: Vec<Delivery<J>>,
    is_commit_scheduled: bool,
    /// The job's pace allows no commit before this.
    next_commit_at: Instant,
}

/// Where the Orchestrator sends its requests.
pub struct SupervisorAddress<J: SupervisedJob> {
    pub start: Recipient<Start<J>>,
    pub cancel: Recipient<Cancel<J>>,
    pub retire: Recipient<Retire<J>>,
}

/// The Orchestrator sends this to itself. It arrives after all that is in the mailbox, so those share one commit.
struct CommitPendingInputs;

impl Message for CommitPendingInputs {
    type Result = ();
}

impl<J: SupervisedJob> Orchestrator<J> {
    /// Takes the journal out of its slot, and takes over the work and the workers of the Orchestrator before it.
    pub fn new(
        job: Rc<J>,
        journal_slot: JournalSlot<J>,
        supervisor: SupervisorAddress<J>,
        under_way: BTreeMap<WorkOf<J>, ChildOf<J>>,
        idle_workers: BTreeSet<ChildOf<J>>,
    ) -> Orchestrator<J> {
        Orchestrator {
            job,
            writer: journal_slot.take().map(Box::new),
            journal_slot,
            supervisor,
            under_way,
            idle_workers,
            deliveries: Vec::new(),
            is_commit_scheduled: false,
            next_commit_at: Instant::now(),
        }
    }

    fn schedule_commit(&mut self, context: &mut Context<Self>) {
        if self.is_commit_scheduled {
            return;
        }
        self.is_commit_scheduled = true;
        let wait = self.next_commit_at.saturating_duration_since(Instant::now());
        if wait.is_zero() {
            context.notify(CommitPendingInputs);
        } else {
            context.notify_later(CommitPendingInputs, wait);
        }
    }

    fn commit_deliveries(&mut self) {
        let reports: Vec<_> = take(&mut self.deliveries)
            .iter()
            .filter_map(Delivery::acknowledge)
            .collect();
        for (work, worker) in reports.iter().flat_map(SupervisorReport::ended_work) {
            self.under_way.remove(&work);
            self.idle_workers.insert(worker);
        }
        tracing::debug!(reports = reports.len(), "commit");
        self.writer
            .as_mut()
            .expect("an Orchestrator has the journal")
            .commit(reports);
    }

    /// Makes the work under way match the work that is due.
    fn dispatch(&mut self) {
        let writer = self.writer.as_ref().expect("an Orchestrator has the journal");
        let due = writer.work_due();

        let wanted = BTreeSet::from_iter(&due);
        for (work, worker) in &self.under_way {
            if !wanted.contains(work) {
                self.supervisor.cancel.do_send(Cancel {
                    worker: worker.clone(),
                    work: work.clone(),
                });
            }
        }

        for work in due {
            if !self.under_way.contains_key(&work) {
                let (worker, task) = self.job.task_for(writer.state(), &work);
                self.idle_workers.remove(&worker);
                self.under_way.insert(work.clone(), worker.clone());
                self.supervisor.start.do_send(Start { worker, work, task });
            }
        }

        for worker in self
            .idle_workers
            .extract_if(.., |worker| !J::keeps(writer.state(), worker))
        {
            self.supervisor.retire.do_send(Retire { worker });
        }
    }
}

impl<J: SupervisedJob> Actor for Orchestrator<J> {
    type Context = Context<Self>;

    fn started(&mut self, context: &mut Context<Self>) {
        self.schedule_commit(context);
    }
}

impl<J: SupervisedJob> Drop for Orchestrator<J> {
    fn drop(&mut self) {
        self.journal_slot.replace(self.writer.take().map(|writer| *writer));
    }
}

impl<J: SupervisedJob> Handler<Delivery<J>> for Orchestrator<J> {
    type Result = ();

    fn handle(&mut self, delivery: Delivery<J>, context: &mut Context<Self>) {
        self.deliveries.push(delivery);
        self.schedule_commit(context);
    }
}

impl<J: SupervisedJob> Handler<InboxChanged> for Orchestrator<J> {
    type Result = ();

    fn handle(&mut self, _: InboxChanged, context: &mut Context<Self>) {
        self.schedule_commit(context);
    }
}

impl<J: SupervisedJob> Handler<CommitPendingInputs> for Orchestrator<J> {
    type Result = ();

    fn handle(&mut self, _: CommitPendingInputs, context: &mut Context<Self>) {
        faults::point("orchestrator");
        self.is_commit_scheduled = false;
        self.commit_deliveries();
        self.dispatch();
        self.next_commit_at = Instant::now() + self.job.pace();
        if self.under_way.is_empty() {
            context.stop();
        }
    }
}
