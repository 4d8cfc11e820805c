//! Checks that the code which a report cites is there.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use anyhow::Result;
use regex_lite::Regex;

use super::change::Side;
use crate::run::ids::Revision;
use crate::run::study::{Citation, Statement};
use crate::source::repository::Repository;

/// `path.ext:line` or `path.ext:first-last`, and whether it is part of a web address.
static MENTION: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(://)?([^\s`'"()\[\]<>*,;:=|]+\.([A-Za-z]\w*)):(\d+)(?:-(\d+))?"#).expect("the pattern is valid")
});

/// Every fault at once, so that one repair can mend them all. `other` is the only other source that the agent has seen:
/// the base of a change under review, or the tree with its own tests.
pub fn faults(
    repository: &Repository,
    statement: &Statement,
    source: &Revision,
    other: &Revision,
) -> Result<Vec<String>> {
    let (now, before) = (Side::of(repository, source)?, Side::of(repository, other)?);
    let comments = statement.findings.iter().map(|one| (&one.at, if one.removed { &before } else { &now }));
    let mut found = Vec::new();
    for (citation, side) in statement.citations.iter().map(|citation| (citation, &now)).chain(comments) {
        let fault = match text_of(side, &citation.file)? {
            Some(text) => misquotation(citation, &text),
            None => Some("there is no such file".to_owned()),
        };
        found.extend(fault.map(|fault| format!("{citation}: {fault}")));
    }
    let paths = || now.entries.keys().chain(before.entries.keys());
    let endings: BTreeSet<_> = paths().filter_map(|path| Some(path.rsplit_once('.')?.1)).collect();
    for (name, line) in statement.texts().flat_map(|text| mentions(text, &endings)).collect::<BTreeSet<_>>() {
        // Prose often names a file by its last parts.
        let mut is_there = false;
        for path in paths().filter(|path| *path == name || path.ends_with(&format!("/{name}"))) {
            for side in [&now, &before] {
                is_there =
                    is_there || text_of(side, path)?.is_some_and(|text| (1..=text.lines().count()).contains(&line));
            }
        }
        found.extend((!is_there).then(|| format!("{name}:{line}, in the text: there is no such file or line")));
    }
    Ok(found)
}

fn text_of(side: &Side, path: &str) -> Result<Option<String>> {
    Ok(side.read([path])?.into_values().next().map(|bytes| String::from_utf8_lossy(&bytes).into_owned()))
}

/// Each file that the text names with a line, and the last such line. `example.com:443` is none, unless the project has
/// files that end so.
fn mentions<'a>(text: &'a str, endings: &BTreeSet<&str>) -> Vec<(&'a str, usize)> {
    let read = |found: regex_lite::Captures<'a>| {
        let name = found.get(2)?.as_str();
        let is_a_file = found.get(1).is_none() && (name.contains('/') || endings.contains(&found[3]));
        let line = found.get(5).or(found.get(4))?.as_str().parse().unwrap_or(usize::MAX);
        is_a_file.then(|| (name.trim_start_matches("./"), line))
    };
    MENTION.captures_iter(text).filter_map(read).collect()
}

/// White space does not count, since a model seldom keeps it.
fn misquotation(Citation { line, quote, .. }: &Citation, text: &str) -> Option<String> {
    let squeezed = |text: &str| text.split_whitespace().collect::<String>();
    let (quote, mut whole, mut starts) = (squeezed(quote), String::new(), Vec::new());
    for line in text.lines() {
        starts.push(whole.len());
        whole += &squeezed(line);
    }
    let Some(start) = line.checked_sub(1).and_then(|index| starts.get(index)) else {
        return Some(format!("the file has {} lines", starts.len()));
    };
    let line_of = |offset| starts.partition_point(|start| *start <= offset);
    match whole[*start..].find(&quote).map(|offset| start + offset).or_else(|| whole.find(&quote)).map(line_of) {
        _ if quote.is_empty() => Some("the quote is empty".to_owned()),
        Some(found) if found == *line => None,
        Some(found) => Some(format!("the quote begins on line {found}")),
        None => Some("the file does not hold that quote".to_owned()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quote_must_begin_on_its_line_whatever_its_white_space() {
        let fault = |line, quote: &str| {
            let citation = Citation { file: String::new(), line, quote: quote.into() };
            misquotation(&citation, "\u{feff}def é(a):\r\n\r\n\treturn a\r\n\treturn a\r\n").unwrap_or_default()
        };
        for (line, quote, expected) in [
            (1, "def é(a):\n    return a", ""),
            (3, "return  a", ""),
            (4, "return a", ""),
            (2, "return a", "the quote begins on line 3"),
            (4, "def é", "the quote begins on line 1"),
            (3, "return b", "the file does not hold that quote"),
            (3, " ", "the quote is empty"),
            (0, "def", "the file has 4 lines"),
            (5, "a", "the file has 4 lines"),
        ] {
            assert_eq!(fault(line, quote), expected, "{line} {quote:?}");
        }
    }

    #[test]
    fn a_file_and_line_in_prose_is_told_from_a_host_and_port() {
        let text =
            "See `./src/a.rs:3-9`, (b.py:7) and lib/new.zig:1, not example.com:443, 10.0.0.1:80 or http://x.py:80.";
        assert_eq!(mentions(text, &["py", "rs"].into()), [("src/a.rs", 9), ("b.py", 7), ("lib/new.zig", 1)]);
    }
}
