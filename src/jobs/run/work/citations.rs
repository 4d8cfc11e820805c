//! Checks that the code which a report cites is there.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use anyhow::Result;
use regex_lite::Regex;

use crate::git::repository::Repository;
use crate::jobs::run::rules::types::analysis::{AnalysisStatement, SourceCitation};
use crate::model::ids::Revision;
use crate::proof::syntax::Language;

/// The most lines that a report's prose may refer to. Each costs a look at Git.
const MAX_MENTIONS: usize = 500;
const MAX_PATH: usize = 4096;

/// The last word of a path, and then `:line`, `:first-last` or `#Lline`.
static MENTION: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"([^\s`'"()\[\]<>*,;:=|#]+)(?::|#L)(\d+)(?:-L?(\d+))?"#).expect("the pattern is valid")
});

/// Every fault at once, so that one repair can mend them all. `other` is the only other source that the agent has seen:
/// the base of a change under review, or the tree with its own tests.
pub fn faults(
    repository: &Repository,
    statement: &AnalysisStatement,
    source: &Revision,
    other: &Revision,
) -> Result<Vec<String>> {
    let comments = statement
        .findings
        .iter()
        .map(|comment| (&comment.at, if comment.removed { other } else { source }));
    let mut found = Vec::new();
    for (citation, revision) in statement
        .citations
        .iter()
        .map(|citation| (citation, source))
        .chain(comments)
    {
        let text = if citation.file.len() < MAX_PATH {
            repository.text_at(revision, &citation.file)?
        } else {
            None
        };
        let fault = match text {
            Some(text) => misquotation(citation, &text),
            None => Some("there is no such file".to_owned()),
        };
        if let Some(fault) = fault {
            found.push(format!("{citation}: {fault}"));
        }
    }
    let paths: BTreeSet<_> = repository
        .entries(&source.tree)?
        .into_keys()
        .chain(repository.entries(&other.tree)?.into_keys())
        .collect();
    let mentions: Vec<_> = statement
        .texts()
        .flat_map(|text| mentions(text, &paths))
        .take(MAX_MENTIONS + 1)
        .collect();
    if mentions.len() > MAX_MENTIONS {
        return Ok(vec![format!(
            "the text may refer to a line at most {MAX_MENTIONS} times"
        )]);
    }
    for mention in BTreeSet::from_iter(mentions) {
        if !is_there(repository, &mention, [source, other])? {
            found.push(format!(
                "{}:{}, in the text: there is no such file or line",
                mention.name, mention.lines[0]
            ));
        }
    }
    Ok(found)
}

/// Whether any file that `mention` could mean has its lines, in either revision.
fn is_there(repository: &Repository, mention: &FileLineMention, revisions: [&Revision; 2]) -> Result<bool> {
    let [first, last] = mention.lines;
    for file in &mention.files {
        for revision in revisions {
            let Some(text) = repository.text_at(revision, file)? else {
                continue;
            };
            if 1 <= first && first <= last && last <= text.lines().count() {
                return Ok(true);
            }
        }
    }
    Ok(false)
}

/// A place where prose refers to a file and a range of its lines.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct FileLineMention<'a> {
    name: &'a str,
    lines: [usize; 2],
    /// The files that it could mean, since prose often names a file by its last parts.
    files: Vec<&'a str>,
}

/// Finds each `file:line` in `text`. A name that is no path of the project counts only if it looks like one, which
/// `example.com:443` and a system library's frame do not.
fn mentions<'a>(text: &'a str, paths: &'a BTreeSet<String>) -> impl Iterator<Item = FileLineMention<'a>> {
    MENTION.captures_iter(text).filter_map(|found| {
        let word = found.get(1)?;
        let name = word.as_str().trim_start_matches("./");
        let before = &text[..word.end()];
        let is_whole = |rest: &str| !rest.ends_with(|c: char| c.is_alphanumeric() || "/.-".contains(c));
        let ends_so = |path: &str| {
            path.strip_suffix(name)
                .is_some_and(|rest| rest.is_empty() || rest.ends_with('/'))
        };
        let is_meant = |path: &&str| ends_so(path) || before.strip_suffix(path).is_some_and(is_whole);
        let mut files: Vec<_> = paths.iter().map(String::as_str).filter(is_meant).collect();
        let is_known = |ending| Language::of(name).is_some() || paths.iter().any(|path| path.ends_with(ending));
        let is_relative = !name.starts_with(['/', '~']) && name.len() < MAX_PATH;
        if is_relative && name.rfind('.').is_some_and(|dot| is_known(&name[dot..])) {
            files.push(name);
        }
        let line = |group| {
            found
                .get(group)
                .map(|digits| digits.as_str().parse().unwrap_or(usize::MAX))
        };
        let lines = [line(2)?, line(3).or(line(2))?];
        (!files.is_empty()).then_some(FileLineMention { name, lines, files })
    })
}

/// White space does not count, since a model seldom keeps it.
fn misquotation(SourceCitation { line, quote, .. }: &SourceCitation, text: &str) -> Option<String> {
    let squeezed = |text: &str| text.split_whitespace().collect::<String>();
    let quote = squeezed(quote);
    let mut whole = String::new();
    let mut starts = Vec::new();
    for line in text.lines() {
        starts.push(whole.len());
        whole += &squeezed(line);
    }
    let Some(start) = line.checked_sub(1).and_then(|index| starts.get(index)) else {
        return Some(format!("the file has {} lines", starts.len()));
    };
    if quote.is_empty() {
        return Some("the quote is empty".to_owned());
    }
    let line_of = |offset| starts.partition_point(|start| *start <= offset);
    let from_its_line = whole[*start..].find(&quote).map(|offset| start + offset);
    match from_its_line.or_else(|| whole.find(&quote)).map(line_of) {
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
            let citation = SourceCitation {
                file: String::new(),
                line,
                quote: quote.into(),
            };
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
    fn a_file_and_line_in_prose_is_told_from_a_host_and_port_whatever_its_name() {
        let paths = ["src/a.rs", "app/[id]/page.tsx", "my dir/b.py", "Makefile"]
            .map(String::from)
            .into();
        for (text, expected) in [
            ("See `./src/a.rs:3-9`.", "src/a.rs [3, 9]"),
            ("(a.rs#L7)", "src/a.rs [7, 7]"),
            ("_src/a.rs:2_", "src/a.rs [2, 2]"),
            ("app/[id]/page.tsx:1", "app/[id]/page.tsx [1, 1]"),
            ("In my dir/b.py:4", "my dir/b.py [4, 4]"),
            ("Makefile:900", "Makefile [900, 900]"),
            ("lib/src/a.rs:1 and ghost.go:2", "lib/src/a.rs [1, 1], ghost.go [2, 2]"),
            (
                "example.com:443, 10.0.0.1:80, http://x.py:80, /usr/lib/case.py:58, at 10:30",
                "",
            ),
        ] {
            let found = mentions(text, &paths).map(|mention| format!("{} {:?}", mention.files[0], mention.lines));
            assert_eq!(crate::model::ids::list(found), expected, "{text}");
        }
    }
}
