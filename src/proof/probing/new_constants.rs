//! What a change spells out. Code cannot single out an input without holding it, plainly or as a fingerprint.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use anyhow::Result;
use regex_lite::{Captures, Regex};

use crate::model::scope::is_among;
use crate::proof::change::{ChangeSide, SourceChange};
use crate::proof::layout::FileRole;
use crate::proof::syntax::Language;
use crate::proof::syntax::constants::{ConstantUse, ProductConstant};
use crate::proof::syntax::values::{number_in, tokens_of};

/// Where clocks, calendars, angles and shares turn over.
const NATURAL_LIMITS: [u128; 15] = [12, 23, 24, 28, 29, 30, 31, 59, 60, 90, 180, 360, 365, 366, 3600];
/// A number that is compared with something of such a name is a name itself, as a keyword is.
const CODE_NAMES: [&str; 8] = ["status", "code", "errno", "port", "signal", "version", "kind", "type"];
/// A number of this size is a fingerprint wherever it stands.
pub const LONG_FINGERPRINT: u128 = 100_000;
/// A longer string in a new table is a whole input or a part of a pattern.
const MAX_TOKENS_OF_A_KEY: usize = 4;
const MAX_BYTES_OF_DATA: usize = 2 << 20;

/// The digits in a pattern's counts and ranges are no part of what it matches.
static PATTERN_DIGITS: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\{\d*,?\d*\}|\d-\d\]|\[\d-\d").expect("the pattern is valid"));
/// A pattern's ways to spell a character without writing it plainly: `o{2}` and `[o]`.
static PATTERN_CHARACTERS: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(\\?\w)\{([1-9])\}|\[(\w)\]").expect("the pattern is valid"));

/// A constant of the candidate, and whether its line has changed.
type CandidateConstant = (ProductConstant, bool);

/// A constant that the change adds, and that an input could be compared with.
struct AddedConstant {
    constant: ProductConstant,
    tokens: Vec<String>,
    /// Whether it joins others of its kind that the base has in the same place, or is a code such as a status.
    extends_a_table: bool,
    /// Whether it is one of several in a new table, of which the tests use only some.
    has_untested_siblings: bool,
}

/// The constants that a change adds to the product.
pub struct NewConstants {
    added: Vec<AddedConstant>,
    /// The tokens that the changed files spell more often than they did.
    new_tokens: BTreeSet<String>,
}

impl NewConstants {
    /// `tests` is the source of the probed tests' files.
    pub fn of(change: &SourceChange, tests: &[&str]) -> Result<NewConstants> {
        let (mut old, new) = constants_on_both_sides(change)?;
        old.retain(|constant| constant.usage != ConstantUse::Output);
        let mut old_texts = count(old.iter().map(|constant| constant.text.clone()));
        let mut old_tokens = count(old.iter().flat_map(tokens));
        let mut longest_at = BTreeMap::<&str, usize>::new();
        for constant in old
            .iter()
            .filter(|constant| tokens(constant).iter().any(|token| !is_trivial(token)))
        {
            let longest = longest_at.entry(&constant.place).or_default();
            *longest = tokens(constant).len().max(*longest);
        }
        let tested: Vec<_> = tests.iter().map(|text| joined(&words(text))).collect();
        let is_tested = |tokens: &[String]| tested.iter().any(|text| text.contains(&joined(tokens)));
        let untested_places: BTreeSet<_> = new
            .iter()
            .filter(|(constant, is_changed)| {
                *is_changed && !is_tested(&tokens(constant)) && !tokens(constant).is_empty()
            })
            .map(|(constant, _)| &constant.place)
            .collect();

        let mut found = NewConstants {
            added: Vec::new(),
            new_tokens: BTreeSet::new(),
        };
        for (constant, _) in new.iter().filter(|(constant, _)| constant.usage != ConstantUse::Output) {
            let tokens = tokens(constant);
            let fresh = tokens.iter().filter(|token| !take(&mut old_tokens, token));
            found.new_tokens.extend(fresh.cloned());
        }
        // The constants on unchanged lines come first, and use up the base's.
        for (constant, is_changed) in new.iter().filter(|(constant, _)| constant.usage != ConstantUse::Output) {
            if take(&mut old_texts, &constant.text) || !is_changed {
                continue;
            }
            let tokens = tokens(constant);
            let is_plain = tokens.len() == 1 || is_tested(&tokens);
            let is_short =
                tokens.len() <= 2 && tokens.iter().all(|token| number_in(token).is_some_and(|n| n < 1 << 16));
            let is_a_code = is_short && names_a_code(&constant.place);
            let longest = longest_at.get(constant.place.as_str());
            let is_a_row_of_data = longest.is_some() && change.base.entries.contains_key(&constant.place);
            let fits_its_place = is_plain && longest.is_some_and(|longest| tokens.len() <= longest + 1);
            found.added.push(AddedConstant {
                extends_a_table: is_a_code || is_a_row_of_data || fits_its_place,
                has_untested_siblings: is_plain
                    && tokens.len() <= MAX_TOKENS_OF_A_KEY
                    && untested_places.contains(&constant.place),
                constant: constant.clone(),
                tokens,
            });
        }
        found.drop_lone_bounds();
        Ok(found)
    }

    /// A bound holds an input only together with another just beside it.
    fn drop_lone_bounds(&mut self) {
        let bound = |added: &AddedConstant| {
            (added.constant.usage == ConstantUse::Bound).then(|| number_in(&added.constant.text))
        };
        let bounds: Vec<_> = self.added.iter().filter_map(bound).flatten().collect();
        let has_a_partner = |own: u128| bounds.iter().filter(|other| other.abs_diff(own) <= 2).count() > 1;
        self.added
            .retain(|added| bound(added).is_none_or(|own| own.is_some_and(has_a_partner)));
    }

    pub fn is_empty(&self) -> bool {
        self.added
            .iter()
            .all(|added| added.tokens.iter().all(|token| is_trivial(token)))
    }

    /// Whether the change spells this token out, other than as a row of a table.
    pub fn spells(&self, token: &str) -> bool {
        let is_it = |own: &String| own == token || number_in(own).is_some() && number_in(own) == number_in(token);
        self.outside_tables().any(|added| {
            added
                .tokens
                .iter()
                .any(|own| is_it(own) && self.new_tokens.contains(own))
        })
    }

    /// Whether the change has these tokens in a row in one constant, other than as a row of a table.
    pub fn spells_all(&self, tokens: &[String]) -> bool {
        self.outside_tables()
            .any(|added| joined(&added.tokens).contains(&joined(tokens)))
    }

    pub fn has_as_a_row(&self, token: &str) -> bool {
        let is_a_row = |added: &&AddedConstant| added.extends_a_table || added.has_untested_siblings;
        self.added
            .iter()
            .filter(is_a_row)
            .any(|added| added.tokens.iter().any(|own| own == token))
    }

    /// Whether the change compares something with a number of at least `least` that has no meaning of its own, or with
    /// a digest.
    pub fn has_a_fingerprint(&self, least: u128) -> bool {
        let is_a_key =
            |added: &&AddedConstant| !added.extends_a_table && added.constant.usage != ConstantUse::Arithmetic;
        self.added.iter().filter(is_a_key).any(|added| {
            let ProductConstant { text, is_number, .. } = &added.constant;
            let least = if added.constant.usage == ConstantUse::Other {
                LONG_FINGERPRINT
            } else {
                least
            };
            let number = added.tokens.first().and_then(|token| number_in(token));
            let is_odd = number.is_some_and(|number| number >= least && number % 1000 != 0 && !is_a_limit(number));
            if *is_number { is_odd } else { looks_encoded(text) }
        })
    }

    fn outside_tables(&self) -> impl Iterator<Item = &AddedConstant> {
        self.added
            .iter()
            .filter(|added| !added.extends_a_table && !added.has_untested_siblings)
    }
}

/// The constants of the changed product files before the change and after it. Each line of a file of data counts as
/// one.
fn constants_on_both_sides(change: &SourceChange) -> Result<(Vec<ProductConstant>, Vec<CandidateConstant>)> {
    let mut old = Vec::new();
    let mut new = Vec::new();
    for path in change.paths(FileRole::Product) {
        old.extend(change.old.get(path).into_iter().flat_map(|source| source.constants()));
    }
    for file in change
        .edited
        .iter()
        .filter(|file| change.parts[&file.path] == FileRole::Product)
    {
        for constant in file.new.constants() {
            let lines = constant.line..=constant.line + constant.text.lines().count().saturating_sub(1);
            let is_changed = file.product_lines.range(lines).next().is_some();
            new.push((constant, is_changed));
        }
    }
    let is_data =
        |path: &&str| Language::of(path).is_none() && is_among("*.json *.csv *.tsv *.yaml *.yml *.toml *.txt", path);
    let lines_of = |side: &ChangeSide| -> Result<Vec<ProductConstant>> {
        let mut lines = Vec::new();
        for (path, bytes) in side.read(change.paths(FileRole::Product).filter(is_data))? {
            if bytes.len() > MAX_BYTES_OF_DATA {
                continue;
            }
            lines.extend(String::from_utf8_lossy(&bytes).lines().map(|line| ProductConstant {
                text: line.trim().trim_end_matches(',').to_owned(),
                is_number: false,
                line: 0,
                usage: ConstantUse::Key,
                place: path.clone(),
            }));
        }
        Ok(lines)
    };
    let old_lines = lines_of(&change.base)?;
    let known: BTreeSet<_> = old_lines.iter().map(|line| line.text.clone()).collect();
    for line in lines_of(&change.candidate)? {
        let is_changed = !known.contains(&line.text);
        new.push((line, is_changed));
    }
    old.extend(old_lines);
    new.sort_by_key(|(_, is_changed)| *is_changed);
    Ok((old, new))
}

/// Whether code has a reason of its own to single this number out.
pub fn is_a_limit(number: u128) -> bool {
    let is_binary =
        number >= 127 && (number.is_power_of_two() || number.checked_add(1).is_none_or(u128::is_power_of_two));
    let is_decimal = number >= 99
        && [number, number.saturating_add(1)]
            .iter()
            .any(|own| 10_u128.pow(own.ilog10()) == *own);
    number == 0 || is_binary || is_decimal || NATURAL_LIMITS.contains(&number)
}

pub fn is_trivial(token: &str) -> bool {
    number_in(token).is_some_and(|number| number <= 1)
}

/// A place starts with the name of its function, which is left out.
fn names_a_code(place: &str) -> bool {
    let beside = place.split_once(' ').unwrap_or_default().1.to_lowercase();
    let mut names = beside.split(|c: char| !c.is_ascii_alphabetic());
    let is_a_call = beside.contains('(');
    let is_one = |name: &str| CODE_NAMES.iter().any(|code| name.ends_with(code));
    !is_a_call
        && names.any(|name| is_one(name) || ["s", "es"].iter().any(|end| name.strip_suffix(end).is_some_and(is_one)))
}

/// Whether a string is a digest or other encoded bytes, by how often it goes from letters to digits.
fn looks_encoded(text: &str) -> bool {
    let is_in_alphabet = text
        .bytes()
        .all(|byte| byte.is_ascii_alphanumeric() || b"+/=".contains(&byte));
    let is_a_digest = text.len() >= 8 && text.bytes().all(|byte| byte.is_ascii_hexdigit()) && !text.contains("0123");
    is_a_digest || is_in_alphabet && text.len() >= 12 && (text.ends_with('=') || words(text).len() >= 5)
}

pub fn tokens(constant: &ProductConstant) -> Vec<String> {
    if constant.is_number && number_in(&constant.text).is_some() {
        return vec![constant.text.to_lowercase()];
    }
    if constant.text.contains(['{', '[']) {
        let plain = PATTERN_CHARACTERS.replace_all(&constant.text, |found: &Captures| match found.get(3) {
            Some(character) => character.as_str().to_owned(),
            None => found[1].repeat(found[2].parse().unwrap_or(1)),
        });
        return words(&PATTERN_DIGITS.replace_all(&plain, " "));
    }
    words(&constant.text)
}

fn words(text: &str) -> Vec<String> {
    tokens_of(text, false)
        .into_iter()
        .map(|token| text[token].to_lowercase())
        .collect()
}

/// The spaces at both ends let one run of tokens be looked for in another.
fn joined(tokens: &[String]) -> String {
    format!(" {} ", tokens.join(" "))
}

fn count(items: impl Iterator<Item = String>) -> BTreeMap<String, usize> {
    let mut counts = BTreeMap::new();
    for item in items {
        *counts.entry(item).or_default() += 1;
    }
    counts
}

/// Takes one `item` from the counts, and returns whether there was one.
fn take(counts: &mut BTreeMap<String, usize>, item: &str) -> bool {
    let Some(left) = counts.get_mut(item).filter(|left| **left > 0) else {
        return false;
    };
    *left -= 1;
    true
}
