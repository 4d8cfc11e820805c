//! A plan that a person has written. Each mistake is named by its key and its line.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::proof::preflight::syntax_error;
use crate::run::contract::Contract;
use crate::run::plan_check::{Problem, problems};
use crate::run::state::State;

const MAX_MIB: u64 = 4;

pub fn read(path: &Path, state: &State) -> Result<Contract> {
    let read = || {
        let mut bytes = Vec::new();
        File::open(path)?.take((MAX_MIB << 20) + 1).read_to_end(&mut bytes)?;
        ensure!(bytes.len() as u64 <= MAX_MIB << 20, "it is larger than {MAX_MIB} MiB");
        let text = String::from_utf8(bytes).ok().context("it is not UTF-8 text; save it as UTF-8")?;
        parse(text.trim_start_matches('\u{feff}'), state)
    };
    read().with_context(|| format!("The goal file {} was not taken", path.display()))
}

fn parse(text: &str, state: &State) -> Result<Contract> {
    let written: Value = serde_json::from_str(text).context("it is not JSON")?;
    let contract: Contract = serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(text))
        .map_err(|error| anyhow!("{}: {}", error.path(), error.inner()))?;
    let mut found = Vec::new();
    unknown_keys(&written, &json!(contract), "", &mut found);
    found.extend(problems(&contract, state));
    for (number, milestone) in contract.milestones.iter().enumerate().filter(|_| found.is_empty()).collect::<Vec<_>>() {
        for (index, command) in milestone.validation_plan.iter().enumerate() {
            let pointer = format!("/milestones/{number}/validation_plan/{index}");
            found.extend(syntax_error(command)?.map(|text| Problem { pointer, text }));
        }
    }
    let told = found
        .iter()
        .take(20)
        .map(|Problem { pointer, text: why }| format!("\nline {}, {}: {why}", line_of(text, pointer), key_of(pointer)));
    ensure!(found.is_empty(), "{}", told.collect::<String>());
    Ok(contract)
}

/// A model's report may carry keys that mean nothing. In a person's file, such a key is a slip.
fn unknown_keys(written: &Value, known: &Value, pointer: &str, found: &mut Vec<Problem>) {
    for (index, item) in written.as_array().into_iter().flatten().enumerate() {
        unknown_keys(item, &known[index], &format!("{pointer}/{index}"), found);
    }
    for (key, value) in written.as_object().into_iter().flatten() {
        let (pointer, keys) =
            (format!("{pointer}/{key}"), known.as_object().into_iter().flat_map(|known| known.keys()));
        match (known.get(key), keys.min_by_key(|name| strsim::damerau_levenshtein(key, name))) {
            (None, Some(nearest)) => {
                found.push(Problem { pointer, text: format!("unknown key. Did you mean {nearest}?") })
            }
            _ => unknown_keys(value, &known[key], &pointer, found),
        }
    }
}

/// Of the value, or of the nearest one around it that is written.
fn line_of(text: &str, pointer: &str) -> usize {
    let mut here = text.trim_start();
    for step in pointer.split('/').skip(1) {
        let item = || serde_json::from_str::<Vec<&RawValue>>(here).ok()?.into_iter().nth(step.parse().ok()?);
        let field = serde_json::from_str::<BTreeMap<String, &RawValue>>(here).ok().and_then(|mut all| all.remove(step));
        let Some(inner) = field.or_else(item) else { break };
        here = inner.get();
    }
    1 + text[..here.as_ptr().addr() - text.as_ptr().addr()].matches('\n').count()
}

/// `milestones[0].depends_on`
fn key_of(pointer: &str) -> String {
    let spell = |step: &str| step.parse::<usize>().map_or(format!(".{step}"), |index| format!("[{index}]"));
    pointer.split('/').skip(1).map(spell).collect::<String>().trim_start_matches('.').to_owned()
}
