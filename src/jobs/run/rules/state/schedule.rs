//! Which milestones are worked on next, and why one is built alone.

use super::RunState;
use crate::jobs::run::rules::types::contract::Milestone;
use crate::jobs::run::rules::types::input::SymlinkTargets;
use crate::jobs::run::rules::types::report::{NextTask, TaskKind};
use crate::model::ids::list;
use crate::model::scope;

#[derive(Default)]
pub struct MilestoneChoice<'a> {
    pub milestones: Vec<&'a Milestone>,
    /// What kept the first from having company, in a plan that has more to do.
    pub why_serial: Option<String>,
}

/// The Completion Reviewer's choice, if its dependencies are met.
pub fn wish(state: &RunState) -> Option<&NextTask> {
    let wish = state.round().review.as_ref()?.next_task.as_ref()?;
    state.contract()?.ready(&state.execution.accepted).any(|ready| ready.id == wish.milestone_id).then_some(wish)
}

/// Work that was accepted once is judged again before a Builder is paid for it.
pub fn kind(state: &RunState, milestone: &Milestone) -> TaskKind {
    match wish(state).filter(|wish| wish.milestone_id == milestone.id) {
        Some(wish) => wish.kind,
        None if state.execution.to_revalidate.contains_key(&milestone.id) => TaskKind::Validate,
        None => TaskKind::Build,
    }
}

/// The reviewer's wish, or else the first milestone that is ready, and as many as can be built beside it.
pub fn choose<'a>(state: &'a RunState, links: &SymlinkTargets) -> MilestoneChoice<'a> {
    let Some(contract) = state.contract() else { return MilestoneChoice::default() };
    let (execution, wished) = (&state.execution, wish(state).map(|wish| &wish.milestone_id));
    let mut ready: Vec<_> = contract.ready(&execution.accepted).collect();
    ready.sort_by_key(|milestone| Some(&milestone.id) != wished);
    let Some((first, others)) = ready.split_first() else { return MilestoneChoice::default() };
    let alone = |milestone: &Milestone| match () {
        () if execution.deferred.contains_key(&milestone.id) => Some("was deferred to a serial build"),
        () if kind(state, milestone) == TaskKind::Validate => Some("needs only to be validated"),
        () => None,
    };
    let reach = |milestone: &Milestone| reach(&state.paths_of(milestone), links);
    let (mut chosen, mut why) = (vec![(*first, reach(first))], alone(first).map(|why| format!("{} {why}.", first.id)));
    if state.settings.parallel_builders() == 1 {
        why = Some("--max-parallel-builders is 1.".to_owned());
    }
    for other in if why.is_none() { others } else { &[] } {
        if chosen.len() == state.settings.parallel_builders() {
            break;
        }
        let paths = reach(other);
        let clash = || chosen.iter().find_map(|(one, its)| clash((one, its), (other, &paths)));
        match alone(other).map(|why| format!("{} {why}.", other.id)).or_else(clash) {
            Some(obstacle) => why = why.or(Some(obstacle)),
            None => chosen.push((other, paths)),
        }
    }
    let has_more =
        contract.milestones.len() > execution.accepted.len() + 1 || execution.deferred.contains_key(&first.id);
    let why = why.unwrap_or_else(|| format!("Every other milestone waits for {}.", first.id));
    let milestones: Vec<_> = chosen.into_iter().map(|(milestone, _)| milestone).collect();
    MilestoneChoice { why_serial: Some(why).filter(|_| has_more && milestones.len() == 1), milestones }
}

/// An owned path as the plan has it, and a place that a write to it could change.
type Reach = (String, String);

fn clash((one, its): (&Milestone, &[Reach]), (other, theirs): (&Milestone, &[Reach])) -> Option<String> {
    let shared = list(one.criteria.iter().filter(|id| other.criteria.contains(id)));
    if !shared.is_empty() {
        return Some(format!("{} and {} share {shared}.", one.id, other.id));
    }
    let mut pairs = its.iter().flat_map(|ours| theirs.iter().map(move |theirs| (ours, theirs)));
    let ((ours, here), (theirs, there)) = pairs.find(|((_, here), (_, there))| scope::overlap(here, there))?;
    let how = match () {
        () if here != ours || there != theirs => ", through a symbolic link",
        () if !scope::is_within(ours, theirs) && !scope::is_within(theirs, ours) => ", where letter case is ignored",
        () => "",
    };
    Some(format!("{}'s {ours} overlaps {}'s {theirs}{how}.", one.id, other.id))
}

fn reach(owned: &[String], links: &SymlinkTargets) -> Vec<Reach> {
    let mut found: Vec<_> = owned.iter().map(|path| (path.clone(), path.clone())).collect();
    for path in owned {
        let involved = links.keys().filter(|link| scope::overlap(link, path));
        let ends = involved.filter_map(|link| resolve(if scope::is_within(link, path) { link } else { path }, links));
        found.extend(ends.map(|end| (path.clone(), end)));
    }
    found
}

/// Where `path` leads, unless that is out of the repository or round in a circle.
fn resolve(path: &str, links: &SymlinkTargets) -> Option<String> {
    let (mut done, mut left, mut hops) = (Vec::new(), path.rsplit('/').collect::<Vec<_>>(), 0..40);
    while let Some(part) = left.pop() {
        match part {
            "" | "." => continue,
            ".." => drop(done.pop()?),
            _ => done.push(part),
        }
        if let Some(target) = links.get(&done.join("/")) {
            hops.next().filter(|_| !target.starts_with('/'))?;
            done.pop();
            left.extend(target.rsplit('/'));
        }
    }
    Some(done.join("/"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_is_followed_through_links_until_it_leaves_or_loops() {
        let links = [("a/up", "../b"), ("b/on", "./deep"), ("out", "/etc"), ("far", "../x"), ("loop", "loop")];
        let links = links.map(|(link, target)| (link.to_owned(), target.to_owned())).into();
        assert_eq!(resolve("./a/up/on/file", &links).as_deref(), Some("b/deep/file"));
        assert_eq!(["out/x", "far", "loop"].map(|path| resolve(path, &links)), [None, None, None]);
    }
}
