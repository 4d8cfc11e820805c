//! The state of a fix loop, and how each input and event moves it.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::chain::ChainEnd;
use super::contract::{FixContract, Fixer};
use super::finding::ScanFinding;
use super::plan::out_of;
use super::policy::{FixAmounts, FixPolicy};
use super::record::{FixAttempt, FixChange, FixRecord, RejectionCause};
use crate::model::control::Control;
use crate::model::machine::{Machine, Refusal};
use crate::model::restart::RestartPolicy;
use crate::model::spelling::spelled;
use crate::model::stop::{Stop, WayOn};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Start {
    pub project: String,
    /// A digest of what every invocation must have in common.
    pub inputs: String,
    /// The id and the fingerprint of the one finding that a saved proposal is for.
    pub only: Option<(String, String)>,
}

#[derive(Clone, Debug, Default)]
pub struct FixLoop {
    pub start: Start,
    pub policy: FixPolicy,
    /// Without its findings.
    pub baseline: Option<Baseline>,
    /// The digest and the findings of the last tree that was accepted.
    pub inventory: String,
    pub findings: Vec<ScanFinding>,
    pub attempts: Vec<FixAttempt>,
    /// The attempt under way.
    pub open: Option<FixContract>,
    /// From the baseline to the last tree that was accepted.
    pub changes: BTreeMap<String, FixChange>,
    pub spent: FixAmounts,
    pub stop: Option<FixStop>,
    /// The attempts that each fingerprint was alone in, and that count against it.
    pub(super) rejections: BTreeMap<String, Vec<usize>>,
    /// The parts of rejected batches. They are taken in order, so that a limit meets the smallest.
    pub(super) parts: Vec<(Fixer, BTreeSet<String>)>,
    /// The attempts before this invocation.
    pub(super) earlier: usize,
    /// A person has asked for a stop once the attempt under way is judged.
    is_pausing: bool,
    /// The restarts of its actors in this invocation.
    crashes: u32,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Baseline {
    pub inventory: String,
    /// Submodules and nested repositories, which are carried along and never changed.
    pub nested: Vec<String>,
    /// Secrets that are not committed.
    pub private: Vec<String>,
    pub findings: Vec<ScanFinding>,
    pub milliseconds: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FixStop {
    pub reason: FixStopReason,
    pub detail: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FixStopReason {
    Satisfied,
    ManualWorkOnly,
    NoGo,
    NoImprovement,
    RepeatedCause,
    BudgetExhausted,
    UnsafeVerifier,
    ScanFailed,
    EngineFailed,
    StaleProposal,
    Interrupted,
    Cancelled,
    Fault,
}

pub enum Input {
    Begin(Box<FixPolicy>),
    Surveyed(Baseline),
    /// With the candidate's findings if it was accepted, and a stop if nothing more can be tried now.
    Judged(Box<FixRecord>, Vec<ScanFinding>, Option<FixStop>),
    Halted(FixStop),
    /// The work was stopped after so many milliseconds, as the loop's time ran out.
    TimedOut(u64),
    Asked(Control),
    Crashed(String),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    Began(Box<FixPolicy>),
    Surveyed(Baseline),
    Contracted(Box<FixContract>),
    /// `gone` are ids.
    Judged {
        attempt: Box<FixAttempt>,
        gone: BTreeSet<String>,
        new: Vec<ScanFinding>,
    },
    /// Milliseconds of work that was cut off.
    Spent(u64),
    PauseAsked,
    Crashed(String),
    Stopped(FixStop),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Work {
    Survey,
    Attempt(usize),
}

impl FixStopReason {
    pub fn because(self, detail: impl Into<String>) -> FixStop {
        FixStop { reason: self, detail: detail.into() }
    }

    /// Whether the loop came to an end of its own, and was not kept from one.
    pub fn is_a_verdict(self) -> bool {
        use FixStopReason::*;
        matches!(self, Satisfied | ManualWorkOnly | NoGo | NoImprovement | RepeatedCause | BudgetExhausted)
    }
}

impl From<&FixStop> for Stop {
    fn from(stop: &FixStop) -> Stop {
        let cause = stop.detail.clone();
        match stop.reason {
            FixStopReason::Satisfied => Stop::complete(Some(cause)),
            FixStopReason::Cancelled => Stop::cancelled(cause),
            FixStopReason::Interrupted => Stop::paused(cause),
            reason => {
                let way_on = if reason.is_a_verdict() { WayOn::Ended } else { WayOn::Resume };
                Stop { status: spelled(&reason).to_uppercase(), cause: Some(cause), way_on }
            }
        }
    }
}

impl Machine for FixLoop {
    type Start = Start;
    type Input = Input;
    type Event = Event;
    type Work = Work;

    fn new(_: Timestamp, start: Start) -> Self {
        FixLoop { start, ..FixLoop::default() }
    }

    fn decide(&self, now: Timestamp, input: Input) -> Result<Vec<Event>, Refusal> {
        let mut events = match input {
            Input::Begin(_) if self.is_cancelled() => return Err(Refusal("This fix was cancelled.".to_owned())),
            Input::Begin(policy) => vec![Event::Began(policy)],
            Input::Surveyed(_) if self.baseline.is_some() => return Err(Refusal("there is a baseline".to_owned())),
            Input::Surveyed(baseline) => vec![Event::Surveyed(baseline)],
            Input::Judged(record, findings, stop) => match self.judged(*record, findings) {
                Ok(event) => [event].into_iter().chain(stop.map(Event::Stopped)).collect(),
                Err(why) => vec![Event::Stopped(FixStopReason::Fault.because(format!("A record was refused: {why}.")))],
            },
            Input::Halted(_) | Input::Crashed(_) if self.stop.is_some() => Vec::new(),
            Input::TimedOut(milliseconds) => {
                let needed = FixAmounts { milliseconds: u64::MAX, ..FixAmounts::default() };
                vec![
                    Event::Spent(milliseconds),
                    Event::Stopped(out_of(&self.policy.limits.exceeded_by(needed).unwrap_or_default())),
                ]
            }
            Input::Halted(stop) => vec![Event::Stopped(stop)],
            Input::Asked(Control::Pause) if self.stop.is_some() || self.is_pausing => Vec::new(),
            Input::Asked(Control::Pause) => vec![Event::PauseAsked],
            Input::Asked(Control::Cancel) if self.has_stopped_for(FixStopReason::Satisfied) => {
                return Err(Refusal("This fix is complete, so there is nothing to cancel.".to_owned()));
            }
            Input::Asked(Control::Cancel) => {
                vec![Event::Stopped(FixStopReason::Cancelled.because(Control::Cancel.cause()))]
            }
            Input::Crashed(error) if RestartPolicy::default().allows(self.crashes) => vec![Event::Crashed(error)],
            Input::Crashed(error) => {
                vec![Event::Stopped(FixStopReason::Fault.because(format!("The runner failed: {error}")))]
            }
        };
        // An attempt that ends just after a cancellation is recorded, but its stop must not replace that one.
        if self.is_cancelled() {
            events.retain(|event| !matches!(event, Event::Stopped(_)));
        }
        let mut ahead = self.clone();
        for event in &events {
            ahead.apply(now, event);
        }
        if ahead.stop.is_none() && ahead.open.is_none() && ahead.baseline.is_some() {
            events.push(match ahead.plan() {
                Ok(_) if ahead.is_pausing => Event::Stopped(FixStopReason::Interrupted.because(Control::Pause.cause())),
                Ok(contract) => Event::Contracted(contract.into()),
                Err(stop) => Event::Stopped(stop),
            });
        }
        Ok(events)
    }

    fn apply(&mut self, _: Timestamp, event: &Event) {
        match event {
            Event::Began(policy) => {
                self.policy = *policy.clone();
                self.stop = None;
                self.is_pausing = false;
                self.crashes = 0;
                self.earlier = self.attempts.len();
                // A person may have mended these since.
                let stands = |at: &usize| {
                    !matches!(
                        self.attempts[*at].record.cause,
                        Some(RejectionCause::Policy | RejectionCause::Budget | RejectionCause::NoReport)
                    )
                };
                self.rejections.values_mut().for_each(|attempts| attempts.retain(stands));
            }
            Event::Surveyed(baseline) => {
                let baseline = self.baseline.insert(baseline.clone());
                (self.inventory, self.findings) = (baseline.inventory.clone(), std::mem::take(&mut baseline.findings));
                self.spent.milliseconds += baseline.milliseconds;
            }
            Event::Contracted(contract) => self.open = Some(*contract.clone()),
            Event::Judged { attempt, gone, new } => {
                self.charge(attempt);
                self.remember(attempt);
                self.replace_findings(gone, new);
                self.attempts.extend([*attempt.clone()]);
                self.open = None;
            }
            Event::Spent(milliseconds) => self.spent.milliseconds += milliseconds,
            Event::PauseAsked => self.is_pausing = true,
            Event::Crashed(_) => self.crashes += 1,
            Event::Stopped(stop) => self.stop = Some(stop.clone()),
        }
    }

    fn input_for(message: Value) -> Option<Input> {
        serde_json::from_value(message).ok().map(Input::Asked)
    }

    fn next(&self) -> Vec<Work> {
        match (&self.stop, &self.baseline, &self.open) {
            (None, None, _) => vec![Work::Survey],
            (None, _, Some(contract)) => vec![Work::Attempt(contract.attempt)],
            _ => Vec::new(),
        }
    }
}

impl FixLoop {
    pub fn first_inventory(&self) -> &str {
        self.baseline.as_ref().map_or("", |baseline| &baseline.inventory)
    }

    pub fn is_cancelled(&self) -> bool {
        self.has_stopped_for(FixStopReason::Cancelled)
    }

    fn has_stopped_for(&self, reason: FixStopReason) -> bool {
        self.stop.as_ref().is_some_and(|stop| stop.reason == reason)
    }

    fn judged(&self, record: FixRecord, findings: Vec<ScanFinding>) -> Result<Event, String> {
        let id = self.attempts.last().map_or(self.first_inventory(), |last| &last.id);
        let attempt = Box::new(FixAttempt::link(id, self.open.clone().ok_or("no attempt is under way")?, record));
        ChainEnd { count: self.attempts.len(), id, inventory: &self.inventory }.admits(&attempt)?;
        if attempt.accepted().is_none() {
            return Ok(Event::Judged { attempt, gone: BTreeSet::new(), new: Vec::new() });
        }
        // A fix can change with another file than its target, and leave the finding's id as it was.
        let mut gone: BTreeMap<_, _> = self.findings.iter().map(|finding| (finding.id.clone(), finding)).collect();
        let mut is_known =
            |finding: &ScanFinding| gone.get(&finding.id) == Some(&finding) && gone.remove(&finding.id).is_some();
        let new = findings.into_iter().filter(|finding| !is_known(finding)).collect();
        Ok(Event::Judged { attempt, gone: gone.into_keys().collect(), new })
    }

    fn charge(&mut self, attempt: &FixAttempt) {
        self.spent.attempts += 1;
        self.spent.milliseconds += attempt.record.milliseconds;
        self.spent.micro_usd += attempt.record.execution.as_ref().and_then(|launch| launch.micro_usd).unwrap_or(0);
        let Some(candidate) = attempt.accepted() else { return };
        for change in &candidate.changes {
            self.changes.entry(change.path.clone()).or_insert(change.clone()).after = change.after.clone();
        }
        self.inventory.clone_from(&candidate.inventory);
        self.spent.files = self.changes.len() as u64;
        self.spent.lines += candidate.lines;
        self.spent.bytes += candidate.bytes;
    }

    /// A batch that is rejected is split: into the suspects and the rest, or else in half.
    fn remember(&mut self, FixAttempt { contract, record, .. }: &FixAttempt) {
        let batch: Vec<_> = contract.findings.iter().map(|finding| finding.fingerprint.clone()).collect();
        self.parts.iter_mut().for_each(|(_, part)| batch.iter().for_each(|one| _ = part.remove(one)));
        self.parts.retain(|(_, part)| !part.is_empty());
        match (record.cause, &batch[..]) {
            (None | Some(RejectionCause::Interrupted), _) => {}
            (_, [only]) => self.rejections.entry(only.clone()).or_default().push(self.attempts.len()),
            _ => {
                let suspects: BTreeSet<_> = record.suspects.iter().collect();
                let (mut later, mut sooner): (Vec<_>, Vec<_>) =
                    batch.into_iter().partition(|one| suspects.contains(one));
                if later.is_empty() || sooner.is_empty() {
                    sooner.append(&mut later);
                    // A rule that is unsafe once tends to be so again, so its fixes stay together while they can.
                    let (all, half) = (&contract.findings, sooner.len() / 2);
                    let seams = (1..all.len()).filter(|at| all[at - 1].assertion != all[*at].assertion);
                    later = sooner.split_off(seams.min_by_key(|at| at.abs_diff(half)).unwrap_or(half));
                }
                self.parts.extend([sooner, later].map(|part| (contract.fixer, part.into_iter().collect())));
            }
        }
    }

    fn replace_findings(&mut self, gone: &BTreeSet<String>, new: &[ScanFinding]) {
        let (old, kept): (Vec<_>, _) = self.findings.drain(..).partition(|finding| gone.contains(&finding.id));
        self.findings = [kept, new.to_vec()].concat();
        self.findings.sort_by(|one, other| (&one.target, one.line).cmp(&(&other.target, other.line)));
        // When one of several on identical lines closes, the others move up and take each other's fingerprints.
        let left: BTreeSet<_> = new.iter().map(|finding| &finding.fingerprint).collect();
        let thinned: BTreeSet<_> =
            old.iter().filter(|one| !left.contains(&one.fingerprint)).map(|one| &one.place).collect();
        for finding in old.iter().filter(|finding| thinned.contains(&finding.place)) {
            self.rejections.remove(&finding.fingerprint);
        }
    }
}
