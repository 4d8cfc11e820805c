//! The rules of `farm run`: every job on a list gets one result, however often it is reported and the list is resumed.

use std::ops::Range;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::model::control::ControlRequest;
use crate::model::machine::{InputRefusal, Machine};
use crate::model::receipt::Receipt;
use crate::model::restart::{ActorFailure, RestartCounts, RestartPolicy};
use crate::model::stop::Stop;

/// The state of a `farm run`. Jobs are known by their number. Those of one revision are a group, and are numbered one
/// after another.
#[derive(Clone, Debug)]
pub struct FarmRunState {
    groups: Vec<ListedJobGroup>,
    results: Vec<ListedJobResult>,
    /// No job before this one is open.
    first_open: usize,
    /// How many times the list has been begun or continued.
    invocations: u32,
    /// How many jobs may be under way at once.
    width: usize,
    /// The restarts of its actors in this invocation.
    pub restarts: RestartCounts,
    is_cancelled: bool,
    /// Why this invocation stopped short, if it has.
    pub stop: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum ListedJobResult {
    Open,
    Passed,
    Failed,
}

#[derive(Clone, Debug)]
struct ListedJobGroup {
    jobs: Range<usize>,
    source: Option<String>,
    /// The first invocation that had this source.
    since: u32,
}

/// The first record of a list's journal.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FarmRunStart {
    pub group_sizes: Vec<usize>,
}

/// An input is its own event, if the rules take it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FarmRunEvent {
    /// `width` jobs may be under way at once. A group whose revision has moved since the last invocation starts again.
    Began {
        width: usize,
        sources: Vec<String>,
    },
    Finished {
        job: usize,
        receipt: Box<Receipt>,
    },
    Crashed(ActorFailure),
    Stopped(String),
    Cancelled,
}

impl FarmRunState {
    pub fn count(&self) -> usize {
        self.results.len()
    }

    pub fn open(&self) -> impl Iterator<Item = usize> {
        (self.first_open..self.count()).filter(|job| self.results[*job] == ListedJobResult::Open)
    }

    pub fn is_finished(&self) -> bool {
        self.first_open == self.count()
    }

    pub fn is_cancelled(&self) -> bool {
        self.is_cancelled
    }

    /// How many jobs have a result.
    pub fn done(&self) -> usize {
        self.count() - self.open().count()
    }

    pub fn failed(&self) -> usize {
        self.results
            .iter()
            .filter(|result| **result == ListedJobResult::Failed)
            .count()
    }

    /// It is `None` while the journal says that the list is at work.
    pub fn to_stop(&self) -> Option<Stop> {
        if self.is_finished() {
            return Some(Stop::complete(None));
        }
        let cause = self.stop.clone()?;
        Some(if self.is_cancelled {
            Stop::cancelled(cause)
        } else {
            Stop::paused(cause)
        })
    }

    pub fn invocations(&self) -> u32 {
        self.invocations
    }

    pub fn group_of(&self, job: usize) -> usize {
        self.groups.partition_point(|group| group.jobs.end <= job)
    }

    /// Whether a result from this invocation is about the source that the job has now.
    pub fn still_counts(&self, job: usize, invocation: u32) -> bool {
        self.groups
            .get(self.group_of(job))
            .is_some_and(|group| invocation >= group.since)
    }
}

impl Machine for FarmRunState {
    type Start = FarmRunStart;
    type Input = FarmRunEvent;
    type Event = FarmRunEvent;
    type Work = usize;

    fn new(_: Timestamp, start: FarmRunStart) -> Self {
        let mut count = 0;
        let mut groups = Vec::new();
        for size in start.group_sizes {
            groups.push(ListedJobGroup {
                jobs: count..count + size,
                source: None,
                since: 0,
            });
            count += size;
        }
        FarmRunState {
            groups,
            results: vec![ListedJobResult::Open; count],
            first_open: 0,
            invocations: 0,
            width: 0,
            restarts: RestartCounts::default(),
            is_cancelled: false,
            stop: None,
        }
    }

    fn decide(&self, _: Timestamp, input: FarmRunEvent) -> Result<Vec<FarmRunEvent>, InputRefusal> {
        match &input {
            FarmRunEvent::Began { .. } if self.is_cancelled => {
                Err(InputRefusal("This farm run was cancelled.".to_owned()))
            }
            FarmRunEvent::Finished { job, .. } if self.results.get(*job) != Some(&ListedJobResult::Open) => {
                Err(InputRefusal(format!("job {job} is not open")))
            }
            FarmRunEvent::Cancelled if self.is_cancelled => Ok(Vec::new()),
            FarmRunEvent::Cancelled if self.is_finished() => Err(InputRefusal(
                "This farm run is complete, so there is nothing to cancel.".to_owned(),
            )),
            FarmRunEvent::Crashed(_) | FarmRunEvent::Stopped(_) if self.stop.is_some() => Ok(Vec::new()),
            FarmRunEvent::Crashed(failure) if !RestartPolicy::default().allows(self.restarts.total()) => {
                Ok(vec![FarmRunEvent::Stopped(format!(
                    "The runner failed {} times. Last, {failure}",
                    self.restarts.total() + 1
                ))])
            }
            _ => Ok(vec![input]),
        }
    }

    fn apply(&mut self, _: Timestamp, event: &FarmRunEvent) {
        match event {
            FarmRunEvent::Began { width, sources } => {
                self.invocations += 1;
                self.width = *width;
                self.restarts = RestartCounts::default();
                self.stop = None;
                for (group, source) in self.groups.iter_mut().zip(sources) {
                    if group.source.as_ref() != Some(source) {
                        group.source = Some(source.clone());
                        group.since = self.invocations;
                        self.results[group.jobs.clone()].fill(ListedJobResult::Open);
                    }
                }
                self.first_open = 0;
            }
            FarmRunEvent::Finished { job, receipt } => {
                self.results[*job] = if receipt.passed() {
                    ListedJobResult::Passed
                } else {
                    ListedJobResult::Failed
                };
            }
            FarmRunEvent::Crashed(failure) => self.restarts.charge(failure),
            FarmRunEvent::Stopped(why) => self.stop = Some(why.clone()),
            FarmRunEvent::Cancelled => {
                self.is_cancelled = true;
                self.stop = Some(ControlRequest::Cancel.cause().to_owned());
            }
        }
        let first = self.open().next();
        self.first_open = first.unwrap_or(self.count());
    }

    fn input_for(message: Value) -> Option<FarmRunEvent> {
        match serde_json::from_value(message).ok()? {
            ControlRequest::Pause => Some(FarmRunEvent::Stopped(ControlRequest::Pause.cause().to_owned())),
            ControlRequest::Cancel => Some(FarmRunEvent::Cancelled),
        }
    }

    fn next(&self) -> Vec<usize> {
        if self.stop.is_some() {
            return Vec::new();
        }
        self.open().take(self.width).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Results come late, twice and out of order, between crashes, stops, and invocations with revisions that have moved.
    #[test]
    fn every_job_ends_with_one_result_for_its_last_source() {
        for seed in 0..2000 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let group_sizes: Vec<_> = (0..rng.usize(1..4)).map(|_| rng.usize(1..6)).collect();
            let mut sources = vec!["a".to_owned(); group_sizes.len()];
            let mut list = FarmRunState::new(Timestamp::UNIX_EPOCH, FarmRunStart { group_sizes });
            let mut results = Vec::new();
            while !list.is_finished() {
                let due = list.next();
                let width = rng.usize(1..5);
                let finished = |job| FarmRunEvent::Finished {
                    job,
                    receipt: Box::default(),
                };
                let input = match rng.u8(..10) {
                    _ if due.is_empty() => {
                        for source in sources.iter_mut() {
                            *source = ["a", "a", "a", "b"][rng.usize(..4)].into();
                        }
                        FarmRunEvent::Began {
                            width,
                            sources: sources.clone(),
                        }
                    }
                    0 => FarmRunEvent::Stopped(String::new()),
                    1 | 2 => FarmRunEvent::Crashed(ActorFailure::default()),
                    3 | 4 => finished(rng.usize(..=list.count())),
                    _ => finished(due[rng.usize(..due.len())]),
                };
                for event in list.decide(Timestamp::UNIX_EPOCH, input).unwrap_or_default() {
                    list.apply(Timestamp::UNIX_EPOCH, &event);
                    if let FarmRunEvent::Finished { job, .. } = event {
                        results.push((job, list.invocations(), sources[list.group_of(job)].clone()));
                    }
                }
                assert!(
                    list.next().len() <= list.width && list.restarts.total() <= RestartPolicy::DEFAULT_CEILING,
                    "seed {seed}"
                );
            }
            results.retain(|(job, invocation, _)| list.still_counts(*job, *invocation));
            results.sort();
            let expected: Vec<_> = (0..list.count())
                .map(|job| (job, sources[list.group_of(job)].clone()))
                .collect();
            assert_eq!(
                Vec::from_iter(results.into_iter().map(|(job, _, source)| (job, source))),
                expected,
                "seed {seed}"
            );
        }
    }
}
