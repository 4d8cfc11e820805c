//! What the log of one finished test run says.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

/// The counts and the failures of one finished test run.
#[derive(Default, Serialize)]
pub struct BaselineRun {
    pub format: &'static str,
    pub tests: usize,
    pub files: usize,
    /// The number of tests that are skipped, or still to be written.
    pub disabled: usize,
    /// Each failure's diagnostic, by its identity.
    pub failures: BTreeMap<String, String>,
    /// Only JUnit XML names the tests that did not fail.
    #[serde(skip)]
    pub(super) ran: BTreeSet<String>,
}
