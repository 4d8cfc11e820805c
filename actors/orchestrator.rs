//! The only writer of a job's journal. It commits first, and then starts whatever the new state calls for.

use actix::prelude::*;
use anyhow::Result;
use tokio::sync::oneshot;

use crate::host::process::Leash;
use crate::run::machine::{Machine, Refusal};
use crate::store::inbox::Inbox;
use crate::store::journal::Journal;

/// What is particular to one kind of job.
pub trait Crew<M: Machine>: Unpin + 'static {
    /// What other commands leave in the inbox.
    type Letter: serde::de::DeserializeOwned;

    fn input_of(letter: Self::Letter) -> M::Input;

    /// Starts `work`, which must answer `reply` however it ends.
    fn start(&mut self, state: &M, work: &M::Work, leash: Leash, reply: Reply<M>);
}

pub struct Orchestrator<M: Machine, C> {
    journal: Option<Journal<M>>,
    crew: C,
    inbox: Inbox,
    running: Vec<(M::Work, Leash)>,
    /// Why no more work is started: `Ok` for a signal, `Err` for a journal that cannot be written.
    halted: Option<Result<()>>,
    done: Option<oneshot::Sender<Result<Journal<M>>>>,
}

pub struct Reply<M: Machine> {
    work: M::Work,
    to: Recipient<Finished<M>>,
}

impl<M: Machine> Reply<M> {
    pub fn send(self, input: M::Input) {
        self.to.do_send(Finished { work: self.work, input });
    }
}

pub struct Finished<M: Machine> {
    work: M::Work,
    input: M::Input,
}

impl<M: Machine> Message for Finished<M> {
    type Result = ();
}

pub enum Nudge {
    ReadInbox,
    Halt,
}

impl Message for Nudge {
    type Result = ();
}

impl<M: Machine, C: Crew<M>> Orchestrator<M, C> {
    /// `done` gets the journal back once no work is due and none is running.
    pub fn new(journal: Journal<M>, crew: C, inbox: Inbox, done: oneshot::Sender<Result<Journal<M>>>) -> Self {
        Orchestrator { journal: Some(journal), crew, inbox, running: Vec::new(), halted: None, done: Some(done) }
    }

    fn record(&mut self, outcome: Result<()>) {
        if outcome.is_err() {
            self.halted = Some(outcome);
        }
    }

    fn read_inbox(&mut self) {
        let Some(journal) = &mut self.journal else { return };
        let drained = self.inbox.drain(|letter| match journal.submit(C::input_of(letter)) {
            Err(error) if error.is::<Refusal>() => Ok(()),
            outcome => outcome,
        });
        self.record(drained);
    }

    /// Makes the running work match the work that is due.
    fn reconcile(&mut self, ctx: &mut Context<Self>) {
        let Some(state) = self.journal.as_ref().map(Journal::state) else { return };
        let due = if self.halted.is_some() { Vec::new() } else { state.next() };
        self.running.iter().filter(|(work, _)| !due.contains(work)).for_each(|(_, leash)| leash.cut());
        for work in due {
            if self.running.iter().all(|(running, _)| *running != work) {
                let (leash, reply) = (Leash::default(), Reply { work: work.clone(), to: ctx.address().recipient() });
                self.crew.start(state, &work, leash.clone(), reply);
                self.running.push((work, leash));
            }
        }
        if self.running.is_empty()
            && let Some((done, journal)) = self.done.take().zip(self.journal.take())
        {
            done.send(self.halted.take().unwrap_or(Ok(())).map(|()| journal)).ok();
            ctx.stop();
        }
    }
}

impl<M: Machine, C: Crew<M>> Actor for Orchestrator<M, C> {
    type Context = Context<Self>;

    fn started(&mut self, ctx: &mut Context<Self>) {
        self.read_inbox();
        self.reconcile(ctx);
    }
}

impl<M: Machine, C: Crew<M>> Handler<Finished<M>> for Orchestrator<M, C> {
    type Result = ();

    fn handle(&mut self, Finished { work, input }: Finished<M>, ctx: &mut Context<Self>) {
        let ended = self.running.extract_if(.., |(running, _)| *running == work).next();
        // What stopped work says of itself is a symptom of the stop. A later resume recovers it from its files.
        if let Some(journal) = self.journal.as_mut().filter(|_| ended.is_some_and(|(_, leash)| !leash.is_cut())) {
            let outcome = journal.submit(input);
            self.record(outcome);
        }
        self.reconcile(ctx);
    }
}

impl<M: Machine, C: Crew<M>> Handler<Nudge> for Orchestrator<M, C> {
    type Result = ();

    fn handle(&mut self, nudge: Nudge, ctx: &mut Context<Self>) {
        match nudge {
            Nudge::ReadInbox => self.read_inbox(),
            Nudge::Halt => drop(self.halted.get_or_insert(Ok(()))),
        }
        self.reconcile(ctx);
    }
}
