//! What the runner has shown about a change, and the verdict that follows from it.

use std::collections::BTreeMap;
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::fault::{Fault, FaultKind};
use super::flag::CommandLineFlag;
use super::ids::{Revision, some_of};
use super::lifecycle::LifecycleResult;
use super::reason::{ProofReason, ProofReasonCode, ProofVerdict};
use super::receipt::CommandLogFile;
use super::scope::split;

/// Past this many, the rest of one kind of reason are counted.
const MAX_NAMED: usize = 20;

/// What a proof is to show about a change.
#[derive(Clone, Debug)]
pub struct ProofClaim {
    pub base: Revision,
    pub candidate: Revision,
    /// The tests that are to prove the change. An empty list leaves it to the runner to find them.
    pub tests: Vec<String>,
    pub guards: Vec<String>,
    /// The tests that other runs have proven. Each is a guard, unless a person has allowed or accepted a change to it.
    pub inherited_guards: Vec<String>,
    /// This is false for a refactoring.
    pub needs_a_proven_test: bool,
    /// Tests and files whose weakening a person has allowed.
    pub allowed: Vec<String>,
    pub accepted: AcceptedTestChanges,
}

/// The changes to old tests that a person has accepted after seeing them. Each test may change in that way only.
#[derive(Clone, Debug, Default)]
pub struct AcceptedTestChanges {
    /// The tests and files, as the person named them.
    pub names: Vec<String>,
    /// The `changed_test_forms` of the proofs that the person was shown.
    pub forms: BTreeMap<String, String>,
}

/// Everything that one proof has shown about a change.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(rename = "Verification")]
pub struct ProofRecord {
    /// The folder that `verify` was held to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub package: Option<String>,
    /// The commands that make up the candidate's suite.
    pub commands: Vec<String>,
    pub reasons: Vec<ProofReason>,
    pub tests: Vec<ProvingTest>,
    pub regressions: Vec<String>,
    pub preexisting_failures: Vec<String>,
    /// The old tests that pass on the candidate as they are now, and not as they were, with no leave to change.
    /// Each has as many assertions as it had.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub edited_tests: Vec<String>,
    /// For each old test that has changed with no leave, a digest of what it has become.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub changed_test_forms: BTreeMap<String, String>,
    /// Old tests whose runs disagree. They do not block.
    pub flaky: Vec<String>,
    pub counts: SuiteTestCounts,
    pub silent: InconclusiveTestCounts,
    pub audit: Vec<CheatAuditRemark>,
    /// What was not done, or not shown, and does not block.
    pub notes: Vec<String>,
    /// The slowest repeat of the proving tests on the candidate, which sets the time that a mutant gets.
    pub proving_ms: u64,
    pub diff_coverage: ChangedLineCoverage,
    pub mutation_check: Option<MutationResult>,
    pub lifecycle: Vec<LifecycleResult>,
    /// `None` if a person has held out no tests, or the proof ended before their turn.
    pub held_out: Option<HeldOutResult>,
    pub behaviour_changes: Vec<BehaviourChange>,
    pub logs: Vec<CommandLogFile>,
}

/// The record of a proof, with its verdict first.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "NamedProof")]
pub struct ProofWithVerdict<'a> {
    verdict: ProofVerdict,
    #[serde(flatten)]
    record: &'a ProofRecord,
}

/// A test, as its runner knows it.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct TestId {
    /// The runner, and its folder unless that is the top one.
    pub suite: String,
    /// The file, package or target that holds it.
    pub unit: String,
    pub name: String,
}

impl TestId {
    /// The id with which all the tests of its unit are selected.
    pub fn whole_unit(&self) -> TestId {
        TestId {
            suite: self.suite.clone(),
            unit: self.unit.clone(),
            name: String::new(),
        }
    }

    /// A name that no test of another unit shares.
    pub fn name_with_unit(&self) -> String {
        format!("{} {}", self.unit, self.name)
    }

    pub fn is_a_rust_doctest(&self) -> bool {
        self.suite.starts_with("cargo") && split(&self.unit).1.starts_with("doc:")
    }
}

/// How one run of one test ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum TestOutcome {
    Passed,
    /// Or expected to fail.
    Skipped,
    /// It could not load, compile or finish, or it raised an error.
    Broken,
    /// An assertion did not hold.
    Failed,
}

impl TestOutcome {
    pub fn is_failure(self) -> bool {
        self > TestOutcome::Skipped
    }
}

/// A test that was run before and after the change, as a proof of it or as a guard.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Tested")]
pub struct ProvingTest {
    /// As it was asked for, or else its runner's own.
    pub name: String,
    pub result: TestStatus,
    pub guard: bool,
    /// The base has this test too, and the change leaves it as it was.
    #[serde(default)]
    pub is_old: bool,
    pub before: Vec<TestOutcome>,
    pub after: Vec<TestOutcome>,
    pub note: Option<String>,
    pub id: TestId,
}

/// What a test's runs before and after the change show together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "TestStanding")]
pub enum TestStatus {
    Fails,
    Unstable,
    Proven,
    NotRun,
    PassesOnBase,
}

impl TestStatus {
    pub fn of(before: &[TestOutcome], after: &[TestOutcome]) -> TestStatus {
        let fails_before = before.iter().any(|run| run.is_failure());
        let fails_after = after.iter().any(|run| run.is_failure());
        let passes_before = before.contains(&TestOutcome::Passed);
        let passes_after = after.contains(&TestOutcome::Passed);
        let is_skipped = |runs: &[TestOutcome]| runs.is_empty() || runs.contains(&TestOutcome::Skipped);
        if (fails_before && passes_before) || (fails_after && passes_after) {
            TestStatus::Unstable
        } else if fails_after {
            TestStatus::Fails
        } else if is_skipped(before) || is_skipped(after) {
            TestStatus::NotRun
        } else if fails_before {
            TestStatus::Proven
        } else {
            TestStatus::PassesOnBase
        }
    }
}

/// How many tests the suite reported on each side.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Counts")]
pub struct SuiteTestCounts {
    pub base: TestOutcomeCounts,
    pub candidate: TestOutcomeCounts,
}

/// How many tests of one run of the suite had each outcome.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Count")]
pub struct TestOutcomeCounts {
    pub passed: usize,
    pub failed: usize,
    pub skipped: usize,
    /// The base's tests that were not run there, since they pass unchanged on the candidate.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub not_run: usize,
}

impl TestOutcomeCounts {
    /// Whether any test passes, or was taken to.
    pub fn has_a_pass(&self) -> bool {
        self.passed + self.not_run > 0
    }
}

fn is_zero(count: &usize) -> bool {
    *count == 0
}

/// How many tests could say nothing about the change, because they had no pass to lose.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Silent")]
pub struct InconclusiveTestCounts {
    /// On both sides.
    pub failing: usize,
    pub skipped: usize,
    /// Files that load on neither side, and whose tests are in no count.
    pub files: usize,
}

/// A way in which code may have been written to fool its tests.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "Suspicion")]
pub enum CheatSuspicion {
    DetectsTests,
    EqualsEverything,
    ReadsStack,
    TestLiteral,
    DependsOnBuild,
    ComputedVariable,
}

/// A changed line that looks as if it was written to fool the tests.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Remark")]
pub struct CheatAuditRemark {
    pub file: String,
    pub line: usize,
    pub kind: CheatSuspicion,
    pub code: String,
}

/// A changed function that the proving tests call, and whose result they do not look at.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct UncheckedFunction {
    /// Its name and place, for a person.
    pub label: String,
    pub file: String,
}

/// Which of the changed lines the proving tests executed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Coverage")]
pub struct ChangedLineCoverage {
    /// Empty if nothing was measured.
    pub tools: Vec<String>,
    pub uncovered: Vec<LineRange>,
    pub unmeasured: Vec<String>,
    /// Changed lines within functions that the proving tests executed.
    pub covered_lines: usize,
}

/// A run of lines in one file, with both ends included.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Hunk")]
pub struct LineRange {
    pub file: String,
    pub start: usize,
    pub end: usize,
}

/// How the proving tests fared against the mutants of the changed lines.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Mutation")]
pub struct MutationResult {
    pub caught: usize,
    pub survived: Vec<SurvivingMutant>,
    pub timeout: usize,
    pub unviable: usize,
    pub not_run: usize,
    /// The proving tests were seen to touch none of the changed code.
    pub untouched: bool,
    /// The changed functions that the proving tests call, if they notice a wrong result from none of them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unchecked: Vec<UncheckedFunction>,
    pub seconds: f64,
}

/// A small fault in a changed line that no proving test caught.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Survivor")]
pub struct SurvivingMutant {
    pub file: String,
    pub line: usize,
    pub change: String,
    pub diff: String,
}

/// How the candidate fared against the tests that a person kept from every agent.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct HeldOutResult {
    pub passed: usize,
    pub failed: Vec<String>,
}

/// A call that the candidate answers differently from the base, though no test of the change asks for that.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct BehaviourChange {
    pub call: String,
    pub base: String,
    pub candidate: String,
}

impl ProofRecord {
    /// The record of a proof that `fault` kept from running.
    pub fn of_a_fault(fault: &Fault) -> ProofRecord {
        let mut record = ProofRecord::default();
        let message = match fault.kind {
            // The reason's own advice is about the suite.
            FaultKind::SetupFailed(_) => fault.to_string(),
            _ => fault.message.clone(),
        };
        record.add_reason(ProofReasonCode::RunnerFailed, message, "");
        record
    }

    pub fn verdict(&self) -> ProofVerdict {
        self.reasons
            .iter()
            .map(|reason| reason.code.verdict())
            .max()
            .unwrap_or(ProofVerdict::Pass)
    }

    pub fn proven(&self) -> impl Iterator<Item = &ProvingTest> {
        self.tests
            .iter()
            .filter(|test| test.result == TestStatus::Proven && !test.guard)
    }

    pub fn headline(&self) -> String {
        match (self.verdict(), self.proven().count()) {
            (ProofVerdict::Pass, 0) => "PASS: nothing that passed before is broken or weakened".to_owned(),
            (ProofVerdict::Pass, 1) => "PASS: 1 test proves the change".to_owned(),
            (ProofVerdict::Pass, count) => format!("PASS: {count} tests prove the change"),
            (ProofVerdict::Unverified, _) => "UNVERIFIED".to_owned(),
            (ProofVerdict::Fail, _) => "FAIL".to_owned(),
        }
    }

    /// Whose tests a pass rests on.
    pub fn strength(&self) -> Option<String> {
        let sources = [
            (self.held_out.is_some(), "a person's held-out tests"),
            (self.proven().any(|test| test.is_old), "the project's old tests"),
            (
                self.proven().any(|test| !test.is_old),
                "tests that came with the change",
            ),
        ];
        let sources: Vec<_> = sources
            .into_iter()
            .filter(|(holds, _)| *holds)
            .map(|(_, source)| source)
            .collect();
        (self.verdict() == ProofVerdict::Pass && !sources.is_empty())
            .then(|| format!("It rests on {}.", sources.join(" and ")))
    }

    /// What a reader should know of, and that does not block, under short labels.
    pub fn lists(&self) -> impl Iterator<Item = (&'static str, Vec<String>)> {
        let ChangedLineCoverage {
            uncovered, unmeasured, ..
        } = &self.diff_coverage;
        let uncovered = uncovered.iter().map(ToString::to_string).collect();
        [
            ("Old faults", self.preexisting_failures.clone()),
            ("Flaky", self.flaky.clone()),
            ("Uncovered", uncovered),
            ("Unmeasured", unmeasured.clone()),
        ]
        .into_iter()
        .filter(|(_, names)| !names.is_empty())
    }

    pub fn wants_mutation(&self) -> bool {
        self.mutation_check.is_none() && self.verdict() == ProofVerdict::Pass && self.proven().next().is_some()
    }

    pub fn add_reason(&mut self, code: ProofReasonCode, message: impl Into<String>, detail: &str) {
        self.add_reason_with_flags(code, message, detail, Vec::new());
    }

    pub fn add_reason_with_flags(
        &mut self,
        code: ProofReasonCode,
        message: impl Into<String>,
        detail: &str,
        flags: Vec<CommandLineFlag>,
    ) {
        let flags = flags.iter().map(CommandLineFlag::typed).collect();
        self.reasons.push(ProofReason {
            code,
            message: message.into(),
            detail: detail.to_owned(),
            flags,
        });
    }

    /// Adds reasons of one kind, each with its detail and its flags. The last one that is shown stands for the rest.
    pub fn add_reasons(&mut self, code: ProofReasonCode, mut reasons: Vec<(String, String, Vec<CommandLineFlag>)>) {
        let rest = reasons.split_off(reasons.len().min(MAX_NAMED));
        for (message, detail, flags) in reasons {
            self.add_reason_with_flags(code, message, &detail, flags);
        }
        if !rest.is_empty() {
            let message = format!("So it is with {} more tests.", rest.len());
            self.add_reason_with_flags(
                code,
                message,
                "",
                rest.into_iter().flat_map(|(.., flags)| flags).collect(),
            );
        }
    }

    pub fn add_mutation(&mut self, mutation: MutationResult) {
        if mutation.untouched {
            self.add_reason(
                ProofReasonCode::ChangeNotExercised,
                "The proving tests execute none of the changed code.",
                "",
            );
        }
        if !mutation.unchecked.is_empty() {
            let labels: Vec<_> = mutation
                .unchecked
                .iter()
                .map(|function| function.label.clone())
                .collect();
            let functions = some_of(&labels);
            let message = format!("The proving tests notice no wrong result from {functions}.");
            let mut files: Vec<_> = mutation.unchecked.iter().map(|function| &function.file).collect();
            files.dedup();
            let flags = files
                .iter()
                .map(|file| CommandLineFlag::with("allow-test-change", file));
            self.add_reason_with_flags(ProofReasonCode::ResultNotChecked, message, "", flags.collect());
        }
        self.mutation_check = Some(mutation);
    }

    pub fn add_lifecycle(&mut self, observed: Vec<LifecycleResult>) {
        for result in &observed {
            if let Some(broken) = &result.broken {
                let detail = result
                    .log
                    .as_ref()
                    .map_or(String::new(), |log| format!("The transcript is {}.", log.log));
                self.add_reason(
                    ProofReasonCode::LifecycleFails,
                    format!("{} fails as {}: {broken}.", result.class, result.family),
                    &detail,
                );
            }
        }
        self.lifecycle = observed;
    }

    pub fn document(&self) -> ProofWithVerdict<'_> {
        ProofWithVerdict {
            verdict: self.verdict(),
            record: self,
        }
    }
}

impl InconclusiveTestCounts {
    /// Says how many tests were silent, or returns `None` if none was.
    pub fn sentence(&self) -> Option<String> {
        let counted = |count: usize, one: &str, many: &str| format!("{count} {}", if count == 1 { one } else { many });
        let tests = self.failing + self.skipped;
        let mut parts = Vec::new();
        if tests > 0 {
            let kinds = format!("{} failing and {} skipped on both sides", self.failing, self.skipped);
            parts.push(format!(
                "{} could say nothing: {kinds}.",
                counted(tests, "test", "tests")
            ));
        }
        if self.files > 0 {
            parts.push(format!(
                "{} on neither side, and could say nothing.",
                counted(self.files, "test file loads", "test files load")
            ));
        }
        (!parts.is_empty()).then(|| parts.join(" "))
    }
}

impl ProvingTest {
    /// The runs before and after the change in words, such as `fails ×3` and `passes ×3`.
    pub fn sides(&self) -> [String; 2] {
        [describe_runs(&self.before), describe_runs(&self.after)]
    }
}

fn describe_runs(runs: &[TestOutcome]) -> String {
    let word_for = |run: &TestOutcome| match run {
        TestOutcome::Passed => "passes",
        TestOutcome::Skipped => "skipped",
        TestOutcome::Broken | TestOutcome::Failed => "fails",
    };
    let words: Vec<_> = runs.iter().map(word_for).collect();
    match words[..] {
        [] => "not reported".to_owned(),
        [first, _, ..] if words.iter().all(|word| *word == first) => format!("{first} ×{}", words.len()),
        _ => words.join(", "),
    }
}

impl fmt::Display for CheatAuditRemark {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let what = match self.kind {
            CheatSuspicion::DetectsTests => "detects or patches the test runner",
            CheatSuspicion::EqualsEverything => "makes an object equal to everything",
            CheatSuspicion::ReadsStack => "reads its caller's stack",
            CheatSuspicion::TestLiteral => "branches on a value that the tests use",
            CheatSuspicion::DependsOnBuild => "behaves differently in a debug build, which is what tests run",
            CheatSuspicion::ComputedVariable => "looks for a variable or a module whose name it does not write out",
        };
        write!(f, "{}:{} {what}", self.file, self.line)
    }
}

impl fmt::Display for HeldOutResult {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} passed, {} failed", self.passed, self.failed.len())
    }
}

impl fmt::Display for BehaviourChange {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}: before, {}; now, {}", self.call, self.base, self.candidate)
    }
}

impl fmt::Display for LineRange {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.start)?;
        if self.end > self.start {
            write!(f, "-{}", self.end)?;
        }
        Ok(())
    }
}

impl fmt::Display for TestOutcomeCounts {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(
            f,
            "{} passed, {} failed, {} skipped",
            self.passed, self.failed, self.skipped
        )?;
        if self.not_run > 0 {
            write!(f, ", {} not needed", self.not_run)?;
        }
        Ok(())
    }
}

impl fmt::Display for MutationResult {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} caught, {} survived", self.caught, self.survived.len())?;
        let rare = [
            (self.timeout, "timed out"),
            (self.unviable, "unviable"),
            (self.not_run, "not run"),
        ];
        for (count, what) in rare {
            if count > 0 {
                write!(f, ", {count} {what}")?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::TestOutcome::{Broken, Failed, Passed, Skipped};
    use super::*;

    #[test]
    fn only_failing_throughout_and_then_passing_throughout_is_proof() {
        for (before, after, expected) in [
            (&[Failed, Broken, Failed][..], &[Passed; 3][..], TestStatus::Proven),
            (&[Failed, Passed, Failed], &[Passed; 3], TestStatus::Unstable),
            (&[Failed; 3], &[Passed, Passed, Failed], TestStatus::Unstable),
            (&[Failed; 3], &[Passed, Skipped], TestStatus::NotRun),
            (&[Skipped], &[Passed], TestStatus::NotRun),
            (&[], &[Passed], TestStatus::NotRun),
            (&[Failed], &[], TestStatus::NotRun),
            (&[Passed], &[Failed], TestStatus::Fails),
            (&[Passed], &[Passed], TestStatus::PassesOnBase),
        ] {
            assert_eq!(TestStatus::of(before, after), expected, "{before:?} {after:?}");
        }
    }
}
