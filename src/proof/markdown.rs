//! The record of a proof as Markdown, for `verify` and for the evidence of a run.

use std::fmt::{self, Write};

use crate::host::secrets::markdown::text;
use crate::host::secrets::redaction::plain;
use crate::model::ids::some_of;
use crate::model::proof_record::ProofRecord;
use crate::model::spelling::spelled;

pub const MAX_ROWS: usize = 50;
const MAX_DETAIL_LINES: usize = 12;

pub fn verification(record: &ProofRecord) -> Result<String, fmt::Error> {
    let mut page = format!("## {}\n\n", record.headline());
    if let Some(sentence) = record.strength() {
        writeln!(page, "{sentence}\n")?;
    }
    for reason in &record.reasons {
        writeln!(page, "- {} {}", text(&reason.message), text(reason.code.advice()))?;
        let details = reason.detail_lines().take(MAX_DETAIL_LINES);
        let flags = reason.flags.iter().map(String::as_str).take(MAX_ROWS);
        for line in details.chain(flags) {
            writeln!(page, "  - {}", text(line))?;
        }
    }
    write_proof(&mut page, record)?;
    for note in &record.notes {
        writeln!(page, "- {}", text(note))?;
    }
    Ok(page)
}

pub fn write_proof(page: &mut String, record: &ProofRecord) -> fmt::Result {
    if !record.tests.is_empty() {
        writeln!(page, "\n| Test | Result | Before | After |\n| --- | --- | --- | --- |")?;
    }
    for test in record.tests.iter().take(MAX_ROWS) {
        let [before, after] = test.sides();
        let note = test
            .note
            .as_deref()
            .map_or(String::new(), |note| format!(". {}", text(note)));
        writeln!(
            page,
            "| {} | {} | {before}{note} | {after} |",
            text(&test.name),
            spelled(&test.result)
        )?;
    }
    if record.tests.len() > MAX_ROWS {
        writeln!(page, "| and {} more | | | |", record.tests.len() - MAX_ROWS)?;
    }
    let survivors = record
        .mutation_check
        .iter()
        .flat_map(|check| &check.survived)
        .take(MAX_ROWS);
    if survivors.clone().next().is_some() {
        writeln!(page, "\nThese mutants survived:\n")?;
    }
    for survivor in survivors {
        // The block is indented and not fenced, since no text can close such a block.
        let diff = plain(&format!("{}:{}\n{}", survivor.file, survivor.line, survivor.diff));
        writeln!(page, "{}", textwrap::indent(&diff, "    "))?;
    }
    writeln!(
        page,
        "\n- Suite before: {}. After: {}.",
        record.counts.base, record.counts.candidate
    )?;
    if let Some(sentence) = record.silent.sentence() {
        writeln!(page, "- {sentence}")?;
    }
    if let Some(mutation) = &record.mutation_check {
        writeln!(page, "- Mutants: {mutation}.")?;
    }
    for (label, names) in record.lists() {
        writeln!(page, "- {label}: {}.", text(&some_of(&names)))?;
    }
    if let Some(held_out) = &record.held_out {
        writeln!(page, "- Held-out tests: {held_out}.")?;
    }
    for change in record.behaviour_changes.iter().take(MAX_ROWS) {
        writeln!(page, "- Behaviour changes at {}.", text(&change.to_string()))?;
    }
    for result in &record.lifecycle {
        writeln!(page, "- {}.", text(&result.to_string()))?;
    }
    for remark in &record.audit {
        writeln!(page, "- {}.", text(&remark.to_string()))?;
    }
    Ok(())
}
