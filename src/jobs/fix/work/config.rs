//! What a person has set for a scan or a fix.

use serde::Serialize;

use crate::git::repository::Repository;
use crate::jobs::fix::rules::class::RiskClass;
use crate::jobs::fix::rules::finding::{FINAL_NEWLINE, MISSING_TEST, RESTRICTIVE_MODE};
use crate::model::settings::{Route, Settings};

/// What a person has set. It is read once, from their checkout, and never from a candidate.
pub struct FixConfig {
    pub repository: Repository,
    pub settings: Settings,
    /// How the Fixer is launched. The policy and the contracts hold this too, but without its secrets.
    pub fixer_route: Option<Route>,
    pub profile: ScanProfile,
    pub verifier_image: Option<String>,
    pub is_uncontained: bool,
    /// This is called with a few words on each step as it starts.
    pub progress: Box<dyn Fn(&str) + Send + Sync>,
}

/// What counts as a finding.
#[derive(Clone, Serialize)]
pub struct ScanProfile {
    pub assertions: Vec<&'static str>,
    /// Commands, or the names of known scanners.
    pub scanners: Vec<String>,
    /// A pattern for assertions, and the least class that a person gives them.
    pub classes: Vec<(String, RiskClass)>,
}

impl ScanProfile {
    /// The built-in assertions that a word of the `profile` setting stands for.
    pub fn named(word: &str) -> Option<&'static [&'static str]> {
        match word {
            "default" => Some(&[FINAL_NEWLINE, RESTRICTIVE_MODE]),
            "all" => Some(&[FINAL_NEWLINE, RESTRICTIVE_MODE, MISSING_TEST]),
            "none" => Some(&[]),
            FINAL_NEWLINE => Some(&[FINAL_NEWLINE]),
            RESTRICTIVE_MODE => Some(&[RESTRICTIVE_MODE]),
            MISSING_TEST => Some(&[MISSING_TEST]),
            _ => None,
        }
    }
}
