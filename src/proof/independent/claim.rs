//! What a trial of independent tests is given.

use crate::model::ids::Revision;
use crate::model::independent_tests::{IndependentTest, TestDraft, WrittenTest};
use crate::model::proof_record::SurvivingMutant;

/// The independent tests that are to be tried, and the change that they are about.
pub struct IndependentClaim<'a> {
    pub base: &'a Revision,
    pub candidate: &'a Revision,
    /// The tests of earlier rounds that still count.
    pub earlier: Vec<IndependentTest>,
    /// The candidate with those tests laid over it.
    pub with_earlier: Revision,
    /// The tests that the latest report names.
    pub written: Vec<WrittenTest>,
    /// The copy of that report's agent, before and after its work.
    pub draft: Option<&'a TestDraft>,
    pub survivors: &'a [SurvivingMutant],
    /// The checks that the result must pass with the tests in it. `None` if nothing is to be committed now.
    pub checks: Option<Vec<String>>,
}
