//! Reads the JSON report in an agent's answer.

use serde::de::DeserializeOwned;
use serde_json::Value;

/// Reads a report that must echo `binding`. The error is written for the agent that will repair it.
pub fn read<T: DeserializeOwned>(answer: &str, binding: &str) -> Result<T, String> {
    let value = extract(answer)?;
    if value["properties"]["binding"].is_object() || value["binding"].is_object() {
        return Err("the answer repeats the schema, and a report has to fill it in".to_owned());
    }
    if value["binding"] != binding {
        return Err(format!("binding must be {binding:?}, as in the handoff"));
    }
    serde_path_to_error::deserialize(value).map_err(|error| error.to_string())
}

/// Finds the report among prose and code fences: the last object that has a `binding`, else the last object.
/// Nulls are dropped, since a null means the same as a key left out.
pub fn extract(answer: &str) -> Result<Value, String> {
    const MAX_FALSE_STARTS: usize = 200;
    let mut found: Option<Value> = None;
    let mut error = None;
    let mut false_starts = 0;
    let mut rest = answer;
    while false_starts < MAX_FALSE_STARTS
        && let Some(start) = rest.find('{')
    {
        rest = &rest[start..];
        let mut values = serde_json::Deserializer::from_str(rest).into_iter::<Value>();
        match values.next() {
            Some(Ok(value)) => {
                if has_binding(&value) || !found.as_ref().is_some_and(has_binding) {
                    found = Some(value);
                }
                rest = &rest[values.byte_offset()..];
            }
            failed => {
                if rest[1..].trim_start().starts_with('"') {
                    error = error.or(failed.and_then(Result::err));
                }
                false_starts += 1;
                rest = &rest[1..];
            }
        }
    }
    match (found, error) {
        (Some(value), error) if has_binding(&value) || error.is_none() => Ok(without_nulls(value)),
        (_, Some(error)) => Err(format!("the report is not valid JSON: {error}")),
        _ => Err("the answer holds no JSON object".to_owned()),
    }
}

fn has_binding(value: &Value) -> bool {
    value.get("binding").is_some()
}

fn without_nulls(value: Value) -> Value {
    match value {
        Value::Object(map) => {
            let present = map.into_iter().filter(|(_, value)| !value.is_null());
            present.map(|(key, value)| (key, without_nulls(value))).collect()
        }
        Value::Array(items) => items.into_iter().map(without_nulls).collect(),
        other => other,
    }
}

#[cfg(test)]
mod tests {
    use serde::Deserialize;

    use super::*;

    #[test]
    fn a_schema_that_is_sent_back_is_named_as_that() {
        let schema = r#"{"type": "object", "properties": {"binding": {"type": "string"}}}"#;
        for answer in [schema, &schema[..schema.len() - 1]] {
            assert!(read::<Value>(answer, "b").unwrap_err().contains("repeats the schema"));
        }
    }

    #[derive(Debug, PartialEq, Deserialize)]
    struct Review {
        verdict: Verdict,
        #[serde(default)]
        concerns: Vec<String>,
    }

    #[derive(Debug, PartialEq, Deserialize)]
    #[serde(rename_all = "UPPERCASE")]
    enum Verdict {
        Accept,
        Revise,
    }

    const REPORT: &str = r#"{"binding": "b", "verdict": "ACCEPT", "concerns": null}"#;

    #[test]
    fn a_report_is_read_out_of_prose_fences_and_other_braces() {
        for answer in [
            format!("\u{feff}{REPORT}\r\n"),
            format!("I looked at `fn f() {{ x }}` and {{\"a\": 1}}.\n```json\n{REPORT}\n```\nSee {{\"b\": 2}}."),
            format!("{{\"binding\": \"b\", \"verdict\": \"REVISE\"}} On second thoughts: {REPORT}"),
        ] {
            assert_eq!(
                read(&answer, "b"),
                Ok(Review {
                    verdict: Verdict::Accept,
                    concerns: vec![]
                })
            );
        }
    }

    #[test]
    fn an_error_names_the_key_or_the_syntax_at_fault() {
        let error = |answer| read::<Review>(answer, "b").unwrap_err();
        assert!(error(r#"{"binding": "b", "verdict": "OK"}"#).starts_with("verdict: unknown variant `OK`"));
        assert!(error(r#"{"binding": "old", "verdict": "ACCEPT"}"#).starts_with("binding must be"));
        assert!(error(r#"{"binding": "b", "inner": {"a": 1}, "verdict": "#).contains("not valid JSON"));
        assert_eq!(error("All done!"), "the answer holds no JSON object");
    }
}
