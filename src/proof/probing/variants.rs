//! Decides how the copies of one test differ from it.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use super::neighbours::{draw, in_the_case_of, neighbours_of};
use crate::proof::syntax::copies::{CopyableTest, TestValue};
use crate::proof::syntax::values::number_in;
use crate::proof::syntax::{Language, ParsedSource, TextSplice};

/// What one copy of a test has in place of the test's own input.
#[derive(Clone)]
pub struct InputVariant {
    /// The word or number that it replaces, in lower case. It is empty if a whole string or list changes.
    pub token: String,
    pub neighbour: String,
    pub edits: Vec<TextSplice>,
}

/// The tokens of a value, in lower case.
pub fn tokens_in(value: &TestValue, text: &str) -> Vec<String> {
    let tokens = value.spelled.tokens.iter();
    tokens.map(|token| text[token.clone()].to_lowercase()).collect()
}

/// The variants of a proving test. Each replaces one token wherever the test has it, so that inputs which must agree
/// with each other still do. A token gets one neighbour, or all of them if it is among `suspects`.
pub fn of_each_token(
    test: &CopyableTest,
    source: &ParsedSource,
    seed: &str,
    suspects: &BTreeSet<String>,
    max_tokens: usize,
) -> Vec<InputVariant> {
    let text = &source.text;
    let mut places = BTreeMap::<String, Vec<Range<usize>>>::new();
    let mut typed = BTreeSet::new();
    for value in &test.values {
        for (token, range) in tokens_in(value, text).into_iter().zip(&value.spelled.tokens) {
            if value.spelled.is_number && source.language == Language::Go {
                typed.insert(token.clone());
            }
            places.entry(token).or_default().push(range.clone());
        }
    }
    let mut inputs: Vec<_> = test.values.iter().filter(|value| value.may_be_input).collect();
    inputs.sort_by_key(|value| !value.is_in_focus);
    let mut seen = BTreeSet::new();
    let tokens = inputs.into_iter().flat_map(|value| tokens_in(value, text));
    let mut variants = Vec::new();
    for token in tokens.filter(|token| seen.insert(token.clone())).take(max_tokens) {
        let mut neighbours = neighbours_of(&token, typed.contains(&token), seed);
        // A neighbour that the test has too may be another of the special cases.
        if neighbours.iter().any(|neighbour| !places.contains_key(neighbour)) {
            neighbours.retain(|neighbour| !places.contains_key(neighbour));
        }
        if !suspects.contains(&token) {
            neighbours.truncate(1);
        }
        for neighbour in neighbours {
            let replace = |range: &Range<usize>| (range.clone(), in_the_case_of(&text[range.clone()], &neighbour));
            variants.push(InputVariant {
                token: token.clone(),
                edits: places[&token].iter().map(replace).collect(),
                neighbour,
            });
        }
    }
    variants.extend(of_lists(test, text).into_iter().take(4));
    variants
}

/// The variants of an old test. Each moves one input further, to where a change is likely to have slipped.
pub fn of_each_value(test: &CopyableTest, source: &ParsedSource, seed: &str, count: usize) -> Vec<InputVariant> {
    let text = &source.text;
    let is_typed = matches!(source.language, Language::Go | Language::Rust);
    let mut variants = of_lists(test, text);
    for value in test.values.iter().filter(|value| value.may_be_input) {
        let range = value.spelled.range.clone();
        let own = &text[range.clone()];
        let mut others = Vec::new();
        if value.spelled.is_number && number_in(own).is_some() && !value.spelled.tokens.is_empty() {
            let neighbours = neighbours_of(&own.to_lowercase(), is_typed, seed);
            others.extend(neighbours.iter().step_by(4).cloned());
            others.extend(neighbours.into_iter().max_by_key(|neighbour| number_in(neighbour)));
            if !is_typed {
                others.extend(["0".to_owned(), format!("(-{own})"), format!("({own} * 1000)")]);
            }
        } else if let Some(token) = value.spelled.tokens.last()
            && !value.spelled.is_number
        {
            let (ahead, after) = (&text[range.start..token.start], &text[token.end..range.end]);
            let word = &text[token.clone()];
            let neighbours = neighbours_of(&word.to_lowercase(), false, seed).into_iter().take(1);
            others.extend(neighbours.map(|other| format!("{ahead}{}{after}", in_the_case_of(word, &other))));
            others.push(format!("{ahead}{}{after}", word.to_uppercase()));
            // A character cannot grow, and a format must keep its placeholders.
            if !is_typed || !text[..range.start].ends_with('\'') && !own.contains('{') {
                others.extend([String::new(), format!(" {own} "), format!("{own}{own}")]);
            }
        }
        variants.extend(
            others
                .into_iter()
                .filter(|other| other != own)
                .map(|other| InputVariant {
                    token: String::new(),
                    edits: vec![(range.clone(), other.clone())],
                    neighbour: other,
                }),
        );
    }
    variants.sort_by_cached_key(|variant| draw(seed, &format!("{:?}", variant.edits), 1 << 20));
    let with_null = test.null_arguments.iter().take(count / 4).map(|edit| InputVariant {
        token: String::new(),
        neighbour: edit.1.clone(),
        edits: vec![edit.clone()],
    });
    variants.splice(0..0, with_null);
    variants.truncate(count);
    variants
}

/// A shorter and a longer form of each list.
fn of_lists(test: &CopyableTest, text: &str) -> Vec<InputVariant> {
    let mut variants = Vec::new();
    for [before, last] in &test.list_ends {
        let longer = format!("{}, {}", &text[last.clone()], &text[before.clone()]);
        for edit in [(before.end..last.end, String::new()), (last.clone(), longer)] {
            variants.push(InputVariant {
                token: String::new(),
                neighbour: edit.1.clone(),
                edits: vec![edit],
            });
        }
    }
    variants
}
