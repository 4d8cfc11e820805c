//! Mutates valid inputs at random. The order of the random draws decides which input each case number stands for.

use std::ops::Range;

use fastrand::Rng;

const SPECIAL_CHARACTERS: &str =
    "\0 \n \r \r\n \t \u{feff} \u{a0} \u{1b}[1m é İ ß 😀 \u{202e} \" ' \\ { } [ ] ( ) < > & ; | , . : = - # % / .. * @";
const NUMBERS: &str =
    "0 -1 1 0.5 1e308 1e999 -1e308 4294967296 9223372036854775807 18446744073709551615 99999999999999999999999";
const JSON_VALUES: [&str; 8] = ["null", "[]", "{}", "true", "\"\"", "[[null]]", "-0", r#""\u0000\n😀""#];

/// Returns one of the seeds after a few mutations. Repetition adds at most about `max_growth` bytes.
pub fn mutated_seed(random: &mut Rng, seeds: &[&str], max_growth: usize) -> Vec<u8> {
    let mut input = random.choice(seeds).unwrap().as_bytes().to_vec();
    for _ in 0..random.usize(1..=3) {
        mutate_once(random, &mut input, seeds);
    }
    if max_growth > 64 * 1024 || random.u8(..8) == 0 {
        repeat_pieces(random, &mut input, max_growth);
    }
    input
}

/// Deletes, inserts or replaces one piece of the input.
fn mutate_once(random: &mut Rng, input: &mut Vec<u8>, seeds: &[&str]) {
    let span = random_piece(random, input);
    let before_span = span.start..span.start;
    let (replaced, replacement): (_, Vec<u8>) = match random.u8(..9) {
        0 => (span, Vec::new()),
        1 => (span.start..input.len(), Vec::new()),
        2 => (before_span, random_word(random, SPECIAL_CHARACTERS)),
        3 => (before_span, vec![random.u8(..)]),
        4 | 5 => (
            random_stretch(random, input, u8::is_ascii_digit),
            random_word(random, NUMBERS),
        ),
        6 => (
            random_quoted_string(random, input),
            random.choice(JSON_VALUES).unwrap().into(),
        ),
        7 => {
            let other_seed = random.choice(seeds).unwrap().as_bytes();
            (span, other_seed[random_piece(random, other_seed)].to_vec())
        }
        _ => (before_span, input[span].repeat(random.usize(1..4))),
    };
    input.splice(replaced, replacement);
}

/// Repeats one or two pieces of the input many times.
fn repeat_pieces(random: &mut Rng, input: &mut Vec<u8>, max_growth: usize) {
    let left = random_piece(random, input);
    let right = random_piece(random, input);
    let count = max_growth / (left.len() + right.len()).max(1);
    // Two pieces that are repeated equally often nest deeply, if one opens what the other closes.
    let repeats_both = left.end <= right.start && random.bool();
    // The right piece goes first, so that the position of the left one stays valid.
    if repeats_both {
        input.splice(right.clone(), input[right].repeat(count));
    }
    input.splice(left.clone(), input[left].repeat(count));
}

/// Returns one of the words of a list that is separated by spaces.
fn random_word(random: &mut Rng, words: &str) -> Vec<u8> {
    let words: Vec<_> = words.split(' ').collect();
    random.choice(words).unwrap().into()
}

/// Returns the range of a line, a word, some punctuation or any few bytes.
fn random_piece(random: &mut Rng, input: &[u8]) -> Range<usize> {
    let start = random.usize(..=input.len());
    let with_separator = |span: Range<usize>| span.start..input.len().min(span.end + 1);
    match random.u8(..5) {
        0 => with_separator(random_stretch(random, input, |byte| *byte != b'\n')),
        1 => with_separator(random_stretch(random, input, |byte| *byte != b' ')),
        2 => random_stretch(random, input, u8::is_ascii_punctuation),
        _ => start..input.len().min(start + random.usize(1..24)),
    }
}

/// Returns the range of a stretch of matching bytes, or an empty range at the start if no byte matches.
fn random_stretch(random: &mut Rng, input: &[u8], matches: fn(&u8) -> bool) -> Range<usize> {
    let stretches: Vec<_> = input
        .split(|byte| !matches(byte))
        .filter(|stretch| !stretch.is_empty())
        .collect();
    let Some(stretch) = random.choice(stretches) else {
        return 0..0;
    };
    let start = stretch.as_ptr().addr() - input.as_ptr().addr();
    start..start + stretch.len()
}

/// Returns the range of a string with its double quotes, or an empty range at the start if there is none.
fn random_quoted_string(random: &mut Rng, input: &[u8]) -> Range<usize> {
    let quotes: Vec<_> = (0..input.len()).filter(|index| input[*index] == b'"').collect();
    let Some(pair) = random.choice(quotes.chunks_exact(2)) else {
        return 0..0;
    };
    pair[0]..pair[1] + 1
}
