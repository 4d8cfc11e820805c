//! A failure that a run has met, known again by its output.

use std::sync::LazyLock;

use regex_lite::Regex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::model::ids::{AttemptId, IncidentId};

/// One round that failed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Failure")]
pub struct FailedRound {
    pub incident: IncidentId,
    pub summary: String,
    /// A digest of what a person could change to give the same repair a new chance.
    pub conditions: String,
}

/// One failure, with every round that has ended in it.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[schemars(rename = "Incident")]
pub struct FailureIncident {
    #[serde(flatten)]
    pub latest: FailedRound,
    /// The attempt behind each round that ended in it: the Tester's if one was called, or else the Builder's.
    pub seen_in: Vec<AttemptId>,
}

/// The failure that the current task is to mend.
#[derive(Clone, Debug)]
pub struct RepairTarget {
    pub failure: FailedRound,
    /// An earlier repair under the same conditions has already left it as it was.
    pub is_repeat: bool,
    pub is_allowed: bool,
}

/// `text` without what differs between two runs of one failure.
pub fn without_incidentals(text: &str) -> String {
    const INCIDENTAL: [&str; 7] = [
        r#"[^\s'"=(]*/(tmp|var/folders|autocode/[^/]+/slots)/[^\s'"):]*"#,
        r"(\b(in|after|took|time:?) +| \(|\t)\d+(\.\d+)? ?(ns|µs|us|ms|s|secs?|seconds?)\b",
        r"\d{4}-\d\d-\d\d|\d\d:\d\d:\d\d(\.\d+)?",
        r"0x[0-9a-f]+|\b[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\b",
        // A comment above the failure moves its line.
        r"(\.[a-z]+|localhost|127\.0\.0\.1):\d+(:\d+)?",
        r"\b(line|pid|port|seed|duration_ms)[ :=]+[\d.]+",
        r"' \(\d+\)",
    ];
    static PATTERN: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(&format!("(?i){}", INCIDENTAL.join("|"))).expect("the pattern is valid"));
    PATTERN
        .replace_all(text, "")
        .split_whitespace()
        .collect::<Vec<_>>()
        .join(" ")
}
