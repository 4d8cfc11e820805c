//! The Supervisor is the root of every job's tree. It holds the children, notices their failures, and restarts them.
//!
//! It sets no ceiling of its own. Each failure goes to the job's rules, which charge it to the one `RestartPolicy`.
//! At the ceiling the rules name no more work, and so nothing is restarted.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;
use std::time::Duration;

use actix::prelude::*;
use anyhow::{Context as _, Result, anyhow};

use super::exit::{self, ActorExit};
use super::journal_writer::{JournalSlot, JournalWriter};
use super::messages::{Cancel, Crashed, Delivery, Finished, InboxChanged, Retire, Signalled, Start, SupervisorReport};
use super::orchestrator::{Orchestrator, SupervisorAddress};
use super::progress::{ProgressReporter, StopReporting};
use super::tree::{ChildId, ChildOf, ChildSpec, InputOf, SupervisedJob, WorkOf};
use super::watchdog::{self, WatchdogHandle};
use super::worker::{AssignTask, RunningWork, WorkOrder};
use crate::host::process::signals::{self, SignalGuard, TerminationSignal};
use crate::journal::database::Journal;
use crate::journal::inbox::Inbox;
use crate::model::restart::RestartPolicy;

/// Runs a job's tree until no work is due and none is under way. Returns the job's last state.
pub fn supervise<J: SupervisedJob>(job: J, journal: Journal<J::Machine>) -> Result<J::Machine> {
    let system = new_system(job.max_threads())?;
    let job = Rc::new(job);
    let journal_slot = Rc::new(RefCell::new(Some(JournalWriter::new(job.clone(), journal))));

    let _signal_guard = system.block_on(async {
        let (supervisor, ended) = exit::start(&"Supervisor", Supervisor::new(job.clone(), journal_slot.clone()));
        let _inbox_guard = Inbox::of(job.folder()).listen({
            let supervisor = supervisor.clone();
            move || supervisor.do_send(InboxChanged)
        })?;
        let signal_guard = forward_signals(supervisor.clone())?;
        supervisor.do_send(StartChildren);
        ended
            .await
            .map_err(|error| anyhow!("The runner's Supervisor failed: {error}"))?;
        anyhow::Ok(signal_guard)
    })?;

    let outcome = journal_slot
        .take()
        .context("the Orchestrator did not give the journal back")?
        .close();
    // These may wait for scratch copies to be removed. A signal must not end the program meanwhile.
    drop(system);
    drop(job);
    outcome
}

fn new_system(max_threads: usize) -> Result<SystemRunner> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .max_blocking_threads(max_threads)
        .build()?;
    let runtime = Cell::new(Some(runtime));
    Ok(System::with_tokio_rt(|| {
        runtime.take().expect("the runtime is taken once")
    }))
}

fn forward_signals<J: SupervisedJob>(supervisor: Addr<Supervisor<J>>) -> Result<SignalGuard> {
    let mut was_interrupted = false;
    let signal_guard = signals::listen(move |signal| {
        let response = J::on_signal(signal, was_interrupted);
        was_interrupted |= signal == TerminationSignal::Interrupt;
        supervisor.do_send(Signalled { input: response.input });
        response.keeps_listening
    })?;
    Ok(signal_guard)
}

struct Supervisor<J: SupervisedJob> {
    job: Rc<J>,
    watchdog: WatchdogHandle,
    watchdog_thread: Option<Arbiter>,
    progress_reporter: Option<Addr<ProgressReporter>>,
    orchestrator: OrchestratorStatus<J>,
    journal_slot: JournalSlot<J>,
    workers: BTreeMap<ChildOf<J>, LiveWorker<J>>,
    /// The work of the workers that have failed, until the failure is reported.
    lost_work: BTreeMap<WorkOf<J>, ChildOf<J>>,
    /// The reports that a new Orchestrator must be sent again, oldest first.
    unacknowledged: VecDeque<Delivery<J>>,
    failures: BTreeMap<ChildOf<J>, u32>,
}

enum OrchestratorStatus<J: SupervisedJob> {
    /// It has yet to start, or it waits out the delay before its restart.
    Starting,
    Running(Addr<Orchestrator<J>>),
    /// It has failed and no work is due, so the Supervisor itself commits the last results.
    WindingUp(ChildOf<J>),
    Finished,
}

struct LiveWorker<J: SupervisedJob> {
    /// This holds the actor's only address, so the actor stops when this is dropped.
    assign: AssignTask<J::Task, InputOf<J>>,
    running: BTreeMap<WorkOf<J>, RunningWork>,
}

/// The inbox and the signals are listened to, so the children can start.
struct StartChildren;

struct OrchestratorEnded<J: SupervisedJob> {
    orchestrator: ChildOf<J>,
    exit: ActorExit,
}

struct WorkerFailed<J: SupervisedJob> {
    worker: ChildOf<J>,
    error: String,
}

impl Message for StartChildren {
    type Result = ();
}

impl<J: SupervisedJob> Message for OrchestratorEnded<J> {
    type Result = ();
}

impl<J: SupervisedJob> Message for WorkerFailed<J> {
    type Result = ();
}

impl<J: SupervisedJob> Supervisor<J> {
    fn new(job: Rc<J>, journal_slot: JournalSlot<J>) -> Supervisor<J> {
        Supervisor {
            job,
            watchdog: WatchdogHandle::default(),
            watchdog_thread: None,
            progress_reporter: None,
            orchestrator: OrchestratorStatus::Starting,
            journal_slot,
            workers: BTreeMap::new(),
            lost_work: BTreeMap::new(),
            unacknowledged: VecDeque::new(),
            failures: BTreeMap::new(),
        }
    }

    fn start_watchdog(&mut self, child: ChildOf<J>, context: &mut Context<Self>) {
        let supervisor = context.address();
        let report_crash = move |error| {
            supervisor.do_send(Crashed {
                child: child.clone(),
                lost_work: Vec::new(),
                error,
            });
        };
        self.watchdog_thread = Some(watchdog::start_thread(self.watchdog.clone(), report_crash));
    }

    fn start_progress_reporter(&mut self) {
        let reporter = ProgressReporter::new(self.job.folder(), self.job.progress_sink(), self.watchdog.clone());
        let (address, _ended) = exit::start(&"ProgressReporter", reporter);
        self.progress_reporter = Some(address);
    }

    fn start_orchestrator(&mut self, child: ChildOf<J>, context: &mut Context<Self>) {
        let supervisor = context.address();
        let requests = SupervisorAddress {
            start: supervisor.clone().recipient(),
            cancel: supervisor.clone().recipient(),
            retire: supervisor.clone().recipient(),
        };
        let idle_workers = self.workers.iter().filter(|(_, live)| live.running.is_empty());
        let idle_workers = idle_workers.map(|(worker, _)| worker.clone()).collect();
        let orchestrator = Orchestrator::new(
            self.job.clone(),
            self.journal_slot.clone(),
            requests,
            self.under_way(),
            idle_workers,
        );

        let (address, ended) = exit::start(&child, orchestrator);
        for delivery in &self.unacknowledged {
            address.do_send(delivery.clone());
        }
        self.orchestrator = OrchestratorStatus::Running(address);
        actix::spawn(async move {
            let exit = ended.await;
            supervisor.do_send(OrchestratorEnded {
                orchestrator: child,
                exit,
            });
        });
    }

    fn start_worker(&self, worker: &ChildOf<J>, context: &mut Context<Self>) -> LiveWorker<J> {
        let start = J::CHILDREN.iter().find_map(|spec| match spec {
            ChildSpec::Worker(kind, start) if *kind == worker.kind => Some(start),
            _ => None,
        });
        let start = start.expect("a job declares each worker that it gives work to");
        let started = start(&self.job, worker, &self.watchdog);

        let supervisor = context.address();
        let worker = worker.clone();
        actix::spawn(async move {
            if let Err(error) = started.ended.await {
                supervisor.do_send(WorkerFailed { worker, error });
            }
        });
        LiveWorker {
            assign: started.assign,
            running: BTreeMap::new(),
        }
    }

    /// All the work whose end the rules have not heard of.
    fn under_way(&self) -> BTreeMap<WorkOf<J>, ChildOf<J>> {
        let mut under_way = self.lost_work.clone();
        under_way.extend(self.unacknowledged.iter().flat_map(Delivery::ended_work));
        for (worker, live) in &self.workers {
            under_way.extend(live.running.keys().map(|work| (work.clone(), worker.clone())));
        }
        under_way
    }

    /// Counts a child's failure, and gives the delay before its restart.
    fn count_failure(&mut self, child: &ChildOf<J>) -> Duration {
        let failures = self.failures.entry(child.clone()).or_default();
        let delay = RestartPolicy::delay(*failures);
        *failures += 1;
        tracing::debug!(%child, failures = *failures, "failed");
        delay
    }

    fn deliver(&mut self, report: SupervisorReport<J>, context: &mut Context<Self>) {
        while self.unacknowledged.front().is_some_and(Delivery::is_acknowledged) {
            self.unacknowledged.pop_front();
        }
        let delivery = Delivery::new(report);
        self.unacknowledged.push_back(delivery.clone());
        match &self.orchestrator {
            OrchestratorStatus::Running(orchestrator) => orchestrator.do_send(delivery),
            OrchestratorStatus::WindingUp(orchestrator) => self.restart_or_wind_up(orchestrator.clone(), context),
            OrchestratorStatus::Starting | OrchestratorStatus::Finished => {}
        }
    }

    /// The Supervisor has the journal only between one Orchestrator and the next.
    fn with_journal<T>(&self, use_journal: impl FnOnce(&mut JournalWriter<J>) -> T) -> T {
        let mut journal_slot = self.journal_slot.borrow_mut();
        use_journal(
            journal_slot
                .as_mut()
                .expect("the last Orchestrator gave the journal back"),
        )
    }

    fn is_work_due(&self) -> bool {
        self.with_journal(|writer| !writer.work_due().is_empty())
    }

    /// Goes on after the Orchestrator has failed. At the ceiling no work is due, but paid results must still be saved.
    fn restart_or_wind_up(&mut self, orchestrator: ChildOf<J>, context: &mut Context<Self>) {
        if !self.is_work_due() {
            self.cancel_all_work();
            let reports = self
                .unacknowledged
                .drain(..)
                .filter_map(|delivery| delivery.acknowledge())
                .collect();
            self.with_journal(|writer| writer.commit(reports));
        }
        if self.is_work_due() {
            self.orchestrator = OrchestratorStatus::Starting;
            let delay = self.count_failure(&orchestrator);
            context.run_later(delay, |supervisor, context| {
                supervisor.start_orchestrator(orchestrator, context)
            });
        } else if self.under_way().is_empty() {
            self.stop_children(context);
        } else {
            self.orchestrator = OrchestratorStatus::WindingUp(orchestrator);
        }
    }

    fn cancel_all_work(&self) {
        for running in self.workers.values().flat_map(|live| live.running.values()) {
            running.cancel();
        }
    }

    /// Stops the children in the reverse of their declared order, and then the Supervisor.
    fn stop_children(&mut self, context: &mut Context<Self>) {
        self.orchestrator = OrchestratorStatus::Finished;
        self.stop_first_children(J::CHILDREN, context);
    }

    fn stop_first_children(&mut self, children: &'static [ChildSpec<J>], context: &mut Context<Self>) {
        for (index, spec) in children.iter().enumerate().rev() {
            match spec {
                ChildSpec::Worker(kind, _) => self.workers.retain(|worker, _| worker.kind != *kind),
                // Its end is what stops the tree.
                ChildSpec::Orchestrator(_) => {}
                ChildSpec::ProgressReporter => {
                    let Some(reporter) = self.progress_reporter.take() else {
                        continue;
                    };
                    let stopped = reporter.send(StopReporting).into_actor(self);
                    context.wait(stopped.map(move |_, supervisor, context| {
                        supervisor.stop_first_children(&children[..index], context);
                    }));
                    return;
                }
                ChildSpec::Watchdog(_) => {
                    if let Some(thread) = self.watchdog_thread.take() {
                        thread.stop();
                    }
                }
            }
        }
        context.stop();
    }
}

impl<J: SupervisedJob> Actor for Supervisor<J> {
    type Context = Context<Self>;

    /// Work is still running here only if the Supervisor itself has failed.
    fn stopped(&mut self, _: &mut Context<Self>) {
        self.cancel_all_work();
    }
}

impl<J: SupervisedJob> Handler<StartChildren> for Supervisor<J> {
    type Result = ();

    fn handle(&mut self, _: StartChildren, context: &mut Context<Self>) {
        for spec in J::CHILDREN {
            match spec {
                ChildSpec::Watchdog(kind) => self.start_watchdog(ChildId::only(*kind), context),
                ChildSpec::ProgressReporter => self.start_progress_reporter(),
                ChildSpec::Orchestrator(kind) => self.start_orchestrator(ChildId::only(*kind), context),
                ChildSpec::Worker(..) => {}
            }
        }
    }
}

impl<J: SupervisedJob> Handler<Start<J>> for Supervisor<J> {
    type Result = ();

    fn handle(&mut self, Start { worker, work, task }: Start<J>, context: &mut Context<Self>) {
        let mut live = match self.workers.remove(&worker) {
            Some(live) => live,
            None => self.start_worker(&worker, context),
        };
        let (order, running) = WorkOrder::new({
            let supervisor = context.address();
            let worker = worker.clone();
            let work = work.clone();
            move |result| supervisor.do_send(Finished { worker, work, result })
        });
        (live.assign)(task, order);
        live.running.insert(work, running);
        self.workers.insert(worker, live);
    }
}

impl<J: SupervisedJob> Handler<Cancel<J>> for Supervisor<J> {
    type Result = ();

    fn handle(&mut self, Cancel { worker, work }: Cancel<J>, _: &mut Context<Self>) {
        if let Some(running) = self.workers.get(&worker).and_then(|live| live.running.get(&work)) {
            running.cancel();
        }
    }
}

impl<J: SupervisedJob> Handler<Retire<J>> for Supervisor<J> {
    type Result = ();

    fn handle(&mut self, Retire { worker }: Retire<J>, _: &mut Context<Self>) {
        // A worker that is still busy is retired again when that work ends.
        if self.workers.get(&worker).is_some_and(|live| live.running.is_empty()) {
            self.workers.remove(&worker);
        }
    }
}

impl<J: SupervisedJob> Handler<Finished<J>> for Supervisor<J> {
    type Result = ();

    fn handle(&mut self, finished: Finished<J>, context: &mut Context<Self>) {
        if let Some(live) = self.workers.get_mut(&finished.worker) {
            live.running.remove(&finished.work);
        }
        self.deliver(SupervisorReport::Finished(finished), context);
    }
}

impl<J: SupervisedJob> Handler<Crashed<J>> for Supervisor<J> {
    type Result = ();

    fn handle(&mut self, crashed: Crashed<J>, context: &mut Context<Self>) {
        for work in &crashed.lost_work {
            self.lost_work.remove(work);
        }
        self.deliver(SupervisorReport::Crashed(crashed), context);
    }
}

impl<J: SupervisedJob> Handler<Signalled<J>> for Supervisor<J> {
    type Result = ();

    fn handle(&mut self, command: Signalled<J>, context: &mut Context<Self>) {
        self.deliver(SupervisorReport::Signalled(command), context);
    }
}

impl<J: SupervisedJob> Handler<InboxChanged> for Supervisor<J> {
    type Result = ();

    /// Every commit reads the inbox, so nothing is lost while there is no Orchestrator.
    fn handle(&mut self, changed: InboxChanged, _: &mut Context<Self>) {
        if let OrchestratorStatus::Running(orchestrator) = &self.orchestrator {
            orchestrator.do_send(changed);
        }
    }
}

impl<J: SupervisedJob> Handler<WorkerFailed<J>> for Supervisor<J> {
    type Result = ();

    /// The crash is reported only once the worker's threads have ended, so its work never runs twice at once.
    fn handle(&mut self, WorkerFailed { worker, error }: WorkerFailed<J>, context: &mut Context<Self>) {
        let running = self
            .workers
            .remove(&worker)
            .map(|live| live.running)
            .unwrap_or_default();
        for (work, running_work) in &running {
            running_work.cancel();
            self.lost_work.insert(work.clone(), worker.clone());
        }
        let delay = self.count_failure(&worker);
        let supervisor = context.address();
        actix::spawn(async move {
            let mut lost_work = Vec::new();
            for (work, running_work) in running {
                running_work.until_ended().await;
                lost_work.push(work);
            }
            actix::clock::sleep(delay).await;
            supervisor.do_send(Crashed {
                child: worker,
                lost_work,
                error,
            });
        });
    }
}

impl<J: SupervisedJob> Handler<OrchestratorEnded<J>> for Supervisor<J> {
    type Result = ();

    fn handle(&mut self, OrchestratorEnded { orchestrator, exit }: OrchestratorEnded<J>, context: &mut Context<Self>) {
        match exit {
            Err(error) if self.is_work_due() || !self.under_way().is_empty() => {
                self.with_journal(|writer| writer.record_crash(J::crashed(&orchestrator, error)));
                self.restart_or_wind_up(orchestrator, context);
            }
            _ => self.stop_children(context),
        }
    }
}
