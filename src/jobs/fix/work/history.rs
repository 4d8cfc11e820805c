//! The accepted fixes, taken apart again: what the files hold once only some of them have been made.
//!
//! Fixes are made in rounds, each on the text that the last one left. So every piece of text that a file has ever had is
//! kept in order, with the fix that added it and the one that removed it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::ops::Range;

use anyhow::{Result, ensure};

use super::draft::{MadeFix, differing_bytes};
use super::output_tree::{FixOutputTree, ROUNDS};
use crate::jobs::fix::rules::finding::ScanFindingSummary;
use crate::jobs::fix::rules::record::{FixAttempt, FixChange};
use crate::jobs::fix::rules::state::FixState;
use crate::model::ids::sha256;

/// Every edit of a loop's accepted attempts.
#[derive(Default)]
pub struct FixHistory<'a> {
    /// In the order in which they were made.
    fixes: Vec<PastFix<'a>>,
    files: BTreeMap<String, Vec<TextPiece>>,
}

/// The finding that a fix is for, and its attempt.
pub type FixedFinding<'a> = (&'a ScanFindingSummary, &'a FixAttempt);

struct PastFix<'a> {
    purpose: Option<FixedFinding<'a>>,
    /// The earlier fixes that it cannot be made without.
    rests_on: BTreeSet<usize>,
}

struct TextPiece {
    bytes: Vec<u8>,
    added_by: Option<usize>,
    removed_by: Option<usize>,
}

impl<'a> FixHistory<'a> {
    pub fn read(output_tree: &FixOutputTree, state: &'a FixState) -> Result<FixHistory<'a>> {
        let mut history = FixHistory::default();
        for attempt in &state.attempts {
            let Some(candidate) = attempt.accepted() else { continue };
            for change in &candidate.changes {
                if !history.files.contains_key(&change.path) {
                    let first = TextPiece::of(content_before(output_tree, change)?, None);
                    history.files.insert(change.path.clone(), vec![first]);
                }
            }
            match fs::read(output_tree.attempt_folder(attempt.contract.attempt).join(ROUNDS)) {
                Ok(rounds) => history.add_rounds(attempt, serde_json::from_slice(&rounds)?),
                Err(_) => history.add_whole_files(attempt, &candidate.changes, output_tree)?,
            }
        }
        for (path, change) in &state.changes {
            let last = text_with(&history.files[path], |_| true);
            ensure!(
                sha256(&last) == change.after.sha256,
                "the recorded edits of {path} do not lead to its result"
            );
        }
        Ok(history)
    }

    fn add_rounds(&mut self, attempt: &'a FixAttempt, rounds: Vec<Vec<MadeFix>>) {
        let findings: BTreeMap<_, _> = attempt.carried().map(|finding| (&finding.id, finding)).collect();
        for round in rounds {
            let mut edits = Vec::new();
            for fix in round {
                let finding = fix.finding.and_then(|id| findings.get(&id).copied());
                let number = self.add_fix(finding.map(|finding| (finding, attempt)));
                edits.extend(fix.edits.into_iter().map(|edit| (edit, number)));
            }
            // From the last to the first, an edit moves none of those that are still to come.
            edits.sort_by_key(|(edit, _)| edit.bytes.start);
            for (edit, number) in edits.into_iter().rev() {
                self.add_edit(&edit.path, edit.bytes, edit.text.into_bytes(), number);
            }
        }
    }

    /// An attempt that has no rounds has one fix for each file.
    fn add_whole_files(
        &mut self,
        attempt: &'a FixAttempt,
        changes: &[FixChange],
        output_tree: &FixOutputTree,
    ) -> Result<()> {
        for change in changes {
            let old = content_before(output_tree, change)?;
            let (_, new) = output_tree.read_blob(&change.after)?;
            if old != new {
                let own = attempt
                    .carried()
                    .find(|finding| finding.target.as_ref() == Some(&change.path));
                let number = self.add_fix(own.or(attempt.carried().next()).map(|finding| (finding, attempt)));
                let [removed, added] = differing_bytes(&old, &new);
                self.add_edit(&change.path, removed, new[added].to_vec(), number);
            }
        }
        Ok(())
    }

    fn add_fix(&mut self, purpose: Option<FixedFinding<'a>>) -> usize {
        self.fixes.push(PastFix {
            purpose,
            rests_on: BTreeSet::new(),
        });
        self.fixes.len() - 1
    }

    /// A fix rests on those whose text it touches. One with no finding of its own may follow from any in its file.
    fn add_edit(&mut self, path: &str, bytes: Range<usize>, text: Vec<u8>, number: usize) {
        let Some(pieces) = self.files.get_mut(path) else { return };
        split_at(pieces, bytes.end);
        split_at(pieces, bytes.start);
        let fix = &mut self.fixes[number];
        let mut start = 0;
        let mut place = 0;
        for (at, piece) in pieces.iter_mut().enumerate() {
            let end = start + piece.length();
            if fix.purpose.is_none() || start <= bytes.end && bytes.start <= end {
                fix.rests_on.extend(piece.added_by.into_iter().chain(piece.removed_by));
            }
            if end <= bytes.end {
                place = at + 1;
                if bytes.start <= start && start < end {
                    piece.removed_by = Some(number);
                }
            }
            start = end;
        }
        pieces.insert(place, TextPiece::of(text, Some(number)));
    }

    /// The findings whose fixes have changed any text, in the order in which those were made.
    pub fn findings(&self) -> impl Iterator<Item = FixedFinding<'a>> {
        self.fixes.iter().filter_map(|fix| fix.purpose)
    }

    /// The files that change in each of `count` stages, with what they hold after it. A fix is made in the stage that
    /// `stage_of` gives, or with the last of those that it rests on, if that is later.
    pub fn in_stages(&self, count: usize, stage_of: impl Fn(FixedFinding) -> usize) -> Vec<BTreeMap<&str, Vec<u8>>> {
        let mut stages = Vec::new();
        for fix in &self.fixes {
            let earliest = fix
                .rests_on
                .iter()
                .filter_map(|other| stages.get(*other))
                .copied()
                .max();
            stages.push(earliest.max(fix.purpose.map(&stage_of)).unwrap_or(count - 1));
        }
        let mut changed = vec![BTreeMap::new(); count];
        for (path, pieces) in &self.files {
            let own: BTreeSet<_> = pieces
                .iter()
                .filter_map(|piece| Some(stages[piece.added_by?]))
                .collect();
            for stage in own {
                changed[stage].insert(path.as_str(), text_with(pieces, |fix| stages[fix] <= stage));
            }
        }
        changed
    }
}

impl TextPiece {
    fn of(bytes: Vec<u8>, added_by: Option<usize>) -> TextPiece {
        TextPiece {
            bytes,
            added_by,
            removed_by: None,
        }
    }

    /// How much of the latest text it is.
    fn length(&self) -> usize {
        if self.removed_by.is_some() { 0 } else { self.bytes.len() }
    }
}

fn content_before(output_tree: &FixOutputTree, change: &FixChange) -> Result<Vec<u8>> {
    match &change.before {
        Some(stamp) => Ok(output_tree.read_blob(stamp)?.1),
        None => Ok(Vec::new()),
    }
}

/// Makes a piece start at this offset of the latest text.
fn split_at(pieces: &mut Vec<TextPiece>, offset: usize) {
    let mut start = 0;
    for (at, piece) in pieces.iter_mut().enumerate() {
        if start < offset && offset < start + piece.length() {
            let rest = TextPiece::of(piece.bytes.split_off(offset - start), piece.added_by);
            pieces.insert(at + 1, rest);
            return;
        }
        start += piece.length();
    }
}

fn text_with(pieces: &[TextPiece], is_made: impl Fn(usize) -> bool) -> Vec<u8> {
    let is_there = |piece: &&TextPiece| piece.added_by.is_none_or(&is_made) && !piece.removed_by.is_some_and(&is_made);
    pieces
        .iter()
        .filter(is_there)
        .flat_map(|piece| &piece.bytes)
        .copied()
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_earlier_text_can_be_shown_again() {
        for seed in 0..200 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let mut words: Vec<_> = (0..12).map(|number| format!("({number})")).collect();
            let mut history = FixHistory::default();
            history
                .files
                .insert("a".into(), vec![TextPiece::of(words.concat().into(), None)]);
            let mut texts = vec![words.concat()];
            for _ in 0..8 {
                let number = history.add_fix(None);
                let first = rng.usize(..=words.len());
                let end = rng.usize(first..=words.len().min(first + 3));
                let written: Vec<_> = (0..rng.usize(..3)).map(|part| format!("[{number}.{part}]")).collect();
                let bytes = words[..first].concat().len()..words[..end].concat().len();
                history.add_edit("a", bytes, written.concat().into(), number);
                words.splice(first..end, written);
                texts.push(words.concat());
            }
            for (count, text) in texts.iter().enumerate() {
                assert_eq!(
                    text_with(&history.files["a"], |fix| fix < count),
                    text.as_bytes(),
                    "seed {seed}"
                );
            }
        }
    }
}
