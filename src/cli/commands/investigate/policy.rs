//! `autocode investigate policy`

use anyhow::{Context, Result};
use clap::Args;
use serde_json::Value;

use super::lookup::find_workflow;
use crate::cli::global_options::GlobalOptions;
use crate::cli::output::{self, terminal};
use crate::jobs::investigate::work::service::InvestigationService;

// The arguments of `autocode investigate policy`.
#[derive(Args)]
pub struct InvestigatePolicyArguments {
    /// Its folder, or its id
    workflow: String,
    /// Such as enabled=true, max_steps=20 or allowed_domains=arxiv.org,doi.org (repeatable)
    #[arg(long, value_name = "KEY=VALUE", value_parser = super::process::pair)]
    set: Vec<(String, String)>,
    /// Refuse the change unless the policy is at this revision
    #[arg(long, value_name = "N")]
    expected_revision: Option<u64>,
}

pub fn main(
    global: &GlobalOptions,
    service: &InvestigationService,
    arguments: InvestigatePolicyArguments,
) -> Result<()> {
    let id = find_workflow(service, &arguments.workflow)?.id;
    let mut current = service.policy(&id)?;
    if !arguments.set.is_empty() {
        let mut policy = serde_json::to_value(&current.policy)?;
        for (key, text) in arguments.set {
            let key = key.trim_start_matches("budgets.").replace('-', "_");
            let place = if key.starts_with("max_") {
                &mut policy["budgets"][&key]
            } else {
                &mut policy[&key]
            };
            *place = match place {
                Value::Array(_) => text.split([',', ' ']).filter(|name| !name.is_empty()).collect(),
                _ => serde_json::from_str(&text).unwrap_or(text.into()),
            };
        }
        let policy = serde_path_to_error::deserialize(policy).context("--set")?;
        let mut actor = service.owner.clone();
        let user = if global.from_dashboard {
            None
        } else {
            std::env::var("USER").ok()
        };
        if let Some(name) = global.claimed.clone().or(user) {
            actor += &format!(", as {name}");
        }
        current = service.set_policy(
            &id,
            policy,
            arguments.expected_revision.unwrap_or(current.revision),
            actor,
        )?;
    }
    if global.json {
        return terminal::json(&current);
    }
    terminal::print(&output::investigation::policy(&arguments.workflow, &current)?);
    Ok(())
}
