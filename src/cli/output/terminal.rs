//! Writing to the terminal and reading from it. A closed pipe or terminal is never an error.

use std::fmt::Display;
use std::io::{self, ErrorKind, Write};
use std::sync::OnceLock;

use anstyle::{AnsiColor, Style};
use anyhow::{Result, anyhow};
use serde::Serialize;

use crate::host::secrets::redaction;
pub use crate::host::secrets::redaction::{line, plain};

pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const GOOD: Style = AnsiColor::Green.on_default();
pub const BAD: Style = AnsiColor::Red.on_default();
pub const NOTICE: Style = AnsiColor::Yellow.on_default();

/// The first write to stdout that found the disk full.
static WRITE_FAILURE: OnceLock<io::Error> = OnceLock::new();

pub fn start_logging() {
    let level = std::env::var("AUTOCODE_LOG")
        .ok()
        .and_then(|level| level.parse().ok())
        .unwrap_or(tracing::Level::WARN);
    tracing_subscriber::fmt()
        .with_max_level(level)
        .with_writer(io::stderr)
        .with_target(false)
        .log_internal_errors(false)
        .init();
}

pub fn print(text: &str) {
    note_a_full_disk(writeln!(anstream::stdout(), "{}", text.trim_end()));
}

/// Writes to a pipe or a file what would be spoiled by any change, such as a patch.
pub fn write_bytes(bytes: &[u8]) {
    note_a_full_disk(io::stdout().write_all(bytes));
}

pub fn json(value: &impl Serialize) -> Result<()> {
    note_a_full_disk(writeln!(io::stdout(), "{}", redaction::json(value)?));
    Ok(())
}

/// Prints one of many JSON lines, without redaction. Its ids must come out as they went in, so the caller takes the secrets out of any other text.
pub fn json_line(value: &serde_json::Value) {
    note_a_full_disk(io::stdout().write_all(format!("{value}\n").as_bytes()));
}

/// The work goes on when its output does not fit on the disk, and the command fails at its end.
fn note_a_full_disk(written: io::Result<()>) {
    let is_full = |error: &io::Error| matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded);
    if let Some(error) = written.err().filter(is_full) {
        WRITE_FAILURE.set(error).ok();
    }
}

pub fn ensure_all_was_written() -> Result<()> {
    match WRITE_FAILURE.get() {
        Some(error) => Err(anyhow!("Some of the output is lost: {error}")),
        None => Ok(()),
    }
}

pub fn note(text: &str) {
    writeln!(anstream::stderr(), "{}", text.trim_end()).ok();
}

/// A line for the runner that started this copy of the program, and that takes out secrets itself.
pub fn relay(line: &str) -> std::io::Result<()> {
    writeln!(std::io::stdout().lock(), "{line}")
}

pub fn warn(text: &str) {
    note(&format!("{} {}", styled(NOTICE, "warning:"), plain(text)));
}

pub fn error(error: &anyhow::Error) {
    note(&format!(
        "{} {}",
        styled(BAD.bold(), "error:"),
        plain(&format!("{error:#}"))
    ));
}

/// Asks once. An empty line, or the end of input, gives `None`.
pub fn prompt(question: &str) -> Result<Option<String>> {
    Ok(read_line(question)?.filter(|answer| !answer.is_empty()))
}

/// Asks until there is an answer. The end of input gives `None`.
pub fn ask_until_answered(question: &str) -> Result<Option<String>> {
    loop {
        let answer = read_line(question)?;
        if answer.as_deref() != Some("") {
            return Ok(answer);
        }
    }
}

fn read_line(question: &str) -> Result<Option<String>> {
    let mut stdout = anstream::stdout();
    let mut answer = String::new();
    write!(stdout, "\n{} ", styled(BOLD, question))?;
    stdout.flush()?;
    let count = io::stdin().read_line(&mut answer)?;
    Ok((count > 0).then(|| answer.trim_start_matches('\u{feff}').trim().to_owned()))
}

pub fn styled(style: Style, text: impl Display) -> String {
    format!("{style}{text}{style:#}")
}
