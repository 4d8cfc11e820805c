//! A workflow's standing policy, and the seven budgets.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::model::limits::{Budget, Limit};

/// What a person lets the investigations of one workflow do.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "Policy")]
pub struct InvestigationPolicy {
    pub schema_version: u32,
    /// With `share_with_provider`, each finished run starts an investigation.
    pub enabled: bool,
    pub share_with_provider: bool,
    pub online_research: bool,
    pub allow_generated_code: bool,
    pub allow_followup_runs: bool,
    /// Each covers its subdomains. With none, any public host may be read.
    pub allowed_domains: Vec<String>,
    pub budgets: InvestigationBudgets,
}

/// Each is for a whole job, with its retries, resumes and children. Zero allows none.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "Budgets")]
pub struct InvestigationBudgets {
    /// Tool calls.
    pub max_steps: u64,
    pub max_provider_calls: u64,
    pub max_tokens: u64,
    pub max_seconds: u64,
    pub max_sources: u64,
    pub max_download_bytes: u64,
    pub max_child_runs: u64,
}

/// Revision 0 is the defaults, which nobody has set.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "StandingPolicy")]
pub struct PolicyRevision {
    pub revision: u64,
    pub actor: Option<String>,
    pub set_at: Option<String>,
    pub policy: InvestigationPolicy,
}

/// What a job, or one step of it, has used.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct InvestigationUsage {
    pub steps: u64,
    pub provider_calls: u64,
    pub tokens: u64,
    pub milliseconds: u64,
    pub sources: u64,
    pub download_bytes: u64,
    pub child_runs: u64,
    pub holdout_uses: u64,
    /// A floor, while any turn is unpriced.
    #[serde(default)]
    pub cost_usd: f64,
    /// The turns in which a model worked at a cost that is not known.
    #[serde(default)]
    pub unpriced_calls: u64,
}

impl Default for InvestigationPolicy {
    fn default() -> Self {
        InvestigationPolicy {
            schema_version: 1,
            enabled: false,
            share_with_provider: false,
            online_research: false,
            allow_generated_code: false,
            allow_followup_runs: false,
            allowed_domains: Vec::new(),
            budgets: InvestigationBudgets::default(),
        }
    }
}

impl Default for InvestigationBudgets {
    fn default() -> Self {
        InvestigationBudgets {
            max_steps: 60,
            max_provider_calls: 25,
            max_tokens: 1_000_000,
            max_seconds: 1800,
            max_sources: 8,
            max_download_bytes: 50_000_000,
            max_child_runs: 3,
        }
    }
}

/// One of the seven budgets.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum InvestigationBudgetKind {
    Steps,
    Seconds,
    ProviderCalls,
    Tokens,
    Sources,
    DownloadBytes,
    ChildRuns,
}

impl InvestigationBudgetKind {
    pub const ALL: [InvestigationBudgetKind; 7] = {
        use InvestigationBudgetKind::*;
        [Steps, Seconds, ProviderCalls, Tokens, Sources, DownloadBytes, ChildRuns]
    };

    /// Its key in a policy.
    pub fn key(self) -> &'static str {
        match self {
            InvestigationBudgetKind::Steps => "max_steps",
            InvestigationBudgetKind::Seconds => "max_seconds",
            InvestigationBudgetKind::ProviderCalls => "max_provider_calls",
            InvestigationBudgetKind::Tokens => "max_tokens",
            InvestigationBudgetKind::Sources => "max_sources",
            InvestigationBudgetKind::DownloadBytes => "max_download_bytes",
            InvestigationBudgetKind::ChildRuns => "max_child_runs",
        }
    }
}

impl InvestigationBudgets {
    /// The budget of this kind, for a job that has used so much.
    pub fn budget(&self, kind: InvestigationBudgetKind, used: &InvestigationUsage) -> Budget {
        let (limit, spent) = self.limit_and_spent(kind, used);
        Budget::new(Limit::AtMost(limit as f64), spent as f64)
    }

    /// The words that follow "the budget" in a message, if this one is spent.
    pub fn spent(&self, kind: InvestigationBudgetKind, used: &InvestigationUsage) -> Option<String> {
        let (limit, _) = self.limit_and_spent(kind, used);
        self.budget(kind, used)
            .is_spent()
            .then(|| format!("{}, of {limit}, is spent", kind.key()))
    }

    fn limit_and_spent(&self, kind: InvestigationBudgetKind, used: &InvestigationUsage) -> (u64, u64) {
        match kind {
            InvestigationBudgetKind::Steps => (self.max_steps, used.steps),
            InvestigationBudgetKind::Seconds => (self.max_seconds, used.milliseconds / 1000),
            InvestigationBudgetKind::ProviderCalls => (self.max_provider_calls, used.provider_calls),
            InvestigationBudgetKind::Tokens => (self.max_tokens, used.tokens),
            InvestigationBudgetKind::Sources => (self.max_sources, used.sources),
            InvestigationBudgetKind::DownloadBytes => (self.max_download_bytes, used.download_bytes),
            InvestigationBudgetKind::ChildRuns => (self.max_child_runs, used.child_runs),
        }
    }
}

impl InvestigationPolicy {
    /// Whether a model may be called at all.
    pub fn delegates(&self) -> bool {
        self.enabled && self.share_with_provider
    }

    /// What is wrong with the policy, if anything is.
    pub fn fault(&self) -> Option<String> {
        let is_a_domain = |name: &&String| {
            name.split('.')
                .all(|label| !label.is_empty() && label.bytes().all(|c| c.is_ascii_alphanumeric() || c == b'-'))
        };
        if let Some(name) = self.allowed_domains.iter().find(|name| !is_a_domain(name)) {
            return Some(format!(
                "allowed_domains: write {name:?} as a bare name, such as arxiv.org"
            ));
        }
        if self.schema_version != 1 {
            return Some("schema_version must be 1".to_owned());
        }
        None
    }

    pub fn allows_host(&self, host: &str) -> bool {
        let host = format!(".{}", host.trim_end_matches('.').to_lowercase());
        self.allowed_domains.is_empty()
            || self
                .allowed_domains
                .iter()
                .any(|name| host.ends_with(&format!(".{}", name.to_lowercase())))
    }
}

impl InvestigationUsage {
    pub fn add(&mut self, more: InvestigationUsage) {
        for (sum, amount) in [
            (&mut self.steps, more.steps),
            (&mut self.provider_calls, more.provider_calls),
            (&mut self.tokens, more.tokens),
            (&mut self.milliseconds, more.milliseconds),
            (&mut self.sources, more.sources),
            (&mut self.download_bytes, more.download_bytes),
            (&mut self.child_runs, more.child_runs),
            (&mut self.holdout_uses, more.holdout_uses),
            (&mut self.unpriced_calls, more.unpriced_calls),
        ] {
            *sum = sum.saturating_add(amount);
        }
        self.cost_usd += more.cost_usd;
    }
}
