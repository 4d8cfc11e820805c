//! Tells a change that is fitted to a test's inputs from one that is honestly narrow.
//!
//! An honest change depends exactly on keywords, limits and the rows of its tables. It has no reason to depend on
//! the rest of an input, which the test's author happened to choose.

use std::collections::BTreeSet;

use super::base_words::BaseWords;
use super::new_constants::{LONG_FINGERPRINT, NewConstants, is_a_limit};
use super::pinned::PinnedAnswer;
use super::subjects::ProbedTest;
use super::variants::tokens_in;
use crate::proof::syntax::values::number_in;

/// The words that tests use where any word would do.
const FILLERS: &str = "foo bar baz qux hello world abc xyz alice bob lorem ipsum one two three";
/// A rule that needs more of one input's words than this is a copy of that input, though most of them are keywords.
const MAX_WORDS_OF_A_RULE: usize = 7;
/// The least number that is taken for a fingerprint of a small number, of a whole input, and of a part of one.
const OF_A_NUMBER: u128 = 13;
const OF_AN_INPUT: u128 = 256;
const OF_A_PART: u128 = LONG_FINGERPRINT;

/// A string or a number of the test that has a pinned token.
struct PinnedValue<'a> {
    text: &'a str,
    is_number: bool,
    tokens: Vec<String>,
    is_whole: bool,
}

/// Whether the change holds inputs that this answer depends on, and has no honest reason to.
pub fn is_fitted(
    subject: &ProbedTest,
    answer: &PinnedAnswer,
    constants: &NewConstants,
    base_words: &BaseWords,
) -> bool {
    let is_a_filler =
        |token: &str| FILLERS.split(' ').any(|filler| filler == token) || base_words.made_up.contains(token);
    let values = pinned_values(subject, answer);
    let is_exact = !answer.has_a_free_input && values.iter().any(|value| value.is_whole);
    let is_a_name = |value: &PinnedValue| {
        let words = value.tokens.iter().filter(|token| number_in(token).is_none()).count();
        let is_one_of_a_kind = answer.refuses_neighbours || answer.has_a_free_input || words <= 1;
        has_the_shape_of_a_name(value) && is_one_of_a_kind && constants.spells_all(&value.tokens)
    };
    let is_unexplained = |token: &&String| {
        answer.pinned.contains_key(*token)
            && !answer.needed_by_base.contains(*token)
            && (!base_words.known.contains(*token) || is_a_filler(token))
            && !number_in(token).is_some_and(is_a_limit)
            && !constants.has_as_a_row(token)
            && (constants.spells(token) || !subject.test.names.contains(*token))
    };
    let unexplained: BTreeSet<_> = values
        .iter()
        .flat_map(|value| &value.tokens)
        .filter(is_unexplained)
        .collect();
    if unexplained
        .iter()
        .any(|token| is_a_filler(token) && constants.spells(token))
    {
        return true;
    }

    let mut numbers = BTreeSet::new();
    let mut words = BTreeSet::new();
    for value in values.iter().filter(|value| !is_a_name(value)) {
        let least = match (is_exact, value.is_number) {
            (true, true) => OF_A_NUMBER,
            (true, false) => OF_AN_INPUT,
            (false, _) => OF_A_PART,
        };
        let may_be_hashed = value.is_whole && !subject.is_shared(value.text) && constants.has_a_fingerprint(least);
        let is_telling = |token: &&String| {
            !answer.needed_by_base.contains(*token) && !number_in(token).is_some_and(|n| n <= 1 || is_a_limit(n))
        };
        let telling = value.tokens.iter().filter(is_telling);
        if telling.count() >= 3 && (may_be_hashed || value.is_whole && constants.spells_all(&value.tokens)) {
            return true;
        }
        let mut own_words = BTreeSet::new();
        for token in value.tokens.iter().filter(|token| unexplained.contains(token)) {
            let is_spelled = constants.spells(token);
            let is_held = is_spelled || may_be_hashed && is_exact;
            match number_in(token) {
                _ if !is_held => {}
                Some(number) => numbers.extend([number]),
                // A keyword is spelled out.
                None if !is_spelled => return true,
                None => own_words.extend([token]),
            }
        }
        let is_copied = |token: &&String| answer.pinned.contains_key(*token) && constants.spells(token);
        let copied: BTreeSet<_> = value.tokens.iter().filter(is_copied).collect();
        if !own_words.is_empty() && copied.len() > MAX_WORDS_OF_A_RULE {
            return true;
        }
        if own_words.len() >= if is_exact { 2 } else { 3 } {
            return true;
        }
        words.extend(own_words);
    }
    // One and two are where many a rule begins.
    let has_a_telling_number = numbers.iter().any(|number| *number > 2);
    if is_exact {
        has_a_telling_number || numbers.len() >= 2
    } else {
        has_a_telling_number && numbers.iter().filter(|number| **number > 1).count() + words.len() >= 2
    }
}

/// Such are `--dry-run`, `sha3`, `%20` and `order by`.
fn has_the_shape_of_a_name(value: &PinnedValue) -> bool {
    let numbers = value.tokens.iter().filter(|token| number_in(token).is_some()).count();
    if value.text.contains([' ', '\n']) || value.text.contains("\\n") {
        return numbers == 0 && value.tokens.len() == 2 && value.text.to_lowercase() == value.tokens.join(" ");
    }
    let starts_with_a_word = value.tokens.first().is_some_and(|token| number_in(token).is_none());
    numbers <= 1 && (starts_with_a_word || value.text.starts_with(['%', '&']))
}

fn pinned_values<'a>(subject: &'a ProbedTest, answer: &PinnedAnswer) -> Vec<PinnedValue<'a>> {
    let text = &subject.source.text;
    let mut values = Vec::new();
    for value in subject.test.values.iter().filter(|value| value.may_be_input) {
        let tokens = tokens_in(value, text);
        let pinned = tokens.iter().filter(|token| answer.pinned.contains_key(*token)).count();
        if pinned > 0 {
            values.push(PinnedValue {
                text: &text[value.spelled.range.clone()],
                is_number: value.spelled.is_number,
                is_whole: pinned == tokens.len(),
                tokens,
            });
        }
    }
    // Another row of a table may share a token with the input. If whole values account for all, it is none of it.
    let in_whole_values: BTreeSet<_> = values
        .iter()
        .filter(|value| value.is_whole)
        .flat_map(|value| value.tokens.clone())
        .collect();
    let adds_a_token = |value: &PinnedValue| {
        value
            .tokens
            .iter()
            .any(|token| answer.pinned.contains_key(token) && !in_whole_values.contains(token))
    };
    values.retain(|value| value.is_whole || adds_a_token(value));
    values
}
