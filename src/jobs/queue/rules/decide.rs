//! Turns one of the queue's inputs into events.

use jiff::Timestamp;

use super::schedule;
use super::state::QueueState;
use super::types::{MAX_TASKS, QueueEvent, QueueInput, RunReport, RunStanding, TaskSpec, TurnEnding};
use crate::model::ids::{RunId, TaskId, list};
use crate::model::machine::InputRefusal;
use crate::model::restart::RestartPolicy;

/// A decision in the making. Each event is applied as it is emitted, so later rules see the earlier ones.
struct QueueTransition {
    state: QueueState,
    events: Vec<QueueEvent>,
}

pub fn decide(state: &QueueState, now: Timestamp, input: QueueInput) -> Result<Vec<QueueEvent>, InputRefusal> {
    let mut transition = QueueTransition {
        state: state.clone(),
        events: Vec::new(),
    };
    transition.handle(input).map_err(InputRefusal)?;
    while let Some((task, turn)) = schedule::next_turn(&transition.state) {
        let run_id = transition.state.tasks[&task].run_id.clone();
        let run_id = run_id.unwrap_or_else(|| RunId(format!("{}-{task}", RunId::made_at(now))));
        transition.emit(QueueEvent::TurnStarted { task, run_id, turn });
    }
    Ok(transition.events)
}

impl QueueTransition {
    fn emit(&mut self, event: QueueEvent) {
        self.state.fold(&event);
        self.events.push(event);
    }

    fn handle(&mut self, input: QueueInput) -> Result<(), String> {
        match input {
            QueueInput::Add(specs) => {
                for spec in specs {
                    self.add(spec)?;
                }
            }
            QueueInput::Remove(id) => self.remove(id)?,
            QueueInput::Clear => self.clear(),
            QueueInput::Begin(orders) => {
                self.end();
                self.emit(QueueEvent::Began(orders));
            }
            QueueInput::Seen(task, report) => self.see(task, report),
            QueueInput::TurnEnded(task, ending, report) => self.end_turn(task, ending, report),
            QueueInput::Crashed(failure) if RestartPolicy::default().allows(self.state.restarts.total()) => {
                self.emit(QueueEvent::Crashed(failure));
            }
            QueueInput::Crashed(failure) => {
                let count = self.state.restarts.total() + 1;
                self.emit(QueueEvent::Failed(format!(
                    "The queue failed {count} times. Last, {failure}"
                )));
            }
            QueueInput::Stop(stop) => {
                if self.state.is_driven && self.state.stop < Some(stop) {
                    self.emit(QueueEvent::StopAsked(stop));
                }
            }
            QueueInput::End => self.end(),
        }
        Ok(())
    }

    fn end(&mut self) {
        if self.state.is_driven {
            self.emit(QueueEvent::Ended);
        }
    }

    fn add(&mut self, spec: TaskSpec) -> Result<(), String> {
        let state = &self.state;
        // A message in the inbox is read again if the supervisor died before it could remove it.
        if spec.id != state.next_id() {
            return Err(format!("{} has been added already.", spec.id));
        }
        if state.tasks.len() >= MAX_TASKS {
            return Err(format!(
                "A queue holds at most {MAX_TASKS} tasks. Take the finished ones out: autocode queue clear"
            ));
        }
        if spec.after.contains(&spec.id) {
            return Err(format!(
                "{} would be this task itself, and that is a cycle. --after names a task that is in the queue already.",
                spec.id
            ));
        }
        if let Some(unknown) = spec.after.iter().find(|id| !state.tasks.contains_key(id)) {
            return Err(format!(
                "The queue has no task {unknown}. Add that first, and then what comes after it."
            ));
        }
        if let Some(url) = &spec.issue
            && let Some(earlier) = state.task_for_issue(url)
        {
            return Err(format!("{url} is in the queue already, as {earlier}."));
        }
        self.emit(QueueEvent::Added(spec));
        Ok(())
    }

    fn remove(&mut self, id: TaskId) -> Result<(), String> {
        let Some(task) = self.state.tasks.get(&id) else {
            return Err(format!("The queue has no task {id}."));
        };
        if task.turn.is_some() {
            return Err(format!(
                "{id} is being worked on. Stop that first: autocode queue pause"
            ));
        }
        let dependants = self.dependants_that_need(id);
        if !dependants.is_empty() {
            return Err(format!(
                "These tasks start from {id}'s result, so remove them first: {}",
                list(dependants)
            ));
        }
        self.emit(QueueEvent::Removed(id));
        Ok(())
    }

    /// A task that has landed is on the branch, where its dependants find it.
    fn dependants_that_need(&self, id: TaskId) -> Vec<TaskId> {
        let tasks = &self.state.tasks;
        if tasks[&id].standing() == RunStanding::Landed {
            return Vec::new();
        }
        let unfinished = tasks.values().filter(|task| !task.is_finished());
        unfinished
            .filter(|task| task.spec.after.contains(&id))
            .map(|task| task.spec.id)
            .collect()
    }

    fn clear(&mut self) {
        let finished = self.state.tasks.values().filter(|task| task.is_finished());
        let mut ids: Vec<_> = finished.map(|task| task.spec.id).collect();
        ids.retain(|id| self.dependants_that_need(*id).is_empty());
        for id in ids {
            self.emit(QueueEvent::Removed(id));
        }
        self.emit(QueueEvent::CostForgotten);
    }

    /// The end of a turn brings a report of its own, which is newer.
    fn see(&mut self, id: TaskId, report: RunReport) {
        let task = self.state.tasks.get(&id);
        if task.is_some_and(|task| task.turn.is_none() && task.report.as_deref() != Some(&report)) {
            self.emit(QueueEvent::Seen { task: id, report });
        }
    }

    fn end_turn(&mut self, task: TaskId, ending: TurnEnding, report: Option<RunReport>) {
        if self.state.tasks.get(&task).is_none_or(|task| task.turn.is_none()) {
            return;
        }
        self.emit(QueueEvent::TurnEnded {
            task,
            ending: ending.clone(),
            report,
        });
        let broken_turns = self.state.tasks[&task].broken_turns;
        let why = match ending {
            _ if self.state.stop.is_some() => return,
            TurnEnding::Refused(why) => why,
            _ if broken_turns > RestartPolicy::DEFAULT_CEILING => {
                format!("Its supervisor has ended {broken_turns} times with the work undone.")
            }
            _ => return,
        };
        self.emit(QueueEvent::Troubled { task, why });
    }
}
