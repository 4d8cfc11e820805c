//! Takes a shell command apart without expanding it, so that it can be put together again with more words.

use std::sync::LazyLock;

use regex_lite::Regex;

use crate::run::scope::fits;

pub type Words = Vec<String>;

/// Each simple command of a script, with its quotes and globs as they were written.
pub fn commands(script: &str) -> Vec<Words> {
    static WORD: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"\d?>&\d|[;&|\n]+|(?:[^\s'";&|\\]|\\.|'[^']*'|"(?:[^"\\]|\\.)*")+"#).expect("the pattern is valid")
    });
    let words: Words =
        WORD.find_iter(script).map(|word| word.as_str().to_owned()).filter(|word| !word.contains(">&")).collect();
    words
        .split(|word| word.starts_with([';', '&', '|', '\n']))
        .filter(|words| !words.is_empty())
        .map(Vec::from)
        .collect()
}

/// Where the command names this program, by any path.
pub fn position(words: &[String], program: &str) -> Option<usize> {
    words.iter().position(|word| word.trim_matches(['\'', '"']).rsplit('/').next() == Some(program))
}

/// The command from `start` on, with the variables that it sets and without wrappers such as a coverage tool.
pub fn unwrapped(words: &[String], start: usize) -> Words {
    let is_assignment = |word: &&String| {
        word.split_once('=').is_some_and(|(name, _)| name.chars().all(|c| c == '_' || c.is_ascii_alphanumeric()))
    };
    words[..start].iter().filter(is_assignment).chain(&words[start..]).cloned().collect()
}

/// Drops each of `options`, with its value if it is among `valued`. A name that ends in `*` stands for any that starts so.
pub fn without(words: &[String], options: &[&str], valued: &[&str]) -> Words {
    let (mut kept, mut words) = (Vec::new(), words.iter());
    while let Some(word) = words.next() {
        let name = word.split('=').next().unwrap_or(word);
        if valued.contains(&word.as_str()) {
            words.next();
        } else if !options.iter().chain(valued).any(|option| fits(option, name)) {
            kept.push(word.clone());
        }
    }
    kept
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_script_keeps_its_quotes_and_loses_its_wrappers() {
        let script = commands("lint && cross-env A=1 c8 --all=x node --test 'a b'/*.js --reporter dot 2>&1 || true");
        let words = unwrapped(&script[1], position(&script[1], "node").unwrap());
        assert_eq!(
            (script.len(), without(&words, &[], &["--reporter"]).join(" ")),
            (3, "A=1 node --test 'a b'/*.js".into())
        );
    }
}
