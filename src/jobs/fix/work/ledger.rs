//! Follows each finding of a file through rounds of fixes, so that a fresh finding is known as an old one or as some fix's doing.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use super::draft::{FixDraft, MadeFix};
use crate::jobs::fix::rules::finding::{ByteEdit, ScanFinding};
use crate::proof::syntax::references::{is_of_a_word, words_in};

/// A finding from before the fixes, and what has become of it.
pub struct LedgerEntry<'a> {
    pub finding: &'a ScanFinding,
    /// Whether its fix is to be made.
    pub is_wanted: bool,
    pub times_fixed: usize,
    /// Where its line has gone.
    lines: RangeInclusive<usize>,
    /// The lines that its fix has written, with those of the fixes which followed from it.
    written: Vec<RangeInclusive<usize>>,
    /// How many bytes those have added.
    growth: isize,
    /// The words that those have taken out of the text that they replaced.
    removed_words: BTreeSet<String>,
}

/// The findings of the files that fixes are wanted for.
pub struct FixLedger<'a> {
    pub entries: Vec<LedgerEntry<'a>>,
    /// The fixes that have been made.
    pub rounds: Vec<Vec<MadeFix>>,
    by_path: BTreeMap<&'a str, Vec<usize>>,
}

/// A finding of the latest scan, and the number of the entry that it is, if it is an old one.
pub type PairedFinding<'f> = (&'f ScanFinding, Option<usize>);

impl<'a> FixLedger<'a> {
    pub fn of(all: &'a [ScanFinding], wanted: &[&ScanFinding]) -> FixLedger<'a> {
        let ids: BTreeSet<_> = wanted.iter().map(|finding| &finding.id).collect();
        let paths: BTreeSet<_> = wanted.iter().flat_map(|finding| finding.paths()).collect();
        let mut ledger = FixLedger {
            entries: Vec::new(),
            rounds: Vec::new(),
            by_path: BTreeMap::new(),
        };
        for finding in all {
            let Some(path) = finding.target.as_ref().filter(|path| paths.contains(path)) else {
                continue;
            };
            ledger.by_path.entry(path).or_default().push(ledger.entries.len());
            ledger.entries.push(LedgerEntry {
                finding,
                is_wanted: ids.contains(&finding.id),
                times_fixed: 0,
                lines: line_of(finding)..=line_of(finding),
                written: Vec::new(),
                growth: 0,
                removed_words: BTreeSet::new(),
            });
        }
        ledger
    }

    /// Pairs the findings that a scan has in these files with the entries of the same kind on the same line.
    pub fn pair<'f>(&self, fresh: &'f [ScanFinding]) -> Vec<PairedFinding<'f>> {
        let mut unpaired = BTreeMap::<_, Vec<usize>>::new();
        for (number, entry) in self.entries.iter().enumerate() {
            unpaired.entry(entry.finding.kind()).or_default().push(number);
        }
        let is_in_a_file = |finding: &&ScanFinding| {
            finding
                .target
                .as_deref()
                .is_some_and(|path| self.by_path.contains_key(path))
        };
        let mut paired = Vec::new();
        for finding in fresh.iter().filter(is_in_a_file) {
            let alike = unpaired.entry(finding.kind()).or_default();
            let on_its_line = alike
                .iter()
                .copied()
                .filter(|number| self.entries[*number].lines.contains(&line_of(finding)));
            // Of two on one line, the one that has been fixed is the less likely to be left.
            let own = on_its_line.min_by_key(|number| self.entries[*number].times_fixed);
            alike.retain(|number| Some(*number) != own);
            paired.push((finding, own));
        }
        paired
    }

    /// The entries whose fixes have written the line of `finding`, from the one that added the most.
    pub fn writers_of(&self, finding: &ScanFinding) -> Vec<usize> {
        let has_its_line = |written: &RangeInclusive<usize>| written.contains(&line_of(finding));
        let in_its_file = finding.target.as_deref().and_then(|path| self.by_path.get(path));
        let mut writers = in_its_file.cloned().unwrap_or_default();
        writers.retain(|number| self.entries[*number].written.iter().any(has_its_line));
        writers.sort_by_key(|number| -self.entries[*number].growth);
        writers
    }

    /// The last entry whose fix has removed the name that the message of `finding` quotes. Such a fix leaves an import or
    /// a variable unused, on a line that it has not written.
    pub fn remover_for(&self, finding: &ScanFinding) -> Option<usize> {
        let quoted = finding.message.split(['`', '\'', '"']).nth(1)?;
        let name = words_in(quoted).last().filter(|_| quoted.starts_with(is_of_a_word))?;
        let numbers = self.by_path.get(finding.target.as_deref()?)?;
        numbers
            .iter()
            .copied()
            .rfind(|number| self.entries[*number].removed_words.contains(name))
    }

    /// The round that makes the fixes of `due`. One for a new finding goes to the fix that wrote its line.
    pub fn attribute(&mut self, due: &[PairedFinding]) -> Vec<MadeFix> {
        let mut round = Vec::new();
        for (finding, own) in due {
            let author = own.or_else(|| self.writers_of(finding).first().copied());
            round.push(MadeFix {
                finding: author.map(|number| self.entries[number].finding.id.clone()),
                edits: finding.edits().to_vec(),
            });
            if let Some(own) = own {
                self.entries[*own].times_fixed += 1;
            }
        }
        round
    }

    /// Takes in one round of fixes, which have made `step`.
    pub fn note(&mut self, round: Vec<MadeFix>, step: &FixDraft) {
        let numbers: BTreeMap<_, _> = self.entries.iter().map(|entry| &entry.finding.id).zip(0..).collect();
        let mut by_path = BTreeMap::<&String, Vec<(&ByteEdit, Option<usize>)>>::new();
        for fix in &round {
            let author = fix.finding.as_ref().and_then(|id| numbers.get(id).copied());
            for edit in &fix.edits {
                let is_in_its_own_file =
                    |number: &usize| self.entries[*number].finding.target.as_ref() == Some(&edit.path);
                by_path
                    .entry(&edit.path)
                    .or_default()
                    .push((edit, author.filter(is_in_its_own_file)));
            }
        }
        for (path, mut edits) in by_path {
            let breaks = line_breaks(step[path].old_bytes());
            // From the last to the first, an edit moves none of those that are still to come.
            edits.sort_by_key(|(edit, _)| edit.bytes.start);
            for (edit, author) in edits.into_iter().rev() {
                self.note_edit(edit, lines_replaced_by(edit, &breaks), author);
                if let Some(author) = author {
                    let old = String::from_utf8_lossy(&step[path].old_bytes()[edit.bytes.clone()]);
                    let [old, new] = [&old, edit.text.as_str()].map(|text| BTreeSet::from_iter(words_in(text)));
                    self.entries[author]
                        .removed_words
                        .extend(old.difference(&new).map(ToString::to_string));
                }
            }
        }
        self.rounds.push(round);
    }

    fn note_edit(&mut self, edit: &ByteEdit, replaced: RangeInclusive<usize>, author: Option<usize>) {
        let (first, old_last) = replaced.into_inner();
        let new_last = first + edit.text.matches('\n').count();
        let moved = |line: usize, if_replaced: usize| match line {
            _ if line < first => line,
            _ if line > old_last => line - old_last + new_last,
            _ => if_replaced,
        };
        for number in self.by_path.get(edit.path.as_str()).into_iter().flatten() {
            let entry = &mut self.entries[*number];
            for lines in entry.written.iter_mut().chain([&mut entry.lines]) {
                *lines = moved(*lines.start(), first)..=moved(*lines.end(), new_last);
            }
        }
        if let Some(author) = author {
            let entry = &mut self.entries[author];
            entry.written.push(first..=new_last);
            entry.growth += edit.text.len().cast_signed() - edit.bytes.len().cast_signed();
        }
    }
}

/// Zero for a finding of a whole file.
fn line_of(finding: &ScanFinding) -> usize {
    finding.line.unwrap_or(0)
}

fn line_breaks(bytes: &[u8]) -> Vec<usize> {
    (0..bytes.len()).filter(|at| bytes[*at] == b'\n').collect()
}

fn lines_replaced_by(edit: &ByteEdit, breaks: &[usize]) -> RangeInclusive<usize> {
    let line_at = |offset: usize| 1 + breaks.partition_point(|at| *at < offset);
    line_at(edit.bytes.start)..=line_at(edit.bytes.end)
}
