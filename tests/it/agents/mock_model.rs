//! The mock model refuses what the real services refuse. The other tests mean little unless it does.

use serde_json::{Value, json};

use super::lab::{KEY, Lab, MODEL_URL, PYTHON};

const POST: &str = "
import sys, urllib.request as http
url, key, body = sys.argv[1:]
headers = {'authorization': f'Bearer {key}', 'x-api-key': key, 'anthropic-version': '2023-06-01'}
headers['x-goog-api-key'] = key
try:
    print(http.urlopen(http.Request(url, body.encode(), headers)).status)
except http.HTTPError as error:
    print(error.status, error.read().decode())
";

/// Posts a request to the mock model. Returns the status, followed by the body if the request was refused.
fn post(path: &str, key: &str, body: &Value) -> String {
    let lab = Lab::with(&[]);
    lab.script(&json!([{"when": "", "turns": [{"report": {"inner": {"a": 1}}}]}]));
    let arguments = ["-c", POST, &format!("{MODEL_URL}{path}"), key, &body.to_string()];
    String::from_utf8(lab.command(PYTHON).args(arguments).output().unwrap().stdout).unwrap()
}

#[track_caller]
fn assert_refused(answer: &str, why: &str) {
    assert!(answer.starts_with("400"), "{answer}");
    assert!(answer.contains(why), "{answer}");
}

/// Returns the schema of an object that has exactly one key.
fn closed_object(key: &str, schema: Value) -> Value {
    json!({"type": "object", "properties": {key: schema}, "required": [key], "additionalProperties": false})
}

#[test]
fn openai_takes_a_schema_only_if_it_is_strict_at_every_level() {
    let ask = |schema: Value| {
        let format = json!({"type": "json_schema", "name": "report", "strict": true, "schema": schema});
        let tools = json!([{"type": "function", "name": "shell"}]);
        post(
            "/v1/responses",
            KEY,
            &json!({"model": "m", "stream": true, "tools": tools, "text": {"format": format}}),
        )
    };
    let inner = closed_object("a", json!({"type": "integer"}));
    let with = |key: &str, value: Value| {
        let mut inner = inner.clone();
        inner[key] = value;
        closed_object("inner", inner)
    };
    assert_eq!(ask(closed_object("inner", inner.clone())), "200\n");
    assert_refused(
        &ask(json!({"type": "array", "items": inner})),
        "the root must be an object",
    );
    assert_refused(&ask(with("required", json!([]))), "every key must be required");
    assert_refused(
        &ask(with("additionalProperties", json!(true))),
        "additionalProperties must be false",
    );
    assert_refused(&ask(with("oneOf", json!([]))), "is not permitted");
    assert_refused(
        &ask(closed_object("a", json!({"type": "integer", "format": "int32"}))),
        "not a valid format",
    );
    assert_refused(&ask(closed_object("other", inner)), "does not fit the schema");
}

#[test]
fn anthropic_takes_a_request_only_with_its_key_a_limit_object_tools_and_paired_results() {
    let greeting = json!({"role": "user", "content": "Hello"});
    let valid = json!({"model": "m", "stream": true, "max_tokens": 9, "messages": [greeting]});
    let with = |key: &str, value: Value| {
        let mut body = valid.clone();
        body[key] = value;
        post("/v1/messages", KEY, &body)
    };
    let call = json!({"role": "assistant", "content": [{"type": "tool_use", "id": "1"}]});
    assert_eq!(post("/v1/messages", KEY, &valid), "200\n");
    assert!(post("/v1/messages", "wrong", &valid).starts_with("401"));
    assert_refused(&with("max_tokens", Value::Null), "max_tokens");
    assert_refused(
        &with("tools", json!([{"name": "t", "input_schema": {"type": "array"}}])),
        "must be 'object'",
    );
    assert_refused(
        &with("messages", json!([greeting, call, greeting])),
        "needs its tool_result",
    );
}

#[test]
fn gemini_takes_a_request_only_with_its_key_its_roles_and_paired_responses() {
    let ask = |key, contents: Value| {
        post(
            "/v1beta/models/m:streamGenerateContent",
            key,
            &json!({"contents": contents}),
        )
    };
    let greeting = json!({"role": "user", "parts": [{"text": "Hello"}]});
    let call = json!({"role": "model", "parts": [{"functionCall": {"name": "t"}}]});
    assert_eq!(ask(KEY, json!([greeting])), "200\n");
    assert_refused(&ask("wrong", json!([greeting])), "API key not valid");
    assert_refused(
        &ask(KEY, json!([{"role": "assistant", "parts": [{"text": "Hello"}]}])),
        "user or model",
    );
    assert_refused(&ask(KEY, json!([greeting, call, greeting])), "needs its response");
}
