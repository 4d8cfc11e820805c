//! Plays any `Machine` against a world, as the journal and the Orchestrator would.

use jiff::Timestamp;

use crate::model::machine::Machine;

const MAX_TURNS: usize = 1500;

/// The error says which invariant was broken.
pub type SimulationResult<T = ()> = Result<T, String>;

/// All that surrounds a job: its people, its engines and its faults.
pub trait World {
    type Job: Machine<Start: Clone>;

    fn start(&self) -> <Self::Job as Machine>::Start;

    /// Submits what happens next. False once the job is done.
    fn turn(&mut self, journal: &mut SimulatedJournal<Self::Job>) -> SimulationResult<bool>;
}

/// A journal that is kept in memory.
pub struct SimulatedJournal<M: Machine> {
    pub state: M,
    start: M::Start,
    events: Vec<(Timestamp, M::Event)>,
    is_loud: bool,
}

impl<M: Machine<Start: Clone>> SimulatedJournal<M> {
    /// `watch` is shown each event with the state before it.
    pub fn commit(
        &mut self,
        now: Timestamp,
        events: Vec<M::Event>,
        mut watch: impl FnMut(&M, &M::Event) -> SimulationResult,
    ) -> SimulationResult {
        for event in events {
            if self.is_loud {
                println!("{}", serde_json::to_string(&event).unwrap());
            }
            watch(&self.state, &event)?;
            self.state.apply(now, &event);
            self.events.push((now, event));
        }
        Ok(())
    }

    /// Loses the state, and folds it again from the events as they are stored.
    pub fn crash(&mut self) {
        self.state = M::new(Timestamp::UNIX_EPOCH, self.start.clone());
        for (at, event) in &self.events {
            self.state.apply(
                *at,
                &serde_json::from_str(&serde_json::to_string(event).unwrap()).unwrap(),
            );
        }
    }
}

pub fn play<W: World>(world: &mut W, is_loud: bool) -> SimulationResult {
    let state = W::Job::new(Timestamp::UNIX_EPOCH, world.start());
    let mut journal = SimulatedJournal {
        state,
        start: world.start(),
        events: Vec::new(),
        is_loud,
    };
    for _ in 0..MAX_TURNS {
        if !world.turn(&mut journal)? {
            return Ok(());
        }
    }
    Err("it never finished, although every fault was healed".to_owned())
}
