//! What a task starts from: the head of its branch, or the results of the tasks that it comes after.

use anyhow::{Context, Result, anyhow, ensure};

use super::rules::turn_order::{ParentTask, TurnOrder};
use crate::git::repository::Repository;
use crate::jobs::run::rules::state::RunState;
use crate::jobs::run::rules::summaries::earlier_run;
use crate::jobs::run::rules::types::queueing::EarlierTask;
use crate::jobs::run::rules::types::reopening::Guards;
use crate::journal::database;
use crate::model::ids::{Revision, list};

/// The source that a task is built on.
pub struct TaskBase {
    pub revision: Revision,
    pub guards: Guards,
}

/// Every parent must be complete.
pub fn of(repository: &Repository, order: &TurnOrder, head: Revision) -> Result<TaskBase> {
    ensure_it_has_the_parents(repository, order, &head)?;
    let unlanded: Vec<_> = order.parents.iter().filter(|parent| !parent.has_landed).collect();
    let mut base = None;
    // A parent that has been taken out of the queue had landed too.
    if unlanded.is_empty() || unlanded.len() < order.spec.after.len() {
        base = Some(TaskBase {
            guards: guards_at(order, &head),
            revision: head,
        });
    }
    for parent in unlanded {
        let run = run_of(repository, parent)?.filter(|run| run.completion.is_some());
        let run = run.with_context(|| format!("It starts from the result of {}, which is not complete.", parent.id))?;
        let result = run.source().clone();
        let revision = match base {
            Some(base) => repository.join(&base.revision, &result).map_err(|error| {
                anyhow!(
                    "The results of {} cannot be joined for it to start from: {error:#}.\n\
                     `autocode queue run --merge` has a Builder resolve that as they land.",
                    list(&order.spec.after)
                )
            })?,
            None => result,
        };
        let tests = earlier_run::of(&run).for_a_run_on(&revision).guards;
        let guards = Guards {
            tests,
            checks: Vec::new(),
        };
        base = Some(TaskBase { revision, guards });
    }
    base.context("the task has nothing to start from")
}

/// A reset or a forced push may have taken a parent's work off the branch again.
pub fn ensure_it_has_the_parents(repository: &Repository, order: &TurnOrder, head: &Revision) -> Result<()> {
    for parent in &order.parents {
        let Some(commit) = &parent.landed_as else { continue };
        ensure!(
            repository.holds(&head.commit.0, &commit.0)? || repository.has_the_work_of(head, commit)?,
            "It starts from {0}, which landed as {commit:.12}, and the branch no longer has that.\n\
             Bring it back, or go on without it: autocode queue remove {0}",
            parent.id
        );
    }
    Ok(())
}

/// On any other commit, a person may have renamed or changed the guards. The suite still holds those that are left.
pub fn guards_at(order: &TurnOrder, head: &Revision) -> Guards {
    if order.guarded_commit.as_ref() == Some(&head.commit) {
        order.guards.clone()
    } else {
        Guards::default()
    }
}

/// What the task's Planner is told of the tasks that come before it.
pub fn earlier_tasks(repository: &Repository, order: &TurnOrder) -> Result<Vec<EarlierTask>> {
    let mut tasks = Vec::new();
    for parent in &order.parents {
        let mut plan = Vec::new();
        if let Some(contract) = run_of(repository, parent)?.and_then(|run| run.planning.contract) {
            plan.push(contract.outcome);
            plan.extend(
                contract
                    .acceptance_criteria
                    .into_iter()
                    .map(|criterion| criterion.criterion),
            );
        }
        tasks.push(EarlierTask {
            request: parent.request.clone(),
            plan,
        });
    }
    Ok(tasks)
}

fn run_of(repository: &Repository, parent: &ParentTask) -> Result<Option<RunState>> {
    match &parent.run_id {
        Some(id) => database::read(&repository.runs().find(&id.0)),
        None => Ok(None),
    }
}
