//! A Builder's claim that a test of the Tester's is wrong. The Resolver hears it once, and after that a person does.

use super::RunTransition;
use crate::jobs::run::rules::state::independent;
use crate::jobs::run::rules::types::event::RunEvent;
use crate::jobs::run::rules::types::findings::FindingLedger;
use crate::jobs::run::rules::types::independent::{UnsettledDispute, finding_of};
use crate::jobs::run::rules::types::pause::Pause;
use crate::jobs::run::rules::types::report::{BuildStatus, ResolverRemedy, TestDispute};
use crate::jobs::run::rules::types::step::RunStep;
use crate::model::ids::{Role, list};
use crate::model::independent_tests::IndependentTest;

impl RunTransition {
    /// The disputes under their tests' whole names, without those of tests that are withdrawn already. The error is for
    /// the Builder that will repair its report.
    pub(super) fn check_disputes(&self, disputes: &[TestDispute]) -> Result<Vec<TestDispute>, String> {
        let tests = &self.state.independent_tests;
        let failing = independent::blocking(&self.state);
        let mut checked = Vec::new();
        for dispute in disputes {
            let Some(test) = test_named(&dispute.test, failing.iter().copied()) else {
                if test_named(&dispute.test, tests.all.iter()).is_some() {
                    continue;
                }
                return Err(format!(
                    "disputes: {} is none of the Tester's failing tests ({}); to object to any other, say BLOCKED",
                    dispute.test,
                    list(failing.iter().map(|test| &test.name))
                ));
            };
            if dispute.reason.trim().is_empty() {
                return Err(format!("disputes: {} has no reason", dispute.test));
            }
            checked.push(TestDispute {
                test: test.name.clone(),
                reason: dispute.reason.clone(),
            });
        }
        Ok(checked)
    }

    pub(super) fn dispute(&mut self, disputes: Vec<TestDispute>) {
        let earlier = &self.state.independent_tests.disputed;
        let is_repeated = disputes.iter().any(|dispute| earlier.contains(&dispute.test));
        self.emit(RunEvent::Disputed(disputes));
        if is_repeated || !self.can_pay_for_a_diagnosis() {
            self.settle_disputes();
        } else {
            self.move_to(RunStep::Stage(Role::Resolver));
        }
    }

    /// Follows the Resolver's ruling. Where it has made none, a person is asked.
    pub(super) fn settle_disputes(&mut self) {
        let round = self.state.round();
        let disputes = round.disputes.clone();
        let diagnosis = round.diagnosis.clone();
        let ruling = diagnosis.as_ref().filter(|found| found.action == ResolverRemedy::Retry);
        let disputed = || {
            let failing = self.state.independent_tests.failing();
            failing.filter(|test| disputes.iter().any(|dispute| dispute.test == test.name))
        };
        let Some(ruling) = ruling else {
            let unsettled = disputes.iter().filter_map(|dispute| {
                let test = test_named(&dispute.test, disputed())?;
                Some(UnsettledDispute {
                    test: test.name.clone(),
                    reason: dispute.reason.clone(),
                    finding: FindingLedger::id_for_the_runner(&finding_of(test)),
                })
            });
            let pause = Pause::Dispute {
                disputes: unsettled.collect(),
                diagnosis: diagnosis.map(|found| found.diagnosis),
            };
            self.emit(RunEvent::DisputesHeard { withdrawn: Vec::new() });
            self.move_to(RunStep::Stage(Role::Builder));
            return self.pause(pause);
        };

        let wrong = ruling
            .wrong_tests
            .iter()
            .filter_map(|name| test_named(name, disputed()));
        let withdrawn: Vec<_> = wrong.map(|test| test.name.clone()).collect();
        let none_stands = disputes.iter().all(|dispute| withdrawn.contains(&dispute.test));
        let build = self.state.assignment().build.as_ref();
        let is_built = build.is_some_and(|build| build.status == BuildStatus::Done);
        self.emit(RunEvent::DisputesHeard { withdrawn });
        self.move_to(RunStep::Stage(if none_stands && is_built {
            Role::Tester
        } else {
            Role::Builder
        }));
    }
}

/// The test that has this name, or else the first whose name ends so.
pub(super) fn test_named<'a>(
    name: &str,
    among: impl Iterator<Item = &'a IndependentTest>,
) -> Option<&'a IndependentTest> {
    let name = name.trim();
    let is_meant =
        |test: &&IndependentTest| !name.is_empty() && (test.name.ends_with(name) || name.ends_with(&test.name));
    among.filter(is_meant).min_by_key(|test| test.name != name)
}
