//! What a workflow finds out before any plan, or in place of one: a reproduction, a review, an answer or a design.
//! Doc comments on the reports' fields reach the agents, in their schemas.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::report::FindingSeverity;
use crate::model::answer;
use crate::model::ids::{Revision, Role};
use crate::model::independent_tests::WrittenTest;
use crate::model::proof_record::TestId;
use crate::model::receipt::CommandLogFile;

/// The most citations, findings and tests that one report may have together.
const MAX_ITEMS: usize = 200;

/// What a run has found out so far, before its plan or in place of one.
#[derive(Clone, Debug, Default)]
pub struct AnalysisState {
    /// The Reproducer's own tree, as it left it.
    pub draft: Option<Revision>,
    pub statement: Option<AnalysisStatement>,
    /// The runner's tries of a reproduction, since a person last gave the Reproducer something new.
    pub reproduction_tries: Vec<ReproductionResult>,
    /// The reproduction that held, once its tests are in the source.
    pub reproduction: Option<ReproductionResult>,
}

// A place in the source that a report rests on, with the code that is said to be there.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Citation")]
pub struct SourceCitation {
    /// Relative to the repository.
    pub file: String,
    /// From 1.
    pub line: usize,
    /// Code that begins on that line, word for word. It may go on over the next lines.
    pub quote: String,
}

// One finding of the Code Reviewer's, on a line of the change.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Comment")]
pub struct ReviewComment {
    pub severity: FindingSeverity,
    /// What is wrong, what it leads to, and how to mend it.
    pub finding: String,
    /// True if the change should not be merged until this is mended.
    pub blocking: bool,
    #[serde(flatten)]
    pub at: SourceCitation,
    /// True if the change removes that line, so that file and line are those of base_commit.
    #[serde(default)]
    pub removed: bool,
}

// The Reproducer's report.
#[derive(Deserialize, JsonSchema)]
#[schemars(rename = "Reproduction")]
pub struct ReproductionReport {
    status: ReproductionClaim,
    /// What you saw go wrong, and why. For NOT_REPRODUCED, what you tried and what happened instead.
    summary: String,
    /// The tests that fail because of the bug, by the test runner's own names.
    #[serde(default)]
    tests: Vec<String>,
    /// The lines of the product that are at fault, if you have found them.
    #[serde(default)]
    cause: Vec<SourceCitation>,
}

#[derive(Deserialize, JsonSchema, PartialEq)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
#[schemars(rename = "Reproduced")]
enum ReproductionClaim {
    Reproduced,
    NotReproduced,
}

// The Code Reviewer's report.
#[derive(Deserialize, JsonSchema)]
#[schemars(rename = "Critique")]
pub struct CodeReviewReport {
    /// What the change does, and your judgement of it.
    summary: String,
    #[serde(default)]
    findings: Vec<ReviewComment>,
    /// The tests that you have written in your copy, whether they pass or fail.
    #[serde(default)]
    tests: Vec<WrittenTest>,
}

// The Analyst's report: an answer or a design.
#[derive(Deserialize, JsonSchema)]
#[schemars(rename = "Essay")]
pub struct AnalystReport {
    /// In Markdown. Refer to code as path:line.
    text: String,
    /// The code that each of your statements about the project rests on.
    #[serde(default)]
    citations: Vec<SourceCitation>,
}

// The common form of a `ReproductionReport`, a `CodeReviewReport` and an `AnalystReport`.
/// Any of those three reports.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Statement")]
pub struct AnalysisStatement {
    pub text: String,
    pub citations: Vec<SourceCitation>,
    pub findings: Vec<ReviewComment>,
    /// Those that are said to fail. `None` if no failure is claimed.
    pub failing_tests: Option<Vec<String>>,
    /// Those that a Code Reviewer has written.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tests: Vec<WrittenTest>,
}

/// What the runner saw when it ran a Reproducer's tests on the untouched product.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Sighting")]
pub struct ReproductionResult {
    /// The source with those tests, and no other change.
    pub source: Revision,
    pub test_files: Vec<String>,
    /// Files of the product that were given tests within them.
    pub mixed_files: Vec<String>,
    /// The Reproducer's changes to the product, which were left out.
    pub dropped: Vec<String>,
    /// What failed every time.
    pub failures: Vec<BugSymptom>,
    /// Why this is no reproduction. Empty if it is one.
    pub objections: Vec<String>,
    pub logs: Vec<CommandLogFile>,
}

/// A test, or a whole suite, that fails because of the bug.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Symptom")]
pub struct BugSymptom {
    /// The test's name, or else the suite's command.
    pub name: String,
    /// Null for a suite that does not name its tests.
    pub test: Option<TestId>,
    pub output: String,
}

impl ReproductionReport {
    fn into_statement(self) -> AnalysisStatement {
        let failing_tests = (self.status == ReproductionClaim::Reproduced).then_some(self.tests);
        AnalysisStatement {
            text: self.summary,
            citations: self.cause,
            failing_tests,
            ..AnalysisStatement::default()
        }
    }
}

impl CodeReviewReport {
    fn into_statement(self) -> AnalysisStatement {
        AnalysisStatement {
            text: self.summary,
            findings: self.findings,
            tests: self.tests,
            ..AnalysisStatement::default()
        }
    }
}

impl AnalystReport {
    fn into_statement(self) -> AnalysisStatement {
        AnalysisStatement {
            text: self.text,
            citations: self.citations,
            ..AnalysisStatement::default()
        }
    }
}

impl AnalysisStatement {
    /// Reads the report of an analysis, or returns `None` for a role that makes none. The error is written for the
    /// agent that will repair the report.
    pub fn read(role: Role, answer: &str, binding: &str) -> Option<Result<AnalysisStatement, String>> {
        let statement = match role {
            Role::Reproducer => answer::read(answer, binding).map(ReproductionReport::into_statement),
            Role::CodeReviewer => answer::read(answer, binding).map(CodeReviewReport::into_statement),
            Role::Analyst => answer::read(answer, binding).map(AnalystReport::into_statement),
            _ => return None,
        };
        Some(statement.and_then(AnalysisStatement::well_formed))
    }

    fn well_formed(self) -> Result<AnalysisStatement, String> {
        if self.texts().any(|text| text.trim().is_empty()) {
            return Err("the report's text, or a finding's, is empty".to_owned());
        }
        if self.citations.len() + self.findings.len() + self.tests.len() + self.failing_tests.iter().flatten().count()
            > MAX_ITEMS
        {
            return Err(format!(
                "a report may list at most {MAX_ITEMS} things; keep those that matter most"
            ));
        }
        Ok(self)
    }

    pub fn texts(&self) -> impl Iterator<Item = &String> {
        [&self.text]
            .into_iter()
            .chain(self.findings.iter().map(|comment| &comment.finding))
    }
}

impl fmt::Display for SourceCitation {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.line)
    }
}

impl ReproductionResult {
    pub fn holds(&self) -> bool {
        self.objections.is_empty()
    }

    pub fn files(&self) -> Vec<String> {
        [&self.test_files[..], &self.mixed_files].concat()
    }

    pub fn tests(&self) -> impl Iterator<Item = &TestId> {
        self.failures.iter().flat_map(|symptom| &symptom.test)
    }
}
