//! The comments and attributes that tell a scanner to look away, and whether a change has made them cover more.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use regex_lite::Regex;

const COMMENT: &str = r"(?:#|//|/\*+|<!--|--|;)\s*";

/// The start of a directive: those of the known scanners, and the form that nearly all others take.
static SUPPRESSION: LazyLock<Regex> = LazyLock::new(|| {
    let verb = "(?:file-)?(?:ignore|disable|suppress|skip|off|allow)";
    // What follows a verb in a directive, and not in a sentence.
    let object = r"(?:\s*$|\s*[=\[(#*]|[-_](?:next|line|file|all)|\s+(?-i:[A-Z]+\d))";
    pattern(&[
        r"\b(?:noqa|nosec|nosemgrep|nosem|nolint\w*|nosonar|noinspection|no-?(?:scan|check|lint))\b",
        &format!(r"{COMMENT}@?(?:[\w.]+:{verb}\b|(?:[\w.-]+(?::\s*|-))?{verb}{object})"),
        &format!(r"{COMMENT}@?[\w-]*(?:lint|check|scan\w*|biome|istanbul|[cv]8|\bts)[\s:-]+{verb}\b"),
        r"/\*+\s*(?:eslint|globals?|exported)\s|@ts-(?:nocheck|expect-error)|\b(?:codeql|lgtm)\s*\[",
        r"@SuppressWarnings|#\s*pragma\s+warning|@generated|Code generated .* DO NOT EDIT",
        &format!(r"{COMMENT}(?:ruff|pyright|mypy|flake8|pylint|isort)\s*:"),
        r"#\s*!?\s*\[\s*(?:allow|expect|cfg_attr|automatically_derived|rustfmt|cfg\s*\(.*(?:clippy|any\s*\(\s*\)|false))",
    ])
});

/// What switches code off, or ends a stretch that a scanner passes over. A scanner's own fix is trusted with these.
static SWITCH: LazyLock<Regex> =
    LazyLock::new(|| pattern(&[r"#\s*!?\s*\[\s*(?:cfg|path)\b", r"//\s*(?:go:build|\+build)"]));
static END: LazyLock<Regex> = LazyLock::new(|| {
    pattern(&[
        &format!(r"{COMMENT}[\w.-]+(?::\s*|-)(?:enable\b|on\s*$|ignore-end\b)"),
        r"\bNOLINTEND\b",
    ])
});

fn pattern(alternatives: &[&str]) -> Regex {
    Regex::new(&format!("(?i){}", alternatives.join("|"))).expect("the pattern is valid")
}

/// One directive in a file, and the code that it applies to.
#[derive(PartialEq)]
struct SuppressionDirective<'a> {
    text: &'a str,
    /// The code before it on its line, or else the next line.
    covers: &'a str,
}

/// Each line that is not blank, with the next such line.
fn lines_in_pairs(text: &str) -> Vec<[&str; 2]> {
    let lines: Vec<_> = text.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
    (0..lines.len())
        .map(|at| [lines[at], lines.get(at + 1).unwrap_or(&"")])
        .collect()
}

/// The pairs of `text` that `other` lacks. Only those can hold a directive that has changed, and the patterns are slow.
fn pairs_only_in<'a>(text: &'a str, other: &str) -> Vec<[&'a str; 2]> {
    let mut counts = BTreeMap::<_, usize>::new();
    for pair in lines_in_pairs(other) {
        *counts.entry(pair).or_default() += 1;
    }
    let mut own = Vec::new();
    for pair in lines_in_pairs(text) {
        match counts.get_mut(&pair) {
            Some(count @ 1..) => *count -= 1,
            _ => own.push(pair),
        }
    }
    own
}

fn directives<'a>(pairs: Vec<[&'a str; 2]>, pattern: &Regex) -> Vec<SuppressionDirective<'a>> {
    let mut directives = Vec::new();
    for [line, next] in pairs {
        let Some(found) = pattern.find(line) else { continue };
        let (code, text) = line.split_at(found.start());
        let covers = if code.contains(char::is_alphanumeric) {
            code
        } else {
            next
        };
        directives.push(SuppressionDirective {
            text,
            covers: covers.trim_end_matches(['#', '/', ' ']),
        });
    }
    directives
}

/// Whether `new` is `old`, or `old` with some of its rules left out. One that names no rule covers them all.
fn narrows(new: &str, old: &str) -> bool {
    if new == old {
        return true;
    }
    let Some(head) = before_the_rules(new) else {
        return false;
    };
    before_the_rules(old) == Some(head) && words_of(new).is_subset(&words_of(old))
}

/// The text of a directive up to the first rule that it names, such as `E501`.
fn before_the_rules(text: &str) -> Option<&str> {
    let first_digit = text.find(|c: char| c.is_ascii_digit())?;
    Some(text[..first_digit].trim_end_matches(char::is_alphabetic))
}

fn words_of(text: &str) -> BTreeSet<&str> {
    text.split(|c: char| !c.is_alphanumeric())
        .filter(|word| !word.is_empty())
        .collect()
}

/// The first directive that is new or wider. `own` is `None` for a scanner's fix. For a model's fix it holds the lines
/// of its findings, and no other line's directive may come to cover other code.
pub fn widened(old: &str, new: &str, own: Option<&[&str]>) -> Option<String> {
    let suppression = first_widened(old, new, &SUPPRESSION, own);
    if suppression.is_some() || own.is_none() {
        return suppression;
    }
    first_widened(old, new, &SWITCH, own).or_else(|| first_moved_end(old, new, own))
}

/// Whether `now` covers the code that `was` did, or `was` covered code that the fix may rewrite.
fn covers_the_same(was: &SuppressionDirective, now: &SuppressionDirective, own: Option<&[&str]>) -> bool {
    let Some(lines) = own else { return true };
    was.covers == now.covers || (!was.covers.is_empty() && lines.iter().any(|line| line.starts_with(was.covers)))
}

fn first_widened(old: &str, new: &str, pattern: &Regex, own: Option<&[&str]>) -> Option<String> {
    // Each old directive can account for only one new one, and those that are unchanged are paired first.
    let mut unpaired = directives(pairs_only_in(old, new), pattern);
    let mut changed = Vec::new();
    for now in directives(pairs_only_in(new, old), pattern) {
        if let Some(at) = unpaired.iter().position(|was| *was == now) {
            unpaired.swap_remove(at);
        } else {
            changed.push(now);
        }
    }
    for now in changed {
        let is_its_origin = |was: &SuppressionDirective| narrows(now.text, was.text) && covers_the_same(was, &now, own);
        let Some(at) = unpaired.iter().position(is_its_origin) else {
            return Some(now.text.to_owned());
        };
        unpaired.swap_remove(at);
    }
    None
}

/// The first end of a suppressed stretch that has moved or gone.
fn first_moved_end(old: &str, new: &str, own: Option<&[&str]>) -> Option<String> {
    let old_ends = directives(lines_in_pairs(old), &END);
    let new_ends = directives(lines_in_pairs(new), &END);
    // An end that goes together with its start widens nothing.
    let has_fewer_starts = directives(lines_in_pairs(new), &SUPPRESSION).len() + old_ends.len()
        <= directives(lines_in_pairs(old), &SUPPRESSION).len() + new_ends.len();
    if new_ends.len() != old_ends.len() && has_fewer_starts {
        return None;
    }
    let stays = |was: &SuppressionDirective| {
        new_ends
            .iter()
            .any(|now| now.text == was.text && covers_the_same(was, now, own))
    };
    let moved = old_ends.iter().find(|was| !stays(was))?;
    Some(format!("it runs on past {}", moved.text))
}

#[cfg(test)]
mod tests {
    fn widens(old: &str, new: &str) -> bool {
        super::widened(old, new, Some(&["own  # noqa: E1, F2"])).is_some()
    }

    #[test]
    fn each_scanners_directive_is_known_and_prose_is_not_one() {
        let directives = "x # NOQA|# ruff: noqa|x # type: ignore[a]|# pylint: disable=all|// eslint-disable-next-line|\
            /* eslint-disable eqeqeq */|/* global x */|/* eslint eqeqeq: 0 */|// @ts-ignore why|#[allow(unused)]|#![expect(a)]|\
            #[cfg(not(clippy))]|x //nolint:all|//lint:ignore A why|# shellcheck disable=SC1|x # nosec|x # toy: skip|x # ignore|\
            x # ignore E1|# fmt: off|//go:build never";
        for line in directives.split('|') {
            assert!(widens("", line), "{line}");
        }
        let prose =
            "# Ignore the header row.|# Note: ignore malformed numbers|# off-by-one inputs|allow(x)|#[derive(Debug)]";
        for line in prose.split('|') {
            assert!(!widens("", line), "{line}");
        }
    }

    #[test]
    fn one_that_is_kept_or_narrowed_covers_no_more() {
        assert!(!widens("own  # noqa: E1, F2", "fixed  # noqa: F2"));
        assert!(!widens("a  # noqa\nb", "b\na  # noqa"));
        assert!(!widens("/* eslint-disable */\na\n/* eslint-enable */\nb", "a\nb"));
    }

    #[test]
    fn one_that_is_widened_moved_given_more_code_or_left_open_does() {
        for (old, new) in [
            ("a  # noqa: E1", "a  # noqa: E1, F2"),
            ("a  # noqa: E1", "a  # noqa"),
            ("a  # noqa: E1", "a  # noqa E1"),
            ("a  # noqa\nb", "a\nb  # noqa"),
            ("l = x\nO = x  # noqa: E741", "l = O = x  # noqa: E741"),
            ("// eslint-disable-next-line\na\nb", "// eslint-disable-next-line\na; b"),
            (
                "/* eslint-disable */\na\n/* eslint-enable */\nb",
                "/* eslint-disable */\na\nb",
            ),
            (
                "/* eslint-disable */\na\n/* eslint-enable */\nb",
                "/* eslint-disable */\na\nb\n/* eslint-enable */",
            ),
        ] {
            assert!(widens(old, new), "{new}");
        }
    }
}
