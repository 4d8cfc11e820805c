//! What reading a change shows, with no test run.

use std::collections::BTreeSet;
use std::path::PathBuf;

use super::change::Change;
use super::naming::allows_file;
use crate::git::dependencies::Dependencies;
use crate::git::test_data;
use crate::host::secrets::redaction::redact;
use crate::model::flag::Flag;
use crate::model::ids::some_of;
use crate::model::package;
use crate::model::proof_record::{AuditRemark, ProofClaim, ProofRecord, Suspicion};
use crate::model::reason::ReasonCode;

const MAX_REMARKS: usize = 20;

/// Code that knows of tests holds the proof back, unless its file already did so. The rest is for a reviewer to weigh.
pub fn audit(claim: &ProofClaim, change: &Change, record: &mut ProofRecord) {
    let of_tests: BTreeSet<_> = change.edited.iter().flat_map(|file| file.new.literals(&file.test_lines)).collect();
    for file in change.edited.iter().filter(|file| !file.product_lines.is_empty()) {
        for (line, kind) in file.new.suspicions(&file.product_lines, &of_tests).into_iter().take(MAX_REMARKS) {
            let code = format!("{:.200}", redact(file.new.text.lines().nth(line - 1).unwrap_or_default().trim()));
            let remark = AuditRemark { file: file.path.clone(), line, kind, code };
            let did_so = || {
                let all = |old: &super::syntax::ParsedSource| {
                    old.suspicions(&(1..=old.text.lines().count()).collect(), &BTreeSet::new())
                };
                file.old.as_ref().is_some_and(|old| all(old).iter().any(|(_, old)| *old == kind))
            };
            if kind <= Suspicion::EqualsEverything && !allows_file(&claim.allowed, &file.path) && !did_so() {
                let flag = Flag::with("allow-test-change", &file.path);
                record.object_with(ReasonCode::WrittenForTests, format!("{remark}."), &remark.code, vec![flag]);
            }
            record.audit.push(remark);
        }
    }
}

/// Nothing was run that could speak for a file outside the package. That comes first, as other reasons may follow from it.
pub fn strays(package: &str, change: &Change, record: &mut ProofRecord) {
    let sides = [&change.base.revision, &change.candidate.revision];
    let strays = package::strays(package, sides, change.parts.keys().cloned().collect());
    if !package.is_empty() && !strays.is_empty() {
        record.object(
            ReasonCode::LeavesPackage,
            format!("The change leaves the package {package}: {}.", some_of(&strays)),
            "",
        );
        record.reasons.rotate_right(1);
    }
}

/// Ignored modules and data are copied from the checkout. Where the checkout is the candidate, one may be the work.
/// `listed` are the paths that a person has asked to be copied.
pub fn ignored_modules(change: &Change, dependencies: &Dependencies, listed: &[PathBuf], record: &mut ProofRecord) {
    let unlisted = dependencies.entries.iter().filter(|entry| listed.iter().all(|path| !entry.starts_with(path)));
    for entry in unlisted.filter_map(|entry| test_data::folder_of(entry)).collect::<BTreeSet<_>>() {
        let name = entry.file_name().unwrap_or_default().to_string_lossy();
        let names = |text: &str| {
            ['"', '\'', '`', '/']
                .iter()
                .any(|start| ['"', '\'', '`', '/'].iter().any(|end| text.contains(&format!("{start}{name}{end}"))))
        };
        let count = |text: &str| text.lines().filter(|line| names(line)).count();
        let is_new = |file: &&super::change::EditedFile| {
            !file.product_lines.is_empty()
                && count(&file.new.text) > file.old.as_ref().map_or(0, |old| count(&old.text))
        };
        if let Some(file) = change.edited.iter().find(is_new) {
            let message = format!("{} now reads from {}, which Git ignores.", file.path, entry.display());
            record.object_with(
                ReasonCode::IgnoredDependency,
                message,
                "",
                vec![Flag::with("allow-read", entry.display())],
            );
        }
    }
    let modules = dependencies.entries.iter().filter(|path| path.extension().is_some_and(|ending| ending == "py"));
    for (path, name) in modules.filter_map(|path| Some((path, path.file_stem()?.to_str()?))) {
        let names = |text: &str| {
            text.lines().any(|line| {
                line.contains("import")
                    && line.split(|c: char| !c.is_alphanumeric() && c != '_').any(|word| word == name)
            })
        };
        let is_new = |file: &&super::change::EditedFile| {
            names(&file.new.text) && !file.old.as_ref().is_some_and(|old| names(&old.text))
        };
        if let Some(file) =
            change.edited.iter().find(is_new).filter(|_| !name.ends_with("version") && !name.ends_with("_pb2"))
        {
            record.object(
                ReasonCode::IgnoredDependency,
                format!("{} now imports {}, which Git ignores.", file.path, path.display()),
                "",
            );
        }
    }
}
