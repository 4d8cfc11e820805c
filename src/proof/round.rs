//! The proofs that a run asks for.

use anyhow::{Context, Result};

use super::bench::{Bench, patience_after};
use super::change::Change;
use super::measure::Survey;
use super::selection::settle_route;
use super::syntax::Language;
use super::verify::{self, Proof};
use super::{lifecycle, mutation, reproduction, standalone, volatile};
use crate::farm::Farm;
use crate::host::leash::Leash;
use crate::run::pause::Pause;
use crate::run::proving::{self, Part, Proved};
use crate::run::reason::Code;
use crate::run::state::State;
use crate::run::verification::{Claim, Mutation, Verification};

/// The whole proof of the change that is under review.
pub fn of_a_review(farm: &Farm, state: &State, leash: &Leash) -> Result<Verification> {
    let (base, candidate) = (state.start.origin().clone(), state.source.clone());
    let (tests, guards, allowed) = Default::default();
    let claim = Claim { base, candidate, tests, guards, needs_a_proven_test: true, allowed };
    let outcome = standalone::run(farm, &claim, &[], !state.settings.skips_mutation, leash, &|_| {});
    // Nobody can mend the commit that is under review, so that it breaks the set-up is a result.
    outcome.or_else(|error| {
        let Some(pause @ Pause::SetupFailed(_)) = error.downcast_ref() else { return Err(error) };
        let mut record = Verification::default();
        record.object(Code::RunnerFailed, pause.row(state).cause, "");
        Ok(record)
    })
}

/// One part of the proof of the current round.
pub fn prove(farm: &Farm, state: &State, part: Part, leash: &Leash) -> Result<Proved> {
    let claim = proving::claim(state).context("no proof is due")?;
    let change = || Change::between(&farm.repository, &claim.base, &claim.candidate);
    let open = |revision| Bench::open(farm, revision, leash, &|_| {});
    Ok(match part {
        Part::Tests => {
            let adds_code = || {
                anyhow::Ok(
                    farm.repository
                        .changes(&claim.base.tree, &claim.candidate.tree)?
                        .iter()
                        .any(|change| Language::of(&change.path).is_some()),
                )
            };
            Proved::Tests(Box::new(match state.baseline.is_some() || adds_code()? {
                true => {
                    let mut bench = open(&claim.base)?;
                    let Proof { mut record, suite, stop } = verify::run(&mut bench, &claim, &change()?)?;
                    if let Some(pause) = stop {
                        return Err(pause.into());
                    }
                    if let Some(seen) = &state.study.reproduction {
                        reproduction::hold_to(seen, &mut bench, &suite, &claim, &mut record)?;
                    }
                    record
                }
                false => {
                    let mut record = Verification::default();
                    record.object(Code::NoRunner, verify::NO_RUNNER, "");
                    record
                }
            }))
        }
        Part::Mutation => {
            let proof = state.execution.round.proof.as_ref().context("nothing is proven yet")?;
            Proved::Mutation(mutate(&mut open(&claim.candidate)?, &change()?, proof)?)
        }
        Part::Lifecycle => {
            let (mut bench, declared) = (open(&claim.candidate)?, proving::declarations(state));
            let observed =
                declared.iter().map(|one| lifecycle::observe(&mut bench, &claim.base, &claim.candidate, one));
            Proved::Lifecycle(observed.collect::<Result<_>>()?)
        }
    })
}

/// The calls of a suite hold its variables, and so are in no journal. They are recorded again here.
fn mutate(bench: &mut Bench, change: &Change, proof: &Verification) -> Result<Mutation> {
    const PURPOSE: &str = "the suite, ahead of its mutants";
    let (side, offer) = (&change.candidate, bench.offer(&change.candidate)?);
    let mut measured = Survey { side, offer: &offer, inherited: &[], purpose: PURPOSE, is_base: false }.run(bench)?;
    let tests: Vec<_> = proof.proven().map(|test| test.id.clone()).collect();
    if tests.iter().any(|test| !measured.results.tests.contains_key(test)) {
        measured.rerun(bench, 0, PURPOSE)?;
        measured.suite.varying_names = volatile::learn(&measured.results, &measured.reruns[0]);
    }
    settle_route(bench, &side.revision, &mut measured.suite, &tests, PURPOSE, patience_after(measured.took))?;
    mutation::run(bench, change, &measured.suite, proof)
}
