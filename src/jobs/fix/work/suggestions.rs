//! The fixes that stay out of the result for want of a test, as patches that a person can read and apply.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;

use super::context::FixContext;
use super::fixers;
use super::output_tree::CANDIDATE_PATCH;
use crate::host::fs::files;
use crate::jobs::fix::rules::class::protection;
use crate::jobs::fix::rules::finding::{FixGrade, independent};
use crate::jobs::fix::rules::record::FixRejectionCause;
use crate::jobs::fix::rules::state::FixState;

pub const SUGGESTIONS: &str = "suggestions.patch";

/// Writes the scanners' suggestions as one patch for the accepted tree, which must be in its working place. Returns the
/// patch that holds each suggestion, by its finding's id. One that overlaps another is in none.
pub fn write(context: &FixContext, state: &FixState) -> Result<BTreeMap<String, PathBuf>> {
    let output_tree = &context.output_tree;
    let mut patches = BTreeMap::new();
    let mut of_scanners = Vec::new();
    for finding in state.wanted() {
        let last = state.rejections_of(&finding.fingerprint).last();
        match last.filter(|tried| tried.cause == FixRejectionCause::Untested) {
            Some(tried) if tried.contract.fixer.is_a_model() => {
                let folder = output_tree.attempt_folder(tried.contract.attempt);
                patches.insert(finding.id.clone(), folder.join(CANDIDATE_PATCH));
            }
            Some(_) => of_scanners.push(finding),
            None if matches!(finding.grade, FixGrade::Withheld(_)) => of_scanners.push(finding),
            None => {}
        }
    }
    of_scanners.retain(|finding| !finding.edits().is_empty() && finding.paths().all(|path| protection(path).is_none()));
    let of_scanners = independent(of_scanners);
    if of_scanners.is_empty() {
        return Ok(patches);
    }
    let draft = fixers::draft(&of_scanners, &output_tree.tree())?;
    let patch = output_tree.patch(&context.config.repository, output_tree.save(&draft)?.iter())?;
    let file = context.out().join(SUGGESTIONS);
    files::replace(&file, patch)?;
    patches.extend(of_scanners.iter().map(|finding| (finding.id.clone(), file.clone())));
    Ok(patches)
}
