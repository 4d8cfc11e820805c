//! The only writer of a job's journal. It commits first, and then starts whatever the new state calls for.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use actix::prelude::*;
use anyhow::Result;
use crossbeam_channel::{Receiver, Sender, unbounded};

use super::deadlines::Deadlines;
use super::supervisor::{self, Bell, Look};
use super::{watchdog, worker};
use crate::host::faults;
use crate::host::process::cancel::CancelToken;
use crate::host::process::signals::{self, SignalGuard};
use crate::journal::database::Journal;
use crate::journal::inbox::{self, Inbox};
use crate::model::machine::Machine;

/// What is particular to one kind of job.
pub trait WorkSpawner<M: Machine>: 'static {
    /// Starts `work`, which must answer `reply` however it ends.
    fn start(&mut self, state: &M, work: &M::Work, cancel_token: CancelToken, reply: Reply<M>);

    fn inbox(&self) -> Inbox;

    /// Hands over what other commands have left for the job.
    fn collect(&mut self, submit: &mut dyn FnMut(M::Input) -> Result<()>) -> Result<()> {
        self.inbox().drain(|message| M::input_for(message).map_or(Ok(()), &mut *submit))
    }

    /// The input that reports the Orchestrator's own failure.
    fn crashed(error: String) -> M::Input;

    /// How long letters gather after a commit, so that one wait for the disk serves several.
    fn pace(&self) -> Duration {
        Duration::ZERO
    }
}

/// The work that has ended, if any has, and what there is to say.
type OrchestratorMessage<M> = (Option<<M as Machine>::Work>, Option<<M as Machine>::Input>);

/// Reaches the Orchestrator from any thread. Each piece of work sends one letter, which bounds them.
pub struct OrchestratorHandle<M: Machine> {
    letters: Sender<OrchestratorMessage<M>>,
    bell: Bell,
}

impl<M: Machine> Clone for OrchestratorHandle<M> {
    fn clone(&self) -> Self {
        OrchestratorHandle { letters: self.letters.clone(), bell: self.bell.clone() }
    }
}

impl<M: Machine> OrchestratorHandle<M> {
    pub fn send(&self, input: M::Input) {
        self.deliver((None, Some(input)));
    }

    /// Sends `input` at the first signal. The next one ends the program.
    pub fn on_a_signal(self, input: fn() -> M::Input) -> Result<SignalGuard> {
        Ok(signals::listen(move |_| {
            self.send(input());
            false
        })?)
    }

    pub fn on_a_letter(self, inbox: &Inbox) -> Result<inbox::InboxGuard> {
        let bell = self.bell;
        inbox.listen(move || bell.ring())
    }

    fn deliver(&self, letter: OrchestratorMessage<M>) {
        self.letters.send(letter).ok();
        self.bell.ring();
    }
}

pub struct Reply<M: Machine>(M::Work, OrchestratorHandle<M>);

impl<M: Machine> Reply<M> {
    pub fn send(self, input: Option<M::Input>) {
        self.1.deliver((Some(self.0), input));
    }

    /// Gives `job` an actor, and answers with its result or with how that actor failed.
    pub fn after(self, job: impl FnOnce() -> Option<M::Input> + Send + 'static, crashed: fn(String) -> M::Input) {
        actix::spawn(
            async move { self.send(worker::supervise(job, 0).await.unwrap_or_else(|error| Some(crashed(error)))) },
        );
    }
}

/// What outlasts any one Orchestrator, so that its restart stops no paid work.
pub struct OrchestratorState<M: Machine, C> {
    journal: Journal<M>,
    spawner: C,
    post: OrchestratorHandle<M>,
    letters: Receiver<OrchestratorMessage<M>>,
    running: BTreeMap<M::Work, CancelToken>,
    /// Why the journal cannot be written. Nothing more is started.
    failure: Option<anyhow::Error>,
}

impl<M: Machine, C: WorkSpawner<M>> OrchestratorState<M, C> {
    pub fn new(journal: Journal<M>, spawner: C) -> Self {
        let (sender, letters) = unbounded();
        let post = OrchestratorHandle { letters: sender, bell: Bell::default() };
        OrchestratorState { journal, spawner, post, letters, running: BTreeMap::new(), failure: None }
    }

    pub fn post(&self) -> OrchestratorHandle<M> {
        self.post.clone()
    }

    /// Supervises with a Watchdog, which starts first and stops last so that no attempt is ever without it.
    pub fn watched(
        self,
        deadlines: Arc<Deadlines>,
        crashed: fn(String) -> M::Input,
        beside: impl Future<Output = ()> + 'static,
    ) -> Result<M> {
        System::new().block_on(async {
            let post = self.post();
            let watchdog = watchdog::start(deadlines, move |error| post.send(crashed(error)));
            actix::spawn(beside);
            let outcome = self.supervise().await;
            watchdog.stop();
            outcome
        })
    }

    /// Keeps an Orchestrator running until no work is due and none is running. Returns the last state.
    pub async fn supervise(self) -> Result<M> {
        let (bell, shared) = (self.post.bell.clone(), Rc::new(RefCell::new(self)));
        for restarts in 0.. {
            let ending = supervisor::run(Orchestrator(shared.clone()), &bell).await;
            if shared.borrow_mut().take_over(ending) {
                break;
            }
            supervisor::back_off(restarts).await;
        }
        let mut orchestrator_state = shared.borrow_mut();
        orchestrator_state.failure.take().map_or_else(|| Ok(orchestrator_state.journal.state().clone()), Err)
    }

    /// Sees to what an Orchestrator left as it ended. True if no other is needed.
    fn take_over(&mut self, ending: String) -> bool {
        if !self.is_clear() {
            let recorded = self.journal.reload().and_then(|()| self.journal.submit(C::crashed(ending)));
            self.failure = self.failure.take().or(recorded.err());
            // At the ceiling there is no restart, so its supervisor winds the work up.
            if self.due().is_empty() {
                self.work();
            }
        }
        self.is_clear()
    }

    fn due(&self) -> Vec<M::Work> {
        if self.failure.is_some() { Vec::new() } else { self.journal.state().next() }
    }

    fn is_clear(&self) -> bool {
        self.running.is_empty() && self.due().is_empty()
    }

    /// Commits all that has come in, and makes the running work match the work that is due.
    fn work(&mut self) {
        let (journal, mut outcome) = (&mut self.journal, self.failure.take().map_or(Ok(()), Err));
        let mut submit = |input| journal.offer(input).map(drop);
        // A request to pause goes in before a result, which would start the next stage.
        let letters: Vec<_> = self.letters.try_iter().collect();
        letters.iter().flat_map(|(ended, _)| ended).for_each(|work| drop(self.running.remove(work)));
        outcome = outcome.and_then(|()| self.spawner.collect(&mut submit));
        outcome = outcome.and_then(|()| journal.submit_all(letters.into_iter().filter_map(|(_, input)| input)));
        self.failure = outcome.err();

        let due = self.due();
        let wanted = BTreeSet::from_iter(&due);
        self.running
            .iter()
            .filter(|(work, _)| !wanted.contains(work))
            .for_each(|(_, cancel_token)| cancel_token.cancel());
        for work in due {
            if !self.running.contains_key(&work) {
                let cancel_token = CancelToken::default();
                self.spawner.start(
                    self.journal.state(),
                    &work,
                    cancel_token.clone(),
                    Reply(work.clone(), self.post.clone()),
                );
                self.running.insert(work, cancel_token);
            }
        }
    }
}

struct Orchestrator<M: Machine, C>(Rc<RefCell<OrchestratorState<M, C>>>);

impl<M: Machine, C: WorkSpawner<M>> Actor for Orchestrator<M, C> {
    type Context = Context<Self>;
}

impl<M: Machine, C: WorkSpawner<M>> Handler<Look> for Orchestrator<M, C> {
    type Result = ();

    fn handle(&mut self, _: Look, ctx: &mut Context<Self>) {
        faults::point("orchestrator");
        let mut orchestrator_state = self.0.borrow_mut();
        orchestrator_state.work();
        if orchestrator_state.is_clear() {
            ctx.stop();
        } else if !orchestrator_state.spawner.pace().is_zero() {
            ctx.wait(actix::clock::sleep(orchestrator_state.spawner.pace()).into_actor(self));
        }
    }
}
