//! Takes secrets out of text that leaves a run's folder. Raw captures are never rewritten.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::{LazyLock, OnceLock};

use parking_lot::RwLock;
use regex_lite::{Captures, Regex};
use serde_json::Value;

use super::environment::{ProcessEnvironment, assignments};

const MARK: &str = "[REDACTED]";

/// The patterns of secrets. Each is tried only on a text that holds one of its lower-case words.
/// What the group `keep` matches stays in the text.
const SHAPES: [(&[&str], &str); 9] = [
    // A key that was cut short, at either end, is taken as far as it goes. No search runs on past another marker.
    (
        &["private key"],
        r"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----((-{0,4}[^-])*-{5,}END [A-Z ]*-----|(\s|\\n|[\w+/=]{16,})*)",
    ),
    (
        &["private key"],
        r"([\w+/=]{4,}\r?\n)+-----END [A-Z ]*PRIVATE KEY[A-Z ]*-----",
    ),
    (
        &[
            "ghp_",
            "gho_",
            "ghu_",
            "ghs_",
            "ghr_",
            "github_pat_",
            "sk-",
            "_live_",
            "akia",
            "asia",
            "xox",
            "npm_",
            "glpat-",
            "aiza",
        ],
        r"(?P<keep>^|\\[nrt]|\[[0-9;]*m|[^A-Za-z0-9-])(gh[pousr]_[A-Za-z0-9]{16,}|github_pat_\w{16,}|sk-[\w-]{16,}|[rs]k_live_\w{16,}|A[KS]IA[A-Z0-9]{16,}|xox[abprs]-[\w-]{16,}|npm_[A-Za-z0-9]{36}|glpat-[\w-]{20,}|AIza[\w-]{35})",
    ),
    (
        &["authorization"],
        r#"(?i)(?P<keep>authorization["']?\s*[:=]\s*["']?(bearer|basic|token) +)[\w.~+/=-]{4,}"#,
    ),
    (&["://"], r"(?P<keep>://[^\s/:@]*:)[^\s/@]+(?P<after>@)"),
    (&["://"], r"(?P<keep>https?://)[\w-]{20,}(?P<after>@)"),
    (
        KEYS,
        r#"(?i)(?P<keep>(?P<name>NAMES)\\?["']?[ \t]*[:=][ \t]*\\?["'])(?P<value>[^\s"'\\$<{\[,;)][^\n"'\\]{3,})"#,
    ),
    (
        KEYS,
        r"(?i)(?P<keep>(?P<name>NAMES)=)(?P<value>[\w.~+/@!#%^*-]([\w.~+/=@!#%^*$-]|&\w){3,})",
    ),
    // With a space and no quotes it is as often prose or code, so the value must look made up.
    (
        KEYS,
        r"(?i)(?P<keep>(?P<prose>expected |invalid )?(NAMES)( ?:| =) ?)(?P<bare>[\w.~+/@!#%^*-]{6,}=*\(?)",
    ),
];
const KEYS: &[&str] = &["key", "secret", "token", "pass", "_pwd"];
const NAMES: &str = "(api|access|secret|private)[_-]?key|secret|token|passw(or)?d|[a-z]_pass|[a-z]_pwd";

static PATTERNS: [OnceLock<Regex>; SHAPES.len()] = [const { OnceLock::new() }; SHAPES.len()];

static KNOWN: LazyLock<RwLock<BTreeSet<String>>> = LazyLock::new(|| {
    RwLock::new(
        ProcessEnvironment::inherited()
            .secrets()
            .filter(|value| is_distinctive(value))
            .collect(),
    )
});

/// A password such as `postgres` is an ordinary word too, and taking it out would spoil commands and paths.
fn is_distinctive(value: &str) -> bool {
    let mixes = value.contains(|c: char| c.is_ascii_digit()) && value.contains(char::is_alphabetic);
    (value.len() >= 16 || (value.len() >= 8 && mixes)) && !value.starts_with('/')
}

/// From now on, this value is taken out wherever it appears.
pub fn remember(secret: &str) {
    if is_distinctive(secret) {
        KNOWN.write().insert(secret.to_owned());
    }
}

/// Remembers the credentials in a file of `NAME=value` lines.
pub fn remember_assignments(text: &str) {
    for secret in ProcessEnvironment::from_iter(assignments(text)).secrets() {
        remember(&secret);
    }
}

/// Remembers the credentials in an engine's sign-in.
pub fn remember_document(value: &Value) {
    for (key, value) in value.as_object().into_iter().flatten() {
        let is_secret = ["token", "key", "secret"]
            .iter()
            .any(|word| key.to_lowercase().ends_with(word))
            || ["access", "refresh"].contains(&key.as_str());
        match value.as_str() {
            Some(secret) if is_secret => remember(secret),
            _ => remember_document(value),
        }
    }
}

pub fn known_values() -> Vec<String> {
    KNOWN.read().iter().cloned().collect()
}

/// Takes out only the values of our own secrets.
/// This is safe on a report, and keeps them from a later process that lacks them.
pub fn known(text: &str) -> Cow<'_, str> {
    mark_known(text, |_| MARK.to_owned())
}

fn mark_known(text: &str, mark: fn(&str) -> String) -> Cow<'_, str> {
    let known = KNOWN.read();
    let mut marked = Cow::Borrowed(text);
    // The order is reversed, so that a secret goes before another that is only its start.
    for secret in known.iter().rev() {
        if text.contains(secret) {
            marked = marked.replace(secret, &mark(secret)).into();
        }
    }
    marked
}

/// Takes out our own secrets, and whatever has the shape of a secret.
pub fn redact(text: &str) -> String {
    mark_all(text, |_| MARK.to_owned())
}

/// Like [`redact`], for source that a person reviews. Every line keeps its number, and no code can hide between a
/// key's markers.
pub fn redact_by_line(text: &str) -> String {
    static KEY_DATA: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?m)-----[A-Z ]+-----|[\w+/=]{16,}|^ *[\w+/=]+$").expect("the pattern is valid"));
    mark_all(text, |secret| {
        if secret.contains("PRIVATE KEY") {
            KEY_DATA.replace_all(secret, MARK).into_owned()
        } else {
            secret.split('\n').map(|_| MARK).collect::<Vec<_>>().join("\n")
        }
    })
}

/// `mark` gives what stands in a secret's place.
fn mark_all(text: &str, mark: fn(&str) -> String) -> String {
    let lower = text.to_ascii_lowercase();
    let mut marked = mark_known(text, mark).into_owned();
    for ((words, shape), pattern) in SHAPES.iter().zip(&PATTERNS) {
        if !words.iter().any(|word| lower.contains(word)) {
            continue;
        }
        let pattern = pattern.get_or_init(|| Regex::new(&shape.replace("NAMES", NAMES)).expect("the pattern is valid"));
        marked = pattern
            .replace_all(&marked, |found: &Captures| replacement(found, mark))
            .into_owned();
    }
    marked
}

fn replacement(found: &Captures, mark: fn(&str) -> String) -> String {
    let part = |name| found.name(name).map_or("", |part| part.as_str());
    let bare = part("bare");
    let value = part("value");
    let is_made_up = bare.contains(|c: char| c.is_ascii_digit()) || (bare.len() >= 16 && !bare.contains(['.', '_']));
    let is_prose = !part("prose").is_empty() || (!bare.is_empty() && (bare.ends_with('(') || !is_made_up));
    // A lexer has tokens too.
    let is_a_word = part("name") == "token" && value.len() < 8 && value.chars().all(char::is_alphabetic);
    if is_prose || is_a_word || ["None", "null", "true", "True", "false", "False", "undefined"].contains(&value) {
        return found[0].to_owned();
    }
    let keep = part("keep");
    let after = part("after");
    let whole = &found[0];
    let secret = &whole[keep.len()..whole.len() - after.len()];
    format!("{keep}{}{after}", mark(secret))
}

/// Text that is not ours, without its secrets, or anything that could steer a terminal or reorder what it shows.
pub fn plain(text: &str) -> String {
    escape_redacted(&redact(text))
}

/// Like [`plain`], for text whose secrets are out already.
pub fn escape_redacted(text: &str) -> String {
    let steers =
        |c: char| (c.is_control() && c != '\n') || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    text.replace("\r\n", "\n")
        .replace('\t', "    ")
        .replace(steers, "\u{fffd}")
}

/// As much of the redacted text as fits in `bytes`, with a mark if there was more.
pub fn start(text: &str, bytes: usize) -> String {
    // A secret that the cut goes through is known only with its end.
    let read = text.floor_char_boundary(2 * bytes + (8 << 10));
    let clean = redact(&text[..read]);
    let is_cut = clean.len() > bytes || read < text.len();
    let ellipsis = if is_cut { "…" } else { "" };
    format!("{}{ellipsis}", &clean[..clean.floor_char_boundary(bytes)])
}

/// The start of a text that is not ours, on one line.
pub fn line(text: &str, width: usize) -> String {
    let text = start(text, 8 << 10);
    let words = plain(&text.split_whitespace().take(width).collect::<Vec<_>>().join(" "));
    match words.char_indices().nth(width) {
        Some((end, _)) => format!("{}…", &words[..end]),
        None => words,
    }
}

pub fn json(value: &impl serde::Serialize) -> serde_json::Result<String> {
    serde_json::to_string_pretty(&document(value)?)
}

/// Redacts each string of a JSON document by itself, so that the document stays valid.
pub fn document(value: &impl serde::Serialize) -> serde_json::Result<Value> {
    fn clean(value: &mut Value) {
        match value {
            Value::String(text) => *text = redact(text),
            Value::Array(items) => {
                for item in items {
                    clean(item);
                }
            }
            Value::Object(map) => {
                for member in map.values_mut() {
                    clean(member);
                }
            }
            _ => {}
        }
    }
    let mut value = serde_json::to_value(value)?;
    clean(&mut value);
    Ok(value)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cut_leaves_no_part_of_a_secret() {
        let text = format!("It said ghp_{}", "a1B2".repeat(9));
        for bytes in 0..=text.len() {
            assert!(!start(&text, bytes).contains("a1"), "{bytes}");
        }
    }

    const BODY: &str = "A1b2C3d4E5f6G7h8I9j0";

    #[test]
    fn each_shape_is_taken_out_and_what_surrounds_it_stays() {
        let [begin, end] = ["BEGIN", "END"].map(|word| format!("-----{word} OPENSSH PRIVATE KEY-----"));
        for (text, expected) in [
            (format!("a ghp_{BODY}, github_pat_{BODY}."), "a X, X."),
            (format!("\u{1b}[1msk-ant-api03-{BODY}\\nsk-{BODY}"), "\u{1b}[1mX\\nX"),
            (format!("id AKIA{}", &BODY.to_uppercase()[..16]), "id X"),
            (
                format!("-H 'Authorization: Bearer {BODY}'"),
                "-H 'Authorization: Bearer X'",
            ),
            (
                "API_KEY=abcd make; password=hunter2".into(),
                "API_KEY=X make; password=X",
            ),
            (
                r#"{"client_secret": "open-sesame"} secret: hunter2"#.into(),
                r#"{"client_secret": "X"} secret: X"#,
            ),
            (
                "SECRET_KEY=a&b=cdef && DB_PASS='open sesame' go".into(),
                "SECRET_KEY=X && DB_PASS='X' go",
            ),
            (format!("https://{BODY}@host/a sk_live_{BODY}"), "https://X@host/a X"),
            ("postgres://me:pw@db/x".into(), "postgres://me:X@db/x"),
            (format!("a\n{begin}\n{BODY}\n{end}\nb"), "a\nX\nb"),
            (format!("a {begin}\n{BODY}\n{BODY}"), "a X"),
            (format!("{BODY}\n{BODY}\n{end} b"), "X b"),
        ] {
            assert_eq!(redact(&text), expected.replace('X', MARK));
        }
    }

    #[test]
    fn in_a_diff_a_key_leaves_each_line_its_number_and_hides_no_code() {
        let [begin, end] = ["BEGIN", "END"].map(|word| format!("-----{word} PRIVATE KEY-----"));
        let text = format!("a\n{begin}\n{BODY}\nAb==\nrun(this)\n{end}\nb");
        assert_eq!(redact_by_line(&text), "a\nX\nX\nX\nrun(this)\nX\nb".replace('X', MARK));
    }

    #[test]
    fn ordinary_output_is_unchanged() {
        for text in [
            "tests/test_auth.py::test_token: AssertionError",
            "FAILED test_password_is_required - error: password: required",
            "let token = lexer.next_token2(); secret: Option<String>; if token == other",
            "eos_token=None token=NUMBER Token(token='while') Unexpected token: Int32Literal",
            r#"grep "password=" a.txt; input("Password: ") or print("none")"#,
            "input_tokens=1200 TOKEN=$TOKEN --resolver-token q-1a2b3c4d",
            "src/task-runner-configuration-loader.rs, disk-usage-monitor-service, pip install sk-learn",
            "unexpected token: identifier at https://example.com:8080/a@b 5f2c9e1ab07d44c1a9e0b3f6d8c7a5e412345678",
        ] {
            assert_eq!(redact(text), text);
        }
    }
}
