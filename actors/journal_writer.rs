//! The Orchestrator's hold on a job's journal, which passes from each Orchestrator to the next.

use std::cell::RefCell;
use std::rc::Rc;

use anyhow::Result;

use super::messages::SupervisorReport;
use super::tree::{InputOf, SupervisedJob, WorkOf};
use crate::journal::database::Journal;
use crate::journal::inbox::Inbox;
use crate::model::machine::Machine;

/// Where the Supervisor keeps the journal while there is no Orchestrator. It is empty while there is one.
pub type JournalSlot<J> = Rc<RefCell<Option<JournalWriter<J>>>>;

/// Commits a job's inputs. There is one for each job, so whoever has it is the only writer.
pub struct JournalWriter<J: SupervisedJob> {
    job: Rc<J>,
    journal: Journal<J::Machine>,
    /// Why the journal cannot be written. After that nothing more is committed, and no work is due.
    failure: Option<anyhow::Error>,
}

impl<J: SupervisedJob> JournalWriter<J> {
    pub fn new(job: Rc<J>, journal: Journal<J::Machine>) -> JournalWriter<J> {
        JournalWriter {
            job,
            journal,
            failure: None,
        }
    }

    pub fn state(&self) -> &J::Machine {
        self.journal.state()
    }

    pub fn work_due(&self) -> Vec<WorkOf<J>> {
        if self.failure.is_some() {
            Vec::new()
        } else {
            self.state().next()
        }
    }

    /// Commits what people have asked for, and then all of `reports` at once.
    pub fn commit(&mut self, reports: Vec<SupervisorReport<J>>) {
        if self.failure.is_none() {
            self.failure = self.try_to_commit(reports).err();
            self.job.committed(self.state());
        }
    }

    fn try_to_commit(&mut self, reports: Vec<SupervisorReport<J>>) -> Result<()> {
        // A request to pause goes in before a result, since the result would start the next stage.
        if let Some(request) = self.job.standing_request() {
            self.offer(request)?;
        }
        Inbox::of(self.job.folder()).drain(|message| match J::Machine::input_for(message) {
            Some(request) => self.offer(request),
            None => Ok(()),
        })?;
        self.journal
            .submit_all(reports.into_iter().filter_map(SupervisorReport::into_input))
    }

    /// A request that the rules refuse changes nothing, and is no failure of the journal.
    fn offer(&mut self, request: InputOf<J>) -> Result<()> {
        let _refusal = self.journal.offer(request)?;
        Ok(())
    }

    /// Commits an Orchestrator's failure. That may have cut a commit short, so the state is first read from the disk.
    pub fn record_crash(&mut self, crash: InputOf<J>) {
        let recorded = self.journal.reload().and_then(|()| self.journal.submit(crash));
        if self.failure.is_none() {
            self.failure = recorded.err();
        }
    }

    /// Closes the journal, and gives its last state.
    pub fn close(self) -> Result<J::Machine> {
        match self.failure {
            Some(failure) => Err(failure),
            None => Ok(self.journal.state().clone()),
        }
    }
}
