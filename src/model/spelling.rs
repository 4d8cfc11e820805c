//! Puts the variant of an enum into words.

use serde::Serialize;

/// How JSON spells a variant that holds no data.
pub fn spelled(value: &impl Serialize) -> String {
    match serde_json::to_value(value) {
        Ok(serde_json::Value::String(spelling)) => spelling,
        _ => String::new(),
    }
}

/// The variant's JSON spelling with spaces, for a person.
pub fn worded(value: &impl Serialize) -> String {
    spelled(value).replace('_', " ")
}

/// A role's name as a person reads it: `plan_reviewer` becomes `Plan Reviewer`.
pub fn titled(key: &str) -> String {
    let capitalised = |word: &str| {
        let mut letters = word.chars();
        letters
            .next()
            .into_iter()
            .flat_map(char::to_uppercase)
            .chain(letters)
            .collect::<String>()
    };
    key.split('_').map(capitalised).collect::<Vec<_>>().join(" ")
}
