//! The rules of `farm run`: every job on a list gets one result, however often it is reported and the list is resumed.

use std::ops::Range;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::model::machine::{Machine, Refusal};
use crate::model::receipt::Receipt;

/// Restarts of its actors that one invocation may have.
const MAX_CRASHES: u32 = 3;

/// Jobs are known by their number. Those of one revision are a group, and are numbered one after another.
#[derive(Clone, Debug)]
pub struct JobList {
    groups: Vec<Group>,
    finished: Vec<bool>,
    /// No job before this one is open.
    first_open: usize,
    /// How many times it has been begun or continued.
    sittings: u32,
    width: usize,
    crashes: u32,
    pub stop: Option<String>,
}

#[derive(Clone, Debug)]
struct Group {
    jobs: Range<usize>,
    source: Option<String>,
    /// The first invocation that had this source.
    since: u32,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Start {
    pub group_sizes: Vec<usize>,
}

/// An input is its own event, if the rules take it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    /// `width` jobs may be under way at once. A group whose revision has moved since the last invocation starts again.
    Began {
        width: usize,
        sources: Vec<String>,
    },
    Finished {
        job: usize,
        receipt: Box<Receipt>,
    },
    Crashed(String),
    Stopped(String),
}

impl JobList {
    pub fn count(&self) -> usize {
        self.finished.len()
    }

    pub fn open(&self) -> impl Iterator<Item = usize> {
        (self.first_open..self.count()).filter(|job| !self.finished[*job])
    }

    pub fn is_finished(&self) -> bool {
        self.first_open == self.count()
    }

    pub fn sittings(&self) -> u32 {
        self.sittings
    }

    pub fn group_of(&self, job: usize) -> usize {
        self.groups.partition_point(|group| group.jobs.end <= job)
    }

    /// Whether a result from this invocation is about the source that the job has now.
    pub fn still_counts(&self, job: usize, sitting: u32) -> bool {
        self.groups.get(self.group_of(job)).is_some_and(|group| sitting >= group.since)
    }
}

impl Machine for JobList {
    type Start = Start;
    type Input = Event;
    type Event = Event;
    type Work = usize;

    fn new(_: Timestamp, start: Start) -> Self {
        let mut count = 0;
        let group = |size| {
            count += size;
            Group { jobs: count - size..count, source: None, since: 0 }
        };
        let groups = start.group_sizes.into_iter().map(group).collect();
        JobList { groups, finished: vec![false; count], first_open: 0, sittings: 0, width: 0, crashes: 0, stop: None }
    }

    fn decide(&self, _: Timestamp, input: Event) -> Result<Vec<Event>, Refusal> {
        match &input {
            Event::Finished { job, .. } if self.finished.get(*job) != Some(&false) => {
                Err(Refusal(format!("job {job} is not open")))
            }
            Event::Crashed(_) | Event::Stopped(_) if self.stop.is_some() => Ok(Vec::new()),
            Event::Crashed(error) if self.crashes >= MAX_CRASHES => {
                Ok(vec![Event::Stopped(format!("The runner failed {} times. Last, {error}", self.crashes + 1))])
            }
            _ => Ok(vec![input]),
        }
    }

    fn apply(&mut self, _: Timestamp, event: &Event) {
        match event {
            Event::Began { width, sources } => {
                (self.sittings, self.width, self.crashes, self.stop) = (self.sittings + 1, *width, 0, None);
                for (group, source) in self.groups.iter_mut().zip(sources) {
                    if group.source.replace(source.clone()).as_ref() != Some(source) {
                        group.since = self.sittings;
                        self.finished[group.jobs.clone()].fill(false);
                    }
                }
                self.first_open = 0;
            }
            Event::Finished { job, .. } => self.finished[*job] = true,
            Event::Crashed(_) => self.crashes += 1,
            Event::Stopped(why) => self.stop = Some(why.clone()),
        }
        let first = self.open().next();
        self.first_open = first.unwrap_or(self.count());
    }

    fn input_for(_: Value) -> Option<Event> {
        Some(Event::Stopped("It was paused.".to_owned()))
    }

    fn next(&self) -> Vec<usize> {
        self.open().take(if self.stop.is_some() { 0 } else { self.width }).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Results come late, twice and out of order, between crashes, stops, and sittings with revisions that have moved.
    #[test]
    fn every_job_ends_with_one_result_for_its_last_source() {
        for seed in 0..2000 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let group_sizes: Vec<_> = (0..rng.usize(1..4)).map(|_| rng.usize(1..6)).collect();
            let mut sources = vec!["a".to_owned(); group_sizes.len()];
            let (mut list, mut results) = (JobList::new(Timestamp::UNIX_EPOCH, Start { group_sizes }), Vec::new());
            while !list.is_finished() {
                let (due, width) = (list.next(), rng.usize(1..5));
                let finished = |job| Event::Finished { job, receipt: Box::default() };
                let input = match rng.u8(..10) {
                    _ if due.is_empty() => {
                        sources.iter_mut().for_each(|source| *source = ["a", "a", "a", "b"][rng.usize(..4)].into());
                        Event::Began { width, sources: sources.clone() }
                    }
                    0 => Event::Stopped(String::new()),
                    1 | 2 => Event::Crashed(String::new()),
                    3 | 4 => finished(rng.usize(..=list.count())),
                    _ => finished(due[rng.usize(..due.len())]),
                };
                for event in list.decide(Timestamp::UNIX_EPOCH, input).unwrap_or_default() {
                    list.apply(Timestamp::UNIX_EPOCH, &event);
                    if let Event::Finished { job, .. } = event {
                        results.push((job, list.sittings(), sources[list.group_of(job)].clone()));
                    }
                }
                assert!(list.next().len() <= list.width && list.crashes <= MAX_CRASHES, "seed {seed}");
            }
            results.retain(|(job, sitting, _)| list.still_counts(*job, *sitting));
            results.sort();
            let expected: Vec<_> = (0..list.count()).map(|job| (job, sources[list.group_of(job)].clone())).collect();
            assert_eq!(
                Vec::from_iter(results.into_iter().map(|(job, _, source)| (job, source))),
                expected,
                "seed {seed}"
            );
        }
    }
}
