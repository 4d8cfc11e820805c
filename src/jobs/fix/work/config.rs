//! What a person has set for a scan or a fix.

use serde::Serialize;

use crate::git::repository::Repository;
use crate::jobs::fix::rules::class::RiskClass;
use crate::jobs::fix::rules::finding::{FINAL_NEWLINE, MISSING_TEST, RESTRICTIVE_MODE};
use crate::jobs::fix::rules::selection::FindingFilter;
use crate::model::settings::{Route, Settings};

/// What a person has set. It is read once, from their checkout, and never from a candidate.
pub struct FixConfig {
    pub repository: Repository,
    pub settings: Settings,
    /// How the Fixer is launched. The policy and the contracts hold this too, but without its secrets.
    pub fixer_route: Option<Route>,
    pub challenger_route: Option<Route>,
    pub profile: ScanProfile,
    /// The `format-command`. `None` leaves it to the project's files to show the formatter.
    pub format_command: Option<String>,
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
    /// The scanners that the project configures. It is `None` where a person has named the scanners, even as none.
    #[serde(skip)]
    pub detected: Option<Vec<String>>,
    #[serde(skip_serializing_if = "FindingFilter::is_empty")]
    pub filter: FindingFilter,
}

impl ScanProfile {
    /// The scanners to run.
    pub fn commands(&self) -> &[String] {
        self.detected.as_ref().unwrap_or(&self.scanners)
    }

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
