//! The reasons for which a proof is no pass, each with its verdict and its advice.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// One reason for which a proof is no pass.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Reason {
    pub code: ReasonCode,
    pub message: String,
    /// A failure's own words.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub detail: String,
    /// The flags with which a person accepts it, or provides what is missing.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub flags: Vec<String>,
}

/// The kind of a reason, which decides its verdict and its advice.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "Code")]
pub enum ReasonCode {
    TestFails,
    PassesOnBase,
    Unstable,
    Regression,
    ForcedPass,
    CheckFails,
    LifecycleFails,
    NoChange,
    NoRunner,
    RunnerFailed,
    NoTests,
    NotRun,
    TestChanged,
    SupportDoesTheWork,
    ChangeNotExercised,
    WrittenForTests,
    IgnoredDependency,
    LeavesPackage,
    OutOfReach,
    FailsDifferently,
    StepUnverified,
    StaleCopy,
    NotRepeatable,
}

impl ReasonCode {
    pub fn verdict(self) -> ProofVerdict {
        use ReasonCode::*;
        match self {
            TestFails | Unstable | Regression | ForcedPass | CheckFails | LifecycleFails => ProofVerdict::Fail,
            _ => ProofVerdict::Unverified,
        }
    }

    /// What the author of the change can do about it.
    pub fn advice(self) -> &'static str {
        match self {
            ReasonCode::TestFails | ReasonCode::Regression | ReasonCode::CheckFails | ReasonCode::LifecycleFails => {
                "Mend the code."
            }
            ReasonCode::PassesOnBase | ReasonCode::NoTests => {
                "Add a test that fails without the change. A change that keeps the behaviour as it is needs --preserve."
            }
            ReasonCode::Unstable => "Make the test give one result. Another try would prove nothing.",
            ReasonCode::NotRepeatable => {
                "Make the test give one result, alone and with the others, or name other proving tests with --test."
            }
            ReasonCode::ForcedPass => "Remove whatever turns a failure into a pass.",
            ReasonCode::NoChange => "Make the change.",
            ReasonCode::NoRunner => {
                "Name the suite with --test-command. Any runner will do that writes JUnit XML to {junit}."
            }
            ReasonCode::RunnerFailed => "Make the suite run to its end in a clean copy, with no network.",
            ReasonCode::NotRun => "Check its name, and what skips it or keeps it out of the suite.",
            ReasonCode::TestChanged => "Keep the test as it was.",
            ReasonCode::SupportDoesTheWork => {
                "Do the work in the product, and put a new input in a fixture of its own."
            }
            ReasonCode::ChangeNotExercised => "Have a test call the changed code, and assert on what it does.",
            ReasonCode::WrittenForTests => "Make the code behave the same with and without a test.",
            ReasonCode::IgnoredDependency => "Commit that file.",
            ReasonCode::LeavesPackage => "Move that to a change of its own, or widen --package.",
            ReasonCode::OutOfReach => {
                "Provide what the tests lack, or name them with --allow-test-change to do without them."
            }
            ReasonCode::FailsDifferently => "Make the test pass, or leave it as it was.",
            ReasonCode::StepUnverified => "Mend that step, or give a --test-command without it.",
            ReasonCode::StaleCopy => {
                "Have the tests run the source itself: install it in editable form, or build it with --setup-command."
            }
        }
    }

    /// Whether a person can wave it through, by naming the test or the file.
    pub fn can_be_allowed(self) -> bool {
        matches!(
            self,
            ReasonCode::TestChanged
                | ReasonCode::SupportDoesTheWork
                | ReasonCode::WrittenForTests
                | ReasonCode::NotRun
                | ReasonCode::FailsDifferently
        )
    }
}

impl Reason {
    /// What tells one failure from another. A transcript's name does not.
    pub fn seen(&self) -> String {
        format!(
            "{} {}",
            self.message,
            if self.code == ReasonCode::LifecycleFails {
                ""
            } else {
                &self.detail
            }
        )
    }
}

/// What a proof comes to. The worst of its reasons decides.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum ProofVerdict {
    Pass,
    Unverified,
    Fail,
}
