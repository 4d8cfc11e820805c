//! The runner's own record of the commands that it executed.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::ids::Revision;
use super::sandbox::{SandboxBackend, SandboxDenial};

/// The runner's record of one command that it executed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Receipt {
    pub command: String,
    /// `None` if it was stopped.
    pub exit_code: Option<i32>,
    pub timed_out: bool,
    pub duration_ms: u64,
    /// The output, as a path below the run's folder.
    pub log: String,
    pub log_sha256: String,
    /// The end of the output.
    pub tail: String,
    /// The first real error in the output of a command that failed, if one can be made out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub first_error: Option<String>,
    /// The tests that it fails on, if its runner names them.
    #[serde(default, skip_serializing_if = "FailedTests::is_empty")]
    pub failed_tests: FailedTests,
    /// `None` if it had no sandbox.
    #[serde(default)]
    pub tool_containment: Option<SandboxBackend>,
    /// What it failed on that its sandbox kept from it.
    #[serde(default)]
    pub denials: Vec<SandboxDenial>,
    /// Why it was stopped, if that was for a limit other than time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stopped_because: Option<String>,
    /// The farm's worker that ran it. `None` for this machine.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub worker: Option<String>,
}

impl Receipt {
    pub fn passed(&self) -> bool {
        self.exit_code == Some(0)
    }

    pub fn failure(&self) -> String {
        format!("`{}` failed ({}):\n{}", self.command, self.ending(), self.explanation())
    }

    /// Why it failed in the project's own terms: each failing test, or else the first error. It is empty if neither
    /// is known.
    pub fn causes(&self) -> Vec<String> {
        if self.failed_tests.is_empty() {
            Vec::from_iter(self.first_error.clone())
        } else {
            self.failed_tests.describe()
        }
    }

    /// The causes of its failure, and then the end of its output if that says more.
    pub fn explanation(&self) -> String {
        let causes = self.causes().join("\n");
        if causes.is_empty() {
            self.tail.clone()
        } else if self.tail.lines().all(|line| causes.contains(line.trim())) {
            causes
        } else {
            format!("{causes}\n\nThe output ends:\n{}", self.tail)
        }
    }

    /// `exit 1`, or `timed out`.
    pub fn ending(&self) -> String {
        match self.exit_code {
            Some(code) => format!("exit {code}"),
            None if self.timed_out => "timed out".to_owned(),
            None => match &self.stopped_because {
                Some(why) => format!("stopped: {why}"),
                None => "stopped".to_owned(),
            },
        }
    }
}

/// The tests that fail in one run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct FailedTests {
    pub count: usize,
    /// The first few, in the order in which they ran.
    pub first: Vec<FailedTest>,
}

/// A test that fails, with what it says.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct FailedTest {
    pub name: String,
    pub message: String,
}

impl FailedTests {
    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    /// Each test with its message, and then how many were left out.
    pub fn describe(&self) -> Vec<String> {
        let mut described = Vec::new();
        for FailedTest { name, message } in &self.first {
            described.push(format!("{name}: {}", message.replace('\n', "\n  ")));
        }
        if self.count > self.first.len() {
            described.push(format!("{} more tests fail.", self.count - self.first.len()));
        }
        described
    }
}

/// Why a check is run, which decides what its failure means.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "Origin")]
pub enum CheckOrigin {
    /// The approved validation plan.
    Plan,
    /// The `checks` setting.
    Setting,
    /// The `setup-command`, which only shows here when it fails on a changed manifest.
    Setup,
    /// The project's suite, which passed before the work began.
    Suite,
    /// The Tester cited it. A failure rejects the Tester's report.
    Cited,
    /// The project's suite, which failed before the work began and so cannot block it.
    FailingSuite,
}

impl CheckOrigin {
    /// Whether a failure is a defect in the work.
    pub fn is_required(self) -> bool {
        !matches!(self, CheckOrigin::Cited | CheckOrigin::FailingSuite)
    }
}

/// A command that the runner is to execute in a clean copy, and why.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Check {
    pub command: String,
    pub origin: CheckOrigin,
}

/// The receipt of one check, and why the check was run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Checked")]
pub struct CheckResult {
    pub origin: CheckOrigin,
    #[serde(flatten)]
    pub receipt: Receipt,
    /// It had passed on this source already, and was not executed again.
    pub reused: bool,
    /// The old tests that failed its first run. The receipt is of a later one.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub flaky: Vec<String>,
}

/// The results of all of a round's checks on one source.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ReplayedChecks {
    pub source: Revision,
    pub checks: Vec<CheckResult>,
}

impl ReplayedChecks {
    pub fn failures(&self) -> impl Iterator<Item = &CheckResult> {
        self.checks
            .iter()
            .filter(|check| check.origin != CheckOrigin::FailingSuite && !check.receipt.passed())
    }

    pub fn receipt(&self, command: &str) -> Option<&Receipt> {
        self.checks
            .iter()
            .map(|check| &check.receipt)
            .find(|receipt| receipt.command == command)
    }
}

/// A run's output, as a path below the run's folder.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Log")]
pub struct CommandLogFile {
    pub purpose: String,
    pub duration_ms: u64,
    pub log: String,
    pub log_sha256: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub worker: Option<String>,
}
