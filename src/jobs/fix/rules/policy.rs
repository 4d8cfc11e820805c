//! What a person lets one invocation of the loop do, and how much.

use serde::{Deserialize, Serialize};

use super::class::RiskClass;
use crate::model::ids::digest;
use crate::model::limits::{Budget, Limit};
use crate::model::person::Person;
use crate::model::scope::fits;
use crate::model::settings::Route;

/// The limits and the permissions of one invocation.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FixPolicy {
    /// Zero is no limit.
    pub limits: FixBudgetAmounts,
    pub allows_r3: bool,
    pub has_a_setup: bool,
    /// The R4 tokens that `by` has given.
    pub tokens: Vec<String>,
    pub by: Option<Person>,
    /// Patterns for the assertions whose findings must not remain.
    pub no_go: Vec<String>,
    /// `None` asks no agent.
    pub route: Option<Route>,
    /// The second model, which may object to an agent's candidate.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub challenger: Option<Route>,
    /// What the scanners, the set-up and the checks run, and what widens their sandbox.
    /// They are stored and shown to the Fixer, so they are kept without their secrets.
    pub commands: Vec<String>,
    pub allowances: Vec<String>,
}

/// An amount of each thing that a loop can spend. They are whole numbers, since a record's digest must survive
/// being written and read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FixBudgetAmounts {
    pub attempts: u64,
    pub files: u64,
    pub lines: u64,
    pub bytes: u64,
    pub milliseconds: u64,
    pub micro_usd: u64,
}

impl FixBudgetAmounts {
    /// Takes these amounts as limits, and gives the budget of each under the name and in the unit of its flag.
    pub fn budgets(self, spent: FixBudgetAmounts) -> [(&'static str, Budget); 6] {
        let budget = |limit: u64, spent: u64, per_unit: f64| {
            Budget::new(Limit::unless_zero(limit as f64 / per_unit), spent as f64 / per_unit)
        };
        [
            ("max-attempts", budget(self.attempts, spent.attempts, 1.)),
            ("max-files", budget(self.files, spent.files, 1.)),
            ("max-lines", budget(self.lines, spent.lines, 1.)),
            ("max-bytes", budget(self.bytes, spent.bytes, 1.)),
            ("max-seconds", budget(self.milliseconds, spent.milliseconds, 1e3)),
            ("max-cost-usd", budget(self.micro_usd, spent.micro_usd, 1e6)),
        ]
    }

    /// The first of these limits that `needed` is past, in words.
    pub fn exceeded_by(self, needed: FixBudgetAmounts) -> Option<String> {
        let (flag, budget) = self
            .budgets(needed)
            .into_iter()
            .find(|(_, budget)| budget.is_overrun())?;
        Some(format!("--{flag} {} leaves no room", budget.limit?))
    }
}

/// The token that authorizes an R4 change. It is good for one file, of one state of the checkout.
pub fn token(baseline: &str, path: &str) -> String {
    format!("r4-{}", digest(&(baseline, path), 10))
}

impl FixPolicy {
    /// Why a change of this class to this file is not allowed, if it is not.
    pub fn why_forbidden(&self, class: RiskClass, path: &str, baseline: &str) -> Option<String> {
        let token = || token(baseline, path);
        Some(match class {
            RiskClass::R3 if !self.allows_r3 => {
                "R3 changes dependencies or the build, which needs --allow-r3".to_owned()
            }
            RiskClass::R3 if !self.has_a_setup => "R3 needs a fresh set-up, so give a --setup-command".to_owned(),
            RiskClass::R4 if !self.tokens.contains(&token()) => {
                format!(
                    "R4 changes a workflow or a deployment. For {path}, a person may add --authorize {}",
                    token()
                )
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
