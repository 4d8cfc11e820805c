//! How each input and event moves a fix loop.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::chain::LastFixAttemptLink;
use super::contract::FixContract;
use super::finding::{ScanFinding, ScanFindingSummary};
use super::policy::{FixBudgetAmounts, FixPolicy};
use super::record::{FixAttempt, FixRecord, FixRejectionCause, RejectedTry};
use super::selection;
use super::state::FixBaseline;
pub use super::state::{FixStart, FixState};
pub use super::stop::FixStopReason;
use super::stop::{FixStop, out_of};
use crate::model::control::ControlRequest;
use crate::model::machine::{InputRefusal, Machine};
use crate::model::restart::{ActorFailure, RestartCounts, RestartPolicy};

/// What the loop is told by the command line, by its work and by its supervisor.
pub enum FixInput {
    Begin(Box<FixPolicy>),
    Surveyed(FixBaseline),
    /// An attempt has ended. It comes with the candidate's findings if that was accepted, and with a stop if nothing
    /// more can be tried now.
    Judged(Box<FixRecord>, Vec<ScanFinding>, Option<FixStop>),
    Halted(FixStop),
    /// The work was stopped after so many milliseconds, as the loop's time ran out.
    TimedOut(u64),
    Asked(ControlRequest),
    Crashed(ActorFailure),
}

/// One entry of a loop's journal.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FixEvent {
    Began(Box<FixPolicy>),
    Surveyed(FixBaseline),
    Contracted(Box<FixContract>),
    /// An attempt has ended. `gone` holds the ids of the findings that it removed.
    Judged {
        attempt: Box<FixAttempt>,
        gone: BTreeSet<String>,
        new: Vec<ScanFinding>,
    },
    /// Milliseconds of work that was cut off.
    Spent(u64),
    PauseAsked,
    Crashed(ActorFailure),
    Stopped(FixStop),
}

/// The work that a loop can have due: the first scan, or the attempt with this number.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum FixWork {
    Survey,
    Attempt(usize),
}

impl Machine for FixState {
    type Start = FixStart;
    type Input = FixInput;
    type Event = FixEvent;
    type Work = FixWork;

    fn new(_: Timestamp, start: FixStart) -> Self {
        FixState {
            start,
            ..FixState::default()
        }
    }

    fn decide(&self, now: Timestamp, input: FixInput) -> Result<Vec<FixEvent>, InputRefusal> {
        let mut events = match input {
            FixInput::Begin(_) if self.is_cancelled() => {
                return Err(InputRefusal("This fix was cancelled.".to_owned()));
            }
            FixInput::Begin(policy) => vec![FixEvent::Began(policy)],
            FixInput::Surveyed(_) if self.baseline.is_some() => {
                return Err(InputRefusal("there is a baseline".to_owned()));
            }
            FixInput::Surveyed(baseline) => vec![FixEvent::Surveyed(baseline)],
            FixInput::Judged(record, findings, stop) => match self.judged(*record, findings) {
                Ok(event) => match stop {
                    Some(stop) => vec![event, FixEvent::Stopped(stop)],
                    None => vec![event],
                },
                Err(why) => vec![FixEvent::Stopped(
                    FixStopReason::Fault.because(format!("A record was refused: {why}.")),
                )],
            },
            FixInput::Halted(_) | FixInput::Crashed(_) if self.stop.is_some() => Vec::new(),
            FixInput::TimedOut(milliseconds) => {
                let needed = FixBudgetAmounts {
                    milliseconds: u64::MAX,
                    ..FixBudgetAmounts::default()
                };
                let limit = self.policy.limits.exceeded_by(needed).unwrap_or_default();
                vec![FixEvent::Spent(milliseconds), FixEvent::Stopped(out_of(&limit))]
            }
            FixInput::Halted(stop) => vec![FixEvent::Stopped(stop)],
            FixInput::Asked(ControlRequest::Pause) if self.stop.is_some() || self.is_pausing => Vec::new(),
            FixInput::Asked(ControlRequest::Pause) => vec![FixEvent::PauseAsked],
            FixInput::Asked(ControlRequest::Cancel)
                if self.stop.as_ref().is_some_and(|stop| stop.reason.is_a_verdict()) =>
            {
                return Err(InputRefusal(
                    "This fix has ended, so there is nothing to cancel.".to_owned(),
                ));
            }
            FixInput::Asked(ControlRequest::Cancel) => {
                vec![FixEvent::Stopped(
                    FixStopReason::Cancelled.because(ControlRequest::Cancel.cause()),
                )]
            }
            FixInput::Crashed(failure) if RestartPolicy::default().allows(self.restarts.total()) => {
                vec![FixEvent::Crashed(failure)]
            }
            FixInput::Crashed(failure) => {
                vec![FixEvent::Stopped(
                    FixStopReason::Fault.because(format!("The runner failed: {failure}")),
                )]
            }
        };
        // An attempt that ends just after a cancellation is recorded, but its stop must not replace that one.
        if self.is_cancelled() {
            events.retain(|event| !matches!(event, FixEvent::Stopped(_)));
        }
        let mut ahead = self.clone();
        for event in &events {
            ahead.apply(now, event);
        }
        if ahead.stop.is_none() && ahead.open.is_none() && ahead.baseline.is_some() {
            events.push(match ahead.plan() {
                Ok(_) if ahead.is_pausing => {
                    FixEvent::Stopped(FixStopReason::Interrupted.because(ControlRequest::Pause.cause()))
                }
                Ok(contract) => FixEvent::Contracted(contract.into()),
                Err(stop) => FixEvent::Stopped(stop),
            });
        }
        Ok(events)
    }

    fn apply(&mut self, _: Timestamp, event: &FixEvent) {
        match event {
            FixEvent::Began(policy) => {
                self.policy = *policy.clone();
                self.stop = None;
                self.is_pausing = false;
                self.restarts = RestartCounts::default();
                self.earlier_attempts = self.attempts.len();
                self.forget_mendable_rejections();
            }
            FixEvent::Surveyed(baseline) => {
                let baseline = self.baseline.insert(baseline.clone());
                self.inventory = baseline.inventory.clone();
                self.findings = std::mem::take(&mut baseline.findings);
                self.spent.milliseconds += baseline.milliseconds;
            }
            FixEvent::Contracted(contract) => self.open = Some(*contract.clone()),
            FixEvent::Judged { attempt, gone, new } => {
                self.charge(attempt);
                self.note_outcome(attempt);
                self.replace_findings(gone, new);
                self.attempts.push(*attempt.clone());
                self.open = None;
            }
            FixEvent::Spent(milliseconds) => self.spent.milliseconds += milliseconds,
            FixEvent::PauseAsked => self.is_pausing = true,
            FixEvent::Crashed(failure) => self.restarts.charge(failure),
            FixEvent::Stopped(stop) => self.stop = Some(stop.clone()),
        }
    }

    fn input_for(message: Value) -> Option<FixInput> {
        serde_json::from_value(message).ok().map(FixInput::Asked)
    }

    fn next(&self) -> Vec<FixWork> {
        match (&self.stop, &self.baseline, &self.open) {
            (None, None, _) => vec![FixWork::Survey],
            (None, _, Some(contract)) => vec![FixWork::Attempt(contract.attempt)],
            _ => Vec::new(),
        }
    }
}

impl FixState {
    fn judged(&self, record: FixRecord, mut findings: Vec<ScanFinding>) -> Result<FixEvent, String> {
        let id = self.attempts.last().map_or(self.first_inventory(), |last| &last.id);
        let contract = self.open.clone().ok_or("no attempt is under way")?;
        let attempt = Box::new(FixAttempt::link(id, contract, record));
        let chain_end = LastFixAttemptLink {
            count: self.attempts.len(),
            id,
            inventory: &self.inventory,
        };
        chain_end.admits(&attempt)?;
        if attempt.accepted().is_none() {
            return Ok(FixEvent::Judged {
                attempt,
                gone: BTreeSet::new(),
                new: Vec::new(),
            });
        }
        selection::carry_over(&self.findings, attempt.carried(), &mut findings);
        // A fix can change with another file than its target, and leave the finding's id as it was.
        let mut gone: BTreeMap<_, _> = self
            .findings
            .iter()
            .map(|finding| (finding.id.clone(), finding))
            .collect();
        let mut new = Vec::new();
        for finding in findings {
            if gone.get(&finding.id) == Some(&&finding) {
                gone.remove(&finding.id);
            } else {
                new.push(finding);
            }
        }
        Ok(FixEvent::Judged {
            attempt,
            gone: gone.into_keys().collect(),
            new,
        })
    }

    fn charge(&mut self, attempt: &FixAttempt) {
        self.spent.attempts += 1;
        self.spent.milliseconds += attempt.record.milliseconds;
        self.spent.micro_usd += attempt
            .record
            .launches()
            .filter_map(|launch| launch.micro_usd)
            .sum::<u64>();
        let Some(candidate) = attempt.accepted() else { return };
        for change in &candidate.changes {
            let since_the_baseline = self
                .changes
                .entry(change.path.clone())
                .or_insert_with(|| change.clone());
            since_the_baseline.after = change.after.clone();
        }
        self.inventory.clone_from(&candidate.inventory);
        self.spent.files = self.changes.len() as u64;
        self.spent.lines += candidate.lines;
        self.spent.bytes += candidate.bytes;
    }

    /// A person may have changed the policy, a limit, the test command or the engine since the last invocation.
    fn forget_mendable_rejections(&mut self) {
        let is_mendable = |tried: RejectedTry| match tried.cause {
            FixRejectionCause::Policy | FixRejectionCause::Budget | FixRejectionCause::NoReport => true,
            // An agent's suggestion is not paid for twice.
            FixRejectionCause::Untested => !tried.contract.fixer.is_a_model(),
            _ => false,
        };
        for (fingerprint, attempts) in &mut self.rejections {
            attempts.retain(|at| !self.attempts[*at].rejection_of(fingerprint).is_some_and(is_mendable));
        }
    }

    /// A rejection counts against a finding that was left out of its attempt, or was alone in it. A rejected batch is
    /// split in two, unless the fix to blame was found and left out.
    fn note_outcome(&mut self, attempt: &FixAttempt) {
        let FixAttempt { contract, record, .. } = attempt;
        for (_, part) in &mut self.split_batches {
            for finding in &contract.findings {
                part.remove(&finding.fingerprint);
            }
        }
        self.split_batches.retain(|(_, part)| !part.is_empty());
        let left_out = record
            .left_out
            .iter()
            .filter(|(_, own)| own.cause != FixRejectionCause::Deferred);
        let mut rejected: Vec<_> = left_out.map(|(fingerprint, _)| fingerprint).collect();
        let is_explained = record
            .suspects
            .iter()
            .any(|suspect| record.left_out.contains_key(suspect));
        if !matches!(record.cause, None | Some(FixRejectionCause::Interrupted)) && !is_explained {
            match Vec::from_iter(attempt.carried())[..] {
                [] => {}
                [only] => rejected.push(&only.fingerprint),
                ref several => {
                    for part in split_batch(several, &record.suspects) {
                        self.split_batches.push((contract.fixer, part.into_iter().collect()));
                    }
                }
            }
        }
        for fingerprint in rejected {
            let rejections = self.rejections.entry(fingerprint.clone()).or_default();
            rejections.push(self.attempts.len());
        }
    }

    fn replace_findings(&mut self, gone: &BTreeSet<String>, new: &[ScanFinding]) {
        let (old, kept): (Vec<_>, _) = self.findings.drain(..).partition(|finding| gone.contains(&finding.id));
        self.findings = [kept, new.to_vec()].concat();
        self.findings
            .sort_by(|left, right| (&left.target, left.line).cmp(&(&right.target, right.line)));
        // When one of several on identical lines closes, the others move up and take each other's fingerprints.
        let remaining: BTreeSet<_> = new.iter().map(|finding| &finding.fingerprint).collect();
        let closed = old.iter().filter(|finding| !remaining.contains(&finding.fingerprint));
        let places_with_fewer: BTreeSet<_> = closed.map(|finding| &finding.place).collect();
        for finding in old.iter().filter(|finding| places_with_fewer.contains(&finding.place)) {
            self.rejections.remove(&finding.fingerprint);
        }
    }
}

/// The fingerprints of a rejected batch in two parts, in the order in which they are to be tried. The suspects come
/// last. If they are none or all of the batch, it is cut near its middle.
fn split_batch(findings: &[&ScanFindingSummary], suspects: &[String]) -> [Vec<String>; 2] {
    let suspects: BTreeSet<_> = suspects.iter().collect();
    let mut batch: Vec<_> = findings.iter().map(|finding| finding.fingerprint.clone()).collect();
    let suspected = batch
        .iter()
        .filter(|fingerprint| suspects.contains(fingerprint))
        .count();
    if 0 < suspected && suspected < batch.len() {
        let (later, sooner) = batch
            .into_iter()
            .partition(|fingerprint| suspects.contains(fingerprint));
        return [sooner, later];
    }
    // A rule that is unsafe once tends to be so again, so its fixes stay together while they can.
    let half = batch.len() / 2;
    let rule_starts = (1..findings.len()).filter(|at| findings[at - 1].assertion != findings[*at].assertion);
    let cut = rule_starts.min_by_key(|at| at.abs_diff(half)).unwrap_or(half);
    let later = batch.split_off(cut);
    [batch, later]
}
