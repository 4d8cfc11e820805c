//! What a person lets one invocation of the loop do, and how much.

use serde::{Deserialize, Serialize};

use super::class::RiskClass;
use crate::model::ids::digest;
use crate::model::person::Person;
use crate::model::scope::fits;
use crate::model::settings::Route;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FixPolicy {
    /// Zero is no limit.
    pub limits: FixAmounts,
    pub allows_r3: bool,
    pub has_a_setup: bool,
    /// The R4 tokens that `by` has given.
    pub tokens: Vec<String>,
    pub by: Option<Person>,
    /// Patterns for the assertions whose findings must not remain.
    pub no_go: Vec<String>,
    /// `None` asks no agent.
    pub route: Option<Route>,
    /// What the scanners, the set-up and the checks run, and what widens their sandbox.
    pub commands: Vec<String>,
    pub allowances: Vec<String>,
}

/// Whole numbers, since a record's digest must survive being written and read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FixAmounts {
    pub attempts: u64,
    pub files: u64,
    pub lines: u64,
    pub bytes: u64,
    pub milliseconds: u64,
    pub micro_usd: u64,
}

impl FixAmounts {
    /// Each with the flag that sets its limit, and how many of it make one of that flag's unit.
    pub fn each(self) -> [(u64, &'static str, f64); 6] {
        [
            (self.attempts, "max-attempts", 1.),
            (self.files, "max-files", 1.),
            (self.lines, "max-lines", 1.),
            (self.bytes, "max-bytes", 1.),
            (self.milliseconds, "max-seconds", 1e3),
            (self.micro_usd, "max-cost-usd", 1e6),
        ]
    }

    /// The first of these limits that `needed` is past, in words.
    pub fn exceeded_by(self, needed: FixAmounts) -> Option<String> {
        let mut pairs = self.each().into_iter().zip(needed.each());
        let ((limit, flag, unit), _) = pairs.find(|((limit, ..), (needed, ..))| (1..*needed).contains(limit))?;
        Some(format!("--{flag} {} leaves no room", limit as f64 / unit))
    }
}

/// It is good for one file, of one state of the checkout.
pub fn token(baseline: &str, path: &str) -> String {
    format!("r4-{}", digest(&(baseline, path), 10))
}

impl FixPolicy {
    /// Why a change of this class to this file is not allowed, if it is not.
    pub fn bar(&self, class: RiskClass, path: &str, baseline: &str) -> Option<String> {
        let token = || token(baseline, path);
        Some(match class {
            RiskClass::R3 if !self.allows_r3 => {
                "R3 changes dependencies or the build, which needs --allow-r3".to_owned()
            }
            RiskClass::R3 if !self.has_a_setup => "R3 needs a fresh set-up, so give a --setup-command".to_owned(),
            RiskClass::R4 if !self.tokens.contains(&token()) => {
                format!("R4 changes a workflow or a deployment. For {path}, a person may add --authorize {}", token())
            }
            RiskClass::R5 => "R5 is about a system outside the repository, and is never attempted".to_owned(),
            RiskClass::R6 => "R6 is a person's decision, and is never attempted".to_owned(),
            _ => return None,
        })
    }

    pub fn is_no_go(&self, assertion: &str) -> bool {
        self.no_go.iter().any(|pattern| fits(pattern, assertion))
    }
}
