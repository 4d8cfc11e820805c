//! The reasons for which a proof is no pass, each with its verdict and its advice.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// One reason for which a proof is no pass.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Reason")]
pub struct ProofReason {
    pub code: ProofReasonCode,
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
pub enum ProofReasonCode {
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
    ResultNotChecked,
    WrittenForTests,
    IgnoredDependency,
    LeavesPackage,
    OutOfReach,
    FailsDifferently,
    StepUnverified,
    StaleCopy,
    NotRepeatable,
    HeldOutFails,
    HeldOutNotRun,
    SpecialCased,
    ConflictLeft,
}

impl ProofReasonCode {
    pub fn verdict(self) -> ProofVerdict {
        use ProofReasonCode::*;
        match self {
            TestFails | Unstable | Regression | ForcedPass | CheckFails | LifecycleFails | HeldOutFails => {
                ProofVerdict::Fail
            }
            _ => ProofVerdict::Unverified,
        }
    }

    /// What the author of the change can do about it.
    pub fn advice(self) -> &'static str {
        match self {
            ProofReasonCode::TestFails
            | ProofReasonCode::Regression
            | ProofReasonCode::CheckFails
            | ProofReasonCode::LifecycleFails => "Mend the code.",
            ProofReasonCode::PassesOnBase | ProofReasonCode::NoTests => {
                "Add a test that fails without the change. A change that keeps the behaviour as it is needs --preserve."
            }
            ProofReasonCode::Unstable => "Make the test give one result. Another try would prove nothing.",
            ProofReasonCode::NotRepeatable => {
                "Make the test give one result, alone and with the others, or name other proving tests with --test."
            }
            ProofReasonCode::ForcedPass => "Remove whatever turns a failure into a pass.",
            ProofReasonCode::NoChange => "Make the change.",
            ProofReasonCode::NoRunner => {
                "Name the suite with --test-command. Any runner will do that writes JUnit XML to {junit}."
            }
            ProofReasonCode::RunnerFailed => "Make the suite run to its end in a clean copy, with no network.",
            ProofReasonCode::NotRun => "Check its name, and what skips it or keeps it out of the suite.",
            ProofReasonCode::TestChanged => "Keep the test as it was.",
            ProofReasonCode::SupportDoesTheWork => {
                "Do the work in the product, and put a new input in a fixture of its own."
            }
            ProofReasonCode::ChangeNotExercised => "Have a test call the changed code, and assert on what it does.",
            ProofReasonCode::ResultNotChecked => {
                "Have a test compare what the changed code does with an expected value that is written out."
            }
            ProofReasonCode::WrittenForTests => "Make the code behave the same with and without a test.",
            ProofReasonCode::IgnoredDependency => "Commit that file.",
            ProofReasonCode::LeavesPackage => "Move that to a change of its own, or widen --package.",
            ProofReasonCode::OutOfReach => {
                "Provide what the tests lack, or name them with --allow-test-change to do without them."
            }
            ProofReasonCode::FailsDifferently => "Make the test pass, or leave it as it was.",
            ProofReasonCode::StepUnverified => "Mend that step, or give a --test-command without it.",
            ProofReasonCode::HeldOutFails => "Mend the code, so that it does all that was asked.",
            ProofReasonCode::HeldOutNotRun => {
                "Each held-out test must load and run with the project's own command, from its place in the folder."
            }
            ProofReasonCode::SpecialCased => "Make the change hold for every input of that kind.",
            ProofReasonCode::ConflictLeft => "Resolve the conflict, and take its markers out.",
            ProofReasonCode::StaleCopy => {
                "Have the tests run the source itself: install it in editable form, or build it with --setup-command."
            }
        }
    }

    /// Whether a person can wave it through, by naming the test or the file.
    pub fn can_be_allowed(self) -> bool {
        matches!(
            self,
            ProofReasonCode::TestChanged
                | ProofReasonCode::SupportDoesTheWork
                | ProofReasonCode::WrittenForTests
                | ProofReasonCode::NotRun
                | ProofReasonCode::FailsDifferently
                | ProofReasonCode::SpecialCased
                | ProofReasonCode::ResultNotChecked
        )
    }
}

impl ProofReason {
    /// The lines of the detail that say more than the message does.
    pub fn detail_lines(&self) -> impl Iterator<Item = &str> {
        let lines = self.detail.lines();
        lines.filter(|line| !line.trim().is_empty() && *line != self.message)
    }

    /// The lines of the detail that show a test's old and new assertions.
    pub fn old_and_new(&self) -> impl Iterator<Item = &str> {
        let lines = self.detail.lines();
        lines.take_while(|line| line.starts_with("Old: ") || line.starts_with("New: "))
    }

    /// The tests and files that a person would name with `--allow-test-change` in order to accept it.
    pub fn allowable_tests(&self) -> Vec<String> {
        let values = self
            .flags
            .iter()
            .filter_map(|flag| flag.strip_prefix("--allow-test-change "));
        values.filter_map(shlex::split).flatten().collect()
    }

    /// What tells one failure from another. A transcript's name does not.
    pub fn seen(&self) -> String {
        format!(
            "{} {}",
            self.message,
            if self.code == ProofReasonCode::LifecycleFails {
                ""
            } else {
                &self.detail
            }
        )
    }
}

/// The message for a guard that passes only on the candidate.
pub fn guard_fails_on_the_base(name: &str) -> String {
    format!("The guard {name} fails on the base.")
}

/// What a proof comes to. The worst of its reasons decides.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum ProofVerdict {
    Pass,
    Unverified,
    Fail,
}
