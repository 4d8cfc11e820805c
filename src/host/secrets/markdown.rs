//! Makes text that an agent or a check wrote safe to put into Markdown.

use super::redaction::redact;

/// Makes `raw` one line with no secret and no markup in it.
pub fn text(raw: &str) -> String {
    let mut escaped = String::new();
    let line = redact(raw).split_whitespace().collect::<Vec<_>>().join(" ");
    for c in line.chars().filter(|c| !c.is_control()) {
        if "\\`*[]<>|#&~".contains(c) || (c == '_' && !escaped.ends_with(char::is_alphanumeric)) {
            escaped.push('\\');
        }
        escaped.push(c);
    }
    escaped
}
