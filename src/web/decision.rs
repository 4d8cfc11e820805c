//! What a request may ask for, and the command line that does it.
//! So no rule, token or record can differ from the terminal's.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::Path;

use actix_web::http::StatusCode;
use anyhow::Context;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::command;
use super::error::ApiError;
use crate::jobs::run::rules::state::RunState;
use crate::jobs::run::rules::types::workflow::Workflow;
use crate::model::flag::CommandLineFlag;
use crate::model::ids::Role;
use crate::model::limits::LimitKind;

/// Every other setting comes from `.autocode/config.toml`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "NewRun")]
pub struct NewRunBody {
    task: String,
    /// A review is of the working tree.
    workflow: Option<Workflow>,
    /// `codex`, `claude`, `opencode` or `gemini`.
    engine: Option<String>,
    model: Option<String>,
    /// Call only a Builder and a Tester, with no plan to approve.
    #[serde(default)]
    quick: bool,
    /// A branch or commit whose work the run adopts.
    from: Option<String>,
    /// Approve the plan by policy.
    #[serde(default)]
    yes: bool,
    #[serde(default)]
    limits: LimitsByFlag,
}

/// By the names of their flags, such as `max-cost-usd`. Zero is no limit. On a resume, `grant-recovery` adds to its ceiling.
#[derive(Default, Deserialize, JsonSchema)]
#[schemars(rename = "Limits")]
pub struct LimitsByFlag(BTreeMap<String, f64>);

/// Each but `pause`, `cancel`, `merge`, `restore` and `leave_paused` lets the run go on, in the background.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "snake_case", tag = "action")]
#[schemars(rename = "Action")]
pub enum RunActionBody {
    /// By the questions' ids.
    Answer {
        answers: BTreeMap<String, String>,
        /// With it, an answer to earlier questions is refused.
        token: Option<String>,
        /// Only those that the stop offers in `needs.flags`.
        #[serde(default)]
        flags: Vec<CommandLineFlag>,
    },
    Approve {
        token: String,
        /// Only those that the stop offers in `needs.flags`.
        #[serde(default)]
        flags: Vec<CommandLineFlag>,
    },
    Feedback {
        text: String,
        /// Only those that the stop offers in `needs.flags`.
        #[serde(default)]
        flags: Vec<CommandLineFlag>,
    },
    Review {
        token: String,
        #[serde(default)]
        accept: Vec<String>,
        /// Each criterion with a note on what is wrong.
        #[serde(default)]
        reject: BTreeMap<String, String>,
        /// Only those that the stop offers in `needs.flags`.
        #[serde(default)]
        flags: Vec<CommandLineFlag>,
    },
    Resume {
        #[serde(default)]
        limits: LimitsByFlag,
        #[serde(default)]
        retry_builders: Vec<String>,
        /// Only those that the stop offers in `needs.flags`.
        #[serde(default)]
        flags: Vec<CommandLineFlag>,
        /// Whose `engine` or `model` changes. Null is every role.
        role: Option<Role>,
        engine: Option<String>,
        model: Option<String>,
        /// Information for the Resolver's request, which `request_id` and `token` name.
        message: Option<String>,
        request_id: Option<String>,
        token: Option<String>,
    },
    /// It uses up the request's one response.
    LeavePaused {
        request_id: String,
        token: String,
    },
    /// It starts a new run, whose id is the answer.
    FollowUp {
        text: String,
        #[serde(default)]
        quick: bool,
    },
    /// It goes back to one of the run's `checkpoints`.
    Restore {
        checkpoint: String,
    },
    /// It moves the run onto its branch's head, and proves it again.
    Sync {},
    Pause {},
    Cancel {},
    Merge {
        /// The branch that is checked out, to merge into that although the run began on another.
        into: Option<String>,
    },
}

/// The arguments that do what a request asks. Each value is joined to its flag or follows `--`, so that none can pass
/// for a flag.
pub struct SubcommandArguments {
    /// One word, or two with a space between them.
    pub subcommand: Option<&'static str>,
    pub flags: Vec<CommandLineFlag>,
    pub operands: Vec<String>,
}

/// A command after which the run goes on in the background.
fn detached(
    subcommand: Option<&'static str>,
    flags: Vec<CommandLineFlag>,
    operands: Vec<String>,
) -> SubcommandArguments {
    SubcommandArguments {
        subcommand,
        flags: [flags, vec![CommandLineFlag::bare("detach")]].concat(),
        operands,
    }
}

/// A flag for each option that has a value.
fn flags_for<const N: usize>(options: [(&str, Option<String>); N]) -> impl Iterator<Item = CommandLineFlag> {
    options
        .into_iter()
        .filter_map(|(name, value)| Some(CommandLineFlag::with(name, value?)))
}

fn assignments(map: BTreeMap<String, String>) -> impl Iterator<Item = String> {
    map.into_iter().map(|(id, text)| format!("{id}={text}"))
}

impl LimitsByFlag {
    fn flags(self) -> Result<Vec<CommandLineFlag>, ApiError> {
        let mut flags = Vec::new();
        for (name, limit) in self.0 {
            let is_known = name == "unpriced-usd" || LimitKind::ALL.iter().any(|kind| kind.spec().flag == name);
            if !is_known {
                return Err(ApiError::new(
                    StatusCode::BAD_REQUEST,
                    format!("There is no limit named {name}."),
                ));
            }
            flags.push(CommandLineFlag::with(&name, limit));
        }
        Ok(flags)
    }
}

impl NewRunBody {
    pub fn command_line(self) -> Result<SubcommandArguments, ApiError> {
        let mut flags = self.limits.flags()?;
        let workflow = self.workflow.map(|workflow| workflow.name().to_owned());
        flags.extend(flags_for([
            ("workflow", workflow),
            ("engine", self.engine),
            ("model", self.model),
            // With this suffix it can name no file of the machine's.
            ("from", self.from.map(|name| format!("{name}^0"))),
        ]));
        flags.extend(self.quick.then(|| CommandLineFlag::bare("quick")));
        if self.yes {
            flags.push(CommandLineFlag::bare("yes"));
        }
        Ok(detached(Some("run"), flags, vec![self.task]))
    }
}

impl RunActionBody {
    pub fn command_line(mut self, state: &RunState) -> Result<SubcommandArguments, ApiError> {
        let asked = self.take_flags();
        // A flag that the stop does not offer could name a command to run, or take the sandbox away.
        let row = state.pause().map(|pause| pause.row(state));
        let offered = row.map(|row| [row.flags, row.other_flags].concat()).unwrap_or_default();
        if let Some(flag) = asked.iter().find(|flag| !offered.contains(flag)) {
            return Err(ApiError::new(
                StatusCode::CONFLICT,
                format!("This stop does not offer {}.", flag.joined()),
            ));
        }
        let mut arguments = self.own_arguments()?;
        arguments.flags.splice(..0, asked);
        Ok(arguments)
    }

    fn take_flags(&mut self) -> Vec<CommandLineFlag> {
        match self {
            RunActionBody::Answer { flags, .. }
            | RunActionBody::Approve { flags, .. }
            | RunActionBody::Feedback { flags, .. }
            | RunActionBody::Review { flags, .. }
            | RunActionBody::Resume { flags, .. } => std::mem::take(flags),
            _ => Vec::new(),
        }
    }

    /// The action's arguments, apart from a stop's flags.
    fn own_arguments(self) -> Result<SubcommandArguments, ApiError> {
        let bare = |subcommand| SubcommandArguments {
            subcommand: Some(subcommand),
            flags: Vec::new(),
            operands: Vec::new(),
        };
        let resume = |flags| detached(Some("resume"), flags, Vec::new());
        let resolver_flags = |request, token, kind: &str| {
            flags_for([
                ("resolver-request", request),
                ("resolver-token", token),
                ("resolver-response", Some(kind.into())),
            ])
        };
        Ok(match self {
            RunActionBody::Answer { answers, token, .. } => detached(
                Some("answer"),
                flags_for([("token", token)]).collect(),
                assignments(answers).collect(),
            ),
            RunActionBody::Approve { token, .. } => detached(Some("approve"), Vec::new(), vec![token]),
            RunActionBody::Feedback { text, .. } => detached(
                Some("revise"),
                vec![CommandLineFlag::with("feedback", text)],
                Vec::new(),
            ),
            RunActionBody::Review { accept, reject, .. } if accept.is_empty() && reject.is_empty() => {
                return Err(ApiError::new(
                    StatusCode::BAD_REQUEST,
                    "Accept or reject at least one criterion.",
                ));
            }
            RunActionBody::Review {
                token, accept, reject, ..
            } => {
                let mut flags = vec![
                    CommandLineFlag::with("review-token", token),
                    CommandLineFlag::bare("resume-paused"),
                ];
                flags.extend(accept.iter().map(|id| CommandLineFlag::with("approve-review", id)));
                flags.extend(assignments(reject).map(|note| CommandLineFlag::with("reject-review", note)));
                detached(None, flags, Vec::new())
            }
            RunActionBody::Resume {
                limits,
                retry_builders,
                role,
                engine,
                model,
                message,
                request_id,
                token,
                ..
            } => {
                let mut flags = limits.flags()?;
                flags.extend(
                    retry_builders
                        .iter()
                        .map(|id| CommandLineFlag::with("retry-builder", id)),
                );
                let flag_of_role =
                    |setting: &str| role.map_or(setting.to_owned(), |role| format!("{}-{setting}", role.flag()));
                flags.extend(flags_for([
                    (&flag_of_role("engine"), engine),
                    (&flag_of_role("model"), model),
                ]));
                if let Some(message) = message {
                    flags.extend(resolver_flags(request_id, token, "provide_information"));
                    flags.push(CommandLineFlag::with("resolver-message", message));
                }
                resume(flags)
            }
            RunActionBody::LeavePaused { request_id, token } => {
                resume(resolver_flags(Some(request_id), Some(token), "leave_paused").collect())
            }
            RunActionBody::FollowUp { text, quick } => {
                let flags = Vec::from_iter(quick.then(|| CommandLineFlag::bare("quick")));
                detached(Some("follow-up"), flags, vec![text])
            }
            RunActionBody::Restore { checkpoint } => SubcommandArguments {
                operands: vec![checkpoint],
                ..bare("restore")
            },
            RunActionBody::Sync {} => detached(Some("sync"), Vec::new(), Vec::new()),
            RunActionBody::Pause {} => bare("pause"),
            RunActionBody::Cancel {} => bare("cancel"),
            RunActionBody::Merge { into } => SubcommandArguments {
                flags: flags_for([("into", into)]).collect(),
                ..bare("merge")
            },
        })
    }
}

impl SubcommandArguments {
    /// Runs the command, and returns the id of the run that it was about.
    pub fn run(mut self, project: &Path, run_id: Option<&str>) -> Result<String, ApiError> {
        if let Some(run_id) = run_id {
            self.flags.push(CommandLineFlag::with("run-dir", run_id));
        }
        let answer = self.ask(project)?;
        let run_id = answer["run_id"].as_str().context("the command named no run")?;
        Ok(run_id.to_owned())
    }

    /// Runs the command, and returns what it prints.
    pub fn ask(mut self, project: &Path) -> Result<Value, ApiError> {
        self.flags.extend(["json", "from-dashboard"].map(CommandLineFlag::bare));
        command::ask(&self.words(project))
    }

    pub fn words(self, project: &Path) -> Vec<OsString> {
        let mut words: Vec<OsString> = Vec::new();
        if let Some(subcommand) = self.subcommand {
            words.extend(subcommand.split(' ').map(OsString::from));
        }
        words.extend(["--workspace".into(), project.into()]);
        words.extend(self.flags.iter().map(|flag| flag.joined().into()));
        words.push("--".into());
        words.extend(self.operands.into_iter().map(OsString::from));
        words
    }
}
