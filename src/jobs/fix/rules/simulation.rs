//! Plays seeded piles of findings through the rules, with fixes that overlap, fail and are interrupted.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::chain;
use super::class::RiskClass;
use super::contract::{FixContract, FixerKind};
use super::finding::{self, ByteEdit, RawScanFinding, ScanFinding, SuggestedFix};
use super::machine::{FixInput, FixWork};
use super::policy::{FixBudgetAmounts, FixPolicy};
use super::record::{
    FileModeAndDigest, FixAttempt, FixCandidate, FixChange, FixOutcome, FixRecord, FixRejectionCause, FixVerification,
    FixerLaunchRecord, LeftOutFix,
};
use super::state::{FixBaseline, FixStart, FixState};
use super::stop::FixStopReason;
use crate::model::machine::Machine;
use crate::model::restart::ActorFailure;
use crate::model::settings::Route;

/// A project whose faults are known by number. A third of them come with no fix, and fixing one in `bad` breaks a
/// test.
struct SimulatedProject {
    left: BTreeSet<usize>,
    bad: BTreeSet<usize>,
}

impl SimulatedProject {
    fn scan(&self) -> Vec<ScanFinding> {
        let raw_finding = |(line, &number): (usize, &usize)| {
            let path = format!("{}.py", number % 4);
            let bytes = number..number + 5;
            let edit = ByteEdit {
                path: path.clone(),
                sha256: String::new(),
                bytes,
                text: String::new(),
            };
            RawScanFinding {
                assertion: format!("lint/{number}"),
                target: Some(path),
                at: Some((line, 0)),
                fix: (number % 3 > 0).then(|| SuggestedFix::Edits(vec![edit])),
                ..RawScanFinding::default()
            }
        };
        finding::name(self.left.iter().enumerate().map(raw_finding).collect(), |_| None)
    }

    /// With `finds_culprits`, the bad fixes of a batch are left out of it, as scans can do.
    fn attempt(&mut self, contract: &FixContract, finds_culprits: bool) -> FixInput {
        let mut numbers: Vec<usize> = contract
            .findings
            .iter()
            .map(|finding| finding.assertion[5..].parse().unwrap())
            .collect();
        let contract_hash = contract.hash();
        let reason = "why".to_owned();
        let launch = FixerLaunchRecord {
            contract_hash: contract_hash.clone(),
            model: None,
            output_sha256: None,
            micro_usd: None,
        };
        let execution = (contract.fixer == FixerKind::Agent).then_some(launch);
        let mut record = FixRecord {
            contract_hash,
            reason,
            execution,
            cause: Some(FixRejectionCause::Regression),
            ..FixRecord::default()
        };
        if finds_culprits && numbers.iter().any(|number| !self.bad.contains(number)) {
            for (finding, _) in contract
                .findings
                .iter()
                .zip(&numbers)
                .filter(|(_, number)| self.bad.contains(number))
            {
                let left_out = LeftOutFix {
                    cause: FixRejectionCause::NewFindings,
                    reason: record.reason.clone(),
                };
                record.left_out.insert(finding.fingerprint.clone(), left_out);
            }
            numbers.retain(|number| !self.bad.contains(number));
        }
        if numbers.iter().all(|number| !self.bad.contains(number)) {
            self.left.retain(|number| !numbers.contains(number));
            let inventory = format!("{:?}", self.left);
            let after = FileModeAndDigest {
                mode: 0,
                sha256: String::new(),
            };
            let changes = vec![FixChange {
                path: "a".into(),
                before: None,
                after,
            }];
            record.verification = Some(FixVerification {
                candidate: inventory.clone(),
                ..FixVerification::default()
            });
            record.candidate = Some(FixCandidate {
                inventory,
                class: RiskClass::R1,
                changes,
                lines: 1,
                bytes: 1,
            });
            record.outcome = FixOutcome::Accepted;
            record.cause = None;
        }
        FixInput::Judged(record.into(), self.scan(), None)
    }
}

fn play(seed: u64) -> (FixState, SimulatedProject) {
    let mut rng = fastrand::Rng::with_seed(seed);
    let left: BTreeSet<_> = (0..rng.usize(1..30)).map(|_| rng.usize(..60)).collect();
    let mut project = SimulatedProject {
        bad: left.iter().copied().filter(|_| rng.u8(..5) == 0).collect(),
        left,
    };
    let mut state = FixState::new(Timestamp::UNIX_EPOCH, FixStart::default());
    let mut attempts = 0;
    let unfinished = [
        FixStopReason::Interrupted,
        FixStopReason::Fault,
        FixStopReason::BudgetExhausted,
    ];
    for step in 0.. {
        assert!(step < 2000, "seed {seed} does not end");
        let has_untried = project.scan().iter().any(|finding| state.fixer_for(finding).is_ok());
        let input = match (
            state.next().pop(),
            state.stop.as_ref().map(|stop| stop.reason),
            rng.u8(..12),
        ) {
            (_, Some(reason), _) if !unfinished.contains(&reason) && !has_untried => break,
            _ if step == 0 || state.stop.is_some() => {
                attempts += rng.u64(1..9);
                let limits = FixBudgetAmounts {
                    attempts,
                    ..FixBudgetAmounts::default()
                };
                FixInput::Begin(
                    FixPolicy {
                        limits,
                        route: Some(Route::default()),
                        ..FixPolicy::default()
                    }
                    .into(),
                )
            }
            (.., 0) => FixInput::Crashed(ActorFailure::default()),
            (.., 1) => FixInput::Halted(FixStopReason::Interrupted.because("")),
            (Some(FixWork::Survey), ..) => FixInput::Surveyed(FixBaseline {
                inventory: "first".into(),
                findings: project.scan(),
                ..FixBaseline::default()
            }),
            _ => project.attempt(state.open.as_ref().unwrap(), rng.bool()),
        };
        let events = state.decide(Timestamp::UNIX_EPOCH, input).unwrap();
        for event in &events {
            state.apply(Timestamp::UNIX_EPOCH, event);
        }
        assert!(state.spent.attempts <= attempts, "seed {seed}");
    }
    (state, project)
}

#[test]
fn every_good_fix_is_taken_and_every_bad_one_keeps_its_reason() {
    for seed in 0..100 {
        let (state, project) = play(seed);
        assert_eq!(project.left, project.bad, "seed {seed}");
        assert!(state.findings.len() == project.bad.len(), "seed {seed}");
        assert!(
            state
                .findings
                .iter()
                .all(|finding| state.fixer_for(finding).unwrap_err().ends_with("rejected: why")),
            "seed {seed}"
        );
        assert_eq!(
            chain::validate("first", &state.attempts, &state.inventory),
            Ok(()),
            "seed {seed}"
        );
    }
}

#[test]
fn a_missing_repeated_reordered_or_cross_linked_record_is_refused() {
    let by_agents = |state: &FixState| {
        let accepted =
            |at: &usize| state.attempts[*at].record.execution.is_some() && state.attempts[*at].accepted().is_some();
        (0..state.attempts.len()).filter(accepted).collect::<Vec<_>>()
    };
    let state = (0..)
        .map(|seed| play(seed).0)
        .find(|state| by_agents(state).len() > 1)
        .unwrap();
    let first = by_agents(&state)[0];
    let second = by_agents(&state)[1];
    let theirs = &state.attempts[second].record;
    let refused = |why: &str, spoil: &dyn Fn(&mut Vec<FixAttempt>)| {
        let mut attempts = state.attempts.clone();
        spoil(&mut attempts);
        let said = chain::validate("first", &attempts, &state.inventory).unwrap_err();
        assert!(said.contains(why), "{said}");
    };
    refused("is missing", &|all| {
        all.remove(first);
    });
    refused("one is missing", &|all| all.truncate(second));
    refused("repeats", &|all| all.insert(first, all[first].clone()));
    refused("out of order", &|all| all.swap(first, second));
    refused("another contract", &|all| all[first].record = theirs.clone());
    refused("has another's", &|all| {
        all[first].record.execution = theirs.execution.clone()
    });
    refused("another candidate", &|all| {
        all[first].record.verification = theirs.verification.clone()
    });
    refused("no verified candidate", &|all| all[first].record.verification = None);
    refused("was changed", &|all| all[first].record.reason.push('!'));
}
