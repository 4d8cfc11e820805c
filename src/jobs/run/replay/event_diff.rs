//! Whether two events say the same, apart from what differs between any two runs of the same work.

use serde::Serialize;
use serde_json::{Value, json};

use crate::jobs::run::rules::types::event::Event;
use crate::jobs::run::rules::types::incident::essence;

/// Times and places, a command's output, and the digests that rest on those.
const INCIDENTAL: [&str; 19] = [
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

/// Where two lists of events part.
pub fn first_unlike(recorded: &[Event], replayed: &[Event]) -> Option<usize> {
    let is_unlike = |index: &usize| {
        let [then, now] = [recorded, replayed].map(|events| events.get(*index));
        then != now && gist(then) != gist(now)
    };
    (0..recorded.len().max(replayed.len())).find(is_unlike)
}

pub fn fields(recorded: Option<&Event>, replayed: Option<&Event>) -> Vec<FieldDiff> {
    let mut found = Vec::new();
    match [recorded, replayed].map(gist) {
        [then, now] if kind(&then) == kind(&now) => compare(String::new(), &then, &now, &mut found),
        [then, now] => found.push(FieldDiff { path: "event".to_owned(), recorded: kind(&then), replayed: kind(&now) }),
    }
    found.truncate(MAX_FIELDS);
    found
}

fn kind(event: &Value) -> Value {
    event.as_object().and_then(|only| only.keys().next()).map_or(event.clone(), |name| json!(name))
}

fn compare(path: String, then: &Value, now: &Value, found: &mut Vec<FieldDiff>) {
    match (then, now) {
        _ if then == now => {}
        (Value::Object(old), Value::Object(new)) if old.keys().any(|key| new.contains_key(key)) => {
            for key in old.keys().chain(new.keys().filter(|key| !old.contains_key(*key))) {
                compare(
                    if path.is_empty() { key.clone() } else { format!("{path}.{key}") },
                    &then[key],
                    &now[key],
                    found,
                );
            }
        }
        (Value::Array(old), Value::Array(new)) if old.iter().chain(new).any(Value::is_object) => {
            for index in 0..old.len().max(new.len()) {
                compare(format!("{path}[{index}]"), &then[index], &now[index], found);
            }
        }
        _ => found.push(FieldDiff { path, recorded: then.clone(), replayed: now.clone() }),
    }
}

fn gist(event: Option<&Event>) -> Value {
    let mut value = json!(event);
    pare("", &mut value);
    value
}

fn pare(key: &str, value: &mut Value) {
    match value {
        // A commit's id holds the time at which it was made. Its tree's does not.
        Value::String(id) if id.len() >= 40 && id.bytes().all(|byte| byte.is_ascii_hexdigit()) => {
            id.truncate(if key == "tree" { id.len() } else { 0 });
        }
        // Where the rules quote a command's output, it follows a line of their own.
        Value::String(text) => *text = essence(text.lines().next().unwrap_or_default()),
        Value::Array(items) => items.iter_mut().for_each(|item| pare(key, item)),
        Value::Object(fields) => {
            fields.retain(|key, _| !INCIDENTAL.contains(&key.as_str()));
            fields.iter_mut().for_each(|(key, field)| pare(key, field));
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::ids::Revision;
    use crate::model::receipt::Receipt;

    fn suite(exit_code: i32, noise: u64) -> Event {
        let [log, log_sha256, tail] = [(); 3].map(|()| noise.to_string());
        let receipt =
            Receipt { exit_code: Some(exit_code), duration_ms: noise, log, log_sha256, tail, ..Receipt::default() };
        Event::Preflighted(Some(receipt))
    }

    fn adopted(commit: &str, tree: &str) -> Event {
        let [commit, tree] = [commit, tree].map(|digit| digit.repeat(40));
        Event::Adopted(Revision { commit: commit.as_str().into(), tree: tree.as_str().into(), submodules: [].into() })
    }

    #[test]
    fn times_output_and_commit_ids_are_no_difference() {
        assert_eq!(first_unlike(&[suite(0, 1), adopted("a", "c")], &[suite(0, 2), adopted("b", "c")]), None);
    }

    #[test]
    fn an_exit_code_a_tree_and_a_missing_event_are() {
        assert_eq!(first_unlike(&[adopted("a", "c")], &[adopted("a", "d")]), Some(0));
        assert_eq!(first_unlike(&[suite(0, 1), Event::Landed], &[suite(0, 1)]), Some(1));
        let differing = FieldDiff { path: "preflighted.exit_code".into(), recorded: json!(0), replayed: json!(1) };
        assert_eq!(fields(Some(&suite(0, 1)), Some(&suite(1, 2))), [differing]);
    }
}
