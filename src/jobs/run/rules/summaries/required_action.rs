//! What a stopped run needs from a person, with the command that gives it.

use schemars::JsonSchema;
use serde::Serialize;

use super::live_run_info::LiveRunInfo;
use crate::jobs::run::rules::state::{RunState, proving};
use crate::jobs::run::rules::types::pause::{Pause, PauseTiming};
use crate::jobs::run::rules::types::person_request::{ACCEPT_REVISION, ResolverQuestionResponse};
use crate::jobs::run::rules::types::report::ClarifyingQuestion;
use crate::jobs::run::rules::types::step::RunStep;
use crate::model::flag::{CommandLineFlag, quoted};
use crate::model::ids::CriterionId;

/// The feedback that turns a quick run into a planned one.
pub const PLAN_IN_FULL: &str = "Plan this in full.";

/// What a stopped run needs from a person, with the command that gives it.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Need")]
pub struct RequiredAction<'a> {
    #[serde(flatten)]
    pub kind: RequiredActionKind<'a>,
    pub command: String,
}

/// The kind of thing that a person is asked for, with what they need in order to give it.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "snake_case", tag = "kind")]
#[schemars(rename = "NeedKind")]
pub enum RequiredActionKind<'a> {
    Answer {
        questions: &'a [ClarifyingQuestion],
        token: String,
    },
    ApproveGoal {
        token: String,
    },
    Review {
        token: String,
        criteria: Vec<CriterionId>,
    },
    /// The Resolver has no remedy to offer but a person's judgement.
    Resolver(PauseDetails<'a>),
    Resume(PauseDetails<'a>),
}

impl RequiredActionKind<'_> {
    pub fn name(&self) -> &'static str {
        match self {
            RequiredActionKind::Answer { .. } => "answer",
            RequiredActionKind::ApproveGoal { .. } => "approve_goal",
            RequiredActionKind::Review { .. } => "review",
            RequiredActionKind::Resolver(_) => "resolver",
            RequiredActionKind::Resume(_) => "resume",
        }
    }
}

/// How a person can release a pause, or respond to the request about it.
#[derive(Default, Serialize, JsonSchema)]
#[schemars(rename = "Hold")]
pub struct PauseDetails<'a> {
    pub advice: Option<String>,
    /// Those with which a resume releases the stop.
    pub flags: Vec<CommandLineFlag>,
    /// Those that release it too, and that are not recommended.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub other_flags: Vec<CommandLineFlag>,
    pub request_id: Option<String>,
    pub token: Option<String>,
    pub response: Option<&'a ResolverQuestionResponse>,
    /// The command that responds to the request, until one has.
    pub respond: Option<String>,
}

fn words(words: &[&str]) -> Vec<String> {
    words.iter().map(|word| word.to_string()).collect()
}

pub fn of<'a>(state: &'a RunState, live_info: &LiveRunInfo) -> Option<RequiredAction<'a>> {
    let (kind, arguments) = match (&state.lane().pause, state.step()) {
        (Some(pause), _) => return Some(at_pause(pause, state, live_info)),
        (_, RunStep::Answers) => {
            let questions = &state.planning.questions;
            let blanks = questions
                .iter()
                .map(|question| format!("{}=...", question.id))
                .collect();
            (
                RequiredActionKind::Answer {
                    questions,
                    token: state.questions_token(),
                },
                [words(&["answer"]), blanks].concat(),
            )
        }
        (_, RunStep::Approval) => {
            let token = state.plan_token();
            let command = if proving::unstated(state).is_some() {
                ["revise", "--feedback=..."]
            } else {
                ["approve", &token]
            };
            (
                RequiredActionKind::ApproveGoal { token: token.clone() },
                words(&command),
            )
        }
        (_, RunStep::HumanReview) => {
            let token = state.review_token();
            let criteria = state.pending_human_reviews();
            let accept = criteria
                .iter()
                .flat_map(|id| words(&["--approve-review", &id.0]))
                .collect();
            let arguments = [accept, words(&["--review-token", &token, "--resume-paused"])].concat();
            (RequiredActionKind::Review { token, criteria }, arguments)
        }
        (_, RunStep::Cancelled) => return None,
        (_, RunStep::Complete) if live_info.completion_current || state.merged => return None,
        _ if state.driven && live_info.supervisor_alive => return None,
        _ => (RequiredActionKind::Resume(PauseDetails::default()), words(&["resume"])),
    };
    Some(RequiredAction {
        kind,
        command: live_info.command(arguments),
    })
}

fn at_pause<'a>(pause: &Pause, state: &'a RunState, live_info: &LiveRunInfo) -> RequiredAction<'a> {
    let row = pause.row(state);
    let request = state.open_request();
    let respond = |message: &str| {
        let is_open = request.is_some_and(|request| request.response.is_none());
        is_open.then(|| live_info.command(["resume", "--message", message]))
    };
    let resume = live_info.command(
        words(&["resume"])
            .into_iter()
            .chain(row.flags.iter().flat_map(CommandLineFlag::words)),
    );
    let command = match pause {
        Pause::Requested(PauseTiming::ByFile) => {
            format!(
                "rm -f {} && {resume}",
                quoted(&format!("{}/{}", live_info.run_dir, PauseTiming::FILE))
            )
        }
        Pause::Consult(found) if !found.recommended_revision.is_empty() => respond(ACCEPT_REVISION).unwrap_or(resume),
        _ if state.is_held_by_the_queue() => "autocode queue run".to_owned(),
        Pause::NeedsAPlan(_) | Pause::NoProvenTest => live_info.command(["revise", "--feedback", PLAN_IN_FULL]),
        _ => resume,
    };
    let details = PauseDetails {
        advice: Some(row.advice),
        flags: row.flags,
        other_flags: row.other_flags,
        request_id: request.map(|request| request.id()),
        token: request.map(|request| request.token(state)),
        response: request.and_then(|request| request.response.as_ref()),
        respond: respond("..."),
    };
    let needs_judgement = matches!(pause, Pause::Incident(_) | Pause::Consult(_) | Pause::Dispute { .. });
    RequiredAction {
        kind: if needs_judgement {
            RequiredActionKind::Resolver(details)
        } else {
            RequiredActionKind::Resume(details)
        },
        command,
    }
}
