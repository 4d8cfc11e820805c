//! What each event says to a person who follows a run, on a terminal or in the dashboard.

use std::fmt::Display;

use MessageTone::{Bad, Begins, Good, Notice, Person, Plain};

use crate::jobs::run::rules::state::{RunState, independent, proving};
use crate::jobs::run::rules::types::action::Approval;
use crate::jobs::run::rules::types::analysis::AnalysisStatement;
use crate::jobs::run::rules::types::event::RunEvent;
use crate::jobs::run::rules::types::pause::PauseTiming;
use crate::jobs::run::rules::types::person_request::ResolverQuestionResponse;
use crate::jobs::run::rules::types::proof_part::ProofPartResult;
use crate::jobs::run::rules::types::recovery::LaunchDelayReason;
use crate::jobs::run::rules::types::report::TesterVerdict;
use crate::jobs::run::rules::types::step::RunStep;
use crate::model::ids::{MilestoneId, Role, list, some_of};
use crate::model::independent_tests::{IndependentResult, IndependentTest};
use crate::model::limits::{Budget, LimitExtension, LimitKind};
use crate::model::progress::{MessageTone, ProgressMessage, RUNNER};
use crate::model::reason::ProofVerdict;
use crate::model::receipt::Receipt;
use crate::model::spelling::{length_of_time, spelled};

const YOU: &str = "you";
/// How many items of one event's list are shown.
const SHOWN: usize = 5;

fn say(who: impl Display, tone: MessageTone, lead: impl Display, text: impl Display) -> ProgressMessage {
    ProgressMessage {
        who: who.to_string(),
        tone,
        lead: lead.to_string(),
        text: text.to_string(),
    }
}

/// `Tester`, or `Builder M2` for a member of a batch.
pub fn speaker(role: Role, member: Option<&MilestoneId>) -> String {
    member.map_or(role.to_string(), |id| format!("{} {id}", Role::Builder))
}

/// What the runner itself does at a step.
pub fn runners_work(step: RunStep) -> Option<&'static str> {
    match step {
        RunStep::Preflight => Some("checking that the suite runs"),
        RunStep::Reproduce => Some("running the new tests on the untouched product"),
        RunStep::Replay => Some("running the checks in a clean copy"),
        RunStep::Proof | RunStep::Verify => Some("running the tests before and after the change"),
        RunStep::IndependentTests => Some("running the independent tests before and after the change"),
        RunStep::Combine | RunStep::Land => Some("integrating the work"),
        _ => None,
    }
}

/// The progress of the work. `state` is the one that `event` led to.
pub fn progress(event: &RunEvent, state: &RunState) -> Vec<ProgressMessage> {
    let (member, event) = event.opened();
    let agent = || {
        speaker(
            state
                .attempts
                .last()
                .map_or(Role::Planner, |attempt| attempt.launch.role),
            member,
        )
    };
    let message = match event {
        RunEvent::Inspected if matches!(state.step(), RunStep::Preflight | RunStep::Verify) => begins(state.step()),
        RunEvent::Moved(RunStep::IndependentTests) if independent::are_due(state) => begins(RunStep::IndependentTests),
        RunEvent::IndependentTestsTried(trial) => {
            return trial.tests.iter().take(2 * SHOWN).map(independent_test).collect();
        }
        RunEvent::TestsCommitted(_) => say(RUNNER, Good, "committed the Tester's tests", ""),
        RunEvent::Disputed(disputes) => {
            let claims = disputes.iter().take(SHOWN);
            return claims
                .map(|claim| say(agent(), Notice, format_args!("disputes {}:", claim.test), &claim.reason))
                .collect();
        }
        RunEvent::DisputesHeard { withdrawn } if !withdrawn.is_empty() => {
            say(Role::Resolver, Plain, "withdrew", some_of(withdrawn))
        }
        RunEvent::Moved(step @ (RunStep::Reproduce | RunStep::Replay | RunStep::Proof)) => begins(*step),
        RunEvent::AttemptStarted(launch) => {
            let job = if launch.is_repair {
                "repairing its report"
            } else {
                "working"
            };
            let own = launch.in_place_of.as_ref();
            let in_place = own.map_or(String::new(), |own| format!(", in place of {own}"));
            say(agent(), Begins, job, format_args!("({}{in_place})", launch.route))
        }
        RunEvent::AnalysisReported(AnalysisStatement {
            failing_tests: Some(tests),
            ..
        }) => say(agent(), Plain, "claims a failure", some_of(tests)),
        RunEvent::ReproductionTried(result) if !result.holds() => {
            say(RUNNER, Bad, "refused:", result.objections.join(" "))
        }
        RunEvent::ReproductionTried(result) => {
            let failures = result.failures.iter().take(SHOWN);
            return failures
                .map(|failure| say(RUNNER, Good, "reproduced the bug:", &failure.name))
                .collect();
        }
        RunEvent::Proved(ProofPartResult::Tests(proof)) if state.is_analysing() => {
            say(RUNNER, Plain, proof.headline(), "")
        }
        RunEvent::Proved(proved) => return proof(proved, state),
        RunEvent::Preflighted(_) => return preflight(state),
        RunEvent::Checked(check) => {
            let note = if check.reused { " on this source already" } else { "" };
            let mut messages = vec![checked(&check.receipt, note)];
            messages.extend(check.receipt.causes().iter().take(SHOWN).map(|text| cause(text)));
            return messages;
        }
        RunEvent::PauseAsked(PauseTiming::AtBoundary) => {
            say(RUNNER, Plain, "will pause when the work under way is saved", "")
        }
        RunEvent::VerdictKept => say(
            RUNNER,
            Plain,
            "keeps the Tester's verdict,",
            "since the source and the criteria are unchanged",
        ),
        RunEvent::Synced => {
            let lead = format!("moved the run onto {:.12}", state.start.base.commit);
            match &state.reopening.conflicts[..] {
                [] => say(RUNNER, Plain, lead, ""),
                conflicts => say(RUNNER, Notice, lead + ", with conflicts in", some_of(conflicts)),
            }
        }
        RunEvent::JudgementKept => say(RUNNER, Plain, "keeps the reviews,", "since the work was only moved"),
        RunEvent::PullRequestAnswered(feedback) => {
            let lead = format!(
                "takes up round {} of the pull request's feedback:",
                state.reopening.feedback.len()
            );
            say(RUNNER, Notice, lead, some_of(&feedback.items))
        }
        RunEvent::Restored => say(RUNNER, Plain, "restored the checkpoint", ""),
        RunEvent::AdoptedWorkLanded => say(RUNNER, Plain, "adopted the work", ""),
        RunEvent::Drafted(_) | RunEvent::Inherited(_) if state.is_quick() => return Vec::new(),
        RunEvent::Drafted(_) => say(Role::Planner, Plain, "drafted plan", state.plan_token()),
        RunEvent::PlanReviewed(review) => say(agent(), Plain, spelled(&review.verdict), review.concerns.join("; ")),
        RunEvent::Approved {
            approval: approval @ Approval::Plan { quick: false, .. },
            by: None,
        } => say(RUNNER, Plain, approval, "by policy"),
        RunEvent::Built(build) => say(agent(), Plain, spelled(&build.status), &build.summary),
        RunEvent::Validated(validation) if validation.report.verdict == TesterVerdict::Pass => {
            say(agent(), Plain, "claims PASS", "")
        }
        RunEvent::Validated(_) => say(agent(), Bad, "FAIL", ""),
        RunEvent::Reviewed(review) => say(agent(), Plain, spelled(&review.decision), &review.reason),
        RunEvent::ReportRejected(rejection) => say(RUNNER, Notice, "rejected the report:", &rejection.error),
        RunEvent::ScopeViolated(scope_violation) => {
            let lead = format!("undid changes outside the scope (kept in {}):", scope_violation.kept_in);
            say(RUNNER, Notice, lead, some_of(&scope_violation.paths))
        }
        RunEvent::Overruled(reasons) => say(RUNNER, Bad, "refused:", reasons.join("; ")),
        RunEvent::Adopted(_) => say(
            RUNNER,
            Plain,
            "the source was edited outside the run, and is taken as it is now",
            "",
        ),
        RunEvent::Queued(..) if state.driven => say(
            RUNNER,
            Plain,
            "will revise the plan when the work under way is saved",
            "",
        ),
        RunEvent::Inherited(carried_work) => {
            return carried_work
                .to_revalidate
                .iter()
                .take(SHOWN)
                .map(will_revalidate)
                .collect();
        }
        RunEvent::Carried(id) => say(RUNNER, Good, format_args!("carried {id} forward"), ""),
        RunEvent::Revoked {
            milestone,
            why: Some(why),
        } if state.step() == RunStep::Schedule => will_revalidate((milestone, why)),
        RunEvent::Batched(_) => say(
            RUNNER,
            Plain,
            "building",
            format_args!("{} at once", list(&state.assignment().group)),
        ),
        RunEvent::Paused(_) if member.is_some() => say(agent(), Notice, "has stopped; the others go on", ""),
        RunEvent::Deferred { milestone, .. } => say(
            RUNNER,
            Plain,
            format_args!("deferred {milestone} to a serial build"),
            "",
        ),
        RunEvent::Landed if !state.assignment().group.is_empty() => {
            say(RUNNER, Plain, "integrated", list(&state.assignment().group))
        }
        RunEvent::MilestoneAccepted(id) => say(RUNNER, Good, format_args!("accepted {id}"), ""),
        _ => return Vec::from_iter(resolver(event, state)),
    };
    vec![message]
}

/// Where the run turns to a person, and what they reply. The terminal that drives a run shows these in its own way.
pub fn turns(event: &RunEvent, state: &RunState) -> Vec<ProgressMessage> {
    let message = match event {
        RunEvent::Asked(questions) => {
            let who = state
                .attempts
                .last()
                .map_or(Role::Planner, |attempt| attempt.launch.role);
            return questions
                .iter()
                .map(|asked| say(who, Notice, "asks:", &asked.question))
                .collect();
        }
        RunEvent::Paused(pause) => {
            let row = pause.row(state);
            say(RUNNER, Notice, "paused:", format_args!("{}\n{}", row.cause, row.advice))
        }
        RunEvent::Moved(RunStep::HumanReview) => say(
            RUNNER,
            Notice,
            "waits for a review of",
            list(state.pending_human_reviews()),
        ),
        RunEvent::Moved(RunStep::Cancelled) => say(YOU, Person, "cancelled the run", ""),
        RunEvent::Answered { id, answer } | RunEvent::BuilderAnswered { id, answer } => {
            say(YOU, Person, "answered", format_args!("{id}: {answer}"))
        }
        RunEvent::FeedbackGiven(feedback) => say(YOU, Person, "asked for a change:", feedback),
        RunEvent::Responded(ResolverQuestionResponse::ProvideInformation(text)) => {
            say(YOU, Person, "told the Resolver:", text)
        }
        RunEvent::Resumed { .. } => say(YOU, Person, "resumed the run", ""),
        RunEvent::Approved {
            approval: Approval::Resume { .. },
            ..
        } => return Vec::new(),
        RunEvent::Approved { approval, by: Some(_) } => say(YOU, Person, "", approval),
        RunEvent::Completed(_) => say(RUNNER, Good, "the run is complete", ""),
        RunEvent::Merged(_) => say(YOU, Person, "merged the result", ""),
        _ => return Vec::new(),
    };
    vec![message]
}

fn resolver(event: &RunEvent, state: &RunState) -> Option<ProgressMessage> {
    let says = |tone, lead: &str, text: &dyn Display| Some(say(Role::Resolver, tone, lead, text));
    match event {
        RunEvent::Inspected if state.lane().recovery.wait.is_some() => says(Begins, "still waiting", &""),
        RunEvent::Recovered(fault) => {
            let Budget { spent, limit, .. } = state.budget(LimitKind::Recoveries);
            says(Notice, &format!("recovery {spent} of {}:", limit.unwrap_or(0.)), fault)
        }
        RunEvent::SharedRecovery(fault) => says(Notice, "the same outage as another Builder's:", fault),
        RunEvent::EngineLimited(limit) => {
            let lead = format!("the engine ({}) takes no work for now:", limit.route);
            says(Notice, &lead, &limit.error.message)
        }
        RunEvent::Delayed { reason, seconds } => says(Begins, &waiting(*reason, *seconds), &""),
        RunEvent::Extended(LimitExtension { kind, to, .. }) => says(
            Plain,
            &format!("extended the limit on {} to", kind.spec().counts),
            &kind.amount(*to),
        ),
        RunEvent::Escalated { role, route } => says(Plain, &format!("moved the {role} to"), route),
        RunEvent::Denied(denials) => says(Notice, "the sandbox refused", &list(denials)),
        RunEvent::Diagnosed(found) => says(Plain, "", &found.diagnosis),
        _ => None,
    }
}

pub fn waiting(reason: LaunchDelayReason, seconds: f64) -> String {
    format!("waiting {} {}", length_of_time(seconds), reason.words())
}

fn proof(proved: &ProofPartResult, state: &RunState) -> Vec<ProgressMessage> {
    let refused = |why: &str| say(RUNNER, Bad, "refused:", why);
    match proved {
        ProofPartResult::Tests(proof) => {
            let proven = proof
                .proven()
                .take(SHOWN)
                .map(|test| say(RUNNER, Good, "proved", &test.name));
            let mut messages: Vec<_> = proven.collect();
            for reason in proving::blocking(state).iter().take(SHOWN) {
                messages.push(refused(&reason.message));
                if reason.code.verdict() == ProofVerdict::Fail && !reason.detail.is_empty() {
                    messages.push(cause(&reason.detail));
                }
            }
            messages
        }
        ProofPartResult::Lifecycle(results) => results.iter().map(|result| say(RUNNER, Plain, "", result)).collect(),
        ProofPartResult::Mutation(check) if check.untouched => {
            vec![refused("the proving tests execute none of the change")]
        }
        ProofPartResult::Mutation(check) if !check.unchecked.is_empty() => {
            vec![refused("the proving tests notice no wrong result from the change")]
        }
        ProofPartResult::Mutation(check) => vec![say(RUNNER, Plain, "mutants:", check)],
    }
}

fn independent_test(test: &IndependentTest) -> ProgressMessage {
    let (tone, lead) = match test.result {
        IndependentResult::Proven => (Good, "proved independently"),
        IndependentResult::CatchesMutant => (Good, "kept"),
        IndependentResult::Fails => (Bad, "refused:"),
        IndependentResult::BehaviourChange => (Notice, "saw a change of behaviour:"),
        IndependentResult::Dropped | IndependentResult::Withdrawn => (Plain, "dropped"),
    };
    say(RUNNER, tone, lead, test)
}

fn begins(step: RunStep) -> ProgressMessage {
    say(RUNNER, Begins, runners_work(step).unwrap_or_default(), "")
}

fn will_revalidate((id, why): (&MilestoneId, &String)) -> ProgressMessage {
    say(RUNNER, Plain, format_args!("will validate {id} again:"), why)
}

fn checked(receipt: &Receipt, note: &str) -> ProgressMessage {
    if receipt.passed() {
        return say(RUNNER, Good, format_args!("passed{note}:"), &receipt.command);
    }
    let lead = format!("failed ({}){note}:", receipt.ending());
    say(RUNNER, Bad, lead, &receipt.command)
}

fn preflight(state: &RunState) -> Vec<ProgressMessage> {
    let mut messages = Vec::from_iter(
        state
            .baseline
            .as_ref()
            .map(|suite| checked(suite, " before any change")),
    );
    let Some(trial) = &state.suite_trial else {
        return messages;
    };
    if !trial.commands.is_empty() {
        messages.push(say(RUNNER, Plain, "saw", trial.summary()));
    }
    messages.extend(trial.failures().iter().take(SHOWN).map(|text| cause(text)));
    // A message's lead is never cut short.
    if let Some(gap) = &trial.gap {
        messages.push(say(RUNNER, Notice, &gap.cause, ""));
        messages.push(say(RUNNER, Plain, &gap.advice, ""));
    }
    messages
}

/// A failure's own words, to follow the message that says what failed.
fn cause(text: &str) -> ProgressMessage {
    say(RUNNER, Plain, "", text)
}
