//! Makes the candidate for fixes that come with their findings, exact to the byte and the mode.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Result, ensure};

use super::draft::{FileContent, FileRewrite, FixDraft};
use crate::jobs::fix::rules::finding::{ByteEdit, ScanFinding, SuggestedFix};
use crate::model::ids::sha256;

/// Applies the findings' own fixes in memory. No two of them may overlap.
pub fn draft(findings: &[&ScanFinding], tree: &Path) -> Result<FixDraft> {
    let mut draft = of_edits(findings.iter().flat_map(|finding| finding.edits()), tree)?;
    for finding in findings {
        if let Some(SuggestedFix::Mode(mode)) = &finding.fix
            && let Some(target) = &finding.target
        {
            let old = FileContent::read(&tree.join(target))?;
            let unchanged = FileRewrite {
                old: Some(old.clone()),
                new: old,
            };
            draft.entry(target.clone()).or_insert(unchanged).new.mode = *mode;
        }
    }
    Ok(draft)
}

/// The same for bare edits, each of which must be for its file as `tree` has it.
pub fn of_edits<'a>(edits: impl Iterator<Item = &'a ByteEdit>, tree: &Path) -> Result<FixDraft> {
    let mut by_path = BTreeMap::<&String, Vec<&ByteEdit>>::new();
    for edit in edits {
        by_path.entry(&edit.path).or_default().push(edit);
    }
    let mut draft = FixDraft::new();
    for (path, edits) in by_path {
        let old = FileContent::read(&tree.join(path))?;
        let digest = sha256(&old.bytes);
        ensure!(
            edits.iter().all(|edit| edit.sha256 == digest),
            "{path} has changed since it was scanned"
        );
        let new = FileContent {
            bytes: apply(edits, &old.bytes),
            mode: old.mode,
        };
        draft.insert(path.clone(), FileRewrite { old: Some(old), new });
    }
    Ok(draft)
}

/// Adds to `draft` a `step` that was made on top of it.
pub fn add_step(draft: &mut FixDraft, step: FixDraft) {
    for (path, rewrite) in step {
        match draft.get_mut(&path) {
            Some(earlier) => earlier.new = rewrite.new,
            None => draft.extend([(path, rewrite)]),
        }
    }
}

pub fn apply(mut edits: Vec<&ByteEdit>, old: &[u8]) -> Vec<u8> {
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
