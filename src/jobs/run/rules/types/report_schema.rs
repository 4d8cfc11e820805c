//! The schema of each role's report.

use serde_json::Value;

use super::analysis::{AnalystReport, CodeReviewReport, ReproductionReport};
use super::report::{BuildReport, CompletionReview, PlanReport, PlanReview, ResolverDiagnosis, TestReport};
use crate::model::ids::Role;
use crate::model::schema::generate;

pub fn of(role: Role) -> Value {
    match role {
        Role::Reproducer => generate::<ReproductionReport>(),
        Role::CodeReviewer => generate::<CodeReviewReport>(),
        Role::Analyst => generate::<AnalystReport>(),
        Role::Planner => generate::<PlanReport>(),
        Role::PlanReviewer => generate::<PlanReview>(),
        Role::Builder => generate::<BuildReport>(),
        Role::Tester => generate::<TestReport>(),
        Role::CompletionReviewer => generate::<CompletionReview>(),
        Role::Resolver => generate::<ResolverDiagnosis>(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn assert_typed_and_closed(schema: &Value) {
        assert!(schema.get("type").is_some(), "a keyword was lost: {schema}");
        if let Some(properties) = schema["properties"].as_object() {
            assert_eq!(schema["required"].as_array().unwrap().len(), properties.len());
            assert_eq!(schema["additionalProperties"], false);
            for property in properties.values() {
                assert_typed_and_closed(property);
            }
        }
        if let Some(items) = schema.get("items") {
            assert_typed_and_closed(items);
        }
    }

    #[test]
    fn every_schema_is_a_closed_object_that_asks_for_the_binding() {
        for schema in Role::ALL
            .into_iter()
            .chain([Role::Reproducer, Role::CodeReviewer, Role::Analyst])
            .map(of)
        {
            assert_eq!(
                (&schema["type"], &schema["required"][0]),
                (&json!("object"), &json!("binding"))
            );
            assert_typed_and_closed(&schema);
        }
        assert_eq!(
            of(Role::Planner)["properties"]["contract"]["type"],
            json!(["object", "null"])
        );
    }
}
