//! Reads a project's YAML files, such as its CI workflows and its Compose files.

use std::collections::BTreeMap;

use saphyr::{LoadableYamlNode, Scalar, Yaml};
use serde_json::{Map, Value};

/// The first document, with its anchors and merge keys resolved. It is null if the text is no YAML.
pub fn parse(text: &str) -> Value {
    let documents = Yaml::load_from_str(text.trim_start_matches('\u{feff}')).unwrap_or_default();
    documents.first().map(as_json).unwrap_or_default()
}

fn as_json(node: &Yaml) -> Value {
    match node {
        Yaml::Value(Scalar::String(text)) => text.as_ref().into(),
        Yaml::Value(Scalar::Boolean(value)) => (*value).into(),
        Yaml::Value(Scalar::Integer(value)) => (*value).into(),
        Yaml::Value(Scalar::FloatingPoint(value)) => value.0.into(),
        Yaml::Sequence(items) => items.iter().map(as_json).collect(),
        Yaml::Mapping(entries) => {
            let mut object = Map::new();
            for (key, value) in entries {
                match scalar(&as_json(key)) {
                    Some(key) if key == "<<" => merge(&mut object, as_json(value)),
                    Some(key) => drop(object.insert(key, as_json(value))),
                    None => {}
                }
            }
            object.into()
        }
        _ => Value::Null,
    }
}

/// Adds the keys that `object` lacks, from one mapping or from a list of them.
fn merge(object: &mut Map<String, Value>, merged: Value) {
    match merged {
        Value::Object(entries) => {
            for (key, value) in entries {
                object.entry(key).or_insert(value);
            }
        }
        Value::Array(mappings) => {
            for mapping in mappings {
                merge(object, mapping);
            }
        }
        _ => {}
    }
}

/// A string, a number or a boolean, as text.
pub fn scalar(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    }
}

/// A mapping of names to scalars, such as a job's `env`.
pub fn variables(mapping: &Value) -> BTreeMap<String, String> {
    let entries = mapping.as_object().into_iter().flatten();
    entries
        .filter_map(|(name, value)| Some((name.clone(), scalar(value)?)))
        .collect()
}
