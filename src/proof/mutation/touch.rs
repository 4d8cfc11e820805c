//! Whether the proving tests touch the changed code at all.

use anyhow::Result;

use super::{Check, Fate, Placed};
use crate::model::fault::Fault;
use crate::proof::change::EditedFile;
use crate::proof::layout::{self, FileRole};
use crate::proof::suite_runner::SuiteRunner;
use crate::proof::syntax::Language;

impl Check<'_> {
    /// A test that reads the source as text catches mutants too. It also fails when the same places are merely reworded.
    pub(super) fn catches_by_running(&self, suite_runner: &mut SuiteRunner, caught: &[&Placed]) -> Result<bool, Fault> {
        if caught.is_empty() {
            return Ok(false);
        }
        let disguised =
            self.change.edited.iter().filter(|file| caught.iter().any(|(of, _)| of.path == file.path)).map(|file| {
                file.with(
                    caught.iter().filter(|(of, _)| of.path == file.path).map(|(_, mutant)| mutant.disguise.clone()),
                )
            });
        Ok(self
            .fate(suite_runner, &self.change.candidate.rewritten(disguised)?, "the proving tests on reworded code")?
            .0
            != Fate::Caught)
    }

    /// Also true where there is nothing to tell by.
    pub(super) fn springs_a_trap(&self, suite_runner: &mut SuiteRunner) -> Result<bool, Fault> {
        let (change, mut trapped, mut disabled) = (self.change, Vec::new(), Vec::new());
        for path in change
            .paths(FileRole::Product)
            .filter(|path| change.candidate.entries.get(*path).is_some_and(|entry| entry.is_file()))
        {
            let file = change.edited.iter().find(|file| file.path == path);
            let traps = file.map(|file| file.new.traps(&file.product_lines, &file.gaps)).unwrap_or_default();
            match file {
                Some(file) if !traps.is_empty() => trapped.push(file.with(traps)),
                // No trap fits into a constant, an import or data, so the question is whether it is used.
                Some(file) if !file.product_lines.is_empty() => disabled.push((path.to_owned(), commented_out(file))),
                Some(file) if file.gaps.is_empty() => {}
                _ if !layout::is_prose(path) => disabled.push((path.to_owned(), String::new())),
                _ => {}
            }
        }
        if trapped.is_empty() && disabled.is_empty() {
            return Ok(!change.paths(FileRole::Product).any(|path| change.edited.iter().any(|file| file.path == path))
                || change.paths(FileRole::Product).any(|path| !change.candidate.entries.contains_key(path)));
        }
        if !trapped.is_empty() {
            let (fate, has_alarm) = self.fate(
                suite_runner,
                &change.candidate.rewritten(trapped.clone())?,
                "the proving tests on trapped code",
            )?;
            if has_alarm || fate == Fate::Unviable {
                return Ok(true);
            }
            // A test can fail on a trap without showing it, or because it compares the whole text.
            let commented =
                change.edited.iter().filter(|file| trapped.iter().any(|(path, _)| *path == file.path)).map(|file| {
                    let sign = comment_sign(file);
                    let places =
                        file.new.traps(&file.product_lines, &file.gaps).into_iter().map(|(range, _)| range.start);
                    let line_starts = places.map(|at| file.new.text[..at].rfind('\n').map_or(0, |end| end + 1));
                    file.with(line_starts.map(|at| (at..at, format!("{sign} moved\n"))))
                });
            if fate != Fate::Survived
                && self
                    .fate(suite_runner, &change.candidate.rewritten(commented)?, "the proving tests on commented code")?
                    .0
                    != Fate::Caught
            {
                return Ok(true);
            }
        }
        if disabled.is_empty() {
            return Ok(false);
        }
        let files: Vec<_> =
            change.edited.iter().filter(|file| disabled.iter().any(|(path, _)| *path == file.path)).collect();
        let revision = change.candidate.rewritten(disabled)?;
        let (fate, _) = self.fate(suite_runner, &revision, "the proving tests without the changed lines")?;
        Ok(fate != Fate::Survived || self.tells_code_from_text(suite_runner, &files)?)
    }

    /// A change that narrows a rule in a table also works with that rule taken out. So each file is tried as one
    /// side's code with the other side's text in comments, where a test that runs it follows the code.
    fn tells_code_from_text(&self, suite_runner: &mut SuiteRunner, files: &[&EditedFile]) -> Result<bool, Fault> {
        let (mut old_code, mut new_code) = (Vec::new(), Vec::new());
        for file in files {
            let Some(old) = &file.old else { continue };
            let as_comments =
                |text: &str| -> String { text.lines().flat_map(|line| ["\n", comment_sign(file), line]).collect() };
            old_code.push((file.path.clone(), old.text.clone() + &as_comments(&file.new.text)));
            new_code.push((file.path.clone(), file.new.text.clone() + &as_comments(&old.text)));
        }
        if old_code.is_empty() {
            return Ok(false);
        }
        let mut fate_of = |texts, purpose| {
            Ok::<_, Fault>(self.fate(suite_runner, &self.change.candidate.rewritten(texts)?, purpose)?.0)
        };
        Ok(fate_of(old_code, "the proving tests on the old code, with the new text")? == Fate::Caught
            && fate_of(new_code, "the proving tests on the new code, with the old text")? == Fate::Survived)
    }
}

fn comment_sign(file: &EditedFile) -> &'static str {
    if file.new.language == Language::Python { "#" } else { "//" }
}

/// The text of the changed lines stays, so a test that only looks for it still passes.
fn commented_out(file: &EditedFile) -> String {
    let sign = |number| if file.product_lines.contains(&number) { comment_sign(file) } else { "" };
    file.new.text.split_inclusive('\n').zip(1..).flat_map(|(line, number)| [sign(number), line]).collect()
}
