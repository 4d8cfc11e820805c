//! Report schemas, generated from the Rust types in the strict form that OpenAI's structured output demands.

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::{Value, json};

use super::analysis::{AnalysisText, CodeReview, Reproduction};
use super::report::{BuildReport, CompletionReview, Diagnosis, PlanReport, PlanReview, TestReport};
use crate::model::ids::Role;

#[derive(JsonSchema)]
#[expect(dead_code, reason = "only its schema is used")]
struct Bound<T> {
    /// Copied from the handoff.
    binding: String,
    #[serde(flatten)]
    report: T,
}

/// A time in UTC.
#[derive(JsonSchema)]
#[schemars(extend("format" = "date-time"))]
#[expect(dead_code, reason = "it is the schema of a timestamp, which has none of its own")]
pub struct Moment(String);

pub fn of(role: Role) -> Value {
    match role {
        Role::Reproducer => generate::<Reproduction>(),
        Role::CodeReviewer => generate::<CodeReview>(),
        Role::Analyst => generate::<AnalysisText>(),
        Role::Planner => generate::<PlanReport>(),
        Role::PlanReviewer => generate::<PlanReview>(),
        Role::Builder => generate::<BuildReport>(),
        Role::Tester => generate::<TestReport>(),
        Role::CompletionReviewer => generate::<CompletionReview>(),
        Role::Resolver => generate::<Diagnosis>(),
    }
}

pub fn generate<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft07().with(|settings| settings.inline_subschemas = true);
    strict(&settings.into_generator().into_root_schema_for::<Bound<T>>().to_value())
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

#[cfg(test)]
mod tests {
    use super::*;

    fn assert_typed_and_closed(schema: &Value) {
        assert!(schema.get("type").is_some(), "a keyword was lost: {schema}");
        if let Some(properties) = schema["properties"].as_object() {
            assert_eq!(schema["required"].as_array().unwrap().len(), properties.len());
            assert_eq!(schema["additionalProperties"], false);
            properties.values().for_each(assert_typed_and_closed);
        }
        schema.get("items").into_iter().for_each(assert_typed_and_closed);
    }

    #[test]
    fn every_schema_is_a_closed_object_that_asks_for_the_binding() {
        for schema in Role::ALL.into_iter().chain([Role::Reproducer, Role::CodeReviewer, Role::Analyst]).map(of) {
            assert_eq!((&schema["type"], &schema["required"][0]), (&json!("object"), &json!("binding")));
            assert_typed_and_closed(&schema);
        }
        assert_eq!(of(Role::Planner)["properties"]["contract"]["type"], json!(["object", "null"]));
    }
}
