//! A run's surroundings, in which anything may fail for a while, and then nothing does.

use std::collections::BTreeSet;
use std::time::Duration;

use fastrand::Rng;
use jiff::Timestamp;

use super::agents::{self, pick};
use super::driver::{SimulatedJournal, SimulationResult, World};
use super::invariants::GroundTruth;
use super::{person, replay_check};
use crate::jobs::run::rules::state::RunState;
use crate::jobs::run::rules::summaries::live_run_info::LiveRunInfo;
use crate::jobs::run::rules::summaries::{required_action, status};
use crate::jobs::run::rules::types::analysis::ReproductionResult;
use crate::jobs::run::rules::types::batch_status::BatchMemberProgress;
use crate::jobs::run::rules::types::event::{RunEvent, RunStart};
use crate::jobs::run::rules::types::input::{AttemptResult, MilestoneSurvey, RunInput, RunWork, SourceInspection};
use crate::jobs::run::rules::types::pause::{Pause, PauseTiming};
use crate::jobs::run::rules::types::proof_part::ProofPartResult;
use crate::jobs::run::rules::types::recovery::SupervisedChild;
use crate::jobs::run::rules::types::step::RunStep;
use crate::jobs::run::rules::types::workflow::Workflow;
use crate::model::attempt::AttemptEnding;
use crate::model::edits::{AttemptEdits, BatchEditOverlap, CombinedBatchCommits, ScopeViolation};
use crate::model::ids::{Revision, Role};
use crate::model::limits::LimitKind;
use crate::model::machine::Machine;
use crate::model::person::Person;
use crate::model::proof_record::ProofRecord;
use crate::model::reason::ProofReasonCode;
use crate::model::receipt::{CheckOrigin, CheckResult, Receipt};
use crate::model::sandbox::SandboxDenial;
use crate::model::settings::{Engine, EngineFingerprint, Route, Settings};
use crate::model::usage::AttemptUsage;

/// A rule that is broken on purpose.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum InjectedDefect {
    BelieveTheTester,
    OverlookEdits,
    ForgetRecoveriesOnResume,
    IgnoreTheCostCap,
    OfferAPlainResume,
    OverlookAStaleBaseline,
}

/// The world of one seed.
pub struct RunWorld<'a> {
    rng: Rng,
    parser: &'a mut clap::Command,
    defect: Option<InjectedDefect>,
    settings: Settings,
    truth: GroundTruth,
    /// Faults strike this often, for this many more turns.
    fault_rate: f64,
    faulty_turns: u32,
    /// Until then, no build is any good.
    is_hard: bool,
    workflow: Workflow,
    supervisor_is_alive: bool,
    pub stops: BTreeSet<&'static str>,
    pub plays_back: bool,
}

/// Every check passes on a revision named `good`, and on no other.
fn revision(quality: &str, number: u32) -> Revision {
    let name = format!("{quality}-{number}");
    Revision {
        commit: name.as_str().into(),
        tree: name.as_str().into(),
        submodules: Default::default(),
    }
}

impl<'a> RunWorld<'a> {
    pub fn new(seed: u64, defect: Option<InjectedDefect>, parser: &'a mut clap::Command) -> Self {
        let mut rng = Rng::with_seed(seed);
        let route = Route {
            engine: Some(Engine::Command(":".into())),
            model: None,
            effort: Some("low".into()),
        };
        let limits = [
            (LimitKind::Cost, 8),
            (LimitKind::ActiveSeconds, 3000),
            (LimitKind::MilestoneSeconds, 1500),
            (LimitKind::Iterations, 4),
            (LimitKind::NoProgress, 3),
            (LimitKind::PlanReviews, 3),
        ];
        let limits = limits.map(|(kind, most)| (rng.u8(..4) == 0).then(|| (kind, rng.u32(..=most).into())));
        let settings = Settings {
            routes: Role::ALL.map(|role| (role, route.clone())).into(),
            limits: limits.into_iter().flatten().collect(),
            approve_by_policy: rng.bool(),
            delegates_limits: rng.u8(..4) == 0,
            max_parallel_builders: Some(rng.usize(1..4)),
            builder_strong_model: Some("strong".into()),
            ..Settings::default()
        };
        let fault_rate = pick(&mut rng, [0.1, 0.3, 0.6]);
        let faulty_turns = rng.u32(5..70);
        let truth = GroundTruth::new(revision("base", 0));
        RunWorld {
            rng,
            parser,
            defect,
            settings,
            truth,
            fault_rate,
            faulty_turns,
            workflow: Workflow::ALL.get(seed as usize % 16).copied().unwrap_or_default(),
            is_hard: seed.is_multiple_of(5),
            supervisor_is_alive: false,
            stops: BTreeSet::new(),
            plays_back: false,
        }
    }

    fn strikes(&mut self, share: f64) -> bool {
        self.faulty_turns > 0 && self.rng.f64() < self.fault_rate * share
    }

    /// False if the input was refused.
    fn submit(&mut self, journal: &mut SimulatedJournal<RunState>, input: RunInput) -> SimulationResult<bool> {
        // The wall clock is anywhere, forwards or back, at every turn.
        let now = Timestamp::from_second(self.rng.i64(0..4_000_000_000)).unwrap();
        if self.plays_back {
            replay_check::check(&journal.state, now, &input)?;
        }
        let decided = if self.defect == Some(InjectedDefect::IgnoreTheCostCap) {
            let mut uncapped = journal.state.clone();
            uncapped.settings.limits.remove(&LimitKind::Cost);
            uncapped.decide(now, input)
        } else {
            journal.state.decide(now, input)
        };
        let Ok(events) = decided else { return Ok(false) };
        let forgets =
            self.defect == Some(InjectedDefect::ForgetRecoveriesOnResume) && events.contains(&RunEvent::Released);
        journal.commit(now, events, |state, event| self.truth.watch(state, event))?;
        if forgets {
            journal.state.recoveries.used = 0;
        }
        self.truth.agree_with(&journal.state)?;
        Ok(true)
    }

    /// False if any part of the command was refused.
    fn types(&mut self, journal: &mut SimulatedJournal<RunState>, line: &str) -> SimulationResult<bool> {
        for action in person::actions(self.parser, line, &journal.state) {
            if !self.submit(journal, RunInput::Act(action, Person::default()))? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn at_a_stop(&mut self, journal: &mut SimulatedJournal<RunState>) -> SimulationResult {
        self.stops.insert(status::name(&journal.state));
        if self.strikes(0.3) {
            self.truth.source = revision(pick(&mut self.rng, ["good", "bad"]), self.rng.u32(..));
        }
        self.truth.logs_are_damaged |= self.strikes(0.1);
        if self.strikes(0.5) {
            let latest = journal
                .state
                .attempts
                .last()
                .map_or("none", |attempt| &attempt.launch.id.0);
            let abandon = format!("resume --abandon-stage {latest}");
            let others = [
                "resume",
                "resume --max-stage-seconds 9",
                "resume --retry-failed-stage",
                "resume --accept-completion",
            ];
            let others = others.into_iter().chain([
                "revise --feedback Other",
                "resume --retry-builder M2",
                "resume --builder-model other",
                &abandon,
            ]);
            let line = format!("autocode {}", self.rng.choice(others.collect::<Vec<_>>()).unwrap());
            self.types(journal, &line)?;
        } else {
            let state = &journal.state;
            let offer = required_action::of(state, &LiveRunInfo::default())
                .ok_or("a stop offered no way on")?
                .command;
            let is_plain = self.defect == Some(InjectedDefect::OfferAPlainResume) && state.pause().is_some();
            let is_taken = self.types(journal, if is_plain { "autocode resume" } else { &offer })?;
            if !is_taken || journal.state.pause().is_some() {
                return Err(format!("`{offer}` did not release {:?}", journal.state.lane().pause));
            }
        }
        self.supervisor_is_alive = true;
        self.submit(journal, RunInput::Proceed)?;
        Ok(())
    }

    fn perform(&mut self, state: &RunState, work: &RunWork) -> RunInput {
        match work {
            RunWork::Attempt(_) if self.strikes(0.1) => {
                let [was, now] = ["1", "2"].map(|version| EngineFingerprint {
                    version: version.into(),
                    configuration: "".into(),
                });
                let changed = Pause::EngineChanged {
                    engine: "codex".into(),
                    was,
                    now,
                };
                RunInput::Withdrawn(pick(
                    &mut self.rng,
                    [None, Some(changed), Some(Pause::Sandbox(String::new()))],
                ))
            }
            RunWork::Attempt(id) if self.strikes(0.05) => RunInput::Halted(Pause::Uncertain {
                attempt: id.clone(),
                why: "".into(),
            }),
            _ if self.strikes(0.05) => RunInput::Halted(Pause::DiskFull {
                path: "/".into(),
                free_mib: 0,
            }),
            RunWork::Attempt(_) if state.focus.is_some() && self.strikes(0.1) => RunInput::Edited {
                tree: String::new(),
                source: revision("bad", self.rng.u32(..)),
            },
            RunWork::Attempt(_) => self.attempt(state, false),
            RunWork::Wait => RunInput::Waited,
            RunWork::Member(id, work) => {
                RunInput::Member(id.clone(), Box::new(self.perform(&state.as_member(id), work)))
            }
            RunWork::Survey => {
                let drifted = state.execution.carried.keys().filter(|_| self.strikes(0.3));
                RunInput::Surveyed(MilestoneSurvey {
                    drifted: drifted.map(|id| (id.clone(), String::new())).collect(),
                    ..MilestoneSurvey::default()
                })
            }
            RunWork::Combine => self.combine(state),
            RunWork::Land => {
                let combined = state.batch.as_ref().map(|batch| batch.combined.clone().unwrap().source);
                self.truth.source =
                    combined.unwrap_or_else(|| state.analysis.reproduction_tries.last().unwrap().source.clone());
                RunInput::Landed
            }
            RunWork::Reproduce => {
                let source = revision("bad", self.rng.u32(..));
                let objections = if self.strikes(2.) {
                    vec![String::new()]
                } else {
                    Vec::new()
                };
                RunInput::ReproductionTried(Box::new(ReproductionResult {
                    source,
                    objections,
                    test_files: Default::default(),
                    mixed_files: Default::default(),
                    dropped: Default::default(),
                    failures: Default::default(),
                    logs: Default::default(),
                }))
            }
            RunWork::Verify => {
                self.truth.logs_are_damaged = false;
                RunInput::Verified(Box::default())
            }
            RunWork::Preflight => RunInput::Preflighted(None),
            RunWork::Inspect => {
                let overlooks = self.defect == Some(InjectedDefect::OverlookEdits) || state.is_about_a_commit();
                let source = if overlooks { state.source() } else { &self.truth.source }.clone();
                let round = state.round();
                let damaged = (self.truth.logs_are_damaged && (round.replay.is_some() || round.proof.is_some()))
                    .then(String::new);
                RunInput::Inspected(SourceInspection {
                    source,
                    damaged: Vec::from_iter(damaged),
                    changes: vec![],
                    left_out: vec![],
                })
            }
            RunWork::Check(index) => self.check(state, *index),
            RunWork::Prove(_) => {
                let mut proof = ProofRecord::default();
                if self.strikes(0.2) {
                    proof.add_reason(
                        ProofReasonCode::Regression,
                        format!("test {} fails", self.rng.u8(..3)),
                        "",
                    );
                }
                RunInput::Proved(ProofPartResult::Tests(Box::new(proof)))
            }
        }
    }

    /// The result is good if every member's work is.
    fn combine(&mut self, state: &RunState) -> RunInput {
        let batch = state.batch.as_ref().unwrap();
        let onto = self.truth.source.clone();
        let is_stale = onto != batch.baseline && self.defect != Some(InjectedDefect::OverlookAStaleBaseline);
        let built: Vec<_> = state.members(BatchMemberProgress::Built).collect();
        let is_good = built.iter().all(|member| member.lane.source.tree.0.starts_with("good"));
        let source = if built.is_empty() {
            onto.clone()
        } else {
            revision(if is_good { "good" } else { "bad" }, self.rng.u32(..))
        };
        let outcome = match built.last().filter(|_| self.strikes(0.5)) {
            Some(last) => Err(vec![BatchEditOverlap {
                milestone: last.id.clone(),
                with: None,
                paths: Vec::new(),
            }]),
            None => Ok(CombinedBatchCommits {
                onto,
                source,
                steps: Vec::new(),
                unused: Vec::new(),
            }),
        };
        RunInput::Combined {
            edited: Vec::from_iter(is_stale.then(String::new)),
            outcome,
        }
    }

    fn denials(&mut self) -> Vec<SandboxDenial> {
        Vec::from_iter(
            self.strikes(0.5)
                .then(|| SandboxDenial::Host(format!("host{}.test", self.rng.u8(..4)))),
        )
    }

    fn check(&mut self, state: &RunState, index: usize) -> RunInput {
        let check = state.due_checks().swap_remove(index);
        let passes =
            state.source().tree.0.starts_with("good") && check.origin != CheckOrigin::Cited && !self.strikes(0.2);
        if passes {
            self.truth
                .passes
                .insert((state.source().tree.clone(), check.command.clone()));
        }
        self.truth.logs_are_damaged &= index > 0;
        let receipt = Receipt {
            command: check.command,
            exit_code: Some((!passes && self.defect != Some(InjectedDefect::BelieveTheTester)).into()),
            denials: if passes { Vec::new() } else { self.denials() },
            tail: self.rng.u8(..5).to_string(),
            ..Receipt::default()
        };
        RunInput::Checked(CheckResult {
            origin: check.origin,
            receipt,
            conditions: None,
            reused: false,
            flaky: Vec::new(),
        })
    }

    fn attempt(&mut self, state: &RunState, is_cancelled: bool) -> RunInput {
        let launch = state.running().unwrap();
        let is_faulty = self.strikes(1.);
        let ending = if (is_cancelled || state.uninspected) && self.rng.bool() {
            AttemptEnding::Interrupted
        } else {
            agents::ending(&mut self.rng, state, launch, is_faulty)
        };
        let mut edits = AttemptEdits::Discarded(Vec::new());
        if launch.role == Role::Builder && !launch.is_repair {
            let quality = if self.strikes(if self.is_hard { 10. } else { 1. }) {
                "bad"
            } else {
                "good"
            };
            let tree = if launch.member.is_some() {
                state.source()
            } else {
                &self.truth.source
            }
            .clone();
            let source = if self.strikes(0.3) {
                tree
            } else {
                revision(quality, self.rng.u32(..))
            };
            if launch.member.is_none() {
                self.truth.source = source.clone();
            }
            let scope_violation = self.strikes(0.3).then(|| ScopeViolation {
                paths: vec!["other".into()],
                kept_in: String::new(),
            });
            edits = AttemptEdits::Kept {
                source,
                changes: Vec::new(),
                scope_violation,
            };
        }
        let usage = AttemptUsage {
            cost_usd: (!self.strikes(0.1))
                .then(|| self.rng.u8(..4).into())
                .map(|n: f64| n / 4.),
            ..AttemptUsage::default()
        };
        let duration = Duration::from_secs(self.rng.u64(..600));
        self.truth.usd += usage.cost_usd.unwrap_or(0.);
        self.truth.seconds += duration.as_secs_f64();
        RunInput::Attempted(Box::new(AttemptResult {
            id: launch.id.clone(),
            ending,
            usage,
            model: None,
            fingerprint: None,
            backend: None,
            denials: self.denials(),
            output_sha256: None,
            duration,
            exit_code: None,
            tools: Vec::new(),
            edits,
            faults: Vec::new(),
        }))
    }
}

impl World for RunWorld<'_> {
    type Job = RunState;

    fn start(&self) -> RunStart {
        let base = revision("base", 0);
        RunStart {
            uncontained_by: None,
            workflow: self.workflow,
            against: None,
            checked_out: None,
            issue: None,
            run_id: "run".into(),
            request: String::new(),
            command: String::new(),
            head: base.commit.clone(),
            base,
            in_place: false,
            home: String::new(),
            settings: self.settings.clone(),
        }
    }

    fn turn(&mut self, journal: &mut SimulatedJournal<RunState>) -> SimulationResult<bool> {
        self.faulty_turns = self.faulty_turns.saturating_sub(1);
        let Some(work) = self
            .rng
            .choice(journal.state.next())
            .filter(|_| self.supervisor_is_alive)
        else {
            let state = &journal.state;
            let is_done =
                state.step() == RunStep::Complete && (state.is_analysing() || state.lane().source == self.truth.source);
            if is_done {
                return Ok(false);
            }
            self.at_a_stop(journal)?;
            return Ok(true);
        };
        if self.strikes(0.08) {
            journal.crash();
            self.supervisor_is_alive = false;
            self.truth.agree_with(&journal.state)?;
            return Ok(true);
        }
        // A person who ignores the advice edits the worktree under a live run.
        if journal.state.running().is_none_or(|launch| launch.member.is_some()) && self.strikes(0.05) {
            self.truth.source = revision("bad", self.rng.u32(..));
        }
        if self.strikes(0.05) {
            self.types(journal, "autocode revise --feedback Live")?;
            return Ok(true);
        }
        let under_way = journal.state.next();
        let input = if self.strikes(0.1) {
            let crash = RunInput::Crashed(pick(&mut self.rng, SupervisedChild::ALL), String::new());
            match &work {
                RunWork::Member(id, _) if self.rng.bool() => RunInput::Member(id.clone(), Box::new(crash)),
                _ => crash,
            }
        } else if self.strikes(0.1) {
            RunInput::PauseAsked(pick(
                &mut self.rng,
                [
                    PauseTiming::AfterStage,
                    PauseTiming::AtBoundary,
                    PauseTiming::ByFile,
                    PauseTiming::Now,
                ],
            ))
        } else {
            self.perform(&journal.state, &work)
        };
        let is_news = matches!(input, RunInput::Crashed(..) | RunInput::PauseAsked(_));
        self.submit(journal, input)?;
        if !is_news || journal.state.driven {
            return Ok(true);
        }
        // An attempt that a stop cuts short still answers.
        for work in &under_way {
            let view = if let RunWork::Member(id, _) = work {
                journal.state.as_member(id)
            } else {
                journal.state.clone()
            };
            if view.running().is_some_and(|launch| launch.member == view.focus) {
                let result = self.attempt(&view, true);
                self.submit(journal, result.for_member(view.focus))?;
            }
        }
        Ok(true)
    }
}
