//! Puts the variant of an enum into words.

use serde::Serialize;

/// How a report spells one of the enums above.
pub fn spelled(value: &impl Serialize) -> String {
    serde_json::to_value(value).ok().and_then(|value| value.as_str().map(str::to_owned)).unwrap_or_default()
}

/// The same, for a person.
pub fn worded(value: &impl Serialize) -> String {
    spelled(value).replace('_', " ")
}

/// A role's name as a person reads it: `plan_reviewer` becomes `Plan Reviewer`.
pub fn titled(key: &str) -> String {
    let capitalised = |word: &str| {
        let mut letters = word.chars();
        letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect::<String>()
    };
    key.split('_').map(capitalised).collect::<Vec<_>>().join(" ")
}
