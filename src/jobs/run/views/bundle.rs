//! Gathers what a bug report needs of one run, redacted and of a bounded size. It takes whatever can still be read.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use serde_json::{Value, json};

use super::{live_info, secrets};
use crate::agents::transcript_file;
use crate::git::repository::Repository;
use crate::host::fs::files;
use crate::host::secrets::redaction;
use crate::jobs::run::rules::state::RunState;
use crate::jobs::run::rules::summaries::status::RunStatusReport;
use crate::jobs::run::store::secret_index;
use crate::journal::database::{self, WriterLock};
use crate::journal::folders;
use crate::model::ids::AttemptId;
use crate::model::settings::Settings;

/// Under what GitHub takes as an attachment.
const MAX_TOTAL: usize = 20 << 20;
const MAX_RECORD: usize = 4 << 20;
const MAX_LOG: usize = 256 << 10;
const MAX_STRING: usize = 16 << 10;
/// Read before the part that is kept, so that a secret which the cut divides is still known.
const MARGIN: usize = 16 << 10;

/// The files of one bug report, and what had to be left out of it.
#[derive(Default, Serialize)]
pub struct BugReportBundle {
    pub files: Vec<BundleFile>,
    pub left_out: Vec<OmittedBundleFile>,
}

/// One file in a bundle.
#[derive(Serialize)]
pub struct BundleFile {
    pub path: String,
    pub holds: &'static str,
    pub bytes: usize,
    /// Only its end is there.
    pub cut: bool,
    #[serde(skip)]
    pub text: String,
}

/// A file that is not in a bundle, and why.
#[derive(Serialize)]
pub struct OmittedBundleFile {
    pub path: String,
    pub why: String,
}

/// The text of a member, with its secrets out, and whether it has lost its start.
type BundleFileContent = Result<(String, bool)>;

impl BugReportBundle {
    /// `facts` are about the machine. What matters most goes in first, and the newest before the older.
    pub fn of(repository: &Repository, run_dir: &Path, facts: &Value, with_source: bool) -> BugReportBundle {
        let (records, fault) = database::salvage(run_dir);
        let state = database::read::<RunState>(run_dir).and_then(|state| state.context("it has no journal"));
        secrets::load_secrets(
            repository,
            run_dir,
            state.as_ref().map_or(&Settings::default(), |state| &state.settings),
        );
        remember_webhooks(&records);
        let mut bundle = BugReportBundle::default();
        bundle.add(
            "about.json",
            "versions, and what `autocode doctor` finds",
            document(facts),
        );

        let status = match &state {
            Ok(state) => status_document(repository, run_dir, state),
            Err(error) => Err(anyhow::anyhow!("{error:#}")),
        };
        let is_lost = status.is_err();
        bundle.add(
            "status.json",
            "the status: the task, the plan, findings, costs and who approved",
            status,
        );
        if is_lost {
            bundle.add(
                "state.json",
                "the status as it was last saved",
                saved_status_document(run_dir),
            );
        }
        if let Some(error) = &fault {
            bundle.omit(
                "journal.jsonl",
                format!("from record {} on: {error:#}", records.len() + 1),
            );
        }
        let lines = records
            .iter()
            .map(|record| Ok(format!("{}\n", cleaned(record)?)))
            .collect::<Result<String>>();
        bundle.add(
            "journal.jsonl",
            "the journal's events",
            lines.map(|lines| last_lines(lines, MAX_RECORD)),
        );
        bundle.add_file(run_dir, "activity.jsonl", "the activity log", MAX_RECORD);
        bundle.add_file(
            run_dir,
            folders::SUPERVISOR_LOG,
            "what a detached supervisor printed",
            MAX_LOG,
        );
        if with_source {
            let patch = state.and_then(|state| patch_of(repository, &state));
            bundle.add("change.patch", "the run's change to your source", patch);
        }
        for attempt in attempts(run_dir) {
            let file = |name| format!("{}/{name}", folders::attempt_folder(&attempt));
            bundle.add_file(
                run_dir,
                &file(transcript_file::FILE),
                "what an agent said and ran",
                MAX_LOG,
            );
            if with_source {
                bundle.add_file(
                    run_dir,
                    &file(folders::PROMPT),
                    "an agent's prompt, which quotes your source",
                    MAX_LOG,
                );
            }
        }
        // A log that no record names has not been looked through for secrets.
        for log in records.iter().rev().flat_map(secret_index::logs_in) {
            bundle.add_file(
                run_dir,
                &log,
                "the output of a command that the runner executed",
                MAX_LOG,
            );
        }
        bundle
    }

    fn add_file(&mut self, run_dir: &Path, name: &str, holds: &'static str, most: usize) {
        let path = run_dir.join(name);
        let is_new = self.files.iter().all(|member| member.path != name);
        if !is_new || !files::stays_below(name.as_ref()) || path.symlink_metadata().is_err() {
            return;
        }
        // A file that cannot fit is not read at all.
        let size = path.metadata().map_or(0, |found| found.len() as usize);
        let content = self.has_room(size.min(most)).and_then(|()| end_of(&path, most));
        self.add(name, holds, content);
    }

    fn add(&mut self, path: &str, holds: &'static str, content: BundleFileContent) {
        if let Err(error) = self.try_to_add(path, holds, content) {
            self.omit(path, format!("{error:#}"));
        }
    }

    fn try_to_add(&mut self, path: &str, holds: &'static str, content: BundleFileContent) -> Result<()> {
        let (text, cut) = content?;
        self.has_room(text.len())?;
        self.files.push(BundleFile {
            path: path.to_owned(),
            holds,
            bytes: text.len(),
            cut,
            text,
        });
        Ok(())
    }

    fn has_room(&self, bytes: usize) -> Result<()> {
        let total = bytes + self.files.iter().map(|member| member.bytes).sum::<usize>();
        ensure!(total <= MAX_TOTAL, "a bundle holds at most {} MiB", MAX_TOTAL >> 20);
        Ok(())
    }

    fn omit(&mut self, path: &str, why: String) {
        let why = redaction::redact(why.lines().next().unwrap_or_default());
        self.left_out.push(OmittedBundleFile {
            path: path.to_owned(),
            why,
        });
    }
}

/// A `notify-command` often holds a webhook's address, which is a secret of no known shape.
fn remember_webhooks(records: &[Value]) {
    for command in records.iter().flat_map(|record| values_of("notify_command", record)) {
        for address in command.split_whitespace().filter(|word| word.contains("://")) {
            redaction::remember(address.trim_matches(['"', '\'', ';']));
        }
    }
}

fn status_document(repository: &Repository, run_dir: &Path, state: &RunState) -> BundleFileContent {
    let live_info = live_info::of(repository, run_dir, state, WriterLock::is_held(run_dir))?;
    document(&json!(RunStatusReport::new(state, &live_info)))
}

fn saved_status_document(run_dir: &Path) -> BundleFileContent {
    let bytes = fs::read(run_dir.join("state.json"))?;
    document(&serde_json::from_slice(&bytes)?)
}

fn patch_of(repository: &Repository, state: &RunState) -> BundleFileContent {
    let draft = state.analysis.draft.as_ref().filter(|_| state.is_analysing());
    let patch = repository.diff(&state.start.origin().commit, &draft.unwrap_or(state.source()).commit)?;
    Ok(last_lines(redaction::redact_by_line(&patch) + "\n", MAX_RECORD))
}

fn values_of<'a>(key: &str, record: &'a Value) -> Vec<&'a str> {
    let inner = record.as_object().into_iter().flat_map(|fields| fields.values());
    inner
        .flat_map(|value| values_of(key, value))
        .chain(record[key].as_str())
        .collect()
}

/// The run's attempts, the newest first. They are read from their folders, which are there even if the journal is not.
fn attempts(run_dir: &Path) -> Vec<AttemptId> {
    let names = |folder: &Path| {
        let entries = files::entries(folder);
        entries
            .filter_map(|entry| entry.file_name().into_string().ok())
            .collect::<Vec<_>>()
    };
    let top = run_dir.join(folders::attempt_folder(&"".into()));
    let mut all = Vec::new();
    for iteration in names(&top) {
        all.extend(
            names(&top.join(&iteration))
                .iter()
                .map(|name| AttemptId(format!("{iteration}/{name}"))),
        );
    }
    all.sort_by(|left, right| right.cmp(left));
    all
}

fn document(value: &Value) -> BundleFileContent {
    Ok((serde_json::to_string_pretty(&cleaned(value)?)? + "\n", false))
}

/// `value` without its secrets, the end of each long text, or the lines of source that a proof or a citation quotes.
fn cleaned(value: &Value) -> Result<Value> {
    fn shorten(value: &mut Value) {
        match value {
            Value::String(text) if text.len() > MAX_STRING => {
                *text = format!("{}…", &text[..text.floor_char_boundary(MAX_STRING)]);
            }
            Value::Array(items) => {
                for item in items {
                    shorten(item);
                }
            }
            Value::Object(fields) => {
                if fields.contains_key("line") || fields.contains_key("digest") {
                    fields.retain(|key, _| !["diff", "code", "quote"].contains(&key.as_str()));
                }
                for field in fields.values_mut() {
                    shorten(field);
                }
            }
            _ => {}
        }
    }
    let mut value = redaction::document(value)?;
    shorten(&mut value);
    Ok(value)
}

fn end_of(path: &Path, most: usize) -> BundleFileContent {
    let (bytes, start) = files::read_end(path, (most + MARGIN) as u64)?;
    let text = String::from_utf8_lossy(&bytes);
    let text = if path.extension().is_some_and(|ending| ending == "jsonl") {
        // A line that is still being written, or that the window cuts, is no record.
        let records = text.lines().flat_map(serde_json::from_str::<Value>);
        records
            .map(|record| Ok(format!("{}\n", cleaned(&record)?)))
            .collect::<Result<_>>()?
    } else {
        let text = redaction::redact(&text);
        let most = if start > 0 {
            text.len().saturating_sub(MARGIN)
        } else {
            most
        };
        last_lines(text, most).0
    };
    let (text, cut) = last_lines(text, most);
    Ok((text, cut || start > 0 || bytes.len() > most))
}

/// The last lines of `text` that fit in `most` bytes, and whether there were more.
fn last_lines(text: String, most: usize) -> (String, bool) {
    if text.len() <= most {
        return (text, false);
    }
    let end = &text[text.ceil_char_boundary(text.len() - most)..];
    let kept = match end.split_once('\n') {
        Some((_, whole_lines)) if !whole_lines.is_empty() => whole_lines,
        _ => end,
    };
    (kept.to_owned(), true)
}
