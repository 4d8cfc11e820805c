//! Puts a candidate through the verifier, beside the tree that it was made from.

use std::collections::BTreeMap;

use anyhow::Result;
use parking_lot::Mutex;

use super::error::FixError;
use super::runners::FixConfig;
use crate::checks::CheckRunner;
use crate::host::process::cancel::CancelToken;
use crate::jobs::fix::rules::class::RiskClass;
use crate::jobs::fix::rules::contract::{FixContract, Fixer};
use crate::jobs::fix::rules::machine::FixStopReason;
use crate::jobs::fix::rules::record::{Candidate, FixVerification, RejectionCause};
use crate::model::ids::{Revision, TreeId};
use crate::proof::fix_check::{FixCheck, SuiteResult};

/// What one invocation has measured, so that an accepted candidate's run is the next attempt's baseline.
#[derive(Default)]
pub struct Measurements {
    standings: Mutex<BTreeMap<TreeId, SuiteResult>>,
    toolchain: Mutex<Option<Vec<String>>>,
}

pub struct CandidateCheck<'a> {
    pub setup: &'a FixConfig,
    pub check_runner: &'a CheckRunner,
    pub known: &'a Measurements,
    pub contract: &'a FixContract,
    pub before: &'a Revision,
    /// Whether that is the user's own code, with no fix in it yet.
    pub is_base: bool,
    pub cancel_token: &'a CancelToken,
}

impl CandidateCheck<'_> {
    /// Stops the loop, before anything is paid for, if no test could speak against a fix that is not our own.
    pub fn ensure_able(&self) -> Result<(), FixError> {
        let mut verifier = FixCheck::open(self.check_runner, self.before, self.cancel_token, &self.setup.progress)?;
        let before = self.baseline(&mut verifier, self.before)?;
        if self.contract.fixer == Fixer::BuiltIn {
            return Ok(());
        }
        let foreign = if before.passed() > 0 && self.is_base { verifier.foreign_import(self.before)? } else { None };
        verifier.blindness(&before)?.or(foreign).map_or(Ok(()), |why| Err(unsafe_verifier(&why)))
    }

    /// Fills `record` in, whether or not it then fails with a `Rejection`.
    pub fn run(
        &self,
        after: &Revision,
        candidate: &Candidate,
        record: &mut Option<FixVerification>,
    ) -> Result<(), FixError> {
        let mut verifier = FixCheck::open(self.check_runner, after, self.cancel_token, &self.setup.progress)?;
        let record =
            record.insert(FixVerification { candidate: candidate.inventory.clone(), ..FixVerification::default() });
        let outcome = self.judge(&mut verifier, after, candidate.class, record);
        record.logs = verifier.into_logs();
        outcome
    }

    fn judge(
        &self,
        verifier: &mut FixCheck,
        after: &Revision,
        class: RiskClass,
        record: &mut FixVerification,
    ) -> Result<(), FixError> {
        // A first test may be all that shows which runner a project has.
        let chooser = if self.contract.test_for.is_some() { after } else { self.before };
        let mut old = self.baseline(verifier, chooser)?;
        if class == RiskClass::R3 && old.passed() == 0 {
            return Err(RejectionCause::Policy.because("R3 needs the whole suite, and no test passes here").into());
        }
        if class == RiskClass::R3 {
            // The set-up has been made from the candidate's build files, and would now serve the baseline too.
            old.forbid_reruns();
        }
        let mut new = verifier.candidate(after, &old)?;
        let stale = verifier.stale_code(&old, &new)?;
        if let Some(why) = stale.as_ref().filter(|_| self.contract.fixer != Fixer::BuiltIn) {
            return Err(unsafe_verifier(why));
        }
        let broken = verifier.regressions(&mut old, &mut new, self.contract.test_for.is_some())?;
        let mut standings = self.known.standings.lock();
        *standings = [(self.before.tree.clone(), old.clone()), (after.tree.clone(), new.clone())].into();
        drop(standings);
        record.tests_passed = if stale.is_some() { 0 } else { new.passed() };
        record.toolchain = self.toolchain(verifier, &new)?;
        record.first_failures = old.failures();
        record.failed_before = record.first_failures.len();
        record.first_failures.truncate(5);
        if let Some(broken) = broken {
            return Err(RejectionCause::Regression.because(format!("it breaks what passed: {broken}")).into());
        }
        if let Some(target) = &self.contract.test_for {
            let caught = verifier.catch_a_mutant(after, [&old, &new], target)?;
            record.mutant_caught = Some(caught.map_err(|why| RejectionCause::WeakTest.because(why))?);
        }
        Ok(())
    }

    fn baseline(&self, verifier: &mut FixCheck, chooser: &Revision) -> Result<SuiteResult, FixError> {
        let known = self.known.standings.lock().get(&self.before.tree).cloned();
        let standing = verifier.baseline(self.before, chooser, known, self.is_base)?;
        *self.known.standings.lock() = [(self.before.tree.clone(), standing.clone())].into();
        Ok(standing)
    }

    fn toolchain(&self, verifier: &mut FixCheck, standing: &SuiteResult) -> Result<Vec<String>, FixError> {
        let mut known = self.known.toolchain.lock();
        // A new test or a new set-up may bring another.
        if known.is_none() || self.contract.test_for.is_some() || self.contract.class == RiskClass::R3 {
            let versions = verifier.toolchain(standing)?;
            let boundary =
                self.check_runner.backend().map(|found| format!("{} {}", found.backend, found.backend_version));
            let boundary = boundary.or(self.setup.is_uncontained.then(|| "no boundary".to_owned()));
            let root =
                self.setup.verifier_image.clone().unwrap_or_else(|| format!("this machine, {}", verifier.conditions()));
            *known = Some(boundary.into_iter().chain([root]).chain(versions).collect());
        }
        Ok(known.clone().unwrap_or_default())
    }
}

fn unsafe_verifier(why: &str) -> FixError {
    let detail = format!(
        "The project's tests could miss a regression in the verifier: {why}\nMend that, or name the suite with \
         --test-command. With --test-command '' fixes are accepted untested."
    );
    FixStopReason::UnsafeVerifier.because(detail).into()
}
