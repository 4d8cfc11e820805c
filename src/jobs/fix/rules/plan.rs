//! What the loop tries next, when it stops, and why each finding that is left remains.

use super::class::RiskClass;
use super::contract::{FixContract, Fixer};
use super::finding::{ScanFinding, independent};
use super::machine::{FixLoop, FixStop, FixStopReason};
use super::policy::FixAmounts;
use super::record::{FixAttempt, FixRecord, RejectionCause};

/// An agent's tries at one finding, if each fails in a new way.
const MAX_TRIES: usize = 3;
/// An agent's attempts in a row that may fail in the same way, whatever their findings.
const MAX_STREAK: usize = 4;

impl FixLoop {
    /// The findings that the loop is about.
    pub fn wanted(&self) -> impl Iterator<Item = &ScanFinding> {
        let is_closed = self.start.only.is_some() && !self.changes.is_empty();
        let is_wanted = |finding: &&ScanFinding| self.start.only.as_ref().is_none_or(|(id, _)| finding.id == *id);
        self.findings.iter().filter(is_wanted).filter(move |_| !is_closed)
    }

    /// The rejections that count against a finding, oldest first.
    pub fn rejections_of(&self, fingerprint: &str) -> impl Iterator<Item = &FixAttempt> {
        self.rejections.get(fingerprint).into_iter().flatten().map(|at| &self.attempts[*at])
    }

    /// Who tries it next, or why nobody does.
    pub fn fixer_for(&self, finding: &ScanFinding) -> Result<Fixer, String> {
        let target = finding.target.as_deref().unwrap_or_default();
        let by_path = finding.paths().map(|path| (RiskClass::of_path(path), path.as_str()));
        let mut classes =
            [(finding.class, target)].into_iter().chain(by_path.filter(|_| finding.class > RiskClass::R0));
        if let Some(bar) = classes.find_map(|(class, path)| self.policy.bar(class, path, self.first_inventory())) {
            return Err(bar);
        }
        let tried: Vec<_> = self.rejections_of(&finding.fingerprint).collect();
        let own = if finding.is_built_in() { Fixer::BuiltIn } else { Fixer::Scanner };
        let causes = self.model_causes(finding);
        let is_too_large = tried.iter().any(|attempt| attempt.record.cause == Some(RejectionCause::Budget));
        let is_given_up = is_too_large
            || causes.len() >= MAX_TRIES
            || causes.contains(&RejectionCause::NoImprovement)
            || repeats(&causes);
        let (is_saved, has_an_agent) = (self.start.only.is_some(), self.policy.route.is_some());
        match tried.last() {
            None if is_saved && finding.class > RiskClass::R0 && !finding.is_built_in() => Ok(Fixer::Proposal),
            None if finding.fix.is_some() => Ok(own),
            _ if has_an_agent && finding.obstacle.is_none() && !finding.is_built_in() && !is_given_up => {
                Ok(Fixer::Agent)
            }
            Some(last) => Err(format!("attempt {} was rejected: {}", last.contract.attempt, last.record.reason)),
            None => Err(finding
                .obstacle
                .clone()
                .unwrap_or("it comes with no fix. For an agent's, add --engine NAME".into())),
        }
    }

    fn model_causes(&self, finding: &ScanFinding) -> Vec<RejectionCause> {
        let tries = self.rejections_of(&finding.fingerprint).filter(|attempt| attempt.contract.fixer.is_a_model());
        tries.filter_map(|attempt| attempt.record.cause).collect()
    }

    pub(super) fn plan(&self) -> Result<FixContract, FixStop> {
        if let Some((id, fingerprint)) = self.start.only.as_ref().filter(|_| self.attempts.is_empty())
            && !self.wanted().any(|finding| finding.fingerprint == *fingerprint)
        {
            let detail = format!("A fresh scan has no finding with the id {id} and the fingerprint {fingerprint}.");
            return Err(FixStopReason::StaleProposal
                .because(detail + " Its file may have changed, or its scanner is not named."));
        }
        let mut open = Vec::new();
        for finding in self.wanted() {
            match (self.fixer_for(finding), self.policy.is_no_go(&finding.assertion)) {
                (Ok(fixer), is_no_go) => open.push(((!is_no_go, fixer, finding.class.max(RiskClass::R2)), finding)),
                (Err(why), true) => {
                    return Err(FixStopReason::NoGo.because(format!("{} is no-go, and {why}.", finding.title())));
                }
                (Err(_), false) => {}
            }
        }
        let first = open.iter().map(|(rank, _)| *rank).min().ok_or_else(|| self.ending())?;
        let fixer = first.1;
        let mut batch: Vec<_> =
            open.into_iter().filter(|(rank, _)| *rank == first).map(|(_, finding)| finding).collect();
        batch.sort_by_key(|finding| &finding.assertion);
        let mut parts = self.parts.iter().filter(|(of, _)| *of == fixer).map(|(_, part)| part);
        if let Some(part) = parts.find(|part| batch.iter().any(|finding| part.contains(&finding.fingerprint))) {
            batch.retain(|finding| part.contains(&finding.fingerprint));
        }
        let batch = if fixer.is_a_model() { batch[..1].to_vec() } else { independent(batch) };
        self.hindrance(fixer, &batch).map_or_else(|| Ok(FixContract::draw_up(self, fixer, &batch)), Err)
    }

    fn ending(&self) -> FixStop {
        let was_tried = |finding: &ScanFinding| self.rejections_of(&finding.fingerprint).next().is_some();
        let mut rejections = self.wanted().flat_map(|finding| self.rejections_of(&finding.fingerprint));
        if self.wanted().next().is_none() {
            FixStopReason::Satisfied.because("No finding is left.")
        } else if let Some(too_large) = rejections.find(|attempt| attempt.record.cause == Some(RejectionCause::Budget))
        {
            out_of(&too_large.record.reason)
        } else if self.wanted().any(|finding| repeats(&self.model_causes(finding))) {
            FixStopReason::RepeatedCause
                .because("An agent's fix failed twice in the same way, and nothing else is left to try.")
        } else if self.wanted().any(was_tried) {
            FixStopReason::NoImprovement.because("No attempt that is left to make would be an improvement.")
        } else {
            FixStopReason::ManualWorkOnly.because("What is left needs a person, an agent or a permission.")
        }
    }

    /// What keeps the next attempt from being made.
    fn hindrance(&self, fixer: Fixer, batch: &[&ScanFinding]) -> Option<FixStop> {
        let (this_invocation, limits, spent) = (&self.attempts[self.earlier..], self.policy.limits, self.spent);
        let is_paid = fixer == Fixer::Agent;
        let is_new = |finding: &&ScanFinding| finding.paths().all(|path| !self.changes.contains_key(path));
        let changes_text = is_paid || batch.iter().all(|finding| !finding.edits().is_empty());
        let least = FixAmounts {
            attempts: spent.attempts + 1,
            files: spent.files + u64::from(batch.iter().all(is_new)),
            lines: spent.lines + u64::from(changes_text),
            bytes: spent.bytes + u64::from(changes_text),
            milliseconds: spent.milliseconds + 1,
            micro_usd: if is_paid { spent.micro_usd + 1 } else { 0 },
        };
        let is_unpriced = |FixRecord { execution, cause, .. }: &FixRecord| {
            *cause != Some(RejectionCause::Interrupted)
                && execution.as_ref().is_some_and(|launch| launch.micro_usd.is_none())
        };
        let is_blind =
            is_paid && limits.micro_usd > 0 && self.attempts.iter().any(|attempt| is_unpriced(&attempt.record));
        let spent = (limits.exceeded_by(least)).or(is_blind.then(|| {
            "--max-cost-usd cannot be kept, since an attempt's cost is not known (see --unpriced-usd)".to_owned()
        }));
        if let Some(spent) = spent {
            return Some(out_of(&spent));
        }
        let streak = this_invocation.last_chunk::<MAX_STREAK>().filter(|_| is_paid)?;
        let is_alike = |one: &FixAttempt| one.contract.fixer == fixer && one.record.cause == streak[0].record.cause;
        (streak[0].record.cause.is_some() && streak.iter().all(is_alike)).then(|| {
            let last = &streak[MAX_STREAK - 1].record.reason;
            FixStopReason::RepeatedCause
                .because(format!("{MAX_STREAK} attempts in a row failed in the same way. Last, {last}."))
        })
    }
}

pub(super) fn out_of(budget: &str) -> FixStop {
    FixStopReason::BudgetExhausted.because(format!("{budget}. Change it, and give the same command again."))
}

fn repeats(causes: &[RejectionCause]) -> bool {
    causes.split_last().is_some_and(|(last, earlier)| earlier.contains(last))
}
