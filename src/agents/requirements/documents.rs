//! Reads and edits an agent program's settings, which are held as JSON values whatever their file's format.

use std::fs;
use std::path::Path;

use anyhow::{Result, ensure};
use serde_json::{Map, Value};

use crate::agents::user_settings::read;

/// Each `Name: value` in `lines`.
pub fn headers_in<'a>(lines: impl Iterator<Item = &'a str>) -> Vec<(String, String)> {
    let pairs = lines.filter_map(|line| line.split_once(':'));
    pairs
        .map(|(name, value)| (name.trim().to_owned(), value.trim().to_owned()))
        .collect()
}

/// The entries of a table whose values are text.
pub fn pairs(table: &Value) -> Vec<(String, String)> {
    table
        .as_object()
        .into_iter()
        .flatten()
        .filter_map(|(name, value)| Some((name.clone(), text(value)?)))
        .collect()
}

/// Takes out of the table at `pointer`, if there is one, each entry that is not wanted.
pub fn retain(document: &mut Value, pointer: &str, is_wanted: impl Fn(&str, &Value) -> bool) {
    if let Some(Value::Object(table)) = document.pointer_mut(pointer) {
        table.retain(|name, value| is_wanted(name, value));
    }
}

/// Lays `over` on `base`, table by table.
pub fn merge(base: &mut Value, over: Value) {
    match (base, over) {
        (_, Value::Null) => {}
        (Value::Object(base), Value::Object(over)) => {
            for (key, value) in over {
                merge(base.entry(key).or_insert(Value::Null), value);
            }
        }
        (base, over) => *base = over,
    }
}

/// The value as a string, unless it is empty or of another type.
pub fn text(value: &Value) -> Option<String> {
    value.as_str().filter(|text| !text.is_empty()).map(str::to_owned)
}

/// Splits a list at its white space.
pub fn words(list: &str) -> Vec<String> {
    list.split_whitespace().map(str::to_owned).collect()
}

/// Fails if a file of settings cannot be parsed.
///
/// The program would not start with such a file. With no copy of it, it would send the source to its usual service.
pub fn ensure_readable(file: &Path) -> Result<()> {
    if read(file).is_object() {
        return Ok(());
    }
    let Ok(text) = fs::read_to_string(file) else {
        return Ok(());
    };
    let is_blank = text
        .lines()
        .all(|line| line.trim().is_empty() || line.trim().starts_with("//"));
    ensure!(is_blank, "{} cannot be parsed.\nMend it.", file.display());
    Ok(())
}

/// A file of settings as a table, which is empty if the file is missing or holds something else.
pub fn table_in(file: &Path) -> Value {
    let document = read(file);
    if document.is_object() {
        document
    } else {
        Value::Object(Map::new())
    }
}
