//! Plays any `Machine` against a world, as the journal and the Orchestrator would.

use jiff::Timestamp;

use crate::model::machine::Machine;

const MAX_TURNS: usize = 1500;

/// The result of a step of the simulation. The error says which invariant was broken.
pub type SimulationResult<T = ()> = Result<T, String>;

/// A world is all that surrounds a job: its people, its engines and its faults.
pub trait World {
    type Job: Machine<Start: Clone>;

    fn start(&self) -> <Self::Job as Machine>::Start;

    /// Submits what happens next. Returns false once the job is done.
    fn turn(&mut self, journal: &mut SimulatedJournal<Self::Job>) -> SimulationResult<bool>;
}

/// A journal that is kept in memory.
pub struct SimulatedJournal<M: Machine> {
    pub state: M,
    start: M::Start,
    events: Vec<(Timestamp, M::Event)>,
    prints_events: bool,
}

impl<M: Machine<Start: Clone>> SimulatedJournal<M> {
    /// Applies and stores the events. `watch` is shown each event with the state before it.
    pub fn commit(
        &mut self,
        now: Timestamp,
        events: Vec<M::Event>,
        mut watch: impl FnMut(&M, &M::Event) -> SimulationResult,
    ) -> SimulationResult {
        for event in events {
            if self.prints_events {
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
            let stored = serde_json::to_string(event).unwrap();
            self.state.apply(*at, &serde_json::from_str(&stored).unwrap());
        }
    }
}

/// Plays turns until the job is done. It fails if an invariant is broken, or if the job never ends.
pub fn play<W: World>(world: &mut W, prints_events: bool) -> SimulationResult {
    let state = W::Job::new(Timestamp::UNIX_EPOCH, world.start());
    let mut journal = SimulatedJournal {
        state,
        start: world.start(),
        events: Vec::new(),
        prints_events,
    };
    for _ in 0..MAX_TURNS {
        if !world.turn(&mut journal)? {
            return Ok(());
        }
    }
    Err("it never finished, although every fault was healed".to_owned())
}
