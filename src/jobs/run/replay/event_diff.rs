//! Whether two events say the same, apart from what differs between any two runs of the same work.

use serde::Serialize;
use serde_json::{Value, json};

use crate::jobs::run::rules::types::event::RunEvent;
use crate::jobs::run::rules::types::incident::without_incidentals;

/// Times and places, a command's output, and the digests that rest on those.
const INCIDENTAL: [&str; 22] = [
    "proving_ms",
    "duration_ms",
    "seconds",
    "log",
    "logs",
    "worker",
    "tool_containment",
    "reused",
    "left_out",
    "tail",
    "first_error",
    "failed_tests",
    "trial",
    "output",
    "detail",
    "evidence",
    "incident",
    "conditions",
    "binding",
    "token",
    "plan_token",
    "log_sha256",
];
const MAX_FIELDS: usize = 20;

/// One value that differs. Null stands for one that is not there.
#[derive(Debug, PartialEq, Serialize)]
pub struct FieldDiff {
    pub path: String,
    pub recorded: Value,
    pub replayed: Value,
}

/// The index of the first event in which two lists differ.
pub fn first_difference(recorded: &[RunEvent], replayed: &[RunEvent]) -> Option<usize> {
    let is_unlike = |index: &usize| {
        let then = recorded.get(*index);
        let now = replayed.get(*index);
        then != now && comparable(then) != comparable(now)
    };
    (0..recorded.len().max(replayed.len())).find(is_unlike)
}

pub fn fields(recorded: Option<&RunEvent>, replayed: Option<&RunEvent>) -> Vec<FieldDiff> {
    let mut found = Vec::new();
    let then = comparable(recorded);
    let now = comparable(replayed);
    if kind(&then) == kind(&now) {
        compare(String::new(), &then, &now, &mut found);
    } else {
        found.push(FieldDiff {
            path: "event".to_owned(),
            recorded: kind(&then),
            replayed: kind(&now),
        });
    }
    found.truncate(MAX_FIELDS);
    found
}

fn kind(event: &Value) -> Value {
    event
        .as_object()
        .and_then(|only| only.keys().next())
        .map_or(event.clone(), |name| json!(name))
}

fn compare(path: String, then: &Value, now: &Value, found: &mut Vec<FieldDiff>) {
    match (then, now) {
        _ if then == now => {}
        (Value::Object(old), Value::Object(new)) if old.keys().any(|key| new.contains_key(key)) => {
            for key in old.keys().chain(new.keys().filter(|key| !old.contains_key(*key))) {
                let inner = if path.is_empty() {
                    key.clone()
                } else {
                    format!("{path}.{key}")
                };
                compare(inner, &then[key], &now[key], found);
            }
        }
        (Value::Array(old), Value::Array(new)) if old.iter().chain(new).any(Value::is_object) => {
            for index in 0..old.len().max(new.len()) {
                compare(format!("{path}[{index}]"), &then[index], &now[index], found);
            }
        }
        _ => found.push(FieldDiff {
            path,
            recorded: then.clone(),
            replayed: now.clone(),
        }),
    }
}

fn comparable(event: Option<&RunEvent>) -> Value {
    let mut value = json!(event);
    strip_incidental("", &mut value);
    value
}

fn strip_incidental(key: &str, value: &mut Value) {
    match value {
        // A commit's id holds the time at which it was made. Its tree's does not.
        Value::String(id) if is_a_hash(id) && key == "tree" => {}
        Value::String(id) if is_a_hash(id) => id.clear(),
        // Where the rules quote a command's output, it follows a line of their own.
        Value::String(text) => *text = without_incidentals(text.lines().next().unwrap_or_default()),
        Value::Array(items) => {
            for item in items {
                strip_incidental(key, item);
            }
        }
        Value::Object(fields) => {
            fields.retain(|key, _| !INCIDENTAL.contains(&key.as_str()));
            // How much of the base's suite is run depends on what was known of it. The rest is taken to pass.
            if let Some(not_run) = fields.get("not_run").and_then(Value::as_u64)
                && let Some(passed) = fields.get("passed").and_then(Value::as_u64)
            {
                fields.insert("passed".to_owned(), json!(passed + not_run));
                fields.remove("not_run");
            }
            for (key, field) in fields {
                strip_incidental(key, field);
            }
        }
        _ => {}
    }
}

fn is_a_hash(text: &str) -> bool {
    text.len() >= 40 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::ids::Revision;
    use crate::model::receipt::Receipt;
    use crate::model::suite_trial::PreflightedSuite;

    fn suite(exit_code: i32, noise: u64) -> RunEvent {
        let receipt = Receipt {
            exit_code: Some(exit_code),
            duration_ms: noise,
            log: noise.to_string(),
            log_sha256: noise.to_string(),
            tail: noise.to_string(),
            ..Receipt::default()
        };
        RunEvent::Preflighted(Some(Box::new(PreflightedSuite { receipt, trial: None })))
    }

    fn adopted(commit: &str, tree: &str) -> RunEvent {
        let commit = commit.repeat(40);
        let tree = tree.repeat(40);
        RunEvent::Adopted(Revision {
            commit: commit.as_str().into(),
            tree: tree.as_str().into(),
            submodules: [].into(),
        })
    }

    #[test]
    fn the_bases_counts_differ_only_if_it_has_other_tests_or_other_failures() {
        let counts = |passed: u64, not_run: u64, failed: u64| {
            let mut value = json!({"base": {"passed": passed, "not_run": not_run, "failed": failed}});
            strip_incidental("", &mut value);
            value
        };
        assert_eq!(counts(9, 0, 1), counts(2, 7, 1));
        assert_ne!(counts(9, 0, 1), counts(2, 6, 1));
        assert_ne!(counts(9, 0, 1), counts(2, 7, 0));
    }

    #[test]
    fn times_output_and_commit_ids_are_no_difference() {
        assert_eq!(
            first_difference(&[suite(0, 1), adopted("a", "c")], &[suite(0, 2), adopted("b", "c")]),
            None
        );
    }

    #[test]
    fn an_exit_code_a_tree_and_a_missing_event_are() {
        assert_eq!(first_difference(&[adopted("a", "c")], &[adopted("a", "d")]), Some(0));
        assert_eq!(
            first_difference(&[suite(0, 1), RunEvent::Landed], &[suite(0, 1)]),
            Some(1)
        );
        let differing = FieldDiff {
            path: "preflighted.exit_code".into(),
            recorded: json!(0),
            replayed: json!(1),
        };
        assert_eq!(fields(Some(&suite(0, 1)), Some(&suite(1, 2))), [differing]);
    }
}
