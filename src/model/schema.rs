//! Report schemas, generated from the Rust types in the strict form that OpenAI's structured output demands.

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::{Value, json};

// A report together with the binding that it must echo. A doc comment here would reach the agents.
#[derive(JsonSchema)]
#[expect(dead_code, reason = "only its schema is used")]
#[schemars(rename = "BoundReport")]
struct ReportWithBinding<T> {
    /// Copied from the handoff.
    binding: String,
    #[serde(flatten)]
    report: T,
}

/// A time in UTC.
#[derive(JsonSchema)]
#[schemars(extend("format" = "date-time"))]
#[expect(dead_code, reason = "it is the schema of a timestamp, which has none of its own")]
#[schemars(rename = "Moment")]
pub struct UtcTimestamp(String);

/// The schema of a report of type `T`, with the `binding` that every report echoes.
pub fn generate<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft07().with(|settings| settings.inline_subschemas = true);
    strict(
        &settings
            .into_generator()
            .into_root_schema_for::<ReportWithBinding<T>>()
            .to_value(),
    )
}

/// Keeps only the keywords that every vendor takes, requires every key, and allows no other.
fn strict(schema: &Value) -> Value {
    let mut out = json!({});
    for keyword in ["type", "description", "enum"] {
        if let Some(value) = schema.get(keyword) {
            out[keyword] = value.clone();
        }
    }
    if let Some(items) = schema.get("items") {
        out["items"] = strict(items);
    }
    if let Some(properties) = schema["properties"].as_object() {
        out["properties"] = properties.iter().map(|(key, value)| (key, strict(value))).collect();
        out["required"] = properties.keys().cloned().collect();
        out["additionalProperties"] = false.into();
    }
    out
}
