//! Makes text that an agent or a check wrote safe to put into Markdown.

use super::redaction::redact;

/// One line with no markup in it.
pub fn text(raw: &str) -> String {
    let mut escaped = String::new();
    for c in redact(raw).split_whitespace().collect::<Vec<_>>().join(" ").chars().filter(|c| !c.is_control()) {
        if "\\`*[]<>|#&~".contains(c) || (c == '_' && !escaped.ends_with(char::is_alphanumeric)) {
            escaped.push('\\');
        }
        escaped.push(c);
    }
    escaped
}
