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
pub struct FindingSummary {
    /// Changes with any byte of its file.
    pub id: String,
    /// Stays while its own line does, wherever that moves.
    pub fingerprint: String,
    /// A built-in one, or `scanner/rule`.
    pub assertion: String,
    pub target: Option<String>,
    pub class: RiskClass,
    pub line: Option<usize>,
    pub message: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ScanFinding {
    pub summary: FindingSummary,
    /// What its fingerprint shares with those of the same finding on identical lines.
    pub place: String,
    pub fix: Option<Fix>,
    /// Why no agent can be given it.
    pub obstacle: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Fix {
    Mode(u32),
    Edits(Vec<ByteEdit>),
}

/// Text for some bytes of the file that has this digest, and of no other.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ByteEdit {
    pub path: String,
    pub sha256: String,
    pub bytes: Range<usize>,
    pub text: String,
}

/// A finding that has no names yet.
#[derive(Default)]
pub struct RawFinding {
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
    pub fix: Option<Fix>,
    pub obstacle: Option<String>,
    /// Its target is nothing that a fix could change.
    pub is_foreign: bool,
}

impl std::ops::Deref for ScanFinding {
    type Target = FindingSummary;

    fn deref(&self) -> &FindingSummary {
        &self.summary
    }
}

impl FindingSummary {
    pub fn is_built_in(&self) -> bool {
        [FINAL_NEWLINE, RESTRICTIVE_MODE].contains(&self.assertion.as_str())
    }

    /// What it has in common with itself after an edit of its line.
    pub fn kind(&self) -> (&str, Option<&str>, String) {
        (&self.assertion, self.target.as_deref(), without_numbers(&self.message))
    }

    /// `path:line`
    pub fn location(&self) -> String {
        let line = self.line.map_or(String::new(), |line| format!(":{line}"));
        self.target.as_ref().map_or("the project".to_owned(), |target| format!("{target}{line}"))
    }

    /// `ruff/F401 in a.py:3`
    pub fn title(&self) -> String {
        format!("{} in {}", self.assertion, self.location())
    }
}

impl ScanFinding {
    pub fn edits(&self) -> &[ByteEdit] {
        if let Some(Fix::Edits(edits)) = &self.fix { edits } else { &[] }
    }

    /// Its target, and whatever else its fix changes.
    pub fn paths(&self) -> impl Iterator<Item = &String> {
        self.target.iter().chain(self.edits().iter().map(|edit| &edit.path))
    }
}

/// A message may give a line number or a length, and neither makes it another finding.
fn without_numbers(message: &str) -> String {
    let words = message.split(|c: char| !c.is_alphanumeric() && c != '_');
    words.filter(|word| !word.bytes().all(|byte| byte.is_ascii_digit())).collect::<Vec<_>>().join(" ")
}

/// Puts them in order, drops repeats, and gives each its names and its class. `raised` is a person's class for an assertion.
pub fn name(mut sightings: Vec<RawFinding>, raised: impl Fn(&str) -> Option<RiskClass>) -> Vec<ScanFinding> {
    let order = |one: &RawFinding| (one.target.clone(), one.at, one.assertion.clone(), one.message.clone());
    sightings.sort_by_cached_key(order);
    sightings.dedup_by_key(|one| order(one));
    let mut twins = BTreeMap::<String, usize>::new();
    let named = sightings.into_iter().map(|one| {
        let RawFinding { assertion, target, message, at, text, content, fix, obstacle, .. } = one;
        let place =
            digest(&(&assertion, &target, without_numbers(&message), Vec::from_iter(text.split_whitespace())), 16);
        let fingerprint =
            digest(&(&place, *twins.entry(place.clone()).and_modify(|count| *count += 1).or_default()), 16);
        let id = digest(&(&fingerprint, at, &message, content), 32);
        let line = at.map(|(line, _)| line);
        let summary = FindingSummary { id, fingerprint, assertion, target, class: RiskClass::R0, line, message };
        let mut finding = ScanFinding { summary, place, fix, obstacle };
        let own = if finding.fix.is_some() { RiskClass::R1 } else { RiskClass::R2 };
        let by_path = finding.paths().map(|path| RiskClass::of_path(path)).max().filter(|_| !one.is_foreign);
        let given =
            one.class.max(raised(&finding.assertion)).filter(|class| by_path.is_some() || *class > RiskClass::R4);
        finding.summary.class = by_path.map(|class| class.max(own)).max(given).unwrap_or(RiskClass::R0);
        finding
    });
    named.collect()
}

/// Drops each fix that overlaps or touches an earlier one. It comes back with fresh offsets after the next scan.
pub fn independent(mut batch: Vec<&ScanFinding>) -> Vec<&ScanFinding> {
    let mut taken = BTreeMap::<&str, Vec<&Range<usize>>>::new();
    batch.retain(|finding| {
        let is_free = finding.edits().iter().all(|edit| {
            let mut others = taken.get(edit.path.as_str()).into_iter().flatten();
            others.all(|other| other.end < edit.bytes.start || edit.bytes.end < other.start)
        });
        for edit in finding.edits().iter().filter(|_| is_free) {
            taken.entry(&edit.path).or_default().push(&edit.bytes);
        }
        is_free
    });
    batch
}
