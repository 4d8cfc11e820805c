//! The comments and attributes that tell a scanner to look away, and whether a change has made them cover more.

use std::collections::BTreeSet;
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
    pattern(&[&format!(r"{COMMENT}[\w.-]+(?::\s*|-)(?:enable\b|on\s*$|ignore-end\b)"), r"\bNOLINTEND\b"])
});

fn pattern(alternatives: &[&str]) -> Regex {
    Regex::new(&format!("(?i){}", alternatives.join("|"))).expect("the pattern is valid")
}

#[derive(PartialEq)]
struct Directive<'a> {
    text: &'a str,
    /// The code before it on its line, or else the next line.
    covers: &'a str,
}

fn directives<'a>(text: &'a str, pattern: &Regex) -> Vec<Directive<'a>> {
    let lines: Vec<_> = text.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
    let read = |(at, line): (usize, &&'a str)| {
        let (code, text) = line.split_at(pattern.find(line)?.start());
        let covers = if code.contains(char::is_alphanumeric) { code } else { lines.get(at + 1).unwrap_or(&"") };
        Some(Directive { text, covers: covers.trim_end_matches(['#', '/', ' ']) })
    };
    lines.iter().enumerate().filter_map(read).collect()
}

/// Whether `new` is `old`, or `old` with some of its rules left out. One that names no rule covers them all.
fn narrows(new: &str, old: &str) -> bool {
    let words = |text| {
        str::split(text, |c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).collect::<BTreeSet<_>>()
    };
    let head = |text: &str| {
        Some(text[..text.find(|c: char| c.is_ascii_digit())?].trim_end_matches(char::is_alphabetic).to_owned())
    };
    new == old || head(new).is_some() && head(new) == head(old) && words(new).is_subset(&words(old))
}

/// The first directive that is new or wider. `own` is `None` for a scanner's fix. For a model's it holds the lines of its
/// findings, and no other line's directive may come to cover other code.
pub fn widened(old: &str, new: &str, own: Option<&[&str]>) -> Option<String> {
    let may_differ = |covered: &str| {
        own.is_none_or(|lines| !covered.is_empty() && lines.iter().any(|line| line.starts_with(covered)))
    };
    for pattern in [&*SUPPRESSION].into_iter().chain(own.map(|_| &*SWITCH)) {
        let mut were = directives(old, pattern);
        let mut changed = directives(new, pattern);
        changed.retain(|now| were.iter().position(|was| was == now).map(|at| were.swap_remove(at)).is_none());
        for now in changed {
            let is_its =
                |was: &Directive| narrows(now.text, was.text) && (was.covers == now.covers || may_differ(was.covers));
            match were.iter().position(is_its) {
                Some(at) => _ = were.swap_remove(at),
                None => return Some(now.text.to_owned()),
            }
        }
    }
    let (are, were) = (directives(new, &END), directives(old, &END));
    let stays = |was: &&Directive| {
        are.iter().any(|now| now.text == was.text && (now.covers == was.covers || may_differ(was.covers)))
    };
    // One that goes together with its start widens nothing.
    let has_fewer_starts =
        directives(new, &SUPPRESSION).len() + were.len() <= directives(old, &SUPPRESSION).len() + are.len();
    let moved =
        were.iter().find(|was| !stays(was)).filter(|_| own.is_some() && (are.len() == were.len() || !has_fewer_starts));
    moved.map(|end| format!("it runs on past {}", end.text))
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
        directives.split('|').for_each(|line| assert!(widens("", line), "{line}"));
        let prose =
            "# Ignore the header row.|# Note: ignore malformed numbers|# off-by-one inputs|allow(x)|#[derive(Debug)]";
        prose.split('|').for_each(|line| assert!(!widens("", line), "{line}"));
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
            ("/* eslint-disable */\na\n/* eslint-enable */\nb", "/* eslint-disable */\na\nb"),
            ("/* eslint-disable */\na\n/* eslint-enable */\nb", "/* eslint-disable */\na\nb\n/* eslint-enable */"),
        ] {
            assert!(widens(old, new), "{new}");
        }
    }
}
