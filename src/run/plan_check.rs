//! Finds what would keep a plan from starting, before anyone is asked to approve it.

use std::collections::BTreeSet;

use super::citation::runs_git_status;
use super::contract::{Contract, Milestone};
use super::ids::{Revision, list};
use super::scope;

const MAX_ITEMS: usize = 200;

/// Every problem at once, so that one repair can mend them all.
pub fn problems(contract: &Contract, source: &Revision) -> Vec<String> {
    let (criteria, milestones) = (&contract.acceptance_criteria, &contract.milestones);
    if criteria.len().max(milestones.len()) > MAX_ITEMS {
        return vec![format!("a plan may have at most {MAX_ITEMS} criteria and {MAX_ITEMS} milestones")];
    }
    let mut found = Vec::new();
    if contract.outcome.trim().is_empty() {
        found.push("outcome is empty".to_owned());
    }
    found.extend(id_problems("acceptance_criteria", criteria.iter().map(|criterion| criterion.id.0.as_str())));
    found.extend(id_problems("milestones", milestones.iter().map(|milestone| milestone.id.0.as_str())));
    for criterion in criteria {
        let id = &criterion.id;
        if criterion.criterion.trim().is_empty() {
            found.push(format!("criterion {id} has no text"));
        }
        if !milestones.iter().any(|milestone| milestone.criteria.contains(id)) {
            found.push(format!("criterion {id} is in no milestone"));
        }
        if runs_git_status(&criterion.verification_method) {
            found.push(format!("criterion {id}: {GIT_STATUS}"));
        }
    }
    for milestone in milestones {
        let own = milestone_problems(milestone, contract, source);
        found.extend(own.into_iter().map(|problem| format!("milestone {}: {problem}", milestone.id)));
    }
    found.extend(cycle(contract));
    found
}

pub const GIT_STATUS: &str = "`git status` is no check: it reads the state of a working tree, not the product";

/// Whether a command can be one argument of `sh -c`.
pub fn is_passable(command: &str) -> bool {
    command.len() <= 100_000 && !command.contains('\0')
}

fn id_problems<'a>(field: &str, ids: impl Iterator<Item = &'a str>) -> Vec<String> {
    let mut seen = BTreeSet::new();
    let mut found: Vec<_> = ids
        .filter_map(|id| match () {
            _ if !seen.insert(id) => Some(format!("{field}: the id {id} is used twice")),
            _ if !is_plain_id(id) => Some(format!("{field}: the id {id:?} must be a short word, such as C1 or M1")),
            _ => None,
        })
        .collect();
    if seen.is_empty() {
        found.push(format!("{field} is empty"));
    }
    found
}

/// Ids are typed on command lines, so they hold nothing that a shell or a flag parser would read.
pub fn is_plain_id(id: &str) -> bool {
    id.len() <= 40
        && id.starts_with(|c: char| c.is_ascii_alphanumeric())
        && id.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '_' | '.'))
}

fn milestone_problems(milestone: &Milestone, contract: &Contract, source: &Revision) -> Vec<String> {
    let mut found = Vec::new();
    if milestone.criteria.is_empty() {
        found.push("it has no criteria".to_owned());
    }
    if milestone.affected_paths.is_empty() {
        found.push("it has no affected_paths".to_owned());
    }
    let known = contract.criterion_ids();
    for id in milestone.criteria.iter().filter(|id| !known.contains(id)) {
        found.push(format!("unknown criterion {id}"));
    }
    for id in milestone.depends_on.iter().filter(|id| contract.milestone(id).is_none()) {
        found.push(format!("it depends on the unknown milestone {id}"));
    }
    for path in &milestone.affected_paths {
        found.extend(path_fault(path, source).map(|fault| format!("the path {path:?} {fault}")));
    }
    for command in &milestone.validation_plan {
        if command.trim().is_empty() {
            found.push("validation_plan has an empty command".to_owned());
        } else if !is_passable(command) {
            found.push("a validation_plan command is too long for a shell, or holds a NUL".to_owned());
        } else if runs_git_status(command) {
            found.push(GIT_STATUS.to_owned());
        }
    }
    found
}

/// Why a Builder cannot be given `path` in this source, if it cannot.
pub fn path_fault(path: &str, source: &Revision) -> Option<&'static str> {
    let in_submodule = source.submodules.keys().any(|submodule| scope::is_within(path, submodule));
    scope::fault(path).or(in_submodule.then_some("is in a submodule, which only a run inside it can change"))
}

fn cycle(contract: &Contract) -> Option<String> {
    // Unknown dependencies are reported on their own, so they count as met here.
    let dependencies = contract.milestones.iter().flat_map(|milestone| &milestone.depends_on);
    let mut done: BTreeSet<_> = dependencies.filter(|id| contract.milestone(id).is_none()).cloned().collect();
    loop {
        let ready: Vec<_> = contract.ready(&done).map(|milestone| milestone.id.clone()).collect();
        if ready.is_empty() {
            break;
        }
        done.extend(ready);
    }
    let stuck: Vec<_> = contract.milestones.iter().map(|m| &m.id).filter(|id| !done.contains(id)).collect();
    (!stuck.is_empty()).then(|| format!("depends_on has a cycle, so these milestones never start: {}", list(stuck)))
}
