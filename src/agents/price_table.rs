//! The price table: the one that is built in, with the user's and the project's rows laid over it.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use crate::host::fs::files;
use crate::host::secrets::environment::user_folder;
use crate::model::prices::ModelPriceList;

/// The prices of models, with their date and where they come from.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct PriceTable {
    pub dated: String,
    pub sources: Vec<String>,
    pub models: ModelPriceList,
}

pub fn load(project: Option<&Path>) -> Result<PriceTable> {
    let mut table = parse(include_str!("../../config/models.toml"))?;
    let users_file = user_folder("XDG_CONFIG_HOME", ".config").map(|folder| folder.join("autocode/models.toml"));
    let projects_file = project.map(|project| project.join(".autocode/models.toml"));
    for path in [users_file, projects_file].into_iter().flatten() {
        let name_the_file = || path.display().to_string();
        let Some(text) = files::read_settings(&path).with_context(name_the_file)? else {
            continue;
        };
        let overrides = parse(&text).with_context(name_the_file)?;
        table.models.0.extend(overrides.models.0);
        table.sources.push(path.display().to_string());
    }
    Ok(table)
}

fn parse(text: &str) -> Result<PriceTable> {
    let table: PriceTable = toml::from_str(text)?;
    for (name, model) in &table.models.0 {
        let mut prices = [model.input, model.output].into_iter().chain(model.cached_input);
        ensure!(
            prices.all(|price| (0.0..1e9).contains(&price)),
            "a price of {name} is negative, or not a number"
        );
    }
    Ok(table)
}
