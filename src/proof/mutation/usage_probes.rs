//! Whether the proving tests touch the changed code at all.

use super::check::MutationCheck;
use super::mutant_loop::{MutantInFile, MutantOutcome};
use crate::model::fault::Fault;
use crate::proof::change::{EditedFile, SourceChange};
use crate::proof::layout::{self, FileRole};
use crate::proof::suite_runner::SuiteRunner;
use crate::proof::syntax::Language;

/// The path of a file, and the text to put in it.
pub type ProbedFile = (String, String);

/// Whether the tests caught these mutants by running the code. A test that reads the source as text catches mutants
/// too, but it also fails when the same places are merely reworded.
pub fn catches_by_running(
    check: &MutationCheck,
    suite_runner: &mut SuiteRunner,
    caught: &[&MutantInFile],
) -> Result<bool, Fault> {
    if caught.is_empty() {
        return Ok(false);
    }
    let mut reworded = Vec::new();
    for file in &check.change.edited {
        let in_file = caught.iter().filter(|placed| placed.path == file.path);
        let disguises: Vec<_> = in_file.map(|placed| placed.mutant.disguise.clone()).collect();
        if !disguises.is_empty() {
            reworded.push(file.with(disguises));
        }
    }
    tests_pass_on(check, suite_runner, reworded, "the proving tests on reworded code")
}

/// Whether every proving test really passes. A test that reads the source as text need not fail on other text: it can
/// also skip itself, stop the suite from loading, or hang.
fn tests_pass_on(
    check: &MutationCheck,
    suite_runner: &mut SuiteRunner,
    files: Vec<ProbedFile>,
    purpose: &str,
) -> Result<bool, Fault> {
    let run = check.run_on(suite_runner, files, purpose)?;
    let has_skipped_none = check.target.tests.iter().all(|test| run.results.passes(test));
    Ok(has_skipped_none && check.classify(&run) == MutantOutcome::Survived)
}

/// Whether the tests notice a trap in the changed code, or its removal. This is also true where there is nothing to
/// tell by.
pub fn reaches_the_change(check: &MutationCheck, suite_runner: &mut SuiteRunner) -> Result<bool, Fault> {
    let change = check.change;
    let UsageProbes { trapped, disabled } = UsageProbes::of(change);
    if trapped.is_empty() && disabled.is_empty() {
        let edits_source = change
            .paths(FileRole::Product)
            .any(|path| change.edited.iter().any(|file| file.path == path));
        let removes_a_file = change
            .paths(FileRole::Product)
            .any(|path| !change.candidate.entries.contains_key(path));
        return Ok(!edits_source || removes_a_file);
    }
    if !trapped.is_empty() && springs_a_trap(check, suite_runner, trapped)? {
        return Ok(true);
    }
    if disabled.is_empty() {
        return Ok(false);
    }
    let files = edited_files(change, &disabled);
    let run = check.run_on(suite_runner, disabled, "the proving tests without the changed lines")?;
    if check.classify(&run) == MutantOutcome::Survived {
        return tells_code_from_text(check, suite_runner, &files);
    }
    // Tests are meant to read data as text, so only source files need the run that tells reading from running.
    if files.is_empty() {
        return Ok(true);
    }
    let commented = files.into_iter().map(with_a_closing_comment).collect();
    tests_pass_on(check, suite_runner, commented, "the proving tests on commented code")
}

/// The changed product files, rewritten so that a test which uses them must notice.
#[derive(Default)]
struct UsageProbes {
    /// The files with a trap ahead of each changed statement.
    trapped: Vec<ProbedFile>,
    /// The files with their changed lines commented out, or with nothing in them.
    disabled: Vec<ProbedFile>,
}

impl UsageProbes {
    fn of(change: &SourceChange) -> UsageProbes {
        let mut probes = UsageProbes::default();
        for path in change.paths(FileRole::Product) {
            if !change.candidate.entries.get(path).is_some_and(|entry| entry.is_file()) {
                continue;
            }
            let file = change.edited.iter().find(|file| file.path == path);
            let traps = file
                .map(|file| file.new.traps(&file.product_lines, &file.gaps))
                .unwrap_or_default();
            match file {
                Some(file) if !traps.is_empty() => probes.trapped.push(file.with(traps)),
                // No trap fits into a constant, an import or data, so the question is whether it is used.
                Some(file) if !file.product_lines.is_empty() => {
                    probes.disabled.push((path.to_owned(), commented_out(file)))
                }
                Some(file) if file.gaps.is_empty() => {}
                _ if !layout::is_prose(path) => probes.disabled.push((path.to_owned(), String::new())),
                _ => {}
            }
        }
        probes
    }
}

fn springs_a_trap(
    check: &MutationCheck,
    suite_runner: &mut SuiteRunner,
    trapped: Vec<ProbedFile>,
) -> Result<bool, Fault> {
    let files = edited_files(check.change, &trapped);
    let run = check.run_on(suite_runner, trapped, "the proving tests on trapped code")?;
    let outcome = check.classify(&run);
    if run.has_alarm {
        return Ok(true);
    }
    if outcome == MutantOutcome::Survived {
        return Ok(false);
    }
    // A trap can fail a test without showing itself, or fail the build. But a test may also compare the whole text.
    let commented = files.into_iter().map(with_comments_for_traps).collect();
    tests_pass_on(check, suite_runner, commented, "the proving tests on commented code")
}

/// A change that narrows a rule in a table also works with that rule taken out. So each file is tried as one
/// side's code with the other side's text in comments, where a test that runs it follows the code.
fn tells_code_from_text(
    check: &MutationCheck,
    suite_runner: &mut SuiteRunner,
    files: &[&EditedFile],
) -> Result<bool, Fault> {
    let mut old_code = Vec::new();
    let mut new_code = Vec::new();
    for file in files {
        let Some(old) = &file.old else { continue };
        old_code.push((file.path.clone(), old.text.clone() + &as_comments(file, &file.new.text)));
        new_code.push((file.path.clone(), file.new.text.clone() + &as_comments(file, &old.text)));
    }
    if old_code.is_empty() {
        return Ok(false);
    }
    let old_run = check.run_on(
        suite_runner,
        old_code,
        "the proving tests on the old code, with the new text",
    )?;
    if check.classify(&old_run) != MutantOutcome::Caught {
        return Ok(false);
    }
    tests_pass_on(
        check,
        suite_runner,
        new_code,
        "the proving tests on the new code, with the old text",
    )
}

/// The edited source files that `rewrites` replace.
fn edited_files<'a>(change: &'a SourceChange, rewrites: &[ProbedFile]) -> Vec<&'a EditedFile> {
    change
        .edited
        .iter()
        .filter(|file| rewrites.iter().any(|(path, _)| *path == file.path))
        .collect()
}

/// The file with a comment above each line that would get a trap. Its text changes, and its behaviour does not.
fn with_comments_for_traps(file: &EditedFile) -> ProbedFile {
    let mut comments = Vec::new();
    for (range, _) in file.new.traps(&file.product_lines, &file.gaps) {
        let line_start = file.new.text[..range.start].rfind('\n').map_or(0, |end| end + 1);
        comments.push((line_start..line_start, format!("{} moved\n", comment_sign(file))));
    }
    file.with(comments)
}

fn with_a_closing_comment(file: &EditedFile) -> ProbedFile {
    (
        file.path.clone(),
        format!("{}\n{} end\n", file.new.text, comment_sign(file)),
    )
}

/// `text` as comments that can follow the code of `file`. The space keeps a line from becoming a directive.
pub fn as_comments(file: &EditedFile, text: &str) -> String {
    text.lines()
        .flat_map(|line| ["\n", comment_sign(file), " ", line])
        .chain(["\n"])
        .collect()
}

fn comment_sign(file: &EditedFile) -> &'static str {
    if file.new.language == Language::Python {
        "#"
    } else {
        "//"
    }
}

/// The text of the changed lines stays, so a test that only looks for it still passes.
fn commented_out(file: &EditedFile) -> String {
    let sign = |number| {
        if file.product_lines.contains(&number) {
            comment_sign(file)
        } else {
            ""
        }
    };
    file.new
        .text
        .split_inclusive('\n')
        .zip(1..)
        .flat_map(|(line, number)| [sign(number), line])
        .collect()
}
