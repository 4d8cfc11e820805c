//! What a model proposes, read as untrusted. All that it can say is what some regular files are to hold.
//! Doc comments on these fields reach the agent, in its report's schema.

use std::fs::File;
use std::path::Path;

use anyhow::{Context, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::draft::{FileContent, FileRewrite, FixDraft};
use super::error::FixError;
use super::inventory::Sources;
use crate::host::fs::files;
use crate::jobs::fix::rules::record::{FixRejection, RejectionCause};
use crate::model::scope;
use crate::proof::layout::{self, FileRole};

const MAX_BYTES: u64 = 4 << 20;
const MAX_EDITS: usize = 200;

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct Proposal {
    /// What you changed and why. With no edits, why this cannot be fixed honestly.
    #[serde(default)]
    pub summary: String,
    /// Made in this order.
    #[serde(default)]
    pub edits: Vec<ProposedEdit>,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Edit")]
pub struct ProposedEdit {
    /// One of the contract's permitted_paths.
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
pub struct SavedProposal {
    pub finding_id: String,
    pub fingerprint: String,
    #[serde(flatten)]
    pub proposal: Proposal,
}

impl SavedProposal {
    pub fn read(file: &Path) -> Result<SavedProposal> {
        serde_json::from_str(&files::read_text(File::open(file)?, MAX_BYTES >> 20)?).context("it is not a proposal")
    }
}

impl Proposal {
    pub fn adds_a_test(&self, project: &Path) -> bool {
        self.edits.iter().any(|edit| layout::part(&edit.path) == FileRole::Test && !project.join(&edit.path).exists())
    }

    /// The error may be a `FixRejection`.
    pub fn draft(&self, sources: &Sources) -> Result<FixDraft, FixError> {
        let size: usize = self.edits.iter().filter_map(|edit| edit.content.as_ref()).map(String::len).sum();
        if self.edits.len() > MAX_EDITS || size as u64 > MAX_BYTES {
            let reason = format!("it has more than {MAX_EDITS} edits, or {} MiB of them", MAX_BYTES >> 20);
            return Err(RejectionCause::Malformed.because(reason).into());
        }
        let mut draft = FixDraft::new();
        for edit in &self.edits {
            let (path, content) = (edit.place(sources)?, edit.content()?);
            let old = sources.has_file(path).then(|| FileContent::read(&sources.root.join(path))).transpose()?;
            let new = old.clone().unwrap_or(FileContent { bytes: Vec::new(), mode: 0o644 });
            let bytes = &mut draft.entry(path.to_owned()).or_insert(FileRewrite { old, new }).new.bytes;
            let text =
                str::from_utf8(bytes).map_err(|_| RejectionCause::Malformed.because(format!("{path} is not UTF-8")))?;
            *bytes = edit.made_in(text, content)?.into_bytes();
        }
        Ok(draft)
    }
}

impl ProposedEdit {
    fn content(&self) -> Result<&str, FixRejection> {
        let asks = |what: &str| {
            let reason =
                format!("it asks for {what} at {}. A proposal cannot delete, move, link or change a mode", self.path);
            RejectionCause::Path.because(reason)
        };
        match self.others.iter().find(|(_, value)| !value.is_null()) {
            Some((key, _)) => Err(asks(&format!("{key:?}"))),
            None => self.content.as_deref().ok_or_else(|| asks("no content")),
        }
    }

    /// A regular file of the project's, or a place for a new one that no link leads to.
    fn place(&self, sources: &Sources) -> Result<&str, FixRejection> {
        let path = self.path.trim_start_matches("./");
        let is_in_the_way = |above: &Path| {
            let found = sources.root.join(above).symlink_metadata();
            found.is_ok_and(|found| !found.is_dir() || above == path) || sources.nested.iter().any(|one| one == above)
        };
        let fault = match scope::fault(path) {
            _ if sources.has_file(path) => return Ok(path),
            Some(fault) => fault,
            None if path.split('/').any(|part| matches!(part, "" | ".") || part.len() > 255) => "is not a plain path",
            None if Path::new(path).ancestors().any(is_in_the_way) => {
                "is or lies behind a symlink, a folder or a submodule"
            }
            None => return Ok(path),
        };
        Err(RejectionCause::Path.because(format!("the path {path:?} {fault}")))
    }

    /// A model writes LF and no byte-order mark, whatever the file has.
    fn made_in(&self, text: &str, content: &str) -> Result<String, FixRejection> {
        let is_crlf = text.contains('\n') && text.matches("\r\n").count() == text.matches('\n').count();
        let fitted =
            |text: &str| if is_crlf { text.replace("\r\n", "\n").replace('\n', "\r\n") } else { text.to_owned() };
        let Some(old) = self.replace.as_deref().filter(|old| !old.is_empty()).map(fitted) else {
            let mark = if text.starts_with('\u{feff}') { "\u{feff}" } else { "" };
            return Ok(format!("{mark}{}", fitted(content.trim_start_matches('\u{feff}'))));
        };
        match text.matches(&old).count() {
            1 => Ok(text.replace(&old, &fitted(content))),
            count => Err(RejectionCause::Malformed
                .because(format!("the text to replace is in {} {count} times, and not once", self.path))),
        }
    }
}
