//! What a project's suite shows before any change: its tests, its failures, and what would keep a proof from being made.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::proof_record::TestOutcomeCounts;
use super::receipt::{FailedTests, Receipt};
use super::sandbox::SandboxDenial;

/// One run of the whole suite on the untouched source, made as a proof makes it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SuiteTrial {
    pub commands: Vec<String>,
    /// The tests that were seen by name.
    pub counts: TestOutcomeCounts,
    pub duration_ms: u64,
    pub failed_tests: FailedTests,
    /// The failures that are no one test's, such as a file that does not load or a step that fails.
    pub errors: Vec<String>,
    /// Null if nothing is known to stand in the way of a proof.
    pub gap: Option<ProofGap>,
}

/// Why a change could not be proven with the suite as it is.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ProofGap {
    pub kind: ProofGapKind,
    pub cause: String,
    /// What would mend it.
    pub advice: String,
    /// This is set if widening the sandbox would mend it.
    pub denial: Option<SandboxDenial>,
}

/// The kind of a gap, which decides whether a run stops for it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ProofGapKind {
    /// The project has no suite, or one with no test in it. The work may well add the first.
    NoTests,
    /// The suite passes, and no runner in it names its tests.
    NoNames,
    /// The suite, or a step of it, fails without a result for its tests. The work may be to mend that.
    NoResults,
    /// Tests lack something that the user's checkout has, and a proof would stop at that.
    OutOfReach,
}

/// What a run keeps of its preflight.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PreflightedSuite {
    /// Its command is the one that is run again as a check on the result.
    #[serde(flatten)]
    pub receipt: Receipt,
    /// Release 0.1.0 did not record it.
    #[serde(default)]
    pub trial: Option<SuiteTrial>,
}

impl SuiteTrial {
    pub fn of_no_suite() -> SuiteTrial {
        SuiteTrial {
            gap: Some(ProofGap::new(
                ProofGapKind::NoTests,
                "No test suite was found or named. Unless the work adds tests, its result will be unproven.",
                "If the project has tests, name their command: --test-command CMD, or test-command in \
                 .autocode/config.toml.",
            )),
            ..SuiteTrial::default()
        }
    }

    /// Such as `12 tests by name in 2.3 s: 11 passed, 1 failed, 0 skipped`.
    pub fn summary(&self) -> String {
        let TestOutcomeCounts {
            passed,
            failed,
            skipped,
            ..
        } = self.counts;
        let seconds = self.duration_ms as f64 / 1000.;
        match passed + failed + skipped {
            0 => format!("no test by name in {seconds:.1} s"),
            1 => format!("1 test by name in {seconds:.1} s: {}", self.counts),
            count => format!("{count} tests by name in {seconds:.1} s: {}", self.counts),
        }
    }

    /// Each error, and then each failing test with its message.
    pub fn failures(&self) -> Vec<String> {
        [self.errors.clone(), self.failed_tests.describe()].concat()
    }
}

impl ProofGap {
    pub fn new(kind: ProofGapKind, cause: impl Into<String>, advice: impl Into<String>) -> ProofGap {
        ProofGap {
            kind,
            cause: cause.into(),
            advice: advice.into(),
            denial: None,
        }
    }
}
