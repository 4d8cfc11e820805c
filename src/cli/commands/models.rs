//! `autocode models`

use std::process::ExitCode;

use anyhow::Result;
use clap::Args;

use crate::agents::price_table;
use crate::cli::output::terminal;
use crate::cli::{Common, session};

#[derive(Args)]
pub struct Arguments {
    /// Show prices, in USD for a million tokens, and where they come from
    #[arg(long)]
    prices: bool,
}

pub fn main(common: &Common, arguments: &Arguments) -> Result<ExitCode> {
    let table = price_table::load(session::project(common).ok().as_ref().map(|project| project.root.as_path()))?;
    if common.json {
        return terminal::json(&table).map(|()| ExitCode::SUCCESS);
    }
    let width = table.models.0.keys().map(String::len).max().unwrap_or(0);
    let rows = table.models.0.iter();
    let mut lines = Vec::new();
    if arguments.prices {
        lines.push(format!("{:width$}  {:>8}  {:>8}  {:>8}", "Model", "Input", "Cached", "Output"));
        lines.extend(rows.map(|(name, model)| {
            let cached = model.cached_input.unwrap_or(model.input);
            format!("{name:width$}  {:>8}  {cached:>8}  {:>8}", model.input, model.output)
        }));
        lines.push(format!("\nList prices in USD for a million tokens, as of {}. Sources:", table.dated));
        lines.extend(table.sources.iter().map(|source| format!("  {source}")));
    } else {
        lines.push(format!("{:width$}  {:width$}  Efforts", "Model", "Stronger"));
        lines.extend(rows.map(|(name, model)| {
            format!("{name:width$}  {:width$}  {}", model.stronger.as_deref().unwrap_or("-"), model.efforts.join(" "))
        }));
    }
    lines.push("\nAdd your own in .autocode/models.toml or ~/.config/autocode/models.toml.".to_owned());
    terminal::print(&terminal::plain(&lines.join("\n")));
    Ok(ExitCode::SUCCESS)
}
