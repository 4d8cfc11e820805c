//! What a model proposes, read as untrusted. All that it can say is what some regular files are to hold.
//! Doc comments on these fields reach the agent, in its report's schema.

use std::fs::File;
use std::path::Path;

use anyhow::{Context, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::draft::{FileContent, FileRewrite, FixDraft, is_all_crlf, with_line_endings};
use super::error::FixError;
use super::inventory::FilesToScan;
use crate::host::fs::files;
use crate::jobs::fix::rules::record::{FixRejection, FixRejectionCause};
use crate::model::scope;
use crate::proof::layout::{self, FileRole};

const MAX_BYTES: u64 = 4 << 20;
const MAX_EDITS: usize = 200;

// A model's answer: the edits that it proposes. A doc comment here would become part of its schema.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Proposal")]
pub struct FixProposal {
    /// What you changed and why. With no edits, why this cannot be fixed honestly.
    #[serde(default)]
    pub summary: String,
    /// Made in this order.
    #[serde(default)]
    pub edits: Vec<ProposedEdit>,
}

// One replacement of text in one file.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Edit")]
pub struct ProposedEdit {
    /// One of the contract's permitted_paths or permitted_tests.
    path: String,
    /// Text that is in the file exactly once. Null replaces the whole file, or makes it.
    replace: Option<String>,
    /// What takes its place.
    #[schemars(with = "String")]
    content: Option<String>,
    #[serde(flatten)]
    #[schemars(skip)]
    others: Map<String, Value>,
}

/// A proposal, with the finding that it is for.
#[derive(Clone, Serialize, Deserialize)]
pub struct SavedFixProposal {
    pub finding_id: String,
    pub fingerprint: String,
    #[serde(flatten)]
    pub proposal: FixProposal,
}

impl SavedFixProposal {
    pub fn read(file: &Path) -> Result<SavedFixProposal> {
        let text = files::read_text(File::open(file)?, MAX_BYTES >> 20)?;
        serde_json::from_str(&text).context("it is not a proposal")
    }
}

impl FixProposal {
    pub fn adds_a_test(&self, project: &Path) -> bool {
        self.edits
            .iter()
            .any(|edit| layout::role_of(&edit.path) == FileRole::Test && !project.join(&edit.path).exists())
    }

    /// Makes the edits in memory, and rejects the proposal if one of them does not fit.
    pub fn draft(&self, sources: &FilesToScan) -> Result<FixDraft, FixError> {
        let size: usize = self
            .edits
            .iter()
            .filter_map(|edit| edit.content.as_ref())
            .map(String::len)
            .sum();
        if self.edits.len() > MAX_EDITS || size as u64 > MAX_BYTES {
            let reason = format!("it has more than {MAX_EDITS} edits, or {} MiB of them", MAX_BYTES >> 20);
            return Err(FixRejectionCause::Malformed.because(reason).into());
        }
        let mut draft = FixDraft::new();
        for edit in &self.edits {
            let path = edit.checked_path(sources)?;
            let content = edit.content()?;
            let old = if sources.has_file(path) {
                Some(FileContent::read(&sources.root.join(path))?)
            } else {
                None
            };
            let new = old.clone().unwrap_or(FileContent {
                bytes: Vec::new(),
                mode: 0o644,
            });
            // A later edit of the same file applies to what the earlier ones made of it.
            let rewrite = draft.entry(path.to_owned()).or_insert(FileRewrite { old, new });
            let Ok(text) = str::from_utf8(&rewrite.new.bytes) else {
                return Err(FixRejectionCause::Malformed
                    .because(format!("{path} is not UTF-8"))
                    .into());
            };
            rewrite.new.bytes = edit.apply_to(text, content)?.into_bytes();
        }
        Ok(draft)
    }
}

impl ProposedEdit {
    fn content(&self) -> Result<&str, FixRejection> {
        let asks = |what: &str| {
            let reason = format!(
                "it asks for {what} at {}. A proposal cannot delete, move, link or change a mode",
                self.path
            );
            FixRejectionCause::Path.because(reason)
        };
        match self.others.iter().find(|(_, value)| !value.is_null()) {
            Some((key, _)) => Err(asks(&format!("{key:?}"))),
            None => self.content.as_deref().ok_or_else(|| asks("no content")),
        }
    }

    /// The edit's path, if it is a regular file of the project's, or a place for a new one that no link leads to.
    fn checked_path(&self, sources: &FilesToScan) -> Result<&str, FixRejection> {
        let path = self.path.trim_start_matches("./");
        if sources.has_file(path) {
            return Ok(path);
        }
        let is_in_the_way = |above: &Path| {
            let metadata = sources.root.join(above).symlink_metadata();
            metadata.is_ok_and(|found| !found.is_dir() || above == path)
                || sources.nested.iter().any(|folder| folder == above)
        };
        let fault = if let Some(fault) = scope::fault(path) {
            fault
        } else if path.split('/').any(|part| matches!(part, "" | ".") || part.len() > 255) {
            "is not a plain path"
        } else if Path::new(path).ancestors().any(is_in_the_way) {
            "is or lies behind a symlink, a folder or a submodule"
        } else {
            return Ok(path);
        };
        Err(FixRejectionCause::Path.because(format!("the path {path:?} {fault}")))
    }

    /// Edits `text`, and keeps its line endings and its byte-order mark, since a model writes LF and no mark.
    fn apply_to(&self, text: &str, content: &str) -> Result<String, FixRejection> {
        let is_crlf = is_all_crlf(text.as_bytes());
        let with_its_line_endings = |text: &str| with_line_endings(text, is_crlf);
        let Some(old) = self
            .replace
            .as_deref()
            .filter(|old| !old.is_empty())
            .map(with_its_line_endings)
        else {
            let mark = if text.starts_with('\u{feff}') { "\u{feff}" } else { "" };
            return Ok(format!(
                "{mark}{}",
                with_its_line_endings(content.trim_start_matches('\u{feff}'))
            ));
        };
        match text.matches(&old).count() {
            1 => Ok(text.replace(&old, &with_its_line_endings(content))),
            count => Err(FixRejectionCause::Malformed.because(format!(
                "the text to replace is in {} {count} times, and not once",
                self.path
            ))),
        }
    }
}
