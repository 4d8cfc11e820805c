//! Finds what would keep a plan from starting, before anyone is asked to approve it.

use std::collections::BTreeSet;

use super::RunState;
use crate::jobs::run::rules::types::cited_checks::runs_git_status;
use crate::jobs::run::rules::types::contract::{Contract, Milestone};
use crate::model::ids::list;
use crate::model::package::admits;
use crate::model::pasted_command::pasting_fault;
use crate::model::scope;

const MAX_ITEMS: usize = 200;
/// A shell is started to read each of a plan's commands, so their number is limited.
const MAX_COMMANDS: usize = 2000;

/// One thing that would keep a plan from starting.
pub struct PlanProblem {
    /// Where in the plan it is, such as `/milestones/0/depends_on/1`.
    pub pointer: String,
    pub text: String,
}

fn at(pointer: impl Into<String>, text: impl Into<String>) -> PlanProblem {
    PlanProblem {
        pointer: pointer.into(),
        text: text.into(),
    }
}

/// Every problem at once, so that one repair can mend them all.
pub fn problems(contract: &Contract, state: &RunState) -> Vec<PlanProblem> {
    let criteria = &contract.acceptance_criteria;
    let milestones = &contract.milestones;
    if criteria.len().max(milestones.len()) > MAX_ITEMS {
        return vec![at(
            "",
            format!("a plan may have at most {MAX_ITEMS} criteria and {MAX_ITEMS} milestones"),
        )];
    }
    let mut lists = milestones
        .iter()
        .flat_map(|milestone| [milestone.criteria.len(), milestone.depends_on.len()]);
    let commands: usize = milestones.iter().map(|milestone| milestone.validation_plan.len()).sum();
    if commands > MAX_COMMANDS || lists.any(|length| length > MAX_ITEMS) {
        let most = format!("{MAX_COMMANDS} commands, and a milestone {MAX_ITEMS} criteria and dependencies");
        return vec![at("/milestones", format!("a plan may have at most {most}"))];
    }
    let mut found = Vec::new();
    if contract.outcome.trim().is_empty() {
        found.push(at("/outcome", "outcome is empty"));
    }
    found.extend(id_problems(
        "acceptance_criteria",
        criteria.iter().map(|criterion| criterion.id.0.as_str()),
    ));
    found.extend(id_problems(
        "milestones",
        milestones.iter().map(|milestone| milestone.id.0.as_str()),
    ));
    for (index, criterion) in criteria.iter().enumerate() {
        let id = &criterion.id;
        let key = |key| format!("/acceptance_criteria/{index}/{key}");
        if criterion.criterion.trim().is_empty() {
            found.push(at(key("criterion"), format!("criterion {id} has no text")));
        }
        if !milestones.iter().any(|milestone| milestone.criteria.contains(id)) {
            found.push(at(key("id"), format!("criterion {id} is in no milestone")));
        }
        if runs_git_status(&criterion.verification_method) {
            found.push(at(key("verification_method"), format!("criterion {id}: {GIT_STATUS}")));
        }
    }
    for (index, milestone) in milestones.iter().enumerate() {
        for PlanProblem { pointer, text } in milestone_problems(milestone, contract, state) {
            found.push(at(
                format!("/milestones/{index}/{pointer}"),
                format!("milestone {}: {text}", milestone.id),
            ));
        }
    }
    found.extend(cycle(contract));
    found
}

pub const GIT_STATUS: &str = "`git status` is no check: it reads the state of a working tree, not the product";

/// Whether a command can be one argument of `sh -c`.
pub fn is_passable(command: &str) -> bool {
    command.len() <= 100_000 && !command.contains('\0')
}

fn id_problems<'a>(field: &str, ids: impl Iterator<Item = &'a str>) -> Vec<PlanProblem> {
    let mut seen = BTreeSet::new();
    let mut found = Vec::new();
    for (index, id) in ids.enumerate() {
        let text = if !seen.insert(id) {
            format!("{field}: the id {id} is used twice")
        } else if !is_plain_id(id) {
            format!("{field}: the id {id:?} must be a short word, such as C1 or M1")
        } else {
            continue;
        };
        found.push(at(format!("/{field}/{index}/id"), text));
    }
    if seen.is_empty() {
        found.push(at(format!("/{field}"), format!("{field} is empty")));
    }
    found
}

/// Ids are typed on command lines, so they hold nothing that a shell or a flag parser would read.
pub fn is_plain_id(id: &str) -> bool {
    id.len() <= 40
        && id.starts_with(|c: char| c.is_ascii_alphanumeric())
        && id
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '_' | '.'))
}

fn milestone_problems(milestone: &Milestone, contract: &Contract, state: &RunState) -> Vec<PlanProblem> {
    let mut found = Vec::new();
    if milestone.criteria.is_empty() {
        found.push(at("criteria", "it has no criteria"));
    }
    if milestone.affected_paths.is_empty() {
        found.push(at("affected_paths", "it has no affected_paths"));
    }
    for (index, id) in milestone
        .criteria
        .iter()
        .enumerate()
        .filter(|(_, id)| contract.criterion(id).is_none())
    {
        found.push(at(format!("criteria/{index}"), format!("unknown criterion {id}")));
    }
    for (index, id) in milestone
        .depends_on
        .iter()
        .enumerate()
        .filter(|(_, id)| contract.milestone(id).is_none())
    {
        found.push(at(
            format!("depends_on/{index}"),
            format!("it depends on the unknown milestone {id}"),
        ));
    }
    for (index, path) in milestone.affected_paths.iter().enumerate() {
        if let Some(fault) = path_fault(path, state) {
            found.push(at(
                format!("affected_paths/{index}"),
                format!("the path {path:?} {fault}"),
            ));
        }
    }
    for (index, command) in milestone.validation_plan.iter().enumerate() {
        if let Some(text) = command_fault(command) {
            found.push(at(format!("validation_plan/{index}"), text));
        }
    }
    found
}

fn command_fault(command: &str) -> Option<&'static str> {
    if command.trim().is_empty() {
        Some("validation_plan has an empty command")
    } else if !is_passable(command) {
        Some("a validation_plan command is too long for a shell, or holds a NUL")
    } else if runs_git_status(command) {
        Some(GIT_STATUS)
    } else {
        pasting_fault(command)
    }
}

/// Why a Builder cannot be given `path` in this run, if it cannot.
pub fn path_fault(path: &str, state: &RunState) -> Option<&'static str> {
    if let Some(fault) = scope::fault(path) {
        return Some(fault);
    }
    if state
        .source()
        .submodules
        .keys()
        .any(|submodule| scope::is_within(path, submodule))
    {
        return Some("is in a submodule, which only a run inside it can change");
    }
    if state.settings.package.as_ref().is_some_and(|name| !admits(name, path)) {
        return Some("is outside the run's package; paths start at the top of the repository");
    }
    None
}

fn cycle(contract: &Contract) -> Option<PlanProblem> {
    // Unknown dependencies are reported on their own, so they count as met here.
    let dependencies = contract.milestones.iter().flat_map(|milestone| &milestone.depends_on);
    let mut done: BTreeSet<_> = dependencies
        .filter(|id| contract.milestone(id).is_none())
        .cloned()
        .collect();
    loop {
        let ready: Vec<_> = contract.ready(&done).map(|milestone| milestone.id.clone()).collect();
        if ready.is_empty() {
            break;
        }
        done.extend(ready);
    }
    let stuck: Vec<_> = contract
        .milestones
        .iter()
        .map(|milestone| &milestone.id)
        .filter(|id| !done.contains(id))
        .collect();
    let first = contract
        .milestones
        .iter()
        .position(|milestone| !done.contains(&milestone.id))?;
    let text = format!(
        "depends_on has a cycle, so these milestones never start: {}",
        list(stuck)
    );
    Some(at(format!("/milestones/{first}/depends_on"), text))
}
