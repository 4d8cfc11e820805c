//! The ways in which an input is spoiled.

use std::ops::Range;

use fastrand::Rng;

const MARKS: &str =
    "\0 \n \r \r\n \t \u{feff} \u{a0} \u{1b}[1m é İ ß 😀 \u{202e} \" ' \\ { } [ ] ( ) < > & ; | , . : = - # % / .. * @";
const NUMBERS: &str =
    "0 -1 1 0.5 1e308 1e999 -1e308 4294967296 9223372036854775807 18446744073709551615 99999999999999999999999";
const VALUES: [&str; 8] = ["null", "[]", "{}", "true", "\"\"", "[[null]]", "-0", r#""\u0000\n😀""#];

/// One of the seeds after a few mutations, none of which adds more than `most` bytes.
pub fn spoil(random: &mut Rng, seeds: &[&str], most: usize) -> Vec<u8> {
    let mut input = random.choice(seeds).unwrap().as_bytes().to_vec();
    let word = |random: &mut Rng, words: &str| random.choice(words.split(' ').collect::<Vec<_>>()).unwrap().into();
    for _ in 0..random.usize(1..=3) {
        let span = piece(random, &input);
        let (span, new): (_, Vec<u8>) = match random.u8(..9) {
            0 => (span, Vec::new()),
            1 => (span.start..input.len(), Vec::new()),
            2 => (span.start..span.start, word(random, MARKS)),
            3 => (span.start..span.start, vec![random.u8(..)]),
            4 | 5 => (run(random, &input, u8::is_ascii_digit), word(random, NUMBERS)),
            6 => (quoted(random, &input), random.choice(VALUES).unwrap().into()),
            7 => {
                let other = random.choice(seeds).unwrap().as_bytes();
                (span, other[piece(random, other)].to_vec())
            }
            _ => (span.start..span.start, input[span.clone()].repeat(random.usize(1..4))),
        };
        input.splice(span, new);
    }
    if most > 64 << 10 || random.u8(..8) == 0 {
        let (left, right) = (piece(random, &input), piece(random, &input));
        let count = most / (left.len() + right.len()).max(1);
        // Two pieces, repeated alike, nest where one opens what the other closes.
        let nests = left.end <= right.start && random.bool();
        for span in [right, left].into_iter().skip(usize::from(!nests)) {
            input.splice(span.clone(), input[span].repeat(count));
        }
    }
    input
}

/// A line, a word, a sign or any few bytes.
fn piece(random: &mut Rng, input: &[u8]) -> Range<usize> {
    let start = random.usize(..=input.len());
    let with_its_end = |span: Range<usize>| span.start..input.len().min(span.end + 1);
    match random.u8(..5) {
        0 => with_its_end(run(random, input, |byte| *byte != b'\n')),
        1 => with_its_end(run(random, input, |byte| *byte != b' ')),
        2 => run(random, input, u8::is_ascii_punctuation),
        _ => start..input.len().min(start + random.usize(1..24)),
    }
}

/// Any stretch of such bytes, or the start if there is none.
fn run(random: &mut Rng, input: &[u8], is_such: fn(&u8) -> bool) -> Range<usize> {
    let runs: Vec<_> = input
        .split(|byte| !is_such(byte))
        .filter(|run| !run.is_empty())
        .collect();
    random.choice(runs).map_or(0..0, |run| {
        let start = run.as_ptr().addr() - input.as_ptr().addr();
        start..start + run.len()
    })
}

fn quoted(random: &mut Rng, input: &[u8]) -> Range<usize> {
    let quotes: Vec<_> = (0..input.len()).filter(|at| input[*at] == b'"').collect();
    random
        .choice(quotes.chunks_exact(2))
        .map_or(0..0, |pair| pair[0]..pair[1] + 1)
}
