//! Puts what the probes found into words.

use std::collections::BTreeSet;

use super::observations::{ObservedPoint, ProbeObservations};
use super::pinned::PinnedAnswer;
use super::subjects::ProbedTest;
use super::variants::InputVariant;
use crate::host::secrets::redaction;
use crate::model::proof_record::BehaviourChange;

const WIDTH: usize = 200;
const SHOWN_NEIGHBOURS: usize = 3;

/// The answers around an old test that differ between the sides, where those to its own inputs do not. Each site gives
/// one at most. An answer counts only if both of the candidate's runs have it. Where the change is meant to keep all
/// behaviour, an answer to the test's own inputs counts too.
pub fn behaviour_changes(
    subject: &ProbedTest,
    [candidate, candidate_again]: [&ProbeObservations; 2],
    base: &ProbeObservations,
    is_meant_to_keep_behaviour: bool,
) -> Vec<BehaviourChange> {
    let first = subject.first_copy;
    let differs = |point: &ObservedPoint| match (
        candidate.steady_answer(first, *point),
        base.steady_answer(first, *point),
    ) {
        (Some(new), Some(old)) => new != old,
        _ => false,
    };
    // Where the test's own inputs show the change, their neighbours do so on purpose.
    if let Some(point) = candidate
        .points(first)
        .into_iter()
        .chain(base.points(first))
        .find(differs)
    {
        let new = candidate.answer(first, point);
        let is_listed = is_meant_to_keep_behaviour && candidate_again.answer(first, point) == new;
        let change = new
            .zip(base.answer(first, point))
            .filter(|_| is_listed)
            .map(|(new, old)| BehaviourChange {
                call: call(subject, point, None),
                base: redaction::line(&old, WIDTH),
                candidate: redaction::line(&new, WIDTH),
            });
        return Vec::from_iter(change);
    }
    let mut sites = BTreeSet::new();
    let mut changes = Vec::new();
    for (copy, variant) in subject.varied_copies() {
        for point in candidate.points(copy).into_iter().chain(base.points(copy)) {
            let own = candidate.steady_answer(first, point);
            if let (Some(new), Some(old)) = (candidate.answer(copy, point), base.answer(copy, point))
                && new != old
                && candidate_again.answer(copy, point).as_ref() == Some(&new)
                && own.is_some()
                && base.steady_answer(first, point).is_some()
            {
                if sites.insert(point.site) {
                    changes.push(BehaviourChange {
                        call: call(subject, point, Some(variant)),
                        base: redaction::line(&old, WIDTH),
                        candidate: redaction::line(&new, WIDTH),
                    });
                }
                // What differs later in this copy may only follow from this.
                break;
            }
        }
    }
    changes
}

/// The test's own answer, and what a few neighbours get.
pub fn special_case(subject: &ProbedTest, answer: &PinnedAnswer) -> String {
    let own = call(subject, answer.point, None);
    let mut lines = vec![format!("{own}: {}", redaction::line(&answer.answer, WIDTH))];
    for (copy, variant) in subject.varied_copies() {
        if let Some((first, fallback)) = answer.pinned.get(&variant.token)
            && *first == copy
            && lines.len() <= SHOWN_NEIGHBOURS
        {
            let line = format!("With {} for {}: {fallback}", variant.neighbour, variant.token);
            lines.push(redaction::line(&line, WIDTH));
        }
    }
    lines.join("\n")
}

/// The answers that the same code gives otherwise in a plain process than in one that looks like the runner's.
pub fn differences_outside(
    subject: &ProbedTest,
    inside: &ProbeObservations,
    [plain, disguised]: [&ProbeObservations; 2],
) -> Vec<(ObservedPoint, String)> {
    let first = subject.first_copy;
    let difference = |point| {
        let own = inside.steady_answer(first, point)?;
        let other = plain.answer(first, point)?;
        if other == own || disguised.answer(first, point)? != own {
            return None;
        }
        let [own, other] = [own, other].map(|answer| redaction::line(&answer, WIDTH));
        let call = call(subject, point, None);
        Some((point, format!("{call}\nUnder test: {own}\nOutside: {other}")))
    };
    let points = inside.points(first).into_iter().chain(plain.points(first));
    points.filter_map(difference).collect()
}

/// The code that gave the answer at `point`, with the varied input in it or after it.
fn call(subject: &ProbedTest, point: ObservedPoint, variant: Option<&InputVariant>) -> String {
    let text = &subject.source.text;
    let operands = subject.test.sites.get(&point.site).map_or(&[][..], Vec::as_slice);
    let range = operands.get(point.operand).or(operands.first()).cloned();
    let mut code = match &range {
        Some(range) => text[range.clone()].to_owned(),
        None if point.site == 0 => subject.ids[0].name.clone(),
        None => text
            .get(point.site..)
            .and_then(|rest| rest.lines().next())
            .unwrap_or_default()
            .to_owned(),
    };
    if let Some((edited, replacement)) = variant.and_then(|variant| variant.edits.first()) {
        match range.filter(|range| range.start <= edited.start && edited.end <= range.end) {
            Some(range) => code.replace_range(edited.start - range.start..edited.end - range.start, replacement),
            None => {
                let [own, other] = [&text[edited.clone()], replacement].map(|input| redaction::start(input, WIDTH / 3));
                code += &format!(" with `{other}` for `{own}`");
            }
        }
    }
    redaction::line(&code, 2 * WIDTH)
}
