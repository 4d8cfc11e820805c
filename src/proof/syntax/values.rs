//! Finds the strings and numbers that source spells out, and the words and numbers within each.

use std::ops::Range;

use tree_sitter::Node;

use super::{Language, ParsedSource, is_remark, parts};

const NUMBERS: &str = "integer float number integer_literal float_literal int_literal decimal_integer_literal \
                       hex_integer_literal decimal_floating_point_literal";
const STRINGS: &str = "string template_string string_literal raw_string_literal interpreted_string_literal \
                       char_literal rune_literal character_literal regex";

/// A string or a number, as the source spells it.
#[derive(Clone, Debug)]
pub struct SpelledValue {
    /// Its bytes, without any quotes.
    pub range: Range<usize>,
    pub is_number: bool,
    /// Its words and its runs of digits. Escapes and placeholders have none.
    pub tokens: Vec<Range<usize>>,
}

impl ParsedSource {
    /// Returns `None` if `node` is neither a string nor a number.
    pub(super) fn value(&self, node: Node) -> Option<SpelledValue> {
        let is_number = is_kind(node, NUMBERS);
        if !is_number && !is_kind(node, STRINGS) || is_remark(node) {
            return None;
        }
        let text = self.text_of(node);
        let within = if is_number {
            0..text.len()
        } else {
            between_quotes(text)?
        };
        let range = node.start_byte() + within.start..node.start_byte() + within.end;
        let mut tokens = if is_number {
            digits_of_number(text)
        } else {
            tokens_of(&text[within], self.language == Language::Rust)
        };
        for token in &mut tokens {
            *token = range.start + token.start..range.start + token.end;
        }
        for code in parts(node) {
            if is_kind(code, "interpolation template_substitution") {
                tokens.retain(|token| !code.byte_range().contains(&token.start));
            }
        }
        Some(SpelledValue {
            range,
            is_number,
            tokens,
        })
    }
}

/// Whether `node` is named, and of one of `kinds`, which are parted by spaces.
pub(super) fn is_kind(node: Node, kinds: &str) -> bool {
    node.is_named() && kinds.split_ascii_whitespace().any(|kind| kind == node.kind())
}

fn between_quotes(text: &str) -> Option<Range<usize>> {
    let first = text.find(['"', '\'', '`', '/'])?;
    let quote = &text[first..=first];
    let is_tripled = text[first..].starts_with(&quote.repeat(3)) && text.len() - first >= 6;
    let width = if is_tripled { 3 } else { 1 };
    let end = (text.rfind(quote)? + 1).checked_sub(width)?;
    (first + width <= end && text.is_char_boundary(end)).then_some(first + width..end)
}

/// A whole number is one token, without its type's suffix. A fraction has one on each side of its point.
fn digits_of_number(text: &str) -> Vec<Range<usize>> {
    let is_hexadecimal = text.starts_with("0x") || text.starts_with("0X");
    if !is_hexadecimal && text.starts_with('0') && text[1..].starts_with(|c: char| c.is_ascii_alphanumeric()) {
        return Vec::new();
    }
    let mut tokens = Vec::new();
    let mut start = 0;
    for part in text.split('.') {
        let is_digit = |c: char| c.is_ascii_digit() || c == '_' || is_hexadecimal && "xXabcdefABCDEF".contains(c);
        let length = part.find(|c| !is_digit(c)).unwrap_or(part.len());
        let length = part[..length].trim_end_matches('_').len();
        if length > 0 {
            tokens.push(start..start + length);
        }
        start += part.len() + 1;
    }
    tokens
}

/// The words and the runs of digits in the text of a string. An underscore between letters is part of a word.
pub fn tokens_of(text: &str, has_braced_placeholders: bool) -> Vec<Range<usize>> {
    let bytes = text.as_bytes();
    let is_letter = |at: usize| bytes.get(at).is_some_and(u8::is_ascii_alphabetic);
    let mut tokens = Vec::new();
    let mut at = 0;
    while at < bytes.len() {
        let start = at;
        if is_letter(at) {
            while is_letter(at) || bytes.get(at) == Some(&b'_') && is_letter(at + 1) {
                at += 1;
            }
            tokens.push(start..at);
        } else if bytes[at].is_ascii_digit() {
            at += bytes[at..].iter().take_while(|byte| byte.is_ascii_digit()).count();
            tokens.push(start..at);
        } else {
            at += length_of_mark(&bytes[at..], has_braced_placeholders);
        }
    }
    tokens
}

/// The length of the escape, the placeholder or the single other byte that `rest` starts with.
fn length_of_mark(rest: &[u8], has_braced_placeholders: bool) -> usize {
    let through_brace = rest.iter().take(40).position(|byte| *byte == b'}').map(|at| at + 1);
    let hexadecimal = |most| {
        2 + rest[2..]
            .iter()
            .take(most)
            .take_while(|b| b.is_ascii_hexdigit())
            .count()
    };
    match rest {
        [b'\\', b'u' | b'N' | b'p' | b'P', b'{', ..] => through_brace.unwrap_or(3),
        [b'\\', b'x', ..] => hexadecimal(2),
        [b'\\', b'u', ..] => hexadecimal(4),
        [b'\\', b'U', ..] => hexadecimal(8),
        [b'\\', b'0'..=b'7', b'0'..=b'7', b'0'..=b'7', ..] => 4,
        [b'\\', _, ..] | [b'%', b's' | b'd' | b'v' | b'q' | b'r' | b'i', ..] => 2,
        [b'{', next, ..] if has_braced_placeholders && !b"\\\" ".contains(next) => through_brace.unwrap_or(1),
        _ => 1,
    }
}

/// The value of a token that is a whole number.
pub fn number_in(token: &str) -> Option<u128> {
    let digits = token.replace('_', "").to_lowercase();
    match digits.strip_prefix("0x") {
        Some(hexadecimal) => u128::from_str_radix(hexadecimal, 16).ok(),
        None => digits.parse().ok(),
    }
}

#[cfg(test)]
mod tests {
    use crate::proof::syntax::source;

    fn tokens(path: &str, text: &str) -> String {
        let source = source(path, text);
        let values = source.nodes().filter_map(|node| source.value(node));
        let words: Vec<_> = values.flat_map(|value| value.tokens).map(|at| &text[at]).collect();
        words.join(" ")
    }

    #[test]
    fn escapes_placeholders_and_suffixes_are_no_tokens() {
        assert_eq!(
            tokens("a.py", r#"f(f"a\nb_c {d} \x41é13th", '''%s x''', 1_000, 2.50)"#),
            "a b_c 13 th x 1_000 2 50"
        );
        assert_eq!(
            tokens("a.rs", r##"fn f() { g(r#"{:x} up"#, 7_u8, 0xFF, 0b11, 'c') }"##),
            "up 7 0xFF c"
        );
        assert_eq!(tokens("a.ts", r"f(`a${b}`, /\bfoo/g, '')"), "a foo");
    }
}
