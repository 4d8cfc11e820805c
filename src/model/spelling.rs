//! Puts the variant of an enum, or a length of time, into words.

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

/// `90 s`, `25 min`, `5.5 h` or `3 days`
pub fn length_of_time(seconds: f64) -> String {
    match seconds {
        ..120. => format!("{seconds:.0} s"),
        ..7200. => format!("{:.0} min", seconds / 60.),
        ..172_800. => format!("{:.1} h", seconds / 3600.),
        ..1e10 => format!("{:.0} days", seconds / 86_400.),
        _ => "centuries".to_owned(),
    }
}
