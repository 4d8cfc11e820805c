//! Holds a draft to its contract before any of it is written or run: its paths, its class, its size and its payload.

use std::collections::BTreeMap;

use super::draft::{DraftHunk, FileContent, FileRewrite, FixDraft};
use super::gaming;
use super::inventory::Sources;
use crate::jobs::fix::rules::class::{RiskClass, protection};
use crate::jobs::fix::rules::contract::{FixContract, Fixer};
use crate::jobs::fix::rules::machine::FixLoop;
use crate::jobs::fix::rules::policy::FixAmounts;
use crate::jobs::fix::rules::record::{FixRejection, RejectionCause};
use crate::model::ids::list;
use crate::proof::syntax::ParsedSource;
use crate::proof::syntax::payload::Capability;

pub struct DraftSize {
    pub class: RiskClass,
    pub lines: u64,
    pub bytes: u64,
}

/// `draft` holds no file that is as it was.
pub fn examine(
    draft: &FixDraft,
    contract: &FixContract,
    state: &FixLoop,
    sources: &Sources,
) -> Result<DraftSize, FixRejection> {
    let each = |check: &dyn Fn(&str, &FileRewrite) -> Result<(), FixRejection>| {
        draft.iter().try_for_each(|(path, rewrite)| check(path, rewrite).map_err(|why| why.in_file(path, contract)))
    };
    if contract.fixer != Fixer::BuiltIn {
        each(&|path, _| is_unprotected(path, contract))?;
    }
    each(&|path, _| {
        let bar = state.policy.bar(RiskClass::of_path(path), path, state.first_inventory());
        bar.map_or(Ok(()), |bar| Err(RejectionCause::Policy.because(format!("it changes {path}, and {bar}"))))
    })?;
    each(&|path, rewrite| is_permitted(path, rewrite, contract))?;

    let mut size = DraftSize { class: contract.class, lines: 0, bytes: 0 };
    for (path, rewrite) in draft {
        size.class = size.class.max(RiskClass::of_path(path));
        for DraftHunk { old, new, bytes } in rewrite.hunks() {
            size.lines += old.len().max(new.len()) as u64;
            size.bytes += bytes as u64;
        }
    }
    let files = state.spent.files + draft.keys().filter(|path| !state.changes.contains_key(*path)).count() as u64;
    let (lines, bytes) = (state.spent.lines + size.lines, state.spent.bytes + size.bytes);
    if let Some(spent) = state.policy.limits.exceeded_by(FixAmounts { files, lines, bytes, ..FixAmounts::default() }) {
        return Err(RejectionCause::Budget.because(spent));
    }
    if contract.fixer != Fixer::BuiltIn {
        each(&|path, rewrite| {
            gaming::examine(path, rewrite, contract).map_or(Ok(()), |why| Err(RejectionCause::Gaming.because(why)))
        })?;
    }
    if contract.fixer.is_a_model() {
        let read = |path: &String| ParsedSource::parse(path, &std::fs::read(sources.root.join(path)).ok()?);
        let target = contract.test_for.as_ref().and_then(read);
        each(&|path, rewrite| match &target {
            Some(target) if contract.permitted_paths.contains(path) => is_a_harmless_test(path, rewrite, target),
            _ => gains_no_power(path, rewrite),
        })?;
    }
    Ok(size)
}

fn is_unprotected(path: &str, contract: &FixContract) -> Result<(), FixRejection> {
    // A scanner's script or rules. A command may also name the very file that it scans.
    let names_it = |command: &String| {
        let mut words = command.split(|c: char| c.is_whitespace() || "='\";".contains(c));
        words.any(|word| word.trim_start_matches("./") == path)
    };
    let is_a_target = contract.findings.iter().any(|finding| finding.target.as_deref() == Some(path));
    let is_an_input = !is_a_target && contract.commands.iter().any(names_it);
    let why = protection(path).or(is_an_input.then_some("is named by a scanner's or a check's command"));
    why.map_or(Ok(()), |why| {
        Err(RejectionCause::Path.because(format!("it changes {path}, which is protected: it {why}")))
    })
}

fn is_permitted(path: &str, rewrite: &FileRewrite, contract: &FixContract) -> Result<(), FixRejection> {
    let reason = match contract.permitted_paths.contains(path) {
        true if contract.test_for.is_some() && rewrite.old.is_some() => {
            format!("it changes {path}, and may only add a test")
        }
        false
            if !(contract.permits_manifests && RiskClass::of_path(path) == RiskClass::R3 && rewrite.old.is_some()) =>
        {
            format!("it changes {path}, and its contract permits only {}", list(&contract.permitted_paths))
        }
        _ => return Ok(()),
    };
    Err(RejectionCause::Path.because(reason))
}

fn is_a_harmless_test(path: &str, rewrite: &FileRewrite, target: &ParsedSource) -> Result<(), FixRejection> {
    let source = ParsedSource::parse(path, &rewrite.new.bytes).filter(|source| !source.is_broken());
    let source = source
        .ok_or_else(|| RejectionCause::Payload.because(format!("{path} does not parse, so it cannot be audited")))?;
    refuse(&format!("the new test {path}"), source.powers(target))?;
    if source.tests().is_empty() || source.assertions() == 0 {
        return Err(RejectionCause::WeakTest.because(format!("{path} defines no test that asserts anything")));
    }
    Ok(())
}

/// A repair may well need a file or a variable, such as one for a secret that was in the code.
fn gains_no_power(path: &str, FileRewrite { old, new }: &FileRewrite) -> Result<(), FixRejection> {
    let parse = |content: &FileContent| ParsedSource::parse(path, &content.bytes);
    let Some((before, after)) = old.as_ref().and_then(parse).zip(parse(new)) else { return Ok(()) };
    let (had, mut powers) = (before.powers(&before), after.powers(&before));
    powers.retain(|power, _| {
        matches!(power, Capability::Process | Capability::Network | Capability::Evaluation) && !had.contains_key(power)
    });
    refuse(&format!("{path} now"), powers)
}

fn refuse(who: &str, powers: BTreeMap<Capability, String>) -> Result<(), FixRejection> {
    let asked = list(powers.iter().map(|(power, sign)| format!("{} (`{sign}`)", power.name())));
    if powers.is_empty() { Ok(()) } else { Err(RejectionCause::Payload.because(format!("{who} asks for {asked}"))) }
}
