//! Finds, in a person's own words, a lease queue or an outbox that the runner is to kill and race.

use std::fmt;

use regex_lite::Regex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::receipt::CommandLogFile;

/// A kind of durable class that the runner knows how to kill and race.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "Family")]
pub enum LifecycleKind {
    Queue,
    Outbox,
}

/// A class that a person's words declare to be a lease queue or an outbox.
#[derive(Clone, Debug, PartialEq)]
pub struct LifecycleDeclaration {
    pub family: LifecycleKind,
    pub class: String,
    /// `None` leaves it to the runner to find the class.
    pub file: Option<String>,
    pub promises_atomicity: bool,
    /// What the runner would check, and the person has not said.
    pub missing: Vec<&'static str>,
}

/// What the runner observed when it killed and raced one declared class.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Observed")]
pub struct LifecycleResult {
    pub family: LifecycleKind,
    pub class: String,
    pub file: Option<String>,
    pub raced: bool,
    /// The promise that was not kept.
    pub broken: Option<String>,
    pub log: Option<CommandLogFile>,
}

/// The patterns by which one kind of class is known in a person's words.
struct LifecyclePatterns {
    /// What a constructor's sentence calls it, if its argument is not `path`.
    nouns: &'static str,
    core: &'static [&'static str],
    wording: &'static str,
    /// A promise of atomicity matches all of these in one clause.
    atomicity: [&'static str; 3],
    /// Each fact, and the pattern that states it. `A` stands for an argument.
    facts: &'static [(&'static str, &'static str)],
}

const CONTENTION: &str = r"conten(tion|ding)|concurren|simultaneous|\brac(e|ing)\b";
const RISK: &str = r"durab|crash|restart|\bkill|reopen|power loss|atomic|conten(tion|ding)|concurren|thread.?safe|\brace\b|(exactly|at.least).once";
const NEGATION: &str = r"\b(not|no|never|without|cannot|neither|nor)\b|n't|out of scope";

impl LifecycleKind {
    fn grammar(self) -> LifecyclePatterns {
        match self {
            LifecycleKind::Queue => LifecyclePatterns {
                nouns: "queue|lease|job",
                core: &[r"\benqueue\b", r"\bclaim\b", r"\back\b"],
                wording: r"durab|crash|restart|reopen|\bkill|surviv|persist|(old|stale|expired)\W+(\w+\W+)?token",
                atomicity: [r"\bclaim", "atomic", CONTENTION],
                facts: &[
                    ("enqueue(job_id, payload)", r"enqueue\(A,A\)"),
                    ("claim(now, lease_seconds)", r"claim\(A,A\)"),
                    ("ack(job_id, token, now)", r"\back(/nack)?\(A,A,A\)"),
                    ("nack(job_id, token, now)", r"nack\(A,A,A\)"),
                    ("pending()", r"pending\(\)"),
                    (
                        "that enqueue, ack and nack return True or False",
                        r"\btrue\b.*\bfalse\b|\bfalse\b.*\btrue\b|\bbool",
                    ),
                    (
                        "that claim returns None, or the job's id and a token",
                        r"claim.*(\bnone\b.*token|token.*\bnone\b)",
                    ),
                    ("that a lease ends at its deadline", r"deadline"),
                    (
                        "that an old token is refused",
                        r"\b(old|stale|expired|earlier|previous|fresh|new)\b[^.]*token|token[^.]*(stale|expired)",
                    ),
                ],
            },
            LifecycleKind::Outbox => LifecyclePatterns {
                nouns: "outbox|order|event",
                core: &[r"\bcreate_order\b", r"\bpublish\b"],
                wording: "outbox|reopen",
                atomicity: ["create_order", r"\bonce\b|atomic", CONTENTION],
                facts: &[
                    ("create_order(order_id, amount, key)", r"create_order\(A,A,A\)"),
                    ("orders()", r"orders\(\)"),
                    ("pending()", r"pending\((A)?\)"),
                    ("publish(sink)", r"publish\(A(,A)?\)"),
                    (
                        "that create_order returns True, and False for a repeat",
                        r"\btrue\b.*\bfalse\b|\bfalse\b.*\btrue\b",
                    ),
                    ("that each event has an event_id", "event_id"),
                    ("that delivery is at least once", "at.least.once"),
                ],
            },
        }
    }
}

fn says(text: &str, pattern: &str) -> bool {
    Regex::new(&format!("(?is){pattern}")).is_ok_and(|pattern| pattern.is_match(text))
}

fn sentences(text: &str) -> impl Iterator<Item = &str> {
    let paragraphs = text
        .split("\n\n")
        .flat_map(|text| text.split("\n- "))
        .flat_map(|text| text.split("\n* "));
    paragraphs
        .flat_map(|text| text.split_inclusive(". "))
        .flat_map(|text| text.split_inclusive(".\n"))
        .map(str::trim)
}

impl LifecyclePatterns {
    fn has_core(&self, text: &str) -> bool {
        self.core.iter().all(|method| says(text, method))
    }

    /// A negation could exclude any part of its clause, so such a clause promises nothing.
    fn is_atomicity(&self, sentence: &str) -> bool {
        sentence
            .split(';')
            .any(|clause| self.atomicity.iter().all(|part| says(clause, part)) && !says(clause, NEGATION))
    }
}

/// Each class that a text declares, and what it goes on to say of it.
fn passages(text: &str) -> Vec<(&str, &str)> {
    let constructor = Regex::new(r"\b([A-Z]\w*)\(\s*(\w+)(\s*:[^,)]*)?\s*\)").expect("the pattern is valid");
    let mut declarations = Vec::new();
    for found in constructor.captures_iter(text).take(200) {
        let Some(whole) = found.get(0) else { continue };
        let Some(class) = found.get(1) else { continue };
        let sentence = sentences(text)
            .find(|sentence| sentence.contains(whole.as_str()))
            .unwrap_or_default();
        let fits = |family: LifecycleKind| {
            says(sentence, family.grammar().nouns) && family.grammar().has_core(&text[whole.start()..])
        };
        if &found[2] == "path" || fits(LifecycleKind::Queue) || fits(LifecycleKind::Outbox) {
            let sentence_start = sentence.as_ptr().addr().saturating_sub(text.as_ptr().addr());
            declarations.push(ConstructorMention {
                class: class.as_str(),
                start: whole.start(),
                sentence_start,
            });
        }
    }
    let mut passages = Vec::new();
    for (index, mention) in declarations.iter().enumerate() {
        let start = mention.sentence_start.min(mention.start);
        let end = declarations.get(index + 1).map_or(text.len(), |next| next.start);
        passages.push((mention.class, &text[start..end]));
    }
    passages
}

/// Where a text names a class's constructor, in bytes from the start of the text.
struct ConstructorMention<'a> {
    class: &'a str,
    start: usize,
    sentence_start: usize,
}

/// `words` are the task, the answers and the feedback. Later words add to a class's declaration, or withdraw it.
pub fn declarations(words: &[&str]) -> Vec<LifecycleDeclaration> {
    let mut classes: Vec<(&str, String)> = Vec::new();
    for text in words {
        let passages = if text.contains("enqueue") || text.contains("create_order") || !classes.is_empty() {
            passages(text)
        } else {
            Vec::new()
        };
        for (class, passage) in passages {
            match classes.iter_mut().find(|(known, _)| *known == class) {
                Some((_, all)) => *all += &format!("\n\n{passage}"),
                None => classes.push((class, passage.to_owned())),
            }
        }
        classes.retain(|(class, _)| !says(text, &format!(r"withdraw the lifecycle proof of {class}\b")));
    }
    classes
        .iter()
        .filter_map(|(class, text)| declaration(class, text))
        .collect()
}

/// What `text`, which is all that was said of `class`, declares it to be.
fn declaration(class: &str, text: &str) -> Option<LifecycleDeclaration> {
    let fits = |family: &LifecycleKind| family.grammar().has_core(text) && says(text, family.grammar().wording);
    let family = [LifecycleKind::Queue, LifecycleKind::Outbox].into_iter().find(fits)?;
    let grammar = family.grammar();
    let missing = grammar
        .facts
        .iter()
        .filter(|(_, pattern)| !says(text, &pattern.replace('A', "[^,()]+")));
    Some(LifecycleDeclaration {
        family,
        class: class.to_owned(),
        file: None,
        promises_atomicity: sentences(text).any(|sentence| grammar.is_atomicity(sentence)),
        missing: missing.map(|(fact, _)| *fact).collect(),
    })
}

/// The sentences about durability or concurrency that no observation exercises.
pub fn unverified_claims(words: &[&str], declared: &[LifecycleDeclaration]) -> Vec<String> {
    let risk = Regex::new(&format!("(?i){RISK}")).expect("the pattern is valid");
    let mut claims = Vec::new();
    for text in words.iter().map(|text| &text[..text.floor_char_boundary(256 << 10)]) {
        let passages = if declared.is_empty() {
            Vec::new()
        } else {
            passages(text)
        };
        let is_exercised = |sentence: &str| {
            let mut described = declared.iter().filter(|declaration| {
                passages
                    .iter()
                    .any(|(class, passage)| *class == declaration.class && passage.contains(sentence))
            });
            described.any(|declaration| {
                declaration.family.grammar().is_atomicity(sentence)
                    || !says(sentence, &format!("{CONTENTION}|atomic|thread|power|exactly.once"))
            })
        };
        let unexercised = sentences(text).filter(|sentence| risk.is_match(sentence) && !is_exercised(sentence));
        for sentence in unexercised.take(20) {
            claims.push(format!("{sentence:.400}"));
        }
    }
    claims
}

impl fmt::Display for LifecycleKind {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(if *self == LifecycleKind::Queue {
            "a lease queue"
        } else {
            "an outbox"
        })
    }
}

impl fmt::Display for LifecycleResult {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let LifecycleResult { class, family, .. } = self;
        match (&self.broken, self.raced) {
            (Some(promise), _) => write!(f, "{class} fails as {family}: {promise}"),
            (None, true) => write!(f, "{class} held as {family} through SIGKILL, and no race showed"),
            (None, false) => write!(f, "{class} held as {family} through SIGKILL, and was not raced"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const API: &str = "enqueue(job_id, payload) returns True, or False for a repeat. Logger(log_file) logs. \
        claim(now, lease_seconds) returns None, or the id, a fresh token and a deadline. ack(job_id, token, now) and \
        nack(job_id, token, now) refuse an old token. pending() counts. It survives a restart.";

    fn declared(text: &str) -> Option<(bool, usize)> {
        declarations(&[text])
            .pop()
            .map(|found| (found.promises_atomicity, found.missing.len()))
    }

    #[test]
    fn only_a_constructor_with_its_methods_declares() {
        assert_eq!(declared(&format!("Add Work(path). {API}")), Some((false, 0)));
        assert_eq!(declared(&format!("Add JobStore(db_path). {API}")), Some((false, 0)));
        assert_eq!(declared(&format!("Add TodoList(filename). {API}")), None);
        let two = declarations(&[&format!("Add Work(path) and Cache(path). {API}")]);
        assert_eq!(two.iter().map(|found| &found.class).collect::<Vec<_>>(), ["Cache"]);
        assert_eq!(declared("Make saving durable and thread-safe."), None);
    }

    #[test]
    fn a_race_needs_a_promise_with_no_negation_and_the_rest_is_disclosed() {
        assert_eq!(
            declared(&format!("Add Work(path). {API} Claims are atomic under contention.")),
            Some((true, 0))
        );
        let hedged = "Claims are atomic under contention, so a job is never leased twice.";
        let text = format!("Add Work(path). {API} {hedged}");
        assert_eq!(declared(&text), Some((false, 0)));
        assert_eq!(unverified_claims(&[&text], &declarations(&[&text])), [hedged]);
    }

    #[test]
    fn feedback_supplies_a_missing_fact_or_withdraws_the_declaration() {
        let task = format!("Add Work(path). {}", API.replace("pending() counts.", ""));
        assert_eq!(declarations(&[&task])[0].missing, ["pending()"]);
        assert_eq!(
            declarations(&[&task, "This changes Work(path): pending() counts."])[0].missing,
            [""; 0]
        );
        assert_eq!(declarations(&[&task, "Withdraw the lifecycle proof of Work."]), []);
    }
}
