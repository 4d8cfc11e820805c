//! What a stopped run needs from a person, with the command that gives it.

use schemars::JsonSchema;
use serde::Serialize;

use super::live_run_info::LiveRunInfo;
use crate::jobs::run::rules::state::{RunState, proving};
use crate::jobs::run::rules::types::pause::{Pause, PauseTiming};
use crate::jobs::run::rules::types::person_request::{ACCEPT_REVISION, PersonResponse};
use crate::jobs::run::rules::types::report::Question;
use crate::jobs::run::rules::types::step::Step;
use crate::model::flag::{Flag, quoted};
use crate::model::ids::CriterionId;

/// What a stopped run needs from a person, with the command that gives it.
#[derive(Serialize, JsonSchema)]
pub struct Need<'a> {
    #[serde(flatten)]
    pub kind: NeedKind<'a>,
    pub command: String,
}

/// The kind of thing that a person is asked for, with what they need in order to give it.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "snake_case", tag = "kind")]
pub enum NeedKind<'a> {
    Answer {
        questions: &'a [Question],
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

impl NeedKind<'_> {
    pub fn name(&self) -> &'static str {
        match self {
            NeedKind::Answer { .. } => "answer",
            NeedKind::ApproveGoal { .. } => "approve_goal",
            NeedKind::Review { .. } => "review",
            NeedKind::Resolver(_) => "resolver",
            NeedKind::Resume(_) => "resume",
        }
    }
}

/// How a person can release a pause, or respond to the request about it.
#[derive(Default, Serialize, JsonSchema)]
#[schemars(rename = "Hold")]
pub struct PauseDetails<'a> {
    pub advice: Option<String>,
    /// Those with which a resume releases the stop.
    pub flags: Vec<Flag>,
    pub request_id: Option<String>,
    pub token: Option<String>,
    pub response: Option<&'a PersonResponse>,
    /// The command that responds to the request, until one has.
    pub respond: Option<String>,
}

fn words(words: &[&str]) -> Vec<String> {
    words.iter().map(|word| word.to_string()).collect()
}

pub fn of<'a>(state: &'a RunState, live_info: &LiveRunInfo) -> Option<Need<'a>> {
    let (kind, arguments) = match (&state.lane().pause, state.step()) {
        (Some(pause), _) => return Some(at_pause(pause, state, live_info)),
        (_, Step::Answers) => {
            let questions = &state.planning.questions;
            let blanks = questions
                .iter()
                .map(|question| format!("{}=...", question.id))
                .collect();
            (
                NeedKind::Answer {
                    questions,
                    token: state.questions_token(),
                },
                [words(&["answer"]), blanks].concat(),
            )
        }
        (_, Step::Approval) => {
            let token = state.plan_token();
            let way_on = if proving::unstated(state).is_some() {
                ["revise", "--feedback=..."]
            } else {
                ["approve", &token]
            };
            (NeedKind::ApproveGoal { token: token.clone() }, words(&way_on))
        }
        (_, Step::HumanReview) => {
            let token = state.review_token();
            let criteria = state.pending_human_reviews();
            let accept = criteria
                .iter()
                .flat_map(|id| words(&["--approve-review", &id.0]))
                .collect();
            let arguments = [accept, words(&["--review-token", &token, "--resume-paused"])].concat();
            (NeedKind::Review { token, criteria }, arguments)
        }
        (_, Step::Cancelled) => return None,
        (_, Step::Complete) if live_info.completion_current || state.merged => return None,
        _ if state.driven && live_info.supervisor_alive => return None,
        _ => (NeedKind::Resume(PauseDetails::default()), words(&["resume"])),
    };
    Some(Need {
        kind,
        command: live_info.command(arguments),
    })
}

fn at_pause<'a>(pause: &Pause, state: &'a RunState, live_info: &LiveRunInfo) -> Need<'a> {
    let row = pause.row(state);
    let request = state.open_request();
    let respond = |message: &str| {
        let request = request.filter(|request| request.response.is_none())?;
        let id = request.id();
        let token = request.token(state);
        let named = ["resume", "--resolver-request", &id, "--resolver-token", &token];
        let response = [
            "--resolver-response",
            "provide_information",
            "--resolver-message",
            message,
        ];
        Some(live_info.command(named.into_iter().chain(response)))
    };
    let resume = live_info.command(
        words(&["resume"])
            .into_iter()
            .chain(row.flags.iter().flat_map(Flag::words)),
    );
    let command = match pause {
        Pause::Requested(PauseTiming::ByFile) => {
            format!(
                "rm -f {} && {resume}",
                quoted(&format!("{}/{}", live_info.run_dir, PauseTiming::FILE))
            )
        }
        Pause::Consult(found) if !found.recommended_revision.is_empty() => respond(ACCEPT_REVISION).unwrap_or(resume),
        _ => resume,
    };
    let details = PauseDetails {
        advice: Some(row.advice),
        flags: row.flags,
        request_id: request.map(|request| request.id()),
        token: request.map(|request| request.token(state)),
        response: request.and_then(|request| request.response.as_ref()),
        respond: respond("..."),
    };
    let needs_judgement = matches!(pause, Pause::Incident(_) | Pause::Consult(_));
    Need {
        kind: if needs_judgement {
            NeedKind::Resolver(details)
        } else {
            NeedKind::Resume(details)
        },
        command,
    }
}
