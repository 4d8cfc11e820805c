//! The `science_export` tool, which writes part of an analysis's result as CSV.

use anyhow::{Result, bail};
use serde_json::{Map, Value, json};

use super::tool_step::ToolCallInProgress;
use crate::jobs::investigate::rules::job::DataAnalysis;

pub fn export(step: &mut ToolCallInProgress, analysis: &DataAnalysis, pointer: &str) -> Result<Value> {
    let rows = match analysis.result.pointer(pointer) {
        Some(Value::Object(columns)) if columns.values().all(Value::is_array) => rows_of_columns(columns),
        Some(Value::Object(fields)) => vec![header(fields), fields.values().cloned().collect()],
        Some(Value::Array(items)) => items.iter().map(row_of_item).collect(),
        _ => bail!("{} has no list or table at {pointer:?}", analysis.id),
    };
    let mut text = String::new();
    for row in rows {
        let fields: Vec<_> = row.iter().map(csv_field).collect();
        text += &fields.join(",");
        text.push('\n');
    }
    let path = format!("exports/{}-{}.csv", analysis.id, step.job.usage.steps + 1);
    step.keep(path.clone(), text.into())?;
    Ok(json!({"path": path}))
}

fn header(fields: &Map<String, Value>) -> Vec<Value> {
    fields.keys().map(|name| json!(name)).collect()
}

/// A column that is shorter than the others is filled with nulls.
fn rows_of_columns(columns: &Map<String, Value>) -> Vec<Vec<Value>> {
    let length = columns
        .values()
        .filter_map(Value::as_array)
        .map(Vec::len)
        .max()
        .unwrap_or(0);
    let mut rows = vec![header(columns)];
    for row in 0..length {
        rows.push(columns.values().map(|column| column[row].clone()).collect());
    }
    rows
}

fn row_of_item(item: &Value) -> Vec<Value> {
    match item {
        Value::Array(row) => row.clone(),
        single => vec![single.clone()],
    }
}

fn csv_field(value: &Value) -> String {
    let text = match value {
        Value::Null => return String::new(),
        Value::Number(_) | Value::Bool(_) => return value.to_string(),
        Value::String(text) => text.clone(),
        Value::Array(_) | Value::Object(_) => value.to_string(),
    };
    // Without the apostrophe, a spreadsheet would run such a text as a formula.
    let guard = if text.starts_with(['=', '+', '-', '@', '\t', '\r']) {
        "'"
    } else {
        ""
    };
    format!("\"{guard}{}\"", text.replace('"', "\"\""))
}
