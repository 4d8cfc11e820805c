//! Holds a draft to its contract before any of it is written or run: its paths, its class, its size and its payload.

use std::collections::BTreeMap;

use super::draft::{FileContent, FileRewrite, FixDraft, FixDraftHunk};
use super::gaming;
use super::inventory::FilesToScan;
use crate::jobs::fix::rules::class::{RiskClass, protection};
use crate::jobs::fix::rules::contract::{FixContract, FixerKind};
use crate::jobs::fix::rules::policy::FixBudgetAmounts;
use crate::jobs::fix::rules::record::{FixRejection, FixRejectionCause};
use crate::jobs::fix::rules::state::FixState;
use crate::model::ids::list;
use crate::proof::syntax::ParsedSource;
use crate::proof::syntax::payload::CodeCapability;

/// How much a draft changes, and its class once its paths are counted in.
pub struct FixDraftSize {
    pub class: RiskClass,
    pub lines: u64,
    pub bytes: u64,
}

/// Rejects a draft at the first rule that it breaks. `draft` must hold no file that is unchanged.
pub fn examine(
    draft: &FixDraft,
    contract: &FixContract,
    state: &FixState,
    sources: &FilesToScan,
) -> Result<FixDraftSize, FixRejection> {
    ensure_paths_allowed(draft, contract, state)?;
    let size = measure(draft, contract);
    ensure_within_limits(draft, &size, state)?;
    if contract.fixer != FixerKind::BuiltIn {
        check_each_file(draft, contract, |path, rewrite| {
            match gaming::examine(path, rewrite, contract) {
                Some(why) => Err(FixRejectionCause::Gaming.because(why)),
                None => Ok(()),
            }
        })?;
    }
    if contract.fixer.is_a_model() {
        let read = |path: &String| ParsedSource::parse(path, &std::fs::read(sources.root.join(path)).ok()?);
        let target = contract.findings[0].target.as_ref().and_then(read);
        check_each_file(draft, contract, |path, rewrite| match &target {
            Some(target) if contract.is_for_a_new_test(path) => ensure_harmless_test(path, rewrite, target),
            _ => ensure_no_new_capability(path, rewrite),
        })?;
    }
    Ok(size)
}

/// The first of those rules, which is all that has to hold before a scanner may see the draft.
pub fn ensure_paths_allowed(draft: &FixDraft, contract: &FixContract, state: &FixState) -> Result<(), FixRejection> {
    if contract.fixer != FixerKind::BuiltIn {
        check_each_file(draft, contract, |path, _| ensure_unprotected(path, contract))?;
    }
    check_each_file(draft, contract, |path, _| ensure_class_allowed(path, state))?;
    check_each_file(draft, contract, |path, rewrite| {
        ensure_permitted(path, rewrite, contract)
    })
}

/// A rejection points to the findings in the file that failed `check`.
fn check_each_file(
    draft: &FixDraft,
    contract: &FixContract,
    check: impl Fn(&str, &FileRewrite) -> Result<(), FixRejection>,
) -> Result<(), FixRejection> {
    for (path, rewrite) in draft {
        check(path, rewrite).map_err(|rejection| rejection.in_file(path, contract))?;
    }
    Ok(())
}

fn ensure_class_allowed(path: &str, state: &FixState) -> Result<(), FixRejection> {
    match state
        .policy
        .why_forbidden(RiskClass::of_path(path), path, state.first_inventory())
    {
        Some(why) => Err(FixRejectionCause::Policy.because(format!("it changes {path}, and {why}"))),
        None => Ok(()),
    }
}

fn measure(draft: &FixDraft, contract: &FixContract) -> FixDraftSize {
    let mut size = FixDraftSize {
        class: contract.class,
        lines: 0,
        bytes: 0,
    };
    for (path, rewrite) in draft {
        size.class = size.class.max(RiskClass::of_path(path));
        for FixDraftHunk { old, new, bytes } in rewrite.hunks() {
            size.lines += old.len().max(new.len()) as u64;
            size.bytes += bytes as u64;
        }
    }
    size
}

fn ensure_within_limits(draft: &FixDraft, size: &FixDraftSize, state: &FixState) -> Result<(), FixRejection> {
    let further_files = draft.keys().filter(|path| !state.changes.contains_key(*path)).count() as u64;
    let needed = FixBudgetAmounts {
        files: state.spent.files + further_files,
        lines: state.spent.lines + size.lines,
        bytes: state.spent.bytes + size.bytes,
        ..FixBudgetAmounts::default()
    };
    match state.policy.limits.exceeded_by(needed) {
        Some(why) => Err(FixRejectionCause::Budget.because(why)),
        None => Ok(()),
    }
}

fn ensure_unprotected(path: &str, contract: &FixContract) -> Result<(), FixRejection> {
    // A file that a command names may be a scanner's script or rules, unless it is the very file that is scanned.
    let names_it = |command: &String| {
        let mut words = command.split(|c: char| c.is_whitespace() || "='\";".contains(c));
        words.any(|word| word.trim_start_matches("./") == path)
    };
    let is_a_target = contract
        .findings
        .iter()
        .any(|finding| finding.target.as_deref() == Some(path));
    let is_an_input = !is_a_target && contract.commands.iter().any(names_it);
    let why = match protection(path) {
        Some(why) => why,
        None if is_an_input => "is named by a scanner's or a check's command",
        None => return Ok(()),
    };
    Err(FixRejectionCause::Path.because(format!("it changes {path}, which is protected: it {why}")))
}

fn ensure_permitted(path: &str, rewrite: &FileRewrite, contract: &FixContract) -> Result<(), FixRejection> {
    let exists = rewrite.old.is_some();
    if contract.test_for.is_some() && contract.permitted_paths.contains(path) && exists {
        return Err(FixRejectionCause::Path.because(format!("it changes {path}, and may only add a test")));
    }
    if contract.permitted_paths.contains(path) || contract.permitted_tests.contains(path) && !exists {
        return Ok(());
    }
    if contract.permits_manifests && RiskClass::of_path(path) == RiskClass::R3 && exists {
        return Ok(());
    }
    let reason = format!(
        "it changes {path}, and its contract permits only {}",
        list(&contract.permitted_paths)
    );
    Err(FixRejectionCause::Path.because(reason))
}

fn ensure_harmless_test(path: &str, rewrite: &FileRewrite, target: &ParsedSource) -> Result<(), FixRejection> {
    let source = ParsedSource::parse(path, &rewrite.new.bytes).filter(|source| !source.is_broken());
    let source = source
        .ok_or_else(|| FixRejectionCause::Payload.because(format!("{path} does not parse, so it cannot be audited")))?;
    refuse_any(&format!("the new test {path}"), source.capabilities(target))?;
    if source.tests().is_empty() || source.assertions() == 0 {
        return Err(FixRejectionCause::WeakTest.because(format!("{path} defines no test that asserts anything")));
    }
    Ok(())
}

/// Rejects a repair that newly starts a process, uses the network or evaluates code. It may newly read a file or a
/// variable, as it must when it takes a secret out of the code.
fn ensure_no_new_capability(path: &str, FileRewrite { old, new }: &FileRewrite) -> Result<(), FixRejection> {
    let parse = |content: &FileContent| ParsedSource::parse(path, &content.bytes);
    let Some(before) = old.as_ref().and_then(parse) else {
        return Ok(());
    };
    let Some(after) = parse(new) else { return Ok(()) };
    let had = before.capabilities(&before);
    let mut powers = after.capabilities(&before);
    powers.retain(|power, _| {
        matches!(
            power,
            CodeCapability::Process | CodeCapability::Network | CodeCapability::Evaluation
        ) && !had.contains_key(power)
    });
    refuse_any(&format!("{path} now"), powers)
}

fn refuse_any(who: &str, powers: BTreeMap<CodeCapability, String>) -> Result<(), FixRejection> {
    if powers.is_empty() {
        return Ok(());
    }
    let asked = list(
        powers
            .iter()
            .map(|(power, sign)| format!("{} (`{sign}`)", power.name())),
    );
    Err(FixRejectionCause::Payload.because(format!("{who} asks for {asked}")))
}
