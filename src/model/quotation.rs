//! Marks a text that someone else has written, so that no line of it can pass for the user's own.

pub fn quote(text: &str) -> String {
    let text = text.replace("\r\n", "\n");
    let lines = text.trim_end().split(['\n', '\r']);
    lines.map(|line| format!("> {line}")).collect::<Vec<_>>().join("\n")
}
