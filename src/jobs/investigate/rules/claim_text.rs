//! Checks a model's words: a quotation must be in its source, and a statement may hold no number of the model's own.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex_lite::Regex;

use super::claims::{ClaimEvidence, ClaimTextSpan};

const NUMBER_WORDS: &str = "eleven twelve thirteen fourteen fifteen sixteen seventeen eighteen nineteen twenty thirty forty fifty \
    sixty seventy eighty ninety hundred thousand million billion trillion";
/// Alone, these are ordinary words.
const SMALL_WORDS: &str = "zero one two three four five six seven eight nine ten";
const MAX_TEXT: usize = 4000;
/// A shorter quotation could be found anywhere.
const MIN_QUOTE: usize = 12;

pub static NUMBER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"-?(?:\d+(?:[.,]\d+)*|\.\d+)(?:[eE][-+]?\d+)?").expect("the pattern is valid"));
static QUOTED: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#""[^"]+"|“[^”]+”|„[^“”]+[“”]|«[^»]+»|‘[^’]+’|(?:^|\s)'[^']+'(?:\W|$)"#).expect("the pattern is valid")
});

/// Whether a quotation has three words in a row from the query of `target`, which a search page would repeat.
pub fn echoes(target: &str, quote: &str) -> bool {
    let words = |text: &str| -> Vec<String> {
        text.split(|c: char| !c.is_alphanumeric())
            .filter(|word| !word.is_empty())
            .map(str::to_lowercase)
            .collect()
    };
    let query = target.split_once('?').unwrap_or_default().1;
    let asked = words(&percent_encoding::percent_decode_str(query).decode_utf8_lossy());
    let runs: BTreeSet<_> = asked.windows(3).collect();
    words(quote).windows(3).any(|run| runs.contains(run))
}

/// Evens out line breaks and ligatures, which are the typesetter's. All else in a quotation must be the same.
fn plain(text: &str) -> String {
    let ligatures = [
        ("ﬁ", "fi"),
        ("ﬂ", "fl"),
        ("ﬀ", "ff"),
        ("ﬃ", "ffi"),
        ("ﬄ", "ffl"),
        ("−", "-"),
        ("\u{ad}", ""),
    ];
    let mut text = text.to_owned();
    for (ligature, letters) in ligatures {
        text = text.replace(ligature, letters);
    }
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Checks that `quote` is in the retained text, and returns what is shown for it: the quotation, or one number of
/// it.
pub fn quoted(retained: &str, quote: &str, number: Option<&str>) -> Result<String, String> {
    let retained = plain(retained);
    let quote = plain(quote);
    let numbers: Vec<_> = NUMBER.find_iter(&retained).map(|found| found.range()).collect();
    // A cut through a word or a number alters it as surely as another letter does.
    let is_a_clean_cut = |at: usize| {
        let splits_a_word =
            retained[..at].ends_with(char::is_alphanumeric) && retained[at..].starts_with(char::is_alphanumeric);
        let next = numbers.get(numbers.partition_point(|number| number.end <= at));
        !splits_a_word && next.is_none_or(|number| at <= number.start)
    };
    if !(MIN_QUOTE..=MAX_TEXT).contains(&quote.len()) {
        return Err(format!("a quotation has from {MIN_QUOTE} to {MAX_TEXT} characters"));
    }
    if !retained
        .match_indices(&quote)
        .any(|(at, _)| is_a_clean_cut(at) && is_a_clean_cut(at + quote.len()))
    {
        return Err("the quotation is not in the retained text there, word for word".to_owned());
    }
    match number.map(plain) {
        None => Ok(format!("“{quote}”")),
        Some(number) if NUMBER.find_iter(&quote).any(|found| found.as_str() == number) => Ok(number),
        Some(number) => Err(format!("{number} is not a number of that quotation")),
    }
}

/// Puts the evidence in the place of each `{{key}}`, and refuses a number or a quotation of the model's own.
pub fn fill<'a>(
    text: &str,
    find: impl Fn(&str) -> Option<(String, &'a ClaimEvidence)>,
) -> Result<Vec<ClaimTextSpan>, String> {
    if text.trim().is_empty() || text.len() > MAX_TEXT {
        return Err(format!("a text has from 1 to {MAX_TEXT} characters"));
    }
    let mut spans = Vec::new();
    let mut rest = text;
    while let Some((words, more)) = rest.split_once("{{")
        && let Some((key, after)) = more.split_once("}}")
    {
        let (from, evidence) = find(key.trim()).ok_or_else(|| format!("{{{{{key}}}}} stands for no evidence"))?;
        if !stands_apart(words, after, spans.is_empty()) {
            return Err(format!(
                "{{{{{key}}}}} must stand apart from any sign, letter or other value"
            ));
        }
        spans.push(ClaimTextSpan {
            text: words.into(),
            from: None,
        });
        spans.push(ClaimTextSpan {
            text: evidence.shown.clone(),
            from: Some(from),
        });
        rest = after;
    }
    spans.push(ClaimTextSpan {
        text: rest.into(),
        from: None,
    });

    let own_text: String = spans
        .iter()
        .map(|span| if span.from.is_some() { "#" } else { &span.text })
        .collect();
    if let Some(number) = first_number(&own_text) {
        return Err(format!(
            "the number {number} is not from any evidence. Cite where it comes from, or leave it out"
        ));
    }
    if let Some(quote) = QUOTED
        .find_iter(&own_text)
        .find(|found| found.as_str().split_whitespace().count() > 2)
    {
        return Err(format!(
            "the quotation {} is not from any evidence. Cite it as a quote",
            quote.as_str().trim()
        ));
    }
    spans.retain(|span| !span.text.is_empty());
    Ok(spans)
}

/// Whether a value between these texts reads as itself. With a sign, an exponent or another value against it, it
/// would read as another number.
fn stands_apart(before: &str, after: &str, is_the_first_value: bool) -> bool {
    let is_space_or = |marks: &str, c: char| c.is_whitespace() || marks.contains(c);
    let starts_clear = match before.chars().next_back() {
        Some(c) => is_space_or("([=<>$", c),
        None => is_the_first_value,
    };
    starts_clear && after.chars().next().is_none_or(|c| is_space_or(".,;:!?)]%°", c))
}

/// The first word of `text` that states a number, in digits or in letters.
fn first_number(text: &str) -> Option<&str> {
    let words: Vec<_> = text
        .split(|c: char| !c.is_alphanumeric() && c != '_')
        .filter(|word| !word.is_empty())
        .collect();
    let is_among = |at: usize, list: &str| {
        words
            .get(at)
            .is_some_and(|word| list.split_whitespace().any(|listed| listed.eq_ignore_ascii_case(word)))
    };
    for (at, word) in words.iter().enumerate() {
        let digits = word.chars().filter(|c| c.is_numeric()).count();
        // A name may end in a digit or two, as R2 and x1 do.
        let is_a_name = word.starts_with(char::is_alphabetic) && digits < 3;
        let is_in_digits = digits > 0 && !is_a_name;
        let is_a_percentage = is_among(at, SMALL_WORDS) && is_among(at + 1, "percent");
        let is_a_decimal = is_among(at, SMALL_WORDS) && is_among(at + 1, "point") && is_among(at + 2, SMALL_WORDS);
        if is_in_digits || is_among(at, NUMBER_WORDS) || is_a_percentage || is_a_decimal {
            return Some(word);
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::jobs::investigate::rules::claims::ClaimCitation;

    #[test]
    fn a_text_holds_no_number_or_quotation_of_the_models_own() {
        let evidence = ClaimEvidence {
            cited: ClaimCitation::default(),
            shown: "0.5".into(),
            labels: BTreeSet::new(),
        };
        let filled = |text| fill(text, |key| (key == "1").then(|| ("C1.1".into(), &evidence)));
        for honest in [
            "R2 is {{1}}, and x1's is {{1}}.",
            "The \"ridge\" fit doesn't differ, and it's one of two.",
        ] {
            assert!(filled(honest).is_ok(), "{honest}");
        }
        let invented = "It is 0.7|about 7%|{{1}}1|-{{1}}|{{1}}{{1}}|{{1}}e{{1}}|{{2}}|{{1}}e5|–{{1}}|{{1}}\u{200b}{{1}}|ten percent|zero point nine|forty-two|½ of it|x12345|７|He wrote \"it is so\"|As in 'it is so'.";
        for text in invented.split('|') {
            assert!(filled(text).is_err(), "{text}");
        }
    }

    #[test]
    fn fuzzed_statements_lose_no_word() {
        let evidence = ClaimEvidence {
            cited: ClaimCitation::default(),
            shown: "0.5".into(),
            labels: BTreeSet::new(),
        };
        crate::fuzz::text(
            &["R2 is {{1}}, and the \"ridge\" fit's is ({{ 1 }}), one of two."],
            move |text| {
                let Ok(spans) = fill(text, |key| (key == "1").then(|| ("C1.1".into(), &evidence))) else {
                    return false;
                };
                assert!(
                    spans
                        .iter()
                        .all(|span| span.from.is_some() || text.contains(&span.text))
                );
                true
            },
        );
    }

    #[test]
    fn fuzzed_sources() {
        crate::fuzz::text(
            &["?The ﬁt, with an\n  intercept of −34,822.63e5 or 1 2 3 here."],
            |text| {
                echoes(text, "an intercept of")
                    | quoted(text, "intercept of -34,822.63e5", Some("-34,822.63e5")).is_ok()
            },
        );
    }

    #[test]
    fn a_page_that_repeats_its_query_is_no_source_for_those_words() {
        assert!(echoes(
            "https://example.com/find?q=the+effect%20is+0.9",
            "Results for: The effect is 0.9"
        ));
        assert!(!echoes(
            "https://example.com/the-effect-is-small?page=2",
            "The effect is small"
        ));
    }

    #[test]
    fn a_quotation_matches_whole_words_and_whole_numbers() {
        let retained = "The ﬁt is unstable, with an\n  intercept of −3482258.63 here.";
        assert_eq!(
            quoted(retained, "The fit is unstable", None).unwrap(),
            "“The fit is unstable”"
        );
        assert_eq!(
            quoted(retained, "an intercept of -3482258.63", Some("-3482258.63")).unwrap(),
            "-3482258.63"
        );
        for altered in [
            "The fit is stable",
            "stable, with an intercept",
            "intercept of -3482258",
            "3482258.63 here.",
            "The",
        ] {
            assert!(quoted(retained, altered, None).is_err(), "{altered}");
        }
        assert!(quoted(retained, "an intercept of -3482258.63", Some("3482258.63")).is_err());
    }
}
