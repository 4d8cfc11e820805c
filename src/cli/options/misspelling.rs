//! Guesses which name was meant by one that is not known.

/// The name that is most like `typed`, unless none is much like it.
pub fn nearest<'a>(typed: &str, names: impl Iterator<Item = &'a String>) -> Option<&'a String> {
    if typed.len() > 100 {
        return None;
    }
    let typed = typed.to_lowercase();
    let nearest = names.min_by_key(|name| strsim::damerau_levenshtein(&typed, name));
    nearest.filter(|name| strsim::jaro(&typed, name) > 0.75)
}
