//! Reads a file of jobs, and refuses it whole if any line is wrong.

use std::collections::{BTreeMap, HashMap};
use std::io::{BufRead, BufReader, Read};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use crate::host::fs::files;
use crate::model::pasted_command::pasting_fault;

/// The most jobs that a list may have, counting each repeat.
pub const MAX_JOBS: usize = 1_000_000;
/// The kernel takes no argument of more than 128 KiB.
const MAX_LINE_KIB: u64 = 100;

#[derive(Deserialize)]
struct JobFileLine {
    id: JobFileId,
    command: String,
    revision: Option<String>,
    timeout_seconds: Option<f64>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "an id must be a string")]
enum JobFileId {
    Text(String),
    Number(serde_json::Number),
}

/// One line of the file.
#[derive(Serialize)]
pub struct JobFileEntry {
    pub id: Box<str>,
    pub command: Box<str>,
    /// Zero is no limit.
    pub timeout: Option<Duration>,
    #[serde(skip)]
    pub line: usize,
}

/// The jobs of one revision, which is the working tree if it has no name.
#[derive(Serialize)]
pub struct ListedJobsOfRevision {
    pub revision: Option<String>,
    pub jobs: Vec<JobFileEntry>,
}

/// The groups come in the order in which their revisions are first named.
pub fn read(path: &Path) -> Result<Vec<ListedJobsOfRevision>> {
    let source = files::open_or_stdin(path)?;
    let mut reader = BufReader::new(source);
    let mut groups = Vec::<ListedJobsOfRevision>::new();
    let mut places = HashMap::new();
    let mut bytes = Vec::new();
    let mut count = 0;
    for number in 1.. {
        bytes.clear();
        if (&mut reader)
            .take((MAX_LINE_KIB << 10) + 1)
            .read_until(b'\n', &mut bytes)?
            == 0
        {
            break;
        }
        let Some((revision, job)) = parse(&bytes, number).with_context(|| format!("line {number}"))? else {
            continue;
        };
        count += 1;
        ensure!(count <= MAX_JOBS, "it has more than {MAX_JOBS} jobs");
        let place = *places.entry(revision.clone()).or_insert(groups.len());
        if place == groups.len() {
            groups.push(ListedJobsOfRevision {
                revision,
                jobs: Vec::new(),
            });
        }
        groups[place].jobs.push(job);
    }
    ensure!(
        count > 0,
        r#"it has no jobs. Write one on each line: {{"id": "a", "command": "make test"}}"#
    );
    ensure_unique_ids(&groups)?;
    Ok(groups)
}

fn ensure_unique_ids(groups: &[ListedJobsOfRevision]) -> Result<()> {
    let mut all: Vec<_> = groups.iter().flat_map(|group| &group.jobs).collect();
    all.sort_unstable_by_key(|job| (&job.id, job.line));
    if let Some([first, second]) = all.windows(2).find(|pair| pair[0].id == pair[1].id) {
        bail!(
            "line {}: duplicate id {:?}, which line {} has too",
            second.line,
            second.id,
            first.line
        );
    }
    Ok(())
}

/// Reads one line as a job and its revision. A blank line gives `None`.
fn parse(bytes: &[u8], number: usize) -> Result<Option<(Option<String>, JobFileEntry)>> {
    ensure!(
        bytes.len() as u64 <= MAX_LINE_KIB << 10,
        "it is longer than {MAX_LINE_KIB} KiB. Put a long command in a script"
    );
    let text = str::from_utf8(bytes)
        .ok()
        .context("it is not UTF-8 text; save the file as UTF-8")?;
    let text = text.trim_start_matches('\u{feff}').trim();
    if text.is_empty() {
        return Ok(None);
    }
    ensure!(
        text.starts_with('{'),
        "it is not a JSON object. Write each job as one object on one line"
    );
    let JobFileLine {
        id,
        command,
        revision,
        timeout_seconds,
    } = serde_json::from_str(text).map_err(|error| {
        // Only a line that is wrong pays for finding the key.
        let keyed =
            serde_path_to_error::deserialize::<_, JobFileLine>(&mut serde_json::Deserializer::from_str(text)).err();
        let said = match keyed {
            Some(keyed) if error.is_data() => keyed.to_string(),
            _ => error.to_string(),
        };
        anyhow!(said.replace(" at line 1 column", " at column"))
    })?;
    refuse_misspelt_keys(text, revision.is_some(), timeout_seconds.is_some())?;
    let id = match id {
        JobFileId::Text(text) => text,
        JobFileId::Number(number) => number.to_string(),
    };
    ensure!(!id.trim().is_empty(), "its id is empty");
    ensure!(!command.trim().is_empty(), "its command is empty");
    ensure!(!command.contains('\0'), "its command holds a NUL");
    if let Some(why) = pasting_fault(&command) {
        bail!(why);
    }
    let revision = revision.map(|name| name.trim().to_owned());
    ensure!(
        revision.as_deref() != Some(""),
        "its revision is empty. Leave the key out to use the working tree"
    );
    let timeout = timeout_seconds.map(Duration::try_from_secs_f64).transpose();
    let timeout = timeout.ok().context("timeout_seconds must be 0 or more")?;
    Ok(Some((
        revision,
        JobFileEntry {
            id: id.into(),
            command: command.into(),
            timeout,
            line: number,
        },
    )))
}

/// Unknown keys are passed over, but to ignore a misspelt revision or timeout would run another job than was meant.
fn refuse_misspelt_keys(text: &str, has_a_revision: bool, has_a_timeout: bool) -> Result<()> {
    for key in serde_json::from_str::<BTreeMap<String, IgnoredAny>>(text)
        .unwrap_or_default()
        .keys()
    {
        let typed = key.to_lowercase().replace(['_', '-'], "");
        if !has_a_revision && key != "revision" && strsim::damerau_levenshtein(&typed, "revision") < 2 {
            bail!("it has the key {key}. Write it as revision");
        }
        let is_a_timeout =
            typed.starts_with("timeout") && ("timeoutseconds".starts_with(&typed) || typed == "timeoutms");
        if !has_a_timeout && key != "timeout_seconds" && is_a_timeout {
            bail!("it has the key {key}. Write it as timeout_seconds");
        }
    }
    Ok(())
}
