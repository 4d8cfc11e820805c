//! A finding, the fix that comes with it, and the two names that it goes by.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::class::RiskClass;
use crate::model::ids::digest;

pub const FINAL_NEWLINE: &str = "final-newline";
pub const RESTRICTIVE_MODE: &str = "restrictive-mode";
pub const MISSING_TEST: &str = "missing-test";

/// What a person, a script or a contract is told of a finding.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ScanFindingSummary {
    /// The id changes with any byte of its file.
    pub id: String,
    /// The fingerprint stays the same while the finding's own line does, wherever that line moves.
    pub fingerprint: String,
    /// The name of a built-in assertion, or `scanner/rule`.
    pub assertion: String,
    pub target: Option<String>,
    pub class: RiskClass,
    pub line: Option<usize>,
    pub message: String,
}

/// A finding with all that the loop needs to act on it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ScanFinding {
    pub summary: ScanFindingSummary,
    /// What its fingerprint shares with those of the same finding on identical lines.
    pub place: String,
    pub fix: Option<SuggestedFix>,
    #[serde(default)]
    pub grade: FixGrade,
    /// Why no agent can be given it.
    pub obstacle: Option<String>,
    /// A filter or a baseline leaves it out. It is kept so that it is not taken for some fix's doing.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_passed_over: bool,
}

/// What it takes for a scanner's own fix to go in.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FixGrade {
    /// Its scanner says that it keeps the code's behaviour.
    Safe,
    /// So its scanner says, but it changes which modules are loaded, or in what order. It goes in only where there is a suite.
    SafeWithASuite,
    /// A passing test has to execute the code that it changes.
    #[default]
    NeedsTests,
    /// It is only ever suggested, for this reason.
    Withheld(String),
}

impl FixGrade {
    pub fn is_safe(&self) -> bool {
        matches!(self, FixGrade::Safe | FixGrade::SafeWithASuite)
    }
}

/// The exact change that comes with a finding: a new mode for its file, or edits.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum SuggestedFix {
    Mode(u32),
    Edits(Vec<ByteEdit>),
}

/// A replacement for a range of bytes. It applies only to a file that has this digest.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ByteEdit {
    pub path: String,
    pub sha256: String,
    pub bytes: Range<usize>,
    pub text: String,
}

/// A finding as a scanner or an assertion reports it, before it has an id and a fingerprint.
#[derive(Default)]
pub struct RawScanFinding {
    pub assertion: String,
    pub target: Option<String>,
    pub message: String,
    /// Its line and column.
    pub at: Option<(usize, usize)>,
    /// The text of that line.
    pub text: String,
    /// A digest of its file.
    pub content: String,
    /// The class that its scanner gives it.
    pub class: Option<RiskClass>,
    pub fix: Option<SuggestedFix>,
    pub grade: FixGrade,
    pub obstacle: Option<String>,
    /// Its target is nothing that a fix could change.
    pub is_foreign: bool,
}

impl std::ops::Deref for ScanFinding {
    type Target = ScanFindingSummary;

    fn deref(&self) -> &ScanFindingSummary {
        &self.summary
    }
}

impl ScanFindingSummary {
    pub fn is_built_in(&self) -> bool {
        [FINAL_NEWLINE, RESTRICTIVE_MODE].contains(&self.assertion.as_str())
    }

    /// The parts of a finding that stay the same when its line is edited.
    pub fn kind(&self) -> (&str, Option<&str>, String) {
        (&self.assertion, self.target.as_deref(), without_numbers(&self.message))
    }

    /// Where the finding is, as `path:line`.
    pub fn location(&self) -> String {
        let line = self.line.map_or(String::new(), |line| format!(":{line}"));
        self.target
            .as_ref()
            .map_or("the project".to_owned(), |target| format!("{target}{line}"))
    }

    /// A short name for the finding, such as `ruff/F401 in a.py:3`.
    pub fn title(&self) -> String {
        format!("{} in {}", self.assertion, self.location())
    }
}

impl ScanFinding {
    pub fn edits(&self) -> &[ByteEdit] {
        if let Some(SuggestedFix::Edits(edits)) = &self.fix {
            edits
        } else {
            &[]
        }
    }

    /// Its target, and whatever else its fix changes.
    pub fn paths(&self) -> impl Iterator<Item = &String> {
        self.target.iter().chain(self.edits().iter().map(|edit| &edit.path))
    }
}

/// A message may give a line number or a length, and neither makes it another finding.
fn without_numbers(message: &str) -> String {
    let words = message.split(|c: char| !c.is_alphanumeric() && c != '_');
    words
        .filter(|word| !word.bytes().all(|byte| byte.is_ascii_digit()))
        .collect::<Vec<_>>()
        .join(" ")
}

/// Puts findings in order, drops repeats, and gives each its id, its fingerprint and its class.
/// `raised` gives the least class that a person has set for an assertion.
pub fn name(mut raw_findings: Vec<RawScanFinding>, raised: impl Fn(&str) -> Option<RiskClass>) -> Vec<ScanFinding> {
    let order = |raw: &RawScanFinding| (raw.target.clone(), raw.at, raw.assertion.clone(), raw.message.clone());
    raw_findings.sort_by_cached_key(order);
    raw_findings.dedup_by_key(|raw| order(raw));

    let mut seen_at_place = BTreeMap::<String, usize>::new();
    let mut findings = Vec::with_capacity(raw_findings.len());
    for raw in raw_findings {
        let RawScanFinding {
            assertion,
            target,
            message,
            at,
            text,
            content,
            class,
            fix,
            grade,
            obstacle,
            is_foreign,
        } = raw;
        let words: Vec<_> = text.split_whitespace().collect();
        let place = digest(&(&assertion, &target, without_numbers(&message), words), 16);
        // The same finding on identical lines is told apart by how many came before it.
        let seen = seen_at_place.entry(place.clone()).or_default();
        let fingerprint = digest(&(&place, *seen), 16);
        *seen += 1;
        let id = digest(&(&fingerprint, at, &message, content), 32);
        let line = at.map(|(line, _)| line);
        let given_class = class.max(raised(&assertion));
        let summary = ScanFindingSummary {
            id,
            fingerprint,
            assertion,
            target,
            class: RiskClass::R0,
            line,
            message,
        };
        let mut finding = ScanFinding {
            summary,
            place,
            fix,
            grade,
            obstacle,
            is_passed_over: false,
        };
        finding.summary.class = class_of(&finding, given_class, is_foreign);
        findings.push(finding);
    }
    findings
}

/// `given` is the class that the scanner or a person has asked for.
fn class_of(finding: &ScanFinding, given: Option<RiskClass>, is_foreign: bool) -> RiskClass {
    match finding.paths().map(|path| RiskClass::of_path(path)).max() {
        Some(by_path) if !is_foreign => {
            let by_fixer = if finding.fix.is_some() {
                RiskClass::R1
            } else {
                RiskClass::R2
            };
            by_path.max(by_fixer).max(given.unwrap_or(RiskClass::R0))
        }
        // With no file to change, only the classes that are not about files apply.
        _ => given.filter(|class| *class > RiskClass::R4).unwrap_or(RiskClass::R0),
    }
}

/// Drops each fix that overlaps or touches an earlier one. It comes back with fresh offsets after the next scan.
pub fn independent(mut batch: Vec<&ScanFinding>) -> Vec<&ScanFinding> {
    let mut taken = BTreeMap::<&str, Vec<&Range<usize>>>::new();
    batch.retain(|finding| {
        let is_free = finding.edits().iter().all(|edit| {
            let mut others = taken.get(edit.path.as_str()).into_iter().flatten();
            others.all(|other| other.end < edit.bytes.start || edit.bytes.end < other.start)
        });
        if is_free {
            for edit in finding.edits() {
                taken.entry(&edit.path).or_default().push(&edit.bytes);
            }
        }
        is_free
    });
    batch
}
