//! Chooses the values that stand in for a test's own. They keep its shape, and are the same for the same seed.

use crate::model::ids::digest;
use crate::proof::syntax::values::number_in;

/// A number stays below each of these if it was, so that it still fits its type.
const TYPE_LIMITS: [u32; 6] = [8, 16, 31, 32, 63, 64];

/// A number below `limit` that depends only on the seed and on what it is drawn for.
pub fn draw(seed: &str, purpose: &str, limit: usize) -> usize {
    usize::from_str_radix(&digest(&(seed, purpose), 7), 16).unwrap_or_default() % limit
}

/// The neighbours of a word or a number in lower case, the nearest first. `is_typed` says that a compiler will
/// refuse a number that its type cannot hold.
pub fn neighbours_of(token: &str, is_typed: bool, seed: &str) -> Vec<String> {
    let all = match number_in(token) {
        Some(number) if number < 1 << 64 => numbers_near(token, number, is_typed),
        _ => words_like(token, seed),
    };
    let mut neighbours = Vec::new();
    for neighbour in all {
        if neighbour != token && !neighbours.contains(&neighbour) {
            neighbours.push(neighbour);
        }
    }
    neighbours
}

/// A rule that holds for a number tends to hold for the next one, for a multiple, or for one with the same last digits.
fn numbers_near(token: &str, number: u128, is_typed: bool) -> Vec<String> {
    let zeros = token.len() - token.trim_end_matches('0').len();
    let step = if number == 0 || token.starts_with("0x") {
        1
    } else {
        10_u128.pow(zeros.min(19) as u32)
    };
    let mut near = vec![
        number + step,
        number.saturating_sub(step),
        number + 1,
        number.saturating_sub(1),
    ];
    near.extend([2 * number, 3 * number, 4 * number, number + 2 * step, number + 4 * step]);
    near.extend([number + 7, number + 10, number + 100, number / 2]);
    let limit = TYPE_LIMITS.iter().map(|bits| 1 << bits).find(|limit| number < *limit);
    let fits = |other: &u128| *other != 0 && (!is_typed || limit.is_some_and(|limit| *other < limit));
    let spell = |other: u128| match token.strip_prefix("0x") {
        Some(_) => format!("{other:#x}"),
        None if token.starts_with('0') => format!("{other:0width$}", width = token.len()),
        None => other.to_string(),
    };
    let mut spelled: Vec<_> = near.into_iter().filter(fits).map(spell).collect();
    spelled.sort_by_key(|other| {
        other.len() != token.len() || token.len() > 1 && other.starts_with('0') != token.starts_with('0')
    });
    spelled
}

/// Each has one other letter. A hexadecimal digit stays one.
fn words_like(word: &str, seed: &str) -> Vec<String> {
    let last = word.len() - 1;
    let mut words = Vec::new();
    for (round, at) in [last.div_ceil(2), last, 0, last / 2, last, 0].into_iter().enumerate() {
        let own = word.as_bytes()[at];
        let letters: &[u8] = match own {
            b'0'..=b'9' => b"123456789",
            b'a'..=b'f' if word.bytes().all(|byte| byte.is_ascii_hexdigit()) => b"abcdef",
            b'a' | b'e' | b'i' | b'o' | b'u' => b"aeiou",
            b'_' => continue,
            _ => b"ghjklmnpqrstvwz",
        };
        let others: Vec<_> = letters.iter().filter(|letter| **letter != own).collect();
        let other = *others[draw(seed, &format!("{word} {round}"), others.len())];
        words.push(format!("{}{}{}", &word[..at], char::from(other), &word[at + 1..]));
    }
    words
}

/// `neighbour`, with a capital wherever `original` has one.
pub fn in_the_case_of(original: &str, neighbour: &str) -> String {
    let is_capital = |at: usize| original.as_bytes().get(at).is_some_and(u8::is_ascii_uppercase);
    let letters = neighbour.char_indices();
    letters
        .map(|(at, letter)| {
            if is_capital(at) {
                letter.to_ascii_uppercase()
            } else {
                letter
            }
        })
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_has_neighbours_for_the_narrow_rules_and_keeps_its_type() {
        let has = |token, other: &str| neighbours_of(token, true, "").contains(&other.to_owned());
        assert!(has("1900", "1800") && has("2000", "4000") && has("15", "45") && has("11", "111"));
        assert!(!has("200", "400") && !has("1", "0"));
        assert_eq!(neighbours_of("09", false, "")[0], "08");
    }

    #[test]
    fn a_word_keeps_its_shape_and_follows_the_seed() {
        let words = neighbours_of("row_format", false, "a");
        assert!(words.iter().all(|word| word.find('_') == Some(3) && word.len() == 10));
        assert_eq!(words, neighbours_of("row_format", false, "a"));
        assert_ne!(words, neighbours_of("row_format", false, "b"));
        assert_eq!(in_the_case_of("Row_F", "raw_f"), "Raw_F");
    }
}
