//! A run as `status --json` and `state.json` show it.

use std::fmt;

use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Value, json};

use super::budget::Bound;
use super::contract::Contract;
use super::event::{Outcome, Spend, Step};
use super::evidence;
use super::findings::Ledger;
use super::ids::{AttemptId, CriterionId, MilestoneId, Role, RunId};
use super::report::Question;
use super::settings::Engine;
use super::state::{Approved, State};

/// What only the world outside the journal can say.
#[derive(Clone, Debug, Default)]
pub struct Surroundings {
    pub project: String,
    pub run_dir: String,
    pub workspace: String,
    pub supervisor_alive: bool,
    pub completion_current: bool,
    /// What a command needs to reach this run from where the person is.
    pub selector: Vec<String>,
}

#[derive(Serialize)]
pub struct Status<'a> {
    pub run_id: &'a RunId,
    pub run_dir: &'a str,
    pub project: &'a str,
    pub workspace: &'a str,
    pub branch: Option<String>,
    pub request: &'a str,
    pub started_at: Timestamp,
    pub phase: &'static str,
    pub status: &'static str,
    pub stop_reason: Option<String>,
    pub needs: Option<Need<'a>>,
    pub supervisor_alive: bool,
    pub completion_current: bool,
    pub unproven: bool,
    pub merged: bool,
    pub iteration: u32,
    pub contract: Option<&'a Contract>,
    pub milestones: Vec<MilestoneRow<'a>>,
    pub attempts: Vec<AttemptRow<'a>>,
    pub budgets: Value,
    pub recoveries: Value,
    pub cost: Cost,
    pub findings: &'a Ledger,
    pub approvals: &'a [Approved],
    pub evidence: Value,
}

#[derive(Serialize)]
pub struct Need<'a> {
    #[serde(flatten)]
    pub kind: NeedKind<'a>,
    pub command: String,
}

#[derive(Serialize)]
#[serde(rename_all = "snake_case", tag = "kind")]
pub enum NeedKind<'a> {
    Answer { questions: &'a [Question] },
    ApproveGoal { token: String },
    Review { token: String, criteria: Vec<CriterionId> },
    Resume { advice: Option<String> },
}

#[derive(Serialize)]
pub struct MilestoneRow<'a> {
    pub id: &'a MilestoneId,
    pub outcome: &'a str,
    pub status: &'static str,
}

#[derive(Serialize)]
pub struct AttemptRow<'a> {
    pub attempt_id: &'a AttemptId,
    pub role: Role,
    pub outcome: Outcome,
    pub error: Option<&'a str>,
    pub repair: bool,
    pub engine: Option<&'static str>,
    pub model: Option<&'a str>,
    pub effort: Option<&'a str>,
    pub started_at: Timestamp,
    #[serde(flatten)]
    pub spend: Spend,
}

#[derive(Serialize)]
pub struct Cost {
    /// A floor, while any stage is unpriced.
    pub usd: f64,
    pub unpriced_stages: usize,
    pub cap_usd: Option<f64>,
    pub input_tokens: Option<u64>,
    pub output_tokens: Option<u64>,
}

impl Cost {
    pub fn of(state: &State) -> Cost {
        let ended = state.attempts.iter().filter(|attempt| attempt.outcome != Outcome::Running);
        let usage = ended.map(|attempt| attempt.spend.usage);
        Cost {
            usd: usage.clone().filter_map(|usage| usage.cost_usd).fold(0., |sum, usd| sum + usd),
            unpriced_stages: usage.clone().filter(|usage| usage.cost_usd.is_none()).count(),
            cap_usd: None,
            input_tokens: usage.clone().filter_map(|usage| usage.input_tokens).reduce(u64::saturating_add),
            output_tokens: usage.filter_map(|usage| usage.output_tokens).reduce(u64::saturating_add),
        }
    }
}

impl fmt::Display for Cost {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.unpriced_stages {
            0 => write!(f, "${:.2}", self.usd)?,
            count => {
                write!(f, "at least ${:.2} ({count} unpriced stage{})", self.usd, if count == 1 { "" } else { "s" })?
            }
        }
        match self.input_tokens.zip(self.output_tokens) {
            Some((input, output)) => write!(f, "; {input} tokens in, {output} out"),
            None => Ok(()),
        }
    }
}

impl Surroundings {
    /// A command line that reaches this run, quoted for a shell.
    pub fn command<S: AsRef<str>>(&self, arguments: impl IntoIterator<Item = S>) -> String {
        let arguments = arguments.into_iter().map(|argument| argument.as_ref().to_owned());
        let words = arguments.chain(self.selector.iter().cloned());
        words.fold("autocode".to_owned(), |line, word| {
            let is_plain = word.chars().all(|c| c.is_ascii_alphanumeric() || "-_./=".contains(c));
            let quoted = shlex::try_quote(&word).ok().filter(|_| !is_plain || word.is_empty());
            format!("{line} {}", quoted.as_deref().unwrap_or(&word))
        })
    }
}

impl<'a> Status<'a> {
    pub fn new(state: &'a State, around: &'a Surroundings) -> Self {
        let interrupted = state.driven && !around.supervisor_alive && !state.is_finished();
        let stale = state.step == Step::Complete && !around.completion_current;
        let stop_reason = match &state.pause {
            Some(pause) => Some(pause.row(state).cause),
            None if interrupted => Some("Its supervisor ended while work was under way.".to_owned()),
            None => stale.then(|| "The source or its evidence changed after completion.".to_owned()),
        };
        let bounds = [Bound::PlanReviews, Bound::Iterations, Bound::NoProgress, Bound::Replans];
        Status {
            run_id: &state.start.run_id,
            run_dir: &around.run_dir,
            project: &around.project,
            workspace: &around.workspace,
            branch: state.start.branch(),
            request: &state.start.request,
            started_at: state.started_at,
            phase: phase(state),
            status: if interrupted { "INTERRUPTED" } else { name(state) },
            stop_reason,
            needs: need(state, around),
            supervisor_alive: around.supervisor_alive,
            completion_current: around.completion_current,
            unproven: state.step == Step::Complete && evidence::is_unproven(state),
            merged: state.merged,
            iteration: state.iteration,
            contract: state.planning.contract.as_ref(),
            milestones: milestones(state),
            attempts: attempts(state),
            budgets: bounds.into_iter().map(|bound| (bound.terms().flag, json!(state.budget(bound)))).collect(),
            recoveries: json!({"used": 0, "ceiling": 3}),
            cost: Cost::of(state),
            findings: &state.ledger,
            approvals: &state.approvals,
            evidence: evidence::check_replay(state).map(|replay| ("check_replay", replay)).into_iter().collect(),
        }
    }
}

pub fn phase(state: &State) -> &'static str {
    match state.step {
        _ if state.pause.is_some() => "PAUSED_OR_BLOCKED",
        Step::Cancelled => "PAUSED_OR_BLOCKED",
        Step::Complete => "COMPLETE",
        Step::Approval => "AWAITING_GOAL_APPROVAL",
        _ if !state.planning.approved => "DISCOVERING",
        Step::Answers | Step::HumanReview => "WAITING_FOR_USER",
        _ if state.driven => "EXECUTING",
        _ => "READY_TO_EXECUTE",
    }
}

/// The status as the journal alone has it.
pub fn name(state: &State) -> &'static str {
    match (&state.pause, state.step) {
        (Some(pause), _) => pause.row(state).status,
        (_, Step::Complete) => "COMPLETE",
        (_, Step::Cancelled) => "CANCELLED",
        _ if state.driven => "RUNNING",
        _ => "WAITING_FOR_USER",
    }
}

fn need<'a>(state: &'a State, around: &Surroundings) -> Option<Need<'a>> {
    let words = |words: &[&str]| words.iter().map(|word| word.to_string()).collect::<Vec<_>>();
    let (kind, arguments) = match (&state.pause, state.step) {
        (Some(pause), _) => {
            let row = pause.row(state);
            (NeedKind::Resume { advice: Some(row.advice) }, [words(&["resume"]), row.flags].concat())
        }
        (_, Step::Answers) => {
            let questions = &state.planning.questions;
            let blanks = questions.iter().map(|question| format!("{}=...", question.id)).collect();
            (NeedKind::Answer { questions }, [words(&["answer"]), blanks].concat())
        }
        (_, Step::Approval) => {
            let token = state.plan_token();
            (NeedKind::ApproveGoal { token: token.clone() }, words(&["approve", &token]))
        }
        (_, Step::HumanReview) => {
            let (token, criteria) = (state.review_token(), state.pending_human_reviews());
            let accept = criteria.iter().flat_map(|id| words(&["--approve-review", &id.0])).collect();
            let arguments = [accept, words(&["--review-token", &token, "--resume-paused"])].concat();
            (NeedKind::Review { token, criteria }, arguments)
        }
        (_, Step::Cancelled) => return None,
        (_, Step::Complete) if around.completion_current || state.merged => return None,
        _ if state.driven && around.supervisor_alive => return None,
        _ => (NeedKind::Resume { advice: None }, words(&["resume"])),
    };
    Some(Need { kind, command: around.command(arguments) })
}

fn milestones(state: &State) -> Vec<MilestoneRow<'_>> {
    let current = state.milestone().map(|milestone| &milestone.id);
    let all = state.contract().into_iter().flat_map(|contract| &contract.milestones);
    all.map(|milestone| MilestoneRow {
        id: &milestone.id,
        outcome: &milestone.outcome,
        status: match &milestone.id {
            id if state.execution.accepted.contains(id) => "accepted",
            id if Some(id) == current => "current",
            _ => "pending",
        },
    })
    .collect()
}

fn attempts(state: &State) -> Vec<AttemptRow<'_>> {
    (state.attempts.iter())
        .map(|attempt| AttemptRow {
            attempt_id: &attempt.launch.id,
            role: attempt.launch.role,
            outcome: attempt.outcome,
            error: attempt.error.as_deref(),
            repair: attempt.launch.is_repair,
            engine: attempt.launch.route.engine.as_ref().map(Engine::name),
            model: attempt.launch.route.model.as_deref(),
            effort: attempt.launch.route.effort.as_deref(),
            started_at: attempt.started_at,
            spend: attempt.spend,
        })
        .collect()
}
