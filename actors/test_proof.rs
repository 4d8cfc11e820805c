//! TestProof shows that tests fail before a change, and pass after it.

use std::sync::Arc;

use actix::prelude::*;
use tracing::debug_span;

use super::run_task::RunTask;
use super::worker::{WorkOrder, WorkerActor};
use crate::checks::CheckRunner;
use crate::host::faults;
use crate::jobs::run::rules::state::RunState;
use crate::jobs::run::rules::types::input::{RunInput, RunWork};
use crate::jobs::run::rules::types::proof_part::ProofPart;
use crate::jobs::run::work::dispatch;

/// The actor that runs a project's suite on the base and on the candidate.
pub struct TestProof {
    check_runner: Arc<CheckRunner>,
    /// How many proofs it has been asked for since it started.
    proofs: u32,
}

/// Asks for the proof of the current round's tests.
struct ProveTests {
    state: RunState,
    order: WorkOrder<RunInput>,
}

/// Asks whether a Reproducer's tests fail.
struct TryReproduction {
    state: RunState,
    order: WorkOrder<RunInput>,
}

/// Asks for the whole proof of the change that is under review.
struct VerifyChange {
    state: RunState,
    order: WorkOrder<RunInput>,
}

/// Asks what the tests of a Tester or a Code Reviewer show.
struct TryIndependentTests {
    state: RunState,
    order: WorkOrder<RunInput>,
}

impl Message for TryIndependentTests {
    type Result = ();
}

impl Message for ProveTests {
    type Result = ();
}

impl Message for TryReproduction {
    type Result = ();
}

impl Message for VerifyChange {
    type Result = ();
}

impl TestProof {
    pub fn new(check_runner: Arc<CheckRunner>) -> TestProof {
        TestProof {
            check_runner,
            proofs: 0,
        }
    }
}

impl Actor for TestProof {
    type Context = Context<Self>;
}

impl WorkerActor for TestProof {
    type Task = RunTask;
    type Input = RunInput;

    fn assign(worker: &Addr<Self>, RunTask { work, state }: RunTask, order: WorkOrder<RunInput>) {
        match work {
            RunWork::Prove(ProofPart::Tests) => worker.do_send(ProveTests { state, order }),
            RunWork::Reproduce => worker.do_send(TryReproduction { state, order }),
            RunWork::Verify => worker.do_send(VerifyChange { state, order }),
            RunWork::TryIndependentTests => worker.do_send(TryIndependentTests { state, order }),
            other => unreachable!("{other:?} is not work for the TestProof"),
        }
    }
}

impl Handler<ProveTests> for TestProof {
    type Result = ();

    fn handle(&mut self, ProveTests { state, order }: ProveTests, context: &mut Context<Self>) {
        self.proofs += 1;
        let span = debug_span!("prove", number = self.proofs);
        let check_runner = self.check_runner.clone();
        order.run_unpaid(context, span, move |cancel_token| {
            let result = dispatch::prove_tests(&check_runner, &state, cancel_token);
            faults::point("test_proof");
            result
        });
    }
}

impl Handler<TryReproduction> for TestProof {
    type Result = ();

    fn handle(&mut self, TryReproduction { state, order }: TryReproduction, context: &mut Context<Self>) {
        self.proofs += 1;
        let span = debug_span!("reproduce", number = self.proofs);
        let check_runner = self.check_runner.clone();
        order.run_unpaid(context, span, move |cancel_token| {
            let result = dispatch::try_reproduction(&check_runner, &state, cancel_token);
            faults::point("test_proof");
            result
        });
    }
}

impl Handler<VerifyChange> for TestProof {
    type Result = ();

    fn handle(&mut self, VerifyChange { state, order }: VerifyChange, context: &mut Context<Self>) {
        self.proofs += 1;
        let span = debug_span!("verify", number = self.proofs);
        let check_runner = self.check_runner.clone();
        order.run_unpaid(context, span, move |cancel_token| {
            let result = dispatch::verify(&check_runner, &state, cancel_token);
            faults::point("test_proof");
            result
        });
    }
}

impl Handler<TryIndependentTests> for TestProof {
    type Result = ();

    fn handle(&mut self, TryIndependentTests { state, order }: TryIndependentTests, context: &mut Context<Self>) {
        self.proofs += 1;
        let span = debug_span!("independent_tests", number = self.proofs);
        let check_runner = self.check_runner.clone();
        order.run_unpaid(context, span, move |cancel_token| {
            let result = dispatch::try_independent_tests(&check_runner, &state, cancel_token);
            faults::point("test_proof");
            result
        });
    }
}
