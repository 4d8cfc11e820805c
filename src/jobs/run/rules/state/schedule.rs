//! Which milestones are worked on next, and why one is built alone.

use super::RunState;
use crate::jobs::run::rules::types::contract::Milestone;
use crate::jobs::run::rules::types::input::SymlinkTargets;
use crate::jobs::run::rules::types::report::{NextTask, TaskKind};
use crate::model::ids::list;
use crate::model::scope;

/// The milestones that are to be worked on next.
#[derive(Default)]
pub struct MilestoneChoice<'a> {
    pub milestones: Vec<&'a Milestone>,
    /// Why the first milestone is built alone, in a plan that has more to do.
    pub why_serial: Option<String>,
}

/// The Completion Reviewer's choice, if its dependencies are met.
pub fn requested_task(state: &RunState) -> Option<&NextTask> {
    let requested = state.round().review.as_ref()?.next_task.as_ref()?;
    state
        .contract()?
        .ready(&state.execution.accepted)
        .any(|ready| ready.id == requested.milestone_id)
        .then_some(requested)
}

/// Work that was accepted once is judged again before a Builder is paid for it.
pub fn kind(state: &RunState, milestone: &Milestone) -> TaskKind {
    match requested_task(state).filter(|requested| requested.milestone_id == milestone.id) {
        Some(requested) => requested.kind,
        None if state.execution.to_revalidate.contains_key(&milestone.id) => TaskKind::Validate,
        None => TaskKind::Build,
    }
}

/// The milestone that the reviewer asked for, or else the first that is ready, and as many as can be built beside it.
pub fn choose<'a>(state: &'a RunState, links: &SymlinkTargets) -> MilestoneChoice<'a> {
    let Some(contract) = state.contract() else {
        return MilestoneChoice::default();
    };
    let execution = &state.execution;
    let requested = requested_task(state).map(|task| &task.milestone_id);
    let mut ready: Vec<_> = contract.ready(&execution.accepted).collect();
    ready.sort_by_key(|milestone| Some(&milestone.id) != requested);
    let Some((first, others)) = ready.split_first() else {
        return MilestoneChoice::default();
    };

    let max_builders = state.settings.parallel_builders();
    let mut first_obstacle = if max_builders == 1 {
        Some("--max-parallel-builders is 1.".to_owned())
    } else {
        why_alone(state, first)
    };
    let mut chosen = vec![ReadyMilestone::new(state, first, links)];
    if first_obstacle.is_none() {
        for other in others {
            if chosen.len() == max_builders {
                break;
            }
            let candidate = ReadyMilestone::new(state, other, links);
            let obstacle =
                why_alone(state, other).or_else(|| chosen.iter().find_map(|earlier| conflict(earlier, &candidate)));
            if obstacle.is_none() {
                chosen.push(candidate);
            }
            first_obstacle = first_obstacle.or(obstacle);
        }
    }

    let milestones: Vec<_> = chosen.into_iter().map(|candidate| candidate.milestone).collect();
    let has_more =
        contract.milestones.len() > execution.accepted.len() + 1 || execution.deferred.contains_key(&first.id);
    if milestones.len() > 1 || !has_more {
        return MilestoneChoice {
            milestones,
            why_serial: None,
        };
    }
    let why = first_obstacle.unwrap_or_else(|| format!("Every other milestone waits for {}.", first.id));
    MilestoneChoice {
        milestones,
        why_serial: Some(why),
    }
}

/// Why a milestone can be in no batch, whatever the others are.
fn why_alone(state: &RunState, milestone: &Milestone) -> Option<String> {
    if state.execution.deferred.contains_key(&milestone.id) {
        Some(format!("{} was deferred to a serial build.", milestone.id))
    } else if kind(state, milestone) == TaskKind::Validate {
        Some(format!("{} needs only to be validated.", milestone.id))
    } else {
        None
    }
}

/// A milestone that is ready, with every place that its Builder could change.
struct ReadyMilestone<'a> {
    milestone: &'a Milestone,
    paths: Vec<WritablePath>,
}

/// A place that a Builder could change.
struct WritablePath {
    /// The path that the milestone owns, as the plan has it.
    owned: String,
    /// Where a write to it could land. That differs from `owned` if a symbolic link is involved.
    target: String,
}

impl<'a> ReadyMilestone<'a> {
    fn new(state: &RunState, milestone: &'a Milestone, links: &SymlinkTargets) -> ReadyMilestone<'a> {
        let owned = state.paths_of(milestone);
        let mut paths: Vec<_> = owned
            .iter()
            .map(|path| WritablePath {
                owned: path.clone(),
                target: path.clone(),
            })
            .collect();
        for path in &owned {
            for link in links.keys().filter(|link| scope::overlap(link, path)) {
                let deeper = if scope::is_within(link, path) { link } else { path };
                if let Some(target) = resolve(deeper, links) {
                    paths.push(WritablePath {
                        owned: path.clone(),
                        target,
                    });
                }
            }
        }
        ReadyMilestone { milestone, paths }
    }
}

/// Why two milestones cannot be built at the same time, if they cannot.
fn conflict(first: &ReadyMilestone, second: &ReadyMilestone) -> Option<String> {
    let first_id = &first.milestone.id;
    let second_id = &second.milestone.id;
    let shared = list(
        first
            .milestone
            .criteria
            .iter()
            .filter(|id| second.milestone.criteria.contains(id)),
    );
    if !shared.is_empty() {
        return Some(format!("{first_id} and {second_id} share {shared}."));
    }
    for ours in &first.paths {
        if let Some(theirs) = second
            .paths
            .iter()
            .find(|theirs| scope::overlap(&ours.target, &theirs.target))
        {
            let how = manner_of_overlap(ours, theirs);
            return Some(format!(
                "{first_id}'s {} overlaps {second_id}'s {}{how}.",
                ours.owned, theirs.owned
            ));
        }
    }
    None
}

/// What a reader needs to be told if the overlap does not show in the two paths themselves.
fn manner_of_overlap(ours: &WritablePath, theirs: &WritablePath) -> &'static str {
    if ours.target != ours.owned || theirs.target != theirs.owned {
        ", through a symbolic link"
    } else if !scope::is_within(&ours.owned, &theirs.owned) && !scope::is_within(&theirs.owned, &ours.owned) {
        ", where letter case is ignored"
    } else {
        ""
    }
}

/// Where `path` leads, unless that is out of the repository or round in a circle.
fn resolve(path: &str, links: &SymlinkTargets) -> Option<String> {
    const MAX_LINKS: usize = 40;
    let mut resolved = Vec::new();
    let mut remaining: Vec<_> = path.rsplit('/').collect();
    let mut links_followed = 0;
    while let Some(part) = remaining.pop() {
        match part {
            "" | "." => continue,
            ".." => {
                resolved.pop()?;
            }
            _ => resolved.push(part),
        }
        if let Some(target) = links.get(&resolved.join("/")) {
            if links_followed == MAX_LINKS || target.starts_with('/') {
                return None;
            }
            links_followed += 1;
            resolved.pop();
            remaining.extend(target.rsplit('/'));
        }
    }
    Some(resolved.join("/"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_is_followed_through_links_until_it_leaves_or_loops() {
        let links = [
            ("a/up", "../b"),
            ("b/on", "./deep"),
            ("out", "/etc"),
            ("far", "../x"),
            ("loop", "loop"),
        ];
        let links = links.map(|(link, target)| (link.to_owned(), target.to_owned())).into();
        assert_eq!(resolve("./a/up/on/file", &links).as_deref(), Some("b/deep/file"));
        assert_eq!(
            ["out/x", "far", "loop"].map(|path| resolve(path, &links)),
            [None, None, None]
        );
    }
}
