//! `secret-places.jsonl`: where a supervisor saw its own secrets in the run's raw captures.
//!
//! A later command may not have them in its environment. It reads them from those places, so no secret is stored twice.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::host::secrets::redaction;
use crate::jobs::run::rules::state::RunState;
use crate::jobs::run::rules::types::event::RunEvent;
use crate::journal::database::JournalFollower;
use crate::journal::folders;

const FILE: &str = "secret-places.jsonl";
const CHUNK: u64 = 1 << 20;
const MAX_SECRET: usize = 16 << 10;

/// Where a secret lies in one of the run's captures.
#[derive(Serialize, Deserialize)]
struct SecretLocation {
    file: String,
    offset: u64,
    length: usize,
}

/// Looks through each capture of the run in this folder once it is whole.
pub struct SecretIndex(pub PathBuf);

impl JournalFollower<RunState> for SecretIndex {
    fn applied(&mut self, _: Timestamp, event: &RunEvent, _: &RunState) {
        let mut captures = logs_in(&json!(event));
        if let RunEvent::AttemptEnded { id, .. } = event.opened().1 {
            captures.extend(
                [folders::PROMPT, folders::STDOUT].map(|name| format!("{}/{name}", folders::attempt_folder(id))),
            );
        }
        for file in &captures {
            self.look_through(file).ok();
        }
    }
}

impl SecretIndex {
    fn look_through(&self, file: &str) -> io::Result<()> {
        let mut unseen = redaction::known_values();
        if unseen.is_empty() || !self.0.join(file).is_file() {
            return Ok(());
        }
        let mut capture = File::open(self.0.join(file))?;
        let mut window = Vec::new();
        let mut start = 0;
        while (&mut capture).take(CHUNK).read_to_end(&mut window)? > 0 {
            let mut at = start;
            for chunk in window.utf8_chunks() {
                for secret in unseen.extract_if(.., |secret| chunk.valid().contains(secret.as_str())) {
                    let offset = (at + chunk.valid().find(&secret).unwrap_or(0)) as u64;
                    let line = format!(
                        "{}\n",
                        json!(SecretLocation {
                            file: file.to_owned(),
                            offset,
                            length: secret.len()
                        })
                    );
                    File::options()
                        .create(true)
                        .append(true)
                        .open(self.0.join(FILE))?
                        .write_all(line.as_bytes())?;
                }
                at += chunk.valid().len() + chunk.invalid().len();
            }
            // The end of the window is kept, since a secret may lie across two reads.
            start += window.drain(..window.len().saturating_sub(MAX_SECRET)).len();
        }
        Ok(())
    }
}

/// From now on, this process takes out the secrets that were seen in the run.
pub fn load_secrets(run_dir: &Path) {
    let lines = fs::read(run_dir.join(FILE)).unwrap_or_default();
    for SecretLocation { file, offset, length } in lines.split(|byte| *byte == b'\n').flat_map(serde_json::from_slice) {
        let path = run_dir.join(file);
        let mut secret = vec![0; length.min(MAX_SECRET)];
        if path.is_file()
            && File::open(path)
                .and_then(|capture| capture.read_exact_at(&mut secret, offset))
                .is_ok()
        {
            redaction::remember(&String::from_utf8_lossy(&secret));
        }
    }
}

/// The logs that a record of the journal names, as paths below the run's folder.
pub fn logs_in(record: &Value) -> BTreeSet<String> {
    match record {
        Value::Array(items) => items.iter().flat_map(logs_in).collect(),
        Value::Object(fields) => {
            let own = record["log"].as_str().filter(|_| fields.contains_key("log_sha256"));
            fields
                .values()
                .flat_map(logs_in)
                .chain(own.map(str::to_owned))
                .collect()
        }
        _ => BTreeSet::new(),
    }
}
