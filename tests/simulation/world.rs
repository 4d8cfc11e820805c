//! Simulates a run's surroundings, in which anything may fail for a while, and then nothing does.
//!
//! A seed fixes every random draw. Adding, removing or reordering a draw changes the schedule that each seed plays.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use fastrand::Rng;
use jiff::Timestamp;

use super::agents::{self, pick};
use super::driver::{SimulatedJournal, SimulationResult, World};
use super::invariants::GroundTruth;
use super::{person, replay_check};
use crate::jobs::run::rules::state::{RunState, independent};
use crate::jobs::run::rules::summaries::live_run_info::LiveRunInfo;
use crate::jobs::run::rules::summaries::{required_action, status};
use crate::jobs::run::rules::types::action::PersonAction;
use crate::jobs::run::rules::types::analysis::ReproductionResult;
use crate::jobs::run::rules::types::batch_status::BatchMemberProgress;
use crate::jobs::run::rules::types::change_size::ChangeSize;
use crate::jobs::run::rules::types::event::{AttemptLaunch, RunEvent, RunStart};
use crate::jobs::run::rules::types::input::{AttemptResult, MilestoneSurvey, RunInput, RunWork, SourceInspection};
use crate::jobs::run::rules::types::origin::AdoptedWork;
use crate::jobs::run::rules::types::pause::{Pause, PauseTiming};
use crate::jobs::run::rules::types::proof_part::ProofPartResult;
use crate::jobs::run::rules::types::recovery::SupervisedChild;
use crate::jobs::run::rules::types::reopening::{Guards, PullRequestFeedback, SyncRequest};
use crate::jobs::run::rules::types::step::RunStep;
use crate::jobs::run::rules::types::workflow::Workflow;
use crate::model::attempt::AttemptEnding;
use crate::model::edits::{AttemptEdits, BatchEditOverlap, CombinedBatchCommits, ScopeViolation};
use crate::model::flag::CommandLineFlag;
use crate::model::ids::{Revision, Role};
use crate::model::independent_tests::{IndependentProof, IndependentResult, IndependentTest};
use crate::model::limits::LimitKind;
use crate::model::machine::Machine;
use crate::model::person::Person;
use crate::model::proof_record::ProofRecord;
use crate::model::reason::ProofReasonCode;
use crate::model::receipt::{CheckOrigin, CheckResult, Receipt};
use crate::model::sandbox::SandboxDenial;
use crate::model::settings::{Engine, EngineFingerprint, Route, Settings};
use crate::model::suite_trial::PreflightedSuite;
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

/// The simulated person, engines and worktree of one run, whose behaviour follows from one seed.
pub struct RunWorld<'a> {
    rng: Rng,
    parser: &'a mut clap::Command,
    defect: Option<InjectedDefect>,
    settings: Settings,
    truth: GroundTruth,
    /// The base probability of a fault.
    fault_rate: f64,
    /// The number of turns that are left in which a fault can happen.
    faulty_turns: u32,
    /// Whether every new build is bad for as long as faults can happen.
    builds_always_fail: bool,
    workflow: Workflow,
    is_quick: bool,
    /// The work that the run is started from, if any.
    adopted: Option<Revision>,
    supervisor_is_alive: bool,
    /// The name of each status at which the run has stopped.
    pub stops: BTreeSet<&'static str>,
    /// Whether each input is also checked against a replay of its events.
    pub checks_replay: bool,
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

/// Draws the settings of a run. Each limit is set in about one run out of four.
fn random_settings(rng: &mut Rng) -> Settings {
    let route = Route {
        engine: Some(Engine::Command(":".into())),
        model: None,
        effort: Some("low".into()),
    };
    let highest_limits = [
        (LimitKind::Cost, 8),
        (LimitKind::ActiveSeconds, 3000),
        (LimitKind::MilestoneSeconds, 1500),
        (LimitKind::Iterations, 4),
        (LimitKind::NoProgress, 3),
        (LimitKind::PlanReviews, 3),
    ];
    let mut limits = BTreeMap::new();
    for (kind, highest) in highest_limits {
        if rng.u8(..4) == 0 {
            limits.insert(kind, rng.u32(..=highest).into());
        }
    }
    Settings {
        routes: Role::ALL.map(|role| (role, route.clone())).into(),
        limits,
        approve_by_policy: rng.bool(),
        delegates_limits: rng.u8(..4) == 0,
        max_parallel_builders: Some(rng.usize(1..4)),
        builder_strong_model: Some("strong".into()),
        ..Settings::default()
    }
}

impl<'a> RunWorld<'a> {
    pub fn new(seed: u64, defect: Option<InjectedDefect>, parser: &'a mut clap::Command) -> Self {
        let mut rng = Rng::with_seed(seed);
        let mut settings = random_settings(&mut rng);
        settings.fallback = seed.is_multiple_of(7).then(|| Route {
            engine: Some(Engine::Command("fallback".into())),
            ..Route::default()
        });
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
            is_quick: matches!(seed % 16, 12..=14),
            adopted: matches!(seed % 16, 14 | 15).then(|| revision(if seed % 32 < 16 { "good" } else { "bad" }, 0)),
            builds_always_fail: seed.is_multiple_of(5),
            supervisor_is_alive: false,
            stops: BTreeSet::new(),
            checks_replay: false,
        }
    }

    /// Draws whether a fault happens, at `weight` times the base probability. It draws nothing once faults are over.
    fn draw_fault(&mut self, weight: f64) -> bool {
        self.faulty_turns > 0 && self.rng.f64() < self.fault_rate * weight
    }

    /// Has the rules decide on an input, and commits their events. Returns false if the input was refused.
    fn submit(&mut self, journal: &mut SimulatedJournal<RunState>, input: RunInput) -> SimulationResult<bool> {
        // The wall clock jumps forwards or back at every input.
        let now = Timestamp::from_second(self.rng.i64(0..4_000_000_000)).unwrap();
        if self.checks_replay {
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
        let forgets_recoveries =
            self.defect == Some(InjectedDefect::ForgetRecoveriesOnResume) && events.contains(&RunEvent::Released);
        journal.commit(now, events, |state, event| self.truth.watch(state, event))?;
        if forgets_recoveries {
            journal.state.recoveries.used = 0;
        }
        self.truth.agree_with(&journal.state)?;
        Ok(true)
    }

    /// Submits a command as a person would type it. Returns false if any part of the command was refused.
    fn type_command(&mut self, journal: &mut SimulatedJournal<RunState>, line: &str) -> SimulationResult<bool> {
        for action in person::actions(self.parser, line, &journal.state) {
            if !self.submit(journal, RunInput::Act(action, Person::default()))? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Plays the person at a stopped run, who may edit the worktree and then types a command.
    fn handle_stop(&mut self, journal: &mut SimulatedJournal<RunState>) -> SimulationResult {
        self.stops.insert(status::name(&journal.state));
        if self.draw_fault(0.3) {
            self.truth.source = revision(pick(&mut self.rng, ["good", "bad"]), self.rng.u32(..));
        }
        self.truth.logs_are_damaged |= self.draw_fault(0.1);
        if self.draw_fault(0.5) {
            self.type_random_command(journal)?;
        } else if !(self.draw_fault(0.3) && self.reopen(journal)?) {
            self.type_offered_command(journal)?;
        }
        self.supervisor_is_alive = true;
        self.submit(journal, RunInput::Proceed)?;
        Ok(())
    }

    /// Moves the run onto another base, or gives it a pull request's feedback. Returns false if that was refused.
    fn reopen(&mut self, journal: &mut SimulatedJournal<RunState>) -> SimulationResult<bool> {
        let base = revision("base", self.rng.u32(1..));
        let quality = pick(&mut self.rng, ["good", "bad", "bad-conflict"]);
        let moved = SyncRequest {
            head: base.commit.clone(),
            base,
            source: revision(quality, self.rng.u32(..)),
            changes: Vec::new(),
            conflicts: Vec::from_iter(quality.contains("conflict").then(|| "file".to_owned())),
            incoming: Vec::new(),
            unmarked: Vec::new(),
            guards: Guards::default(),
            reproduction: None,
        };
        let feedback = PullRequestFeedback {
            text: String::new(),
            items: Vec::new(),
        };
        let actions = [
            PersonAction::Sync(Box::new(moved)),
            PersonAction::AnswerPullRequest(feedback),
        ];
        let action = pick(&mut self.rng, actions);
        self.submit(journal, RunInput::Act(action, Person::default()))
    }

    /// Types a command that may have nothing to do with the stop, so the rules are free to refuse it.
    fn type_random_command(&mut self, journal: &mut SimulatedJournal<RunState>) -> SimulationResult {
        let latest_attempt = journal
            .state
            .attempts
            .last()
            .map_or("none", |attempt| &attempt.launch.id.0);
        let abandon = format!("resume --abandon-stage {latest_attempt}");
        let points = journal.state.restore_points.iter();
        let restore = format!(
            "restore {}",
            self.rng.choice(points).map_or("none", |point| &point.name)
        );
        let commands = [
            &restore,
            "resume",
            "resume --max-stage-seconds 9",
            "resume --retry-failed-stage",
            "resume --accept-completion",
            "revise --feedback Other",
            "resume --retry-builder M2",
            "resume --builder-model other",
            &abandon,
        ];
        let line = format!("autocode {}", self.rng.choice(commands).unwrap());
        self.type_command(journal, &line)?;
        Ok(())
    }

    /// Types the command that the stop offers, which must release the run.
    fn type_offered_command(&mut self, journal: &mut SimulatedJournal<RunState>) -> SimulationResult {
        let state = &journal.state;
        let offer = required_action::of(state, &LiveRunInfo::default())
            .ok_or("a stop offered no next action")?
            .command;
        let is_plain_resume = self.defect == Some(InjectedDefect::OfferAPlainResume) && state.pause().is_some();
        let line = if is_plain_resume { "autocode resume" } else { &offer };
        let is_accepted = self.type_command(journal, line)?;
        if !is_accepted || journal.state.pause().is_some() {
            return Err(format!("`{offer}` did not release {:?}", journal.state.lane().pause));
        }
        Ok(())
    }

    /// Simulates one piece of the runner's work, and returns its result or the fault that prevented it.
    fn perform(&mut self, state: &RunState, work: &RunWork) -> RunInput {
        match work {
            RunWork::Attempt(_) if self.draw_fault(0.1) => self.withdraw_attempt(),
            RunWork::Attempt(id) if self.draw_fault(0.05) => RunInput::Halted(Pause::Uncertain {
                attempt: id.clone(),
                why: "".into(),
            }),
            _ if self.draw_fault(0.05) => RunInput::Halted(Pause::DiskFull {
                path: "/".into(),
                free_mib: 0,
            }),
            RunWork::Attempt(_) if state.focus.is_some() && self.draw_fault(0.1) => RunInput::Edited {
                tree: String::new(),
                source: revision("bad", self.rng.u32(..)),
            },
            RunWork::Attempt(_) => self.attempt(state, false),
            RunWork::Wait => RunInput::Waited,
            RunWork::Member(id, work) => {
                let input = self.perform(&state.as_member(id), work);
                RunInput::Member(id.clone(), Box::new(input))
            }
            RunWork::Survey => self.survey(state),
            RunWork::Combine => self.combine(state),
            RunWork::Land => self.land(state),
            RunWork::Reproduce => self.reproduce(),
            RunWork::Verify => {
                self.truth.logs_are_damaged = false;
                RunInput::Verified(Box::default())
            }
            RunWork::Preflight => self.preflight(),
            RunWork::Inspect => self.inspect(state),
            RunWork::Check(index) => self.check(state, *index),
            RunWork::Prove(_) => self.prove(),
            RunWork::TryIndependentTests => self.try_independent_tests(state),
        }
    }

    /// Only a quick run needs a suite, and now and then it has none.
    fn preflight(&mut self) -> RunInput {
        let has_a_suite = self.is_quick && !self.draw_fault(0.1);
        let receipt = Receipt {
            command: "suite".into(),
            exit_code: Some(0),
            ..Receipt::default()
        };
        RunInput::Preflighted(has_a_suite.then(|| Box::new(PreflightedSuite { receipt, trial: None })))
    }

    /// Withdraws an attempt before its launch, with or without a pause.
    fn withdraw_attempt(&mut self) -> RunInput {
        let fingerprint = |version: &str| EngineFingerprint {
            version: version.into(),
            configuration: "".into(),
        };
        let engine_changed = Pause::EngineChanged {
            engine: "codex".into(),
            was: fingerprint("1"),
            now: fingerprint("2"),
        };
        let pauses = [None, Some(engine_changed), Some(Pause::Sandbox(String::new()))];
        RunInput::Withdrawn(pick(&mut self.rng, pauses))
    }

    /// Draws which of the carried milestones have drifted.
    fn survey(&mut self, state: &RunState) -> RunInput {
        let mut drifted = Vec::new();
        for id in state.execution.carried.keys() {
            if self.draw_fault(0.3) {
                drifted.push((id.clone(), String::new()));
            }
        }
        RunInput::Surveyed(MilestoneSurvey {
            drifted: drifted.into_iter().collect(),
            ..MilestoneSurvey::default()
        })
    }

    /// Moves the worktree to the batch's combined work, to the Tester's tests, or to the latest reproduction.
    fn land(&mut self, state: &RunState) -> RunInput {
        self.truth.source = match &state.batch {
            Some(batch) => batch.combined.clone().unwrap().source,
            None if let Some(moved) = &state.reopening.pending => moved.source.clone(),
            None if let Some(point) = &state.restoring => point.source.clone(),
            None if let Some(work) = state.work_to_adopt() => work.source.clone(),
            None if !state.is_analysing() => independent::to_commit(state).unwrap().clone(),
            None => state.analysis.reproduction_tries.last().unwrap().source.clone(),
        };
        RunInput::Landed
    }

    fn reproduce(&mut self) -> RunInput {
        let source = revision("bad", self.rng.u32(..));
        let objections = if self.draw_fault(2.) {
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

    /// Reports the state of the worktree, and any damage to the logs of this round's evidence.
    fn inspect(&mut self, state: &RunState) -> RunInput {
        let is_large = state.is_quick() && self.draw_fault(0.3);
        let overlooks_edits = self.defect == Some(InjectedDefect::OverlookEdits) || state.is_about_a_commit();
        let source = if overlooks_edits {
            state.source()
        } else {
            &self.truth.source
        };
        let round = state.round();
        let has_logs = round.replay.is_some() || round.proof.is_some();
        let mut damaged = Vec::new();
        if self.truth.logs_are_damaged && has_logs {
            damaged.push(String::new());
        }
        RunInput::Inspected(SourceInspection {
            source: source.clone(),
            damaged,
            changes: vec![],
            left_out: vec![],
            size: Some(ChangeSize {
                source: source.clone(),
                files: 1,
                lines: if is_large { 1000 } else { 1 },
                protected: Vec::new(),
            }),
        })
    }

    /// Draws the result of each independent test. If none fails, the checks pass on the source with the tests in it.
    fn try_independent_tests(&mut self, state: &RunState) -> RunInput {
        let mut written = independent::newly_written(state);
        written.retain(|new| state.independent_tests.still_held().all(|held| held.name != new.name));
        let mut tests: Vec<_> = state.independent_tests.still_held().cloned().collect();
        tests.extend(written.iter().map(|test| IndependentTest::dropped(test, "")));
        for test in &mut tests {
            let others = [
                IndependentResult::Fails,
                IndependentResult::Fails,
                IndependentResult::BehaviourChange,
                IndependentResult::Dropped,
            ];
            test.result = if self.draw_fault(1.) {
                pick(&mut self.rng, others)
            } else {
                IndependentResult::Proven
            };
        }
        let source = &state.source().tree;
        let nothing_fails = tests.iter().all(|test| test.result != IndependentResult::Fails);
        let to_commit = (nothing_fails && source.0.starts_with("good")).then(|| revision("good", self.rng.u32(..)));
        if let Some(result) = &to_commit {
            let passes = self.truth.passes.iter().filter(|(tree, _)| tree == source);
            let passes: Vec<_> = passes
                .map(|(_, command)| (result.tree.clone(), command.clone()))
                .collect();
            self.truth.passes.extend(passes);
        }
        RunInput::IndependentTestsTried(Box::new(IndependentProof {
            tests,
            to_commit,
            ..IndependentProof::default()
        }))
    }

    fn prove(&mut self) -> RunInput {
        if self.draw_fault(0.1) {
            return RunInput::Halted(Pause::SetupFailed(Box::default()));
        }
        let mut proof = ProofRecord::default();
        if self.draw_fault(0.2) {
            let message = format!("test {} fails", self.rng.u8(..3));
            proof.add_reason(ProofReasonCode::Regression, message, "");
        }
        if self.draw_fault(0.2) {
            let flag = CommandLineFlag::with("allow-test-change", "old");
            proof.add_reason_with_flags(ProofReasonCode::TestChanged, "old was edited", "", vec![flag]);
            proof.edited_tests.extend(self.rng.bool().then(|| "old".to_owned()));
        }
        RunInput::Proved(ProofPartResult::Tests(Box::new(proof)))
    }

    /// Combines the work of a batch. The result is good if every member's work is.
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
        let outcome = if let Some(last) = built.last()
            && self.draw_fault(0.5)
        {
            Err(vec![BatchEditOverlap {
                milestone: last.id.clone(),
                with: None,
                paths: Vec::new(),
            }])
        } else {
            Ok(CombinedBatchCommits {
                onto,
                source,
                steps: Vec::new(),
                unused: Vec::new(),
            })
        };
        let edited = if is_stale { vec![String::new()] } else { Vec::new() };
        RunInput::Combined { edited, outcome }
    }

    /// Draws what the sandbox denied, which is either one host or nothing.
    fn denials(&mut self) -> Vec<SandboxDenial> {
        if self.draw_fault(0.5) {
            vec![SandboxDenial::Host(format!("host{}.test", self.rng.u8(..4)))]
        } else {
            Vec::new()
        }
    }

    fn check(&mut self, state: &RunState, index: usize) -> RunInput {
        let check = state.checks_to_replay().swap_remove(index);
        let passes =
            state.source().tree.0.starts_with("good") && check.origin != CheckOrigin::Cited && !self.draw_fault(0.2);
        if passes {
            self.truth
                .passes
                .insert((state.source().tree.clone(), check.command.clone()));
        }
        if index == 0 {
            self.truth.logs_are_damaged = false;
        }
        let reports_success = passes || self.defect == Some(InjectedDefect::BelieveTheTester);
        let receipt = Receipt {
            command: check.command,
            exit_code: Some(if reports_success { 0 } else { 1 }),
            denials: if passes { Vec::new() } else { self.denials() },
            tail: self.rng.u8(..5).to_string(),
            ..Receipt::default()
        };
        RunInput::Checked(CheckResult {
            origin: check.origin,
            receipt,
            reused: false,
            flaky: Vec::new(),
        })
    }

    /// Ends the running attempt, and adds its cost and its time to the ground truth.
    fn attempt(&mut self, state: &RunState, is_cancelled: bool) -> RunInput {
        let launch = state.running().unwrap();
        let is_faulty = self.draw_fault(1.);
        let ending = if (is_cancelled || state.uninspected) && self.rng.bool() {
            AttemptEnding::Interrupted
        } else {
            agents::ending(&mut self.rng, state, launch, is_faulty)
        };
        let edits = if launch.role == Role::Builder && !launch.is_repair {
            self.builder_edits(state, launch)
        } else {
            AttemptEdits::none()
        };
        let is_unpriced = self.draw_fault(0.1);
        let cost_usd = if is_unpriced {
            None
        } else {
            Some(f64::from(self.rng.u8(..4)) / 4.)
        };
        let usage = AttemptUsage {
            cost_usd,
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

    /// Draws what a Builder leaves behind. A member of a batch does not change the run's own worktree.
    fn builder_edits(&mut self, state: &RunState, launch: &AttemptLaunch) -> AttemptEdits {
        let failure_weight = if self.builds_always_fail { 10. } else { 1. };
        let quality = if self.draw_fault(failure_weight) { "bad" } else { "good" };
        let changes_nothing = self.draw_fault(0.3);
        let source = if !changes_nothing {
            revision(quality, self.rng.u32(..))
        } else if launch.member.is_some() {
            state.source().clone()
        } else {
            self.truth.source.clone()
        };
        if launch.member.is_none() {
            self.truth.source = source.clone();
        }
        let scope_violation = self.draw_fault(0.3).then(|| ScopeViolation {
            paths: vec!["other".into()],
            kept_in: String::new(),
        });
        AttemptEdits::Kept {
            source,
            changes: Vec::new(),
            scope_violation,
        }
    }

    /// Draws what the rules hear next: a child's crash, a request to pause, or the result of `work`.
    fn next_input(&mut self, state: &RunState, work: &RunWork) -> RunInput {
        if self.draw_fault(0.1) {
            let crash = RunInput::Crashed(pick(&mut self.rng, SupervisedChild::ALL), String::new());
            match work {
                RunWork::Member(id, _) if self.rng.bool() => RunInput::Member(id.clone(), Box::new(crash)),
                _ => crash,
            }
        } else if self.draw_fault(0.1) {
            let timings = [
                PauseTiming::AfterStage,
                PauseTiming::AtBoundary,
                PauseTiming::ByFile,
                PauseTiming::Now,
            ];
            RunInput::PauseAsked(pick(&mut self.rng, timings))
        } else {
            self.perform(state, work)
        }
    }

    /// Submits a result for each attempt that a stop cut short, because such an attempt still answers.
    fn end_cancelled_attempts(
        &mut self,
        journal: &mut SimulatedJournal<RunState>,
        under_way: &[RunWork],
    ) -> SimulationResult {
        for work in under_way {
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
        Ok(())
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
            is_attended: false,
            is_quick: self.is_quick,
            adopted: self.adopted.clone().map(|source| AdoptedWork {
                source,
                changes: Vec::new(),
            }),
            reviews_a_named_change: false,
            follows: None,
            queued: None,
            posts_on: None,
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
        // The work is drawn even when the supervisor is dead.
        let work = self.rng.choice(journal.state.next());
        let Some(work) = work.filter(|_| self.supervisor_is_alive) else {
            let state = &journal.state;
            let is_done =
                state.step() == RunStep::Complete && (state.is_analysing() || state.lane().source == self.truth.source);
            if is_done {
                self.supervisor_is_alive = self.draw_fault(2.) && self.reopen(journal)?;
                return Ok(self.supervisor_is_alive && self.submit(journal, RunInput::Proceed)?);
            }
            self.handle_stop(journal)?;
            return Ok(true);
        };
        if self.draw_fault(0.08) {
            journal.crash();
            self.supervisor_is_alive = false;
            self.truth.agree_with(&journal.state)?;
            return Ok(true);
        }
        // A person who ignores the advice edits the worktree under a live run.
        if journal.state.running().is_none_or(|launch| launch.member.is_some()) && self.draw_fault(0.05) {
            self.truth.source = revision("bad", self.rng.u32(..));
        }
        if self.draw_fault(0.05) {
            self.type_command(journal, "autocode revise --feedback Live")?;
            return Ok(true);
        }
        let under_way = journal.state.next();
        let input = self.next_input(&journal.state, &work);
        let is_interruption = matches!(input, RunInput::Crashed(..) | RunInput::PauseAsked(_));
        self.submit(journal, input)?;
        if is_interruption && !journal.state.driven {
            self.end_cancelled_attempts(journal, &under_way)?;
        }
        Ok(true)
    }
}
