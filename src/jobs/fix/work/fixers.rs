//! Makes the candidate for fixes that come with their findings, exact to the byte and the mode.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;

use super::draft::{FileContent, FileRewrite, FixDraft};
use super::error::FixError;
use crate::jobs::fix::rules::contract::FixContract;
use crate::jobs::fix::rules::finding::{ByteEdit, Fix, ScanFinding};
use crate::jobs::fix::rules::record::RejectionCause;
use crate::model::ids::sha256;

/// No two of the fixes overlap. The error may be a `Rejection`.
pub fn draft(contract: &FixContract, findings: &[&ScanFinding], tree: &Path) -> Result<FixDraft, FixError> {
    let mut by_path = BTreeMap::<&String, (Vec<&ByteEdit>, Option<u32>)>::new();
    for finding in findings {
        finding.edits().iter().for_each(|edit| by_path.entry(&edit.path).or_default().0.push(edit));
        if let (Some(Fix::Mode(mode)), Some(target)) = (&finding.fix, &finding.target) {
            by_path.entry(target).or_default().1 = Some(*mode);
        }
    }
    let mut draft = FixDraft::new();
    for (path, (mut edits, mode)) in by_path {
        let old = FileContent::read(&tree.join(path))?;
        let (content, mut bytes, mut done) = (sha256(&old.bytes), Vec::new(), 0);
        if edits.iter().any(|edit| edit.sha256 != content) {
            return Err(RejectionCause::Malformed
                .because(format!("its fix is for another {path}"))
                .in_file(path, contract)
                .into());
        }
        edits.sort_by_key(|edit| edit.bytes.start);
        for edit in edits {
            bytes.extend([&old.bytes[done..edit.bytes.start], edit.text.as_bytes()].concat());
            done = edit.bytes.end;
        }
        bytes.extend(&old.bytes[done..]);
        draft.insert(
            path.clone(),
            FileRewrite { new: FileContent { bytes, mode: mode.unwrap_or(old.mode) }, old: Some(old) },
        );
    }
    Ok(draft)
}
