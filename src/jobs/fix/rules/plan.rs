//! What the loop tries next, when it stops, and why each finding that is left remains.

use super::class::RiskClass;
use super::contract::{FixContract, FixerKind};
use super::finding::{FixGrade, ScanFinding};
use super::next_contract;
use super::policy::FixBudgetAmounts;
use super::record::{FixAttempt, FixRecord, FixRejectionCause, RejectedTry};
use super::state::FixState;
use super::stop::{FixStop, FixStopReason, out_of};

/// An agent's tries at one finding, if each fails in a new way.
const MAX_TRIES: usize = 3;
/// An agent's attempts in a row that may fail in the same way, whatever their findings.
const MAX_STREAK: usize = 4;

/// Where a finding comes in the order of work. The least is first, by these fields in turn.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct FindingPriority {
    /// A no-go finding may not remain, and so comes first.
    may_remain: bool,
    fixer: FixerKind,
    /// All classes up to R2 count as R2, so that they can share a batch.
    class: RiskClass,
}

impl FixState {
    /// The findings that the loop is about.
    pub fn wanted(&self) -> impl Iterator<Item = &ScanFinding> {
        // A saved proposal is for one finding, which its first accepted change has closed.
        self.findings.iter().filter(|finding| match &self.start.only {
            Some((id, _)) => self.changes.is_empty() && finding.id == *id,
            None => !finding.is_passed_over,
        })
    }

    /// The rejections that count against a finding, oldest first.
    pub fn rejections_of<'a>(&'a self, fingerprint: &'a str) -> impl Iterator<Item = RejectedTry<'a>> {
        let attempts = self.rejections.get(fingerprint).into_iter().flatten();
        attempts.filter_map(|at| self.attempts[*at].rejection_of(fingerprint))
    }

    /// Who tries it next, or why nobody does.
    pub fn fixer_for(&self, finding: &ScanFinding) -> Result<FixerKind, String> {
        if let Some(why) = self.why_forbidden(finding) {
            return Err(why);
        }
        let own = if finding.is_built_in() {
            FixerKind::BuiltIn
        } else {
            FixerKind::Scanner
        };
        let is_saved = self.start.only.is_some();
        match self.rejections_of(&finding.fingerprint).last() {
            None if is_saved && finding.class > RiskClass::R0 && !finding.is_built_in() => Ok(FixerKind::Proposal),
            None if finding.fix.is_some() && !matches!(finding.grade, FixGrade::Withheld(_)) => Ok(own),
            Some(last) if last.cause == FixRejectionCause::Untested => {
                Err(format!("its fix is only suggested: {}", last.reason))
            }
            _ if self.may_ask_an_agent(finding) => Ok(FixerKind::Agent),
            Some(last) => Err(format!(
                "attempt {} was rejected: {}",
                last.contract.attempt, last.reason
            )),
            None if let FixGrade::Withheld(why) = &finding.grade => Err(format!("its fix is only suggested: {why}")),
            None => match &finding.obstacle {
                Some(obstacle) => Err(obstacle.clone()),
                None => Err("it comes with no fix. For an agent's, add --engine NAME".to_owned()),
            },
        }
    }

    /// Why the policy allows no attempt at a finding, by its own class or by that of a file which its fix changes.
    fn why_forbidden(&self, finding: &ScanFinding) -> Option<String> {
        let baseline = self.first_inventory();
        let target = finding.target.as_deref().unwrap_or_default();
        if let Some(why) = self.policy.why_forbidden(finding.class, target, baseline) {
            return Some(why);
        }
        if finding.class == RiskClass::R0 {
            return None;
        }
        finding
            .paths()
            .find_map(|path| self.policy.why_forbidden(RiskClass::of_path(path), path, baseline))
    }

    fn may_ask_an_agent(&self, finding: &ScanFinding) -> bool {
        if self.policy.route.is_none() || finding.obstacle.is_some() || finding.is_built_in() {
            return false;
        }
        let mut rejections = self.rejections_of(&finding.fingerprint);
        let is_too_large = rejections.any(|tried| tried.cause == FixRejectionCause::Budget);
        let causes = self.model_causes(finding);
        let is_given_up =
            causes.len() >= MAX_TRIES || causes.contains(&FixRejectionCause::NoImprovement) || repeats(&causes);
        !is_too_large && !is_given_up
    }

    /// Why each of a model's tries at this finding was rejected, oldest first.
    fn model_causes(&self, finding: &ScanFinding) -> Vec<FixRejectionCause> {
        let tries = self
            .rejections_of(&finding.fingerprint)
            .filter(|tried| tried.contract.fixer.is_a_model());
        tries.map(|tried| tried.cause).collect()
    }

    /// The contract for the next attempt, or the reason to stop.
    pub(super) fn plan(&self) -> Result<FixContract, FixStop> {
        if let Some((id, fingerprint)) = &self.start.only
            && self.attempts.is_empty()
            && !self.wanted().any(|finding| finding.fingerprint == *fingerprint)
        {
            let detail = format!("A fresh scan has no finding with the id {id} and the fingerprint {fingerprint}.");
            return Err(FixStopReason::StaleProposal
                .because(detail + " Its file may have changed, or its scanner is not named."));
        }
        let open = self.open_findings()?;
        let Some(first) = open.iter().map(|(rank, _)| *rank).min() else {
            return Err(self.ending());
        };
        let of_first_rank = open
            .into_iter()
            .filter(|(rank, _)| *rank == first)
            .map(|(_, finding)| finding);
        let batch = self.batch_for(first.fixer, of_first_rank.collect());
        if let Some(limit) = self.limit_in_the_way(first.fixer, &batch) {
            return Err(out_of(&limit));
        }
        if first.fixer == FixerKind::Agent
            && let Some(stop) = self.stop_for_a_streak()
        {
            return Err(stop);
        }
        Ok(next_contract::build_contract(self, first.fixer, &batch))
    }

    /// The findings that some fixer can still try. A no-go finding that none can try stops the loop.
    fn open_findings(&self) -> Result<Vec<(FindingPriority, &ScanFinding)>, FixStop> {
        let mut open = Vec::new();
        for finding in self.wanted() {
            let is_no_go = self.policy.is_no_go(&finding.assertion);
            match self.fixer_for(finding) {
                Ok(fixer) => {
                    let rank = FindingPriority {
                        may_remain: !is_no_go,
                        fixer,
                        class: finding.class.max(RiskClass::R2),
                    };
                    open.push((rank, finding));
                }
                Err(why) if is_no_go => {
                    return Err(FixStopReason::NoGo.because(format!("{} is no-go, and {why}.", finding.title())));
                }
                Err(_) => {}
            }
        }
        Ok(open)
    }

    /// Narrows findings of one rank to those that one attempt takes. A model is given one at a time.
    fn batch_for<'a>(&self, fixer: FixerKind, mut batch: Vec<&'a ScanFinding>) -> Vec<&'a ScanFinding> {
        batch.sort_by_key(|finding| &finding.assertion);
        for (its_fixer, part) in &self.split_batches {
            if *its_fixer == fixer && batch.iter().any(|finding| part.contains(&finding.fingerprint)) {
                batch.retain(|finding| part.contains(&finding.fingerprint));
                break;
            }
        }
        if fixer.is_a_model() {
            batch.truncate(1);
        }
        batch
    }

    /// The stop for a loop that has nothing left to try.
    fn ending(&self) -> FixStop {
        let was_tried = |finding: &ScanFinding| {
            let mut rejections = self.rejections_of(&finding.fingerprint);
            rejections.any(|tried| tried.cause != FixRejectionCause::Untested)
        };
        let mut rejections = self
            .wanted()
            .flat_map(|finding| self.rejections_of(&finding.fingerprint));
        if self.wanted().next().is_none() {
            FixStopReason::Satisfied.because(
                match self.findings.iter().filter(|finding| finding.is_passed_over).count() {
                    0 => "No finding is left.".to_owned(),
                    count => format!("No finding is left, apart from {count} that the filters leave out."),
                },
            )
        } else if let Some(too_large) = rejections.find(|tried| tried.cause == FixRejectionCause::Budget) {
            out_of(too_large.reason)
        } else if self.wanted().any(|finding| repeats(&self.model_causes(finding))) {
            FixStopReason::RepeatedCause
                .because("An agent's fix failed twice in the same way, and nothing else is left to try.")
        } else if self.wanted().any(was_tried) {
            FixStopReason::NoImprovement.because("No attempt that is left to make would be an improvement.")
        } else {
            FixStopReason::ManualWorkOnly.because("What is left needs a person, an agent or a permission.")
        }
    }

    /// The limit that even the smallest attempt at this batch would pass, in words.
    fn limit_in_the_way(&self, fixer: FixerKind, batch: &[&ScanFinding]) -> Option<String> {
        let limits = self.policy.limits;
        let spent = self.spent;
        let is_paid = fixer == FixerKind::Agent;
        let is_new = |finding: &&ScanFinding| finding.paths().all(|path| !self.changes.contains_key(path));
        let changes_text = is_paid || batch.iter().all(|finding| !finding.edits().is_empty());
        let least = FixBudgetAmounts {
            attempts: spent.attempts + 1,
            files: spent.files + u64::from(batch.iter().all(is_new)),
            lines: spent.lines + u64::from(changes_text),
            bytes: spent.bytes + u64::from(changes_text),
            milliseconds: spent.milliseconds + 1,
            micro_usd: if is_paid { spent.micro_usd + 1 } else { 0 },
        };
        if let Some(limit) = limits.exceeded_by(least) {
            return Some(limit);
        }
        if is_paid && limits.micro_usd > 0 && self.attempts.iter().any(|attempt| is_unpriced(&attempt.record)) {
            return Some(
                "--max-cost-usd cannot be kept, since an attempt's cost is not known (see --unpriced-usd)".to_owned(),
            );
        }
        None
    }

    /// The stop that is due if an agent's last attempts in this invocation were all rejected for one cause.
    fn stop_for_a_streak(&self) -> Option<FixStop> {
        let streak = self.attempts[self.earlier_attempts..].last_chunk::<MAX_STREAK>()?;
        let last = &streak[MAX_STREAK - 1].record;
        let cause = last.cause.filter(|cause| *cause != FixRejectionCause::Untested)?;
        let is_alike =
            |attempt: &FixAttempt| attempt.contract.fixer == FixerKind::Agent && attempt.record.cause == Some(cause);
        if !streak.iter().all(is_alike) {
            return None;
        }
        let detail = format!(
            "{MAX_STREAK} attempts in a row failed in the same way. Last, {}.",
            last.reason
        );
        Some(FixStopReason::RepeatedCause.because(detail))
    }
}

fn is_unpriced(record: &FixRecord) -> bool {
    record.cause != Some(FixRejectionCause::Interrupted) && record.launches().any(|launch| launch.micro_usd.is_none())
}

/// Whether the last cause has come up before.
fn repeats(causes: &[FixRejectionCause]) -> bool {
    causes
        .split_last()
        .is_some_and(|(last, earlier)| earlier.contains(last))
}
