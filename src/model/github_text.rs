//! Keeps text that others wrote from setting anything off on GitHub.

use std::sync::LazyLock;

use regex_lite::{Captures, Regex};

/// Puts a space of no width into each mention, reference to an issue, and order to skip CI.
/// GitHub finds those after it has read the Markdown, so a backslash does not stop it.
pub fn without_github_triggers(text: &str) -> String {
    static TRIGGER: LazyLock<Regex> = LazyLock::new(|| {
        let shapes = r"(?i)@[a-z0-9]|(#|\bGH-|/issues/|/pull/|/discussions/)\d|\[(skip |no ci|ci skip|actions skip)|skip-checks:";
        Regex::new(shapes).expect("the pattern is valid")
    });
    let part = |found: &Captures| {
        let (start, last) = found[0].split_at(found[0].len() - 1);
        format!("{start}\u{200b}{last}")
    };
    TRIGGER.replace_all(text, part).into_owned()
}
