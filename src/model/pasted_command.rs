//! Notices a shell command that was spoiled on its way through a web page or a word processor.

/// A no-break space or a curly quote outside quotes, as a command that was copied from a web page has.
pub fn pasting_fault(command: &str) -> Option<&'static str> {
    let count = |command: &str| shlex::split(command).map(|words| words.len());
    let is_bare = |marks: &[char]| command.contains(marks) && count(command) != count(&command.replace(marks, " . "));
    if is_bare(&['\u{a0}']) {
        return Some("the command has a no-break space, which a shell takes for a letter. Type its spaces again");
    }
    // The splitter does not follow substitutions and here-documents, within which a quote may well be meant.
    if command.contains("$(") || command.contains("<<") {
        return None;
    }
    if is_bare(&['“', '”', '‘']) {
        return Some("the command has a curly quote, which a shell takes for a letter. Type its quotes again");
    }
    None
}
