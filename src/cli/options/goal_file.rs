//! A plan that a person has written. Each mistake is named by its key and its line.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::misspelling;
use crate::host::fs::files;
use crate::jobs::run::rules::state::RunState;
use crate::jobs::run::rules::state::plan_check::{PlanProblem, problems};
use crate::jobs::run::rules::types::contract::Contract;
use crate::jobs::run::work::preflight::syntax_error;
use crate::model::ids::list;

const MAX_MIB: u64 = 4;
const MAX_TOLD: usize = 20;

pub fn read(path: &Path, state: &RunState) -> Result<Contract> {
    let read = || parse(&files::read_text(File::open(path)?, MAX_MIB)?, state);
    read().with_context(|| format!("The goal file {} was not taken", path.display()))
}

fn parse(text: &str, state: &RunState) -> Result<Contract> {
    let written: Value = serde_json::from_str(text).context("it is not JSON")?;
    let contract: Contract = serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(text))?;
    let mut found = Vec::new();
    unknown_keys(&written, &json!(contract), "", &mut found);
    found.extend(problems(&contract, state));
    if found.is_empty() {
        found = syntax_errors(&contract)?;
    }
    let told = found.iter().take(MAX_TOLD).map(|PlanProblem { pointer, text: why }| {
        format!("\nline {}, {}: {why}", line_of(text, pointer), key_of(pointer))
    });
    ensure!(found.is_empty(), "{}", told.collect::<String>());
    Ok(contract)
}

fn syntax_errors(contract: &Contract) -> Result<Vec<PlanProblem>> {
    let mut found = Vec::new();
    for (number, milestone) in contract.milestones.iter().enumerate() {
        for (index, command) in milestone.validation_plan.iter().enumerate() {
            if let Some(text) = syntax_error(command)? {
                found.push(PlanProblem {
                    pointer: format!("/milestones/{number}/validation_plan/{index}"),
                    text,
                });
            }
        }
    }
    Ok(found)
}

/// A model's report may carry keys that mean nothing. In a person's file, such a key is a slip.
fn unknown_keys(written: &Value, known: &Value, pointer: &str, found: &mut Vec<PlanProblem>) {
    for (index, item) in written.as_array().into_iter().flatten().enumerate() {
        unknown_keys(item, &known[index], &format!("{pointer}/{index}"), found);
    }
    for (key, value) in written.as_object().into_iter().flatten() {
        let pointer = format!("{pointer}/{key}");
        match known.as_object().filter(|known| !known.contains_key(key)) {
            Some(_) if found.len() >= MAX_TOLD => return,
            Some(known) => {
                let text = match misspelling::nearest(key, known.keys()) {
                    Some(nearest) => format!("unknown key. Did you mean {nearest}?"),
                    None => format!("unknown key. The keys there are {}.", list(known.keys())),
                };
                found.push(PlanProblem { pointer, text });
            }
            None => unknown_keys(value, &known[key], &pointer, found),
        }
    }
}

/// The line of the value, or of the nearest one around it that is written.
fn line_of(text: &str, pointer: &str) -> usize {
    let mut here = text.trim_start();
    for step in pointer.split('/').skip(1) {
        let item = || {
            serde_json::from_str::<Vec<&RawValue>>(here)
                .ok()?
                .into_iter()
                .nth(step.parse().ok()?)
        };
        let field = serde_json::from_str::<BTreeMap<String, &RawValue>>(here)
            .ok()
            .and_then(|mut all| all.remove(step));
        let Some(inner) = field.or_else(item) else { break };
        here = inner.get();
    }
    1 + text[..here.as_ptr().addr() - text.as_ptr().addr()]
        .matches('\n')
        .count()
}

/// Spells a pointer as a person would, such as `milestones[0].depends_on`.
fn key_of(pointer: &str) -> String {
    let spell = |step: &str| {
        step.parse::<usize>()
            .map_or(format!(".{step}"), |index| format!("[{index}]"))
    };
    pointer
        .split('/')
        .skip(1)
        .map(spell)
        .collect::<String>()
        .trim_start_matches('.')
        .to_owned()
}
