//! Makes the candidate for fixes that come with their findings, exact to the byte and the mode.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;

use super::draft::{FileContent, FileRewrite, FixDraft};
use super::error::FixError;
use crate::jobs::fix::rules::finding::{ByteEdit, ScanFinding, SuggestedFix};
use crate::jobs::fix::rules::record::{FixRejection, FixRejectionCause};
use crate::model::ids::sha256;

/// What the fixes of a batch do to one file.
#[derive(Default)]
struct FileFixes<'a> {
    edits: Vec<&'a ByteEdit>,
    mode: Option<u32>,
}

/// Applies the findings' own fixes in memory. No two of them may overlap.
pub fn draft(findings: &[&ScanFinding], tree: &Path) -> Result<FixDraft, FixError> {
    let mut by_path = BTreeMap::<&String, FileFixes>::new();
    for finding in findings {
        for edit in finding.edits() {
            by_path.entry(&edit.path).or_default().edits.push(edit);
        }
        if let Some(SuggestedFix::Mode(mode)) = &finding.fix
            && let Some(target) = &finding.target
        {
            by_path.entry(target).or_default().mode = Some(*mode);
        }
    }
    let mut draft = FixDraft::new();
    for (path, FileFixes { edits, mode }) in by_path {
        let old = FileContent::read(&tree.join(path))?;
        let digest = sha256(&old.bytes);
        if edits.iter().any(|edit| edit.sha256 != digest) {
            let rejection = FixRejectionCause::Malformed.because(format!("its fix is for another {path}"));
            let within = findings.iter().filter(|finding| finding.target.as_ref() == Some(path));
            let suspects = within.map(|finding| finding.fingerprint.clone()).collect();
            return Err(FixRejection { suspects, ..rejection }.into());
        }
        let new = FileContent {
            bytes: apply(edits, &old.bytes),
            mode: mode.unwrap_or(old.mode),
        };
        draft.insert(path.clone(), FileRewrite { old: Some(old), new });
    }
    Ok(draft)
}

fn apply(mut edits: Vec<&ByteEdit>, old: &[u8]) -> Vec<u8> {
    edits.sort_by_key(|edit| edit.bytes.start);
    let mut new = Vec::new();
    let mut copied_to = 0;
    for edit in edits {
        new.extend_from_slice(&old[copied_to..edit.bytes.start]);
        new.extend_from_slice(edit.text.as_bytes());
        copied_to = edit.bytes.end;
    }
    new.extend_from_slice(&old[copied_to..]);
    new
}
