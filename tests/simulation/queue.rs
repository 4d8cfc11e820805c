//! Plays seeded nights through the queue's rules. A run is reduced to its paid stages, which cost a quarter each.

use std::collections::BTreeMap;

use fastrand::Rng;
use jiff::Timestamp;

use super::driver::{self, SimulatedJournal, SimulationResult, World};
use super::invariants::require;
use crate::jobs::queue::rules::state::QueueState;
use crate::jobs::queue::rules::types::{
    Landing, QueueEvent, QueueInput, QueueOrders, QueueStart, QueueStop, RunReport, RunStanding, TaskSpec, TurnEnding,
    TurnKind,
};
use crate::model::ids::{Role, RunId, TaskId};
use crate::model::machine::Machine;

const STAGES: [Role; 4] = [Role::Planner, Role::Builder, Role::Tester, Role::CompletionReviewer];
const USD: f64 = 0.25;

/// A run as it really is, whatever the queue has heard.
#[derive(Default)]
struct Run {
    id: Option<RunId>,
    after: Vec<TaskId>,
    stages: u32,
    standing: RunStanding,
    is_approved: bool,
}

struct QueueWorld {
    rng: Rng,
    faulty_turns: u32,
    orders: QueueOrders,
    runs: BTreeMap<TaskId, Run>,
    is_supervised: bool,
    /// The defect of a run that spends without regard to its share.
    ignores_shares: bool,
}

impl Run {
    fn usd(&self) -> f64 {
        f64::from(self.stages) * USD
    }

    fn report(&self) -> RunReport {
        RunReport {
            standing: self.standing,
            status: String::new(),
            is_approved: self.is_approved,
            usd: self.usd(),
            escapes_the_cap: false,
            usd_by_role: STAGES
                .iter()
                .take(self.stages as usize)
                .map(|role| (*role, USD))
                .collect(),
            landing: (self.standing == RunStanding::Landed).then(|| Landing {
                base: "base".into(),
                commit: "commit".into(),
                proven_tests: Vec::new(),
                checks: Vec::new(),
                guarding_checks: Vec::new(),
                may_have_changed_tests: false,
            }),
        }
    }

    fn is_done(&self, orders: &QueueOrders) -> bool {
        self.standing
            == if orders.merges {
                RunStanding::Landed
            } else {
                RunStanding::Complete
            }
    }
}

impl QueueWorld {
    fn new(seed: u64, ignores_shares: bool) -> QueueWorld {
        let mut rng = Rng::with_seed(seed);
        let orders = QueueOrders {
            jobs: rng.usize(1..5),
            cap_usd: rng.bool().then(|| f64::from(rng.u8(1..120)) / 10.),
            merges: rng.bool(),
            approves: rng.bool(),
            ..QueueOrders::default()
        };
        QueueWorld {
            faulty_turns: rng.u32(10..150),
            rng,
            orders,
            runs: BTreeMap::new(),
            is_supervised: false,
            ignores_shares,
        }
    }

    fn draw_fault(&mut self, probability: f64) -> bool {
        self.faulty_turns > 0 && self.rng.f64() < probability
    }

    fn spent_usd(&self) -> f64 {
        self.runs.values().map(Run::usd).sum()
    }

    fn submit(&mut self, journal: &mut SimulatedJournal<QueueState>, input: QueueInput) -> SimulationResult {
        let now = Timestamp::from_second(self.rng.i64(0..4_000_000_000)).unwrap();
        let events = journal
            .state
            .decide(now, input)
            .map_err(|refusal| refusal.to_string())?;
        journal.commit(now, events, |state, event| self.watch(state, event))
    }

    fn watch(&mut self, state: &QueueState, event: &QueueEvent) -> SimulationResult {
        let QueueEvent::TurnStarted { task, run_id, turn } = event else {
            return Ok(());
        };
        let running: Vec<_> = state.turns().map(|(_, turn)| turn.kind).collect();
        let run = &self.runs[task];
        let has_its_parents = run.after.iter().all(|parent| self.runs[parent].is_done(&self.orders));
        require(running.len() < self.orders.jobs, "more turns than jobs")?;
        require(state.stop.is_none(), "a turn began after a stop")?;
        require(run.id.as_ref().is_none_or(|id| id == run_id), "a task has two runs")?;
        require(
            turn.kind == TurnKind::Plan || has_its_parents,
            "went on before its parents",
        )?;
        require(
            turn.kind != TurnKind::Build || run.is_approved,
            "built with no approval",
        )?;
        require(
            turn.kind != TurnKind::Build || !running.contains(&TurnKind::Plan),
            "built while planning",
        )?;
        let may_land =
            self.orders.merges && run.standing == RunStanding::Complete && !running.contains(&TurnKind::Land);
        require(turn.kind != TurnKind::Land || may_land, "landed out of turn")?;
        self.runs.entry(*task).or_default().id = Some(run_id.clone());
        Ok(())
    }

    fn add_a_task(&mut self, journal: &mut SimulatedJournal<QueueState>) -> SimulationResult {
        let id = journal.state.next_id();
        let after: Vec<_> = self.runs.keys().copied().filter(|_| self.rng.u8(..5) == 0).collect();
        self.runs.entry(id).or_default().after.clone_from(&after);
        let spec = TaskSpec {
            id,
            request: String::new(),
            issue: None,
            after,
            is_quick: false,
        };
        self.submit(journal, QueueInput::Add(vec![spec]))
    }

    /// The person decides what waits for them, raises a cap that is used up, and gives `queue run` again.
    fn begin(&mut self, journal: &mut SimulatedJournal<QueueState>) -> SimulationResult {
        self.submit(journal, QueueInput::End)?;
        let mut seen = Vec::new();
        for (id, run) in self.runs.iter_mut().filter(|(_, run)| run.id.is_some()) {
            match run.standing {
                RunStanding::AwaitsApproval => {
                    run.is_approved = true;
                    run.standing = RunStanding::AwaitsItsTurn;
                }
                RunStanding::NeedsADecision => run.standing = RunStanding::Unfinished,
                _ => {}
            }
            seen.push(QueueInput::Seen(*id, run.report()));
        }
        for input in seen {
            self.submit(journal, input)?;
        }
        let spent = self.spent_usd();
        if let Some(cap) = self.orders.cap_usd.as_mut().filter(|cap| **cap - spent < USD) {
            *cap += 1.;
        }
        self.is_supervised = true;
        self.submit(journal, QueueInput::Begin(self.orders.clone()))
    }

    /// Takes one stage of a turn. Returns how the turn has ended, if it has.
    fn work(&mut self, state: &QueueState, id: TaskId) -> Option<TurnEnding> {
        let order = state.order_for(id).unwrap();
        let stops = [RunStanding::Paused, RunStanding::NeedsADecision];
        let stop = self.draw_fault(0.1).then(|| self.rng.choice(stops).unwrap());
        if self.draw_fault(0.1) {
            return self.rng.choice([TurnEnding::Died, TurnEnding::Refused(String::new())]);
        }
        let run = self.runs.entry(id).or_default();
        let stages_due = if order.kind == TurnKind::Plan { 1 } else { STAGES.len() };
        let has_room = order.cap_usd.is_none_or(|cap| run.usd() + USD <= cap + 1e-9) || self.ignores_shares;
        run.standing = match (order.kind, stop) {
            (_, Some(stop)) => stop,
            _ if (run.stages as usize) < stages_due && has_room => {
                run.stages += 1;
                RunStanding::Unfinished
            }
            _ if (run.stages as usize) < stages_due => RunStanding::OutOfMoney,
            (TurnKind::Plan, _) if order.approves => RunStanding::AwaitsItsTurn,
            (TurnKind::Plan, _) => RunStanding::AwaitsApproval,
            (TurnKind::Build, _) => RunStanding::Complete,
            (TurnKind::Land, _) => RunStanding::Landed,
        };
        run.is_approved |= run.standing == RunStanding::AwaitsItsTurn;
        (run.standing != RunStanding::Unfinished).then_some(TurnEnding::Done)
    }
}

impl World for QueueWorld {
    type Job = QueueState;

    fn start(&self) -> QueueStart {
        QueueStart::default()
    }

    fn turn(&mut self, journal: &mut SimulatedJournal<QueueState>) -> SimulationResult<bool> {
        self.faulty_turns = self.faulty_turns.saturating_sub(1);
        require(
            self.orders.cap_usd.is_none_or(|cap| self.spent_usd() <= cap + 1e-6),
            "spent past the cap",
        )?;
        let due = self.rng.choice(journal.state.next()).filter(|_| self.is_supervised);
        if self.runs.len() < 4 || self.draw_fault(0.05) {
            self.add_a_task(journal)?;
        } else if self.draw_fault(0.04) {
            journal.crash();
            self.is_supervised = false;
        } else if self.draw_fault(0.02) {
            let stop = self.rng.choice([QueueStop::Gently, QueueStop::Now]).unwrap();
            self.submit(journal, QueueInput::Stop(stop))?;
        } else if let Some(id) = due {
            if let Some(ending) = self.work(&journal.state, id) {
                self.submit(
                    journal,
                    QueueInput::TurnEnded(id, ending, Some(self.runs[&id].report())),
                )?;
            }
        } else if self.runs.values().all(|run| run.is_done(&self.orders)) {
            return Ok(false);
        } else {
            self.begin(journal)?;
        }
        Ok(true)
    }
}

fn first_failure(nights: u64, ignores_shares: bool) -> Option<String> {
    let only_seed = super::only_seed();
    let mut seeds = (0..nights).filter(|seed| only_seed.is_none_or(|only| only == *seed));
    seeds.find_map(|seed| {
        let played = driver::play(&mut QueueWorld::new(seed, ignores_shares), only_seed.is_some());
        played.err().map(|broken| format!("SEED={seed}: {broken}"))
    })
}

#[test]
fn three_thousand_nights_keep_the_cap_and_the_order_and_finish_once_healed() {
    assert_eq!(first_failure(3000, false), None);
}

#[test]
fn a_run_that_ignores_its_share_is_caught() {
    assert!(first_failure(100, true).is_some_and(|failure| failure.contains("spent past the cap")));
}
