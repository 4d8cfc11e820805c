//! `autocode models`

use std::process::ExitCode;

use anyhow::Result;
use clap::Args;

use crate::agents::price_table;
use crate::cli::global_options::GlobalOptions;
use crate::cli::output::terminal;

// The arguments of `autocode models`.
#[derive(Args)]
pub struct ModelsArguments {
    /// Show prices, in USD for a million tokens, and where they come from
    #[arg(long)]
    prices: bool,
}

pub fn main(global: &GlobalOptions, arguments: &ModelsArguments) -> Result<ExitCode> {
    let project = global.project().ok();
    let table = price_table::load(project.as_ref().map(|project| project.root.as_path()))?;
    if global.json {
        terminal::json(&table)?;
        return Ok(ExitCode::SUCCESS);
    }
    let width = table.models.0.keys().map(String::len).max().unwrap_or(0);
    let mut lines = Vec::new();
    if arguments.prices {
        lines.push(format!(
            "{:width$}  {:>8}  {:>8}  {:>8}",
            "Model", "Input", "Cached", "Output"
        ));
        for (name, model) in &table.models.0 {
            let cached = model.cached_input.unwrap_or(model.input);
            lines.push(format!(
                "{name:width$}  {:>8}  {cached:>8}  {:>8}",
                model.input, model.output
            ));
        }
        lines.push(format!(
            "\nList prices in USD for a million tokens, as of {}. Sources:",
            table.dated
        ));
        lines.extend(table.sources.iter().map(|source| format!("  {source}")));
    } else {
        lines.push(format!("{:width$}  {:width$}  Efforts", "Model", "Stronger"));
        for (name, model) in &table.models.0 {
            let stronger = model.stronger.as_deref().unwrap_or("-");
            lines.push(format!("{name:width$}  {stronger:width$}  {}", model.efforts.join(" ")));
        }
    }
    lines.push("\nAdd your own in .autocode/models.toml or ~/.config/autocode/models.toml.".to_owned());
    terminal::print(&terminal::plain(&lines.join("\n")));
    Ok(ExitCode::SUCCESS)
}
