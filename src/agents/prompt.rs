//! Fills the templates in `config/prompts`.

use anyhow::Result;
use minijinja::value::Serde;
use minijinja::{Environment, context};
use serde_json::Value;

/// The prompt of a role that is part of no run.
pub fn render_standalone(template: &str, handoff: &Value, schema: &Value) -> Result<String> {
    let fields =
        context! { kind => Serde(&handoff["job"]), handoff => handoff.to_string(), schema => schema.to_string() };
    Ok(Environment::new().render_str(template, fields)?)
}
