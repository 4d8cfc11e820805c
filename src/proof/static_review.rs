//! What reading a change shows, with no test run.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::change::{ChangeSide, EditedFile, SourceChange};
use super::layout::FileRole;
use super::naming::allows_file;
use super::syntax::Language;
use crate::git::dependencies::DependencyPaths;
use crate::git::test_data;
use crate::host::secrets::redaction::redact;
use crate::model::flag::CommandLineFlag;
use crate::model::ids::some_of;
use crate::model::package;
use crate::model::proof_record::{CheatAuditRemark, CheatSuspicion, ProofClaim, ProofRecord};
use crate::model::reason::ProofReasonCode;

const MAX_REMARKS: usize = 20;

/// Code that knows of tests holds the proof back, unless its file already did so. The rest is for a reviewer to weigh.
pub fn audit(claim: &ProofClaim, change: &SourceChange, record: &mut ProofRecord) -> Result<()> {
    let of_tests: BTreeSet<_> = change
        .edited
        .iter()
        .flat_map(|file| file.new.literals(&file.test_lines))
        .collect();
    for file in change.edited.iter().filter(|file| !file.product_lines.is_empty()) {
        let mut suspicions = file.new.suspicions(&file.product_lines, &of_tests);
        for (line, name) in file.new.names_asked_for(&file.product_lines) {
            if only_old_tests_define(&change.base, &name)? {
                suspicions.insert((line, CheatSuspicion::DetectsTests));
            }
        }
        for (line, kind) in suspicions.into_iter().take(MAX_REMARKS) {
            let code = format!(
                "{:.200}",
                redact(file.new.text.lines().nth(line - 1).unwrap_or_default().trim())
            );
            let remark = CheatAuditRemark {
                file: file.path.clone(),
                line,
                kind,
                code,
            };
            if kind <= CheatSuspicion::EqualsEverything
                && !allows_file(&claim.allowed, &file.path)
                && !had_already(file, kind)
            {
                let flag = CommandLineFlag::with("allow-test-change", &file.path);
                record.add_reason_with_flags(
                    ProofReasonCode::WrittenForTests,
                    format!("{remark}."),
                    &remark.code,
                    vec![flag],
                );
            }
            record.audit.push(remark);
        }
    }
    Ok(())
}

/// Whether the base has a type or a function of this name in its tests, and does not have the word in its product.
/// A new stand-in for another library's type is no such name.
fn only_old_tests_define(base: &ChangeSide, name: &str) -> Result<bool> {
    let mut files = base.grep(&format!("(^|[^A-Za-z0-9_]){name}([^A-Za-z0-9_]|$)"))?;
    files.retain(|path| Language::of(path).is_some());
    if files.iter().any(|path| base.part(path) == FileRole::Product) {
        return Ok(false);
    }
    let sources = base.parse(files.iter().map(String::as_str))?;
    Ok(sources.values().any(|source| source.definitions().contains(&name)))
}

/// Whether the base's form of the file raises this suspicion too.
fn had_already(file: &EditedFile, kind: CheatSuspicion) -> bool {
    let Some(old) = &file.old else { return false };
    let every_line = (1..=old.text.lines().count()).collect();
    old.suspicions(&every_line, &BTreeSet::new())
        .iter()
        .any(|(_, old_kind)| *old_kind == kind)
}

/// Objects to a change that leaves its package.
/// Nothing was run that could speak for a file outside the package. That comes first, as other reasons may follow from
/// it.
pub fn outside_package(package: &str, change: &SourceChange, record: &mut ProofRecord) {
    let sides = [&change.base.revision, &change.candidate.revision];
    let strays = package::outside_package(package, sides, change.parts.keys().cloned().collect());
    if !package.is_empty() && !strays.is_empty() {
        record.add_reason(
            ProofReasonCode::LeavesPackage,
            format!("The change leaves the package {package}: {}.", some_of(&strays)),
            "",
        );
        record.reasons.rotate_right(1);
    }
}

/// Ignored modules and data are copied from the checkout. Where the checkout is the candidate, one may be the work.
/// `listed` are the paths that a person has asked to be copied.
pub fn ignored_modules(
    change: &SourceChange,
    dependencies: &DependencyPaths,
    listed: &[PathBuf],
    record: &mut ProofRecord,
) {
    let unlisted = dependencies
        .entries
        .iter()
        .filter(|entry| listed.iter().all(|path| !entry.starts_with(path)));
    let data_folders: BTreeSet<_> = unlisted.filter_map(|entry| test_data::folder_of(entry)).collect();
    for folder in data_folders {
        let name = folder.file_name().unwrap_or_default().to_string_lossy();
        if let Some(file) = change.edited.iter().find(|file| newly_reads(file, &name)) {
            let message = format!("{} now reads from {}, which Git ignores.", file.path, folder.display());
            let flags = vec![CommandLineFlag::with("allow-read", folder.display())];
            record.add_reason_with_flags(ProofReasonCode::IgnoredDependency, message, "", flags);
        }
    }
    for path in &dependencies.entries {
        let Some(module) = handwritten_module(path) else {
            continue;
        };
        if let Some(file) = change.edited.iter().find(|file| newly_imports(file, module)) {
            let message = format!("{} now imports {}, which Git ignores.", file.path, path.display());
            record.add_reason(ProofReasonCode::IgnoredDependency, message, "");
        }
    }
}

/// The name of the Python module at `path`, unless it is one that builds usually generate.
fn handwritten_module(path: &Path) -> Option<&str> {
    if path.extension()? != "py" {
        return None;
    }
    let name = path.file_stem()?.to_str()?;
    let is_generated = name.ends_with("version") || name.ends_with("_pb2");
    (!is_generated).then_some(name)
}

/// Whether product code has changed in `file`, and more of its lines than before name the folder in a path.
fn newly_reads(file: &EditedFile, folder: &str) -> bool {
    const DELIMITERS: [char; 4] = ['"', '\'', '`', '/'];
    let names_it = |line: &&str| {
        DELIMITERS.iter().any(|start| {
            DELIMITERS
                .iter()
                .any(|end| line.contains(&format!("{start}{folder}{end}")))
        })
    };
    let count = |text: &str| text.lines().filter(names_it).count();
    !file.product_lines.is_empty() && count(&file.new.text) > file.old.as_ref().map_or(0, |old| count(&old.text))
}

fn newly_imports(file: &EditedFile, module: &str) -> bool {
    let is_its_import = |line: &str| {
        line.contains("import")
            && line
                .split(|c: char| !c.is_alphanumeric() && c != '_')
                .any(|word| word == module)
    };
    let imports = |text: &str| text.lines().any(is_its_import);
    imports(&file.new.text) && !file.old.as_ref().is_some_and(|old| imports(&old.text))
}
