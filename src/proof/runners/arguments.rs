//! Helpers that edit a runner's arguments, and that write words for a shell or a regular expression.

use std::collections::BTreeSet;

/// Quotes `word` for a shell.
pub fn quote(word: &str) -> String {
    shlex::try_quote(&word.replace('\0', ""))
        .map(Into::into)
        .unwrap_or_default()
}

/// Drops each of `flags`, and each of `valued` with its value.
pub(super) fn without(arguments: &[String], flags: &[&str], valued: &[&str]) -> Vec<String> {
    let mut kept = Vec::new();
    let mut rest = arguments.iter();
    while let Some(word) = rest.next() {
        let name = word.split('=').next().unwrap_or(word);
        if valued.contains(&word.as_str()) {
            rest.next();
        } else if !flags.contains(&name) && !valued.contains(&name) {
            kept.push(word.clone());
        }
    }
    kept
}

/// The arguments before the first `separator`, and those after it.
pub(super) fn split_at<'a>(arguments: &'a [String], separator: &str) -> (&'a [String], &'a [String]) {
    match arguments.iter().position(|word| word == separator) {
        Some(at) => (&arguments[..at], &arguments[at + 1..]),
        None => (arguments, &[]),
    }
}

/// A regular expression, in any runner's dialect, that matches this text.
pub(super) fn escaped(text: &str) -> String {
    let mut pattern = String::new();
    for character in text.chars() {
        if r"\.+*?()|[]{}^$/".contains(character) {
            pattern.push('\\');
        }
        pattern.push(character);
    }
    pattern
}

/// A regular expression that matches just these.
pub(super) fn any_of<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    let choices: BTreeSet<_> = names.into_iter().map(escaped).collect();
    format!("^({})$", Vec::from_iter(choices).join("|"))
}
