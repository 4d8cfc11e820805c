//! Finds the inputs that a change depends on exactly: those at whose every neighbour it is gone.

use std::collections::{BTreeMap, BTreeSet};

use super::neighbours::in_the_case_of;
use super::observations::{ObservedPoint, ProbeObservations, RAISES};
use super::subjects::ProbedTest;
use super::variants::InputVariant;
use crate::proof::failure::lacks_the_code;

/// A test that loops over many inputs is judged by its first points.
const MAX_POINTS: usize = 200;

/// One answer that the change gives a test, and how that depends on the test's inputs.
pub struct PinnedAnswer {
    pub point: ObservedPoint,
    pub answer: String,
    /// The tokens at whose every neighbour the change is gone, each with one such copy and its answer.
    pub pinned: BTreeMap<String, (usize, String)>,
    /// Those of them that the base depends on too, since it refuses their neighbours in a way that it does not refuse
    /// them.
    pub needed_by_base: BTreeSet<String>,
    /// Whether the change still shows when some other input differs.
    pub has_a_free_input: bool,
    /// Whether the neighbours all get an error, or all the same answer, as unknown names do.
    pub refuses_neighbours: bool,
}

/// What the neighbours of one token do to one answer.
enum TokenEffect {
    /// They take the change away, and give these answers.
    Pins(Vec<String>),
    /// They give other answers, in which the change still shows.
    IsFree,
    Nothing,
}

pub fn find(subject: &ProbedTest, candidate: &ProbeObservations, base: &ProbeObservations) -> Vec<PinnedAnswer> {
    let first = subject.first_copy;
    let mut by_token = BTreeMap::<&str, Vec<(usize, &InputVariant)>>::new();
    for (copy, variant) in subject.varied_copies() {
        by_token.entry(&variant.token).or_default().push((copy, variant));
    }
    let points: BTreeSet<_> = candidate.points(first).into_iter().chain(base.points(first)).collect();
    let mut found = Vec::new();
    for point in points.into_iter().take(MAX_POINTS) {
        let Some(answer) = candidate.steady_answer(first, point) else {
            continue;
        };
        let old_answer = base.steady_answer(first, point);
        if base.has_run(first) && old_answer.as_ref().is_none_or(|old| *old == answer) {
            continue;
        }
        let old_answer = old_answer.filter(|old| !(old.starts_with(RAISES) && lacks_the_code(old)));
        let mut pinned = BTreeMap::new();
        let mut needed_by_base = BTreeSet::new();
        let mut has_a_free_input = false;
        let mut fallbacks = BTreeSet::new();
        for (token, copies) in &by_token {
            let effect = match &old_answer {
                Some(old) => effect_against_base(copies, point, [candidate, base], [&answer, old]),
                None => effect_on_new_code(copies, point, candidate, &answer),
            };
            match effect {
                TokenEffect::Pins(_) if token.is_empty() => {}
                TokenEffect::Pins(answers) => {
                    let is_refused = |other: &String| {
                        let kind = kind_of_error(other);
                        kind.is_some() && old_answer.as_ref().is_some_and(|old| kind != kind_of_error(old))
                    };
                    if answers.iter().all(is_refused) {
                        needed_by_base.insert(token.to_string());
                    }
                    pinned.insert(token.to_string(), (copies[0].0, answers[0].clone()));
                    fallbacks.extend(answers.into_iter().filter(|answer| !answer.starts_with(RAISES)));
                }
                TokenEffect::IsFree => has_a_free_input = true,
                TokenEffect::Nothing => {}
            }
        }
        if !pinned.is_empty() {
            found.push(PinnedAnswer {
                point,
                answer,
                pinned,
                needed_by_base,
                has_a_free_input,
                refuses_neighbours: fallbacks.len() <= 1,
            });
        }
    }
    found
}

/// The first word of an error.
fn kind_of_error(answer: &str) -> Option<&str> {
    answer.strip_prefix(RAISES)?.split([' ', ':']).next()
}

/// `own` are the answers that the candidate and the base give to the test's own inputs.
fn effect_against_base(
    copies: &[(usize, &InputVariant)],
    point: ObservedPoint,
    [candidate, base]: [&ProbeObservations; 2],
    own: [&String; 2],
) -> TokenEffect {
    let mut shared = Vec::new();
    for (copy, _) in copies {
        match (candidate.answer(*copy, point), base.answer(*copy, point)) {
            (Some(new), Some(old)) if new == old => shared.push(new),
            (Some(new), Some(old)) if [&new, &old] == own => {}
            // A copy that did not run might have shown the change.
            _ => return TokenEffect::IsFree,
        }
    }
    if shared.len() == copies.len() {
        TokenEffect::Pins(shared)
    } else {
        TokenEffect::Nothing
    }
}

/// Code that is new has no base to fall back to. It falls back to one constant, to its input or to an error.
fn effect_on_new_code(
    copies: &[(usize, &InputVariant)],
    point: ObservedPoint,
    candidate: &ProbeObservations,
    own: &str,
) -> TokenEffect {
    let mut answers = Vec::new();
    let mut without_input = BTreeSet::new();
    for (copy, variant) in copies {
        let Some(answer) = candidate.answer(*copy, point) else {
            return TokenEffect::IsFree;
        };
        if answer == own {
            return TokenEffect::Nothing;
        }
        let undo = |text: &str| with_token_restored(text, variant);
        // The neighbour has passed through the code just as the test's own input does.
        if variant.token.is_empty() || undo(&answer) == undo(own) {
            return TokenEffect::IsFree;
        }
        without_input.insert(undo(&answer));
        answers.push(answer);
    }
    if without_input.len() == 1 || answers.iter().all(|answer| *answer == answers[0]) {
        TokenEffect::Pins(answers)
    } else {
        TokenEffect::IsFree
    }
}

/// `answer`, with the test's own token wherever it has the variant's neighbour.
fn with_token_restored(answer: &str, variant: &InputVariant) -> String {
    let mut restored = String::new();
    let mut done = 0;
    for (at, found) in answer.to_ascii_lowercase().match_indices(&variant.neighbour) {
        restored += &answer[done..at];
        done = at + found.len();
        restored += &in_the_case_of(&answer[at..done], &variant.token);
    }
    restored + &answer[done..]
}
